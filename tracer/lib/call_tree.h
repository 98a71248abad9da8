/* The accounting of calls and time: a tree of nodes, and a track of open frames for each thread.
 *
 * Each event charges the time since its track's last event to the innermost frame's node, so self
 * times add up exactly. Total times are summed from them by the reader.
 */
#pragma once
#include "lib/catalog.h"
#include "lib/event_log.h"
#include "lib/notices.h"
#include "lib/trie.h"

/* A location is the number of a routine's name. These have a fixed meaning. */
enum { DEEPER, OTHER, UNKNOWN, TABLE_FULL };
#define UNRECORDED UINT32_MAX

/* This stands for a time that is not known. */
#define NEVER INT64_MIN

/* All the calls of one routine by one path. Node 0 takes the time of tracks that have no tree yet. */
typedef struct Node {
    uint32_t parent, location;
    int64_t calls, self_time;
    int64_t min_time, max_time; /* These are of one call, or -1 if none is known. */
    int64_t sleep_time;         /* This is the part of `self_time` that is not CPU time. */
    uint32_t depth;
} Node;

/* A call that has not returned yet. */
typedef struct {
    uint32_t node;     /* Its time goes here. A frame that is not recorded has its parent's node. */
    uint32_t location; /* It is UNRECORDED if the call is never to be recorded. */
    int64_t start;     /* This is the track's `elapsed` at entry, or NEVER if part of the call was missed. */
    uint64_t tag;      /* It is 0 if a hook opened the frame. Otherwise only the tag's owner closes it. */
    uint32_t chain;    /* This inlined code made the call. See inlined.h. */
} Frame;

#define ROOT_TAG UINT64_MAX

#define MOST_COUNTERS 64
#define MOST_SPANS 32

/* The times from reaching one address until reaching another. */
typedef struct {
    uint32_t name; /* It is a location. */
    int64_t begun; /* It lies on the timeline's axis, or is NEVER between two times. */
    int64_t count, total, min, max;
} Span;

typedef struct CallTree {
    Trie paths;
    uint32_t roots, max_depth, max_nodes;
    bool running;
    bool has_deep_nodes; /* Some call has gone past `max_depth`. */
    uint64_t last_tag;
    uint64_t epoch;      /* It counts how often the tree was emptied. */
    int64_t offset;      /* A time plus this lies on the timeline's axis, which never steps back. */
    int64_t first_event; /* It lies on that axis, or is NEVER. */
    EventLog log;
    Trie sites; /* See sites.h. */
    uint32_t site_rows;
    Catalog names, site_names;
    Buffer site_has_line; /* It has a byte for each site. */
    Trie tallies;         /* See counters.h. */
    Catalog counter_names;
    Buffer chains;        /* See inlined.h. */
    const struct Track *late; /* This track had the latest event that came late, */
    int64_t late_time;        /* and this was the event's own time. */
    int64_t notices[MOST_NOTICES];
    uint32_t examples[MOST_NOTICES]; /* Each is the location of a notice's first case, or 0. */
    int64_t counted[MOST_COUNTERS];  /* Each is the sum of a counter. */
    uint32_t span_count;
    Span spans[MOST_SPANS];
} CallTree;

/* The bits of a track's state. */
enum {
    FRESH = 1, /* It has had no event. */
    PAUSED = 2,
    STOPPED = 4, /* Its call tree is not running. */
    ASLEEP = 8,
    EXPLICIT_TIME = 16, /* Its last event came with a time, or its clock is a guest's. */
    SITED = 32,         /* It has `site_states`. */
};

/* A track's time moves by its own events, and by those of the whole recorder, such as a vsync. */
enum { OWN_EVENT, SHARED_EVENT };

/* One thread's open frames and its place in time. */
typedef struct Track {
    Frame *top, *stack, *limit; /* stack[0] holds the root, and `limit` is the last frame with room. */
    int64_t last;               /* This is the time of its last event. */
    int64_t elapsed;            /* This is all the time that it has been charged. */
    int64_t offset;             /* This is the tree's offset as it stood for `last`. */
    unsigned state;
    bool has_root;
    bool is_lazy; /* It gets a tree only at its first call, as an OS thread does. */
    bool called;  /* The timeline's slice in progress began with a call. */
    uint32_t name, tree_number;
    uint32_t lost;          /* These frames found no memory, and their exits are still to come. */
    uint32_t latest_sample; /* This is the node that a sampler last saw it in. */
    int64_t slice_start, logged_until;
    int64_t latest[2];        /* These are the times of its latest event of each kind. */
    struct Track *tree_owner; /* It fills this track's tree, or its own if this is NULL. */
    struct Track *previous, *next;
    struct SiteState *site_states; /* There is one for each frame that the stack has room for. */
    int64_t site_since;            /* This is `elapsed` when the open frame's site last got its time. */
    struct Counts *counts;
    int64_t stack_bytes;           /* This is the most that its guest's stack has held, or -1, */
    uint32_t peak_node;            /* and this node was running then. */
    uint64_t os_thread;            /* `last` was read from this thread's CPU clock. */
} Track;

INTERNAL bool tree_open(CallTree *, uint32_t max_depth, uint32_t max_nodes);
INTERNAL void tree_close(CallTree *);
INTERNAL void tree_empty(CallTree *);
/* Returns the node that takes `calls` calls of `location` from `parent`, or 0 if there is no memory.
 *
 * A new path past `max_nodes` goes to an <other> under its caller. Calls past `max_depth` go under a
 * <deeper>, where a routine that is open already uses its node again. */
INTERNAL uint32_t tree_child(CallTree *, uint32_t parent, uint32_t location, int64_t calls);

INTERNAL bool track_open(CallTree *, Track *, uint32_t name, bool is_lazy, Track *tree_owner);
INTERNAL void track_close(Track *);
INTERNAL void track_add_root(CallTree *, Track *);
INTERNAL void track_rename(CallTree *, Track *, uint32_t name);
INTERNAL void track_step_back(CallTree *, Track *, int64_t now, int kind);
/* Moves a track to `now`, and charges nothing. */
INTERNAL void track_skip_to(CallTree *, Track *, int64_t now);
/* Opens a frame, which counts as a call only if `counted`. Returns false if there is no memory for it. */
INTERNAL bool track_push_slow(CallTree *, Track *, uint32_t location, uint64_t tag, bool counted);
INTERNAL void track_unwind(CallTree *, Track *, ptrdiff_t depth);
/* Unwinds frames that should have had exits of their own, and counts them. */
INTERNAL void track_abandon(CallTree *, Track *, ptrdiff_t depth);
/* Stops timing an open call. It has lasted at least until now, so it may be its node's longest. */
INTERNAL void track_interrupt_call(CallTree *, Track *, Frame *);
/* Gives the open frames new nodes after the tree was emptied. */
INTERNAL void track_reset_nodes(CallTree *, Track *, bool forget_frames);
/* Gives a node to each open frame that has a location, and counts no call. */
INTERNAL void track_relink(CallTree *, Track *);
/* Returns the depth of the innermost frame with this tag, or 0. */
INTERNAL ptrdiff_t track_find(const Track *, uint64_t tag);
INTERNAL void track_log_slice(CallTree *, Track *);
/* Adds the events that would end the slice in progress, `more` ticks after the last event. */
INTERNAL void track_slice_events(const Track *, int64_t more, Staged *out);

/* These begin and end the site accounts of the frame at `depth`, which is the innermost that has any. */
INTERNAL void sites_enter(CallTree *, Track *, ptrdiff_t depth);
INTERNAL void sites_leave(CallTree *, Track *, ptrdiff_t depth);

HOT void tree_notice(CallTree *tree, int kind, uint32_t location)
{
    if (!tree->notices[kind]++)
        tree->examples[kind] = location;
}

HOT ptrdiff_t track_depth(const Track *track)
{
    return track->top - track->stack;
}

HOT bool slice_events(const Track *track, uint32_t node, int64_t end, Staged *out)
{
    uint32_t root = track->stack->node;
    if (node == root || (end == track->slice_start && !track->called))
        return false;
    if (track->slice_start != track->logged_until)
        staged_add(out, track->slice_start, (root - 1) << FLAG_BITS);
    uint32_t flags = (track->called ? CALLED_FLAG : 0) | (track->state & ASLEEP ? ASLEEP_FLAG : 0);
    staged_add(out, end, (node - 1) << FLAG_BITS | flags);
    return true;
}

/* Ends the slice in progress, in which `node` has run until `now`. */
HOT void track_log_node(CallTree *tree, Track *track, uint32_t node, int64_t now)
{
    int64_t end = now + track->offset;
    if (slice_events(track, node, end, &tree->log.staged)) {
        track->logged_until = end;
        tree->log.earliest = LESSER(tree->log.earliest, track->slice_start);
        if (unlikely(tree->log.staged.count >= tree->log.block_events))
            log_seal(&tree->log);
    }
    track->slice_start = end;
    track->called = false;
}

HOT void track_end_slice(CallTree *tree, Track *track)
{
    if (unlikely(tree->log.capacity))
        track_log_slice(tree, track);
}

HOT void track_work_until(CallTree *tree, Track *track, int64_t now)
{
    Node *node = &tree->paths.nodes[track->top->node];
    int64_t passed = now - track->last;
    track->last = now;
    track->elapsed += passed;
    node->self_time += passed;
}

HOT void track_charge_for(CallTree *tree, Track *track, int64_t now, int kind)
{
    if (unlikely(track->state & (FRESH | PAUSED | STOPPED))) {
        track_skip_to(tree, track, now);
    } else if (unlikely(now < track->last)) {
        track_step_back(tree, track, now, kind);
    } else {
        if (unlikely(track->state & ASLEEP))
            tree->paths.nodes[track->top->node].sleep_time += now - track->last;
        track_work_until(tree, track, now);
    }
    track->latest[kind] = now;
}

HOT void track_charge(CallTree *tree, Track *track, int64_t now)
{
    track_charge_for(tree, track, now, OWN_EVENT);
}

/* Two readings of the wall clock may be a few nanoseconds out of order, which is no step back. */
HOT void track_stamp(CallTree *tree, Track *track, int64_t now, bool explicit_time)
{
    if (explicit_time || track->state & (EXPLICIT_TIME | FRESH) || now >= track->last)
        track_charge(tree, track, now);
    track->state = explicit_time ? track->state | EXPLICIT_TIME : track->state & ~EXPLICIT_TIME;
}

/* Returns the node of `location` under `parent`, or 0 if there is none yet. */
HOT uint32_t tree_find(const CallTree *tree, uint32_t parent, uint32_t location)
{
    return *trie_slot(&tree->paths, sizeof(Node), parent, location);
}

HOT void track_push_node(CallTree *tree, Track *track, uint32_t node, uint32_t location, uint64_t tag)
{
    tree->paths.nodes[node].calls++;
    track->called = true;
    *++track->top = (Frame){node, location, track->elapsed, tag, 0};
}

HOT bool track_push(CallTree *tree, Track *track, uint32_t location, uint64_t tag)
{
    uint32_t node = tree_find(tree, track->top->node, location);
    if (unlikely(!node || track->top == track->limit || track->state & STOPPED))
        return track_push_slow(tree, track, location, tag, true);
    track_end_slice(tree, track);
    track_push_node(tree, track, node, location, tag);
    if (track->state & SITED)
        sites_enter(tree, track, track_depth(track));
    return true;
}

HOT void track_pop_frame(CallTree *tree, Track *track)
{
    const Frame *frame = track->top--;
    if (likely(frame->start != NEVER)) {
        Node *node = &tree->paths.nodes[frame->node];
        int64_t length = track->elapsed - frame->start;
        if (unlikely((uint64_t)length < (uint64_t)node->min_time)) /* As unsigned, -1 is above all. */
            node->min_time = length;
        if (unlikely(length > node->max_time))
            node->max_time = length;
    }
}

HOT void track_pop(CallTree *tree, Track *track)
{
    track_end_slice(tree, track);
    if (unlikely(track->state & SITED))
        sites_leave(tree, track, track_depth(track));
    track_pop_frame(tree, track);
}
