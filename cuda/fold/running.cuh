// A fold's state while it takes short stretches of rows from shared memory, and is often merged.
// That is the reducer's own state, unless there is a form that is cheaper to merge. Each has:
//
//   add(least, stretch)         folds the rows
//   add_one(least, x, position) folds one value
//   is_light                    whether that takes only a few instructions. It then also gives the
//                               bits that add() would, unless that spares doubles
//   then(later)                 the merge of two
//   state()                     the reducer's state
//
// It starts as the identity, and has as many words as gr_running_words says.
#pragma once

#include "fold/stage.cuh"
#include "sources/rows.cuh"

namespace gr
{

// The mask of the bits from number `first` on, which is from 0 to 32.
GR_DEVICE uint32_t bits_from(int first) { return static_cast<uint32_t>(~uint64_t{0} << first); }

constexpr int STRETCH_STEP = 8; // The rows that are usually read at once.

// Some of N rows in shared memory: those from `from` up to `to` that are in the mask `seen`.
template <class V, int N> struct Stretch {
    const V *rows; // On a whole pack.
    int from, to;
    uint32_t seen;
    int64_t position;    // Of rows[0].
    bool spares_doubles; // Floats are then boiled down as floats: see fold/floats.cuh.

    GR_DEVICE uint32_t mask() const { return ~bits_from(to) & bits_from(from) & seen; }

    template <int COUNT> GR_DEVICE Values<V, COUNT> read(int row, uint32_t mask) const
    {
        Registers<COUNT * sizeof(V)> packs;
#pragma unroll
        for (int q = 0; q < COUNT * static_cast<int>(sizeof(V)) / GR_PACK_BYTES; q++)
            packs.set(q, reinterpret_cast<const uint4 *>(rows + row)[q]);
        Values<V, COUNT> v;
        v.mask = mask >> row & first_bits(COUNT);
#pragma unroll
        for (int i = 0; i < COUNT; i++) v.x[i] = packs.template get<V>(i);
        return v;
    }

    // Calls f(values, their first row) for each STEP rows that may hold some of the stretch.
    template <int STEP, class F> GR_DEVICE void each_step(F f) const
    {
        const uint32_t all = mask();
#pragma unroll 1
        for (int row = from & -STEP; row < to; row += STEP) f(read<STEP>(row, all), row);
    }

    // Calls f(value) for each row in order, and any number of times with `neutral` between them.
    template <class F> GR_DEVICE void each_row(V neutral, F f) const
    {
        each_step<STRETCH_STEP>([&](auto v, int) GR_INLINED {
#pragma unroll
            for (int i = 0; i < STRETCH_STEP; i++) {
                V x = v.has(i) ? v.x[i] : neutral;
                // nvcc would widen a float first, and then take two selects.
                if constexpr (std::is_same_v<V, float>)
                    x = bit_cast<V>(opaque(bit_cast<uint32_t>(x)));
                f(x);
            }
        });
    }
};

// Of at least one double. Reading them twice, so as to work about their mean, leaves a single
// merge.
template <int N> GR_DEVICE gr_moments moments_of(const Stretch<double, N> &stretch)
{
    const int count = __popc(stretch.mask());
    double center = 0, sum = 0, squares = 0;
    stretch.each_row(0.0, [&](double x) GR_INLINED { center += x; });
    center *= rough_reciprocal<double>(count);
    stretch.each_row(center, [&](double x) GR_INLINED {
        sum += x - center;
        squares = fma(x - center, x - center, squares);
    });
    if (is_finite(squares) && fabs(center) < 0x1p1000)
        return gr_moments_about(center, count, sum, squares);
    gr_moments s = gr_moments_identity();
#pragma unroll 1
    for (uint32_t left = stretch.mask(); left; left &= left - 1)
        s = gr_moments_merge(s, gr_moments_lift({}, gr_real(stretch.rows[__ffs(left) - 1]), 0));
    return s;
}

// Returns false, having added nothing, if floats have too little range.
template <int N> GR_DEVICE bool add_in_floats(gr_sum &s, const Stretch<float, N> &stretch)
{
    FloatSum sum;
    stretch.each_row(0.0F, [&](float x) GR_INLINED { sum.add(x); });
    if (!is_finite(sum.value())) return false;
    s.total += sum.wide();
    return true;
}

template <int R, int DTYPE> struct Running {
    using V = Value<DTYPE>;
    static constexpr bool is_real_total = gr_reducer_has(R, GR_IS_TOTAL) && !is_complex<V>;
    static constexpr bool is_light =
        is_real_total || (Reducer<R>::words == 1 && !gr_reducer_rounds(R));
    State<R> folded = Reducer<R>::identity();

    GR_DEVICE void add_one(bool least, V x, int64_t position)
    {
        const State<R> one = Reducer<R>::lift({R, DTYPE, least, false}, to_value(x), position);
        if constexpr (R == GR_R_moments) {
            // A range's values cannot call for scaling unless one of them does.
            if (gr_moments_power(folded) == 0 && fabs(x) <= GR_LARGEST_UNSCALED) {
                folded = gr_moments_merge_modest(folded, one);
                return;
            }
        }
        folded = Reducer<R>::merge(folded, one);
    }

    template <int N> GR_DEVICE void add(bool least, const Stretch<V, N> &stretch)
    {
        if constexpr (gr_reducer_has(R, GR_IS_COUNT)) {
            folded.bits += __popc(stretch.mask());
        } else if constexpr (is_real_total) {
            if constexpr (R == GR_R_sum && std::is_same_v<V, float>)
                if (stretch.spares_doubles && add_in_floats(folded, stretch)) return;
            stretch.each_row(V(0), [&](V x) GR_INLINED { add_one(false, x, 0); });
        } else if constexpr (R == GR_R_moments) {
            if (stretch.mask()) folded = Reducer<R>::merge(folded, moments_of(stretch));
        } else {
            // Few rows at a time waste less on short stretches.
            constexpr int AT_ONCE = has_slow_merge<R> ? 16 : 4;
            stretch.template each_step<AT_ONCE>([&](auto v, int row) GR_INLINED {
                fold<R, DTYPE>(folded, least, v, Run{stretch.position + row, 1});
            });
        }
    }

    GR_DEVICE Running then(Running later) const
    {
        return {Reducer<R>::merge(folded, later.folded)};
    }

    GR_DEVICE State<R> state() const { return folded; }
};

// The greatest of some floats or, for the least, of their negatives, which has the same rank.
template <> struct Running<GR_R_extreme, GR_F32> {
    static constexpr bool is_light = true;
    float best = lowest<float>;
    uint32_t has_any = 0;

    GR_DEVICE void add_one(bool least, float x, int64_t) { *this = then({least ? -x : x, 1}); }

    template <int N> GR_DEVICE void add(bool least, const Stretch<float, N> &stretch)
    {
        const float sign = least ? -1 : 1;
        has_any |= stretch.mask();
        stretch.each_row(sign * lowest<float>,
                         [&](float x) { best = better<false>(best, sign * x); });
    }

    GR_DEVICE Running then(Running later) const
    {
        return {better<false>(best, later.best), has_any | later.has_any};
    }

    GR_DEVICE gr_extreme state() const
    {
        return has_any ? gr_extreme_lift({GR_R_extreme, GR_F32}, gr_real(best), 0)
                       : gr_extreme_identity();
    }
};

// The moments of floats, as sums in doubles about a pivot, the first of the values cut to 21 bits.
// Merging these takes no division. The variance then cancels by a factor of the count at worst, or
// a little more among floats so close that their sums are exact. So for GR_MOST_RANGE_ROWS it keeps
// more bits than a float has.
template <> struct Running<GR_R_moments, GR_F32> {
    static constexpr bool is_light = true;
    double sum = 0, squares = 0;
    uint32_t pivot_word = 0; // The high one of a double, which spares a conversion at each use.
    int count = 0;

    GR_DEVICE double pivot() const { return bit_cast<double>(uint64_t{pivot_word} << 32); }
    GR_DEVICE void set_pivot(double x) { pivot_word = bit_cast<uint64_t>(x) >> 32; }

    GR_DEVICE void add_one(bool, float x, int64_t)
    {
        if (count++ == 0 && is_finite(x)) set_pivot(x);
        add_to_sums(x);
    }

    GR_DEVICE void add_to_sums(double x)
    {
        const double gap = x - pivot();
        sum += gap;
        squares = fma(gap, gap, squares);
    }

    template <int N> GR_DEVICE void add(bool, const Stretch<float, N> &stretch)
    {
        const uint32_t mask = stretch.mask();
        const float first = stretch.rows[(__ffs(mask) - 1) & (N - 1)];
        if (count == 0 && mask && is_finite(first)) set_pivot(first);
        count += __popc(mask);
        if (stretch.spares_doubles)
            stretch.template each_step<16>([&](auto v, int) GR_INLINED { add_spread(v); });
        else
            stretch.each_row(static_cast<float>(pivot()),
                             [&](float x) GR_INLINED { add_to_sums(x); });
    }

    template <int N> GR_DEVICE void add_spread(const Values<float, N> &v)
    {
        if (!v.mask) return;
        const Spread step = spread_of(v);
        const double gap = step.mean - pivot(), gaps = gap * __popc(v.mask);
        sum += gaps;
        squares += fma(gap, gaps, step.squares);
    }

    GR_DEVICE Running about(uint32_t other) const
    {
        const double gap = pivot() - Running{0, 0, other}.pivot();
        const double moved = fma(gap, static_cast<double>(count), sum);
        return {moved, fma(gap, sum + moved, squares), other, count};
    }

    // Of one with the same pivot.
    GR_DEVICE Running plus(Running other) const
    {
        return {sum + other.sum, squares + other.squares, pivot_word, count + other.count};
    }

    GR_DEVICE Running then(Running later) const
    {
        return later.about(count > 0 ? pivot_word : later.pivot_word).plus(*this);
    }

    GR_DEVICE gr_moments state() const
    {
        // An infinity has no variance.
        return count > 0 ? gr_moments_about(pivot(), count, sum, fma(sum, 0.0, squares))
                         : gr_moments_identity();
    }
};

// Whether the folds numbered J, of a fixed list, are all light.
template <class Map, class Folds, int... J> GR_DEVICE constexpr bool are_light()
{
    return (Running<Folds::template Item<J>::reducer,
                    Map::folded(Folds::template Item<J>::dtype)>::is_light &&
            ...);
}

// Calls f(Running{}, Constant<reducer>, Constant<dtype>, the offset of its state) for fold j.
template <class Map, class Folds, class J, class F>
GR_DEVICE void with_running(const gr_launch &launch, J j, F f)
{
    with_keyed_fold<Map, Folds>(launch, j, [&](auto r, auto d, int offset) GR_INLINED {
        constexpr int R = decltype(r)::value, DTYPE = decltype(d)::value;
        static_assert(sizeof(Running<R, DTYPE>) == 8 * gr_running_words(R, DTYPE));
        f(Running<R, DTYPE>{}, r, d, offset);
    });
}

// Any of these as words, to pass between lanes.
template <class T> struct AsWords {
    static constexpr int COUNT = sizeof(T) / 8;
    uint64_t words[COUNT];

    static GR_DEVICE T read(const uint64_t *from, int stride)
    {
        AsWords x;
#pragma unroll
        for (int w = 0; w < COUNT; w++) x.words[w] = from[w * stride];
        return bit_cast<T>(x);
    }

    static GR_DEVICE void write(uint64_t *to, int stride, T value)
    {
        const AsWords x = bit_cast<AsWords>(value);
#pragma unroll
        for (int w = 0; w < COUNT; w++) to[w * stride] = x.words[w];
    }

    static GR_DEVICE T from_below(T value, int lanes)
    {
        AsWords x = bit_cast<AsWords>(value);
#pragma unroll
        for (int w = 0; w < COUNT; w++) x.words[w] = __shfl_up_sync(ALL_LANES, x.words[w], lanes);
        return bit_cast<T>(x);
    }
};

} // namespace gr
