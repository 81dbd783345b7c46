/* A block is a rectangle of a plan's elements: its rows lie along some of the plan's axes, and its
 * columns along others. This file moves one array's part of it to and from dense memory. */
#ifndef GR_CPU_BLOCK_H
#define GR_CPU_BLOCK_H

#include "core/plan.h"

/* `count` positions from `start`, in the order that runs through axes[0] fastest. With no axes,
 * there is the one position 0. */
typedef struct {
    const gr_axis *axes;
    int n_axes;
    int64_t start, count;
} gr_cpu_range;

typedef struct {
    gr_cpu_range rows, columns;
} gr_cpu_block;

/* The values of a block: aligned, in native byte order, and dense within each row. */
typedef struct {
    const char *data;
    int64_t pitch_bytes; /* From one row to the next. */
} gr_cpu_values;

/* Where one array's part of a block lies. */
typedef struct {
    int64_t address; /* Of its first element. */
    int64_t row_stride_bytes, column_stride_bytes;
    bool is_regular; /* Whether those two strides reach all of it. */
} gr_cpu_place;

GR_INLINE gr_cpu_range gr_cpu_kept(const gr_plan *plan, int64_t start, int64_t count)
{
    return (gr_cpu_range){plan->kept, plan->n_kept, start, count};
}

GR_INLINE gr_cpu_range gr_cpu_reduced(const gr_plan *plan, int64_t start, int64_t count)
{
    return (gr_cpu_range){plan->reduced, plan->n_reduced, start, count};
}

GR_INLINE gr_cpu_block gr_cpu_single_row(gr_cpu_range columns)
{
    return (gr_cpu_block){{NULL, 0, 0, 1}, columns};
}

GR_INLINE char *gr_cpu_pointer(int64_t address) { return (char *)(intptr_t)address; }

/* Array `k` of a plan. The address is apart from the plan's so that a caller can move it. */
typedef struct {
    int k;
    int64_t address;
    int itemsize;
    bool is_counter;
    bool is_far; /* Whether it is unlikely to be in L2, so that a transposition should prefetch. */
} gr_cpu_array;

GR_INLINE gr_cpu_array gr_cpu_output(const gr_plan *plan, int output, int itemsize)
{
    const int k = gr_plan_output(plan, output);
    return (gr_cpu_array){.k = k, .address = plan->address[k], .itemsize = itemsize};
}

GR_INLINE gr_cpu_array gr_cpu_counter(const gr_plan *plan, int k)
{
    return (gr_cpu_array){
        .k = k, .address = plan->address[k], .itemsize = sizeof(int64_t), .is_counter = true};
}

gr_cpu_place gr_cpu_place_of(const gr_cpu_block *block, gr_cpu_array array);

/* The address of the array's part of a block if that has no gaps, or else NULL. */
char *gr_cpu_dense_place(const gr_cpu_block *block, gr_cpu_array array);

/* Copies the block into `dense`, row after row. */
void gr_cpu_gather(const gr_cpu_block *block, gr_cpu_array array, char *dense);

/* The reverse. */
void gr_cpu_scatter(const gr_cpu_block *block, gr_cpu_array array, gr_cpu_values values);

#endif
