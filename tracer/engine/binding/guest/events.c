/* The type GuestEvents, and the events that an emulator reports by itself. */
#include "binding/guest/guest.h"

/* Follows what the guest has run since its adapter last looked. */
static bool catch_up(GuestEvents *self)
{
    PyObject *settle = Py_XNewRef(self->settle), *result = settle ? PyObject_CallNoArgs(settle) : NULL;
    Py_XDECREF(settle);
    Py_XDECREF(result);
    return (result || !settle) && guest_drain(self);
}

static void count_sites(GuestEvents *self)
{
    tracker_count_sites(&self->tracker);
    if (self->reader)
        rings_count_runs(self->reader, &self->tracker);
}

/* Parses an event's arguments. Returns false if that is all there is to do, with the event's `result`. */
HOT bool start_event(GuestEvents *self, const char *name, const char *const *names, int required, int most,
                     PyObject *const *args, Py_ssize_t count, PyObject *keywords, PyObject **values,
                     PyObject **result)
{
    *result = NULL;
    if (likely(!keywords && required <= count && count <= most))
        for (int i = 0; i < most; i++)
            values[i] = i < required || (i < count && args[i] != Py_None) ? args[i] : NULL;
    else if (!parse_slow(name, names, required, args, count, keywords, values))
        return false;
    if (unlikely(self->state != FOLLOWING))
        *result = guest_inactive(self);
    else if (unlikely(self->settle) && !catch_up(self))
        *result = guest_failed(self, false);
    else
        return true;
    return false;
}

/* Defines an event, whose body has the arguments in `values`. An absent one is NULL. */
#define EVENT(name, required, ...) \
    HOT PyObject *take_##name(GuestEvents *self, PyObject **values); \
    static PyObject *event_##name(GuestEvents *self, FAST_ARGUMENTS) \
    { \
        static const char *const names[] = {__VA_ARGS__, NULL}; \
        enum { MOST = sizeof names / sizeof *names - 1 }; \
        PyObject *values[MOST], *result; \
        bool goes_on = start_event(self, #name, names, required, MOST, args, count, keywords, values, &result); \
        return goes_on ? take_##name(self, values) : result; \
    } \
    HOT PyObject *take_##name(GuestEvents *self, PyObject **values)

HOT bool optional_address(PyObject *object, uint64_t *address)
{
    *address = NOWHERE;
    return !object || address_of(object, address);
}

HOT bool target_of(GuestEvents *self, PyObject *object, uint64_t *address)
{
    bool good = address_of(object, address);
    *address &= self->address_mask;
    return good;
}

/* A count of instructions takes up a later time, which is how a halted guest's clock is moved on. */
HOT bool moment_of(GuestEvents *self, PyObject *now, Moment *moment)
{
    if (!guest_moment(self, now, moment))
        return false;
    if (self->tracker.counts_time)
        self->tracker.executed = GREATER(self->tracker.executed, moment->time);
    return true;
}

/* The pending instruction will not be the next to run. Of a block, the rest may still do so. */
HOT Cpu *divert(GuestEvents *self, Moment moment, uint64_t target)
{
    if (!self->hook)
        self->tracker.pending = NULL;
    self->tracker.expected = target;
    return guest_at(self, moment);
}

EVENT(call, 2, "target", "sp", "now", "pc", "return_to")
{
    uint64_t target, pc, return_to;
    int64_t sp, bank;
    Moment moment;
    if (!target_of(self, values[0], &target) || !guest_bank(self, target, &bank)
        || !stack_pointer_of(values[1], &sp) || !optional_address(values[3], &pc)
        || !optional_address(values[4], &return_to) || !moment_of(self, values[2], &moment))
        return guest_failed(self, true);
    const Destination *to = guest_callee(self, target, bank);
    if (!to)
        return guest_failed(self, false);
    cpu_call(divert(self, moment, target), to, sp, pc, return_to, values[4]);
    Py_RETURN_NONE;
}

typedef void Transfer(Cpu *, const Destination *, int64_t sp);

HOT PyObject *transfer(GuestEvents *self, PyObject **values, Transfer *follow)
{
    uint64_t target;
    int64_t sp, bank;
    Moment moment;
    if (!target_of(self, values[0], &target) || !stack_pointer_of(values[1], &sp)
        || !moment_of(self, values[2], &moment))
        return guest_failed(self, true);
    if (follow == cpu_return && !self->tracker.has_symbols && likely(cpu_ret(divert(self, moment, target), target, sp)))
        Py_RETURN_NONE;
    const Destination *to = guest_bank(self, target, &bank) ? guest_destination(self, target, bank) : NULL;
    if (!to)
        return guest_failed(self, false);
    follow(divert(self, moment, target), to, sp);
    Py_RETURN_NONE;
}

EVENT(ret, 2, "target", "sp", "now")
{
    return transfer(self, values, cpu_return);
}

EVENT(jump, 2, "target", "sp", "now")
{
    return transfer(self, values, cpu_jump);
}

EVENT(_land, 2, "target", "sp", "now")
{
    return transfer(self, values, cpu_land);
}

EVENT(_call_from_host, 4, "target", "sp", "return_to", "nested", "now")
{
    uint64_t target, return_to;
    int64_t sp, bank;
    Moment moment;
    const Destination *to;
    if (!target_of(self, values[0], &target) || !guest_bank(self, target, &bank)
        || !stack_pointer_of(values[1], &sp) || !optional_address(values[2] == Py_None ? NULL : values[2], &return_to)
        || !moment_of(self, values[4], &moment) || !(to = guest_callee(self, target, bank)))
        return guest_failed(self, false);
    cpu_call_from_host(divert(self, moment, target), to, sp, return_to, values[3] == Py_True);
    Py_RETURN_NONE;
}

EVENT(interrupt, 2, "code", "handler", "now", "sp")
{
    uint64_t handler;
    int64_t code = PyLong_AsLongLong(values[0]), sp = self->read ? self->tracker.last_sp : NO_SP, bank;
    Moment moment;
    if (PyErr_Occurred() || !target_of(self, values[1], &handler) || !guest_bank(self, handler, &bank)
        || (values[3] && !stack_pointer_of(values[3], &sp)) || !moment_of(self, values[2], &moment))
        return guest_failed(self, true);
    for (const Destination *to; (to = guest_callee(self, handler, bank));) {
        Stack *stack = cpu_free_handler(&self->tracker.cpu, code);
        if (stack) {
            cpu_interrupt(divert(self, moment, handler), stack, callee_of(to), sp);
            Py_RETURN_NONE;
        }
        if (!guest_add_handler(self, code))
            break;
    }
    return guest_failed(self, false);
}

#define TIMED_EVENT(name, action) \
    EVENT(name, 0, "now") \
    { \
        Moment moment; \
        if (!moment_of(self, values[0], &moment)) \
            return guest_failed(self, true); \
        action(guest_at(self, moment)); \
        Py_RETURN_NONE; \
    }

TIMED_EVENT(end_interrupt, cpu_end_interrupt)
TIMED_EVENT(resume, cpu_running)

EVENT(halt, 0, "now")
{
    Moment moment;
    if (!moment_of(self, values[0], &moment))
        return guest_failed(self, true);
    if (!self->tracker.cpu.idle && !guest_provide(self, NEEDS_IDLE, NULL))
        return guest_failed(self, false);
    cpu_halt(guest_at(self, moment), self->tracker.idle_location);
    Py_RETURN_NONE;
}

EVENT(_switch, 2, "thread", "location", "now")
{
    Moment moment;
    uint32_t location = (uint32_t)PyLong_AsUnsignedLong(values[1]);
    if (PyErr_Occurred() || !moment_of(self, values[2], &moment))
        return guest_failed(self, true);
    Stack *task = guest_stack(self, values[0], (Routine){0, 0, location});
    if (!task)
        return guest_failed(self, false);
    cpu_switch_task(guest_at(self, moment), task);
    Py_RETURN_NONE;
}

EVENT(_unwind, 1, "depth", "now")
{
    Moment moment;
    int64_t depth = PyLong_AsLongLong(values[0]);
    if (PyErr_Occurred() || !moment_of(self, values[1], &moment))
        return guest_failed(self, true);
    cpu_unwind(guest_at(self, moment), depth);
    Py_RETURN_NONE;
}

EVENT(_close_all, 1, "for_good", "now")
{
    Moment moment;
    bool for_good = values[0] == Py_True;
    if (!moment_of(self, values[1], &moment))
        return guest_failed(self, true);
    count_sites(self);
    cpu_close_all(divert(self, moment, NOWHERE), for_good);
    self->tracker.last_sp = NO_SP;
    if (for_good)
        self->state = ENDED;
    Py_RETURN_NONE;
}

static PyObject *guest_map_bank(GuestEvents *self, FAST_ARGUMENTS)
{
    static const char *const names[] = {"start", "end", "bank", NULL};
    PyObject *values[3];
    uint64_t start, end;
    if (unlikely(keywords || count != 3)) {
        if (!parse_slow("map_bank", names, 3, args, count, keywords, values))
            return NULL;
        args = values;
    }
    if (self->state != FOLLOWING)
        return guest_inactive(self);
    int64_t bank = args[2] == Py_None ? NO_BANK : PyLong_AsLongLong(args[2]);
    if (PyErr_Occurred() || !address_of(args[0], &start) || !address_of(args[1], &end))
        return guest_failed(self, true);
    if (self->hook && !self->tracker.bank_ranges)
        block_hook_forget(self->hook);
    if (start < end && tracker_map_bank(&self->tracker, start, end, bank))
        Py_RETURN_NONE;
    PyErr_Format(PyExc_ValueError, "map_bank needs start below end, and at most %d ranges", MOST_BANK_RANGES);
    return guest_failed(self, true);
}

static PyObject *guest_count_executed(GuestEvents *self, PyObject *unused)
{
    if (self->state == FOLLOWING && !catch_up(self))
        return NULL;
    if (self->state != UNSET)
        count_sites(self);
    return PyLong_FromLongLong(self->tracker.executed);
}

static PyObject *optional(PyObject *callable)
{
    return callable == Py_None ? NULL : Py_NewRef(callable);
}

static PyObject *guest_set_up(GuestEvents *self, PyObject *args)
{
    PyObject *recorder, *resolver, *thread, *bank_of, *read;
    unsigned long long start, end, mode_bit;
    unsigned sp_bits, location, pushed, opcode_size;
    int decoded, sites;
    if (!PyArg_ParseTuple(args, "O!O!O(IKK)IOOppIKI", &RecorderType, &recorder, &PyTuple_Type, &resolver, &thread, &location, &start,
                          &end, &sp_bits, &bank_of, &read, &decoded, &sites, &pushed, &mode_bit, &opcode_size)
        || !recorder_is_ready((RecorderObject *)recorder))
        return NULL;
    if (self->tracker.cpu.tree || PyTuple_GET_SIZE(resolver) != RESOLVER_METHODS)
        return PyErr_Format(TraceError, "a CPU is set up only once, and with a resolver");
    if (!(self->threads = PySet_New(NULL)))
        return NULL;
    self->recorder = (RecorderObject *)Py_NewRef(recorder);
    self->resolver = Py_NewRef(resolver);
    self->bank_of = optional(bank_of);
    self->read = optional(read);
    self->address_mask = ~mode_bit;
    self->opcode_size = LESSER(opcode_size, 4);
    FlowTracker *tracker = &self->tracker;
    tracker_open(tracker, &self->recorder->core.tree, (int)sp_bits);
    tracker->cpu.pushed = pushed;
    tracker->cpu.decoded = decoded;
    tracker->sites = sites;
    if (!guest_stack(self, thread, (Routine){start, end, location}))
        return NULL;
    self->state = FOLLOWING;
    Py_RETURN_NONE;
}

static PyObject *guest_settle_by(GuestEvents *self, PyObject *settle)
{
    Py_XSETREF(self->settle, optional(settle));
    Py_RETURN_NONE;
}

static PyObject *guest_position(GuestEvents *self, void *unused)
{
    const FlowTracker *tracker = &self->tracker;
    const Cpu *cpu = &tracker->cpu;
    return Py_BuildValue("IINN", cpu->interrupts, cpu->stack ? cpu->stack->depth : 0, PyBool_FromLong(cpu->halted),
                         PyBool_FromLong(tracker->handled_until == tracker->executed));
}

static PyObject *guest_executed(GuestEvents *self, void *unused)
{
    return PyLong_FromLongLong(self->tracker.executed);
}

static PyObject *guest_init_subclass(PyTypeObject *subclass, PyObject *unused)
{
    return copy_methods(subclass, &GuestEventsType);
}

static int guest_traverse(GuestEvents *self, visitproc visit, void *arg)
{
    Py_VISIT(self->recorder);
    Py_VISIT(self->resolver);
    Py_VISIT(self->threads);
    Py_VISIT(self->bank_of);
    Py_VISIT(self->read);
    Py_VISIT(self->settle);
    return self->hook ? block_hook_traverse(self->hook, visit, arg) : 0;
}

static int guest_clear(GuestEvents *self)
{
    self->state = UNSET;
    Py_CLEAR(self->recorder);
    Py_CLEAR(self->resolver);
    Py_CLEAR(self->threads);
    Py_CLEAR(self->bank_of);
    Py_CLEAR(self->read);
    Py_CLEAR(self->settle);
    if (self->hook)
        block_hook_clear(self->hook);
    return 0;
}

static void guest_dealloc(GuestEvents *self)
{
    PyObject_GC_UnTrack(self);
    guest_clear(self);
    tracker_close(&self->tracker);
    lib_free(self->hook);
    rings_free(self->reader);
    Py_TYPE(self)->tp_free(self);
}

#define FAST_EVENT(name, parameters, doc) {#name, METHOD(event_##name), FAST, #name "($self, " parameters ")\n--\n\n" doc}

PyTypeObject GuestEventsType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tracer.engine.native.GuestEvents",
    .tp_basicsize = sizeof(GuestEvents),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .tp_new = PyType_GenericNew,
    .tp_traverse = (traverseproc)guest_traverse,
    .tp_clear = (inquiry)guest_clear,
    .tp_dealloc = (destructor)guest_dealloc,
    .tp_methods = (PyMethodDef[]){
        {"step", METHOD(guest_step), FAST,
         "step($self, pc, sp, now=None)\n--\n\nGives the registers. Call it before the first instruction, and after each."},
        {"map_bank", METHOD(guest_map_bank), FAST,
         "map_bank($self, start, end, bank)\n--\n\nFrom now on, `bank` is mapped from `start` to before `end`."},
        FAST_EVENT(call, "target, sp, now=None, pc=None, return_to=None",
                   "Reports a call at `pc`. `sp` is from before the return address is pushed."),
        FAST_EVENT(ret, "target, sp, now=None", "Reports a return. `sp` is from after the address is popped."),
        FAST_EVENT(jump, "target, sp, now=None", "Reports a jump, which may be a tail call or a longjmp."),
        FAST_EVENT(interrupt, "code, handler, now=None, sp=None", "Enters a handler, on the thread of its code."),
        FAST_EVENT(end_interrupt, "now=None", "Returns from the innermost handler."),
        FAST_EVENT(halt, "now=None", "Time from here is idle, until `resume` or any other event."),
        FAST_EVENT(resume, "now=None", "Ends a halt."),
        FAST_EVENT(_land, "target, sp, now=None", ""),
        FAST_EVENT(_call_from_host, "target, sp, return_to, nested, now=None", ""),
        FAST_EVENT(_switch, "thread, location, now=None", ""),
        FAST_EVENT(_unwind, "depth, now=None", ""),
        FAST_EVENT(_close_all, "for_good, now=None", ""),
        {"_set_up", METHOD(guest_set_up), METH_VARARGS},
        {"_settle_by", METHOD(guest_settle_by), METH_O},
        {"_count_executed", METHOD(guest_count_executed), METH_NOARGS},
        {"_block_hook", METHOD(guest_block_hook), METH_VARARGS},
        {"_enter", METHOD(guest_enter), METH_VARARGS},
        {"_set_alarm", METHOD(guest_set_alarm), METH_VARARGS},
        {"_stop", METHOD(guest_stop), METH_VARARGS},
        {"_open_rings", METHOD(guest_open_rings), METH_O},
        {"_learn_block", METHOD(guest_learn_block), METH_VARARGS},
        {"_mark_handler", METHOD(guest_mark_handler), METH_O},
        {"_follow_ring", METHOD(guest_follow_ring), METH_VARARGS},
        {"_count_block", METHOD(guest_count_block), METH_O},
        {"_block_ending", METHOD(guest_block_ending), METH_VARARGS},
        {"_flatten", METHOD(guest_flatten), METH_O},
        {"_switch_core", METHOD(guest_switch_core), METH_VARARGS},
        {"_fork", METHOD(guest_fork), METH_VARARGS},
        {"_swap_spans", METHOD(guest_swap_spans), METH_VARARGS},
        {"__init_subclass__", METHOD(guest_init_subclass), METH_NOARGS | METH_CLASS},
        {0},
    },
    .tp_getset = (PyGetSetDef[]){{"_position", (getter)guest_position}, {"_executed", (getter)guest_executed}, {0}},
};
