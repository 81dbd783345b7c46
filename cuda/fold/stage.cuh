// Values in shared memory, and the folding of runs of them.
#pragma once

#include "fold/warp.cuh"

namespace gr
{

// One plane of the stage, with an element of T for each position.
template <class T> struct Plane {
    const gr_stage &stage;
    int at_bytes;

    // Threads that read rows of a power-of-two size would all meet in one bank, so the 16-byte
    // pieces of each 128 are shuffled by the row's number.
    GR_DEVICE int swizzled(int bytes) const
    {
        return bytes ^ (bytes >> stage.swizzle_shift & stage.swizzle_mask);
    }

    template <class U = T> GR_DEVICE U &at_byte(int bytes) const
    {
        return *shared_at<U>(at_bytes + swizzled(bytes));
    }

    template <class U = T> GR_DEVICE U &at(int position) const
    {
        return at_byte<U>(position * static_cast<int>(sizeof(T)));
    }

    // Only for a plane that is not shuffled.
    GR_DEVICE T *straight(int position) const { return shared_at<T>(at_bytes) + position; }

    // Writes a warp's tile, whose element i is at `first + i * GR_WARP`.
    template <int BYTES> GR_DEVICE void write(int first, const Registers<BYTES> &tile) const
    {
        constexpr int N = BYTES / sizeof(T), GAP = GR_WARP * sizeof(T);
        if (stage.swizzle_mask) {
            // A warp's tile starts on a multiple of its size, so the swizzle of element i is that
            // of the first, xored with a multiple of `unit`.
            const int start = at_bytes + swizzled(first * sizeof(T));
            const int unit = opaque(GAP >> stage.swizzle_shift);
#pragma unroll
            for (int i = 0; i < N; i++)
                shared_at<T>(start ^ (i * unit & GR_SWIZZLE_BITS))[i * GR_WARP] =
                    tile.template get<T>(i);
        } else {
#pragma unroll
            for (int i = 0; i < N; i++) straight(first)[i * GR_WARP] = tile.template get<T>(i);
        }
    }

    // The same for a tile of packs, which are GR_WARP packs apart.
    template <int BYTES> GR_DEVICE void write_packs(int first, const Registers<BYTES> &tile) const
    {
#pragma unroll
        for (int q = 0; q < BYTES / GR_PACK_BYTES; q++)
            at_byte<uint4>(first * sizeof(T) + q * GR_WARP * GR_PACK_BYTES) =
                tile.template get<uint4>(q);
    }

    // Reads N neighbours, in the widest loads that their alignment allows.
    template <int N> GR_DEVICE Registers<N * sizeof(T)> read(int position) const
    {
        constexpr int size = sizeof(T);
        Registers<N * size> tile;
        if (stage.in_packs) {
#pragma unroll
            for (int q = 0; q < N * size / GR_PACK_BYTES; q++)
                tile.set(q, at_byte<uint4>(position * size + q * GR_PACK_BYTES));
        } else if constexpr (size >= 4) {
#pragma unroll
            for (int i = 0; i < N; i++) tile.set(i, at(position + i));
        } else {
            const int aligned = position * size & ~3;
            uint32_t low = at_byte<uint32_t>(aligned);
#pragma unroll
            for (int w = 0; w < N * size / 4; w++) {
                const uint32_t high = at_byte<uint32_t>(aligned + 4 * w + 4);
                tile.words[w] = __funnelshift_r(low, high, position * size * 8);
                low = high;
            }
        }
        return tile;
    }
};

// The positions of a tile's elements along the reduced axes, when they are evenly spaced.
struct Run {
    int64_t first;
    int step;
    bool is_late = false; // It is folded after tiles of later positions.

    GR_DEVICE bool is_out_of_order() const { return is_late; }
    GR_DEVICE int64_t least_index(uint32_t bits) const { return first + (__ffs(bits) - 1) * step; }
};

// How many of `count` elements fall to a rank, when its team takes them in turn.
GR_DEVICE int share_of(int count, int rank, int log2_team)
{
    return (count - rank + (1 << log2_team) - 1) >> log2_team;
}

// Folds a run that a team takes in turn, and returns its state to the team's first lane. This lane
// has `count` elements, from position `first`: `read(i)` gives a value and `keeps(i)` its mask.
template <int R, int DTYPE, class Read, class Keeps>
GR_DEVICE State<R> fold_run(gr_fold f, int count, int64_t first, int log2_team, Read read,
                            Keeps keeps)
{
    constexpr int N = has_slow_merge<R> ? 8 : 4; // Small tiles waste less on very short runs.
    State<R> state = Reducer<R>::identity();
#pragma unroll 1
    for (int done = 0; done < count; done += N) {
        Values<Value<DTYPE>, N> v;
        v.mask = first_bits(min(count - done, N));
#pragma unroll
        for (int i = 0; i < N; i++) {
            const int inside = min(done + i, count - 1); // Cheaper than a branch.
            v.x[i] = read(inside);
            if (!keeps(inside)) v.mask &= ~(1U << i);
        }
        if (f.skips_nan) v.drop_nans();
        fold<R, DTYPE>(state, f.least, v, Run{first + (done << log2_team), 1 << log2_team});
    }
    return merge_team<R, Value<DTYPE>>(state, log2_team);
}

} // namespace gr
