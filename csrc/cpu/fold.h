/* Folding values into the states of core/reducers.h. */
#ifndef GR_CPU_FOLD_H
#define GR_CPU_FOLD_H

#include "cpu/map/block.h"

/* An array of states, each of which is called a cell. An output has one cell, or several if its
 * elements are folded side by side. They are stored a word at a time, for the vector loops: word w
 * of cell j is words[w * pitch + j]. One gr_state is therefore {state.words, 1}. */
typedef struct {
    uint64_t *words;
    int64_t pitch;
} gr_cpu_states;

/* A tile is a rectangle of values to fold, of which each row, or else each column, goes to one
 * cell. It has from one value to GR_CPU_BLOCK_BYTES of them, at gr_cpu_fold_itemsize each, for at
 * most GR_CPU_MAX_CELLS cells. Columns are at most GR_CPU_MAX_DEPTH deep. With no mask, and for
 * gr_cpu_takes_large_tiles, it may have GR_CPU_TILE_CELLS, and rows of GR_CPU_TILE_ELEMENTS. */
typedef struct {
    gr_cpu_values values; /* Bools are 0 or 1, as in the mask, unless gr_cpu_takes_any_byte. */
    gr_cpu_values mask;   /* Its data may be NULL. */
    int64_t n_rows, n_columns;
    bool along_rows; /* Whether each row folds into a cell, or each column. */
    bool is_far;     /* Whether L2 is unlikely to hold the values. Never for ragged rows. */
    /* If set, the rows are ragged and have no gaps: row r ends at element ends[r], and may be
     * empty. Only for gr_cpu_takes_ragged, along rows, with no mask and n_columns = 0. */
    const int64_t *ends;
    /* For the reducers that need it, each element's index: from `indices` if that has data, or
     * else rising by `index_step` among a cell's elements, from past any that it has seen. */
    gr_cpu_values indices;
    int64_t first_index, index_step;
    /* For a sum that skips NaN: whether to count the values that it takes, in the next state. */
    bool also_counts;
    bool counts_nonzero; /* For a sum of integers: whether to add 1 for each that is not 0. */
    /* For a sum of floats along rows of over GR_CPU_SHORT_ROW, with no mask: if set, it takes each
     * value times its like among these, which have the same pitch. */
    const char *factors;
    /* If set, the tile has all of its cells' elements: their `result` goes here, and the states are
     * only scratch. Only for gr_cpu_needs_no_states, with no mask. */
    void *results;
    const gr_result *result;
    bool *has_any; /* With those and `also_counts`: whether each count is above zero. */
} gr_cpu_tile;

/* The moments of doubles may be given these as they are, with no mask, by a fold that has their
 * dtype. So may a sum, if they have 4 bytes or more. */
#define GR_CPU_READ_AS_DOUBLES                                                                     \
    (GR_ONLY(GR_U8) | GR_ONLY(GR_I16) | GR_ONLY(GR_I32) | GR_ONLY(GR_I64))

/* The 16-bit floats are widened before they are folded. */
GR_INLINE int gr_cpu_fold_itemsize(int dtype)
{
    return gr_dtype_in(dtype, GR_SHORT_FLOATS) ? 4 : gr_itemsize(dtype);
}

/* Whether a fold of bools counts every byte but 0 as true. */
GR_INLINE bool gr_cpu_takes_any_byte(int reducer)
{
    return reducer == GR_R_int_sum || reducer == GR_R_bit_and || reducer == GR_R_bit_or;
}

GR_INLINE int64_t gr_cpu_tile_cells(const gr_cpu_tile *tile)
{
    const int64_t cells = tile->along_rows ? tile->n_rows : tile->n_columns;
    if (cells < 1) __builtin_unreachable(); /* Or GCC warns that arrays of cells may be unset. */
    return cells;
}

/* The others copy their tile into a buffer. */
GR_INLINE bool gr_cpu_takes_large_tiles(gr_fold fold)
{
    return gr_cpu_fold_itemsize(fold.dtype) == gr_itemsize(fold.dtype) &&
           fold.reducer != GR_R_checked_sum;
}

/* Whether the fold has a loop that takes short rows faster than they can be transposed. */
GR_INLINE bool gr_cpu_takes_short_rows(gr_fold fold)
{
    const int reducer = fold.reducer;
    if (reducer == GR_R_int_sum)
        return gr_dtype_in(fold.dtype, GR_CPU_READ_AS_DOUBLES) && fold.dtype != GR_I64;
    if (reducer == GR_R_moments || reducer == GR_R_norm || reducer == GR_R_prod)
        return !fold.skips_nan;
    if (reducer == GR_R_count) return !gr_dtype_in(fold.dtype, GR_COMPLEXES);
    return reducer == GR_R_sum || reducer == GR_R_long_sum || reducer == GR_R_extreme ||
           reducer == GR_R_arg_extreme;
}

GR_INLINE bool gr_cpu_takes_ragged(gr_fold fold)
{
    const int reducer = fold.reducer;
    if (fold.dtype == GR_F16 || fold.dtype == GR_BF16) return false;
    return reducer == GR_R_count || reducer == GR_R_int_sum || reducer == GR_R_sum ||
           reducer == GR_R_long_sum || reducer == GR_R_complex_sum || reducer == GR_R_prod ||
           reducer == GR_R_extreme || reducer == GR_R_moments;
}

GR_INLINE int64_t gr_cpu_tile_depth(const gr_cpu_tile *tile)
{
    return tile->along_rows ? tile->n_columns : tile->n_rows;
}

/* The states of a program's fold `i`, among those of all its folds. */
GR_INLINE gr_cpu_states gr_cpu_states_of(const gr_program *program, int i, gr_cpu_states all)
{
    return (gr_cpu_states){all.words + program->state_offsets[i] * all.pitch, all.pitch};
}

/* The size of one element of result `r`. A state's words count as one element. */
GR_INLINE int gr_cpu_result_bytes(const gr_program *program, int r)
{
    const gr_result *result = &program->results[r];
    if (result->kind != GR_AS_STATE) return gr_itemsize(result->dtype);
    return gr_stored_words(program->folds[result->first]) * (int)sizeof(uint64_t);
}

GR_INLINE gr_cpu_states gr_cpu_states_from(gr_cpu_states states, int64_t cell)
{
    return (gr_cpu_states){states.words + cell, states.pitch};
}

GR_INLINE gr_state gr_cpu_state_get(int reducer, gr_cpu_states states, int64_t cell)
{
    gr_state s = {{0}};
    for (int w = 0; w < gr_state_words(reducer); w++)
        s.words[w] = states.words[w * states.pitch + cell];
    return s;
}

GR_INLINE void gr_cpu_state_set(int reducer, gr_cpu_states states, int64_t cell, gr_state s)
{
    for (int w = 0; w < gr_state_words(reducer); w++)
        states.words[w * states.pitch + cell] = s.words[w];
}

/* Whether a tile with all `length` elements of its outputs can make this result by itself. */
bool gr_cpu_needs_no_states(gr_fold fold, const gr_result *result, int64_t length);

void gr_cpu_fold_tile(gr_fold fold, const gr_cpu_tile *tile, gr_cpu_states states);

/* Folds any number of dense values into one state. `mask` may be NULL. Value i has the index
 * first_index + i, which is past any that the state has seen. */
void gr_cpu_fold_values(gr_fold fold, const void *values, const uint8_t *mask, int64_t count,
                        int64_t first_index, gr_state *state);

/* These two take the states of all a program's folds, for `n` cells. */
void gr_cpu_states_reset(const gr_program *program, gr_cpu_states states, int64_t n);
void gr_cpu_states_merge(const gr_program *program, gr_cpu_states into, gr_cpu_states from,
                         int64_t n);

/* Writes every result of the plan's program, for `n` outputs from `first`. */
void gr_cpu_states_write(const gr_plan *plan, gr_cpu_states states, int64_t first, int64_t n);

#endif
