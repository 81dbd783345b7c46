// Folding a tile of values into a reducer's state: the tile is boiled down in its own type, and
// the wider state is touched once.
#pragma once

#include "base/tile.cuh"
#include "core/state.h"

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

// The values of one tile that a fold sees.
template <class V, int N> struct Values {
    V x[N];
    uint32_t mask;

    GR_DEVICE bool has(int i) const { return mask >> i & 1; }

    // Combines map(x) over a balanced tree, with `neutral` for what is masked. The tree bounds the
    // rounding error by the logarithm of N, and its branches run in parallel.
    template <int FROM = 0, int COUNT = N, class T, class Map, class Combine>
    GR_DEVICE T tree(T neutral, Map map, Combine combine) const
    {
        if constexpr (COUNT == 1) {
            const T mapped = map(x[FROM]);
            return has(FROM) ? mapped : neutral;
        } else {
            return combine(tree<FROM, COUNT / 2>(neutral, map, combine),
                           tree<FROM + COUNT / 2, COUNT - COUNT / 2>(neutral, map, combine));
        }
    }

    template <class T, class Map> GR_DEVICE T total(Map map) const
    {
        return tree(T(0), map, [](T a, T b) { return a + b; });
    }

    // Calls f(value, its bit of the mask) for each value, in a loop that is not unrolled.
    template <class F> GR_DEVICE void each(F f) const
    {
#pragma unroll 1
        for (uint32_t left = mask; left; left &= left - 1) {
            const uint32_t bit = left & -left;
            V value = x[0];
#pragma unroll
            for (int i = 1; i < N; i++) value = bit >> i & 1 ? x[i] : value;
            f(value, bit);
        }
    }

    template <class Test> GR_DEVICE uint32_t where(Test test) const
    {
        uint32_t bits = 0;
#pragma unroll
        for (int i = 0; i < N; i++) bits |= test(x[i]) ? 1U << i : 0;
        return bits & mask;
    }

    GR_DEVICE void drop_nans()
    {
        if constexpr (is_complex<V>)
            mask = where([](V v) { return v.re == v.re && v.im == v.im; });
        else if constexpr (std::is_floating_point_v<V>)
            mask = where([](V v) { return v == v; });
    }
};

struct Unchanged {
    template <class V> GR_DEVICE V operator()(V v) const { return v; }
};

template <class V> constexpr V highest = std::numeric_limits<V>::max();
template <> inline constexpr float highest<float> = INFINITY;
template <> inline constexpr double highest<double> = INFINITY;
template <class V> constexpr V lowest = std::numeric_limits<V>::min();
template <> inline constexpr float lowest<float> = -INFINITY;
template <> inline constexpr double lowest<double> = -INFINITY;

template <class V> GR_DEVICE bool is_finite(V v) { return fabs(v) < highest<V>; }

// For x <= 0. The quick float32 version is out by about |x| ulps, as the rounding of a difference
// that large already is.
template <class V> GR_DEVICE V exp_of_gap(V x)
{
#ifdef __CUDA_ARCH__
    if constexpr (std::is_same_v<V, float>) return __expf(x);
#endif
    return exp(x);
}

// Within a few ulps, and with none of a division's branches.
template <class V> GR_DEVICE V rough_reciprocal(int count)
{
#ifdef __CUDA_ARCH__
    if constexpr (std::is_same_v<V, float>) return __fdividef(1, count);
#endif
    return V(1) / count;
}

// The greater or the lesser of two values, or a NaN if either is one.
template <bool LEAST, class V> GR_DEVICE V better(V a, V b)
{
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    if constexpr (std::is_same_v<V, float>) {
        if constexpr (LEAST)
            asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
        else
            asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
        return a;
    }
#endif
    if constexpr (std::is_floating_point_v<V>) return (LEAST ? b < a : b > a) || b != b ? b : a;
    return (LEAST ? b < a : b > a) ? b : a;
}

template <bool LEAST, class V, int N> GR_DEVICE V best_of(const Values<V, N> &v)
{
    return v.tree(LEAST ? highest<V> : lowest<V>, Unchanged{},
                  [](V a, V b) { return better<LEAST>(a, b); });
}

// As best_of, with -0 below +0 as it is in a state, so that their order does not matter. The sign
// of a minimum is set if any value's is, and that of a maximum if all are.
template <bool LEAST, class V, int N> GR_DEVICE V extreme_of(const Values<V, N> &v)
{
    const V best = best_of<LEAST>(v);
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    if constexpr (std::is_same_v<V, float>) return best; // Its instruction orders them.
#endif
    if constexpr (std::is_floating_point_v<V>) {
        constexpr int TOP = sizeof(V) / 4 - 1;
        using Words = Registers<sizeof(V)>;
        const uint32_t signs = v.tree(
            LEAST ? 0U : ~0U, [](V x) { return bit_cast<Words>(x).words[TOP]; },
            [](uint32_t a, uint32_t b) { return LEAST ? a | b : a & b; });
        Words found = bit_cast<Words>(best);
        found.words[TOP] = (found.words[TOP] & INT32_MAX) | (signs & 1U << 31);
        return bit_cast<V>(found);
    }
    return best;
}

// Merges two states of values of type V.
template <int R, class V> GR_DEVICE State<R> merge_for(State<R> a, State<R> b)
{
    if constexpr (R == GR_R_moments && sizeof(V) < sizeof(double))
        return gr_moments_merge_modest(a, b);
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

// The moments of floats, about their mean. If that overflows or is not finite, they are found again
// in doubles, about one of the values: which takes far fewer registers than merges would.
template <int N> GR_DEVICE gr_moments moments_of(const Values<float, N> &v)
{
    const int count = __popc(v.mask);
    const float mean = v.template total<float>(Unchanged{}) * rough_reciprocal<float>(count);
    const float narrow = v.template total<float>([=](float x) { return (x - mean) * (x - mean); });
    double center = mean, squares = narrow;
    double sum = v.template total<float>([=](float x) { return x - mean; });
    if (!is_finite(narrow)) {
        bool is_first = true;
        center = sum = squares = 0;
        v.each([&](float x, uint32_t) GR_INLINED {
            if (is_first && is_finite(x)) center = x;
            is_first = false;
            sum += x - center;
            squares += (x - center) * (x - center);
        });
        squares += sum * 0; // An infinity has no variance.
    }
    return gr_moments_about(center, count, sum, squares);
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
        return lift(v.tree(
            1.0, [](V x) { return static_cast<double>(x); }, times));
    } else if constexpr (R == GR_R_extreme) {
        return lift(f.least ? extreme_of<true>(v) : extreme_of<false>(v));
    } else if constexpr (R == GR_R_sum) {
        const V total = v.template total<V>(Unchanged{});
        if (is_finite(total)) return lift(total);
        // A few instructions would be predicated rather than skipped, and every tile would pay.
        if constexpr (N <= 5) return fold_each<R>(f, v, positions);
        return lift(v.template total<double>([](V x) { return static_cast<double>(x); }));
    } else if constexpr (R == GR_R_log_sum) {
        const V top = best_of<false>(v);
        // One loop, not two trees, whose terms would all be live at once and spill.
        V below[2] = {};
        int ties = -1;
#pragma unroll
        for (int i = 0; i < N; i++) {
            const V term = exp_of_gap(v.x[i] - top);
            ties += v.has(i) && v.x[i] == top;
            below[i % 2] += v.has(i) && v.x[i] < top ? term : 0;
        }
        return {top, is_finite(top) ? static_cast<double>(below[0] + below[1] + ties) : 0};
    } else if constexpr (R == GR_R_moments && NARROW_INTS && std::is_integral_v<V>) {
        const int64_t count = __popc(v.mask);
        const int64_t sum = v.template total<V>(Unchanged{});
        const int64_t squares = v.template total<int64_t>([](V x) { return int64_t{x} * x; });
        const double spread = static_cast<double>(count * squares - sum * sum);
        return {static_cast<double>(count), {static_cast<double>(sum), 0}, spread * (1.0 / count)};
    } else if constexpr (R == GR_R_moments && std::is_same_v<V, float>) {
        return moments_of(v);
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
            const double squares = v.template total<double>([](double x) { return x * x; });
            if (sizeof(V) == 4 || (squares > 0x1p-800 && squares < 0x1p800)) return {0, squares};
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
