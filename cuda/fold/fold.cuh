// Folding a tile of values into a reducer's state: the tile is boiled down in its own type, and
// the wider state is touched once.
#pragma once

#include "core/state.h"
#include "fold/floats.cuh"

namespace gr
{

template <int R> struct Reducer;

#define GR_REDUCER_TYPE(name, set, ...)                                                            \
    template <> struct Reducer<GR_R_##name> {                                                      \
        using State = gr_##name;                                                                   \
        static constexpr unsigned dtypes = set;                                                    \
        static constexpr int words = sizeof(State) / 8;                                            \
        static GR_DEVICE State identity() { return gr_##name##_identity(); }                       \
        static GR_DEVICE State merge(State a, State b) { return gr_##name##_merge(a, b); }         \
        static GR_DEVICE State lift(gr_fold f, gr_value x, int64_t index)                          \
        {                                                                                          \
            return gr_##name##_lift(f, x, index);                                                  \
        }                                                                                          \
        static GR_DEVICE State &in(gr_state &s) { return s.name; }                                 \
    };
GR_REDUCERS(GR_REDUCER_TYPE)

template <int R> using State = typename Reducer<R>::State;

template <int R> constexpr bool has_slow_merge = gr_reducer_has(R, GR_MERGES_SLOWLY);

#define GR_REDUCER_CASE(name, ...)                                                                 \
    case GR_R_##name: f(Constant<GR_R_##name>{}); break;

// Calls f(Constant<reducer>).
template <class F> GR_DEVICE void with_reducer(int reducer, F &&f)
{
    switch (reducer) {
        GR_REDUCERS(GR_REDUCER_CASE)
    default: break;
    }
}

// Merges two states of values of type V.
template <int R, class V> GR_DEVICE State<R> merge_for(State<R> a, State<R> b)
{
    if constexpr (R == GR_R_moments && sizeof(V) < sizeof(double))
        return gr_moments_merge_modest(a, b);
    else if constexpr (R == GR_R_log_sum && std::is_same_v<V, float>)
        return merge_log_sums_of_floats(a, b);
    else
        return Reducer<R>::merge(a, b);
}

// The general way: element by element, in a loop that stays short. It serves the reducers that have
// no faster way, and the rare tiles on which the faster way would overflow.
template <int R, class V, int N, class Positions>
GR_DEVICE State<R> fold_each(gr_fold f, const Values<V, N> &v, const Positions &positions)
{
    State<R> s = Reducer<R>::identity();
    v.each([&](V x, uint32_t bit) GR_INLINED {
        const int64_t index = gr_reducer_has(R, GR_HAS_INDEX) ? positions.least_index(bit) : 0;
        s = merge_for<R, V>(s, Reducer<R>::lift(f, to_value(x), index));
    });
    return s;
}

template <int N> GR_DEVICE gr_checked_sum checked_sum_of(const Values<double, N> &v)
{
    gr_checked_sum s = gr_checked_sum_identity();
#pragma unroll
    for (int i = 0; i < N; i++) s = gr_checked_sum_add(s, v.has(i) ? v.x[i] : 0);
    return s;
}

// Floats leave so many bits of a double spare that their range shows whether anything is lost.
template <int N> GR_DEVICE gr_checked_sum checked_sum_of(Values<float, N> v)
{
    static_assert(N <= 32, "the bounds allow five bits for the count");
#pragma unroll
    for (int i = 0; i < N; i++) v.x[i] = v.has(i) ? v.x[i] : 0;
    v.mask = first_bits(N);
    const float most = v.tree(
        0.0F, [](float x) { return fabsf(x); }, [](float a, float b) { return fmaxf(a, b); });
    // The doubling drops the sign, and the subtraction sends zeros to the far end.
    const uint32_t least_key = v.tree(
        0U, [](float x) { return gr_float_bits(x) * 2 - 1; },
        [](uint32_t a, uint32_t b) { return min(a, b); });
    const int spread = static_cast<int>((gr_float_bits(most) >> 23) - ((least_key + 1) >> 24));
    if (spread <= 53 - 24 - 5) {
        const double total = v.template total<double>([](double x) { return x; });
        return {total, 0, 0, gr_special_part(total)};
    }
    gr_long_sum s = {v.x[0], 0};
#pragma unroll
    for (int i = 1; i < N; i++) s = gr_long_sum_merge(s, {v.x[i], -0.0});
    // The errors come to less than 2^-42 of `most`, and adding one loses 2^-53 of that at worst.
    return {s.total, s.error, spread <= 53 - 23 + 42 ? 0 : most * 0x1p-90,
            gr_special_part(s.total)};
}

// The state of a tile with at least one value. NARROW_INTS says that they have 16 bits at most.
template <int R, bool NARROW_INTS, class V, int N, class Positions>
GR_DEVICE State<R> tile_state(gr_fold f, const Values<V, N> &v, const Positions &positions)
{
    const auto lift = [&](auto x) { return Reducer<R>::lift(f, to_value(x), 0); };
    const auto times = [](auto a, auto b) { return a * b; };
    if constexpr (R == GR_R_count) {
        return {static_cast<uint64_t>(__popc(v.mask))};
    } else if constexpr (R == GR_R_int_sum) {
        using Total = std::conditional_t<NARROW_INTS, V, uint64_t>;
        return lift(v.template total<Total>([](V x) { return static_cast<Total>(x); }));
    } else if constexpr (R == GR_R_int_prod) {
        return lift(v.tree(
            uint64_t{1}, [](V x) { return static_cast<uint64_t>(x); }, times));
    } else if constexpr (R == GR_R_bit_and) {
        return lift(v.tree(V(~V(0)), Unchanged{}, [](V a, V b) { return a & b; }));
    } else if constexpr (R == GR_R_bit_or) {
        return lift(v.tree(V(0), Unchanged{}, [](V a, V b) { return a | b; }));
    } else if constexpr (R == GR_R_bit_xor) {
        return lift(v.tree(V(0), Unchanged{}, [](V a, V b) { return a ^ b; }));
    } else if constexpr (R == GR_R_long_sum) {
        return lift(v.template total<V>(Unchanged{}));
    } else if constexpr (R == GR_R_checked_sum) {
        return checked_sum_of(v);
    } else if constexpr (R == GR_R_prod) {
        return {product_of(v)};
    } else if constexpr (R == GR_R_extreme) {
        return lift(f.least ? extreme_of<true>(v) : extreme_of<false>(v));
    } else if constexpr (R == GR_R_sum) {
        const V total = v.template total<V>(Unchanged{});
        if (is_finite(total)) return lift(total);
        return {in_doubles(v, 0, [](double a, double b) { return a + b; })};
    } else if constexpr (R == GR_R_log_sum) {
        const V top = best_of<false>(v);
        // One loop, not two trees, whose terms would all be live at once and spill.
        V below[2] = {};
        V ties = -1;
#pragma unroll
        for (int i = 0; i < N; i++) {
            const V more = below[i % 2] + exp_of_gap(v.x[i] - top);
            const bool is_below = v.x[i] < top;
            if (v.has(i) && is_below) below[i % 2] = more;
            if (v.has(i) && !is_below) ties += 1;
        }
        return {top, is_finite(top) ? below[0] + below[1] + ties : 0};
    } else if constexpr (R == GR_R_moments && NARROW_INTS && std::is_integral_v<V>) {
        const int64_t count = __popc(v.mask);
        const int64_t sum = v.template total<V>(Unchanged{});
        const int64_t squares = v.template total<int64_t>([](V x) { return int64_t{x} * x; });
        const double spread = static_cast<double>(count * squares - sum * sum);
        return {static_cast<double>(count), {static_cast<double>(sum), 0}, spread * (1.0 / count)};
    } else {
        if constexpr (R == GR_R_moments) {
            const int count = __popc(v.mask);
            const V center = v.template total<V>(Unchanged{}) * rough_reciprocal<V>(count);
            const V sum = v.template total<V>([=](V x) { return x - center; });
            const V squares = v.template total<V>([=](V x) { return (x - center) * (x - center); });
            // The state's sum, about center * count, has to be finite too.
            if (is_finite(squares) && fabs(center) < 0x1p1000)
                return gr_moments_about(center, count, sum, squares);
        } else if constexpr (R == GR_R_norm) {
            const double squares = v.template total<V>([](V x) { return x * x; });
            if (squares > 0x1p-800 && squares < 0x1p800) return {0, squares};
        } else if constexpr (R == GR_R_complex_sum) {
            using Part = decltype(V::re);
            const V total = {v.template total<Part>([](V x) { return x.re; }),
                             v.template total<Part>([](V x) { return x.im; })};
            if (is_finite(total.re) && is_finite(total.im)) return lift(total);
        }
        return fold_each<R>(f, v, positions);
    }
}

// Merges a tile of DTYPE's values into `s`. The caller has dropped the NaNs if the fold skips them.
// `positions` answers least_index(bits) and is_out_of_order(), as a Cursor does.
template <int R, int DTYPE, int N, class Positions>
GR_DEVICE void fold(State<R> &s, bool least, const Values<Value<DTYPE>, N> &v,
                    const Positions &positions)
{
    using V = Value<DTYPE>;
    const gr_fold f = {R, DTYPE, least, false};
    if (v.mask == 0) return;
    if constexpr (R == GR_R_arg_extreme) {
        // Finding where the best value is costs more than finding it, and is seldom needed.
        const V best = least ? best_of<true>(v) : best_of<false>(v);
        State<R> tile = Reducer<R>::lift(f, to_value(best), 0);
        const bool tie_counts = s.index == GR_NO_INDEX || positions.is_out_of_order();
        if (tile.rank < s.rank || (tile.rank == s.rank && !tie_counts)) return;
        tile.index = positions.least_index(v.where([=](V x) { return x == best || x != x; }));
        s = Reducer<R>::merge(s, tile);
    } else if constexpr ((R == GR_R_moments || R == GR_R_norm) && std::is_same_v<V, float>) {
        add_floats(s, v);
    } else {
        const State<R> tile = tile_state<R, (GR_NARROW >> DTYPE & 1)>(f, v, positions);
        if constexpr (R == GR_R_moments && sizeof v.x < GR_TILE_BYTES) {
            // Short runs are one tile, and this merge would be a third of their work.
            if (s.count == 0) {
                s = tile;
                return;
            }
        }
        s = merge_for<R, V>(s, tile);
    }
}

} // namespace gr
