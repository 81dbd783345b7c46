#include "python/signature.h"

#include "python/graph.h"

enum { MOST_AXES = 32 }; /* A signature has a bit for each. */

int gr_find_view(const gr_arguments *given, const gr_data *data)
{
    for (int i = 0; i < given->n_arrays; i++)
        if (gr_same_view(&given->arrays[i], data)) return i;
    return GR_NO_ARRAY;
}

/* Whether it is an array whose results are Arrays. */
static bool is_ours(PyObject *object)
{
    if (!PyObject_TypeCheck(object, gr_strided_type)) return false;
    const PyObject *library = ((gr_strided *)object)->library;
    return !library || library == Py_None;
}

/* What a signature holds of an array: an int. NULL, perhaps with an exception, declines. */
static PyObject *sign_array(PyObject *object, gr_arguments *given)
{
    if (!(PyArray_CheckExact(object) || is_ours(object)) || given->n_arrays == GR_MOST_ARGUMENTS)
        return NULL;
    gr_data *data = &given->arrays[given->n_arrays];
    if (gr_data_of(object, data) < 0 || data->ndim > MOST_AXES || gr_data_size(data) == 0 ||
        data->device != given->arrays[0].device)
        return NULL;
    uint64_t code = 0;
    for (int d = 0; d < data->ndim; d++) code = code << 1 | (data->shape[d] == 1);
    code = code << 6 | (unsigned)data->ndim;
    code = code << 4 | (unsigned)(gr_find_view(given, data) + 1);
    code = code << 4 | (unsigned)data->dtype;
    code = code << 1 | (data->device == GR_CPU);
    code = code << 1 | is_ours(object);
    given->objects[given->n_arrays++] = object;
    return PyLong_FromUnsignedLongLong(code);
}

/* A tuple of the graph's form, whether it is a tuple, and what a signature holds of its anchor and
 * of each input. */
static PyObject *sign_traced(PyObject *traced, gr_arguments *given)
{
    if (given->shape || PyTuple_GET_SIZE(traced) != 3) return NULL;
    PyObject *roots = PyTuple_GET_ITEM(traced, 0), *is_tuple = PyTuple_GET_ITEM(traced, 2);
    const gr_frame *frame = gr_frame_of(PyTuple_GET_ITEM(traced, 1));
    gr_graph graph;
    if (!frame || !PyTuple_Check(roots) || !PyBool_Check(is_tuple) ||
        PyTuple_GET_SIZE(frame->anchors) != 1 ||
        gr_graph_number(PySequence_Fast_ITEMS(roots), PyTuple_GET_SIZE(roots), &graph) < 0)
        return NULL;
    PyObject *anchor = PyTuple_GET_ITEM(frame->anchors, 0);
    given->shape = frame->shape;
    given->inputs = graph.inputs;
    given->anchor = given->n_arrays;
    PyObject *codes = PyTuple_New(3 + PyList_GET_SIZE(graph.inputs));
    if (codes) PyTuple_SET_ITEM(codes, 0, Py_NewRef(graph.form));
    if (codes) PyTuple_SET_ITEM(codes, 1, Py_NewRef(is_tuple));
    Py_DECREF(graph.form);
    for (Py_ssize_t i = 2; codes && i < PyTuple_GET_SIZE(codes); i++) {
        PyObject *input = i == 2 ? anchor : PyList_GET_ITEM(graph.inputs, i - 3);
        PyObject *code = PyBytes_CheckExact(input) ? Py_NewRef(Py_None) : sign_array(input, given);
        PyTuple_SET_ITEM(codes, i, code);
        if (!code) Py_CLEAR(codes);
    }
    return codes;
}

static bool is_setting(const gr_signing *rules, PyObject *object)
{
    if (PyTuple_CheckExact(object)) { /* Of axes or ops. True would equal 1, so no bool will do. */
        for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(object); i++) {
            PyObject *item = PyTuple_GET_ITEM(object, i);
            if (!PyLong_CheckExact(item) && !PyUnicode_CheckExact(item)) return false;
        }
        return true;
    }
    if (PyFloat_Check(object)) { /* Equality does not tell these from others, or find them. */
        const double value = PyFloat_AS_DOUBLE(object);
        return !isnan(value) && !(value == 0 && signbit(value));
    }
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(rules->setting_types); i++)
        if (PyObject_TypeCheck(object, (PyTypeObject *)PyTuple_GET_ITEM(rules->setting_types, i)))
            return true;
    return false;
}

static PyObject *sign_argument(const gr_signing *rules, PyObject *object, gr_arguments *given)
{
    if (PyArray_CheckExact(object) || PyObject_TypeCheck(object, gr_strided_type))
        return sign_array(object, given);
    if (Py_TYPE(object) == rules->traced_type) return sign_traced(object, given);
    if (rules->number_varies && !given->number &&
        (PyLong_CheckExact(object) || PyFloat_Check(object))) {
        given->number = object;
        return Py_NewRef(Py_None);
    }
    return is_setting(rules, object) ? Py_NewRef(object) : NULL;
}

/* It holds each argument's keyword, if it has one, its type, and its value or what counts of it. */
PyObject *gr_sign_call(const gr_signing *rules, PyObject *args, PyObject *keywords,
                       gr_arguments *given)
{
    const Py_ssize_t n_args = PyTuple_GET_SIZE(args);
    const Py_ssize_t n_keywords = keywords ? PyDict_GET_SIZE(keywords) : 0;
    given->n_arrays = 0;
    given->number = given->inputs = given->shape = NULL;
    given->anchor = GR_NO_ARRAY;
    PyObject *signature =
        n_args + n_keywords <= GR_MOST_ARGUMENTS ? PyTuple_New(2 * n_args + 3 * n_keywords) : NULL;
    for (Py_ssize_t i = 0, at = 0, next = 0; signature && i < n_args + n_keywords; i++) {
        PyObject *name = NULL;
        PyObject *object = i < n_args ? PyTuple_GET_ITEM(args, i) : NULL;
        if (!object && PyDict_Next(keywords, &next, &name, &object))
            PyTuple_SET_ITEM(signature, at++, Py_NewRef(name));
        PyObject *value = sign_argument(rules, object, given);
        PyTuple_SET_ITEM(signature, at++, Py_NewRef(Py_TYPE(object)));
        PyTuple_SET_ITEM(signature, at++, value);
        if (!value) Py_CLEAR(signature);
    }
    if (given->n_arrays == 0) Py_CLEAR(signature);
    if (!signature) PyErr_Clear();
    return signature;
}

void gr_arguments_release(gr_arguments *given) { Py_XDECREF(given->inputs); }
