/* The part of a geometry that fixes the bits of a fold that rounds. A tuple's pass is laid out in
 * the order that its results would have alone: see core/passes.h. */
#ifndef GR_GPU_ORDER_H
#define GR_GPU_ORDER_H

#include "gpu/patterns/geometry.h"

/* It is compared as bytes, so it has no padding. */
struct gr_gpu_order {
    int32_t pattern, is_named, lean, element_bytes;
    /* The lines and columns patterns. */
    int32_t block_outputs, ranks, splits, spacing, team_mask, period;
    /* The short pattern. */
    int32_t stage_outputs, threads, step, tiled_length, folds_apart, skips_nan;
    /* If rows are peeled, what decides by how much: the low bits of the lead array's address and
     * strides. */
    uint8_t peel_shift, peel_mask, lead_bits[GR_MAX_DIMS + 6];
};

void gr_order_of(const gr_plan *plan, const gr_geometry *g, gr_gpu_order *order);

/* The variant among those built ahead of time that could keep the order. */
bool gr_variant_in_order(const gr_plan *plan, const gr_gpu_order *order, gr_variant *variant);

/* Lays out a geometry whose variant is set, in the order of a plan with the same axes. Returns
 * whether that could be done. */
bool gr_lay_out_in_order(const gr_gpu_limits *limits, const gr_plan *plan,
                         const gr_gpu_order *order, gr_geometry *g);

#endif
