#include "gpu/patterns.h"
#include "gpu/tuning.h"

int gr_assign_planes(const gr_program *program, uint8_t *planes)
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
        (int64_t)gr_assign_planes(plan->program, planes) * variant->element_bytes;
    /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): a program that folds has a plane. */
    return gr_tuning.stage_bytes / element_bytes / plan->n_reduced_elements;
}

/* A block's share: all of the kept axes before `cut`, and `chunk` steps along that one. Blocks
 * take `n_chunks` such chunks, from step `first`, for each place on the axes after it. */
typedef struct {
    int cut;
    int64_t first, chunk, n_chunks;
} share;

static share largest_share(const gr_plan *plan, const gr_variant *variant)
{
    share s = {.chunk = stage_outputs(plan, variant)};
    for (; s.cut + 1 < plan->n_kept && plan->kept[s.cut].extent <= s.chunk; s.cut++)
        s.chunk /= plan->kept[s.cut].extent;
    /* Whole packs, so that every block finds its data aligned as the first does. */
    if (s.chunk >= variant->pack_elements) s.chunk -= s.chunk % variant->pack_elements;
    s.chunk = gr_min(s.chunk, plan->kept[s.cut].extent);
    s.n_chunks = plan->kept[s.cut].extent / s.chunk;
    return s;
}

/* The elements of one block. */
typedef struct {
    /* Its kept axes. The index array's strides, like `step`, count positions in the stage. */
    gr_axis outputs[GR_MAX_DIMS];
    int64_t step;
    /* All its axes in the order in which they are staged, merged where the operands allow. */
    gr_axis axes[GR_MAX_DIMS + 1];
    int n_outputs, n_axes;
} box;

static void describe_box(const gr_plan *plan, share s, box *x)
{
    const int index = gr_plan_index(plan);
    x->n_outputs = s.cut + 1;
    for (int d = 0; d <= s.cut; d++) gr_axis_copy(&x->outputs[d], &plan->kept[d], plan->n_arrays);
    x->outputs[s.cut].extent = s.chunk;
    int place = 0; /* Of the reduced axis. */
    while (place <= s.cut && !gr_axis_lies_inside(plan, &plan->reduced[0], &x->outputs[place]))
        place++;
    int64_t elements = 1;
    for (int d = 0; d <= x->n_outputs; d++) {
        gr_axis *output = &x->outputs[d - (d > place)];
        gr_axis_copy(&x->axes[d], d == place ? &plan->reduced[0] : output, plan->n_arrays);
        for (int k = plan->program->n_operands; k <= index; k++) x->axes[d].stride_bytes[k] = 0;
        *(d == place ? &x->step : &output->stride_bytes[index]) = elements;
        elements *= x->axes[d].extent;
    }
    x->n_axes = gr_axes_merge(x->axes, x->n_outputs + 1, plan->n_arrays);
}

/* The bitwise or of the first operand's address and kept strides. */
static int64_t offset_bits(int64_t address, const gr_axis *axes, int count)
{
    for (int d = 0; d < count; d++) address |= axes[d].stride_bytes[0];
    return address;
}

/* A named variant copies dense rows, and padding very short ones would swell the stage. */
static bool can_copy(const gr_plan *plan, const gr_variant *variant)
{
    box x;
    describe_box(plan, largest_share(plan, variant), &x);
    const int bytes = variant->element_bytes;
    const int64_t offsets = offset_bits(plan->address[0], plan->kept, plan->n_kept);
    return x.axes[0].stride_bytes[0] == bytes &&
           offset_bits(offsets, plan->reduced, 1) % bytes == 0 &&
           (x.n_axes == 1 || (x.n_axes == 2 && x.axes[0].extent * bytes >= GR_TILE_BYTES));
}

bool gr_suits_short(const gr_plan *plan, const gr_variant *variant)
{
    const int64_t length = plan->n_reduced_elements;
    const int64_t longest = gr_plan_reduces_inner(plan)
                                ? gr_tuning.short_row_bytes / variant->element_bytes
                                : gr_tuning.short_column;
    return variant->short_rows && plan->n_reduced == 1 && length > 0 && length <= longest &&
           plan->n_kept_elements >= gr_tuning.short_outputs &&
           stage_outputs(plan, variant) >= gr_min(gr_tuning.short_outputs, 8) &&
           (!variant->is_named || can_copy(plan, variant));
}

/* Sets how the outputs lie in the stage, whose first element is `is_aligned` in every block. */
static void add_outputs(gr_builder *b, const gr_plan *plan, const box *x, int element_bytes,
                        bool is_aligned)
{
    gr_stage *stage = &b->parameter.launch.stage;
    stage->outputs = gr_builder_add_axes(b, x->outputs, x->n_outputs);
    stage->n_outputs = (int32_t)gr_axes_elements(x->outputs, x->n_outputs);
    stage->step = (int32_t)x->step;
    if (x->step != 1) return;
    int64_t gaps = 128;
    for (int d = 0; d < x->n_outputs; d++)
        gaps |= x->outputs[d].stride_bytes[gr_plan_index(plan)] * element_bytes;
    stage->in_packs = is_aligned && gaps % GR_PACK_BYTES == 0;
    if (gaps % 32 == 0) {
        const int64_t gap = x->outputs[0].stride_bytes[gr_plan_index(plan)] * element_bytes;
        stage->swizzle_shift = (int32_t)gr_max(3, __builtin_ctzll((uint64_t)gap) - 4);
        stage->swizzle_mask = 0x70;
    }
}

/* The swizzle moves elements within 128 bytes. */
static int32_t plane_size(int64_t bytes) { return (int32_t)gr_round_up(bytes, 128); }

static gr_grid prepare_copy(gr_builder *b, const gr_plan *plan, int bytes, box *x, bool is_aligned)
{
    if (x->axes[0].stride_bytes[0] != bytes) { /* A remainder of one column: rows of one element. */
        gr_axis_copy(&x->axes[1], &x->axes[0], plan->n_arrays);
        x->axes[0].extent = 1;
        x->n_axes = 2;
    }
    gr_builder_add_rows(b, x->axes, x->n_axes);
    const int64_t length = x->axes[0].extent;
    const int64_t rows = b->parameter.launch.walk.n_rows;
    /* The least that moves a row as far past a 16-byte boundary as memory does. */
    const int64_t padding =
        rows > 1 ? ((x->axes[1].stride_bytes[0] - length * bytes) & (GR_PACK_BYTES - 1)) / bytes
                 : 0;
    x->step += x->step / length * padding;
    for (int d = 0; d < x->n_outputs; d++) {
        int64_t *gap = &x->outputs[d].stride_bytes[gr_plan_index(plan)];
        *gap += *gap / length * padding;
    }
    add_outputs(b, plan, x, bytes, is_aligned);

    gr_stage *stage = &b->parameter.launch.stage;
    stage->row_pitch_bytes = (int32_t)((length + padding) * bytes);
    stage->log2_team = (int32_t)gr_tuning.log2_short_threads;
    while (stage->log2_team > 2 && rows << stage->log2_team > 1 << gr_tuning.log2_short_threads)
        stage->log2_team--;
    return (gr_grid){
        .threads = 1 << gr_tuning.log2_short_threads,
        .shared_bytes = plane_size(rows * stage->row_pitch_bytes + GR_PACK_BYTES),
    };
}

static gr_grid prepare_program(const gr_queue *queue, gr_builder *b, const gr_plan *plan,
                               const gr_variant *variant, const box *x)
{
    gr_launch *launch = &b->parameter.launch;
    gr_stage *stage = &launch->stage;
    const int64_t tiles = gr_builder_add_walk(b, plan, variant, x->axes, x->n_axes);
    add_outputs(b, plan, x, variant->element_bytes, true);
    launch->code = gr_builder_add_code(b, plan->program, variant->element_bytes);

    const int n_planes = gr_assign_planes(plan->program, stage->planes);
    const int64_t elements = gr_axes_elements(x->axes, x->n_axes);
    stage->plane_bytes = plane_size(elements * variant->element_bytes);
    stage->mask_plane_bytes = plan->program->has_mask ? plane_size(elements) : 0;
    const int all_planes_bytes = n_planes * (stage->plane_bytes + stage->mask_plane_bytes);
    gr_grid grid = {
        .threads = gr_fit_threads(queue, gr_tuning.log2_short_threads,
                                  variant->slot_bytes + launch->state_words * 8, all_planes_bytes),
    };
    stage->values_at_bytes = grid.threads * variant->slot_bytes;
    stage->masks_at_bytes = stage->values_at_bytes + n_planes * stage->plane_bytes;
    grid.shared_bytes = gr_seat_block(launch, (gr_block_shape){1, grid.threads}, true,
                                      stage->values_at_bytes + all_planes_bytes);
    gr_share_walk(launch, tiles, grid.threads, true);
    return grid;
}

static int launch_share(const gr_queue *queue, const gr_plan *plan, const gr_variant *variant,
                        share s, gr_error *err)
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
    const bool is_aligned = offset_bits(addresses[0], blocks, n_block_axes) % GR_PACK_BYTES == 0;

    gr_builder b;
    box x;
    gr_builder_start(&b, plan, addresses, blocks, n_block_axes);
    describe_box(plan, s, &x);
    gr_grid grid = variant->is_named
                       ? prepare_copy(&b, plan, variant->element_bytes, &x, is_aligned)
                       : prepare_program(queue, &b, plan, variant, &x);
    if (gr_builder_check(&b, err) < 0) return -1;
    grid.blocks = gr_axes_elements(blocks, n_block_axes);
    return gr_kernel_launch(queue, variant->short_rows, grid, &b.parameter, err);
}

int gr_run_short(const gr_queue *queue, const gr_plan *plan, const gr_variant *variant,
                 gr_error *err)
{
    const share s = largest_share(plan, variant);
    if (launch_share(queue, plan, variant, s, err) < 0) return -1;
    /* A launch of its own for the remainder spares every block a bounds check. */
    const share rest = {s.cut, s.n_chunks * s.chunk, plan->kept[s.cut].extent % s.chunk, 1};
    return rest.chunk > 0 ? launch_share(queue, plan, variant, rest, err) : 0;
}
