// Functions that take the place of those in CUDA's math library. Its expm1 and erf differ between
// releases, so one release's nvcc would not agree with another's NVRTC. Its log1p has a branch.
//
// The polynomials are minimax fits. Over all floats, each function is within 2 ulps.
#pragma once

#include "core/functions.h"
#include "math/types.cuh"

namespace gr::fn
{
namespace detail
{

GR_MATH float polynomial(float, float last) { return last; }

template <class... Rest> GR_MATH float polynomial(float x, float first, Rest... rest)
{
    return ::fmaf(polynomial(x, rest...), x, first);
}

// One instruction each: good to about an ulp, with subnormal numbers taken as zero.
#ifdef __CUDA_ARCH__
#define GR_ROUGH(name, instruction, on_host)                                                       \
    GR_MATH float name(float x)                                                                    \
    {                                                                                              \
        asm(instruction ".approx.ftz.f32 %0, %0;" : "+f"(x));                                      \
        return x;                                                                                  \
    }
#else
#define GR_ROUGH(name, instruction, on_host)                                                       \
    GR_MATH float name(float x)                                                                    \
    {                                                                                              \
        const auto flushed = [](float y) { return ::fabsf(y) < 0x1p-126F ? y * 0 : y; };           \
        return flushed(float(on_host(double{flushed(x)})));                                        \
    }
#endif
GR_ROUGH(rough_reciprocal, "rcp", 1 /)
GR_ROUGH(rough_rsqrt, "rsqrt", 1 / ::sqrt)
GR_ROUGH(rough_log2, "lg2", ::log2)

// A step of Newton's method on that, which leaves hardly more than the error of rounding.
GR_MATH float close_reciprocal(float x)
{
    const float rough = rough_reciprocal(x);
    return ::fmaf(rough, ::fmaf(-x, rough, 1), rough);
}

// Whether x and its reciprocal are both normal numbers.
GR_MATH bool has_rough_reciprocal(float x)
{
    return (::fabsf(x) >= 0x1p-126F) & (::fabsf(x) < 0x1p126F);
}

// Rounded correctly for finite numbers from 2^-100 up.
GR_MATH float refined_sqrt(float x)
{
    const float rough = rough_rsqrt(x), root = x * rough;
    return ::fmaf(::fmaf(-root, root, x), rough / 2, root);
}

// x^(HALVES / 2) in a sixth of pow's instructions. It is right wherever it is finite.
template <int HALVES> GR_MATH float short_power(float x)
{
    if constexpr (HALVES == 6) return x * x * x;
    if constexpr (HALVES == 3) return x * refined_sqrt(x);
    const float rough = rough_rsqrt(x), square = rough * rough, cube = square * rough;
    if constexpr (HALVES == -1) return ::fmaf(rough / 2, ::fmaf(-x * rough, rough, 1), rough);
    return ::fmaf(cube * 1.5F, ::fmaf(-x, square, 1), cube);
}

// A double's is right wherever it is finite and not zero.
template <int HALVES> GR_MATH double short_power(double x)
{
    if constexpr (HALVES == 6) return x * x * x;
    const double positive = HALVES == -1 ? ::sqrt(x) : x * ::sqrt(x);
    return HALVES < 0 ? 1 / positive : positive;
}

#define GR_IF_SHORT_POWER(halves)                                                                  \
    if (exponent == T(halves) / 2) return f(std::integral_constant<int, halves>{});

// Calls f(a constant for HALVES) if there is one for the exponent.
template <class T, class F> GR_MATH void with_short_power(T exponent, F f)
{
    GR_SHORT_POWERS(GR_IF_SHORT_POWER)
}

} // namespace detail

// With 1 + x = 2^n (1 + r) and r near 0, this is n log(2) + log1p(r). It finds r from x itself,
// since the sum has lost bits.
GR_MATH float log1p(float x)
{
    const auto bits = [](float y) { return __builtin_bit_cast(uint32_t, y); };
    const float sum = 1 + x;
    const uint32_t shifted_n = (bits(sum) - bits(0.75F)) & 0xFF800000;
    const auto scaled = [=](float y) { return __builtin_bit_cast(float, bits(y) - shifted_n); };
    const float r = scaled(x) - ::fmaf(scaled(4), -0.25F, 1); // 2^-128 is no normal float.
    const float curve =
        detail::polynomial(r, -0.5F, 0.3333345F, -0.2500011F, 0.19990848F, -0.16646878F, 0.1447763F,
                           -0.13163936F, 0.10472552F, -0.045152284F);
    // Both factors are negated so that the product is -0 where n is 0, which keeps a zero's sign.
    const float whole =
        ::fmaf(float(int32_t(0 - shifted_n)), -0.693147182F / 0x1p23F, ::fmaf(r * r, curve, r));
    const float special = detail::rough_log2(sum);
    return (sum > 0) & (sum < INFINITY) ? whole : special;
}

// With x = n log(2) + r, this is 2^n expm1(r) + (2^n - 1).
GR_MATH float expm1(float x)
{
    const float clamped = x < -30 ? -30 : x > 89 ? 89 : x;
    const float rounder = 0x1.8p23F; // Adding it leaves n in the lowest bits.
    const float rounded = ::fmaf(clamped, 1.44269502F, rounder);
    const float n = rounded - rounder;
    const float r = ::fmaf(n, 1.90465421e-9F, ::fmaf(n, -0.693147182F, clamped));
    const float curve = detail::polynomial(r, 0.49999997F, 0.166665465F, 0.0416674353F,
                                           0.00836626254F, 0.00138706632F);
    const float of_r = ::fmaf(r * r, curve, r);
    // It is halved because 2^128 is no float.
    const float half_power =
        __builtin_bit_cast(float, (__builtin_bit_cast(uint32_t, rounded) + 126) << 23);
    const float whole = 2 * ::fmaf(half_power, of_r, half_power - 0.5F);
    return n == 0 ? ::copysignf(of_r, x) : whole;
}

GR_MATH float erf(float x)
{
    const float size = ::fabsf(x);
    if (!(size >= 1)) {
        const float excess =
            detail::polynomial(x * x, 0.128379166F, -0.37612626F, 0.112835787F, -0.0268533472F,
                               0.0051871622F, -0.00079978531F, 7.80690316e-5F);
        return ::fmaf(x, excess, x);
    }
    const float log_erfc =
        detail::polynomial(::fminf(size, 4) - 1, -1.84960556F, -2.63896394F, -0.843153775F,
                           -0.0413486734F, 0.00961489789F, -0.00160974287F, 0.000125703067F);
    return ::copysignf(1 - ::expf(log_erfc), x);
}

} // namespace gr::fn
