#include "lib/recorder.h"

#include <stdio.h>
#include <time.h>
#ifdef _WIN32
#include <sys/timeb.h>
#endif

/* Not every name is called, so this many more names than nodes are numbered. */
#define SPARE_NAMES (1 << 16)

#define EMPTY_SITE "[null,null,null,null,null]"
#define FOLDED_SITE "[null,null,null,null,null ]" /* The space keeps it apart from the empty one. */

int64_t epoch_ms(void)
{
#ifdef _WIN32
    struct __timeb64 now;
    _ftime64(&now);
    return now.time * 1000 + now.millitm;
#else
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
#endif
}

bool recorder_open(Recorder *self, Clock *clock, const Settings *settings)
{
    CallTree *tree = &self->tree;
    self->clock = clock;
    self->origin = clock ? clock->value : 0;
    self->earlier_duration = self->journal.frame_start = NEVER;
    self->started_ms = epoch_ms();
    self->journal.markers = self->journal.video_frames = (Queue){.kept = settings->journal_items, .unsent = INT64_MAX};
#define NOTICE_KEY(number, key) recorder_notice_kind(self, key);
    EACH_NOTICE(NOTICE_KEY)

    json_text(&self->heading, "{\"unit\":", settings->unit);
    if (settings->ticks_per_second > 0)
        json_real(&self->heading, ",\"ticks_per_second\":", settings->ticks_per_second);
    else
        json_raw(&self->heading, ",\"ticks_per_second\":null");
    json_raw(&self->heading, settings->sampled ? ",\"sampled\":true" : ",\"sampled\":false");

    return !self->heading.failed && tree_open(tree, settings->max_depth, settings->max_nodes)
           && (!settings->events || log_open(&tree->log, settings->events))
           && catalog_reserve(&tree->names, FIXED_NAME("<deeper>")) && catalog_reserve(&tree->names, FIXED_NAME("<other>"))
           && recorder_name(self, c_string(FIXED_NAME("<unknown>")), false) == UNKNOWN
           && catalog_reserve(&tree->names, FIXED_NAME("<other>")) && recorder_site(self, c_string(EMPTY_SITE)) == NO_SITE
           && recorder_site(self, c_string(FOLDED_SITE)) == SITE_TABLE_FULL && tree->site_names.count == 2;
}

static void forget_examples(Recorder *self)
{
    for (int kind = 0; kind < self->notice_count; kind++)
        buffer_free(&self->notices[kind].example);
}

void recorder_close(Recorder *self)
{
    tree_close(&self->tree);
    journal_empty(&self->journal);
    buffer_free(&self->heading);
    forget_examples(self);
}

uint32_t recorder_name(Recorder *self, String json, bool of_thread)
{
    uint32_t limit = of_thread ? NOT_LISTED : self->tree.max_nodes + SPARE_NAMES;
    uint32_t number = catalog_number(&self->tree.names, json, limit);
    return number == NOT_LISTED ? TABLE_FULL : number;
}

uint32_t recorder_site(Recorder *self, String json)
{
    Buffer *flags = &self->tree.site_has_line;
    flags->size = self->tree.site_names.count;
    flags->failed = false;
    buffer_add(flags, &(char){json.bytes[1] != 'n'}, 1); /* The record begins with its line, or with null. */
    uint32_t number = catalog_number(&self->tree.site_names, json, flags->failed ? 0 : MOST_SITES);
    return number == NOT_LISTED ? SITE_TABLE_FULL : number;
}

int recorder_notice_kind(Recorder *self, const char *key)
{
    for (int kind = 0; kind < self->notice_count; kind++)
        if (!strcmp(self->notices[kind].key, key))
            return kind;
    if (self->notice_count == MOST_NOTICES)
        return OWN_ERRORS;
    snprintf(self->notices[self->notice_count].key, sizeof self->notices->key, "%s", key);
    return self->notice_count++;
}

void recorder_notice(Recorder *self, int kind, int64_t times, String example)
{
    Buffer *kept = &self->notices[kind].example;
    self->tree.notices[kind] += times;
    if (example.bytes && !kept->size)
        json_text(kept, "", example);
    if (kept->failed)
        buffer_free(kept);
}

bool recorder_add_track(Recorder *self, Track *track, uint32_t name, bool is_lazy, Track *tree_owner)
{
    if (!track_open(&self->tree, track, name, is_lazy, tree_owner))
        return false;
    if (self->tracks)
        (track->previous = self->tracks->previous)->next = track;
    else
        self->tracks = track;
    self->tracks->previous = track;
    return true;
}

void recorder_remove_track(Recorder *self, Track *track)
{
    if (self->tree.late == track)
        self->tree.late = NULL;
    if (self->idle == track)
        self->idle = NULL;
    if (!track->previous)
        return;
    (track->next ? track->next : self->tracks)->previous = track->previous;
    *(track == self->tracks ? &self->tracks : &track->previous->next) = track->next;
    track->previous = track->next = NULL;
}

/* A reading up to an eighth of a wrap behind the latest is taken as behind it, if another thread made that one. */
int64_t recorder_settle_wrap(const Recorder *self, const void *reader, int64_t time)
{
    const Clock *clock = self->clock;
    if (!clock || !clock->mask || time <= clock->value
        || (uint64_t)(time - clock->value) <= clock->mask - (clock->mask + 1) / 8)
        return time;
    int running = 0;
    for (const Track *track = self->tracks; track && !reader; track = track->next)
        running += track_depth(track) && !(track->state & (FRESH | PAUSED));
    bool is_behind = reader ? clock->reader && clock->reader != reader : running > 1;
    return is_behind ? time - (int64_t)clock->mask - 1 : time;
}

void recorder_take_time(Recorder *self, const void *reader, Moment now)
{
    Clock *clock = self->clock;
    if (clock && (!clock->mask || now.time >= clock->value)) {
        clock->value = now.time;
        clock->reader = reader ? reader : clock->reader;
    }
    if (unlikely(self->tree.first_event == NEVER))
        self->began_explicitly = now.explicit_time;
}

void recorder_charge(Recorder *self, Track *track, Moment now)
{
    const Clock *clock = self->clock;
    if (unlikely(clock && clock->per_thread && track->os_thread != clock->os_thread)) {
        track->os_thread = clock->os_thread;
        track_skip_to(&self->tree, track, now.time);
    }
    track_stamp(&self->tree, track, now.time, now.explicit_time || clock);
}

bool recorder_runs_until(const Recorder *self, const Track *track, Moment now)
{
    const Clock *clock = self->clock;
    if (!track_depth(track) || track->state & (FRESH | PAUSED))
        return false;
    if (clock && clock->per_thread && track->os_thread != clock->os_thread)
        return false;
    if (clock)
        return now.time >= track->last || now.explicit_time || clock->is_polled;
    return track->state & EXPLICIT_TIME ? now.explicit_time : now.time >= track->last;
}

/* Wall times that are replayed do not follow the real clock. If all tracks are such, the latest one counts. */
int64_t recorder_axis_time(const Recorder *self, Moment now)
{
    int64_t latest = NEVER;
    for (const Track *track = self->tracks; track && !now.explicit_time && !self->clock; track = track->next) {
        if (track->state & EXPLICIT_TIME)
            latest = GREATER(latest, track->last + track->offset);
        else if (!(track->state & FRESH))
            return now.time + self->tree.offset;
    }
    return latest == NEVER ? now.time + self->tree.offset : latest;
}

int64_t recorder_duration(const Recorder *self, int64_t axis_time)
{
    if (self->clock && self->clock->per_thread)
        return NEVER;
    int64_t start = self->origin;
    if (self->earlier_duration == NEVER && self->began_explicitly) /* The clock was not known before that event. */
        start = self->tree.first_event == NEVER ? axis_time : self->tree.first_event;
    return GREATER(self->earlier_duration, 0) + (self->tree.running ? GREATER(axis_time - start, 0) : 0);
}

static void charge_all(Recorder *self, Moment now)
{
    EACH_TRACK(self, track)
        if (recorder_runs_until(self, track, now))
            track_charge_for(&self->tree, track, now.time, SHARED_EVENT);
}

/* Brings every running track up to a moment, and returns where that lies on the axis. */
static int64_t advance(Recorder *self, Moment now)
{
    charge_all(self, now);
    return recorder_axis_time(self, now);
}

void recorder_mark(Recorder *self, String name, Moment now)
{
    if (!self->tree.running)
        return;
    int64_t time = advance(self, now);
    self->tree.notices[MARKERS_DROPPED] += !(self->tree.log.capacity && journal_mark(&self->journal, name, time));
}

static void begin_video_frame(Recorder *self, int64_t start)
{
    self->journal.frame_start = start;
    self->journal.idle_before = self->idle ? self->idle->elapsed : 0;
}

void recorder_vsync(Recorder *self, Moment now)
{
    Journal *journal = &self->journal;
    if (!self->tree.running)
        return;
    int64_t end = advance(self, now), start = journal->frame_start, idle_before = journal->idle_before;
    if (start == NEVER)
        start = self->tree.first_event == NEVER ? self->origin : self->tree.first_event;
    begin_video_frame(self, end);
    if (end <= start && !journal->video_frames.end)
        return; /* An empty first frame only tells where the next one begins. */
    start = LESSER(start, end);
    VideoFrame frame = {start, end, LESSER(journal->idle_before - idle_before, end - start)};
    self->tree.notices[VIDEO_FRAMES_DROPPED] += !journal_add_video_frame(journal, frame);
}

void recorder_exit_all(Recorder *self, Moment now)
{
    charge_all(self, (Moment){now.time, now.explicit_time || !self->clock});
    EACH_TRACK(self, track) {
        track_unwind(&self->tree, track, 0);
        track->state &= ~ASLEEP;
        track->lost = 0;
    }
}

void recorder_stop(Recorder *self, Moment now)
{
    if (!self->tree.running)
        return;
    int64_t duration = recorder_duration(self, advance(self, now));
    self->earlier_duration = GREATER(duration, 0);
    self->tree.running = false;
    for (uint32_t number = 0; number < self->tree.span_count; number++)
        self->tree.spans[number].begun = NEVER;
    EACH_TRACK(self, track) {
        track->state |= STOPPED;
        for (Frame *frame = track->stack; frame <= track->top; frame++)
            track_interrupt_call(&self->tree, track, frame);
    }
}

static void begin_stretch(Recorder *self, int64_t time)
{
    bool has_begun = self->tree.first_event != NEVER;
    self->origin = time;
    if (has_begun)
        self->earlier_duration = GREATER(self->earlier_duration, 0);
    begin_video_frame(self, has_begun ? time : NEVER);
}

void recorder_start(Recorder *self, Moment now)
{
    if (self->tree.running)
        return;
    begin_stretch(self, advance(self, now));
    self->tree.running = true;
    EACH_TRACK(self, track) {
        track->state &= ~STOPPED;
        track_relink(&self->tree, track);
    }
}

void recorder_clear(Recorder *self, Moment now, bool forked)
{
    int64_t time = advance(self, now);
    tree_empty(&self->tree);
    journal_empty(&self->journal);
    forget_examples(self);
    EACH_TRACK(self, track)
        track->stack->node = 0; /* A track that shares a tree must not find the old root. */
    EACH_TRACK(self, track) {
        if (forked && track->is_lazy)
            track->has_root = false;
        track_reset_nodes(&self->tree, track, forked);
    }
    self->started_ms = epoch_ms();
    self->earlier_duration = NEVER;
    begin_stretch(self, time);
}

void recorder_set_clock(Recorder *self, Moment before, int64_t after)
{
    int64_t shift = after - (advance(self, before) - self->tree.offset);
    self->tree.offset -= shift;
    EACH_TRACK(self, track)
        if (!(track->state & FRESH)) {
            track->offset -= shift;
            track->latest[OWN_EVENT] = track->latest[SHARED_EVENT] = track->last += shift;
        }
}
