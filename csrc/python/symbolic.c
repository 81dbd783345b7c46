#include "python/symbolic.h"

#include <structmember.h>

enum { MOST_ARRAYS = 8 };

typedef struct {
    PyObject ob_base;
    gr_graph_term term;
} symbolic;

PyTypeObject *gr_symbolic_type;

/* --- Terms --- */

static bool load_term(PyObject *array, gr_graph_term *term)
{
    gr_data data;
    if (!PyArray_CheckExact(array) && !PyObject_TypeCheck(array, gr_strided_type)) return false;
    PyObject *shape = gr_data_of(array, &data) < 0 ? NULL : gr_dims_tuple(data.shape, data.ndim);
    PyObject *anchors = shape ? PyTuple_Pack(1, array) : NULL;
    term->frame = anchors ? gr_frame_new(shape, anchors, Py_None) : NULL;
    term->node = term->frame ? gr_leaf_new(GR_NODE_load, data.dtype, array) : NULL;
    Py_XDECREF(shape);
    Py_XDECREF(anchors);
    if (term->node) return true;
    Py_XDECREF(term->frame);
    PyErr_Clear();
    return false;
}

bool gr_read_term(PyObject *object, PyTypeObject *type, gr_graph_term *term)
{
    if (!Py_IS_TYPE(object, type)) return load_term(object, term);
    const gr_graph_term own = ((symbolic *)object)->term;
    if (!own.node || !own.frame || !gr_is_node(own.node) || !gr_is_frame(own.frame)) return false;
    *term = (gr_graph_term){Py_NewRef(own.node), Py_NewRef(own.frame)};
    return true;
}

void gr_release_term(gr_graph_term term)
{
    Py_XDECREF(term.node);
    Py_XDECREF(term.frame);
}

/* --- Symbolic --- */

PyObject *gr_symbolic_new(PyTypeObject *type, gr_graph_term term)
{
    symbolic *self = (symbolic *)type->tp_alloc(type, 0);
    if (self) self->term = (gr_graph_term){Py_NewRef(term.node), Py_NewRef(term.frame)};
    return (PyObject *)self;
}

static int symbolic_init(symbolic *self, PyObject *args, PyObject *keywords)
{
    PyObject *node = NULL, *frame = gr_scalar_frame;
    if (!PyArg_UnpackTuple(args, "Expr", 0, 2, &node, &frame)) return -1;
    if (!node || !gr_is_node(node))
        return gr_refuse(PyExc_TypeError, "an Expr is made by gr.lazy, gr.counting or gr.constant");
    Py_XSETREF(self->term.node, Py_NewRef(node));
    Py_XSETREF(self->term.frame, Py_NewRef(frame));
    return 0;
}

static int symbolic_traverse(symbolic *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->term.node);
    Py_VISIT(self->term.frame);
    return 0;
}

static int symbolic_clear(symbolic *self)
{
    Py_CLEAR(self->term.node);
    Py_CLEAR(self->term.frame);
    return 0;
}

static void symbolic_dealloc(symbolic *self)
{
    PyTypeObject *type = Py_TYPE(self);
    PyObject_GC_UnTrack(self);
    symbolic_clear(self);
    type->tp_free(self);
    Py_DECREF(type);
}

static PyObject *as_input(symbolic *self, PyObject *unused)
{
    if (self->term.node && self->term.frame)
        return PyTuple_Pack(2, self->term.node, self->term.frame);
    return PyErr_Format(PyExc_TypeError, "this %s was never initialised", Py_TYPE(self)->tp_name);
}

static PyMemberDef members[] = {
    {"_node", T_OBJECT_EX, offsetof(symbolic, term.node), 0, NULL},
    {"_frame", T_OBJECT_EX, offsetof(symbolic, term.frame), 0, NULL},
    {0},
};

static PyMethodDef methods[] = {
    {"_as_input", GR_METHOD(as_input), METH_NOARGS, NULL},
    {0},
};

static PyType_Spec spec = {
    .name = "gpured._core.Symbolic",
    .basicsize = sizeof(symbolic),
    .flags =
        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .slots = (PyType_Slot[]){{Py_tp_init, symbolic_init},
                             {Py_tp_dealloc, symbolic_dealloc},
                             {Py_tp_traverse, symbolic_traverse},
                             {Py_tp_clear, symbolic_clear},
                             {Py_tp_members, members},
                             {Py_tp_methods, methods},
                             {0}},
};

static PyObject *term_of(PyObject *module, PyObject *array)
{
    gr_graph_term term;
    if (!load_term(array, &term)) Py_RETURN_NONE;
    PyObject *pair = PyTuple_Pack(2, term.node, term.frame);
    gr_release_term(term);
    return pair;
}

static PyMethodDef functions[] = {
    {"term_of", term_of, METH_O, NULL},
    {0},
};

int gr_add_symbolic_binding(PyObject *module)
{
    gr_symbolic_type = gr_add_type(module, &spec);
    return gr_symbolic_type ? PyModule_AddFunctions(module, functions) : -1;
}

/* --- Tracing --- */

/* Makes a placeholder for each array, and returns the frame that they share, or NULL. */
static PyObject *make_placeholders(PyTypeObject *type, PyObject *const *arrays, Py_ssize_t count,
                                   PyObject **placeholders)
{
    PyObject *frame = Py_NewRef(gr_scalar_frame);
    for (Py_ssize_t i = 0; frame && i < count; i++) {
        gr_graph_term term = {0};
        if (load_term(arrays[i], &term)) {
            placeholders[i] = gr_symbolic_new(type, term);
            Py_SETREF(frame, placeholders[i] ? gr_frame_join(frame, term.frame) : NULL);
            gr_release_term(term);
        } else {
            Py_CLEAR(frame);
        }
    }
    for (Py_ssize_t i = 0; frame && i < count; i++)
        Py_SETREF(((symbolic *)placeholders[i])->term.frame, Py_NewRef(frame));
    return frame;
}

/* Python explains a function that does not take these arguments. */
static void forget_error_of_entry(void)
{
    PyObject *type = NULL, *value = NULL, *traceback = NULL;
    if (!PyErr_ExceptionMatches(PyExc_TypeError)) return;
    PyErr_Fetch(&type, &value, &traceback);
    const bool was_entered = traceback != NULL;
    PyErr_Restore(type, value, traceback);
    if (!was_entered) PyErr_Clear();
}

static PyObject *read_returned(const gr_tracer *tracer, PyObject *returned, PyObject *frame)
{
    const gr_graph_term *term = &((symbolic *)returned)->term;
    if (!Py_IS_TYPE(returned, tracer->placeholder_type) || term->frame != frame || !term->node)
        return PyObject_CallFunctionObjArgs(tracer->read_returned, returned, frame, NULL);
    PyObject *values = PyTuple_Pack(1, term->node);
    PyObject *traced = values ? tracer->traced_type->tp_alloc(tracer->traced_type, 3) : NULL;
    if (traced) {
        PyTuple_SET_ITEM(traced, 0, Py_NewRef(values));
        PyTuple_SET_ITEM(traced, 1, Py_NewRef(frame));
        PyTuple_SET_ITEM(traced, 2, Py_NewRef(Py_False));
    }
    Py_XDECREF(values);
    return traced;
}

PyObject *gr_trace(const gr_tracer *tracer, PyObject *f, PyObject *const *arrays, Py_ssize_t count)
{
    /* A function with attributes may be a wrapper, which stands for a ufunc. */
    if (!PyFunction_Check(f) || ((PyFunctionObject *)f)->func_dict || count < 1 ||
        count > MOST_ARRAYS)
        return NULL;
    PyObject *placeholders[MOST_ARRAYS] = {0};
    PyObject *frame = make_placeholders(tracer->placeholder_type, arrays, count, placeholders);
    if (!frame) PyErr_Clear();
    PyObject *returned = frame ? PyObject_Vectorcall(f, placeholders, (size_t)count, NULL) : NULL;
    if (frame && !returned) forget_error_of_entry();
    PyObject *traced = returned ? read_returned(tracer, returned, frame) : NULL;
    for (Py_ssize_t i = 0; i < count; i++) Py_XDECREF(placeholders[i]);
    Py_XDECREF(frame);
    Py_XDECREF(returned);
    return traced;
}
