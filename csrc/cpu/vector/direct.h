/* Folds a tile that holds all of its outputs' elements straight into their results. With a few
 * elements to each output, its state would cost more than they do. The bits are the same. */
#ifndef GR_CPU_VECTOR_DIRECT_H
#define GR_CPU_VECTOR_DIRECT_H

#include "cpu/vector/reals.h"
#include "cpu/vector/words.h"

/* Where a float result is made, before `narrow_floats`. */
GR_INLINE double *doubles_for(const gr_cpu_tile *tile, double *buffer)
{
    return tile->result->dtype == GR_F64 ? tile->results : buffer;
}

static void narrow_floats(const gr_cpu_tile *tile, const double *values)
{
    if (values != tile->results)
        cast_values(tile->results, tile->result->dtype, values, GR_F64, gr_cpu_tile_cells(tile));
}

static void write_totals(gr_fold fold, const gr_cpu_tile *tile)
{
    PER_CELL(double, totals);
    PER_CELL(double, other);
    const int64_t n = gr_cpu_tile_cells(tile);
    if (fold.reducer == GR_R_int_sum) {
        add_integers(fold, tile, (uint64_t *)other);
        cast_values(totals, GR_F64, other, GR_I64, n);
    } else {
        run_pass(term_of_totals(fold), fold, tile, NULL, (pairs){totals, other});
    }
    const double depth = (double)gr_cpu_tile_depth(tile);
    double *means = doubles_for(tile, totals);
    if (tile->also_counts) {
        bool *has_any = tile->has_any;
        INDEPENDENT
        for (int64_t j = 0; j < n; j++) means[j] = totals[j] / count_at(other, j);
        INDEPENDENT
        for (int64_t j = 0; j < n; j++) has_any[j] = count_at(other, j) != 0;
    } else if (tile->result->kind == GR_AS_MEAN && means == totals) {
        float *narrow = tile->results;
        INDEPENDENT
        for (int64_t j = 0; j < n; j++) narrow[j] = (float)(totals[j] / depth);
        return;
    } else if (tile->result->kind == GR_AS_MEAN) {
        INDEPENDENT
        for (int64_t j = 0; j < n; j++) means[j] = totals[j] / depth;
    }
    narrow_floats(tile, tile->result->kind == GR_AS_MEAN ? means : totals);
}

/* Huge values have to be scaled, and go through `states` after all. */
static void write_spreads(gr_fold fold, const gr_cpu_tile *tile, gr_cpu_states states)
{
    PER_CELL(double, centers);
    PER_CELL(double, counts);
    PER_CELL(double, sums);
    PER_CELL(double, squares);
    const deviations d = {centers, counts, sums, squares};
    const int64_t n = gr_cpu_tile_cells(tile);
    const double depth = (double)gr_cpu_tile_depth(tile), ddof = tile->result->parameter;
    const bool is_root = tile->result->kind == GR_AS_DEVIATION;
    double *spreads = doubles_for(tile, counts);
    find_deviations(fold, tile, d);
    int64_t n_huge = 0;
    for (int64_t j = 0; fold.dtype == GR_F64 && j < n; j++) n_huge += is_huge(d, j);
    if (n_huge > 0) {
        reset_states(GR_R_moments, states, n);
        merge_moments(fold, tile, d, states);
        for (int64_t j = 0; j < n; j++) {
            const gr_moments s = gr_cpu_state_get(GR_R_moments, states, j).moments;
            spreads[j] = gr_moments_spread(fold, s, gr_moments_identity(), ddof, is_root);
            ONE_AT_A_TIME;
        }
    } else {
        INDEPENDENT
        for (int64_t j = 0; j < n; j++)
            spreads[j] = moments_about(0, depth, sums[j], squares[j]).squares / (depth - ddof);
        for (int64_t j = 0; is_root && j < n; j++) spreads[j] = sqrt(spreads[j]);
    }
    narrow_floats(tile, spreads);
}

static void write_best(gr_fold fold, const gr_cpu_tile *tile)
{
    PER_CELL(uint64_t, best);
    const int64_t n = gr_cpu_tile_cells(tile);
    const bool locates = fold.reducer == GR_R_arg_extreme;
    if (fold.reducer == GR_R_bit_and || fold.reducer == GR_R_bit_or)
        fold.least = fold.reducer == GR_R_bit_and;
    find_best(fold, tile, best, locates ? tile->results : NULL);
    if (locates)
        find_indices(fold, tile, best, NULL, tile->results);
    else if (fold.dtype == GR_BOOL)
        cast_values(tile->results, GR_BOOL, best, GR_BOOL, n);
    else
        memcpy(tile->results, best, (size_t)(n * gr_itemsize(fold.dtype)));
}

static void fold_to_results(gr_fold fold, const gr_cpu_tile *tile, gr_cpu_states states)
{
    if (fold.reducer == GR_R_moments)
        write_spreads(fold, tile, states);
    else if (fold.reducer == GR_R_int_sum && tile->result->kind == GR_AS_VALUE)
        add_integers(fold, tile, tile->results);
    else if (fold.reducer == GR_R_prod || gr_reducer_has(fold.reducer, GR_IS_TOTAL))
        write_totals(fold, tile);
    else
        write_best(fold, tile);
}

#endif
