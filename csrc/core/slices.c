#include "core/slices.h"

enum { INPUT, RESULT, N_ARRAYS };

/* Lists the reduced axes or the kept ones, merged and innermost first. Returns how many. */
static int list_axes(const gr_slices_layout *layout, bool reduced, gr_axis *axes)
{
    const int64_t *steps = reduced ? NULL : layout->result_steps;
    int count = 0, kept = layout->ndim - __builtin_popcountll(layout->reduced_axes);
    for (int d = layout->ndim - 1; d >= 0; d--) {
        if ((layout->reduced_axes >> d & 1) != reduced) continue;
        axes[count].extent = layout->shape[d];
        axes[count].stride_bytes[INPUT] = layout->stride_bytes[d];
        axes[count++].stride_bytes[RESULT] = steps ? steps[--kept] : 0;
    }
    if (reduced || steps) gr_axes_sort(axes, count, N_ARRAYS, INPUT);
    count = gr_axes_merge(axes, count, N_ARRAYS);
    if (count > 0) return count;
    axes[0].extent = 1;
    axes[0].stride_bytes[INPUT] = axes[0].stride_bytes[RESULT] = 0;
    return 1;
}

static bool set_kept_axes(gr_slices *slices, const gr_axis *axes, int count, int input, int result)
{
    if (count > GR_MAX_SLICE_AXES) return false;
    slices->n_axes = count;
    slices->count = gr_axes_elements(axes, count);
    for (int d = 0; d < count; d++) {
        const int64_t *strides = axes[d].stride_bytes;
        slices->axes[d] = (gr_slice_axis){axes[d].extent, strides[input], strides[result]};
    }
    return true;
}

bool gr_plan_slices(const gr_slices_layout *layout, gr_slices *slices)
{
    gr_axis axes[GR_MAX_DIMS];
    if (list_axes(layout, true, axes) > 1) return false;
    *slices = (gr_slices){
        .address = layout->address,
        .length = axes[0].extent,
        .stride_bytes = axes[0].stride_bytes[INPUT],
        .dtype = layout->dtype,
    };
    return set_kept_axes(slices, axes, list_axes(layout, false, axes), INPUT, RESULT);
}

bool gr_slices_of_map(const gr_plan *map, gr_slices *slices)
{
    const int counter = gr_plan_output(map, 0);
    *slices = (gr_slices){
        .address = map->address[map->lead],
        .length = map->n_reduced_elements,
        .stride_bytes = map->reduced[0].stride_bytes[map->lead],
        .first_result = map->address[counter],
        .dtype = map->program->output_dtypes[0],
    };
    return set_kept_axes(slices, map->kept, map->n_kept, map->lead, counter);
}
