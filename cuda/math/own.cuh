// The functions whose bits differ between releases of CUDA's math library. With these in their
// place, kernels from one release's nvcc agree with those from another's NVRTC.
//
// The polynomials are minimax fits. Over all floats, each function is within 2 ulps.
#pragma once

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

} // namespace detail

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
