/* `run_ordered`, which folds with a custom op. */
#include "python/call.h"

#include "core/ordered.h"

typedef struct {
    gr_call call;
    gr_job job;
    gr_program map; /* A copy, with one output: the counter that says where each result goes. */
    gr_plan plan;
    gr_ordered_job ordered;
    int64_t n_results;
} ordered_call;

/* Admits an array that is used by its address alone, and returns its size or -1. */
static int64_t read_dense(gr_call *call, PyObject *array, int dtype, bool written, int64_t *address)
{
    gr_data data;
    if (gr_call_array(call, array, dtype, written, &data) < 0) return -1;
    int64_t bytes = gr_itemsize(dtype);
    bool is_dense = !data.is_swapped && data.address % bytes == 0;
    for (int d = data.ndim - 1; d >= 0; bytes *= data.shape[d--])
        is_dense &= data.shape[d] == 1 || data.stride_bytes[d] == bytes;
    *address = data.address;
    if (is_dense || bytes == 0) return gr_data_size(&data);
    return gr_refuse(PyExc_ValueError, "expected a contiguous, aligned and native array");
}

static int read_segments(ordered_call *c, PyObject *offsets)
{
    if (offsets == Py_None) return 0;
    int64_t address;
    const int64_t size = read_dense(&c->call, offsets, GR_I64, false, &address);
    if (size < 0) return -1;
    if (size == 0 || __builtin_popcountll(c->job.reduced_axes) != 1)
        return gr_refuse(PyExc_ValueError, "segments need one axis, and at least one offset");
    c->ordered.segments.offsets = (const int64_t *)address;
    c->ordered.segments.count = size - 1;
    return 0;
}

/* The results are in C order, with the segments in place of the reduced axis. */
static int add_result_counter(ordered_call *c)
{
    gr_segments *segments = &c->ordered.segments;
    gr_view *counter = &c->job.arrays[c->map.n_operands];
    c->n_results = 1;
    for (int d = c->job.ndim - 1; d >= 0; d--) {
        const bool reduced = (c->job.reduced_axes >> d) & 1;
        const int64_t extent = !reduced ? c->job.shape[d] : segments->offsets ? segments->count : 1;
        *(reduced ? &segments->result_step : &counter->stride_bytes[d]) = c->n_results;
        if (__builtin_mul_overflow(c->n_results, extent, &c->n_results))
            return gr_refuse(PyExc_ValueError, "there are too many results");
    }
    c->map.n_outputs = 1;
    return 0;
}

static int read_result(ordered_call *c, PyObject *array, int dtype, int64_t *address)
{
    const int64_t size = read_dense(&c->call, array, dtype, true, address);
    if (size < 0) return -1;
    return size == c->n_results ? 0 : gr_refuse(PyExc_ValueError, "a result has the wrong size");
}

static int read_results(ordered_call *c, PyObject *results, PyObject *filled)
{
    gr_items *items = &c->ordered.results;
    if (PyTuple_GET_SIZE(results) != c->map.n_folds)
        return gr_refuse(PyExc_ValueError, "expected one result for each field");
    for (int f = 0; f < c->map.n_folds; f++)
        if (read_result(c, PyTuple_GET_ITEM(results, f), c->map.folds[f].dtype, &items->fields[f]) <
            0)
            return -1;
    if (filled == Py_None && !c->ordered.segments.offsets) return 0;
    return read_result(c, filled, GR_BOOL, &items->filled);
}

static int read_op(ordered_call *c, PyObject *op, const char *inputs, Py_ssize_t n_inputs)
{
    gr_error err;
    c->ordered.op = gr_program_of(op);
    if (!c->ordered.op) return -1;
    if (n_inputs != c->ordered.op->n_operands)
        return gr_refuse(PyExc_ValueError, "expected one input for each operand of the op");
    memcpy(c->ordered.op_inputs, inputs, (size_t)n_inputs);
    return gr_ordered_check(&c->ordered, &c->map, &err) < 0 ? gr_raise(&err) : 0;
}

static int work(const gr_queue *queue, void *job, gr_error *err)
{
    return gr_run_ordered(queue, job, err);
}

static int parse_and_run(ordered_call *c, PyObject *args)
{
    PyObject *map, *operands, *op, *results, *filled, *offsets, *shape, *axes;
    const char *inputs;
    Py_ssize_t n_inputs;
    int device;
    if (!PyArg_ParseTuple(args, "OOOy#O!OOOOO&", &map, &operands, &op, &inputs, &n_inputs,
                          &PyTuple_Type, &results, &filled, &offsets, &shape, &axes,
                          gr_device_converter, &device) ||
        gr_job_begin(&c->job, map, shape, axes) < 0)
        return -1;
    gr_call_begin(&c->call, device);
    c->map = *c->job.program;
    c->job.program = &c->map;
    if (read_op(c, op, inputs, n_inputs) < 0 || gr_call_operands(&c->call, &c->job, operands) < 0 ||
        read_segments(c, offsets) < 0 || add_result_counter(c) < 0 ||
        read_results(c, results, filled) < 0)
        return -1;

    gr_error err;
    if (gr_plan_job(&c->job, true, &c->plan, &err) < 0) return gr_raise(&err);
    if (c->n_results == 0) return 0;
    c->ordered.plan = &c->plan;
    const double size = (double)c->plan.n_kept_elements * (double)c->plan.n_reduced_elements;
    const int n_instructions = c->map.n_instructions + c->ordered.op->n_instructions;
    return gr_call_execute(&c->call, work, &c->ordered,
                           size * n_instructions + (double)c->n_results);
}

static PyObject *run_ordered(PyObject *module, PyObject *args)
{
    ordered_call *c = PyMem_Calloc(1, sizeof *c);
    if (!c) return PyErr_NoMemory();
    const int status = parse_and_run(c, args);
    PyMem_Free(c);
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

static PyMethodDef methods[] = {
    {"run_ordered", run_ordered, METH_VARARGS, NULL},
    {0},
};

int gr_add_ordered_binding(PyObject *module) { return PyModule_AddFunctions(module, methods); }
