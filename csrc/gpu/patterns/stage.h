/* How a block of the short pattern lays its elements out in shared memory, and who folds them. */
#ifndef GR_GPU_STAGE_H
#define GR_GPU_STAGE_H

#include "gpu/patterns/patterns.h"

/* A program's warp maps this much of a plane at once. */
enum { GR_WARP_TILE_BYTES = GR_WARP * GR_TILE_BYTES };

/* The elements of one block. */
typedef struct {
    /* Its kept axes. The index array's strides, like `step`, count positions in the stage. */
    gr_axis outputs[GR_MAX_DIMS];
    int64_t step;
    /* All its axes in the order in which they are staged, merged where the operands allow. */
    gr_axis axes[GR_MAX_DIMS + 1];
    int n_outputs, n_axes;
} gr_block_axes;

/* Each fills the stage's part of the parameter, and returns the shape of a block. */

/* For a named variant, with elements of `bytes`. The first `is_aligned` in every block. */
gr_grid gr_stage_copies(gr_builder *b, const gr_plan *plan, int bytes, gr_block_axes *x,
                        bool is_aligned);
gr_grid gr_stage_program(const gr_queue *queue, gr_builder *b, const gr_plan *plan,
                         const gr_variant *variant, const gr_block_axes *x);

/* Whether each result comes from one common fold of floats, and so can be made for all the outputs
 * in turn, as a named variant's is. Otherwise the code for every fold and result is chosen again at
 * each output, which is far slower. */
bool gr_folds_apart(const gr_program *program, int value_bytes);

/* Whether a program leaves room in shared memory for its smallest block. */
bool gr_stage_fits_a_warp(const gr_queue *queue, const gr_plan *plan, const gr_variant *variant);

#endif
