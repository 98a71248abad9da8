/* The hooks of ProfiledThread, and of Hooks, the base of Profiler, whose hooks go to the current thread. */
#include "binding/wrappers/wrappers.h"

typedef struct {
    PyObject_HEAD
    RecorderObject *recorder;
} Hooks;

Thread *thread_new(RecorderObject *recorder, PyObject *name, uint32_t number, bool of_os, Thread *tree_owner)
{
    Thread *self = (Thread *)ThreadType.tp_alloc(&ThreadType, 0);
    if (!self)
        return NULL;
    self->recorder = (RecorderObject *)Py_NewRef(recorder);
    self->name = Py_NewRef(name);
    self->tree_owner = (Thread *)Py_XNewRef(tree_owner);
    if (!recorder_add_track(&recorder->core, &self->track, number, of_os, tree_owner ? &tree_owner->track : NULL))
        PyErr_NoMemory();
    else if (PySet_Add(recorder->threads, (PyObject *)self) == 0)
        return self;
    Py_DECREF(self);
    return NULL;
}

bool thread_leave_slow(Thread *self, uint64_t tag)
{
    bool stamped = recorder_stamp(self->recorder, &self->track, NULL);
    track_leave(&self->recorder->core.tree, &self->track, tag);
    return stamped;
}

bool thread_set_state(Thread *self, PyObject *now, unsigned bit, bool on)
{
    if (!recorder_stamp(self->recorder, &self->track, now))
        return false;
    track_set_state(&self->recorder->core.tree, &self->track, bit, on);
    return true;
}

/* These convert a hook's first argument. */

HOT bool as_nothing(RecorderObject *recorder, PyObject *value, Py_ssize_t *result)
{
    *result = 0;
    return true;
}

HOT bool as_cached(KeyCache *cache, PyObject *value, Py_ssize_t *result)
{
    uint32_t number = 0;
    bool found = keys_find(cache, value, &number);
    *result = number;
    return found;
}

#define as_location(recorder, value, result) as_cached(&(recorder)->names, value, result)
#define as_site(recorder, value, result) as_cached(&(recorder)->sites, value, result)

static bool as_depth(RecorderObject *recorder, PyObject *value, Py_ssize_t *result)
{
    if ((*result = PyNumber_AsSsize_t(value, NULL)) < 0 && !PyErr_Occurred())
        PyErr_Format(PyExc_ValueError, "a depth cannot be %R", value);
    return *result >= 0;
}

/* Defines a hook for both types. Naming a location may change the current thread, so that is found
 * afterwards. `action` has the `tree`, the `track` and the converted `value`. */
#define HOOK(name, first, convert, action) \
    NOINLINE PyObject *take_##name(RecorderObject *recorder, Thread *thread, FAST_ARGUMENTS) \
    { \
        PyObject *values[2]; \
        Py_ssize_t value; \
        const char *parameter = first; \
        if (!recorder_is_ready(recorder) || !parse_hook(#name, parameter, args, count, keywords, values) \
            || !convert(recorder, values[0], &value) || !(thread || (thread = recorder_current(recorder))) \
            || !recorder_stamp(recorder, &thread->track, values[parameter != NULL])) \
            return NULL; \
        CallTree *tree = &recorder->core.tree; \
        Track *track = &thread->track; \
        action; \
        Py_RETURN_NONE; \
    } \
    static PyObject *thread_##name(Thread *self, FAST_ARGUMENTS) \
    { \
        return take_##name(self->recorder, self, args, count, keywords); \
    } \
    static PyObject *hooks_##name(Hooks *self, FAST_ARGUMENTS) \
    { \
        RecorderObject *recorder = self->recorder; \
        if (likely(recorder && !keywords && recorder->os_thread_id == os_thread.id && name##_fast(recorder, args, count))) \
            Py_RETURN_NONE; \
        return take_##name(recorder, NULL, args, count, keywords); \
    }

HOT bool enter_fast(RecorderObject *recorder, PyObject *const *args, Py_ssize_t count)
{
    CallTree *tree = &recorder->core.tree;
    Track *track = &recorder->current->track;
    const CachedKey *name = likely(count == 1) ? keys_find_fast(&recorder->names, args[0], false) : NULL;
    return name && push_fast(tree, track, tree_find(tree, track->top->node, name->number), name->number, 0);
}

HOT bool exit_fast(RecorderObject *recorder, PyObject *const *args, Py_ssize_t count)
{
    Track *track = &recorder->current->track;
    if (unlikely(count || track->lost || track->top->tag || !stamp_fast(&recorder->core.tree, track)))
        return false;
    track_pop_frame(&recorder->core.tree, track);
    return true;
}

HOT bool at_fast(RecorderObject *recorder, PyObject *const *args, Py_ssize_t count)
{
    Track *track = &recorder->current->track;
    const CachedKey *site = likely(count == 1) ? keys_find_fast(&recorder->sites, args[0], false) : NULL;
    if (unlikely(!site || track->state != SITED))
        return false;
    recorder_stamp(recorder, track, NULL);
    sites_at(&recorder->core.tree, track, site->number, true);
    return true;
}

#define sleep_fast(...) false
#define wake_fast(...) false
#define unwind_fast(...) false
#define tail_call_fast(...) false
#define reenter_fast(...) false

HOOK(enter, "location", as_location, track_enter(tree, track, (uint32_t)value))
HOOK(exit, NULL, as_nothing,
     if (!track_exit(tree, track)) return PyErr_Format(TraceError, "exit, but thread %R has no open frame", thread->name))
HOOK(at, "site", as_site, sites_at(tree, track, (uint32_t)value, true))
HOOK(sleep, NULL, as_nothing, track_set_state(tree, track, ASLEEP, true))
HOOK(wake, NULL, as_nothing, track_set_state(tree, track, ASLEEP, false))
HOOK(unwind, "depth", as_depth, track_unwind_to(tree, track, value))
HOOK(tail_call, "location", as_location, track_tail_call(tree, track, (uint32_t)value))
HOOK(reenter, "location", as_location, track->lost += !track_push_resumed(tree, track, (uint32_t)value, 0))

/* Returns the nearest value that fits, or -1 with an exception set. */
static int64_t clamped(PyObject *number)
{
    int overflow;
    long long value = PyLong_AsLongLongAndOverflow(number, &overflow);
    return overflow > 0 ? INT64_MAX : value;
}

/* A count takes no time, so it does not read the clock. */
static PyObject *take_count(RecorderObject *recorder, Thread *thread, FAST_ARGUMENTS)
{
    PyObject *values[2] = {count ? args[0] : NULL, count > 1 ? args[1] : NULL};
    uint32_t counter;
    int64_t amount = 1;
    if (!recorder_is_ready(recorder)
        || (unlikely(keywords || count < 1 || count > 2)
            && !parse_slow("count", (const char *[]){"name", "amount", NULL}, 1, args, count, keywords, values))
        || !keys_find(&recorder->counters, values[0], &counter))
        return NULL;
    if (values[1] && unlikely(!small_int(values[1], &amount)))
        amount = clamped(values[1]);
    if (unlikely(amount < 0))
        return PyErr_Occurred() ? NULL : PyErr_Format(PyExc_ValueError, "an amount cannot be %R", values[1]);
    if (!thread && !(thread = recorder_current(recorder)))
        return NULL;
    track_count(&recorder->core.tree, &thread->track, counter, amount);
    Py_RETURN_NONE;
}

static PyObject *thread_count(Thread *self, FAST_ARGUMENTS)
{
    return take_count(self->recorder, self, args, count, keywords);
}

static PyObject *hooks_count(Hooks *self, FAST_ARGUMENTS)
{
    return take_count(self->recorder, NULL, args, count, keywords);
}

#define LISTED(type, name, first, doc) \
    {#name, METHOD(type##_##name), FAST, #name "($self, " first "now=None)\n--\n\n" doc}

#define THREAD_HOOKS(type) \
    LISTED(type, enter, "location, ", "Opens a frame."), \
    LISTED(type, exit, "", "Closes the innermost frame."), \
    LISTED(type, sleep, "", "Begins a wait, whose time is not CPU time."), \
    LISTED(type, wake, "", "Ends that wait."), \
    LISTED(type, unwind, "depth, ", "Closes frames until `depth` are open."), \
    LISTED(type, tail_call, "location, ", "Puts the callee in the innermost frame's place."), \
    LISTED(type, reenter, "location, ", "Opens a frame but counts no call, because a coroutine goes on."), \
    LISTED(type, at, "site, ", "Puts the innermost frame at a line or a Site, and counts a hit."), \
    {"count", METHOD(type##_count), FAST, \
     "count($self, name, amount=1)\n--\n\nAdds to a counter, in the innermost frame and at its site."}

static PyObject *thread_depth(Thread *self, void *unused)
{
    return PyLong_FromSsize_t(track_depth(&self->track) + self->track.lost);
}

static PyObject *thread_repr(Thread *self)
{
    return PyUnicode_FromFormat("<ProfiledThread %R>", self->name);
}

static int thread_traverse(Thread *self, visitproc visit, void *arg)
{
    Py_VISIT(self->recorder);
    Py_VISIT(self->name);
    Py_VISIT(self->switched_to);
    Py_VISIT(self->tree_owner);
    return 0;
}

static int thread_clear(Thread *self)
{
    Py_CLEAR(self->switched_to);
    return 0;
}

static void thread_dealloc(Thread *self)
{
    PyObject_GC_UnTrack(self);
    recorder_remove_track(&self->recorder->core, &self->track);
    track_close(&self->track);
    Py_XDECREF(self->switched_to);
    Py_XDECREF(self->tree_owner);
    Py_XDECREF(self->name);
    Py_XDECREF(self->recorder);
    Py_TYPE(self)->tp_free(self);
}

PyTypeObject ThreadType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tracer.ProfiledThread",
    .tp_doc = "A thread with a call tree of its own. Profiler.measure_thread makes one.",
    .tp_basicsize = sizeof(Thread),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_repr = (reprfunc)thread_repr,
    .tp_traverse = (traverseproc)thread_traverse,
    .tp_clear = (inquiry)thread_clear,
    .tp_dealloc = (destructor)thread_dealloc,
    .tp_methods = (PyMethodDef[]){THREAD_HOOKS(thread), {0}},
    .tp_members = (PyMemberDef[]){{"name", T_OBJECT, offsetof(Thread, name), READONLY, "The thread's name."}, {0}},
    .tp_getset = (PyGetSetDef[]){{"depth", (getter)thread_depth, NULL, "How many frames are open."}, {0}},
};

static Thread *current_of(Hooks *self)
{
    return recorder_is_ready(self->recorder) ? recorder_current(self->recorder) : NULL;
}

static PyObject *hooks_depth(Hooks *self, void *unused)
{
    Thread *thread = current_of(self);
    return thread ? thread_depth(thread, NULL) : NULL;
}

static PyObject *hooks_zone(Hooks *self, FAST_ARGUMENTS)
{
    PyObject *location;
    uint32_t number;
    if (count == 1 && !keywords)
        location = args[0];
    else if (!parse_slow("zone", (const char *[]){"location", NULL}, 1, args, count, keywords, &location))
        return NULL;
    if (!recorder_is_ready(self->recorder) || !keys_find(&self->recorder->names, location, &number))
        return NULL;
    return zone_new(self->recorder, number);
}

static PyObject *hooks_switch_to(Hooks *self, FAST_ARGUMENTS)
{
    PyObject *values[2];
    if (!parse_hook("switch_to", "thread", args, count, keywords, values) || !current_of(self))
        return NULL;
    RecorderObject *recorder = self->recorder;
    Thread *own = recorder->own, *left = recorder->current;
    Thread *next = values[0] == Py_None ? own : recorder_thread(recorder, values[0]);
    if (next && next != own && next->track.is_lazy && !next->tree_owner)
        return PyErr_Format(TraceError, "%R is another OS thread's", next);
    if (!next || (next != left && !thread_set_state(left, values[1], PAUSED, true))
        || !thread_set_state(next, values[1], PAUSED, false))
        return NULL;
    Py_XSETREF(own->switched_to, next == own ? NULL : (Thread *)Py_NewRef(next));
    if (recorder->os_thread_id == os_thread.id)
        recorder->current = next;
    return Py_NewRef(left == own ? Py_None : (PyObject *)left);
}

static PyObject *hooks_init_subclass(PyTypeObject *subclass, PyObject *unused)
{
    return copy_methods(subclass, &HooksType);
}

static int hooks_init(Hooks *self, PyObject *args, PyObject *kwargs)
{
    if (self->recorder)
        PyErr_SetString(TraceError, "a profiler is set up only once");
    else if (PyArg_ParseTuple(args, "O!", &RecorderType, &self->recorder))
        return Py_INCREF(self->recorder), 0;
    return -1;
}

static PyObject *hooks_recorder(Hooks *self, void *unused)
{
    return recorder_is_ready(self->recorder) ? Py_NewRef(self->recorder) : NULL;
}

static int hooks_traverse(Hooks *self, visitproc visit, void *arg)
{
    Py_VISIT(self->recorder);
    return 0;
}

static void hooks_dealloc(Hooks *self)
{
    PyObject_GC_UnTrack(self);
    Py_XDECREF(self->recorder);
    Py_TYPE(self)->tp_free(self);
}

PyTypeObject HooksType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tracer.engine.native.Hooks",
    .tp_basicsize = sizeof(Hooks),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .tp_new = PyType_GenericNew,
    .tp_init = (initproc)hooks_init,
    .tp_traverse = (traverseproc)hooks_traverse,
    .tp_dealloc = (destructor)hooks_dealloc,
    .tp_methods = (PyMethodDef[]){
        THREAD_HOOKS(hooks),
        LISTED(hooks, switch_to, "thread, ",
               "Pauses this OS thread's current thread, and makes `thread` current. None is its own.\n\n"
               "Returns the thread that was current."),
        {"zone", METHOD(hooks_zone), FAST, "zone($self, location)\n--\n\nReturns a context manager that is one frame."},
        {"__init_subclass__", METHOD(hooks_init_subclass), METH_NOARGS | METH_CLASS},
        {0},
    },
    .tp_getset = (PyGetSetDef[]){
        {"depth", (getter)hooks_depth, NULL, "How many frames are open on the current thread."},
        {"_recorder", (getter)hooks_recorder},
        {0},
    },
};
