/* What the reader does where it turns from one of a guest's threads, processes or CPUs to another. */
#include "binding/qemu/reader.h"

static Stack *task_of(GuestEvents *self, PyObject *args)
{
    PyObject *thread;
    unsigned location;
    if (!PyArg_ParseTuple(args, "OI", &thread, &location))
        return NULL;
    if (self->state != FOLLOWING || location >= self->tracker.cpu.tree->names.count)
        return (Stack *)PyErr_Format(TraceError, "a task needs a CPU that is set up, and a location");
    self->tracker.cpu.time = self->tracker.executed;
    return guest_stack(self, thread, (Routine){0, 0, location});
}

PyObject *guest_switch_core(GuestEvents *self, PyObject *args)
{
    Stack *task = task_of(self, args);
    if (task)
        cpu_switch_core(&self->tracker.cpu, task);
    return none_if(task);
}

PyObject *guest_fork(GuestEvents *self, PyObject *args)
{
    Stack *child = task_of(self, args);
    if (child)
        cpu_fork(&self->tracker.cpu, child);
    return none_if(child);
}

/* Returns how far each span has come, and takes that from bytes which it has returned earlier, or are empty. */
PyObject *guest_swap_spans(GuestEvents *self, PyObject *args)
{
    const char *given;
    Py_ssize_t size;
    int64_t old[MOST_SPANS], new;
    if (!PyArg_ParseTuple(args, "y#", &given, &size))
        return NULL;
    if (self->state == UNSET)
        return guest_inactive(self);
    CallTree *tree = self->tracker.cpu.tree;
    int64_t now = self->tracker.executed + tree->offset;
    for (uint32_t i = 0; i < tree->span_count; i++) {
        old[i] = tree->spans[i].begun == NEVER ? NEVER : now - tree->spans[i].begun;
        new = NEVER;
        if ((i + 1) * sizeof new <= (size_t)size)
            memcpy(&new, given + i * sizeof new, sizeof new);
        tree->spans[i].begun = new == NEVER ? NEVER : now - new;
    }
    return PyBytes_FromStringAndSize((const char *)old, tree->span_count * sizeof *old);
}
