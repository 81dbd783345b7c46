/* The members of Strided that have files of their own. strided.c lists them in the type. */
#ifndef GR_PYTHON_STRIDED_H
#define GR_PYTHON_STRIDED_H

#include "python/array.h"

/* --- scalars.c --- */

PyObject *gr_strided_item(PyObject *self, PyObject *unused);
PyObject *gr_strided_float(PyObject *self);
PyObject *gr_strided_int(PyObject *self);
PyObject *gr_strided_complex(PyObject *self, PyObject *unused);
PyObject *gr_strided_index(PyObject *self);
int gr_strided_bool(PyObject *self);
PyObject *gr_strided_format(PyObject *self, PyObject *spec);

/* --- dlpack.c --- */

PyObject *gr_strided_dlpack(PyObject *self, PyObject *args, PyObject *keywords);
PyObject *gr_strided_dlpack_device(PyObject *self, PyObject *unused);

/* --- sharing.c --- */

PyObject *gr_strided_cuda_interface(PyObject *self, void *unused);

/* Orders a consumer's stream, numbered as DLPack does, after our work on GPU memory. */
int gr_memory_share(gr_memory *memory, intptr_t consumer);

#endif
