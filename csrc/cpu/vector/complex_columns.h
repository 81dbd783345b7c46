/* Complex products and extremes down columns, in the order and with the bits of their merges. */
#ifndef GR_CPU_VECTOR_COMPLEX_COLUMNS_H
#define GR_CPU_VECTOR_COMPLEX_COLUMNS_H

#include "cpu/vector/real_terms.h"

GR_INLINE gr_value complex_at(int dtype, gr_cpu_values values, int64_t row, int64_t column)
{
    return gr_element_read(row_at(values, row) + column * gr_itemsize(dtype), dtype);
}

GR_INLINE pair times(pair s, pair x)
{
    return (pair){s.a * x.a - s.b * x.b, s.a * x.b + s.b * x.a};
}

/* Gives each state `count` rows from `first`, with one load and one store. */
GR_INLINE void multiply_rows(int dtype, gr_cpu_values values, int64_t first, int count, int64_t n,
                             gr_cpu_states states)
{
    const pass k = {.dtype = dtype, .itemsize = gr_itemsize(dtype)};
    double *const re = (double *)states.words, *const im = re + states.pitch;
    uint64_t *const seen = states.words + 2 * states.pitch;
    int64_t j = 0;
    for (; j + REALS <= n; j += REALS) {
        const gr_cpu_values rows = {row_at(values, first) + j * k.itemsize, values.pitch_bytes};
        const pair x = load_elements(k, rows.data);
        const pair both = times((pair){reals_at(re + j), reals_at(im + j)}, x);
        const vector is_old = -load_vector(seen + j);
        pair s = {pick_reals(is_old, both.a, x.a), pick_reals(is_old, both.b, x.b)};
        UNROLLED
        for (int r = 1; r < count; r++) s = times(s, load_elements(k, row_at(rows, r)));
        store_vector(re + j, (vector)s.a);
        store_vector(im + j, (vector)s.b);
        store_vector(seen + j, in_every_lane(1, sizeof *seen));
    }
    for (; j < n; j++)
        for (int64_t r = first; r < first + count; r++) {
            const gr_value x = complex_at(dtype, values, r, j);
            merge_cell(GR_R_complex_prod, states, j, (gr_state){.complex_prod = {x.re, x.im, 1}});
            ONE_AT_A_TIME;
        }
}

/* The row's index is past any that the states have seen, so it wins no tie. */
GR_INLINE void compare_row(int dtype, bool least, gr_cpu_values values, int64_t row, int64_t index,
                           int64_t n, gr_cpu_states states)
{
    const uint64_t flip = least ? GR_SIGN_BIT : 0;
    INDEPENDENT
    ROLLED
    for (int64_t j = 0; j < n; j++) {
        const gr_value x = complex_at(dtype, values, row, j);
        const double re = double_from_bits(x.bits ^ flip);
        const double im = double_from_bits(gr_real(x.im).bits ^ flip);
        const gr_complex_extreme old =
            gr_cpu_state_get(GR_R_complex_extreme, states, j).complex_extreme;
        const bool beats = isunordered(re, im) | (re > old.re) | ((re == old.re) & (im > old.im));
        const bool wins = (beats & !isunordered(old.re, old.im)) | (old.index == GR_NO_INDEX);
        const gr_complex_extreme s = {wins ? re : old.re, wins ? im : old.im,
                                      wins ? index : old.index};
        gr_cpu_state_set(GR_R_complex_extreme, states, j, (gr_state){.complex_extreme = s});
    }
}

GR_INLINE void fold_complex_columns_as(int dtype, gr_fold fold, gr_cpu_tile tile,
                                       gr_cpu_states states)
{
    const int64_t n = tile.n_columns;
    int64_t r = 0;
    if (fold.reducer == GR_R_complex_extreme) {
        for (; r < tile.n_rows; r++)
            compare_row(dtype, fold.least, tile.values, r, index_of(&tile, 0, r), n, states);
        return;
    }
    for (; r + STREAMS <= tile.n_rows; r += STREAMS)
        multiply_rows(dtype, tile.values, r, STREAMS, n, states);
    for (; r < tile.n_rows; r++) multiply_rows(dtype, tile.values, r, 1, n, states);
}

static void fold_complex_columns(gr_fold fold, const gr_cpu_tile *tile, gr_cpu_states states)
{
    if (fold.dtype == GR_C64)
        fold_complex_columns_as(GR_C64, fold, *tile, states);
    else
        fold_complex_columns_as(GR_C128, fold, *tile, states);
}

#endif
