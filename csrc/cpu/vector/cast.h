/* Casts between every two dtypes, with the values that ndarray.astype gives on x86-64. */
#ifndef GR_CPU_VECTOR_CAST_H
#define GR_CPU_VECTOR_CAST_H

#include "cpu/vector/common.h"

/* C leaves a float that is out of range undefined. NumPy gets the processor's most negative
 * integer, then wraps it into the narrower dtypes. */
GR_INLINE int32_t truncate_32(double x) { return (int32_t)(fabs(x) < 0x1p31 ? x : -0x1p31); }
GR_INLINE int64_t truncate_64(double x) { return (int64_t)(fabs(x) < 0x1p63 ? x : -0x1p63); }

GR_INLINE uint64_t integer_from_real(double x, int dtype)
{
    if (dtype == GR_U64)
        return (uint64_t)truncate_64(x >= 0x1p63 ? x - 0x1p63 : x) ^
               (x >= 0x1p63 ? GR_SIGN_BIT : 0);
    return (uint64_t)(dtype == GR_I64 || dtype == GR_U32 ? truncate_64(x) : truncate_32(x));
}

/* Before AVX-512, x86 has no vector instruction for this. Each half is put in the low bits of a
 * double, which is exact, so only their sum rounds. */
GR_INLINE double double_from_halves(uint64_t bits, bool is_signed)
{
    const uint64_t biased = is_signed ? bits ^ GR_SIGN_BIT : bits;
    const double high = double_from_bits(gr_real(0x1p84).bits | biased >> 32);
    const double low = double_from_bits(gr_real(0x1p52).bits | (biased & UINT32_MAX));
    return (high - (0x1p84 + 0x1p52 + (is_signed ? 0x1p63 : 0))) + low;
}

/* An integer goes straight to the float's width, as a double on the way would round twice. */
GR_INLINE double real_from_integer(uint64_t bits, int from, int to)
{
    const bool is_single = to != GR_F64 && to != GR_C128;
    if (from == GR_U64) return is_single ? (float)bits : double_from_halves(bits, false);
    if (from == GR_I64 || from == GR_U32)
        return is_single ? (float)(int64_t)bits : double_from_halves(bits, true);
    return is_single ? (float)(int32_t)bits : (double)(int32_t)bits;
}

GR_INLINE void cast_element(void *to, int to_dtype, const void *from, int from_dtype)
{
    gr_value v = gr_element_read(from, from_dtype);
    if (gr_dtype_in(from_dtype, GR_INTEGRAL)) {
        if (!gr_dtype_in(to_dtype, GR_INTEGRAL))
            v = gr_real(real_from_integer(v.bits, from_dtype, to_dtype));
    } else if (to_dtype == GR_BOOL) {
        v = gr_integer((v.re != 0) | (v.im != 0));
    } else if (gr_dtype_in(to_dtype, GR_INTEGRAL)) {
        v = gr_integer(integer_from_real(v.re, to_dtype));
    }
    if (to_dtype == GR_BF16) /* ml_dtypes goes by way of float32. */
        *(uint16_t *)to = gr_bf16_from_float((float)v.re);
    else if (to_dtype == GR_F16 && from_dtype == GR_F32)
        *(uint16_t *)to = gr_f16_from_float((float)v.re);
    else
        gr_element_write(to, to_dtype, v);
}

/* A loop for each of the 225 pairs would take long to compile, so the rarer dtypes go through a
 * wider one that holds them exactly. Returns `to` for a pair with a loop of its own. */
GR_INLINE int next_dtype(int from, int to)
{
    const unsigned halves = GR_ONLY(GR_F16) | GR_ONLY(GR_BF16);
    if (gr_dtype_in(from, halves)) return GR_F32;
    if (gr_dtype_in(from, GR_COMPLEXES))
        return to == GR_BOOL || gr_dtype_in(to, GR_COMPLEXES | GR_REALS) ? to : GR_F64;
    if (gr_dtype_in(from, GR_REALS)) return to;
    if (gr_dtype_in(to, halves) || to == GR_C64) return GR_F32;
    return to == GR_C128 ? GR_F64 : to;
}

/* Integers of one width are written alike, unless a float's range matters. */
GR_INLINE int written_as(int from, int to)
{
    if (!gr_dtype_in(to, GR_UNSIGNED) || (!gr_dtype_in(from, GR_INTEGRAL) && gr_itemsize(to) >= 4))
        return to;
    return to - GR_U8 + GR_I8;
}

/* Returns how many elements it cast with the processor's float16 instructions. */
GR_INLINE int64_t cast_halves(char *to, int to_dtype, const char *from, int from_dtype, int64_t n)
{
    int64_t i = 0;
#ifdef GR_CPU_HAS_AVX2
    if (from_dtype == GR_F16)
        for (; i + 8 <= n; i += 8)
            _mm256_storeu_ps((float *)to + i,
                             _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)(from + 2 * i))));
    if (from_dtype == GR_F32 && to_dtype == GR_F16)
        for (; i + 8 <= n; i += 8)
            _mm_storeu_si128((__m128i *)(to + 2 * i),
                             _mm256_cvtps_ph(_mm256_loadu_ps((const float *)from + i),
                                             _MM_FROUND_TO_NEAREST_INT));
#endif
    return i;
}

GR_INLINE void cast_pair(char *to, int to_dtype, const char *from, int from_dtype, int64_t n)
{
    if (next_dtype(from_dtype, to_dtype) != to_dtype) return;
    if (written_as(from_dtype, to_dtype) != to_dtype) return;
    const int64_t done = cast_halves(to, to_dtype, from, from_dtype, n);
    INDEPENDENT
    ROLLED
    for (int64_t i = done; i < n; i++)
        cast_element(to + i * gr_itemsize(to_dtype), to_dtype, from + i * gr_itemsize(from_dtype),
                     from_dtype);
}

#define CAST_TO_CASE(id, name, bytes)                                                              \
    case GR_##id: cast_pair(to, GR_##id, from, from_dtype, n); break;
GR_INLINE void cast_from(void *to, int to_dtype, const void *from, int from_dtype, int64_t n)
{
    switch (written_as(from_dtype, to_dtype)) {
        GR_DTYPES(CAST_TO_CASE)
    default: break;
    }
}

#define DEFINE_CAST_FROM(id, name, bytes)                                                          \
    static void cast_from_##id(void *to, int to_dtype, const void *from, int64_t n)                \
    {                                                                                              \
        if (GR_##id != GR_BOOL) cast_from(to, to_dtype, from, GR_##id, n);                         \
    }
GR_DTYPES(DEFINE_CAST_FROM)

#define CAST_FROM_ENTRY(id, name, bytes) cast_from_##id,
static void cast_directly(void *to, int to_dtype, const void *from, int from_dtype, int64_t n)
{
    static void (*const casts[])(void *, int, const void *, int64_t) = {GR_DTYPES(CAST_FROM_ENTRY)};
    casts[from_dtype == GR_BOOL ? GR_U8 : from_dtype](to, to_dtype, from, n);
}

static void cast_values(void *to, int to_dtype, const void *from, int from_dtype, int64_t n)
{
    const int between = next_dtype(from_dtype, to_dtype);
    if (between == to_dtype) {
        cast_directly(to, to_dtype, from, from_dtype, n);
        return;
    }
    PER_CELL(double, piece);
    for (int64_t i = 0; i < n; i += GR_CPU_MAX_CELLS) {
        const int64_t count = gr_min(GR_CPU_MAX_CELLS, n - i);
        cast_directly(piece, between, (const char *)from + i * gr_itemsize(from_dtype), from_dtype,
                      count);
        cast_directly((char *)to + i * gr_itemsize(to_dtype), to_dtype, piece, between, count);
    }
}

/* Returns the values in the widest dtype of their kind, in `buffer` if they had to be converted. */
static const uint64_t *widened(int dtype, const void *values, int64_t n, uint64_t *buffer)
{
    const int wide = gr_dtype_in(dtype, GR_COMPLEXES) ? GR_C128
                     : gr_dtype_in(dtype, GR_FLOATS)  ? GR_F64
                     : gr_dtype_in(dtype, GR_SIGNED)  ? GR_I64
                                                      : GR_U64;
    if (wide == dtype) return values;
    cast_values(buffer, wide, values, dtype, n);
    return buffer;
}

/* Element `i` of what `widened` returns. */
GR_INLINE gr_value wide_value(const uint64_t *words, int64_t i, bool is_complex)
{
    if (!is_complex) return gr_integer(words[i]);
    return gr_complex(double_from_bits(words[2 * i]), double_from_bits(words[2 * i + 1]));
}

/* A constant for a constant reducer, unless that takes both real and complex values. */
GR_INLINE bool folds_complex(int reducer, int dtype)
{
    const unsigned dtypes = gr_reducer_dtypes(reducer);
    if (!(dtypes & GR_COMPLEXES)) return false;
    return !(dtypes & ~(unsigned)GR_COMPLEXES) || gr_dtype_in(dtype, GR_COMPLEXES);
}

#endif
