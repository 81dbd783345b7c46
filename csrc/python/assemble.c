/* Programs from graphs. A leaf of these holds the position of its input in a run, or else the bytes
 * of a constant that is the program's own. */
#include "python/graph.h"

#include "python/program.h"

/* Graphs to compute, of which the last `n_sinks` go to sinks. */
typedef struct {
    PyObject *roots[GR_MAX_SINKS];
    gr_sink sinks[GR_MAX_SINKS];
    int n_roots, n_sinks;
} request;

static void add_sink(request *r, PyObject *root, gr_opcode opcode, int index)
{
    r->roots[r->n_roots++] = root;
    r->sinks[r->n_sinks++] = (gr_sink){.opcode = opcode, .index = index};
}

/* Turns a position among the graph's inputs into one among a run's, which that input holds. */
static int read_position(const gr_graph *graph, int32_t *source)
{
    return PyArg_Parse(PyList_GET_ITEM(graph->inputs, *source), "i", source) ? 0 : -1;
}

static int read_sources(const gr_graph *graph, gr_program_object *self)
{
    for (int k = 0; k < self->program.n_operands; k++)
        if (read_position(graph, &self->sources.operands[k]) < 0) return -1;
    for (int i = 0; i < self->program.n_constants; i++) {
        int32_t *source = &self->sources.constants[i];
        PyObject *input = PyList_GET_ITEM(graph->inputs, *source);
        if (PyBytes_Check(input)) {
            *source = GR_OWN_CONSTANT;
            if (gr_read_constant(input, &self->program.constants[i]) < 0) return -1;
        } else {
            self->has_parameters = true;
            if (read_position(graph, source) < 0) return -1;
        }
    }
    return 0;
}

/* Writes the instructions of a program that has any folds and results already, and checks it. */
static int assemble(request *r, gr_program_object *self)
{
    gr_graph graph;
    gr_error err;
    if (gr_graph_number(r->roots, r->n_roots, &graph) < 0) return -1;
    for (int i = 0; i < r->n_sinks; i++)
        r->sinks[i].node = graph.roots[r->n_roots - r->n_sinks + i];
    int status = 0;
    if (gr_assemble(graph.nodes, graph.n_nodes, r->sinks, r->n_sinks, &self->program,
                    &self->sources, &err) < 0 ||
        gr_program_check(&self->program, &err) < 0)
        status = gr_raise(&err);
    if (status == 0) status = read_sources(&graph, self);
    Py_DECREF(graph.form);
    Py_DECREF(graph.inputs);
    return status;
}

static int check_count(PyObject *list, int limit, const char *what)
{
    gr_error err;
    if (PyList_GET_SIZE(list) <= limit) return (int)PyList_GET_SIZE(list);
    gr_fail_too_large(&err, limit, what);
    return gr_raise(&err);
}

static PyObject *compile_stores(PyObject *module, PyObject *args)
{
    PyObject *values = NULL, *first = NULL;
    request r = {0};
    if (!PyArg_ParseTuple(args, "O!|O!:compile_stores", &PyList_Type, &values, &PyList_Type,
                          &first) ||
        check_count(values, GR_MAX_OUTPUTS, "results") < 0 ||
        (first && check_count(first, GR_MAX_OUTPUTS, "results") < 0))
        return NULL;
    for (int i = 0; first && i < PyList_GET_SIZE(first); i++)
        r.roots[r.n_roots++] = PyList_GET_ITEM(first, i);
    for (int i = 0; i < PyList_GET_SIZE(values); i++)
        add_sink(&r, PyList_GET_ITEM(values, i), GR_STORE, i);
    gr_program_object *self = gr_program_new();
    if (self && assemble(&r, self) < 0) Py_CLEAR(self);
    return (PyObject *)self;
}

/* --- Folds and results, as gpured/_ir/folds.py has them --- */

static int read_folds(PyObject *list, gr_program *p, request *r)
{
    PyObject *values[GR_MAX_FOLDS], *masks[GR_MAX_FOLDS];
    for (int i = 0; i < p->n_folds; i++) {
        gr_fold *fold = &p->folds[i];
        int least = 0, skips_nan = 0, owner = 0;
        if (!PyArg_ParseTuple(PyList_GET_ITEM(list, i), "O&OOppi", gr_reducer_converter,
                              &fold->reducer, &values[i], &masks[i], &least, &skips_nan, &owner))
            return -1;
        const int dtype = gr_node_dtype(values[i]);
        if (dtype < 0) return -1;
        *fold = (gr_fold){fold->reducer, (uint8_t)dtype, least, skips_nan};
    }
    /* A mask cannot be lifted, only replaced, so the folds that have none go first. */
    bool is_placed[GR_MAX_FOLDS] = {0};
    for (int next = -1; next < p->n_folds; next++) {
        if (next >= 0 && is_placed[next]) continue;
        PyObject *mask = next < 0 ? Py_None : masks[next];
        if (mask != Py_None) add_sink(r, mask, GR_MASK, 0);
        for (int i = 0; i < p->n_folds; i++) {
            if (masks[i] != mask) continue;
            add_sink(r, values[i], GR_FOLD, i);
            is_placed[i] = true;
        }
    }
    return 0;
}

static int read_result(PyObject *row, PyObject *folds, gr_program *p, gr_result *result)
{
    PyObject *first = NULL, *second = NULL, *initial = NULL;
    int dtype = 0;
    if (!PyArg_ParseTuple(row, "O&O&OOdO", gr_result_kind_converter, &result->kind,
                          gr_dtype_converter, &dtype, &first, &second, &result->parameter,
                          &initial))
        return -1;
    const Py_ssize_t i = PySequence_Index(folds, first);
    const Py_ssize_t j = i < 0 || second == Py_None ? GR_NO_FOLD : PySequence_Index(folds, second);
    if (i < 0 || j < 0) return -1;
    result->dtype = (uint8_t)dtype;
    result->first = (uint8_t)i;
    result->second = (uint8_t)j;
    return initial == Py_None ? 0 : gr_read_initial(initial, p, result);
}

static int read_program(PyObject *folds, PyObject *results, gr_program_object *self)
{
    gr_program *p = &self->program;
    request r = {0};
    p->n_results = check_count(results, GR_MAX_OUTPUTS, "results");
    p->n_folds = p->n_results < 0 ? -1 : check_count(folds, GR_MAX_FOLDS, "running states");
    if (p->n_folds < 0 || read_folds(folds, p, &r) < 0) return -1;
    for (int i = 0; i < p->n_results; i++)
        if (read_result(PyList_GET_ITEM(results, i), folds, p, &p->results[i]) < 0) return -1;
    return assemble(&r, self);
}

static PyObject *compile_folds(PyObject *module, PyObject *args)
{
    PyObject *folds = NULL, *results = NULL;
    if (!PyArg_ParseTuple(args, "O!O!:compile_folds", &PyList_Type, &folds, &PyList_Type, &results))
        return NULL;
    gr_program_object *self = gr_program_new();
    if (self && read_program(folds, results, self) < 0) Py_CLEAR(self);
    return (PyObject *)self;
}

static PyMethodDef methods[] = {
    {"compile_stores", compile_stores, METH_VARARGS, NULL},
    {"compile_folds", compile_folds, METH_VARARGS, NULL},
    {0},
};

int gr_add_assemble_binding(PyObject *module) { return PyModule_AddFunctions(module, methods); }
