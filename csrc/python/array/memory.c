/* Memory: allocating or borrowing an array's bytes, and counting them. */
#include "python/array/release.h"

#include "python/call.h"

static PyTypeObject *memory_type;
static gr_memory_usage host_usage;

enum { CACHE_LINE_BYTES = 64 };

/* Giving shared memory back takes a wait for the whole GPU, so this much is left to gather. */
static const int64_t most_shared_bytes_held = 64 << 20;

static void memory_dealloc(gr_memory *self)
{
    PyTypeObject *type = Py_TYPE(self);
    if (self->device == GR_CPU)
        host_usage.in_use -= self->buffer.bytes;
    else
        gr_release_on_gpu(self);
    Py_XDECREF(self->owner);
    Py_XDECREF(self->stream_owner);
    Py_XDECREF(self->on_write);
    type->tp_free(self);
    Py_DECREF(type);
}

static gr_memory *new_memory(int device, int64_t small_bytes)
{
    gr_memory *self = PyObject_NewVar(gr_memory, memory_type, small_bytes);
    if (self) *self = (gr_memory){.ob_base = self->ob_base, .device = device};
    return self;
}

gr_memory *gr_memory_borrow(int device, int64_t start, int64_t end, PyObject *owner)
{
    gr_memory *self = new_memory(device, 0);
    if (!self) return NULL;
    self->start = start;
    self->end = end;
    self->owner = Py_NewRef(owner);
    return self;
}

int gr_memory_will_write(const gr_memory *memory)
{
    if (!memory || !memory->on_write) return 0;
    PyObject *result = PyObject_CallOneArg(PyTuple_GET_ITEM(memory->on_write, 0),
                                           PyTuple_GET_ITEM(memory->on_write, 1));
    Py_XDECREF(result);
    return result ? 0 : -1;
}

void gr_memory_count_as_ours(gr_memory *memory)
{
    memory->buffer = (gr_buffer){memory->start, memory->end - memory->start};
    host_usage.in_use += memory->buffer.bytes;
    host_usage.peak = gr_max(host_usage.peak, host_usage.in_use);
}

/* A small block is part of the object, which saves two allocations. For a large one, NumPy's
 * allocator brings huge pages and its MemoryError. tracemalloc sees both. */
static gr_memory *allocate_on_host(int64_t bytes)
{
    const bool is_small = bytes <= 1 << 16;
    /* A vector that is stored across two cache lines takes twice as long. */
    const int64_t slack = bytes >= 1 << 10 && bytes <= 1 << 30 ? CACHE_LINE_BYTES - 1 : 0;
    const int64_t room = bytes + slack;
    gr_memory *self = new_memory(GR_CPU, is_small ? room : 0);
    if (!self) return NULL;
    if (!is_small) self->owner = PyArray_SimpleNew(1, &room, NPY_UINT8);
    if (!is_small && !self->owner) {
        Py_DECREF(self);
        return NULL;
    }
    self->start = (int64_t)(is_small ? self->small : PyArray_DATA((PyArrayObject *)self->owner));
    self->start = (self->start + slack) & ~slack;
    self->end = self->start + bytes;
    gr_memory_count_as_ours(self);
    return self;
}

/* A small block takes less time than giving up the GIL would. A large one can take milliseconds. */
static int acquire(const gr_queue *queue, int64_t bytes, gr_buffer *buffer, gr_error *err)
{
    PyThreadState *thread = bytes > 1 << 20 ? PyEval_SaveThread() : NULL;
    const int status = gr_buffer_acquire(queue, bytes, buffer, err);
    if (thread) PyEval_RestoreThread(thread);
    return status;
}

static int try_on_gpu(gr_memory *self, int64_t bytes, gr_error *err)
{
    const gr_queue queue = {.device = self->device, .stream = self->stream};
    if (gr_buffer_take_small(&queue, bytes, &self->buffer)) return 0;
    gr_gpu_scope scope;
    if (gr_gpu_enter(self->device, &scope, err) < 0) return -1;
    int status = gr_stream_check(queue.stream, err);
    if (status == 0) status = acquire(&queue, bytes, &self->buffer, err);
    gr_gpu_leave(&scope);
    return status;
}

static int allocate_on_gpu(gr_memory *self, int64_t bytes)
{
    const int device = self->device;
    if (gr_shared_bytes_held(device) > most_shared_bytes_held && gr_synchronize(device) < 0)
        return -1;
    gr_error err;
    if (try_on_gpu(self, bytes, &err) == 0) return 0;
    if (err.kind != GR_MEMORY_ERROR) return gr_raise(&err);
    if (gr_synchronize(device) < 0) return -1;
    return try_on_gpu(self, bytes, &err) < 0 ? gr_raise(&err) : 0;
}

gr_memory *gr_memory_allocate(int device, int64_t bytes, const gr_memory *like)
{
    if (device == GR_CPU) return allocate_on_host(bytes);
    gr_memory *self = new_memory(device, 0);
    if (!self) return NULL;
    if (like && like->device == device) {
        self->stream = like->stream;
        self->stream_owner = Py_XNewRef(like->stream_owner);
    }
    if (allocate_on_gpu(self, bytes) < 0) {
        Py_DECREF(self);
        return NULL;
    }
    self->start = self->buffer.address;
    self->end = self->start + bytes;
    return self;
}

static PyType_Spec memory_spec = {
    .name = "gpured._core.Memory",
    .basicsize = sizeof(gr_memory),
    .itemsize = 1,
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .slots = (PyType_Slot[]){{Py_tp_dealloc, memory_dealloc}, {0}},
};

/* --- The module's functions --- */

static int measure(const gr_queue *queue, void *usage, gr_error *err)
{
    return gr_pool_usage(queue, usage, err);
}

static PyObject *memory_usage(PyObject *module, PyObject *name)
{
    int device = GR_CPU;
    if (!gr_device_converter(name, &device)) return NULL;
    if (device != GR_CPU && gr_shared_bytes_held(device) > 0 && gr_synchronize(device) < 0)
        return NULL;
    gr_release_finished();
    gr_memory_usage usage = host_usage;
    if (device != GR_CPU && gr_run_on(device, measure, &usage) < 0) return NULL;
    return gr_dims_tuple((int64_t[]){usage.in_use, usage.cached, usage.peak}, 3);
}

static int trim(const gr_queue *queue, void *unused, gr_error *err)
{
    return gr_pool_trim(queue, err);
}

static PyObject *trim_memory(PyObject *module, PyObject *name)
{
    int device = GR_CPU;
    if (!gr_device_converter(name, &device)) return NULL;
    if (device == GR_CPU)
        host_usage.peak = host_usage.in_use;
    else if (gr_run_on(device, trim, NULL) < 0)
        return NULL;
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"memory_usage", memory_usage, METH_O, NULL},
    {"trim_memory", trim_memory, METH_O, NULL},
    {0},
};

int gr_add_memory_binding(PyObject *module)
{
    memory_type = (PyTypeObject *)PyType_FromModuleAndSpec(module, &memory_spec, NULL);
    return memory_type ? PyModule_AddFunctions(module, methods) : -1;
}
