/* The checked sum, which takes its elements one at a time in each cell. */
#ifndef GR_CPU_VECTOR_CHECKED_H
#define GR_CPU_VECTOR_CHECKED_H

#include "cpu/vector/copy.h"
#include "cpu/vector/states.h"

/* As ACROSS_CHAINS, for a body so long that more copies would only slow the build. */
#ifdef __clang__
#define TWICE
#else
#define TWICE _Pragma("GCC unroll 2")
#endif

/* A row is added in this many chains on every instruction set, as if they were columns. */
enum { CHECKED_CHAINS = 16 };

GR_INLINE double real_at(bool is_double, const char *values, int64_t i)
{
    return is_double ? ((const double *)values)[i] : ((const float *)values)[i];
}

/* Adds to each of n cells its element from each of `depth` rows. */
GR_INLINE void add_checked(bool is_double, gr_cpu_values values, int depth, gr_cpu_states states,
                           int64_t n)
{
    INDEPENDENT
    TWICE
    for (int64_t j = 0; j < n; j++) {
        gr_state s = gr_cpu_state_get(GR_R_checked_sum, states, j);
        for (int r = 0; r < depth; r++)
            s.checked_sum =
                gr_checked_sum_add(s.checked_sum, real_at(is_double, row_at(values, r), j));
        gr_cpu_state_set(GR_R_checked_sum, states, j, s);
    }
}

GR_INLINE void add_checked_rows(bool is_double, gr_cpu_values values, int64_t n_rows,
                                gr_cpu_states states, int64_t n)
{
    enum { DEPTH = 4 };
    for (; n_rows >= DEPTH; n_rows -= DEPTH, values.data = row_at(values, DEPTH))
        add_checked(is_double, values, DEPTH, states, n);
    for (; n_rows > 0; n_rows--, values.data = row_at(values, 1))
        add_checked(is_double, values, 1, states, n);
}

COMPILED_ONCE void add_checked_columns(bool is_double, gr_cpu_values values, int64_t n_rows,
                                       gr_cpu_states states, int64_t n)
{
    if (is_double)
        add_checked_rows(true, values, n_rows, states, n);
    else
        add_checked_rows(false, values, n_rows, states, n);
}

GR_INLINE gr_state checked_row(bool is_double, const char *row, int64_t n)
{
    _Alignas(64) uint64_t words[GR_MAX_STATE_WORDS * CHECKED_CHAINS] = {0};
    const gr_cpu_states chains = {words, CHECKED_CHAINS};
    const gr_cpu_values values = {row, (int64_t)CHECKED_CHAINS * (is_double ? 8 : 4)};
    add_checked_rows(is_double, values, n / CHECKED_CHAINS, chains, CHECKED_CHAINS);
    add_checked_columns(is_double, (gr_cpu_values){row_at(values, n / CHECKED_CHAINS), 0}, 1,
                        chains, n % CHECKED_CHAINS);
#pragma GCC unroll 4
    for (int half = CHECKED_CHAINS / 2; half > 0; half /= 2)
        merge_as(GR_R_checked_sum, chains, gr_cpu_states_from(chains, half), half);
    return gr_cpu_state_get(GR_R_checked_sum, chains, 0);
}

GR_INLINE void fold_checked_as(bool is_double, const gr_cpu_tile *tile, gr_cpu_states states)
{
    _Alignas(64) char turned[GR_CPU_BLOCK_BYTES];
    const int64_t cells = gr_cpu_tile_cells(tile), depth = gr_cpu_tile_depth(tile);
    gr_cpu_values columns = tile->values;
    if (tile->along_rows && depth < GR_CPU_CHECKED_ROW) {
        const int size = is_double ? 8 : 4;
        columns = (gr_cpu_values){turned, cells * size};
        copy_grid((gr_cpu_grid){(intptr_t)turned, columns.pitch_bytes, size},
                  (gr_cpu_grid){(intptr_t)tile->values.data, size, tile->values.pitch_bytes}, depth,
                  cells, size);
    }
    if (!tile->along_rows || depth < GR_CPU_CHECKED_ROW) {
        add_checked_columns(is_double, columns, depth, states, cells);
        return;
    }
    for (int64_t r = 0; r < tile->n_rows; r++)
        merge_cell(GR_R_checked_sum, states, r,
                   checked_row(is_double, row_at(tile->values, r), tile->n_columns));
}

static void fold_checked(gr_fold fold, const gr_cpu_tile *tile, const uint64_t *selected,
                         gr_cpu_states states)
{
    if (fold.dtype == GR_F64)
        fold_checked_as(true, tile, states);
    else
        fold_checked_as(false, tile, states);
}

#endif
