/* Keeps the frames that an asyncio task has open while other tasks run. */
#include "binding/wrappers/wrappers.h"

typedef struct {
    PyObject_HEAD
    RecorderObject *recorder;
    Thread *thread; /* The task's step in progress began on this thread, at this depth. */
    ptrdiff_t depth;
    Suspended suspended;
} Suspension;

static PyObject *suspension_resume(Suspension *self, PyObject *unused)
{
    Thread *thread = wrapper_thread(self->recorder);
    if (!thread || (self->suspended.frames.size && !recorder_stamp(self->recorder, &thread->track, NULL)))
        return none_if(!PyErr_Occurred());
    self->depth = track_depth(&thread->track);
    track_resume(&self->recorder->core.tree, &thread->track, &self->suspended);
    Py_XSETREF(self->thread, (Thread *)Py_NewRef(thread));
    Py_RETURN_NONE;
}

static PyObject *suspension_suspend(Suspension *self, PyObject *unused)
{
    Track *track = self->thread ? &self->thread->track : NULL;
    if (track && track_depth(track) > self->depth && !recorder_stamp(self->recorder, track, NULL))
        return NULL;
    if (track && track_depth(track) > self->depth)
        track_suspend(&self->recorder->core.tree, track, self->depth, &self->suspended);
    return PyBool_FromLong(self->suspended.frames.size);
}

static PyObject *suspension_new(PyTypeObject *type, PyObject *args, PyObject *kwargs)
{
    PyObject *recorder;
    Suspension *self = PyArg_ParseTuple(args, "O!", &RecorderType, &recorder) ? (Suspension *)type->tp_alloc(type, 0) : NULL;
    if (self)
        self->recorder = (RecorderObject *)Py_NewRef(recorder);
    return (PyObject *)self;
}

static int suspension_traverse(Suspension *self, visitproc visit, void *arg)
{
    Py_VISIT(self->recorder);
    Py_VISIT(self->thread);
    return 0;
}

static void suspension_dealloc(Suspension *self)
{
    PyObject_GC_UnTrack(self);
    buffer_free(&self->suspended.frames);
    Py_XDECREF(self->thread);
    Py_DECREF(self->recorder);
    Py_TYPE(self)->tp_free(self);
}

PyTypeObject SuspensionType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tracer.engine.native.Suspension",
    .tp_basicsize = sizeof(Suspension),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_new = suspension_new,
    .tp_traverse = (traverseproc)suspension_traverse,
    .tp_dealloc = (destructor)suspension_dealloc,
    .tp_methods = (PyMethodDef[]){
        {"resume", METHOD(suspension_resume), METH_NOARGS},
        {"suspend", METHOD(suspension_suspend), METH_NOARGS},
        {0},
    },
};
