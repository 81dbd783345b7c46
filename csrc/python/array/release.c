/* An array can die at any moment and on any thread, even while a CUDA graph is being captured. A
 * wait would end that capture, and anything that we queued would enter the graph. So what cannot be
 * given back at once goes on one of two lists. */
#include "python/array/release.h"

#include <time.h>

#include "gpu/runtime/driver.h"
#include "python/call.h"

typedef struct held {
    struct held *next;
    int device;
    void *stream;
    bool is_queued; /* Whether the buffer's release, or else `event`, is on the stream. */
    void *event;    /* It follows the last work on borrowed memory. */
    gr_buffer buffer;
    PyObject *owner, *stream_owner;
} held;

/* Oldest first: memory that waits for its home stream's work, or for its capture, to end. */
static held *pending, **pending_end = &pending;

/* Memory that a consumer may still be using on a stream that we cannot name, or that it may have
 * destroyed. Only a wait for the whole device frees it. */
static held *shared[GR_MAX_GPUS];
static int64_t shared_bytes[GR_MAX_GPUS];

static void append_pending(held *h)
{
    h->next = NULL;
    *pending_end = h;
    pending_end = &h->next;
}

static void queue_release(held *h)
{
    gr_buffer_release(&(gr_queue){.device = h->device, .stream = h->stream}, &h->buffer);
    h->is_queued = true;
    if (!h->owner) return;
    if (gr_cu.event_create(&h->event, CU_EVENT_DISABLE_TIMING) == CU_SUCCESS)
        gr_cu.event_record(h->event, h->stream);
    else
        gr_cu.stream_wait(h->stream);
}

/* Takes the release as far as it can go without waiting. Returns whether the owners may go. */
static bool advance(held *h)
{
    gr_gpu_scope scope;
    gr_error err;
    if (gr_gpu_enter(h->device, &scope, &err) < 0) return false;
    if (!h->is_queued && !gr_stream_is_captured(h->stream)) queue_release(h);
    const bool is_done =
        h->is_queued && (!h->event || gr_cu.event_query(h->event) != CU_ERROR_NOT_READY);
    if (is_done && h->event) gr_cu.event_destroy(h->event);
    gr_gpu_leave(&scope);
    return is_done;
}

/* Stops asking the driver about a stream once it is found busy, and stops altogether after
 * `most_busy` such streams, so that the cost does not grow with the depth of the queues. */
enum { MAX_BUSY_STREAMS = 64 };
static void release_pending(int most_busy)
{
    const held *busy[MAX_BUSY_STREAMS];
    int n_busy = 0;
    held *done = NULL;
    for (held **link = &pending; *link && n_busy < most_busy;) {
        held *h = *link;
        bool is_behind = false;
        for (int i = 0; i < n_busy; i++)
            is_behind |= busy[i]->stream == h->stream && busy[i]->device == h->device;
        if (is_behind || !advance(h)) {
            if (!is_behind) busy[n_busy++] = h;
            link = &h->next;
            continue;
        }
        *link = h->next;
        if (!*link) pending_end = link;
        h->next = done;
        done = h;
    }
    /* An owner's deleter can run any code, so this comes once the list is whole again. */
    while (done) {
        held *h = done;
        done = h->next;
        Py_XDECREF(h->owner);
        Py_XDECREF(h->stream_owner);
        PyMem_Free(h);
    }
}

void gr_release_finished(void) { release_pending(MAX_BUSY_STREAMS); }

/* --- Without this thread, a deleted tensor would keep its memory until our next call. --- */

static bool collector_is_running;
static PyObject *start_thread, *collector;

static PyObject *collect_until_done(PyObject *unused, PyObject *no_arguments)
{
    while (pending && gr_gpu_is_open()) {
        PyThreadState *thread = PyEval_SaveThread();
        nanosleep(&(struct timespec){.tv_nsec = 4000000}, NULL);
        PyEval_RestoreThread(thread);
        gr_release_finished();
    }
    collector_is_running = false;
    Py_RETURN_NONE;
}

/* It is a thread of Python's, which the interpreter knows how to stop at exit. */
static void start_collector(void)
{
    if (!pending || collector_is_running || !gr_gpu_is_open() || !Py_IsInitialized()) return;
    PyObject *type = NULL;
    PyObject *value = NULL;
    PyObject *traceback = NULL;
    PyErr_Fetch(&type, &value, &traceback); /* An array may die while an exception unwinds. */
    collector_is_running = true;
    PyObject *identity = PyObject_CallFunction(start_thread, "O()", collector);
    if (!identity) collector_is_running = false;
    Py_XDECREF(identity);
    PyErr_Restore(type, value, traceback);
}

void gr_release_on_gpu(gr_memory *memory)
{
    const gr_queue home = {.device = memory->device, .stream = memory->stream};
    if (!memory->is_shared && !memory->owner && gr_buffer_keep_small(&home, memory->buffer)) return;
    held now = {.device = memory->device,
                .stream = memory->stream,
                .buffer = memory->buffer,
                .owner = memory->owner,
                .stream_owner = memory->stream_owner};
    if (!memory->is_shared && advance(&now)) return; /* The caller lets go of the owners. */
    memory->owner = memory->stream_owner = NULL;

    /* If CUDA is gone the owners are never let go, as their deleters would call it. */
    held *h = PyMem_Malloc(sizeof *h);
    if (!h) return;
    *h = now;
    if (memory->is_shared) {
        h->next = shared[h->device];
        shared[h->device] = h;
        /* Small blocks count for more than their size, which bounds the length of the list. */
        shared_bytes[h->device] += gr_max(memory->end - memory->start, 1 << 16);
        return;
    }
    append_pending(h);
    release_pending(1);
    start_collector();
}

int64_t gr_shared_bytes_held(int device) { return shared_bytes[device]; }

static int wait_for_device(const gr_queue *queue, void *unused, gr_error *err)
{
    if (gr_stream_check(NULL, err) < 0) return -1;
    return gr_driver_check(gr_cu.context_wait(), "waiting for the GPU", err);
}

int gr_synchronize(int device)
{
    /* What other threads add during the wait is not covered by it. */
    held *covered = shared[device];
    const int64_t covered_bytes = shared_bytes[device];
    shared[device] = NULL;
    shared_bytes[device] = 0;
    if (gr_run_on(device, wait_for_device, NULL) < 0) {
        held **end = &shared[device];
        while (*end) end = &(*end)->next;
        *end = covered;
        shared_bytes[device] += covered_bytes;
        return -1;
    }
    while (covered) {
        held *h = covered;
        covered = h->next;
        h->is_queued = h->owner != NULL; /* Borrowed memory needs no event after that wait. */
        append_pending(h);
    }
    gr_release_finished();
    start_collector();
    return 0;
}

int gr_add_release_binding(PyObject *module)
{
    static PyMethodDef method = {"collect_until_done", collect_until_done, METH_NOARGS, NULL};
    PyObject *threads = PyImport_ImportModule("_thread");
    start_thread = threads ? PyObject_GetAttrString(threads, "start_new_thread") : NULL;
    Py_XDECREF(threads);
    collector = start_thread ? PyCFunction_New(&method, NULL) : NULL;
    return collector ? 0 : -1;
}
