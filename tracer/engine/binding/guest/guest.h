/* GuestEvents, the base of GuestCpu: a follower, joined to a recorder and to its guide in Python.
 * The twin of twin/guest/events.py.
 *
 * Any call of Python may run other events, which free places and blocks. So each is looked up after
 * the last such call, and only then is the core entered.
 */
#pragma once
#include "binding/recorder.h"
#include "core/guest/counting.h"

typedef struct BlockHook BlockHook;

typedef struct {
    PyObject_HEAD
    enum { UNSET, FOLLOWING, ENDED } state;
    Recorder *recorder;
    PyObject *bank_of, *read, *settle; /* Each a callable, or NULL. */
    uint64_t address_mask;             /* It clears the bit that selects an instruction set. */
    Follower follower;
    uint32_t opcode_size;
    PyObject *guide, *threads;
    BlockHook *hook;
} GuestEvents;

typedef struct {
    int64_t time;
    bool given;
} Moment;

extern PyTypeObject GuestEventsType;

/* guide.c. Those that give false or NULL have set an exception. */

bool address_of_any(PyObject *, uint64_t *address);
bool guest_ask_bank(GuestEvents *, uint64_t address, int64_t *bank);
GuestPlace *guest_ask_place(GuestEvents *, uint64_t address, int64_t bank);
GuestPlace *guest_callee(GuestEvents *, uint64_t address, int64_t bank);
/* A new block, which is the caller's. `address` has the bit that selects an instruction set. */
CodeBlock *guest_decode(GuestEvents *, uint64_t address, int64_t bank, uint32_t size);
bool guest_decode_instruction(GuestEvents *, uint64_t pc, int64_t bank);
Stack *guest_stack(GuestEvents *, PyObject *thread, Routine outermost);
bool guest_add_handler(GuestEvents *, int64_t code);
bool guest_provide(GuestEvents *, int need, const GuestPlace *);
/* Hands the exception to the guide. None, or NULL if it is to be raised all the same. */
PyObject *guest_failed(GuestEvents *, bool bad_argument);
/* The same for an error of our own. False if it is to be raised. */
bool guest_excuse(GuestEvents *);
/* What an event gives when the CPU is not following. */
PyObject *guest_inactive(GuestEvents *);

/* steps.c */

PyObject *guest_step(GuestEvents *, FAST_ARGUMENTS);
bool guest_moment_at_any(GuestEvents *, int64_t cycles, Moment *);
bool guest_finish(GuestEvents *, uint64_t pc, int64_t bank, int64_t sp, Moment);
bool guest_begin_any(GuestEvents *, uint64_t pc, int64_t bank, int64_t sp, uint32_t opcode, Moment);

/* block_hook.c */

PyObject *guest_block_hook(GuestEvents *, PyObject *args);
PyObject *guest_enter(GuestEvents *, PyObject *args);
PyObject *guest_set_alarm(GuestEvents *, PyObject *args);
PyObject *guest_stop(GuestEvents *, PyObject *args);
bool guest_drain(GuestEvents *);
int block_hook_traverse(BlockHook *, visitproc, void *);
/* When the first bank is mapped. */
void block_hook_forget(BlockHook *);
void block_hook_clear(BlockHook *);

HOT bool address_of(PyObject *object, uint64_t *address)
{
    int64_t value;
    if (unlikely(!small_int(object, &value) || value < 0))
        return address_of_any(object, address);
    *address = (uint64_t)value;
    return true;
}

/* Keeps 62 bits, which is more than any CPU has, and leaves room for arithmetic. */
HOT int64_t stack_pointer(uint64_t bits)
{
    return (int64_t)(bits << 2) / 4;
}

HOT bool stack_pointer_of(PyObject *object, int64_t *sp)
{
    if (likely(small_int(object, sp)))
        return true;
    uint64_t bits = PyLong_AsUnsignedLongLongMask(object);
    *sp = stack_pointer(bits);
    return bits != (uint64_t)-1 || !PyErr_Occurred();
}

/* NULL if the profiler is on a clock of the host's. */
HOT Ticks *guest_ticks(const GuestEvents *self)
{
    Ticks *ticks = self->recorder->ticks;
    return ticks && !ticks->per_thread && !ticks->steps ? ticks : NULL;
}

HOT bool guest_moment(GuestEvents *self, PyObject *now, Moment *moment)
{
    Ticks *ticks = self->recorder->ticks;
    moment->given = now || ticks;
    if (unlikely(!now || !ticks || ticks->mask || !small_int(now, &moment->time)))
        return recorder_event_time(self->recorder, self, now, &moment->time);
    ticks->value = moment->time;
    return true;
}

/* For an emulator's own count of its cycles. */
HOT bool guest_moment_at(GuestEvents *self, int64_t cycles, Moment *moment)
{
    Ticks *ticks = guest_ticks(self);
    if (unlikely(!ticks || ticks->mask))
        return guest_moment_at_any(self, cycles, moment);
    *moment = (Moment){ticks->value = cycles, true};
    return true;
}

HOT Cpu *guest_at(GuestEvents *self, Moment moment)
{
    self->follower.cpu.time = moment.time;
    self->follower.cpu.given = moment.given;
    return &self->follower.cpu;
}

HOT bool guest_bank(GuestEvents *self, uint64_t address, int64_t *bank)
{
    if (unlikely(self->bank_of))
        return guest_ask_bank(self, address, bank);
    *bank = follower_bank(&self->follower, address);
    return true;
}

HOT GuestPlace *guest_place(GuestEvents *self, uint64_t address, int64_t bank)
{
    GuestPlace *place = table_get(&self->follower.places, address, (uint64_t)bank);
    return likely(place) ? place : guest_ask_place(self, address, bank);
}

/* The instruction at `pc`, whose first byte is `opcode`, is about to run. */
HOT bool guest_begin(GuestEvents *self, uint64_t pc, int64_t bank, int64_t sp, uint32_t opcode, Moment moment)
{
    Follower *follower = &self->follower;
    CodeBlock *block = table_get(&follower->blocks, pc, (uint64_t)bank);
    if (unlikely(!block || block->opcode != opcode || !follower->pending || !is_quiet(follower->pending, pc)))
        return guest_begin_any(self, pc, bank, sp, opcode, moment);
    if (follower->sites || unlikely(!cpu_is_running(&follower->cpu))) {
        guest_at(self, moment);
        follower_pass(follower);
    }
    follower_begin_instruction(follower, block, sp);
    return true;
}
