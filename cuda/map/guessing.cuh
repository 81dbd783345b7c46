// Mapping with no branch at all. Each function that has a short quick form takes it unasked, and
// the caller starts again in the careful way if that did not suit some value. A whole tile is then
// one run of instructions, which the compiler can order freely, and nothing is kept for rare cases.
#pragma once

#include "map/straight.cuh"

namespace gr
{

// It takes every float32 exponent to be HALVES / 2, unless that is 0.
template <int HALVES> struct Guessing {
    bool &is_right;

    template <int F, int DTYPE, class A, class B = Value<DTYPE>>
    GR_DEVICE auto apply(const A &a, const B &b = {}) const
    {
        using Form = Quick<F, Operand<DTYPE>>;
        if constexpr (F == GR_FN_power && DTYPE == GR_F32 && HALVES != 0) {
            const float power = fn::detail::short_power<HALVES>(a);
            is_right &= (b == HALVES / 2.0F) & fn::isfinite(power);
            return power;
        } else if constexpr (Form::is_short) {
            is_right &= Form::suits(a, b);
            return Form::of(a, b);
        } else {
            return applied<F, DTYPE>(a, b);
        }
    }
};

} // namespace gr
