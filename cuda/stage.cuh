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
    template <class U = T> GR_DEVICE U &at(int position) const
    {
        const int bytes = position * static_cast<int>(sizeof(T));
        return *shared_at<U>(at_bytes +
                             (bytes ^ (bytes >> stage.swizzle_shift & stage.swizzle_mask)));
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

// Folds the `length` elements of one output. `read(i)` gives a value and `keeps(i)` its mask.
template <int R, int DTYPE, class Read, class Keeps>
GR_DEVICE State<R> fold_run(gr_fold f, int length, Read read, Keeps keeps)
{
    // Small tiles waste less on very short rows, and large ones spread the cost of a slow merge.
    constexpr int N = R == GR_R_moments || R == GR_R_log_sum ? 8 : 4;
    State<R> state = Reducer<R>::identity();
    const auto fold_tile = [&](int first, int count) {
        Values<Value<DTYPE>, N> v = {{}, first_bits(count)};
#pragma unroll
        for (int i = 0; i < N; i++) {
            if (i >= count) continue;
            v.x[i] = read(first + i);
            if (!keeps(first + i)) v.mask &= ~(1U << i);
        }
        if (f.skips_nan) v.drop_nans();
        fold<R, DTYPE>(state, f.least, v, Run{first, 1});
    };
#pragma unroll 1
    for (int first = 0; first < length; first += N)
        fold_tile(first, length - first < N ? length - first : N);
    return state;
}

} // namespace gr
