#include "binding/vm/guest_stack.h"

PyObject *traced_new(PyObject *module, PyObject *args)
{
    PyObject *recorder, *function, *plan, *resumable, *again, *number;
    int binds, kind;
    if (!PyArg_ParseTuple(args, "O!OO!OpO", &RecorderType, &recorder, &function, &PyTuple_Type, &plan,
                          &resumable, &binds, &again)
        || !recorder_is_ready((RecorderObject *)recorder))
        return NULL;
    PyTypeObject *type = binds ? &TracedMethodType : &TracedType;
    Traced *self = (Traced *)type->tp_alloc(type, 0);
    if (!self)
        return NULL;
    self->recorder = (RecorderObject *)Py_NewRef(recorder);
    self->function = Py_NewRef(function);
    self->plan = Py_NewRef(plan);
    self->resumable = Py_NewRef(resumable);
    self->again = Py_NewRef(again);
    self->call = PyFunction_Check(function) ? ((PyFunctionObject *)function)->vectorcall : PyObject_Vectorcall;
    if (!PyArg_ParseTuple(plan, "iIO&O&OO", &kind, &self->location, argument_parse, &self->key, argument_parse,
                          &self->second, &number, &self->stack)
        || (kind != TRACE && kind != COUNT && !self->key.steps)
        || (kind == COUNT && self->location >= self->recorder->core.tree.counter_names.count)
        || (kind == FOLLOW && !guest_stack_check(self->stack, self->recorder))) {
        Py_DECREF(self);
        return PyErr_Format(PyExc_TypeError, "this is no Plan");
    }
    keys_init(&self->names, number);
    const Ticks *ticks = self->recorder->ticks;
    self->is_step = ticks && ticks->steps >> (kind & 7) & 1;
    /* A step counts once, however many decorators its function has. */
    for (PyObject *inner = function; PyObject_TypeCheck(inner, &TracedType); inner = ((Traced *)inner)->function)
        self->is_step &= !(((Traced *)inner)->is_step && ((Traced *)inner)->recorder == self->recorder);
    self->vectorcall = traced_vectorcall(kind, resumable != Py_None, self->is_step || self->second.steps);
    return (PyObject *)self;
}

/* Calls a function of tracer/engine/forwarding.py. */
static PyObject *in_python(const char *name, Traced *self, PyObject *first, PyObject *second)
{
    PyObject *module = PyImport_ImportModule("tracer.engine.forwarding");
    PyObject *function = module ? PyObject_GetAttrString(module, name) : NULL;
    PyObject *result = function ? PyObject_CallFunctionObjArgs(function, self, self->function, first, second, NULL) : NULL;
    Py_XDECREF(module);
    Py_XDECREF(function);
    return result;
}

static int traced_setattr(Traced *self, PyObject *name, PyObject *value)
{
    PyObject *done = in_python("set_attribute", self, name, value);
    Py_XDECREF(done);
    return done ? 0 : -1;
}

static PyObject *traced_copy(Traced *self, PyObject *unused)
{
    return in_python("copied", self, self->again, NULL);
}

static PyObject *traced_deepcopy(Traced *self, PyObject *memo)
{
    return in_python("copied", self, self->again, memo);
}

static PyObject *traced_getattr(Traced *self, PyObject *name)
{
    return forward_attribute((PyObject *)self, self->function, name);
}

static PyObject *traced_repr(Traced *self)
{
    return PyObject_Repr(self->function);
}

static PyObject *traced_reduce(Traced *self, PyObject *unused)
{
    return in_python("reduced", self, NULL, NULL);
}

static PyObject *traced_bind(PyObject *self, PyObject *instance, PyObject *owner)
{
    return instance && instance != Py_None ? PyMethod_New(self, instance) : Py_NewRef(self);
}

/* Python makes these two class methods unasked, but only if they are plain functions. */
static PyObject *traced_set_name(PyObject *self, PyObject *args)
{
    PyObject *owner;
    const char *name;
    if (!PyArg_ParseTuple(args, "Os", &owner, &name))
        return NULL;
    if (strcmp(name, "__init_subclass__") && strcmp(name, "__class_getitem__"))
        Py_RETURN_NONE;
    PyObject *method = PyClassMethod_New(self);
    int failed = !method || PyObject_SetAttrString(owner, name, method);
    Py_XDECREF(method);
    return none_if(!failed);
}

static int traced_traverse(Traced *self, visitproc visit, void *arg)
{
    Py_VISIT(self->recorder);
    Py_VISIT(self->function);
    Py_VISIT(self->plan);
    Py_VISIT(self->again);
    Py_VISIT(self->resumable);
    Py_VISIT(self->dict);
    return keys_traverse(&self->names, visit, arg);
}

static int traced_clear(Traced *self)
{
    keys_release(&self->names);
    Py_CLEAR(self->dict);
    return 0;
}

static void traced_dealloc(Traced *self)
{
    PyObject_GC_UnTrack(self);
    Py_TRASHCAN_BEGIN(self, traced_dealloc)
    if (self->weak_references)
        PyObject_ClearWeakRefs((PyObject *)self);
    traced_clear(self);
    Py_XDECREF(self->resumable);
    Py_XDECREF(self->plan);
    Py_XDECREF(self->again);
    Py_XDECREF(self->function);
    Py_XDECREF(self->recorder);
    Py_TYPE(self)->tp_free(self);
    Py_TRASHCAN_END
}

/* For a callable that does not bind when it stands in a class, such as a built-in function. */
PyTypeObject TracedType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tracer.engine.native.Traced",
    .tp_basicsize = sizeof(Traced),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_vectorcall_offset = offsetof(Traced, vectorcall),
    .tp_dictoffset = offsetof(Traced, dict),
    .tp_weaklistoffset = offsetof(Traced, weak_references),
    .tp_call = PyVectorcall_Call,
    .tp_getattro = (getattrofunc)traced_getattr,
    .tp_setattro = (setattrofunc)traced_setattr,
    .tp_repr = (reprfunc)traced_repr,
    .tp_traverse = (traverseproc)traced_traverse,
    .tp_clear = (inquiry)traced_clear,
    .tp_dealloc = (destructor)traced_dealloc,
    .tp_methods = (PyMethodDef[]){
        {"__reduce__", METHOD(traced_reduce), METH_NOARGS},
        {"__copy__", METHOD(traced_copy), METH_NOARGS},
        {"__deepcopy__", METHOD(traced_deepcopy), METH_O},
        {0},
    },
    .tp_getset = (PyGetSetDef[]){{"__dict__", PyObject_GenericGetDict}, {0}},
};

PyTypeObject TracedMethodType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tracer.engine.native.TracedMethod",
    .tp_base = &TracedType,
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_METHOD_DESCRIPTOR,
    .tp_descr_get = traced_bind,
    .tp_methods = (PyMethodDef[]){{"__set_name__", traced_set_name, METH_VARARGS}, {0}},
};
