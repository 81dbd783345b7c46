#include "core/pairs.h"

static bool moves_along(const gr_axis *axes, int count, int k)
{
    for (int d = 0; d < count; d++)
        if (axes[d].stride_bytes[k] != 0) return true;
    return false;
}

static double count_kept(const gr_plan *plan, int k)
{
    return gr_axes_visited(plan->kept, plan->n_kept, k);
}

/* Fails if both sides of an inner result change from column to column. */
static bool find_columns(const gr_plan *plan, gr_pairs *pairs)
{
    uint64_t moving = 0;
    for (int k = 0; k < gr_plan_index(plan); k++)
        moving |= (uint64_t)moves_along(plan->reduced, plan->n_reduced, k) << k;
    pairs->column_arrays = moving;
    for (gr_inner *inner = pairs->inners; inner < pairs->inners + pairs->n_inners; inner++) {
        const gr_vectors a = inner->row, b = inner->column;
        const bool a_moves = moving >> a.array & 1, b_moves = moving >> b.array & 1;
        if (a_moves && b_moves) return false;
        if (a_moves || (!b_moves && count_kept(plan, a.array) < count_kept(plan, b.array))) {
            inner->row = b;
            inner->column = a;
            inner->is_swapped = true;
        }
        pairs->column_arrays |= UINT64_C(1) << inner->column.array;
    }
    return true;
}

static bool keeps_columns(const gr_axis *axis, const gr_pairs *pairs)
{
    for (uint64_t left = pairs->column_arrays; left; left &= left - 1)
        if (axis->stride_bytes[__builtin_ctzll(left)] != 0) return false;
    return true;
}

static void put_rows_first(gr_plan *plan, gr_pairs *pairs)
{
    int n_row_axes = 0;
    for (int d = 0; d < plan->n_kept; d++) {
        if (!keeps_columns(&plan->kept[d], pairs)) continue;
        const gr_axis axis = plan->kept[d];
        memmove(plan->kept + n_row_axes + 1, plan->kept + n_row_axes,
                (size_t)(d - n_row_axes) * sizeof axis);
        plan->kept[n_row_axes++] = axis;
    }
    pairs->n_rows = gr_axes_elements(plan->kept, n_row_axes);
}

int gr_pairs_run(const gr_queue *queue, gr_pass *pass, gr_pairs *pairs, gr_error *err)
{
    gr_program with_more;
    gr_plan plan;
    if (gr_plan_with_extras(pass, pairs->n_more_arrays, true, &with_more, &plan, err) < 0)
        return -1;
    plan.program = pass->program;
    if (pairs->k > plan.n_reduced_elements)
        return gr_fail(err, GR_VALUE_ERROR, "k is more than the number of columns");

    pairs->is_taken = plan.n_kept_elements == 0;
    if (pairs->is_taken || !queue->backend->pairs || !find_columns(&plan, pairs)) return 0;
    put_rows_first(&plan, pairs);
    return queue->backend->pairs(queue, &plan, pairs, err);
}
