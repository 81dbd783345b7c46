/* The geometry of the lines pattern, and of the store pattern, which walks its elements alike. */
#include "gpu/patterns/blocks.h"
#include "gpu/patterns/order.h"
#include "gpu/tuning.h"

enum {
    LINE_RANKS = 128 / GR_PACK_BYTES, /* So many read a whole cache line between them. */
    PADDED_WORD_BYTES = 12,           /* An odd pitch adds up to half again to a block's states. */
};

bool gr_is_abreast(const gr_plan *plan, int k)
{
    return plan->kept[0].stride_bytes[k] && plan->reduced[0].stride_bytes[k];
}

int gr_outputs_abreast(const gr_plan *plan)
{
    if (gr_plan_reduces_inner(plan) || plan->n_reduced != 1) return 1;
    int64_t counts = plan->kept[0].extent; /* Its lowest bit will be the answer. */
    for (int k = 0; k < plan->program->n_operands; k++) {
        const int bytes = gr_itemsize(plan->program->operands[k].dtype);
        if (plan->program->operands[k].is_counter) return 1;
        if (!gr_is_abreast(plan, k)) continue;
        if (plan->kept[0].stride_bytes[k] != bytes || bytes >= gr_tuning.abreast_bytes) return 1;
        int64_t offsets = plan->address[k] | plan->reduced[0].stride_bytes[k];
        for (int d = 1; d < plan->n_kept; d++) offsets |= plan->kept[d].stride_bytes[k];
        counts |= (offsets | gr_tuning.abreast_bytes) / bytes;
    }
    return gr_is_abreast(plan, plan->lead) ? (int)(counts & -counts) : 1;
}

static gr_block_shape shape_for_rows(int64_t packs, int64_t useful_ranks, int64_t threads)
{
    const int64_t wanted = gr_max(useful_ranks, gr_min(packs / 2, LINE_RANKS));
    const int64_t ranks = gr_power_of_two_within(gr_min(wanted, threads));
    return (gr_block_shape){threads / ranks, ranks};
}

static gr_block_shape choose_shape(const gr_gpu_limits *limits, const gr_plan *plan,
                                   const gr_variant *variant, int64_t tiles, int abreast)
{
    const bool along_rows = gr_plan_reduces_inner(plan);
    int64_t log2_threads = gr_tuning.log2_threads;
    if (variant->buffered && along_rows && plan->n_kept_elements > 1)
        log2_threads = gr_min(log2_threads, gr_tuning.log2_buffered_threads);
    const int thread_bytes = variant->slot_bytes + plan->program->state_words * PADDED_WORD_BYTES;
    const int threads = gr_fit_threads(limits, log2_threads, thread_bytes, 0);
    int64_t useful_ranks = gr_useful_ranks(limits, tiles, plan->n_kept_elements);
    /* A rank's run of narrow columns is as many bytes as one of words. */
    if (abreast > 1 && plan->kept[0].extent > threads)
        useful_ranks = gr_min(useful_ranks, gr_ceil_div(gr_tuning.column_ranks, abreast));
    gr_block_shape shape = along_rows
                               ? shape_for_rows(tiles * variant->tile_packs, useful_ranks, threads)
                               : gr_shape_for_columns(plan->kept[0].extent, useful_ranks, threads);
    shape.outputs = gr_min(shape.outputs, plan->n_kept_elements);
    return shape;
}

void gr_lay_out_lines(const gr_gpu_limits *limits, const gr_plan *plan, gr_geometry *g)
{
    const gr_variant *variant = &g->variant;
    gr_builder *b = &g->builder;
    gr_launch *launch = &b->parameter.launch;
    gr_builder_start(b, plan, plan->address, plan->kept, plan->n_kept);
    const int64_t tiles = gr_builder_add_walk(b, plan, variant, plan->reduced, plan->n_reduced);
    if (!variant->named)
        launch->code = gr_builder_add_code(b, plan->program, variant->element_bytes);
    if (variant->lean) gr_builder_add_bundles(b, plan->program, variant->element_bytes);
    launch->code.buffered = variant->buffered;
    launch->code.first_buffer = variant->first_buffer;

    const bool along_rows = gr_plan_reduces_inner(plan);
    /* A generated kernel's blocks are then smaller, so it takes more of them to fill an SM. */
    const int abreast = variant->named ? 1 : gr_outputs_abreast(plan);
    const gr_block_shape shape = g->order
                                     ? (gr_block_shape){g->order->block_outputs, g->order->ranks}
                                     : choose_shape(limits, plan, variant, tiles, abreast);
    g->grid.threads = (int)(shape.outputs * shape.ranks);
    g->grid.shared_bytes =
        gr_seat_block(launch, shape, along_rows, g->grid.threads * variant->slot_bytes);
    launch->merges_by_warps = variant->named && gr_can_merge_by_warps(shape, g->grid.threads);
    gr_share_walk(launch, tiles, shape.ranks, along_rows);
    if (g->order)
        gr_split_in(launch, g->order->splits, &g->grid);
    else
        gr_split_outputs(limits, launch, variant->sm_threads * abreast,
                         !along_rows && gr_columns_share_lines(plan, shape), &g->grid);
}

void gr_lay_out_store(const gr_gpu_limits *limits, const gr_plan *plan, gr_geometry *g)
{
    const gr_variant *variant = &g->variant;
    gr_builder *b = &g->builder;
    gr_launch *launch = &b->parameter.launch;
    /* The roles are swapped: the kept axes are walked, as the elements of one output would be. */
    gr_builder_start(b, plan, plan->address, plan->reduced, 1);
    const int64_t tiles = gr_builder_add_walk(b, plan, variant, plan->kept, plan->n_kept);
    launch->code = gr_builder_add_code(b, plan->program, variant->element_bytes);

    const int threads = gr_fit_threads(limits, gr_tuning.log2_threads, variant->slot_bytes, 0);
    gr_share_walk(launch, tiles, threads, true);
    g->grid = (gr_grid){
        .blocks = gr_min(launch->walk.n_tiles, INT32_MAX),
        .threads = threads,
        .shared_bytes = threads * variant->slot_bytes,
    };
}
