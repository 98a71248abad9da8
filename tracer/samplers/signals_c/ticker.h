/* A thread that Python does not know of, which logs every thread's stack once in each period. */
#pragma once
#include "stacks.h"

#if STACKS_SUPPORTED
#include <semaphore.h>
#include <stdatomic.h>

enum { MOST_THREADS = 1 << 14 };

/* A thread as it was at its last sample. */
typedef struct {
    const void *address;
    uint32_t native_id, outermost; /* That is a code's number. */
    int64_t cpu_time, deaf_until;
    bool empty, ours;
    StackRecord *record; /* In the current log, or NULL. */
} Seen;

typedef struct {
    uint64_t taken, dropped;
} Counts;

typedef struct {
    /* All but `stopping` and the semaphores is guarded by the GIL's mutex. */
    pthread_mutex_t *mutex;
    Reader reader;
    Counts counts;
    Seen seen[MOST_THREADS];
    size_t seen_count;
    Gil gil;             /* At the last tick. */
    uint64_t *spare_words;
    const PyInterpreterState *interpreter;
    uintptr_t engine_start, engine_end;
    int64_t period, cost;
    pid_t process;
    pthread_t thread;
    atomic_bool stopping;
    sem_t stop, answer, wake;
} Ticker;

/* These are called with the GIL. `engine` is any address in the engine's machine code.
 * NULL, with errno set, if it cannot start. */
Ticker *ticker_start(int64_t period, const void *background_code, PyObject *guest_threads, const void *engine);
/* Also in a forked child. It may be repeated. */
void ticker_stop(Ticker *);
void ticker_free(Ticker *);
/* What has been logged since the last call. It is good until the next. */
Log ticker_take(Ticker *, Counts *);

/* Without the GIL: returns early if Python should drain the log soon, or at `ticker_stop`. */
void ticker_wait(Ticker *, int64_t nanoseconds);
#endif
