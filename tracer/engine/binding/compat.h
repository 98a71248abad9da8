/* Everything that differs between versions of Python. */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <structmember.h>

#include "lib/platform.h"

#define METHOD(function) ((PyCFunction)(void (*)(void))(function))

/* Reads an exact int of one digit, which most are, without a call. */
HOT bool small_int(PyObject *object, int64_t *value)
{
    if (!PyLong_CheckExact(object))
        return false;
    PyLongObject *number = (PyLongObject *)object;
#if PY_VERSION_HEX >= 0x030C0000
    if (!PyUnstable_Long_IsCompact(number))
        return false;
    *value = PyUnstable_Long_CompactValue(number);
#else
    Py_ssize_t sign = Py_SIZE(number);
    if (sign < -1 || sign > 1)
        return false;
    *value = sign ? sign * (int64_t)number->ob_digit[0] : 0;
#endif
    return true;
}

/* Reads an exact int that fits 64 bits. It never raises. */
HOT bool plain_int(PyObject *object, int64_t *value)
{
    if (likely(small_int(object, value)))
        return true;
    if (!PyLong_CheckExact(object))
        return false;
    int overflow;
    *value = PyLong_AsLongLongAndOverflow(object, &overflow);
    return !overflow;
}

/* Reads the clock behind time.monotonic_ns. */
static inline int64_t monotonic_ns(void)
{
#if PY_VERSION_HEX >= 0x030D0000
    PyTime_t time;
    PyTime_MonotonicRaw(&time);
    return time;
#else
    return _PyTime_GetMonotonicClock();
#endif
}

/* Reads the clock behind time.perf_counter_ns. */
static inline int64_t counter_ns(void)
{
#if PY_VERSION_HEX >= 0x030D0000
    PyTime_t time;
    PyTime_PerfCounterRaw(&time);
    return time;
#else
    return _PyTime_GetPerfCounter();
#endif
}

/* Sets the pending exception aside, so that Python code can run. */
typedef struct {
    PyObject *type, *value, *traceback;
} HeldError;

static inline HeldError hold_error(void)
{
    HeldError held;
    PyErr_Fetch(&held.type, &held.value, &held.traceback);
    return held;
}

/* Clears the pending exception, and returns it. */
static inline PyObject *take_exception(void)
{
    HeldError held = hold_error();
    PyErr_NormalizeException(&held.type, &held.value, &held.traceback);
    if (held.traceback)
        PyException_SetTraceback(held.value, held.traceback);
    Py_XDECREF(held.type);
    Py_XDECREF(held.traceback);
    return held.value;
}

/* Raises it again, unless another has been raised meanwhile. */
static inline void release_error(HeldError held)
{
    if (!PyErr_Occurred()) {
        PyErr_Restore(held.type, held.value, held.traceback);
        return;
    }
    Py_XDECREF(held.type);
    Py_XDECREF(held.value);
    Py_XDECREF(held.traceback);
}

/* A wrapper must not use up recursion depth that the bare function would have had.
 *
 * Python 3.12 counts each entry into the interpreter from C against a fixed allowance, as low as
 * 800, which a Python-to-Python call does not touch. Python 3.11 counts calls of C methods, such
 * as a generator's throw(), against the recursion limit. Both get their units back for as long as
 * the call lasts. The stack guard keeps that safe.
 */
HOT void allow_c_depth(int calls)
{
#if PY_VERSION_HEX >= 0x030C0000 && PY_VERSION_HEX < 0x030D0000
    PyThreadState_Get()->c_recursion_remaining += 3 * calls;
#else
    (void)calls;
#endif
}

HOT void allow_method_depth(int calls)
{
#if PY_VERSION_HEX < 0x030C0000
    PyThreadState_Get()->recursion_remaining += calls;
#else
    (void)calls;
#endif
}
