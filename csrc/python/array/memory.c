/* Memory: who owns an array's bytes, and when they may be let go. */
#include "python/array.h"

#include <time.h>

#include "gpu/runtime/driver.h"
#include "python/call.h"

static PyTypeObject *memory_type;
static gr_memory_usage host_usage;

/* --- Owners of borrowed GPU memory that queued work may still be using. Under the GIL. --- */

typedef struct debt {
    struct debt *next;
    int device;
    void *event;
    PyObject *owner;
} debt;

static debt *debts, **debts_end = &debts;
static bool reminder_is_set;

static bool is_settled(const debt *d)
{
    gr_gpu_scope scope;
    gr_error err;
    if (gr_gpu_enter(d->device, &scope, &err) < 0) return false;
    /* This runs at any moment, and in the default mode would spoil a user's graph capture. */
    int mode = CU_CAPTURE_RELAXED;
    gr_cu.swap_capture_mode(&mode);
    const bool finished = gr_cu.event_query(d->event) != CU_ERROR_NOT_READY;
    if (finished) gr_cu.event_destroy(d->event);
    gr_cu.swap_capture_mode(&mode);
    gr_gpu_leave(&scope);
    return finished;
}

/* Oldest first, and no further than the first that is pending, so that the cost of a call does not
 * grow with the depth of the queue. */
void gr_memory_collect(void)
{
    while (debts && is_settled(debts)) {
        debt *d = debts;
        debts = d->next;
        if (!debts) debts_end = &debts;
        PyObject *owner = d->owner;
        PyMem_Free(d);
        Py_DECREF(owner); /* This can run any code, so the list must be whole by now. */
    }
}

static void set_reminder(void);

static int collect_when_reminded(void *unused)
{
    reminder_is_set = false;
    gr_memory_collect();
    set_reminder();
    return 0;
}

static void remind_soon(void *unused)
{
    const struct timespec delay = {.tv_nsec = 10000000};
    do {
        nanosleep(&delay, NULL);
    } while (Py_IsInitialized() && Py_AddPendingCall(collect_when_reminded, NULL) < 0);
}

/* Without it, a tensor that its user has deleted would hold its memory until our next call. */
static void set_reminder(void)
{
    if (!debts || reminder_is_set || !gr_gpu_is_open()) return;
    reminder_is_set = PyThread_start_new_thread(remind_soon, NULL) != PYTHREAD_INVALID_THREAD_ID;
}

/* Takes the owner away from the memory, unless the stream has been waited for instead. */
static void defer_owner(gr_memory *self)
{
    debt *d = PyMem_Calloc(1, sizeof *d);
    if (d && gr_cu.event_create(&d->event, CU_EVENT_DISABLE_TIMING) == CU_SUCCESS) {
        gr_cu.event_record(d->event, self->stream);
        d->device = self->device;
        d->owner = self->owner;
        self->owner = NULL;
        *debts_end = d;
        debts_end = &d->next;
    } else {
        PyMem_Free(d);
        gr_cu.stream_wait(self->stream);
    }
}

/* --- Memory --- */

static void release_on_gpu(gr_memory *self)
{
    gr_gpu_scope scope;
    gr_error err;
    if (gr_gpu_enter(self->device, &scope, &err) < 0) {
        self->owner = self->stream_owner =
            NULL; /* CUDA is gone, and their deleters would call it. */
        return;
    }
    if (self->is_shared) {
        /* The consumer's stream may have been destroyed by now, so wait for all of them. */
        PyThreadState *thread = PyEval_SaveThread();
        gr_cu.context_wait();
        PyEval_RestoreThread(thread);
    }
    /* Nothing of ours may enter a graph. A capture follows a wait, so any stream will do. */
    if (gr_stream_check(self->stream, &err) < 0) self->stream = NULL;
    if (self->owner) defer_owner(self);
    gr_buffer_release(&(gr_queue){.device = self->device, .stream = self->stream}, &self->buffer);
    gr_gpu_leave(&scope);
    gr_memory_collect();
    set_reminder();
}

static void memory_dealloc(gr_memory *self)
{
    PyTypeObject *type = Py_TYPE(self);
    if (self->device == GR_CPU)
        host_usage.in_use -= self->buffer.bytes;
    else
        release_on_gpu(self);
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
    gr_memory *self = new_memory(GR_CPU, is_small ? bytes : 0);
    if (!self) return NULL;
    if (!is_small) self->owner = PyArray_SimpleNew(1, &bytes, NPY_UINT8);
    if (!is_small && !self->owner) {
        Py_DECREF(self);
        return NULL;
    }
    self->start = (int64_t)(is_small ? self->small : PyArray_DATA((PyArrayObject *)self->owner));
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

static int allocate_on_gpu(gr_memory *self, int64_t bytes)
{
    const gr_queue queue = {.device = self->device, .stream = self->stream};
    gr_gpu_scope scope;
    gr_error err;
    if (gr_gpu_enter(self->device, &scope, &err) < 0) return gr_raise(&err);
    int status = gr_stream_check(queue.stream, &err);
    if (status == 0) status = acquire(&queue, bytes, &self->buffer, &err);
    if (status < 0 && err.kind == GR_MEMORY_ERROR && debts) {
        gr_memory_collect(); /* The failed attempt waited for the device. */
        status = acquire(&queue, bytes, &self->buffer, &err);
    }
    gr_gpu_leave(&scope);
    return status < 0 ? gr_raise(&err) : 0;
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
    gr_memory_collect();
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
