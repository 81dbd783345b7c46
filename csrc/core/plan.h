/* A pass is a program over arrays. Its plan is the same work with the axes sorted and merged for
 * all the arrays together; each back end then chooses a layout and a split for it. */
#ifndef GR_PLAN_H
#define GR_PLAN_H

#include "core/program.h"

enum {
    GR_MAX_DIMS = 64,
    GR_MAX_ARRAYS = GR_MAX_OPERANDS + GR_MAX_OUTPUTS + 1,
};

typedef struct {
    int64_t address; /* Of the first element. For a counter, its value. */
    int64_t stride_bytes[GR_MAX_DIMS];
    /* Only operands on the CPU may be swapped or unaligned. Aligned means that the address and
     * strides are multiples of the item size, or of half of it for a complex dtype. */
    bool is_swapped;
} gr_view;

typedef struct {
    const gr_program *program;
    int ndim;
    int64_t shape[GR_MAX_DIMS];
    uint64_t reduced_axes; /* One bit each. A store has them only in a scan or a selection. */
    /* The operands, then the outputs, all broadcast to `shape`. An output does not overlap itself,
     * nor an operand unless the program stores and the two are the same view. */
    gr_view arrays[GR_MAX_ARRAYS];
} gr_pass;

typedef struct {
    int64_t extent;
    int64_t stride_bytes[GR_MAX_ARRAYS];
} gr_axis;

typedef struct {
    const gr_program *program;
    const gr_pass *pass; /* That it was made from. */
    /* The pass's arrays, then one more: a counter of each element's position along the reduced
     * axes in C order. Its strides are zero unless the program needs it or the plan is ordered. */
    int n_arrays;
    int64_t address[GR_MAX_ARRAYS];
    uint64_t swapped; /* One bit for each array. */
    int lead;         /* The operand that spans the most memory, which the layout should suit. */
    double lead_bytes;
    int64_t n_kept_elements, n_reduced_elements;
    /* Innermost first, and at least one of each: a missing one has extent 1. */
    int n_kept, n_reduced;
    gr_axis kept[GR_MAX_DIMS], reduced[GR_MAX_DIMS];
} gr_plan;

/* An `ordered` plan keeps the reduced axes in C order and direction. Fails if the shape has more
 * elements than int64 can count. */
int gr_plan_pass(const gr_pass *pass, bool ordered, gr_plan *plan, gr_error *err);

/* The same for a pass with more outputs than its program has, such as a counter of the results.
 * The plan's program is a copy in `room` that has them too. */
int gr_plan_with_extras(gr_pass *pass, int n_extras, bool ordered, gr_program *room, gr_plan *plan,
                        gr_error *err);

/* Innermost first, as array `lead` lies. */
void gr_axes_sort(gr_axis *axes, int count, int n_arrays, int lead);

/* Merges neighbouring axes where every array allows, and returns how many are left. */
int gr_axes_merge(gr_axis *axes, int count, int n_arrays);

int64_t gr_axes_elements(const gr_axis *axes, int count);

/* The same, leaving out the axes that array `k` is broadcast over. */
double gr_axes_visited(const gr_axis *axes, int count, int k);

/* An axis has room for every array, and copying all of it would show in a small call's time. */
void gr_axis_copy(gr_axis *to, const gr_axis *from, int n_arrays);

/* Makes the plan walk one of its axes from the other end. */
void gr_axis_flip(gr_plan *plan, gr_axis *axis);

/* Whether `a` takes shorter steps through memory than `b`. */
bool gr_axis_lies_inside(const gr_plan *plan, const gr_axis *a, const gr_axis *b);

GR_INLINE int gr_plan_output(const gr_plan *plan, int output)
{
    return plan->program->n_operands + output;
}

GR_INLINE int gr_plan_index(const gr_plan *plan) { return plan->n_arrays - 1; }

/* Whether one stride takes array `k` over all the reduced axes. */
bool gr_plan_steps_evenly(const gr_plan *plan, int k);

/* Whether the lead operand's neighbours in memory fold into the same output. */
bool gr_plan_reduces_inner(const gr_plan *plan);

#endif
