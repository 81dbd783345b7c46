/* The GPU's tuning numbers and named variants, for tests, benchmarks and the self-check. */
#include "python/binding.h"

#include "gpu/abi/named.h"
#include "gpu/patterns/variant.h"
#include "gpu/tuning.h"

#define SETTING(name, initial, least, greatest) {#name, &gr_tuning.name, least, greatest},
static const struct {
    const char *name;
    int64_t *value;
    int64_t least, greatest;
} settings[] = {GR_GPU_TUNING(SETTING)};

static PyObject *tune_gpu(PyObject *module, PyObject *args)
{
    const char *name;
    long long value;
    if (!PyArg_ParseTuple(args, "sL:tune_gpu", &name, &value)) return NULL;
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++) {
        if (strcmp(name, settings[i].name) != 0) continue;
        if (value < settings[i].least || value > settings[i].greatest)
            return PyErr_Format(PyExc_ValueError, "%s cannot be %lld", name, value);
        const int64_t before = *settings[i].value;
        *settings[i].value = value;
        return PyLong_FromLongLong(before);
    }
    return PyErr_Format(PyExc_ValueError, "there is no GPU tuning number called %s", name);
}

static const char *map_name(int map)
{
    if (map == GR_FN_none) return NULL;
    return map == GR_FN_float64 ? "float64" : gr_functions[map].name;
}

static PyObject *named_variants(PyObject *module, PyObject *unused)
{
    PyObject *rows = PyTuple_New(gr_n_named_variants);
    for (int i = 0; rows && i < gr_n_named_variants; i++) {
        const gr_named *named = &gr_named_variants[i];
        PyObject *row = Py_BuildValue("szsNi", gr_dtype_name(named->dtype), map_name(named->map),
                                      gr_reducer_names[named->reducer],
                                      PyBool_FromLong(named->counted), named->n_patterns);
        if (row)
            PyTuple_SET_ITEM(rows, i, row);
        else
            Py_CLEAR(rows);
    }
    return rows;
}

int gr_add_gpu_tuning_binding(PyObject *module)
{
    static PyMethodDef methods[] = {
        {"tune_gpu", tune_gpu, METH_VARARGS, "tune_gpu($module, name, value, /)\n--\n\n"},
        {"named_variants", named_variants, METH_NOARGS, "named_variants($module, /)\n--\n\n"},
        {0},
    };
    return PyModule_AddFunctions(module, methods);
}
