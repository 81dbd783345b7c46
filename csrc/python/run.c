/* `run`, which takes any job along axes, and `shortcut`, which takes a plain call whole. */
#include "python/call.h"

#include "core/recount.h"

static int run_plan(const gr_queue *queue, void *plan, gr_error *err)
{
    const bool on_cpu = queue->device == GR_CPU;
    const gr_program *program = ((const gr_plan *)plan)->program;
    int status = (on_cpu ? gr_cpu_run : gr_gpu_run)(queue, plan, err);
    for (int r = 0; r < program->n_results && status == 0; r++)
        if (gr_reducer_has(program->folds[program->results[r].first].reducer, GR_IS_EXACT))
            status = (on_cpu ? gr_cpu_recount : gr_gpu_recount)(queue, plan, r, err);
    return status;
}

static int run_job(gr_call *call, const gr_job *job)
{
    gr_plan plan;
    gr_error err;
    if (job->program->has_fields) return gr_refuse(PyExc_ValueError, "the program has no output");
    if (gr_plan_job(job, false, &plan, &err) < 0) return gr_raise(&err);
    if (plan.n_kept_elements == 0) return 0;
    const double size = (double)plan.n_kept_elements * (double)gr_max(plan.n_reduced_elements, 1);
    return gr_call_execute(call, run_plan, &plan, size * job->program->n_instructions);
}

static PyObject *run(PyObject *module, PyObject *const *args, Py_ssize_t n_args)
{
    enum { PROGRAM, OPERANDS, OUTPUTS, SHAPE, AXES, DEVICE, N_ARGS };
    int device = GR_CPU;
    gr_call call;
    gr_job job;
    if (n_args != N_ARGS) return PyErr_Format(PyExc_TypeError, "run takes %d arguments", N_ARGS);
    if (!gr_device_converter(args[DEVICE], &device)) return NULL;
    gr_call_begin(&call, device);
    if (gr_job_begin(&job, args[PROGRAM], args[SHAPE], args[AXES]) < 0 ||
        gr_call_operands(&call, &job, args[OPERANDS]) < 0 ||
        gr_call_outputs(&call, &job, args[OUTPUTS]) < 0 || run_job(&call, &job) < 0)
        return NULL;
    Py_RETURN_NONE;
}

/* --- The shortcut. Whatever is unusual or wrong is declined, and Python then deals with it. --- */

typedef struct {
    PyObject *f, *x, *axis;
    PyObject *where, *out; /* NULL, or ndarrays as `x` then is. */
    bool keeps_dims;
} plain_call;

static bool is_array(PyObject *object)
{
    return PyArray_CheckExact(object) || PyObject_TypeCheck(object, gr_strided_type);
}

static bool read_keyword(PyObject *name, PyObject *value, plain_call *plain)
{
    if (!PyUnicode_Check(name)) return false;
    if (PyUnicode_CompareWithASCIIString(name, "keepdims") == 0) {
        plain->keeps_dims = value == Py_True;
        return PyBool_Check(value);
    }
    if (PyUnicode_CompareWithASCIIString(name, "dtype") == 0) return value == Py_None;
    const bool is_host = PyArray_CheckExact(value) && PyArray_CheckExact(plain->x);
    if (PyUnicode_CompareWithASCIIString(name, "out") == 0) {
        plain->out = is_host ? value : NULL;
        return is_host || value == Py_None;
    }
    if (PyUnicode_CompareWithASCIIString(name, "where") == 0) {
        plain->where = value;
        return is_host;
    }
    if (plain->axis || (PyUnicode_CompareWithASCIIString(name, "axis") != 0 &&
                        PyUnicode_CompareWithASCIIString(name, "dims") != 0))
        return false;
    plain->axis = value;
    return true;
}

static bool read_plain_call(PyObject *args, PyObject *keywords, plain_call *plain)
{
    const Py_ssize_t n_args = PyTuple_GET_SIZE(args);
    if (n_args < 1 || n_args > 2) return false;
    PyObject *first = PyTuple_GET_ITEM(args, 0);
    PyObject *second = n_args == 2 ? PyTuple_GET_ITEM(args, 1) : NULL;
    if (is_array(first))
        *plain = (plain_call){.f = Py_None, .x = first, .axis = second};
    else if (second && first != Py_None && is_array(second))
        *plain = (plain_call){.f = first, .x = second};
    else
        return false;
    PyObject *name = NULL;
    PyObject *value = NULL;
    for (Py_ssize_t at = 0; PyDict_Next(keywords, &at, &name, &value);)
        if (!read_keyword(name, value, plain)) return false;
    return true;
}

static bool add_axis(gr_job *job, PyObject *axis)
{
    if (!PyLong_CheckExact(axis)) return false;
    int overflows = 0;
    const long given = PyLong_AsLongAndOverflow(axis, &overflows);
    if (overflows || given < -job->ndim || given >= job->ndim) return false;
    const uint64_t bit = UINT64_C(1) << (given < 0 ? given + job->ndim : given);
    const bool is_new = !(job->reduced_axes & bit);
    job->reduced_axes |= bit;
    return is_new;
}

static bool read_axes(gr_job *job, PyObject *axis)
{
    const bool whole = !axis || axis == Py_None;
    job->reduced_axes = whole ? UINT64_MAX >> (GR_MAX_DIMS - job->ndim) : 0;
    if (whole) return true;
    if (!PyTuple_CheckExact(axis)) return add_axis(job, axis);
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(axis); i++)
        if (!add_axis(job, PyTuple_GET_ITEM(axis, i))) return false;
    return !job->program->needs_index;
}

/* A new reference, or NULL with no exception set. */
static PyObject *find_program(PyObject *programs, const plain_call *plain, int dtype)
{
    gr_data out = {.dtype = -1};
    PyObject *key = NULL;
    if (!plain->out || gr_data_of(plain->out, &out) == 0) {
        PyObject *id = PyLong_FromLong(dtype), *out_id = PyLong_FromLong(out.dtype);
        if (id && out_id)
            key = PyTuple_Pack(4, plain->f, id, plain->where ? Py_True : Py_False, out_id);
        Py_XDECREF(id);
        Py_XDECREF(out_id);
    }
    PyObject *program = key ? Py_XNewRef(PyDict_GetItemWithError(programs, key)) : NULL;
    Py_XDECREF(key);
    if (!program) PyErr_Clear(); /* `f` need not be hashable. */
    return program;
}

static gr_view *output_view(gr_job *job) { return &job->arrays[job->program->n_operands]; }

/* A scalar needs no array on the way. */
static PyObject *reduce_to_scalar(gr_call *call, gr_job *job, PyArray_Descr *descr)
{
    gr_constant element;
    const gr_data data = {.address = (int64_t)&element};
    if (gr_job_output(job, &data, 0, output_view(job)) < 0 || run_job(call, job) < 0) return NULL;
    return PyArray_Scalar(&element, descr, NULL);
}

/* Gives the job its operands and any `out`, which must overlap none. Returns false, with no
 * exception set, if one does not suit. */
static bool admit_arrays(const plain_call *plain, gr_call *call, gr_job *job)
{
    const gr_program *program = job->program;
    gr_data out, data;
    bool suits =
        !plain->out ||
        (gr_call_array(call, plain->out, program->output_dtypes[0], true, &out) == 0 &&
         gr_job_output(job, &out, 0, output_view(job)) == 0 &&
         (out.ndim == job->ndim ? plain->keeps_dims || !job->reduced_axes : !plain->keeps_dims));
    for (int k = 0; k < program->n_operands && suits; k++) {
        PyObject *operand = k == program->n_operands - 1 ? plain->x : plain->where;
        suits = gr_call_array(call, operand, program->operands[k].dtype, false, &data) == 0 &&
                gr_job_broadcast(job, &data, &job->arrays[k]) == 0 &&
                !(plain->out && gr_data_overlap(&out, &data));
    }
    if (!suits) PyErr_Clear();
    return suits;
}

static PyObject *reduce_plainly(const plain_call *plain, gr_data data, gr_job *job)
{
    const int dtype = job->program->output_dtypes[0];
    gr_call call;
    gr_call_begin(&call, data.device);
    if (!admit_arrays(plain, &call, job)) Py_RETURN_NONE;
    if (plain->out) return run_job(&call, job) < 0 ? NULL : Py_NewRef(plain->out);

    int64_t shape[GR_MAX_DIMS];
    int ndim = 0;
    for (int d = 0; d < job->ndim; d++) {
        const bool reduced = (job->reduced_axes >> d) & 1;
        if (!reduced || plain->keeps_dims) shape[ndim++] = reduced ? 1 : job->shape[d];
    }
    PyArray_Descr *descr = gr_descr_of(dtype);
    if (!descr) return NULL;
    if (!data.memory && ndim == 0) return reduce_to_scalar(&call, job, descr);
    PyObject *result = data.memory
                           ? gr_array_empty(data.device, dtype, ndim, shape, data.memory)
                           : PyArray_Empty(ndim, shape, (PyArray_Descr *)Py_NewRef(descr), 0);
    if (result && (gr_call_array(&call, result, dtype, true, &data) < 0 ||
                   gr_job_output(job, &data, 0, output_view(job)) < 0 || run_job(&call, job) < 0))
        Py_CLEAR(result);
    return result;
}

static bool is_plain(const gr_program *p, const plain_call *plain)
{
    return p->n_operands == (plain->where ? 2 : 1) && !p->operands[0].is_counter &&
           !p->operands[p->n_operands - 1].is_counter && p->n_results == 1 &&
           p->results[0].kind != GR_AS_STATE;
}

static PyObject *shortcut(PyObject *module, PyObject *const *args, Py_ssize_t n_args)
{
    if (n_args != 3 || !PyDict_Check(args[0]) || !PyTuple_Check(args[1]) || !PyDict_Check(args[2]))
        return PyErr_Format(PyExc_TypeError, "shortcut takes a dict, a tuple and a dict");
    plain_call plain;
    if (!read_plain_call(args[1], args[2], &plain)) Py_RETURN_NONE;
    gr_data data;
    if (gr_data_of(plain.x, &data) < 0) {
        PyErr_Clear();
        Py_RETURN_NONE;
    }
    if (data.ndim == 0 || gr_data_size(&data) == 0) Py_RETURN_NONE;
    gr_job job;
    job.ndim = data.ndim;
    memcpy(job.shape, data.shape, (size_t)data.ndim * sizeof *data.shape);

    PyObject *program = find_program(args[0], &plain, data.dtype);
    if (!program) Py_RETURN_NONE;
    PyObject *result = NULL;
    job.program = gr_program_of(program);
    if (job.program)
        result = is_plain(job.program, &plain) && read_axes(&job, plain.axis)
                     ? reduce_plainly(&plain, data, &job)
                     : Py_NewRef(Py_None);
    Py_DECREF(program);
    return result;
}

static PyMethodDef methods[] = {
    {"run", GR_METHOD(run), METH_FASTCALL, NULL},
    {"shortcut", GR_METHOD(shortcut), METH_FASTCALL, NULL},
    {0},
};

int gr_add_run_binding(PyObject *module) { return PyModule_AddFunctions(module, methods); }
