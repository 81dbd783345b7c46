#include "core/subplan.h"

#include "core/keyed.h"
#include "core/subprogram.h"

static void copy_view(gr_view *to, const gr_view *from, int ndim)
{
    to->address = from->address;
    to->is_swapped = from->is_swapped;
    for (int d = 0; d < ndim; d++) to->stride_bytes[d] = from->stride_bytes[d];
}

int gr_subplan_take(const gr_plan *whole, uint64_t results, bool is_keyed, gr_subplan *part,
                    gr_error *err)
{
    if (gr_subprogram(whole->program, results, &part->program, part->origins, err) < 0) return -1;
    const gr_pass *from = whole->pass;
    gr_pass *pass = &part->pass;
    pass->program = &part->program;
    pass->ndim = from->ndim;
    pass->reduced_axes = from->reduced_axes;
    for (int d = 0; d < pass->ndim; d++) pass->shape[d] = from->shape[d];
    int k = 0;
    for (; k < part->program.n_operands; k++)
        copy_view(&pass->arrays[k], &from->arrays[part->origins[k]], pass->ndim);
    for (; results; results &= results - 1)
        copy_view(&pass->arrays[k++],
                  &from->arrays[gr_plan_output(whole, __builtin_ctzll(results))], pass->ndim);
    return is_keyed ? gr_plan_keyed(pass, &part->plan, err)
                    : gr_plan_pass(pass, false, &part->plan, err);
}

static bool strides_match(const gr_axis *a, int in_a, const gr_axis *b, int in_b, int count)
{
    for (int d = 0; d < count; d++)
        if (a[d].stride_bytes[in_a] != b[d].stride_bytes[in_b]) return false;
    return true;
}

static bool extents_match(const gr_axis *a, const gr_axis *b, int count)
{
    for (int d = 0; d < count; d++)
        if (a[d].extent != b[d].extent) return false;
    return true;
}

bool gr_subplan_walks_as(const gr_subplan *part, const gr_plan *plan, const int *origins)
{
    const gr_plan *own = &part->plan;
    if (own->n_kept != plan->n_kept || own->n_reduced != plan->n_reduced ||
        !extents_match(own->kept, plan->kept, own->n_kept) ||
        !extents_match(own->reduced, plan->reduced, own->n_reduced))
        return false;
    for (int k = 0; k < part->program.n_operands; k++) {
        int twin = origins ? 0 : part->origins[k];
        while (origins && origins[twin] != part->origins[k]) twin++;
        if (!strides_match(own->kept, k, plan->kept, twin, own->n_kept) ||
            !strides_match(own->reduced, k, plan->reduced, twin, own->n_reduced))
            return false;
    }
    return true;
}
