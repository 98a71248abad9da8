#include "lib/journal.h"

#define MOST_UNSENT (1 << 22)

/* Returns how many of the oldest items to drop now. It waits until they are half, so that moving the rest is cheap. */
static int64_t unwanted(const Queue *self)
{
    int64_t count = LESSER(queue_shown(self), self->unsent) - self->first;
    return 2 * count >= self->end - self->first ? count : 0;
}

static bool enqueue(Queue *self, const void *item, size_t size)
{
    int64_t count = unwanted(self);
    buffer_shift(&self->items, (size_t)count * size);
    self->first += count;
    self->items.failed = self->end - self->unsent >= MOST_UNSENT;
    buffer_add(&self->items, item, size);
    self->end += !self->items.failed;
    return !self->items.failed;
}

static void free_markers(Queue *self, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        lib_free(QUEUED(Marker, *self, self->first + i)->name);
}

bool journal_mark(Journal *self, String name, int64_t time)
{
    Marker marker = {time, name.size, lib_realloc(NULL, name.size + 1)};
    if (!marker.name)
        return false;
    memcpy(marker.name, name.bytes, name.size);
    free_markers(&self->markers, unwanted(&self->markers));
    if (enqueue(&self->markers, &marker, sizeof marker))
        return true;
    lib_free(marker.name);
    return false;
}

bool journal_add_video_frame(Journal *self, VideoFrame frame)
{
    if (!enqueue(&self->video_frames, &frame, sizeof frame))
        return false;
    int64_t number = queue_shown(&self->video_frames) - 1;
    if (number >= 0) {
        const VideoFrame *old = QUEUED(VideoFrame, self->video_frames, number);
        int64_t work = old->end - old->start - old->idle;
        if (!number || work > self->dropped.most) {
            self->dropped.worst = number;
            self->dropped.most = work;
        }
        self->dropped.least = number ? LESSER(self->dropped.least, work) : work;
        self->dropped.total = (number ? self->dropped.total : 0) + work;
    }
    return true;
}

static void empty_queue(Queue *self)
{
    buffer_free(&self->items);
    self->first = self->end = 0;
    self->unsent = self->unsent == INT64_MAX ? INT64_MAX : 0;
}

void journal_empty(Journal *self)
{
    free_markers(&self->markers, self->markers.end - self->markers.first);
    empty_queue(&self->markers);
    empty_queue(&self->video_frames);
}
