#include "gpu/patterns/patterns.h"
#include "gpu/tuning.h"

static int64_t block_slots(void) { return GR_THREAD_COLUMNS << gr_tuning.log2_threads; }

static int tile_rows(const gr_variant *variant)
{
    return GR_TILE_BYTES / (GR_THREAD_COLUMNS * variant->element_bytes);
}

/* Whether vectors run from the end of one row into the next. */
static bool spans_rows(const gr_plan *plan)
{
    const int64_t width = plan->kept[0].extent;
    /* With few rows, a block would have one set of these columns, and little to do. */
    return width % GR_THREAD_COLUMNS != 0 && width * GR_THREAD_COLUMNS <= block_slots() &&
           plan->reduced[0].stride_bytes[0] == width * plan->kept[0].stride_bytes[0] &&
           width * plan->n_reduced_elements >= block_slots() * 4;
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
    if (!gr_tuning.columns || !variant->columns || plan->n_reduced != 1 ||
        length < tile_rows(variant) || plan->kept[0].stride_bytes[0] != variant->element_bytes)
        return false;
    /* Short columns are better staged, unless they fill their tiles. */
    const bool is_long = length > gr_longest_short(plan, variant);
    if (is_in_vectors(plan, variant)) return is_long || length % tile_rows(variant) == 0;
    return is_long && can_straddle(plan, variant);
}

int gr_run_columns(const gr_queue *queue, const gr_plan *plan, const gr_variant *variant,
                   gr_error *err)
{
    gr_builder b;
    gr_launch *launch = &b.parameter.launch;
    gr_builder_start(&b, plan, plan->address, plan->kept, plan->n_kept);
    gr_builder_add_rows(&b, plan->reduced, 1);

    const int64_t width = plan->kept[0].extent;
    const int64_t length = plan->n_reduced_elements;
    const int64_t tiles = gr_ceil_div(length, tile_rows(variant));
    const int64_t n_vectors = gr_ceil_div(plan->n_kept_elements, GR_THREAD_COLUMNS);
    /* Ranks come in fours so that the rows make whole vectors, or better, whole cache lines. */
    const int64_t fitting = block_slots() / width;
    gr_block_shape shape = {width, fitting - fitting % (fitting >= 192 ? 64 : GR_THREAD_COLUMNS)};
    if (!spans_rows(plan)) {
        shape = gr_shape_for_columns(gr_round_up(width, GR_THREAD_COLUMNS),
                                     gr_useful_ranks(queue, tiles, n_vectors), block_slots());
        shape.outputs = gr_min(shape.outputs, n_vectors * GR_THREAD_COLUMNS);
    }
    const gr_grid grid = {
        .threads = (int)(shape.outputs * shape.ranks / GR_THREAD_COLUMNS),
        .shared_bytes = gr_seat_block(launch, shape, false, 0),
    };
    launch->walk.straddles = !is_in_vectors(plan, variant);
    launch->walk.n_rows = length / shape.ranks;
    launch->walk.n_tiles = gr_ceil_div(tiles, shape.ranks);
    return gr_launch_split(queue, variant->columns, grid, gr_columns_share_lines(plan, shape), &b,
                           err);
}
