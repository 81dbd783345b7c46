/* One pass over a tile, which adds up a pair of terms in doubles for each cell. The order of the
 * additions is the same for vectors of any width. */
#ifndef GR_CPU_VECTOR_REAL_PASS_H
#define GR_CPU_VECTOR_REAL_PASS_H

#include "cpu/vector/ahead.h"
#include "cpu/vector/edges.h"
#include "cpu/vector/real_terms.h"

/* The pairs of many cells. */
typedef struct {
    double *a, *b;
} pairs;

/* All of these arrays are PER_CELL. */
typedef struct {
    const double *parameters;
    pairs out;
} pass_arrays;

/* Whether the accuracy rule limits how many additions may follow each other. */
GR_INLINE bool limits_chains(pass k)
{
    if (k.term == DEVIATIONS) return k.dtype != GR_F32;
    return (k.dtype == GR_F64 || k.dtype == GR_C128 || k.dtype == GR_I64) && k.term != PRODUCT &&
           k.term != POWERS;
}

GR_INLINE pair pair_at(term t, pairs all, int64_t j)
{
    return (pair){reals_at(all.a + j), has_b(t) ? reals_at(all.b + j) : every_real(0)};
}

GR_INLINE void set_pair(term t, pairs all, int64_t j, pair x)
{
    store_vector(all.a + j, (vector)x.a);
    if (has_b(t)) store_vector(all.b + j, (vector)x.b);
}

/* --- Columns. A step is a row from each eighth of the tile. --- */

/* Sets `out` to the sums of steps [first, end), and of the odd rows if `first` is 0. The last
 * vector reads some columns again, and is stored after the others all the same. */
GR_INLINE void join_steps(pass k, const gr_cpu_tile *tile, int64_t first, int64_t end,
                          const double *parameters, pairs out)
{
    const term t = k.term;
    const gr_cpu_values values = tile->values;
    const int64_t n = tile->n_columns, n_rows = tile->n_rows, n_steps = n_rows / COLUMN_STREAMS;
    const int64_t apart_bytes = n_steps * values.pitch_bytes;
    const lookahead ahead = lookahead_of(tile, k.itemsize);
    const int64_t n_odd = first == 0 ? n_rows % COLUMN_STREAMS : 0;
    for (int64_t j = 0; n_odd > 0 && j < n; j += REALS) {
        const int64_t column = gr_min(j, n - REALS);
        const reals p = has_parameter(t) ? reals_at(parameters + column) : every_real(0);
        const char *at = row_at(values, n_rows - n_odd) + column * k.itemsize;
        pair sums = neutral(t);
        ROLLED
        for (int64_t r = 0; r < n_odd; r++)
            sums = join_terms(k, sums, at + r * values.pitch_bytes, p);
        set_pair(t, out, j, sums);
    }
    for (int64_t r = first; r < end; r++) {
        const bool starts = r == first && n_odd == 0;
        for (int64_t j = 0; j < n; j += REALS) {
            const int64_t column = gr_min(j, n - REALS);
            const reals p = has_parameter(t) ? reals_at(parameters + column) : every_real(0);
            const char *at = row_at(values, r) + column * k.itemsize;
            look_down_columns(ahead, row_at(values, r), apart_bytes, j * k.itemsize);
            const pair more = join(t, four_terms(k, at, apart_bytes, p),
                                   four_terms(k, at + 4 * apart_bytes, apart_bytes, p));
            set_pair(t, out, j, join(t, starts ? neutral(t) : pair_at(t, out, j), more));
        }
    }
}

GR_INLINE void pass_columns(pass k, const gr_cpu_tile *tile, pass_arrays arrays)
{
    PER_CELL(double, a);
    PER_CELL(double, b);
    const term t = k.term;
    const pairs out = arrays.out, part = {a, b};
    const int64_t n = tile->n_columns, n_steps = tile->n_rows / COLUMN_STREAMS;
    const int64_t group =
        (limits_chains(k) ? GR_CPU_SIMPLE_SUM_ROWS : GR_CPU_MAX_DEPTH) / COLUMN_STREAMS;
    /* The first group is the short one, since it has the odd rows too. */
    int64_t first = 0, end = (n_steps - 1) % group + 1;
    do {
        join_steps(k, tile, first, end, arrays.parameters, first == 0 ? out : part);
        for (int64_t j = 0; first > 0 && j < n; j += REALS)
            set_pair(t, out, j, join(t, pair_at(t, out, j), pair_at(t, part, j)));
        first = end;
        end += group;
    } while (limits_chains(k) && first < n_steps);
    set_pair(t, out, n - REALS, pair_at(t, out, (n - 1) & -REALS));
}

/* --- Rows. Each is dealt out to four chains, as if they were columns. --- */

enum { CHAINS = 4, CHAIN_VECTORS = CHAINS / REALS, STEP_ELEMENTS = 4 * CHAINS };

typedef struct {
    pair vectors[CHAIN_VECTORS];
} chains;

/* Only the first `n` of the elements count. They are a row's odd ones, which come first since any
 * jump would upset the prefetcher. */
GR_INLINE chains start_chains(pass k, const char *row, int64_t n, reals p)
{
    chains c;
    for (int64_t v = 0; v < CHAIN_VECTORS; v++)
        c.vectors[v] = only(k.term, first_bytes((n - v * REALS) * 8),
                            terms_at(k, row + v * REALS * k.itemsize, p));
    return c;
}

GR_INLINE chains extend_chains(pass k, chains c, const char *from, reals p)
{
    for (int64_t v = 0; v < CHAIN_VECTORS; v++)
        c.vectors[v] = join_terms(k, c.vectors[v], from + v * REALS * k.itemsize, p);
    return c;
}

GR_INLINE chains extend_by_four(pass k, chains c, const char *from, reals p)
{
    for (int64_t v = 0; v < CHAIN_VECTORS; v++)
        c.vectors[v] =
            join(k.term, c.vectors[v],
                 four_terms(k, from + v * REALS * k.itemsize, (int64_t)CHAINS * k.itemsize, p));
    return c;
}

/* Takes a multiple of STEP_ELEMENTS elements. */
GR_INLINE chains extend_by_fours(pass k, chains c, const char *from, int64_t n, reals p)
{
    ROLLED
    for (int64_t i = 0; i < n; i += STEP_ELEMENTS)
        c = extend_by_four(k, c, from + i * k.itemsize, p);
    return c;
}

GR_INLINE reals half_of(reals x, reals y, bool high, bool by_parts)
{
    return (reals)(by_parts ? interleave_parts((vector)x, (vector)y, high)
                            : interleave((vector)x, (vector)y, high, 8));
}

GR_INLINE pair join_halves(term t, pair x, pair y, bool by_parts)
{
    return join(t, (pair){half_of(x.a, y.a, false, by_parts), half_of(x.b, y.b, false, by_parts)},
                (pair){half_of(x.a, y.a, true, by_parts), half_of(x.b, y.b, true, by_parts)});
}

/* The totals of REALS rows, each as (chain 0 + chain 2) + (chain 1 + chain 3). */
GR_INLINE pair join_chains(term t, const chains *rows)
{
    const int last = CHAIN_VECTORS - 1;
    return join_halves(t, join_halves(t, rows[0].vectors[0], rows[REALS - 2].vectors[last], true),
                       join_halves(t, rows[1].vectors[0], rows[REALS - 1].vectors[last], true),
                       false);
}

GR_INLINE reals parameter_of(term t, const double *parameters, int64_t cell)
{
    return every_real(has_parameter(t) ? parameters[cell] : 0);
}

GR_INLINE int64_t count_odd(int64_t n, int64_t step) { return ((n - 1) & (step - 1)) + 1; }

/* The totals of STREAMS rows. The neutral term makes a sum of negative zeros positive, as a state
 * would. */
GR_INLINE void total_chains(term t, const chains *rows, pairs totals)
{
    for (int q = 0; q < STREAMS; q += REALS)
        set_pair(t, totals, q, join(t, neutral(t), join_chains(t, rows + q)));
}

GR_INLINE void copy_pair(term t, pairs to, int64_t cell, pairs from, int q)
{
    to.a[cell] = from.a[q];
    if (has_b(t)) to.b[cell] = from.b[q];
}

/* A row from each quarter of the tile, with their chains in registers. */
GR_INLINE void pass_four_rows(pass k, gr_cpu_values values, int64_t n, const int64_t *cells,
                              pass_arrays arrays)
{
    const int64_t n_odd = count_odd(n, CHAINS), step_bytes = (int64_t)CHAINS * k.itemsize;
    const int64_t n_single = limits_chains(k) ? count_odd(n, STEP_ELEMENTS) : n;
    const char *rows[STREAMS];
    chains c[STREAMS];
    reals p[STREAMS];
    UNROLLED
    for (int q = 0; q < STREAMS; q++) {
        rows[q] = row_at(values, cells[q]);
        p[q] = parameter_of(k.term, arrays.parameters, cells[q]);
        c[q] = start_chains(k, rows[q], n_odd, p[q]);
    }
    int64_t at = n_odd * k.itemsize;
    for (; at < n_single * k.itemsize; at += step_bytes) {
        UNROLLED
        for (int q = 0; q < STREAMS; q++) c[q] = extend_chains(k, c[q], rows[q] + at, p[q]);
    }
    for (; limits_chains(k) && at < n * k.itemsize; at += 4 * step_bytes) {
        UNROLLED
        for (int q = 0; q < STREAMS; q++) c[q] = extend_by_four(k, c[q], rows[q] + at, p[q]);
    }
    double a[STREAMS], b[STREAMS];
    total_chains(k.term, c, (pairs){a, b});
    UNROLLED
    for (int q = 0; q < STREAMS; q++) copy_pair(k.term, arrays.out, cells[q], (pairs){a, b}, q);
}

/* The quarters overlap if the rows do not divide evenly. */
GR_INLINE void pass_short_rows(pass k, const gr_cpu_tile *tile, int64_t first_cell,
                               pass_arrays arrays)
{
    const gr_cpu_values values = tile->values;
    const int64_t n = tile->n_columns, quarter = gr_ceil_div(tile->n_rows, STREAMS);
    const int64_t last = tile->n_rows - quarter;
    const lookahead ahead = lookahead_of(tile, k.itemsize);
    if (has_parameter(k.term)) arrays.parameters += first_cell;
    arrays.out.a += first_cell;
    if (has_b(k.term)) arrays.out.b += first_cell;
    for (int64_t r = 0; r < quarter; r++) {
        const int64_t cells[] = {r, gr_min(quarter, last) + r, gr_min(2 * quarter, last) + r,
                                 last + r};
        UNROLLED
        for (int q = 0; q < STREAMS; q++)
            look_ahead(ahead, row_at(values, cells[q]), 0, n * k.itemsize);
        pass_four_rows(k, values, n, cells, arrays);
    }
}

GR_INLINE chains neutral_chains(term t)
{
    chains c;
    for (int v = 0; v < CHAIN_VECTORS; v++) c.vectors[v] = neutral(t);
    return c;
}

/* What a + b loses in rounding to `total`, or NaN if that is not finite. */
GR_INLINE reals lost_by(reals a, reals b, reals total)
{
    const reals from_b = total - a;
    return (a - (total - from_b)) + (b - from_b);
}

GR_INLINE reals unless_nan(reals x) { return pick_reals((vector)(x == x), x, every_real(0)); }

GR_INLINE void join_compensated(term t, chains *sums, chains *errors, chains more)
{
    for (int v = 0; v < CHAIN_VECTORS; v++) {
        const pair old = sums->vectors[v], total = join(t, old, more.vectors[v]);
        sums->vectors[v] = total;
        errors->vectors[v].a += lost_by(old.a, more.vectors[v].a, total.a);
        if (has_b(t) && t != COUNTED_TOTAL)
            errors->vectors[v].b += lost_by(old.b, more.vectors[v].b, total.b);
    }
}

/* A run's first `n` elements. The odd ones take a whole step under a mask, since a loop over them
 * would be mispredicted in ragged rows. */
GR_INLINE chains start_run(pass k, const char *run, int64_t n, reals p)
{
    const int64_t n_odd = n > 0 ? count_odd(n, STEP_ELEMENTS) : 0;
    const vector counted = in_every_lane((uint64_t)n_odd, 4);
    chains c;
    for (int v = 0; v < CHAIN_VECTORS; v++) {
        pair terms[4];
        UNROLLED
        for (int64_t i = 0; i < 4; i++) {
            const int64_t first = i * CHAINS + (int64_t)v * REALS;
            const vector places = lane_numbers(8) + first, in_both_halves = places | places << 32;
            terms[i] = only(k.term, BY_LANES(4, counted, >, in_both_halves),
                            terms_at(k, run + first * k.itemsize, p));
        }
        c.vectors[v] =
            join(k.term, join(k.term, terms[0], terms[1]), join(k.term, terms[2], terms[3]));
    }
    return extend_by_fours(k, c, run + n_odd * k.itemsize, n - n_odd, p);
}

/* The runs take turns by stretches. */
GR_INLINE void pass_bundle(pass k, const gr_cpu_tile *tile, lookahead ahead, bundle b,
                           const double *parameters, chains *sums)
{
    const term t = k.term;
    const int64_t stretch = GR_CPU_SIMPLE_SUM_ELEMENTS;
    const int64_t n_odd = b.length > 0 ? count_odd(b.length, stretch) : 0;
    const char *rest[STREAMS];
    chains errors[STREAMS];
    ROLLED
    for (int q = 0; q < b.count; q++) {
        char padded[STEP_ELEMENTS * sizeof(gr_value)];
        const int64_t n = n_odd + (q == b.count - 1 ? b.n_extra : 0);
        const char *run = readable(tile, row_at(b.runs, q), b.length, k.itemsize,
                                   (int64_t)STEP_ELEMENTS * k.itemsize, padded);
        look_ahead(ahead, run, 0, n * k.itemsize);
        sums[q] = start_run(k, run, n, parameter_of(t, parameters, b.cell + q * b.cell_step));
        if (limits_chains(k)) errors[q] = neutral_chains(t);
        rest[q] = row_at(b.runs, q) + n * k.itemsize;
    }
    if (b.length == n_odd) return;
    for (int64_t i = 0; i < b.length - n_odd; i += stretch) {
        ROLLED
        for (int q = 0; q < b.count; q++) {
            look_ahead(ahead, rest[q], i * k.itemsize, stretch * k.itemsize);
            if (t == DOT)
                look_ahead(ahead, factors_of(k, rest[q]), i * k.itemsize, stretch * k.itemsize);
            const chains more = extend_by_fours(
                k, limits_chains(k) ? neutral_chains(t) : sums[q], rest[q] + i * k.itemsize,
                stretch, parameter_of(t, parameters, b.cell + q * b.cell_step));
            if (limits_chains(k))
                join_compensated(t, &sums[q], &errors[q], more);
            else
                sums[q] = more;
        }
    }
    if (!limits_chains(k)) return;
    ROLLED
    for (int q = 0; q < b.count; q++)
        for (int v = 0; v < CHAIN_VECTORS; v++) {
            const pair lost = errors[q].vectors[v];
            sums[q].vectors[v] =
                join(t, sums[q].vectors[v], (pair){unless_nan(lost.a), unless_nan(lost.b)});
        }
}

/* With the same bits as pass_bundle. Two operands are streams enough, and eight would be slower. */
GR_INLINE void pass_runs_in_turn(pass k, const gr_cpu_tile *tile, lookahead ahead, bundle b,
                                 chains *sums)
{
    ROLLED
    for (int q = 0; q < b.count; q++) {
        const bundle one = {.runs = {row_at(b.runs, q), 0},
                            .length = b.length,
                            .count = 1,
                            .n_extra = q == b.count - 1 ? b.n_extra : 0};
        chains own;
        pass_bundle(k, tile, ahead, one, NULL, &own);
        sums[q] = own;
    }
}

GR_INLINE void pass_long_rows(pass k, const gr_cpu_tile *given, pass_arrays arrays)
{
    const gr_cpu_tile tile = *given; /* A copy, which no store to a result can change. */
    const term t = k.term;
    const lookahead ahead = lookahead_of(&tile, k.itemsize);
    chains sums[STREAMS];
    for (int q = 0; q < STREAMS; q++) sums[q] = neutral_chains(t);
    for (int64_t i = 0, n = count_bundles(&tile, k.itemsize); i < n;) {
        /* Rows that go singly are still totalled STREAMS at a time. */
        int64_t cells[STREAMS];
        int n_runs = 0;
        bool are_quarters = false;
        for (; i < n && n_runs < STREAMS; i++) {
            const bundle b = bundle_at(&tile, i, k.itemsize);
            if (n_runs + b.count > STREAMS) break;
            if (t == DOT)
                pass_runs_in_turn(k, &tile, ahead, b, sums + n_runs);
            else
                pass_bundle(k, &tile, ahead, b, arrays.parameters, sums + n_runs);
            ROLLED
            for (int q = 0; q < b.count; q++) cells[n_runs++] = b.cell + q * b.cell_step;
            are_quarters = is_quartered(b);
        }
        double first[STREAMS], second[STREAMS];
        const pairs totals = {first, second};
        total_chains(t, sums, totals);
        if (are_quarters) { /* Their four totals are joined as four chains are. */
            for (int q = 0; q < REALS; q++)
                for (int v = 0; v < CHAIN_VECTORS; v++)
                    sums[q].vectors[v] = pair_at(t, totals, (int64_t)v * REALS);
            set_pair(t, totals, 0, join_chains(t, sums));
            n_runs = 1;
        }
        ROLLED
        for (int q = 0; q < n_runs; q++) copy_pair(t, arrays.out, cells[q], totals, q);
    }
}

/* Each loop costs the build a tenth of a second, so only common passes have one for short rows. */
enum { USUAL_LOOPS = 1, SHORT_LOOP = 2, ALL_LOOPS = USUAL_LOOPS | SHORT_LOOP };

/* The passes that are compiled. Columns: term, whether it skips NaN, loops, dtype and its size. */
#define FLOAT_PASSES(X, ...) X(__VA_ARGS__, F32, 4) X(__VA_ARGS__, F64, 8)
#define COMPLEX_PASSES(X, ...) X(__VA_ARGS__, C64, 8) X(__VA_ARGS__, C128, 16)
#define WIDE_INTEGER_PASSES(X, ...) X(__VA_ARGS__, I32, 4) X(__VA_ARGS__, I64, 8)
#define NARROW_INTEGER_PASSES(X, ...) X(__VA_ARGS__, U8, 1) X(__VA_ARGS__, I16, 2)
#define PASSES(X)                                                                                  \
    FLOAT_PASSES(X, TOTAL, 0, ALL_LOOPS)                                                           \
    WIDE_INTEGER_PASSES(X, TOTAL, 0, ALL_LOOPS)                                                    \
    NARROW_INTEGER_PASSES(X, TOTAL, 0, SHORT_LOOP)                                                 \
    FLOAT_PASSES(X, COUNTED_TOTAL, 1, ALL_LOOPS)                                                   \
    COMPLEX_PASSES(X, COUNTED_TOTAL, 1, USUAL_LOOPS)                                               \
    COMPLEX_PASSES(X, PARTS, 0, USUAL_LOOPS)                                                       \
    COMPLEX_PASSES(X, PARTS, 1, USUAL_LOOPS)                                                       \
    X(POWERS, 0, ALL_LOOPS, F32, 4)                                                                \
    WIDE_INTEGER_PASSES(X, POWERS, 0, ALL_LOOPS)                                                   \
    NARROW_INTEGER_PASSES(X, POWERS, 0, ALL_LOOPS)                                                 \
    FLOAT_PASSES(X, DEVIATIONS, 0, ALL_LOOPS)                                                      \
    FLOAT_PASSES(X, DEVIATIONS, 1, USUAL_LOOPS)                                                    \
    WIDE_INTEGER_PASSES(X, DEVIATIONS, 0, USUAL_LOOPS)                                             \
    X(SQUARES, 0, ALL_LOOPS, F64, 8)                                                               \
    FLOAT_PASSES(X, EXPONENTIALS, 0, USUAL_LOOPS)                                                  \
    FLOAT_PASSES(X, PRODUCT, 0, ALL_LOOPS)                                                         \
    FLOAT_PASSES(X, PRODUCT, 1, USUAL_LOOPS)

#define DEFINE_PASS(t, skips_nan, loops, dtype, size)                                              \
    static void t##_##skips_nan##_##dtype##_long(const gr_cpu_tile *tile, const void *arrays)      \
    {                                                                                              \
        if ((loops)&USUAL_LOOPS)                                                                   \
            pass_long_rows((pass){t, GR_##dtype, size, skips_nan, 0}, tile,                        \
                           *(const pass_arrays *)arrays);                                          \
    }                                                                                              \
    static void t##_##skips_nan##_##dtype##_columns(const gr_cpu_tile *tile, const void *arrays)   \
    {                                                                                              \
        if ((loops)&USUAL_LOOPS)                                                                   \
            pass_columns((pass){t, GR_##dtype, size, skips_nan, 0}, tile,                          \
                         *(const pass_arrays *)arrays);                                            \
    }                                                                                              \
    static void t##_##skips_nan##_##dtype##_short(const gr_cpu_tile *tile, int64_t first_cell,     \
                                                  const void *arrays)                              \
    {                                                                                              \
        if ((loops)&SHORT_LOOP)                                                                    \
            pass_short_rows((pass){t, GR_##dtype, size, skips_nan, 0}, tile, first_cell,           \
                            *(const pass_arrays *)arrays);                                         \
    }
PASSES(DEFINE_PASS)

#define PASS_ENTRY(t, skips_nan, loops, dtype, size)                                               \
    [t][skips_nan][GR_##dtype] = &(const tile_loops){                                              \
        .long_rows = (loops)&USUAL_LOOPS ? t##_##skips_nan##_##dtype##_long : NULL,                \
        .columns = (loops)&USUAL_LOOPS ? t##_##skips_nan##_##dtype##_columns : NULL,               \
        .short_rows = (loops)&SHORT_LOOP ? t##_##skips_nan##_##dtype##_short : NULL,               \
        .itemsize = (size),                                                                        \
        .lanes = REALS,                                                                            \
        .group = 1,                                                                                \
        .read_bytes = CHAINS * (size),                                                             \
        .longest_short = GR_CPU_SHORT_ROW << ((size) < 8),                                         \
    },
static const tile_loops *const real_passes[TERM_COUNT][2][GR_DTYPE_COUNT] = {PASSES(PASS_ENTRY)};

static void pass_products(int dtype, const gr_cpu_tile *tile, pairs out)
{
    const int64_t offset_bytes = (intptr_t)tile->factors - (intptr_t)tile->values.data;
    if (dtype == GR_F32)
        pass_long_rows((pass){DOT, GR_F32, 4, false, offset_bytes}, tile, (pass_arrays){NULL, out});
    else
        pass_long_rows((pass){DOT, GR_F64, 8, false, offset_bytes}, tile, (pass_arrays){NULL, out});
}

static void run_pass(term t, gr_fold fold, const gr_cpu_tile *tile, const double *parameters,
                     pairs out)
{
    if (tile->factors)
        pass_products(fold.dtype, tile, out);
    else
        run_loops(real_passes[t][fold.skips_nan][fold.dtype], tile,
                  &(pass_arrays){parameters, out});
}

#endif
