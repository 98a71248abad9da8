/* GuestEvents, the base of GuestCpu: a tracker, joined to a recorder and to its resolver in Python.
 *
 * Any call of Python may run other events, which free destinations and blocks. So each is looked up after
 * the last such call, and only then is the library entered.
 */
#pragma once
#include "binding/recorder.h"
#include "lib/cpu/counting.h"

typedef struct BlockHook BlockHook;
typedef struct RingReader RingReader;

enum { ENCLOSING_FUNCTION, CALLEE, DECODE, HANDLER_THREAD, IDLE_THREAD, FAILED, RESOLVER_METHODS };

typedef struct {
    PyObject_HEAD
    enum { UNSET, FOLLOWING, ENDED } state;
    RecorderObject *recorder;
    PyObject *bank_of, *read, *settle; /* Each a callable, or NULL. */
    uint64_t address_mask;             /* It clears the bit that selects an instruction set. */
    FlowTracker tracker;
    uint32_t opcode_size;
    PyObject *resolver; /* This tuple holds the methods of flow.py's CodeResolver. */
    PyObject *threads;
    BlockHook *hook;
    RingReader *reader;
} GuestEvents;

extern PyTypeObject GuestEventsType;

/* These are in resolver.c. Those that return false or NULL have set an exception. */

bool address_of_slow(PyObject *, uint64_t *address);
/* A converter for PyArg_ParseTuple, which takes None as NOWHERE. */
int address_or_none(PyObject *, void *address);
bool guest_ask_bank(GuestEvents *, uint64_t address, int64_t *bank);
Destination *guest_ask_destination(GuestEvents *, uint64_t address, int64_t bank);
Destination *guest_callee(GuestEvents *, uint64_t address, int64_t bank);
/* Returns a new block, which is the caller's. `address` has the bit that selects an instruction set. */
CodeBlock *guest_decode(GuestEvents *, uint64_t address, int64_t bank, uint32_t size);
bool guest_decode_instruction(GuestEvents *, uint64_t pc, int64_t bank);
Stack *guest_stack(GuestEvents *, PyObject *thread, Routine outermost);
bool guest_add_handler(GuestEvents *, int64_t code);
bool guest_provide(GuestEvents *, int need, const Destination *);
/* Hands the exception to the resolver. Returns None, or NULL if it is to be raised all the same. */
PyObject *guest_failed(GuestEvents *, bool bad_argument);
/* Does the same for an error of our own. Returns false if it is to be raised. */
bool guest_take_error(GuestEvents *);
/* Returns the result of an event when the CPU is not following. */
PyObject *guest_inactive(GuestEvents *);

/* These are in steps.c. */

PyObject *guest_step(GuestEvents *, FAST_ARGUMENTS);
bool guest_moment_at_slow(GuestEvents *, int64_t cycles, Moment *);
bool guest_finish(GuestEvents *, uint64_t pc, int64_t bank, int64_t sp, Moment);
bool guest_begin_slow(GuestEvents *, uint64_t pc, int64_t bank, int64_t sp, uint32_t opcode, Moment);

/* These are in block_hook.c. */

PyObject *tlb_hook_address(PyObject *module, PyObject *unused);
PyObject *guest_block_hook(GuestEvents *, PyObject *args);
PyObject *guest_enter(GuestEvents *, PyObject *args);
PyObject *guest_set_alarm(GuestEvents *, PyObject *args);
PyObject *guest_stop(GuestEvents *, PyObject *args);
bool guest_drain(GuestEvents *);
/* Makes the counters `reads` and `writes`. */
bool guest_count_memory(GuestEvents *);
int block_hook_traverse(BlockHook *, visitproc, void *);
/* Forgets the blocks that it knows by address alone, when the first bank is mapped. */
void block_hook_forget(BlockHook *);
void block_hook_clear(BlockHook *);

/* These are in binding/qemu. */

PyObject *hold_rings(PyObject *module, PyObject *address);
PyObject *guest_open_rings(GuestEvents *, PyObject *memory);
PyObject *guest_learn_block(GuestEvents *, PyObject *args);
PyObject *guest_mark_handler(GuestEvents *, PyObject *number);
PyObject *guest_follow_ring(GuestEvents *, PyObject *args);
PyObject *guest_count_block(GuestEvents *, PyObject *number);
PyObject *guest_block_ending(GuestEvents *, PyObject *args);
PyObject *guest_flatten(GuestEvents *, PyObject *location);
PyObject *guest_switch_core(GuestEvents *, PyObject *args);
PyObject *guest_fork(GuestEvents *, PyObject *args);
PyObject *guest_swap_spans(GuestEvents *, PyObject *args);
/* Adds the runs of blocks that the reader has counted by itself to the sites and the nodes. */
void rings_count_runs(RingReader *, FlowTracker *);
void rings_free(RingReader *);

HOT bool address_of(PyObject *object, uint64_t *address)
{
    int64_t value;
    if (unlikely(!small_int(object, &value) || value < 0))
        return address_of_slow(object, address);
    *address = (uint64_t)value;
    return true;
}

HOT bool stack_pointer_of(PyObject *object, int64_t *sp)
{
    if (likely(small_int(object, sp)))
        return true;
    uint64_t bits = PyLong_AsUnsignedLongLongMask(object);
    *sp = stack_pointer(bits);
    return bits != (uint64_t)-1 || !PyErr_Occurred();
}

/* Returns NULL if the profiler is on a clock of the host's. */
HOT Ticks *guest_ticks(const GuestEvents *self)
{
    Ticks *ticks = self->recorder->ticks;
    return ticks && !ticks->clock.per_thread && !ticks->steps ? ticks : NULL;
}

HOT bool guest_moment(GuestEvents *self, PyObject *now, Moment *moment)
{
    Ticks *ticks = self->recorder->ticks;
    if (likely(now && ticks && !ticks->clock.mask && small_int(now, &moment->time)))
        ticks->clock.value = moment->time;
    else if (!recorder_event_time(self->recorder, self, now, moment))
        return false;
    moment->explicit_time = now || ticks;
    return true;
}

/* Takes the time from an emulator's own count of its cycles. */
HOT bool guest_moment_at(GuestEvents *self, int64_t cycles, Moment *moment)
{
    Ticks *ticks = guest_ticks(self);
    if (unlikely(!ticks || ticks->clock.mask))
        return guest_moment_at_slow(self, cycles, moment);
    *moment = (Moment){ticks->clock.value = cycles, true};
    return true;
}

HOT Cpu *guest_at(GuestEvents *self, Moment moment)
{
    self->tracker.cpu.time = moment.time;
    self->tracker.cpu.explicit_time = moment.explicit_time;
    return &self->tracker.cpu;
}

HOT bool guest_bank(GuestEvents *self, uint64_t address, int64_t *bank)
{
    if (unlikely(self->bank_of))
        return guest_ask_bank(self, address, bank);
    *bank = tracker_bank(&self->tracker, address);
    return true;
}

HOT Destination *guest_destination(GuestEvents *self, uint64_t address, int64_t bank)
{
    Destination *to = table_get(&self->tracker.destinations, address, (uint64_t)bank);
    return likely(to) ? to : guest_ask_destination(self, address, bank);
}

/* The instruction at `pc`, whose first byte is `opcode`, is about to run. */
HOT bool guest_begin(GuestEvents *self, uint64_t pc, int64_t bank, int64_t sp, uint32_t opcode, Moment moment)
{
    FlowTracker *tracker = &self->tracker;
    CodeBlock *block = table_get(&tracker->blocks, pc, (uint64_t)bank);
    if (unlikely(!block || block->opcode != opcode || !tracker->pending || !keeps_frame(tracker->pending, pc)))
        return guest_begin_slow(self, pc, bank, sp, opcode, moment);
    if (tracker->sites || unlikely(block->has_span || !cpu_is_running(&tracker->cpu))) {
        guest_at(self, moment);
        tracker_pass(tracker);
    }
    tracker_begin_instruction(tracker, block, sp);
    return true;
}
