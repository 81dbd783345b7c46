/* Chooses the order in which an elementwise job walks its axes, and the shape of its blocks. */
#ifndef GR_CPU_STORE_PATTERN_H
#define GR_CPU_STORE_PATTERN_H

#include "core/plan.h"

typedef struct {
    /* A block's columns lie along this many of the first axes, and its rows along the rest. */
    int n_column_axes;
    int64_t n_columns;
    /* A block crosses no multiple of this many rows, where an axis ends and the strides change. */
    int64_t row_period;
    int64_t height, width;
    uint64_t transposed; /* One bit for each array whose neighbours lie down a block's columns. */
} gr_cpu_store_pattern;

/* Fills `walked` with the same work as `plan`, with the axes in the order chosen. `program` takes
 * the place of the plan's, and has the same operands and outputs. */
gr_cpu_store_pattern gr_cpu_choose_store_pattern(const gr_plan *plan, const gr_program *program,
                                                 gr_plan *walked);

#endif
