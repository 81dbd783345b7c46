/* The terms that a pass adds up, as vectors of doubles. */
#ifndef GR_CPU_VECTOR_REAL_TERMS_H
#define GR_CPU_VECTOR_REAL_TERMS_H

#include "cpu/vector/lanes.h"

typedef VECTOR_OF(double) reals;
enum { REALS = VECTOR_BYTES / sizeof(double) };

/* Adding this rounds a double of up to 51 bits to an integer, and leaves that in the low bits. */
#define ROUNDER 0x1.8p52

/* What a pass adds up for each element x, where p is a parameter of x's cell. */
typedef enum {
    TOTAL,         /* x */
    COUNTED_TOTAL, /* x, and the integer -1: see count_at. */
    DOT,           /* x * y, rounded to their dtype, where y is among the tile's factors. */
    PARTS,         /* The real and imaginary parts of x. */
    POWERS,        /* x, x^2 */
    DEVIATIONS,    /* x - p, (x - p)^2 */
    SQUARES,       /* (x * p)^2 */
    EXPONENTIALS,  /* exp(x - p) if x is not p; 1 if it is. */
    PRODUCT,       /* Not a sum: the product of x. */
    TERM_COUNT,
} term;

/* The constants that one compiled pass is made for. */
typedef struct {
    term term;
    int dtype, itemsize;
    bool skips_nan;
    int64_t factor_offset_bytes; /* From x to y. It alone is not a constant. */
} pass;

typedef struct {
    reals a, b;
} pair;

GR_INLINE bool has_b(term t)
{
    return t == COUNTED_TOTAL || t == PARTS || t == POWERS || t == DEVIATIONS || t == EXPONENTIALS;
}

GR_INLINE bool has_parameter(term t)
{
    return t == DEVIATIONS || t == SQUARES || t == EXPONENTIALS;
}

GR_INLINE reals every_real(double x) { return x - (reals){0}; }
GR_INLINE reals reals_at(const double *from) { return (reals)load_vector(from); }

GR_INLINE reals pick_reals(vector mask, reals yes, reals no)
{
    return (reals)(((vector)yes & mask) | ((vector)no & ~mask));
}

/* Rounds once or twice, by the instruction set. */
GR_INLINE reals multiply_add(reals a, reals b, reals c)
{
#ifdef GR_CPU_HAS_AVX2
    return _mm256_fmadd_pd(a, b, c);
#else
    return a * b + c;
#endif
}

/* Each half of an integer is put in the fraction of a power of two, so only the last sum rounds. */
GR_INLINE reals reals_of_integers(vector x)
{
    typedef VECTOR_OF(uint64_t) words;
    const uint64_t sign = UINT64_C(1) << 31;
    const reals high = (reals)(((words)x >> 32) ^ (gr_real(0x1p84).bits | sign));
    const reals low = (reals)(((words)x & UINT32_MAX) | gr_real(0x1p52).bits);
    return (high - (0x1p84 + (double)sign * 0x1p32 + 0x1p52)) + low;
}

GR_INLINE reals load_reals(const char *from, int dtype)
{
    if (dtype == GR_F64) return (reals)load_vector(from);
    if (dtype == GR_I64) return reals_of_integers(in_register(load_vector(from)));
#ifdef GR_CPU_HAS_AVX2
    if (dtype == GR_F32) return _mm256_cvtps_pd(_mm_loadu_ps((const float *)from));
    if (dtype == GR_I32) return _mm256_cvtepi32_pd(_mm_loadu_si128((const __m128i *)from));
    if (dtype == GR_U8)
        return _mm256_cvtepi32_pd(_mm_cvtepu8_epi32(_mm_cvtsi32_si128((int)bits_at(from, 0, 4))));
    return _mm256_cvtepi32_pd(_mm_cvtepi16_epi32(_mm_loadl_epi64((const __m128i *)from)));
#else
#ifdef __SSE2__
    if (dtype == GR_F32) return _mm_cvtps_pd((__m128)_mm_loadl_epi64((const __m128i *)from));
#endif
#define LOAD_TWO(type) ((reals){((const type *)from)[0], ((const type *)from)[1]})
    switch (dtype) {
    case GR_U8: return LOAD_TWO(uint8_t);
    case GR_I16: return LOAD_TWO(int16_t);
    case GR_I32: return LOAD_TWO(int32_t);
    default: return LOAD_TWO(float);
    }
#endif
}

/* The real and the imaginary parts. A real element is both. */
GR_INLINE pair load_elements(pass k, const char *from)
{
    if (k.dtype != GR_C64 && k.dtype != GR_C128) {
        const reals x = load_reals(from, k.dtype);
        return (pair){x, x};
    }
    const int part = k.dtype == GR_C64 ? GR_F32 : GR_F64;
    const vector low = (vector)load_reals(from, part);
    const vector high = (vector)load_reals(from + k.itemsize * REALS / 2, part);
    const vector even = interleave_parts(low, high, false), odd = interleave_parts(low, high, true);
    return (pair){(reals)interleave(even, odd, false, 8), (reals)interleave(even, odd, true, 8)};
}

/* exp(x) for x <= 0 or NaN, within 2 ulp. */
GR_INLINE reals exp_of_negative(reals x)
{
    x = pick_reals((vector)(x < -746), every_real(-746), x);
    const reals rounder = every_real(ROUNDER);
    const reals shifted = multiply_add(x, every_real(0x1.71547652b82fep0), rounder);
    const reals k = shifted - rounder;
    const reals r = multiply_add(k, every_real(-0x1.a39ef35793c76p-33),
                                 multiply_add(k, every_real(-0x1.62e42feep-1), x));
    static const double inverse_factorials[] = {
        1. / 479001600, 1. / 39916800, 1. / 3628800, 1. / 362880, 1. / 40320, 1. / 5040, 1. / 720,
        1. / 120,       1. / 24,       1. / 6,       1. / 2,      1,          1};
    reals series = every_real(1. / 6227020800);
#pragma GCC unroll 13
    for (int i = 0; i < 13; i++)
        series = multiply_add(series, r, every_real(inverse_factorials[i]));
    /* 2^k may be subnormal, so it is applied in two steps. */
    return series * (reals)(((vector)shifted + (1023 + 64)) << 52) * 0x1p-64;
}

GR_INLINE pair neutral(term t) { return (pair){every_real(t == PRODUCT ? 1 : 0), every_real(0)}; }

GR_INLINE pair join(term t, pair x, pair y)
{
    if (t == PRODUCT) return (pair){x.a * y.a, x.b};
    if (t == COUNTED_TOTAL) return (pair){x.a + y.a, (reals)((vector)x.b + (vector)y.b)};
    return (pair){x.a + y.a, has_b(t) ? x.b + y.b : x.b};
}

/* The terms that the mask selects, and neutral ones for the rest. */
GR_INLINE pair only(term t, vector mask, pair x)
{
    return (pair){pick_reals(mask, x.a, neutral(t).a), (reals)((vector)x.b & mask)};
}

GR_INLINE const char *factors_of(pass k, const char *values)
{
    return gr_cpu_pointer((intptr_t)values + k.factor_offset_bytes);
}

GR_INLINE reals load_products(pass k, const char *from)
{
    const char *factors = factors_of(k, from);
    if (k.dtype == GR_F64) return load_reals(from, GR_F64) * load_reals(factors, GR_F64);
    float __attribute__((vector_size(VECTOR_BYTES / 2))) x, y;
    memcpy(&x, from, sizeof x);
    memcpy(&y, factors, sizeof y);
    x *= y;
    return load_reals((const char *)&x, GR_F32);
}

GR_INLINE pair terms_at(pass k, const char *from, reals p)
{
    if (k.term == DOT) return (pair){load_products(k, from), p};
    pair z = load_elements(k, from);
    if (k.skips_nan && k.dtype == GR_F64) z.a = z.b = (reals)in_register((vector)z.a);
    const reals x = z.a;
    pair t = z;
    if (k.term == COUNTED_TOTAL) t.b = (reals) ~(vector){0};
    if (k.term == POWERS) t.b = x * x;
    if (k.term == DEVIATIONS) t = (pair){x - p, (x - p) * (x - p)};
    if (k.term == SQUARES) t.a = (x * p) * (x * p);
    if (k.term == EXPONENTIALS)
        t = (pair){pick_reals((vector)(x == p), every_real(0), exp_of_negative(x - p)),
                   pick_reals((vector)(x == p), every_real(1), every_real(0))};
    if (!k.skips_nan) return t;
    return only(k.term, (vector)(z.a == z.a) & (vector)(z.b == z.b), t);
}

/* POWERS is used only where squares are exact, so fusing them changes nothing. */
GR_INLINE pair join_terms(pass k, pair sums, const char *from, reals p)
{
    const pair t = terms_at(k, from, p);
    if (k.term == POWERS) return (pair){sums.a + t.a, multiply_add(t.a, t.a, sums.b)};
    return join(k.term, sums, t);
}

/* Four vectors as a tree, which rounds less than a chain and has less latency. */
GR_INLINE pair four_terms(pass k, const char *from, int64_t step_bytes, reals p)
{
    const char *third = from + 2 * step_bytes;
    return join(k.term, join_terms(k, terms_at(k, from, p), from + step_bytes, p),
                join_terms(k, terms_at(k, third, p), third + step_bytes, p));
}

/* The count in the second sums of COUNTED_TOTAL. A comparison gives -1 for free, and integers are
 * added by other units than the totals are. */
GR_INLINE int32_t count_at(const double *sums, int64_t j) { return -(int32_t)bits_at(sums, j, 8); }

#endif
