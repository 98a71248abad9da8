/* What the public functions share. They only check and convert arguments. */
#pragma once
#include "lib/capture.h"
#include "lib/cpu/tracker.h"
#include "lib/guestprof.h"
#include "lib/host/file.h"

/* A host's times lie between these, and so does the timeline's axis, however the clock leaps to and fro.
 * Then no sum of times overflows. */
#define EARLIEST_TIME (-((int64_t)1 << 56))
#define LATEST_TIME ((int64_t)1 << 61)

typedef struct {
    Track track;
    uint32_t number;
    uint32_t next_free; /* This is the number of the next coroutine that has ended, or 0. */
    bool is_cpu;        /* Only the CPU's events may open and close its frames. */
} HostThread;

typedef struct {
    uint64_t start, end;
    int64_t bank;
    size_t name; /* Its text begins at this offset in `symbol_names`. */
} Symbol;

struct gp_recorder {
    HostThread *current;
    int64_t plain_until; /* An event before this time may take the shortest path. It is NEVER if none may. */
    Clock clock;
    int64_t clock_shifts; /* gp_reset has moved the clock this far, back and forth. */
    Recorder recorder;
    Capture capture;
    Buffer threads; /* It holds pointers to them. */
    uint32_t first_free;
    Buffer json;
    bool is_wall_time;
    FlowTracker tracker;
    Buffer symbols, symbol_names;
    Table interrupts, address_sites;
    CaptureFile file;
};

/* Counts a bad argument unless a condition holds, which it returns. */
INTERNAL bool host_check(gp_recorder *, bool condition, const char *otherwise);
/* Turns an event's `now` into a time, and returns false if the event is to be skipped. */
INTERNAL bool host_time(gp_recorder *, const void *reader, int64_t *now);
/* Returns the number of a routine's name. NULL text, a line of 0, NOWHERE and NO_BANK are left out. */
INTERNAL uint32_t host_name(gp_recorder *, const char *name, const char *file, int32_t line, uint64_t address, int64_t bank);
/* Returns NULL, and counts that, if there is no memory. */
INTERNAL HostThread *host_add_thread(gp_recorder *, uint32_t name, bool is_lazy, Track *tree_owner);
