/* What indexing by arrays needs besides programs: see _core.pyi. */
#include "python/call.h"

#include "core/move.h"
#include "python/array/layout.h"

static int admit_positions(gr_call *call, PyObject *object, bool written, gr_data *data)
{
    return gr_call_dense(call, object, GR_I64, 1, written, data);
}

static int begin_on_device_of(gr_call *call, PyObject *object)
{
    gr_data data;
    if (gr_data_of(object, &data) < 0) return -1;
    gr_call_begin(call, data.device);
    return 0;
}

static bool is_list_of(const gr_data *list, const gr_data *array, int n_picked, int64_t count)
{
    if (n_picked < 1 || n_picked > array->ndim || list->ndim != array->ndim - n_picked + 1)
        return false;
    for (int d = 1; d < list->ndim; d++)
        if (list->shape[d] != array->shape[n_picked + d - 1]) return false;
    return list->shape[0] == count && !list->is_swapped && !array->is_swapped;
}

static int run_move(const gr_queue *queue, void *move, gr_error *err)
{
    return queue->backend->move(queue, move, err);
}

static PyObject *move_rows(PyObject *module, PyObject *args)
{
    PyObject *array_object = NULL, *keys_object = NULL, *list_object = NULL;
    int n_picked = 0, scatters = 0, may_repeat = 1;
    gr_call call;
    gr_data array, keys, list;
    if (!PyArg_ParseTuple(args, "OiOOp|p:move_rows", &array_object, &n_picked, &keys_object,
                          &list_object, &scatters, &may_repeat) ||
        begin_on_device_of(&call, array_object) < 0 ||
        gr_call_array(&call, array_object, -1, scatters, &array) < 0 ||
        gr_call_array(&call, list_object, array.dtype, !scatters, &list) < 0 ||
        admit_positions(&call, keys_object, false, &keys) < 0)
        return NULL;
    if (!is_list_of(&list, &array, n_picked, keys.shape[0]))
        return PyErr_Format(PyExc_ValueError, "expected a native row for each key");
    const gr_data *written = scatters ? &array : &list;
    if (gr_data_overlap(&array, &list) || gr_data_overlap(written, &keys))
        return PyErr_Format(PyExc_ValueError, "the rows overlap what they are moved from or by");
    if (gr_data_size(&list) == 0 || gr_data_size(&array) == 0) Py_RETURN_NONE;

    gr_move move; /* Too large to clear. */
    move.keys = (gr_keys){keys.address, keys.shape[0], 1};
    for (int d = 0; d < n_picked; d++) move.keys.n_places *= array.shape[d];
    move.scatters = scatters;
    move.may_repeat = may_repeat && keys.shape[0] > 1 && list.stride_bytes[0] != 0;
    move.list = list.address;
    move.array = array.address;
    const gr_move_layout layout = {array.ndim,  n_picked,           gr_itemsize(array.dtype),
                                   array.shape, array.stride_bytes, list.stride_bytes};
    gr_plan_move(&layout, &move);
    if (gr_call_execute(&call, run_move, &move, (double)gr_data_size(&list)) < 0) return NULL;
    Py_RETURN_NONE;
}

typedef struct {
    gr_keys keys;
    int64_t lasts;
} search;

static int run_search(const gr_queue *queue, void *argument, gr_error *err)
{
    const search *s = argument;
    return queue->backend->find_lasts(queue, &s->keys, s->lasts, err);
}

static PyObject *find_lasts(PyObject *module, PyObject *args)
{
    PyObject *keys_object = NULL, *lasts_object = NULL;
    long long n_places = 0;
    gr_call call;
    gr_data keys, lasts;
    if (!PyArg_ParseTuple(args, "OLO:find_lasts", &keys_object, &n_places, &lasts_object) ||
        begin_on_device_of(&call, keys_object) < 0 ||
        admit_positions(&call, keys_object, false, &keys) < 0 ||
        admit_positions(&call, lasts_object, true, &lasts) < 0)
        return NULL;
    if (n_places < 1 || keys.shape[0] < 1 || lasts.shape[0] != keys.shape[0] ||
        gr_data_overlap(&keys, &lasts))
        return PyErr_Format(PyExc_ValueError, "expected places, keys, and room for a last of each");
    search s = {{keys.address, keys.shape[0], n_places}, lasts.address};
    if (gr_call_execute(&call, run_search, &s, 8 * (double)keys.shape[0]) < 0) return NULL;
    Py_RETURN_NONE;
}

static PyObject *is_basic_key(PyObject *module, PyObject *key)
{
    return PyBool_FromLong(gr_key_is_basic(key));
}

static PyMethodDef methods[] = {
    {"is_basic_key", is_basic_key, METH_O, NULL},
    {"move_rows", move_rows, METH_VARARGS, NULL},
    {"find_lasts", find_lasts, METH_VARARGS, NULL},
    {0},
};

int gr_add_move_binding(PyObject *module) { return PyModule_AddFunctions(module, methods); }
