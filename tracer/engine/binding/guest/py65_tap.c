/* Stands in for a py65 CPU's `extracycles`, which its step looks up before every instruction. */
#include "binding/guest/guest.h"

typedef struct {
    PyObject_HEAD
    GuestEvents *guest;
    PyObject *mpu, *table;
    uint64_t address_mask;
    int64_t cycles;       /* They were last read as this. */
    unsigned long runner; /* This OS thread runs the CPU. */
} Py65Tap;

static PyObject *PC, *SP, *CYCLES;

HOT bool read_register(Py65Tap *self, PyObject *name, int64_t *value)
{
    PyObject *object = PyObject_GetAttr(self->mpu, name);
    bool good = object && stack_pointer_of(object, value);
    Py_XDECREF(object);
    return good;
}

NOINLINE bool begin_slow(Py65Tap *self, uint64_t pc, uint32_t opcode)
{
    int64_t sp, bank;
    Moment moment;
    self->runner = PyThread_get_thread_ident();
    return read_register(self, SP, &sp) && read_register(self, CYCLES, &self->cycles)
           && guest_bank(self->guest, pc, &bank) && guest_moment_at(self->guest, self->cycles, &moment)
           && guest_begin(self->guest, pc, bank, sp, opcode, moment);
}

/* Returns the block at `pc`, if going there changes no frame and moves no stack pointer that matters. */
HOT CodeBlock *plain_successor(const GuestEvents *guest, uint64_t pc, uint32_t opcode)
{
    const FlowTracker *tracker = &guest->tracker;
    if (!tracker->pending || !keeps_frame(tracker->pending, pc) || guest->bank_of || !cpu_is_running(&tracker->cpu))
        return NULL;
    CodeBlock *block = table_get(&tracker->blocks, pc, (uint64_t)tracker_bank(tracker, pc));
    return block && block->opcode == opcode && (block->flow == NEXT || block->conditional) ? block : NULL;
}

/* Reading a register costs more than all else here, so it reads no more than it needs. */
HOT bool begin(Py65Tap *self, uint32_t opcode)
{
    GuestEvents *guest = self->guest;
    FlowTracker *tracker = &guest->tracker;
    Moment moment;
    int64_t pc;
    if (!read_register(self, PC, &pc)
        || (tracker->sites && !(read_register(self, CYCLES, &self->cycles) && guest_moment_at(guest, self->cycles, &moment))))
        return false;
    CodeBlock *block = plain_successor(guest, pc = (pc - 1) & self->address_mask, opcode);
    if (!block)
        return begin_slow(self, pc, opcode);
    if (tracker->sites) {
        guest_at(guest, moment);
        tracker_pass(tracker);
    }
    tracker_begin_instruction(tracker, block, tracker->last_sp);
    return true;
}

static PyObject *tap_subscript(Py65Tap *self, PyObject *key)
{
    int64_t opcode;
    if (unlikely(!small_int(key, &opcode) || self->guest->state != FOLLOWING))
        return PyObject_GetItem(self->table, key);
    if (unlikely(!begin(self, (uint32_t)opcode)) && !guest_take_error(self->guest))
        return NULL;
    if (likely(PyList_CheckExact(self->table) && (uint64_t)opcode < (uint64_t)PyList_GET_SIZE(self->table)))
        return Py_NewRef(PyList_GET_ITEM(self->table, opcode));
    return PyObject_GetItem(self->table, key);
}

static PyObject *tap_settle(Py65Tap *self, PyObject *args)
{
    GuestEvents *guest = self->guest;
    long long more = 0;
    int64_t pc, sp, cycles, bank;
    Moment moment;
    if (!PyArg_ParseTuple(args, "|L", &more))
        return NULL;
    if (guest->state != FOLLOWING || self->runner != PyThread_get_thread_ident())
        Py_RETURN_NONE;
    if (!read_register(self, CYCLES, &cycles) || !read_register(self, PC, &pc) || !read_register(self, SP, &sp))
        return guest_failed(guest, false);
    const CodeBlock *block = guest->tracker.pending;
    if (!block || (cycles += more) == self->cycles || is_after_first_byte(block, pc &= self->address_mask))
        Py_RETURN_NONE; /* The instruction is under way. */
    bool good = guest_bank(guest, pc, &bank) && guest_moment_at(guest, cycles, &moment)
                && guest_finish(guest, pc, bank, sp, moment);
    return good ? Py_NewRef(Py_None) : guest_failed(guest, false);
}

static Py_ssize_t tap_length(Py65Tap *self)
{
    return PyObject_Length(self->table);
}

static int tap_assign(Py65Tap *self, PyObject *key, PyObject *value)
{
    return value ? PyObject_SetItem(self->table, key, value) : PyObject_DelItem(self->table, key);
}

static PyObject *tap_iter(Py65Tap *self)
{
    return PyObject_GetIter(self->table);
}

static PyObject *tap_new(PyTypeObject *type, PyObject *args, PyObject *kwargs)
{
    PyObject *guest, *mpu, *table;
    unsigned long long address_mask;
    if (!PyArg_ParseTuple(args, "O!OOK", &GuestEventsType, &guest, &mpu, &table, &address_mask)
        || !(PC || (PC = PyUnicode_InternFromString("pc"))) || !(SP || (SP = PyUnicode_InternFromString("sp")))
        || !(CYCLES || (CYCLES = PyUnicode_InternFromString("processorCycles"))))
        return NULL;
    Py65Tap *self = (Py65Tap *)type->tp_alloc(type, 0);
    if (self) {
        self->guest = (GuestEvents *)Py_NewRef(guest);
        self->mpu = Py_NewRef(mpu);
        self->table = Py_NewRef(table);
        self->address_mask = address_mask;
    }
    return (PyObject *)self;
}

static int tap_traverse(Py65Tap *self, visitproc visit, void *arg)
{
    Py_VISIT(self->guest);
    Py_VISIT(self->mpu);
    Py_VISIT(self->table);
    return 0;
}

static void tap_dealloc(Py65Tap *self)
{
    PyObject_GC_UnTrack(self);
    Py_DECREF(self->guest);
    Py_DECREF(self->mpu);
    Py_DECREF(self->table);
    Py_TYPE(self)->tp_free(self);
}

PyTypeObject Py65TapType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tracer.engine.native.Py65Tap",
    .tp_basicsize = sizeof(Py65Tap),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_doc = "Py65Tap(guest, mpu, table, address_mask, /)\n--\n\n",
    .tp_new = tap_new,
    .tp_traverse = (traverseproc)tap_traverse,
    .tp_dealloc = (destructor)tap_dealloc,
    .tp_iter = (getiterfunc)tap_iter,
    .tp_as_mapping = &(PyMappingMethods){(lenfunc)tap_length, (binaryfunc)tap_subscript, (objobjargproc)tap_assign},
    .tp_methods = (PyMethodDef[]){
        {"settle", METHOD(tap_settle), METH_VARARGS, "settle($self, more=0, /)\n--\n\n"},
        {0},
    },
};
