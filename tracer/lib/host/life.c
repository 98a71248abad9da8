/* A recording from gp_open to gp_close, and its time. */
#include "lib/host/host.h"

#include <errno.h>
#include <time.h>

/* The library flushes by itself once this much is waiting, so that memory stays flat. */
#define MOST_WAITING_BLOCKS 64
#define MOST_WAITING_ITEMS 16384
/* While flushes fail, 16 times this many events may wait before the oldest are dropped. */
#define KEPT_EVENTS (1 << 17)

#ifndef GP_REALLOC
#define GP_REALLOC realloc
#define GP_FREE free
#endif

void *lib_realloc(void *memory, size_t size)
{
    return GP_REALLOC(memory, size);
}

void *lib_calloc(size_t count, size_t size)
{
    void *memory = count > SIZE_MAX / size ? NULL : GP_REALLOC(NULL, count * size);
    return memory ? memset(memory, 0, count * size) : NULL;
}

void lib_free(void *memory)
{
    GP_FREE(memory);
}

#ifdef _WIN32
__declspec(dllimport) int __stdcall QueryPerformanceCounter(int64_t *);
__declspec(dllimport) int __stdcall QueryPerformanceFrequency(int64_t *);
#endif

int64_t gp_now(void)
{
#ifdef _WIN32
    int64_t ticks, rate;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&rate);
    return ticks / rate * 1000000000 + ticks % rate * 1000000000 / rate;
#else
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
#endif
}

bool host_check(gp_recorder *gp, bool condition, const char *otherwise)
{
    if (gp && !condition)
        recorder_notice(&gp->recorder, BAD_EVENTS, 1, c_string(otherwise));
    return gp && condition;
}

static int flush_at(gp_recorder *gp, Moment now, bool last)
{
    int host_error = errno;
    gp->file.newest.size = 0;
    int error = file_commit(&gp->file, capture_flush(&gp->recorder, &gp->capture, now, last, file_put, &gp->file));
    gp->recorder.tree.log.waiting = 0;
    errno = host_error;
    return error;
}

static bool unwrap(gp_recorder *gp, const void *reader, int64_t *now)
{
    int64_t time = clock_unwrap(&gp->clock, (uint64_t)*now);
    const CallTree *tree = &gp->recorder.tree;
    if (!host_check(gp, EARLIEST_TIME < time && time < LATEST_TIME - GREATER(tree->offset, 0), "a time is out of range"))
        return false;
    *now = recorder_settle_wrap(&gp->recorder, reader, time);
    return true;
}

static bool is_due(const Queue *queue)
{
    return queue->end > queue->unsent && (queue->end - queue->unsent) % MOST_WAITING_ITEMS == 0;
}

bool host_time(gp_recorder *gp, const void *reader, int64_t *now)
{
    if (!gp || !unwrap(gp, reader, now))
        return false;
    Recorder *recorder = &gp->recorder;
    if (unlikely(recorder->tree.log.waiting >= MOST_WAITING_BLOCKS)
        || (!reader && (is_due(&recorder->journal.markers) || is_due(&recorder->journal.video_frames))))
        flush_at(gp, (Moment){gp->clock.value, false}, false);
    recorder_take_time(recorder, reader, (Moment){*now, true});
    return true;
}

static void free_recorder(gp_recorder *gp)
{
    for (size_t i = 0; i < gp->threads.size / sizeof(HostThread *); i++) {
        HostThread *thread = ((HostThread **)(void *)gp->threads.bytes)[i];
        track_close(&thread->track);
        lib_free(thread);
    }
    buffer_free(&gp->threads);
    buffer_free(&gp->json);
    buffer_free(&gp->symbols);
    buffer_free(&gp->symbol_names);
    table_empty(&gp->interrupts);
    table_empty(&gp->address_sites);
    tracker_close(&gp->tracker);
    capture_end(&gp->recorder, &gp->capture);
    recorder_close(&gp->recorder);
    file_close(&gp->file);
    lib_free(gp);
}

static int set_up(gp_recorder *gp, const char *path, const gp_options *options)
{
    const char *unit = options->unit ? options->unit : "ns";
    double fixed_rate = !strcmp(unit, "ns") ? 1e9 : !strcmp(unit, "us") ? 1e6 : !strcmp(unit, "ms") ? 1e3 : 0;
    double rate = options->ticks_per_second ? options->ticks_per_second : fixed_rate;
    if (!path || !(rate >= 0 && rate < 1e300) || (fixed_rate && rate != fixed_rate) || options->clock_bits > 64
        || options->sp_bits == 1 || options->sp_bits > 64)
        return EINVAL;
    Settings settings = {
        .unit = c_string(unit),
        .ticks_per_second = rate,
        .max_depth = options->max_depth ? LESSER(options->max_depth, 1u << 28) : 1024,
        .max_nodes = options->max_nodes ? LESSER(options->max_nodes, 1u << 28) : 2000000,
        .events = options->timeline ? KEPT_EVENTS : 0,
    };
    gp->clock.mask = options->clock_bits && options->clock_bits < 61 ? ((uint64_t)1 << options->clock_bits) - 1 : 0;
    gp->is_wall_time = fixed_rate == 1e9;
    gp->plain_until = gp->clock.mask || options->timeline ? NEVER : LATEST_TIME / 2;
    tracker_open(&gp->tracker, &gp->recorder.tree, (int)options->sp_bits);
    if (!recorder_open(&gp->recorder, &gp->clock, &settings)
        || !(gp->current = host_add_thread(gp, host_name(gp, "Main", NULL, 0, NOWHERE, NO_BANK), true, NULL))
        || gp->current->track.name == TABLE_FULL)
        return ENOMEM;
    capture_begin(&gp->recorder, &gp->capture);
    int error = file_open(&gp->file, path);
    return error ? error : flush_at(gp, (Moment){0, false}, false);
}

gp_recorder *gp_open(const char *path, const gp_options *given)
{
    gp_options options = GP_OPTIONS_INIT;
    if (given && given->size >= sizeof options)
        options = *given;
    gp_recorder *gp = lib_calloc(1, sizeof *gp);
    if (gp)
        gp->file.descriptor = -1;
    int error = given && given->size < sizeof options ? EINVAL : gp ? set_up(gp, path, &options) : ENOMEM;
    if (!error)
        return gp;
    if (gp)
        free_recorder(gp);
    errno = error;
    return NULL;
}

int gp_flush(gp_recorder *gp, int64_t now)
{
    if (!gp)
        return EINVAL;
    bool is_valid = unwrap(gp, NULL, &now);
    return flush_at(gp, (Moment){is_valid ? now : gp->clock.value, is_valid}, false);
}

int gp_close(gp_recorder *gp, int64_t now)
{
    if (!gp)
        return EINVAL;
    Moment end = host_time(gp, NULL, &now) ? (Moment){now, true} : (Moment){gp->clock.value, false};
    recorder_stop(&gp->recorder, end);
    int error = flush_at(gp, end, true);
    if (error && gp->recorder.tree.log.outbox) { /* The figures may fit without the events. */
        log_empty_outbox(&gp->recorder.tree.log);
        recorder_notice(&gp->recorder, recorder_notice_kind(&gp->recorder, "capture_failed"), 1, c_string(strerror(error)));
        flush_at(gp, end, true);
    } else if (!error) {
        error = file_seal(&gp->file, epoch_ms());
    }
    free_recorder(gp);
    return error;
}

void gp_fail(gp_recorder *gp, const char *cause)
{
    if (gp)
        recorder_notice(&gp->recorder, recorder_notice_kind(&gp->recorder, "run_failed"), 1, c_string(cause ? cause : ""));
}
