#include "binding/ticks.h"

static bool in_range(int64_t time, int overflow)
{
    if (!overflow && time_is_valid(time))
        return true;
    PyErr_SetString(PyExc_OverflowError, "times must stay below 2**62 ticks");
    return false;
}

bool time_of_slow(const Clock *clock, PyObject *reading, int64_t *time)
{
    int overflow = 0;
    if (clock && clock->mask) {
        uint64_t raw = PyLong_AsUnsignedLongLongMask(reading);
        if (raw == (uint64_t)-1 && PyErr_Occurred())
            return false;
        *time = clock_unwrap(clock, raw);
    } else if ((*time = PyLong_AsLongLongAndOverflow(reading, &overflow)) == -1 && PyErr_Occurred()) {
        return false;
    }
    return in_range(*time, overflow);
}

static PyObject *ticks_advance(Ticks *self, PyObject *count)
{
    int64_t step;
    if (!time_of(NULL, count, &step) || !in_range(self->clock.value + step, 0))
        return NULL;
    self->clock.value += step;
    self->clock.reader = NULL;
    Py_RETURN_NONE;
}

static PyObject *ticks_new(PyTypeObject *type, PyObject *args, PyObject *kwargs)
{
    Ticks *self = (Ticks *)type->tp_alloc(type, 0);
    if (self)
        self->read = Py_NewRef(Py_None);
    return (PyObject *)self;
}

static int ticks_traverse(Ticks *self, visitproc visit, void *arg)
{
    Py_VISIT(self->read);
    return 0;
}

static PyObject *ticks_get_read(Ticks *self, void *unused)
{
    return Py_NewRef(self->read);
}

static int ticks_set_read(Ticks *self, PyObject *read, void *unused)
{
    self->clock.is_polled = read && read != Py_None;
    Py_XSETREF(self->read, Py_NewRef(read ? read : Py_None));
    return 0;
}

static int ticks_clear(Ticks *self)
{
    return ticks_set_read(self, NULL, NULL);
}

static void ticks_dealloc(Ticks *self)
{
    PyObject_GC_UnTrack(self);
    Py_CLEAR(self->read);
    Py_TYPE(self)->tp_free(self);
}

PyTypeObject TicksType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tracer.engine.native.Ticks",
    .tp_basicsize = sizeof(Ticks),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .tp_new = ticks_new,
    .tp_traverse = (traverseproc)ticks_traverse,
    .tp_clear = (inquiry)ticks_clear,
    .tp_dealloc = (destructor)ticks_dealloc,
    .tp_methods = (PyMethodDef[]){
        {"advance", METHOD(ticks_advance), METH_O,
         "advance($self, ticks, /)\n--\n\nMoves the clock forward."},
        {0},
    },
    .tp_members = (PyMemberDef[]){
        {"_value", T_LONGLONG, offsetof(Ticks, clock.value), READONLY},
        {"_mask", T_ULONGLONG, offsetof(Ticks, clock.mask)},
        {"_per_thread", T_BOOL, offsetof(Ticks, clock.per_thread)},
        {"_steps", T_INT, offsetof(Ticks, steps)},
        {0},
    },
    .tp_getset = (PyGetSetDef[]){{"_read", (getter)ticks_get_read, (setter)ticks_set_read}, {0}},
};
