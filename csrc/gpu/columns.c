#include "gpu/patterns.h"
#include "gpu/tuning.h"

static int64_t block_slots(void) { return GR_THREAD_COLUMNS << gr_tuning.log2_threads; }

static int tile_rows(const gr_variant *variant)
{
    return GR_TILE_BYTES / (GR_THREAD_COLUMNS * variant->element_bytes);
}

/* Whether a vector may run from the end of one row into the next. */
static bool rows_join(const gr_plan *plan)
{
    const gr_axis *across = &plan->kept[0];
    return across->extent * GR_THREAD_COLUMNS <= block_slots() &&
           plan->reduced[0].stride_bytes[0] == across->extent * across->stride_bytes[0];
}

bool gr_suits_columns(const gr_plan *plan, const gr_variant *variant)
{
    if (!gr_tuning.columns || !variant->columns || plan->n_reduced != 1 ||
        plan->n_reduced_elements < tile_rows(variant) ||
        plan->kept[0].stride_bytes[0] != variant->element_bytes)
        return false;
    const int64_t width = plan->kept[0].extent;
    int64_t offsets = plan->address[0];
    for (int d = 1; d < plan->n_kept; d++) offsets |= plan->kept[d].stride_bytes[0];
    if (width % GR_THREAD_COLUMNS == 0)
        offsets |= plan->reduced[0].stride_bytes[0];
    else if (!rows_join(plan) || width * plan->n_reduced_elements < block_slots() * 4)
        return false; /* A block would have one set of these columns, and little to do. */
    return offsets % ((int64_t)GR_THREAD_COLUMNS * variant->element_bytes) == 0;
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
    if (width % GR_THREAD_COLUMNS == 0) {
        shape =
            gr_shape_for_columns(width, gr_useful_ranks(queue, tiles, n_vectors), block_slots());
        shape.outputs = gr_min(shape.outputs, plan->n_kept_elements);
    }
    const gr_grid grid = {
        .threads = (int)(shape.outputs * shape.ranks / GR_THREAD_COLUMNS),
        .shared_bytes = gr_seat_block(launch, shape, false, 0),
    };
    launch->walk.n_rows = length / shape.ranks;
    launch->walk.n_tiles = gr_ceil_div(tiles, shape.ranks);
    return gr_launch_split(queue, variant->columns, grid, gr_columns_share_lines(plan, shape), &b,
                           err);
}
