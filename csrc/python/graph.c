/* Node, and `number`. They are in C because a traced function builds and numbers its graph on
 * every call. */
#include "python/graph.h"

#include <structmember.h>

typedef gr_node_object node;

static PyTypeObject *node_type;
static PyObject *op_names[GR_NODE_OP_COUNT]; /* Those of functions, then GR_NODE_OPS. */
static PyObject *op_ids;                     /* A dict, from those. */

#define NODE_OP_ROW(name, arity) {#name, arity},
static const struct {
    const char *name;
    int arity;
} node_ops[] = {GR_NODE_OPS(NODE_OP_ROW)};

static const char *op_name(int op)
{
    return op < GR_FUNCTION_COUNT ? gr_functions[op].name : node_ops[op - GR_FUNCTION_COUNT].name;
}

static int op_arity(int op)
{
    return op < GR_FUNCTION_COUNT ? gr_functions[op].arity : node_ops[op - GR_FUNCTION_COUNT].arity;
}

/* --- Node --- */

static node *arg_of(const node *n, Py_ssize_t i) { return (node *)PyTuple_GET_ITEM(n->args, i); }

/* The depth of a node with these arguments, or -1 if they are not a tuple of `arity` Nodes. */
static int depth_over(PyObject *args, int arity)
{
    if (!PyTuple_CheckExact(args) || PyTuple_GET_SIZE(args) != arity) return -1;
    int depth = 0;
    for (int i = 0; i < arity; i++) {
        PyObject *arg = PyTuple_GET_ITEM(args, i);
        if (!Py_IS_TYPE(arg, node_type)) return -1;
        depth = (int)gr_max(depth, ((node *)arg)->depth + 1);
    }
    return depth;
}

static PyObject *new_node(int op, int dtype, PyObject *args, PyObject *payload)
{
    const int depth = depth_over(args, op_arity(op));
    if (depth < 0)
        return PyErr_Format(PyExc_ValueError, "invalid program: a node of %s", op_name(op));
    PyArray_Descr *descr = gr_descr_of(dtype);
    node *self = descr ? (node *)node_type->tp_alloc(node_type, 0) : NULL;
    if (!self) return NULL;
    self->op = op_names[op];
    self->dtype = (PyObject *)descr;
    self->args = Py_NewRef(args);
    self->payload = Py_NewRef(payload);
    self->op_id = (uint8_t)op;
    self->dtype_id = (uint8_t)dtype;
    self->depth = depth;
    return (PyObject *)self;
}

PyObject *gr_leaf_new(int op, int dtype, PyObject *input)
{
    PyObject *no_args = PyTuple_New(0);
    PyObject *leaf = no_args ? new_node(op, dtype, no_args, input) : NULL;
    Py_XDECREF(no_args);
    return leaf;
}

bool gr_is_node(PyObject *object) { return Py_IS_TYPE(object, node_type); }

static int op_converter(PyObject *name, void *op)
{
    PyObject *id = PyUnicode_CheckExact(name) ? PyDict_GetItem(op_ids, name) : NULL;
    if (id) *(int *)op = (int)PyLong_AsLong(id);
    if (!id) gr_refuse(PyExc_ValueError, "invalid program: a node of %R", name);
    return id != NULL;
}

static PyObject *node_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    PyObject *arguments = NULL, *payload = Py_None;
    int op = 0, dtype = 0;
    if (!PyArg_ParseTuple(args, "O&O&O|O:Node", op_converter, &op, gr_dtype_converter, &dtype,
                          &arguments, &payload))
        return NULL;
    return new_node(op, dtype, arguments, payload);
}

int gr_node_dtype(PyObject *object)
{
    if (Py_IS_TYPE(object, node_type)) return ((node *)object)->dtype_id;
    return gr_refuse(PyExc_TypeError, "expected a Node");
}

/* What a function gives for arguments of a dtype, and whether it takes that dtype itself. */
static PyObject *function_dtype(PyObject *module, PyObject *args)
{
    int op = 0, dtype = 0;
    if (!PyArg_ParseTuple(args, "O&O&", op_converter, &op, gr_dtype_converter, &dtype)) return NULL;
    if (op >= GR_FUNCTION_COUNT) return PyErr_Format(PyExc_ValueError, "expected a function");
    return Py_BuildValue("ON", gr_descr_of(gr_function_result(op, dtype)),
                         PyBool_FromLong(gr_dtype_in(dtype, gr_functions[op].dtypes)));
}

static int node_traverse(node *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->args);
    Py_VISIT(self->payload);
    return 0;
}

/* The tuple of arguments takes itself apart without deep recursion, so a graph of any depth does.
 */
static void node_dealloc(node *self)
{
    PyTypeObject *type = Py_TYPE(self);
    PyObject_GC_UnTrack(self);
    Py_XDECREF(self->args);
    Py_XDECREF(self->payload);
    type->tp_free(self);
    Py_DECREF(type);
}

static PyMemberDef node_members[] = {
    {"op", T_OBJECT_EX, offsetof(node, op), READONLY, NULL},
    {"dtype", T_OBJECT_EX, offsetof(node, dtype), READONLY, NULL},
    {"args", T_OBJECT_EX, offsetof(node, args), READONLY, NULL},
    {"payload", T_OBJECT_EX, offsetof(node, payload), READONLY, NULL},
    {0},
};

static PyType_Spec node_spec = {
    .name = "gpured._core.Node",
    .basicsize = sizeof(node),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_HAVE_GC,
    .slots = (PyType_Slot[]){{Py_tp_new, node_new},
                             {Py_tp_dealloc, node_dealloc},
                             {Py_tp_traverse, node_traverse},
                             {Py_tp_members, node_members},
                             {0}},
};

/* --- A hash table from 16 bytes, of several kinds, to a number --- */

typedef enum { VACANT, NODE_OBJECT, NODE_VALUE, CONSTANT_INPUT, VIEW_INPUT, OTHER_INPUT } key_kind;

typedef struct {
    uint64_t words[2];
    key_kind kind;
    int number;
} entry;

typedef struct {
    entry *entries;
    size_t capacity, count; /* The capacity is a power of two, and at least twice the count. */
} table;

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * UINT64_C(0x9E3779B97F4A7C15);
    return hash ^ (hash >> 32);
}

/* The entry with this key, or else the vacant one where it belongs. */
static entry *find(const table *t, entry key)
{
    for (size_t i = mix(mix(key.kind, key.words[0]), key.words[1]);; i++) {
        entry *e = &t->entries[i & (t->capacity - 1)];
        if (e->kind == VACANT ||
            (e->kind == key.kind && e->words[0] == key.words[0] && e->words[1] == key.words[1]))
            return e;
    }
}

/* --- Numbering --- */

typedef struct {
    table seen;
    gr_node *nodes; /* As many as the table can hold. */
    int n_nodes;
    PyObject *inputs;
} numbering;

/* Makes room for a node, its value and its input. */
static int reserve(numbering *n)
{
    if (2 * (n->seen.count + 3) <= n->seen.capacity) return 0;
    table larger = {.capacity = n->seen.capacity ? 4 * n->seen.capacity : 32};
    gr_node *nodes = PyMem_Realloc(n->nodes, larger.capacity / 2 * sizeof *nodes);
    if (nodes) n->nodes = nodes;
    larger.entries = nodes ? PyMem_Calloc(larger.capacity, sizeof(entry)) : NULL;
    if (!larger.entries) return gr_refuse(PyExc_MemoryError, "the expression is too large");
    for (size_t i = 0; i < n->seen.capacity; i++)
        if (n->seen.entries[i].kind != VACANT)
            *find(&larger, n->seen.entries[i]) = n->seen.entries[i];
    larger.count = n->seen.count;
    PyMem_Free(n->seen.entries);
    n->seen = larger;
    return 0;
}

/* The number that the key already has, or else `key.number`, which it then keeps. */
static int intern(table *t, entry key)
{
    entry *e = find(t, key);
    if (e->kind == VACANT) {
        *e = key;
        t->count++;
    }
    return e->number;
}

static entry key_of_node(const node *n) { return (entry){{(uintptr_t)n, 0}, NODE_OBJECT, 0}; }

/* The number of a Node that has been visited, or else -1. */
static int number_of(const numbering *n, const node *visited)
{
    const entry *e = find(&n->seen, key_of_node(visited));
    return e->kind == VACANT ? -1 : e->number;
}

static bool view_of(PyObject *input, gr_data *data)
{
    if (gr_counter_of(input, data)) return true;
    if (!PyArray_Check(input) && !PyObject_TypeCheck(input, gr_strided_type)) return false;
    if (gr_data_of(input, data) == 0) return true;
    PyErr_Clear();
    return false;
}

/* Arrays and counters are told apart by memory and layout, constants and ints by value, and the
 * rest by identity. Returns the input's position, or -1. */
static int number_input(numbering *n, const node *leaf)
{
    PyObject *input = leaf->payload;
    const int next = (int)PyList_GET_SIZE(n->inputs);
    entry key = {{(uintptr_t)input, 0}, OTHER_INPUT, next};
    gr_data data, known;
    if (PyBytes_CheckExact(input) && PyBytes_GET_SIZE(input) == sizeof key.words) {
        key.kind = CONSTANT_INPUT;
        memcpy(key.words, PyBytes_AS_STRING(input), sizeof key.words);
    } else if (PyLong_CheckExact(input)) {
        key = (entry){{PyLong_AsUnsignedLongLongMask(input), 1 + leaf->op_id}, OTHER_INPUT, next};
    } else if (view_of(input, &data)) {
        key = (entry){{(uint64_t)data.address, mix(leaf->op_id, leaf->dtype_id)}, VIEW_INPUT, next};
        for (int d = 0; d < data.ndim; d++)
            key.words[1] = mix(mix(key.words[1], (uint64_t)data.shape[d] + 1),
                               data.shape[d] > 1 ? (uint64_t)data.stride_bytes[d] : 0);
    }
    const int position = intern(&n->seen, key);
    /* The key of a view holds only a hash of its layout. */
    if (position < next &&
        (key.kind != VIEW_INPUT ||
         (view_of(PyList_GET_ITEM(n->inputs, position), &known) && gr_same_view(&data, &known))))
        return position;
    return PyList_Append(n->inputs, input) < 0 ? -1 : next;
}

/* Numbers a Node whose arguments have their numbers. */
static int visit(numbering *n, const node *ready)
{
    if (reserve(n) < 0) return -1;
    gr_node value = {ready->op_id, ready->dtype_id, (uint16_t)PyTuple_GET_SIZE(ready->args), {0}};
    for (int i = 0; i < value.n_args; i++) value.args[i] = number_of(n, arg_of(ready, i));
    if (value.n_args == 0) value.args[0] = number_input(n, ready);
    if (value.args[0] < 0) return -1;

    _Static_assert(sizeof value == sizeof(uint64_t[2]), "a node is its own key");
    entry key = {.kind = NODE_VALUE, .number = n->n_nodes};
    memcpy(key.words, &value, sizeof value);
    entry object = key_of_node(ready);
    object.number = intern(&n->seen, key);
    if (object.number == n->n_nodes) n->nodes[n->n_nodes++] = value;
    intern(&n->seen, object);
    return 0;
}

/* The argument to number next, or NULL. */
static const node *next_argument(const numbering *n, const node *parent)
{
    const node *next = NULL;
    int most = -1;
    for (int i = 0; i < PyTuple_GET_SIZE(parent->args); i++) {
        const node *arg = arg_of(parent, i);
        const int urgency = gr_argument_urgency(parent->op_id, i, arg->depth);
        if (urgency < most || number_of(n, arg) >= 0) continue;
        next = arg;
        most = urgency;
    }
    return next;
}

/* It keeps its own stack, as a graph may be of any depth. */
static int number_graph(numbering *n, PyObject *root)
{
    if (gr_node_dtype(root) < 0) return -1;
    if (number_of(n, (node *)root) >= 0) return 0;
    const node **path = PyMem_New(const node *, (size_t)((node *)root)->depth + 1);
    if (!path) return gr_refuse(PyExc_MemoryError, "the expression is too large");
    path[0] = (node *)root;
    int status = 0;
    for (int top = 0; top >= 0 && status == 0;) {
        const node *next = next_argument(n, path[top]);
        if (next)
            path[++top] = next;
        else
            status = visit(n, path[top--]);
    }
    PyMem_Free((void *)path);
    return status;
}

static int write_form(const numbering *n, PyObject *const *roots, Py_ssize_t n_roots,
                      gr_graph *graph)
{
    const size_t node_bytes = (size_t)n->n_nodes * sizeof(gr_node);
    graph->form = PyBytes_FromStringAndSize(NULL, 4 + (Py_ssize_t)node_bytes + 4 * n_roots);
    if (!graph->form) return -1;
    *(int32_t *)PyBytes_AS_STRING(graph->form) = n->n_nodes;
    char *bytes = PyBytes_AS_STRING(graph->form) + 4;
    int32_t *numbers = (int32_t *)(bytes + node_bytes);
    memcpy(bytes, n->nodes, node_bytes);
    for (Py_ssize_t i = 0; i < n_roots; i++) numbers[i] = number_of(n, (node *)roots[i]);
    graph->nodes = (gr_node *)bytes;
    graph->roots = numbers;
    graph->n_nodes = n->n_nodes;
    graph->inputs = Py_NewRef(n->inputs);
    return 0;
}

int gr_graph_number(PyObject *const *roots, Py_ssize_t n_roots, gr_graph *graph)
{
    numbering n = {.inputs = PyList_New(0)};
    int status = n.inputs ? reserve(&n) : -1;
    for (Py_ssize_t i = 0; i < n_roots && status == 0; i++) status = number_graph(&n, roots[i]);
    if (status == 0) status = write_form(&n, roots, n_roots, graph);
    Py_XDECREF(n.inputs);
    PyMem_Free(n.nodes);
    PyMem_Free(n.seen.entries);
    return status;
}

static PyObject *number(PyObject *module, PyObject *sequence)
{
    PyObject *roots = PySequence_Tuple(sequence);
    if (!roots) return NULL;
    gr_graph graph;
    PyObject *result = NULL;
    if (gr_graph_number(PySequence_Fast_ITEMS(roots), PyTuple_GET_SIZE(roots), &graph) == 0)
        result = Py_BuildValue("NN", graph.form, graph.inputs);
    Py_DECREF(roots);
    return result;
}

/* --- The reverse of numbering --- */

/* An input that is a Node takes its leaf's place. Returns a new reference. */
static PyObject *new_leaf(const gr_node *value, PyObject *input)
{
    if (Py_IS_TYPE(input, node_type)) return Py_NewRef(input);
    const bool is_pending = value->op == GR_NODE_constant && !PyBytes_Check(input);
    return gr_leaf_new(is_pending ? GR_NODE_parameter : value->op, value->dtype, input);
}

/* A tuple of the nodes that have these numbers. */
static PyObject *pick(PyObject *nodes, const int32_t *numbers, Py_ssize_t count)
{
    PyObject *picked = PyTuple_New(count);
    for (Py_ssize_t i = 0; picked && i < count; i++) {
        PyObject *item = PyList_GetItem(nodes, numbers[i]);
        PyTuple_SET_ITEM(picked, i, Py_XNewRef(item));
        if (!item) Py_CLEAR(picked);
    }
    return picked;
}

static int append_node(PyObject *nodes, const gr_node *value, PyObject *inputs)
{
    if (value->op >= GR_NODE_OP_COUNT || value->dtype >= GR_DTYPE_COUNT || value->n_args > 3)
        return gr_refuse(PyExc_ValueError, "invalid program: a node");
    PyObject *part = value->n_args ? pick(nodes, value->args, value->n_args)
                                   : PySequence_GetItem(inputs, value->args[0]);
    if (!part) return -1;
    PyObject *made =
        value->n_args ? new_node(value->op, value->dtype, part, Py_None) : new_leaf(value, part);
    const int status = made ? PyList_Append(nodes, made) : -1;
    Py_XDECREF(made);
    Py_DECREF(part);
    return status;
}

PyObject *gr_graph_nodes(PyObject *form, PyObject *inputs)
{
    const Py_ssize_t bytes = PyBytes_Check(form) ? PyBytes_GET_SIZE(form) : 0;
    const int32_t *words = bytes >= 4 ? (const int32_t *)PyBytes_AS_STRING(form) : NULL;
    const Py_ssize_t n_nodes = words ? words[0] : -1;
    if (n_nodes < 0 || bytes < 4 + n_nodes * (Py_ssize_t)sizeof(gr_node))
        return PyErr_Format(PyExc_ValueError, "invalid program: a form");
    const gr_node *values = (const gr_node *)(words + 1);
    PyObject *nodes = PyList_New(0);
    for (Py_ssize_t i = 0; nodes && i < n_nodes; i++)
        if (append_node(nodes, &values[i], inputs) < 0) Py_CLEAR(nodes);
    return nodes;
}

static PyObject *graphs(PyObject *module, PyObject *args)
{
    PyObject *form = NULL, *inputs = NULL;
    if (!PyArg_ParseTuple(args, "SO:graphs", &form, &inputs)) return NULL;
    PyObject *nodes = gr_graph_nodes(form, inputs);
    if (!nodes) return NULL;
    const Py_ssize_t first = 4 + PyList_GET_SIZE(nodes) * (Py_ssize_t)sizeof(gr_node);
    const int32_t *roots = (const int32_t *)(PyBytes_AS_STRING(form) + first);
    return Py_BuildValue("NN", nodes, pick(nodes, roots, (PyBytes_GET_SIZE(form) - first) / 4));
}

/* --- Constants --- */

bool gr_constant_of(PyObject *number, int dtype, gr_constant *constant)
{
    const bool is_integral = gr_dtype_in(dtype, GR_INTEGRAL);
    *constant = (gr_constant){{0}};
    if (dtype == GR_BF16) return false; /* ml_dtypes rounds twice, and we must match it. */
    if (PyFloat_Check(number) && !is_integral) {
        gr_element_write(constant, dtype, gr_real(PyFloat_AS_DOUBLE(number)));
        return true;
    }
    if (!PyLong_CheckExact(number)) return false;
    int overflows = 0;
    const long long value = PyLong_AsLongLongAndOverflow(number, &overflows);
    if (overflows || (value < 0 && gr_dtype_in(dtype, GR_UNSIGNED))) return false;
    gr_element_write(constant, dtype,
                     is_integral ? gr_integer((uint64_t)value) : gr_real((double)value));
    return !is_integral || gr_element_read(constant, dtype).bits == (uint64_t)value;
}

static PyObject *constant_bytes(PyObject *module, PyObject *const *args, Py_ssize_t n_args)
{
    int dtype = 0;
    gr_constant constant;
    if (n_args != 2) return PyErr_Format(PyExc_TypeError, "expected a number and a dtype");
    if (!gr_dtype_converter(args[1], &dtype)) return NULL;
    if (!gr_constant_of(args[0], dtype, &constant)) Py_RETURN_NONE;
    return PyBytes_FromStringAndSize((char *)&constant, sizeof constant);
}

static PyMethodDef methods[] = {
    {"number", number, METH_O, NULL},
    {"graphs", graphs, METH_VARARGS, NULL},
    {"function_dtype", function_dtype, METH_VARARGS, NULL},
    {"constant_bytes", GR_METHOD(constant_bytes), METH_FASTCALL, NULL},
    {0},
};

int gr_add_graph_binding(PyObject *module)
{
    op_ids = PyDict_New();
    if (!op_ids) return -1;
    for (int op = 0; op < GR_NODE_OP_COUNT; op++) {
        op_names[op] = PyUnicode_InternFromString(op_name(op));
        PyObject *id = op_names[op] ? PyLong_FromLong(op) : NULL;
        const int status = id ? PyDict_SetItem(op_ids, op_names[op], id) : -1;
        Py_XDECREF(id);
        if (status < 0) return -1;
    }
    node_type = gr_add_type(module, &node_spec);
    return node_type ? PyModule_AddFunctions(module, methods) : -1;
}
