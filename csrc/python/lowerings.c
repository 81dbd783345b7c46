/* Lowerings: an operator or a NumPy protocol of a Symbolic, which repeats earlier lowerings from C.
 *
 * A key holds all that a lowering may depend on, which gpured/_ir/lowering.py lists. The second
 * call with a key asks Python for a template: the form of the lowered graph, and where its inputs
 * come from. Whatever has no key or no template goes to the general function. */
#include "python/symbolic.h"

#include <structmember.h>

enum { MOST_OPERANDS = 3, MOST_NODES = 12, MOST_TEMPLATES = 1024 };

/* Where a call has its operands. */
typedef enum { AS_OPERATOR, AS_UFUNC, AS_FUNCTION } convention;

typedef struct {
    PyObject ob_base;
    vectorcallfunc vectorcall;
    PyObject *general, *write_template;
    /* A dict, from keys to templates; to False if one is yet to be asked for; or to None. */
    PyObject *templates;
    int convention;
} lowerings;

typedef enum { LEAF, SAME_NODE, LOOKED_INTO, ANY_NUMBER, THIS_NUMBER } key_part;

typedef struct {
    PyTypeObject *type; /* Of the result. */
    PyObject *callee;
    PyObject *const *operands;
    int count;
    PyObject *frame;                 /* Owned. */
    PyObject *nodes[MOST_OPERANDS];  /* Owned. NULL for a number or None. */
    PyObject *leaves[MOST_OPERANDS]; /* Under each node, the first that no lowering looks into. */
    double numbers[MOST_OPERANDS];
    uint8_t number_types[MOST_OPERANDS];
    bool varies[MOST_OPERANDS]; /* Whether the key leaves the number's value out. */
} operation;

/* --- Keys --- */

enum { PYTHON_INT = GR_DTYPE_COUNT, PYTHON_FLOAT, PYTHON_BOOL, PYTHON_NONE };

/* Whether no lowering tells it from others of its sign, whatever dtype it is rounded to. */
static bool is_ordinary(double number, bool is_integral)
{
    int exponent = 0;
    const double mantissa = fabs(frexp(number, &exponent));
    return mantissa > 0.5 + 0x1p-10 && mantissa < 1 - 0x1p-10 && (!is_integral || exponent <= 24);
}

static bool read_number(PyObject *object, operation *o, int i)
{
    int type = PYTHON_FLOAT, overflows = 0;
    double value = 0;
    if (PyFloat_CheckExact(object)) {
        value = PyFloat_AS_DOUBLE(object);
    } else if (PyLong_CheckExact(object) || PyBool_Check(object)) {
        type = PyBool_Check(object) ? PYTHON_BOOL : PYTHON_INT;
        value = (double)PyLong_AsLongLongAndOverflow(object, &overflows);
    } else if (object == Py_None) {
        type = PYTHON_NONE;
    } else {
        PyArray_Descr *descr =
            PyArray_CheckAnyScalarExact(object) ? PyArray_DescrFromScalar(object) : NULL;
        type = descr ? gr_dtype_of(descr) : -1;
        Py_XDECREF(descr);
        if (type < 0 || gr_dtype_in(type, GR_COMPLEXES)) return false;
        gr_constant element;
        PyArray_ScalarAsCtype(object, &element);
        value = gr_real_of(&element, type);
    }
    const bool is_integral =
        type < GR_DTYPE_COUNT ? gr_dtype_in(type, GR_INTEGRAL) : type != PYTHON_FLOAT;
    o->numbers[i] = value;
    o->number_types[i] = (uint8_t)type;
    o->varies[i] = is_ordinary(value, is_integral);
    return !overflows && !(is_integral && fabs(value) >= 0x1p53);
}

static bool read_operands(operation *o)
{
    o->frame = Py_NewRef(gr_scalar_frame);
    for (int i = 0; i < o->count; i++) {
        gr_graph_term term;
        if (gr_read_term(o->operands[i], o->type, &term)) {
            o->nodes[i] = term.node;
            Py_SETREF(o->frame, gr_frame_join(o->frame, term.frame));
            Py_DECREF(term.frame);
            if (!o->frame) return false;
        } else if (!read_number(o->operands[i], o, i)) {
            return false;
        }
    }
    return true;
}

typedef struct {
    uint64_t words[1 + MOST_NODES + 2 * MOST_OPERANDS];
    int n_words;
    const gr_node_object *met[MOST_NODES];
    int n_met;
} key;

static void add_part(key *k, key_part part, int first, int second)
{
    k->words[k->n_words++] = (uint64_t)part << 16 | (uint64_t)first << 8 | (uint64_t)second;
}

/* Describes a node down to its leaf, which it returns; or returns NULL. */
static PyObject *add_node(key *k, const gr_node_object *n)
{
    for (; k->n_met < MOST_NODES && n->op_id != GR_NODE_constant;
         n = (gr_node_object *)PyTuple_GET_ITEM(n->args, 0)) {
        int first = 0;
        k->met[k->n_met] = n;
        while (k->met[first] != n) first++;
        const bool is_looked_into = n->op_id == GR_NODE_cast || n->op_id == GR_FN_negative;
        if (first < k->n_met++)
            add_part(k, SAME_NODE, first, 0);
        else if (is_looked_into)
            add_part(k, LOOKED_INTO, n->op_id, n->dtype_id);
        else
            add_part(k, LEAF, 0, n->dtype_id);
        if (!is_looked_into) return (PyObject *)n;
    }
    return NULL;
}

/* New bytes, or NULL. */
static PyObject *key_of(operation *o)
{
    key k;
    k.words[0] = (uintptr_t)o->callee;
    k.n_words = 1;
    k.n_met = 0;
    for (int i = 0; i < o->count; i++) {
        if (o->nodes[i]) {
            o->leaves[i] = add_node(&k, (gr_node_object *)o->nodes[i]);
            if (!o->leaves[i]) return NULL;
        } else if (o->varies[i]) {
            add_part(&k, ANY_NUMBER, o->number_types[i], o->numbers[i] < 0);
        } else {
            add_part(&k, THIS_NUMBER, o->number_types[i], 0);
            k.words[k.n_words++] = gr_real(o->numbers[i]).bits;
        }
    }
    return PyBytes_FromStringAndSize((char *)k.words, k.n_words * (Py_ssize_t)sizeof *k.words);
}

/* --- Templates --- */

/* `source` is a constant; the position of a node; or that of a number, and its dtype's id. */
static PyObject *input_from(const operation *o, PyObject *source)
{
    if (PyBytes_CheckExact(source)) return Py_NewRef(source);
    const bool is_number = PyTuple_CheckExact(source) && PyTuple_GET_SIZE(source) == 2;
    const long i = PyLong_AsLong(is_number ? PyTuple_GET_ITEM(source, 0) : source);
    const long dtype = is_number ? PyLong_AsLong(PyTuple_GET_ITEM(source, 1)) : 0;
    if (i < 0 || i >= o->count || is_number == (o->nodes[i] != NULL) || dtype < 0 ||
        dtype >= GR_DTYPE_COUNT)
        return PyErr_Format(PyExc_ValueError, "invalid program: a template");
    if (!is_number) return Py_NewRef(o->leaves[i]);
    gr_constant constant = {{0}};
    const double number = o->numbers[i];
    gr_element_write(&constant, (int)dtype,
                     gr_dtype_in((int)dtype, GR_INTEGRAL) ? gr_integer((uint64_t)(int64_t)number)
                                                          : gr_real(number));
    return PyBytes_FromStringAndSize((char *)&constant, sizeof constant);
}

static PyObject *fill(const operation *o, PyObject *template)
{
    if (!PyTuple_Check(template) || PyTuple_GET_SIZE(template) < 2 ||
        !PyTuple_Check(PyTuple_GET_ITEM(template, 1)))
        return PyErr_Format(PyExc_ValueError, "invalid program: a template");
    PyObject *sources = PyTuple_GET_ITEM(template, 1);
    PyObject *inputs = PyTuple_New(PyTuple_GET_SIZE(sources));
    for (Py_ssize_t i = 0; inputs && i < PyTuple_GET_SIZE(sources); i++) {
        PyObject *input = input_from(o, PyTuple_GET_ITEM(sources, i));
        PyTuple_SET_ITEM(inputs, i, input);
        if (!input) Py_CLEAR(inputs);
    }
    PyObject *nodes = inputs ? gr_graph_nodes(PyTuple_GET_ITEM(template, 0), inputs) : NULL;
    /* A graph's one root comes after all that it reads. */
    PyObject *root = nodes ? PyList_GetItem(nodes, PyList_GET_SIZE(nodes) - 1) : NULL;
    PyObject *result = root ? gr_symbolic_new(o->type, (gr_graph_term){root, o->frame}) : NULL;
    Py_XDECREF(inputs);
    Py_XDECREF(nodes);
    return result;
}

static PyObject *ask_for_template(const lowerings *self, const operation *o)
{
    PyObject *arguments = PyTuple_New(o->count);
    int varying = 0;
    for (int i = 0; arguments && i < o->count; i++) {
        PyTuple_SET_ITEM(arguments, i, Py_NewRef(o->nodes[i] ? o->nodes[i] : o->operands[i]));
        varying |= o->varies[i] << i;
    }
    return PyObject_CallFunction(self->write_template, "ONi", o->callee, arguments, varying);
}

/* After the general function has succeeded. A failure here is dropped, and only costs speed. */
static void learn(const lowerings *self, const operation *o, PyObject *bytes, bool is_repeated)
{
    PyObject *template = is_repeated ? ask_for_template(self, o) : Py_NewRef(Py_False);
    if (PyDict_GET_SIZE(self->templates) >= MOST_TEMPLATES) PyDict_Clear(self->templates);
    if (template) PyDict_SetItem(self->templates, bytes, template);
    Py_XDECREF(template);
    if (PyErr_ExceptionMatches(PyExc_Exception)) PyErr_Clear();
}

/* What is known of the operation, as a new reference, or NULL. If no one template serves all its
 * numbers, each value may have its own. */
static PyObject *look_up(const lowerings *self, operation *o, PyObject **bytes)
{
    *bytes = key_of(o);
    PyObject *known = *bytes ? PyDict_GetItem(self->templates, *bytes) : NULL;
    if (known == Py_None && memchr(o->varies, true, sizeof o->varies)) {
        memset(o->varies, false, sizeof o->varies);
        Py_SETREF(*bytes, key_of(o));
        known = *bytes ? PyDict_GetItem(self->templates, *bytes) : NULL;
    }
    return Py_XNewRef(known);
}

/* --- Lowerings --- */

/* Returns whether the call is a plain one, with few operands and no keywords. */
static bool find_operands(const lowerings *self, PyObject *const *args, Py_ssize_t count,
                          operation *o)
{
    if (count < 1 || !PyObject_TypeCheck(args[0], gr_symbolic_type)) return false;
    o->type = Py_TYPE(args[0]);
    o->callee = Py_None;
    o->operands = args;
    if (self->convention == AS_UFUNC) {
        if (count < 3 || !PyUnicode_Check(args[2]) ||
            PyUnicode_CompareWithASCIIString(args[2], "__call__") != 0)
            return false;
        o->callee = args[1];
        o->operands += 3;
        count -= 3;
    } else if (self->convention == AS_FUNCTION) {
        if (count != 5 || !PyTuple_Check(args[3]) || !PyDict_Check(args[4]) ||
            PyDict_GET_SIZE(args[4]) > 0)
            return false;
        o->callee = args[1];
        o->operands = PySequence_Fast_ITEMS(args[3]);
        count = PyTuple_GET_SIZE(args[3]);
    }
    o->count = count <= MOST_OPERANDS ? (int)count : 0;
    return o->count > 0;
}

static PyObject *lowerings_call(PyObject *object, PyObject *const *args, size_t count_and_flags,
                                PyObject *keywords)
{
    const lowerings *self = (lowerings *)object;
    operation o = {0};
    PyObject *bytes = NULL, *known = NULL, *result = NULL;
    if (!keywords && find_operands(self, args, PyVectorcall_NARGS(count_and_flags), &o) &&
        read_operands(&o))
        known = look_up(self, &o, &bytes);
    if (known && known != Py_None && known != Py_False) {
        result = fill(&o, known);
    } else {
        PyErr_Clear(); /* The general function will say what is wrong. */
        result = PyObject_Vectorcall(self->general, args, count_and_flags, keywords);
        if (result && bytes && known != Py_None && Py_IS_TYPE(result, o.type))
            learn(self, &o, bytes, known != NULL);
        if (result && PyErr_Occurred()) Py_CLEAR(result);
    }
    for (int i = 0; i < o.count; i++) Py_XDECREF(o.nodes[i]);
    Py_XDECREF(o.frame);
    Py_XDECREF(bytes);
    Py_XDECREF(known);
    return result;
}

static PyObject *lowerings_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    PyObject *general = NULL, *write_template = NULL;
    const char *name = NULL;
    if (!PyArg_ParseTuple(args, "sOO:Lowerings", &name, &general, &write_template)) return NULL;
    lowerings *self = (lowerings *)type->tp_alloc(type, 0);
    if (!self) return NULL;
    self->vectorcall = lowerings_call;
    self->general = Py_NewRef(general);
    self->write_template = Py_NewRef(write_template);
    self->convention = AS_OPERATOR;
    if (strcmp(name, "__array_ufunc__") == 0) self->convention = AS_UFUNC;
    if (strcmp(name, "__array_function__") == 0) self->convention = AS_FUNCTION;
    self->templates = PyDict_New();
    if (!self->templates) Py_CLEAR(self);
    return (PyObject *)self;
}

static void lowerings_dealloc(lowerings *self)
{
    PyTypeObject *type = Py_TYPE(self);
    Py_XDECREF(self->general);
    Py_XDECREF(self->write_template);
    Py_XDECREF(self->templates);
    type->tp_free(self);
    Py_DECREF(type);
}

static PyMemberDef members[] = {
    {"__vectorcalloffset__", T_PYSSIZET, offsetof(lowerings, vectorcall), READONLY, NULL},
    {0},
};

static PyType_Spec spec = {
    .name = "gpured._core.Lowerings",
    .basicsize = sizeof(lowerings),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_METHOD_DESCRIPTOR |
             Py_TPFLAGS_HAVE_VECTORCALL,
    .slots = (PyType_Slot[]){{Py_tp_new, lowerings_new},
                             {Py_tp_dealloc, lowerings_dealloc},
                             {Py_tp_call, PyVectorcall_Call},
                             {Py_tp_descr_get, gr_bind_as_method},
                             {Py_tp_members, members},
                             {0}},
};

int gr_add_lowerings_binding(PyObject *module)
{
    PyObject *names = Py_BuildValue("ss", "cast", "negative"); /* As in `add_node`. */
    const int status = PyModule_AddObjectRef(module, "LOOKED_INTO", names);
    Py_XDECREF(names);
    return status == 0 && gr_add_type(module, &spec) ? 0 : -1;
}
