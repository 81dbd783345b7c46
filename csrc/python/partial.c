/* `merge_states` and `finish_states`. */
#include "python/call.h"

#include "core/partial.h"

static int run_partial(const gr_queue *queue, void *job, gr_error *err)
{
    return queue->device == GR_CPU ? gr_cpu_run_partial(queue, job, err)
                                   : gr_gpu_run_partial(queue, job, err);
}

/* Admits a dense array of `size` elements, and returns its address; or 0, having raised. */
static int64_t admit(gr_call *call, PyObject *array, int dtype, bool written, int64_t size)
{
    gr_data data;
    if (gr_call_array(call, array, dtype, written, &data) < 0) return 0;
    if (gr_data_is_aligned(&data) && gr_data_contiguous_bytes(&data) == size * gr_itemsize(dtype))
        return data.address;
    gr_refuse(PyExc_ValueError, "expected a contiguous array of %lld elements", (long long)size);
    return 0;
}

/* The arguments are a program, one of its results, and the arrays `to`, `a` and `b`. */
static PyObject *run(PyObject *args, const char *format, bool merges)
{
    PyObject *object = NULL, *to = NULL, *a = NULL, *b = NULL;
    int r = 0;
    long long length = 0;
    gr_data data;
    if (!PyArg_ParseTuple(args, format, &object, &r, &to, &a, &b, &length)) return NULL;
    const gr_program *program = gr_program_of(object);
    if (!program || gr_data_of(to, &data) < 0) return NULL;
    if (r < 0 || r >= program->n_results || (program->results[r].kind == GR_AS_STATE) != merges)
        return PyErr_Format(PyExc_ValueError, "the program has no such result %d", r);

    gr_partial_job job = {.result = program->results[r], .merges = merges, .length = length};
    job.first = program->folds[job.result.first];
    job.second = program->folds[gr_second_fold(&job.result)];
    const int words = gr_stored_words(job.first);
    const int64_t written = merges ? gr_max(words, 1) : 1;
    job.count = gr_data_size(&data) / written;
    if (job.count == 0) Py_RETURN_NONE;
    gr_call call;
    gr_call_begin(&call, data.device);
    job.to = (char *)admit(&call, to, job.result.dtype, true, job.count * written);
    if (job.to) job.a = (uint64_t *)admit(&call, a, GR_U64, false, job.count * words);
    if (job.a)
        job.b = (uint64_t *)admit(&call, b, GR_U64, false, job.count * gr_stored_words(job.second));
    if (!job.b || gr_call_execute(&call, run_partial, &job, 16 * (double)job.count * words) < 0)
        return NULL;
    Py_RETURN_NONE;
}

static PyObject *merge_states(PyObject *module, PyObject *args)
{
    return run(args, "OiOOO:merge_states", true);
}

static PyObject *finish_states(PyObject *module, PyObject *args)
{
    return run(args, "OiOOOL:finish_states", false);
}

static PyObject *stored_words(PyObject *module, PyObject *args)
{
    gr_fold fold = {0};
    if (!PyArg_ParseTuple(args, "bb:stored_words", &fold.reducer, &fold.dtype)) return NULL;
    return PyLong_FromLong(gr_stored_words(fold));
}

static PyMethodDef methods[] = {
    {"merge_states", merge_states, METH_VARARGS, NULL},
    {"finish_states", finish_states, METH_VARARGS, NULL},
    {"stored_words", stored_words, METH_VARARGS, NULL},
    {0},
};

int gr_add_partial_binding(PyObject *module) { return PyModule_AddFunctions(module, methods); }
