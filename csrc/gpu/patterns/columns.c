/* The columns pattern: when it pays, and its geometry. */
#include "gpu/patterns/blocks.h"
#include "gpu/patterns/order.h"
#include "gpu/tuning.h"

static int64_t block_states(void) { return GR_THREAD_COLUMNS << gr_tuning.log2_threads; }

static int tile_rows(const gr_variant *variant)
{
    return GR_TILE_BYTES / (GR_THREAD_COLUMNS * variant->element_bytes);
}

/* Whether vectors run from the end of one row into the next. */
static bool spans_rows(const gr_plan *plan)
{
    const int64_t width = plan->kept[0].extent;
    /* With few rows, a block would have one set of these columns, and little to do. */
    return width % GR_THREAD_COLUMNS != 0 && width * GR_THREAD_COLUMNS <= block_states() &&
           plan->reduced[0].stride_bytes[0] == width * plan->kept[0].stride_bytes[0] &&
           width * plan->n_reduced_elements >= block_states() * 4;
}

static bool is_in_vectors(const gr_plan *plan, const gr_variant *variant)
{
    int64_t offsets = plan->address[0];
    for (int d = 1; d < plan->n_kept; d++) offsets |= plan->kept[d].stride_bytes[0];
    if (!spans_rows(plan))
        offsets |= plan->reduced[0].stride_bytes[0] | plan->kept[0].extent * variant->element_bytes;
    return offsets % ((int64_t)GR_THREAD_COLUMNS * variant->element_bytes) == 0;
}

/* Single bytes are too slow to load, so they are cut from the words around them. The rows before
 * and after must then be far enough away to keep those words inside the array. */
static bool can_straddle(const gr_plan *plan, const gr_variant *variant)
{
    const bool is_whole = plan->kept[0].extent % GR_THREAD_COLUMNS == 0;
    return variant->element_bytes == 1 &&
           (spans_rows(plan) ||
            (gr_abs(plan->reduced[0].stride_bytes[0]) >= 8 && (is_whole || plan->n_kept == 1)));
}

bool gr_suits_columns(const gr_plan *plan, const gr_variant *variant)
{
    const int64_t length = plan->n_reduced_elements;
    if (!gr_tuning.columns || variant->n_patterns <= GR_PATTERN_COLUMNS || plan->n_reduced != 1 ||
        length < tile_rows(variant) || plan->kept[0].stride_bytes[0] != variant->element_bytes)
        return false;
    /* No variance comes here. A mean of words loses a point or two by going where variances do,
     * and can then share their pass in a tuple. */
    if (variant->element_bytes >= 4 && plan->program->results[0].kind == GR_AS_MEAN) return false;
    /* Short columns are better staged, unless they fill their tiles. */
    const bool is_long = length > gr_longest_short(plan, variant);
    if (is_in_vectors(plan, variant)) return is_long || length % tile_rows(variant) == 0;
    return is_long && can_straddle(plan, variant);
}

static gr_block_shape choose_shape(const gr_gpu_limits *limits, const gr_plan *plan, int64_t tiles)
{
    const int64_t width = plan->kept[0].extent;
    if (spans_rows(plan)) {
        /* Ranks come in fours, so that their rows make whole vectors. If there are many, they come
         * in 64s, which make whole cache lines and leave no more than a quarter of them out. */
        const int64_t fitting = block_states() / width;
        const int64_t grain = fitting >= 192 ? 64 : GR_THREAD_COLUMNS;
        return (gr_block_shape){width, fitting - fitting % grain};
    }
    const int64_t n_vectors = gr_ceil_div(plan->n_kept_elements, GR_THREAD_COLUMNS);
    gr_block_shape shape =
        gr_shape_for_columns(gr_round_up(width, GR_THREAD_COLUMNS),
                             gr_useful_ranks(limits, tiles, n_vectors), block_states());
    shape.outputs = gr_min(shape.outputs, n_vectors * GR_THREAD_COLUMNS);
    return shape;
}

void gr_lay_out_columns(const gr_gpu_limits *limits, const gr_plan *plan, gr_geometry *g)
{
    gr_launch *launch = &g->builder.parameter.launch;
    gr_builder_start(&g->builder, plan, plan->address, plan->kept, plan->n_kept);
    gr_builder_add_rows(&g->builder, plan->reduced, 1);

    const int64_t tiles = gr_ceil_div(plan->n_reduced_elements, tile_rows(&g->variant));
    const gr_block_shape shape = choose_shape(limits, plan, tiles);
    g->grid.threads = (int)(shape.outputs * shape.ranks / GR_THREAD_COLUMNS);
    g->grid.shared_bytes = gr_seat_block(launch, shape, false, 0);
    launch->merges_by_warps = gr_can_merge_by_warps(shape, g->grid.threads);
    launch->walk.straddles = !is_in_vectors(plan, &g->variant);
    launch->walk.n_rows = plan->n_reduced_elements / shape.ranks;
    launch->walk.n_tiles = gr_ceil_div(tiles, shape.ranks);
    if (g->order)
        gr_split_in(launch, g->order->splits, &g->grid);
    else
        gr_split_outputs(limits, launch, g->variant.sm_threads, gr_columns_share_lines(plan, shape),
                         &g->grid);
}
