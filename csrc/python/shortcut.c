/* Shortcut: a function that runs a small call without Python, if it has seen one like it.
 *
 * The first call with a signature goes to the general function, which may leave a lesson: the one
 * program that it ran, and how. */
#include "python/repetition.h"
#include "python/symbolic.h"

enum { MOST_LESSONS = 256, NOWHERE = GR_NO_ARRAY };

typedef struct {
    PyObject ob_base;
    PyObject *general;
    PyObject *lessons; /* A dict, from signatures to capsules. */
    gr_signing rules;
    gr_tracer tracer;
    int first_array; /* The position of a map's first array, or 0 if there can be no map. */
} shortcut;

/* --- Learning --- */

static void release_lesson(PyObject *capsule)
{
    gr_lesson *l = PyCapsule_GetPointer(capsule, NULL);
    Py_XDECREF(l->program);
    Py_XDECREF(l->guards);
    Py_XDECREF(l->checks);
    Py_XDECREF(l->scan);
    Py_XDECREF(l->counting.greatest_label);
    Py_XDECREF(l->counting.finish);
    Py_XDECREF(l->constants);
    PyMem_Free(l);
}

/* Which of the call's arrays has these elements, or NOWHERE. */
static int find_array(const gr_arguments *given, PyObject *object)
{
    gr_data data;
    if (gr_data_of(object, &data) == 0) return gr_find_view(given, &data);
    PyErr_Clear();
    return NOWHERE;
}

/* Returns whether each input is a constant or an argument, and every array is accounted for. */
static bool read_inputs(PyObject *inputs, const gr_arguments *given, gr_lesson *l)
{
    unsigned used = l->out == NOWHERE ? 0 : 1U << l->out;
    for (int j = 0; j < l->counting.n_rulers && !l->counting.greatest_label; j++)
        used |= 1U << l->counting.edges[j];
    const int n_traced = given->inputs ? (int)PyList_GET_SIZE(given->inputs) : 0;
    if (l->n_inputs < n_traced) return false;
    l->number_input = NOWHERE;
    for (int i = 0; i < l->n_inputs; i++) {
        PyObject *input = PyTuple_GET_ITEM(inputs, i);
        const bool is_constant = PyBytes_CheckExact(input);
        PyTuple_SET_ITEM(l->constants, i,
                         Py_NewRef(is_constant && i >= n_traced ? input : Py_None));
        if (i < n_traced && input != PyList_GET_ITEM(given->inputs, i)) return false;
        l->arrays[i] = NOWHERE;
        if (PyTuple_CheckExact(input)) {
            l->number_input = i;
            if (!PyArg_ParseTuple(input, "O&O&", gr_dtype_converter, &l->number_dtype,
                                  gr_dtype_converter, &l->converted_dtype))
                return false;
        } else if (!is_constant) {
            l->arrays[i] = find_array(given, input);
            if (l->arrays[i] == NOWHERE) return false;
            used |= 1U << l->arrays[i];
        }
    }
    for (int i = 0; i < given->n_arrays; i++)
        if (i != given->anchor && !((used >> gr_find_view(given, &given->arrays[i])) & 1))
            return false;
    return (l->number_input != NOWHERE) == (given->number != NULL);
}

/* `taught` is empty, or a Counting of gpured/_eval/shortcuts.py. */
static bool read_counting(PyObject *taught, const gr_arguments *given, gr_counting *c)
{
    PyObject *edges = NULL, *program = NULL, *finish = NULL;
    if (PyTuple_GET_SIZE(taught) == 0) return true;
    if (!PyArg_ParseTuple(taught, "O!OnnpO", &PyTuple_Type, &edges, &program, &c->least_bins,
                          &c->most_elements, &c->is_long, &finish))
        return false;
    c->finish = finish == Py_None ? NULL : Py_NewRef(finish);
    c->greatest_label = program == Py_None ? NULL : Py_NewRef(program);
    c->n_rulers = c->greatest_label ? 1 : (int)gr_min(PyTuple_GET_SIZE(edges), INT_MAX);
    if (c->n_rulers < 1 || c->n_rulers > GR_LESSON_RULERS) return false;
    for (int j = 0; j < c->n_rulers && !c->greatest_label; j++) {
        c->edges[j] = find_array(given, PyTuple_GET_ITEM(edges, j));
        if (c->edges[j] == NOWHERE) return false;
    }
    return true;
}

/* `taught` is a Lesson of gpured/_eval/shortcuts.py. Returns whether the call can be repeated. */
static bool read_lesson(PyObject *taught, const gr_arguments *given, gr_lesson *l)
{
    PyObject *program = NULL, *inputs = NULL, *model = NULL, *out = NULL, *checks = NULL;
    PyObject *guards = NULL, *scan = NULL, *counting = NULL;
    unsigned long long axes = 0;
    if (!PyArg_ParseTuple(taught, "OO!OOKpdO!O!O!iO!", &program, &PyTuple_Type, &inputs, &model,
                          &out, &axes, &l->keeps_dims, &l->too_few, &PyTuple_Type, &guards,
                          &PyTuple_Type, &checks, &PyTuple_Type, &scan, &l->tuple_length,
                          &PyTuple_Type, &counting) ||
        !read_counting(counting, given, &l->counting))
        return false;
    l->program = Py_NewRef(program);
    l->guards = Py_NewRef(guards);
    l->checks = Py_NewRef(checks);
    l->scan = PyTuple_GET_SIZE(scan) ? Py_NewRef(scan) : NULL;
    l->axes = axes;
    l->n_inputs = (int)PyTuple_GET_SIZE(inputs);
    l->constants = PyTuple_New(l->n_inputs);
    l->out = out == Py_None ? NOWHERE : find_array(given, out);
    l->model = NOWHERE;
    for (int i = given->n_arrays - 1; i >= 0; i--)
        if (given->objects[i] == model) l->model = i;
    const gr_program_object *object = gr_program_of(program);
    return object && object->program.n_outputs <= GR_LESSON_OUTPUTS &&
           l->tuple_length <= object->program.n_outputs && l->constants &&
           l->n_inputs <= GR_LESSON_INPUTS && l->model != NOWHERE &&
           (out == Py_None || (l->out != NOWHERE && given->objects[l->out] == out)) &&
           read_inputs(inputs, given, l);
}

/* The call has had its effect by now, so a failure here is dropped, and only costs speed. */
static void learn(shortcut *self, PyObject *signature, PyObject *taught, const gr_arguments *given)
{
    gr_lesson *l = PyMem_Calloc(1, sizeof *l);
    PyObject *capsule = l ? PyCapsule_New(l, NULL, release_lesson) : NULL;
    if (!capsule) {
        PyMem_Free(l);
        return;
    }
    if (read_lesson(taught, given, l)) {
        if (PyDict_GET_SIZE(self->lessons) >= MOST_LESSONS) PyDict_Clear(self->lessons);
        PyDict_SetItem(self->lessons, signature, capsule);
    }
    Py_DECREF(capsule);
}

/* --- Shortcut --- */

/* `signature` is NULL if there is nothing to learn. */
static PyObject *call_general(shortcut *self, PyObject *args, PyObject *keywords,
                              PyObject *signature)
{
    PyObject *taught = signature ? PyList_New(0) : Py_NewRef(Py_None);
    PyObject *copy = keywords ? PyDict_Copy(keywords) : PyDict_New();
    PyObject *result = taught && copy
                           ? PyObject_CallFunctionObjArgs(self->general, args, copy, taught, NULL)
                           : NULL;
    if (result && signature && PyList_GET_SIZE(taught) == 1) {
        /* Python has run meanwhile, and may have reshaped an ndarray, so look at them afresh. */
        gr_arguments given;
        PyObject *again = gr_sign_call(&self->rules, args, keywords, &given);
        if (again && PyObject_RichCompareBool(again, signature, Py_EQ) == 1)
            learn(self, signature, PyList_GET_ITEM(taught, 0), &given);
        PyErr_Clear();
        Py_XDECREF(again);
        gr_arguments_release(&given);
    }
    Py_XDECREF(taught);
    Py_XDECREF(copy);
    return result;
}

static PyObject *call_signed(shortcut *self, PyObject *args, PyObject *keywords)
{
    gr_arguments given;
    PyObject *signature = gr_sign_call(&self->rules, args, keywords, &given);
    /* Another thread may clear the lessons while this one works. */
    PyObject *known = signature ? Py_XNewRef(PyDict_GetItem(self->lessons, signature)) : NULL;
    PyObject *result = known ? gr_repeat(PyCapsule_GetPointer(known, NULL), &given) : NULL;
    if (!result && !(known && PyErr_Occurred()))
        result = call_general(self, args, keywords, known ? NULL : signature);
    gr_arguments_release(&given);
    Py_XDECREF(known);
    Py_XDECREF(signature);
    return result;
}

/* A function has no signature, but the graph that it builds has. That takes the place of the
 * function and its arrays: (f, x, y) becomes (traced,), and (f, op, x, y), (None, op, traced). */
static PyObject *shortcut_call(shortcut *self, PyObject *args, PyObject *keywords)
{
    PyObject *const *items = PySequence_Fast_ITEMS(args);
    const Py_ssize_t n_arrays = PyTuple_GET_SIZE(args) - self->first_array;
    PyObject *traced = self->first_array && n_arrays > 0
                           ? gr_trace(&self->tracer, items[0], items + self->first_array, n_arrays)
                           : NULL;
    if (!traced) return PyErr_Occurred() ? NULL : call_signed(self, args, keywords);
    PyObject *replaced = self->first_array == 1 ? PyTuple_Pack(1, traced)
                                                : PyTuple_Pack(3, Py_None, items[1], traced);
    PyObject *result = replaced ? call_signed(self, replaced, keywords) : NULL;
    Py_XDECREF(replaced);
    Py_DECREF(traced);
    return result;
}

static int read_tracer(PyObject *parts, gr_tracer *tracer)
{
    gr_tracer given;
    if (!PyArg_ParseTuple(parts, "O!O!O", &PyType_Type, &given.traced_type, &PyType_Type,
                          &given.placeholder_type, &given.read_returned))
        return -1;
    if (!PyType_IsSubtype(given.traced_type, &PyTuple_Type) ||
        !PyType_IsSubtype(given.placeholder_type, gr_symbolic_type))
        return gr_refuse(PyExc_TypeError, "expected the types Traced and Placeholder");
    Py_INCREF(given.traced_type);
    Py_INCREF(given.placeholder_type);
    Py_INCREF(given.read_returned);
    *tracer = given;
    return 0;
}

static PyObject *shortcut_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    PyObject *general = NULL, *types = NULL, *tracer = NULL;
    int number_varies = 0, first_array = 0;
    if (!PyArg_ParseTuple(args, "OO!p|O!i:Shortcut", &general, &PyTuple_Type, &types,
                          &number_varies, &PyTuple_Type, &tracer, &first_array))
        return NULL;
    if (first_array < 0 || first_array > 2)
        return PyErr_Format(PyExc_ValueError, "at most an op comes between a map and its arrays");
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(types); i++)
        if (!PyType_Check(PyTuple_GET_ITEM(types, i)))
            return PyErr_Format(PyExc_TypeError, "expected a tuple of types");
    shortcut *self = (shortcut *)type->tp_alloc(type, 0);
    if (!self) return NULL;
    self->general = Py_NewRef(general);
    self->first_array = first_array;
    self->lessons = tracer && read_tracer(tracer, &self->tracer) < 0 ? NULL : PyDict_New();
    self->rules = (gr_signing){Py_NewRef(types), self->tracer.traced_type, number_varies};
    if (!self->lessons) Py_CLEAR(self);
    return (PyObject *)self;
}

static void shortcut_dealloc(shortcut *self)
{
    PyTypeObject *type = Py_TYPE(self);
    Py_XDECREF(self->general);
    Py_XDECREF(self->rules.setting_types);
    Py_XDECREF(self->tracer.traced_type);
    Py_XDECREF(self->tracer.placeholder_type);
    Py_XDECREF(self->tracer.read_returned);
    Py_XDECREF(self->lessons);
    type->tp_free(self);
    Py_DECREF(type);
}

static PyType_Spec shortcut_spec = {
    .name = "gpured._core.Shortcut",
    .basicsize = sizeof(shortcut),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_METHOD_DESCRIPTOR,
    .slots = (PyType_Slot[]){{Py_tp_new, shortcut_new},
                             {Py_tp_dealloc, shortcut_dealloc},
                             {Py_tp_call, shortcut_call},
                             {Py_tp_descr_get, gr_bind_as_method},
                             {0}},
};

int gr_add_shortcut_binding(PyObject *module)
{
    return gr_add_type(module, &shortcut_spec) ? 0 : -1;
}
