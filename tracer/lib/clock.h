/* A guest's clock: its latest value, and the undoing of its wraps. */
#pragma once
#include "lib/platform.h"

/* Times lie strictly between this and its negative, so that their differences fit 64 bits. */
#define TIME_LIMIT ((int64_t)1 << 62)

typedef struct {
    int64_t value;      /* This is the latest reading, with every wrap undone. */
    uint64_t mask;      /* It is all ones below the bit where the clock wraps, or 0 if it does not. */
    const void *reader; /* `value` was read for this track or CPU. */
    bool is_polled;     /* Each reading asks the guest, so even an earlier one is to be believed. */
    bool per_thread;    /* Each OS thread reads a time of its own, */
    uint64_t os_thread; /* and the reading at hand is this one's. */
} Clock;

/* A time, and whether it came with the event. Otherwise it was read from the clock. */
typedef struct {
    int64_t time;
    bool explicit_time;
} Moment;

HOT bool time_is_valid(int64_t time)
{
    return (uint64_t)time + (uint64_t)TIME_LIMIT - 1 < 2 * (uint64_t)TIME_LIMIT - 1;
}

/* Returns the first time from the clock's value on at which its counter shows `reading`. */
HOT int64_t clock_unwrap(const Clock *self, uint64_t reading)
{
    return (int64_t)(self->mask ? (uint64_t)self->value + ((reading - (uint64_t)self->value) & self->mask) : reading);
}
