// A tile's values as a fold sees them, and the arithmetic that several folds do on them.
#pragma once

#include "base/tile.cuh"

namespace gr
{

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

} // namespace gr
