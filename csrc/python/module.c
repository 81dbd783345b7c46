/* The module gpured._core, and the small conversions that its files share. */
#define GR_IMPORTS_NUMPY
#include "python/binding.h"

static PyObject *device_error;

int gr_raise(const gr_error *err)
{
    switch (err->kind) {
    case GR_VALUE_ERROR: PyErr_SetString(PyExc_ValueError, err->message); break;
    case GR_TYPE_ERROR: PyErr_SetString(PyExc_TypeError, err->message); break;
    case GR_MEMORY_ERROR: PyErr_SetString(PyExc_MemoryError, err->message); break;
    case GR_DEVICE_ERROR: PyErr_SetString(device_error, err->message); break;
    case GR_INTERRUPTED: break;
    }
    return -1;
}

int gr_refuse(PyObject *type, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    PyErr_FormatV(type, format, arguments);
    va_end(arguments);
    return -1;
}

PyTypeObject *gr_add_type(PyObject *module, PyType_Spec *spec)
{
    PyTypeObject *type = (PyTypeObject *)PyType_FromModuleAndSpec(module, spec, NULL);
    if (type && PyModule_AddType(module, type) < 0) Py_CLEAR(type);
    return type;
}

PyObject *gr_bind_as_method(PyObject *self, PyObject *instance, PyObject *type)
{
    return instance && instance != Py_None ? PyMethod_New(self, instance) : Py_NewRef(self);
}

int gr_read_dims(PyObject *sequence, int64_t *dims)
{
    PyObject *items = PySequence_Tuple(sequence);
    if (!items) return -1;
    Py_ssize_t count = PyTuple_GET_SIZE(items);
    if (count > GR_MAX_DIMS)
        count = gr_refuse(PyExc_ValueError, "at most %d dimensions are supported", GR_MAX_DIMS);
    for (Py_ssize_t i = 0; i < count; i++) {
        dims[i] = PyNumber_AsSsize_t(PyTuple_GET_ITEM(items, i), PyExc_ValueError);
        if (dims[i] == -1 && PyErr_Occurred()) count = -1;
    }
    Py_DECREF(items);
    return (int)count;
}

PyObject *gr_dims_tuple(const int64_t *dims, int count)
{
    return PyArray_IntTupleFromIntp(count, dims);
}

static int execute(PyObject *module)
{
    static int (*const parts[])(PyObject *) = {
        gr_add_tables_binding,     //
        gr_add_devices_binding,    //
        gr_add_compiling_binding,  //
        gr_add_memory_binding,     //
        gr_add_release_binding,    //
        gr_add_strided_binding,    //
        gr_add_counter_binding,    //
        gr_add_program_binding,    //
        gr_add_run_binding,        //
        gr_add_gpu_tuning_binding, //
        gr_add_move_binding,       //
        gr_add_ranks_binding,      //
        gr_add_graph_binding,      //
        gr_add_sort_binding,       //
        gr_add_tiled_binding,      //
        gr_add_frame_binding,      //
        gr_add_symbolic_binding,   //
        gr_add_lowerings_binding,  //
        gr_add_rulers_binding,     //
        gr_add_assemble_binding,   //
        gr_add_states_binding,     //
        gr_add_shortcut_binding,   //
        gr_add_transfer_binding,   //
        gr_add_scalars_binding,    //
        gr_add_dlpack_binding,     //
        gr_add_sharing_binding,    //
        gr_add_staging_binding,    //
        gr_add_cpu_binding,        //
    };
    /* The types are kept in statics, as NumPy's own are. */
    if (device_error) return gr_refuse(PyExc_ImportError, "gpured can be loaded once per process");
    if (PyArray_ImportNumPyAPI() < 0) return -1;
    device_error =
        PyErr_NewExceptionWithDoc("gpured.DeviceError", "A GPU is missing, unusable or has failed.",
                                  PyExc_RuntimeError, NULL);
    if (PyModule_AddObjectRef(module, "DeviceError", device_error) < 0) return -1;
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        if (parts[i](module) < 0) return -1;
    return 0;
}

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "gpured._core",
    .m_doc = "The C core of gpured. _core.pyi describes it.",
    .m_slots = (PyModuleDef_Slot[]){{Py_mod_exec, execute}, {0}},
};

PyMODINIT_FUNC PyInit__core(void) { return PyModuleDef_Init(&definition); }
