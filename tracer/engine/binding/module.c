/* tracer.engine.native: the recorder's binding to Python.
 *
 * The GIL guards all state. The module does not declare Py_mod_gil, so a free-threaded Python
 * turns its GIL on to import it.
 */
#include "binding/guest/guest.h"
#include "binding/wrappers/wrappers.h"

extern PyTypeObject CycleTimerType, GuestEventsType, Py65TapType, PyBoyTapType;

PyObject *TraceError;

void *lib_realloc(void *memory, size_t size)
{
    return PyMem_RawRealloc(memory, size);
}

void *lib_calloc(size_t count, size_t size)
{
    return PyMem_RawCalloc(count, size);
}

void lib_free(void *memory)
{
    PyMem_RawFree(memory);
}

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "tracer.engine.native",
    .m_size = -1,
    .m_methods = (PyMethodDef[]){{"traced", traced_new, METH_VARARGS}, {"tlb_hook_address", tlb_hook_address, METH_NOARGS},
                                 {"hold_rings", hold_rings, METH_O}, {0}},
};

PyMODINIT_FUNC PyInit_native(void)
{
    PyTypeObject *types[] = {
        &TicksType, &RecorderType, &HooksType, &ThreadType, &ZoneType, &TracedType, &TracedMethodType,
        &SuspensionType, &CallType, &GeneratorType, &AwaitableType, &CoroutineType, &StackMirrorType, &ShadowStackType,
        &GuestEventsType, &Py65TapType, &PyBoyTapType, &CycleTimerType,
    };
    if (!TraceError)
        TraceError = PyErr_NewExceptionWithDoc("tracer.TraceError", "The hooks were misused, as by an exit with no frame open.",
                                               PyExc_RuntimeError, NULL);
    PyObject *module = TraceError ? PyModule_Create(&definition) : NULL;
    if (module && PyModule_AddObjectRef(module, "TraceError", TraceError) < 0)
        Py_CLEAR(module);
    for (size_t i = 0; module && i < sizeof types / sizeof *types; i++)
        if (PyModule_AddType(module, types[i]) < 0)
            Py_CLEAR(module);
    if (module && (PyDict_SetItemString(CoroutineType.tp_dict, "__iter__", Py_None) < 0
                   || PyDict_SetItemString(CoroutineType.tp_dict, "__next__", Py_None) < 0))
        Py_CLEAR(module);
    PyType_Modified(&CoroutineType);
    wall_init();
    return module;
}
