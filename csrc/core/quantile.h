/* Which ranks a quantile lies between, and its value from their order keys. Both devices use it.
 *
 * The greatest key of a dtype is its top key: NaN, or the greatest integer. Selection ranks only
 * the keys below it, and any later rank has the top key. So that key can also pad a tile. */
#ifndef GR_QUANTILE_H
#define GR_QUANTILE_H

#include "core/element.h"
#include "core/order_key.h"

/* NumPy's methods, and `median`, which rounds the middle of two values as np.median does. */
#define GR_QUANTILE_METHODS(X)                                                                     \
    X(inverted_cdf)                                                                                \
    X(averaged_inverted_cdf)                                                                       \
    X(closest_observation)                                                                         \
    X(interpolated_inverted_cdf)                                                                   \
    X(hazen)                                                                                       \
    X(weibull)                                                                                     \
    X(linear)                                                                                      \
    X(median_unbiased)                                                                             \
    X(normal_unbiased)                                                                             \
    X(lower)                                                                                       \
    X(higher)                                                                                      \
    X(midpoint)                                                                                    \
    X(nearest)                                                                                     \
    X(median)

#define GR_QUANTILE_METHOD_ID(name) GR_Q_##name,
typedef enum { GR_QUANTILE_METHODS(GR_QUANTILE_METHOD_ID) GR_Q_COUNT } gr_quantile_method;

typedef struct {
    int64_t length; /* Of a whole slice. It is at least 1. */
    gr_key_order order;
    int dtype, method;
    int result_dtype; /* A float, unless the method picks one element and this is `dtype`. */
    bool skips_nan;
} gr_quantile_rule;

/* `upper` is `lower` or the next, and `weight` is its share. */
typedef struct {
    int64_t lower, upper;
    double weight;
} gr_ranks;

/* Hyndman and Fan's family, with the operations in NumPy's order so that it rounds alike. */
GR_INLINE double gr_plotting_rank(double n, double q, double alpha, double beta)
{
    return n * q + (alpha + q * (1 - alpha - beta)) - 1;
}

/* Where the quantile lies among n sorted values, counting from 0. It may be just outside them. */
GR_INLINE double gr_fractional_rank(int method, double q, double n)
{
    const double linear = (n - 1) * q, by_cdf = n * q - 1;
    switch (method) {
    case GR_Q_linear: return linear;
    case GR_Q_lower: return floor(linear);
    case GR_Q_higher: return ceil(linear);
    case GR_Q_nearest: return rint(linear);
    case GR_Q_inverted_cdf: return ceil(by_cdf);
    case GR_Q_averaged_inverted_cdf: return by_cdf == floor(by_cdf) ? by_cdf + 0.5 : ceil(by_cdf);
    case GR_Q_closest_observation: return rint(n * q) - 1;
    case GR_Q_interpolated_inverted_cdf: return gr_plotting_rank(n, q, 0, 1);
    case GR_Q_hazen: return gr_plotting_rank(n, q, 0.5, 0.5);
    case GR_Q_weibull: return gr_plotting_rank(n, q, 0, 0);
    case GR_Q_median_unbiased: return gr_plotting_rank(n, q, 1 / 3.0, 1 / 3.0);
    case GR_Q_normal_unbiased: return gr_plotting_rank(n, q, 3 / 8.0, 3 / 8.0);
    default: return 0.5 * (floor(linear) + ceil(linear));
    }
}

/* For a slice with `n_below_top` keys below the top key. Where the quantile is NaN, so is the
 * element at both ranks. */
GR_INLINE gr_ranks gr_quantile_ranks(const gr_quantile_rule *rule, double q, int64_t n_below_top)
{
    const int64_t n = rule->order.infinity ? n_below_top : rule->length;
    if (n == 0 || (n < rule->length && !rule->skips_nan)) return GR_MAKE(gr_ranks){n, n, 0};
    const double last = (double)(n - 1), rank = gr_fractional_rank(rule->method, q, (double)n);
    if (rank <= 0) return GR_MAKE(gr_ranks){0, 0, 0};
    if (rank >= last) return GR_MAKE(gr_ranks){n - 1, n - 1, 0};
    const int64_t lower = (int64_t)rank;
    const double weight = rank - (double)lower;
    return GR_MAKE(gr_ranks){lower, lower + (weight > 0), weight};
}

GR_INLINE double gr_key_as_double(const gr_quantile_rule *rule, uint64_t key)
{
    const gr_key_order order = rule->order;
    if (!order.infinity) return order.sign ? (double)(int64_t)(key - order.sign) : (double)key;
    if (rule->dtype == GR_F64) return gr_integer(gr_order_bits64(key, order)).re;
    const uint32_t bits = gr_order_bits32((uint32_t)key, order);
    if (rule->dtype == GR_F32) return gr_float_from_bits(bits);
    return rule->dtype == GR_F16 ? gr_f16_to_float((uint16_t)bits)
                                 : gr_bf16_to_float((uint16_t)bits);
}

/* NumPy's formulas, except where they would overflow, or subtract an infinity from itself. */
GR_INLINE double gr_interpolate(int method, double a, double b, double weight)
{
    const double gap = b - a;
    const double usual = method == GR_Q_median ? (a + b) / 2
                         : weight < 0.5        ? a + gap * weight
                                               : b - gap * (1 - weight);
    if (a == b) return a;
    return usual - usual == 0 ? usual : a * (1 - weight) + b * weight;
}

GR_INLINE void gr_quantile_write(const gr_quantile_rule *rule, void *at, uint64_t lower_key,
                                 uint64_t upper_key, double weight)
{
    gr_value value = gr_integer(lower_key - rule->order.sign);
    if (gr_dtype_in(rule->result_dtype, GR_FLOATS))
        value = gr_real(gr_interpolate(rule->method, gr_key_as_double(rule, lower_key),
                                       gr_key_as_double(rule, upper_key), weight));
    gr_element_write(at, rule->result_dtype, value);
}

#endif
