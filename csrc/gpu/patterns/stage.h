/* How a block of the short pattern lays its elements out in shared memory, and who folds them. */
#ifndef GR_GPU_STAGE_H
#define GR_GPU_STAGE_H

#include "gpu/patterns/parameter.h"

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

/* For raw elements of `bytes`. `is_aligned` says that every block's first starts a pack. */
gr_grid gr_stage_by_copy(gr_builder *b, const gr_plan *plan, int bytes, gr_block_axes *x,
                         bool is_aligned);
/* With `threads` of 0, a block has as many as suit its shared memory. */
gr_grid gr_stage_by_map(const gr_gpu_limits *limits, gr_builder *b, const gr_plan *plan,
                        const gr_variant *variant, const gr_block_axes *x, int threads);

/* The elements from one first wrap to the next, if there are any wraps. */
int64_t gr_stage_period(const gr_stage_loads *loads);

/* The gr_stage_tiles in which a launch folds its outputs. A kernel needs code for no others. */
unsigned gr_tiles_of_stage(const gr_launch *launch);

/* Gives each fold a plane of the stage, and returns how many there are. Neighbouring FOLDs take the
 * same values, and so share one. */
int gr_assign_planes(const gr_program *program, uint8_t *planes);

/* Whether each result comes from one common fold of floats, and so can be made for all the outputs
 * in turn, as a named variant's is. Otherwise the code for every fold and result is chosen again at
 * each output, which is far slower. For `is_generated`, see gr_goes_apart. */
bool gr_folds_apart(const gr_program *program, int value_bytes, bool is_generated);

/* Whether a program leaves room in shared memory for its smallest block. */
bool gr_stage_fits_a_warp(const gr_gpu_limits *limits, const gr_plan *plan,
                          const gr_variant *variant);

#endif
