/* The context manager that Profiler.zone gives. It may be kept, nested and shared by threads. */
#include "binding/wrappers/wrappers.h"

typedef struct {
    PyObject_HEAD
    RecorderObject *recorder;
    Thread *entered_on; /* The block may switch to another thread and stay there. */
    uint32_t location;
    uint64_t tag;
} Zone;

PyObject *zone_new(RecorderObject *recorder, uint32_t location)
{
    Zone *self = (Zone *)ZoneType.tp_alloc(&ZoneType, 0);
    if (self) {
        self->recorder = (RecorderObject *)Py_NewRef(recorder);
        self->location = location;
        self->tag = ++recorder->core.tree.last_tag;
    }
    return (PyObject *)self;
}

static PyObject *zone_enter(Zone *self, PyObject *const *args, Py_ssize_t count)
{
    Thread *thread = wrapper_thread(self->recorder);
    if (thread && recorder_stamp(self->recorder, &thread->track, NULL)) {
        track_push(&self->recorder->core.tree, &thread->track, self->location, self->tag);
        Py_XSETREF(self->entered_on, (Thread *)Py_NewRef(thread));
        Py_RETURN_NONE;
    }
    return none_if(!PyErr_Occurred());
}

static PyObject *zone_exit(Zone *self, PyObject *const *args, Py_ssize_t count)
{
    Thread *thread = wrapper_thread(self->recorder);
    if (!thread && PyErr_Occurred())
        return NULL;
    if (!thread || !track_find(&thread->track, self->tag))
        thread = self->entered_on;
    Py_XINCREF(thread);
    bool left = !thread || thread_leave(self->recorder, thread, self->tag);
    Py_XDECREF(thread);
    return none_if(left);
}

static int zone_traverse(Zone *self, visitproc visit, void *arg)
{
    Py_VISIT(self->recorder);
    Py_VISIT(self->entered_on);
    return 0;
}

static void zone_dealloc(Zone *self)
{
    PyObject_GC_UnTrack(self);
    Py_XDECREF(self->entered_on);
    Py_XDECREF(self->recorder);
    Py_TYPE(self)->tp_free(self);
}

PyTypeObject ZoneType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tracer.engine.native.Zone",
    .tp_basicsize = sizeof(Zone),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_traverse = (traverseproc)zone_traverse,
    .tp_dealloc = (destructor)zone_dealloc,
    .tp_methods = (PyMethodDef[]){
        {"__enter__", METHOD(zone_enter), METH_FASTCALL},
        {"__exit__", METHOD(zone_exit), METH_FASTCALL},
        {0},
    },
};
