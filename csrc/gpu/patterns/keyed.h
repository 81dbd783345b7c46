/* What the host's halves of the keyed patterns share. The kernels are in
 * cuda/kernels/boundaries.cu, cuda/patterns/segments/ and cuda/patterns/groups.cuh. */
#ifndef GR_GPU_KEYED_H
#define GR_GPU_KEYED_H

#include "gpu/abi/keyed_launch.h"
#include "gpu/patterns/blocks.h"
#include "gpu/patterns/parameter.h"

/* --- keyed.c --- */

typedef struct {
    gr_kernel *kernel; /* For a named variant, the first of its row's. */
    bool is_named;
    int value_bytes;
    int slot_bytes; /* Shared memory for each thread. */
} gr_keyed_variant;

typedef struct {
    int dtype, reducer;
    bool counted;
    gr_kernel kernels[3]; /* The pattern's own, then any that serve it. */
} gr_keyed_named;

#define GR_KEYED_KERNEL(module_name, stem, dtype, reducer, counted)                                \
    {                                                                                              \
        .module = "named_" module_name, .name = stem "_" #dtype "_" #reducer "_" #counted          \
    }

/* One pattern's kernels. Its interpreters run from values of `4 << first_part` bytes up to 16. */
typedef struct {
    gr_keyed_named *named;
    size_t n_named;
    gr_kernel *interpreters;
    int first_part;
} gr_keyed_kernels;

gr_keyed_variant gr_choose_keyed_variant(const gr_plan *plan, const gr_keyed_kernels *kernels);

/* The rows of a thread's tile. */
GR_INLINE int gr_tile_rows(const gr_keyed_variant *variant)
{
    return GR_TILE_BYTES / variant->value_bytes;
}

/* Fills the part of a parameter that follows a keyed kernel's own. */
int gr_builder_start_keyed(gr_builder *b, const gr_plan *plan, const gr_keyed_variant *variant,
                           gr_error *err);

/* Strips that suit the plan's strides, for `threads` threads that work on a tile together. */
gr_strips gr_choose_strips(const gr_plan *plan, const gr_keyed_variant *variant, int threads);

/* Sets `grid->threads`, at least a warp, and `grid->shared_bytes` for threads of `bytes` each. */
int gr_fit_warps(const gr_gpu_limits *limits, int64_t log2_most, int bytes, gr_grid *grid,
                 gr_error *err);

/* Where operand `k` of a plan of rows lies, or 0 unless it is a dense array. */
int64_t gr_dense_operand(const gr_plan *rows, int k);

/* Runs a plan of rows for `count` of them from `first`, and stores their values from `to` on. */
int gr_store_rows(const gr_queue *queue, const gr_plan *rows, int64_t first, int64_t count,
                  int64_t to, gr_error *err);

/* Waits for the report at `address`. */
int gr_read_report(const gr_queue *queue, int64_t address, gr_report *report, gr_findings *findings,
                   gr_error *err);

GR_INLINE void *gr_device_pointer(int64_t address)
{
    return (void *)(intptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
}

#endif
