/* A tick holds the GIL's mutex, though not the GIL. So at most one thread can change its stack, and
 * that one cannot let go of the GIL to begin a system call that a signal would cut short. If it is on
 * a processor, a signal makes it read its own stack. */
#include "ticker.h"

#if STACKS_SUPPORTED
#include <link.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#define SECOND 1000000000
#define PATIENCE (SECOND / 500)
#define SPIN 40000 /* Nanoseconds. To wake us would cost the program more than the sample does. */
#define REST 4 /* After a tick, it rests for at least this many times the tick's cost. */
#define ATTEMPTS 3

static int64_t time_on(clockid_t clock)
{
    struct timespec time;
    return clock_gettime(clock, &time) ? -1 : time.tv_sec * (int64_t)SECOND + time.tv_nsec;
}

/* The clock that pthread_getcpuclockid gives, which is not safe for a thread that may have ended. */
static int64_t cpu_time(uint32_t native_id)
{
    return time_on((clockid_t)(~native_id << 3 | 6));
}

static bool wait_until(sem_t *semaphore, int64_t deadline)
{
#if defined(__GLIBC__) && __GLIBC__ * 100 + __GLIBC_MINOR__ >= 230
    return !sem_clockwait(semaphore, CLOCK_MONOTONIC, &(struct timespec){deadline / SECOND, deadline % SECOND});
#else
    deadline += time_on(CLOCK_REALTIME) - time_on(CLOCK_MONOTONIC);
    return !sem_timedwait(semaphore, &(struct timespec){deadline / SECOND, deadline % SECOND});
#endif
}

/* Stopping a thread. The mutex lets only one ticker ask at a time. */

static struct {
    _Atomic uint32_t thread; /* Whoever sets it back to 0 has the request. */
    Ticker *ticker;
    const void *thread_state;
    StackRecord *record;
    Outcome outcome;
} request;

static bool on_interrupt(const siginfo_t *info, const ucontext_t *context)
{
    uint32_t own = (uint32_t)syscall(SYS_gettid);
    if (atomic_compare_exchange_strong(&request.thread, &own, 0)) {
        Ticker *self = request.ticker;
        int64_t start = time_on(CLOCK_MONOTONIC);
        uintptr_t pc = program_counter(context);
        unsigned flags = RUNNING | (self->engine_start <= pc && pc < self->engine_end ? IN_ENGINE : 0);
        request.outcome = read_stack(&self->reader, request.thread_state, flags, &request.record);
        self->cost += Py_MIN(time_on(CLOCK_MONOTONIC) - start, PATIENCE);
        sem_post(&self->answer);
    }
    return info->si_code == SI_QUEUE && info->si_value.sival_ptr == &request;
}

static bool ask(Ticker *self, Seen *seen)
{
    int64_t now = time_on(CLOCK_MONOTONIC);
    siginfo_t info = {.si_signo = INTERRUPT, .si_code = SI_QUEUE};
    info.si_value.sival_ptr = &request;
    request.ticker = self;
    request.thread_state = seen->address;
    request.thread = seen->native_id;
    if (!syscall(SYS_rt_tgsigqueueinfo, self->process, seen->native_id, INTERRUPT, &info)) {
        while (time_on(CLOCK_MONOTONIC) < now + SPIN)
            if (!sem_trywait(&self->answer))
                return true;
        if (wait_until(&self->answer, now + PATIENCE))
            return true;
    }
    if (!atomic_exchange(&request.thread, 0)) {
        while (sem_wait(&self->answer)) {}
        return true;
    }
    return false;
}

/* A tick. */

/* Without the signal. Unless the thread is off its processor throughout, the stack may be torn. */
static Outcome read_unasked(Ticker *self, Seen *seen, int64_t time, bool may_tear, StackRecord **record)
{
    uint32_t codes = self->reader.code_count;
    Outcome outcome = read_stack(&self->reader, seen->address, RUNNING, record);
    if (time >= 0 && cpu_time(seen->native_id) == time)
        return outcome;
    if (may_tear && outcome == READ) {
        (*record)->flags |= TORN;
        return READ;
    }
    forget_codes(&self->reader, codes);
    self->reader.log.used -= outcome == READ ? (*record)->words : 0;
    return UNREADABLE;
}

static Outcome read_holder(Ticker *self, Seen *seen, StackRecord **record)
{
    Outcome outcome = UNREADABLE;
    int unheard = 0;
    for (int attempt = 0; outcome == UNREADABLE && attempt < ATTEMPTS; attempt++) {
        int64_t time = cpu_time(seen->native_id);
        if (!attempt && time >= 0 && cpu_time(seen->native_id) == time) {
            outcome = read_unasked(self, seen, time, false, record);
        } else if (time_on(CLOCK_MONOTONIC) < seen->deaf_until || !interrupt_is_ours()) {
            outcome = read_unasked(self, seen, time, true, record);
        } else if (ask(self, seen)) {
            *record = request.record;
            outcome = request.outcome;
        } else {
            int64_t later = cpu_time(seen->native_id);
            unheard += time < 0 || later - time > PATIENCE / 2;
            outcome = read_unasked(self, seen, later, false, record);
        }
    }
    if (unheard == ATTEMPTS) /* It runs, with the signal blocked. */
        seen->deaf_until = time_on(CLOCK_MONOTONIC) + SECOND;
    return outcome;
}

/* A new frame is the thread's own for an instant before it is linked to its caller. */
static bool is_stray(Seen *seen, const StackRecord *record)
{
    const uint64_t *host = (const uint64_t *)(record + 1) + record->guest_depth;
    uint32_t before = seen->outermost;
    seen->outermost = (uint32_t)(*host >> 32);
    return seen->outermost != before && host + 1 == (const uint64_t *)record + record->words;
}

/* A thread keeps its stack unless it has `had_gil` since the last tick, and has run. */
static Outcome sample(Ticker *self, Seen *seen, bool had_gil, bool holds_gil, uint64_t periods)
{
    if (seen->ours)
        return OURS;
    int64_t time = holds_gil ? -1 : had_gil ? cpu_time(seen->native_id) : seen->cpu_time;
    bool changed = had_gil && (time < 0 || time != seen->cpu_time);
    if (!changed && seen->empty)
        return EMPTY;
    if (changed || !seen->record) {
        StackRecord *record, *last = seen->record;
        Outcome outcome = holds_gil ? read_holder(self, seen, &record) : read_stack(&self->reader, seen->address, 0, &record);
        if (outcome == READ && is_stray(seen, record) && holds_gil) {
            self->reader.log.used -= record->words;
            outcome = UNREADABLE;
        }
        seen->cpu_time = time;
        seen->empty = outcome == EMPTY;
        seen->ours = outcome == OURS;
        seen->record = outcome == READ ? last : NULL;
        if (outcome != READ)
            return outcome;
        if (last && last->words == record->words
            && !memcmp(&last->thread, &record->thread, 8 * record->words - offsetof(StackRecord, thread)))
            self->reader.log.used -= record->words;
        else
            seen->record = record;
    }
    seen->record->samples++;
    seen->record->periods += periods;
    return READ;
}

static void list_threads(Ticker *self)
{
    HostThread thread;
    size_t count = 0;
    const void *at = first_thread(self->interpreter);
    for (; at && count < MOST_THREADS && read_thread(NULL, at, &thread); at = thread.next) {
        Seen *seen = &self->seen[count++];
        if (count > self->seen_count || seen->address != at || seen->native_id != thread.native_id) {
            *seen = (Seen){.address = at, .native_id = thread.native_id, .cpu_time = -1};
            self->reader.should_wake = true; /* Its name is gone when it ends. */
        }
    }
    self->seen_count = count;
}

/* False if the next tick is to stand for these periods too. */
static bool tick(Ticker *self, uint64_t periods)
{
    Gil gil = read_gil(self->mutex);
    bool switched = !self->gil.last_holder || gil.switches != self->gil.switches;
    if (switched)
        list_threads(self);
    Seen *end = self->seen + self->seen_count, *last = self->seen;
    while (last < end && last->address != gil.last_holder)
        last++;
    Outcome outcome = last < end ? sample(self, last, true, gil.held, periods) : EMPTY;
    self->gil.last_holder = NULL; /* Until all threads have been looked at. */
    if (gil.held && (outcome == UNREADABLE || outcome == OURS))
        return outcome == OURS; /* While our own work holds the program up, its time stands still. */
    for (Seen *seen = self->seen; outcome != LOG_FULL && seen < end; seen++)
        if (seen != last)
            outcome = sample(self, seen, switched, false, periods);
    if (outcome == LOG_FULL) {
        self->counts.dropped += periods;
    } else {
        self->counts.taken++;
        self->gil = gil;
    }
    return true;
}

/* Since Linux 6.12 a thread that asks for short slices is woken on time on a busy machine too. */
static void ask_for_short_slices(void)
{
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime, deadline, period;
    } attributes = {0};
    if (!syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) && attributes.policy == SCHED_OTHER) {
        attributes.runtime = SECOND / 10000;
        syscall(SYS_sched_setattr, 0, &attributes, 0);
    }
}

static void *run(void *argument)
{
    Ticker *self = argument;
    prctl(PR_SET_NAME, "guestprof");
    prctl(PR_SET_TIMERSLACK, 1L);
    ask_for_short_slices();
    int64_t start = time_on(CLOCK_MONOTONIC), next = start + self->period / 2, passed = 0, charged = 0, spent = 0;
    for (uint64_t random = 1; !wait_until(&self->stop, next) && !self->stopping;) {
        pthread_mutex_lock(self->mutex);
        int64_t began = time_on(CLOCK_MONOTONIC);
        self->cost = 0;
        passed = Py_MAX((began - start) / self->period + 1, passed + 1);
        if (tick(self, (uint64_t)(passed - charged)))
            charged = passed;
        bool should_wake = self->reader.should_wake || self->reader.log.used > LOG_WORDS / 2;
        self->reader.should_wake = false;
        pthread_mutex_unlock(self->mutex);
        int64_t length = time_on(CLOCK_MONOTONIC) - began;
        if (REST * length > self->period) { /* It may only have waited. */
            int64_t before = spent;
            spent = time_on(CLOCK_THREAD_CPUTIME_ID);
            self->cost += Py_MIN(length, spent - before);
        }
        int waiting;
        if (should_wake && !sem_getvalue(&self->wake, &waiting) && waiting < 1)
            sem_post(&self->wake);
        /* The moment in the period is random, so that it cannot lock on to a frame loop. */
        random = random * 6364136223846793005u + 1442695040888963407u;
        next = start + passed * self->period + (int64_t)(random >> 33) % (self->period * 3 / 4);
        next = Py_MAX(next, time_on(CLOCK_MONOTONIC) + REST * self->cost);
    }
    return NULL;
}

/* Starting and stopping. */

static int find_engine(struct dl_phdr_info *library, size_t size, void *argument)
{
    Ticker *self = argument;
    for (int n = 0; n < library->dlpi_phnum; n++) {
        const ElfW(Phdr) *segment = &library->dlpi_phdr[n];
        uintptr_t start = library->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_LOAD && self->engine_start - start < segment->p_memsz) {
            self->engine_start = start;
            self->engine_end = start + segment->p_memsz;
            return 1;
        }
    }
    return 0;
}

Ticker *ticker_start(int64_t period, const void *background_code, PyObject *guest_threads, const void *engine)
{
    Ticker *self = calloc(1, sizeof *self);
    if (!self)
        return NULL;
    self->stopping = true;
    self->reader.log.words = malloc(8 * LOG_WORDS);
    self->spare_words = malloc(8 * LOG_WORDS);
    self->reader.scratch = malloc(scratch_size());
    self->reader.background_code = background_code;
    self->reader.guest_threads = guest_threads;
    self->interpreter = PyInterpreterState_Get();
    self->mutex = gil_mutex();
    self->period = period;
    self->process = getpid();
    self->engine_start = (uintptr_t)engine;
    dl_iterate_phdr(find_engine, self);
    sem_init(&self->stop, 0, 0);
    sem_init(&self->answer, 0, 0);
    sem_init(&self->wake, 0, 0);
    int error = !self->mutex ? ENOSYS : self->reader.log.words && self->spare_words && self->reader.scratch ? 0 : ENOMEM;
    if (!error) {
        sigset_t all, before;
        sigfillset(&all);
        self->stopping = false;
        interrupt_join(FOR_STACKS, on_interrupt);
        pthread_sigmask(SIG_SETMASK, &all, &before); /* It takes none of the program's signals. */
        error = pthread_create(&self->thread, NULL, run, self);
        pthread_sigmask(SIG_SETMASK, &before, NULL);
        if (!error)
            return self;
        self->process = 0;
    }
    ticker_free(self);
    errno = error;
    return NULL;
}

void ticker_stop(Ticker *self)
{
    if (atomic_exchange(&self->stopping, true))
        return;
    if (self->process == getpid()) {
        sem_post(&self->stop);
        pthread_join(self->thread, NULL);
        sem_post(&self->wake);
    } else { /* A fork may have come in the middle of a tick. */
        self->reader.log.used = 0;
        request.thread = 0;
    }
    interrupt_leave();
}

void ticker_free(Ticker *self)
{
    ticker_stop(self);
    free(self->reader.log.words);
    free(self->spare_words);
    free(self->reader.scratch);
    free(self);
}

Log ticker_take(Ticker *self, Counts *counts)
{
    bool ticking = !self->stopping; /* Otherwise this may be a forked child, with a new GIL. */
    if (ticking)
        pthread_mutex_lock(self->mutex);
    Log log = self->reader.log;
    self->reader.log = (Log){self->spare_words, 0};
    self->spare_words = log.words;
    *counts = self->counts;
    self->counts = (Counts){0, 0};
    for (size_t n = 0; n < self->seen_count; n++)
        self->seen[n].record = NULL;
    if (ticking)
        pthread_mutex_unlock(self->mutex);
    return log;
}

void ticker_wait(Ticker *self, int64_t nanoseconds)
{
    if (!self->stopping)
        wait_until(&self->wake, time_on(CLOCK_MONOTONIC) + nanoseconds);
}
#endif
