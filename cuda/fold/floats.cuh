// Folding tiles of floats into states of doubles, with few instructions on doubles. Most GPUs run
// those, and conversions to and from them, at 1/32 or 1/64 of the rate for floats, which leaves
// about 12 for a tile of 16. benchmarks/float64.py counts them.
#pragma once

#include "core/reducers.h"
#include "fold/values.cuh"

namespace gr
{

// Runs the code for unusual values. benchmarks/float64.py knows that code by this name.
template <class F> GR_DEVICE auto rarely(F f) { return f(); }

constexpr double SHRINKING = 0x1p896;

// x / SHRINKING, exactly and with no conversion: its fields are moved into a double's, but not
// biased anew. One that is not finite counts as a huge finite value.
GR_DEVICE double shrunk(float x)
{
    const int64_t bits = bit_cast<int32_t>(x);
    return bit_cast<double>(static_cast<uint64_t>(bits) << 29 & ~(uint64_t{7} << 60));
}

// A float and what its rounding lost, as one double. An infinite `high` stays so.
GR_DEVICE double joined(float high, float low)
{
    return fma(shrunk(low), SHRINKING, static_cast<double>(high));
}

// A sum, and how far rounding has put it above the truth. Over 63 terms that keeps about 40 bits. A
// term that is not negative never lowers the value, and a zero leaves it as it is.
struct FloatSum {
    float total = -0.0F, excess = 0;

    // Its value is the float of x: an excess that has rounded to half a unit would make a tie.
    static GR_DEVICE FloatSum of(double x)
    {
        const float total = x;
        return {total, static_cast<float>(total - x) * (1 - 0x1p-24F)};
    }

    GR_DEVICE void add(float x)
    {
        const float next = total + x, taken = next - total;
        excess += ((next - taken) - total) + (taken - x);
        total = next;
    }

    GR_DEVICE float value() const { return total - excess; }
    GR_DEVICE double wide() const { return joined(total, -excess); }
};

// It is -127 for zeros and subnormals, and stops at 126, so that its negative has a power too.
GR_DEVICE int exponent_of(float x) { return min(bit_cast<int32_t>(x) >> 23 & 0xFF, 253) - 127; }

// For exponents from -126 to 127.
GR_DEVICE float power_of_two(int exponent) { return bit_cast<float>((127 + exponent) << 23); }

// Combines the values as doubles, for a tile that floats have too little range for.
template <class V, int N, class Combine>
GR_DEVICE double in_doubles(const Values<V, N> &v, double neutral, Combine combine)
{
    return rarely([&]() GR_INLINED {
        // A few instructions would be predicated rather than skipped, and every tile would pay.
        if constexpr (N <= 5) {
            v.each([&](V x, uint32_t) GR_INLINED { neutral = combine(neutral, x); });
            return neutral;
        } else {
            return v.tree(
                neutral, [](V x) { return static_cast<double>(x); }, combine);
        }
    });
}

template <int N> GR_DEVICE double product_of(const Values<double, N> &v)
{
    return v.tree(1.0, Unchanged{}, [](double a, double b) { return a * b; });
}

// Each product of floats carries its rounding error along, which keeps about 45 bits.
template <int N> GR_DEVICE double product_of(const Values<float, N> &v)
{
    constexpr int CHAIN = 8; // A longer one would leave the range of floats too often.
    const auto at = [&](int i) { return v.has(i) ? v.x[i] : 1; };
    double product = 1;
    bool is_in_range = true;
#pragma unroll
    for (int first = 0; first < N; first += CHAIN) {
        float high = at(first), low = 0, least = fabsf(high);
#pragma unroll
        for (int i = first + 1; i < first + CHAIN && i < N; i++) {
            const float next = high * at(i);
            low = fmaf(low, at(i), fmaf(high, at(i), -next));
            high = next;
            least = fminf(least, fabsf(high));
        }
        // The errors of smaller products would underflow.
        is_in_range &= least > 0x1p-100F && is_finite(high);
        product = first ? product * joined(high, low) : joined(high, low);
    }
    return is_in_range ? product : in_doubles(v, 1, [](double a, double b) { return a * b; });
}

// The values are scaled to under 4, and their squares added to a float that is greater than they
// can total. What each addition took is then exact, and an fma finds the remainder.
template <int N> GR_DEVICE void add_floats(gr_norm &s, const Values<float, N> &v)
{
    if (N < 4) { // The shortest rows, where the scaling would be most of the work.
        s = {0, s.squares + v.template total<double>([](double x) { return x * x; })};
        return;
    }
    constexpr float START = 16 * N;
    const float most = v.tree(
        0.0F, [](float x) { return fabsf(x); }, [](float a, float b) { return fmaxf(a, b); });
    const int exponent = exponent_of(most);
    const float scale = power_of_two(-exponent);
    float high = START, low = 0;
#pragma unroll
    for (int i = 0; i < N; i++) {
        const float x = v.has(i) ? v.x[i] * scale : 0;
        const float next = fmaf(x, x, high);
        low += fmaf(x, x, high - next);
        high = next;
    }
    const double unit = bit_cast<double>(static_cast<uint64_t>(1023 + 2 * exponent) << 52);
    s = {0, fma(joined(high - START, low), unit, s.squares)};
}

struct Spread {
    double mean, squares; // The latter are of the differences from the mean.
};

// About one of the values, which takes far fewer registers than merges would.
template <int N> GR_DEVICE Spread spread_in_doubles(const Values<float, N> &v)
{
    double center = 0, sum = 0, squares = 0;
    bool is_first = true;
    v.each([&](float x, uint32_t) GR_INLINED {
        if (is_first && is_finite(x)) center = x;
        is_first = false;
        sum += x - center;
        squares += (x - center) * (x - center);
    });
    // A division would be a call, around which the usual way would spill too.
    const double count = __popc(v.mask), share = rough_reciprocal<float>(__popc(v.mask));
    const double shift = sum * fma(share, fma(-count, share, 1.0), share);
    return {center + shift, squares - sum * shift}; // An infinity leaves NaN, as it should.
}

template <int N> GR_DEVICE Spread spread_of(const Values<float, N> &v)
{
    const int count = __popc(v.mask);
    const float share = rough_reciprocal<float>(count);
    const float center = v.template total<float>(Unchanged{}) * share;
    // One loop, not two trees, whose differences would all be live at once and spill.
    constexpr int CHAINS = N > 8 ? 2 : 1;
    float sums[CHAINS] = {}, sums_of_squares[CHAINS] = {};
#pragma unroll
    for (int i = 0; i < N; i++) {
        const float difference = v.has(i) ? v.x[i] - center : 0;
        sums[i % CHAINS] += difference;
        sums_of_squares[i % CHAINS] = fmaf(difference, difference, sums_of_squares[i % CHAINS]);
    }
    const float sum = CHAINS > 1 ? sums[0] + sums[CHAINS - 1] : sums[0];
    const float squares =
        CHAINS > 1 ? sums_of_squares[0] + sums_of_squares[CHAINS - 1] : sums_of_squares[0];
    if (!is_finite(squares) || (squares < 0x1p-100F && sum != 0))
        return rarely([&]() GR_INLINED { return spread_in_doubles(v); });
    // The second step makes it exact where it can be, so that equal values have no spread.
    float shift = sum * share;
    shift = fmaf(fmaf(-shift, count, sum), share, shift);
    return {joined(center, shift), fmaxf(fmaf(-sum, shift, squares), 0)};
}

// Chan's update. A thread's floats leave a double bits to spare, so their sum needs no error term.
// The weight only scales a term that is not negative, so a float will do.
template <int N> GR_DEVICE void add_floats(gr_moments &s, const Values<float, N> &v)
{
    const Spread tile = spread_of(v);
    const int count = __popc(v.mask);
    const float before = s.count;
    const float weight = count * fn::detail::close_reciprocal(fmaxf(before * (before + count), 1));
    const double gap = fma(tile.mean, s.count, -s.sum.total); // 0 for the first tile.
    s.squares += fma(gap, gap * weight, tile.squares);
    s.sum.total = fma(tile.mean, static_cast<double>(count), s.sum.total);
    s.count += count;
}

// exp(gap) / SHRINKING, for a gap that is not positive. Rising values scale a sum by many of these
// in turn, so its error has to fall with the gap, or theirs would pile up.
GR_DEVICE double shrunk_decay(float gap)
{
    float series = 1.0F / 40320;
    constexpr float terms[] = {1.0F / 5040, 1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1};
#pragma unroll
    for (float term : terms) series = fmaf(series, gap, term);
    const bool is_near = gap > -0.5F;
    return shrunk(is_near ? 1 : exp_of_gap(gap)) + shrunk(is_near ? series * gap : 0);
}

// As gr_log_sum_merge, for states whose tops are floats.
GR_DEVICE gr_log_sum merge_log_sums_of_floats(gr_log_sum a, gr_log_sum b)
{
    const float a_top = a.top, b_top = b.top;
    const bool b_leads = b_top > a_top || b_top != b_top;
    const gr_log_sum high = b_leads ? b : a;
    const float gap = b_leads ? a_top - b_top : b_top - a_top;
    const double scale = shrunk_decay(is_finite(b_leads ? b_top : a_top) ? gap : lowest<float>);
    const double terms = fma(b_leads ? a.rest : b.rest, SHRINKING, SHRINKING);
    return {high.top, fma(terms, scale, high.rest)};
}

} // namespace gr
