/* The elements that a selection chooses among, and the call that reads them. */
#ifndef GR_PYTHON_SLICES_H
#define GR_PYTHON_SLICES_H

#include "python/call.h"

#include "core/slices.h"

typedef struct {
    gr_call call;
    int dtype, n_kept;
    int64_t size, kept_shape[GR_MAX_DIMS];
    gr_pass pass;       /* For an array, only its shape and axes. */
    gr_data data;       /* Of an array. */
    const gr_plan *map; /* Of a map, once it is planned. Else NULL. */
    gr_program program_room;
    gr_plan plan_room;
} gr_slices_input;

/* `object` is an array, or a `_Map` of _core.pyi. */
int gr_admit_slices(PyObject *object, PyObject *axes, gr_slices_input *in);

/* An output has an axis for its results, and then the kept ones. `steps` get its strides. */
int gr_admit_slice_results(gr_slices_input *in, PyObject *object, int dtype, gr_data *out,
                           int64_t *steps);

/* For an array: whether the core can read its slices. `result_steps` are as in gr_slices_layout. */
bool gr_has_stored_slices(const gr_slices_input *in, const int64_t *result_steps,
                          gr_slices *slices);

/* The same for either input, but it raises if not. An ordered slice is in C order. */
int gr_plan_input(gr_slices_input *in, const int64_t *result_steps, bool ordered,
                  gr_slices *slices);

#endif
