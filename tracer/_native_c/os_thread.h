/* What the engine knows of the calling OS thread: who it is, and how much C stack it has left. */
#pragma once
#include "compat.h"

typedef struct {
    uint64_t id;          /* Never reused. 0 until os_thread_describe has run. */
    uintptr_t stack_low;  /* The stack grows down to here. */
    uintptr_t reserve;    /* The bytes above stack_low that are left to the program. */
    bool reading_clock;   /* A clock's read() is running, and must not be entered again. */
} OsThread;

extern _Thread_local OsThread this_os_thread;

void os_thread_describe(OsThread *);

HOT OsThread *os_thread(void)
{
    OsThread *self = &this_os_thread;
    __asm__("" : "+r"(self)); /* Or the compiler looks the address up again at each use. */
    if (unlikely(!self->id))
        os_thread_describe(self);
    return self;
}

/* A call through C takes C stack, which a plain Python call does not. Raises RecursionError
 * before it runs out. A stack that some coroutine library made elsewhere always passes. */
HOT bool stack_has_room(const OsThread *self)
{
    if (likely((uintptr_t)__builtin_frame_address(0) - self->stack_low >= self->reserve))
        return true;
    PyErr_SetString(PyExc_RecursionError,
                    "maximum recursion depth exceeded: decorated calls have filled this thread's"
                    " C stack; the enter and exit hooks take none");
    return false;
}
