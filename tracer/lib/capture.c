#include "lib/capture.h"

#define BATCH_ROWS 8192
#define MOST_COLUMNS 6
#define BATCH_BYTES (1 << 20)
#define BATCH_BLOCKS 64

/* The writing of one flush or snapshot. After a failure nothing more reaches the sink. */
typedef struct {
    Recorder *recorder;
    Capture *capture; /* It is NULL for a snapshot. */
    Moment now;
    bool whole;
    Sink *sink;
    void *context;
    bool failed;
    int64_t chunks;
    Buffer out;
    int64_t *columns;
} Writer;

static void put_chunk(Writer *self, const char *kind, const void *bytes, size_t size)
{
    self->failed = self->failed || self->out.failed || !self->sink(self->context, kind, bytes, size);
    self->chunks++;
}

static void put_out(Writer *self, const char *kind)
{
    put_chunk(self, kind, self->out.size ? self->out.bytes : "", self->out.size);
    self->out.size = 0;
}

/* Ends an item of a JSON list, which is split into chunks of a modest size. */
static void end_item(Writer *self, const char *kind, bool is_last)
{
    if (is_last || self->out.size >= BATCH_BYTES) {
        json_raw(&self->out, "]");
        put_out(self, kind);
    }
}

static void write_records(Writer *self, const char *kind, const Catalog *catalog, uint32_t first)
{
    for (uint32_t n = first; n < catalog->count; n++) {
        json_raw(&self->out, self->out.size ? "," : "[");
        buffer_add(&self->out, catalog->records[n]->json, catalog->records[n]->size);
        end_item(self, kind, n + 1 == catalog->count);
    }
}

static void write_markers(Writer *self, int64_t first)
{
    const Queue *markers = &self->recorder->journal.markers;
    for (int64_t n = first; n < markers->end; n++) {
        const Marker *marker = QUEUED(Marker, *markers, n);
        json_text(&self->out, self->out.size ? ",[" : "[[", (String){marker->name, marker->size});
        json_integer(&self->out, ",", marker->time);
        json_raw(&self->out, "]");
        end_item(self, "MARK", n + 1 == markers->end);
    }
}

/* Fills in the row for an item, and returns false if that is to have none. */
typedef bool RowOf(Writer *, int64_t item, int64_t *row);

HOT void write_rows(Writer *self, const char *kind, size_t width, int64_t item, int64_t end, RowOf *row_of)
{
    if (item < end && !self->columns)
        self->failed |= !(self->columns = lib_realloc(NULL, BATCH_ROWS * MOST_COLUMNS * sizeof(int64_t)));
    while (item < end && !self->failed) {
        size_t count = 0;
        for (int64_t row[MOST_COLUMNS]; item < end && count < BATCH_ROWS; item++)
            if (row_of(self, item, row)) {
                for (size_t c = 0; c < width; c++)
                    put_number((uint8_t *)&self->columns[c * BATCH_ROWS + count], (uint64_t)row[c], 8);
                count++;
            }
        for (size_t c = 1; c < width && count < BATCH_ROWS; c++)
            memmove(&self->columns[c * count], &self->columns[c * BATCH_ROWS], count * sizeof(int64_t));
        if (count)
            put_chunk(self, kind, self->columns, count * width * sizeof(int64_t));
    }
}

static uint64_t digest_of(const int64_t *figures, size_t count)
{
    uint64_t mixed = 0;
    for (size_t i = 0; i < count; i++)
        mixed = (mixed ^ mixed >> 29 ^ (uint64_t)figures[i]) * 0x9E3779B97F4A7C15u;
    return mixed | 1; /* A row that was never sent has 0. */
}

/* Without memory for their digests, rows are sent at every flush. */
static void grow_digests(Sent *sent, uint32_t count)
{
    uint64_t *digests = count > sent->count ? lib_realloc(sent->digests, count * sizeof *digests) : NULL;
    if (digests) {
        memset(digests + sent->count, 0, (count - sent->count) * sizeof *digests);
        *sent = (Sent){digests, count};
    }
}

HOT bool is_to_send(Writer *self, Sent *sent, int64_t item, const int64_t *row, size_t width)
{
    if (item < sent->count) {
        uint64_t digest = digest_of(row, width);
        if (digest == sent->digests[item] && !self->whole)
            return false;
        sent->digests[item] = digest;
    }
    self->capture->rows_since_whole += !self->whole;
    return true;
}

/* A capture numbers the nodes from 0, and so leaves out node 0. */
HOT bool stack_row(Writer *self, int64_t item, int64_t *row)
{
    const Node *node = &self->recorder->tree.paths.nodes[item];
    row[0] = (int64_t)node->parent - 1;
    row[1] = node->location;
    return true;
}

HOT bool figures_row(Writer *self, int64_t item, int64_t *row)
{
    const CallTree *tree = &self->recorder->tree;
    const Node *node = &tree->paths.nodes[item];
    bool is_resumed = tree->names.records[node->location]->is_resumed;
    row[0] = item - 1;
    row[1] = node->calls;
    row[2] = GREATER(node->self_time, 0); /* Inlined code may have taken time that is later than `now`. */
    row[3] = node->sleep_time;
    row[4] = is_resumed ? -1 : node->min_time;
    row[5] = is_resumed ? -1 : node->max_time;
    return !self->capture || is_to_send(self, &self->capture->nodes, item, row, 6);
}

HOT bool site_key_row(Writer *self, int64_t item, int64_t *row)
{
    const SiteEntry *entries = self->recorder->tree.sites.entries;
    row[CALLEE_ENTRY] = -1;
    for (const SiteEntry *entry = &entries[item]; entry != entries; entry = &entries[entry->parent])
        row[entry->level] = entry->key;
    return entries[item].level >= SITE_ENTRY;
}

HOT bool site_figures_row(Writer *self, int64_t item, int64_t *row)
{
    const SiteEntry *entry = &self->recorder->tree.sites.entries[item];
    row[0] = entry->row;
    row[1] = entry->hits;
    row[2] = entry->time;
    row[3] = entry->lineless_time;
    return entry->level >= SITE_ENTRY && (!self->capture || is_to_send(self, &self->capture->entries, item, row, 4));
}

HOT bool tally_row(Writer *self, int64_t item, int64_t *row, uint32_t kind)
{
    const CallTree *tree = &self->recorder->tree;
    const Tally *tally = (const Tally *)tree->tallies.rows + item;
    if ((tally->key & TALLY_KINDS) != kind)
        return false;
    row[0] = kind == SITE_COUNTER ? tree->sites.entries[tally->owner].row : tally->owner - 1;
    row[1] = tally->key - kind;
    row[2] = GREATER(tally->amount, 0);
    row[3] = tally->lineless;
    return !self->capture || is_to_send(self, &self->capture->tallies, item, row, 4);
}

#define TALLY_ROW(name, kind) HOT bool name(Writer *self, int64_t item, int64_t *row) { return tally_row(self, item, row, kind); }
TALLY_ROW(node_counter_row, NODE_COUNTER)
TALLY_ROW(site_counter_row, SITE_COUNTER)
TALLY_ROW(node_line_row, NODE_LINE)

HOT bool video_row(Writer *self, int64_t item, int64_t *row)
{
    const VideoFrame *frame = QUEUED(VideoFrame, self->recorder->journal.video_frames, item);
    row[0] = item;
    row[1] = frame->start;
    row[2] = frame->end;
    row[3] = frame->idle;
    return true;
}

/* Returns how much longer a track has run by now than it has been charged for. */
static int64_t pending_time(const Writer *self, const Track *track)
{
    bool runs = self->recorder->tree.running && recorder_runs_until(self->recorder, track, self->now);
    return runs ? GREATER(self->now.time - track->last, 0) : 0;
}

/* Moves every running track's figures up to now, or with a `sign` of -1 back again. */
static void add_pending_time(Writer *self, int sign)
{
    CallTree *tree = &self->recorder->tree;
    EACH_TRACK(self->recorder, track) {
        int64_t more = sign * pending_time(self, track);
        Node *node = &tree->paths.nodes[track->top->node];
        node->self_time += more;
        node->sleep_time += track->state & ASLEEP ? more : 0;
        if (track->state & SITED)
            sites_settle(tree, track, more);
        counts_to_open_calls(track, sign);
    }
}

/* A call that is still open counts as its node's longest if it has lasted that long already. */
static void write_figures(Writer *self)
{
    CallTree *tree = &self->recorder->tree;
    Buffer undo = {0};
    EACH_TRACK(self->recorder, track)
        for (const Frame *frame = track->stack + 1; frame <= track->top; frame++) {
            Node *node = &tree->paths.nodes[frame->node];
            int64_t length = frame->start == NEVER ? -1 : track->elapsed + pending_time(self, track) - frame->start;
            if (length > node->max_time) {
                buffer_add(&undo, (int64_t[]){frame->node, node->max_time}, 2 * sizeof(int64_t));
                node->max_time = undo.failed ? node->max_time : length;
            }
        }
    self->failed |= undo.failed;
    add_pending_time(self, 1);
    write_rows(self, "FIGS", 6, 1, tree->paths.count, figures_row);
    write_rows(self, "SFIG", 4, 1, tree->sites.count, site_figures_row);
    write_rows(self, "CFIG", 3, 1, tree->tallies.count, node_counter_row);
    write_rows(self, "CSIT", 4, 1, tree->tallies.count, site_counter_row);
    write_rows(self, "LFIG", 3, 1, tree->tallies.count, node_line_row);
    add_pending_time(self, -1);
    for (const int64_t *pairs = (const int64_t *)(void *)undo.bytes; undo.size; undo.size -= 2 * sizeof *pairs)
        tree->paths.nodes[pairs[undo.size / sizeof *pairs - 2]].max_time = pairs[undo.size / sizeof *pairs - 1];
    buffer_free(&undo);
}

static void write_events(Writer *self, const Block *block)
{
    while (block) {
        const Block *first = block;
        buffer_add_number(&self->out, (uint64_t)self->recorder->tree.log.earliest, 8);
        for (int count = 0; block && count < BATCH_BLOCKS; count++, block = block->next)
            buffer_add(&self->out, block->bytes, BLOCK_HEADER_SIZE);
        put_out(self, "BLKS");
        for (; first != block; first = first->next)
            buffer_add(&self->out, first->bytes, first->size);
        put_out(self, "EVNT");
    }
}

/* Writes the events that are in no block yet, and those that would end the slices in progress. */
static void write_tail(Writer *self)
{
    const EventLog *log = &self->recorder->tree.log;
    size_t room = log->staged.count + 1;
    EACH_TRACK(self->recorder, track)
        room += 2;
    Staged events;
    Block *tail = NULL;
    if (staged_allocate(&events, room)) {
        for (uint32_t i = 0; i < log->staged.count; i++)
            staged_add(&events, log->staged.times[i], log->staged.words[i]);
        EACH_TRACK(self->recorder, track)
            track_slice_events(track, pending_time(self, track), &events);
        tail = log_pack(log, &events);
        staged_free(&events);
    }
    if (!(self->failed |= !tail))
        put_chunk(self, "TAIL", tail->bytes, tail->size);
    lib_free(tail);
}

/* Calls past `max_depth` take the fast path too, so they are counted only here. */
static void count_deep_calls(CallTree *tree)
{
    tree->notices[DEPTH_FOLDED] = 0;
    for (uint32_t n = tree->has_deep_nodes ? tree->paths.count : 0; n-- > 1;)
        if (tree->paths.nodes[n].depth > tree->max_depth + 1) {
            tree->notices[DEPTH_FOLDED] += tree->paths.nodes[n].calls;
            tree->examples[DEPTH_FOLDED] = tree->paths.nodes[n].location;
        }
}

static void add_notices(Writer *self)
{
    const Recorder *recorder = self->recorder;
    int64_t counts[MOST_NOTICES];
    memcpy(counts, recorder->tree.notices, sizeof counts);
    if (!self->capture) {
        counts[MARKERS_DROPPED] += queue_shown(&recorder->journal.markers);
        counts[VIDEO_FRAMES_DROPPED] += queue_shown(&recorder->journal.video_frames);
    }
    json_raw(&self->out, "{\"notices\":{");
    for (int kind = 0, listed = 0; kind < recorder->notice_count; kind++)
        if (counts[kind]) {
            json_text(&self->out, listed++ ? "," : "", c_string(recorder->notices[kind].key));
            json_integer(&self->out, ":", counts[kind]);
        }
    json_raw(&self->out, "},\"examples\":{");
    for (int kind = 0, listed = 0; kind < recorder->notice_count; kind++) {
        const Buffer *example = &recorder->notices[kind].example;
        uint32_t location = recorder->tree.examples[kind];
        if (!counts[kind] || !(example->size || (location && location != UNRECORDED)))
            continue;
        json_text(&self->out, listed++ ? "," : "", c_string(recorder->notices[kind].key));
        json_raw(&self->out, ":");
        if (example->size)
            buffer_add(&self->out, example->bytes, example->size);
        else
            catalog_show(&recorder->tree.names, location, &self->out);
    }
    json_raw(&self->out, "}");
}

static void add_counters_spans_and_peaks(Writer *self)
{
    const CallTree *tree = &self->recorder->tree;
    Buffer *out = &self->out;
    json_raw(out, ",\"counters\":[");
    for (uint32_t n = 0; n < tree->counter_names.count; n++) {
        json_raw(out, n ? "," : "");
        buffer_add(out, tree->counter_names.records[n]->json, tree->counter_names.records[n]->size);
    }
    json_raw(out, "],\"spans\":[");
    for (const Span *span = tree->spans; span < tree->spans + tree->span_count; span++) {
        json_raw(out, span > tree->spans ? ",[" : "[");
        catalog_show(&tree->names, span->name, out);
        json_integer(out, ",", span->count);
        json_integer(out, ",", span->total);
        json_integer(out, ",", span->min);
        json_integer(out, ",", span->max);
        json_raw(out, "]");
    }
    json_raw(out, "],\"stack_peaks\":[");
    int listed = 0;
    EACH_TRACK(self->recorder, track)
        if (tree->paths.nodes[track->peak_node].parent) {
            json_integer(out, listed++ ? ",[" : "[", track->peak_node - 1);
            json_integer(out, ",", track->stack_bytes);
            json_raw(out, "]");
        }
    json_raw(out, "]");
}

/* It changes with those parts of STAT that may change while no figure does. */
static uint64_t state_digest(const CallTree *tree)
{
    return digest_of(tree->notices, MOST_NOTICES) + tree->counter_names.count + tree->span_count;
}

static void write_state(Writer *self)
{
    const Recorder *recorder = self->recorder;
    const Journal *journal = &recorder->journal;
    Buffer *out = &self->out;
    int64_t time = recorder_axis_time(recorder, self->now), duration = recorder_duration(recorder, time);
    add_notices(self);
    if (duration == NEVER)
        json_raw(out, ",\"duration\":null");
    else
        json_integer(out, ",\"duration\":", duration);
    json_raw(out, recorder->counts_steps ? ",\"counts_steps\":true" : ",\"counts_steps\":false");
    if (!self->capture && queue_shown(&journal->video_frames)) {
        json_integer(out, ",\"dropped_work\":[", journal->dropped.worst);
        json_integer(out, ",", journal->dropped.most);
        json_integer(out, ",", journal->dropped.least);
        json_integer(out, ",", journal->dropped.total);
        json_raw(out, "]");
    }
    add_counters_spans_and_peaks(self);
    json_integer(out, ",\"time\":", time);
    json_raw(out, ",\"open\":[");
    int listed = 0;
    EACH_TRACK(recorder, track) {
        uint32_t node = track->latest_sample ? track->latest_sample : track->top->node;
        if (node != track->stack->node)
            json_integer(out, listed++ ? "," : "", node - 1);
    }
    json_raw(out, "]}");
    put_out(self, "STAT");
}

/* Writes all that has come since `from`. A flush with nothing new writes nothing. */
static bool write_since(Writer *self, Progress from, const Block *blocks)
{
    Recorder *recorder = self->recorder;
    CallTree *tree = &recorder->tree;
    if (!from.has_heading) {
        buffer_add(&self->out, recorder->heading.bytes, recorder->heading.size);
        json_integer(&self->out, ",\"started_ms\":", recorder->started_ms);
        json_raw(&self->out, tree->log.capacity ? ",\"timeline\":true}" : ",\"timeline\":false}");
        put_out(self, "HEAD");
    }
    write_records(self, "NAME", &tree->names, from.names);
    write_records(self, "SITE", &tree->site_names, from.sites);
    write_rows(self, "STAK", 2, GREATER(from.nodes, 1), tree->paths.count, stack_row);
    write_rows(self, "SKEY", 4, GREATER(from.entries, 1), tree->sites.count, site_key_row);
    write_events(self, blocks);
    write_markers(self, from.markers);
    write_rows(self, "VSYN", 4, from.video_frames, recorder->journal.video_frames.end, video_row);
    if (self->whole)
        put_out(self, "FULL");
    write_figures(self);
    count_deep_calls(tree);
    if (self->chunks || state_digest(tree) != self->capture->state) {
        if (tree->log.capacity)
            write_tail(self);
        write_state(self);
    }
    buffer_free(&self->out);
    lib_free(self->columns);
    return !self->failed;
}

static Progress in_memory(const Recorder *recorder)
{
    const Journal *journal = &recorder->journal;
    return (Progress){.markers = queue_shown(&journal->markers), .video_frames = queue_shown(&journal->video_frames)};
}

bool capture_snapshot(Recorder *recorder, Moment now, Sink *sink, void *context)
{
    Writer writer = {.recorder = recorder, .now = now, .whole = true, .sink = sink, .context = context};
    return write_since(&writer, in_memory(recorder), recorder->tree.log.kept);
}

void capture_end(Recorder *recorder, Capture *self)
{
    lib_free(self->nodes.digests);
    lib_free(self->entries.digests);
    lib_free(self->tallies.digests);
    memset(self, 0, sizeof *self);
    recorder->journal.markers.unsent = recorder->journal.video_frames.unsent = INT64_MAX;
    recorder->tree.log.streaming = false;
    log_empty_outbox(&recorder->tree.log);
}

void capture_begin(Recorder *recorder, Capture *self)
{
    capture_end(recorder, self);
    self->progress = in_memory(recorder);
    recorder->journal.markers.unsent = self->progress.markers;
    recorder->journal.video_frames.unsent = self->progress.video_frames;
    recorder->tree.log.streaming = true;
}

bool capture_flush(Recorder *recorder, Capture *self, Moment now, bool last, Sink *sink, void *context)
{
    CallTree *tree = &recorder->tree;
    Journal *journal = &recorder->journal;
    /* With a whole flush now and then, a reader never needs more than a few rows for each node. */
    bool whole = last || self->rows_since_whole > 3 * ((int64_t)tree->paths.count + tree->sites.count + tree->tallies.count) + 10000;
    Writer writer = {.recorder = recorder, .capture = self, .now = now, .whole = whole, .sink = sink, .context = context};
    grow_digests(&self->nodes, tree->paths.count);
    grow_digests(&self->entries, tree->sites.count);
    grow_digests(&self->tallies, tree->tallies.count);
    log_seal(&tree->log);
    if (!write_since(&writer, self->progress, tree->log.outbox)) {
        self->rows_since_whole = INT64_MAX; /* The digests now tell of rows that were dropped. */
        return false;
    }
    self->progress = (Progress){
        true, tree->names.count, tree->site_names.count, tree->paths.count, tree->sites.count,
        journal->markers.unsent = journal->markers.end, journal->video_frames.unsent = journal->video_frames.end,
    };
    self->state = state_digest(tree);
    self->rows_since_whole = whole ? 0 : self->rows_since_whole;
    self->has_content = tree->paths.count - 1 > tree->roots || journal->markers.end || journal->video_frames.end;
    log_empty_outbox(&tree->log);
    EACH_TRACK(recorder, track) /* Each track's next slice gets an event for its start, so a reader may skip to it. */
        track->logged_until = NEVER;
    return true;
}
