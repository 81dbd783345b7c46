/* The pairwise pattern, whose kernels are in cuda/patterns/pairs/. */
#ifndef GR_GPU_PATTERNS_PAIRS_H
#define GR_GPU_PATTERNS_PAIRS_H

#include "gpu/abi/pairs.h"
#include "gpu/patterns/variant.h"

/* Says what a block copies for its rows and its columns, and where each operand then lies. */
void gr_stage_pairs(const gr_plan *plan, const gr_pairs *pairs, gr_pair_launch *launch);

typedef struct {
    gr_kernel *kernel; /* Or NULL, if it has not been compiled. */
    int rows;          /* That each of its threads takes. */
} gr_pair_kernel;

/* `tile` is the number of columns that the interpreter folds at once. */
int gr_acquire_pairs(const gr_queue *queue, const gr_plan *plan, const gr_pair_launch *launch,
                     int most_rows, int tile, gr_pair_kernel *found, gr_error *err);

#endif
