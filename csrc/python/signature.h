/* The signature of a call: what two calls must share for one program to serve both. That is their
 * keywords, their settings, the forms of their graphs, and arrays of the same types, dtypes and
 * pattern of broadcasting and aliasing. Nothing here knows what any argument means. */
#ifndef GR_PYTHON_SIGNATURE_H
#define GR_PYTHON_SIGNATURE_H

#include "python/array.h"

enum { GR_MOST_ARGUMENTS = 8, GR_NO_ARRAY = -1 };

typedef struct {
    PyObject *setting_types;   /* A tuple. An instance of one is in a signature by value. */
    PyTypeObject *traced_type; /* Of a tuple of roots, a frame, and a bool. May be NULL. */
    int number_varies;         /* Whether one int or float is in a signature by type alone. */
} gr_signing;

/* What may differ between calls with one signature. */
typedef struct {
    int n_arrays;
    PyObject *objects[GR_MOST_ARGUMENTS];
    gr_data arrays[GR_MOST_ARGUMENTS];
    PyObject *number;
    /* If an argument is traced: its graph's inputs, which are owned; its shape; and which of the
     * arrays is the anchor of its frame. */
    PyObject *inputs, *shape;
    int anchor;
} gr_arguments;

/* A new tuple; or NULL, with no exception, if the call has no signature. Either way `given` must
 * be released. */
PyObject *gr_sign_call(const gr_signing *rules, PyObject *args, PyObject *keywords,
                       gr_arguments *given);
void gr_arguments_release(gr_arguments *given);

/* The first of the arrays that has these very elements, or GR_NO_ARRAY. */
int gr_find_view(const gr_arguments *given, const gr_data *data);

#endif
