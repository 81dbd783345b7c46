/* One thread's scan of a strip of lines, a block at a time. There are three methods: loops that
 * are written for the op, NumPy's loop for it, or else runs of the op's program. */
#ifndef GR_CPU_SCAN_STRIP_H
#define GR_CPU_SCAN_STRIP_H

#include "cpu/map/machine.h"
#include "cpu/scans/loops.h"
#include "cpu/tuning.h"

typedef struct {
    const gr_scan_job *job;
    const struct gr_cpu_scan_method *method;
    const gr_cpu_scan_loops *loops; /* Or NULL. */
    /* The planes of a line's state, and the room for a strip's part of each. */
    int n_planes, itemsizes[GR_MAX_FIELDS];
    int64_t plane_bytes;
    /* A block is `depth` elements of each of `width` lines. Its rows are lines if `by_rows`, and
     * else positions. */
    int64_t width, depth;
    bool by_rows;
    int64_t n_strips, strips_per_task, n_splits, split_length;
    const uint64_t *marks; /* A bit for each position, set at heads. NULL if there are none. */
} gr_cpu_scan_geometry;

typedef struct {
    const gr_cpu_scan_geometry *geometry;
    gr_cpu_machine map;
    char *states;    /* The planes. */
    bool has_states; /* False until there is something for them to hold. */
    bool writes;     /* If not, only the states are wanted, and every block is full. */
    bool is_opening; /* Whether the block starts a line that has no carry, and so with a head. */
    gr_cpu_block block;
    int64_t n_lines, position, n_positions;
    void *own; /* The method's. */
} gr_cpu_strip;

typedef struct gr_cpu_scan_method {
    /* Sets the planes and `by_rows`, and returns whether a line may be split. */
    bool (*choose)(gr_cpu_scan_geometry *geometry);
    int64_t (*own_bytes)(const gr_cpu_scan_geometry *geometry);
    void (*start)(gr_cpu_strip *strip);
    /* These two return false if the worker has been stopped. `merge` is as in gr_cpu_scan_loops. */
    bool (*scan_block)(gr_cpu_strip *strip);
    bool (*merge)(gr_cpu_strip *strip, char *totals);
} gr_cpu_scan_method;

extern const gr_cpu_scan_method gr_cpu_scan_by_loops, gr_cpu_scan_by_function,
    gr_cpu_scan_by_program;

/* Whether lines are best taken one at a time. */
GR_INLINE bool gr_cpu_has_long_lines(const gr_plan *plan)
{
    return gr_plan_reduces_inner(plan) && plan->n_reduced_elements >= GR_CPU_MIN_ROW;
}

/* The first head of the block from its element `i` on, or else the number of its elements. */
int64_t gr_cpu_next_head(const gr_cpu_strip *strip, int64_t i);

#endif
