/* What every file of the binding shares. It includes Python.h, so it comes first. */
#ifndef GR_BINDING_H
#define GR_BINDING_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL gr_numpy_api
#ifndef GR_IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

#include "core/backend.h"

enum { GR_CPU = -1 }; /* The other devices are CUDA ordinals. */

/* For a method table, whose type is that of the plainest calling convention. */
#define GR_METHOD(function) ((PyCFunction)(void (*)(void))(function))

/* Each adds one file's functions and types to the module. */
int gr_add_tables_binding(PyObject *module);
int gr_add_devices_binding(PyObject *module);
int gr_add_compiling_binding(PyObject *module);
int gr_add_memory_binding(PyObject *module);
int gr_add_release_binding(PyObject *module);
int gr_add_strided_binding(PyObject *module);
int gr_add_counter_binding(PyObject *module);
int gr_add_program_binding(PyObject *module);
int gr_add_run_binding(PyObject *module);
int gr_add_move_binding(PyObject *module);
int gr_add_ranks_binding(PyObject *module);
int gr_add_graph_binding(PyObject *module);
int gr_add_sort_binding(PyObject *module);
int gr_add_tiled_binding(PyObject *module);
int gr_add_frame_binding(PyObject *module);
int gr_add_symbolic_binding(PyObject *module);
int gr_add_lowerings_binding(PyObject *module);
int gr_add_rulers_binding(PyObject *module);
int gr_add_assemble_binding(PyObject *module);
int gr_add_states_binding(PyObject *module);
int gr_add_shortcut_binding(PyObject *module);
int gr_add_gpu_tuning_binding(PyObject *module);
int gr_add_transfer_binding(PyObject *module);
int gr_add_scalars_binding(PyObject *module);
int gr_add_dlpack_binding(PyObject *module);
int gr_add_sharing_binding(PyObject *module);
int gr_add_staging_binding(PyObject *module);
int gr_add_cpu_binding(PyObject *module);

/* --- module.c --- */

/* Sets the exception that `err` describes, and returns -1. */
int gr_raise(const gr_error *err);

/* Sets an exception with a message made by PyUnicode_FromFormat, and returns -1. */
int gr_refuse(PyObject *type, const char *format, ...);

/* Makes a heap type and adds it to the module. The reference is kept for good. */
PyTypeObject *gr_add_type(PyObject *module, PyType_Spec *spec);

/* For tp_descr_get: in a class the callable is a method, as a function would be. */
PyObject *gr_bind_as_method(PyObject *self, PyObject *instance, PyObject *type);

/* Reads a sequence of at most GR_MAX_DIMS integers. Returns how many, or -1. */
int gr_read_dims(PyObject *sequence, int64_t *dims);
PyObject *gr_dims_tuple(const int64_t *dims, int count);

/* --- tables.c --- */

/* In either byte order. Returns -1, and sets no exception, for a dtype that we lack. */
int gr_dtype_of(const PyArray_Descr *descr);

/* A borrowed reference. Fails for bfloat16 if ml_dtypes is not installed. */
PyArray_Descr *gr_descr_of(int dtype);

/* An aligned, native element of a dtype that is not complex, rounded to a double. */
double gr_real_of(const void *element, int dtype);

/* For "O&": a native NumPy dtype of ours to its id, an int. */
int gr_dtype_converter(PyObject *object, void *dtype);

/* For "O&": a name to its id, a uint8_t. */
int gr_reducer_converter(PyObject *name, void *reducer);
int gr_result_kind_converter(PyObject *name, void *kind);

/* --- compiling.c --- */

/* The mode that this thread is in. The first call sets the compiled tier up. */
int gr_read_compile_mode(gr_compile_mode *mode);

/* --- devices.c --- */

/* For "O&": "cpu" or "cuda:N" to GR_CPU or N, an int. */
int gr_device_converter(PyObject *name, void *device);

/* A borrowed reference. */
PyObject *gr_device_name(int device);

/* PyObject_GetAttrString makes a new name each time, which misses Python's cache of attributes and
 * then stays in it. */
static inline PyObject *gr_attribute(PyObject *object, const char *name)
{
    PyObject *interned = PyUnicode_InternFromString(name);
    PyObject *value = interned ? PyObject_GetAttr(object, interned) : NULL;
    Py_XDECREF(interned);
    return value;
}

#endif
