/* The library's recorder and tracks as Python objects. The binding converts arguments, reads the clock
 * and finds the calling OS thread. All accounting is the library's.
 *
 * An event first does all that may run Python code: the key, the name and the clock. Only then does it
 * enter the library, so the GIL makes it atomic.
 */
#pragma once
#include "binding/key_cache.h"
#include "binding/methods.h"
#include "binding/ticks.h"
#include "lib/capture.h"
#include "lib/hooks.h"
#include "system/os_thread.h"
#include "system/wall.h"

typedef struct Thread Thread;

typedef struct {
    PyObject_HEAD
    uint64_t os_thread_id; /* This OS thread had the last event, unless it is 0. */
    Thread *own;           /* This is that one's own thread, */
    Thread *current;       /* and this its current one, which `own` or `threads` keeps alive. */
    KeyCache names, sites, counters;
    int step_kind;         /* A call that is decorated in this way of traced.h is a VM's step, unless it is TRACE, */
    uint32_t step_counter; /* and adds one to this counter. */
    Ticks *ticks;          /* It is NULL for the wall clock. */
    Recorder core;
    Capture capture;
    PyObject *threads;    /* This set holds those that have not ended. */
    PyObject *own_thread; /* It returns the calling OS thread's own thread. */
    PyObject *on_error;   /* It takes a notice's key and an exception, and returns whether that is dealt with. */
} RecorderObject;

struct Thread {
    PyObject_HEAD
    RecorderObject *recorder;
    Track track;
    PyObject *name;
    Thread *switched_to; /* An OS thread's own has its current thread here, if that is another. */
    Thread *tree_owner;
};

extern PyTypeObject RecorderType, HooksType, ThreadType;
extern PyObject *TraceError;

/* The functions here that return false or NULL have set an exception. */

bool recorder_is_ready(RecorderObject *);
/* Reads `now`, or the clock if that is NULL. A failing read() counts as a notice, so this raises only for
 * a bad `now`, or for an exception such as KeyboardInterrupt that is not ours to catch. `reader` stands
 * for the thread that the time is for, or is NULL for all of them. */
bool recorder_time(RecorderObject *, const void *reader, PyObject *now, Moment *);
/* Does the same for an event, whose time becomes a guest clock's latest value. */
bool recorder_event_time(RecorderObject *, const void *reader, PyObject *now, Moment *);
/* Takes the exception that a key, a name or the clock has raised, and counts it as this notice. Returns
 * false if it is the program's own, such as a signal handler's. */
bool recorder_take_error(RecorderObject *, const char *notice);
bool recorder_stamp_slow(RecorderObject *, Track *, PyObject *now);
/* Makes the calling OS thread the one that had the last event, and returns its current thread. */
Thread *recorder_adopt(RecorderObject *);
/* Returns the object if it is one of this recorder's threads. */
Thread *recorder_thread(RecorderObject *, PyObject *);

Thread *thread_new(RecorderObject *, PyObject *name, uint32_t number, bool of_os, Thread *tree_owner);
bool thread_set_state(Thread *, PyObject *now, unsigned bit, bool on);
bool thread_leave_slow(Thread *, uint64_t tag);

HOT Thread *thread_current(Thread *own)
{
    return own->switched_to ? own->switched_to : own;
}

/* Returns a borrowed reference to the calling OS thread's current thread. */
HOT Thread *recorder_current(RecorderObject *self)
{
    return likely(self->os_thread_id == os_thread.id) ? self->current : recorder_adopt(self);
}

/* Reads the clock and charges the track. It may run Python code. */
HOT bool recorder_stamp(RecorderObject *self, Track *track, PyObject *now)
{
    if (unlikely(now || track->state & ~SITED))
        return recorder_stamp_slow(self, track, now);
    int64_t time = wall_now();
    if (likely(time >= track->last))
        track_work_until(&self->core.tree, track, time);
    return true;
}

/* The usual event is on the wall clock, with no timeline, and in a node that exists. The functions named
 * "fast" take it without a call. For any other they change nothing, and return false with no exception. */
HOT bool stamp_fast(CallTree *tree, Track *track)
{
    int64_t time;
    if (unlikely(track->state || tree->log.capacity || !wall_now_fast(&time) || time < track->last))
        return false;
    track_work_until(tree, track, time);
    return true;
}

HOT bool push_fast(CallTree *tree, Track *track, uint32_t node, uint32_t location, uint64_t tag)
{
    if (unlikely(!node || track->top == track->limit || !stamp_fast(tree, track)))
        return false;
    track_push_node(tree, track, node, location, tag);
    return true;
}

/* Call it once the step's frame is open and at its site. */
HOT void recorder_count_step(RecorderObject *self, Track *track, int kind)
{
    if (unlikely(self->step_kind == kind) && self->step_counter < self->core.tree.counter_names.count)
        track_count(&self->core.tree, track, self->step_counter, 1);
}

/* Closes the frame with this tag, even if reading the clock raises. */
HOT bool thread_leave(RecorderObject *recorder, Thread *thread, uint64_t tag)
{
    Track *track = &thread->track;
    if (unlikely(track->top->tag != tag || !stamp_fast(&recorder->core.tree, track)))
        return thread_leave_slow(thread, tag);
    track_pop_frame(&recorder->core.tree, track);
    return true;
}
