/* What the CPU's keyed reductions share. A task works on a strip of columns, and keeps a set of
 * states for each of several segments or groups: set s, column c is cell s * width + c. */
#ifndef GR_CPU_KEYED_H
#define GR_CPU_KEYED_H

#include "core/keyed.h"
#include "cpu/geometry.h"
#include "cpu/vector/isa.h"

/* --- keyed.c --- */

/* Cuts the columns into strips of at most `widest`, and the rows of a strip into blocks. The splits
 * are left to the caller. */
gr_cpu_geometry gr_cpu_choose_strips(const gr_plan *plan, int64_t widest);
gr_cpu_range gr_cpu_strip(const gr_plan *plan, const gr_cpu_geometry *g, int64_t index);

/* A single column lies along the block's one row, where it can be moved in one piece. */
GR_INLINE gr_cpu_block gr_cpu_keyed_block(gr_cpu_range rows, gr_cpu_range columns)
{
    return columns.count == 1 ? (gr_cpu_block){columns, rows} : (gr_cpu_block){rows, columns};
}

/* One fold's part of a block, and the sets that it goes to. */
typedef struct {
    gr_fold fold;
    gr_cpu_values values, mask; /* Flat, unless the block is wide. */
    int64_t first_row, width;
    gr_cpu_states sets;
    int cell_words; /* From a cell to the next. Only sets of one cell may have more than 1. */
    bool is_far;    /* Whether the sets are too large for L2. */
    gr_cpu_shard shard;
} gr_cpu_rows;

/* From what a machine's sink is given for a keyed block. `sets` are those of all the folds. */
gr_cpu_rows gr_cpu_rows_of(const gr_program *program, int fold, gr_cpu_values values,
                           gr_cpu_values mask, int64_t first_row, int64_t width,
                           gr_cpu_states sets);

/* Whether a single row is enough for the vector loops. */
GR_INLINE bool gr_cpu_is_wide(int64_t width) { return width >= GR_CPU_SPARE_CELLS; }

/* The fewest rows of one set that are worth the vector loops, given the fewest elements. */
GR_INLINE int64_t gr_cpu_least_stretch(int64_t width, int64_t elements)
{
    if (gr_cpu_is_wide(width)) return 1;
    return width == 1 || width >= GR_CPU_MIN_DEPTH ? gr_ceil_div(elements, width) : INT32_MAX;
}

/* The pitch of sets with this many cells. It is an odd number of cache lines, or all the words of
 * a state could compete for one set of the cache. */
GR_INLINE int64_t gr_cpu_sets_pitch(int64_t n_cells)
{
    return gr_round_up(GR_CPU_SPARE_CELLS + n_cells, 16) + 8;
}

/* Resets the spare cells at the start of `memory` and `n_cells` more, and returns the latter. */
gr_cpu_states gr_cpu_start_sets(const gr_program *program, gr_cpu_states memory, int64_t n_cells);

/* Folds the block's rows from `begin` to `end` into one set, with the vector loops. */
void gr_cpu_fold_stretch(const gr_cpu_rows *rows, int64_t begin, int64_t end, int64_t set);

/* Folds the rows from `begin` to `end` of a block that is not wide, an element at a time. Row r
 * goes to set labels[r], unless that is -1. */
void gr_cpu_fold_singly(const gr_cpu_rows *rows, int64_t begin, int64_t end, gr_cpu_labels labels);

/* Writes the results of `count` sets, for segments or groups from `first`. */
void gr_cpu_write_sets(const gr_plan *plan, gr_cpu_states sets, gr_cpu_range columns, int64_t first,
                       int64_t count);

/* Returns NULL, and fails, if there is no room for a * b words. */
void *gr_cpu_allocate_words(int64_t a, int64_t b, gr_error *err);

#endif
