/* Follows a guest a block at a time, from unicorn's block hook.
 *
 * The hook runs without the GIL, so it only leaves a trail. Whoever holds the GIL follows that:
 * the hook when the trail is full, and anyone who reads the clock or reports an event. Only the
 * emulator's thread changes the blocks, or empties the trail, and it holds the GIL to do so.
 */
#include "binding/guest/guest.h"

#define RECENT_BLOCKS 4096

typedef int RegisterAccess(void *emulator, int number, void *value);

/* Stands for no block, and saves the hook a test: nothing is at it, or follows it quietly. */
static CodeBlock NO_BLOCK = {NOWHERE, NOWHERE, NOWHERE, NOWHERE};

struct BlockHook {
    const CodeBlock *last; /* The last in the trail. After NO_BLOCK, the next one goes to Python. */
    int64_t room;          /* The instructions that may begin before the trail is followed. */
    GuestEvents *guest;
    bool translated; /* Whether unicorn has translated the next block anew. */
    bool wide, at_once;
    int sp_register, pc_register;
    int64_t inner_sp; /* This is the lowest that `on_inner_sp` has seen since the last turn, or NO_SP. */
    RegisterAccess *read_register, *write_register;
    int it_register; /* It holds the state of Thumb's IT, or is 0 on a CPU that has none. */
    uint8_t watching; /* A block that has one of these bits in `watch` goes to Python. */
    int64_t alarm;    /* So does each block that begins at this count of instructions, or later. */
    PyObject *on_block, *on_error;
    Trail trail;
    CodeBlock *recent[RECENT_BLOCKS]; /* By address, while there are no banks. */
};

void block_hook_forget(BlockHook *self)
{
    for (size_t i = 0; i < RECENT_BLOCKS; i++)
        self->recent[i] = &NO_BLOCK;
}

#define RECENT(hook, address) ((hook)->recent[(address) / 2 % RECENT_BLOCKS])

static bool set_moment(GuestEvents *self)
{
    Moment moment = {0, true};
    return (self->tracker.counts_time || guest_moment(self, NULL, &moment)) && guest_at(self, moment);
}

bool guest_drain(GuestEvents *self)
{
    FlowTracker *tracker = &self->tracker;
    Trail *trail = self->hook && self->state == FOLLOWING ? &self->hook->trail : NULL;
    for (int need; trail && trail->pending + 1 < LOAD_ACQUIRE(&trail->end);) {
        if (!set_moment(self))
            return false;
        if (!(need = tracker_replay(tracker, trail)))
            break;
        CodeBlock **stuck_at = trail->pending;
        if (guest_provide(self, need, stuck_at[1]->to))
            continue;
        if (trail->pending == stuck_at && trail->next_turn < LOAD_ACQUIRE(&trail->turns_end)) { /* It goes without its ending. */
            trail->next_turn++;
            tracker->pending = *++trail->pending;
        }
        if (!guest_take_error(self))
            return false;
    }
    if (!tracker->counts_time)
        tracker_count_sites(tracker);
    return true;
}

/* Starts a new trail after a drain. A block has at least one instruction, so `room` bounds its length. */
static void empty_trail(GuestEvents *self)
{
    BlockHook *hook = self->hook;
    if (!hook)
        return;
    Trail *trail = &hook->trail;
    const CodeBlock *pending = self->tracker.pending;
    int64_t room = hook->alarm - self->tracker.executed - (pending ? pending->whole_count : 0);
    trail->blocks[0] = self->tracker.pending;
    trail->pending = trail->blocks;
    trail->end = trail->blocks + 1;
    trail->turns_end = trail->next_turn = trail->turns;
    hook->room = LESSER(room, TRAIL_SIZE - 1);
    bool alone = room > 0 && pending && !self->bank_of && self->state == FOLLOWING;
    hook->last = alone ? pending : &NO_BLOCK;
}

NOINLINE void enter_python(GuestEvents *self, uint64_t address, uint32_t size)
{
    PyGILState_STATE gil = PyGILState_Ensure();
    BlockHook *hook = self->hook;
    PyObject *result = NULL;
    if (self->state != FOLLOWING) {
        hook->last = &NO_BLOCK;
    } else if (size) {
        PyObject *translated = hook->translated ? Py_True : Py_False;
        hook->translated = false;
        result = PyObject_CallFunction(hook->on_block, "KIO", (unsigned long long)address, size, translated);
    } else if (guest_drain(self)) {
        empty_trail(self);
    }
    if (PyErr_Occurred()) {
        hook->last = &NO_BLOCK;
        if (!(result = PyObject_CallFunction(hook->on_error, "N", take_exception())))
            PyErr_WriteUnraisable(hook->on_error);
    }
    Py_XDECREF(result);
    PyGILState_Release(gil);
}

HOT void add_to_trail(BlockHook *self, CodeBlock *block, bool at_once)
{
    CodeBlock **end = self->trail.end;
    self->last = *end++ = block;
    STORE_RELEASE(&self->trail.end, end);
    if (unlikely((self->room -= block->whole_count) <= 0 || at_once))
        enter_python(self->guest, 0, 0);
}

HOT uint64_t register_value(const BlockHook *self, void *emulator, int number)
{
    union { uint32_t narrow; uint64_t wide; } value;
    self->read_register(emulator, number, &value);
    return self->wide ? value.wide : value.narrow;
}

HOT int64_t take_inner_sp(BlockHook *self)
{
    int64_t sp = self ? self->inner_sp : NO_SP;
    if (unlikely(sp != NO_SP))
        self->inner_sp = NO_SP;
    return sp;
}

NOINLINE void on_turn(void *emulator, CodeBlock *block, BlockHook *self)
{
    /* After a return from an interrupt, Python looks whether it has led to another task. */
    if (unlikely(self->last == &NO_BLOCK || self->last->flow == RESUME)) {
        enter_python(self->guest, block->address, block->whole_size);
        return;
    }
    Turn *turn = self->trail.turns_end;
    *turn = (Turn){self->trail.end, stack_pointer(register_value(self, emulator, self->sp_register)), take_inner_sp(self)};
    STORE_RELEASE(&self->trail.turns_end, turn + 1);
    add_to_trail(self, block, self->at_once);
}

HOT void on_known_block(void *emulator, uint64_t address, CodeBlock *block, BlockHook *self)
{
    if (keeps_frame(self->last, address) & (self->last->first_write == self->last->count))
        add_to_trail(self, block, false);
    else
        on_turn(emulator, block, self);
}

NOINLINE void on_any_block(void *emulator, uint64_t address, uint32_t size, BlockHook *self)
{
    const FlowTracker *tracker = &self->guest->tracker;
    CodeBlock *block = table_get(&tracker->blocks, address, (uint64_t)tracker_bank(tracker, address));
    if (block && !tracker->bank_ranges && !block->watch)
        RECENT(self, address) = block;
    if (block && block->whole_size == size && !(block->watch & self->watching))
        on_known_block(emulator, address, block, self);
    else if (size)
        enter_python(self->guest, address, size);
}

static void on_block(void *emulator, uint64_t address, uint32_t size, BlockHook *self)
{
    CodeBlock *block = RECENT(self, address);
    if (likely(block->address == address && block->whole_size == size))
        on_known_block(emulator, address, block, self);
    else
        on_any_block(emulator, address, size, self);
}

static void on_translation(void *emulator, void *block, void *before, BlockHook *self)
{
    self->translated = true;
    self->last = &NO_BLOCK;
}

/* unicorn calls this where a block's stack is deepest, if nothing else tells the stack pointer there. */
static void on_inner_sp(void *emulator, uint64_t address, uint32_t size, BlockHook *self)
{
    int64_t sp = stack_pointer(register_value(self, emulator, self->sp_register));
    self->inner_sp = self->inner_sp == NO_SP ? sp : LESSER(self->inner_sp, sp);
}

enum { MEMORY_WRITE = 17 }; /* This is UC_MEM_WRITE. */

/* To tell a hook the PC, unicorn also stores the state of an IT block. The running code expects none there,
 * and would leave it to the next block, which would then skip instructions. */
static void clear_it_state(BlockHook *self, void *emulator)
{
    uint32_t status = (uint32_t)register_value(self, emulator, self->it_register), cleared = status & ~0x0600FC00u;
    if (cleared != status)
        self->write_register(emulator, self->it_register, &cleared);
}

/* Each turn is followed at once while this hook is on, so that an access is counted in its own frame. */
static void on_access(void *emulator, int access, uint64_t address, int size, int64_t value, BlockHook *self)
{
    CodeBlock *block = self->guest->state == FOLLOWING ? self->trail.end[-1] : NULL;
    uint64_t pc = register_value(self, emulator, self->pc_register) & self->guest->address_mask;
    if (self->it_register)
        clear_it_state(self, emulator);
    while (block && block->next_piece && pc >= block->next_piece->address)
        block = block->next_piece;
    if (!block)
        return;
    uint32_t i = 0;
    while (i + 1 < block->count && block->address + block->instructions[i + 1].offset <= pc)
        i++;
    block->instructions[i].accesses[access == MEMORY_WRITE ? WRITES : READS]++;
}

typedef struct {
    uint64_t address;
    int rights;
} TlbEntry;

enum { FETCH = 18, ALL_RIGHTS = 7 }; /* These are UC_MEM_FETCH and UC_PROT_ALL. */

/* unicorn calls this for a page that its TLB lacks. It writes fast only to a page that has no right to run. */
static bool on_tlb_fill(void *emulator, uint64_t address, int access, TlbEntry *entry, void *rights)
{
    *entry = (TlbEntry){address, access == FETCH ? ALL_RIGHTS : (int)(intptr_t)rights};
    return true;
}

PyObject *tlb_hook_address(PyObject *module, PyObject *unused)
{
    return PyLong_FromUnsignedLongLong((uintptr_t)on_tlb_fill);
}

bool guest_count_memory(GuestEvents *self)
{
    uint32_t *counters = self->tracker.memory_counters;
    if ((counters[READS] = counter_number(self->tracker.cpu.tree, c_string("reads"))) == NO_COUNTER
        || (counters[WRITES] = counter_number(self->tracker.cpu.tree, c_string("writes"))) == NO_COUNTER)
        return PyErr_Format(PyExc_ValueError, "a profiler has at most %d counters", MOST_COUNTERS);
    return true;
}

PyObject *guest_block_hook(GuestEvents *self, PyObject *args)
{
    unsigned long long reader, writer;
    int sp_register, pc_register, it_register, wide, counts_memory;
    PyObject *callback, *on_error;
    if (!PyArg_ParseTuple(args, "(KKiiip)pOO", &reader, &writer, &sp_register, &pc_register, &it_register, &wide, &counts_memory, &callback, &on_error))
        return NULL;
    if (self->state != FOLLOWING || self->hook || self->read)
        return PyErr_Format(TraceError, "this CPU cannot take a block hook");
    if (counts_memory && !guest_count_memory(self))
        return NULL;
    BlockHook *hook = self->hook = lib_calloc(1, sizeof *hook);
    if (!hook)
        return PyErr_NoMemory();
    hook->read_register = (RegisterAccess *)(uintptr_t)reader;
    hook->write_register = (RegisterAccess *)(uintptr_t)writer;
    hook->it_register = it_register;
    hook->sp_register = sp_register;
    hook->pc_register = pc_register;
    hook->inner_sp = NO_SP;
    hook->wide = wide;
    hook->alarm = INT64_MAX;
    hook->guest = self;
    block_hook_forget(hook);
    empty_trail(self);
    self->tracker.counts_time = guest_ticks(self);
    self->tracker.counts_memory = counts_memory;
    hook->at_once = !self->tracker.counts_time || counts_memory; /* The host's time cannot be read later. */
    hook->on_block = Py_NewRef(callback);
    hook->on_error = Py_NewRef(on_error);
#define ADDRESS(thing) (unsigned long long)(uintptr_t)(thing)
    return Py_BuildValue("KKKKK", ADDRESS(on_block), ADDRESS(on_translation), ADDRESS(on_inner_sp), ADDRESS(on_access), ADDRESS(hook));
}

PyObject *guest_enter(GuestEvents *self, PyObject *args)
{
    unsigned long long address, sp;
    unsigned char watch;
    unsigned size;
    int translated;
    int64_t bank;
    if (!PyArg_ParseTuple(args, "KIKpb", &address, &size, &sp, &translated, &watch))
        return NULL;
    if (self->state != FOLLOWING)
        return guest_inactive(self);
    FlowTracker *tracker = &self->tracker;
    if (!guest_drain(self) || !guest_bank(self, address & self->address_mask, &bank))
        return NULL;
    CodeBlock *known = table_get(&tracker->blocks, address & self->address_mask, (uint64_t)bank);
    CodeBlock *block = known && known->whole_size == size && !translated ? known : guest_decode(self, address, bank, size);
    bool good = block;
    tracker->inner_sp = take_inner_sp(self->hook);
    for (int need; good && (good = set_moment(self)) && (need = tracker_arrive(tracker, block, stack_pointer(sp)));)
        good = guest_provide(self, need, block->to);
    if (!good)
        tracker->pending = NULL;
    else
        block->watch = watch;
    if (block && block != known && !tracker_keep(tracker, block) && good)
        good = PyErr_NoMemory();
    if (self->hook)
        RECENT(self->hook, address) = &NO_BLOCK;
    empty_trail(self);
    return good || guest_take_error(self) ? PyLong_FromLongLong(tracker->executed) : NULL;
}

PyObject *guest_set_alarm(GuestEvents *self, PyObject *args)
{
    long long alarm;
    unsigned char watching;
    if (!PyArg_ParseTuple(args, "Lb", &alarm, &watching) || !guest_drain(self))
        return NULL;
    if (self->hook) {
        self->hook->alarm = alarm;
        self->hook->watching = watching;
        empty_trail(self);
    }
    return PyLong_FromLongLong(self->tracker.executed);
}

PyObject *guest_stop(GuestEvents *self, PyObject *args)
{
    unsigned long long bits;
    uint64_t pc;
    int64_t bank = NO_BANK;
    if (!PyArg_ParseTuple(args, "O&K", address_or_none, &pc, &bits))
        return NULL;
    if (self->state != FOLLOWING)
        return PyLong_FromLong(0);
    FlowTracker *tracker = &self->tracker;
    if (!guest_drain(self) || (pc != NOWHERE && !guest_bank(self, pc, &bank)) || !set_moment(self))
        return NULL;
    int64_t sp = stack_pointer(bits);
    const Destination *to = NULL;
    int need;
    while (pc != NOWHERE && (to = guest_destination(self, pc, bank)) && (need = tracker_stop_needs(tracker, to, sp)))
        if (!guest_provide(self, need, to))
            return NULL;
    if (!to && pc != NOWHERE)
        return NULL;
    tracker->inner_sp = take_inner_sp(self->hook);
    uint32_t rest = tracker_stop(tracker, to, sp);
    empty_trail(self);
    return PyLong_FromUnsignedLong(rest);
}

int block_hook_traverse(BlockHook *self, visitproc visit, void *arg)
{
    Py_VISIT(self->on_block);
    Py_VISIT(self->on_error);
    return 0;
}

void block_hook_clear(BlockHook *self)
{
    Py_CLEAR(self->on_block);
    Py_CLEAR(self->on_error);
}
