/* Fast methods: their arguments, and their descriptors. */
#pragma once
#include "binding/compat.h"

#define FAST (METH_FASTCALL | METH_KEYWORDS)
#define FAST_ARGUMENTS PyObject *const *args, Py_ssize_t count, PyObject *keywords

/* Returns the result of a method that has none, and has set an exception unless it succeeded. */
HOT PyObject *none_if(bool succeeded)
{
    return succeeded ? Py_NewRef(Py_None) : NULL;
}

/* Returns whether the pending exception is one that our own code meets through no fault of the caller's. */
HOT bool out_of_resources(void)
{
    return PyErr_ExceptionMatches(PyExc_MemoryError) || PyErr_ExceptionMatches(PyExc_RecursionError);
}

/* Sorts arguments into `values` by `names`, which ends in NULL. An absent one is NULL, and so is
 * an optional one that is None. */
bool parse_slow(const char *function, const char *const *names, int required, PyObject *const *args,
               Py_ssize_t count, PyObject *keywords, PyObject **values);

/* Sorts the arguments of a hook: `first`, if the hook has one, and then an optional `now`. */
HOT bool parse_hook(const char *function, const char *first, PyObject *const *args, Py_ssize_t count,
                    PyObject *keywords, PyObject **values)
{
    int required = first != NULL;
    if (unlikely(keywords || count < required || count > required + 1)) {
        const char *names[] = {first, "now", NULL};
        return parse_slow(function, names + !required, required, args, count, keywords, values);
    }
    if (required)
        values[0] = args[0];
    values[required] = count > required && args[required] != Py_None ? args[required] : NULL;
    return true;
}

/* Gives each subclass of `base` its own descriptors for the public methods. The interpreter calls a C
 * method directly only when the instance's type is exactly the descriptor's. */
PyObject *copy_methods(PyTypeObject *subclass, PyTypeObject *base);
