// The states of running products and logaddexp of floats, with no doubles in them: see
// fold/floats.cuh for why. Each is a kind of op, as in ops.cuh.
#pragma once

#include "fold/floats.cuh"

namespace gr
{

// The value is (high + low) * 2^exponent, which has about 45 bits and never leaves its range.
struct FloatProduct {
    struct State {
        float high, low;
        int exponent;
    };

    static GR_DEVICE State lift(float x)
    {
        const int exponent = exponent_of(x);
        return {x * power_of_two(-exponent), 0, exponent};
    }

    static GR_DEVICE State merge(State a, State b)
    {
        const float product = a.high * b.high;
        const float error =
            fmaf(a.high, b.low, fmaf(a.low, b.high, fmaf(a.high, b.high, -product)));
        // The error would spoil an infinity, or the sign of a zero.
        const float high = fabsf(product + error) > 0 ? product + error : product;
        const int shift = exponent_of(high);
        const float scale = power_of_two(-shift);
        return {high * scale, (error - (high - product)) * scale,
                clamped(a.exponent + b.exponent + shift, 1 << 29)};
    }

    // In two steps, since one power of two cannot span the range.
    static GR_DEVICE float finish(State s)
    {
        const int exponent = clamped(s.exponent, 250), half = exponent >> 1;
        return s.high * power_of_two(half) * power_of_two(exponent - half);
    }

  private:
    static GR_DEVICE int clamped(int x, int most) { return max(min(x, most), -most); }
};

// The value is base + log1p(rest). The base is one of the elements, and gives way only to one that
// is well above it: each change rounds the whole sum, which would pile up over a slow rise.
struct FloatLogSum {
    struct State {
        float base;
        FloatSum rest;
    };

    static GR_DEVICE State lift(float x) { return {x, {}}; }

    static GR_DEVICE State merge(State a, State b)
    {
        const bool b_leads = b.base - a.base > 1 || b.base != b.base;
        State kept = b_leads ? b : a;
        const State other = b_leads ? a : b;
        FloatSum gap = {other.base};
        gap.add(-kept.base);
        const float rough = expf(gap.total);
        const float scale = gap.total > NEGLIGIBLE ? fmaf(rough, -gap.excess, rough) : 0;
        kept.rest.add(fmaf(other.rest.value(), scale, scale));
        return kept;
    }

    // A power of two is taken out of the sum and its logarithm given to the base, so that the
    // result keeps its bits where the two cancel, as they do for log-probabilities.
    static GR_DEVICE float finish(State s)
    {
        constexpr float LN2 = 0x1.62e430p-1F, LN2_REST = -0x1.05c610p-29F;
        const float rest = s.rest.value();
        const int power = exponent_of(fmaf(rest, 1.25F, 1.25F));
        const float scale = power_of_two(-power), count = power;
        const float fraction = log1pf(fmaf(rest, scale, scale - 1));
        return fmaf(count, LN2, s.base) + fmaf(count, LN2_REST, fraction);
    }

  private:
    static constexpr float NEGLIGIBLE = -200; // The gap between equal infinities fails this too.
};

} // namespace gr
