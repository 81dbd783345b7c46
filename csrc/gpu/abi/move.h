/* The parameters of the kernels in cuda/kernels/move.cu. */
#ifndef GR_GPU_MOVE_H
#define GR_GPU_MOVE_H

#include "core/move.h"
#include "gpu/abi/launch.h"

/* The units that a thread has in flight. */
enum { GR_MOVE_TILE = 4 };

typedef struct {
    gr_divisor extent;
    int64_t strides[GR_MOVE_ARRAYS];
} gr_move_axis;

typedef struct {
    gr_keys keys;
    int64_t lasts; /* If it is not 0, a key moves its row only if it is its own last. */
    int64_t list, array, n_units;
    int32_t unit_bytes, scatters, n_walked, n_picked;
    /* The walked axes, a run being the first, and then the picked ones. An axis of the array is in
     * one of the two, or neither if its extent is 1, so they never fill this. */
    gr_move_axis axes[GR_MAX_DIMS + 3];
} gr_move_launch;

typedef struct {
    gr_keys keys;
    gr_key_table table;
    int64_t *lasts;
} gr_lasts_launch;

typedef struct {
    gr_keys keys;
    uint32_t *repeats; /* It is set if two keys are equal. */
    uint32_t *seen;    /* A bit for each place. Both start as zeros. */
} gr_repeats_launch;

#endif
