/* The reducers. Each is a row of the table below, a state of up to GR_MAX_STATE_WORDS 8-byte words,
 * and four functions: identity, lift (one element to a state), merge and finish. Every merge is
 * commutative. The same states join GPU threads and blocks, CPU threads, streamed pieces, batches
 * and chunks.
 *
 * That is all that a back end needs, though it may have a faster way to build the state of many
 * elements. */
#ifndef GR_REDUCERS_H
#define GR_REDUCERS_H

#include "core/reducer_traits.h"

/* Columns: name, the dtypes that it folds, its traits, and the fields of its stored state in the
 * order of their words. Pickles hold the names of reducers and fields, so those cannot change. */
#define GR_REDUCERS(X)                                                                             \
    X(count, GR_ANY_DTYPE, GR_IS_TOTAL | GR_IS_COUNT, GR_FIELD(count, COUNT))                      \
    X(int_sum, GR_INTEGRAL, GR_IS_TOTAL, GR_FIELD(bits, BITS))                                     \
    X(int_prod, GR_INTEGRAL, 0, GR_FIELD(bits, BITS))                                              \
    X(bit_and, GR_INTEGRAL, 0, GR_FIELD(bits, BITS))                                               \
    X(bit_or, GR_INTEGRAL, 0, GR_FIELD(bits, BITS))                                                \
    X(bit_xor, GR_INTEGRAL, 0, GR_FIELD(bits, BITS))                                               \
    X(sum, GR_SHORT_FLOATS, GR_IS_TOTAL, GR_FIELD(total, REAL))                                    \
    X(long_sum, GR_ONLY(GR_F64), GR_IS_TOTAL, GR_FIELD(total, REAL), GR_FIELD(error, REAL))        \
    X(checked_sum, GR_FLOATS, GR_IS_EXACT, GR_FIELD(has_plus_infinity, FLAG),                      \
      GR_FIELD(has_minus_infinity, FLAG), GR_FIELD(digits, DIGITS))                                \
    X(prod, GR_FLOATS, 0, GR_FIELD(product, REAL))                                                 \
    X(extreme, GR_INTEGRAL | GR_FLOATS, GR_IS_EXTREME, GR_FIELD(rank, BITS))                       \
    X(arg_extreme, GR_INTEGRAL | GR_FLOATS, GR_IS_EXTREME | GR_HAS_INDEX, GR_FIELD(rank, BITS),    \
      GR_FIELD(index, INDEX))                                                                      \
    X(moments, GR_FLOATS, GR_MERGES_SLOWLY, GR_FIELD(count, SIGNED_COUNT), GR_FIELD(total, REAL),  \
      GR_FIELD(error, REAL), GR_FIELD(squares, NONNEGATIVE))                                       \
    X(log_sum, GR_FLOATS, GR_MERGES_SLOWLY, GR_FIELD(top, REAL), GR_FIELD(rest, NONNEGATIVE))      \
    X(norm, GR_FLOATS, 0, GR_FIELD(band, SIGN), GR_FIELD(squares, NONNEGATIVE))                    \
    X(complex_sum, GR_COMPLEXES, GR_IS_TOTAL, GR_FIELD(real_total, REAL),                          \
      GR_FIELD(real_error, REAL), GR_FIELD(imag_total, REAL), GR_FIELD(imag_error, REAL))          \
    X(complex_prod, GR_COMPLEXES, 0, GR_FIELD(real, REAL), GR_FIELD(imag, REAL),                   \
      GR_FIELD(seen, FLAG))                                                                        \
    X(complex_extreme, GR_COMPLEXES, GR_IS_EXTREME | GR_HAS_INDEX, GR_FIELD(real, REAL),           \
      GR_FIELD(imag, REAL), GR_FIELD(index, INDEX))                                                \
    X(higher_moments, GR_FLOATS, GR_MERGES_SLOWLY, GR_FIELD(count, REAL_COUNT),                    \
      GR_FIELD(mean, REAL), GR_FIELD(error, REAL), GR_FIELD(unit, NONNEGATIVE),                    \
      GR_FIELD(squares, NONNEGATIVE), GR_FIELD(cubes, REAL), GR_FIELD(fourths, REAL))

/* The kinds of result that are made from the states of one or two folds, `first` and `second`. */
#define GR_RESULT_KINDS(X)                                                                         \
    X(VALUE)     /* first, finished. */                                                            \
    X(MEAN)      /* first over second, or else over the number of elements reduced. */             \
    X(VARIANCE)  /* Of first, plus that of second (the imaginary parts). `parameter` is ddof. */   \
    X(DEVIATION) /* Its square root. */                                                            \
    X(SKEWNESS)  /* Of first: the third moment about the mean, over the variance to the 3/2. */    \
    X(KURTOSIS)  /* Of first: the fourth moment over the squared variance, less 3. */              \
    X(INDEX)     /* Where first's extreme is, or -1 if it saw nothing. */                          \
    X(RANGE)     /* first less second. */                                                          \
    X(ROOT)      /* exp(first / parameter): a p-norm from a log_sum. */                            \
    X(STATE)     /* first's words, unfinished, as consecutive uint64 values. */

/* core/state.h makes VALUE and STATE for any reducer, and MEAN, INDEX and RANGE for those with the
 * traits. These are the results that a reducer makes in its own way, as a real number. Columns: the
 * reducer, the kind, the most folds that it takes, and a function of the first fold, the two states
 * and the result's parameter. A missing second state is the identity. */
#define GR_OWN_RESULTS(X)                                                                          \
    X(moments, MEAN, 1, gr_moments_mean)                                                           \
    X(moments, VARIANCE, 2, gr_moments_variance)                                                   \
    X(moments, DEVIATION, 2, gr_moments_deviation)                                                 \
    X(higher_moments, SKEWNESS, 1, gr_skewness)                                                    \
    X(higher_moments, KURTOSIS, 1, gr_kurtosis)                                                    \
    X(log_sum, ROOT, 1, gr_log_sum_root)

/* --- One-word integer states. They wrap, so signed and unsigned values share them. --- */

#define GR_WORD_REDUCER(name, neutral, lifted, merged)                                             \
    typedef struct {                                                                               \
        uint64_t bits;                                                                             \
    } gr_##name;                                                                                   \
    GR_INLINE gr_##name gr_##name##_identity(void) { return GR_MAKE(gr_##name){neutral}; }         \
    GR_INLINE gr_##name gr_##name##_lift(gr_fold f, gr_value x, int64_t index)                     \
    {                                                                                              \
        return GR_MAKE(gr_##name){lifted};                                                         \
    }                                                                                              \
    GR_INLINE gr_##name gr_##name##_merge(gr_##name a, gr_##name b)                                \
    {                                                                                              \
        return GR_MAKE(gr_##name){a.bits merged b.bits};                                           \
    }                                                                                              \
    GR_INLINE gr_value gr_##name##_finish(gr_fold f, gr_##name s) { return gr_integer(s.bits); }

GR_WORD_REDUCER(count, 0, 1, +)
GR_WORD_REDUCER(int_sum, 0, x.bits, +)
GR_WORD_REDUCER(int_prod, 1, x.bits, *)
GR_WORD_REDUCER(bit_and, UINT64_MAX, x.bits, &)
GR_WORD_REDUCER(bit_or, 0, x.bits, |)
GR_WORD_REDUCER(bit_xor, 0, x.bits, ^)

/* --- sum: floats of up to 32 bits, for which a double has bits to spare. --- */

typedef struct {
    double total;
} gr_sum;

GR_INLINE gr_sum gr_sum_identity(void) { return GR_MAKE(gr_sum){0}; }
GR_INLINE gr_sum gr_sum_lift(gr_fold f, gr_value x, int64_t index) { return GR_MAKE(gr_sum){x.re}; }
GR_INLINE gr_sum gr_sum_merge(gr_sum a, gr_sum b) { return GR_MAKE(gr_sum){a.total + b.total}; }
GR_INLINE gr_value gr_sum_finish(gr_fold f, gr_sum s) { return gr_real(s.total); }

/* --- long_sum: doubles, with what each addition rounded away. An uncompensated total is 68 eps out
 * after 1024 terms of 0.1. --- */

typedef struct {
    double total, error;
} gr_long_sum;

GR_INLINE gr_long_sum gr_long_sum_identity(void) { return GR_MAKE(gr_long_sum){0, 0}; }

GR_INLINE gr_long_sum gr_long_sum_lift(gr_fold f, gr_value x, int64_t index)
{
    return GR_MAKE(gr_long_sum){x.re, 0};
}

/* a + b, exactly. The error is NaN if anything overflows. */
GR_INLINE gr_long_sum gr_two_sum(double a, double b)
{
    double total = a + b;
    double from_b = total - a;
    return GR_MAKE(gr_long_sum){total, (a - (total - from_b)) + (b - from_b)};
}

GR_INLINE gr_long_sum gr_long_sum_merge(gr_long_sum a, gr_long_sum b)
{
    gr_long_sum totals = gr_two_sum(a.total, b.total);
    return GR_MAKE(gr_long_sum){totals.total, a.error + b.error + totals.error};
}

GR_INLINE gr_value gr_long_sum_finish(gr_fold f, gr_long_sum s)
{
    /* An infinite total makes the error NaN. */
    return gr_real(s.total + (fabs(s.error) < INFINITY ? s.error : 0));
}

/* --- checked_sum: a long sum that knows how far from exact it can be, which is nearly always
 * enough to round it correctly. core/exact.h does that, and deals with the other cases. --- */

typedef struct {
    double total, error;
    double doubt;   /* The magnitudes of what the two have lost, summed. NaN after an overflow. */
    double special; /* The sum of the values that are not finite. */
} gr_checked_sum;

GR_INLINE gr_checked_sum gr_checked_sum_identity(void)
{
    return GR_MAKE(gr_checked_sum){0, 0, 0, 0};
}
GR_INLINE double gr_special_part(double x) { return fabs(x) < INFINITY ? 0 : x; }

GR_INLINE gr_checked_sum gr_checked_sum_lift(gr_fold f, gr_value x, int64_t index)
{
    return GR_MAKE(gr_checked_sum){x.re, 0, 0, gr_special_part(x.re)};
}

/* As a merge with the lifted value, in fewer steps. */
GR_INLINE gr_checked_sum gr_checked_sum_add(gr_checked_sum s, double x)
{
    gr_long_sum high = gr_two_sum(s.total, x);
    gr_long_sum low = gr_two_sum(s.error, high.error);
    return GR_MAKE(gr_checked_sum){high.total, low.total, s.doubt + fabs(low.error),
                                   s.special + gr_special_part(x)};
}

GR_INLINE gr_checked_sum gr_checked_sum_merge(gr_checked_sum a, gr_checked_sum b)
{
    gr_checked_sum s = gr_checked_sum_add(a, b.total);
    gr_long_sum low = gr_two_sum(s.error, b.error);
    return GR_MAKE(gr_checked_sum){s.total, low.total, s.doubt + b.doubt + fabs(low.error),
                                   a.special + b.special};
}

GR_INLINE gr_value gr_checked_sum_finish(gr_fold f, gr_checked_sum s)
{
    return gr_real(s.special != 0 ? s.special : s.total + s.error);
}

/* --- prod --- */

typedef struct {
    double product;
} gr_prod;

GR_INLINE gr_prod gr_prod_identity(void) { return GR_MAKE(gr_prod){1}; }
GR_INLINE gr_prod gr_prod_lift(gr_fold f, gr_value x, int64_t index)
{
    return GR_MAKE(gr_prod){x.re};
}
GR_INLINE gr_prod gr_prod_merge(gr_prod a, gr_prod b)
{
    return GR_MAKE(gr_prod){a.product * b.product};
}
GR_INLINE gr_value gr_prod_finish(gr_fold f, gr_prod s) { return gr_real(s.product); }

/* --- extreme: min and max of every real dtype, as the largest of an unsigned rank. NaN outranks
 * everything. No float has rank 0, and it finishes as NaN: what nanmax gives for all-NaN input. */

typedef struct {
    uint64_t rank;
} gr_extreme;

#define GR_SIGN_BIT (UINT64_C(1) << 63)

GR_INLINE gr_extreme gr_extreme_identity(void) { return GR_MAKE(gr_extreme){0}; }

GR_INLINE gr_extreme gr_extreme_lift(gr_fold f, gr_value x, int64_t index)
{
    uint64_t rank = f.least ? ~x.bits : x.bits;
    if (gr_dtype_in(f.dtype, GR_FLOATS)) {
        rank ^= x.bits & GR_SIGN_BIT ? UINT64_MAX : GR_SIGN_BIT;
        return GR_MAKE(gr_extreme){x.re != x.re ? UINT64_MAX : rank};
    }
    return GR_MAKE(gr_extreme){gr_dtype_in(f.dtype, GR_SIGNED) ? rank ^ GR_SIGN_BIT : rank};
}

GR_INLINE gr_extreme gr_extreme_merge(gr_extreme a, gr_extreme b)
{
    return GR_MAKE(gr_extreme){a.rank > b.rank ? a.rank : b.rank};
}

GR_INLINE gr_value gr_extreme_finish(gr_fold f, gr_extreme s)
{
    uint64_t bits = f.least ? ~s.rank : s.rank;
    if (gr_dtype_in(f.dtype, GR_FLOATS)) {
        if (s.rank == 0 || s.rank == UINT64_MAX) return gr_real(NAN);
        return gr_integer(bits ^ (bits & GR_SIGN_BIT ? GR_SIGN_BIT : UINT64_MAX));
    }
    return gr_integer(gr_dtype_in(f.dtype, GR_SIGNED) ? bits ^ GR_SIGN_BIT : bits);
}

/* --- arg_extreme --- */

typedef struct {
    uint64_t rank;
    int64_t index;
} gr_arg_extreme;

GR_INLINE gr_arg_extreme gr_arg_extreme_identity(void)
{
    return GR_MAKE(gr_arg_extreme){0, GR_NO_INDEX};
}

GR_INLINE gr_arg_extreme gr_arg_extreme_lift(gr_fold f, gr_value x, int64_t index)
{
    /* The two zeros tie, so they need one rank. */
    if (gr_dtype_in(f.dtype, GR_FLOATS) && x.re == 0) x.re = 0;
    return GR_MAKE(gr_arg_extreme){gr_extreme_lift(f, x, index).rank, index};
}

GR_INLINE gr_arg_extreme gr_arg_extreme_merge(gr_arg_extreme a, gr_arg_extreme b)
{
    /* NumPy reports the first extreme, and `a` need not come before `b` in the array. */
    bool take_b = b.rank > a.rank || (b.rank == a.rank && b.index < a.index);
    return GR_MAKE(gr_arg_extreme){take_b ? b.rank : a.rank, take_b ? b.index : a.index};
}

GR_INLINE gr_value gr_arg_extreme_finish(gr_fold f, gr_arg_extreme s)
{
    return gr_extreme_finish(f, GR_MAKE(gr_extreme){s.rank});
}

/* --- moments: the count, the sum, and the sum of squared deviations from the mean. It keeps a
 * long sum where Welford keeps a mean, whose rounding would swamp a spread far below it. The same
 * state therefore gives an accurate mean too.
 *
 * Where either sum could overflow, the state is "scaled": it describes the values divided by
 * 2^600, and its count is negated to say so. What that lets underflow is far too small to
 * matter beside the values that called for it. --- */

typedef struct {
    double count;
    gr_long_sum sum;
    double squares;
} gr_moments;

/* The squares of 2^62 values up to this size have a finite sum. */
#define GR_LARGEST_UNSCALED 0x1p450

/* 2^(600 * power), for a power of -1, 0 or 1. It is built from bits because, given a choice between
 * constants, a compiler multiplies by each and then picks: and a CPU underflows very slowly. */
GR_INLINE double gr_huge_unit(int64_t power)
{
    return gr_integer((uint64_t)(1023 + 600 * power) << 52).re;
}

GR_INLINE gr_moments gr_moments_identity(void) { return GR_MAKE(gr_moments){0, {0, 0}, 0}; }

GR_INLINE gr_moments gr_moments_lift(gr_fold f, gr_value x, int64_t index)
{
    return GR_MAKE(gr_moments){1, {x.re, 0}, x.re * 0}; /* An infinity has no variance. */
}

/* The state of `count` values, from the sum and the sum of squares of their differences from
 * `center`, a finite value near their mean. */
GR_INLINE gr_moments gr_moments_about(double center, double count, double sum, double squares)
{
    /* Rounded on its own: a compiler may not fuse an fma into the additions that follow. */
    double bulk = fma(center, count, 0.0);
    gr_long_sum total = gr_long_sum_merge(GR_MAKE(gr_long_sum){bulk, fma(center, count, -bulk)},
                                          GR_MAKE(gr_long_sum){sum, 0});
    /* sum / count, which is often zero, and a GPU divides zero slowly. The second step makes it
     * exact where it can be, so that equal values have no spread. */
    double share = 1 / count;
    double shift = sum * share;
    shift = fma(fma(-shift, count, sum), share, shift);
    double spread = squares < INFINITY ? squares - sum * shift : squares;
    return GR_MAKE(gr_moments){count, total, spread < 0 ? 0 : spread};
}

/* a.count * b.count * (the difference of the means), with the products kept exact. */
GR_INLINE double gr_moments_gap(gr_moments a, gr_moments b)
{
    double p = fma(b.sum.total, a.count, 0.0);
    double q = fma(a.sum.total, b.count, 0.0);
    return (p - q) + (fma(b.sum.total, a.count, -p) - fma(a.sum.total, b.count, -q)) +
           (b.sum.error * a.count - a.sum.error * b.count);
}

/* The merge of two states in one unit, whose counts are not negated. */
GR_INLINE gr_moments gr_moments_join(gr_moments a, gr_moments b, double gap)
{
    double count = a.count + b.count;
    double weight = a.count * b.count * count;
    /* Dividing `gap` itself would be as good, but a GPU divides zero slowly. */
    double between = weight > 0 ? gap * (gap * (1 / weight)) : 0;
    return GR_MAKE(gr_moments){count, gr_long_sum_merge(a.sum, b.sum),
                               a.squares + b.squares + between};
}

/* The tests below take signs where they might compare, which lets loops of merges vectorise. */
GR_INLINE int64_t gr_sign_bit(double x) { return (int64_t)(gr_real(x).bits >> 63); }

/* 1 if the state is scaled, else 0. */
GR_INLINE int64_t gr_moments_power(gr_moments s) { return gr_sign_bit(s.count); }

/* The power that it needs in order to be merged. Infinities and NaN have no use for scaling, so the
 * states of floats of up to 32 bits never have any. */
GR_INLINE int64_t gr_moments_needed_power(gr_moments s)
{
    double size = fabs(s.sum.total) + s.squares * 0x1p-550;
    return gr_moments_power(s) | gr_sign_bit(size < INFINITY ? GR_LARGEST_UNSCALED - size : 0);
}

/* The state of the values divided by gr_huge_unit(power), with its true count. */
GR_INLINE gr_moments gr_moments_in_unit(gr_moments s, int64_t power)
{
    double factor = gr_huge_unit(gr_moments_power(s) - power);
    return GR_MAKE(gr_moments){
        fabs(s.count), {s.sum.total * factor, s.sum.error * factor}, s.squares * factor * factor};
}

GR_INLINE gr_moments gr_moments_merge(gr_moments a, gr_moments b)
{
    int64_t power = gr_moments_needed_power(a) | gr_moments_needed_power(b);
    a = gr_moments_in_unit(a, power);
    b = gr_moments_in_unit(b, power);
    double gap = gr_moments_gap(a, b);
    /* Past 2^26 values the gap is rounded. If neither side has a spread, their means are two of the
     * values, and a gap of far less than their last bit is no gap. */
    double noise = a.squares + b.squares == 0 ? 0x1p-60 * fabs(a.sum.total * b.count) : 0;
    gr_moments s = gr_moments_join(a, b, fabs(gap) < noise ? 0 : gap);
    s.count = gr_integer(gr_real(s.count).bits | (uint64_t)power << 63).re;
    return s;
}

/* The same in fewer steps, for the states of floats of up to 32 bits, or of fewer than 2^26 doubles
 * that need no scaling. */
GR_INLINE gr_moments gr_moments_merge_modest(gr_moments a, gr_moments b)
{
    return gr_moments_join(a, b, gr_moments_gap(a, b));
}

GR_INLINE gr_value gr_moments_finish(gr_fold f, gr_moments s)
{
    return gr_real(gr_long_sum_finish(f, s.sum).re * gr_huge_unit(gr_moments_power(s)));
}

GR_INLINE double gr_moments_mean(gr_fold f, gr_moments s, gr_moments unused, double parameter)
{
    return gr_long_sum_finish(f, s.sum).re / fabs(s.count) * gr_huge_unit(gr_moments_power(s));
}

/* The squares of both parts of complex values, in one unit. */
GR_INLINE double gr_moments_squares(gr_moments re, gr_moments im, int64_t power)
{
    return gr_moments_in_unit(re, power).squares + gr_moments_in_unit(im, power).squares;
}

/* The variance, or its root, which may be finite where the variance is not. */
GR_INLINE double gr_moments_spread(gr_fold f, gr_moments re, gr_moments im, double ddof, bool root)
{
    double squares = re.squares + im.squares;
    double unit = 1;
    if (f.dtype == GR_F64) {
        bool is_huge = gr_moments_squares(re, im, 0) > 0x1p900;
        squares = gr_moments_squares(re, im, is_huge);
        unit = gr_huge_unit(is_huge);
    }
    double freedom = fabs(re.count) - ddof;
    double too_few = f.skips_nan ? NAN : squares * INFINITY; /* NumPy's nanvar and var differ. */
    double variance = freedom > 0 ? squares / freedom : too_few;
    return root ? sqrt(variance) * unit : variance * unit * unit;
}

GR_INLINE double gr_moments_variance(gr_fold f, gr_moments re, gr_moments im, double ddof)
{
    return gr_moments_spread(f, re, im, ddof, false);
}

GR_INLINE double gr_moments_deviation(gr_fold f, gr_moments re, gr_moments im, double ddof)
{
    return gr_moments_spread(f, re, im, ddof, true);
}

/* --- higher_moments: the count, the mean, and the sums of the second, third and fourth powers of
 * the deviations from it. The mean is a long sum, so that it may dwarf the spread.
 *
 * Only ratios are made from it, so it is free to scale: the deviations are in multiples of `unit`,
 * a power of two near the greatest, and their powers neither overflow nor underflow. --- */

typedef struct {
    double count;
    gr_long_sum mean; /* Of the values divided by 4, whose differences are all finite. */
    double unit;      /* 0 while there is no spread. */
    double squares, cubes, fourths;
} gr_higher_moments;

GR_INLINE gr_higher_moments gr_higher_moments_identity(void)
{
    return GR_MAKE(gr_higher_moments){0, {0, 0}, 0, 0, 0, 0};
}

GR_INLINE gr_higher_moments gr_higher_moments_lift(gr_fold f, gr_value x, int64_t index)
{
    return GR_MAKE(gr_higher_moments){1, {x.re / 4, 0}, 0, x.re * 0, 0,
                                      0}; /* An infinity has no spread. */
}

GR_INLINE double gr_greater(double a, double b) { return a > b ? a : b; }

/* A normal power of two near |x|, or 0 for 0. */
GR_INLINE double gr_unit_near(double x)
{
    double power = gr_integer(gr_real(x).bits & UINT64_C(0x7FF) << 52).re;
    return gr_greater(power, x == 0 ? 0 : 0x1p-1022);
}

/* For a normal power of two below 2^1023, with no division. For 0 it is finite. */
GR_INLINE double gr_unit_reciprocal(double unit)
{
    return gr_integer((UINT64_C(2 * 1023) << 52) - gr_real(unit).bits).re;
}

GR_INLINE gr_higher_moments gr_higher_moments_in_unit(gr_higher_moments s, double unit)
{
    double ratio = s.unit * gr_unit_reciprocal(unit);
    double square = ratio * ratio;
    s.unit = unit;
    s.squares *= square;
    s.cubes *= square * ratio;
    s.fourths *= square * square;
    return s;
}

/* Each side's sums move from its own mean to the new one, by the binomial theorem. */
GR_INLINE gr_higher_moments gr_higher_moments_merge(gr_higher_moments a, gr_higher_moments b)
{
    double count = a.count + b.count;
    double share = 1 / gr_greater(count, 1);
    /* An empty side takes the other's mean. */
    gr_long_sum from = {a.count > 0 ? a.mean.total : b.mean.total,
                        a.count > 0 ? a.mean.error : b.mean.error};
    gr_long_sum to = {b.count > 0 ? b.mean.total : a.mean.total,
                      b.count > 0 ? b.mean.error : a.mean.error};
    double gap = (to.total - from.total) + (to.error - from.error);
    double unit = gr_greater(gr_greater(a.unit, b.unit), gr_unit_near(gap));
    a = gr_higher_moments_in_unit(a, unit);
    b = gr_higher_moments_in_unit(b, unit);

    /* How far each side's mean lies from the new one. */
    double step = gap * gr_unit_reciprocal(unit) * share;
    double da = -step * b.count;
    double db = step * a.count;
    double a_bulk = a.count * da * da;
    double b_bulk = b.count * db * db;
    gr_higher_moments s;
    s.count = count;
    s.mean = gr_two_sum(from.total, from.error + gap * (b.count * share));
    s.unit = unit;
    s.squares = (a.squares + b.squares) + (a_bulk + b_bulk);
    s.cubes = (a.cubes + b.cubes) + (da * (3 * a.squares + a_bulk) + db * (3 * b.squares + b_bulk));
    s.fourths = (a.fourths + b.fourths) + (da * (4 * a.cubes + da * (6 * a.squares + a_bulk)) +
                                           db * (4 * b.cubes + db * (6 * b.squares + b_bulk)));
    return s;
}

GR_INLINE gr_value gr_higher_moments_finish(gr_fold f, gr_higher_moments s)
{
    return gr_real(4 * s.mean.total);
}

/* With no spread, each of these is 0 / 0. */
GR_INLINE double gr_skewness(gr_fold f, gr_higher_moments s, gr_higher_moments unused,
                             double parameter)
{
    return s.cubes / s.squares * sqrt(s.count / s.squares);
}

GR_INLINE double gr_kurtosis(gr_fold f, gr_higher_moments s, gr_higher_moments unused,
                             double parameter)
{
    return s.fourths / s.squares * (s.count / s.squares) - 3;
}

/* --- log_sum: log(sum(exp(x))) = top + log1p(rest). Leaving the top term out of `rest` keeps
 * terms far below it from being rounded away. --- */

typedef struct {
    double top, rest;
} gr_log_sum;

GR_INLINE gr_log_sum gr_log_sum_identity(void) { return GR_MAKE(gr_log_sum){-INFINITY, 0}; }

GR_INLINE gr_log_sum gr_log_sum_lift(gr_fold f, gr_value x, int64_t index)
{
    return GR_MAKE(gr_log_sum){x.re, 0};
}

GR_INLINE gr_log_sum gr_log_sum_merge(gr_log_sum a, gr_log_sum b)
{
    bool b_leads = b.top > a.top || b.top != b.top;
    gr_log_sum high = b_leads ? b : a;
    gr_log_sum low = b_leads ? a : b;
    if (fabs(high.top) < INFINITY) high.rest += (1 + low.rest) * exp(low.top - high.top);
    return high;
}

GR_INLINE gr_value gr_log_sum_finish(gr_fold f, gr_log_sum s)
{
    return gr_real(s.top + log1p(s.rest));
}

GR_INLINE double gr_log_sum_root(gr_fold f, gr_log_sum s, gr_log_sum unused, double order)
{
    return exp(gr_log_sum_finish(f, s).re / order);
}

/* --- norm: sqrt(sum(x * x)), with huge and tiny values scaled by a power of two so that their
 * squares stay in range. The sum is squares * 2^(1200 * band). --- */

typedef struct {
    int64_t band;
    double squares;
} gr_norm;

GR_INLINE gr_norm gr_norm_identity(void) { return GR_MAKE(gr_norm){-1, 0}; }
GR_INLINE double gr_norm_unit(int64_t band) { return band > 0 ? 0x1p600 : band ? 0x1p-600 : 1; }

GR_INLINE gr_norm gr_norm_lift(gr_fold f, gr_value x, int64_t index)
{
    int64_t band = (fabs(x.re) > 0x1p450) - (fabs(x.re) < 0x1p-450);
    double scaled = x.re * gr_norm_unit(-band);
    return GR_MAKE(gr_norm){band, scaled * scaled};
}

GR_INLINE gr_norm gr_norm_merge(gr_norm a, gr_norm b)
{
    gr_norm high = b.band > a.band ? b : a;
    gr_norm low = b.band > a.band ? a : b;
    double step = high.band - low.band > 1 ? 0 : gr_norm_unit(low.band - high.band);
    return GR_MAKE(gr_norm){high.band, high.squares + low.squares * step * step};
}

GR_INLINE gr_value gr_norm_finish(gr_fold f, gr_norm s)
{
    return gr_real(sqrt(s.squares) * gr_norm_unit(s.band));
}

/* --- complex_sum --- */

typedef struct {
    gr_long_sum re, im;
} gr_complex_sum;

GR_INLINE gr_complex_sum gr_complex_sum_identity(void)
{
    return GR_MAKE(gr_complex_sum){{0, 0}, {0, 0}};
}

GR_INLINE gr_complex_sum gr_complex_sum_lift(gr_fold f, gr_value x, int64_t index)
{
    return GR_MAKE(gr_complex_sum){{x.re, 0}, {x.im, 0}};
}

GR_INLINE gr_complex_sum gr_complex_sum_merge(gr_complex_sum a, gr_complex_sum b)
{
    return GR_MAKE(gr_complex_sum){gr_long_sum_merge(a.re, b.re), gr_long_sum_merge(a.im, b.im)};
}

GR_INLINE gr_value gr_complex_sum_finish(gr_fold f, gr_complex_sum s)
{
    return gr_complex(gr_long_sum_finish(f, s.re).re, gr_long_sum_finish(f, s.im).re);
}

/* --- complex_prod. Multiplying by 1+0j changes an infinity, and NumPy does it exactly once, so
 * the identity is a flag. --- */

typedef struct {
    double re, im;
    int64_t seen;
} gr_complex_prod;

GR_INLINE gr_complex_prod gr_complex_prod_identity(void)
{
    return GR_MAKE(gr_complex_prod){1, 0, 0};
}

GR_INLINE gr_complex_prod gr_complex_prod_lift(gr_fold f, gr_value x, int64_t index)
{
    return GR_MAKE(gr_complex_prod){x.re, x.im, 1};
}

GR_INLINE gr_complex_prod gr_complex_prod_merge(gr_complex_prod a, gr_complex_prod b)
{
    if (!a.seen || !b.seen) return a.seen ? a : b;
    return GR_MAKE(gr_complex_prod){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re, 1};
}

GR_INLINE gr_value gr_complex_prod_finish(gr_fold f, gr_complex_prod s)
{
    s = gr_complex_prod_merge(GR_MAKE(gr_complex_prod){1, 0, 1}, s);
    return gr_complex(s.re, s.im);
}

/* --- complex_extreme: by real, then imaginary part. The first value with a NaN in it wins whole,
 * so min and max need the index too. For a minimum the state holds the negated value. --- */

typedef struct {
    double re, im;
    int64_t index;
} gr_complex_extreme;

GR_INLINE gr_complex_extreme gr_complex_extreme_identity(void)
{
    return GR_MAKE(gr_complex_extreme){-INFINITY, -INFINITY, GR_NO_INDEX};
}

GR_INLINE gr_complex_extreme gr_complex_extreme_lift(gr_fold f, gr_value x, int64_t index)
{
    return GR_MAKE(gr_complex_extreme){f.least ? -x.re : x.re, f.least ? -x.im : x.im, index};
}

GR_INLINE gr_complex_extreme gr_complex_extreme_merge(gr_complex_extreme a, gr_complex_extreme b)
{
    bool a_nan = a.re != a.re || a.im != a.im;
    bool b_nan = b.re != b.re || b.im != b.im;
    if (a_nan != b_nan) return b_nan ? b : a;
    if (a_nan || (a.re == b.re && a.im == b.im)) return b.index < a.index ? b : a;
    return b.re > a.re || (b.re == a.re && b.im > a.im) ? b : a;
}

GR_INLINE gr_value gr_complex_extreme_finish(gr_fold f, gr_complex_extreme s)
{
    if (s.index == GR_NO_INDEX) return gr_complex(NAN, 0);
    return gr_complex(f.least ? -s.re : s.re, f.least ? -s.im : s.im);
}

#endif
