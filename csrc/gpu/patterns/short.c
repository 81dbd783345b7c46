/* The short pattern: when it pays, and which outputs each block takes. */
#include "gpu/patterns/order.h"
#include "gpu/patterns/stage.h"
#include "gpu/tuning.h"

/* How many outputs' elements fit in a block's stage. */
static int64_t stage_outputs(const gr_plan *plan, const gr_variant *variant)
{
    uint8_t planes[GR_MAX_FOLDS];
    const int n_planes = variant->named ? 1 : gr_assign_planes(plan->program, planes);
    /* Small stages measure faster, so long as every thread has as many outputs as the next. */
    const int64_t round_bytes = (plan->n_reduced_elements * variant->element_bytes * n_planes)
                                << gr_tuning.log2_short_threads;
    const int64_t wanted = gr_round_up(gr_tuning.small_stage_bytes, round_bytes);
    /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): a program that folds has a plane. */
    int64_t bytes = gr_min(wanted, gr_tuning.stage_bytes) / n_planes;
    if (!variant->named) bytes -= bytes % GR_WARP_TILE_BYTES;
    return bytes / variant->element_bytes / plan->n_reduced_elements;
}

/* A block's share: all of the kept axes before `cut`, and `chunk` steps along that one. Blocks
 * take `n_chunks` such chunks, from step `first`, for each place on the axes after it. */
typedef struct {
    int cut;
    int64_t first, chunk, n_chunks;
} share;

static share largest_share(const gr_plan *plan, const gr_variant *variant, int64_t n_outputs)
{
    share s = {.chunk = n_outputs};
    for (; s.cut + 1 < plan->n_kept && plan->kept[s.cut].extent <= s.chunk; s.cut++)
        s.chunk /= plan->kept[s.cut].extent;
    /* Whole packs, so that every block finds its data aligned as the first does. */
    if (s.chunk >= 4 * variant->pack_elements) s.chunk -= s.chunk % variant->pack_elements;
    /* Down columns, whole tiles: a warp that stays in one row has the least to work out. */
    const int64_t warp_tile = GR_WARP_TILE_BYTES / variant->element_bytes;
    if (!variant->named && s.cut == 0 && s.chunk >= warp_tile && !gr_plan_reduces_inner(plan))
        s.chunk -= s.chunk % warp_tile;
    s.chunk = gr_min(s.chunk, plan->kept[s.cut].extent);
    s.n_chunks = plan->kept[s.cut].extent / s.chunk;
    return s;
}

static void describe_block(const gr_plan *plan, share s, gr_block_axes *x)
{
    const int index = gr_plan_index(plan);
    x->n_outputs = s.cut + 1;
    for (int d = 0; d <= s.cut; d++) gr_axis_copy(&x->outputs[d], &plan->kept[d], plan->n_arrays);
    x->outputs[s.cut].extent = s.chunk;
    /* The reduced axis goes among the kept ones, where it lies in the lead array. */
    int place = 0;
    while (place <= s.cut && !gr_axis_lies_inside(plan, &plan->reduced[0], &x->outputs[place]))
        place++;
    int64_t elements = 1;
    for (int d = 0; d <= x->n_outputs; d++) {
        gr_axis *output = &x->outputs[d - (d > place)];
        gr_axis_copy(&x->axes[d], d == place ? &plan->reduced[0] : output, plan->n_arrays);
        for (int k = plan->program->n_operands; k <= index; k++) x->axes[d].stride_bytes[k] = 0;
        if (d == place)
            x->step = elements;
        else
            output->stride_bytes[index] = elements;
        elements *= x->axes[d].extent;
    }
    x->n_axes = gr_axes_merge(x->axes, x->n_outputs + 1, plan->n_arrays);
}

/* The bitwise or of an array's address and some of its strides. */
static int64_t offset_bits(int64_t address, const gr_axis *axes, int count, int k)
{
    for (int d = 0; d < count; d++) address |= axes[d].stride_bytes[k];
    return address;
}

/* A named variant copies dense rows, and padding very short ones would swell the stage. */
static bool can_copy(const gr_plan *plan, int bytes, const gr_block_axes *x)
{
    const int64_t offsets = offset_bits(plan->address[0], plan->kept, plan->n_kept, 0);
    return x->axes[0].stride_bytes[0] == bytes &&
           offset_bits(offsets, plan->reduced, 1, 0) % bytes == 0 &&
           (x->n_axes == 1 || (x->n_axes == 2 && x->axes[0].extent * bytes >= GR_TILE_BYTES));
}

int64_t gr_longest_short(const gr_plan *plan, const gr_variant *variant)
{
    const int bytes = variant->element_bytes;
    const bool is_narrow = bytes < 4;
    const bool is_quick = !variant->named && gr_folds_apart(plan->program, bytes, false);
    if (!gr_plan_reduces_inner(plan)) {
        const int64_t length = plan->n_reduced_elements;
        const int64_t tile = (int64_t)variant->pack_elements * variant->tile_packs;
        const bool wastes_tiles = variant->named && length * 4 < gr_round_up(length, tile) * 3;
        return is_narrow || is_quick || wastes_tiles ? gr_tuning.long_column
                                                     : gr_tuning.short_column;
    }
    /* In the lines pattern, the ragged ends of a row are loaded an element at a time. */
    const int lead = plan->lead;
    if (offset_bits(plan->address[lead], plan->kept, plan->n_kept, lead) % GR_PACK_BYTES == 0)
        return (is_quick ? gr_tuning.program_row_bytes : gr_tuning.short_row_bytes) / bytes;
    if (is_quick) return gr_tuning.ragged_program_row_bytes / plan->program->n_results / bytes;
    return (is_narrow ? gr_tuning.ragged_narrow_row_bytes : gr_tuning.ragged_row_bytes) / bytes;
}

bool gr_can_stage(const gr_gpu_limits *limits, const gr_plan *plan, const gr_variant *variant,
                  int64_t n_outputs)
{
    if (n_outputs == 0) return false;
    gr_block_axes x;
    describe_block(plan, largest_share(plan, variant, n_outputs), &x);
    if (variant->named) return can_copy(plan, variant->element_bytes, &x);
    return x.n_axes <= 1 + GR_STAGE_WRAPS && gr_stage_fits_a_warp(limits, plan, variant);
}

bool gr_suits_short(const gr_gpu_limits *limits, const gr_plan *plan, const gr_variant *variant)
{
    const int64_t length = plan->n_reduced_elements;
    return variant->n_patterns > GR_PATTERN_SHORT && plan->n_reduced == 1 && length > 0 &&
           length <= gr_longest_short(plan, variant) &&
           plan->n_kept_elements >= gr_tuning.short_outputs &&
           gr_can_stage(limits, plan, variant, stage_outputs(plan, variant));
}

static void lay_out_share(const gr_gpu_limits *limits, const gr_plan *plan, share s, int threads,
                          gr_geometry *g)
{
    gr_axis blocks[GR_MAX_DIMS];
    gr_axis_copy(&blocks[0], &plan->kept[s.cut], plan->n_arrays);
    for (int d = s.cut + 1; d < plan->n_kept; d++)
        gr_axis_copy(&blocks[d - s.cut], &plan->kept[d], plan->n_arrays);
    blocks[0].extent = s.n_chunks;
    int64_t addresses[GR_MAX_ARRAYS] = {0};
    for (int k = 0; k < plan->n_arrays; k++) {
        addresses[k] = plan->address[k] + s.first * blocks[0].stride_bytes[k];
        blocks[0].stride_bytes[k] *= s.chunk;
    }
    const int n_block_axes = gr_axes_merge(blocks, plan->n_kept - s.cut, plan->n_arrays);
    const bool is_aligned = offset_bits(addresses[0], blocks, n_block_axes, 0) % GR_PACK_BYTES == 0;

    gr_block_axes x;
    describe_block(plan, s, &x);
    gr_builder_start(&g->builder, plan, addresses, blocks, n_block_axes);
    if (g->variant.named)
        g->grid = gr_stage_by_copy(&g->builder, plan, g->variant.element_bytes, &x, is_aligned);
    else
        g->grid = gr_stage_by_map(limits, &g->builder, plan, &g->variant, &x, threads);
    g->grid.blocks = gr_axes_elements(blocks, n_block_axes);
}

void gr_lay_out_short(const gr_gpu_limits *limits, const gr_plan *plan, gr_geometry *g)
{
    g->stage_outputs = g->order ? g->order->stage_outputs : stage_outputs(plan, &g->variant);
    const share s = largest_share(plan, &g->variant, g->stage_outputs);
    lay_out_share(limits, plan, s, g->order ? g->order->threads : 0, g);
    /* A launch of its own for the remainder spares every block a bounds check. */
    g->has_remainder = s.n_chunks * s.chunk < plan->kept[s.cut].extent;
}

void gr_lay_out_short_remainder(const gr_gpu_limits *limits, const gr_plan *plan, gr_geometry *g)
{
    const share s = largest_share(plan, &g->variant, g->stage_outputs);
    const int64_t done = s.n_chunks * s.chunk;
    const share rest = {s.cut, done, plan->kept[s.cut].extent - done, 1};
    /* The threads decide the order of folding, so they must not follow what else a tuple holds. */
    lay_out_share(limits, plan, rest, g->grid.threads, g);
    if (g->variant.is_bundle) gr_builder_go_by_places(&g->builder, plan->program);
    g->has_remainder = false;
}
