/* Frame: the shape that a graph's operands broadcast to, and what decides where it is evaluated.
 * An extent is an int, or else stands for a length that is not known yet. */
#include "python/graph.h"

#include <structmember.h>

static PyTypeObject *frame_type;
PyObject *gr_scalar_frame;

bool gr_is_frame(PyObject *object) { return Py_IS_TYPE(object, frame_type); }

const gr_frame *gr_frame_of(PyObject *object)
{
    if (Py_IS_TYPE(object, frame_type)) return (gr_frame *)object;
    gr_refuse(PyExc_TypeError, "expected a Frame, not %s", Py_TYPE(object)->tp_name);
    return NULL;
}

PyObject *gr_frame_new(PyObject *shape, PyObject *anchors, PyObject *device)
{
    gr_frame *self = (gr_frame *)frame_type->tp_alloc(frame_type, 0);
    if (!self) return NULL;
    self->shape = Py_NewRef(shape);
    self->anchors = Py_NewRef(anchors);
    self->device = Py_NewRef(device);
    return (PyObject *)self;
}

static PyObject *frame_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    PyObject *shape = NULL, *anchors = ((gr_frame *)gr_scalar_frame)->anchors, *device = Py_None;
    if (!PyArg_ParseTuple(args, "O!|O!O:Frame", &PyTuple_Type, &shape, &PyTuple_Type, &anchors,
                          &device))
        return NULL;
    return gr_frame_new(shape, anchors, device);
}

static void frame_dealloc(gr_frame *self)
{
    PyTypeObject *type = Py_TYPE(self);
    Py_XDECREF(self->shape);
    Py_XDECREF(self->anchors);
    Py_XDECREF(self->device);
    type->tp_free(self);
    Py_DECREF(type);
}

/* --- Joining. Each function here returns a new reference, or NULL with an exception. --- */

static bool is_one(PyObject *extent)
{
    int overflows = 0;
    return PyLong_CheckExact(extent) && PyLong_AsLongAndOverflow(extent, &overflows) == 1;
}

/* It is `a` itself if `b` adds nothing. */
static PyObject *broadcast_shapes(PyObject *a, PyObject *b)
{
    PyObject *longer = PyTuple_GET_SIZE(a) >= PyTuple_GET_SIZE(b) ? a : b;
    PyObject *shorter = longer == a ? b : a;
    const Py_ssize_t missing = PyTuple_GET_SIZE(longer) - PyTuple_GET_SIZE(shorter);
    PyObject *shape = PyTuple_New(PyTuple_GET_SIZE(longer));
    bool is_a = longer == a;
    for (Py_ssize_t d = 0; shape && d < PyTuple_GET_SIZE(longer); d++) {
        PyObject *m = PyTuple_GET_ITEM(longer, d);
        PyObject *n = d < missing ? m : PyTuple_GET_ITEM(shorter, d - missing);
        PyTuple_SET_ITEM(shape, d, Py_NewRef(is_one(m) ? n : m));
        is_a &= !is_one(m) || is_one(n);
        if (is_one(m) || is_one(n) || PyObject_RichCompareBool(m, n, Py_EQ) == 1) continue;
        const bool are_known = PyLong_Check(m) && PyLong_Check(n);
        gr_refuse(PyExc_ValueError, "operands could not be broadcast together with shapes %R %R%s",
                  a, b, are_known ? "" : "; call the Dask array's compute_chunk_sizes() first");
        Py_CLEAR(shape);
    }
    if (shape && is_a) Py_SETREF(shape, Py_NewRef(a));
    return shape;
}

static PyObject *device_of(PyObject *array)
{
    if (PyArray_CheckExact(array)) return Py_XNewRef(gr_device_name(GR_CPU));
    return gr_attribute(array, "device");
}

/* Whether one of `anchors` is on the device of `array`, or -1. */
static int has_device_of(PyObject *anchors, PyObject *array)
{
    PyObject *device = device_of(array);
    int found = device ? 0 : -1;
    for (Py_ssize_t i = 0; found == 0 && i < PyTuple_GET_SIZE(anchors); i++) {
        PyObject *other = device_of(PyTuple_GET_ITEM(anchors, i));
        found = other ? PyObject_RichCompareBool(device, other, Py_EQ) : -1;
        Py_XDECREF(other);
    }
    Py_XDECREF(device);
    return found;
}

static PyObject *join_anchors(PyObject *first, PyObject *second)
{
    PyObject *anchors = Py_NewRef(first);
    for (Py_ssize_t i = 0; anchors && i < PyTuple_GET_SIZE(second); i++) {
        const int found = has_device_of(anchors, PyTuple_GET_ITEM(second, i));
        if (found == 1) continue;
        PyObject *one = found == 0 ? PyTuple_GetSlice(second, i, i + 1) : NULL;
        Py_SETREF(anchors, one ? PySequence_Concat(anchors, one) : NULL);
        Py_XDECREF(one);
    }
    return anchors;
}

/* A GPU is preferred to the CPU, and that to no choice. */
static PyObject *join_devices(PyObject *a, PyObject *b)
{
    int devices[] = {GR_CPU - 1, GR_CPU - 1};
    if ((a != Py_None && !gr_device_converter(a, &devices[0])) ||
        (b != Py_None && !gr_device_converter(b, &devices[1])))
        return NULL;
    if (devices[0] > GR_CPU && devices[1] > GR_CPU && devices[0] != devices[1])
        return PyErr_Format(PyExc_ValueError, "operands are on %U and %U; use one GPU", a, b);
    return Py_NewRef(devices[0] >= devices[1] ? a : b);
}

PyObject *gr_frame_join(PyObject *frame, PyObject *object)
{
    if (object == frame || object == gr_scalar_frame) return Py_NewRef(frame);
    const gr_frame *self = (gr_frame *)frame, *other = gr_frame_of(object);
    if (!other) return NULL;
    if (frame == gr_scalar_frame) return Py_NewRef(object);
    PyObject *shape = broadcast_shapes(self->shape, other->shape);
    PyObject *anchors = shape ? join_anchors(self->anchors, other->anchors) : NULL;
    PyObject *device = anchors ? join_devices(self->device, other->device) : NULL;
    const bool is_same = shape == self->shape && anchors == self->anchors && device == self->device;
    PyObject *joined = is_same ? Py_NewRef(frame) : NULL;
    if (device && !is_same) joined = gr_frame_new(shape, anchors, device);
    Py_XDECREF(shape);
    Py_XDECREF(anchors);
    Py_XDECREF(device);
    return joined;
}

static PyObject *frame_enclose(gr_frame *self, PyObject *args)
{
    PyObject *other = NULL, *what = NULL;
    if (!PyArg_UnpackTuple(args, "enclose", 2, 2, &other, &what)) return NULL;
    gr_frame *joined = (gr_frame *)gr_frame_join((PyObject *)self, other);
    if (joined && PyObject_RichCompareBool(joined->shape, self->shape, Py_EQ) != 1) {
        gr_refuse(PyExc_ValueError, "%S of shape %R does not broadcast to %R", what,
                  ((gr_frame *)other)->shape, self->shape);
        Py_CLEAR(joined);
    }
    return (PyObject *)joined;
}

static PyObject *frame_reshaped(gr_frame *self, PyObject *shape)
{
    if (!PyTuple_Check(shape)) return PyErr_Format(PyExc_TypeError, "a shape is a tuple");
    return gr_frame_new(shape, self->anchors, self->device);
}

static PyMemberDef members[] = {
    {"shape", T_OBJECT_EX, offsetof(gr_frame, shape), READONLY, NULL},
    {"anchors", T_OBJECT_EX, offsetof(gr_frame, anchors), READONLY, NULL},
    {"device", T_OBJECT_EX, offsetof(gr_frame, device), READONLY, NULL},
    {0},
};

static PyMethodDef methods[] = {
    {"join", gr_frame_join, METH_O, NULL},
    {"enclose", GR_METHOD(frame_enclose), METH_VARARGS, NULL},
    {"reshaped", GR_METHOD(frame_reshaped), METH_O, NULL},
    {0},
};

static PyType_Spec spec = {
    .name = "gpured._core.Frame",
    .basicsize = sizeof(gr_frame),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE,
    .slots = (PyType_Slot[]){{Py_tp_new, frame_new},
                             {Py_tp_dealloc, frame_dealloc},
                             {Py_tp_members, members},
                             {Py_tp_methods, methods},
                             {0}},
};

int gr_add_frame_binding(PyObject *module)
{
    frame_type = gr_add_type(module, &spec);
    PyObject *none = frame_type ? PyTuple_New(0) : NULL;
    gr_scalar_frame = none ? gr_frame_new(none, none, Py_None) : NULL;
    Py_XDECREF(none);
    return PyModule_AddObjectRef(module, "SCALAR", gr_scalar_frame);
}
