#include "python/array/layout.h"

static void append_axis(gr_view_layout *layout, int64_t extent, int64_t stride)
{
    layout->shape[layout->ndim] = extent;
    layout->strides[layout->ndim++] = stride;
}

/* The object's `ndim`, or -1 if it has none. Arrays of any library are known by it. */
static long ndim_of(PyObject *object)
{
    PyObject *attribute = gr_attribute(object, "ndim");
    const long ndim = attribute ? PyLong_AsLong(attribute) : -1;
    Py_XDECREF(attribute);
    PyErr_Clear();
    return ndim;
}

static bool is_iterable(PyObject *object)
{
    if (PyTuple_Check(object) || PyList_Check(object)) return true;
    return (Py_TYPE(object)->tp_iter || PySequence_Check(object)) && ndim_of(object) != 0;
}

static int read_integers(PyObject *object, int64_t *integers)
{
    if (is_iterable(object)) return gr_read_dims(object, integers);
    integers[0] = PyNumber_AsSsize_t(object, PyExc_ValueError);
    return integers[0] == -1 && PyErr_Occurred() ? -1 : 1;
}

int gr_read_shape(PyObject *object, int64_t *shape)
{
    const int ndim = read_integers(object, shape);
    for (int d = 0; d < ndim; d++)
        if (shape[d] < 0) return gr_refuse(PyExc_ValueError, "negative dimensions are not allowed");
    return ndim;
}

/* Methods take either f(2, 3) or f((2, 3)). */
static PyObject *unpacked(PyObject *args)
{
    return PyTuple_GET_SIZE(args) == 1 ? PyTuple_GET_ITEM(args, 0) : args;
}

/* --- Indexing --- */

static bool is_boolean(PyObject *dtype)
{
    PyObject *name = PyObject_Str(dtype);
    const char *text = name ? PyUnicode_AsUTF8(name) : NULL;
    const bool is_bool = text && strstr(text, "bool"); /* torch's is "torch.bool". */
    Py_XDECREF(name);
    return is_bool;
}

/* To NumPy a boolean is a mask and an array is a list of positions. Neither gives a view, and nor
 * does a traced function's placeholder, which has a dtype but no `ndim`. */
static bool is_position(PyObject *key)
{
    if (PyLong_CheckExact(key) || PyArray_IsScalar(key, Integer)) return PyIndex_Check(key);
    if (!PyIndex_Check(key) || PyBool_Check(key)) return false;
    const long ndim = ndim_of(key);
    PyObject *dtype = ndim > 0 ? NULL : gr_attribute(key, "dtype");
    const bool is_one = dtype ? ndim == 0 && !is_boolean(dtype) : ndim <= 0;
    Py_XDECREF(dtype);
    PyErr_Clear();
    return is_one;
}

bool gr_key_is_basic(PyObject *key)
{
    PyObject *const *keys = PyTuple_Check(key) ? PySequence_Fast_ITEMS(key) : &key;
    const Py_ssize_t n_keys = PyTuple_Check(key) ? PyTuple_GET_SIZE(key) : 1;
    for (Py_ssize_t k = 0; k < n_keys; k++)
        if (keys[k] != Py_None && keys[k] != Py_Ellipsis && !PySlice_Check(keys[k]) &&
            !is_position(keys[k]))
            return false;
    return true;
}

static int take_position(const gr_data *from, int axis, PyObject *key, gr_view_layout *to)
{
    if (!is_position(key)) {
        PyObject *name = PyType_GetName(Py_TYPE(key));
        if (!name) return -1;
        gr_refuse(PyExc_IndexError, "only integers, slices, ... and None give a view, not %U",
                  name);
        Py_DECREF(name);
        return -1;
    }
    PyObject *integer = PyNumber_Index(key);
    if (!integer) return -1;
    const int64_t extent = from->shape[axis];
    const int64_t position = PyNumber_AsSsize_t(integer, NULL); /* Clipped, so still outside. */
    const bool is_inside = -extent <= position && position < extent;
    if (is_inside)
        to->start += (position < 0 ? position + extent : position) * from->stride_bytes[axis];
    else
        gr_refuse(PyExc_IndexError, "index %S is out of bounds for axis %d with size %lld", integer,
                  axis, (long long)extent);
    Py_DECREF(integer);
    return is_inside ? 0 : -1;
}

static int take_slice(const gr_data *from, int axis, PyObject *slice, gr_view_layout *to)
{
    Py_ssize_t start = 0;
    Py_ssize_t stop = 0;
    Py_ssize_t step = 0;
    if (PySlice_Unpack(slice, &start, &stop, &step) < 0) return -1;
    const int64_t length = PySlice_AdjustIndices(from->shape[axis], &start, &stop, step);
    const int64_t stride = from->stride_bytes[axis];
    if (length > 0) to->start += start * stride;
    append_axis(to, length, length > 1 ? stride * step : stride);
    return 0;
}

/* The number of axes that the keys leave for an ellipsis to stand for, or -1. */
static int count_unindexed(int ndim, PyObject *const *keys, Py_ssize_t n_keys)
{
    Py_ssize_t ellipses = 0;
    Py_ssize_t added = 0;
    Py_ssize_t sliced = 0;
    for (Py_ssize_t k = 0; k < n_keys; k++) {
        ellipses += keys[k] == Py_Ellipsis;
        added += keys[k] == Py_None;
        sliced += PySlice_Check(keys[k]);
    }
    if (ellipses > 1)
        return gr_refuse(PyExc_IndexError, "an index can only have a single ellipsis ('...')");
    const Py_ssize_t indexed = n_keys - ellipses - added;
    if (indexed > ndim)
        return gr_refuse(
            PyExc_IndexError,
            "too many indices for array: array is %d-dimensional, but %zd were indexed", ndim,
            indexed);
    const Py_ssize_t new_ndim = ndim - indexed + sliced + added;
    if (new_ndim > GR_MAX_DIMS)
        return gr_refuse(PyExc_IndexError, "at most %d dimensions are supported, not %zd",
                         GR_MAX_DIMS, new_ndim);
    return ndim - (int)indexed;
}

int gr_layout_index(const gr_data *from, PyObject *key, gr_view_layout *to)
{
    PyObject *const *keys = PyTuple_Check(key) ? PySequence_Fast_ITEMS(key) : &key;
    const Py_ssize_t n_keys = PyTuple_Check(key) ? PyTuple_GET_SIZE(key) : 1;
    const int unindexed = count_unindexed(from->ndim, keys, n_keys);
    if (unindexed < 0) return -1;
    to->start = from->address;
    to->ndim = 0;
    int axis = 0;
    for (Py_ssize_t k = 0; k < n_keys; k++) {
        int status = 0;
        if (keys[k] == Py_None) {
            append_axis(to, 1, 0);
        } else if (keys[k] == Py_Ellipsis) {
            for (const int end = axis + unindexed; axis < end; axis++)
                append_axis(to, from->shape[axis], from->stride_bytes[axis]);
        } else if (PySlice_Check(keys[k])) {
            status = take_slice(from, axis++, keys[k], to);
        } else {
            status = take_position(from, axis++, keys[k], to);
        }
        if (status < 0) return -1;
    }
    for (; axis < from->ndim; axis++) append_axis(to, from->shape[axis], from->stride_bytes[axis]);
    return 0;
}

/* --- Transposing and broadcasting --- */

static int refuse_axis(int64_t axis, int ndim)
{
    PyObject *module = PyImport_ImportModule("numpy.exceptions");
    PyObject *error =
        module ? PyObject_CallMethod(module, "AxisError", "Li", (long long)axis, ndim) : NULL;
    if (error) PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(module);
    Py_XDECREF(error);
    return -1;
}

static int read_order(PyObject *args, int ndim, int64_t *order)
{
    if (!args || PyTuple_GET_SIZE(args) == 0 || unpacked(args) == Py_None) {
        for (int d = 0; d < ndim; d++) order[d] = ndim - 1 - d;
        return 0;
    }
    const int count = read_integers(unpacked(args), order);
    if (count < 0) return -1;
    if (count != ndim) return gr_refuse(PyExc_ValueError, "axes don't match array");
    bool is_taken[GR_MAX_DIMS] = {0};
    for (int d = 0; d < ndim; d++) {
        if (order[d] < -ndim || order[d] >= ndim) return refuse_axis(order[d], ndim);
        if (order[d] < 0) order[d] += ndim;
        if (is_taken[order[d]]) return gr_refuse(PyExc_ValueError, "repeated axis in transpose");
        is_taken[order[d]] = true;
    }
    return 0;
}

int gr_layout_transpose(const gr_data *from, PyObject *args, gr_view_layout *to)
{
    int64_t order[GR_MAX_DIMS] = {0};
    if (read_order(args, from->ndim, order) < 0) return -1;
    to->start = from->address;
    to->ndim = 0;
    for (int d = 0; d < from->ndim; d++)
        append_axis(to, from->shape[order[d]], from->stride_bytes[order[d]]);
    return 0;
}

/* Raises a ValueError. `format` takes `first`, which may be NULL for a failure, and the shape. */
static int refuse_shape(const char *format, PyObject *first, const gr_view_layout *layout)
{
    PyObject *shape = first ? gr_dims_tuple(layout->shape, layout->ndim) : NULL;
    if (shape) gr_refuse(PyExc_ValueError, format, first, shape);
    Py_XDECREF(first);
    Py_XDECREF(shape);
    return -1;
}

int gr_layout_broadcast(const gr_data *from, PyObject *shape, gr_view_layout *to)
{
    to->start = from->address;
    to->ndim = gr_read_shape(shape, to->shape);
    if (to->ndim < 0) return -1;
    const int added = to->ndim - from->ndim;
    bool fits = added >= 0;
    for (int d = 0; fits && d < to->ndim; d++) {
        const bool is_kept = d >= added && from->shape[d - added] == to->shape[d];
        to->strides[d] = is_kept ? from->stride_bytes[d - added] : 0;
        fits = is_kept || d < added || from->shape[d - added] == 1;
    }
    if (fits) return 0;
    return refuse_shape("cannot broadcast an array of shape %S to shape %S",
                        gr_dims_tuple(from->shape, from->ndim), to);
}

/* --- Reshaping --- */

/* The product of the extents that are not negative, or -1 if it overflows. */
static int64_t known_size(const int64_t *shape, int ndim)
{
    int64_t size = 1;
    bool overflows = false;
    for (int d = 0; d < ndim; d++) {
        if (shape[d] == 0) return 0;
        if (shape[d] > 0) overflows |= __builtin_mul_overflow(size, shape[d], &size);
    }
    return overflows ? -1 : size;
}

/* Works out the negative extent, if there is one, and checks that the shape has that size. */
static int complete_shape(gr_view_layout *layout, int64_t size)
{
    int unknown = -1;
    for (int d = 0; d < layout->ndim; d++) {
        if (layout->shape[d] >= 0) continue;
        if (unknown >= 0)
            return gr_refuse(PyExc_ValueError, "can only specify one unknown dimension");
        unknown = d;
    }
    const int64_t known = known_size(layout->shape, layout->ndim);
    if (unknown < 0 && known == size) return 0;
    if (unknown >= 0 && known > 0 && size % known == 0) {
        layout->shape[unknown] = size / known;
        return 0;
    }
    return refuse_shape("cannot reshape array of size %S into shape %S", PyLong_FromLongLong(size),
                        layout);
}

/* Working outwards, each new axis takes its elements from a run of evenly spaced ones. Where the
 * run is too short, the next old axis must continue it. */
static bool find_strides(const gr_data *from, gr_view_layout *to)
{
    int old = from->ndim; /* The axes from here on have been taken into runs. */
    while (old > 0 && from->shape[old - 1] == 1) old--;
    int64_t run = 1;
    int64_t step = from->ndim ? from->stride_bytes[(old ? old : from->ndim) - 1] : 0;
    for (int d = to->ndim - 1; d >= 0; d--) {
        while (run % to->shape[d] != 0) {
            old--;
            if (from->shape[old] == 1) continue;
            if (run == 1) step = from->stride_bytes[old];
            if (from->stride_bytes[old] != run * step) return false;
            run *= from->shape[old];
        }
        to->strides[d] = step;
        run /= to->shape[d];
        step *= to->shape[d];
    }
    return true;
}

int gr_layout_reshape(const gr_data *from, PyObject *args, gr_view_layout *to)
{
    to->start = from->address;
    to->ndim = read_integers(unpacked(args), to->shape);
    if (to->ndim < 0) return -1;
    const int64_t size = known_size(from->shape, from->ndim);
    if (size < 0) return gr_refuse(PyExc_ValueError, "cannot reshape 2**63 elements or more");
    if (complete_shape(to, size) < 0) return -1;
    if (size > 0) return find_strides(from, to) ? 0 : 1;
    memset(to->strides, 0, sizeof to->strides);
    return 0;
}
