/* A generator or a coroutine is one call, whose frame is open only while it runs. */
#include "binding/wrappers/wrappers.h"

/* Between resumptions it keeps its own frame, and any that are open inside that. */
typedef struct {
    PyObject_HEAD
    RecorderObject *recorder;
    PyObject *generator, *frame_attribute;
    uint32_t location;
    bool counted, running, finished;
    uint64_t tag; /* It is 0 until the call has begun. */
    Suspended suspended;
} Call;

typedef struct {
    PyObject_HEAD
    Call *call;
    PyObject *steps, *weak_references;
} Proxy;

static void reopen(Call *self, Track *track)
{
    CallTree *tree = &self->recorder->core.tree;
    if (self->tag) {
        track_resume(tree, track, &self->suspended);
        return;
    }
    self->tag = ++tree->last_tag;
    if (self->counted) /* One that begins while the profiler is stopped is recorded from the start on. */
        track_push_slow(tree, track, self->location, self->tag, tree->running);
    else
        track_push_resumed(tree, track, self->location, self->tag);
    if (self->recorder->ticks && self->recorder->ticks->steps & 1)
        self->recorder->ticks->clock.value++;
}

static bool has_finished(Call *self)
{
    PyObject *frame = PyObject_GetAttr(self->generator, self->frame_attribute);
    if (!frame)
        PyErr_Clear();
    Py_XDECREF(frame);
    return !frame || frame == Py_None;
}

/* One resumption: a send of args[0] if `method` is NULL, or else a call of that method. */
typedef struct {
    const char *method;
    PyObject *const *args;
    Py_ssize_t count;
} Step;

static PySendResult take(PyObject *steps, Step step, PyObject **result)
{
    PySendResult status = PYGEN_ERROR;
    allow_c_depth(1);
    if (step.method) {
        PyObject *method = PyObject_GetAttrString(steps, step.method);
        allow_method_depth(2);
        *result = method ? PyObject_Vectorcall(method, step.args, step.count, NULL) : NULL;
        allow_method_depth(-2);
        Py_XDECREF(method);
        status = *result ? PYGEN_RETURN : PYGEN_ERROR;
    } else {
        status = PyIter_Send(steps, step.args[0], result);
    }
    allow_c_depth(-1);
    return status;
}

static PySendResult resume(Proxy *proxy, Step step, PyObject **result)
{
    Call *self = proxy->call;
    RecorderObject *recorder = self->recorder;
    *result = NULL;
    if (!stack_has_room())
        return PYGEN_ERROR;
    Thread *thread = wrapper_thread(recorder);
    if (thread ? !recorder_stamp(recorder, &thread->track, NULL) : PyErr_Occurred() != NULL)
        return PYGEN_ERROR;
    if (!thread || self->running || self->finished)
        return take(proxy->steps, step, result);
    reopen(self, &thread->track);
    Py_INCREF(thread);
    self->running = true;
    PySendResult status = take(proxy->steps, step, result);
    HeldError held = hold_error();
    bool stamped;
    if ((self->finished = status != PYGEN_NEXT && has_finished(self))) {
        stamped = thread_leave(recorder, thread, self->tag);
    } else {
        stamped = recorder_stamp(recorder, &thread->track, NULL);
        ptrdiff_t depth = track_find(&thread->track, self->tag);
        if (depth)
            track_suspend(&recorder->core.tree, &thread->track, depth - 1, &self->suspended);
    }
    self->running = false;
    Py_DECREF(thread);
    release_error(held);
    if (!stamped)
        Py_CLEAR(*result);
    return stamped ? status : PYGEN_ERROR;
}

static PySendResult proxy_am_send(Proxy *self, PyObject *value, PyObject **result)
{
    return resume(self, (Step){NULL, &value, 1}, result);
}

static PyObject *proxy_send(Proxy *self, PyObject *value)
{
    PyObject *result;
    if (proxy_am_send(self, value, &result) != PYGEN_RETURN)
        return result;
    PyObject *stop = result == Py_None ? PyObject_CallNoArgs(PyExc_StopIteration)
                                       : PyObject_CallOneArg(PyExc_StopIteration, result);
    Py_DECREF(result);
    if (stop)
        PyErr_SetObject(PyExc_StopIteration, stop);
    Py_XDECREF(stop);
    return NULL;
}

static PyObject *proxy_next(Proxy *self)
{
    return proxy_send(self, Py_None);
}

static PyObject *proxy_throw(Proxy *self, PyObject *const *args, Py_ssize_t count)
{
    PyObject *result;
    resume(self, (Step){"throw", args, count}, &result);
    return result;
}

static PyObject *proxy_close(Proxy *self, PyObject *unused)
{
    PyObject *result;
    resume(self, (Step){"close", NULL, 0}, &result);
    return result;
}

static PyObject *proxy_new(PyTypeObject *type, PyObject *args, PyObject *kwargs)
{
    PyObject *call, *steps;
    if (!PyArg_ParseTuple(args, "O!O", &CallType, &call, &steps))
        return NULL;
    Proxy *self = (Proxy *)type->tp_alloc(type, 0);
    if (self) {
        self->call = (Call *)Py_NewRef(call);
        self->steps = Py_NewRef(steps);
    }
    return (PyObject *)self;
}

static PyObject *proxy_getattr(Proxy *self, PyObject *name)
{
    return forward_attribute((PyObject *)self, self->steps, name);
}

static int proxy_setattr(Proxy *self, PyObject *name, PyObject *value)
{
    return PyObject_SetAttr(self->steps, name, value);
}

static PyObject *proxy_repr(Proxy *self)
{
    return PyObject_Repr(self->steps);
}

static int proxy_traverse(Proxy *self, visitproc visit, void *arg)
{
    Py_VISIT(self->call);
    Py_VISIT(self->steps);
    return 0;
}

static void proxy_dealloc(Proxy *self)
{
    PyObject_GC_UnTrack(self);
    Py_TRASHCAN_BEGIN(self, proxy_dealloc)
    if (self->weak_references)
        PyObject_ClearWeakRefs((PyObject *)self);
    Py_XDECREF(self->steps);
    Py_XDECREF(self->call);
    Py_TYPE(self)->tp_free(self);
    Py_TRASHCAN_END
}

static PyObject *call_new(PyTypeObject *type, PyObject *args, PyObject *kwargs)
{
    PyObject *recorder, *generator, *frame_attribute;
    unsigned location;
    int counted;
    if (!PyArg_ParseTuple(args, "O!IpOU", &RecorderType, &recorder, &location, &counted, &generator,
                          &frame_attribute))
        return NULL;
    Call *self = (Call *)type->tp_alloc(type, 0);
    if (self) {
        self->recorder = (RecorderObject *)Py_NewRef(recorder);
        self->generator = Py_NewRef(generator);
        self->frame_attribute = Py_NewRef(frame_attribute);
        self->location = location;
        self->counted = counted;
    }
    return (PyObject *)self;
}

static int call_traverse(Call *self, visitproc visit, void *arg)
{
    Py_VISIT(self->recorder);
    Py_VISIT(self->generator);
    return 0;
}

static void call_dealloc(Call *self)
{
    PyObject_GC_UnTrack(self);
    buffer_free(&self->suspended.frames);
    Py_XDECREF(self->generator);
    Py_XDECREF(self->frame_attribute);
    Py_XDECREF(self->recorder);
    Py_TYPE(self)->tp_free(self);
}

PyTypeObject CallType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tracer.engine.native.Call",
    .tp_basicsize = sizeof(Call),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_new = call_new,
    .tp_traverse = (traverseproc)call_traverse,
    .tp_dealloc = (destructor)call_dealloc,
};

PyTypeObject GeneratorType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tracer.engine.native.Generator",
    .tp_basicsize = sizeof(Proxy),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_weaklistoffset = offsetof(Proxy, weak_references),
    .tp_new = proxy_new,
    .tp_iter = PyObject_SelfIter,
    .tp_iternext = (iternextfunc)proxy_next,
    .tp_as_async = &(PyAsyncMethods){.am_send = (sendfunc)proxy_am_send},
    .tp_getattro = (getattrofunc)proxy_getattr,
    .tp_setattro = (setattrofunc)proxy_setattr,
    .tp_repr = (reprfunc)proxy_repr,
    .tp_traverse = (traverseproc)proxy_traverse,
    .tp_dealloc = (destructor)proxy_dealloc,
    .tp_methods = (PyMethodDef[]){
        {"send", METHOD(proxy_send), METH_O},
        {"throw", METHOD(proxy_throw), METH_FASTCALL},
        {"close", METHOD(proxy_close), METH_NOARGS},
        {0},
    },
};

PyTypeObject AwaitableType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tracer.engine.native.Awaitable",
    .tp_base = &GeneratorType,
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_as_async = &(PyAsyncMethods){.am_await = PyObject_SelfIter, .am_send = (sendfunc)proxy_am_send},
};

/* module.c hides its __iter__ and __next__ from isinstance(). `yield from` still needs the slots. */
PyTypeObject CoroutineType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tracer.engine.native.Coroutine",
    .tp_base = &AwaitableType,
    .tp_flags = Py_TPFLAGS_DEFAULT,
};
