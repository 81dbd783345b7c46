/* Symbolic, the base of an Expr and a placeholder, and the tracing of a map of plain arrays. */
#ifndef GR_PYTHON_SYMBOLIC_H
#define GR_PYTHON_SYMBOLIC_H

#include "python/graph.h"

typedef struct {
    PyObject *node, *frame;
} gr_graph_term;

extern PyTypeObject *gr_symbolic_type;

/* Reads an instance of `type`, which derives from Symbolic, or else an ndarray or a Strided.
 * Returns false, with no exception, for anything else. Otherwise the term must be released. */
bool gr_read_term(PyObject *object, PyTypeObject *type, gr_graph_term *term);
void gr_release_term(gr_graph_term term);

PyObject *gr_symbolic_new(PyTypeObject *type, gr_graph_term term);

/* The parts of gpured/_trace/tracing.py that C needs. */
typedef struct {
    PyTypeObject *traced_type, *placeholder_type;
    PyObject *read_returned;
} gr_tracer;

/* A Traced of `f(*arrays)`; or NULL, with an exception if `f` failed, and with none if it was not
 * entered because the call is not a plain one. */
PyObject *gr_trace(const gr_tracer *tracer, PyObject *f, PyObject *const *arrays, Py_ssize_t count);

#endif
