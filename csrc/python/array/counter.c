/* Counter: an int64 array with no memory, whose element is start + sum(index * step). */
#include "python/array/layout.h"

#include <structmember.h>

typedef struct {
    PyVarObject ob_base;
    int64_t start;
    int ndim;
    int64_t dims[]; /* The shape, then the steps. */
} counter;

static PyTypeObject *counter_type;

static gr_data data_of_counter(const counter *self)
{
    return (gr_data){.address = self->start,
                     .device = GR_CPU,
                     .dtype = GR_I64,
                     .ndim = self->ndim,
                     .shape = self->dims,
                     .stride_bytes = self->dims + self->ndim};
}

bool gr_counter_of(PyObject *object, gr_data *data)
{
    if (!Py_IS_TYPE(object, counter_type)) return false;
    *data = data_of_counter((counter *)object);
    return true;
}

static PyObject *new_counter(const gr_view_layout *layout)
{
    counter *self = (counter *)counter_type->tp_alloc(counter_type, 2 * (Py_ssize_t)layout->ndim);
    if (!self) return NULL;
    self->start = layout->start;
    self->ndim = layout->ndim;
    for (int d = 0; d < layout->ndim; d++) {
        self->dims[d] = layout->shape[d];
        self->dims[layout->ndim + d] = layout->strides[d];
    }
    return (PyObject *)self;
}

/* For "O&": any integer, modulo 2**64. */
static int wrapping_converter(PyObject *integer, void *value)
{
    *(int64_t *)value = (int64_t)PyLong_AsUnsignedLongLongMask(integer);
    return !PyErr_Occurred();
}

static int read_steps(PyObject *sequence, gr_view_layout *layout)
{
    PyObject *steps = PySequence_Tuple(sequence);
    if (!steps) return -1;
    int status = 0;
    if (PyTuple_GET_SIZE(steps) != layout->ndim)
        status = gr_refuse(PyExc_ValueError, "the shape and the steps differ in length");
    for (int d = 0; status == 0 && d < layout->ndim; d++)
        if (!wrapping_converter(PyTuple_GET_ITEM(steps, d), &layout->strides[d])) status = -1;
    Py_DECREF(steps);
    return status;
}

static PyObject *counter_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"start", "shape", "steps", NULL};
    gr_view_layout layout;
    PyObject *shape = NULL;
    PyObject *steps = NULL;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O&OO:Counter", names, wrapping_converter,
                                     &layout.start, &shape, &steps))
        return NULL;
    layout.ndim = gr_read_shape(shape, layout.shape);
    return layout.ndim < 0 || read_steps(steps, &layout) < 0 ? NULL : new_counter(&layout);
}

/* --- Views --- */

typedef int view_rule(const gr_data *from, PyObject *argument, gr_view_layout *to);

static PyObject *view_by(view_rule *rule, counter *self, PyObject *argument)
{
    const gr_data data = data_of_counter(self);
    gr_view_layout layout;
    const int status = rule(&data, argument, &layout);
    if (status > 0)
        gr_refuse(PyExc_ValueError,
                  "these elements are not evenly spaced; reshape first, or compute()");
    return status == 0 ? new_counter(&layout) : NULL;
}

static PyObject *counter_index(counter *self, PyObject *key)
{
    return view_by(gr_layout_index, self, key);
}

static PyObject *counter_transpose(counter *self, PyObject *args)
{
    return view_by(gr_layout_transpose, self, args);
}

static PyObject *counter_reshape(counter *self, PyObject *args)
{
    return view_by(gr_layout_reshape, self, args);
}

static PyObject *counter_broadcast(counter *self, PyObject *shape)
{
    return view_by(gr_layout_broadcast, self, shape);
}

/* --- A counter is a value --- */

static PyObject *get_shape(counter *self, void *unused)
{
    return gr_dims_tuple(self->dims, self->ndim);
}

static PyObject *get_strides(counter *self, void *unused)
{
    return gr_dims_tuple(self->dims + self->ndim, self->ndim);
}

static PyObject *get_dtype(counter *self, void *unused) { return Py_XNewRef(gr_descr_of(GR_I64)); }

static PyObject *arguments_of(counter *self)
{
    return Py_BuildValue("LNN", (long long)self->start, get_shape(self, NULL),
                         get_strides(self, NULL));
}

static PyObject *counter_reduce(counter *self, PyObject *unused)
{
    return Py_BuildValue("ON", counter_type, arguments_of(self));
}

static PyObject *counter_repr(counter *self)
{
    PyObject *arguments = arguments_of(self);
    PyObject *text = arguments ? PyUnicode_FromFormat("Counter%R", arguments) : NULL;
    Py_XDECREF(arguments);
    return text;
}

static Py_hash_t counter_hash(counter *self)
{
    PyObject *arguments = arguments_of(self);
    const Py_hash_t hash = arguments ? PyObject_Hash(arguments) : -1;
    Py_XDECREF(arguments);
    return hash;
}

static PyObject *counter_compare(counter *self, PyObject *object, int op)
{
    if (!Py_IS_TYPE(object, counter_type) || (op != Py_EQ && op != Py_NE)) Py_RETURN_NOTIMPLEMENTED;
    const counter *other = (counter *)object;
    const bool is_equal =
        self->start == other->start && self->ndim == other->ndim &&
        memcmp(self->dims, other->dims, 2 * sizeof *self->dims * (size_t)self->ndim) == 0;
    return PyBool_FromLong(is_equal == (op == Py_EQ));
}

static PyGetSetDef properties[] = {
    {"shape", (getter)get_shape, NULL, NULL, NULL},
    {"strides", (getter)get_strides, NULL, NULL, NULL},
    {"dtype", (getter)get_dtype, NULL, NULL, NULL},
    {0},
};

static PyMemberDef members[] = {
    {"start", T_LONGLONG, offsetof(counter, start), READONLY, NULL},
    {"ndim", T_INT, offsetof(counter, ndim), READONLY, NULL},
    {0},
};

static PyMethodDef methods[] = {
    {"transpose", GR_METHOD(counter_transpose), METH_VARARGS, NULL},
    {"reshape", GR_METHOD(counter_reshape), METH_VARARGS, NULL},
    {"_broadcast", GR_METHOD(counter_broadcast), METH_O, NULL},
    {"__reduce__", GR_METHOD(counter_reduce), METH_NOARGS, NULL},
    {0},
};

static PyType_Spec spec = {
    .name = "gpured._core.Counter",
    .basicsize = sizeof(counter),
    .itemsize = sizeof(int64_t),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE,
    .slots = (PyType_Slot[]){{Py_tp_new, counter_new},
                             {Py_tp_repr, counter_repr},
                             {Py_tp_hash, counter_hash},
                             {Py_tp_richcompare, counter_compare},
                             {Py_mp_subscript, counter_index},
                             {Py_tp_getset, properties},
                             {Py_tp_members, members},
                             {Py_tp_methods, methods},
                             {0}},
};

int gr_add_counter_binding(PyObject *module)
{
    counter_type = gr_add_type(module, &spec);
    return counter_type ? 0 : -1;
}
