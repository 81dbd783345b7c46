/* The sizes of blocks and tasks. They decide the order of additions, and with it the bits of a
 * result, so they depend on the plan alone and never on the threads or the processor. Nor do they
 * depend on how the program keeps its values in slots, which changes with what else it computes. */
#ifndef GR_CPU_GEOMETRY_H
#define GR_CPU_GEOMETRY_H

#include "core/plan.h"

/* The ways to walk a reduction along axes. */
typedef enum {
    GR_CPU_ROWS,    /* Each row of a block belongs to one output. */
    GR_CPU_COLUMNS, /* Each column does. Short rows are transposed into this. */
    GR_CPU_NARROW,  /* Columns, but so few that several rows are folded side by side. */
    GR_CPU_PATTERN_COUNT,
} gr_cpu_pattern;

/* How a reduction is cut into blocks and tasks. Every field is an int64_t, so that there is no
 * padding and two can be compared as bytes. */
typedef struct {
    int64_t width, depth; /* A block has at most `width` outputs and `depth` elements of each. */
    int64_t n_strips;     /* A strip is the outputs of one block, or of a few side by side. */
    /* A task takes one split of the reduced elements. If there are several splits, each output, or
     * group, has a partial state in each until they are merged. */
    int64_t n_splits, split_length, n_partials;

    /* The rest is only for reductions along axes. */
    int64_t pattern;
    /* A block crosses no multiple of either period, where an axis ends and the strides change. */
    int64_t kept_period, reduced_period;
    int64_t copies; /* Cells for each output: a power of two. Along rows, each takes a whole row. */
    int64_t strip_width, strips_per_period, strips_per_task;
    int64_t reads_integers; /* Whether folds of doubles or bools take integers uncast. */
} gr_cpu_geometry;

/* The instructions that make a new value from others. */
int gr_cpu_count_steps(const gr_program *program);

/* Whether the function is a few machine instructions long. */
bool gr_cpu_is_light(int function);

/* Whether the plan is one block for any program, and so small that choosing would take as long as
 * running it. */
bool gr_cpu_is_tiny(const gr_plan *plan);

/* Whether the plan is small enough that its operands may be in the caches. */
bool gr_cpu_is_cached(const gr_plan *plan);

/* The operands that are read from end to end, bools aside. */
int gr_cpu_count_streams(const gr_plan *plan);

/* Whether the program goes over a block so few times that it does little but wait for those. */
bool gr_cpu_only_streams(const gr_plan *plan);

/* The most elements that a block of this program may have: a multiple of 64. */
int64_t gr_cpu_block_elements(const gr_program *program);

/* The elements that a block should have if it follows the last one in memory. */
int64_t gr_cpu_stream_elements(const gr_plan *plan);

/* Whether an element's index is needed, and differs from its position in the walk. */
bool gr_cpu_lists_indices(const gr_plan *plan);

/* Whether the program only folds one array, so that its blocks may be large tiles. Its only steps
 * are casts from integers to doubles or bools, which the folds can do as they read. */
bool gr_cpu_is_bare(const gr_plan *plan);

/* Whether the blocks are too large for any other program. */
bool gr_cpu_has_large_tiles(const gr_plan *plan, const gr_cpu_geometry *geometry);

int64_t gr_cpu_task_elements(const gr_plan *plan);

/* For tests, so that small inputs reach every path. */
extern _Atomic int gr_cpu_forced_pattern; /* GR_CPU_PATTERN_COUNT forces none. */
extern _Atomic bool gr_cpu_forced_small;  /* Tiny blocks, and a task for each. */

#endif
