#include "binding/vm/guest_stack.h"

#include <structmember.h>

#define MOST_FRAMES (1 << 22) /* Past this many, linked frames are taken to form a ring. */
#define MOST_STEPS (1 << 18)
#define NO_POSITION INT64_MIN

typedef struct {
    PyObject *frame, *key; /* The key is None if it could not be read. */
    uint32_t location;
    uint32_t serial;       /* It stands for the key, and is 0 if that could not be read. */
    ptrdiff_t depth;       /* The frame stands here on the track, with this tag. */
    uint64_t tag;
    int64_t first_position;
    bool is_reused;        /* A tail call has taken over the frame object. */
} Open;

/* The guest frames that are open on one thread. */
typedef struct {
    PyObject_HEAD
    Thread *thread;
    Open *open;
    Py_ssize_t count, room;
    PyObject *rows; /* For linked frames: id -> row of `open`. */
    bool busy;      /* A key function has come back to the stack, or a signal handler. */
    bool was_empty; /* The guest had no frame at the latest sync. */
} Shadow;

typedef struct {
    int64_t position;
    uint32_t serial, instruction, site; /* A free slot has the serial 0. */
} Step;

typedef struct {
    PyObject_HEAD
    RecorderObject *recorder;
    PyObject *options; /* It keeps the arguments and the functions alive. */
    Argument key, parent, resumed, position;
    PyObject *site_number, *enum_type;
    KeyCache keys, values;
    Shadow *shadow;    /* That of the latest sync. */
    PyObject *shadows; /* thread -> Shadow, for the others that have open frames. */
    PyObject *closed;  /* id -> (weak reference or the frame, serial, first position) */
    Py_ssize_t sweep_at;
    Step *steps;       /* Open addressing, at most half full. */
    uint32_t step_mask, step_count;
    uint32_t top_level;  /* Steps with no guest frame go to this location, */
    uint64_t top_tag;    /* in a frame with this tag. */
    bool runs_top_level; /* The guest was seen to run with no frame from one step to the next. */
    char reads_key_once; /* The key tells where the VM is, so it holds only when a frame appears. */
    long long step_total, move_total; /* These count the steps, and the syncs that found a change. */
} StackMirror;

bool guest_stack_check(PyObject *stack, const RecorderObject *recorder)
{
    return PyObject_TypeCheck(stack, &StackMirrorType) && ((StackMirror *)stack)->recorder == recorder;
}

HOT PyObject *of_frame(const Argument *path, PyObject *frame)
{
    return argument_of(path, &frame, 1, NULL);
}

HOT bool name_of(KeyCache *names, PyObject *value, CachedKey *found)
{
    const CachedKey *name = keys_find_fast(names, value, false);
    if (likely(name))
        *found = *name;
    return name || keys_search(names, value, found);
}

/* The functions below return false, or -1, only with an exception set. */

static bool identify(StackMirror *self, PyObject *frame, Open *open, bool quietly)
{
    CachedKey name;
    PyObject *key = of_frame(&self->key, frame);
    if (!key || !name_of(&self->keys, key, &name)) {
        Py_XDECREF(key);
        if (!recorder_take_error(self->recorder, quietly ? "" : "name_failed"))
            return false;
        key = Py_NewRef(Py_None);
        name = (CachedKey){.number = UNKNOWN};
    }
    *open = (Open){frame, key, name.number, name.serial, .first_position = NO_POSITION};
    return true;
}

HOT int has_same_key(StackMirror *self, const Open *open)
{
    if (unlikely(open->is_reused || self->reads_key_once))
        return !open->is_reused;
    PyObject *key = of_frame(&self->key, open->frame);
    Py_XDECREF(key);
    if (likely(key == open->key))
        return 1;
    Open now;
    if ((!key && !recorder_take_error(self->recorder, "")) || !identify(self, open->frame, &now, true))
        return -1;
    Py_DECREF(now.key);
    return now.serial == open->serial;
}

/* `*value` is a new reference, or NULL if there is no position. */
HOT bool position_of(StackMirror *self, PyObject *frame, PyObject **value, int64_t *position)
{
    uint32_t number;
    *position = NO_POSITION;
    if (!(*value = self->position.steps ? of_frame(&self->position, frame) : NULL))
        return !self->position.steps || recorder_take_error(self->recorder, "key_failed");
    if (likely(plain_int(*value, position)))
        return true;
    *position = NO_POSITION;
    if (keys_find(&self->values, *value, &number)) {
        *position += 1 + (int64_t)number;
        return true;
    }
    Py_CLEAR(*value);
    return recorder_take_error(self->recorder, "key_failed");
}

HOT Step *step_slot(const StackMirror *self, const Step *wanted)
{
    uint64_t bits = (uint64_t)wanted->position + ((uint64_t)wanted->serial << 24) + ((uint64_t)wanted->instruction << 44);
    for (uint32_t i = key_hash(bits);; i++) {
        Step *slot = &self->steps[i & self->step_mask];
        if (!slot->serial || (slot->position == wanted->position && slot->serial == wanted->serial
                              && slot->instruction == wanted->instruction))
            return slot;
    }
}

static void remember_step(StackMirror *self, const Step *step)
{
    if (2 * ++self->step_count > self->step_mask) {
        Step *old = self->steps, *end = old + self->step_mask + 1;
        bool full = self->step_count > MOST_STEPS / 2;
        uint32_t mask = full ? self->step_mask : 2 * self->step_mask + 1;
        Step *steps = PyMem_Calloc(mask + 1, sizeof *steps);
        if (!steps)
            return;
        self->steps = steps;
        self->step_mask = mask;
        self->step_count = full ? 1 : self->step_count;
        for (Step *each = old; !full && each < end; each++)
            if (each->serial)
                *step_slot(self, each) = *each;
        PyMem_Free(old);
    }
    *step_slot(self, step) = *step;
}

HOT bool site_of(StackMirror *self, const Open *open, PyObject *instruction, uint32_t *site)
{
    PyObject *position = NULL;
    Step step = {.position = NO_POSITION, .serial = open->serial + 1};
    *site = NO_SITE;
    if (open->frame && !position_of(self, open->frame, &position, &step.position))
        return false;
    bool found = !instruction || keys_find(&self->values, instruction, &step.instruction);
    const Step *slot = step_slot(self, &step);
    if (likely(found && slot->serial)) {
        *site = slot->site;
    } else if (found) {
        PyObject *number = PyObject_CallFunction(self->site_number, "IOOO", open->serial, open->key,
                                                 position ? position : Py_None, instruction ? instruction : Py_None);
        *site = step.site = number ? (uint32_t)PyLong_AsUnsignedLong(number) : NO_SITE;
        Py_XDECREF(number);
        if ((found = !PyErr_Occurred()))
            remember_step(self, &step);
    }
    Py_XDECREF(position);
    return found || recorder_take_error(self->recorder, "key_failed");
}

HOT bool is_on_track(const Track *track, const Open *open)
{
    return open->depth <= track_depth(track) && track->stack[open->depth].tag == open->tag
           && track->stack[open->depth].location != UNRECORDED;
}

static void put_on_track(Shadow *shadow, Open *open, bool counted, bool resumed)
{
    CallTree *tree = &shadow->thread->recorder->core.tree;
    Track *track = &shadow->thread->track;
    open->tag = ++tree->last_tag;
    if (resumed)
        track_push_resumed(tree, track, open->location, open->tag);
    else
        track_push_slow(tree, track, open->location, open->tag, counted && tree->running);
    open->depth = track_depth(track);
}

/* Returns a new reference to a closed frame, or to None if the guest has dropped it. */
static PyObject *closed_frame(PyObject *record)
{
    PyObject *kept = PyTuple_GET_ITEM(record, 0);
    return PyWeakref_CheckRef(kept) ? PyObject_CallNoArgs(kept) : Py_NewRef(Py_REFCNT(kept) > 1 ? kept : Py_None);
}

/* Forgets the closed frames that are gone. */
static bool sweep(StackMirror *self)
{
    PyObject *alive = PyDict_New(), *id, *record;
    for (Py_ssize_t at = 0; alive && PyDict_Next(self->closed, &at, &id, &record);) {
        PyObject *frame = closed_frame(record);
        if (!frame || (frame != Py_None && PyDict_SetItem(alive, id, record) < 0))
            Py_CLEAR(alive);
        Py_XDECREF(frame);
    }
    if (alive)
        Py_SETREF(self->closed, alive);
    return alive;
}

/* A frame that something else keeps may be a coroutine's. */
static bool remember_closed(StackMirror *self, const Open *open, PyObject *id)
{
    bool is_weak = Py_TYPE(open->frame)->tp_weaklistoffset;
    bool is_constant = !PyObject_IS_GC(open->frame) || (PyTuple_Check(open->frame) && !self->position.steps);
    if (open->is_reused && PyDict_DelItem(self->closed, id) < 0)
        PyErr_Clear();
    if (self->resumed.steps || Py_REFCNT(open->frame) == 1 || open->is_reused || (is_constant && !is_weak))
        return true;
    if (PyDict_GET_SIZE(self->closed) >= self->sweep_at) {
        if (!sweep(self))
            return false;
        self->sweep_at = 1024 + 2 * PyDict_GET_SIZE(self->closed);
    }
    PyObject *record = Py_BuildValue("NIL", is_weak ? PyWeakref_NewRef(open->frame, NULL) : Py_NewRef(open->frame),
                                     open->serial, (long long)open->first_position);
    int failed = !record || PyDict_SetItem(self->closed, id, record);
    Py_XDECREF(record);
    return !failed;
}

static bool forget_top(StackMirror *self, Shadow *shadow)
{
    Open open = shadow->open[--shadow->count];
    PyObject *id = PyLong_FromVoidPtr(open.frame);
    if (id && self->parent.steps && PyDict_DelItem(shadow->rows, id) < 0)
        PyErr_Clear(); /* It stood twice. */
    bool done = id && remember_closed(self, &open, id);
    HeldError held = hold_error();
    Py_XDECREF(id);
    Py_DECREF(open.frame);
    Py_DECREF(open.key);
    release_error(held);
    return done;
}

/* Returns whether a frame that has appeared is a new call, and not a coroutine that goes on. */
static int is_call(StackMirror *self, Open *open, PyObject *id)
{
    PyObject *position, *record;
    if (self->resumed.steps) {
        int resumed = argument_is_true(&self->resumed, &open->frame, 1, NULL);
        return resumed >= 0 ? !resumed : recorder_take_error(self->recorder, "key_failed") ? 1 : -1;
    }
    if (!position_of(self, open->frame, &position, &open->first_position))
        return -1;
    Py_XDECREF(position);
    if (!(record = PyDict_GetItem(self->closed, id)))
        return 1;
    PyObject *same = closed_frame(record);
    Py_XDECREF(same);
    if (same != open->frame || PyLong_AsUnsignedLong(PyTuple_GET_ITEM(record, 1)) != open->serial)
        return same ? 1 : -1;
    int64_t first = PyLong_AsLongLong(PyTuple_GET_ITEM(record, 2));
    if (!self->position.steps && self->recorder->core.tree.running)
        tree_notice(&self->recorder->core.tree, FRAMES_SEEN_AGAIN, open->location);
    bool from_the_start = first == open->first_position;
    open->first_position = first;
    return from_the_start;
}

static bool open_frame(StackMirror *self, Shadow *shadow, PyObject *frame, bool innermost)
{
    Open open;
    uint32_t site = NO_SITE;
    if (shadow->count == shadow->room) {
        Open *grown = PyMem_Realloc(shadow->open, (2 * shadow->room + 16) * sizeof *grown);
        if (!grown)
            return PyErr_NoMemory();
        shadow->open = grown;
        shadow->room = 2 * shadow->room + 16;
    }
    if (!identify(self, frame, &open, false))
        return false;
    PyObject *id = PyLong_FromVoidPtr(frame), *row = id ? PyLong_FromSsize_t(shadow->count) : NULL;
    int counted = row ? is_call(self, &open, id) : -1;
    bool good = counted >= 0 && (innermost || !self->position.steps || site_of(self, &open, NULL, &site))
                && (!self->parent.steps || PyDict_SetItem(shadow->rows, id, row) == 0);
    Py_XDECREF(id);
    Py_XDECREF(row);
    if (!good) {
        Py_DECREF(open.key);
        return false;
    }
    Py_INCREF(frame);
    put_on_track(shadow, &open, counted, !counted);
    shadow->open[shadow->count++] = open;
    if (site != NO_SITE)
        sites_at(&self->recorder->core.tree, &shadow->thread->track, site, false);
    return true;
}

/* An array of return addresses makes a new int at each read. */
HOT bool is_same_frame(PyObject *frame, PyObject *other)
{
    return likely(frame == other)
           || (PyLong_CheckExact(frame) && PyLong_CheckExact(other) && PyObject_RichCompareBool(frame, other, Py_EQ) > 0);
}

/* Returns whether `frame`, with `below` under it, is still the one in this row. */
HOT int is_same(StackMirror *self, const Shadow *shadow, Py_ssize_t row, PyObject *frame, PyObject *below)
{
    if ((size_t)row >= (size_t)shadow->count || !is_same_frame(shadow->open[row].frame, frame)
        || !is_same_frame(below, row ? shadow->open[row - 1].frame : Py_None))
        return 0;
    return has_same_key(self, &shadow->open[row]);
}

HOT PyObject *item_of(PyObject *frames, Py_ssize_t row)
{
    if (row < 0)
        return Py_NewRef(Py_None);
    if (likely(PyList_CheckExact(frames) && row < PyList_GET_SIZE(frames)))
        return Py_NewRef(PyList_GET_ITEM(frames, row));
    return PySequence_GetItem(frames, row);
}

/* Returns how many open frames stay. The others of `frames` go to a new list, the innermost first. */
HOT Py_ssize_t compare(StackMirror *self, const Shadow *shadow, PyObject *frames, PyObject **fresh)
{
    bool linked = self->parent.steps;
    if (frames == Py_None || (linked && PyTuple_CheckExact(frames) && !PyTuple_GET_SIZE(frames)))
        return 0;
    Py_ssize_t row = (linked ? shadow->count : PyList_CheckExact(frames) ? PyList_GET_SIZE(frames) : PySequence_Size(frames)) - 1;
    PyObject *frame = linked ? Py_NewRef(frames) : row < -1 ? NULL : item_of(frames, row);
    int same = 0;
    while (frame && (linked ? frame != Py_None : row >= 0)) {
        if (linked && (row < 0 || shadow->open[row].frame != frame)) {
            PyObject *id = PyLong_FromVoidPtr(frame), *found = id ? PyDict_GetItem(shadow->rows, id) : NULL;
            row = found ? PyLong_AsSsize_t(found) : -1;
            Py_XDECREF(id);
        }
        PyObject *below = linked ? of_frame(&self->parent, frame) : item_of(frames, row - 1);
        same = below ? is_same(self, shadow, row, frame, below) : -1;
        if (!same && (!(*fresh || (*fresh = PyList_New(0))) || PyList_Append(*fresh, frame) < 0))
            same = -1;
        if (!same && PyList_GET_SIZE(*fresh) > MOST_FRAMES) {
            PyErr_SetString(PyExc_ValueError, "the guest's frames have no end");
            same = -1;
        }
        Py_SETREF(frame, below);
        if (same)
            break;
        row--;
    }
    bool failed = !frame || same < 0;
    Py_XDECREF(frame);
    return failed ? -1 : same ? row + 1 : 0;
}

NOINLINE bool change(StackMirror *self, Shadow *shadow, Py_ssize_t kept, PyObject *fresh)
{
    CallTree *tree = &self->recorder->core.tree;
    Track *track = &shadow->thread->track;
    Py_ssize_t intact = shadow->count;
    while (intact && !is_on_track(track, &shadow->open[intact - 1]))
        intact--;
    for (; intact > kept; intact--) {
        const Open *open = &shadow->open[intact - 1];
        if (is_on_track(track, open)) {
            track_abandon(tree, track, open->depth);
            track_pop(tree, track);
        }
    }
    while (intact < kept)
        put_on_track(shadow, &shadow->open[intact++], false, false);
    bool good = true;
    while (shadow->count > kept)
        good = forget_top(self, shadow) && good;
    for (Py_ssize_t i = fresh ? PyList_GET_SIZE(fresh) : 0; good && i--;)
        good = open_frame(self, shadow, PyList_GET_ITEM(fresh, i), !i);
    return good;
}

NOINLINE Shadow *switch_shadow(StackMirror *self, Thread *thread)
{
    Shadow *old = self->shadow, *shadow = (Shadow *)Py_XNewRef(PyDict_GetItem(self->shadows, (PyObject *)thread));
    if (shadow) {
        PyDict_DelItem(self->shadows, (PyObject *)thread);
    } else if ((shadow = (Shadow *)ShadowStackType.tp_alloc(&ShadowStackType, 0))) {
        shadow->thread = (Thread *)Py_NewRef(thread);
        if (!(shadow->rows = PyDict_New()))
            Py_CLEAR(shadow);
    }
    if (!shadow || (old && (old->count || old->busy) && PyDict_SetItem(self->shadows, (PyObject *)old->thread, (PyObject *)old) < 0)) {
        Py_XDECREF(shadow);
        return NULL;
    }
    Py_XSETREF(self->shadow, shadow);
    return shadow;
}

typedef enum { BEFORE_STEP, AFTER_STEP, BETWEEN_STEPS } Occasion;

/* The top level counts as one call. Its frame is open during its steps and the calls that it makes, but
 * not after the last step, since the time that follows that is the host's. */
static void open_top_level(StackMirror *self, Track *track)
{
    CallTree *tree = &self->recorder->core.tree;
    bool is_first = !tree->paths.nodes[tree_find(tree, track->top->node, self->top_level)].calls;
    if (track_push_slow(tree, track, self->top_level, self->top_tag, is_first && tree->running))
        track->top->start = NEVER;
}

/* Before the track is charged, this gives the time since the guest's last step to the top level. */
static void go_on_at_top_level(StackMirror *self, Track *track, bool is_empty, Occasion occasion)
{
    self->runs_top_level |= is_empty && occasion != BEFORE_STEP;
    if (self->runs_top_level && !track_depth(track) && track->last + track->offset >= self->recorder->core.origin)
        open_top_level(self, track);
}

static bool be_at_top_level(StackMirror *self, Track *track, Occasion occasion, PyObject *instruction)
{
    uint32_t site = NO_SITE;
    if (instruction && !site_of(self, &(Open){.key = Py_None}, instruction, &site))
        return false;
    if (occasion == BEFORE_STEP && !track_depth(track))
        open_top_level(self, track);
    if (track->top->tag == self->top_tag && occasion != BEFORE_STEP)
        track_pop(&self->recorder->core.tree, track);
    else if (track->top->tag == self->top_tag && site != NO_SITE)
        sites_at(&self->recorder->core.tree, track, site, true);
    return true;
}

HOT bool sync_frames(StackMirror *self, Thread *thread, PyObject *frames, PyObject *now, Occasion occasion, PyObject *instruction)
{
    RecorderObject *recorder = self->recorder;
    Shadow *shadow = likely(self->shadow && self->shadow->thread == thread) ? self->shadow : switch_shadow(self, thread);
    if (unlikely(!shadow || shadow->busy))
        return shadow || recorder_take_error(recorder, "key_failed");
    Py_INCREF(shadow);
    shadow->busy = true;
    Track *track = &thread->track;
    PyObject *fresh = NULL;
    Py_ssize_t kept = compare(self, shadow, frames, &fresh);
    bool changed = fresh || kept != shadow->count || (kept && !is_on_track(track, &shadow->open[kept - 1]));
    bool hit = occasion != AFTER_STEP && (self->position.steps || instruction), is_empty = !kept && !fresh;
    if (unlikely(shadow->was_empty) && kept >= 0)
        go_on_at_top_level(self, track, is_empty, occasion);
    shadow->was_empty = is_empty;
    self->step_total += occasion == BEFORE_STEP;
    self->move_total += changed;
    bool good = !(changed || hit || now || is_empty || (kept && track->state & FRESH)) || kept < 0 || recorder_stamp(recorder, track, now);
    if (good && unlikely(changed) && (kept < 0 || !change(self, shadow, kept, fresh)))
        good = recorder_take_error(recorder, "key_failed");
    else if (good && unlikely(is_empty))
        good = be_at_top_level(self, track, occasion, instruction);
    else if (good && hit && shadow->count) {
        const Open *top = &shadow->open[shadow->count - 1];
        uint32_t site;
        if ((good = site_of(self, top, instruction, &site)) && likely(track->top->tag == top->tag))
            sites_at(&recorder->core.tree, track, site, true);
        else if (good && is_on_track(track, top))
            sites_at_slow(&recorder->core.tree, track, top->depth, site, true);
    }
    if (occasion == BEFORE_STEP)
        recorder_count_step(recorder, track, FOLLOW);
    shadow->busy = false;
    Py_XDECREF(fresh);
    Py_DECREF(shadow);
    return good;
}

/* An enum's `name` is slow to read, and the member stands for it as well. */
HOT PyObject *instruction_of(Traced *step, PyObject *const *args, size_t flags, PyObject *keywords)
{
    PyObject *steps = step->second.steps;
    Py_ssize_t count = PyTuple_GET_SIZE(steps);
    PyObject *value = argument_before(&step->second, count > 0, args, flags, keywords);
    if (!value || !count)
        return value;
    PyObject *last = PyTuple_GET_ITEM(steps, count - 1);
    if ((PyObject *)Py_TYPE(Py_TYPE(value)) == ((StackMirror *)step->stack)->enum_type && PyUnicode_Check(last)
        && !PyUnicode_CompareWithASCIIString(last, "name"))
        return value;
    Py_SETREF(value, PyTuple_CheckExact(last) ? PyObject_GetItem(value, PyTuple_GET_ITEM(last, 0)) : PyObject_GetAttr(value, last));
    return value;
}

HOT bool sync_step(Traced *step, bool before, PyObject *const *args, size_t flags, PyObject *keywords)
{
    RecorderObject *recorder = step->recorder;
    PyObject *instruction = NULL, *frames = argument_of(&step->key, args, flags, keywords);
    if (unlikely(!frames))
        return recorder_take_error(recorder, before ? "key_failed" : "");
    bool good = !before || !step->second.steps || (instruction = instruction_of(step, args, flags, keywords))
                || recorder_take_error(recorder, "key_failed");
    Thread *thread = good ? wrapper_thread(recorder) : NULL;
    good = thread ? sync_frames((StackMirror *)step->stack, thread, frames, NULL, before ? BEFORE_STEP : AFTER_STEP, instruction) : !PyErr_Occurred();
    Py_XDECREF(instruction);
    Py_DECREF(frames);
    return good;
}

NOINLINE void sync_on_error(Traced *step, PyObject *const *args, size_t flags, PyObject *keywords)
{
    HeldError held = hold_error();
    sync_step(step, false, args, flags, keywords);
    release_error(held);
}

PyObject *call_followed(PyObject *object, PyObject *const *args, size_t flags, PyObject *keywords)
{
    Traced *step = (Traced *)object;
    if ((!stack_has_room_fast() && !stack_has_room()) || !sync_step(step, true, args, flags, keywords))
        return NULL;
    count_step(step);
    PyObject *result = call_through(step, args, flags, keywords);
    if (unlikely(!result))
        sync_on_error(step, args, flags, keywords);
    else if (!sync_step(step, false, args, flags, keywords))
        Py_CLEAR(result);
    return result;
}

static PyObject *mirror_sync(StackMirror *self, FAST_ARGUMENTS)
{
    PyObject *values[2];
    Thread *thread;
    if (!self->recorder)
        return PyErr_Format(TraceError, "the stack's __init__ has not run");
    return none_if(parse_hook("sync", "frames", args, count, keywords, values) && (thread = recorder_current(self->recorder))
                   && sync_frames(self, thread, values[0], values[1], BETWEEN_STEPS, NULL));
}

static PyObject *sync_in_loop(StackMirror *self, PyObject *const *args, Py_ssize_t count, Occasion occasion)
{
    if (!self->recorder || count < 1)
        return PyErr_Format(TraceError, "a step needs a stack that is set up, and the guest's frames");
    Thread *thread = wrapper_thread(self->recorder);
    if (!thread || !sync_frames(self, thread, args[0], NULL, occasion, count > 1 ? args[1] : NULL))
        return none_if(!PyErr_Occurred());
    Ticks *ticks = self->recorder->ticks;
    if (occasion == BEFORE_STEP && ticks && ticks->steps >> FOLLOW & 1)
        ticks->clock.value++;
    Py_RETURN_NONE;
}

static PyObject *mirror_begin_step(StackMirror *self, PyObject *const *args, Py_ssize_t count)
{
    return sync_in_loop(self, args, count, BEFORE_STEP);
}

static PyObject *mirror_end_step(StackMirror *self, PyObject *const *args, Py_ssize_t count)
{
    return sync_in_loop(self, args, count, AFTER_STEP);
}

static PyObject *mirror_reuse(StackMirror *self, PyObject *frame)
{
    Shadow *shadow = self->shadow;
    if (shadow && shadow->count && shadow->open[shadow->count - 1].frame == frame)
        shadow->open[shadow->count - 1].is_reused = true;
    Py_RETURN_NONE;
}

static int mirror_init(StackMirror *self, PyObject *args, PyObject *kwargs)
{
    PyObject *recorder, *key_number, *value_number;
    if (self->options) {
        PyErr_SetString(TraceError, "a stack is set up only once");
        return -1;
    }
    self->options = Py_NewRef(args);
    if (!PyArg_ParseTuple(args, "O!O&O&O&O&OOOOI", &RecorderType, &recorder, argument_parse, &self->key, argument_parse,
                          &self->parent, argument_parse, &self->resumed, argument_parse, &self->position,
                          &key_number, &value_number, &self->site_number, &self->enum_type, &self->top_level)
        || !(self->shadows = PyDict_New()) || !(self->closed = PyDict_New()))
        return -1;
    if (!self->key.steps || !(self->steps = PyMem_Calloc((self->step_mask = 63) + 1, sizeof(Step)))) {
        PyErr_SetString(PyExc_TypeError, "a stack needs a key, and memory");
        return -1;
    }
    keys_init(&self->keys, key_number);
    keys_init(&self->values, value_number);
    self->recorder = (RecorderObject *)recorder;
    self->top_tag = ++self->recorder->core.tree.last_tag;
    return 0;
}

static PyObject *mirror_init_subclass(PyTypeObject *subclass, PyObject *unused)
{
    return copy_methods(subclass, &StackMirrorType);
}

static int mirror_traverse(StackMirror *self, visitproc visit, void *arg)
{
    Py_VISIT(self->options);
    Py_VISIT(self->shadow);
    Py_VISIT(self->shadows);
    int failed = keys_traverse(&self->keys, visit, arg);
    return failed ? failed : keys_traverse(&self->values, visit, arg);
}

static int mirror_clear(StackMirror *self)
{
    keys_release(&self->keys);
    keys_release(&self->values);
    Py_CLEAR(self->shadow);
    return 0;
}

static void mirror_dealloc(StackMirror *self)
{
    PyObject_GC_UnTrack(self);
    mirror_clear(self);
    PyMem_Free(self->steps);
    Py_XDECREF(self->shadows);
    Py_XDECREF(self->closed);
    Py_XDECREF(self->options);
    Py_TYPE(self)->tp_free(self);
}

static int shadow_traverse(Shadow *self, visitproc visit, void *arg)
{
    Py_VISIT(self->thread);
    for (Py_ssize_t row = 0; row < self->count; row++) {
        Py_VISIT(self->open[row].frame);
        Py_VISIT(self->open[row].key);
    }
    return 0;
}

static void shadow_dealloc(Shadow *self)
{
    PyObject_GC_UnTrack(self);
    for (Py_ssize_t row = self->count; row--;) {
        Py_DECREF(self->open[row].frame);
        Py_DECREF(self->open[row].key);
    }
    PyMem_Free(self->open);
    Py_XDECREF(self->rows);
    Py_XDECREF(self->thread);
    Py_TYPE(self)->tp_free(self);
}

PyTypeObject ShadowStackType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tracer.engine.native.ShadowStack",
    .tp_basicsize = sizeof(Shadow),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_traverse = (traverseproc)shadow_traverse,
    .tp_dealloc = (destructor)shadow_dealloc,
};

PyTypeObject StackMirrorType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tracer.engine.native.StackMirror",
    .tp_basicsize = sizeof(StackMirror),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .tp_new = PyType_GenericNew,
    .tp_init = (initproc)mirror_init,
    .tp_traverse = (traverseproc)mirror_traverse,
    .tp_clear = (inquiry)mirror_clear,
    .tp_dealloc = (destructor)mirror_dealloc,
    .tp_members = (PyMemberDef[]){
        {"_reads_key_once", T_BOOL, offsetof(StackMirror, reads_key_once)},
        {"_steps", T_LONGLONG, offsetof(StackMirror, step_total), READONLY},
        {"_moves", T_LONGLONG, offsetof(StackMirror, move_total), READONLY},
        {0},
    },
    .tp_methods = (PyMethodDef[]){
        {"sync", METHOD(mirror_sync), FAST,
         "sync($self, frames, now=None)\n--\n\nMakes the open frames match the guest's, and counts a hit."},
        {"_begin_step", METHOD(mirror_begin_step), METH_FASTCALL},
        {"_end_step", METHOD(mirror_end_step), METH_FASTCALL},
        {"_reuse", METHOD(mirror_reuse), METH_O},
        {"__init_subclass__", METHOD(mirror_init_subclass), METH_NOARGS | METH_CLASS},
        {0},
    },
};
