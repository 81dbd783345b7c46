/* Reads the op of a custom fold or of a scan, which is a second program beside the map. */
#ifndef GR_PYTHON_OPS_H
#define GR_PYTHON_OPS_H

#include "core/scan.h"
#include "python/program.h"

/* The op with its parameters, which may be copied to `room`. Returns NULL with an exception. */
const gr_program *gr_read_op(PyObject *object, gr_inputs inputs, uint8_t *op_inputs,
                             gr_program *room);

/* Starts a scan with no heads or carries, from a tuple: its op, the number of the function that
 * the op is, the ufunc that it is or None, whether it is sequential, and where in `inputs` its
 * initial values are. */
int gr_read_scan(PyObject *how, gr_inputs inputs, int n_fields, gr_scan_job *scan,
                 gr_program *room);

#endif
