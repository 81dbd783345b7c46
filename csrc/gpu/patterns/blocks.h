/* What the patterns share in shaping a block, and in filling a device with blocks. The threads that
 * share an output are its ranks, and the blocks that share one are its splits. */
#ifndef GR_GPU_BLOCKS_H
#define GR_GPU_BLOCKS_H

#include "core/powers.h"
#include "gpu/abi/launch.h"
#include "gpu/abi/residency.h"
#include "gpu/runtime/runtime.h"

typedef struct {
    int64_t outputs, ranks;
} gr_block_shape;

/* The largest block, of up to 2^log2_most threads, in which each has `bytes` of shared memory
 * beside `fixed_bytes` for all. */
int gr_fit_threads(const gr_gpu_limits *limits, int64_t log2_most, int bytes, int fixed_bytes);

/* How many blocks of this shape the whole device holds at once, if registers allow an SM
 * `sm_threads` threads: see gpu/abi/residency.h. */
int64_t gr_resident_blocks(const gr_gpu_limits *limits, gr_grid grid, int sm_threads);

/* How many threads could share an output of `tiles` tiles to good effect. */
int64_t gr_useful_ranks(const gr_gpu_limits *limits, int64_t tiles, int64_t n_outputs);

/* Shapes a block that holds `n_states` states, where outputs are neighbours in memory in runs of
 * `width`. */
gr_block_shape gr_shape_for_columns(int64_t width, int64_t useful_ranks, int64_t n_states);

/* Whether, going down columns, neighbouring warps read parts of the same cache lines. */
bool gr_columns_share_lines(const gr_plan *plan, gr_block_shape shape);

/* Sets a block's shape, and returns the shared memory that it needs with its states placed at
 * `at_bytes`. */
int gr_seat_block(gr_launch *launch, gr_block_shape shape, bool ranks_are_inner, int at_bytes);

/* Whether a warp can merge all the ranks of an output: see gr_launch. */
GR_INLINE bool gr_can_merge_by_warps(gr_block_shape shape, int threads)
{
    return shape.ranks >= GR_WARP && threads % GR_WARP == 0;
}

/* The most that the launch's partial states leave room for. */
int64_t gr_most_splits(const gr_launch *launch);

/* For a seated block, sets the number of blocks, with this many to share each output. */
void gr_split_in(gr_launch *launch, int64_t splits, gr_grid *grid);

/* The threads of a generated kernel that an SM may hold, where it holds so many of a built one. */
int gr_most_sm_threads(const gr_launch *launch, int sm_threads);

/* For a seated block whose `walk.n_tiles` is set, sets the number of blocks. If there are too
 * few outputs to fill the device, it splits them among blocks. */
void gr_split_outputs(const gr_gpu_limits *limits, gr_launch *launch, int sm_threads,
                      bool shares_lines, gr_grid *grid);

#endif
