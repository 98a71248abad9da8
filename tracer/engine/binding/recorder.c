/* The type Recorder: its clock, its threads and what it does to all of them at once. */
#include "binding/recorder.h"
#include "lib/inlined.h"

bool recorder_is_ready(RecorderObject *self)
{
    if (!self || !self->threads)
        PyErr_SetString(TraceError, "the profiler's __init__ has not run");
    return self && self->threads;
}

bool recorder_take_error(RecorderObject *self, const char *notice)
{
    if (!PyErr_ExceptionMatches(PyExc_Exception) || !self->on_error)
        return false;
    PyObject *error = take_exception();
    PyObject *answer = PyObject_CallFunction(self->on_error, "sO", notice, error);
    bool taken = answer == Py_True;
    if (answer && !taken) {
        PyErr_Restore(Py_NewRef(Py_TYPE(error)), Py_NewRef(error), PyException_GetTraceback(error));
    } else if (!answer && (taken = out_of_resources())) {
        PyErr_Clear();
        self->core.tree.notices[OWN_ERRORS]++;
    }
    Py_XDECREF(answer);
    Py_DECREF(error);
    return taken;
}

static bool read_ticks(RecorderObject *self, int64_t *time)
{
    Clock before = self->ticks->clock; /* Other threads may move it on while read() runs. Wraps count from here. */
    PyObject *read = Py_NewRef(self->ticks->read);
    os_thread.reading_clock = true;
    PyObject *reading = PyObject_CallNoArgs(read);
    Py_DECREF(read);
    bool good = reading && time_of(&before, reading, time);
    Py_XDECREF(reading);
    if (!good) {
        good = recorder_take_error(self, "clock_failed");
        *time = self->ticks->clock.value;
    }
    os_thread.reading_clock = false;
    return good;
}

bool recorder_time(RecorderObject *self, const void *reader, PyObject *now, Moment *moment)
{
    Clock *clock = self->core.clock;
    moment->explicit_time = now;
    if (!clock && !now)
        moment->time = wall_now();
    else if (!now && (!clock->is_polled || os_thread.reading_clock))
        moment->time = clock->value;
    else if (!(now ? time_of(clock, now, &moment->time) : read_ticks(self, &moment->time)))
        return false;
    if (clock && clock->mask)
        moment->time = recorder_settle_wrap(&self->core, reader, moment->time);
    if (clock && clock->per_thread) {
        os_thread_describe();
        clock->os_thread = os_thread.id;
    }
    return true;
}

bool recorder_event_time(RecorderObject *self, const void *reader, PyObject *now, Moment *moment)
{
    if (!recorder_time(self, reader, now, moment))
        return false;
    recorder_take_time(&self->core, reader, *moment);
    return true;
}

bool recorder_stamp_slow(RecorderObject *self, Track *track, PyObject *now)
{
    Moment moment;
    if (!now && track->state & STOPPED)
        return true;
    if (!recorder_event_time(self, track, now, &moment))
        return false;
    recorder_charge(&self->core, track, moment);
    return true;
}

Thread *recorder_thread(RecorderObject *self, PyObject *object)
{
    if (Py_IS_TYPE(object, &ThreadType) && ((Thread *)object)->recorder == self)
        return (Thread *)object;
    return (Thread *)PyErr_Format(TraceError, "%R is not a thread of this profiler", object);
}

Thread *recorder_adopt(RecorderObject *self)
{
    PyObject *own = recorder_is_ready(self) ? PyObject_CallNoArgs(self->own_thread) : NULL;
    if (!own || !recorder_thread(self, own)) {
        Py_XDECREF(own);
        return NULL;
    }
    os_thread_describe();
    Py_XSETREF(self->own, (Thread *)own);
    self->os_thread_id = os_thread.id;
    return self->current = thread_current((Thread *)own);
}

#define RECORDER_METHOD(name) static PyObject *method_##name(RecorderObject *self, PyObject *args)

/* Parses a method's arguments, unless the recorder is not set up. */
#define PARSE(...) (recorder_is_ready(self) && PyArg_ParseTuple(args, __VA_ARGS__))

static bool shared_time(RecorderObject *self, PyObject *now, Moment *moment)
{
    return recorder_event_time(self, NULL, now == Py_None ? NULL : now, moment);
}

/* Defines an event of the whole recorder. Unless that is in the state for it, the clock is not read. */
#define SHARED_METHOD(name, applies) \
    RECORDER_METHOD(name) \
    { \
        PyObject *now; \
        Moment moment; \
        if (!PARSE("O", &now) || (applies && !shared_time(self, now, &moment))) \
            return NULL; \
        if (applies) \
            recorder_##name(&self->core, moment); \
        Py_RETURN_NONE; \
    }

SHARED_METHOD(exit_all, true)
SHARED_METHOD(vsync, self->core.tree.running)
SHARED_METHOD(stop, self->core.tree.running)
SHARED_METHOD(start, !self->core.tree.running)

RECORDER_METHOD(mark)
{
    PyObject *now;
    String name;
    Moment moment;
    if (!PARSE("y#O", &name.bytes, &name.size, &now) || (self->core.tree.running && !shared_time(self, now, &moment)))
        return NULL;
    if (self->core.tree.running)
        recorder_mark(&self->core, name, moment);
    Py_RETURN_NONE;
}

RECORDER_METHOD(drop_figures)
{
    PyObject *now;
    int forked;
    Moment moment;
    if (!PARSE("Op", &now, &forked) || !shared_time(self, now, &moment))
        return NULL;
    recorder_clear(&self->core, moment, forked);
    Py_RETURN_NONE;
}

RECORDER_METHOD(set_clock)
{
    PyObject *before, *after;
    Moment from, to;
    if (!PARSE("OO", &before, &after) || !shared_time(self, before, &from) || !shared_time(self, after, &to))
        return NULL;
    recorder_set_clock(&self->core, from, to.time);
    Py_RETURN_NONE;
}

RECORDER_METHOD(add_name)
{
    String json;
    int of_thread;
    return PARSE("y#p", &json.bytes, &json.size, &of_thread) ? PyLong_FromUnsignedLong(recorder_name(&self->core, json, of_thread)) : NULL;
}

RECORDER_METHOD(add_site)
{
    String json;
    return PARSE("y#", &json.bytes, &json.size) ? PyLong_FromUnsignedLong(recorder_site(&self->core, json)) : NULL;
}

RECORDER_METHOD(add_counter)
{
    String name;
    if (!PARSE("y#", &name.bytes, &name.size))
        return NULL;
    uint32_t number = counter_number(&self->core.tree, name);
    return number == NO_COUNTER ? PyErr_Format(PyExc_ValueError, "a profiler has at most %d counters", MOST_COUNTERS)
                                : PyLong_FromUnsignedLong(number);
}

RECORDER_METHOD(add_chain)
{
    unsigned outer, location;
    return PARSE("II", &outer, &location) ? PyLong_FromUnsignedLong(chain_add(&self->core.tree, outer, location)) : NULL;
}

RECORDER_METHOD(add_span)
{
    CallTree *tree = &self->core.tree;
    unsigned name, number = 0;
    if (!PARSE("I", &name))
        return NULL;
    while (number < tree->span_count && tree->spans[number].name != name)
        number++;
    if (number == MOST_SPANS || name >= tree->names.count)
        return PyErr_Format(PyExc_ValueError, "a profiler has at most %d spans", MOST_SPANS);
    tree->spans[number].name = name;
    tree->span_count = GREATER(tree->span_count, number + 1);
    return PyLong_FromUnsignedLong(number);
}

RECORDER_METHOD(add_notice)
{
    const char *key;
    long long times;
    String example;
    if (!PARSE("sLz#", &key, &times, &example.bytes, &example.size))
        return NULL;
    int kind = recorder_notice_kind(&self->core, key);
    recorder_notice(&self->core, kind, times, example);
    return PyBool_FromLong(self->core.notices[kind].example.size);
}

RECORDER_METHOD(set_notice)
{
    const char *key;
    long long count;
    if (!PARSE("sL", &key, &count))
        return NULL;
    self->core.tree.notices[recorder_notice_kind(&self->core, key)] = count;
    Py_RETURN_NONE;
}

RECORDER_METHOD(new_thread)
{
    PyObject *name, *owner;
    unsigned number;
    int of_os;
    if (!PARSE("UIpO", &name, &number, &of_os, &owner) || (owner != Py_None && !recorder_thread(self, owner)))
        return NULL;
    return (PyObject *)thread_new(self, name, number, of_os, owner == Py_None ? NULL : (Thread *)owner);
}

RECORDER_METHOD(rename_thread)
{
    PyObject *thread;
    unsigned number;
    if (!PARSE("OI", &thread, &number) || !recorder_thread(self, thread))
        return NULL;
    track_rename(&self->core.tree, &((Thread *)thread)->track, number);
    Py_RETURN_NONE;
}

RECORDER_METHOD(end_thread)
{
    PyObject *object;
    int for_good;
    Moment moment;
    if (!PARSE("Op", &object, &for_good) || !recorder_thread(self, object))
        return NULL;
    Thread *own = (Thread *)object, *current = thread_current(own);
    if (track_depth(&current->track)) {
        if (!recorder_time(self, &current->track, NULL, &moment))
            return NULL;
        if (recorder_runs_until(&self->core, &current->track, moment))
            track_charge(&self->core.tree, &current->track, moment.time);
    }
    track_abandon(&self->core.tree, &own->track, 0);
    if (self->own == own)
        self->os_thread_id = 0;
    if (!for_good)
        Py_RETURN_NONE;
    current->track.state |= PAUSED;
    recorder_remove_track(&self->core, &own->track);
    return none_if(PySet_Discard(self->threads, object) >= 0);
}

RECORDER_METHOD(advance_thread)
{
    PyObject *own;
    long long time;
    if (!PARSE("OL", &own, &time) || !recorder_thread(self, own))
        return NULL;
    Track *track = &thread_current((Thread *)own)->track;
    if (track_depth(track) && !(track->state & (FRESH | PAUSED)) && time > track->last)
        track_charge_for(&self->core.tree, track, time, SHARED_EVENT);
    Py_RETURN_NONE;
}

RECORDER_METHOD(open_locations)
{
    PyObject *thread;
    if (!PARSE("O", &thread) || !recorder_thread(self, thread))
        return NULL;
    PyObject *locations = PyList_New(0);
    const Track *track = &thread_current((Thread *)thread)->track;
    for (const Frame *frame = track->stack + 1; locations && frame <= track->top; frame++) {
        if (frame->node == frame[-1].node)
            continue;
        PyObject *number = PyLong_FromUnsignedLong(self->core.tree.paths.nodes[frame->node].location);
        if (!number || PyList_Append(locations, number) < 0)
            Py_CLEAR(locations);
        Py_XDECREF(number);
    }
    return locations;
}

RECORDER_METHOD(sample)
{
    PyObject *thread;
    Py_buffer frames;
    long long samples, time;
    int idle;
    if (!PARSE("Oy*LLp", &thread, &frames, &samples, &time, &idle))
        return NULL;
    bool good = recorder_thread(self, thread);
    if (good)
        track_sample(&self->core.tree, &((Thread *)thread)->track, frames.buf, frames.len / sizeof(SampledFrame), samples, time, idle);
    PyBuffer_Release(&frames);
    return none_if(good);
}

/* Bytes objects start no garbage collection, which could run a finalizer that records meanwhile. */
static bool collect_chunk(void *list, const char *kind, const void *bytes, size_t size)
{
    PyObject *parts[] = {PyBytes_FromString(kind), PyBytes_FromStringAndSize(bytes, size)};
    bool good = parts[0] && parts[1] && !PyList_Append(list, parts[0]) && !PyList_Append(list, parts[1]);
    Py_XDECREF(parts[0]);
    Py_XDECREF(parts[1]);
    return good;
}

static PyObject *chunks(RecorderObject *self, PyObject *now, Capture *capture, bool last)
{
    Moment moment;
    PyObject *list = PyList_New(0);
    if (list && recorder_time(self, NULL, now == Py_None ? NULL : now, &moment)
        && (capture ? capture_flush(&self->core, capture, moment, last, collect_chunk, list)
                    : capture_snapshot(&self->core, moment, collect_chunk, list)))
        return list;
    Py_XDECREF(list);
    return PyErr_Occurred() ? NULL : PyErr_NoMemory();
}

RECORDER_METHOD(snapshot_chunks)
{
    PyObject *now;
    return PARSE("O", &now) ? chunks(self, now, NULL, true) : NULL;
}

RECORDER_METHOD(flush_chunks)
{
    int last;
    return PARSE("p", &last) ? chunks(self, Py_None, &self->capture, last) : NULL;
}

RECORDER_METHOD(begin_capture)
{
    int timeline;
    if (!PARSE("p", &timeline))
        return NULL;
    if (!timeline)
        log_close(&self->core.tree.log);
    capture_begin(&self->core, &self->capture);
    Py_RETURN_NONE;
}

RECORDER_METHOD(end_capture)
{
    capture_end(&self->core, &self->capture);
    Py_RETURN_NONE;
}

static int recorder_init(RecorderObject *self, PyObject *args, PyObject *kwargs)
{
    PyObject *ticks, *number, *site_number, *counter_number, *own_thread, *on_error;
    Settings settings;
    long long events, journal_items;
    int sampled;
    Moment origin;
    if (!PyArg_ParseTuple(args, "O(y#dpIILL)OOOOO", &ticks, &settings.unit.bytes, &settings.unit.size,
                          &settings.ticks_per_second, &sampled, &settings.max_depth, &settings.max_nodes, &events,
                          &journal_items, &number, &site_number, &counter_number, &own_thread, &on_error))
        return -1;
    if (self->names.slots) {
        PyErr_SetString(TraceError, "a profiler is set up only once");
        return -1;
    }
    keys_init(&self->names, number);
    keys_init(&self->sites, site_number);
    keys_init(&self->counters, counter_number);
    self->own_thread = Py_NewRef(own_thread);
    self->on_error = Py_NewRef(on_error);
    self->ticks = PyObject_TypeCheck(ticks, &TicksType) ? (Ticks *)Py_NewRef(ticks) : NULL;
    settings.sampled = sampled;
    settings.events = events;
    settings.journal_items = journal_items;
    if (!recorder_open(&self->core, self->ticks ? &self->ticks->clock : NULL, &settings)) {
        PyErr_NoMemory();
        return -1;
    }
    if (!(self->threads = PySet_New(NULL)) || !shared_time(self, Py_None, &origin))
        return -1;
    self->core.origin = origin.time;
    return 0;
}

static int recorder_traverse(RecorderObject *self, visitproc visit, void *arg)
{
    Py_VISIT(self->own);
    Py_VISIT(self->ticks);
    Py_VISIT(self->threads);
    Py_VISIT(self->own_thread);
    Py_VISIT(self->on_error);
    int failed = keys_traverse(&self->names, visit, arg);
    failed = failed ? failed : keys_traverse(&self->counters, visit, arg);
    return failed ? failed : keys_traverse(&self->sites, visit, arg);
}

static int recorder_release(RecorderObject *self)
{
    self->os_thread_id = 0;
    Py_CLEAR(self->own);
    Py_CLEAR(self->threads);
    Py_CLEAR(self->own_thread);
    Py_CLEAR(self->on_error);
    keys_release(&self->names);
    keys_release(&self->sites);
    keys_release(&self->counters);
    return 0;
}

static void recorder_dealloc(RecorderObject *self)
{
    PyObject_GC_UnTrack(self);
    recorder_release(self);
    Py_XDECREF(self->ticks);
    capture_end(&self->core, &self->capture);
    recorder_close(&self->core);
    Py_TYPE(self)->tp_free(self);
}

#define LISTED(name) {#name, METHOD(method_##name), METH_VARARGS}

PyTypeObject RecorderType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tracer.engine.native.Recorder",
    .tp_basicsize = sizeof(RecorderObject),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .tp_new = PyType_GenericNew,
    .tp_init = (initproc)recorder_init,
    .tp_traverse = (traverseproc)recorder_traverse,
    .tp_clear = (inquiry)recorder_release,
    .tp_dealloc = (destructor)recorder_dealloc,
    .tp_methods = (PyMethodDef[]){
        LISTED(exit_all), LISTED(vsync), LISTED(stop), LISTED(start), LISTED(mark), LISTED(drop_figures),
        LISTED(set_clock), LISTED(add_name), LISTED(add_site), LISTED(add_notice), LISTED(set_notice),
        LISTED(add_counter), LISTED(add_chain), LISTED(add_span),
        LISTED(new_thread), LISTED(rename_thread), LISTED(end_thread), LISTED(advance_thread),
        LISTED(open_locations), LISTED(sample),
        LISTED(snapshot_chunks), LISTED(flush_chunks), LISTED(begin_capture), LISTED(end_capture),
        {0},
    },
    .tp_members = (PyMemberDef[]){
        {"running", T_BOOL, offsetof(RecorderObject, core.tree.running), READONLY},
        {"capture_has_content", T_BOOL, offsetof(RecorderObject, capture.has_content), READONLY},
        {"step_kind", T_INT, offsetof(RecorderObject, step_kind)},
        {"step_counter", T_UINT, offsetof(RecorderObject, step_counter)},
        {"counts_steps", T_BOOL, offsetof(RecorderObject, core.counts_steps)},
        {0},
    },
};
