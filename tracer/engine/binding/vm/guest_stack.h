/* StackMirror, the base of GuestStack. It keeps a shadow of a VM's own frames, and finds what has changed. */
#pragma once
#include "binding/wrappers/traced.h"

bool guest_stack_check(PyObject *stack, const RecorderObject *);
PyObject *call_followed(PyObject *traced, PyObject *const *args, size_t flags, PyObject *keywords);
