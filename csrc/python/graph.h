/* Graphs as Python builds them, and their numbering. */
#ifndef GR_PYTHON_GRAPH_H
#define GR_PYTHON_GRAPH_H

#include "python/array.h"

#include "core/assemble.h"

/* Graphs with their equal nodes merged, in the order that the values are computed. */
typedef struct {
    PyObject *form;   /* Bytes: a gr_node for each node, then an int32 for each root. */
    PyObject *inputs; /* A list of what the leaves read, each once. */
    const gr_node *nodes;
    const int32_t *roots;
    int n_nodes;
} gr_graph;

/* `roots` are Nodes. On success the caller owns `form` and `inputs`. */
int gr_graph_number(PyObject *const *roots, Py_ssize_t n_roots, gr_graph *graph);

/* Whether two arrays are the same elements of the same memory. */
bool gr_same_view(const gr_data *a, const gr_data *b);

/* Converts a Python int or float as NumPy would. Returns false, with no exception, for anything
 * else and for a value that NumPy would refuse. */
bool gr_constant_of(PyObject *number, int dtype, gr_constant *constant);

#endif
