/* Reading and writing one element, and the 16-bit floats, which C has no type for. */
#ifndef GR_ELEMENT_H
#define GR_ELEMENT_H

#include "core/dtype.h"

GR_INLINE uint32_t gr_float_bits(float x)
{
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

GR_INLINE float gr_float_from_bits(uint32_t bits)
{
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

GR_INLINE float gr_bf16_to_float(uint16_t h) { return gr_float_from_bits((uint32_t)h << 16); }

GR_INLINE uint16_t gr_bf16_from_float(float x)
{
    uint32_t bits = gr_float_bits(x);
    return (uint16_t)((x != x ? bits | 0x400000U : bits + 0x7FFFU + ((bits >> 16) & 1U)) >> 16);
}

GR_INLINE float gr_f16_to_float(uint16_t h)
{
#ifdef __CUDA_ARCH__
    float x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(h));
    return x;
#else
    uint32_t magnitude = h & 0x7FFFU;
    uint32_t rebias = magnitude >= 0x7C00U ? 224U << 23 : 112U << 23;
    uint32_t bits = magnitude < 0x400U ? gr_float_bits((float)(int32_t)magnitude * 0x1p-24F)
                                       : (magnitude << 13) + rebias;
    return gr_float_from_bits(bits | (uint32_t)(h & 0x8000U) << 16);
#endif
}

GR_INLINE uint16_t gr_f16_from_float(float x)
{
#ifdef __CUDA_ARCH__
    uint16_t h;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(h) : "f"(x));
    return h;
#else
    uint32_t bits = gr_float_bits(x) & 0x7FFFFFFFU;
    uint32_t normal = (bits - (112U << 23) + 0xFFFU + ((bits >> 13) & 1U)) >> 13;
    /* Floats near 0.5 are 2^-24 apart, as subnormal halves are, so the addition rounds for us. */
    uint32_t subnormal = gr_float_bits(gr_float_from_bits(bits) + 0.5F) - gr_float_bits(0.5F);
    uint32_t finite = bits < 113U << 23 ? subnormal : normal;
    uint32_t magnitude = bits > 0x7F800000U ? 0x7E00U : bits >= 143U << 23 ? 0x7C00U : finite;
    return (uint16_t)(magnitude | ((gr_float_bits(x) >> 16) & 0x8000U));
#endif
}

/* Rounds to odd, so that rounding the result again to 16 bits is the same as rounding x once. */
GR_INLINE float gr_float_round_to_odd(double x)
{
    float nearest = (float)x;
    if ((double)nearest == x || x != x) return nearest;
    uint32_t toward_zero = gr_float_bits(nearest) - (fabs((double)nearest) > fabs(x));
    return gr_float_from_bits(toward_zero | 1U);
}

GR_INLINE uint16_t gr_f16_from_double(double x)
{
    return gr_f16_from_float(gr_float_round_to_odd(x));
}

/* `at` is aligned for the dtype, and in native byte order. */
GR_INLINE gr_value gr_element_read(const void *at, int dtype)
{
    switch (dtype) {
    case GR_BOOL: return gr_integer(*(const uint8_t *)at != 0);
    case GR_I8: return gr_integer((uint64_t)(int64_t)(*(const int8_t *)at));
    case GR_I16: return gr_integer((uint64_t)(int64_t)(*(const int16_t *)at));
    case GR_I32: return gr_integer((uint64_t)(int64_t)(*(const int32_t *)at));
    case GR_U8: return gr_integer(*(const uint8_t *)at);
    case GR_U16: return gr_integer(*(const uint16_t *)at);
    case GR_U32: return gr_integer(*(const uint32_t *)at);
    case GR_F16: return gr_real(gr_f16_to_float(*(const uint16_t *)at));
    case GR_BF16: return gr_real(gr_bf16_to_float(*(const uint16_t *)at));
    case GR_F32: return gr_real(*(const float *)at);
    case GR_F64: return gr_real(*(const double *)at);
    case GR_C64: return gr_complex(((const float *)at)[0], ((const float *)at)[1]);
    case GR_C128: return gr_complex(((const double *)at)[0], ((const double *)at)[1]);
    default: return gr_integer(*(const uint64_t *)at);
    }
}

GR_INLINE void gr_integer_write(void *at, int dtype, uint64_t bits)
{
    switch (dtype) {
    case GR_BOOL: *(uint8_t *)at = bits != 0; break;
    case GR_I8:
    case GR_U8: *(uint8_t *)at = (uint8_t)bits; break;
    case GR_I16:
    case GR_U16: *(uint16_t *)at = (uint16_t)bits; break;
    case GR_I32:
    case GR_U32: *(uint32_t *)at = (uint32_t)bits; break;
    default: *(uint64_t *)at = bits; break;
    }
}

GR_INLINE void gr_real_write(void *at, int dtype, double x)
{
    if (dtype == GR_F32) {
        *(float *)at = (float)x;
    } else if (dtype == GR_F64) {
        *(double *)at = x;
    } else {
        const float odd = gr_float_round_to_odd(x);
        *(uint16_t *)at = dtype == GR_F16 ? gr_f16_from_float(odd) : gr_bf16_from_float(odd);
    }
}

GR_INLINE void gr_complex_write(void *at, int dtype, gr_value v)
{
    if (dtype == GR_C64) {
        ((float *)at)[0] = (float)v.re;
        ((float *)at)[1] = (float)v.im;
    } else {
        ((double *)at)[0] = v.re;
        ((double *)at)[1] = v.im;
    }
}

/* `v` is of the dtype's own kind. Integers wrap and floats round. The dtype is one of `dtypes`, and
 * if those are constant there is no code for other kinds. */
GR_INLINE void gr_element_write_among(unsigned dtypes, void *at, int dtype, gr_value v)
{
    if (gr_dtype_in(dtype, dtypes & GR_FLOATS))
        gr_real_write(at, dtype, v.re);
    else if (gr_dtype_in(dtype, dtypes & GR_COMPLEXES))
        gr_complex_write(at, dtype, v);
    else if (dtypes & GR_INTEGRAL)
        gr_integer_write(at, dtype, v.bits);
}

GR_INLINE void gr_element_write(void *at, int dtype, gr_value v)
{
    gr_element_write_among(GR_ANY_DTYPE, at, dtype, v);
}

#endif
