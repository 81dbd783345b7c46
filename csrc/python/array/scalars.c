/* An Array of one element as a scalar. On a GPU, each conversion waits. */
#include "python/array/strided.h"

/* A NumPy scalar's item() would add a microsecond to float(x). */
PyObject *gr_strided_item(PyObject *self, PyObject *unused)
{
    gr_constant element = {{0}};
    const int dtype = gr_array_read_element(self, &element);
    if (dtype < 0) return NULL;
    const gr_value v = gr_element_read(&element, dtype);
    if (gr_dtype_in(dtype, GR_FLOATS)) return PyFloat_FromDouble(v.re);
    if (gr_dtype_in(dtype, GR_COMPLEXES)) return PyComplex_FromDoubles(v.re, v.im);
    if (gr_dtype_in(dtype, GR_SIGNED)) return PyLong_FromLongLong((long long)v.bits);
    return dtype == GR_BOOL ? PyBool_FromLong((long)v.bits) : PyLong_FromUnsignedLongLong(v.bits);
}

/* As in NumPy, only item() and bool() take an array that has axes. */
static PyObject *scalar_of(PyObject *self)
{
    if (((gr_strided *)self)->ndim == 0) return gr_strided_item(self, NULL);
    return PyErr_Format(PyExc_TypeError,
                        "only 0-dimensional arrays can be converted to Python scalars");
}

PyObject *gr_strided_float(PyObject *self)
{
    PyObject *scalar = scalar_of(self);
    if (scalar) Py_SETREF(scalar, PyNumber_Float(scalar));
    return scalar;
}

PyObject *gr_strided_int(PyObject *self)
{
    PyObject *scalar = scalar_of(self);
    if (scalar) Py_SETREF(scalar, PyNumber_Long(scalar));
    return scalar;
}

PyObject *gr_strided_complex(PyObject *self, PyObject *unused)
{
    PyObject *scalar = scalar_of(self);
    if (scalar) Py_SETREF(scalar, PyObject_CallOneArg((PyObject *)&PyComplex_Type, scalar));
    return scalar;
}

PyObject *gr_strided_index(PyObject *self)
{
    const int dtype = ((gr_strided *)self)->dtype;
    if (dtype != GR_BOOL && gr_dtype_in(dtype, GR_SIGNED | GR_UNSIGNED)) return scalar_of(self);
    return PyErr_Format(PyExc_TypeError,
                        "only integer scalar arrays can be converted to a scalar index");
}

int gr_strided_bool(PyObject *self)
{
    gr_data data;
    if (gr_data_of(self, &data) < 0) return -1;
    if (gr_data_size(&data) != 1)
        return gr_refuse(
            PyExc_ValueError,
            "the truth value of an array with %lld elements is ambiguous: use any() or all()",
            (long long)gr_data_size(&data));
    PyObject *item = gr_strided_item(self, NULL);
    const int truth = item ? PyObject_IsTrue(item) : -1;
    Py_XDECREF(item);
    return truth;
}

PyObject *gr_strided_format(PyObject *self, PyObject *spec)
{
    if (PyUnicode_Check(spec) && PyUnicode_GET_LENGTH(spec) == 0) return PyObject_Str(self);
    PyObject *scalar = scalar_of(self);
    if (scalar) Py_SETREF(scalar, PyObject_Format(scalar, spec));
    return scalar;
}

static PyObject *read_scalar(PyObject *module, PyObject *array)
{
    gr_constant element = {{0}};
    const int dtype = gr_array_read_element(array, &element);
    PyArray_Descr *descr = dtype < 0 ? NULL : gr_descr_of(dtype);
    return descr ? PyArray_Scalar(&element, descr, NULL) : NULL;
}

static PyMethodDef methods[] = {
    {"read_scalar", read_scalar, METH_O, NULL},
    {0},
};

int gr_add_scalars_binding(PyObject *module) { return PyModule_AddFunctions(module, methods); }
