/* The pairwise pattern, whose kernels are in cuda/patterns/pairs/. */
#ifndef GR_GPU_PATTERNS_PAIRS_H
#define GR_GPU_PATTERNS_PAIRS_H

#include "gpu/abi/pairs.h"
#include "gpu/patterns/variant.h"

/* Says what a block copies for its rows and its columns, and where each operand then lies. */
void gr_stage_pairs(const gr_plan *plan, const gr_pairs *pairs, gr_pair_launch *launch);

/* Sets `*kernel` to one that was generated for the launch, or to NULL. */
int gr_acquire_pairs(const gr_queue *queue, const gr_plan *plan, const gr_pair_launch *launch,
                     int value_bytes, gr_kernel **kernel, gr_error *err);

#endif
