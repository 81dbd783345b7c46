/* Device names, and what can be asked of a whole device. */
#include "python/call.h"

#include "python/array/release.h"

static PyObject *names[1 + GR_MAX_GPUS];

PyObject *gr_device_name(int device) { return names[device - GR_CPU]; }

int gr_device_converter(PyObject *name, void *device)
{
    for (int i = GR_CPU; PyUnicode_Check(name) && i < GR_MAX_GPUS; i++) {
        if (name != gr_device_name(i) && PyUnicode_Compare(name, gr_device_name(i)) != 0) continue;
        *(int *)device = i;
        return 1;
    }
    gr_refuse(PyExc_ValueError, "unknown device %R", name);
    return 0;
}

static PyObject *gpus(PyObject *module, PyObject *unused)
{
    gr_error err;
    PyThreadState *thread = PyEval_SaveThread();
    const int count = gr_gpu_count(&err);
    PyEval_RestoreThread(thread);
    if (count < 0) {
        gr_raise(&err);
        return NULL;
    }
    PyObject *list = PyList_New(0);
    for (int device = 0; list && device < count; device++) {
        const gr_gpu_info *info = gr_gpu_info_of(device);
        PyObject *row =
            Py_BuildValue("sii", info->name, info->capability, info->limits.multiprocessors);
        if (!row || PyList_Append(list, row) < 0) Py_CLEAR(list);
        Py_XDECREF(row);
    }
    return list;
}

static PyObject *driver_version(PyObject *module, PyObject *unused)
{
    return PyLong_FromLong(gr_gpu_driver_version());
}

static PyObject *kernel_folder(PyObject *module, PyObject *unused)
{
    return PyUnicode_DecodeFSDefault(gr_kernel_folder());
}

static PyObject *synchronize(PyObject *module, PyObject *name)
{
    int device = GR_CPU;
    if (!gr_device_converter(name, &device)) return NULL;
    if (device != GR_CPU && gr_synchronize(device) < 0) return NULL;
    Py_RETURN_NONE;
}

static int list_kernels(const gr_queue *queue, void *list, gr_error *err)
{
    return gr_list_kernels(queue, list, err);
}

static PyObject *kernels_of(PyObject *module, PyObject *args)
{
    int device = GR_CPU;
    gr_kernel_list list;
    if (!PyArg_ParseTuple(args, "sO&", &list.module, gr_device_converter, &device)) return NULL;
    if (device == GR_CPU) return PyErr_Format(PyExc_ValueError, "the CPU has no kernels");
    if (gr_run_on(device, list_kernels, &list) < 0) return NULL;
    PyObject *used = PyDict_New();
    for (unsigned i = 0; used && i < list.count; i++)
        if (PyDict_SetItemString(used, list.names[i], list.is_used[i] ? Py_True : Py_False) < 0)
            Py_CLEAR(used);
    return used;
}

static PyMethodDef methods[] = {
    {"gpus", gpus, METH_NOARGS, NULL},
    {"driver_version", driver_version, METH_NOARGS, NULL},
    {"kernel_folder", kernel_folder, METH_NOARGS, NULL},
    {"kernels_of", kernels_of, METH_VARARGS, NULL},
    {"synchronize", synchronize, METH_O, NULL},
    {0},
};

int gr_add_devices_binding(PyObject *module)
{
    for (int device = GR_CPU; device < GR_MAX_GPUS; device++) {
        PyObject *name = device == GR_CPU ? PyUnicode_FromString("cpu")
                                          : PyUnicode_FromFormat("cuda:%d", device);
        if (!name) return -1;
        PyUnicode_InternInPlace(&name);
        names[device - GR_CPU] = name;
    }
    return PyModule_AddFunctions(module, methods);
}
