/* Folds a tile with any reducer, by its lift and merge alone. */
#ifndef GR_CPU_VECTOR_GENERAL_H
#define GR_CPU_VECTOR_GENERAL_H

#include "cpu/vector/cast.h"
#include "cpu/vector/states.h"

/* One element for each of `n` cells. */
typedef struct {
    const uint64_t *words; /* The values, in the widest dtype of their kind. */
    /* 1 for each value that the fold takes, and else 0. Were they bytes, the compiler would work
     * on a whole vector of them at a time, and so on more states than the registers hold. */
    const uint64_t *keeps;
    const int64_t *indices; /* Read only for a reducer that has an index. */
    int64_t n;
} cell_elements;

GR_INLINE void lift_and_merge_as(gr_fold fold, bool is_complex, cell_elements e,
                                 gr_cpu_states states)
{
    const int reducer = fold.reducer;
    INDEPENDENT
    for (int64_t j = 0; j < e.n; j++) {
        const int64_t index = gr_reducer_has(reducer, GR_HAS_INDEX) ? e.indices[j] : 0;
        const gr_state old = gr_cpu_state_get(reducer, states, j);
        const gr_state lifted = gr_state_lift(fold, wide_value(e.words, j, is_complex), index);
        gr_state merged = gr_state_merge(reducer, old, lifted);
        /* Bit operations, unlike a choice between two states, leave the compiler no branch. */
        const uint64_t keep = -e.keeps[j];
        for (int w = 0; w < gr_state_words(reducer); w++)
            merged.words[w] = (merged.words[w] & keep) | (old.words[w] & ~keep);
        gr_cpu_state_set(reducer, states, j, merged);
    }
}

GR_INLINE void lift_and_merge_with(int reducer, gr_fold fold, cell_elements e, gr_cpu_states states)
{
    fold.reducer = (uint8_t)reducer;
    fold.skips_nan = false; /* `keeps` has left them out. */
    if (folds_complex(reducer, fold.dtype))
        lift_and_merge_as(fold, true, e, states);
    else
        lift_and_merge_as(fold, false, e, states);
}

#define LIFT_AND_MERGE_CASE(name, ...)                                                             \
    case GR_R_##name: lift_and_merge_with(GR_R_##name, fold, e, states); break;
COMPILED_ONCE void lift_and_merge(gr_fold fold, cell_elements e, gr_cpu_states states)
{
    switch (fold.reducer) {
        GR_REDUCERS(LIFT_AND_MERGE_CASE)
    default: break;
    }
}

/* Sets `keeps` for each of the values that the fold takes. `mask` may be NULL. */
static void find_kept(gr_fold fold, const uint64_t *words, const char *mask, int64_t n,
                      uint64_t *restrict keeps)
{
    if (mask)
        for (int64_t i = 0; i < n; i++) keeps[i] = (uint8_t)mask[i];
    else
        for (int64_t i = 0; i < n; i++) keeps[i] = 1;
    if (!fold.skips_nan) return;
    const double *x = (const double *)words;
    if (gr_dtype_in(fold.dtype, GR_COMPLEXES))
        for (int64_t i = 0; i < n; i++) keeps[i] &= !isunordered(x[2 * i], x[2 * i + 1]);
    else if (gr_dtype_in(fold.dtype, GR_FLOATS))
        for (int64_t i = 0; i < n; i++) keeps[i] &= x[i] == x[i];
}

/* Gives `n` neighbours in a row of the tile, from `column` on, to the first `n` cells. */
static void fold_neighbours(gr_fold fold, const gr_cpu_tile *tile, int64_t row, int64_t column,
                            int64_t n, gr_cpu_states states)
{
    _Alignas(64) uint64_t buffer[2 * GR_CPU_TILE_CELLS];
    PER_CELL(uint64_t, keeps);
    PER_CELL(int64_t, indices);
    const char *values = row_at(tile->values, row) + column * gr_itemsize(fold.dtype);
    const uint64_t *words = widened(fold.dtype, values, n, buffer);
    find_kept(fold, words, tile->mask.data ? row_at(tile->mask, row) + column : NULL, n, keeps);
    if (gr_reducer_has(fold.reducer, GR_HAS_INDEX))
        for (int64_t j = 0; j < n; j++)
            indices[j] = tile->along_rows ? index_of(tile, row, column + j)
                                          : index_of(tile, column + j, row);
    lift_and_merge(fold, (cell_elements){words, keeps, indices, n}, states);
}

/* Each merge waits for the one before, so a row is dealt out to many chains, which are merged as a
 * tree. Their number is a power of two that depends on the row's length alone. */
static void fold_row_in_chains(gr_fold fold, const gr_cpu_tile *tile, int64_t row,
                               gr_cpu_states state)
{
    enum { MOST_CHAINS = 64 };
    _Alignas(64) uint64_t words[GR_MAX_STATE_WORDS * MOST_CHAINS];
    const gr_cpu_states chains = {words, MOST_CHAINS};
    const int64_t length = tile->n_columns;
    int64_t n_chains = MOST_CHAINS;
    while (n_chains > length) n_chains /= 2;
    reset_states(fold.reducer, chains, n_chains);
    for (int64_t i = 0; i < length; i += n_chains)
        fold_neighbours(fold, tile, row, i, gr_min(n_chains, length - i), chains);
    for (int64_t half = n_chains / 2; half > 0; half /= 2)
        merge_states(fold.reducer, chains, gr_cpu_states_from(chains, half), half);
    merge_states(fold.reducer, state, chains, 1);
}

static void fold_generally(gr_fold fold, const gr_cpu_tile *tile, gr_cpu_states states)
{
    for (int64_t row = 0; row < tile->n_rows; row++) {
        if (tile->along_rows)
            fold_row_in_chains(fold, tile, row, gr_cpu_states_from(states, row));
        else
            fold_neighbours(fold, tile, row, 0, tile->n_columns, states);
    }
}

#endif
