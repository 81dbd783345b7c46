#include "cpu/scans/loops.h"

#define PLANE(type, lanes, p) ((type *)((lanes).first + (p) * (lanes).pitch_bytes))

/* --- Ops whose state is the last result, held as `Held` --- */

/* Columns: function, dtype, its C type, and the identity. Integers wrap, so some signed dtypes take
 * the loops of the unsigned. */
#define UNSIGNED_OPS(X, dtype, T)                                                                  \
    X(add, dtype, T, 0)                                                                            \
    X(multiply, dtype, T, 1)                                                                       \
    X(bitwise_and, dtype, T, UINT64_MAX)                                                           \
    X(bitwise_or, dtype, T, 0)                                                                     \
    X(bitwise_xor, dtype, T, 0)                                                                    \
    X(minimum, dtype, T, UINT64_MAX)                                                               \
    X(maximum, dtype, T, 0)
#define SIGNED_OPS(X, dtype, T, most)                                                              \
    X(minimum, dtype, T, most) X(maximum, dtype, T, (uint64_t)(-(most)-1))
#define INTEGER_OPS(X)                                                                             \
    UNSIGNED_OPS(X, U8, uint8_t)                                                                   \
    UNSIGNED_OPS(X, U16, uint16_t)                                                                 \
    UNSIGNED_OPS(X, U32, uint32_t)                                                                 \
    UNSIGNED_OPS(X, U64, uint64_t)                                                                 \
    SIGNED_OPS(X, I8, int8_t, INT8_MAX)                                                            \
    SIGNED_OPS(X, I16, int16_t, INT16_MAX)                                                         \
    SIGNED_OPS(X, I32, int32_t, INT32_MAX)                                                         \
    SIGNED_OPS(X, I64, int64_t, INT64_MAX)
#define EXTREMES(X, dtype, T)                                                                      \
    X(minimum, dtype, T, INFINITY)                                                                 \
    X(maximum, dtype, T, -INFINITY)                                                                \
    X(fmin, dtype, T, NAN)                                                                         \
    X(fmax, dtype, T, NAN)
#define FLOAT_EXTREMES(X) EXTREMES(X, F32, float) EXTREMES(X, F64, double)

#define JOIN_add(a, b) ((a) + (b))
#define JOIN_multiply(a, b) ((a) * (b))
#define JOIN_bitwise_and(a, b) ((a) & (b))
#define JOIN_bitwise_or(a, b) ((a) | (b))
#define JOIN_bitwise_xor(a, b) ((a) ^ (b))
#define JOIN_minimum(a, b) ((a) < (b) || (a) != (a) ? (a) : (b))
#define JOIN_maximum(a, b) ((a) > (b) || (a) != (a) ? (a) : (b))
#define JOIN_fmin(a, b) ((a) < (b) || (b) != (b) ? (a) : (b))
#define JOIN_fmax(a, b) ((a) > (b) || (b) != (b) ? (a) : (b))

#define UNROLLED _Pragma("GCC unroll 2")

/* NOLINTBEGIN(bugprone-macro-parentheses,misc-redundant-expression): the arguments are types. */
#define DEFINE_LOOPS(function, dtype, T, Held)                                                     \
    static void function##_along_##dtype(gr_cpu_lanes lane, const void *from, void *to, int64_t n, \
                                         int64_t step)                                             \
    {                                                                                              \
        const T *x = from;                                                                         \
        T *y = to;                                                                                 \
        Held last = *PLANE(Held, lane, 0);                                                         \
        /* Integers go in pairs, so that only one join in two waits for the one before. */         \
        const int64_t n_pairs = gr_dtype_in(GR_##dtype, GR_INTEGRAL) ? n / 2 : 0;                  \
        UNROLLED for (int64_t i = 0; i < n_pairs; i++, n -= 2, x += 2 * step, y += 2 * step)       \
        {                                                                                          \
            const T pair = (T)JOIN_##function(x[0], x[step]);                                      \
            y[0] = (T)JOIN_##function(last, x[0]);                                                 \
            y[step] = (T)(last = (Held)JOIN_##function(last, pair));                               \
        }                                                                                          \
        for (; n > 0; n--, x += step, y += step) *y = (T)(last = (Held)JOIN_##function(last, *x)); \
        *PLANE(Held, lane, 0) = last;                                                              \
    }                                                                                              \
    static void function##_across_##dtype(gr_cpu_lanes lanes, const void *from, void *to,          \
                                          int64_t n)                                               \
    {                                                                                              \
        Held *restrict last = PLANE(Held, lanes, 0);                                               \
        for (int64_t i = 0; i < n; i++) {                                                          \
            const Held a = last[i], b = ((const T *)from)[i];                                      \
            ((T *)to)[i] = (T)(last[i] = (Held)JOIN_##function(a, b));                             \
        }                                                                                          \
    }

#define DEFINE_EXACT(function, dtype, T, identity)                                                 \
    DEFINE_LOOPS(function, dtype, T, T)                                                            \
    static void function##_merge_##dtype(gr_cpu_lanes lanes, gr_cpu_lanes totals, int64_t n)       \
    {                                                                                              \
        if (lanes.first != totals.first)                                                           \
            function##_across_##dtype(lanes, totals.first, totals.first, n);                       \
    }
INTEGER_OPS(DEFINE_EXACT)
FLOAT_EXTREMES(DEFINE_EXACT)
DEFINE_LOOPS(multiply, F32, float, double)
DEFINE_LOOPS(multiply, F64, double, double)
/* NOLINTEND(bugprone-macro-parentheses,misc-redundant-expression) */

/* --- Float sums. They nest, as core/scan.h describes: an element is in a group, which is in a
 * split. Groups keep the additions from waiting for each other. --- */

enum { GROUP = 8 };

/* For float32, a state is the total of the split so far, and that of the splits before. */
static void add_along_F32(gr_cpu_lanes lane, const void *from, void *to, int64_t n, int64_t step)
{
    const float *x = from;
    float *y = to;
    double split = *PLANE(double, lane, 0);
    const double before = *PLANE(double, lane, 1);
    for (; n >= GROUP; n -= GROUP) {
        double group = -0.0;
        for (int i = 0; i < GROUP; i++, x += step, y += step) {
            group += *x;
            *y = (float)(before + (split + group));
        }
        split += group;
    }
    for (int64_t i = 0; i < n; i++) {
        split += x[i * step];
        y[i * step] = (float)(before + split);
    }
    *PLANE(double, lane, 0) = split;
}

static void add_across_F32(gr_cpu_lanes lanes, const void *from, void *to, int64_t n)
{
    double *restrict split = PLANE(double, lanes, 0);
    const double *restrict before = PLANE(double, lanes, 1);
    for (int64_t i = 0; i < n; i++) {
        split[i] += ((const float *)from)[i];
        ((float *)to)[i] = (float)(before[i] + split[i]);
    }
}

static void add_merge_F32(gr_cpu_lanes lanes, gr_cpu_lanes totals, int64_t n)
{
    for (int64_t i = 0; i < n; i++) {
        PLANE(double, lanes, 1)[i] += PLANE(double, totals, 0)[i];
        PLANE(double, lanes, 0)[i] = -0.0;
    }
}

/* For float64, each of the two is a gr_running_sum. */
GR_INLINE gr_running_sum running_sum_at(gr_cpu_lanes lanes, int plane, int64_t i)
{
    return (gr_running_sum){PLANE(double, lanes, plane)[i], PLANE(double, lanes, plane + 1)[i]};
}

GR_INLINE void set_running_sum(gr_cpu_lanes lanes, int plane, int64_t i, gr_running_sum sum)
{
    PLANE(double, lanes, plane)[i] = sum.total;
    PLANE(double, lanes, plane + 1)[i] = sum.excess;
}

static void add_along_F64(gr_cpu_lanes lane, const void *from, void *to, int64_t n, int64_t step)
{
    const double *x = from;
    double *y = to;
    gr_running_sum split = running_sum_at(lane, 0, 0);
    const gr_running_sum before = running_sum_at(lane, 2, 0);
    for (; n > 0; n -= GROUP) {
        double group = -0.0;
        for (int i = 0; i < GROUP && i < n; i++, x += step, y += step) {
            group += *x;
            *y = gr_running_sum_add(before, gr_running_sum_add(split, group).total).total;
        }
        split = gr_running_sum_add(split, group);
    }
    set_running_sum(lane, 0, 0, split);
}

static void add_across_F64(gr_cpu_lanes lanes, const void *from, void *to, int64_t n)
{
    double *restrict total = PLANE(double, lanes, 0), *restrict excess = PLANE(double, lanes, 1);
    for (int64_t i = 0; i < n; i++) {
        const gr_running_sum split =
            gr_running_sum_add((gr_running_sum){total[i], excess[i]}, ((const double *)from)[i]);
        total[i] = split.total;
        excess[i] = split.excess;
        ((double *)to)[i] = gr_running_sum_add(running_sum_at(lanes, 2, i), split.total).total;
    }
}

static void add_merge_F64(gr_cpu_lanes lanes, gr_cpu_lanes totals, int64_t n)
{
    for (int64_t i = 0; i < n; i++) {
        const double total = PLANE(double, totals, 0)[i];
        set_running_sum(lanes, 2, i, gr_running_sum_add(running_sum_at(lanes, 2, i), total));
        set_running_sum(lanes, 0, i, (gr_running_sum){-0.0, 0});
    }
}

/* --- logaddexp. A state is the greatest element, and the sum of the others' exponentials over its
 * own. Unlike the last result, that does not stall, and no logarithm is waited for. --- */

GR_INLINE double take_exponent(double *top, double *rest, double x)
{
    if (x > *top) {
        *rest = (*rest + 1) * exp(*top - x);
        *top = x;
    } else {
        *rest += x == *top ? 1 : exp(x - *top);
    }
    /* The faster logarithm is as good once the sum has lost no bits to the 1. */
    return *top + (*rest > 1 ? log(1 + *rest) : log1p(*rest));
}

#define DEFINE_LOGADDEXP(dtype, T)                                                                 \
    static void logaddexp_along_##dtype(gr_cpu_lanes lane, const void *from, void *to, int64_t n,  \
                                        int64_t step)                                              \
    {                                                                                              \
        for (int64_t i = 0; i != n * step; i += step)                                              \
            ((T *)to)[i] = (T)take_exponent(PLANE(double, lane, 0), PLANE(double, lane, 1),        \
                                            ((const T *)from)[i]);                                 \
    }                                                                                              \
    static void logaddexp_across_##dtype(gr_cpu_lanes lanes, const void *from, void *to,           \
                                         int64_t n)                                                \
    {                                                                                              \
        for (int64_t i = 0; i < n; i++)                                                            \
            ((T *)to)[i] = (T)take_exponent(PLANE(double, lanes, 0) + i,                           \
                                            PLANE(double, lanes, 1) + i, ((const T *)from)[i]);    \
    }
DEFINE_LOGADDEXP(F32, float)
DEFINE_LOGADDEXP(F64, double)

/* --- The table --- */

typedef struct {
    int function, dtype;
    gr_cpu_scan_loops loops;
} row;

#define ROW(function, dtype, plane_dtype, merge, n_planes, ...)                                    \
    {GR_FN_##function,                                                                             \
     GR_##dtype,                                                                                   \
     {n_planes,                                                                                    \
      GR_##plane_dtype,                                                                            \
      {__VA_ARGS__},                                                                               \
      function##_along_##dtype,                                                                    \
      function##_across_##dtype,                                                                   \
      merge}},
#define INTEGER_ROW(function, dtype, T, identity)                                                  \
    ROW(function, dtype, dtype, function##_merge_##dtype, 1, {.bits = (identity)})
#define EXTREME_ROW(function, dtype, T, identity)                                                  \
    ROW(function, dtype, dtype, function##_merge_##dtype, 1, {.re = (identity)})
#define ROUNDING_ROWS                                                                              \
    ROW(add, F32, F64, add_merge_F32, 2, {.re = -0.0}, {.re = -0.0})                               \
    ROW(add, F64, F64, add_merge_F64, 4, {.re = -0.0}, {.re = 0}, {.re = -0.0}, {.re = 0})         \
    ROW(multiply, F32, F64, NULL, 1, {.re = 1})                                                    \
    ROW(multiply, F64, F64, NULL, 1, {.re = 1})                                                    \
    ROW(logaddexp, F32, F64, NULL, 2, {.re = -INFINITY}, {.re = 0})                                \
    ROW(logaddexp, F64, F64, NULL, 2, {.re = -INFINITY}, {.re = 0})

static const row rows[] = {ROUNDING_ROWS FLOAT_EXTREMES(EXTREME_ROW) INTEGER_OPS(INTEGER_ROW)};

const gr_cpu_scan_loops *gr_cpu_scan_loops_for(int function, int dtype)
{
    const bool compares = function == GR_FN_minimum || function == GR_FN_maximum;
    if (dtype == GR_BOOL) dtype = GR_U8;
    if (gr_dtype_in(dtype, GR_SIGNED) && !compares) dtype += GR_U8 - GR_I8;
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++)
        if (rows[i].function == function && rows[i].dtype == dtype) return &rows[i].loops;
    return NULL;
}
