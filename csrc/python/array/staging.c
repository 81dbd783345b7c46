/* StagingBuffer: pinned host memory, and a stream of its own that carries it to a GPU. */
#include "python/call.h"

#include <structmember.h>

#include "gpu/runtime/driver.h"

enum { ALIGNMENT = 16 };

typedef struct {
    PyObject ob_base;
    int device;
    Py_ssize_t bytes;
    void *pinned, *stream;
} staging_buffer;

static int open_buffer(const gr_queue *queue, void *argument, gr_error *err)
{
    staging_buffer *self = argument;
    const int status = gr_cu.stream_create(&self->stream, CU_STREAM_NON_BLOCKING);
    if (gr_driver_check(status, "creating a stream", err) < 0) return -1;
    return gr_driver_check(gr_cu.pinned_allocate(&self->pinned, (size_t)self->bytes, 0),
                           "pinning host memory", err);
}

static int wait_for_stream(const gr_queue *queue, void *argument, gr_error *err)
{
    const staging_buffer *self = argument;
    return gr_driver_check(gr_cu.stream_wait(self->stream), "waiting for the GPU", err);
}

static PyObject *buffer_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    int device = GR_CPU;
    Py_ssize_t bytes = 0;
    if (!PyArg_ParseTuple(args, "O&n:StagingBuffer", gr_device_converter, &device, &bytes))
        return NULL;
    if (device == GR_CPU || bytes < 1)
        return PyErr_Format(PyExc_ValueError, "a staging buffer needs a GPU and a positive size");
    staging_buffer *self = (staging_buffer *)type->tp_alloc(type, 0);
    if (!self) return NULL;
    self->device = device;
    self->bytes = bytes;
    if (gr_run_on(device, open_buffer, self) < 0) Py_CLEAR(self);
    return (PyObject *)self;
}

static void buffer_dealloc(staging_buffer *self)
{
    PyTypeObject *type = Py_TYPE(self);
    gr_gpu_scope scope;
    gr_error ignored;
    if (self->stream && gr_gpu_is_open() && gr_gpu_enter(self->device, &scope, &ignored) == 0) {
        gr_cu.stream_wait(self->stream); /* A copy may still be reading the memory. */
        if (self->pinned) gr_cu.pinned_release(self->pinned);
        gr_cu.stream_destroy(self->stream);
        gr_gpu_leave(&scope);
    }
    type->tp_free(self);
    Py_DECREF(type);
}

typedef struct {
    const staging_buffer *from;
    int64_t to, bytes;
} queued_copy;

static int queue_copy(const gr_queue *queue, void *argument, gr_error *err)
{
    const queued_copy *d = argument;
    return gr_driver_check(
        gr_cu.upload((uint64_t)d->to, d->from->pinned, (size_t)d->bytes, d->from->stream),
        "copying between host and GPU", err);
}

/* The bytes that the arrays take, each at an aligned place; or -1. */
static int64_t packed_bytes(PyObject *arrays)
{
    int64_t bytes = 0;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(arrays); i++) {
        gr_data data;
        if (gr_data_of(PyTuple_GET_ITEM(arrays, i), &data) < 0) return -1;
        bytes += gr_round_up(gr_data_size(&data) * gr_itemsize(data.dtype), ALIGNMENT);
    }
    return bytes;
}

/* Packs the arrays, and returns a list of where each will lie in `sent`. */
static PyObject *pack(const staging_buffer *self, PyObject *arrays, PyObject *sent)
{
    PyObject *views = PyList_New(0);
    int64_t offset = 0;
    for (Py_ssize_t i = 0; views && i < PyTuple_GET_SIZE(arrays); i++) {
        int64_t strides[GR_MAX_DIMS];
        gr_data packed;
        PyObject *view = NULL;
        if (gr_array_pack(PyTuple_GET_ITEM(arrays, i), (int64_t)self->pinned + offset, strides,
                          &packed) == 0) {
            packed.address = ((gr_strided *)sent)->address + offset;
            view = gr_array_view(sent, &packed);
            offset += gr_round_up(gr_data_size(&packed) * gr_itemsize(packed.dtype), ALIGNMENT);
        }
        if (!view || PyList_Append(views, view) < 0) Py_CLEAR(views);
        Py_XDECREF(view);
    }
    return views;
}

/* The copies' home is the buffer's stream, so work on them is fenced against the upload. */
static PyObject *buffer_send(staging_buffer *self, PyObject *arrays)
{
    const int64_t bytes = packed_bytes(arrays);
    if (bytes < 0) return NULL;
    if (bytes < 1 || bytes > self->bytes)
        return PyErr_Format(PyExc_ValueError, "the buffer holds %zd bytes", self->bytes);
    /* The last upload may still be reading the pinned memory. */
    if (gr_run_on(self->device, wait_for_stream, self) < 0) return NULL;
    const gr_memory home = {
        .device = self->device, .stream = self->stream, .stream_owner = (PyObject *)self};
    PyObject *sent = gr_array_empty(self->device, GR_U8, 1, &bytes, &home);
    if (!sent) return NULL;
    PyObject *views = pack(self, arrays, sent);
    queued_copy d = {self, ((gr_strided *)sent)->address, bytes};
    if (views && gr_run_on(self->device, queue_copy, &d) < 0) Py_CLEAR(views);
    Py_DECREF(sent);
    return views;
}

static PyMethodDef methods[] = {{"send", GR_METHOD(buffer_send), METH_VARARGS, NULL}, {0}};

static PyMemberDef members[] = {
    {"size", T_PYSSIZET, offsetof(staging_buffer, bytes), READONLY, NULL},
    {0},
};

static PyType_Spec spec = {
    .name = "gpured._core.StagingBuffer",
    .basicsize = sizeof(staging_buffer),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE,
    .slots = (PyType_Slot[]){{Py_tp_new, buffer_new},
                             {Py_tp_dealloc, buffer_dealloc},
                             {Py_tp_methods, methods},
                             {Py_tp_members, members},
                             {0}},
};

int gr_add_staging_binding(PyObject *module) { return gr_add_type(module, &spec) ? 0 : -1; }
