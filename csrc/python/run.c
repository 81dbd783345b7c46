/* `run`, which reads a job of any kind from Python's arguments: see _core.pyi. */
#include "python/call.h"

#include "python/ops.h"

typedef struct {
    gr_call call;
    gr_job job;
    gr_inputs inputs, outputs;
    PyObject *program_object;
    PyObject *result; /* What `run` returns, if that is not the findings. */
    /* Room for the programs with their parameters, and for a pass over labels. */
    gr_program program, second_program;
    gr_pass labels;
} request;

/* Each reads what its kind takes after its name, and admits the job's arrays. */
typedef int reader(request *r, PyObject *parts);

static int read_list(PyObject *sequence, gr_inputs *list)
{
    if (!PyList_Check(sequence) && !PyTuple_Check(sequence))
        return gr_refuse(PyExc_TypeError, "expected a list of arrays");
    *list = (gr_inputs){PySequence_Fast_ITEMS(sequence), PySequence_Fast_GET_SIZE(sequence)};
    return 0;
}

static int expect_outputs(const request *r, int count)
{
    if (r->outputs.count == count) return 0;
    return gr_refuse(PyExc_ValueError, "expected a list of %d outputs", count);
}

/* Admits an array of `size` elements that is used by its address alone. */
static int read_dense(request *r, PyObject *array, int dtype, bool written, int64_t size,
                      int64_t *address)
{
    gr_data data;
    if (!array || gr_call_dense(&r->call, array, dtype, -1, written, &data) < 0) return -1;
    *address = data.address;
    if (gr_data_size(&data) == size) return 0;
    return gr_refuse(PyExc_ValueError, "expected an array of %lld elements", (long long)size);
}

/* The number of results, if the reduced axes leave `n_parts` for each position along the others. */
static int count_results(const gr_pass *pass, int64_t n_parts, int64_t *count)
{
    *count = n_parts;
    for (int d = 0; d < pass->ndim; d++)
        if (!((pass->reduced_axes >> d) & 1) &&
            __builtin_mul_overflow(*count, pass->shape[d], count))
            return gr_refuse(PyExc_ValueError, "there are too many results");
    return 0;
}

static int read_axes(request *r, PyObject *parts)
{
    return gr_call_outputs(&r->call, &r->job.pass, r->outputs);
}

/* --- Keyed kinds --- */

/* The position of the one reduced axis, or -1. */
static int keyed_axis(const gr_pass *pass)
{
    if (__builtin_popcountll(pass->reduced_axes) == 1) return __builtin_ctzll(pass->reduced_axes);
    return gr_refuse(PyExc_ValueError, "a keyed job reduces one axis");
}

/* Admits outputs with `n_parts` along the keyed axis. Returns the number of rows, or -1. */
static int64_t read_parts(request *r, int64_t n_parts)
{
    gr_pass *pass = &r->job.pass;
    const int axis = keyed_axis(pass);
    if (axis < 0) return -1;
    const int64_t n_rows = pass->shape[axis];
    r->job.n_parts = pass->shape[axis] = n_parts;
    pass->reduced_axes = 0;
    const int status = gr_call_outputs(&r->call, pass, r->outputs);
    pass->shape[axis] = n_rows;
    pass->reduced_axes = UINT64_C(1) << axis;
    return status < 0 ? -1 : n_rows;
}

/* Checks a pass that stores one of `dtypes` for each row. The back end says where. */
static int expect_rows(gr_pass *pass, unsigned dtypes)
{
    const gr_program *p = pass->program;
    pass->arrays[p->n_operands] = (gr_view){0};
    if (pass->ndim == 1 && !pass->reduced_axes && p->n_folds == 0 && p->n_outputs == 1 &&
        gr_dtype_in(p->output_dtypes[0], dtypes))
        return 0;
    return gr_refuse(PyExc_ValueError, "the program does not store the keys that are needed");
}

static int read_offsets(request *r, PyObject *offsets)
{
    gr_data data;
    if (gr_call_array(&r->call, offsets, -1, false, &data) < 0) return -1;
    if (data.ndim != 1 || data.shape[0] < 1 || (data.dtype != GR_I32 && data.dtype != GR_I64) ||
        data.is_swapped || !gr_data_is_aligned(&data))
        return gr_refuse(PyExc_ValueError, "offsets must be one or more native int32 or int64");
    r->job.offsets = (gr_offsets){data.address, data.stride_bytes[0], data.shape[0], data.dtype};
    return 0;
}

static int read_segments(request *r, PyObject *parts)
{
    PyObject *offsets = NULL;
    if (!PyArg_ParseTuple(parts, "O", &offsets) || read_offsets(r, offsets) < 0) return -1;
    return read_parts(r, r->job.offsets.count - 1) < 0 ? -1 : 0;
}

static int read_groups(request *r, PyObject *parts)
{
    PyObject *program = NULL, *sequence = NULL;
    Py_ssize_t size = 0;
    gr_inputs inputs = {0};
    if (!PyArg_ParseTuple(parts, "nOO", &size, &program, &sequence) ||
        read_list(sequence, &inputs) < 0)
        return -1;
    gr_pass *labels = &r->labels;
    labels->ndim = 1;
    labels->reduced_axes = 0;
    labels->shape[0] = read_parts(r, size);
    r->job.labels = labels;
    if (labels->shape[0] < 0 ||
        gr_call_inputs(&r->call, labels, program, inputs, &r->second_program) < 0)
        return -1;
    return expect_rows(labels, GR_ONLY(GR_I64) | (size <= INT32_MAX ? GR_ONLY(GR_I32) : 0));
}

/* A capsule holds runs, so that no marks but those of `find_runs` can reach a back end. */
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

static int read_find_runs(request *r, PyObject *parts)
{
    gr_job *job = &r->job;
    Py_ssize_t n_rows = 0;
    int wants_keys = 0;
    gr_error err;
    if (!PyArg_ParseTuple(parts, "np", &n_rows, &wants_keys) ||
        expect_rows(&job->pass, GR_BOOLS) < 0)
        return -1;
    const int64_t first_tested = n_rows - job->pass.shape[0];
    if (first_tested != 0 && first_tested != 1)
        return gr_refuse(PyExc_ValueError, "expected a change for each row but the first");
    const int64_t bytes = gr_job_size_runs(&r->call.queue, job, n_rows, wants_keys, &err);
    if (bytes < 0) return gr_raise(&err);

    held_runs *held = PyMem_Calloc(1, sizeof *held);
    if (!held) return gr_refuse(PyExc_MemoryError, "no memory for the runs");
    r->result = PyCapsule_New(held, runs_name, release_runs);
    if (!r->result) {
        PyMem_Free(held);
        return -1;
    }
    const int64_t words = gr_ceil_div(bytes, sizeof(uint64_t));
    gr_data data;
    held->array = gr_array_empty(r->call.queue.device, GR_U64, 1, &words, NULL);
    if (!held->array || gr_call_array(&r->call, held->array, -1, false, &data) < 0) return -1;
    gr_runs_place(&job->runs, n_rows, job->runs.key_bytes, data.address);
    job->runs.first_tested = first_tested;
    return 0;
}

static int read_found_runs(request *r, PyObject *parts)
{
    PyObject *capsule = NULL;
    if (!PyArg_ParseTuple(parts, "O", &capsule)) return -1;
    const held_runs *held = PyCapsule_GetPointer(capsule, runs_name);
    if (!held) return -1;
    gr_data data;
    r->job.runs = held->runs;
    return gr_call_array(&r->call, held->array, -1, false, &data);
}

static int read_runs(request *r, PyObject *parts)
{
    if (read_found_runs(r, parts) < 0) return -1;
    const int64_t n_rows = read_parts(r, r->job.runs.count);
    if (n_rows < 0) return -1;
    return n_rows == r->job.runs.n_rows ? 0
                                        : gr_refuse(PyExc_ValueError, "the runs are of other rows");
}

static int read_heads(request *r, PyObject *parts)
{
    gr_job *job = &r->job;
    const gr_program *p = job->pass.program;
    if (read_found_runs(r, parts) < 0 || expect_outputs(r, 1) < 0 ||
        expect_rows(&job->pass, GR_ANY_DTYPE) < 0)
        return -1;
    /* A counter may have one more row, whose value is then taken at the mark that ends the runs. */
    const bool is_copy = p->n_instructions == 2 && p->n_operands == 1;
    const int64_t extra = job->pass.shape[0] - job->runs.n_rows;
    if (!is_copy || extra < 0 || extra > p->operands[0].is_counter)
        return gr_refuse(PyExc_ValueError, "expected a copy of an element for each row");
    job->n_parts = job->runs.count + extra;
    return read_dense(r, r->outputs.items[0], p->operands[0].dtype, true, job->n_parts,
                      &job->pass.arrays[1].address);
}

/* --- Custom ops --- */

static int read_ordered(request *r, PyObject *parts)
{
    gr_job *job = &r->job;
    const gr_program *p = job->pass.program;
    PyObject *object = NULL, *offsets = NULL;
    if (!PyArg_ParseTuple(parts, "O|O", &object, &offsets)) return -1;
    job->ordered = (gr_ordered_job){0};
    job->ordered.op = gr_read_op(object, r->inputs, job->ordered.op_inputs, &r->second_program);
    if (!job->ordered.op) return -1;

    job->n_parts = 1;
    if (offsets) {
        if (keyed_axis(&job->pass) < 0 || read_offsets(r, offsets) < 0) return -1;
        if (job->offsets.dtype != GR_I64 ||
            (job->offsets.count > 1 && job->offsets.stride_bytes != sizeof(int64_t)))
            return gr_refuse(PyExc_ValueError, "a custom op needs contiguous int64 offsets");
        job->n_parts = job->offsets.count - 1;
    }
    const bool has_flags = offsets || r->outputs.count > p->n_folds;
    int64_t size = 0;
    if (p->n_folds > GR_MAX_FIELDS) return gr_refuse(PyExc_ValueError, "too many fields");
    if (expect_outputs(r, p->n_folds + has_flags) < 0 ||
        count_results(&job->pass, job->n_parts, &size) < 0)
        return -1;
    gr_items *items = &job->ordered.results;
    for (int f = 0; f < p->n_folds; f++)
        if (read_dense(r, r->outputs.items[f], p->folds[f].dtype, true, size, &items->fields[f]) <
            0)
            return -1;
    if (!has_flags) return 0;
    return read_dense(r, r->outputs.items[p->n_folds], GR_BOOL, true, size, &items->filled);
}

/* --- Scans --- */

static int read_scan_heads(request *r, PyObject *heads)
{
    if (heads == Py_None) return 0;
    gr_scan_job *scan = &r->job.scan;
    int64_t address = 0;
    scan->n_heads = PyObject_Length(heads);
    if (scan->n_heads < 0 || read_dense(r, heads, GR_I64, false, scan->n_heads, &address) < 0)
        return -1;
    scan->heads = (const int64_t *)address;
    return 0;
}

static int read_carries(request *r, PyObject *array, bool written, int64_t *address)
{
    const gr_pass *pass = &r->job.pass;
    const int words = gr_carry_bytes(pass->program->n_outputs) / (int)sizeof(uint64_t);
    int64_t size = 0;
    if (array == Py_None) return 0;
    if (count_results(pass, words, &size) < 0) return -1;
    return read_dense(r, array, GR_U64, written, size, address);
}

static int read_scan(request *r, PyObject *parts)
{
    gr_scan_job *scan = &r->job.scan;
    gr_pass *pass = &r->job.pass;
    PyObject *how = NULL, *heads = NULL, *carries_in = NULL, *carries_out = NULL;
    if (!PyArg_ParseTuple(parts, "O!OOO", &PyTuple_Type, &how, &heads, &carries_in, &carries_out) ||
        gr_read_scan(how, r->inputs, pass->program->n_outputs, scan, &r->second_program) < 0)
        return -1;
    const uint64_t scanned_axes = pass->reduced_axes;
    pass->reduced_axes = 0;
    if (gr_call_outputs(&r->call, pass, r->outputs) < 0) return -1;
    pass->reduced_axes = scanned_axes;
    if (read_scan_heads(r, heads) < 0 || read_carries(r, carries_in, false, &scan->carries_in) < 0)
        return -1;
    return read_carries(r, carries_out, true, &scan->carries_out);
}

/* --- Histograms and searches --- */

static int read_histogram(request *r, PyObject *parts)
{
    if (expect_outputs(r, 1) < 0) return -1;
    return gr_read_histogram(&r->call, &r->job, r->outputs.items[0], parts);
}

static int read_bisect(request *r, PyObject *parts)
{
    if (expect_outputs(r, 1) < 0) return -1;
    return gr_read_bisect(&r->call, &r->job, r->outputs.items[0], parts);
}

/* --- Pairs --- */

static int read_pairs(request *r, PyObject *parts)
{
    return gr_read_pairs(&r->call, &r->job, r->program_object, r->outputs, parts);
}

/* --- Stored states. The inputs are the states of each fold, and the program's code is not run. */

static int read_states(request *r, bool merges)
{
    gr_job *job = &r->job;
    const gr_program *p = job->pass.program;
    if (p->n_results == 0) return gr_refuse(PyExc_ValueError, "the program has no results");
    if (expect_outputs(r, p->n_results) < 0 || count_results(&job->pass, 1, &job->n_parts) < 0)
        return -1;
    for (int i = 0; i < (1 + merges) * p->n_folds; i++) {
        const int fold = i % p->n_folds;
        const int64_t size = job->n_parts * gr_stored_words(p->folds[fold]);
        int64_t address = 0;
        if (read_dense(r, gr_input_at(r->inputs, i), GR_U64, false, size, &address) < 0) return -1;
        job->states[i / p->n_folds][fold] = (const uint64_t *)address;
    }
    for (int k = 0; k < p->n_results; k++) {
        const gr_result *result = &p->results[k];
        if ((result->kind == GR_AS_STATE) != merges)
            return gr_refuse(PyExc_ValueError, "result %d is of the wrong kind", k);
        const int64_t size = job->n_parts * (merges ? gr_stored_words(p->folds[result->first]) : 1);
        if (read_dense(r, r->outputs.items[k], result->dtype, true, size,
                       &job->pass.arrays[p->n_operands + k].address) < 0)
            return -1;
    }
    return 0;
}

static int read_merge(request *r, PyObject *parts) { return read_states(r, true); }

static int read_finish(request *r, PyObject *parts)
{
    long long length = 0;
    if (!PyArg_ParseTuple(parts, "L", &length)) return -1;
    r->job.length = length;
    return read_states(r, false);
}

/* --- run --- */

#define KIND_ROW(name) {#name, read_##name},
static const struct {
    const char *name;
    reader *read;
} kinds[] = {GR_JOB_KINDS(KIND_ROW)};

static int read_kind(PyObject *name, gr_job_kind *kind)
{
    for (*kind = 0; *kind < GR_JOB_KIND_COUNT; ++*kind)
        if (PyUnicode_Check(name) && PyUnicode_CompareWithASCIIString(name, kinds[*kind].name) == 0)
            return 0;
    return gr_refuse(PyExc_ValueError, "there is no kind of job %R", name);
}

enum { PROGRAM, INPUTS, OUTPUTS, SHAPE, AXES, DEVICE, KIND, PARTS };

static int read_request(request *r, PyObject *args, PyObject *parts)
{
    PyObject *const *arg = PySequence_Fast_ITEMS(args);
    gr_job *job = &r->job;
    gr_job_kind kind = GR_JOB_axes;
    int device = GR_CPU;
    if (!gr_device_converter(arg[DEVICE], &device) ||
        (PyTuple_GET_SIZE(args) > KIND && read_kind(arg[KIND], &kind) < 0) ||
        gr_pass_read_shape(&job->pass, arg[SHAPE], arg[AXES]) < 0 ||
        read_list(arg[INPUTS], &r->inputs) < 0 || read_list(arg[OUTPUTS], &r->outputs) < 0)
        return -1;
    gr_call_begin(&r->call, device);
    gr_job_begin(job, kind);
    r->program_object = arg[PROGRAM];
    if (kind == GR_JOB_merge || kind == GR_JOB_finish) {
        const gr_program_object *program = gr_program_of(arg[PROGRAM]);
        if (!program) return -1;
        job->pass.program = &program->program;
    } else if (gr_call_inputs(&r->call, &job->pass, arg[PROGRAM], r->inputs, &r->program) < 0) {
        return -1;
    }
    return kinds[kind].read(r, parts);
}

static PyObject *position_or_none(int64_t position)
{
    return position == GR_NOWHERE ? Py_NewRef(Py_None) : PyLong_FromLongLong(position);
}

static PyObject *report(const request *r)
{
    const gr_job *job = &r->job;
    if (job->kind == GR_JOB_pairs) return PyBool_FromLong(job->pairs.is_taken);
    if (job->kind == GR_JOB_find_runs) {
        ((held_runs *)PyCapsule_GetPointer(r->result, runs_name))->runs = job->runs;
        return Py_BuildValue("OL", r->result, (long long)job->runs.count);
    }
    return Py_BuildValue("NN", position_or_none(job->findings.bad),
                         position_or_none(job->findings.empty));
}

static PyObject *run(PyObject *module, PyObject *args)
{
    if (PyTuple_GET_SIZE(args) < KIND)
        return PyErr_Format(PyExc_TypeError, "run takes at least %d arguments", KIND);
    PyObject *parts = PyTuple_GetSlice(args, PARTS, PY_SSIZE_T_MAX);
    if (!parts) return NULL;
    request r; /* Too large to clear. */
    r.result = NULL;
    const bool ran = read_request(&r, args, parts) == 0 && gr_call_job(&r.call, &r.job) == 0;
    PyObject *answer = ran ? report(&r) : NULL;
    Py_XDECREF(r.result);
    Py_DECREF(parts);
    return answer;
}

static PyMethodDef methods[] = {
    {"run", run, METH_VARARGS, NULL},
    {0},
};

int gr_add_run_binding(PyObject *module) { return PyModule_AddFunctions(module, methods); }
