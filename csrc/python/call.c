#include "python/call.h"

#include <sys/syscall.h>
#include <time.h>

/* Getting the GIL back can take a whole switch interval, 5 ms, if another thread wants it. */
static const double least_cost_to_release_gil = 1 << 15;
static const double seconds_between_signal_checks = 0.05;

void gr_call_begin(gr_call *call, int device)
{
    call->queue = (gr_queue){.device = device};
    call->has_output = false;
    call->n_streams = 0;
}

static int add_stream(gr_call *call, void *stream, bool written)
{
    if (call->n_streams == 0 || (written && !call->has_output)) call->queue.stream = stream;
    call->has_output |= written;
    for (int i = 0; i < call->n_streams; i++)
        if (call->streams[i] == stream) return 0;
    if (call->n_streams == GR_MAX_CALL_ARRAYS)
        return gr_refuse(PyExc_ValueError, "too many arrays");
    call->streams[call->n_streams++] = stream;
    return 0;
}

static int check_writable(const gr_data *data)
{
    if (!data->is_writable) return gr_refuse(PyExc_ValueError, "output array is read-only");
    if (data->is_swapped || !gr_data_is_aligned(data))
        return gr_refuse(PyExc_ValueError, "an output must be aligned and in native byte order");
    for (int d = 0; d < data->ndim; d++)
        if (data->shape[d] > 1 && data->stride_bytes[d] == 0 && gr_data_size(data) > 0)
            return gr_refuse(PyExc_ValueError, "output array overlaps itself along axis %d", d);
    return 0;
}

int gr_call_array(gr_call *call, PyObject *object, int dtype, bool written, gr_data *data)
{
    if (gr_data_of(object, data) < 0) return -1;
    if (data->device != call->queue.device)
        return gr_refuse(PyExc_ValueError, "an array is on %U, and the work on %U",
                         gr_device_name(data->device), gr_device_name(call->queue.device));
    if (dtype >= 0 && data->dtype != dtype)
        return gr_refuse(PyExc_TypeError, "expected an array of %s, not %s", gr_dtype_name(dtype),
                         gr_dtype_name(data->dtype));
    if (written && (check_writable(data) < 0 || gr_memory_will_write(data->memory) < 0)) return -1;
    return data->device == GR_CPU ? 0 : add_stream(call, data->memory->stream, written);
}

/* --- Jobs --- */

int gr_job_begin(gr_job *job, PyObject *program, PyObject *shape, PyObject *axes)
{
    job->program = gr_program_of(program);
    if (!job->program) return -1;
    job->ndim = gr_read_dims(shape, job->shape);
    if (job->ndim < 0) return -1;
    int64_t listed[GR_MAX_DIMS];
    const int n_axes = axes ? gr_read_dims(axes, listed) : 0;
    job->reduced_axes = 0;
    for (int i = 0; i < n_axes; i++) {
        if (listed[i] < 0 || listed[i] >= job->ndim || (job->reduced_axes >> listed[i]) & 1)
            return gr_refuse(PyExc_ValueError, "axes %R do not suit shape %R", axes, shape);
        job->reduced_axes |= UINT64_C(1) << listed[i];
    }
    return n_axes < 0 ? -1 : 0;
}

static int refuse_shape(const char *role, const gr_job *job, const gr_data *data)
{
    PyObject *found = gr_dims_tuple(data->shape, data->ndim);
    PyObject *wanted = found ? gr_dims_tuple(job->shape, job->ndim) : NULL;
    if (wanted) gr_refuse(PyExc_ValueError, "%s of shape %R does not suit %R", role, found, wanted);
    Py_XDECREF(found);
    Py_XDECREF(wanted);
    return -1;
}

int gr_job_broadcast(const gr_job *job, const gr_data *data, gr_view *view)
{
    const int n_missing = job->ndim - data->ndim;
    if (n_missing < 0) return refuse_shape("an operand", job, data);
    view->address = data->address;
    view->is_swapped = data->is_swapped;
    for (int d = 0; d < job->ndim; d++) {
        const int64_t extent = d < n_missing ? 1 : data->shape[d - n_missing];
        if (extent != 1 && extent != job->shape[d]) return refuse_shape("an operand", job, data);
        view->stride_bytes[d] = extent == 1 ? 0 : data->stride_bytes[d - n_missing];
    }
    return 0;
}

int gr_job_output(const gr_job *job, const gr_data *data, int words, gr_view *view)
{
    const int ndim = data->ndim - (words > 0);
    const bool keeps_dims = ndim == job->ndim;
    if (!keeps_dims && ndim != job->ndim - __builtin_popcountll(job->reduced_axes))
        return refuse_shape("an output", job, data);
    if (words > 0 && (data->shape[ndim] != words || (words > 1 && gr_data_size(data) > 0 &&
                                                     data->stride_bytes[ndim] != sizeof(uint64_t))))
        return gr_refuse(PyExc_ValueError, "a state needs a last axis of %d adjacent words", words);
    view->address = data->address;
    view->is_swapped = false;
    for (int d = 0, own = 0; d < job->ndim; d++) {
        const bool reduced = (job->reduced_axes >> d) & 1;
        view->stride_bytes[d] = 0;
        if (reduced && !keeps_dims) continue;
        if (data->shape[own] != (reduced ? 1 : job->shape[d]))
            return refuse_shape("an output", job, data);
        if (data->shape[own] != 1) view->stride_bytes[d] = data->stride_bytes[own];
        own++;
    }
    return 0;
}

static PyObject **items_of(PyObject *sequence, int count, const char *what)
{
    static PyObject *none[1];
    if ((!PyList_Check(sequence) && !PyTuple_Check(sequence)) ||
        PySequence_Fast_GET_SIZE(sequence) != count) {
        gr_refuse(PyExc_ValueError, "expected a list of %d %s", count, what);
        return NULL;
    }
    return count > 0 ? PySequence_Fast_ITEMS(sequence) : none;
}

/* A counter's values wrap, so any integer is taken modulo 2**64. */
static int read_wrapped(PyObject *number, int64_t *value)
{
    if (!PyLong_Check(number)) return gr_refuse(PyExc_TypeError, "a counter is made of ints");
    *value = (int64_t)PyLong_AsUnsignedLongLongMask(number);
    return 0;
}

static int read_counter(const gr_job *job, PyObject *counter, gr_view *view)
{
    PyObject **parts = items_of(counter, 2, "parts for a counter");
    PyObject **steps = parts ? items_of(parts[1], job->ndim, "steps for a counter") : NULL;
    if (!steps || read_wrapped(parts[0], &view->address) < 0) return -1;
    view->is_swapped = false;
    for (int d = 0; d < job->ndim; d++)
        if (read_wrapped(steps[d], &view->stride_bytes[d]) < 0) return -1;
    return 0;
}

int gr_call_operands(gr_call *call, gr_job *job, PyObject *operands)
{
    PyObject **items = items_of(operands, job->program->n_operands, "operands");
    if (!items) return -1;
    for (int k = 0; k < job->program->n_operands; k++) {
        const gr_operand operand = job->program->operands[k];
        gr_data data;
        if (operand.is_counter) {
            if (read_counter(job, items[k], &job->arrays[k]) < 0) return -1;
        } else if (gr_call_array(call, items[k], operand.dtype, false, &data) < 0 ||
                   gr_job_broadcast(job, &data, &job->arrays[k]) < 0) {
            return -1;
        }
    }
    return 0;
}

int gr_call_outputs(gr_call *call, gr_job *job, PyObject *outputs)
{
    const gr_program *p = job->program;
    PyObject **items = items_of(outputs, p->n_outputs, "outputs");
    if (!items) return -1;
    for (int k = 0; k < p->n_outputs; k++) {
        const bool is_state = k < p->n_results && p->results[k].kind == GR_AS_STATE;
        const int words = is_state ? gr_stored_words(p->folds[p->results[k].first]) : 0;
        gr_data data;
        if (gr_call_array(call, items[k], p->output_dtypes[k], true, &data) < 0 ||
            gr_job_output(job, &data, words, &job->arrays[p->n_operands + k]) < 0)
            return -1;
    }
    return 0;
}

/* --- Execution --- */

typedef struct {
    PyThreadState *thread;
    double next_check;
    bool has_raised;
} absence;

static bool check_signals(void *context)
{
    absence *away = context;
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    const double now = (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
    if (away->next_check == 0) away->next_check = now + seconds_between_signal_checks;
    if (away->has_raised || now < away->next_check) return away->has_raised;
    /* Only the main thread handles signals. A daemon thread that asked for the GIL during exit
     * would be ended on the spot, with the pool's threads still reading its stack. */
    if (syscall(SYS_gettid) != getpid()) {
        away->next_check = INFINITY;
        return false;
    }
    PyEval_RestoreThread(away->thread);
    away->has_raised = PyErr_CheckSignals() < 0;
    away->thread = PyEval_SaveThread();
    away->next_check = now + seconds_between_signal_checks;
    return away->has_raised;
}

static int work_on_gpu(const gr_call *call, gr_work *work, void *argument, gr_error *err)
{
    void *stream = call->queue.stream;
    gr_gpu_scope scope;
    if (gr_gpu_enter(call->queue.device, &scope, err) < 0) return -1;
    int status = 0;
    for (int i = 0; i < call->n_streams && status == 0; i++)
        status = gr_stream_check(call->streams[i], err);
    for (int i = 0; i < call->n_streams && status == 0; i++)
        status = gr_stream_order(call->streams[i], stream, err);
    if (status == 0) {
        status = work(&call->queue, argument, err);
        /* Work that failed may still have queued something. The first error is the one told. */
        gr_error later;
        for (int i = 0; i < call->n_streams; i++)
            if (gr_stream_order(stream, call->streams[i], status < 0 ? &later : err) < 0)
                status = -1;
    }
    gr_gpu_leave(&scope);
    return status;
}

int gr_call_execute(gr_call *call, gr_work *work, void *argument, double cost)
{
    gr_error err;
    gr_queue *queue = &call->queue;
    if (queue->device == GR_CPU && cost < least_cost_to_release_gil)
        return work(queue, argument, &err) < 0 ? gr_raise(&err) : 0;

    absence away = {.thread = PyEval_SaveThread()};
    queue->interrupted = check_signals;
    queue->context = &away;
    const int status = queue->device == GR_CPU ? work(queue, argument, &err)
                                               : work_on_gpu(call, work, argument, &err);
    queue->interrupted = NULL;
    queue->context = NULL;
    PyEval_RestoreThread(away.thread);
    if (away.has_raised) return -1;
    return status < 0 ? gr_raise(&err) : 0;
}

int gr_run_on(int device, gr_work *work, void *argument)
{
    gr_call call;
    gr_call_begin(&call, device);
    return gr_call_execute(&call, work, argument, INFINITY);
}
