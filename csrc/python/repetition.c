#include "python/repetition.h"

#include "python/graph.h"
#include "python/ops.h"

static uint64_t axes_of(const gr_repetition *r)
{
    return r->lesson->axes & ((UINT64_C(1) << r->job.pass.ndim) - 1);
}

/* The shape that the inputs broadcast to, if they do: admitting them finds that out. */
static void find_shapes(gr_repetition *r)
{
    gr_pass *pass = &r->job.pass;
    pass->ndim = 0;
    for (int i = 0; i < r->lesson->n_inputs; i++)
        if (r->lesson->arrays[i] != GR_NO_ARRAY)
            pass->ndim = (int)gr_max(pass->ndim, r->given->arrays[r->lesson->arrays[i]].ndim);
    for (int d = 0; d < pass->ndim; d++) pass->shape[d] = 1;
    for (int i = 0; i < r->lesson->n_inputs; i++) {
        if (r->lesson->arrays[i] == GR_NO_ARRAY) continue;
        const gr_data *data = &r->given->arrays[r->lesson->arrays[i]];
        int64_t *own = pass->shape + pass->ndim - data->ndim;
        for (int d = 0; d < data->ndim; d++) own[d] = gr_max(own[d], data->shape[d]);
    }
    /* A scan's outputs are admitted as those of a store. */
    pass->reduced_axes = r->lesson->scan ? 0 : axes_of(r);
    r->ndim = 0;
    for (int d = 0; d < pass->ndim; d++) {
        const bool reduced = (pass->reduced_axes >> d) & 1;
        if (!reduced || r->lesson->keeps_dims) r->shape[r->ndim++] = reduced ? 1 : pass->shape[d];
    }
}

/* A traced argument's shape may be larger than that of its inputs. */
static bool has_traced_shape(const gr_repetition *r)
{
    const gr_pass *pass = &r->job.pass;
    int64_t shape[GR_MAX_DIMS];
    return !r->given->shape ||
           (gr_read_dims(r->given->shape, shape) == pass->ndim &&
            memcmp(shape, pass->shape, (size_t)pass->ndim * sizeof *shape) == 0);
}

static bool reduces_enough(const gr_repetition *r)
{
    double length = 1;
    for (int d = 0; d < r->job.pass.ndim; d++)
        if ((r->job.pass.reduced_axes >> d) & 1) length *= (double)r->job.pass.shape[d];
    return length > r->lesson->too_few;
}

static bool gather_inputs(gr_repetition *r)
{
    const gr_lesson *l = r->lesson;
    for (int i = 0; i < l->n_inputs; i++)
        if (l->arrays[i] != GR_NO_ARRAY)
            r->values[i] = r->given->objects[l->arrays[i]];
        else if (r->given->inputs && i < PyList_GET_SIZE(r->given->inputs))
            r->values[i] = PyList_GET_ITEM(r->given->inputs, i);
        else
            r->values[i] = PyTuple_GET_ITEM(l->constants, i);
    if (l->number_input != GR_NO_ARRAY) {
        gr_constant constant;
        if (!gr_constant_of(r->given->number, l->number_dtype, &constant)) return false;
        gr_element_write(&constant, l->converted_dtype,
                         gr_element_read(&constant, l->number_dtype));
        r->number = PyBytes_FromStringAndSize((char *)&constant, sizeof constant);
        if (!r->number) return false;
        r->values[l->number_input] = r->number;
    }
    return true;
}

/* A store may write the very elements that it reads. No other overlap is safe. */
static bool admit_out(gr_repetition *r)
{
    const gr_arguments *given = r->given;
    const gr_data *out = &given->arrays[r->lesson->out];
    const bool stores = r->job.pass.program->n_folds == 0;
    if (out->ndim != r->ndim) return false;
    for (int i = 0; i < r->lesson->n_inputs; i++) {
        if (r->lesson->arrays[i] == GR_NO_ARRAY) continue;
        const gr_data *input = &given->arrays[r->lesson->arrays[i]];
        if (gr_data_overlap(out, input) && !(stores && gr_same_view(out, input))) return false;
    }
    const gr_inputs outputs = {&given->objects[r->lesson->out], 1};
    return gr_call_outputs(&r->call, &r->job.pass, outputs) == 0;
}

/* Readies the main job, but for any new outputs. Returns whether the call fits the lesson. */
static bool admit_arrays(gr_repetition *r)
{
    const gr_lesson *l = r->lesson;
    const gr_inputs inputs = {r->values, l->n_inputs};
    gr_call_begin(&r->call, r->given->arrays[0].device);
    gr_job_begin(&r->job, l->scan ? GR_JOB_scan : GR_JOB_axes);
    find_shapes(r);
    return has_traced_shape(r) && reduces_enough(r) &&
           gr_call_inputs(&r->call, &r->job.pass, l->program, inputs, &r->program) == 0 &&
           (l->out == GR_NO_ARRAY || admit_out(r));
}

PyObject *gr_new_result(const gr_repetition *r, int dtype, int ndim, const int64_t *shape)
{
    const gr_data *model = &r->given->arrays[r->lesson->model];
    if (model->memory) return gr_array_empty(model->device, dtype, ndim, shape, model->memory);
    PyArray_Descr *descr = gr_descr_of(dtype);
    return descr ? PyArray_Empty(ndim, shape, (PyArray_Descr *)Py_NewRef(descr), 0) : NULL;
}

static int allocate_outputs(gr_repetition *r)
{
    const gr_program *p = r->job.pass.program;
    for (int k = 0; k < p->n_outputs; k++) {
        PyObject *output = gr_new_result(r, p->output_dtypes[k], r->ndim, r->shape);
        if (!output) return -1;
        r->values[r->n_values++] = output;
    }
    const gr_inputs outputs = {r->values + r->lesson->n_inputs, p->n_outputs};
    return gr_call_outputs(&r->call, &r->job.pass, outputs);
}

/* Runs the job, whose one result is one element on the host, with no array on the way. */
static int run_into(gr_repetition *r, gr_constant *element)
{
    gr_pass *pass = &r->job.pass;
    const gr_data data = {.address = (int64_t)element};
    if (gr_pass_output(pass, &data, 0, &pass->arrays[pass->program->n_operands]) < 0) return -1;
    return gr_call_job(&r->call, &r->job);
}

int gr_fold_values(gr_repetition *r, PyObject *program, gr_constant *element)
{
    gr_pass *pass = &r->job.pass;
    const gr_inputs inputs = {r->values, r->n_values};
    pass->reduced_axes = (UINT64_C(1) << pass->ndim) - 1;
    gr_call_begin(&r->call, GR_CPU);
    gr_job_begin(&r->job, GR_JOB_axes);
    if (gr_call_inputs(&r->call, pass, program, inputs, &r->program) < 0) return -1;
    return run_into(r, element);
}

/* A guard is a program that folds the inputs to one bool. If that is true the call is declined. */
static bool passes_guards(gr_repetition *r)
{
    const Py_ssize_t count = PyTuple_GET_SIZE(r->lesson->guards);
    for (Py_ssize_t i = 0; i < count; i++) {
        gr_constant is_due = {{0}};
        if (gr_fold_values(r, PyTuple_GET_ITEM(r->lesson->guards, i), &is_due) < 0 ||
            is_due.words[0])
            return false;
    }
    return count == 0 || admit_arrays(r);
}

/* A check is a program that folds the outputs to one bool, and what to call if that is true. */
static int run_check(gr_repetition *r, PyObject *check)
{
    PyObject *program = NULL, *sound = NULL;
    gr_pass *pass = &r->job.pass;
    gr_constant is_due = {{0}};
    pass->ndim = r->ndim;
    memcpy(pass->shape, r->shape, (size_t)r->ndim * sizeof *r->shape);
    if (!PyArg_ParseTuple(check, "OO", &program, &sound) || gr_fold_values(r, program, &is_due) < 0)
        return -1;
    if (!is_due.words[0]) return 0;
    PyObject *none = PyObject_CallNoArgs(sound);
    Py_XDECREF(none);
    return none ? 0 : -1;
}

static int run_main(gr_repetition *r)
{
    if (!r->lesson->scan) return gr_call_job(&r->call, &r->job);
    const gr_inputs inputs = {r->values, r->lesson->n_inputs};
    const int n_fields = r->job.pass.program->n_outputs;
    r->job.pass.reduced_axes = axes_of(r);
    if (gr_read_scan(r->lesson->scan, inputs, n_fields, &r->job.scan, &r->op) < 0) return -1;
    return gr_call_job(&r->call, &r->job);
}

static PyObject *result_at(const gr_repetition *r, int output, bool gives_scalar)
{
    PyObject *result = Py_NewRef(r->values[r->lesson->n_inputs + output]);
    return gives_scalar ? PyArray_Return((PyArrayObject *)result) : result;
}

static PyObject *run_lesson(gr_repetition *r)
{
    const gr_lesson *l = r->lesson;
    const gr_program *p = r->job.pass.program;
    const bool gives_scalar = r->ndim == 0 && !r->given->arrays[l->model].memory;
    if (l->counting.n_rulers) return gr_repeat_counting(r);
    if (l->out != GR_NO_ARRAY) return run_main(r) < 0 ? NULL : Py_NewRef(r->given->objects[l->out]);
    if (gives_scalar && !l->tuple_length && p->n_outputs == 1 && PyTuple_GET_SIZE(l->checks) == 0) {
        gr_constant element;
        PyArray_Descr *descr = gr_descr_of(p->output_dtypes[0]);
        return descr && run_into(r, &element) == 0 ? PyArray_Scalar(&element, descr, NULL) : NULL;
    }
    if (allocate_outputs(r) < 0 || run_main(r) < 0) return NULL;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(l->checks); i++)
        if (run_check(r, PyTuple_GET_ITEM(l->checks, i)) < 0) return NULL;
    if (!l->tuple_length) return result_at(r, 0, gives_scalar);
    PyObject *results = PyTuple_New(l->tuple_length);
    for (int k = 0; results && k < l->tuple_length; k++) {
        PyObject *result = result_at(r, k, gives_scalar);
        PyTuple_SET_ITEM(results, k, result);
        if (!result) Py_CLEAR(results);
    }
    return results;
}

PyObject *gr_repeat(const gr_lesson *l, const gr_arguments *given)
{
    gr_repetition r; /* Too large to clear. */
    r.lesson = l;
    r.given = given;
    r.n_values = l->n_inputs;
    r.number = NULL;
    PyObject *result = NULL;
    if (!gather_inputs(&r) || !admit_arrays(&r))
        PyErr_Clear(); /* The general function will say what is wrong. */
    else if (passes_guards(&r))
        result = run_lesson(&r);
    Py_XDECREF(r.number);
    for (int i = l->n_inputs; i < r.n_values; i++) Py_DECREF(r.values[i]);
    return result;
}
