/* Strided, the base of gr.Array, and the functions that make one. */
#include "python/array/strided.h"

#include <structmember.h>

#include "python/array/layout.h"

_Static_assert(sizeof(npy_intp) == sizeof(int64_t), "NumPy's shapes are read in place");

PyTypeObject *gr_strided_type;
static PyTypeObject *array_type; /* The subclass that Python has registered. */

/* Small calls take several looks, and copying each from a temporary would stall. */
static void look_at(const gr_strided *self, gr_data *data)
{
    *data = (gr_data){.address = self->address,
                      .device = self->memory->device,
                      .dtype = self->dtype,
                      .ndim = self->ndim,
                      .shape = self->dims,
                      .stride_bytes = self->dims + self->ndim,
                      .is_writable = self->is_writable,
                      .memory = self->memory};
}

static gr_data data_of_strided(const gr_strided *self)
{
    gr_data data;
    look_at(self, &data);
    return data;
}

int gr_data_of(PyObject *object, gr_data *data)
{
    if (!PyArray_CheckExact(object) && PyObject_TypeCheck(object, gr_strided_type)) {
        look_at((gr_strided *)object, data);
        return 0;
    }
    if (!PyArray_Check(object)) {
        gr_refuse(PyExc_TypeError, "expected an array, not %s", Py_TYPE(object)->tp_name);
        return -1;
    }
    PyArrayObject *array = (PyArrayObject *)object;
    *data = (gr_data){.address = (int64_t)PyArray_DATA(array),
                      .device = GR_CPU,
                      .dtype = gr_dtype_of(PyArray_DESCR(array)),
                      .ndim = PyArray_NDIM(array),
                      .shape = PyArray_DIMS(array),
                      .stride_bytes = PyArray_STRIDES(array),
                      .is_swapped = PyArray_ISBYTESWAPPED(array),
                      .is_writable = PyArray_ISWRITEABLE(array)};
    if (data->dtype >= 0) return 0;
    return gr_refuse(PyExc_TypeError, "gpured has no arrays of %R", PyArray_DESCR(array));
}

int64_t gr_data_contiguous_bytes(const gr_data *data)
{
    if (gr_data_size(data) == 0) return 0;
    int64_t bytes = gr_itemsize(data->dtype);
    for (int d = data->ndim - 1; d >= 0; d--) {
        if (data->shape[d] != 1 && data->stride_bytes[d] != bytes) return -1;
        bytes *= data->shape[d];
    }
    return data->is_swapped ? -1 : bytes;
}

int64_t gr_data_size(const gr_data *data)
{
    int64_t size = 1;
    for (int d = 0; d < data->ndim; d++) size *= data->shape[d];
    return size;
}

bool gr_data_is_aligned(const gr_data *data)
{
    const int unit = gr_itemsize(data->dtype) / (gr_dtype_in(data->dtype, GR_COMPLEXES) ? 2 : 1);
    int64_t bits = data->address;
    for (int d = 0; d < data->ndim; d++)
        if (data->shape[d] > 1) bits |= data->stride_bytes[d];
    return (bits & (unit - 1)) == 0 || gr_data_size(data) == 0;
}

/* Checks the shape, as NumPy does, and gives the strides of C order. */
static int lay_out(int dtype, int ndim, const int64_t *shape, int64_t *stride_bytes)
{
    int64_t step = gr_itemsize(dtype);
    for (int d = ndim - 1; d >= 0; d--) {
        stride_bytes[d] = step;
        if (shape[d] < 0) return gr_refuse(PyExc_ValueError, "negative dimensions are not allowed");
        if (__builtin_mul_overflow(step, gr_max(shape[d], 1), &step))
            return gr_refuse(PyExc_ValueError, "array is too big: it has 2**63 bytes or more");
    }
    return 0;
}

/* The addresses that the elements cover, or false if those overflow. */
static bool find_span(const gr_data *data, int64_t *start, int64_t *end)
{
    *start = *end = data->address;
    if (gr_data_size(data) == 0) return true;
    bool overflows = __builtin_add_overflow(*end, gr_itemsize(data->dtype), end);
    for (int d = 0; d < data->ndim; d++) {
        int64_t reach = 0;
        overflows |= __builtin_mul_overflow(data->stride_bytes[d], data->shape[d] - 1, &reach);
        int64_t *side = reach < 0 ? start : end;
        overflows |= __builtin_add_overflow(*side, reach, side);
    }
    return !overflows;
}

/* Takes over the caller's reference to `memory`, which may be NULL for a failure. */
static PyObject *new_array(const gr_data *data, gr_memory *memory)
{
    if (!memory) return NULL;
    gr_strided *self = (gr_strided *)array_type->tp_alloc(array_type, 2 * (Py_ssize_t)data->ndim);
    if (!self) {
        Py_DECREF(memory);
        return NULL;
    }
    self->memory = memory;
    self->address = data->address;
    self->dtype = data->dtype;
    self->ndim = data->ndim;
    self->is_writable = data->is_writable;
    for (int d = 0; d < data->ndim; d++) {
        self->dims[d] = data->shape[d];
        self->dims[data->ndim + d] = data->stride_bytes[d];
    }
    return (PyObject *)self;
}

PyObject *gr_array_empty(int device, int dtype, int ndim, const int64_t *shape,
                         const gr_memory *like)
{
    int64_t stride_bytes[GR_MAX_DIMS];
    gr_data data = {.dtype = dtype,
                    .ndim = ndim,
                    .shape = shape,
                    .stride_bytes = stride_bytes,
                    .is_writable = true};
    if (lay_out(dtype, ndim, shape, stride_bytes) < 0) return NULL;
    gr_memory *memory = gr_memory_allocate(device, gr_data_size(&data) * gr_itemsize(dtype), like);
    if (memory) data.address = memory->start;
    return new_array(&data, memory);
}

/* Checks a layout that comes from outside, and finds its span. */
static int check_layout(gr_data *data, int64_t *c_order, int64_t *start, int64_t *end)
{
    if (lay_out(data->dtype, data->ndim, data->shape, c_order) < 0) return -1;
    if (!data->stride_bytes) data->stride_bytes = c_order;
    if (!find_span(data, start, end))
        return gr_refuse(PyExc_ValueError, "the strides reach past 64-bit addresses");
    if (data->is_swapped || !gr_data_is_aligned(data))
        return gr_refuse(PyExc_ValueError, "the data is not aligned and in native byte order");
    return 0;
}

PyObject *gr_array_borrow(const gr_data *data, PyObject *owner)
{
    gr_data checked = *data;
    int64_t c_order[GR_MAX_DIMS];
    int64_t start = 0;
    int64_t end = 0;
    if (check_layout(&checked, c_order, &start, &end) < 0) return NULL;
    if (data->address == 0 && start < end)
        return PyErr_Format(PyExc_ValueError, "the array has no memory to read its elements from");
    return new_array(&checked, gr_memory_borrow(data->device, start, end, owner));
}

int gr_read_layout(PyObject *shape, PyObject *strides, int64_t dims[2][GR_MAX_DIMS], gr_data *data)
{
    data->shape = dims[0];
    data->stride_bytes = strides == Py_None ? NULL : dims[1];
    data->ndim = gr_read_dims(shape, dims[0]);
    if (data->ndim < 0) return -1;
    const int n_strides = strides == Py_None ? data->ndim : gr_read_dims(strides, dims[1]);
    if (n_strides < 0) return -1;
    if (n_strides == data->ndim) return 0;
    return gr_refuse(PyExc_ValueError, "the shape and the strides differ in length");
}

/* --- Strided --- */

static void strided_dealloc(gr_strided *self)
{
    PyTypeObject *type = Py_TYPE(self);
    if (self->weak_references) PyObject_ClearWeakRefs((PyObject *)self);
    Py_XDECREF(self->memory);
    Py_XDECREF(self->library);
    type->tp_free(self);
    Py_DECREF(type);
}

/* Takes `data` for a layout within the array's memory. */
static PyObject *new_view(const gr_strided *self, const gr_data *data)
{
    PyObject *view = new_array(data, (gr_memory *)Py_NewRef(self->memory));
    if (view) ((gr_strided *)view)->library = Py_XNewRef(self->library);
    return view;
}

PyObject *gr_array_view(PyObject *array, const gr_data *layout)
{
    return new_view((gr_strided *)array, layout);
}

static PyObject *view_with(const gr_strided *self, const gr_view_layout *layout)
{
    int64_t c_order[GR_MAX_DIMS];
    if (lay_out(self->dtype, layout->ndim, layout->shape, c_order) < 0) return NULL;
    return new_view(self, &(gr_data){.address = layout->start,
                                     .dtype = self->dtype,
                                     .ndim = layout->ndim,
                                     .shape = layout->shape,
                                     .stride_bytes = layout->strides,
                                     .is_writable = self->is_writable});
}

static PyObject *strided_subscript(gr_strided *self, PyObject *key)
{
    if (!gr_key_is_basic(key)) return PyObject_CallMethod((PyObject *)self, "_picked", "(O)", key);
    const gr_data data = data_of_strided(self);
    gr_view_layout layout;
    return gr_layout_index(&data, key, &layout) < 0 ? NULL : view_with(self, &layout);
}

/* It makes the array a sequence. pandas takes any other object with __float__ for a scalar. */
static PyObject *strided_item_at(gr_strided *self, Py_ssize_t position)
{
    PyObject *key = PyLong_FromSsize_t(position);
    if (key) Py_SETREF(key, strided_subscript(self, key));
    return key;
}

static PyObject *strided_transpose(gr_strided *self, PyObject *args)
{
    const gr_data data = data_of_strided(self);
    gr_view_layout layout;
    return gr_layout_transpose(&data, args, &layout) < 0 ? NULL : view_with(self, &layout);
}

static PyObject *strided_reshape(gr_strided *self, PyObject *args)
{
    const gr_data data = data_of_strided(self);
    gr_view_layout layout;
    const int status = gr_layout_reshape(&data, args, &layout);
    if (status <= 0) return status < 0 ? NULL : view_with(self, &layout);

    gr_strided *copy = (gr_strided *)gr_array_copy((PyObject *)self);
    if (!copy) return NULL;
    layout.start = copy->address;
    lay_out(self->dtype, layout.ndim, layout.shape, layout.strides);
    PyObject *view = view_with(copy, &layout);
    Py_DECREF(copy);
    return view;
}

static PyObject *strided_broadcast(gr_strided *self, PyObject *shape)
{
    const gr_data data = data_of_strided(self);
    gr_view_layout layout;
    PyObject *view =
        gr_layout_broadcast(&data, shape, &layout) < 0 ? NULL : view_with(self, &layout);
    if (view) ((gr_strided *)view)->is_writable = false;
    return view;
}

static PyObject *get_transposed(gr_strided *self, void *unused)
{
    return strided_transpose(self, NULL);
}

static PyObject *get_real(gr_strided *self, void *unused)
{
    if (!gr_dtype_in(self->dtype, GR_COMPLEXES)) return Py_NewRef(self);
    gr_data data = data_of_strided(self);
    data.dtype = self->dtype == GR_C64 ? GR_F32 : GR_F64;
    return new_view(self, &data);
}

static Py_ssize_t strided_length(gr_strided *self)
{
    return self->ndim ? self->dims[0] : gr_refuse(PyExc_TypeError, "len() of unsized object");
}

static PyObject *strided_view(gr_strided *self, PyObject *args)
{
    gr_data data = data_of_strided(self);
    long long offset = 0;
    PyObject *shape = NULL;
    PyObject *strides = NULL;
    int64_t dims[2][GR_MAX_DIMS];
    int64_t start = 0;
    int64_t end = 0;
    int64_t c_order[GR_MAX_DIMS];
    if (!PyArg_ParseTuple(args, "LOOO&", &offset, &shape, &strides, gr_dtype_converter,
                          &data.dtype) ||
        gr_read_layout(shape, strides, dims, &data) < 0)
        return NULL;
    data.address += offset;
    if (check_layout(&data, c_order, &start, &end) < 0) return NULL;
    if (start < end && (start < self->memory->start || end > self->memory->end))
        return PyErr_Format(PyExc_ValueError, "the view leaves the array's memory");
    return new_view(self, &data);
}

static PyObject *strided_forbid_writes(gr_strided *self, PyObject *unused)
{
    self->is_writable = false;
    Py_RETURN_NONE;
}

static PyObject *strided_on_write(gr_strided *self, PyObject *args)
{
    if (PyTuple_GET_SIZE(args) != 2)
        return PyErr_Format(PyExc_TypeError, "expected a function and its argument");
    Py_XSETREF(self->memory->on_write, Py_NewRef(args));
    Py_RETURN_NONE;
}

static PyObject *strided_copy(PyObject *self, PyObject *unused) { return gr_array_copy(self); }

static PyObject *get_end(gr_strided *self, void *unused)
{
    return PyLong_FromLongLong(self->memory->end);
}

static PyObject *get_shape(gr_strided *self, void *unused)
{
    return gr_dims_tuple(self->dims, self->ndim);
}

static PyObject *get_strides(gr_strided *self, void *unused)
{
    return gr_dims_tuple(self->dims + self->ndim, self->ndim);
}

static PyObject *get_dtype(gr_strided *self, void *unused)
{
    return Py_XNewRef(gr_descr_of(self->dtype));
}

static PyObject *get_device(gr_strided *self, void *unused)
{
    return Py_NewRef(gr_device_name(self->memory->device));
}

static PyObject *get_size(gr_strided *self, void *unused)
{
    const gr_data data = data_of_strided(self);
    return PyLong_FromLongLong(gr_data_size(&data));
}

static PyObject *get_itemsize(gr_strided *self, void *unused)
{
    return PyLong_FromLong(gr_itemsize(self->dtype));
}

static PyObject *get_nbytes(gr_strided *self, void *unused)
{
    const gr_data data = data_of_strided(self);
    return PyLong_FromLongLong(gr_data_size(&data) * gr_itemsize(self->dtype));
}

static PyGetSetDef strided_properties[] = {
    {"shape", (getter)get_shape, NULL, "The length of each axis.", NULL},
    {"strides", (getter)get_strides, NULL, "The bytes to step along each axis.", NULL},
    {"dtype", (getter)get_dtype, NULL, "The elements' NumPy dtype.", NULL},
    {"device", (getter)get_device, NULL, "Where the data is: a name from devices().", NULL},
    {"size", (getter)get_size, NULL, "The number of elements.", NULL},
    {"T", (getter)get_transposed, NULL, "A view with the axes reversed.", NULL},
    {"real", (getter)get_real, NULL, "A view of the real parts.", NULL},
    {"itemsize", (getter)get_itemsize, NULL, "The bytes in one element.", NULL},
    {"__cuda_array_interface__", gr_strided_cuda_interface, NULL, NULL, NULL},
    {"_end", (getter)get_end, NULL, NULL, NULL},
    {"nbytes", (getter)get_nbytes, NULL, "The bytes that the elements would fill.", NULL},
    {0},
};

static PyMemberDef strided_members[] = {
    {"ndim", T_INT, offsetof(gr_strided, ndim), READONLY, "The number of axes."},
    {"_address", T_LONGLONG, offsetof(gr_strided, address), READONLY, NULL},
    {"_writable", T_BOOL, offsetof(gr_strided, is_writable), READONLY, NULL},
    {"_library", T_OBJECT, offsetof(gr_strided, library), 0, NULL},
    {"__weaklistoffset__", T_PYSSIZET, offsetof(gr_strided, weak_references), READONLY, NULL},
    {0},
};

static PyMethodDef strided_methods[] = {
    {"transpose", GR_METHOD(strided_transpose), METH_VARARGS,
     "transpose($self, /, *axes)\n--\n\n"
     "A view with the axes in the given order, or else reversed."},
    {"reshape", GR_METHOD(strided_reshape), METH_VARARGS,
     "reshape($self, /, *shape)\n--\n\n"
     "The elements, in C order, with another shape: a view if the strides allow one."},
    {"_broadcast", GR_METHOD(strided_broadcast), METH_O, NULL},
    {"_view", GR_METHOD(strided_view), METH_VARARGS, NULL},
    {"_forbid_writes", GR_METHOD(strided_forbid_writes), METH_NOARGS, NULL},
    {"_on_write", GR_METHOD(strided_on_write), METH_VARARGS, NULL},
    {"copy", strided_copy, METH_NOARGS,
     "copy($self, /)\n--\n\nA copy in C order, on the same device."},
    {"__copy__", strided_copy, METH_NOARGS, NULL},
    {"__deepcopy__", strided_copy, METH_O, NULL},
    {"item", gr_strided_item, METH_NOARGS,
     "item($self, /)\n--\n\nThe only element, as a Python scalar."},
    {"__complex__", gr_strided_complex, METH_NOARGS, NULL},
    {"__format__", gr_strided_format, METH_O, NULL},
    {"__dlpack__", GR_METHOD(gr_strided_dlpack), METH_VARARGS | METH_KEYWORDS,
     "__dlpack__($self, /, *, stream=None, max_version=None, dl_device=None, copy=None)\n--\n\n"},
    {"__dlpack_device__", gr_strided_dlpack_device, METH_NOARGS, NULL},
    {0},
};

static PyType_Spec strided_spec = {
    .name = "gpured._core.Strided",
    .basicsize = sizeof(gr_strided),
    .itemsize = sizeof(int64_t),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_IMMUTABLETYPE |
             Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .slots = (PyType_Slot[]){{Py_tp_dealloc, strided_dealloc},
                             {Py_nb_float, gr_strided_float},
                             {Py_nb_int, gr_strided_int},
                             {Py_nb_index, gr_strided_index},
                             {Py_nb_bool, gr_strided_bool},
                             {Py_mp_subscript, strided_subscript},
                             {Py_mp_length, strided_length},
                             {Py_sq_length, strided_length},
                             {Py_sq_item, strided_item_at},
                             {Py_tp_getset, strided_properties},
                             {Py_tp_members, strided_members},
                             {Py_tp_methods, strided_methods},
                             {0}},
};

/* --- The module's functions --- */

static PyObject *set_array_type(PyObject *module, PyObject *type)
{
    if (!PyType_Check(type) || !PyType_IsSubtype((PyTypeObject *)type, gr_strided_type))
        return PyErr_Format(PyExc_TypeError, "%R is no subclass of Strided", type);
    Py_SETREF(array_type, (PyTypeObject *)Py_NewRef(type));
    Py_RETURN_NONE;
}

static PyObject *as_shape(PyObject *module, PyObject *object)
{
    int64_t shape[GR_MAX_DIMS];
    const int ndim = gr_read_shape(object, shape);
    return ndim < 0 ? NULL : gr_dims_tuple(shape, ndim);
}

static PyObject *from_numpy(PyObject *module, PyObject *args)
{
    PyObject *ndarray = NULL;
    int is_new = 0;
    gr_data data;
    if (!PyArg_ParseTuple(args, "O!|p", &PyArray_Type, &ndarray, &is_new) ||
        gr_data_of(ndarray, &data) < 0)
        return NULL;
    PyObject *array = gr_array_borrow(&data, ndarray);
    if (array && is_new) gr_memory_count_as_ours(((gr_strided *)array)->memory);
    return array;
}

bool gr_data_overlap(const gr_data *a, const gr_data *b)
{
    int64_t start[2];
    int64_t end[2];
    find_span(a, &start[0], &end[0]);
    find_span(b, &start[1], &end[1]);
    return a->device == b->device && gr_max(start[0], start[1]) < gr_min(end[0], end[1]);
}

bool gr_same_view(const gr_data *a, const gr_data *b)
{
    if (a->address != b->address || a->device != b->device || a->dtype != b->dtype ||
        a->ndim != b->ndim || a->is_swapped != b->is_swapped)
        return false;
    /* Memory that was borrowed twice may have work pending on either stream. */
    if (a->memory && b->memory && a->memory->stream != b->memory->stream) return false;
    for (int d = 0; d < a->ndim; d++)
        if (a->shape[d] != b->shape[d] ||
            (a->shape[d] > 1 && a->stride_bytes[d] != b->stride_bytes[d]))
            return false;
    return true;
}

int gr_data_check_writable(const gr_data *data)
{
    if (!data->is_writable) return gr_refuse(PyExc_ValueError, "output array is read-only");
    for (int d = 0; d < data->ndim; d++)
        if (data->shape[d] > 1 && data->stride_bytes[d] == 0 && gr_data_size(data) > 0)
            return gr_refuse(PyExc_ValueError, "output array overlaps itself along axis %d", d);
    return 0;
}

static PyObject *check_writable(PyObject *module, PyObject *array)
{
    gr_data data;
    if (gr_data_of(array, &data) < 0 || gr_data_check_writable(&data) < 0) return NULL;
    Py_RETURN_NONE;
}

static PyObject *is_addressable(PyObject *module, PyObject *args)
{
    PyObject *array = NULL;
    int device = GR_CPU;
    gr_data data;
    if (!PyArg_ParseTuple(args, "OO&", &array, gr_device_converter, &device) ||
        gr_data_of(array, &data) < 0)
        return NULL;
    return PyBool_FromLong(data.device == device && !data.is_swapped && gr_data_is_aligned(&data));
}

static PyObject *may_overlap(PyObject *module, PyObject *args)
{
    PyObject *objects[2];
    gr_data data[2];
    int unless_same = 0;
    if (!PyArg_ParseTuple(args, "OO|p", &objects[0], &objects[1], &unless_same)) return NULL;
    if (gr_data_of(objects[0], &data[0]) < 0 || gr_data_of(objects[1], &data[1]) < 0) return NULL;
    return PyBool_FromLong(gr_data_overlap(&data[0], &data[1]) &&
                           !(unless_same && gr_same_view(&data[0], &data[1])));
}

static PyMethodDef methods[] = {
    {"set_array_type", set_array_type, METH_O, NULL},
    {"as_shape", as_shape, METH_O, NULL},
    {"from_numpy", from_numpy, METH_VARARGS, NULL},
    {"check_writable", check_writable, METH_O, NULL},
    {"is_addressable", is_addressable, METH_VARARGS, NULL},
    {"may_overlap", may_overlap, METH_VARARGS, NULL},
    {0},
};

int gr_add_strided_binding(PyObject *module)
{
    gr_strided_type = gr_add_type(module, &strided_spec);
    array_type = (PyTypeObject *)Py_XNewRef(gr_strided_type);
    return array_type ? PyModule_AddFunctions(module, methods) : -1;
}
