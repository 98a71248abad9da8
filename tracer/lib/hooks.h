/* The events of one track, beyond plain calls. The track must have been charged up to the event. */
#pragma once
#include "lib/sites.h"

/* The frames that a generator or a task had open when it last ran. All zeros is an empty one. */
typedef struct {
    Buffer frames;
    uint64_t epoch;
} Suspended;

/* Opens a frame for a coroutine that goes on. It counts no call, and the routine's calls have no known length. */
INTERNAL bool track_push_resumed(CallTree *, Track *, uint32_t location, uint64_t tag);
INTERNAL void track_tail_call(CallTree *, Track *, uint32_t location);
/* Closes frames until `depth` are open, where lost frames count too. */
INTERNAL void track_unwind_to(CallTree *, Track *, ptrdiff_t depth);
/* Closes the frame with this tag, and any that were left open inside it. */
INTERNAL void track_leave(CallTree *, Track *, uint64_t tag);

/* Takes the frames above `depth` off the track, so that `track_resume` can go on timing them. */
INTERNAL void track_suspend(CallTree *, Track *, ptrdiff_t depth, Suspended *);
INTERNAL void track_resume(CallTree *, Track *, Suspended *);

/* One frame of a sampled stack. */
typedef struct {
    uint32_t location, site;
} SampledFrame;

/* Counts `samples` in each frame of a stack, outermost first, and charges `time` to the last. */
INTERNAL void track_sample(CallTree *, Track *, const SampledFrame *, size_t count, int64_t samples, int64_t time, bool idle);

HOT void track_enter(CallTree *tree, Track *track, uint32_t location)
{
    track->lost += !track_push(tree, track, location, 0);
}

/* Returns false if no frame is open. A frame that has an owner stays open, and the exit is counted. */
HOT bool track_exit(CallTree *tree, Track *track)
{
    if (unlikely(track->lost))
        track->lost--;
    else if (likely(!track->top->tag))
        track_pop(tree, track);
    else if (track_depth(track) || track->tree_owner) /* A greenlet may exit another's frame. */
        tree_notice(tree, EXITS_IGNORED, track->top->location);
    else
        return false;
    return true;
}

/* Sets or clears PAUSED or ASLEEP. */
HOT void track_set_state(CallTree *tree, Track *track, unsigned bit, bool on)
{
    track_end_slice(tree, track);
    track->state = on ? track->state | bit : track->state & ~bit;
}
