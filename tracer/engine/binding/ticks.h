/* A guest's clock as a Python object: the base of CycleClock. */
#pragma once
#include "binding/compat.h"
#include "lib/clock.h"

typedef struct {
    PyObject_HEAD
    Clock clock;
    PyObject *read; /* It is a callable, or None. */
    int steps;      /* It has a bit for each kind of Plan whose every call is a tick. */
} Ticks;

extern PyTypeObject TicksType;

bool time_of_slow(const Clock *, PyObject *reading, int64_t *time);

/* Turns a reading into a time, and raises on a bad one. The clock is NULL for the wall's. */
HOT bool time_of(const Clock *clock, PyObject *reading, int64_t *time)
{
    return likely((!clock || !clock->mask) && small_int(reading, time)) || time_of_slow(clock, reading, time);
}
