/* What a call of a decorated function does. */
#include "binding/vm/guest_stack.h"

#define CALL_ARGUMENTS PyObject *const *args, size_t flags, PyObject *keywords

/* Returns false only for an exception of the program's own, which is not ours to catch. */
HOT bool find_routine(Traced *self, CALL_ARGUMENTS, uint32_t *location)
{
    PyObject *key = argument_of(&self->key, args, flags, keywords);
    bool found = key && keys_find(&self->names, key, location);
    Py_XDECREF(key);
    if (likely(found))
        return true;
    *location = UNKNOWN;
    return recorder_take_error(self->recorder, "name_failed");
}

static void leave_on_error(Thread *thread, uint64_t tag)
{
    HeldError held = hold_error();
    thread_leave_slow(thread, tag);
    release_error(held);
}

/* From this many names on, a call's cost is in cache misses. With fewer, guessing only adds to it. */
#define MANY_NAMES 1024

HOT bool dispatch_fast(Traced *self, PyObject *const *args, size_t flags)
{
    RecorderObject *recorder = self->recorder;
    if (unlikely(self->key.position >= PyVectorcall_NARGS(flags) || PyTuple_GET_SIZE(self->key.steps)
                 || recorder->os_thread_id != os_thread.id))
        return false;
    CallTree *tree = &recorder->core.tree;
    Track *track = &recorder->current->track;
    CachedKey *name = keys_find_fast(&self->names, args[self->key.position], true);
    if (!name)
        return false;
    /* A right guess saves waiting for the tree's index to come from memory. */
    const Node *guess = &tree->paths.nodes[name->likely_node < tree->paths.count ? name->likely_node : 0];
    if (!guess->parent || guess->parent != track->top->node || guess->location != name->number)
        name->likely_node = tree_find(tree, track->top->node, name->number);
    return push_fast(tree, track, name->likely_node, name->number, ++tree->last_tag);
}

/* Makes the call, and closes the frame that has just been opened for it. */
HOT PyObject *call_and_leave(Traced *self, PyObject *const *args, size_t flags, PyObject *keywords,
                             Thread *thread)
{
    RecorderObject *recorder = self->recorder;
    uint64_t tag = recorder->core.tree.last_tag;
    Py_INCREF(thread);
    PyObject *result = call_through(self, args, flags, keywords);
    if (unlikely(!result))
        leave_on_error(thread, tag);
    else if (!thread_leave(recorder, thread, tag))
        Py_CLEAR(result);
    Py_DECREF(thread);
    return result;
}

HOT PyObject *call_in_frame(Traced *self, PyObject *const *args, size_t flags, PyObject *keywords,
                            bool dispatches)
{
    RecorderObject *recorder = self->recorder;
    if (dispatches && self->names.used >= MANY_NAMES && dispatch_fast(self, args, flags))
        return call_and_leave(self, args, flags, keywords, recorder->current);
    uint32_t location = self->location;
    if (dispatches && !find_routine(self, args, flags, keywords, &location))
        return NULL;
    Thread *thread = wrapper_thread(recorder);
    if (unlikely(!thread))
        return PyErr_Occurred() ? NULL : call_through(self, args, flags, keywords);
    if (!recorder_stamp(recorder, &thread->track, NULL))
        return NULL;
    track_push(&recorder->core.tree, &thread->track, location, ++recorder->core.tree.last_tag);
    return call_and_leave(self, args, flags, keywords, thread);
}

/* Each vectorcall function is in two parts. The first saves no registers, so that while the profiler
 * is stopped a call costs two tests and a jump. */
#define VECTORCALL(name, dispatches) \
    NOINLINE PyObject *name##_in_full(Traced *self, PyObject *const *args, size_t flags, PyObject *keywords) \
    { \
        if (!stack_has_room_fast() && !stack_has_room()) \
            return NULL; \
        if (unlikely(!self->recorder->core.tree.running)) \
            return call_through(self, args, flags, keywords); \
        return call_in_frame(self, args, flags, keywords, dispatches); \
    } \
    static PyObject *name(PyObject *object, PyObject *const *args, size_t flags, PyObject *keywords) \
    { \
        Traced *self = (Traced *)object; \
        if (!self->recorder->core.tree.running && stack_has_room_fast()) \
            return call_through(self, args, flags, keywords); \
        return name##_in_full(self, args, flags, keywords); \
    }

VECTORCALL(call_traced, false)
VECTORCALL(call_dispatch, true)

/* Returns -1 for an exception of the program's own. */
static int is_new_call(Traced *self, CALL_ARGUMENTS)
{
    int resumed = argument_is_true(&self->second, args, flags, keywords);
    return resumed >= 0 ? !resumed : recorder_take_error(self->recorder, "key_failed") ? 1 : -1;
}

/* This one serves `resumed`, and a clock that counts steps. */
static PyObject *call_general(PyObject *object, CALL_ARGUMENTS)
{
    Traced *self = (Traced *)object;
    RecorderObject *recorder = self->recorder;
    uint32_t location = self->location;
    if (!stack_has_room())
        return NULL;
    if (!recorder->core.tree.running)
        return call_through(self, args, flags, keywords);
    if (self->key.steps && !find_routine(self, args, flags, keywords, &location))
        return NULL;
    int counted = is_new_call(self, args, flags, keywords);
    Thread *thread = counted < 0 ? NULL : wrapper_thread(recorder);
    if (!thread)
        return PyErr_Occurred() ? NULL : call_through(self, args, flags, keywords);
    if (!recorder_stamp(recorder, &thread->track, NULL))
        return NULL;
    uint64_t tag = ++recorder->core.tree.last_tag;
    if (counted)
        track_push(&recorder->core.tree, &thread->track, location, tag);
    else
        track_push_resumed(&recorder->core.tree, &thread->track, location, tag);
    count_step(self);
    return call_and_leave(self, args, flags, keywords, thread);
}

static PyObject *call_resumable(PyObject *object, CALL_ARGUMENTS)
{
    Traced *self = (Traced *)object;
    uint32_t location = self->location;
    if (!stack_has_room() || (self->key.steps && !find_routine(self, args, flags, keywords, &location)))
        return NULL;
    int counted = is_new_call(self, args, flags, keywords);
    PyObject *generator = counted < 0 ? NULL : self->call(self->function, args, flags, keywords);
    return generator ? PyObject_CallFunction(self->resumable, "IiN", location, counted, generator) : NULL;
}

/* The frame is at the key's site during the call, and then back at the earlier one. */
static PyObject *call_located(PyObject *object, CALL_ARGUMENTS)
{
    Traced *self = (Traced *)object;
    RecorderObject *recorder = self->recorder;
    CallTree *tree = &recorder->core.tree;
    uint32_t number = NO_SITE;
    if (!stack_has_room_fast() && !stack_has_room())
        return NULL;
    if (!tree->running)
        return call_through(self, args, flags, keywords);
    PyObject *key = argument_of(&self->key, args, flags, keywords);
    bool found = key && keys_find(&self->names, key, &number);
    Py_XDECREF(key);
    Thread *thread = found || recorder_take_error(recorder, "key_failed") ? wrapper_thread(recorder) : NULL;
    if (!thread)
        return PyErr_Occurred() ? NULL : call_through(self, args, flags, keywords);
    Track *track = &thread->track;
    if (!recorder_stamp(recorder, track, NULL))
        return NULL;
    bool at_top = !track_depth(track);
    if (at_top)
        track_push(tree, track, self->location, ++tree->last_tag);
    ptrdiff_t depth = track_depth(track);
    uint32_t before = sites_number(track, depth), location = track->top->location;
    if (number != NO_SITE)
        sites_at(tree, track, number, true);
    recorder_count_step(recorder, track, LOCATE);
    count_step(self);
    if (at_top)
        return call_and_leave(self, args, flags, keywords, thread);
    if (number == NO_SITE || number == before)
        return call_through(self, args, flags, keywords);
    Py_INCREF(thread);
    PyObject *result = call_through(self, args, flags, keywords);
    HeldError held = hold_error();
    if (!recorder_stamp(recorder, track, NULL))
        Py_CLEAR(result);
    if (depth == track_depth(track) && track->top->location == location)
        sites_at(tree, track, before, false);
    else if (depth < track_depth(track) && track->stack[depth].location == location)
        sites_at_slow(tree, track, depth, before, false);
    Py_DECREF(thread);
    release_error(held);
    return result;
}

static PyObject *call_counted(PyObject *object, CALL_ARGUMENTS)
{
    Traced *self = (Traced *)object;
    if (!stack_has_room_fast() && !stack_has_room())
        return NULL;
    Thread *thread = wrapper_thread(self->recorder);
    if (thread)
        track_count(&self->recorder->core.tree, &thread->track, self->location, 1);
    return thread || !PyErr_Occurred() ? call_through(self, args, flags, keywords) : NULL;
}

vectorcallfunc traced_vectorcall(int kind, bool resumable, bool general)
{
    if (kind == COUNT)
        return call_counted;
    if (kind == LOCATE || kind == FOLLOW)
        return kind == LOCATE ? call_located : call_followed;
    return resumable ? call_resumable : general ? call_general : kind == DISPATCH ? call_dispatch : call_traced;
}
