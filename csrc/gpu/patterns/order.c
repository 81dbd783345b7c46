#include "gpu/patterns/order.h"

#include "gpu/patterns/blocks.h"

static void find_peels(const gr_plan *plan, const gr_walk *walk, gr_gpu_order *order)
{
    if (!walk->peel_mask) return;
    order->peel_shift = (uint8_t)walk->peel_shift;
    order->peel_mask = (uint8_t)walk->peel_mask;
    uint8_t *bits = order->lead_bits;
    *bits++ = plan->address[plan->lead] & 63;
    for (int d = 0; d < plan->n_kept; d++) *bits++ = plan->kept[d].stride_bytes[plan->lead] & 63;
    for (int d = 0; d < plan->n_reduced; d++)
        *bits++ = plan->reduced[d].stride_bytes[plan->lead] & 63;
}

void gr_order_of(const gr_plan *plan, const gr_geometry *g, gr_gpu_order *order)
{
    const gr_launch *launch = &g->builder.parameter.launch;
    *order = (gr_gpu_order){
        .pattern = (int32_t)g->pattern,
        .is_named = g->variant.named != NULL,
        .lean = g->variant.lean,
        .element_bytes = g->variant.element_bytes,
    };
    if (g->pattern == GR_PATTERN_SHORT) {
        order->stage_outputs = (int32_t)g->stage_outputs;
        order->threads = g->grid.threads;
        order->step = launch->stage.step;
        order->tiled_length = launch->stage.tiled_length;
        order->folds_apart = launch->stage.folds_apart;
        /* In a copied stage, one such fold keeps all from tiny tiles: see gr_folds_tiny. */
        for (int j = 0; order->is_named && j < launch->n_folds; j++)
            order->skips_nan |= launch->folds[j].skips_nan;
        return;
    }
    order->block_outputs = launch->block_outputs;
    order->ranks = launch->ranks;
    order->splits = (int32_t)launch->splits;
    order->spacing = launch->walk.spacing;
    order->team_mask = launch->walk.team_mask;
    order->period = (int32_t)launch->walk.period.value;
    find_peels(plan, &launch->walk, order);
}

bool gr_variant_in_order(const gr_plan *plan, const gr_gpu_order *order, gr_variant *variant)
{
    const gr_program *program = plan->program;
    if (order->is_named) {
        variant->named = NULL;
        gr_prefer_named(plan, variant);
        return variant->named && order->pattern < variant->n_patterns;
    }
    const int part = gr_floor_log2(order->element_bytes / 4);
    *variant = gr_variant_of_part(program, part);
    if (!order->lean) return gr_program_part(program) <= part;
    gr_prefer_lean(plan, variant);
    return variant->lean == order->lean;
}

bool gr_lay_out_in_order(const gr_gpu_limits *limits, const gr_plan *plan,
                         const gr_gpu_order *order, gr_geometry *g)
{
    g->pattern = (gr_pattern)order->pattern;
    g->order = order;
    if (g->pattern == GR_PATTERN_SHORT &&
        !gr_can_stage(limits, plan, &g->variant, order->stage_outputs))
        return false;
    gr_lay_out(limits, plan, g);
    const gr_launch *launch = &g->builder.parameter.launch;
    gr_gpu_order kept;
    gr_order_of(plan, g, &kept);
    return memcmp(&kept, order, sizeof kept) == 0 && g->builder.used <= GR_LONG_WORDS &&
           g->grid.shared_bytes <= limits->shared_bytes_per_block && g->grid.blocks <= INT32_MAX &&
           (launch->splits == 1 || launch->splits <= gr_most_splits(launch));
}
