/* Graphs as Python builds them, and their numbering. */
#ifndef GR_PYTHON_GRAPH_H
#define GR_PYTHON_GRAPH_H

#include "python/array.h"

#include "core/assemble.h"

typedef struct {
    PyObject ob_base;
    PyObject *op, *dtype; /* These live as long as the module. */
    PyObject *args, *payload;
    uint8_t op_id, dtype_id;
    int depth; /* Of the longest path to a leaf. */
} gr_node_object;

/* Graphs with their equal nodes merged, in the order that the values are computed. */
typedef struct {
    PyObject *form;   /* Bytes: a count, that many gr_nodes, then an int32 for each root. */
    PyObject *inputs; /* A list of what the leaves read, each once. */
    const gr_node *nodes;
    const int32_t *roots;
    int n_nodes;
} gr_graph;

typedef struct {
    PyObject ob_base;
    PyObject *shape;   /* A tuple. */
    PyObject *anchors; /* A tuple of the first array on each device. */
    PyObject *device;  /* That of a counting or a constant, or None. */
} gr_frame;

extern PyObject *gr_scalar_frame; /* That of a constant, which changes no other. */

bool gr_is_node(PyObject *object);
bool gr_is_frame(PyObject *object);

PyObject *gr_leaf_new(int op, int dtype, PyObject *input);
PyObject *gr_frame_new(PyObject *shape, PyObject *anchors, PyObject *device);
PyObject *gr_frame_join(PyObject *frame, PyObject *other);

/* NULL or -1, with a TypeError, for any other object. */
const gr_frame *gr_frame_of(PyObject *object);
int gr_node_dtype(PyObject *object);

/* `roots` are Nodes. On success the caller owns `form` and `inputs`. */
int gr_graph_number(PyObject *const *roots, Py_ssize_t n_roots, gr_graph *graph);

/* The reverse: a list of all the nodes of a form. An input that is a Node replaces its leaf. */
PyObject *gr_graph_nodes(PyObject *form, PyObject *inputs);

/* Converts a Python int or float as NumPy would. Returns false, with no exception, for anything
 * else and for a value that NumPy would refuse. */
bool gr_constant_of(PyObject *number, int dtype, gr_constant *constant);

#endif
