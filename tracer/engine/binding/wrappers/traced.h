/* A decorated function. traced.c is what it looks like, and calls.c what a call of it does. */
#pragma once
#include "binding/wrappers/argument.h"
#include "binding/wrappers/wrappers.h"

/* The kinds of tracer/engine/keys.py's Plan, which explains the fields. */
enum { TRACE, DISPATCH, LOCATE, FOLLOW, COUNT };

typedef struct {
    PyObject_HEAD
    vectorcallfunc vectorcall;
    RecorderObject *recorder;
    PyObject *function;
    vectorcallfunc call; /* The function's own, or the general one. */
    uint32_t location;
    bool is_step;        /* Whether each call is a tick of the clock. */
    Argument key, second;
    KeyCache names;
    PyObject *plan;      /* It keeps the arguments and `stack` alive. */
    PyObject *stack;
    PyObject *resumable; /* (location, counted, generator) -> proxy, for a generator function. */
    PyObject *again;     /* Decorates a copy of the function. */
    PyObject *dict, *weak_references;
} Traced;

vectorcallfunc traced_vectorcall(int kind, bool resumable, bool general);

HOT PyObject *call_through(Traced *self, PyObject *const *args, size_t flags, PyObject *keywords)
{
    allow_c_depth(1);
    PyObject *result = self->call(self->function, args, flags, keywords);
    allow_c_depth(-1);
    return result;
}

/* Call it once the step's frame is open and at its site. */
HOT void count_step(Traced *self)
{
    if (unlikely(self->is_step))
        self->recorder->ticks->clock.value++;
}
