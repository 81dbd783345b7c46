#include "python/call.h"

#include <sys/syscall.h>
#include <time.h>

#include "cpu/backend.h"
#include "gpu/backend.h"

/* Getting the GIL back can take a whole switch interval, 5 ms, if another thread wants it. */
static const double least_cost_to_release_gil = 1 << 15;
static const double seconds_between_signal_checks = 0.05;

void gr_call_begin(gr_call *call, int device)
{
    const gr_backend *backend = device == GR_CPU ? &gr_cpu_backend : &gr_gpu_backend;
    call->queue = (gr_queue){.backend = backend, .device = device};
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
    if (data->is_swapped || !gr_data_is_aligned(data))
        return gr_refuse(PyExc_ValueError, "an output must be aligned and in native byte order");
    return gr_data_check_writable(data);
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

/* --- Passes --- */

static int refuse_shape(const char *role, const gr_pass *pass, const gr_data *data)
{
    PyObject *found = gr_dims_tuple(data->shape, data->ndim);
    PyObject *wanted = found ? gr_dims_tuple(pass->shape, pass->ndim) : NULL;
    if (wanted) gr_refuse(PyExc_ValueError, "%s of shape %R does not suit %R", role, found, wanted);
    Py_XDECREF(found);
    Py_XDECREF(wanted);
    return -1;
}

int gr_call_dense(gr_call *call, PyObject *object, int dtype, int ndim, bool written, gr_data *data)
{
    if (gr_call_array(call, object, dtype, written, data) < 0) return -1;
    if (ndim >= 0 && data->ndim != ndim)
        return gr_refuse(PyExc_ValueError, "expected an array of %d axes", ndim);
    if (gr_data_is_aligned(data) && gr_data_contiguous_bytes(data) >= 0) return 0;
    return gr_refuse(PyExc_ValueError, "expected a contiguous, native array");
}

int gr_pass_read_axes(gr_pass *pass, PyObject *axes)
{
    int64_t listed[GR_MAX_DIMS];
    const int n_axes = gr_read_dims(axes, listed);
    pass->reduced_axes = 0;
    for (int i = 0; i < n_axes; i++) {
        if (listed[i] < 0 || listed[i] >= pass->ndim || (pass->reduced_axes >> listed[i]) & 1)
            return gr_refuse(PyExc_ValueError, "axes %R do not suit a shape of %d axes", axes,
                             pass->ndim);
        pass->reduced_axes |= UINT64_C(1) << listed[i];
    }
    return n_axes < 0 ? -1 : 0;
}

int gr_pass_read_shape(gr_pass *pass, PyObject *shape, PyObject *axes)
{
    pass->ndim = gr_read_dims(shape, pass->shape);
    for (int d = 0; d < pass->ndim; d++)
        if (pass->shape[d] < 0) return gr_refuse(PyExc_ValueError, "axis %d has negative size", d);
    return pass->ndim < 0 ? -1 : gr_pass_read_axes(pass, axes);
}

int gr_pass_operand(const gr_pass *pass, const gr_data *data, gr_view *view)
{
    const int n_missing = pass->ndim - data->ndim;
    if (n_missing < 0) return refuse_shape("an operand", pass, data);
    view->address = data->address;
    view->is_swapped = data->is_swapped;
    for (int d = 0; d < pass->ndim; d++) {
        const int64_t extent = d < n_missing ? 1 : data->shape[d - n_missing];
        if (extent != 1 && extent != pass->shape[d]) return refuse_shape("an operand", pass, data);
        view->stride_bytes[d] = extent == 1 ? 0 : data->stride_bytes[d - n_missing];
    }
    return 0;
}

int gr_pass_output(const gr_pass *pass, const gr_data *data, int words, gr_view *view)
{
    const int ndim = data->ndim - (words > 0);
    const bool keeps_dims = ndim == pass->ndim;
    if (!keeps_dims && ndim != pass->ndim - __builtin_popcountll(pass->reduced_axes))
        return refuse_shape("an output", pass, data);
    if (words > 0 && (data->shape[ndim] != words || (words > 1 && gr_data_size(data) > 0 &&
                                                     data->stride_bytes[ndim] != sizeof(uint64_t))))
        return gr_refuse(PyExc_ValueError, "a state needs a last axis of %d adjacent words", words);
    view->address = data->address;
    view->is_swapped = false;
    for (int d = 0, own = 0; d < pass->ndim; d++) {
        const bool reduced = (pass->reduced_axes >> d) & 1;
        view->stride_bytes[d] = 0;
        if (reduced && !keeps_dims) continue;
        if (data->shape[own] != (reduced ? 1 : pass->shape[d]))
            return refuse_shape("an output", pass, data);
        if (data->shape[own] != 1) view->stride_bytes[d] = data->stride_bytes[own];
        own++;
    }
    return 0;
}

static int admit_operand(gr_call *call, PyObject *input, gr_operand operand, gr_data *data)
{
    if (!input) return -1;
    if (!operand.is_counter) return gr_call_array(call, input, operand.dtype, false, data);
    return gr_counter_of(input, data) ? 0 : gr_refuse(PyExc_TypeError, "expected a Counter");
}

/* `input` is a vector, and then a bool for its doubts. */
static int admit_table(gr_call *call, PyObject *input, gr_instruction in, gr_table *table)
{
    const gr_operand operand = {in.a, in.opcode == GR_LOCATE};
    gr_data data, doubt;
    if (!input) return -1;
    if (!PyTuple_CheckExact(input) || PyTuple_GET_SIZE(input) != 2)
        return gr_refuse(PyExc_TypeError, "expected a table and its doubt");
    if (admit_operand(call, PyTuple_GET_ITEM(input, 0), operand, &data) < 0 ||
        gr_call_array(call, PyTuple_GET_ITEM(input, 1), GR_BOOL, false, &doubt) < 0 ||
        check_writable(&doubt) < 0)
        return -1;
    if (data.ndim != 1 || data.shape[0] == 0 || doubt.ndim != 0)
        return gr_refuse(PyExc_ValueError, "a table is a vector of one element or more");
    *table = (gr_table){data.address, data.stride_bytes[0], data.shape[0], doubt.address,
                        data.is_swapped};
    return 0;
}

static const gr_program *bind_with_tables(gr_call *call, const gr_program_object *object,
                                          gr_inputs inputs, gr_program *room)
{
    if (gr_program_copy_bound(object, inputs, room) < 0) return NULL;
    for (int i = 0; i < room->n_instructions; i++) {
        const gr_instruction in = room->code[i];
        if (!gr_reads_table(in.opcode)) continue;
        const int source = object->sources.is_table[in.b] ? object->sources.constants[in.b] : -1;
        gr_table table;
        if (admit_table(call, gr_input_at(inputs, source), in, &table) < 0) return NULL;
        memcpy(room->constants + in.b, &table, sizeof table);
    }
    return room;
}

int gr_call_inputs(gr_call *call, gr_pass *pass, PyObject *program, gr_inputs inputs,
                   gr_program *room)
{
    const gr_program_object *object = gr_program_of(program);
    if (!object) return -1;
    pass->program = object->program.has_tables ? bind_with_tables(call, object, inputs, room)
                                               : gr_program_bind(object, inputs, room);
    if (!pass->program) return -1;
    for (int k = 0; k < pass->program->n_operands; k++) {
        PyObject *input = gr_input_at(inputs, object->sources.operands[k]);
        gr_data data;
        if (admit_operand(call, input, pass->program->operands[k], &data) < 0 ||
            gr_pass_operand(pass, &data, &pass->arrays[k]) < 0)
            return -1;
    }
    return 0;
}

int gr_call_outputs(gr_call *call, gr_pass *pass, gr_inputs outputs)
{
    const gr_program *p = pass->program;
    if (outputs.count != p->n_outputs)
        return gr_refuse(PyExc_ValueError, "expected a list of %d outputs", p->n_outputs);
    for (int k = 0; k < p->n_outputs; k++) {
        const bool is_state = k < p->n_results && p->results[k].kind == GR_AS_STATE;
        const int words = is_state ? gr_stored_words(p->folds[p->results[k].first]) : 0;
        gr_data data;
        if (gr_call_array(call, outputs.items[k], p->output_dtypes[k], true, &data) < 0 ||
            gr_pass_output(pass, &data, words, &pass->arrays[p->n_operands + k]) < 0)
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

    if (queue->device != GR_CPU && gr_refuse_foreign_capture(queue->device) < 0) return -1;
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

static int run_job(const gr_queue *queue, void *job, gr_error *err)
{
    return gr_job_run(queue, job, err);
}

int gr_call_job(gr_call *call, gr_job *job)
{
    gr_queue *queue = &call->queue;
    if (queue->device != GR_CPU && gr_read_compile_mode(&queue->compiling) < 0) return -1;
    return gr_call_execute(call, run_job, job, gr_job_cost(job));
}

int gr_run_on(int device, gr_work *work, void *argument)
{
    gr_call call;
    gr_call_begin(&call, device);
    return gr_call_execute(&call, work, argument, INFINITY);
}
