/* The compiled tier's mode and setup, and what tests may ask of it. */
#include "python/call.h"

#include "gpu/compiled/service.h"

/* A context variable, which holds a gr_compile_mode where gr.compiling has set one. */
static PyObject *mode_variable;
static int default_mode;

/* Made by gpured._base.compiling.setup. It is kept for good, since gr_compiling points into it. */
static PyObject *settings;

static char **strings_of(PyObject *list)
{
    const Py_ssize_t count = PyList_GET_SIZE(list);
    char **strings = (char **)calloc((size_t)count + 1, sizeof *strings);
    if (!strings) return (char **)PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < count; i++) strings[i] = PyBytes_AsString(PyList_GET_ITEM(list, i));
    return strings;
}

static int adopt(PyObject *made)
{
    gr_compile_setup setup = {0};
    PyObject *command = NULL;
    PyObject *environment = NULL;
    if (PyArg_ParseTuple(made, "iO!O!ys", &default_mode, &PyList_Type, &command, &PyList_Type,
                         &environment, &setup.cache_folder, &setup.build)) {
        setup.command = strings_of(command);
        setup.environment = strings_of(environment);
    }
    if (PyErr_Occurred()) {
        free((void *)setup.command);
        free((void *)setup.environment);
        return -1;
    }
    gr_compiling = setup;
    settings = Py_NewRef(made);
    return 0;
}

/* It is left until a GPU is used, so that a program may set the variables after its imports. */
static int set_up(void)
{
    if (settings) return 0;
    PyObject *module = PyImport_ImportModule("gpured._base.compiling");
    PyObject *made = module ? PyObject_CallMethod(module, "setup", NULL) : NULL;
    /* Another thread may have done it while Python ran. */
    const int status = !made ? -1 : settings ? 0 : adopt(made);
    Py_XDECREF(made);
    Py_XDECREF(module);
    return status;
}

int gr_read_compile_mode(gr_compile_mode *mode)
{
    PyObject *chosen = NULL;
    if (set_up() < 0 || PyContextVar_Get(mode_variable, NULL, &chosen) < 0) return -1;
    const long value = chosen ? PyLong_AsLong(chosen) : default_mode;
    Py_XDECREF(chosen);
    *mode = (gr_compile_mode)value;
    return value == -1 && PyErr_Occurred() ? -1 : 0;
}

static PyObject *compile_counts(PyObject *module, PyObject *unused)
{
#define COUNT_FORMAT(name) "sL"
#define COUNT_ITEM(name) , #name, (long long)gr_counts.name
    return Py_BuildValue("{" GR_COMPILE_COUNTS(COUNT_FORMAT) "}" GR_COMPILE_COUNTS(COUNT_ITEM));
}

static int finish(const gr_queue *queue, void *unused, gr_error *err)
{
    return gr_finish_compiling(queue, err);
}

static PyObject *finish_compiling(PyObject *module, PyObject *unused)
{
    return gr_run_on(GR_CPU, finish, NULL) < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *cache_problem(PyObject *module, PyObject *unused)
{
    return set_up() < 0 ? NULL : Py_BuildValue("z", gr_cache_problem());
}

int gr_add_compiling_binding(PyObject *module)
{
    static PyMethodDef methods[] = {
        {"compile_counts", compile_counts, METH_NOARGS, NULL},
        {"finish_compiling", finish_compiling, METH_NOARGS, NULL},
        {"cache_problem", cache_problem, METH_NOARGS, NULL},
        {0},
    };
    mode_variable = PyContextVar_New("gpured.compiling", NULL);
    if (PyModule_AddObjectRef(module, "compile_mode", mode_variable) < 0) return -1;
#define MODE_FORMAT(name) "s"
#define MODE_NAME(name) , #name
    PyObject *modes = Py_BuildValue(GR_COMPILE_MODES(MODE_FORMAT) GR_COMPILE_MODES(MODE_NAME));
    const int status = PyModule_AddObjectRef(module, "COMPILE_MODES", modes);
    Py_XDECREF(modes);
    return status < 0 ? -1 : PyModule_AddFunctions(module, methods);
}
