#include "binding/wrappers/wrappers.h"

Thread *wrapper_adopt(RecorderObject *recorder)
{
    Thread *thread = recorder_adopt(recorder);
    if (!thread && out_of_resources()) {
        PyErr_Clear();
        recorder->core.tree.notices[CALLS_LOST]++;
    }
    return thread;
}

PyObject *forward_attribute(PyObject *wrapper, PyObject *wrapped, PyObject *name)
{
    /* isinstance() falls back on __class__, so `inspect` sees a function or a generator. */
    if (!PyUnicode_Check(name) || PyUnicode_CompareWithASCIIString(name, "__class__")) {
        PyObject *own = PyObject_GenericGetAttr(wrapper, name);
        if (own || !PyErr_ExceptionMatches(PyExc_AttributeError))
            return own;
        PyErr_Clear();
    }
    return stack_has_room() ? PyObject_GetAttr(wrapped, name) : NULL;
}
