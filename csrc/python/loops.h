#ifndef GR_PYTHON_LOOPS_H
#define GR_PYTHON_LOOPS_H

#include <Python.h>

#include "cpu/map/apply.h"

/* A ufunc's inner loop for arguments of one dtype. It is NULL if there is none, or no ufunc. */
gr_cpu_function gr_find_loop(PyObject *ufunc, int arity, int dtype, int result_dtype);

#endif
