/* The keyed reductions' entries, which _core.pyi describes. */
#include "python/call.h"

#include "core/keyed.h"

/* Everything that a back end's entry may take. Each piece of work below uses its own part. */
typedef struct {
    gr_call call;
    gr_plan plan, rows;
    gr_runs runs;
    gr_heads heads;
    gr_offsets offsets;
    int64_t n_rows, n_results;
    gr_findings findings;
} request;

static const gr_keyed_backend *backend_of(const gr_queue *queue)
{
    return queue->device == GR_CPU ? &gr_cpu_keyed : &gr_gpu_keyed;
}

static void begin(request *r, int device)
{
    gr_call_begin(&r->call, device);
    r->findings = (gr_findings){GR_NOWHERE, GR_NOWHERE};
}

static PyObject *position_or_none(int64_t position)
{
    return position == GR_NOWHERE ? Py_NewRef(Py_None) : PyLong_FromLongLong(position);
}

/* Returns the findings. */
static PyObject *execute(request *r, gr_work *work, double cost)
{
    if (work && gr_call_execute(&r->call, work, r, cost) < 0) return NULL;
    return Py_BuildValue("NN", position_or_none(r->findings.bad),
                         position_or_none(r->findings.empty));
}

/* --- Arguments --- */

/* A program that stores one of `dtypes` for each of `count` rows. */
static int read_rows(request *r, PyObject *program, PyObject *operands, int64_t count,
                     unsigned dtypes)
{
    gr_job job;
    gr_error err;
    job.program = gr_program_of(program);
    if (!job.program) return -1;
    if (job.program->n_folds > 0 || job.program->n_outputs != 1 ||
        !gr_dtype_in(job.program->output_dtypes[0], dtypes))
        return gr_refuse(PyExc_ValueError, "the program does not store the keys that are needed");
    job.ndim = 1;
    job.shape[0] = count;
    job.reduced_axes = 0;
    job.arrays[job.program->n_operands] = (gr_view){0};
    if (gr_call_operands(&r->call, &job, operands) < 0) return -1;
    return gr_plan_rows(&job, &r->rows, &err) < 0 ? gr_raise(&err) : 0;
}

/* `values` is (program, operands, outputs, shape, axis). The outputs have `n_results` along it. */
static int read_values(request *r, PyObject *values, int64_t n_results)
{
    PyObject *program = NULL, *operands = NULL, *outputs = NULL, *shape = NULL;
    int axis = 0;
    gr_job job;
    gr_error err;
    if (!PyArg_ParseTuple(values, "OOOOi", &program, &operands, &outputs, &shape, &axis) ||
        gr_job_begin(&job, program, shape, NULL) < 0)
        return -1;
    if (axis < 0 || axis >= job.ndim || n_results < 0)
        return gr_refuse(PyExc_ValueError, "axis %d does not suit shape %R", axis, shape);
    r->n_rows = job.shape[axis];
    r->n_results = job.shape[axis] = n_results;
    if (gr_call_outputs(&r->call, &job, outputs) < 0) return -1;
    job.shape[axis] = r->n_rows;
    job.reduced_axes = UINT64_C(1) << axis;
    if (gr_call_operands(&r->call, &job, operands) < 0) return -1;
    return gr_plan_keyed(&job, &r->plan, &err) < 0 ? gr_raise(&err) : 0;
}

static double cost_of(const request *r)
{
    return (double)r->plan.n_kept_elements * (double)(r->n_rows + r->n_results) *
           r->plan.program->n_instructions;
}

static int read_offsets(request *r, PyObject *offsets)
{
    gr_data data;
    if (gr_call_array(&r->call, offsets, -1, false, &data) < 0) return -1;
    if (data.ndim != 1 || data.shape[0] < 1 || (data.dtype != GR_I32 && data.dtype != GR_I64) ||
        data.is_swapped || !gr_data_is_aligned(&data))
        return gr_refuse(PyExc_ValueError, "offsets must be one or more native int32 or int64");
    r->offsets = (gr_offsets){data.address, data.stride_bytes[0], data.shape[0], data.dtype};
    return 0;
}

/* --- Runs. A capsule holds them, so that no marks but find_runs' own can reach a back end. --- */

static const char runs_name[] = "gpured runs";

typedef struct {
    gr_runs runs;
    PyObject *array; /* Its memory. */
} held_runs;

static void release_runs(PyObject *capsule)
{
    held_runs *held = PyCapsule_GetPointer(capsule, runs_name);
    Py_XDECREF(held->array);
    PyMem_Free(held);
}

static int read_runs(request *r, PyObject *capsule)
{
    const held_runs *held = PyCapsule_GetPointer(capsule, runs_name);
    gr_data data;
    if (!held) return -1;
    r->runs = held->runs;
    return gr_call_array(&r->call, held->array, -1, false, &data);
}

static int work_find_runs(const gr_queue *queue, void *argument, gr_error *err)
{
    request *r = argument;
    return backend_of(queue)->find_runs(queue, &r->rows, &r->runs, err);
}

static int fill_runs(request *r, int64_t n_rows, bool wants_keys, held_runs *held)
{
    const int64_t key_bytes =
        wants_keys && r->call.queue.device != GR_CPU ? gr_gpu_stashed_key_bytes(&r->rows) : 0;
    const int64_t words =
        gr_ceil_div(gr_runs_place(&r->runs, n_rows, key_bytes, 0), sizeof(uint64_t));
    gr_data data;
    held->array = gr_array_empty(r->call.queue.device, GR_U64, 1, &words, NULL);
    if (!held->array || gr_call_array(&r->call, held->array, -1, false, &data) < 0) return -1;
    gr_runs_place(&r->runs, n_rows, key_bytes, data.address);
    if (gr_call_execute(&r->call, work_find_runs, r,
                        (double)n_rows * r->rows.program->n_instructions) < 0)
        return -1;
    held->runs = r->runs;
    return 0;
}

static PyObject *find_runs(PyObject *module, PyObject *args)
{
    PyObject *program = NULL, *operands = NULL;
    Py_ssize_t n_rows = 0;
    int wants_keys = 0, device = GR_CPU;
    request r;
    if (!PyArg_ParseTuple(args, "OOnpO&", &program, &operands, &n_rows, &wants_keys,
                          gr_device_converter, &device))
        return NULL;
    begin(&r, device);
    if (read_rows(&r, program, operands, n_rows - (n_rows > 0), GR_BOOLS) < 0) return NULL;
    held_runs *held = PyMem_Calloc(1, sizeof *held);
    if (!held) return PyErr_NoMemory();
    PyObject *capsule = PyCapsule_New(held, runs_name, release_runs);
    if (!capsule) {
        PyMem_Free(held);
        return NULL;
    }
    PyObject *result = fill_runs(&r, n_rows, wants_keys, held) < 0
                           ? NULL
                           : Py_BuildValue("OL", capsule, (long long)r.runs.count);
    Py_DECREF(capsule);
    return result;
}

static int read_source(request *r, PyObject *operand)
{
    gr_heads *heads = &r->heads;
    if (PyTuple_Check(operand)) {
        unsigned long long first = 0, step = 0; /* They wrap. */
        if (!PyArg_ParseTuple(operand, "K(K)", &first, &step)) return -1;
        *heads = (gr_heads){
            .from = (int64_t)first, .stride_bytes = (int64_t)step, .operand = {GR_I64, true}};
        return 0;
    }
    gr_data data;
    if (gr_call_array(&r->call, operand, -1, false, &data) < 0) return -1;
    const bool repeats = data.ndim <= 1 && gr_data_size(&data) == 1;
    if (!repeats && (data.ndim != 1 || data.shape[0] != r->runs.n_rows))
        return gr_refuse(PyExc_ValueError, "an operand must have an element for each row");
    *heads = (gr_heads){data.address,
                        repeats ? 0 : data.stride_bytes[0],
                        {(uint8_t)data.dtype, false},
                        data.is_swapped,
                        0,
                        0};
    return 0;
}

static int work_take_heads(const gr_queue *queue, void *argument, gr_error *err)
{
    const request *r = argument;
    return backend_of(queue)->take_heads(queue, &r->runs, &r->heads, err);
}

static PyObject *take_heads(PyObject *module, PyObject *args)
{
    PyObject *runs = NULL, *operand = NULL, *output = NULL;
    int device = GR_CPU;
    request r;
    gr_data data;
    if (!PyArg_ParseTuple(args, "OOOO&", &runs, &operand, &output, gr_device_converter, &device))
        return NULL;
    begin(&r, device);
    if (read_runs(&r, runs) < 0 || read_source(&r, operand) < 0 ||
        gr_call_array(&r.call, output, r.heads.operand.dtype, true, &data) < 0)
        return NULL;
    if (data.ndim != 1 || data.shape[0] < r.runs.count ||
        data.shape[0] > r.runs.count + r.heads.operand.is_counter ||
        (data.shape[0] > 1 && data.stride_bytes[0] != gr_itemsize(data.dtype)))
        return PyErr_Format(PyExc_ValueError,
                            "the output must be dense, with an element for each run");
    r.heads.to = data.address;
    r.heads.count = data.shape[0];
    if (gr_call_execute(&r.call, work_take_heads, &r, (double)r.runs.n_rows) < 0) return NULL;
    Py_RETURN_NONE;
}

static int work_reduce_runs(const gr_queue *queue, void *argument, gr_error *err)
{
    const request *r = argument;
    return backend_of(queue)->reduce_runs(queue, &r->plan, &r->runs, err);
}

static PyObject *reduce_runs(PyObject *module, PyObject *args)
{
    PyObject *values = NULL, *runs = NULL;
    int device = GR_CPU;
    request r;
    if (!PyArg_ParseTuple(args, "O!OO&", &PyTuple_Type, &values, &runs, gr_device_converter,
                          &device))
        return NULL;
    begin(&r, device);
    if (read_runs(&r, runs) < 0 || read_values(&r, values, r.runs.count) < 0) return NULL;
    if (r.n_rows != r.runs.n_rows)
        return PyErr_Format(PyExc_ValueError, "the runs are of other rows");
    return execute(&r, r.plan.n_kept_elements > 0 ? work_reduce_runs : NULL, cost_of(&r));
}

/* --- Segments and groups --- */

static int work_check_offsets(const gr_queue *queue, void *argument, gr_error *err)
{
    request *r = argument;
    return backend_of(queue)->check_offsets(queue, &r->offsets, r->n_rows, &r->findings, err);
}

static PyObject *check_offsets(PyObject *module, PyObject *args)
{
    PyObject *offsets = NULL;
    Py_ssize_t n_rows = 0;
    int device = GR_CPU;
    request r;
    if (!PyArg_ParseTuple(args, "OnO&", &offsets, &n_rows, gr_device_converter, &device))
        return NULL;
    begin(&r, device);
    r.n_rows = n_rows;
    return read_offsets(&r, offsets) < 0 ? NULL
                                         : execute(&r, work_check_offsets, (double)r.offsets.count);
}

static int work_reduce_segments(const gr_queue *queue, void *argument, gr_error *err)
{
    request *r = argument;
    if (r->plan.n_kept_elements == 0) return work_check_offsets(queue, r, err);
    return backend_of(queue)->reduce_segments(queue, &r->plan, &r->offsets, &r->findings, err);
}

static PyObject *reduce_segments(PyObject *module, PyObject *args)
{
    PyObject *values = NULL, *offsets = NULL;
    int device = GR_CPU;
    request r;
    if (!PyArg_ParseTuple(args, "O!OO&", &PyTuple_Type, &values, &offsets, gr_device_converter,
                          &device))
        return NULL;
    begin(&r, device);
    if (read_offsets(&r, offsets) < 0 || read_values(&r, values, r.offsets.count - 1) < 0)
        return NULL;
    return execute(&r, work_reduce_segments, cost_of(&r));
}

static int work_reduce_groups(const gr_queue *queue, void *argument, gr_error *err)
{
    request *r = argument;
    const gr_labels labels = {&r->rows, r->n_results};
    return backend_of(queue)->reduce_groups(queue, &r->plan, &labels, &r->findings, err);
}

static PyObject *reduce_groups(PyObject *module, PyObject *args)
{
    PyObject *values = NULL, *program = NULL, *operands = NULL;
    Py_ssize_t size = 0;
    int device = GR_CPU;
    request r;
    if (!PyArg_ParseTuple(args, "O!OOnO&", &PyTuple_Type, &values, &program, &operands, &size,
                          gr_device_converter, &device))
        return NULL;
    begin(&r, device);
    const unsigned dtypes = GR_ONLY(GR_I64) | (size <= INT32_MAX ? GR_ONLY(GR_I32) : 0);
    if (read_values(&r, values, size) < 0 || read_rows(&r, program, operands, r.n_rows, dtypes) < 0)
        return NULL;
    return execute(&r, r.plan.n_kept_elements > 0 ? work_reduce_groups : NULL, cost_of(&r));
}

static PyMethodDef methods[] = {
    {"find_runs", find_runs, METH_VARARGS, NULL},
    {"take_heads", take_heads, METH_VARARGS, NULL},
    {"check_offsets", check_offsets, METH_VARARGS, NULL},
    {"reduce_runs", reduce_runs, METH_VARARGS, NULL},
    {"reduce_segments", reduce_segments, METH_VARARGS, NULL},
    {"reduce_groups", reduce_groups, METH_VARARGS, NULL},
    {0},
};

int gr_add_keyed_binding(PyObject *module) { return PyModule_AddFunctions(module, methods); }
