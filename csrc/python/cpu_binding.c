/* The CPU back end's side of the module: NumPy's inner loops, threads and test switches. */
#include <Python.h>

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NO_IMPORT_ARRAY
#define NO_IMPORT_UFUNC
#include <numpy/ndarraytypes.h>
#include <numpy/ufuncobject.h>

#include "core/cpus.h"
#include "cpu/geometry.h"
#include "cpu/map/narrow.h"
#include "cpu/pool.h"
#include "cpu/vector/isa.h"
#include "python/loops.h"

/* The dtypes that a function may take or give. */
static const char type_numbers[GR_DTYPE_COUNT] = {
    [GR_BOOL] = NPY_BOOL,       [GR_I8] = NPY_INT8,     [GR_U8] = NPY_UINT8,
    [GR_I16] = NPY_INT16,       [GR_U16] = NPY_UINT16,  [GR_I32] = NPY_INT32,
    [GR_U32] = NPY_UINT32,      [GR_I64] = NPY_INT64,   [GR_U64] = NPY_UINT64,
    [GR_F32] = NPY_FLOAT32,     [GR_F64] = NPY_FLOAT64, [GR_C64] = NPY_COMPLEX64,
    [GR_C128] = NPY_COMPLEX128, [GR_F16] = NPY_FLOAT16,
};

gr_cpu_function gr_find_loop(PyObject *ufunc, int arity, int dtype, int result_dtype)
{
    if (strcmp(Py_TYPE(ufunc)->tp_name, "numpy.ufunc") != 0 || dtype == GR_BF16)
        return (gr_cpu_function){0};
    const PyUFuncObject *loops = (PyUFuncObject *)ufunc;
    char wanted[3] = {type_numbers[dtype], type_numbers[dtype]};
    wanted[arity] = type_numbers[result_dtype];
    for (int i = 0; i < loops->ntypes && loops->nargs == arity + 1; i++)
        if (memcmp(loops->types + (ptrdiff_t)i * loops->nargs, wanted, (size_t)loops->nargs) == 0)
            return (gr_cpu_function){loops->functions[i], loops->data ? loops->data[i] : NULL};
    return (gr_cpu_function){0};
}

static int borrow_loop(PyObject *umath, int function, int dtype)
{
    const char *name = gr_functions[function].name;
    PyObject *ufunc = PyObject_GetAttrString(umath, name);
    if (!ufunc) return -1;
    gr_cpu_functions[function][dtype] = gr_find_loop(ufunc, gr_functions[function].arity, dtype,
                                                     gr_function_result(function, dtype));
    Py_DECREF(ufunc);
    if (gr_cpu_functions[function][dtype].run) return 0;
    PyErr_Format(PyExc_ImportError, "gpured needs NumPy's %s loop for %s, which this NumPy lacks",
                 gr_dtype_name(dtype), name);
    return -1;
}

static int borrow_loops(void)
{
    /* Not from `numpy` itself, whose names a profiler or a test may have replaced. */
    PyObject *umath = PyImport_ImportModule("numpy._core.umath");
    int status = umath ? 0 : -1;
    for (int function = 0; function < GR_FUNCTION_COUNT; function++)
        for (int dtype = 0; dtype < GR_DTYPE_COUNT && status == 0; dtype++)
            if (gr_dtype_in(dtype,
                            gr_functions[function].dtypes | gr_cpu_narrow_dtypes(function)) &&
                !gr_cpu_functions[function][dtype].run)
                status = borrow_loop(umath, function, dtype);
    Py_XDECREF(umath);
    return status;
}

/* A positive count, or zero. OMP_NUM_THREADS may be a list, whose first number is ours. */
static long threads_from(const char *variable)
{
    const char *text = getenv(variable);
    return text ? (long)gr_max(strtol(text, NULL, 10), 0) : 0;
}

static long default_threads(void)
{
    long count = threads_from("GPURED_NUM_THREADS");
    if (count == 0) count = threads_from("OMP_NUM_THREADS");
    return count > 0 ? count : gr_usable_cpus();
}

static PyObject *set_num_threads(PyObject *module, PyObject *args, PyObject *kwargs)
{
    static char *keywords[] = {"n", NULL};
    Py_ssize_t count;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "n:set_num_threads", keywords, &count))
        return NULL;
    if (count < 1 || count > GR_CPU_MAX_THREADS)
        return PyErr_Format(PyExc_ValueError, "n must be from 1 to %d threads, not %zd",
                            GR_CPU_MAX_THREADS, count);
    gr_cpu_set_threads((int)count);
    Py_RETURN_NONE;
}

static PyObject *get_num_threads(PyObject *module, PyObject *unused)
{
    return PyLong_FromLong(gr_cpu_threads());
}

static PyObject *work_alone(PyObject *module, PyObject *alone)
{
    gr_cpu_work_alone(alone == Py_True);
    Py_RETURN_NONE;
}

static PyObject *cpu_isas(PyObject *module, PyObject *unused)
{
    const gr_cpu_loops *isas[GR_CPU_MAX_ISAS];
    const int count = gr_cpu_supported_isas(isas);
    PyObject *names = PyTuple_New(count);
    for (int i = 0; i < count && names; i++) {
        PyObject *name = PyUnicode_FromString(isas[i]->name);
        if (name)
            PyTuple_SET_ITEM(names, i, name);
        else
            Py_CLEAR(names);
    }
    return names;
}

static PyObject *cpu_isa(PyObject *module, PyObject *unused)
{
    return PyUnicode_FromString(gr_cpu_isa->name);
}

/* NULL chooses the best. */
static bool choose_isa(const char *name)
{
    const gr_cpu_loops *isas[GR_CPU_MAX_ISAS];
    for (int i = gr_cpu_supported_isas(isas) - 1; i >= 0; i--) {
        if (name && strcmp(name, isas[i]->name) != 0) continue;
        gr_cpu_isa = isas[i];
        return true;
    }
    return false;
}

static PyObject *force_cpu_isa(PyObject *module, PyObject *args)
{
    const char *name;
    if (!PyArg_ParseTuple(args, "z:force_cpu_isa", &name)) return NULL;
    if (!choose_isa(name))
        return PyErr_Format(PyExc_ValueError, "this CPU has no instruction set '%s'", name);
    Py_RETURN_NONE;
}

static const char *const pattern_names[GR_CPU_PATTERN_COUNT] = {
    [GR_CPU_ROWS] = "rows", [GR_CPU_COLUMNS] = "columns", [GR_CPU_NARROW] = "narrow"};

static PyObject *cpu_patterns(PyObject *module, PyObject *unused)
{
    return Py_BuildValue("(sss)", pattern_names[0], pattern_names[1], pattern_names[2]);
}

static PyObject *force_cpu_pattern(PyObject *module, PyObject *args)
{
    const char *name;
    int small = 0;
    if (!PyArg_ParseTuple(args, "z|p:force_cpu_pattern", &name, &small)) return NULL;
    int pattern = 0;
    while (pattern < GR_CPU_PATTERN_COUNT && !(name && strcmp(name, pattern_names[pattern]) == 0))
        pattern++;
    if (name && pattern == GR_CPU_PATTERN_COUNT)
        return PyErr_Format(PyExc_ValueError, "there is no CPU pattern '%s'", name);
    gr_cpu_forced_pattern = pattern;
    gr_cpu_forced_small = small;
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"set_num_threads", (PyCFunction)(void (*)(void))set_num_threads, METH_VARARGS | METH_KEYWORDS,
     "set_num_threads(n)\n--\n\n"
     "Set how many threads a CPU reduction may use. Results do not depend on it."},
    {"get_num_threads", get_num_threads, METH_NOARGS,
     "get_num_threads()\n--\n\n"
     "Return how many threads a CPU reduction may use.\n\n"
     "The default follows GPURED_NUM_THREADS, then OMP_NUM_THREADS, then the affinity mask\n"
     "and any CPU quota of a container."},
    {"work_alone", work_alone, METH_O, "work_alone(alone, /)\n--\n\n"},
    {"cpu_isas", cpu_isas, METH_NOARGS, "cpu_isas()\n--\n\n"},
    {"cpu_isa", cpu_isa, METH_NOARGS, "cpu_isa()\n--\n\n"},
    {"force_cpu_isa", force_cpu_isa, METH_VARARGS, "force_cpu_isa(name, /)\n--\n\n"},
    {"cpu_patterns", cpu_patterns, METH_NOARGS, "cpu_patterns()\n--\n\n"},
    {"force_cpu_pattern", force_cpu_pattern, METH_VARARGS,
     "force_cpu_pattern(name, small=False, /)\n--\n\n"},
    {0},
};

int gr_add_cpu_binding(PyObject *module)
{
    if (borrow_loops() < 0) return -1;
    choose_isa(NULL);
    gr_cpu_set_threads((int)gr_min(default_threads(), GR_CPU_MAX_THREADS));
    return PyModule_AddFunctions(module, methods);
}
