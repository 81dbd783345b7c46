/* The parameters of the kernels that count and search. */
#ifndef GR_GPU_HISTOGRAM_H
#define GR_GPU_HISTOGRAM_H

#include "core/histogram.h"
#include "gpu/abi/launch.h"

enum {
    GR_HISTOGRAM_SM_THREADS = 1024, /* A block may have them all, to share a large table. */
    GR_PROGRAM_HISTOGRAM_SM_THREADS = 512,
    GR_BISECT_SM_THREADS = 768,
};

/* What a block keeps of a sorted vector in shared memory. For a search that is the top
 * `shared_levels` of the `levels` of a complete binary tree, as order keys in breadth-first order:
 * the nodes that a warp reads together are then neighbours, and so in different banks. By spacing
 * it is all the edges, unless `shared_levels` is 0. */
typedef struct {
    int32_t at_bytes, levels, shared_levels;
} gr_staged;

/* A block's table has an entry for each cell of each of its outputs, in some copies that are dealt
 * to the ranks. If that would not fit or not pay, the table is a cache: see table.cuh. */
typedef struct {
    int32_t at_bytes;
    uint32_t n_entries;
    uint32_t output_pitch, cell_pitch, copy_pitch, n_copies;
    int32_t is_cache;
    int32_t tags_at_bytes, hash_shift, log2_outputs;
    int32_t window; /* The tiles after which a cache is emptied. */
    /* For deposit_hot: the outputs that a warp's lanes take in turn, and the votes needed. */
    int32_t log2_columns, hot_votes;
} gr_block_table;

typedef struct {
    gr_histogram histogram;
    gr_staged staged[GR_MAX_RULERS];
    gr_block_table table;
} gr_counting;

typedef struct {
    gr_bisection search;
    gr_staged staged;
    int32_t dtype;
} gr_bisecting;

#endif
