#include "gpu/patterns.h"
#include "gpu/tuning.h"

/* Gives each fold a plane of the stage, and returns how many there are. */
static int assign_planes(const gr_program *program, uint8_t *planes)
{
    int count = 0;
    for (int i = 0; i < program->n_instructions; i++) {
        if (program->code[i].opcode != GR_FOLD) continue;
        count += program->code[i - 1].opcode != GR_FOLD;
        planes[program->code[i].a] = (uint8_t)(count - 1);
    }
    return count;
}

/* How many outputs' elements fit in a block's stage. */
static int64_t stage_outputs(const gr_plan *plan, const gr_variant *variant)
{
    uint8_t planes[GR_MAX_FOLDS];
    const int64_t element_bytes =
        (int64_t)assign_planes(plan->program, planes) * variant->element_bytes;
    return gr_tuning.stage_bytes / element_bytes / plan->n_reduced_elements;
}

bool gr_suits_short(const gr_plan *plan, const gr_variant *variant)
{
    const int64_t longest =
        gr_plan_reduces_inner(plan) ? gr_tuning.short_row : gr_tuning.short_column;
    const int64_t length = plan->n_reduced_elements;
    return variant->short_rows && plan->n_reduced == 1 && length > 0 && length <= longest &&
           plan->n_kept_elements >= gr_tuning.short_outputs &&
           stage_outputs(plan, variant) >= gr_min(gr_tuning.short_outputs, 8);
}

/* A block's share: all of the kept axes before `cut`, and `chunk` steps along that one. Blocks
 * take `n_chunks` such chunks, from step `first`, for each place on the axes after it. */
typedef struct {
    int cut;
    int64_t first, chunk, n_chunks;
} share;

/* The axes that a block walks, with the operands' strides only, so that more of them merge. The
 * index array is given the stride of each in the stage, which is dense in the order walked. */
static int box_axes(const gr_plan *plan, gr_axis *outputs, int n_outputs, gr_axis *box,
                    int32_t *step)
{
    const int index = gr_plan_index(plan);
    int count = 0;
    int64_t elements = 1;
    bool placed = false;
    for (int d = 0; d < n_outputs || !placed;) {
        const bool reduced = !placed && (d == n_outputs ||
                                         gr_axis_lies_inside(plan, &plan->reduced[0], &outputs[d]));
        gr_axis *axis = &box[count++];
        gr_axis_copy(axis, reduced ? &plan->reduced[0] : &outputs[d], plan->n_arrays);
        for (int k = plan->program->n_operands; k <= index; k++) axis->stride_bytes[k] = 0;
        if (reduced)
            *step = (int32_t)elements;
        else
            outputs[d++].stride_bytes[index] = elements;
        placed |= reduced;
        elements *= axis->extent;
    }
    return gr_axes_merge(box, count, plan->n_arrays);
}

/* Places the planes at `at_bytes`, and returns where they end. */
static int place_planes(gr_stage *stage, const gr_plan *plan, const gr_variant *variant,
                        int at_bytes)
{
    const int n_planes = assign_planes(plan->program, stage->planes);
    const int64_t elements = stage->n_outputs * plan->n_reduced_elements;
    /* The swizzle moves elements within 128 bytes. */
    stage->plane_bytes = (int32_t)gr_round_up(elements * variant->element_bytes, 128);
    stage->mask_plane_bytes = plan->program->has_mask ? (int32_t)gr_round_up(elements, 128) : 0;
    stage->values_at_bytes = at_bytes;
    stage->masks_at_bytes = at_bytes + n_planes * stage->plane_bytes;
    const int64_t row_bytes = plan->n_reduced_elements * variant->element_bytes;
    if (stage->step == 1 && row_bytes % 32 == 0) {
        stage->swizzle_shift = (int32_t)gr_max(3, __builtin_ctzll((uint64_t)row_bytes) - 4);
        stage->swizzle_mask = 0x70;
    }
    return stage->masks_at_bytes + n_planes * stage->mask_plane_bytes;
}

static int launch_share(const gr_queue *queue, const gr_plan *plan, const gr_variant *variant,
                        share s, gr_error *err)
{
    /* Three runs of axes: those within a block, those across blocks, and the box. */
    gr_axis outputs[GR_MAX_DIMS + 1], box[GR_MAX_DIMS + 1];
    gr_axis *blocks = outputs + s.cut + 1;
    for (int d = 0; d <= plan->n_kept; d++)
        gr_axis_copy(&outputs[d], &plan->kept[d - (d > s.cut)], plan->n_arrays);
    outputs[s.cut].extent = s.chunk;
    blocks[0].extent = s.n_chunks;
    int64_t addresses[GR_MAX_ARRAYS];
    for (int k = 0; k < plan->n_arrays; k++) {
        addresses[k] = plan->address[k] + s.first * blocks[0].stride_bytes[k];
        blocks[0].stride_bytes[k] *= s.chunk;
    }
    const int n_block_axes = gr_axes_merge(blocks, plan->n_kept - s.cut, plan->n_arrays);

    gr_builder b;
    gr_launch *launch = &b.parameter.launch;
    gr_stage *stage = &launch->stage;
    gr_builder_start(&b, plan, addresses, blocks, n_block_axes);
    const int n_box_axes = box_axes(plan, outputs, s.cut + 1, box, &stage->step);
    const int64_t tiles = gr_builder_add_walk(&b, plan, variant, box, n_box_axes);
    stage->outputs = gr_builder_add_axes(&b, outputs, s.cut + 1);
    stage->n_outputs = (int32_t)gr_axes_elements(outputs, s.cut + 1);
    if (!variant->is_named)
        launch->code = gr_builder_add_code(&b, plan->program, variant->element_bytes);
    if (gr_builder_check(&b, err) < 0) return -1;

    const int thread_bytes = variant->slot_bytes + launch->state_words * 8;
    gr_grid grid = {.blocks = gr_axes_elements(blocks, n_block_axes)};
    grid.threads = gr_fit_threads(queue, gr_tuning.log2_short_threads, thread_bytes,
                                  place_planes(stage, plan, variant, 0));
    const int states_at = place_planes(stage, plan, variant, grid.threads * variant->slot_bytes);
    grid.shared_bytes = gr_seat_block(launch, (gr_block_shape){1, grid.threads}, true, states_at);
    gr_share_walk(launch, tiles, grid.threads, true);
    return gr_kernel_launch(queue, variant->short_rows, grid, &b.parameter, err);
}

int gr_run_short(const gr_queue *queue, const gr_plan *plan, const gr_variant *variant,
                 gr_error *err)
{
    share s = {.chunk = stage_outputs(plan, variant)};
    for (; s.cut + 1 < plan->n_kept && plan->kept[s.cut].extent <= s.chunk; s.cut++)
        s.chunk /= plan->kept[s.cut].extent;
    /* Whole packs, so that every block finds its data aligned as the first does. */
    if (s.chunk >= variant->pack_elements) s.chunk -= s.chunk % variant->pack_elements;
    const int64_t extent = plan->kept[s.cut].extent;
    s.n_chunks = extent / s.chunk;
    if (s.n_chunks > 0 && launch_share(queue, plan, variant, s, err) < 0) return -1;

    /* A launch of its own for the remainder spares every block a bounds check. */
    const share rest = {s.cut, s.n_chunks * s.chunk, extent % s.chunk, 1};
    return rest.chunk > 0 ? launch_share(queue, plan, variant, rest, err) : 0;
}
