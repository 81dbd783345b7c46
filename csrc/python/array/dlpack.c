/* DLPack tensors to Arrays and back. */
#include "python/array/strided.h"

#include "gpu/runtime/driver.h"
#include "python/array/dlpack.h"

static const char unversioned_name[] = "dltensor";
static const char versioned_name[] = "dltensor_versioned";

static uint8_t code_of(int dtype)
{
    if (dtype == GR_BOOL) return DL_BOOL;
    if (dtype == GR_BF16) return DL_BFLOAT;
    if (gr_dtype_in(dtype, GR_SIGNED)) return DL_INT;
    if (gr_dtype_in(dtype, GR_UNSIGNED)) return DL_UINT;
    return gr_dtype_in(dtype, GR_FLOATS) ? DL_FLOAT : DL_COMPLEX;
}

/* The destructor of a capsule that nobody took, and of one that owns an imported tensor. */
static void delete_tensor(PyObject *capsule)
{
    PyObject *type = NULL;
    PyObject *value = NULL;
    PyObject *traceback = NULL;
    PyErr_Fetch(&type, &value, &traceback); /* A deleter may run Python code. */
    if (PyCapsule_IsValid(capsule, versioned_name)) {
        dl_versioned *managed = PyCapsule_GetPointer(capsule, versioned_name);
        if (managed->deleter) managed->deleter(managed);
    } else if (PyCapsule_IsValid(capsule, unversioned_name)) {
        dl_unversioned *managed = PyCapsule_GetPointer(capsule, unversioned_name);
        if (managed->deleter) managed->deleter(managed);
    }
    PyErr_Restore(type, value, traceback);
}

/* --- Import --- */

static int read_dtype(const dl_tensor *t)
{
    for (int dtype = 0; dtype < GR_DTYPE_COUNT; dtype++)
        if (t->code == code_of(dtype) && t->bits == 8 * gr_itemsize(dtype) && t->lanes == 1)
            return gr_descr_of(dtype) ? dtype : -1;
    return gr_refuse(PyExc_TypeError, "gpured has no arrays of DLPack type %d with %d x %d bits",
                     t->code, t->lanes, t->bits);
}

static PyObject *borrow_tensor(const dl_tensor *t, bool is_writable, PyObject *owner)
{
    const bool on_gpu = t->device_type == DL_CUDA || t->device_type == DL_CUDA_MANAGED;
    if (on_gpu ? t->device_id < 0 || t->device_id >= GR_MAX_GPUS
               : t->device_type != DL_CPU && t->device_type != DL_CUDA_HOST)
        return PyErr_Format(
            PyExc_ValueError,
            "the array is on DLPack device (%d, %d): move it to the CPU or a CUDA GPU",
            t->device_type, t->device_id);
    if (t->ndim < 0 || t->ndim > GR_MAX_DIMS)
        return PyErr_Format(PyExc_ValueError, "at most %d dimensions are supported", GR_MAX_DIMS);
    int64_t stride_bytes[GR_MAX_DIMS];
    const gr_data data = {.address = (int64_t)((uint64_t)t->data + t->byte_offset),
                          .device = on_gpu ? t->device_id : GR_CPU,
                          .dtype = read_dtype(t),
                          .ndim = t->ndim,
                          .shape = t->shape,
                          .stride_bytes = t->strides ? stride_bytes : NULL,
                          .is_writable = is_writable};
    if (data.dtype < 0) return NULL;
    for (int d = 0; t->strides && d < t->ndim; d++)
        stride_bytes[d] = t->strides[d] * gr_itemsize(data.dtype);
    return gr_array_borrow(&data, owner);
}

/* Takes the tensor over, whether or not it succeeds. */
static PyObject *import_tensor(void *managed, bool is_versioned)
{
    PyObject *owner =
        PyCapsule_New(managed, is_versioned ? versioned_name : unversioned_name, delete_tensor);
    if (!owner) return NULL;
    const dl_versioned *versioned = managed;
    PyObject *array = NULL;
    if (!is_versioned)
        array = borrow_tensor(&((dl_unversioned *)managed)->tensor, true, owner);
    else if (versioned->major == DL_MAJOR)
        array = borrow_tensor(&versioned->tensor, !(versioned->flags & DL_READ_ONLY), owner);
    else
        gr_refuse(PyExc_BufferError, "DLPack %u is not supported", versioned->major);
    Py_DECREF(owner);
    return array;
}

static PyObject *import_capsule(PyObject *module, PyObject *capsule)
{
    const bool is_versioned = PyCapsule_IsValid(capsule, versioned_name);
    if (!is_versioned && !PyCapsule_IsValid(capsule, unversioned_name))
        return PyErr_Format(PyExc_BufferError, "expected an unused DLPack capsule, not %R",
                            capsule);
    void *managed = PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule));
    PyCapsule_SetName(capsule, is_versioned ? "used_dltensor_versioned" : "used_dltensor");
    return import_tensor(managed, is_versioned);
}

/* The entry points of our major version, or NULL with no exception. */
static const dl_exchange_table *table_in(PyObject *capsule)
{
    static const char name[] = "dlpack_exchange_api";
    const dl_exchange_table *table =
        PyCapsule_IsValid(capsule, name) ? PyCapsule_GetPointer(capsule, name) : NULL;
    while (table && table->major != DL_MAJOR) table = table->older;
    return table;
}

static int table_converter(PyObject *capsule, void *table)
{
    *(const dl_exchange_table **)table = table_in(capsule);
    return table_in(capsule) || gr_refuse(PyExc_TypeError, "expected an exchange table") == 0;
}

static PyObject *is_exchange_table(PyObject *module, PyObject *capsule)
{
    return PyBool_FromLong(table_in(capsule) != NULL);
}

static PyObject *import_by_table(PyObject *module, PyObject *args)
{
    const dl_exchange_table *table = NULL;
    PyObject *object = NULL;
    dl_versioned *managed = NULL;
    if (!PyArg_ParseTuple(args, "O&O", table_converter, &table, &object) ||
        table->export_owned(object, &managed) != 0)
        return NULL;
    return import_tensor(managed, true);
}

static PyObject *stream_by_table(PyObject *module, PyObject *args)
{
    const dl_exchange_table *table = NULL;
    int device = 0;
    void *stream = NULL;
    if (!PyArg_ParseTuple(args, "O&i", table_converter, &table, &device) ||
        table->current_stream(DL_CUDA, device, &stream) != 0)
        return NULL;
    return PyLong_FromVoidPtr(stream);
}

/* --- Export --- */

typedef struct {
    union {
        dl_versioned versioned;
        dl_unversioned unversioned;
    };
    PyObject *array;
    int64_t strides[];
} exported;

/* A consumer may call this on any thread, and even after Python has gone. */
static void release_export(exported *e)
{
    if (Py_IsInitialized()) {
        const PyGILState_STATE gil = PyGILState_Ensure();
        Py_DECREF(e->array);
        PyGILState_Release(gil);
    }
    PyMem_RawFree(e);
}

static void delete_versioned(dl_versioned *managed) { release_export(managed->context); }
static void delete_unversioned(dl_unversioned *managed) { release_export(managed->context); }

static PyObject *new_capsule(gr_strided *array, bool is_versioned, bool is_copy)
{
    exported *e = PyMem_RawMalloc(sizeof *e + (size_t)array->ndim * sizeof *e->strides);
    if (!e) return PyErr_NoMemory();
    e->array = Py_NewRef(array);
    const int itemsize = gr_itemsize(array->dtype);
    for (int d = 0; d < array->ndim; d++)
        e->strides[d] = array->dims[array->ndim + d] >> __builtin_ctz((unsigned)itemsize);

    const int device = array->memory->device;
    const dl_tensor tensor = {.data = (void *)array->address,
                              .device_type = device == GR_CPU ? DL_CPU : DL_CUDA,
                              .device_id = device == GR_CPU ? 0 : device,
                              .ndim = array->ndim,
                              .code = code_of(array->dtype),
                              .bits = (uint8_t)(8 * itemsize),
                              .lanes = 1,
                              .shape = array->dims,
                              .strides = e->strides};
    const uint64_t flags = (array->is_writable ? 0 : DL_READ_ONLY) | (is_copy ? DL_COPIED : 0);
    if (is_versioned)
        e->versioned = (dl_versioned){DL_MAJOR, DL_MINOR, e, delete_versioned, flags, tensor};
    else
        e->unversioned = (dl_unversioned){tensor, e, delete_unversioned};
    PyObject *capsule =
        PyCapsule_New(e, is_versioned ? versioned_name : unversioned_name, delete_tensor);
    if (!capsule) release_export(e);
    return capsule;
}

/* What a consumer asks of __dlpack__. */
typedef struct {
    intptr_t stream;
    int device;
    bool is_versioned;
    int copy; /* 1 for always, 0 for never, and -1 for where it must be. */
} export_request;

/* These four are for "O&". None leaves the request as it is. */

static int stream_converter(PyObject *number, void *request)
{
    if (number == Py_None) return 1;
    const intptr_t stream = PyNumber_AsSsize_t(number, PyExc_ValueError);
    if (stream == 0 || stream < -1)
        gr_refuse(PyExc_ValueError, "DLPack has no stream %S: the default stream is 1", number);
    ((export_request *)request)->stream = stream;
    return !PyErr_Occurred();
}

static int version_converter(PyObject *version, void *request)
{
    int major = 0;
    int minor = 0;
    if (version != Py_None && !PyArg_Parse(version, "(ii)", &major, &minor)) return 0;
    ((export_request *)request)->is_versioned = major >= DL_MAJOR;
    return 1;
}

static int device_converter(PyObject *device, void *request)
{
    int type = 0;
    int ordinal = 0;
    if (device == Py_None) return 1;
    if (!PyArg_Parse(device, "(ii)", &type, &ordinal)) return 0;
    ((export_request *)request)->device = type == DL_CPU ? GR_CPU : ordinal;
    if (type == DL_CPU || (type == DL_CUDA && ordinal >= 0 && ordinal < GR_MAX_GPUS)) return 1;
    gr_refuse(PyExc_BufferError, "an Array cannot be exported to DLPack device %S", device);
    return 0;
}

static int copy_converter(PyObject *copy, void *request)
{
    if (copy != Py_None) ((export_request *)request)->copy = PyObject_IsTrue(copy);
    return !PyErr_Occurred();
}

/* NULL if the consumer can take the array as it is. */
static const char *reason_to_copy(const gr_data *data, const export_request *request)
{
    if (request->device != data->device) return "it is on another device";
    int64_t bits = data->address;
    for (int d = 0; d < data->ndim; d++) {
        if (data->shape[d] < 2) continue;
        /* Some releases of torch abort on them. */
        if (data->stride_bytes[d] < 0) return "it has negative strides";
        bits |= data->stride_bytes[d];
    }
    if (bits & (gr_itemsize(data->dtype) - 1)) return "its elements are not aligned to their size";
    if (!data->is_writable && !request->is_versioned)
        return "it is read-only, and the consumer cannot be told so";
    return NULL;
}

PyObject *gr_strided_dlpack(PyObject *self, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"stream", "max_version", "dl_device", "copy", NULL};
    gr_data data;
    if (gr_data_of(self, &data) < 0) return NULL;
    export_request request = {.stream = CU_STREAM_LEGACY, .device = data.device, .copy = -1};
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "|$O&O&O&O&:__dlpack__", names,
                                     stream_converter, &request, version_converter, &request,
                                     device_converter, &request, copy_converter, &request))
        return NULL;
    const char *reason = reason_to_copy(&data, &request);
    if (reason && request.copy == 0)
        return PyErr_Format(PyExc_BufferError, "this Array cannot be exported without a copy: %s",
                            reason);
    const bool is_copy = reason || request.copy == 1;
    gr_strided *array = (gr_strided *)(is_copy ? gr_array_copy_to(self, request.device, data.memory)
                                               : Py_NewRef(self));
    if (!array) return NULL;
    PyObject *capsule = NULL;
    if (request.device == GR_CPU || gr_memory_share(array->memory, request.stream) == 0)
        capsule = new_capsule(array, request.is_versioned, is_copy);
    Py_DECREF(array);
    return capsule;
}

PyObject *gr_strided_dlpack_device(PyObject *self, PyObject *unused)
{
    const int device = ((gr_strided *)self)->memory->device;
    return Py_BuildValue("ii", device == GR_CPU ? DL_CPU : DL_CUDA, device == GR_CPU ? 0 : device);
}

static PyMethodDef methods[] = {
    {"import_capsule", import_capsule, METH_O, NULL},
    {"is_exchange_table", is_exchange_table, METH_O, NULL},
    {"import_by_table", import_by_table, METH_VARARGS, NULL},
    {"stream_by_table", stream_by_table, METH_VARARGS, NULL},
    {0},
};

int gr_add_dlpack_binding(PyObject *module) { return PyModule_AddFunctions(module, methods); }
