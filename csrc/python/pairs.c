/* What a job over pairs takes besides a pass: see `run` in _core.pyi. */
#include "python/call.h"

typedef struct {
    gr_call *call;
    gr_pass *pass;
    gr_pairs *pairs;
} reading;

/* The next of the pass's arrays after those of the program, or -1. */
static int add_array(const reading *r)
{
    const gr_program *p = r->pass->program;
    const int k = p->n_operands + p->n_outputs + r->pairs->n_more_arrays++;
    return k < GR_MAX_ARRAYS - 1 ? k : gr_refuse(PyExc_ValueError, "too many arrays");
}

/* Admits an array whose last axis is not the pass's, as array `k`. Returns that axis's length. */
static int64_t read_vectors(const reading *r, PyObject *array, int dtype, bool written, int k,
                            gr_vectors *vectors)
{
    gr_data data;
    if (k < 0 || gr_call_array(r->call, array, dtype, written, &data) < 0) return -1;
    if (data.ndim == 0 || data.shape[data.ndim - 1] == 0)
        return gr_refuse(PyExc_ValueError, "expected a last axis of one element or more");
    data.ndim--;
    *vectors = (gr_vectors){k, data.stride_bytes[data.ndim]};
    gr_view *view = &r->pass->arrays[k];
    const int status =
        written ? gr_pass_output(r->pass, &data, 0, view) : gr_pass_operand(r->pass, &data, view);
    return status < 0 ? -1 : data.shape[data.ndim];
}

static int read_best(const reading *r, PyObject *top, gr_inputs outputs)
{
    const gr_program *p = r->pass->program;
    gr_pairs *pairs = r->pairs;
    long long k = 0;
    int largest = 0;
    if (!PyTuple_Check(top)) return gr_refuse(PyExc_TypeError, "expected k and largest");
    if (!PyArg_ParseTuple(top, "Lp", &k, &largest)) return -1;
    if (!p->has_fields || p->n_folds != 1 || p->has_mask || outputs.count != 2)
        return gr_refuse(PyExc_ValueError, "expected one field, and two outputs");
    pairs->k = k;
    pairs->largest = largest;
    const int dtypes[] = {p->folds[0].dtype, GR_I64};
    gr_vectors *const results[] = {&pairs->values, &pairs->indices};
    for (int i = 0; i < 2; i++) {
        const int64_t length =
            read_vectors(r, outputs.items[i], dtypes[i], true, add_array(r), results[i]);
        if (length < 0) return -1;
        if (length != k) return gr_refuse(PyExc_ValueError, "expected a last axis of %lld", k);
    }
    return 0;
}

#define LOOP_NAME(name) #name,

static int find_loop(const char *name)
{
    static const char *const names[] = {GR_INNER_LOOPS(LOOP_NAME)};
    for (int loop = 0; loop < GR_INNER_LOOP_COUNT; loop++)
        if (strcmp(name, names[loop]) == 0) return loop;
    return gr_refuse(PyExc_ValueError, "there is no inner loop '%s'", name);
}

/* The operand that loads an input, if no inner result has claimed it. */
static int find_stand_in(const reading *r, const gr_program_object *object, int position)
{
    const gr_program *p = &object->program;
    int k = 0;
    while (k < p->n_operands && object->sources.operands[k] != position) k++;
    bool suits = k < p->n_operands && gr_dtype_in(p->operands[k].dtype, GR_REALS);
    for (int i = 0; i < r->pairs->n_inners; i++) suits &= r->pairs->inners[i].operand != k;
    if (suits) return k;
    return gr_refuse(PyExc_ValueError, "input %d cannot stand for an inner result", position);
}

static int read_inner(const reading *r, const gr_program_object *object, PyObject *parts)
{
    const char *name = NULL;
    int position = 0;
    PyObject *x = NULL, *y = NULL;
    if (!PyTuple_Check(parts)) return gr_refuse(PyExc_TypeError, "an inner result is a tuple");
    if (!PyArg_ParseTuple(parts, "siOO", &name, &position, &x, &y)) return -1;
    const int loop = find_loop(name);
    const int k = loop < 0 ? -1 : find_stand_in(r, object, position);
    if (k < 0) return -1;
    const int dtype = object->program.operands[k].dtype;
    gr_inner *inner = &r->pairs->inners[r->pairs->n_inners++];
    *inner = (gr_inner){.loop = loop, .operand = k};
    inner->length = read_vectors(r, x, dtype, false, k, &inner->row);
    if (inner->length < 0) return -1;
    const int64_t length = read_vectors(r, y, dtype, false, add_array(r), &inner->column);
    if (length < 0) return -1;
    return length == inner->length ? 0 : gr_refuse(PyExc_ValueError, "the inner axes differ");
}

int gr_read_pairs(gr_call *call, gr_job *job, PyObject *program, gr_inputs outputs, PyObject *parts)
{
    const reading r = {call, &job->pass, &job->pairs};
    PyObject *inners = NULL, *top = NULL;
    job->pairs = (gr_pairs){0};
    if (!PyArg_ParseTuple(parts, "OO", &inners, &top)) return -1;
    if ((!PyList_Check(inners) && !PyTuple_Check(inners)) ||
        PySequence_Fast_GET_SIZE(inners) > GR_MAX_INNERS)
        return gr_refuse(PyExc_TypeError, "expected a list of up to %d inner results",
                         GR_MAX_INNERS);
    if (top == Py_None && job->pass.program->n_results == 0)
        return gr_refuse(PyExc_ValueError, "the program has no results");
    const int status =
        top == Py_None ? gr_call_outputs(call, &job->pass, outputs) : read_best(&r, top, outputs);
    if (status < 0) return -1;
    for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(inners); i++)
        if (read_inner(&r, gr_program_of(program), PySequence_Fast_GET_ITEM(inners, i)) < 0)
            return -1;
    return 0;
}
