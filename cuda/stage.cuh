// Mapped values in shared memory: written a pack at a time, and read back by one thread for each
// output.
#pragma once

#include "fold.cuh"

namespace gr
{

// One plane of the stage, with an element of T for each position.
template <class T> struct Plane {
    const gr_stage &stage;
    int at_bytes;

    // Threads that read rows of a power-of-two size would all meet in one bank, so the 16-byte
    // pieces of each 128 are shuffled by the row's number.
    template <class U = T> GR_DEVICE U &at_byte(int bytes) const
    {
        return *shared_at<U>(at_bytes +
                             (bytes ^ (bytes >> stage.swizzle_shift & stage.swizzle_mask)));
    }

    template <class U = T> GR_DEVICE U &at(int position) const
    {
        return at_byte<U>(position * static_cast<int>(sizeof(T)));
    }

    template <int W, int Q, class Tile>
    GR_DEVICE void write(const Tile &cursor, int row_length,
                         const Registers<W * Q * sizeof(T)> &tile) const
    {
        using Vector = Bits<W * sizeof(T)>;
        cursor.each_part([&](const typename Tile::Part &part) {
            const int start =
                static_cast<int>(part.row) * row_length + static_cast<int>(part.first);
#pragma unroll
            for (int q = 0; q < Q; q++) {
                const int first = start + cursor.distance(q * W);
                const uint32_t valid = part.mask >> (q * W) & first_bits(W);
                if (valid == first_bits(W) && start % W == 0) {
                    at<Vector>(first) = tile.template get<Vector>(q);
                } else if (valid) {
#pragma unroll
                    for (int e = 0; e < W; e++)
                        if (valid >> e & 1) at(first + e) = tile.template get<T>(q * W + e);
                }
            }
        });
    }
};

// A tile of consecutive positions.
struct Run {
    int64_t first;
    int step;

    GR_DEVICE bool is_out_of_order() const { return false; }
    GR_DEVICE int64_t least_index(uint32_t bits) const { return first + (__ffs(bits) - 1) * step; }
};

// Small tiles waste less on very short runs, and large ones spread the cost of a slow merge.
template <int R> constexpr int run_tile = R == GR_R_moments || R == GR_R_log_sum ? 8 : 4;

// Folds elements `first` to `length` of a run into `state`. `read(i)` gives a value and `keeps(i)`
// its mask.
template <int R, int DTYPE, class Read, class Keeps>
GR_DEVICE State<R> fold_run(gr_fold f, int length, Read read, Keeps keeps, int first = 0,
                            State<R> state = Reducer<R>::identity())
{
    constexpr int N = run_tile<R>;
#pragma unroll 1
    for (; first < length; first += N) {
        Values<Value<DTYPE>, N> v;
        v.mask = (1U << min(length - first, N)) - 1;
#pragma unroll
        for (int i = 0; i < N; i++) {
            const int inside = min(first + i, length - 1); // Cheaper than a branch.
            v.x[i] = read(inside);
            if (!keeps(inside)) v.mask &= ~(1U << i);
        }
        if (f.skips_nan) v.drop_nans();
        fold<R, DTYPE>(state, f.least, v, Run{first, 1});
    }
    return state;
}

// The same for an unmasked output of the short pattern, with most of it in whole tiles. Its
// elements start at `position` in a plane, and `map` makes values of them.
template <int R, int DTYPE, class T, class Map>
GR_DEVICE State<R> fold_plane(gr_fold f, int length, const Plane<T> &plane, int position, Map map)
{
    constexpr int W = GR_PACK_BYTES / sizeof(T);
    constexpr int wanted = sizeof(Value<DTYPE>) > 4 ? 8 : 2 * run_tile<R>;
    constexpr int N = sizeof(T) > 8 ? 4 : wanted > W ? wanted : W;
    const auto read = [&](int i) { return map(plane.at(position + i * plane.stage.step)); };
    State<R> state = Reducer<R>::identity();
    int first = 0;
#pragma unroll 1
    for (; first + N <= length && !f.skips_nan; first += N) {
        Values<Value<DTYPE>, N> v;
        v.mask = first_bits(N);
        if (plane.stage.in_packs) {
            Registers<N * sizeof(T)> raw;
#pragma unroll
            for (int q = 0; q < N / W; q++)
                raw.set(q, plane.template at<uint4>(position + first + q * W));
#pragma unroll
            for (int i = 0; i < N; i++) v.x[i] = map(raw.template get<T>(i));
        } else {
#pragma unroll
            for (int i = 0; i < N; i++) v.x[i] = read(first + i);
        }
        fold<R, DTYPE>(state, f.least, v, Run{first, 1});
    }
    return fold_run<R, DTYPE>(
        f, length, read, [](int) { return true; }, first, state);
}

} // namespace gr
