/* One pass over a tile of floats, which adds up a pair of terms for each cell. */
#ifndef GR_CPU_VECTOR_REAL_PASS_H
#define GR_CPU_VECTOR_REAL_PASS_H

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
    return k.is_double && k.term != PRODUCT && k.term != LARGEST && k.term != MAGNITUDE &&
           k.term != COMPLEX_COUNT;
}

GR_INLINE pair neutral(term t)
{
    return (pair){t == PRODUCT ? 1 : t == LARGEST ? -INFINITY : 0, 0};
}

GR_INLINE pair join(term t, pair x, pair y)
{
    if (t == PRODUCT) return (pair){x.a * y.a, 0};
    if (t == LARGEST || t == MAGNITUDE) return (pair){x.a > y.a ? x.a : y.a, 0};
    return (pair){x.a + y.a, has_b(t) ? x.b + y.b : 0};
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

/* Joins steps [first, end) to `out`. A step is a row from each quarter of the tile, and step -1 is
 * the rows that are left over. */
GR_INLINE void join_rows(pass k, const gr_cpu_tile *tile, int64_t first, int64_t end,
                         const double *parameters, pairs out)
{
    const term t = k.term;
    const int64_t n = tile->n_columns, quarter = tile->n_rows / STREAMS;
    const gr_cpu_values values = tile->values;
    for (int64_t r = STREAMS * quarter; first < 0 && r < tile->n_rows; r++) {
        INDEPENDENT
        ROLLED
        for (int64_t j = 0; j < n; j++)
            join_pair(t, out, j, term_at(k, row_at(values, r), j, parameter_at(t, parameters, j)));
    }
    for (int64_t r = gr_max(first, 0); r < end; r++) {
        INDEPENDENT
        ROLLED
        for (int64_t j = 0; j < n; j++)
            join_pair(t, out, j,
                      four_terms(k, row_at(values, r), quarter * values.pitch_bytes, j,
                                 parameter_at(t, parameters, j)));
        ONE_AT_A_TIME;
    }
}

GR_INLINE void pass_columns(pass k, const gr_cpu_tile *tile, const double *parameters, pairs out)
{
    PER_CELL(double, a);
    PER_CELL(double, b);
    const term t = k.term;
    const int64_t n = tile->n_columns, end = tile->n_rows / STREAMS;
    const int64_t first = tile->n_rows % STREAMS ? -1 : 0;
    const int64_t group = limits_chains(k) ? GR_CPU_SIMPLE_SUM_ROWS / STREAMS : end - first;
    for (int64_t step = first; step < end; step += group) {
        const bool is_first = step == first || !limits_chains(k);
        const pairs part = is_first ? out : (pairs){a, b};
        reset_pairs(t, part, n);
        join_rows(k, tile, step, gr_min(step + group, end), parameters, part);
        if (is_first) continue;
        INDEPENDENT
        ROLLED
        for (int64_t j = 0; j < n; j++) join_pair(t, out, j, pair_at(t, part, j));
    }
}

/* A row is added in this many chains on every instruction set, as if they were columns. */
enum { CHAINS = 16 };

/* Deals `n` elements out to the chains. The odd ones come first, from a whole load, so the row must
 * have CHAINS at least. Any jump would upset the prefetcher. */
GR_INLINE void start_chains(pass k, const char *row, int64_t n, double p, pairs chains)
{
    const term t = k.term;
    const int64_t head = (int64_t)((uint64_t)(n - 1) % CHAINS) + 1;
    ACROSS_CHAINS
    for (int64_t j = 0; j < CHAINS; j++)
        set_pair(t, chains, j, choose(j < head, term_at(k, row, j, p), neutral(t)));
    for (int64_t i = head; i < n; i += CHAINS) {
        ACROSS_CHAINS
        for (int64_t j = 0; j < CHAINS; j++) join_pair(t, chains, j, term_at(k, row, i + j, p));
        ONE_AT_A_TIME;
    }
}

/* Chains j, j + step, j + 2 * step and j + 3 * step, as a tree. */
GR_INLINE pair join_four(term t, pairs chains, int j, int step)
{
    return join(t, join(t, pair_at(t, chains, j), pair_at(t, chains, j + 2 * step)),
                join(t, pair_at(t, chains, j + step), pair_at(t, chains, j + 3 * step)));
}

GR_INLINE pair join_chains(term t, pairs chains)
{
    double a[4], b[4];
    ROLLED
    for (int j = 0; j < 4; j++) set_pair(t, (pairs){a, b}, j, join_four(t, chains, j, 4));
    return join_four(t, (pairs){a, b}, 0, 1);
}

/* Elements [start, end) of each run, which has at least CHAINS from `start` on. */
GR_INLINE void pass_stretch(pass k, bundle rows, int64_t start, int64_t end, const double *p,
                            pair *out)
{
    const term t = k.term;
    const int64_t step = 4 * (int64_t)CHAINS;
    const int64_t n_odd = (int64_t)((uint64_t)(end - start - 1) % step) + 1;
    _Alignas(64) double a[STREAMS][CHAINS], b[STREAMS][CHAINS];
    ROLLED
    for (int q = 0; q < rows.count; q++)
        start_chains(k, row_at(rows.runs, q) + start * bytes_of(k), n_odd, parameter_at(t, p, q),
                     (pairs){a[q], b[q]});
    for (int64_t i = start + n_odd; i < end; i += step) {
        ROLLED
        for (int q = 0; q < rows.count; q++) {
            const char *row = row_at(rows.runs, q) + i * bytes_of(k);
            const double own = parameter_at(t, p, q);
            ACROSS_CHAINS
            for (int64_t j = 0; j < CHAINS; j++)
                join_pair(t, (pairs){a[q], b[q]}, j,
                          four_terms(k, row, CHAINS * bytes_of(k), j, own));
        }
    }
    ROLLED
    for (int q = 0; q < rows.count; q++) out[q] = join_chains(t, (pairs){a[q], b[q]});
}

/* Joins each run to its total. Stretches of a long one are added with compensation. */
GR_INLINE void pass_bundle(pass k, bundle rows, const double *p, pair *totals)
{
    const term t = k.term;
    const int64_t n = rows.length, most = GR_CPU_SIMPLE_SUM_ELEMENTS;
    const bool is_cut = limits_chains(k) && n > most;
    gr_complex_sum sums[STREAMS];
    pair more[STREAMS];
    const int n_sums = is_cut ? rows.count : 0;
    ROLLED
    for (int q = 0; q < n_sums; q++) sums[q] = (gr_complex_sum){{totals[q].a, 0}, {totals[q].b, 0}};
    for (int64_t i = 0, end = is_cut ? (n - 1) % most + 1 : n; i < n; i = end, end += most) {
        pass_stretch(k, rows, i, end, p, more);
        ROLLED
        for (int q = 0; q < rows.count; q++) {
            if (!is_cut) totals[q] = join(t, totals[q], more[q]);
            if (is_cut) sums[q].re = gr_long_sum_merge(sums[q].re, (gr_long_sum){more[q].a, 0});
            if (is_cut && has_b(t))
                sums[q].im = gr_long_sum_merge(sums[q].im, (gr_long_sum){more[q].b, 0});
        }
    }
    ROLLED
    for (int q = 0; q < n_sums; q++) {
        const gr_value total = gr_complex_sum_finish((gr_fold){0}, sums[q]);
        totals[q] = (pair){total.re, total.im};
    }
}

GR_INLINE pair pass_few(pass k, const char *values, int64_t n, double p)
{
    pair result = neutral(k.term);
    ROLLED
    for (int64_t i = 0; i < n; i++) {
        result = join(k.term, result, term_at(k, values, i, p));
        ONE_AT_A_TIME;
    }
    return result;
}

/* Rows so short that each is read whole in its turn, with its chains in registers. */
GR_INLINE void pass_short_rows(pass k, bundle rows, const double *parameters, pairs out)
{
    const term t = k.term;
    ROLLED
    for (int q = 0; q < rows.count; q++) {
        const int64_t cell = rows.cell + q * rows.cell_step;
        const double p = parameter_at(t, parameters, cell);
        if (rows.length < CHAINS) {
            set_pair(t, out, cell, pass_few(k, row_at(rows.runs, q), rows.length, p));
            continue;
        }
        double a[CHAINS], b[CHAINS];
        start_chains(k, row_at(rows.runs, q), rows.length, p, (pairs){a, b});
        set_pair(t, out, cell, join_chains(t, (pairs){a, b}));
    }
}

GR_INLINE void pass_long_rows(pass k, bundle rows, const double *parameters, pairs out)
{
    const term t = k.term;
    double p[STREAMS];
    pair totals[STREAMS];
    ROLLED
    for (int q = 0; q < rows.count; q++) {
        p[q] = parameter_at(t, parameters, rows.cell + q * rows.cell_step);
        totals[q] = q < rows.n_extra ? term_at(k, row_at(rows.runs, STREAMS), q, p[q]) : neutral(t);
    }
    pass_bundle(k, rows, p, totals);
    if (is_quartered(rows)) {
        const pair low = join(t, totals[0], totals[1]), high = join(t, totals[2], totals[3]);
        set_pair(t, out, rows.cell, join(t, low, high));
        return;
    }
    ROLLED
    for (int q = 0; q < rows.count; q++)
        set_pair(t, out, rows.cell + q * rows.cell_step, totals[q]);
}

GR_INLINE void pass_tile(pass k, const gr_cpu_tile *given, const double *parameters, pairs out)
{
    const gr_cpu_tile tile = *given; /* A copy, which no store to a result can change. */
    if (!tile.along_rows) {
        pass_columns(k, &tile, parameters, out);
        return;
    }
    /* An exponential is too long to be compiled twice over, and too slow to gain by it. */
    const int64_t longest_short = k.term == EXPONENTIALS ? CHAINS - 1 : GR_CPU_SHORT_ROW;
    for (int64_t i = 0, n = count_bundles(&tile, bytes_of(k)); i < n; i++) {
        const bundle rows = bundle_at(&tile, i, bytes_of(k));
        if (rows.length <= longest_short)
            pass_short_rows(k, rows, parameters, out);
        else
            pass_long_rows(k, rows, parameters, out);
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

#endif
