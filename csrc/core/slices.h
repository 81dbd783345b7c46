/* The slices of an array or a map: for each position along its kept axes, the elements along the
 * reduced ones. In a stored array they have to be evenly spaced. */
#ifndef GR_SLICES_H
#define GR_SLICES_H

#include "core/plan.h"

/* Kept axes that are longer than 1. More would make over 2^40 slices. */
enum { GR_MAX_SLICE_AXES = 40 };

typedef struct {
    int64_t extent, stride_bytes;
    int64_t result_step; /* In elements. */
} gr_slice_axis;

typedef struct {
    int64_t address, count, length, stride_bytes;
    int64_t first_result;
    int dtype, n_axes;
    gr_slice_axis axes[GR_MAX_SLICE_AXES]; /* The kept ones, innermost first, and at least one. */
} gr_slices;

typedef struct {
    int64_t address; /* Of its first element. */
    int64_t result;  /* The position of its first result. */
} gr_slice;

GR_INLINE gr_slice gr_slice_at(const gr_slices *slices, int64_t i)
{
    gr_slice slice = {slices->address, slices->first_result};
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
    for (int d = 0; d < slices->n_axes; d++) {
        const gr_slice_axis *axis = &slices->axes[d];
        const int64_t rest = d + 1 < slices->n_axes ? i / axis->extent : 0;
        slice.address += (i - rest * axis->extent) * axis->stride_bytes;
        slice.result += (i - rest * axis->extent) * axis->result_step;
        i = rest;
    }
    return slice;
}

/* Whether neighbouring slices are closer in memory than a slice's own elements. */
GR_INLINE bool gr_slices_are_columns(const gr_slices *slices)
{
    return slices->count > 1 && gr_abs(slices->axes[0].stride_bytes) < gr_abs(slices->stride_bytes);
}

typedef struct {
    int64_t address;
    int dtype, ndim;
    const int64_t *shape, *stride_bytes;
    uint64_t reduced_axes;       /* One bit each. */
    const int64_t *result_steps; /* For each kept axis. If NULL, slices are numbered in C order. */
} gr_slices_layout;

/* The array may not be empty. Returns false if its reduced axes do not merge into one, or if too
 * many kept axes are left. One reduced axis keeps its direction. */
bool gr_plan_slices(const gr_slices_layout *layout, gr_slices *slices);

/* Those of a map, whose plan has a counter of the results for its one output. Their addresses and
 * strides are the lead operand's, and only guide the layout. Returns false as above. */
bool gr_slices_of_map(const gr_plan *map, gr_slices *slices);

#endif
