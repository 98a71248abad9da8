/* The base of CycleRing: the test that it makes at every guest instruction. */
#include "binding/methods.h"

typedef struct {
    PyObject_HEAD
    long long last, next;
} CycleTimer;

extern PyTypeObject CycleTimerType;

NOINLINE PyObject *take_due_samples(CycleTimer *self, PyObject *cycle)
{
    static PyObject *name; /* A new string for each call would fill Python's cache of attributes. */
    if (!name && !(name = PyUnicode_InternFromString("_take_due_samples")))
        return NULL;
    return PyObject_CallMethodOneArg((PyObject *)self, name, cycle);
}

static PyObject *timer_advance(CycleTimer *self, PyObject *cycle)
{
    int64_t now;
    if (unlikely(!plain_int(cycle, &now) || now < self->last || now >= self->next))
        return take_due_samples(self, cycle);
    self->last = now;
    Py_RETURN_NONE;
}

static PyObject *timer_init_subclass(PyTypeObject *subclass, PyObject *unused)
{
    return copy_methods(subclass, &CycleTimerType);
}

PyTypeObject CycleTimerType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tracer.engine.native.CycleTimer",
    .tp_basicsize = sizeof(CycleTimer),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_new = PyType_GenericNew,
    .tp_methods = (PyMethodDef[]){
        {"advance", METHOD(timer_advance), METH_O,
         "advance($self, cycle, /)\n--\n\nMoves the guest's clock to `cycle`, and samples if due."},
        {"__init_subclass__", METHOD(timer_init_subclass), METH_NOARGS | METH_CLASS},
        {0},
    },
    .tp_members = (PyMemberDef[]){
        {"_last", T_LONGLONG, offsetof(CycleTimer, last)},
        {"_next", T_LONGLONG, offsetof(CycleTimer, next)},
        {0},
    },
};
