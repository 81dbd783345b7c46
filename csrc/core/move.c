#include "core/move.h"

static void set_axis(gr_axis *axis, int64_t extent, int64_t keys, int64_t list, int64_t array)
{
    axis->extent = extent;
    axis->stride_bytes[GR_MOVE_KEYS] = keys;
    axis->stride_bytes[GR_MOVE_LIST] = list;
    axis->stride_bytes[GR_MOVE_ARRAY] = array;
}

/* The walk follows the array, in which keys that are close pick places that are close. */
static void sort_walk(gr_move *move)
{
    int64_t steps[GR_MAX_DIMS + 1];
    for (int i = 0; i < move->n_walked; i++) {
        const int64_t *strides = move->walked[i].stride_bytes;
        const int64_t step = gr_abs(strides[GR_MOVE_KEYS] ? move->picked[0].stride_bytes[0]
                                                          : strides[GR_MOVE_ARRAY]);
        gr_axis axis;
        gr_axis_copy(&axis, &move->walked[i], GR_MOVE_ARRAYS);
        int j = i;
        for (; j > 0 && step < steps[j - 1]; j--) {
            steps[j] = steps[j - 1];
            gr_axis_copy(&move->walked[j], &move->walked[j - 1], GR_MOVE_ARRAYS);
        }
        steps[j] = step;
        gr_axis_copy(&move->walked[j], &axis, GR_MOVE_ARRAYS);
    }
}

void gr_plan_move(const gr_move_layout *layout, gr_move *move)
{
    const int n_picked = layout->n_picked;
    for (int d = 0; d < n_picked; d++) {
        move->picked[d].extent = layout->shape[n_picked - 1 - d];
        move->picked[d].stride_bytes[0] = layout->array_stride_bytes[n_picked - 1 - d];
    }
    move->n_picked = gr_axes_merge(move->picked, n_picked, 1);

    move->n_walked = 0;
    for (int d = layout->ndim - 1; d >= n_picked; d--)
        set_axis(&move->walked[move->n_walked++], layout->shape[d], 0,
                 layout->list_stride_bytes[d - n_picked + 1], layout->array_stride_bytes[d]);
    set_axis(&move->walked[move->n_walked++], move->keys.count, 1, layout->list_stride_bytes[0], 0);
    sort_walk(move);
    move->n_walked = gr_axes_merge(move->walked, move->n_walked, GR_MOVE_ARRAYS);

    gr_axis *inner = &move->walked[0];
    move->run_bytes = layout->itemsize;
    if (inner->stride_bytes[GR_MOVE_LIST] != layout->itemsize ||
        inner->stride_bytes[GR_MOVE_ARRAY] != layout->itemsize)
        return;
    move->run_bytes *= inner->extent;
    inner->extent = 1;
    move->n_walked = gr_axes_merge(move->walked, move->n_walked, GR_MOVE_ARRAYS);
}

gr_key_table gr_size_key_table(const gr_keys *keys)
{
    /* At most half of the entries are used, so that searches are short. */
    int bits = 1;
    while (INT64_C(1) << bits < 2 * keys->count) bits++;
    if (keys->n_places <= INT64_C(1) << bits) return (gr_key_table){NULL, keys->n_places, 0};
    return (gr_key_table){NULL, INT64_C(1) << bits, 64 - bits};
}
