/* The float reducers. Each makes one or two passes over a tile, adding up a pair of terms for each
 * cell, and then merges those pairs into the cells' states. */
#ifndef GR_CPU_VECTOR_REALS_H
#define GR_CPU_VECTOR_REALS_H

#include "cpu/vector/extremes.h"
#include "cpu/vector/real_pass.h"

GR_INLINE void merge_pairs(int reducer, pairs totals, gr_cpu_states states, int64_t n)
{
    const gr_fold fold = {.reducer = (uint8_t)reducer};
    INDEPENDENT
    for (int64_t j = 0; j < n; j++) {
        const gr_value x = gr_complex(totals.a[j], reducer == GR_R_complex_sum ? totals.b[j] : 0);
        merge_cell(reducer, states, j, gr_state_lift(fold, x, 0));
    }
}

static void add_counts(const double *counts, uint64_t *restrict words, int64_t n)
{
    for (int64_t j = 0; j < n; j++) words[j] += (uint64_t)count_at(counts, j);
}

GR_INLINE term term_of_totals(gr_fold fold)
{
    if (fold.reducer == GR_R_complex_sum) return PARTS;
    if (fold.reducer == GR_R_prod) return PRODUCT;
    return fold.skips_nan ? COUNTED_TOTAL : TOTAL;
}

/* Sums, products, and the count of what is not NaN. */
static void fold_totals(gr_fold fold, const gr_cpu_tile *tile, const uint64_t *selected,
                        gr_cpu_states states)
{
    PER_CELL(double, a);
    PER_CELL(double, b);
    const pairs totals = {a, b};
    const int64_t n = gr_cpu_tile_cells(tile);
    const term t = term_of_totals(fold);
    run_pass(t, fold, tile, NULL, totals);
    switch (fold.reducer) {
    case GR_R_sum: merge_pairs(GR_R_sum, totals, states, n); break;
    case GR_R_long_sum: merge_pairs(GR_R_long_sum, totals, states, n); break;
    case GR_R_complex_sum: merge_pairs(GR_R_complex_sum, totals, states, n); break;
    case GR_R_prod: merge_pairs(GR_R_prod, totals, states, n); break;
    case GR_R_count: add_counts(b, states.words, n); break;
    default: break;
    }
    if (tile->also_counts)
        add_counts(b, states.words + gr_state_words(fold.reducer) * states.pitch, n);
}

/* The moments of a cell's doubles, NaN aside, by merges, which scale what would overflow. */
COMPILED_ONCE gr_moments huge_moments(gr_fold fold, const gr_cpu_tile *tile, int64_t cell)
{
    gr_cpu_values values = elements_of_cell(tile, tile->values, sizeof(double), cell);
    int64_t length = tile->n_rows;
    if (tile->along_rows) {
        const tile_row row = row_of(tile, cell, sizeof(double));
        values.data = row.data;
        length = row.length;
    }
    gr_moments s = gr_moments_identity();
    for (int64_t i = 0; i < length; i++) {
        const gr_value x = gr_element_read(row_at(values, i), GR_F64);
        if (x.re == x.re) s = gr_moments_merge(s, gr_moments_lift(fold, x, 0));
    }
    return s;
}

/* What the passes found for each cell: see gr_moments_about. */
typedef struct {
    double *centers, *counts, *sums, *squares;
} deviations;

GR_INLINE bool is_huge(deviations d, int64_t j)
{
    return (fabs(d.centers[j]) > 0x1p400) | (d.squares[j] > 0x1p900);
}

/* Whether gr_moments_merge_modest will do for every cell, as it nearly always will. */
static bool all_are_modest(deviations d, gr_cpu_states states, int64_t n)
{
    int64_t n_others = 0;
    for (int64_t j = 0; j < n; j++) {
        const gr_moments old = gr_cpu_state_get(GR_R_moments, states, j).moments;
        /* A merge has left the old state, so that is scaled if it is huge. */
        n_others += (old.count < 0) | (old.count > 0x1p25) | is_huge(d, j);
    }
    return n_others == 0;
}

/* Folds again each cell whose passes overflowed, or whose sum would, and leaves it with nothing
 * more to merge. */
static void refold_huge(gr_fold fold, const gr_cpu_tile *tile, deviations d, gr_cpu_states states)
{
    for (int64_t j = 0; j < gr_cpu_tile_cells(tile); j++) {
        if (d.squares[j] != INFINITY && !(fabs(d.centers[j]) > 0x1p1000)) continue;
        merge_cell(GR_R_moments, states, j, (gr_state){.moments = huge_moments(fold, tile, j)});
        d.centers[j] = d.counts[j] = d.sums[j] = d.squares[j] = 0;
    }
}

GR_INLINE gr_moments moments_about(double center, double count, double sum, double squares)
{
    gr_moments s = gr_moments_about(center, count, sum, squares);
    /* An infinity has no variance, and an empty cell has divided by zero. */
    s.squares = count > 0 ? s.squares + sum * 0 : 0;
    return s;
}

GR_INLINE void merge_deviations(bool are_modest, deviations d, gr_cpu_states states, int64_t n)
{
    INDEPENDENT
    ROLLED
    for (int64_t j = 0; j < n; j++) {
        const gr_moments more = moments_about(d.centers[j], d.counts[j], d.sums[j], d.squares[j]);
        gr_state s = gr_cpu_state_get(GR_R_moments, states, j);
        s.moments = are_modest ? gr_moments_merge_modest(s.moments, more)
                               : gr_moments_merge(s.moments, more);
        gr_cpu_state_set(GR_R_moments, states, j, s);
    }
}

GR_INLINE double center_of(double sum, double count)
{
    const double mean = sum / count;
    return fabs(mean) < INFINITY ? mean : 0;
}

/* The sums of float32 powers have 29 bits to spare. Their rounding may take 10 of those, by the
 * length of its chains, and cancellation may take all but 6 of the rest. */
GR_INLINE bool cancels(double count, double sum, double squares)
{
    const double least_share = (count < 1024 ? count : 1024) * 0x1p-23;
    return sum * sum > squares * count * (1 - least_share);
}

/* These two have the sums of each cell's powers, and choose its center. They return whether some
 * cell needs a second pass, which leaves the sums of the others as they are. */
static bool center_floats(deviations d, int64_t n)
{
    int64_t n_needy = 0;
    INDEPENDENT
    ROLLED
    for (int64_t j = 0; j < n; j++) {
        n_needy += cancels(d.counts[j], d.sums[j], d.squares[j]);
        d.centers[j] = 0;
    }
    if (n_needy == 0) return false;
    INDEPENDENT
    ROLLED
    for (int64_t j = 0; j < n; j++) {
        const double center = center_of(d.sums[j], d.counts[j]);
        d.centers[j] = cancels(d.counts[j], d.sums[j], d.squares[j]) ? center : 0;
    }
    return true;
}

/* Below 2^53 nothing has been rounded, and nor is the move to the integer nearest the mean. */
static bool center_integers(deviations d, double count, int64_t n)
{
    const double share = 1 / count;
    int64_t n_needy = 0;
    INDEPENDENT
    ROLLED
    for (int64_t j = 0; j < n; j++) {
        const double sum = d.sums[j], center = (sum * share + ROUNDER) - ROUNDER;
        n_needy += d.squares[j] >= 0x1p53;
        d.centers[j] = center;
        d.sums[j] = sum - center * count;
        d.squares[j] -= center * (sum + d.sums[j]);
    }
    return n_needy > 0;
}

static void find_deviations(gr_fold fold, const gr_cpu_tile *tile, deviations d)
{
    const int64_t n = gr_cpu_tile_cells(tile);
    const double depth = (double)gr_cpu_tile_depth(tile);
    const pairs sums = {d.sums, d.squares};
    const term t = fold.skips_nan ? COUNTED_TOTAL : fold.dtype == GR_F64 ? TOTAL : POWERS;
    run_pass(t, fold, tile, NULL, sums);
    if (t == COUNTED_TOTAL)
        for (int64_t j = 0; j < n; j++) d.counts[j] = count_at(sums.b, j);
    else if (tile->ends)
        for (int64_t j = 0; j < n; j++) d.counts[j] = (double)row_of(tile, j, 0).length;
    else
        for (int64_t j = 0; j < n; j++) d.counts[j] = depth;
    if (t != POWERS)
        for (int64_t j = 0; j < n; j++) d.centers[j] = center_of(d.sums[j], d.counts[j]);
    else if (fold.dtype == GR_F32 ? !center_floats(d, n) : !center_integers(d, depth, n))
        return;
    run_pass(DEVIATIONS, fold, tile, d.centers, sums);
}

static void merge_moments(gr_fold fold, const gr_cpu_tile *tile, deviations d, gr_cpu_states states)
{
    const int64_t n = gr_cpu_tile_cells(tile);
    if (fold.dtype == GR_F32 || all_are_modest(d, states, n)) {
        merge_deviations(true, d, states, n);
    } else {
        refold_huge(fold, tile, d, states);
        merge_deviations(false, d, states, n);
    }
}

/* Under a mask, the elements left out have been made NaN and `selected` counts the others. Any
 * further NaN is then a real one. */
static void fold_moments(gr_fold fold, const gr_cpu_tile *tile, const uint64_t *selected,
                         gr_cpu_states states)
{
    PER_CELL(double, centers);
    PER_CELL(double, counts);
    PER_CELL(double, sums);
    PER_CELL(double, squares);
    const deviations found = {centers, counts, sums, squares};
    const bool finds_nan = selected && !fold.skips_nan;
    fold.skips_nan |= finds_nan;
    find_deviations(fold, tile, found);
    for (int64_t j = 0; finds_nan && j < gr_cpu_tile_cells(tile); j++) {
        if (counts[j] != (double)selected[j]) centers[j] = sums[j] = squares[j] = NAN;
        counts[j] = (double)selected[j];
    }
    merge_moments(fold, tile, found, states);
}

/* Works against the largest value so far, old state included, which leaves no merge to do. */
static void fold_log_sum(gr_fold fold, const gr_cpu_tile *tile, const uint64_t *selected,
                         gr_cpu_states states)
{
    PER_CELL(double, tops);
    PER_CELL(double, below);
    PER_CELL(double, ties);
    PER_CELL(double, scales); /* Of the old states. */
    const int64_t n = gr_cpu_tile_cells(tile);
    find_best((gr_fold){.dtype = fold.dtype, .skips_nan = true}, tile, below, NULL);
    cast_values(tops, GR_F64, below, fold.dtype, n);
    for (int64_t j = 0; j < n; j++) {
        const double old_top = gr_cpu_state_get(GR_R_log_sum, states, j).log_sum.top;
        tops[j] = tops[j] > old_top ? tops[j] : old_top;
        scales[j] = old_top - tops[j];
    }
    run_pass(EXPONENTIALS, fold, tile, tops, (pairs){below, ties});
    for (int64_t j = 0; j < n; j += REALS)
        store_vector(scales + j, (vector)exp_of_negative(reals_at(scales + j)));
    INDEPENDENT
    for (int64_t j = 0; j < n; j++) {
        const gr_log_sum old = gr_cpu_state_get(GR_R_log_sum, states, j).log_sum;
        const double lowered = (1 + old.rest) * scales[j];
        const double rest = old.top == tops[j] ? old.rest + (below[j] + ties[j])
                                               : lowered + below[j] + (ties[j] - 1);
        const gr_log_sum s = {rest == rest ? tops[j] : NAN, fabs(tops[j]) < INFINITY ? rest : 0};
        gr_cpu_state_set(GR_R_log_sum, states, j, (gr_state){.log_sum = s});
    }
}

static void fold_norm(gr_fold fold, const gr_cpu_tile *tile, const uint64_t *selected,
                      gr_cpu_states states)
{
    PER_CELL(double, largest);
    PER_CELL(double, scales);
    PER_CELL(double, squares);
    const int64_t n = gr_cpu_tile_cells(tile);
    if (fold.dtype == GR_F64) {
        find_magnitudes(tile, largest);
        for (int64_t j = 0; j < n; j++)
            scales[j] = gr_norm_unit(-gr_norm_lift(fold, gr_real(largest[j]), 0).band);
        run_pass(SQUARES, fold, tile, scales, (pairs){squares, NULL});
    } else { /* A float's square always fits a double. */
        run_pass(POWERS, fold, tile, NULL, (pairs){scales, squares});
        for (int64_t j = 0; j < n; j++) largest[j] = 1;
    }
    INDEPENDENT
    for (int64_t j = 0; j < n; j++) {
        const gr_norm more = {gr_norm_lift(fold, gr_real(largest[j]), 0).band, squares[j]};
        merge_cell(GR_R_norm, states, j, (gr_state){.norm = more});
    }
}

#endif
