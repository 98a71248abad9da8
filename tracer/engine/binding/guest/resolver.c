/* Asks the resolver about what is new, and keeps the answers. flow.py has its methods. */
#include "binding/guest/guest.h"

#define ASK(self, method, ...) PyObject_CallFunction(PyTuple_GET_ITEM((self)->resolver, method), __VA_ARGS__)

bool address_of_slow(PyObject *object, uint64_t *address)
{
    uint64_t bits = PyLong_AsUnsignedLongLongMask(object);
    *address = LESSER(bits, NOWHERE - 1);
    return bits != (uint64_t)-1 || !PyErr_Occurred();
}

int address_or_none(PyObject *object, void *address)
{
    *(uint64_t *)address = NOWHERE;
    return object == Py_None || address_of(object, address);
}

static PyObject *bank_object(int64_t bank)
{
    return bank == NO_BANK ? Py_NewRef(Py_None) : PyLong_FromLongLong(bank);
}

bool guest_ask_bank(GuestEvents *self, uint64_t address, int64_t *bank)
{
    PyObject *answer = PyObject_CallFunction(self->bank_of, "K", (unsigned long long)address);
    *bank = !answer || answer == Py_None ? NO_BANK : PyLong_AsLongLong(answer);
    Py_XDECREF(answer);
    return !PyErr_Occurred();
}

Destination *guest_ask_destination(GuestEvents *self, uint64_t address, int64_t bank)
{
    unsigned long long start, end;
    unsigned location;
    bool has_bank_info = bank != NO_BANK || self->bank_of || self->tracker.bank_ranges;
    PyObject *answer = ASK(self, ENCLOSING_FUNCTION, "KNN", (unsigned long long)address, bank_object(bank), PyBool_FromLong(has_bank_info));
    bool parsed = answer && PyArg_ParseTuple(answer, "IKK", &location, &start, &end);
    Py_XDECREF(answer);
    if (!parsed)
        return NULL;
    Destination *to = tracker_learn(&self->tracker, address, bank, (Routine){start, end, location}, !self->read && !self->hook);
    return to ? to : (Destination *)PyErr_NoMemory();
}

Destination *guest_callee(GuestEvents *self, uint64_t address, int64_t bank)
{
    Destination *to = guest_destination(self, address, bank);
    if (!to || likely(to->callee != UNRECORDED))
        return to;
    PyObject *answer = ASK(self, CALLEE, "KN", (unsigned long long)address, bank_object(bank));
    unsigned long long start, end;
    unsigned callee, location;
    bool parsed = answer && PyArg_ParseTuple(answer, "IIKK", &callee, &location, &start, &end);
    Py_XDECREF(answer);
    if (!parsed || !(to = guest_destination(self, address, bank)))
        return NULL;
    to->callee = callee;
    to->function = (Routine){start, end, location};
    return to;
}

static CodeBlock *block_from(FlowTracker *tracker, PyObject *decoded)
{
    CodeBlock head = {0};
    PyObject *instructions;
    int conditional;
    if (!PyArg_ParseTuple(decoded, "IO&O&O&iO&piIIO!", &head.size, address_or_none, &head.next,
                          address_or_none, &head.falls_to, address_or_none, &head.loops_to, &head.flow,
                          address_or_none, &head.target, &conditional, &head.stacked, &head.ending,
                          &head.opcode, &PyTuple_Type, &instructions))
        return NULL;
    head.conditional = conditional;
    head.count = (uint32_t)PyTuple_GET_SIZE(instructions);
    if (head.ending >= head.count || head.flow < NEXT || head.flow > TRAP)
        return (CodeBlock *)PyErr_Format(PyExc_ValueError, "not a block of code: %R", decoded);
    CodeBlock *block = lib_calloc(1, sizeof head + head.count * sizeof *block->instructions);
    if (!block)
        return (CodeBlock *)PyErr_NoMemory();
    *block = head;
    for (uint32_t i = 0; i < head.count; i++) {
        GuestInstruction *each = &block->instructions[i];
        if (!PyArg_ParseTuple(PyTuple_GET_ITEM(instructions, i), "IIIIiiII", &each->offset, &each->site, &each->chain,
                              &each->line, &each->pushes, &each->writer, &each->begins, &each->ends)) {
            lib_free(block);
            return NULL;
        }
    }
    block->serial = ++tracker->block_serial;
    tracker_sum_up(tracker, block);
    return block;
}

static CodeBlock *decode_piece(GuestEvents *self, uint64_t address, int64_t bank, uint32_t size)
{
    PyObject *decoded = ASK(self, DECODE, "KNI", (unsigned long long)address, bank_object(bank), size);
    CodeBlock *block = decoded ? block_from(&self->tracker, decoded) : NULL;
    Py_XDECREF(decoded);
    if (!block)
        return NULL;
    block->address = address & self->address_mask;
    block->key = size ? block->address : address;
    /* A jump from another routine may have shown that a label which was taken for a loop's is an entry. */
    const Destination *led_to = table_get(&self->tracker.destinations, block->target, (uint64_t)bank);
    bool leaves = block->flow == JUMP && block->loops_to == NOWHERE && led_to && led_to->function.end && !has_symbol(led_to);
    if ((leaves && !guest_ask_destination(self, block->target, bank)) || !(block->to = guest_destination(self, block->address, bank))) {
        lib_free(block);
        return NULL;
    }
    block->at_entry = has_symbol(block->to);
    block->whole_size = block->size;
    block->whole_count = block->count;
    return block;
}

CodeBlock *guest_decode(GuestEvents *self, uint64_t address, int64_t bank, uint32_t size)
{
    CodeBlock *first = decode_piece(self, address, bank, size);
    for (CodeBlock *piece = first; first && first->whole_size < size;) {
        piece = piece->next_piece = decode_piece(self, address + first->whole_size, bank, size - first->whole_size);
        if (!piece) {
            tracker_free_block(first);
            return NULL;
        }
        first->whole_size += piece->size;
        first->whole_count += piece->count;
    }
    return first;
}

bool guest_decode_instruction(GuestEvents *self, uint64_t pc, int64_t bank)
{
    CodeBlock *block = guest_decode(self, pc, bank, 0);
    return block && (tracker_keep(&self->tracker, block) || PyErr_NoMemory());
}

/* Returns the track of one of the recorder's threads, which is kept alive from now on. */
static Track *hold_track(GuestEvents *self, PyObject *thread)
{
    return !recorder_thread(self->recorder, thread) || PySet_Add(self->threads, thread) ? NULL : &((Thread *)thread)->track;
}

Stack *guest_stack(GuestEvents *self, PyObject *thread, Routine outermost)
{
    Track *track = hold_track(self, thread);
    Stack *stack = self->tracker.cpu.stacks;
    while (stack && (stack->track != track || stack->is_handler))
        stack = stack->next;
    if (!track || stack)
        return stack;
    return (stack = cpu_add_task(&self->tracker.cpu, track, outermost)) ? stack : (Stack *)PyErr_NoMemory();
}

bool guest_add_handler(GuestEvents *self, int64_t code)
{
    PyObject *thread = ASK(self, HANDLER_THREAD, "L", (long long)code);
    Track *track = thread ? hold_track(self, thread) : NULL;
    Py_XDECREF(thread);
    return track && (cpu_add_handler(&self->tracker.cpu, track, code) || PyErr_NoMemory());
}

static bool add_idle(GuestEvents *self)
{
    PyObject *answer = ASK(self, IDLE_THREAD, NULL), *thread;
    bool parsed = answer && PyArg_ParseTuple(answer, "OI", &thread, &self->tracker.idle_location);
    Track *track = parsed ? hold_track(self, thread) : NULL;
    Py_XDECREF(answer);
    if (!self->tracker.cpu.idle)
        self->tracker.cpu.idle = track;
    if (!self->recorder->core.idle)
        self->recorder->core.idle = track;
    return track;
}

bool guest_provide(GuestEvents *self, int need, const Destination *to)
{
    if (need == NEEDS_CALLEE)
        return guest_callee(self, to->address, to->bank);
    return need == NEEDS_IDLE ? add_idle(self) : guest_add_handler(self, (int64_t)self->tracker.pending->target);
}

bool guest_take_error(GuestEvents *self)
{
    PyObject *skipped = guest_failed(self, false);
    Py_XDECREF(skipped);
    return skipped;
}

PyObject *guest_failed(GuestEvents *self, bool bad_argument)
{
    if (!PyErr_ExceptionMatches(PyExc_Exception))
        return NULL;
    PyObject *error = take_exception();
    return ASK(self, FAILED, "NO", error, bad_argument ? Py_True : Py_False);
}

PyObject *guest_inactive(GuestEvents *self)
{
    return self->state == ENDED ? Py_NewRef(Py_None) : PyErr_Format(TraceError, "the CPU's __init__ has not run");
}
