/* What the CPU's keyed reductions share. A task works on a strip of columns, and keeps a set of
 * states for each of several segments or groups: set s, column c is lane s * width + c. */
#ifndef GR_CPU_KEYED_H
#define GR_CPU_KEYED_H

#include "core/keyed.h"
#include "cpu/fold.h"

/* --- keyed.c --- */

/* How the columns are cut into strips, and the rows of a strip into blocks. */
typedef struct {
    int64_t width, count, depth;
} gr_cpu_strips;

gr_cpu_strips gr_cpu_choose_strips(const gr_plan *plan, int64_t widest);
gr_cpu_range gr_cpu_strip(const gr_plan *plan, gr_cpu_strips strips, int64_t index);

/* One fold's part of a block, and the sets that it goes to. */
typedef struct {
    gr_fold fold;
    gr_cpu_values values, mask; /* Flat, unless the block is wide. */
    int64_t first_row, width;
    gr_cpu_states sets;
} gr_cpu_rows;

/* Whether a single row is enough for the vector loops. */
GR_INLINE bool gr_cpu_is_wide(int64_t width) { return width >= 16; }

/* Both fold the block's rows from `begin` to `end`: all into one set, with the vector loops, or
 * each into the set that `targets` lists for it, if that is not negative. */
void gr_cpu_fold_stretch(const gr_cpu_rows *rows, int64_t begin, int64_t end, int64_t set);
void gr_cpu_fold_scattered(const gr_cpu_rows *rows, int64_t begin, int64_t end,
                           const int64_t *targets);

/* Writes the results of `count` sets, for segments or groups from `first`. */
void gr_cpu_write_sets(const gr_plan *plan, gr_cpu_states sets, gr_cpu_range columns, int64_t first,
                       int64_t count);

/* Returns NULL, and fails, if there is no room for a * b words. */
void *gr_cpu_allocate_words(int64_t a, int64_t b, gr_error *err);

/* --- The entries of gr_cpu_keyed, in runs.c, segments.c and groups.c --- */

int gr_cpu_find_runs(const gr_queue *queue, const gr_plan *changes, gr_runs *runs, gr_error *err);
int gr_cpu_take_heads(const gr_queue *queue, const gr_runs *runs, const gr_heads *heads,
                      gr_error *err);
int gr_cpu_check_offsets(const gr_queue *queue, const gr_offsets *offsets, int64_t n_rows,
                         gr_findings *findings, gr_error *err);
int gr_cpu_reduce_runs(const gr_queue *queue, const gr_plan *plan, const gr_runs *runs,
                       gr_error *err);
int gr_cpu_reduce_segments(const gr_queue *queue, const gr_plan *plan, const gr_offsets *offsets,
                           gr_findings *findings, gr_error *err);
int gr_cpu_reduce_groups(const gr_queue *queue, const gr_plan *plan, const gr_labels *labels,
                         gr_findings *findings, gr_error *err);

#endif
