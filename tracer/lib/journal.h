/* Markers and video frames, which a recorder keeps beside its call tree. Times lie on the timeline's axis. */
#pragma once
#include "lib/buffer.h"

typedef struct {
    int64_t time;
    size_t size;
    char *name;
} Marker;

typedef struct {
    int64_t start, end, idle;
} VideoFrame;

/* Items that are numbered from 0, of which only those from `first` on are still here. */
typedef struct {
    Buffer items;
    int64_t first, end;
    int64_t kept;   /* A snapshot shows this many of the newest. */
    int64_t unsent; /* A capture has yet to write those from here on. It is INT64_MAX without a capture. */
} Queue;

typedef struct {
    Queue markers, video_frames;
    int64_t frame_start; /* It is NEVER if the video frame in progress began with the first event. */
    int64_t idle_before; /* This is all the halted time before that frame. */
    struct {
        int64_t worst, most, least, total;
    } dropped; /* This sums up the work of the video frames that a snapshot no longer shows. */
} Journal;

/* These return false if there is no memory, or if a capture is too far behind. */
INTERNAL bool journal_mark(Journal *, String name, int64_t time);
INTERNAL bool journal_add_video_frame(Journal *, VideoFrame);
INTERNAL void journal_empty(Journal *);

/* Returns the number of the oldest item that a snapshot shows. */
HOT int64_t queue_shown(const Queue *self)
{
    return GREATER(self->end - self->kept, 0);
}

#define QUEUED(type, queue, number) ((type *)(void *)(queue).items.bytes + ((number) - (queue).first))
