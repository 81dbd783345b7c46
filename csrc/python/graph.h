/* Graphs as Python builds them, and their numbering. */
#ifndef GR_PYTHON_GRAPH_H
#define GR_PYTHON_GRAPH_H

#include "python/array.h"

#include "core/assemble.h"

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

/* NULL or -1, with a TypeError, for any other object. */
const gr_frame *gr_frame_of(PyObject *object);
int gr_node_dtype(PyObject *object);

/* `roots` are Nodes. On success the caller owns `form` and `inputs`. */
int gr_graph_number(PyObject *const *roots, Py_ssize_t n_roots, gr_graph *graph);

/* Converts a Python int or float as NumPy would. Returns false, with no exception, for anything
 * else and for a value that NumPy would refuse. */
bool gr_constant_of(PyObject *number, int dtype, gr_constant *constant);

#endif
