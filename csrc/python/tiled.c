/* Sums over pairs of rows: see _core.pyi. */
#include "python/call.h"

#include "cpu/distances.h"
#include "gpu/patterns/tiled.h"

/* No GPU's shared memory holds more for a row. */
enum { MOST_KEPT = 1024 };

static gr_matrices matrices_of(const gr_data *data)
{
    const int n_batch_axes = data->ndim - 2;
    gr_matrices matrices = {.address = data->address,
                            .n_rows = data->shape[n_batch_axes],
                            .row_stride = data->stride_bytes[n_batch_axes],
                            .inner_stride = data->stride_bytes[n_batch_axes + 1]};
    for (int d = 0; d < n_batch_axes; d++)
        matrices.batch_strides[d] = data->stride_bytes[n_batch_axes - 1 - d];
    return matrices;
}

static int read_operands(const gr_data *x, const gr_data *y, gr_tiled *job)
{
    const bool is_plain = !job->is_distance && job->keeps == GR_KEEP_ALL;
    const unsigned served = is_plain ? GR_FLOATS | GR_SIGNED | GR_UNSIGNED : GR_FLOATS;
    if (x->device == GR_CPU || !gr_dtype_in(x->dtype, served) || gr_itemsize(x->dtype) < 4)
        return gr_refuse(PyExc_TypeError, "cannot sum tiles of %s on %U", gr_dtype_name(x->dtype),
                         gr_device_name(x->device));
    const int n_batch_axes = x->ndim - 2;
    bool is_paired = x->ndim == y->ndim && n_batch_axes >= 0 &&
                     n_batch_axes <= GR_TILED_BATCH_AXES && gr_data_size(x) && gr_data_size(y);
    for (int d = 0; is_paired && d < x->ndim; d++)
        is_paired = d == n_batch_axes || x->shape[d] == y->shape[d];
    if (!is_paired) return gr_refuse(PyExc_ValueError, "expected equal batches of rows");
    job->x = matrices_of(x);
    job->y = matrices_of(y);
    job->dtype = x->dtype;
    job->itemsize = gr_itemsize(x->dtype);
    job->length = x->shape[x->ndim - 1];
    job->n_batch_axes = n_batch_axes;
    job->n_batches = 1;
    for (int d = 0; d < n_batch_axes; d++)
        job->n_batches *= job->batch_extents[d] = x->shape[n_batch_axes - 1 - d];
    if ((double)(job->n_batches * job->x.n_rows) * (double)job->y.n_rows > 0x1p60)
        return gr_refuse(PyExc_MemoryError, "there are too many pairs of rows");
    return 0;
}

static int launch(const gr_queue *queue, void *geometry, gr_error *err)
{
    return gr_launch_tiled(queue, geometry, err);
}

static PyObject *new_output(gr_call *call, const gr_data *beside, int dtype, const int64_t *shape,
                            int64_t *address)
{
    gr_data data;
    PyObject *output = gr_array_empty(beside->device, dtype, 4, shape, beside->memory);
    if (output && gr_call_array(call, output, dtype, true, &data) < 0) Py_CLEAR(output);
    if (output) *address = data.address;
    return output;
}

static PyObject *run_tiled(PyObject *module, PyObject *args)
{
    PyObject *x_object = NULL, *y_object = NULL, *model = NULL;
    int is_distance = 0, may_split = 0, largest = 0, nan_wins = 0, takes_roots = 0;
    long long k = 0;
    gr_call call;
    gr_data x, y, beside;
    gr_tiled job = {0};
    if (!PyArg_ParseTuple(args, "OOOpp|Lppp:run_tiled", &x_object, &y_object, &model, &is_distance,
                          &may_split, &k, &largest, &nan_wins, &takes_roots) ||
        gr_data_of(model, &beside) < 0)
        return NULL;
    job.is_distance = is_distance;
    job.largest = largest;
    job.takes_roots = takes_roots;
    job.may_split_terms = may_split;
    job.keeps = k == 0 ? GR_KEEP_ALL : nan_wins ? GR_KEEP_EXTREME : GR_KEEP_BEST;
    gr_call_begin(&call, beside.device);
    if (gr_call_array(&call, x_object, -1, false, &x) < 0 ||
        gr_call_array(&call, y_object, x.dtype, false, &y) < 0 || read_operands(&x, &y, &job) < 0)
        return NULL;
    if (k < 0 || k > job.y.n_rows || (nan_wins && k != 1))
        return PyErr_Format(PyExc_ValueError, "cannot keep %lld sums of each row", k);
    if (k > MOST_KEPT) Py_RETURN_NONE;
    job.k = (int)k;

    gr_tiled_geometry geometry;
    if (!gr_lay_out_tiled(x.device, &job, &geometry)) Py_RETURN_NONE;
    gr_tiled *laid = &geometry.launch.job;
    const int64_t stored[] = {laid->splits, job.n_batches, job.x.n_rows, job.y.n_rows};
    const int64_t kept[] = {job.n_batches, job.x.n_rows, laid->splits, k};
    PyObject *indices = NULL, *result = NULL;
    PyObject *values = new_output(&call, &beside, x.dtype, k ? kept : stored, &laid->values);
    if (values)
        indices = k ? new_output(&call, &beside, GR_I64, kept, &laid->indices) : Py_NewRef(Py_None);
    if (indices && gr_call_execute(&call, launch, &geometry, INFINITY) == 0)
        result = PyTuple_Pack(2, values, indices);
    Py_XDECREF(values);
    Py_XDECREF(indices);
    return result;
}

static gr_cpu_matrices host_matrices_of(const gr_data *data)
{
    const int64_t *strides = data->stride_bytes;
    const char *first = (const char *)(intptr_t)data->address; /* NOLINT */
    return (gr_cpu_matrices){first, data->shape[1], strides[0], strides[1], strides[2]};
}

static int store_distances(const gr_queue *queue, void *job, gr_error *err)
{
    return gr_cpu_store_distances(queue, job, err);
}

static PyObject *host_distances(PyObject *module, PyObject *args)
{
    PyObject *x_object = NULL, *y_object = NULL;
    gr_call call;
    gr_data x, y;
    gr_call_begin(&call, GR_CPU);
    if (!PyArg_ParseTuple(args, "OO:host_distances", &x_object, &y_object) ||
        gr_call_array(&call, x_object, -1, false, &x) < 0 ||
        gr_call_array(&call, y_object, x.dtype, false, &y) < 0)
        return NULL;
    if (!gr_dtype_in(x.dtype, GR_REALS) || x.is_swapped || y.is_swapped)
        return PyErr_Format(PyExc_TypeError, "expected native float32 or float64");
    if (x.ndim != 3 || y.ndim != 3 || x.shape[0] != y.shape[0] || x.shape[2] != y.shape[2])
        return PyErr_Format(PyExc_ValueError, "expected equal batches of rows");
    const int64_t shape[] = {x.shape[0], x.shape[1], y.shape[1]};
    PyArray_Descr *descr = gr_descr_of(x.dtype);
    PyObject *out = descr ? PyArray_Empty(3, shape, (PyArray_Descr *)Py_NewRef(descr), 0) : NULL;
    if (!out) return NULL;
    gr_cpu_distances job = {host_matrices_of(&x),
                            host_matrices_of(&y),
                            x.shape[0],
                            x.shape[2],
                            (int)PyArray_ITEMSIZE((PyArrayObject *)out),
                            PyArray_DATA((PyArrayObject *)out)};
    const double cost = (double)gr_data_size(&x) * (double)y.shape[1];
    if (gr_call_execute(&call, store_distances, &job, cost) < 0) Py_CLEAR(out);
    return out;
}

static PyMethodDef methods[] = {
    {"host_distances", host_distances, METH_VARARGS, NULL},
    {"run_tiled", run_tiled, METH_VARARGS, NULL},
    {0},
};

int gr_add_tiled_binding(PyObject *module)
{
    if (PyModule_AddIntConstant(module, "TILED_BATCH_AXES", GR_TILED_BATCH_AXES) < 0) return -1;
    return PyModule_AddFunctions(module, methods);
}
