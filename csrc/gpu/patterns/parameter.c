#include "gpu/patterns/parameter.h"

#include "gpu/tuning.h"

gr_divisor gr_divisor_of(int64_t value)
{
    if (value <= 1) return (gr_divisor){value, GR_SIGN_BIT, 0};
    const int shift = 64 - __builtin_clzll((uint64_t)value - 1);
    __extension__ const unsigned __int128 scale = (unsigned __int128)1 << (63 + shift);
    return (gr_divisor){value, (uint64_t)(scale / (uint64_t)value) + 1, shift};
}

int gr_builder_add_bytes(gr_builder *b, const void *bytes, size_t count)
{
    const int at = b->used;
    b->used += (int)gr_ceil_div((int64_t)count, 8);
    if (b->used <= GR_LONG_WORDS) memcpy(b->parameter.words + at, bytes, count);
    return at;
}

static int add_per_array(gr_builder *b, const int64_t *words)
{
    return gr_builder_add_bytes(b, words, (size_t)b->parameter.launch.n_arrays * sizeof *words);
}

gr_axes gr_builder_add_axes(gr_builder *b, const gr_axis *axes, int count)
{
    const gr_axes added = {b->used, count};
    for (int d = 0; d < count; d++) {
        /* Nothing is divided by the outermost extent. */
        const gr_divisor extent = gr_divisor_of(d + 1 < count ? axes[d].extent : 1);
        gr_builder_add_bytes(b, &extent, sizeof extent);
        add_per_array(b, axes[d].stride_bytes);
    }
    return added;
}

void gr_builder_start(gr_builder *b, const gr_plan *plan, const int64_t *addresses,
                      const gr_axis *kept, int n_kept)
{
    const gr_program *program = plan->program;
    gr_launch *launch = &b->parameter.launch;
    *launch = (gr_launch){
        .n_arrays = plan->n_arrays,
        .first_output = program->n_operands,
        .n_kept = plan->n_kept_elements,
        .length = plan->n_reduced_elements,
        .splits = 1,
        .n_folds = program->n_folds,
        .n_results = program->n_results,
        .state_words = program->state_words,
    };
    memcpy(launch->folds, program->folds, (size_t)program->n_folds * sizeof(gr_fold));
    memcpy(launch->state_offsets, program->state_offsets, (size_t)program->n_folds);
    b->used = 0;
    gr_builder_add_bytes(b, program->results, (size_t)program->n_results * sizeof(gr_result));
    launch->addresses_at = add_per_array(b, addresses);
    launch->kept = gr_builder_add_axes(b, kept, n_kept);
}

/* The bitwise or of an array's strides: its low zeros are an alignment that they all keep. */
static int64_t stride_bits(const gr_builder *b, gr_axes axes, int k)
{
    const int axis_words = GR_DIVISOR_WORDS + b->parameter.launch.n_arrays;
    int64_t bits = 0;
    for (int d = 0; d < axes.count && b->used <= GR_LONG_WORDS; d++)
        bits |= b->parameter.words[axes.at + d * axis_words + GR_DIVISOR_WORDS + k];
    return bits;
}

/* Sets the peel if the lead array's rows are dense, and returns the most that a row is peeled. */
static int64_t set_peel(gr_builder *b, const gr_plan *plan, int pack_elements, int64_t stride_bytes)
{
    gr_launch *launch = &b->parameter.launch;
    const int lead = plan->lead;
    if (plan->program->n_operands == 0 || plan->program->operands[lead].is_counter) return 0;
    const int item_bytes = gr_itemsize(plan->program->operands[lead].dtype);
    if (stride_bytes != item_bytes) return 0;
    const int shift = __builtin_ctz((unsigned)item_bytes);
    const int mask = pack_elements - 1;
    const int64_t strides =
        stride_bits(b, launch->kept, lead) | stride_bits(b, launch->walk.rows, lead);
    const int64_t first_peel = (b->parameter.words[launch->addresses_at + lead] >> shift) & mask;
    const int64_t most = strides & (pack_elements * item_bytes - 1) ? mask : first_peel;
    launch->walk.peel_shift = shift;
    launch->walk.peel_mask = most ? mask : 0;
    return most;
}

void gr_builder_add_rows(gr_builder *b, const gr_axis *axes, int count)
{
    gr_walk *walk = &b->parameter.launch.walk;
    walk->inner_at = add_per_array(b, axes[0].stride_bytes);
    walk->rows = gr_builder_add_axes(b, axes + 1, count - 1);
    walk->row_length = axes[0].extent;
    walk->n_rows = gr_axes_elements(axes + 1, count - 1);
}

int64_t gr_builder_add_joined_rows(gr_builder *b, const gr_plan *plan, const gr_axis *axes,
                                   int count)
{
    gr_walk *walk = &b->parameter.launch.walk;
    int64_t wraps[GR_MAX_ARRAYS] = {0};
    for (int k = 0; k < plan->n_arrays; k++) wraps[k] = gr_wrap_of(axes, k);
    gr_builder_add_rows(b, axes + 1, count - 1);
    walk->inner_at = add_per_array(b, axes[0].stride_bytes);
    walk->row_length *= axes[0].extent;
    walk->period = gr_divisor_of(axes[0].extent);
    walk->wraps_at = add_per_array(b, wraps);
    return wraps[plan->lead];
}

bool gr_joins_rows(const gr_plan *plan, const gr_axis *axes, int count)
{
    /* Positions have to rise along a row, and in a joined one they might not. */
    if (count < 2 || axes[0].extent == 0 || axes[0].stride_bytes[gr_plan_index(plan)] != 0)
        return false;
    if (axes[0].extent <= gr_tuning.joined_row) return true;
    /* An array that jumps is read an element at a time, which costs little if it is in a cache. */
    for (int k = 0; k < plan->n_arrays; k++)
        if (gr_wrap_of(axes, k) && axes[0].stride_bytes[k] && axes[1].stride_bytes[k]) return false;
    return axes[0].extent <= gr_tuning.joined_broadcast_row;
}

int64_t gr_builder_add_walk(gr_builder *b, const gr_plan *plan, const gr_variant *variant,
                            const gr_axis *axes, int count)
{
    gr_walk *walk = &b->parameter.launch.walk;
    walk->lead = plan->lead;
    int64_t lead_wrap = 0;
    if (!variant->named && gr_joins_rows(plan, axes, count))
        lead_wrap = gr_builder_add_joined_rows(b, plan, axes, count);
    else
        gr_builder_add_rows(b, axes, count);

    const int pack_elements = variant->pack_elements;
    const int64_t peel =
        lead_wrap ? 0 : set_peel(b, plan, pack_elements, axes[0].stride_bytes[plan->lead]);
    walk->straddles = peel || walk->period.value % pack_elements;
    const int64_t packs = gr_ceil_div(walk->row_length + peel, pack_elements);
    walk->packs_per_row = gr_divisor_of(walk->rows.count ? packs : 1);
    return gr_ceil_div(packs * walk->n_rows, variant->tile_packs);
}

void gr_share_walk(gr_launch *launch, int64_t tiles, int64_t ranks, bool ranks_are_inner)
{
    gr_walk *walk = &launch->walk;
    int64_t spacing = ranks;
    if (ranks_are_inner) {
        spacing = gr_min(ranks, INT64_C(1) << gr_tuning.log2_team);
        /* A tile that spans rows waits for each in turn, so keep it well within one. */
        while (walk->rows.count && spacing > 1 && spacing * 16 > walk->packs_per_row.value)
            spacing /= 2;
    }
    launch->ranks = (int32_t)ranks;
    walk->n_tiles = gr_ceil_div(tiles, ranks);
    walk->spacing = (int32_t)spacing;
    walk->team_mask = ranks_are_inner ? walk->spacing - 1 : -1;
}

int gr_builder_check(const gr_builder *b, gr_error *err)
{
    if (b->used <= GR_LONG_WORDS) return 0;
    return gr_fail(err, GR_VALUE_ERROR,
                   "this call has too many operands, axes that cannot be merged and operations for "
                   "one GPU kernel; compute a part of it first, or make the operands contiguous");
}
