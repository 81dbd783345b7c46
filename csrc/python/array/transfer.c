/* Copies between the host and a GPU. Python makes both sides contiguous first. */
#include "python/call.h"

typedef struct {
    int64_t host, gpu, bytes;
} transfer;

static int upload(const gr_queue *queue, void *argument, gr_error *err)
{
    const transfer *t = argument;
    return gr_gpu_upload(queue, t->gpu, (const void *)t->host, t->bytes, err);
}

static int download(const gr_queue *queue, void *argument, gr_error *err)
{
    const transfer *t = argument;
    return gr_gpu_download(queue, (void *)t->host, t->gpu, t->bytes, err);
}

static PyObject *copy_across(PyObject *module, PyObject *args)
{
    PyObject *destination = NULL;
    PyObject *source = NULL;
    gr_data to;
    gr_data from;
    if (!PyArg_UnpackTuple(args, "copy_across", 2, 2, &destination, &source) ||
        gr_data_of(destination, &to) < 0 || gr_data_of(source, &from) < 0)
        return NULL;
    const int64_t bytes = gr_data_contiguous_bytes(&to);
    const bool uploads = from.device == GR_CPU;
    if (bytes < 0 || bytes != gr_data_contiguous_bytes(&from) || uploads == (to.device == GR_CPU))
        return PyErr_Format(PyExc_ValueError, "expected equal runs on the host and on a GPU");
    if (!to.is_writable) return PyErr_Format(PyExc_ValueError, "output array is read-only");

    transfer t = {(uploads ? from : to).address, (uploads ? to : from).address, bytes};
    gr_call call;
    gr_call_begin(&call, (uploads ? to : from).device);
    if (gr_call_array(&call, uploads ? destination : source, -1, uploads, &to) < 0 ||
        gr_call_execute(&call, uploads ? upload : download, &t, INFINITY) < 0)
        return NULL;
    Py_RETURN_NONE;
}

/* Reads the only element of an Array. Returns its dtype, or -1. */
static int read_element(PyObject *array, gr_constant *element)
{
    gr_data data;
    if (gr_data_of(array, &data) < 0) return -1;
    if (!data.memory || gr_data_size(&data) != 1)
        return gr_refuse(PyExc_ValueError, "can only convert an array of size 1 to a scalar");
    transfer t = {(int64_t)element, data.address, gr_itemsize(data.dtype)};
    if (data.device == GR_CPU) {
        memcpy(element, (const void *)data.address, (size_t)t.bytes);
        return data.dtype;
    }
    gr_call call;
    gr_call_begin(&call, data.device);
    if (gr_call_array(&call, array, -1, false, &data) < 0) return -1;
    return gr_call_execute(&call, download, &t, INFINITY) < 0 ? -1 : data.dtype;
}

static PyObject *read_scalar(PyObject *module, PyObject *array)
{
    gr_constant element = {{0}};
    const int dtype = read_element(array, &element);
    PyArray_Descr *descr = dtype < 0 ? NULL : gr_descr_of(dtype);
    return descr ? PyArray_Scalar(&element, descr, NULL) : NULL;
}

/* A NumPy scalar's item() would add a microsecond to float(x). */
PyObject *gr_array_item(PyObject *array)
{
    gr_constant element = {{0}};
    const int dtype = read_element(array, &element);
    if (dtype < 0) return NULL;
    const gr_value v = gr_element_read(&element, dtype);
    if (gr_dtype_in(dtype, GR_FLOATS)) return PyFloat_FromDouble(v.re);
    if (gr_dtype_in(dtype, GR_COMPLEXES)) return PyComplex_FromDoubles(v.re, v.im);
    if (gr_dtype_in(dtype, GR_SIGNED)) return PyLong_FromLongLong((long long)v.bits);
    return dtype == GR_BOOL ? PyBool_FromLong((long)v.bits) : PyLong_FromUnsignedLongLong(v.bits);
}

static PyObject *read_item(PyObject *module, PyObject *array) { return gr_array_item(array); }

static PyMethodDef methods[] = {
    {"copy_across", copy_across, METH_VARARGS, NULL},
    {"read_scalar", read_scalar, METH_O, NULL},
    {"read_item", read_item, METH_O, NULL},
    {0},
};

int gr_add_transfer_binding(PyObject *module) { return PyModule_AddFunctions(module, methods); }
