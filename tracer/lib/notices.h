/* The notices that the library counts by itself. docs/limits.md says what each key means. */
#pragma once

#define EACH_NOTICE(X) \
    X(DEPTH_FOLDED, "depth_folded") \
    X(NODES_FOLDED, "nodes_folded") \
    X(CLOCK_STEPPED_BACK, "clock_stepped_back") \
    X(OWN_ERRORS, "own_errors") \
    X(BAD_EVENTS, "bad_events") \
    X(FRAMES_LEFT_OPEN, "frames_left_open") \
    X(EXITS_IGNORED, "exits_ignored") \
    X(SITES_FOLDED, "sites_folded") \
    X(SITES_OUTSIDE, "sites_outside") \
    X(COUNTS_TOO_LARGE, "counts_too_large") \
    X(INLINED_FOLDED, "inlined_folded") \
    X(FRAMES_SEEN_AGAIN, "frames_seen_again") \
    X(CALLS_LOST, "calls_lost") \
    X(MARKERS_DROPPED, "markers_dropped") \
    X(VIDEO_FRAMES_DROPPED, "video_frames_dropped") \
    X(UNMATCHED_RETURNS, "unmatched_returns") \
    X(FRAMES_UNWOUND, "frames_unwound") \
    X(UNMATCHED_INTERRUPT_ENDS, "unmatched_interrupt_ends") \
    X(INTERRUPTS_ABANDONED, "interrupts_abandoned") \
    X(UNEXPLAINED_JUMPS, "unexplained_jumps") \
    X(STACK_UNSEEN, "stack_unseen")

#define NOTICE_NUMBER(number, key) number,
enum { EACH_NOTICE(NOTICE_NUMBER) OWN_NOTICES };

/* The host may add keys of its own, up to this many in all. */
#define MOST_NOTICES 64
