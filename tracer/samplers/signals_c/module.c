/* tracer.samplers.signals: sampler.h for Python, and Ticker. Each is left out where it cannot work. */

#include "stacks.h"

#include "boundary.h"
#include "sampler.h"

#if SAMPLER_SUPPORTED

static PyObject *
signals_start(PyObject *Py_UNUSED(module), PyObject *args)
{
    long long period_ns;
    int cpu_clock;
    if (!PyArg_ParseTuple(args, "Lp", &period_ns, &cpu_clock)) {
        return NULL;
    }
    errno = sampler_start(period_ns, cpu_clock);
    if (errno == EBUSY) {
        PyErr_SetString(PyExc_RuntimeError, "another NativeSampler is running; stop it first");
        return NULL;
    }
    return errno ? PyErr_SetFromErrno(PyExc_OSError) : Py_NewRef(Py_None);
}

static PyObject *
signals_watch(PyObject *Py_UNUSED(module), PyObject *args)
{
    unsigned long long start, end;
    if (!PyArg_ParseTuple(args, "KK", &start, &end)) {
        return NULL;
    }
    sampler_watch(start, end);
    Py_RETURN_NONE;
}

static PyObject *
signals_drain(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    size_t count = sampler_waiting();
    PyObject *samples = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)(count * sizeof(Sample)));
    if (samples == NULL) {
        return NULL;
    }
    sampler_take(PyBytes_AS_STRING(samples), count);
    return Py_BuildValue("NK", samples, (unsigned long long)sampler_take_dropped());
}

static PyObject *
signals_renew(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    sampler_renew();
    Py_RETURN_NONE;
}

/* It drains too, before another thread can start a sampler and empty the ring. */
static PyObject *
signals_stop(PyObject *module, PyObject *Py_UNUSED(args))
{
    sampler_stop();
    return signals_drain(module, NULL);
}

#endif

static PyMethodDef signals_methods[] = {
#if SAMPLER_SUPPORTED
    {"start", signals_start, METH_VARARGS, "Samples the calling thread."},
    {"stop", signals_stop, METH_NOARGS, "Puts the earlier handler back, and drains."},
    {"watch", signals_watch, METH_VARARGS, "Marks a range of addresses as JIT code."},
    {"renew", signals_renew, METH_NOARGS, "Takes the signal back, if the program has let it go."},
    {"drain", signals_drain, METH_NOARGS, "Takes the packed samples and the weight dropped."},
#endif
    {NULL, NULL, 0, NULL},
};

/* It declares no Py_mod_gil, so a free-threaded Python turns its GIL on. */
static struct PyModuleDef signals_module = {
    PyModuleDef_HEAD_INIT,
    .m_name = "tracer.samplers.signals",
    .m_size = -1,
    .m_methods = signals_methods,
};

PyMODINIT_FUNC
PyInit_signals(void)
{
    PyObject *module = PyModule_Create(&signals_module);
    PyObject *supported = SAMPLER_SUPPORTED ? Py_True : Py_False;
    if (module != NULL && (PyModule_AddObjectRef(module, "SUPPORTED", supported) < 0 ||
                           PyModule_AddFunctions(module, boundary_methods) < 0)) {
        Py_CLEAR(module);
    }
#if STACKS_SUPPORTED
    if (module != NULL && PyModule_AddType(module, &TickerType) < 0) {
        Py_CLEAR(module);
    }
#endif
    return module;
}
