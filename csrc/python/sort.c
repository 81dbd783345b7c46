/* Sorting and tallying: see _core.pyi. */
#include "python/call.h"

#include "cpu/sort/words.h"

/* A sort takes about this many operations for each element. */
static const double sorting_cost = 32;

static int admit_rows(gr_call *call, PyObject *object, int dtype, bool written, gr_data *data)
{
    if (gr_call_dense(call, object, dtype, -1, written, data) < 0) return -1;
    return data->ndim > 0 ? 0 : gr_refuse(PyExc_ValueError, "expected an array with an axis");
}

static int begin_with_elements(gr_call *call, PyObject *object, gr_data *data)
{
    if (gr_data_of(object, data) < 0) return -1;
    if (gr_dtype_in(data->dtype, GR_COMPLEXES))
        return gr_refuse(PyExc_TypeError, "complex numbers have no order key");
    gr_call_begin(call, data->device);
    return admit_rows(call, object, -1, false, data);
}

/* A result that is None is left with the address 0. */
static int admit_result(gr_call *call, PyObject *object, int dtype, const gr_data *rows,
                        gr_data *data)
{
    data->address = 0;
    if (object == Py_None) return 0;
    if (admit_rows(call, object, dtype, true, data) < 0) return -1;
    if (gr_data_size(data) == gr_data_size(rows) && !gr_data_overlap(data, rows)) return 0;
    return gr_refuse(PyExc_ValueError, "expected separate room for every element");
}

static int run_sort(const gr_queue *queue, void *sort, gr_error *err)
{
    return queue->backend->sort(queue, sort, err);
}

static PyObject *sort_rows(PyObject *module, PyObject *args)
{
    PyObject *rows_object = NULL, *values_object = NULL, *positions_object = NULL;
    gr_call call;
    gr_data rows, values, positions;
    if (!PyArg_ParseTuple(args, "OOO:sort_rows", &rows_object, &values_object, &positions_object) ||
        begin_with_elements(&call, rows_object, &rows) < 0 ||
        admit_result(&call, values_object, rows.dtype, &rows, &values) < 0 ||
        admit_result(&call, positions_object, GR_I64, &rows, &positions) < 0)
        return NULL;
    if (values.address && positions.address && gr_data_overlap(&values, &positions))
        return PyErr_Format(PyExc_ValueError, "the values overlap the positions");
    const int64_t count = gr_data_size(&rows), length = rows.shape[rows.ndim - 1];
    if (count == 0 || !(values.address || positions.address)) Py_RETURN_NONE;
    gr_sort sort = {rows.address,   count / length,    length,
                    values.address, positions.address, rows.dtype};
    if (gr_call_execute(&call, run_sort, &sort, sorting_cost * (double)count) < 0) return NULL;
    Py_RETURN_NONE;
}

static int run_tally(const gr_queue *queue, void *tally, gr_error *err)
{
    return queue->backend->tally(queue, tally, err);
}

static PyObject *tally(PyObject *module, PyObject *args)
{
    PyObject *vector_object = NULL, *table_object = NULL;
    gr_call call;
    gr_data vector, table;
    if (!PyArg_ParseTuple(args, "OO:tally", &vector_object, &table_object) ||
        begin_with_elements(&call, vector_object, &vector) < 0 ||
        admit_rows(&call, table_object, GR_I64, true, &table) < 0)
        return NULL;
    gr_tally work = {vector.address, gr_data_size(&vector), (gr_tally_table *)table.address,
                     vector.dtype};
    if (work.length == 0 || gr_data_contiguous_bytes(&table) != sizeof(gr_tally_table) ||
        gr_data_overlap(&vector, &table))
        return PyErr_Format(PyExc_ValueError, "expected elements, and separate room for a table");
    if (gr_call_execute(&call, run_tally, &work, 4 * (double)work.length) < 0) return NULL;
    Py_RETURN_NONE;
}

static int borrow_sorts(void)
{
    static const int type_numbers[] = {
        [1] = NPY_UINT8, [2] = NPY_UINT16, [4] = NPY_UINT32, [8] = NPY_UINT64};
    for (int bytes = 1; bytes <= 8; bytes *= 2) {
        PyArray_Descr *descr = PyArray_DescrFromType(type_numbers[bytes]);
        if (!descr) return -1;
        PyArray_SortFunc **sorts = PyDataType_GetArrFuncs(descr)->sort;
        Py_DECREF(descr);
        if (!sorts[NPY_QUICKSORT] || !sorts[NPY_MERGESORT])
            return gr_refuse(PyExc_ImportError, "gpured needs sorts that this NumPy lacks");
        gr_cpu_quicksorts[bytes] = sorts[NPY_QUICKSORT];
        if (bytes <= 2) gr_cpu_radix_sorts[bytes] = sorts[NPY_MERGESORT];
    }
    return 0;
}

static PyMethodDef methods[] = {
    {"sort_rows", sort_rows, METH_VARARGS, NULL},
    {"tally", tally, METH_VARARGS, NULL},
    {0},
};

int gr_add_sort_binding(PyObject *module)
{
    if (borrow_sorts() < 0 || PyModule_AddIntConstant(module, "TALLY_SLOTS", GR_TALLY_SLOTS) < 0)
        return -1;
    return PyModule_AddFunctions(module, methods);
}
