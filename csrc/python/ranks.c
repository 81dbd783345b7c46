/* Quantiles, top-k and the passes of a search: see _core.pyi. */
#include "python/call.h"

#include "core/ranks.h"

#define METHOD_NAME(name) #name,
static const char *const method_names[] = {GR_QUANTILE_METHODS(METHOD_NAME)};

static int method_converter(PyObject *name, void *method)
{
    for (int m = 0; PyUnicode_Check(name) && m < GR_Q_COUNT; m++) {
        if (PyUnicode_CompareWithASCIIString(name, method_names[m]) != 0) continue;
        *(int *)method = m;
        return 1;
    }
    gr_refuse(PyExc_ValueError, "there is no method of quantiles called %R", name);
    return 0;
}

/* The elements to select among, and the call that reads them. */
typedef struct {
    gr_call call;
    gr_data data;
    uint64_t reduced_axes;
    int n_kept;
    int64_t kept_shape[GR_MAX_DIMS];
} input;

static int admit_input(PyObject *object, PyObject *axes_object, input *in)
{
    int64_t axes[GR_MAX_DIMS];
    const int n_axes = gr_read_dims(axes_object, axes);
    if (n_axes < 0 || gr_data_of(object, &in->data) < 0) return -1;
    gr_call_begin(&in->call, in->data.device);
    if (gr_call_array(&in->call, object, -1, false, &in->data) < 0) return -1;
    if (gr_dtype_in(in->data.dtype, GR_COMPLEXES) || gr_data_size(&in->data) == 0)
        return gr_refuse(PyExc_ValueError, "expected some real elements");
    in->reduced_axes = 0;
    for (int i = 0; i < n_axes; i++) {
        if (axes[i] < 0 || axes[i] >= in->data.ndim)
            return gr_refuse(PyExc_ValueError, "an axis is out of range");
        in->reduced_axes |= (uint64_t)1 << axes[i];
    }
    in->n_kept = 0;
    for (int d = 0; d < in->data.ndim; d++)
        if (!(in->reduced_axes >> d & 1)) in->kept_shape[in->n_kept++] = in->data.shape[d];
    return 0;
}

/* An output has an axis for its results, and then the kept ones. `steps` get its strides. */
static int admit_output(input *in, PyObject *object, int dtype, gr_data *out, int64_t *steps)
{
    if (gr_call_array(&in->call, object, dtype, true, out) < 0) return -1;
    if (out->ndim != in->n_kept + 1 || out->shape[0] == 0 || gr_data_overlap(out, &in->data) ||
        memcmp(out->shape + 1, in->kept_shape, (size_t)in->n_kept * sizeof(int64_t)) != 0 ||
        gr_dtype_in(out->dtype, GR_COMPLEXES))
        return gr_refuse(PyExc_ValueError, "expected room for some real results of each slice");
    for (int d = 0; d < out->ndim; d++)
        steps[d] = out->shape[d] > 1 ? out->stride_bytes[d] / gr_itemsize(out->dtype) : 0;
    return 0;
}

static bool plan(const input *in, const int64_t *result_steps, gr_slices *slices)
{
    const gr_data *x = &in->data;
    const gr_slices_layout layout = {x->address,      x->dtype,         x->ndim,     x->shape,
                                     x->stride_bytes, in->reduced_axes, result_steps};
    return !x->is_swapped && gr_data_is_aligned(x) && gr_plan_slices(&layout, slices);
}

static int plan_or_refuse(const input *in, const int64_t *result_steps, gr_slices *slices)
{
    if (plan(in, result_steps, slices)) return 0;
    return gr_refuse(PyExc_ValueError, "expected native slices with evenly spaced elements");
}

static PyObject *has_slices(PyObject *module, PyObject *args)
{
    PyObject *x = NULL, *axes = NULL;
    input in;
    gr_slices slices;
    if (!PyArg_ParseTuple(args, "OO:has_slices", &x, &axes) || admit_input(x, axes, &in) < 0)
        return NULL;
    return PyBool_FromLong(plan(&in, NULL, &slices));
}

static void *start_of(const gr_data *data) { return (void *)(intptr_t)data->address; } /* NOLINT */

static int admit_dense(gr_call *call, PyObject *object, int dtype, int ndim, bool written,
                       gr_data *data)
{
    if (gr_call_array(call, object, dtype, written, data) < 0) return -1;
    if (data->ndim == ndim && gr_data_is_aligned(data) && gr_data_contiguous_bytes(data) > 0)
        return 0;
    return gr_refuse(PyExc_ValueError, "expected a contiguous, native array of %d axes", ndim);
}

/* Checks the quantiles, which are on the host, and completes a rule that has its method. */
static int admit_rule(PyObject *q_object, const gr_data *out, int dtype, gr_quantile_rule *rule,
                      const double **q)
{
    gr_call host;
    gr_data data;
    gr_call_begin(&host, GR_CPU);
    if (admit_dense(&host, q_object, GR_F64, 1, false, &data) < 0) return -1;
    *q = start_of(&data);
    bool suits = data.shape[0] == out->shape[0] && !gr_dtype_in(dtype, GR_COMPLEXES) &&
                 (out->dtype == dtype || gr_dtype_in(out->dtype, GR_FLOATS));
    for (int64_t j = 0; j < data.shape[0]; j++) suits &= (*q)[j] >= 0 && (*q)[j] <= 1;
    rule->order = gr_key_order_of(dtype);
    rule->dtype = dtype;
    rule->result_dtype = out->dtype;
    return suits ? 0 : gr_refuse(PyExc_ValueError, "the quantiles do not suit their results");
}

typedef struct {
    gr_quantiles all; /* Without its quantiles, which may be too many. */
    const double *q;
    int64_t count;
} quantiles_work;

static int run_quantiles(const gr_queue *queue, void *argument, gr_error *err)
{
    const quantiles_work *work = argument;
    for (int64_t first = 0; first < work->count; first += GR_MAX_QUANTILES) {
        gr_quantiles job;
        const int count = (int)gr_min(work->count - first, GR_MAX_QUANTILES);
        gr_some_quantiles(&work->all, work->q, first, count, &job);
        if (queue->backend->quantiles(queue, &job, err) < 0) return -1;
    }
    return 0;
}

static PyObject *execute(input *in, gr_work *work, void *job)
{
    const double cost = 8 * (double)gr_data_size(&in->data);
    return gr_call_execute(&in->call, work, job, cost) < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *quantiles(PyObject *module, PyObject *args)
{
    PyObject *x = NULL, *axes = NULL, *q = NULL, *out_object = NULL;
    quantiles_work work = {0};
    gr_quantiles *job = &work.all;
    int skips_nan = 0;
    input in;
    gr_data out;
    int64_t steps[GR_MAX_DIMS];
    if (!PyArg_ParseTuple(args, "OOOO&pO:quantiles", &x, &axes, &q, method_converter,
                          &job->rule.method, &skips_nan, &out_object) ||
        admit_input(x, axes, &in) < 0 || admit_output(&in, out_object, -1, &out, steps) < 0 ||
        admit_rule(q, &out, in.data.dtype, &job->rule, &work.q) < 0)
        return NULL;
    if (plan_or_refuse(&in, steps + 1, &job->slices) < 0) return NULL;
    job->rule.length = job->slices.length;
    job->rule.skips_nan = skips_nan;
    job->results = out.address;
    job->result_step = steps[0];
    work.count = out.shape[0];
    return execute(&in, run_quantiles, &work);
}

static int run_topk(const gr_queue *queue, void *job, gr_error *err)
{
    return queue->backend->topk(queue, job, err);
}

static PyObject *topk(PyObject *module, PyObject *args)
{
    PyObject *x = NULL, *axes = NULL, *values_object = NULL, *indices_object = NULL;
    int largest = 0;
    input in;
    gr_data values, indices;
    int64_t steps[GR_MAX_DIMS], index_steps[GR_MAX_DIMS];
    if (!PyArg_ParseTuple(args, "OOpOO:topk", &x, &axes, &largest, &values_object,
                          &indices_object) ||
        admit_input(x, axes, &in) < 0 ||
        admit_output(&in, values_object, in.data.dtype, &values, steps) < 0 ||
        admit_output(&in, indices_object, GR_I64, &indices, index_steps) < 0)
        return NULL;
    gr_topk job = {.k = values.shape[0], .largest = largest, .result_step = steps[0]};
    job.values = values.address;
    job.indices = indices.address;
    if (plan_or_refuse(&in, steps + 1, &job.slices) < 0) return NULL;
    if (in.n_kept != in.data.ndim - 1 || job.k > job.slices.length || indices.shape[0] != job.k ||
        memcmp(steps, index_steps, (size_t)values.ndim * sizeof *steps) != 0 ||
        gr_data_overlap(&values, &indices))
        return PyErr_Format(PyExc_ValueError,
                            "expected one axis, and like room for k results twice");
    return execute(&in, run_topk, &job);
}

enum { TARGET_WORDS = sizeof(gr_target) / sizeof(uint64_t) };

/* Returns the bits of a digit, or -1. */
static int admit_search(gr_call *call, PyObject *const objects[2], bool writes_targets,
                        gr_data *targets, gr_data *counts)
{
    if (admit_dense(call, objects[0], GR_U64, 3, writes_targets, targets) < 0 ||
        admit_dense(call, objects[1], GR_U64, 3, !writes_targets, counts) < 0)
        return -1;
    const int bits = __builtin_ctzll((uint64_t)counts->shape[2]);
    if (targets->shape[2] == TARGET_WORDS && counts->shape[0] == targets->shape[0] &&
        counts->shape[1] == targets->shape[1] && bits >= 1 && bits <= GR_MAX_DIGIT_BITS &&
        counts->shape[2] == 1 << bits && !gr_data_overlap(targets, counts))
        return bits;
    return gr_refuse(PyExc_ValueError, "expected targets, and counts of digits for each");
}

static int run_tally(const gr_queue *queue, void *job, gr_error *err)
{
    return queue->backend->tally_digits(queue, job, err);
}

static PyObject *tally_digits(PyObject *module, PyObject *args)
{
    PyObject *x = NULL, *axes = NULL, *state[2] = {NULL};
    input in;
    gr_data targets, counts;
    gr_digit_tally job = {0};
    if (!PyArg_ParseTuple(args, "OOOO:tally_digits", &x, &axes, &state[0], &state[1]) ||
        admit_input(x, axes, &in) < 0 ||
        (job.digit_bits = admit_search(&in.call, state, false, &targets, &counts)) < 0)
        return NULL;
    if (plan_or_refuse(&in, NULL, &job.slices) < 0) return NULL;
    if (job.slices.count != targets.shape[0])
        return PyErr_Format(PyExc_ValueError, "expected targets for each slice");
    job.n_targets = targets.shape[1];
    job.targets = start_of(&targets);
    job.counts = start_of(&counts);
    return execute(&in, run_tally, &job);
}

static PyObject *advance_search(PyObject *module, PyObject *args)
{
    PyObject *state[2] = {NULL}, *q = NULL, *out_object = NULL;
    gr_search search = {0};
    long long length = 0;
    int dtype = 0, skips_nan = 0, digit_bits = 0;
    gr_call host;
    gr_data targets, counts, out;
    gr_call_begin(&host, GR_CPU);
    if (!PyArg_ParseTuple(args, "OOO&LOO&pO:advance_search", &state[0], &state[1],
                          gr_dtype_converter, &dtype, &length, &q, method_converter,
                          &search.rule.method, &skips_nan, &out_object) ||
        (digit_bits = admit_search(&host, state, true, &targets, &counts)) < 0 ||
        admit_dense(&host, out_object, -1, 2, true, &out) < 0 ||
        admit_rule(q, &out, dtype, &search.rule, &search.q) < 0)
        return NULL;
    if (length < 1 || targets.shape[0] != out.shape[1] || targets.shape[1] != 2 * out.shape[0])
        return PyErr_Format(PyExc_ValueError, "expected two targets for each result");
    search.rule.length = length;
    search.rule.skips_nan = skips_nan;
    search.n_quantiles = out.shape[0];
    search.n_slices = out.shape[1];
    search.targets = start_of(&targets);
    search.results = start_of(&out);
    const int status = gr_search_advance(&search, start_of(&counts), digit_bits);
    if (status >= 0) return PyBool_FromLong(status);
    return PyErr_Format(PyExc_ValueError, "the data changed between the passes of a quantile");
}

static PyMethodDef methods[] = {
    {"has_slices", has_slices, METH_VARARGS, NULL},
    {"quantiles", quantiles, METH_VARARGS, NULL},
    {"topk", topk, METH_VARARGS, NULL},
    {"tally_digits", tally_digits, METH_VARARGS, NULL},
    {"advance_search", advance_search, METH_VARARGS, NULL},
    {0},
};

int gr_add_ranks_binding(PyObject *module)
{
    if (PyModule_AddIntConstant(module, "TARGET_WORDS", TARGET_WORDS) < 0 ||
        PyModule_AddIntConstant(module, "MAX_DIGIT_BITS", GR_MAX_DIGIT_BITS) < 0)
        return -1;
    return PyModule_AddFunctions(module, methods);
}
