/* Follows the CPU of PyBoy 2.8.1, which shows Python no single step.
 *
 * PyBoy is compiled by Cython, and calls its methods through a table that each object points to. One
 * emulator and its CPU are given copies, with a few methods replaced. The structs here have the
 * layout of its .pxd files, as far as they are needed.
 */
#include "binding/guest/guest.h"

typedef void Method(void);
typedef struct Board Board;

typedef struct {
    PyObject_HEAD
    Method **methods;
    int unused_flags[2], halted, more_flags[2], bail;
    uint8_t interrupt_state[6];
    int64_t cycles;
    int16_t registers[6];
    int hl, sp, pc;
    Board *board;
} Processor;

typedef struct {
    void *owner, *data;
    Py_ssize_t shape_and_strides[3 * 8];
} MemoryView;

typedef struct {
    PyObject_HEAD
    Method **methods;
    PyObject *name;
    MemoryView rom, ram;
    uint8_t type;
    int has_battery, has_clock;
    PyObject *clock;
    uint8_t memory_model;
    int ram_enabled, ram_banks, rom_banks, ram_initialized;
    uint16_t ram_bank, high_bank, low_bank;
    int unused_flags[3];
} Cartridge;

struct Board {
    PyObject_HEAD
    Method **methods;
    PyObject *before_processor[4];
    Processor *processor;
    PyObject *before_cartridge[3];
    Cartridge *cartridge;
    PyObject *super_game_boy[2];
    int super_game_boy_flags[3], boot_rom_enabled;
    char serial[1024];
    uint16_t serial_count;
    int dma_flags[2];
    uint8_t dma_state[2];
    int64_t dma_start;
    PyObject *hdma;
    uint8_t keys[2], work_bank, undocumented[4];
    int double_speed, color, color_mode;
    PyObject *breakpoints;
    int breakpoint_flags[2];
    int64_t breakpoint_waiting;
};

typedef struct {
    PyObject_HEAD
    Method **methods;
    Board *board;
    PyObject *plugins;
    uint64_t frame_count;
} Emulator;

/* Places in the tables of methods. */
enum { RUN_FRAME = 0, EMULATOR_METHODS = 18 };
enum { EXECUTE = 3, RUN_CYCLES = 4, LOAD_STATE = 6, PROCESSOR_METHODS = 8 };
enum { READ_BYTE = 8 };

typedef int RunFrame(Emulator *, int render, int sound);
typedef uint8_t Execute(Processor *);
typedef int RunCycles(Processor *, int64_t cycles);
typedef int LoadState(Processor *, PyObject *file, int version);
typedef uint8_t ReadByte(Board *, uint16_t address);

#define BREAKPOINT 0xDB /* What PyBoy's hooks put in place of an opcode. */
#define INTERRUPT_CYCLES 20

typedef struct {
    PyObject_HEAD
    GuestEvents *guest;
    Emulator *emulator;
    PyObject *on_frame, *on_load;
    PyObject *error; /* Raised when the frame is over, as the CPU's methods cannot raise. */
    bool in_frame;   /* Only then is the GIL held. */
    /* The clock reads `half_ticks` / 2 at `since` cycles, and a cycle from then on is `weight` half ticks. */
    int64_t since, half_ticks;
    int weight, slow_weight;
    Method **own_emulator_methods, **own_processor_methods;
    Method *emulator_methods[EMULATOR_METHODS], *processor_methods[PROCESSOR_METHODS];
} PyBoyTap;

#define TAP_OF(object, table) ((PyBoyTap *)((char *)(object)->methods - offsetof(PyBoyTap, table)))

/* Only memory that can be switched has a bank. */
HOT int64_t bank_at(const Board *board, uint32_t pc)
{
    const Cartridge *cartridge = board->cartridge;
    if (pc < 0x4000)
        return cartridge->low_bank ? cartridge->low_bank : NO_BANK;
    if (pc < 0x8000)
        return cartridge->rom_banks > 2 ? cartridge->high_bank : NO_BANK;
    if (pc >> 13 == 0xA000 >> 13)
        return cartridge->ram_bank;
    return pc >> 12 == 0xD && board->color_mode ? GREATER(board->work_bank & 7, 1) : NO_BANK;
}

static void check(PyBoyTap *self, bool good)
{
    if (!good && !guest_take_error(self->guest))
        Py_XSETREF(self->error, take_exception());
}

HOT int64_t ticks_at(const PyBoyTap *self, int64_t cycles)
{
    return (self->half_ticks + (cycles - self->since) * self->weight) / 2;
}

HOT int weight_now(const PyBoyTap *self)
{
    return self->emulator->board->double_speed ? self->slow_weight / 2 : self->slow_weight;
}

/* Makes the clock read `ticks` at `cycles`, and go on at the CPU's present speed. */
static void set_clock(PyBoyTap *self, int64_t cycles, int64_t ticks)
{
    self->since = cycles;
    self->half_ticks = 2 * ticks;
    self->weight = weight_now(self);
}

HOT Moment moment_at(PyBoyTap *self, int64_t cycles)
{
    Moment moment = {self->guest->tracker.cpu.time, true};
    if (unlikely(!guest_moment_at(self->guest, ticks_at(self, cycles), &moment)))
        check(self, false);
    return moment;
}

static bool land(GuestEvents *guest, const Processor *processor, Moment moment)
{
    uint32_t pc = (uint32_t)processor->pc;
    const Destination *to = guest_destination(guest, pc, bank_at(processor->board, pc));
    if (to)
        cpu_land(guest_at(guest, moment), to, processor->sp);
    guest->tracker.expected = pc;
    return to;
}

static bool enter_handler(GuestEvents *guest, const Processor *processor, int64_t sp, Moment moment)
{
    FlowTracker *tracker = &guest->tracker;
    uint32_t vector = (uint32_t)processor->pc;
    if (!cpu_free_handler(&tracker->cpu, vector) && !guest_add_handler(guest, vector))
        return false;
    const Destination *to = guest_callee(guest, vector, bank_at(processor->board, vector));
    Stack *handler = to ? cpu_free_handler(&tracker->cpu, vector) : NULL;
    if (handler)
        cpu_interrupt(guest_at(guest, moment), handler, callee_of(to), sp);
    tracker->expected = vector;
    return to;
}

static bool stay_halted(GuestEvents *guest, Moment moment)
{
    FlowTracker *tracker = &guest->tracker;
    if (!tracker->cpu.idle && !guest_provide(guest, NEEDS_IDLE, NULL))
        return false;
    cpu_halt(guest_at(guest, moment), tracker->idle_location);
    return true;
}

/* Asked for no cycles, PyBoy's own method does all that comes before its loop. This is the loop. */
static int run_cycles(Processor *processor, int64_t cycles)
{
    PyBoyTap *self = TAP_OF(processor, processor_methods);
    GuestEvents *guest = self->guest;
    if (unlikely(self->weight != weight_now(self)))
        set_clock(self, processor->cycles, ticks_at(self, processor->cycles));
    RunCycles *own = (RunCycles *)self->own_processor_methods[RUN_CYCLES];
    if (!self->in_frame || self->error || guest->state != FOLLOWING)
        return own(processor, cycles);
    Execute *execute = (Execute *)self->own_processor_methods[EXECUTE];
    Board *board = processor->board;
    ReadByte *read_byte = (ReadByte *)board->methods[READ_BYTE];
    int64_t start = processor->cycles, sp = processor->sp;
    bool was_halted = processor->halted;
    bool boots = board->boot_rom_enabled; /* The game is idle until it starts. */
    if (!boots && guest->tracker.expected == NOWHERE)
        check(self, land(guest, processor, moment_at(self, start)));
    own(processor, 0);
    if (!boots && processor->cycles == start + INTERRUPT_CYCLES)
        check(self, enter_handler(guest, processor, sp, moment_at(self, start)));
    else if (!boots && was_halted)
        guest->tracker.expected = (uint64_t)processor->pc;
    if ((boots || processor->halted) && !guest->tracker.cpu.halted)
        check(self, stay_halted(guest, moment_at(self, start)));
    if (processor->halted) {
        processor->cycles += cycles;
        return 0;
    }
    while (processor->cycles < start + cycles) {
        uint32_t pc = (uint32_t)processor->pc;
        uint8_t opcode = read_byte(board, (uint16_t)pc);
        if (likely(opcode != BREAKPOINT && !board->boot_rom_enabled)
            && unlikely(!guest_begin(guest, pc, bank_at(board, pc), processor->sp, opcode,
                                     moment_at(self, processor->cycles))))
            check(self, false);
        int64_t before = processor->cycles;
        execute(processor);
        if (processor->bail)
            break;
        /* An illegal opcode locks the CPU. PyBoy gives it no time, and so would never end the frame. */
        if (unlikely(processor->cycles == before) && (uint32_t)processor->pc == pc)
            processor->cycles = start + cycles;
    }
    uint32_t pc = (uint32_t)processor->pc;
    check(self, guest_finish(guest, pc, bank_at(board, pc), processor->sp, moment_at(self, processor->cycles)));
    return 0;
}

static int run_frame(Emulator *emulator, int render, int sound)
{
    PyGILState_STATE gil = PyGILState_Ensure();
    PyBoyTap *self = (PyBoyTap *)Py_NewRef(TAP_OF(emulator, emulator_methods));
    uint64_t frames = emulator->frame_count;
    bool was_in_frame = self->in_frame;
    self->in_frame = true;
    int running = ((RunFrame *)self->own_emulator_methods[RUN_FRAME])(emulator, render, sound);
    self->in_frame = was_in_frame;
    if (self->error)
        PyErr_SetObject((PyObject *)Py_TYPE(self->error), self->error);
    Py_CLEAR(self->error);
    if (!PyErr_Occurred() && emulator->frame_count != frames && self->guest->state == FOLLOWING)
        Py_XDECREF(PyObject_CallNoArgs(self->on_frame));
    running = PyErr_Occurred() ? -1 : running;
    Py_DECREF(self);
    PyGILState_Release(gil);
    return running;
}

static int load_state(Processor *processor, PyObject *file, int version)
{
    PyBoyTap *self = (PyBoyTap *)Py_NewRef(TAP_OF(processor, processor_methods));
    long long before = ticks_at(self, processor->cycles);
    int status = ((LoadState *)self->own_processor_methods[LOAD_STATE])(processor, file, version);
    set_clock(self, processor->cycles, processor->cycles);
    PyObject *result = status < 0 ? NULL : PyObject_CallFunction(self->on_load, "LL", before, (long long)processor->cycles);
    Py_XDECREF(result);
    Py_DECREF(self);
    return result ? status : -1;
}

static bool is_a(const void *object, const char *name, size_t size)
{
    const PyTypeObject *type = object ? Py_TYPE((PyObject *)object) : NULL;
    while (type && strcmp(type->tp_name, name))
        type = type->tp_base;
    return type && (!size || (size_t)type->tp_basicsize == size);
}

static PyObject *tap_new(PyTypeObject *type, PyObject *args, PyObject *kwargs)
{
    PyObject *guest, *on_frame, *on_load;
    Emulator *emulator;
    int is_fast;
    if (!PyArg_ParseTuple(args, "O!OOOp", &GuestEventsType, &guest, &emulator, &on_frame, &on_load, &is_fast))
        return NULL;
    if (!is_a(emulator, "pyboy.pyboy.PyBoy", 0) || !is_a(emulator->board, "pyboy.core.mb.Motherboard", sizeof(Board))
        || !is_a(emulator->board->processor, "pyboy.core.cpu.CPU", sizeof(Processor))
        || !is_a(emulator->board->cartridge, "pyboy.core.cartridge.base_mbc.BaseMBC", sizeof(Cartridge)))
        return PyErr_Format(PyExc_TypeError, "this is no compiled PyBoy of a layout that is known");
    if (emulator->methods[RUN_FRAME] == (Method *)run_frame)
        return PyErr_Format(TraceError, "this PyBoy is attached already");
    PyBoyTap *self = (PyBoyTap *)type->tp_alloc(type, 0);
    if (!self)
        return NULL;
    Processor *processor = emulator->board->processor;
    self->guest = (GuestEvents *)Py_NewRef(guest);
    self->emulator = (Emulator *)Py_NewRef(emulator);
    self->slow_weight = is_fast ? 4 : 2;
    set_clock(self, processor->cycles, processor->cycles);
    self->on_frame = Py_NewRef(on_frame);
    self->on_load = Py_NewRef(on_load);
    memcpy(self->emulator_methods, self->own_emulator_methods = emulator->methods, sizeof self->emulator_methods);
    memcpy(self->processor_methods, self->own_processor_methods = processor->methods, sizeof self->processor_methods);
    self->emulator_methods[RUN_FRAME] = (Method *)run_frame;
    self->processor_methods[RUN_CYCLES] = (Method *)run_cycles;
    self->processor_methods[LOAD_STATE] = (Method *)load_state;
    emulator->methods = self->emulator_methods;
    processor->methods = self->processor_methods;
    return Py_NewRef(self); /* The emulator's, until `remove`. */
}

static PyObject *tap_remove(PyBoyTap *self, PyObject *unused)
{
    if (self->emulator->methods == self->emulator_methods) {
        self->emulator->methods = self->own_emulator_methods;
        self->emulator->board->processor->methods = self->own_processor_methods;
        Py_DECREF(self);
    }
    Py_RETURN_NONE;
}

static PyObject *tap_ticks(PyBoyTap *self, PyObject *unused)
{
    return PyLong_FromLongLong(ticks_at(self, self->emulator->board->processor->cycles));
}

static void tap_dealloc(PyBoyTap *self)
{
    Py_DECREF(self->guest);
    Py_DECREF(self->emulator);
    Py_DECREF(self->on_frame);
    Py_DECREF(self->on_load);
    Py_TYPE(self)->tp_free(self);
}

PyTypeObject PyBoyTapType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tracer.engine.native.PyBoyTap",
    .tp_basicsize = sizeof(PyBoyTap),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_doc = "PyBoyTap(guest, pyboy, on_frame, on_load, ticks_at_double_speed, /)\n--\n\n",
    .tp_new = tap_new,
    .tp_dealloc = (destructor)tap_dealloc,
    .tp_methods = (PyMethodDef[]){{"remove", METHOD(tap_remove), METH_NOARGS}, {"ticks", METHOD(tap_ticks), METH_NOARGS}, {0}},
};
