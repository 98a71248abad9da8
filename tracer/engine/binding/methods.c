#include "binding/methods.h"

bool parse_slow(const char *function, const char *const *names, int required, PyObject *const *args,
               Py_ssize_t count, PyObject *keywords, PyObject **values)
{
    int known = 0;
    for (; names[known]; known++)
        values[known] = known < count ? args[known] : NULL;
    if (count > known)
        return PyErr_Format(PyExc_TypeError, "%s() takes at most %d arguments (%zd given)", function,
                            known, count);
    for (Py_ssize_t k = 0; keywords && k < PyTuple_GET_SIZE(keywords); k++) {
        PyObject *keyword = PyTuple_GET_ITEM(keywords, k);
        int i = 0;
        while (i < known && PyUnicode_CompareWithASCIIString(keyword, names[i]))
            i++;
        if (i == known || values[i])
            return PyErr_Format(PyExc_TypeError, "%s() got an unexpected or repeated argument %R",
                                function, keyword);
        values[i] = args[count + k];
    }
    for (int i = 0; i < known; i++) {
        if (i < required && !values[i])
            return PyErr_Format(PyExc_TypeError, "%s() is missing the argument '%s'", function, names[i]);
        if (i >= required && values[i] == Py_None)
            values[i] = NULL;
    }
    return true;
}

PyObject *copy_methods(PyTypeObject *subclass, PyTypeObject *base)
{
    for (PyMethodDef *method = base->tp_methods; method->ml_name; method++) {
        if (method->ml_name[0] == '_')
            continue;
        PyObject *found = PyObject_GetAttrString((PyObject *)subclass, method->ml_name);
        if (!found)
            return NULL;
        bool overridden = !Py_IS_TYPE(found, &PyMethodDescr_Type);
        Py_DECREF(found);
        /* A copy further down could hide an override from a class that joins the bases later. */
        if (overridden || subclass->tp_base != base)
            continue;
        PyObject *copy = PyDescr_NewMethod(subclass, method);
        int failed = !copy || PyObject_SetAttrString((PyObject *)subclass, method->ml_name, copy);
        Py_XDECREF(copy);
        if (failed)
            return NULL;
    }
    Py_RETURN_NONE;
}
