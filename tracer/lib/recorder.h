/* The recorder: a call tree and its tracks, on one clock. It does what concerns all tracks at once.
 *
 * Nothing in this library calls back into its host, except for memory and to hand over a capture's
 * chunks. So under Python's GIL each function is atomic, also against signal handlers and finalizers.
 */
#pragma once
#include "lib/clock.h"
#include "lib/journal.h"
#include "lib/sites.h"

typedef struct {
    String unit;
    double ticks_per_second; /* It is 0 if the ticks are no time. */
    bool sampled;
    uint32_t max_depth, max_nodes;
    int64_t events;        /* The timeline keeps this many in memory, and is off if this is 0. */
    int64_t journal_items; /* This many markers and video frames are kept in memory. */
} Settings;

typedef struct {
    CallTree tree;
    Clock *clock;  /* It is NULL for the wall clock. */
    Track *tracks; /* These have not ended. The oldest is first, and its `previous` is the newest. */
    Track *idle;   /* A halted CPU's time goes here, and is no part of a video frame's work. */
    Journal journal;
    Buffer heading;           /* It holds the JSON fields of a capture's HEAD that never change. */
    int64_t started_ms;       /* The figures began at this time since the epoch. */
    int64_t origin;           /* Recording last began here, on the timeline's axis. */
    int64_t earlier_duration; /* This many ticks were recorded before `origin`. It is NEVER in the first stretch. */
    bool began_explicitly;    /* The first event came with a time. */
    bool counts_steps;        /* Hits are steps of a VM, and not the times that a line ran. */
    int notice_count;
    struct {
        char key[32];
        Buffer example; /* It holds a JSON string, or nothing. */
    } notices[MOST_NOTICES];
} Recorder;

#define EACH_TRACK(recorder, track) for (Track *track = (recorder)->tracks; track; track = track->next)

/* The recorder must be all zeros before, and must be closed even if this returns false for lack of memory. */
INTERNAL bool recorder_open(Recorder *, Clock *, const Settings *);
INTERNAL void recorder_close(Recorder *);

/* These return the number of a record in the capture's JSON. Past their caps they return TABLE_FULL and
 * SITE_TABLE_FULL. A thread's name has no cap. */
INTERNAL uint32_t recorder_name(Recorder *, String json, bool of_thread);
INTERNAL uint32_t recorder_site(Recorder *, String json);

/* Returns the number of a notice's key, which may be the host's own. */
INTERNAL int recorder_notice_kind(Recorder *, const char *key);
/* Counts a notice. Only its first example is kept, and one without bytes is none. */
INTERNAL void recorder_notice(Recorder *, int kind, int64_t times, String example);

/* The host owns a track's memory. A track that was removed takes events still, but no shared ones. */
INTERNAL bool recorder_add_track(Recorder *, Track *, uint32_t name, bool is_lazy, Track *tree_owner);
INTERNAL void recorder_remove_track(Recorder *, Track *);

/* Takes back a wrap from an unwrapped time if it is rather a little behind the clock. `reader` stands for
 * the track or CPU that the time is for, or is NULL for all. */
INTERNAL int64_t recorder_settle_wrap(const Recorder *, const void *reader, int64_t time);
/* Makes an event's time the clock's latest value. */
INTERNAL void recorder_take_time(Recorder *, const void *reader, Moment);
/* Brings a track up to the moment of its own event. */
INTERNAL void recorder_charge(Recorder *, Track *, Moment);
/* Returns whether time passes for a track when all are brought up to a moment together. */
INTERNAL bool recorder_runs_until(const Recorder *, const Track *, Moment);
/* Returns where a moment lies on the timeline's axis. */
INTERNAL int64_t recorder_axis_time(const Recorder *, Moment);
/* Returns the ticks that have passed while recording, or NEVER on a clock that has no such figure. */
INTERNAL int64_t recorder_duration(const Recorder *, int64_t axis_time);

INTERNAL void recorder_mark(Recorder *, String name, Moment);
INTERNAL void recorder_vsync(Recorder *, Moment);
INTERNAL void recorder_exit_all(Recorder *, Moment);
INTERNAL void recorder_stop(Recorder *, Moment);
INTERNAL void recorder_start(Recorder *, Moment);
/* Drops all figures. A forked child also forgets the open frames, and the trees of OS threads. */
INTERNAL void recorder_clear(Recorder *, Moment, bool forked);
/* Says that the clock was set from `before` to `after`, and that no time passed. */
INTERNAL void recorder_set_clock(Recorder *, Moment before, int64_t after);

INTERNAL int64_t epoch_ms(void);
