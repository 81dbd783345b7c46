/* The parameter of the kernels in cuda/kernels/exact_pass.cu. */
#ifndef GR_GPU_EXACT_PASS_H
#define GR_GPU_EXACT_PASS_H

#include "gpu/abi/launch.h"

/* A block has a tally in shared memory for each of its outputs, `state_pitch` words apart. If the
 * outputs are split, it leaves them in `partials`, as [output][split][word]. */
typedef struct {
    int64_t result; /* Which of the program's. */
    gr_parameter base;
} gr_exact_parameter;

#endif
