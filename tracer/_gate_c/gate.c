/* The test that CycleRing makes at every guest instruction. Its twin is in _samplers/_gate.py. */

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <structmember.h>

typedef struct {
    PyObject_HEAD
    long long last;
    long long next;
} Gate;

static PyObject *
gate_advance(PyObject *self, PyObject *cycle)
{
    Gate *gate = (Gate *)self;
    if (PyLong_Check(cycle)) {
        int overflow;
        long long now = PyLong_AsLongLongAndOverflow(cycle, &overflow);
        if (!overflow && gate->last <= now && now < gate->next) {
            gate->last = now;
            Py_RETURN_NONE;
        }
    }
    return PyObject_CallMethod(self, "_cross", "(O)", cycle);
}

static PyMethodDef advance_definition = {
    "advance", gate_advance, METH_O,
    "advance($self, cycle, /)\n--\n\nMoves the guest's clock to `cycle`, and samples if due.",
};

/* CPython's quick path for calling a C method is only for objects of exactly the method's class.
   So `advance` is made a method of each direct subclass, and not of Gate. */
static PyObject *
gate_init_subclass(PyObject *cls, PyObject *Py_UNUSED(args))
{
    if (PyObject_HasAttrString(cls, "advance")) {
        Py_RETURN_NONE;
    }
    PyObject *method = PyDescr_NewMethod((PyTypeObject *)cls, &advance_definition);
    int failed = method == NULL || PyObject_SetAttrString(cls, "advance", method) < 0;
    Py_XDECREF(method);
    return failed ? NULL : Py_NewRef(Py_None);
}

static PyMethodDef gate_methods[] = {
    {"__init_subclass__", gate_init_subclass, METH_CLASS | METH_NOARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static PyMemberDef gate_members[] = {
    {"_last", T_LONGLONG, offsetof(Gate, last), 0, NULL},
    {"_next", T_LONGLONG, offsetof(Gate, next), 0, NULL},
    {NULL, 0, 0, 0, NULL},
};

static PyTypeObject GateType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tracer._gate.Gate",
    .tp_basicsize = sizeof(Gate),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_methods = gate_methods,
    .tp_members = gate_members,
    .tp_new = PyType_GenericNew,
};

static struct PyModuleDef gate_module = {
    PyModuleDef_HEAD_INIT,
    .m_name = "tracer._gate",
    .m_size = -1,
};

PyMODINIT_FUNC
PyInit__gate(void)
{
    PyObject *module = PyModule_Create(&gate_module);
    if (module != NULL && PyModule_AddType(module, &GateType) < 0) {
        Py_CLEAR(module);
    }
    return module;
}
