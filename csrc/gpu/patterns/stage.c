#include "gpu/patterns/stage.h"

#include "gpu/abi/bundles.h"
#include "gpu/patterns/blocks.h"
#include "gpu/tuning.h"

int gr_assign_planes(const gr_program *program, uint8_t *planes)
{
    int count = 0;
    for (int i = 0; i < program->n_instructions; i++) {
        if (program->code[i].opcode != GR_FOLD) continue;
        if (program->code[i - 1].opcode != GR_FOLD) count++;
        planes[program->code[i].a] = (uint8_t)(count - 1);
    }
    return count;
}

bool gr_folds_apart(const gr_program *program, int value_bytes, bool is_generated)
{
    for (int r = 0; r < program->n_results; r++) {
        const gr_fold fold = program->folds[program->results[r].first];
        if (program->results[r].second != GR_NO_FOLD ||
            !gr_goes_apart(fold.reducer, fold.dtype, value_bytes, is_generated))
            return false;
    }
    return !program->has_mask;
}

static int slot_bytes(const gr_plan *plan, const gr_variant *variant)
{
    return gr_slots_when_fused(plan->program, variant->element_bytes) * GR_TILE_BYTES;
}

static int thread_bytes(const gr_plan *plan, const gr_variant *variant)
{
    return slot_bytes(plan, variant) + plan->program->state_words * 8;
}

bool gr_stage_fits_a_warp(const gr_gpu_limits *limits, const gr_plan *plan,
                          const gr_variant *variant)
{
    /* Masks take a byte for each value, and so up to a quarter as much again. */
    return gr_tuning.stage_bytes * 5 / 4 + (int64_t)GR_WARP * thread_bytes(plan, variant) <=
           limits->shared_bytes_per_block;
}

/* For outputs whose elements are neighbours in the stage. */
static void choose_tiles(gr_stage *stage, const gr_plan *plan, const gr_block_axes *x,
                         int element_bytes, bool is_aligned)
{
    const int length = (int)plan->n_reduced_elements;
    int64_t gaps =
        128; /* Its low zeros will be an alignment that the starts of all outputs keep. */
    for (int d = 0; d < x->n_outputs; d++)
        gaps |= x->outputs[d].stride_bytes[gr_plan_index(plan)] * element_bytes;
    stage->in_packs = is_aligned && gaps % GR_PACK_BYTES == 0;
    const int loose = length % GR_STAGE_TILE(element_bytes);
    if (gaps % 32 == 0 && loose == 0) { /* Neighbouring outputs would start in the same banks. */
        const int64_t gap = x->outputs[0].stride_bytes[gr_plan_index(plan)] * element_bytes;
        stage->swizzle_shift = (int32_t)gr_max(3, __builtin_ctzll((uint64_t)gap) - 4);
        stage->swizzle_mask = GR_SWIZZLE_BITS;
    }
    /* Loose elements cost a masked tile, which only long outputs repay. */
    const bool is_long = length >= gr_tuning.tiled_elements;
    if (stage->swizzle_mask || (stage->in_packs && (loose == 0 || is_long)) ||
        (element_bytes < 4 && is_long))
        stage->tiled_length = length - loose;
}

/* Sets how the outputs lie in the stage, whose first element is `is_aligned` in every block. */
static void add_outputs(gr_builder *b, const gr_plan *plan, const gr_block_axes *x,
                        int element_bytes, bool is_aligned, int threads)
{
    gr_stage *stage = &b->parameter.launch.stage;
    const int length = (int)plan->n_reduced_elements;
    stage->outputs = gr_builder_add_axes(b, x->outputs, x->n_outputs);
    stage->n_outputs = (int32_t)gr_axes_elements(x->outputs, x->n_outputs);
    stage->step = (int32_t)x->step;
    const int64_t useful_team = gr_min(length / gr_tuning.team_elements, GR_WARP);
    stage->log2_fold_team = gr_floor_log2(gr_min(threads / stage->n_outputs, useful_team));
    if (x->step == 1) choose_tiles(stage, plan, x, element_bytes, is_aligned);
    stage->is_tiny =
        x->n_outputs == 1 && stage->log2_fold_team == 0 && stage->tiled_length == 0 && length > 1;
}

static unsigned tiny_tiles(const gr_launch *launch)
{
    const int first = gr_first_tiny_tile((int)launch->length);
    const int64_t rest = launch->length - first;
    return (first ? GR_TINY_TILE(first) : 0) | (rest >= 8 ? GR_TINY_TILE(8) : 0) |
           (rest > 0 ? GR_TINY_TILE(4) : 0);
}

static unsigned shared_tiles(const gr_launch *launch)
{
    const gr_stage *stage = &launch->stage;
    const int64_t loose = launch->length - stage->tiled_length;
    const int64_t team = INT64_C(1) << stage->log2_fold_team;
    return (stage->tiled_length ? GR_NEIGHBOURS : 0) | (loose > 7 * team ? GR_EIGHTS : 0) |
           (loose % (8 * team) ? GR_UP_TO_FOURS : 0);
}

unsigned gr_tiles_of_stage(const gr_launch *launch)
{
    /* Folds that go apart are each asked whether they are tiny. */
    const int together = launch->stage.folds_apart ? 1 : launch->n_folds;
    unsigned tiles = 0;
    for (int j = 0; j < launch->n_folds; j += together)
        tiles |= gr_folds_tiny(&launch->stage, launch->folds + j, together) ? tiny_tiles(launch)
                                                                            : shared_tiles(launch);
    return tiles;
}

static void find_extent(const gr_plan *plan, int bytes, gr_stage *stage)
{
    stage->data_start = plan->address[0];
    stage->data_end = plan->address[0] + bytes;
    for (int d = 0; d <= plan->n_kept; d++) {
        const gr_axis *axis = d < plan->n_kept ? &plan->kept[d] : &plan->reduced[0];
        const int64_t reach = (axis->extent - 1) * axis->stride_bytes[0];
        stage->data_start += gr_min(reach, 0);
        stage->data_end += gr_max(reach, 0);
    }
}

gr_grid gr_stage_by_copy(gr_builder *b, const gr_plan *plan, int bytes, gr_block_axes *x,
                         bool is_aligned)
{
    if (x->axes[0].stride_bytes[0] != bytes) { /* A remainder of one column: rows of one element. */
        gr_axis_copy(&x->axes[1], &x->axes[0], plan->n_arrays);
        x->axes[0].extent = 1;
        x->n_axes = 2;
    }
    gr_builder_add_rows(b, x->axes, x->n_axes);
    const int64_t length = x->axes[0].extent;
    const int64_t rows = b->parameter.launch.walk.n_rows;
    /* A row lies as far past a 16-byte boundary as it does in memory, in packs of its own. */
    int64_t padding = 0;
    if (rows > 1) {
        const int64_t stride = x->axes[1].stride_bytes[0];
        const bool shares_packs = !is_aligned || stride % GR_PACK_BYTES != 0;
        padding = ((stride - length * bytes) & (GR_PACK_BYTES - 1)) + shares_packs * GR_PACK_BYTES;
        padding /= bytes;
    }
    /* Steps that cross rows of the stage now cross their padding too. */
    x->step += x->step / length * padding;
    for (int d = 0; d < x->n_outputs; d++) {
        int64_t *gap = &x->outputs[d].stride_bytes[gr_plan_index(plan)];
        *gap += *gap / length * padding;
    }
    const int threads = 1 << gr_tuning.log2_short_threads;
    add_outputs(b, plan, x, bytes, is_aligned, threads);

    gr_stage *stage = &b->parameter.launch.stage;
    find_extent(plan, bytes, stage);
    stage->usual_results = gr_is_usual_result(plan->program, 0, plan->program->folds[0].dtype);
    stage->row_pitch_bytes = (int32_t)((length + padding) * bytes);
    /* A warp should read one long run if it can, since the ends of each are fetched twice. */
    const int row_packs = (int)gr_ceil_div(length * bytes, GR_PACK_BYTES);
    stage->log2_copy_team = gr_floor_log2(gr_max(threads / rows, gr_min(row_packs, GR_WARP)));
    /* There is a pack to spare at each end, and the swizzle moves packs within 128 bytes. */
    const int64_t plane_bytes = rows * stage->row_pitch_bytes + 2 * (int64_t)GR_PACK_BYTES;
    return (gr_grid){.threads = threads, .shared_bytes = (int)gr_round_up(plane_bytes, 128)};
}

static bool fits_int32(int64_t n) { return n >= INT32_MIN && n <= INT32_MAX; }

static gr_stage_loads add_loads(gr_builder *b, const gr_plan *plan, const gr_block_axes *x)
{
    gr_stage_loads added = {.n_elements = (int32_t)gr_axes_elements(x->axes, x->n_axes)};
    int64_t steps[GR_MAX_OPERANDS][1 + GR_STAGE_WRAPS] = {{0}};
    const int n_operands = plan->program->n_operands;
    for (int k = 0; k < n_operands; k++) steps[k][0] = x->axes[0].stride_bytes[k];
    for (int d = 0; d + 1 < x->n_axes; d++) {
        added.multipliers[d] =
            (uint32_t)gr_ceil_div(INT64_C(1) << 32, gr_axes_elements(x->axes, d + 1));
        for (int k = 0; k < n_operands; k++) steps[k][1 + d] = gr_wrap_of(&x->axes[d], k);
    }
    for (int k = 0; k < n_operands; k++)
        if (fits_int32(steps[k][0]) && fits_int32(steps[k][1]) && steps[k][2] == 0)
            added.near |= 1U << k;
    added.steps_at = gr_builder_add_bytes(b, steps, (size_t)n_operands * sizeof steps[0]);
    return added;
}

int64_t gr_stage_period(const gr_stage_loads *loads)
{
    return gr_ceil_div(INT64_C(1) << 32, loads->multipliers[0]);
}

gr_grid gr_stage_by_map(const gr_gpu_limits *limits, gr_builder *b, const gr_plan *plan,
                        const gr_variant *variant, const gr_block_axes *x, int threads)
{
    gr_launch *launch = &b->parameter.launch;
    gr_stage *stage = &launch->stage;
    const int value_bytes = variant->element_bytes;
    stage->loads = add_loads(b, plan, x);
    stage->folds_apart = gr_folds_apart(plan->program, value_bytes, false);
    for (int r = 0; r < plan->program->n_results; r++)
        stage->usual_results |=
            (uint32_t)gr_is_usual_result(plan->program, r, gr_widest_float(value_bytes)) << r;
    launch->code = gr_builder_add_code(b, plan->program, value_bytes);

    const int n_planes = gr_assign_planes(plan->program, stage->planes);
    stage->plane_bytes =
        (int32_t)gr_round_up((int64_t)stage->loads.n_elements * value_bytes, GR_WARP_TILE_BYTES);
    stage->mask_plane_bytes = plan->program->has_mask ? stage->plane_bytes / value_bytes : 0;
    const int all_planes_bytes = n_planes * (stage->plane_bytes + stage->mask_plane_bytes);
    if (threads == 0)
        threads = gr_fit_threads(limits, gr_tuning.log2_short_threads, thread_bytes(plan, variant),
                                 all_planes_bytes);
    gr_grid grid = {.threads = threads};
    add_outputs(b, plan, x, value_bytes, true, grid.threads);
    stage->values_at_bytes = grid.threads * slot_bytes(plan, variant);
    stage->masks_at_bytes = stage->values_at_bytes + n_planes * stage->plane_bytes;
    grid.shared_bytes = gr_seat_block(launch, (gr_block_shape){1, grid.threads}, true,
                                      stage->values_at_bytes + all_planes_bytes);
    return grid;
}
