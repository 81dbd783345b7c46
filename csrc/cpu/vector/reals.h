/* The float reducers. Each makes one or two passes over a tile, adding up a pair of terms for each
 * cell, and then merges those pairs into the cells' states. */
#ifndef GR_CPU_VECTOR_REALS_H
#define GR_CPU_VECTOR_REALS_H

#include "cpu/vector/states.h"

GR_INLINE double multiply_add(double a, double b, double c)
{
#if defined(GR_CPU_HAS_AVX2) || defined(FP_FAST_FMA)
    return fma(a, b, c);
#else
    return a * b + c;
#endif
}

/* exp(x) for x <= 0 or NaN, within 2 ulp, with no call or branch to stop a loop vectorising. */
GR_INLINE double exp_of_negative(double x)
{
    x = x < -746 ? -746 : x;
    /* Adding this rounds to an integer k, and leaves k in the low bits. */
    const double rounder = 0x1.8p52;
    const double shifted = multiply_add(x, 0x1.71547652b82fep0, rounder);
    const double k = shifted - rounder;
    const double r = multiply_add(k, -0x1.a39ef35793c76p-33, multiply_add(k, -0x1.62e42feep-1, x));
    static const double inverse_factorials[] = {
        1. / 479001600, 1. / 39916800, 1. / 3628800, 1. / 362880, 1. / 40320, 1. / 5040, 1. / 720,
        1. / 120,       1. / 24,       1. / 6,       1. / 2,      1,          1};
    double series = 1. / 6227020800;
#pragma GCC unroll 13
    for (int i = 0; i < 13; i++) series = multiply_add(series, r, inverse_factorials[i]);
    /* 2^k may be subnormal, so it is applied in two steps. */
    return series * double_from_bits((gr_real(shifted).bits + 1023 + 64) << 52) * 0x1p-64;
}

typedef struct {
    double a, b;
} pair;

/* What a pass adds up for each element x, where p is a parameter of x's cell. */
typedef enum {
    TOTAL,         /* x */
    COUNTED_TOTAL, /* x, 1 */
    COMPLEX_COUNT, /* 1, for a complex x */
    PARTS,         /* The real and imaginary parts of x. */
    DEVIATIONS,    /* x - p, (x - p)^2 */
    SQUARES,       /* (x * p)^2 */
    EXPONENTIALS,  /* exp(x - p) if x is not p; 1 if it is. */
    PRODUCT,       /* Not a sum: the product of x. */
    LARGEST,       /* The largest x, NaN aside. */
    MAGNITUDE,     /* The largest |x|, NaN aside. */
} term;

/* The constants that one compiled pass is made for. */
typedef struct {
    term term;
    bool is_double, skips_nan;
} pass;

GR_INLINE bool is_complex(term t) { return t == COMPLEX_COUNT || t == PARTS; }
GR_INLINE int64_t bytes_of(pass k) { return (k.is_double ? 8 : 4) << is_complex(k.term); }

GR_INLINE bool has_b(term t)
{
    return t == COUNTED_TOTAL || t == PARTS || t == DEVIATIONS || t == EXPONENTIALS;
}
GR_INLINE bool has_parameter(term t)
{
    return t == DEVIATIONS || t == SQUARES || t == EXPONENTIALS;
}

/* Whether the accuracy rule limits how many additions may follow each other. */
GR_INLINE bool limits_chains(pass k)
{
    return k.is_double &&
           (k.term == TOTAL || k.term == COUNTED_TOTAL || k.term == PARTS || k.term == DEVIATIONS);
}

GR_INLINE pair neutral(term t)
{
    return (pair){t == PRODUCT ? 1 : t == LARGEST ? -INFINITY : 0, 0};
}

GR_INLINE pair join(term t, pair x, pair y)
{
    if (t == PRODUCT) return (pair){x.a * y.a, 0};
    if (t == LARGEST || t == MAGNITUDE) return (pair){x.a > y.a ? x.a : y.a, 0};
    return (pair){x.a + y.a, x.b + y.b};
}

GR_INLINE pair choose(bool first, pair x, pair y)
{
    return (pair){first ? x.a : y.a, first ? x.b : y.b};
}

GR_INLINE double real_at(pass k, const char *values, int64_t i)
{
    return k.is_double ? ((const double *)values)[i] : ((const float *)values)[i];
}

GR_INLINE pair term_at(pass k, const char *values, int64_t i, double p)
{
    const double x = real_at(k, values, is_complex(k.term) ? 2 * i : i);
    const double y = is_complex(k.term) ? real_at(k, values, 2 * i + 1) : x;
    pair t = {x, 1};
    if (k.term == COMPLEX_COUNT) t.a = 1;
    if (k.term == PARTS) t.b = y;
    if (k.term == DEVIATIONS) t = (pair){x - p, (x - p) * (x - p)};
    if (k.term == SQUARES) t.a = (x * p) * (x * p);
    if (k.term == EXPONENTIALS) t = choose(x == p, (pair){0, 1}, (pair){exp_of_negative(x - p), 0});
    if (k.term == MAGNITUDE) t.a = fabs(x);
    const bool skips_nan = k.skips_nan || k.term == LARGEST || k.term == MAGNITUDE;
    return choose(skips_nan && isunordered(x, y), neutral(k.term), t);
}

/* Four elements as a tree, which rounds less than a chain and has less latency. */
GR_INLINE pair four_terms(pass k, const char *values, int64_t step_bytes, int64_t i, double p)
{
    const pair low = join(k.term, term_at(k, values, i, p), term_at(k, values + step_bytes, i, p));
    return join(k.term, low,
                join(k.term, term_at(k, values + 2 * step_bytes, i, p),
                     term_at(k, values + 3 * step_bytes, i, p)));
}

/* The pairs of many cells. */
typedef struct {
    double *a, *b;
} pairs;

GR_INLINE pair pair_at(term t, pairs all, int64_t j)
{
    return (pair){all.a[j], has_b(t) ? all.b[j] : 0};
}

GR_INLINE void set_pair(term t, pairs all, int64_t j, pair x)
{
    all.a[j] = x.a;
    if (has_b(t)) all.b[j] = x.b;
}

GR_INLINE void join_pair(term t, pairs all, int64_t j, pair x)
{
    set_pair(t, all, j, join(t, pair_at(t, all, j), x));
}

GR_INLINE double parameter_at(term t, const double *parameters, int64_t cell)
{
    return has_parameter(t) ? parameters[cell] : 0;
}

GR_INLINE void reset_pairs(term t, pairs all, int64_t n)
{
    for (int64_t j = 0; j < n; j++) set_pair(t, all, j, neutral(t));
}

/* Joins rows [first, end) to `out`: singly up to `fours`, and from there four at a time. */
GR_INLINE void join_rows(pass k, const gr_cpu_tile *tile, int64_t first, int64_t fours, int64_t end,
                         const double *parameters, pairs out)
{
    const term t = k.term;
    const int64_t n = tile->n_columns;
    const gr_cpu_values values = tile->values;
    for (int64_t r = first; r < fours; r++) {
        INDEPENDENT
        for (int64_t j = 0; j < n; j++)
            join_pair(t, out, j, term_at(k, row_at(values, r), j, parameter_at(t, parameters, j)));
    }
    for (int64_t r = fours; r < end; r += 4) {
        INDEPENDENT
        for (int64_t j = 0; j < n; j++)
            join_pair(t, out, j,
                      four_terms(k, row_at(values, r), values.pitch_bytes, j,
                                 parameter_at(t, parameters, j)));
    }
}

GR_INLINE void pass_columns(pass k, const gr_cpu_tile *tile, const double *parameters, pairs out)
{
    PER_CELL(double, a);
    PER_CELL(double, b);
    const term t = k.term;
    const int64_t n = tile->n_columns;
    /* A pass with a parameter follows another, and finds the tile in the cache. */
    const bool singly = !has_parameter(t) && reads_in_order(tile);
    const int64_t group = singly && limits_chains(k) ? GR_CPU_SIMPLE_SUM_ROWS : tile->n_rows;
    for (int64_t r = 0; r < tile->n_rows; r += group) {
        const pairs part = r == 0 || !limits_chains(k) ? out : (pairs){a, b};
        const int64_t end = gr_min(r + group, tile->n_rows);
        reset_pairs(t, part, n);
        join_rows(k, tile, r, singly ? end : end % 4, end, parameters, part);
        if (r == 0 || !limits_chains(k)) continue;
        INDEPENDENT
        for (int64_t j = 0; j < n; j++) join_pair(t, out, j, pair_at(t, part, j));
    }
}

/* A row is added in this many chains on every instruction set, as if they were columns. */
enum { CHAINS = 16 };

/* Keeps a loop over the chains a loop until it is vectorised; unrolled first, it rarely is. */
#ifdef __clang__
#define ACROSS_CHAINS
#else
#define ACROSS_CHAINS _Pragma("GCC unroll 8")
#endif

/* Elements [start, end) of a row, which has at least CHAINS from `start` on. */
GR_INLINE pair pass_stretch(pass k, const char *row, int64_t start, int64_t end, double p)
{
    const term t = k.term;
    const int64_t step_bytes = CHAINS * bytes_of(k);
    double a[CHAINS], b[CHAINS];
    const pairs chains = {a, b};
    /* The odd elements come first, from a whole load. Any jump would upset the prefetcher. */
    const int64_t head = (int64_t)((uint64_t)(end - start - 1) % CHAINS) + 1;
    ACROSS_CHAINS
    for (int64_t j = 0; j < CHAINS; j++)
        set_pair(t, chains, j, choose(j < head, term_at(k, row, start + j, p), neutral(t)));
    int64_t i = start + head;
    for (; (end - i) % (4 * (int64_t)CHAINS) != 0; i += CHAINS) {
        ACROSS_CHAINS
        for (int64_t j = 0; j < CHAINS; j++) join_pair(t, chains, j, term_at(k, row, i + j, p));
    }
    for (; i < end; i += 4 * (int64_t)CHAINS) {
        ACROSS_CHAINS
        for (int64_t j = 0; j < CHAINS; j++)
            join_pair(t, chains, j, four_terms(k, row, step_bytes, i + j, p));
    }
#pragma GCC unroll 4
    for (int half = CHAINS / 2; half > 0; half /= 2)
        for (int j = 0; j < half; j++) join_pair(t, chains, j, pair_at(t, chains, j + half));
    return pair_at(t, chains, 0);
}

GR_INLINE pair pass_row(pass k, const char *row, int64_t n, double p)
{
    const term t = k.term;
    pair result = neutral(t);
    if (n < CHAINS) {
#pragma GCC unroll 1
        for (int64_t i = 0; i < n; i++) result = join(t, result, term_at(k, row, i, p));
        return result;
    }
    if (!limits_chains(k)) return pass_stretch(k, row, 0, n, p);
    gr_complex_sum sums = gr_complex_sum_identity();
    for (int64_t i = 0, end = (n - 1) % GR_CPU_SIMPLE_SUM_ELEMENTS + 1; i < n;
         i = end, end += GR_CPU_SIMPLE_SUM_ELEMENTS) {
        const pair more = pass_stretch(k, row, i, end, p);
        if (n <= GR_CPU_SIMPLE_SUM_ELEMENTS) return more;
        sums = gr_complex_sum_merge(sums, (gr_complex_sum){{more.a, 0}, {more.b, 0}});
    }
    const gr_value total = gr_complex_sum_finish((gr_fold){0}, sums);
    return (pair){total.re, total.im};
}

GR_INLINE void pass_tile(pass k, const gr_cpu_tile *tile, const double *parameters, pairs out)
{
    if (!tile->along_rows) {
        pass_columns(k, tile, parameters, out);
        return;
    }
    for (int64_t r = 0; r < tile->n_rows; r++) {
        const tile_row row = row_of(tile, r, bytes_of(k));
        set_pair(k.term, out, r,
                 pass_row(k, row.data, row.length, parameter_at(k.term, parameters, r)));
    }
}

/* The passes that are compiled. Columns: term, whether it skips NaN. */
#define PASSES(X)                                                                                  \
    X(TOTAL, 0)                                                                                    \
    X(COUNTED_TOTAL, 1)                                                                            \
    X(COMPLEX_COUNT, 1)                                                                            \
    X(PARTS, 0)                                                                                    \
    X(PARTS, 1)                                                                                    \
    X(DEVIATIONS, 0)                                                                               \
    X(DEVIATIONS, 1)                                                                               \
    X(SQUARES, 0)                                                                                  \
    X(EXPONENTIALS, 0)                                                                             \
    X(PRODUCT, 0)                                                                                  \
    X(PRODUCT, 1)                                                                                  \
    X(LARGEST, 0)                                                                                  \
    X(MAGNITUDE, 0)

#define DEFINE_PASS(t, skips_nan, type)                                                            \
    static void t##_##skips_nan##_##type(const gr_cpu_tile *tile, const double *parameters,        \
                                         pairs out)                                                \
    {                                                                                              \
        pass_tile((pass){t, sizeof(type) == 8, skips_nan}, tile, parameters, out);                 \
    }
#define DEFINE_PASSES(t, skips_nan)                                                                \
    DEFINE_PASS(t, skips_nan, float) DEFINE_PASS(t, skips_nan, double)
PASSES(DEFINE_PASSES)

#define PASS_ENTRY(t, skips_nan)                                                                   \
    [t][skips_nan] = {t##_##skips_nan##_float, t##_##skips_nan##_double},
static void run_pass(term t, gr_fold fold, const gr_cpu_tile *tile, const double *parameters,
                     pairs out)
{
    static void (*const passes[][2][2])(const gr_cpu_tile *, const double *,
                                        pairs) = {PASSES(PASS_ENTRY)};
    passes[t][fold.skips_nan][fold.dtype == GR_F64 || fold.dtype == GR_C128](tile, parameters, out);
}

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
    for (int64_t j = 0; j < n; j++) words[j] += (uint64_t)(int32_t)counts[j];
}

GR_INLINE term term_of_totals(gr_fold fold)
{
    if (fold.reducer == GR_R_complex_sum) return PARTS;
    if (fold.reducer == GR_R_prod) return PRODUCT;
    if (gr_dtype_in(fold.dtype, GR_COMPLEXES)) return COMPLEX_COUNT;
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
    case GR_R_count: add_counts(t == COUNTED_TOTAL ? b : a, states.words, n); break;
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

/* Whether gr_moments_merge_modest will do for every cell, as it nearly always will. */
static bool all_are_modest(deviations d, gr_cpu_states states, int64_t n)
{
    int64_t n_others = 0;
    for (int64_t j = 0; j < n; j++) {
        const gr_moments old = gr_cpu_state_get(GR_R_moments, states, j).moments;
        /* A merge has left the old state, so that is scaled if it is huge. */
        n_others += (old.count < 0) | (old.count > 0x1p25) | (fabs(d.centers[j]) > 0x1p400) |
                    (d.squares[j] > 0x1p900);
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

GR_INLINE void merge_deviations(bool are_modest, deviations d, gr_cpu_states states, int64_t n)
{
    INDEPENDENT
    for (int64_t j = 0; j < n; j++) {
        gr_moments more = gr_moments_about(d.centers[j], d.counts[j], d.sums[j], d.squares[j]);
        /* An infinity has no variance, and an empty cell has divided by zero. */
        more.squares = d.counts[j] > 0 ? more.squares + d.sums[j] * 0 : 0;
        gr_state s = gr_cpu_state_get(GR_R_moments, states, j);
        s.moments = are_modest ? gr_moments_merge_modest(s.moments, more)
                               : gr_moments_merge(s.moments, more);
        gr_cpu_state_set(GR_R_moments, states, j, s);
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
    const int64_t n = gr_cpu_tile_cells(tile);
    const bool finds_nan = selected && !fold.skips_nan;
    fold.skips_nan |= finds_nan;
    run_pass(fold.skips_nan ? COUNTED_TOTAL : TOTAL, fold, tile, NULL, (pairs){centers, counts});
    if (!fold.skips_nan && !tile->ends)
        for (int64_t j = 0; j < n; j++) counts[j] = (double)gr_cpu_tile_depth(tile);
    if (!fold.skips_nan && tile->ends)
        for (int64_t j = 0; j < n; j++) counts[j] = (double)row_of(tile, j, 0).length;
    for (int64_t j = 0; j < n; j++) {
        const double mean = centers[j] / counts[j];
        centers[j] = fabs(mean) < INFINITY ? mean : 0;
    }
    run_pass(DEVIATIONS, fold, tile, centers, (pairs){sums, squares});
    if (finds_nan) {
        for (int64_t j = 0; j < n; j++) {
            if (counts[j] != (double)selected[j]) centers[j] = sums[j] = squares[j] = NAN;
            counts[j] = (double)selected[j];
        }
    }
    const deviations found = {centers, counts, sums, squares};
    if (fold.dtype != GR_F64 || all_are_modest(found, states, n)) {
        merge_deviations(true, found, states, n);
    } else {
        refold_huge(fold, tile, found, states);
        merge_deviations(false, found, states, n);
    }
}

/* Works against the largest value so far, old state included, which leaves no merge to do. */
static void fold_log_sum(gr_fold fold, const gr_cpu_tile *tile, const uint64_t *selected,
                         gr_cpu_states states)
{
    PER_CELL(double, tops);
    PER_CELL(double, below);
    PER_CELL(double, ties);
    const int64_t n = gr_cpu_tile_cells(tile);
    run_pass(LARGEST, fold, tile, NULL, (pairs){tops, NULL});
    for (int64_t j = 0; j < n; j++) {
        const double old_top = gr_cpu_state_get(GR_R_log_sum, states, j).log_sum.top;
        tops[j] = tops[j] > old_top ? tops[j] : old_top;
    }
    run_pass(EXPONENTIALS, fold, tile, tops, (pairs){below, ties});
    INDEPENDENT
    for (int64_t j = 0; j < n; j++) {
        const gr_log_sum old = gr_cpu_state_get(GR_R_log_sum, states, j).log_sum;
        const double lowered = (1 + old.rest) * exp_of_negative(old.top - tops[j]);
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
    /* A float's square always fits a double. */
    if (fold.dtype == GR_F64)
        run_pass(MAGNITUDE, fold, tile, NULL, (pairs){largest, NULL});
    else
        for (int64_t j = 0; j < n; j++) largest[j] = 1;
    for (int64_t j = 0; j < n; j++)
        scales[j] = gr_norm_unit(-gr_norm_lift(fold, gr_real(largest[j]), 0).band);
    run_pass(SQUARES, fold, tile, scales, (pairs){squares, NULL});
    INDEPENDENT
    for (int64_t j = 0; j < n; j++) {
        const gr_norm more = {gr_norm_lift(fold, gr_real(largest[j]), 0).band, squares[j]};
        merge_cell(GR_R_norm, states, j, (gr_state){.norm = more});
    }
}

#endif
