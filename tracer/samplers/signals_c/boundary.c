/* The hook that stacks/at_boundary.py puts on every call and return. It only reads the clock, and
 * calls Python when a sample is due. The GIL guards all of its state. */
#include "boundary.h"

#include <stdbool.h>

enum { AT_START, AT_OTHER, AT_C_RETURN }; /* As in stacks/at_boundary.py. */

static PyObject *callback;
static long long deadline;
static bool sampling;

static long long now_ns(void)
{
#if PY_VERSION_HEX >= 0x030D0000
    PyTime_t now;
    PyTime_PerfCounterRaw(&now);
    return now;
#else
    return _PyTime_GetPerfCounter();
#endif
}

/* Returns -1 for an exception that is the program's, such as that of a signal handler. */
static int sample_if_due(int event)
{
    long long now = now_ns();
    if (now < deadline || sampling || !callback)
        return 0;
    sampling = true;
    PyObject *function = Py_NewRef(callback), *next = PyObject_CallFunction(function, "iL", event, now);
    Py_DECREF(function);
    sampling = false;
    if (next) {
        deadline = PyLong_AsLongLong(next);
        Py_DECREF(next);
    } else if (PyErr_ExceptionMatches(PyExc_RecursionError) || PyErr_ExceptionMatches(PyExc_MemoryError)) {
        PyErr_Clear();
    }
    return PyErr_Occurred() ? -1 : 0;
}

#define EVENT_FUNCTION(name, event)                                                   \
    static PyObject *name(PyObject *module, PyObject *const *args, Py_ssize_t count) \
    {                                                                                 \
        return sample_if_due(event) < 0 ? NULL : Py_NewRef(Py_None);                  \
    }

EVENT_FUNCTION(at_start, AT_START)
EVENT_FUNCTION(at_other, AT_OTHER)
EVENT_FUNCTION(at_c_return, AT_C_RETURN)

static PyObject *set_callback(PyObject *module, PyObject *function)
{
    Py_XSETREF(callback, function == Py_None ? NULL : Py_NewRef(function));
    deadline = 0;
    sampling &= callback != NULL; /* A fork may have left behind the thread that was sampling. */
    Py_RETURN_NONE;
}

#if PY_VERSION_HEX < 0x030C0000 /* Later versions have sys.monitoring. */
static int on_profile_event(PyObject *unused, PyFrameObject *frame, int what, PyObject *argument)
{
    bool left_c = what == PyTrace_C_RETURN || what == PyTrace_C_EXCEPTION;
    return sample_if_due(what == PyTrace_CALL ? AT_START : left_c ? AT_C_RETURN : AT_OTHER);
}

static PyObject *hook_threads(PyObject *module, PyObject *on)
{
    Py_tracefunc wanted = on == Py_True ? on_profile_event : NULL;
    bool all = true;
    PyThreadState *thread = PyInterpreterState_ThreadHead(PyInterpreterState_Get());
    for (; thread; thread = PyThreadState_Next(thread)) {
        if (thread->c_profilefunc && thread->c_profilefunc != on_profile_event) {
            all = false;
        } else if (thread->c_profilefunc != wanted && _PyEval_SetProfile(thread, wanted, NULL) < 0) {
            PyErr_Clear(); /* An audit hook has refused. */
            all = false;
        }
    }
    return PyBool_FromLong(all);
}
#endif

PyMethodDef boundary_methods[] = {
    {"at_start", (PyCFunction)(void (*)(void))at_start, METH_FASTCALL},
    {"at_other", (PyCFunction)(void (*)(void))at_other, METH_FASTCALL},
    {"at_c_return", (PyCFunction)(void (*)(void))at_c_return, METH_FASTCALL},
    {"set_callback", set_callback, METH_O},
#if PY_VERSION_HEX < 0x030C0000
    {"hook_threads", hook_threads, METH_O},
#endif
    {0},
};
