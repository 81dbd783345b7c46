/* Keeping our work in order with another library's, on GPU memory that both can reach. */
#include "python/call.h"

#include "gpu/runtime/driver.h"
#include "python/array/strided.h"

typedef struct {
    void *earlier, *later;
} stream_pair;

static int order_streams(const gr_queue *queue, void *argument, gr_error *err)
{
    const stream_pair *pair = argument;
    if (gr_stream_check(pair->earlier, err) < 0 || gr_stream_check(pair->later, err) < 0) return -1;
    return gr_stream_order(pair->earlier, pair->later, err);
}

static int wait_for_stream(const gr_queue *queue, void *stream, gr_error *err)
{
    if (gr_stream_check(stream, err) < 0) return -1;
    return gr_driver_check(gr_cu.stream_wait(stream), "waiting for the GPU", err);
}

/* For "O&". The protocols call the legacy default stream 1, and we call it NULL. */
static int stream_converter(PyObject *number, void *stream)
{
    void *handle = (void *)PyNumber_AsSsize_t(number, PyExc_OverflowError);
    *(void **)stream = handle == (void *)CU_STREAM_LEGACY ? NULL : handle;
    return !PyErr_Occurred();
}

static PyObject *move_home(PyObject *module, PyObject *args)
{
    gr_strided *array = NULL;
    void *stream = NULL;
    PyObject *stream_owner = NULL;
    if (!PyArg_ParseTuple(args, "O!O&O", gr_strided_type, &array, stream_converter, &stream,
                          &stream_owner))
        return NULL;
    /* This handle means another stream on each thread. The legacy one is ordered with them all. */
    if (stream == (void *)CU_STREAM_PER_THREAD) stream = NULL;
    gr_memory *memory = array->memory;
    const bool had_home = memory->stream_owner != NULL;
    stream_pair pair = {had_home ? memory->stream : stream, stream};
    if (stream != memory->stream && gr_run_on(memory->device, order_streams, &pair) < 0)
        return NULL;
    memory->stream = stream;
    Py_XSETREF(memory->stream_owner, Py_NewRef(stream_owner));
    Py_RETURN_NONE;
}

int gr_memory_share(gr_memory *memory, intptr_t consumer)
{
    stream_pair pair = {memory->stream, consumer == CU_STREAM_LEGACY ? NULL : (void *)consumer};
    if (pair.later == pair.earlier) return 0;
    const bool orders_itself = consumer == -1;
    if (!orders_itself && gr_run_on(memory->device, order_streams, &pair) < 0) return -1;
    memory->is_shared = true;
    return 0;
}

PyObject *gr_strided_cuda_interface(PyObject *self, void *unused)
{
    gr_data data;
    if (gr_data_of(self, &data) < 0) return NULL;
    if (data.device == GR_CPU)
        return PyErr_Format(PyExc_AttributeError,
                            "an Array on the CPU has no __cuda_array_interface__");
    /* Some consumers ignore the interface's stream, so we name none and wait. */
    if (gr_run_on(data.device, wait_for_stream, data.memory->stream) < 0) return NULL;
    data.memory->is_shared = true;
    PyObject *descr = (PyObject *)gr_descr_of(data.dtype);
    if (!descr) return NULL;
    const bool is_contiguous = gr_data_contiguous_bytes(&data) >= 0;
    PyObject *shape = gr_dims_tuple(data.shape, data.ndim);
    PyObject *strides =
        is_contiguous ? Py_NewRef(Py_None) : gr_dims_tuple(data.stride_bytes, data.ndim);
    const long long address = gr_data_size(&data) > 0 ? data.address : 0;
    return Py_BuildValue("{si sN sN sN s(LN) sO}", "version", 3, "shape", shape, "strides", strides,
                         "typestr", gr_attribute(descr, "str"), "data", address,
                         PyBool_FromLong(!data.is_writable), "stream", Py_None);
}

/* --- Other libraries' captures. The driver tells only of a stream that it is asked about. --- */

typedef struct {
    const char *module, *function; /* The function takes an ordinal. */
    const char *attribute;         /* Of what it returns, if that is not the handle itself. */
    PyObject *module_name, *function_name, *attribute_name;
} stream_getter;

static stream_getter getters[] = {
    {.module = "torch._C", .function = "_cuda_getCurrentRawStream"},
    {.module = "cupy.cuda", .function = "get_current_stream", .attribute = "ptr"},
};

/* NULL for the default stream, and if the library is not loaded or cannot use that GPU. */
static void *current_stream(const stream_getter *getter, int device)
{
    PyObject *module = PyDict_GetItem(PyImport_GetModuleDict(), getter->module_name);
    if (!module || !PyModule_Check(module)) return NULL;
    PyObject *function = PyDict_GetItem(PyModule_GetDict(module), getter->function_name);
    if (!function) return NULL;
    PyObject *stream = PyLong_FromLong(device);
    if (stream) Py_SETREF(stream, PyObject_CallOneArg(function, stream));
    if (stream && getter->attribute)
        Py_SETREF(stream, PyObject_GetAttr(stream, getter->attribute_name));
    void *handle = stream ? PyLong_AsVoidPtr(stream) : NULL;
    Py_XDECREF(stream);
    PyErr_Clear();
    return handle;
}

int gr_refuse_foreign_capture(int device)
{
    for (size_t i = 0; i < sizeof getters / sizeof *getters; i++) {
        void *stream = gr_gpu_is_open() ? current_stream(&getters[i], device) : NULL;
        if (!stream) continue;
        gr_gpu_scope scope;
        gr_error err;
        if (gr_gpu_enter(device, &scope, &err) < 0) return gr_raise(&err);
        const int status = gr_stream_check(stream, &err);
        gr_gpu_leave(&scope);
        if (status < 0) return gr_raise(&err);
    }
    return 0;
}

/* --- Taking in the CUDA array interface --- */

static int locate(gr_data *data, gr_error *err)
{
    data->device = gr_gpu_of_address(data->address);
    if (data->device >= 0) return 0;
    return gr_fail(err, GR_VALUE_ERROR, "__cuda_array_interface__ points to no GPU's memory");
}

static PyObject *borrow_gpu_memory(PyObject *module, PyObject *args)
{
    PyObject *owner = NULL;
    PyObject *shape = NULL;
    PyObject *strides = NULL;
    long long address = 0;
    int is_read_only = 0;
    int64_t dims[2][GR_MAX_DIMS];
    gr_data data = {0};
    if (!PyArg_ParseTuple(args, "O(Lp)OOO&", &owner, &address, &is_read_only, &shape, &strides,
                          gr_dtype_converter, &data.dtype) ||
        gr_read_layout(shape, strides, dims, &data) < 0)
        return NULL;
    data.address = address;
    data.is_writable = !is_read_only;
    gr_error err;
    if (gr_gpu_count(&err) < 0 || (address != 0 && locate(&data, &err) < 0)) {
        gr_raise(&err);
        return NULL;
    }
    return gr_array_borrow(&data, owner);
}

static PyMethodDef methods[] = {
    {"move_home", move_home, METH_VARARGS, NULL},
    {"borrow_gpu_memory", borrow_gpu_memory, METH_VARARGS, NULL},
    {0},
};

int gr_add_sharing_binding(PyObject *module)
{
    for (size_t i = 0; i < sizeof getters / sizeof *getters; i++) {
        stream_getter *g = &getters[i];
        g->module_name = PyUnicode_InternFromString(g->module);
        g->function_name = PyUnicode_InternFromString(g->function);
        if (g->attribute) g->attribute_name = PyUnicode_InternFromString(g->attribute);
    }
    return PyErr_Occurred() ? -1 : PyModule_AddFunctions(module, methods);
}
