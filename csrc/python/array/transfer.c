/* Copying elements unchanged, between any two layouts and devices. The arrays here are ndarrays
 * or Strided, and each function that returns one returns a new reference. */
#include "python/call.h"

/* --- Axes in the order of memory --- */

static int64_t step_along(const gr_data *data, int64_t axis)
{
    const int64_t stride = data->stride_bytes[axis];
    return data->shape[axis] < 2 ? 0 : stride < 0 ? -stride : stride;
}

/* The axes, outermost first. Those that do not move through memory stay where they are. */
static void find_memory_order(const gr_data *data, int64_t *order)
{
    for (int d = 0; d < data->ndim; d++) {
        order[d] = d;
        if (step_along(data, d) == 0) continue;
        int at = d; /* An insertion sort, which steps over the axes that stay. */
        for (int before = d - 1; before >= 0; before--) {
            const int64_t step = step_along(data, order[before]);
            if (step == 0) continue;
            if (step >= step_along(data, d)) break;
            order[at] = order[before];
            at = before;
        }
        order[at] = d;
    }
}

static PyObject *transposed(PyObject *array, int ndim, int64_t *order)
{
    bool is_sorted = true;
    for (int d = 0; d < ndim; d++) is_sorted &= order[d] == d;
    if (is_sorted) return Py_NewRef(array);
    PyObject *method = gr_attribute(array, "transpose");
    if (method) Py_SETREF(method, PyObject_CallFunction(method, "(N)", gr_dims_tuple(order, ndim)));
    return method;
}

/* --- New arrays --- */

typedef PyObject *allocator(int device, int dtype, int ndim, const int64_t *shape,
                            const gr_memory *beside);

/* An ndarray on the CPU, and an Array on a GPU. */
static PyObject *allocate(int device, int dtype, int ndim, const int64_t *shape,
                          const gr_memory *beside)
{
    if (device != GR_CPU) return gr_array_empty(device, dtype, ndim, shape, beside);
    PyArray_Descr *descr = gr_descr_of(dtype);
    return descr ? PyArray_Empty(ndim, shape, (PyArray_Descr *)Py_NewRef(descr), 0) : NULL;
}

/* A dense array whose axes lie in the same order as those of `like`, so that a copy runs straight.
 */
static PyObject *allocate_like(allocator *make, const gr_data *like, int device,
                               const gr_memory *beside)
{
    int64_t order[GR_MAX_DIMS];
    int64_t inverse[GR_MAX_DIMS];
    int64_t shape[GR_MAX_DIMS];
    find_memory_order(like, order);
    for (int d = 0; d < like->ndim; d++) {
        shape[d] = like->shape[order[d]];
        inverse[order[d]] = d;
    }
    PyObject *dense = make(device, like->dtype, like->ndim, shape, beside);
    if (dense) Py_SETREF(dense, transposed(dense, like->ndim, inverse));
    return dense;
}

/* --- Copies --- */

static int transfer(PyObject *destination, PyObject *source);

/* Fills a new array, and returns it. It may be NULL, for a failure. */
static PyObject *filled(PyObject *fresh, PyObject *source)
{
    if (fresh && transfer(fresh, source) < 0) Py_CLEAR(fresh);
    return fresh;
}

PyObject *gr_array_copy(PyObject *array)
{
    gr_data data;
    if (gr_data_of(array, &data) < 0) return NULL;
    return filled(gr_array_empty(data.device, data.dtype, data.ndim, data.shape, data.memory),
                  array);
}

PyObject *gr_array_copy_to(PyObject *array, int device, const gr_memory *beside)
{
    gr_data data;
    if (gr_data_of(array, &data) < 0) return NULL;
    return filled(allocate_like(gr_array_empty, &data, device, beside), array);
}

PyObject *gr_array_to_numpy(PyObject *array)
{
    gr_data data;
    if (PyArray_Check(array)) return Py_NewRef(array);
    if (gr_data_of(array, &data) < 0) return NULL;
    if (data.device != GR_CPU) return filled(allocate_like(allocate, &data, GR_CPU, NULL), array);
    PyArray_Descr *descr = gr_descr_of(data.dtype);
    if (!descr) return NULL;
    PyObject *view = PyArray_NewFromDescr(
        &PyArray_Type, (PyArray_Descr *)Py_NewRef(descr), data.ndim, data.shape, data.stride_bytes,
        (void *)data.address, data.is_writable ? NPY_ARRAY_WRITEABLE : 0, NULL);
    if (view && PyArray_SetBaseObject((PyArrayObject *)view, Py_NewRef(array)) < 0) Py_CLEAR(view);
    return view;
}

/* NumPy's copy also takes data that is unaligned or byte-swapped. */
static int copy_on_host(PyObject *destination, PyObject *source)
{
    PyObject *to = gr_array_to_numpy(destination);
    PyObject *from = to ? gr_array_to_numpy(source) : NULL;
    const int status = from ? PyArray_CopyInto((PyArrayObject *)to, (PyArrayObject *)from) : -1;
    Py_XDECREF(to);
    Py_XDECREF(from);
    return status;
}

typedef struct {
    gr_data to, from;
} data_pair;

static int run_copy_program(const gr_queue *queue, void *argument, gr_error *err)
{
    const data_pair *pair = argument;
    const uint8_t dtype = (uint8_t)pair->to.dtype;
    gr_program program = {
        .n_instructions = 2,
        .code = {{.opcode = GR_LOAD, .dtype = dtype}, {.opcode = GR_STORE, .dtype = dtype}},
        .n_operands = 1,
        .operands = {{.dtype = dtype}}};
    gr_job job;
    gr_job_begin(&job, GR_JOB_axes);
    gr_pass *pass = &job.pass;
    pass->program = &program;
    pass->ndim = pair->to.ndim;
    pass->reduced_axes = 0;
    pass->arrays[0] = (gr_view){.address = pair->from.address, .is_swapped = pair->from.is_swapped};
    pass->arrays[1] = (gr_view){.address = pair->to.address};
    for (int d = 0; d < pass->ndim; d++) {
        pass->shape[d] = pair->to.shape[d];
        if (pass->shape[d] == 1) continue;
        pass->arrays[0].stride_bytes[d] = pair->from.stride_bytes[d];
        pass->arrays[1].stride_bytes[d] = pair->to.stride_bytes[d];
    }
    return gr_program_check(&program, err) < 0 ? -1 : gr_job_run(queue, &job, err);
}

int gr_array_pack(PyObject *array, int64_t address, int64_t *dims, gr_data *packed)
{
    data_pair pair;
    int64_t order[GR_MAX_DIMS];
    gr_call call;
    gr_call_begin(&call, GR_CPU);
    if (gr_call_array(&call, array, -1, false, &pair.from) < 0) return -1;
    find_memory_order(&pair.from, order);
    int64_t step = gr_itemsize(pair.from.dtype);
    for (int d = pair.from.ndim - 1; d >= 0; d--) {
        dims[order[d]] = step;
        step *= pair.from.shape[order[d]];
    }
    *packed = pair.to = (gr_data){.address = address,
                                  .dtype = pair.from.dtype,
                                  .ndim = pair.from.ndim,
                                  .shape = pair.from.shape,
                                  .stride_bytes = dims};
    return gr_call_execute(&call, run_copy_program, &pair, (double)gr_data_size(packed));
}

/* Of two contiguous arrays, one on the host and one on the queue's GPU. */
static int copy_run(const gr_queue *queue, void *argument, gr_error *err)
{
    const data_pair *pair = argument;
    const int64_t to = pair->to.address;
    const int64_t from = pair->from.address;
    const int64_t bytes = gr_data_contiguous_bytes(&pair->to);
    if (pair->to.device == GR_CPU) return gr_gpu_download(queue, (void *)to, from, bytes, err);
    return gr_gpu_upload(queue, to, (const void *)from, bytes, err);
}

/* Runs `work` on the GPU that one or both arrays are on. */
static int copy_with(gr_work *work, PyObject *destination, PyObject *source, data_pair *pair)
{
    const int device = pair->to.device == GR_CPU ? pair->from.device : pair->to.device;
    gr_call call;
    gr_call_begin(&call, device);
    if (pair->from.device == device && gr_call_array(&call, source, -1, false, &pair->from) < 0)
        return -1;
    if (pair->to.device == device && gr_call_array(&call, destination, -1, true, &pair->to) < 0)
        return -1;
    return gr_call_execute(&call, work, pair, INFINITY);
}

/* Copies by way of a new array, which may be NULL for a failure, and lets go of it. */
static int transfer_through(PyObject *between, PyObject *destination, PyObject *source)
{
    between = filled(between, source);
    const int status = between ? transfer(destination, between) : -1;
    Py_XDECREF(between);
    return status;
}

/* Only a contiguous run can cross, so a side that is not one gets a dense copy beside it. */
static int copy_across(PyObject *destination, PyObject *source)
{
    data_pair pair;
    if (gr_data_of(destination, &pair.to) < 0 || gr_data_of(source, &pair.from) < 0) return -1;
    const gr_data *side = gr_data_contiguous_bytes(&pair.from) < 0 ? &pair.from : &pair.to;
    if (gr_data_contiguous_bytes(side) >= 0) return copy_with(copy_run, destination, source, &pair);
    PyObject *dense = allocate(side->device, side->dtype, side->ndim, side->shape, side->memory);
    return transfer_through(dense, destination, source);
}

static _Thread_local bool downloads_are_refused;

static int transfer(PyObject *destination, PyObject *source)
{
    data_pair pair;
    const gr_data *to = &pair.to;
    const gr_data *from = &pair.from;
    if (gr_data_of(destination, &pair.to) < 0 || gr_data_of(source, &pair.from) < 0) return -1;
    bool suits = to->dtype == from->dtype && to->ndim == from->ndim;
    for (int d = 0; suits && d < to->ndim; d++) suits = to->shape[d] == from->shape[d];
    if (!suits) return gr_refuse(PyExc_ValueError, "a copy needs arrays of one shape and dtype");
    if (!to->is_writable) return gr_refuse(PyExc_ValueError, "output array is read-only");
    if (downloads_are_refused && to->device == GR_CPU && from->device != GR_CPU)
        return gr_refuse(
            PyExc_TypeError,
            "this would download the GPU array that an argument holds; pass that array "
            "itself (x.data in xarray), or download it with gr.asnumpy");
    if (gr_data_size(to) == 0) return 0;
    if (to->device == GR_CPU && gr_memory_will_write(to->memory) < 0) return -1;

    if (to->device == GR_CPU && from->device == GR_CPU) return copy_on_host(destination, source);
    if (to->device == from->device) return copy_with(run_copy_program, destination, source, &pair);
    if (to->device != GR_CPU && from->device != GR_CPU)
        return transfer_through(allocate_like(allocate, from, GR_CPU, NULL), destination, source);

    int64_t order[GR_MAX_DIMS];
    const int ndim = to->ndim;
    find_memory_order(to, order);
    PyObject *sorted_to = transposed(destination, ndim, order);
    PyObject *sorted_from = sorted_to ? transposed(source, ndim, order) : NULL;
    const int status = sorted_from ? copy_across(sorted_to, sorted_from) : -1;
    Py_XDECREF(sorted_to);
    Py_XDECREF(sorted_from);
    return status;
}

int gr_array_read_element(PyObject *array, gr_constant *element)
{
    data_pair pair = {.to = {.address = (int64_t)element, .device = GR_CPU}};
    if (gr_data_of(array, &pair.from) < 0) return -1;
    if (!pair.from.memory || gr_data_size(&pair.from) != 1)
        return gr_refuse(PyExc_ValueError, "can only convert an array of size 1 to a scalar");
    const int dtype = pair.to.dtype = pair.from.dtype;
    if (pair.from.device != GR_CPU) return copy_with(copy_run, NULL, array, &pair) < 0 ? -1 : dtype;
    memcpy(element, (const void *)pair.from.address, (size_t)gr_itemsize(dtype));
    return dtype;
}

/* --- The module's functions --- */

/* For "O&": the memory of an array, or NULL for an ndarray or None. */
static int beside_converter(PyObject *array, void *memory)
{
    const bool is_ours = PyObject_TypeCheck(array, gr_strided_type);
    *(gr_memory **)memory = is_ours ? ((gr_strided *)array)->memory : NULL;
    return 1;
}

/* The arguments are (shape, dtype, device[, beside]). PyArg_ParseTuple would show in `x + 1`. */
static PyObject *module_empty(PyObject *module, PyObject *const *args, Py_ssize_t n_args)
{
    int dtype = 0;
    int device = GR_CPU;
    gr_memory *beside = NULL;
    int64_t shape[GR_MAX_DIMS];
    if (n_args < 3 || n_args > 4) return PyErr_Format(PyExc_TypeError, "expected 3 or 4 arguments");
    const int ndim = gr_read_shape(args[0], shape);
    if (ndim < 0 || !gr_dtype_converter(args[1], &dtype) || !gr_device_converter(args[2], &device))
        return NULL;
    if (n_args == 4) beside_converter(args[3], &beside);
    return gr_array_empty(device, dtype, ndim, shape, beside);
}

static PyObject *module_empty_like(PyObject *module, PyObject *args)
{
    PyObject *array = NULL;
    int dtype = 0;
    int device = GR_CPU;
    gr_data like;
    if (!PyArg_ParseTuple(args, "OO&O&", &array, gr_dtype_converter, &dtype, gr_device_converter,
                          &device) ||
        gr_data_of(array, &like) < 0)
        return NULL;
    like.dtype = dtype;
    return allocate_like(gr_array_empty, &like, device, like.memory);
}

static PyObject *module_transfer(PyObject *module, PyObject *args)
{
    PyObject *destination = NULL;
    PyObject *source = NULL;
    if (!PyArg_UnpackTuple(args, "transfer", 2, 2, &destination, &source) ||
        transfer(destination, source) < 0)
        return NULL;
    Py_RETURN_NONE;
}

/* The array with each broadcast axis cut to one element. */
static PyObject *without_repeats(PyObject *array, const gr_data *data)
{
    PyObject *key = PyTuple_New(data->ndim);
    for (int d = 0; key && d < data->ndim; d++) {
        PyObject *stop = data->stride_bytes[d] == 0 ? Py_True : NULL; /* True is 1. */
        PyObject *slice = PySlice_New(NULL, stop, NULL);
        if (slice)
            PyTuple_SET_ITEM(key, d, slice);
        else
            Py_CLEAR(key);
    }
    if (key) Py_SETREF(key, PyObject_GetItem(array, key));
    return key;
}

static PyObject *module_moved(PyObject *module, PyObject *args)
{
    PyObject *array = NULL;
    int device = GR_CPU;
    gr_memory *beside = NULL;
    gr_data data;
    if (!PyArg_ParseTuple(args, "OO&|O&", &array, gr_device_converter, &device, beside_converter,
                          &beside) ||
        gr_data_of(array, &data) < 0)
        return NULL;
    bool repeats = false;
    for (int d = 0; d < data.ndim; d++) repeats |= data.shape[d] > 1 && data.stride_bytes[d] == 0;
    if (!repeats) return gr_array_copy_to(array, device, beside);

    PyObject *shape = gr_dims_tuple(data.shape, data.ndim);
    PyObject *moved = shape ? without_repeats(array, &data) : NULL;
    if (moved) Py_SETREF(moved, gr_array_copy_to(moved, device, beside));
    if (moved) Py_SETREF(moved, gr_attribute(moved, "_broadcast"));
    if (moved) Py_SETREF(moved, PyObject_CallOneArg(moved, shape));
    Py_XDECREF(shape);
    return moved;
}

static PyObject *module_asnumpy(PyObject *module, PyObject *array)
{
    return gr_array_to_numpy(array);
}

static PyObject *without_downloads(PyObject *module, PyObject *const *args, Py_ssize_t n_args,
                                   PyObject *names)
{
    if (n_args < 1) return PyErr_Format(PyExc_TypeError, "expected a function to call");
    const bool were_refused = downloads_are_refused;
    downloads_are_refused = true;
    PyObject *result = PyObject_Vectorcall(args[0], args + 1, (size_t)n_args - 1, names);
    downloads_are_refused = were_refused;
    return result;
}

static PyMethodDef methods[] = {
    {"empty", GR_METHOD(module_empty), METH_FASTCALL, NULL},
    {"empty_like", module_empty_like, METH_VARARGS, NULL},
    {"transfer", module_transfer, METH_VARARGS, NULL},
    {"moved", module_moved, METH_VARARGS, NULL},
    {"asnumpy", module_asnumpy, METH_O, NULL},
    {"without_downloads", GR_METHOD(without_downloads), METH_FASTCALL | METH_KEYWORDS, NULL},
    {0},
};

int gr_add_transfer_binding(PyObject *module) { return PyModule_AddFunctions(module, methods); }
