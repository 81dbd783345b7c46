/* Quantiles, top-k and the passes of a search: see _core.pyi. */
#include "python/slices.h"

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

static PyObject *has_slices(PyObject *module, PyObject *args)
{
    PyObject *x = NULL, *axes = NULL;
    gr_slices_input in;
    gr_slices slices;
    if (!PyArg_ParseTuple(args, "OO:has_slices", &x, &axes) || gr_admit_slices(x, axes, &in) < 0)
        return NULL;
    return PyBool_FromLong(gr_has_stored_slices(&in, NULL, &slices));
}

static void *start_of(const gr_data *data) { return (void *)(intptr_t)data->address; } /* NOLINT */

static int admit_filled(gr_call *call, PyObject *object, int dtype, int ndim, bool written,
                        gr_data *data)
{
    if (gr_call_dense(call, object, dtype, ndim, written, data) < 0) return -1;
    return gr_data_size(data) > 0 ? 0 : gr_refuse(PyExc_ValueError, "expected some elements");
}

/* Checks the quantiles, which are on the host, and completes a rule that has its method. */
static int admit_rule(PyObject *q_object, const gr_data *out, int dtype, gr_quantile_rule *rule,
                      const double **q)
{
    gr_call host;
    gr_data data;
    gr_call_begin(&host, GR_CPU);
    if (admit_filled(&host, q_object, GR_F64, 1, false, &data) < 0) return -1;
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

/* A job, and what the back end said of it. */
typedef struct {
    const void *job;
    const gr_plan *map;
    int status;
} attempt;

static int run_quantiles(const gr_queue *queue, void *argument, gr_error *err)
{
    attempt *a = argument;
    const quantiles_work *work = a->job;
    for (int64_t first = 0; first < work->count && a->status == 0; first += GR_MAX_QUANTILES) {
        gr_quantiles job;
        const int count = (int)gr_min(work->count - first, GR_MAX_QUANTILES);
        gr_some_quantiles(&work->all, work->q, first, count, &job);
        a->status = queue->backend->quantiles(queue, &job, a->map, err);
    }
    return a->status < 0 ? -1 : 0;
}

/* Returns whether the results were written. */
static PyObject *execute(gr_slices_input *in, gr_work *work, const void *job)
{
    attempt a = {job, in->map, 0};
    if (gr_call_execute(&in->call, work, &a, 8 * (double)in->size) < 0) return NULL;
    return PyBool_FromLong(a.status != GR_DECLINED);
}

static PyObject *quantiles(PyObject *module, PyObject *args)
{
    PyObject *x = NULL, *axes = NULL, *q = NULL, *out_object = NULL;
    quantiles_work work = {0};
    gr_quantiles *job = &work.all;
    int skips_nan = 0;
    gr_slices_input in;
    gr_data out;
    int64_t steps[GR_MAX_DIMS];
    if (!PyArg_ParseTuple(args, "OOOO&pO:quantiles", &x, &axes, &q, method_converter,
                          &job->rule.method, &skips_nan, &out_object) ||
        gr_admit_slices(x, axes, &in) < 0 ||
        gr_admit_slice_results(&in, out_object, -1, &out, steps) < 0 ||
        admit_rule(q, &out, in.dtype, &job->rule, &work.q) < 0)
        return NULL;
    if (gr_plan_input(&in, steps + 1, false, &job->slices) < 0) return NULL;
    job->rule.length = job->slices.length;
    job->rule.skips_nan = skips_nan;
    job->results = out.address;
    job->result_step = steps[0];
    work.count = out.shape[0];
    return execute(&in, run_quantiles, &work);
}

static int run_topk(const gr_queue *queue, void *argument, gr_error *err)
{
    attempt *a = argument;
    a->status = queue->backend->topk(queue, a->job, a->map, err);
    return a->status < 0 ? -1 : 0;
}

static PyObject *topk(PyObject *module, PyObject *args)
{
    PyObject *x = NULL, *axes = NULL, *values_object = NULL, *indices_object = NULL;
    int largest = 0;
    gr_slices_input in;
    gr_data values, indices;
    int64_t steps[GR_MAX_DIMS], index_steps[GR_MAX_DIMS];
    if (!PyArg_ParseTuple(args, "OOpOO:topk", &x, &axes, &largest, &values_object,
                          &indices_object) ||
        gr_admit_slices(x, axes, &in) < 0 ||
        gr_admit_slice_results(&in, values_object, in.dtype, &values, steps) < 0 ||
        gr_admit_slice_results(&in, indices_object, GR_I64, &indices, index_steps) < 0)
        return NULL;
    gr_topk job = {.k = values.shape[0], .largest = largest, .result_step = steps[0]};
    job.values = values.address;
    job.indices = indices.address;
    if (gr_plan_input(&in, steps + 1, true, &job.slices) < 0) return NULL;
    if ((!in.map && in.n_kept != in.pass.ndim - 1) || job.k > job.slices.length ||
        indices.shape[0] != job.k ||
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
    if (admit_filled(call, objects[0], GR_U64, 3, writes_targets, targets) < 0 ||
        admit_filled(call, objects[1], GR_U64, 3, !writes_targets, counts) < 0)
        return -1;
    const int bits = __builtin_ctzll((uint64_t)counts->shape[2]);
    if (targets->shape[2] == TARGET_WORDS && counts->shape[0] == targets->shape[0] &&
        counts->shape[1] == targets->shape[1] && bits >= 1 && bits <= GR_MAX_DIGIT_BITS &&
        counts->shape[2] == 1 << bits && !gr_data_overlap(targets, counts))
        return bits;
    return gr_refuse(PyExc_ValueError, "expected targets, and counts of digits for each");
}

static int run_tally(const gr_queue *queue, void *argument, gr_error *err)
{
    const attempt *a = argument;
    return queue->backend->tally_digits(queue, a->job, err);
}

static PyObject *tally_digits(PyObject *module, PyObject *args)
{
    PyObject *x = NULL, *axes = NULL, *state[2] = {NULL};
    gr_slices_input in;
    gr_data targets, counts;
    gr_digit_tally job = {0};
    if (!PyArg_ParseTuple(args, "OOOO:tally_digits", &x, &axes, &state[0], &state[1]) ||
        gr_admit_slices(x, axes, &in) < 0 ||
        (job.digit_bits = admit_search(&in.call, state, false, &targets, &counts)) < 0)
        return NULL;
    if (gr_plan_input(&in, NULL, false, &job.slices) < 0) return NULL;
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
        admit_filled(&host, out_object, -1, 2, true, &out) < 0 ||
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
