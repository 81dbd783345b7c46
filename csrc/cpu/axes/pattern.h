/* How a reduction is cut into blocks and tasks. It depends on the plan alone and never on the
 * threads, so the order of additions, and with it every bit of a result, is fixed. */
#ifndef GR_CPU_PATTERN_H
#define GR_CPU_PATTERN_H

#include "core/plan.h"

typedef enum {
    GR_CPU_ROWS,    /* Each row of a block belongs to one output. */
    GR_CPU_COLUMNS, /* Each column does. Short rows are transposed into this. */
    GR_CPU_NARROW,  /* Columns, but so few that several rows are folded side by side. */
    GR_CPU_PATTERN_COUNT,
} gr_cpu_pattern;

typedef struct {
    gr_cpu_pattern pattern;
    /* A block has at most `width` outputs and `depth` elements of each. It crosses no multiple of
     * either period, where an axis ends and the strides change. */
    int64_t width, depth;
    int64_t kept_period, reduced_period;
    int64_t copies; /* Cells for each output: a power of two, and 1 unless the pattern is narrow. */
    /* A strip is the outputs of a few blocks side by side. A task takes one split of the reduced
     * elements, for `strips_per_task` strips. */
    int64_t strip_width, strips_per_period, n_strips, strips_per_task;
    int64_t n_splits, split_length;
} gr_cpu_geometry;

gr_cpu_geometry gr_cpu_choose_geometry(const gr_plan *plan);

/* Whether the plan is small enough that its operands may be in the caches. */
bool gr_cpu_is_cached(const gr_plan *plan);

/* The operands that are read from end to end, bools aside. */
int gr_cpu_count_streams(const gr_plan *plan);

/* Whether the program makes so few passes over a block that it does little but wait for those. */
bool gr_cpu_only_streams(const gr_plan *plan);

/* The elements that a block may have; that it should have if it follows the last in memory; and
 * that a task should have. */
int64_t gr_cpu_block_elements(const gr_program *program);
int64_t gr_cpu_stream_elements(const gr_plan *plan);
int64_t gr_cpu_task_elements(const gr_plan *plan);

/* For tests, so that small inputs reach every path. */
extern _Atomic int gr_cpu_forced_pattern; /* GR_CPU_PATTERN_COUNT forces none. */
extern _Atomic bool gr_cpu_forced_small;  /* Tiny blocks, and a task for each. */

#endif
