/* Copies Python stacks without the GIL.
 *
 * A thread can be stopped between any two machine instructions, with a frame half made or half
 * freed. So nothing of the interpreter's is ever dereferenced or given a reference: it is copied by
 * peek.h, and checked. Python gets plain numbers and text.
 */
#pragma once
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "interrupt.h"

#if SIGNALS_SUPPORTED && PY_VERSION_HEX < 0x030F0000 && !defined(Py_GIL_DISABLED)
#if __has_include(<internal/pycore_interp.h>)
#define STACKS_SUPPORTED 1
#endif
#endif

#ifdef STACKS_SUPPORTED
#include <pthread.h>

#include "peek.h"

enum { MOST_DEPTH = MOST_PIECES, CODE_SLOTS = 1 << 15, LOG_WORDS = 1 << 20 };

/* The log is a run of records, each a whole number of 64-bit words. */
typedef struct {
    uint64_t *words;
    size_t used;
} Log;

enum { CODE_RECORD, STACK_RECORD };

/* Four texts follow, each a Text and its padded bytes: module, qualified name, file and line table. */
typedef struct {
    uint32_t kind, words;
    uint64_t address;
    int32_t number, first_line;
} CodeRecord;

typedef struct {
    uint32_t width, length; /* The bytes in a character, or 0 for bytes; and how many there are. */
} Text;

/* As in stacks/at_tick.py. */
enum { RUNNING = 1, CUT = 2, IN_ENGINE = 4, TORN = 8 };

/* The guest's locations follow, then the host's positions, each outermost first. A position is a code's
 * number times 2**32, plus the offset of its instruction. */
typedef struct {
    uint32_t kind, words;
    uint64_t samples, periods;
    uint32_t thread; /* From here on, equal bytes mean equal samples. */
    uint16_t flags, guest_depth;
} StackRecord;

typedef struct {
    uint64_t fingerprint;
    uint32_t number, waits; /* How often it was the innermost code of a thread without the GIL. */
} CodeSlot;

typedef struct {
    Log log;
    CodeSlot codes[CODE_SLOTS];
    uint32_t code_count;
    bool should_wake;               /* Python should look at the threads soon, while they are as they were. */
    const void *background_code; /* The outermost code of our own threads. */
    PyObject *guest_threads;     /* A profiler's threads by ident, or NULL. */
    Pages pages;
    struct Scratch *scratch;
} Reader;

typedef struct {
    const void *address, *next, *frames;
    uint64_t ident;
    uint32_t native_id;
} HostThread;

typedef enum { READ, EMPTY, OURS, UNREADABLE, LOG_FULL } Outcome;

/* The mutex that a thread needs in order to take or drop the GIL. Call it with the GIL. NULL if the
 * interpreter is not laid out as its headers said, or if the system lets us not peek. */
pthread_mutex_t *gil_mutex(void);

typedef struct {
    const void *last_holder; /* A thread state. */
    unsigned long switches;  /* How often that has changed. */
    int held;
} Gil;

/* Call it with that mutex held. */
Gil read_gil(const pthread_mutex_t *);
const void *first_thread(const PyInterpreterState *);
bool read_thread(Pages *, const void *address, HostThread *);

size_t scratch_size(void);
/* On READ, `*record` is the last in the log, with no samples yet. */
Outcome read_stack(Reader *, const void *thread_state, unsigned flags, StackRecord **record);
/* Those with a higher number will be copied again. */
void forget_codes(Reader *, uint32_t after);
/* A dict's value by its key's address or, where its keys are no strings, by their hash. */
const void *peek_value(Pages *, const void *dict, const void *key, uint64_t hash);
/* Writes the numbers of a ProfiledThread's open locations, and gives their count. -1 if unreadable. */
int read_guest(Pages *, const void *thread, uint64_t *locations);

extern PyTypeObject TickerType;
#else
#define STACKS_SUPPORTED 0
#endif
