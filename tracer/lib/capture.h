/* The only way out of a recorder: the chunks of a capture, as docs/capture-format.md lays them out. */
#pragma once
#include "lib/recorder.h"

/* Takes one chunk, and returns false if it could not. `kind` is four letters. */
typedef bool Sink(void *context, const char *kind, const void *bytes, size_t size);

/* A digest of each row's figures, as a capture last got them. */
typedef struct {
    uint64_t *digests;
    uint32_t count;
} Sent;

/* How much of everything that only grows a capture has. */
typedef struct {
    bool has_heading;
    uint32_t names, sites, nodes, entries;
    int64_t markers, video_frames;
} Progress;

/* A capture that is written while the recorder runs. */
typedef struct {
    Progress progress;
    Sent nodes, entries, tallies;
    uint64_t state;           /* This is the `state_digest` that it last got. */
    int64_t rows_since_whole; /* It has had this many rows of figures since it last got them all. */
    bool has_content;         /* It holds a call, a marker or a video frame. */
} Capture;

/* Begins a capture from the start, also one that was under way. It must be all zeros the first time. */
INTERNAL void capture_begin(Recorder *, Capture *);
INTERNAL void capture_end(Recorder *, Capture *);
/* Hands over what has changed, with open frames counted up to a moment. The `last` flush has every figure.
 * If this returns false, the sink must drop the chunks that it took, and a later flush makes up for them. */
INTERNAL bool capture_flush(Recorder *, Capture *, Moment, bool last, Sink *, void *context);
/* Hands over all that the recorder has in memory, and leaves any capture as it is. */
INTERNAL bool capture_snapshot(Recorder *, Moment, Sink *, void *context);
