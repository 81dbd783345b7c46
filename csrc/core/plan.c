#include "core/plan.h"

void gr_axis_copy(gr_axis *to, const gr_axis *from, int n_arrays)
{
    to->extent = from->extent;
    for (int k = 0; k < n_arrays; k++) to->stride_bytes[k] = from->stride_bytes[k];
}

/* A zero stride says nothing about order, so the first array that moves along both decides. */
static bool lies_inside(const gr_axis *a, const gr_axis *b, int n_arrays, int lead)
{
    for (int i = -1; i < n_arrays; i++) {
        int k = i < 0 ? lead : i;
        int64_t along_a = gr_abs(a->stride_bytes[k]);
        int64_t along_b = gr_abs(b->stride_bytes[k]);
        if (along_a != 0 && along_b != 0 && along_a != along_b) return along_a < along_b;
    }
    return false;
}

bool gr_axis_lies_inside(const gr_plan *plan, const gr_axis *a, const gr_axis *b)
{
    return lies_inside(a, b, plan->n_arrays, plan->lead);
}

int64_t gr_axes_elements(const gr_axis *axes, int count)
{
    int64_t elements = 1;
    for (int d = 0; d < count; d++) elements *= axes[d].extent;
    return elements;
}

void gr_axes_sort(gr_axis *axes, int count, int n_arrays, int lead)
{
    for (int i = 1; i < count; i++) {
        for (int j = i; j > 0 && lies_inside(&axes[j], &axes[j - 1], n_arrays, lead); j--) {
            gr_axis moved;
            gr_axis_copy(&moved, &axes[j], n_arrays);
            gr_axis_copy(&axes[j], &axes[j - 1], n_arrays);
            gr_axis_copy(&axes[j - 1], &moved, n_arrays);
        }
    }
}

static bool continues(const gr_axis *inner, const gr_axis *outer, int n_arrays)
{
    for (int k = 0; k < n_arrays; k++) {
        int64_t span;
        if (__builtin_mul_overflow(inner->stride_bytes[k], inner->extent, &span) ||
            span != outer->stride_bytes[k])
            return false;
    }
    return true;
}

static void set_still_axis(gr_axis *axis, int64_t extent, int n_arrays)
{
    axis->extent = extent;
    for (int k = 0; k < n_arrays; k++) axis->stride_bytes[k] = 0;
}

int gr_axes_merge(gr_axis *axes, int count, int n_arrays)
{
    int left = 0;
    for (int i = 0; i < count; i++) {
        if (axes[i].extent == 1) continue;
        if (left > 0 && continues(&axes[left - 1], &axes[i], n_arrays))
            axes[left - 1].extent *= axes[i].extent;
        else
            gr_axis_copy(&axes[left++], &axes[i], n_arrays);
    }
    if (left == 0) set_still_axis(&axes[left++], 1, n_arrays);
    return left;
}

double gr_axes_visited(const gr_axis *axes, int count, int k)
{
    double elements = 1;
    for (int d = 0; d < count; d++)
        if (axes[d].stride_bytes[k] != 0) elements *= (double)axes[d].extent;
    return elements;
}

static void find_lead(gr_plan *plan)
{
    plan->lead = 0;
    plan->lead_bytes = 0;
    for (int k = 0; k < plan->program->n_operands; k++) {
        const gr_operand operand = plan->program->operands[k];
        if (operand.is_counter) continue;
        const double bytes = gr_itemsize(operand.dtype) *
                             gr_axes_visited(plan->kept, plan->n_kept, k) *
                             gr_axes_visited(plan->reduced, plan->n_reduced, k);
        if (bytes > plan->lead_bytes) {
            plan->lead_bytes = bytes;
            plan->lead = k;
        }
    }
}

static int count_elements(const gr_pass *pass, gr_plan *plan, gr_error *err)
{
    int64_t nonempty = 1;
    plan->n_kept_elements = plan->n_reduced_elements = 1;
    for (int d = 0; d < pass->ndim; d++) {
        if (pass->shape[d] < 0) return gr_fail(err, GR_VALUE_ERROR, "axis %d has negative size", d);
        /* The margin lets a back end round a count up to whole tiles. */
        if (__builtin_mul_overflow(nonempty, gr_max(pass->shape[d], 1), &nonempty) ||
            nonempty > INT64_MAX / 2)
            return gr_fail(err, GR_VALUE_ERROR, "the shape has 2**62 elements or more");
        if ((pass->reduced_axes >> d) & 1)
            plan->n_reduced_elements *= pass->shape[d];
        else
            plan->n_kept_elements *= pass->shape[d];
    }
    return 0;
}

/* A counter's values may wrap, so the sums are unsigned. */
void gr_axis_flip(gr_plan *plan, gr_axis *axis)
{
    for (int k = 0; k < plan->n_arrays; k++) {
        uint64_t stride = (uint64_t)axis->stride_bytes[k];
        plan->address[k] =
            (int64_t)((uint64_t)plan->address[k] + stride * (uint64_t)(axis->extent - 1));
        axis->stride_bytes[k] = (int64_t)-stride;
    }
}

static void gather_axes(const gr_pass *pass, gr_plan *plan)
{
    const int index = gr_plan_index(plan);
    int64_t position_step = 1;
    plan->n_kept = plan->n_reduced = 0;
    for (int d = pass->ndim - 1; d >= 0; d--) {
        if (pass->shape[d] == 1) continue;
        const bool reduced = (pass->reduced_axes >> d) & 1;
        gr_axis *axis = reduced ? &plan->reduced[plan->n_reduced++] : &plan->kept[plan->n_kept++];
        axis->extent = pass->shape[d];
        for (int k = 0; k < index; k++) axis->stride_bytes[k] = pass->arrays[k].stride_bytes[d];
        axis->stride_bytes[index] = reduced ? position_step : 0;
        if (reduced) position_step *= axis->extent;
    }
}

/* Finds the lead operand, then turns, sorts and merges the axes to suit it. */
static void arrange(gr_plan *plan, bool ordered)
{
    find_lead(plan);
    const int n_arrays = plan->n_arrays, lead = plan->lead;
    for (int d = 0; d < plan->n_kept; d++)
        if (plan->kept[d].stride_bytes[lead] < 0) gr_axis_flip(plan, &plan->kept[d]);
    /* Where positions matter they rise along every axis, so that a back end can stop at the first
     * of a tie. Elsewhere their strides would only keep axes from merging. */
    for (int d = 0; d < plan->n_reduced && !ordered && !plan->program->needs_index; d++) {
        plan->reduced[d].stride_bytes[gr_plan_index(plan)] = 0;
        if (plan->reduced[d].stride_bytes[lead] < 0) gr_axis_flip(plan, &plan->reduced[d]);
    }
    gr_axes_sort(plan->kept, plan->n_kept, n_arrays, lead);
    plan->n_kept = gr_axes_merge(plan->kept, plan->n_kept, n_arrays);
    if (!ordered) gr_axes_sort(plan->reduced, plan->n_reduced, n_arrays, lead);
    plan->n_reduced = gr_axes_merge(plan->reduced, plan->n_reduced, n_arrays);
    if (plan->n_reduced_elements == 0) {
        plan->n_reduced = 1;
        set_still_axis(&plan->reduced[0], 0, n_arrays);
    }
}

int gr_plan_pass(const gr_pass *pass, bool ordered, gr_plan *plan, gr_error *err)
{
    const gr_program *program = pass->program;
    if (pass->ndim < 0 || pass->ndim > GR_MAX_DIMS)
        return gr_fail(err, GR_VALUE_ERROR, "at most %d dimensions are supported", GR_MAX_DIMS);
    if (count_elements(pass, plan, err) < 0) return -1;

    const int n_arrays = program->n_operands + program->n_outputs + 1;
    plan->program = program;
    plan->pass = pass;
    plan->n_arrays = n_arrays;
    plan->swapped = 0;
    for (int k = 0; k < n_arrays - 1; k++) {
        plan->address[k] = pass->arrays[k].address;
        plan->swapped |= (uint64_t)pass->arrays[k].is_swapped << k;
    }
    plan->address[n_arrays - 1] = 0;

    gather_axes(pass, plan);
    arrange(plan, ordered);
    return 0;
}

int gr_plan_with_extras(gr_pass *pass, int n_extras, bool ordered, gr_program *room, gr_plan *plan,
                        gr_error *err)
{
    const gr_program *program = pass->program;
    gr_program_copy(room, program);
    room->n_outputs += n_extras;
    pass->program = room;
    const int status = gr_plan_pass(pass, ordered, plan, err);
    pass->program = program;
    return status;
}

bool gr_plan_steps_evenly(const gr_plan *plan, int k)
{
    const gr_axis *axes = plan->reduced;
    for (int d = 1; d < plan->n_reduced; d++)
        if (axes[d].stride_bytes[k] != axes[d - 1].stride_bytes[k] * axes[d - 1].extent)
            return false;
    return true;
}

bool gr_plan_reduces_inner(const gr_plan *plan)
{
    if (plan->n_kept_elements == 1 || plan->n_reduced_elements <= 1)
        return plan->n_kept_elements == 1;
    return !lies_inside(&plan->kept[0], &plan->reduced[0], plan->n_arrays, plan->lead);
}
