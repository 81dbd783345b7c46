/* Program: a gr_program that has passed its check, and where it finds its inputs. */
#ifndef GR_PYTHON_PROGRAM_H
#define GR_PYTHON_PROGRAM_H

#include "python/binding.h"

#include "core/assemble.h"

enum { GR_OWN_CONSTANT = -1 };

typedef struct {
    PyObject ob_base;
    gr_program program;
    /* Positions in the list of inputs that a run is given, or GR_OWN_CONSTANT. */
    gr_sources sources;
    bool has_parameters;
} gr_program_object;

/* The inputs of one run. They are borrowed. */
typedef struct {
    PyObject *const *items;
    Py_ssize_t count;
} gr_inputs;

/* NULL, with an exception, if there is no such input. */
PyObject *gr_input_at(gr_inputs inputs, int position);

/* An empty one, for the caller to fill in and check. */
gr_program_object *gr_program_new(void);

/* `input` is bytes, or NULL for a failure. */
int gr_read_constant(PyObject *input, gr_constant *constant);

/* `initial` is the id of a dtype, and the bytes of an element. */
int gr_read_initial(PyObject *initial, const gr_program *p, gr_result *result);

/* NULL, with a TypeError, for any other object. */
const gr_program_object *gr_program_of(PyObject *object);

/* Copies the program with its parameters taken from `inputs`. Its tables are left to the caller. */
int gr_program_copy_bound(const gr_program_object *self, gr_inputs inputs, gr_program *room);

/* The same for a program with no tables: itself, or else a copy in `room`. Returns NULL with an
 * exception. */
const gr_program *gr_program_bind(const gr_program_object *self, gr_inputs inputs,
                                  gr_program *room);

#endif
