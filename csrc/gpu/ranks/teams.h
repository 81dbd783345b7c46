/* What the launches of selection have in common: see gpu/abi/ranks.h. */
#ifndef GR_GPU_TEAMS_H
#define GR_GPU_TEAMS_H

#include "gpu/patterns/keyed.h"
#include "gpu/ranks/selection.h"
#include "gpu/tuning.h"

/* Initialises a kernel for each width of key. */
#define GR_KEY_KERNELS(module_name, stem)                                                          \
    {                                                                                              \
        {.module = (module_name), .name = stem "_32"},                                             \
        {                                                                                          \
            .module = (module_name), .name = stem "_64"                                            \
        }                                                                                          \
    }

/* The width at which a team's lanes, with `lane_keys` each, just hold a slice. */
GR_INLINE int gr_log2_width_to_hold(const gr_slices *slices, int lane_keys)
{
    int log2_width = GR_LOG2_WARP_LANES;
    while ((int64_t)lane_keys * GR_WARP >> log2_width < slices->length) log2_width--;
    return log2_width;
}

/* The width at which a warp's loads are coalesced. A few columns are read one at a time instead,
 * by blocks that share them through the L2 cache. */
GR_INLINE int gr_log2_width_to_stream(const gr_slices *slices)
{
    if (!gr_slices_are_columns(slices) || slices->count < gr_tuning.least_columns) return 0;
    int log2_width = 0;
    while (log2_width < gr_tuning.log2_columns && 1 << log2_width < slices->count) log2_width++;
    return log2_width;
}

GR_INLINE int64_t gr_slice_groups(const gr_slices *slices, int log2_width)
{
    return gr_ceil_div(slices->count, 1 << log2_width);
}

GR_INLINE gr_grid gr_grid_of_warps(int64_t n_warps, int threads)
{
    return (gr_grid){gr_ceil_div(n_warps, threads / GR_WARP), threads, 0};
}

#endif
