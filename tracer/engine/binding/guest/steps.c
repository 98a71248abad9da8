/* Follows a guest an instruction at a time: by `step`, or from a tap in its emulator. */
#include "binding/guest/guest.h"

/* Decodes the pending instruction anew, and moves its frame to the new site. */
static bool decode_again(GuestEvents *self)
{
    FlowTracker *tracker = &self->tracker;
    if (!guest_decode_instruction(self, tracker->pending->key, tracker->pending->to->bank))
        return false;
    if (tracker->pending && cpu_is_running(&tracker->cpu))
        tracker_begin_instruction(tracker, tracker->pending, tracker->last_sp);
    return true;
}

/* Returns whether a direct call or jump has gone elsewhere, as one does whose operand has been overwritten. */
HOT bool has_new_target(const FlowTracker *tracker, uint64_t pc)
{
    const CodeBlock *block = tracker->pending;
    return (block->flow == CALL || block->flow == JUMP) && block->target != NOWHERE && block->target != pc
           && !(block->conditional && pc == block->next) && pc != block->address;
}

/* Decodes the pending instruction anew if its opcode has been overwritten. */
static bool verify(GuestEvents *self)
{
    const CodeBlock *block = self->tracker.pending;
    uint64_t address = block->address, byte;
    uint32_t known = block->opcode, opcode = 0, size = LESSER(block->size, self->opcode_size);
    for (uint32_t i = 0; i < size; i++) {
        PyObject *where = PyLong_FromUnsignedLongLong(address + i);
        PyObject *value = where ? PyObject_CallOneArg(self->read, where) : NULL;
        bool good = value && address_of(value, &byte);
        Py_XDECREF(where);
        Py_XDECREF(value);
        if (!good)
            return false;
        opcode |= (uint32_t)byte << 8 * i;
    }
    return opcode == known || !self->tracker.pending || decode_again(self);
}

HOT bool is_foreseen(const FlowTracker *tracker, uint64_t address)
{
    const CodeBlock *block = tracker->pending;
    uint64_t led_to = block->flow == RETURN ? stack_top(tracker->cpu.stack)->return_to : block->target;
    return address == led_to || keeps_frame(block, address);
}

/* A halted CPU has moved on from the pending instruction, and so was awake while that ran. */
static void wake_before(FlowTracker *tracker)
{
    Cpu *cpu = &tracker->cpu;
    int64_t time = cpu->time;
    cpu->time = LESSER(time, cpu->idle->last);
    cpu_running(cpu);
    tracker_begin_instruction(tracker, tracker->pending, tracker->last_sp);
    cpu->time = time;
}

HOT void take_step(FlowTracker *tracker, CodeBlock *block, int outcome, int64_t sp)
{
    Cpu *cpu = &tracker->cpu;
    const CodeBlock *ended = tracker->pending;
    if (!ended) {
        if (block->address != tracker->expected && !cpu->halted)
            cpu_land(cpu, block->to, sp);
    } else if (likely(!cpu->halted) || block->address != ended->address) {
        if (unlikely(cpu->halted) && ended->flow == HALT && outcome == HALT)
            outcome = STALL;
        else if (unlikely(cpu->halted))
            wake_before(tracker);
        if (unlikely(outcome == SURPRISE) && block->address != stack_top(cpu->stack)->return_to)
            cpu_count(cpu, UNEXPLAINED_JUMPS, 1);
        tracker_finish_instruction(tracker, outcome, block->to, sp);
    }
    if (unlikely(cpu->halted)) {
        cpu_stamp(cpu, cpu->idle);
        tracker->pending = block;
        tracker->last_sp = sp;
    } else {
        cpu_running(cpu);
        tracker_begin_instruction(tracker, block, sp);
    }
}

NOINLINE PyObject *step_slow(GuestEvents *self, uint64_t pc, int64_t bank, int64_t sp, Moment moment)
{
    FlowTracker *tracker = &self->tracker;
    for (bool verified = false, good = true; good;) {
        CodeBlock *block = table_get(&tracker->blocks, pc, (uint64_t)bank), *ended = tracker->pending;
        if (unlikely(!block)) {
            good = guest_decode_instruction(self, pc, bank);
            continue;
        }
        bool stays = tracker->cpu.halted && ended && ended->address == block->address;
        if (ended && !verified && !stays && unlikely(!is_foreseen(tracker, block->address))) {
            good = verified = tracker->sites && has_new_target(tracker, block->address) ? decode_again(self) : verify(self);
            continue;
        }
        if (ended && unlikely(is_after_first_byte(ended, block->address))) { /* A prefix was a step. */
            cpu_running(guest_at(self, moment));
            Py_RETURN_NONE;
        }
        int outcome = ended && !stays ? outcome_of(tracker, ended, block->address, sp, true) : STALL;
        int need = tracker_needs(tracker, outcome, block->to);
        if (unlikely(need)) {
            good = guest_provide(self, need, block->to);
            continue;
        }
        guest_at(self, moment);
        take_step(tracker, block, outcome, sp);
        Py_RETURN_NONE;
    }
    tracker->pending = NULL;
    return guest_failed(self, false);
}

PyObject *guest_step(GuestEvents *self, FAST_ARGUMENTS)
{
    static const char *const names[] = {"pc", "sp", "now", NULL};
    PyObject *values[3];
    if (likely(count == 3 && !keywords)) {
        values[0] = args[0];
        values[1] = args[1];
        values[2] = args[2] == Py_None ? NULL : args[2];
    } else if (!parse_slow("step", names, 2, args, count, keywords, values)) {
        return NULL;
    }
    if (unlikely(self->state != FOLLOWING))
        return guest_inactive(self);
    if (unlikely(!self->read))
        return PyErr_Format(TraceError, "step needs a GuestCpu with architecture= and read=");
    uint64_t pc;
    int64_t sp, bank;
    Moment moment;
    if (unlikely(!address_of(values[0], &pc) || !stack_pointer_of(values[1], &sp)
                 || !guest_bank(self, pc & self->address_mask, &bank) || !guest_moment(self, values[2], &moment)))
        return guest_failed(self, true);
    FlowTracker *tracker = &self->tracker;
    CodeBlock *block = table_get(&tracker->blocks, pc, (uint64_t)bank);
    if (unlikely(!block || !tracker->pending || !keeps_frame(tracker->pending, block->address)
                 || tracker->cpu.halted))
        return step_slow(self, pc, bank, sp, moment);
    guest_at(self, moment);
    tracker_pass(tracker);
    tracker_begin_instruction(tracker, block, sp);
    Py_RETURN_NONE;
}

bool guest_moment_at_slow(GuestEvents *self, int64_t cycles, Moment *moment)
{
    PyObject *now = guest_ticks(self) ? PyLong_FromLongLong(cycles) : NULL;
    bool good = (now || !guest_ticks(self)) && guest_moment(self, now, moment);
    Py_XDECREF(now);
    return good;
}

/* Whether the host has moved the PC and the stack pointer since the pending call or jump. */
HOT bool is_trapped(const FlowTracker *tracker, uint64_t pc, int64_t sp, int64_t *pushed)
{
    const CodeBlock *block = tracker->pending;
    *pushed = block->flow == CALL ? tracker->cpu.pushed : 0;
    return has_new_target(tracker, pc) && !has_popped(tracker, sp, -*pushed);
}

bool guest_finish(GuestEvents *self, uint64_t pc, int64_t bank, int64_t sp, Moment moment)
{
    FlowTracker *tracker = &self->tracker;
    int64_t pushed;
    if (tracker->pending && unlikely(is_trapped(tracker, pc, sp, &pushed))) {
        pc = tracker->pending->target;
        sp = tracker->last_sp - pushed;
        if (!guest_bank(self, pc, &bank))
            return false;
    }
    if (tracker->sites && tracker->pending && unlikely(has_new_target(tracker, pc))) {
        uint32_t opcode = tracker->pending->opcode;
        if (!decode_again(self))
            return false;
        if (tracker->pending)
            tracker->pending->opcode = opcode;
    }
    for (;;) {
        const Destination *to = tracker->pending ? guest_destination(self, pc, bank) : NULL;
        if (!to || !tracker->pending)
            return !PyErr_Occurred();
        int outcome = outcome_of(tracker, tracker->pending, pc, sp, true);
        int need = tracker_needs(tracker, outcome, to);
        if (likely(!need)) {
            guest_at(self, moment);
            tracker_finish_instruction(tracker, outcome, to, sp);
            return true;
        }
        if (!guest_provide(self, need, to))
            return false;
    }
}

bool guest_begin_slow(GuestEvents *self, uint64_t pc, int64_t bank, int64_t sp, uint32_t opcode, Moment moment)
{
    FlowTracker *tracker = &self->tracker;
    bool good = guest_finish(self, pc, bank, sp, moment);
    CodeBlock *block = table_get(&tracker->blocks, pc, (uint64_t)bank);
    tracker->pending = NULL;
    if (good && unlikely(!block || block->opcode != opcode) && (good = guest_decode_instruction(self, pc, bank)))
        (block = table_get(&tracker->blocks, pc, (uint64_t)bank))->opcode = opcode;
    if (!good)
        return false;
    Cpu *cpu = guest_at(self, moment);
    if (unlikely(pc != tracker->expected))
        cpu_land(cpu, block->to, sp);
    cpu_running(cpu);
    tracker_begin_instruction(tracker, block, sp);
    return true;
}
