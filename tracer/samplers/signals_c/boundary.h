/* The functions that boundary.c adds to the module. signals.pyi describes them. */
#pragma once
#define PY_SSIZE_T_CLEAN
#include <Python.h>

extern PyMethodDef boundary_methods[];
