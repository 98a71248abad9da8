#include "lib/hooks.h"

typedef struct {
    uint32_t node, location, site;
    uint64_t tag;
    int64_t length; /* The call has run for this long, or this is NEVER. */
} SavedFrame;

bool track_push_resumed(CallTree *tree, Track *self, uint32_t location, uint64_t tag)
{
    tree->names.records[location]->is_resumed = true;
    return track_push_slow(tree, self, location, tag, false);
}

void track_tail_call(CallTree *tree, Track *self, uint32_t location)
{
    uint64_t tag = 0;
    if (self->lost) {
        self->lost--;
    } else if (track_depth(self)) {
        tag = self->top->tag;
        track_pop(tree, self);
    }
    self->lost += !track_push(tree, self, location, tag);
}

void track_unwind_to(CallTree *tree, Track *self, ptrdiff_t depth)
{
    self->lost = (uint32_t)LESSER((ptrdiff_t)self->lost, GREATER(depth - track_depth(self), 0));
    if (depth < track_depth(self))
        track_unwind(tree, self, depth);
}

void track_leave(CallTree *tree, Track *self, uint64_t tag)
{
    ptrdiff_t depth = track_find(self, tag);
    if (depth) {
        track_abandon(tree, self, depth);
        track_pop(tree, self);
    }
}

void track_suspend(CallTree *tree, Track *self, ptrdiff_t depth, Suspended *into)
{
    into->epoch = tree->epoch;
    for (Frame *frame = self->stack + depth + 1; frame <= self->top; frame++) {
        int64_t length = frame->start == NEVER ? NEVER : self->elapsed - frame->start;
        SavedFrame saved = {frame->node, frame->location, sites_number(self, frame - self->stack), frame->tag, length};
        buffer_add(&into->frames, &saved, sizeof saved);
        tree->notices[FRAMES_LEFT_OPEN] += into->frames.failed;
        track_interrupt_call(tree, self, frame);
    }
    track_unwind(tree, self, depth);
}

void track_resume(CallTree *tree, Track *self, Suspended *from)
{
    for (size_t i = 0; i < from->frames.size / sizeof(SavedFrame); i++) {
        const SavedFrame *saved = (const SavedFrame *)(void *)from->frames.bytes + i;
        if (!track_push_slow(tree, self, saved->location, saved->tag, false))
            continue;
        if (saved->site != NO_SITE)
            sites_at(tree, self, saved->site, false);
        if (tree->running && saved->length != NEVER && saved->node == self->top->node && from->epoch == tree->epoch)
            self->top->start = self->elapsed - saved->length;
    }
    from->frames.size = 0;
    from->frames.failed = false;
}

/* Of a routine that is open several times, only the innermost frame counts. Its entry is marked meanwhile. */
static void sample_sites(CallTree *tree, Track *self, const SampledFrame *frames, size_t count, int64_t samples, int64_t time)
{
    uint32_t root = sites_root(tree, self);
    for (size_t i = count; i--;) {
        uint32_t routine = sites_child(tree, root, frames[i].location);
        if (tree->sites.entries[routine].active_depth)
            continue;
        tree->sites.entries[routine].active_depth = routine != 0;
        if (frames[i].site == NO_SITE)
            continue;
        uint32_t entry = frames[i].site == SITE_TABLE_FULL ? 0 : sites_child(tree, routine, frames[i].site);
        if (i + 1 < count)
            entry = sites_child(tree, entry, frames[i + 1].location);
        tree->sites.entries[entry].hits += samples;
        tree->sites.entries[entry].time += time;
        tree->notices[SITES_FOLDED] += entry ? 0 : samples;
    }
    for (size_t i = 0; i < count; i++)
        tree->sites.entries[sites_find(tree, root, frames[i].location)].active_depth = 0;
}

void track_sample(CallTree *tree, Track *self, const SampledFrame *frames, size_t count, int64_t samples, int64_t time, bool idle)
{
    if (!self->stack->node)
        track_add_root(tree, self);
    uint32_t node = self->stack->node;
    for (size_t i = 0; node && i < count && tree->paths.nodes[node].location != OTHER; i++) {
        node = tree_child(tree, node, frames[i].location, samples);
        tree->paths.nodes[node].calls += samples;
    }
    tree->paths.nodes[node].self_time += time;
    tree->paths.nodes[node].sleep_time += idle ? time : 0;
    if (!(self->latest_sample = node))
        tree->notices[CALLS_LOST] += samples;
    else if (tree->paths.nodes[node].location == OTHER)
        tree->notices[SITES_FOLDED] += samples;
    else
        sample_sites(tree, self, frames, count, samples, time);
}
