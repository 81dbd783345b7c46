// The team of lanes that shares a slice, and the tiles of order keys that it reads.
#pragma once

#include "base/order_keys.cuh"
#include "fold/warp.cuh"
#include "gpu/abi/ranks.h"

namespace gr
{

using Key32 = uint32_t;
using Key64 = unsigned long long;

template <class Key> constexpr int TILE_KEYS = GR_TILE_BYTES / sizeof(Key);

struct Team {
    int log2_width;

    GR_DEVICE int width() const { return 1 << log2_width; }
    GR_DEVICE int log2_size() const { return LOG2_WARP - log2_width; }
    GR_DEVICE int size() const { return GR_WARP >> log2_width; }
    GR_DEVICE int column() const { return lane_id() & (width() - 1); }
    GR_DEVICE int member() const { return lane_id() >> log2_width; }
    GR_DEVICE int64_t n_groups(int64_t n_slices) const
    {
        return (n_slices + width() - 1) >> log2_width;
    }

    // Lanes past the last slice repeat it, so that they can take part in everything but writing.
    GR_DEVICE int64_t slice(int64_t group, int64_t n_slices) const
    {
        return gr_min((group << log2_width) + column(), n_slices - 1);
    }

    GR_DEVICE bool is_real(int64_t group, int64_t n_slices) const
    {
        return (group << log2_width) + column() < n_slices;
    }

    template <class T, class F> GR_DEVICE T join(T x, F f) const
    {
#pragma unroll 1
        for (int distance = width(); distance < GR_WARP; distance *= 2)
            x = f(x, __shfl_xor_sync(ALL_LANES, x, distance));
        return x;
    }

    template <class T> GR_DEVICE T greatest(T x) const
    {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
        if constexpr (sizeof(T) == 4) {
            if (log2_width == 0) return __reduce_max_sync(ALL_LANES, x);
        }
#endif
        return join(x, [](T a, T b) { return max(a, b); });
    }

    template <class T> GR_DEVICE T least(T x) const { return ~greatest<T>(~x); }

    template <class T> GR_DEVICE T total(T x) const
    {
        return join(x, [](T a, T b) { return a + b; });
    }

    // The sum of `x` over the block's earlier threads that have this one's slice. `warp_totals` has
    // a word for each warp and column, and a barrier must come before it is used again.
    template <class T> GR_DEVICE T total_before(T x, T *warp_totals) const
    {
        T running = x;
#pragma unroll 1
        for (int distance = width(); distance < GR_WARP; distance *= 2) {
            const T earlier = __shfl_up_sync(ALL_LANES, running, distance);
            if (lane_id() >= distance) running += earlier;
        }
        const int warp = threadIdx.x / GR_WARP;
        if (member() == size() - 1) warp_totals[(warp << log2_width) + column()] = running;
        __syncthreads();
#pragma unroll 1
        for (int w = 0; w < warp; w++) running += warp_totals[(w << log2_width) + column()];
        return running - x;
    }
};

// Reads one slice. MappedReader, in mapped.cuh, can stand in for it.
template <class K> struct Reader {
    using Key = K;
    int64_t address, stride_bytes, length;
    gr_key_order order;
    int itemsize;

    // Of keys that were put by.
    GR_DEVICE static Reader of_keys(int64_t address, int64_t length)
    {
        return {address, sizeof(Key), length, gr_key_order{}, sizeof(Key)};
    }

    GR_DEVICE void turn_to_keys(int64_t at, int64_t count) { *this = of_keys(at, count); }

    GR_DEVICE Key top() const { return ~Key{0} >> 8 * (sizeof(Key) - itemsize); }

    template <int N> GR_DEVICE int64_t n_tiles(Team team) const
    {
        return ((length - 1) >> team.log2_size()) / N + 1;
    }

    // A lane's key `j` is that of element `start + j * team.size() + team.member()`, or `padding`
    // if there is none.
    template <int N>
    GR_DEVICE void read(Team team, int64_t start, Key (&keys)[N], Key padding) const
    {
        const int64_t first = start + team.member(), step = stride_bytes * team.size();
        const int count = n_left<N>(team, first);
        const int64_t at = address + (count ? first : 0) * stride_bytes;
        if (itemsize == sizeof(Key) && count == N && step == GR_WARP * sizeof(Key)) {
#pragma unroll
            for (int j = 0; j < N; j++) keys[j] = read_global<Key>(at + j * GR_WARP * sizeof(Key));
        } else if (sizeof(Key) == 8 || itemsize == 4) {
            read_bits<Key>(at, step, count, keys);
        } else if (itemsize == 2) {
            read_bits<uint16_t>(at, step, count, keys);
        } else {
            read_bits<uint8_t>(at, step, count, keys);
        }
        to_keys(keys, count, padding);
    }

    // How many of a lane's N keys exist, if the first is that of element `first`.
    template <int N> GR_DEVICE int n_left(Team team, int64_t first) const
    {
        return clamp_count((length - first + team.size() - 1) >> team.log2_size(), N);
    }

    // Of one element, extended with zeros.
    GR_DEVICE Key bits_at(int64_t position) const
    {
        const int64_t at = address + position * stride_bytes;
        if (sizeof(Key) == 8 || itemsize == 4) return read_global<Key>(at);
        return itemsize == 2 ? read_global<uint16_t>(at) : read_global<uint8_t>(at);
    }

    // Loads past the end repeat the last, since predicated ones would not overlap.
    template <class Stored, int N>
    GR_DEVICE static void read_bits(int64_t at, int64_t step, int count, Key (&bits)[N])
    {
        const uint32_t last = max(count - 1, 0);
#pragma unroll
        for (uint32_t j = 0; j < N; j++)
            bits[j] = read_global<Stored>(at + opaque(min(j, last)) * static_cast<uint64_t>(step));
    }

    template <int N> GR_DEVICE void to_keys(Key (&bits)[N], int count, Key padding) const
    {
        for_each_key<sizeof(Key) == 8 ? 8 : 1>(bits, order, [&](int j, Key key) { bits[j] = key; });
        if (count == N) return;
#pragma unroll
        for (int j = 0; j < N; j++) bits[j] = j < count ? bits[j] : padding;
    }
};

// Gives the kernels a reader for each slice, as MappedSlices does.
template <class K> struct StoredSlices {
    using Key = K;
    using Read = Reader<Key>;

    GR_DEVICE Read reader(const gr_slices &slices, gr_key_order order, int64_t i) const
    {
        const int itemsize = sizeof(Key) == 8 ? 8 : gr_itemsize(slices.dtype);
        return {gr_slice_at(&slices, i).address, slices.stride_bytes, slices.length, order,
                itemsize};
    }
};

// Adds a tile to a block's counts, which are for each digit and then each column.
template <class Key, int N>
GR_DEVICE void count_digits(Team team, const Key (&keys)[N], Key low, Key span, int digit_bits,
                            uint32_t *counts)
{
    const int shift = gr_digit_shift(span, digit_bits);
    uint32_t *own = counts + team.column();
#pragma unroll
    for (int j = 0; j < N; j++) {
        const Key offset = keys[j] - low;
        const uint32_t digit = offset <= span ? offset >> shift : 1U << digit_bits;
        atomicAdd(own + digit * team.width(), 1U);
    }
}

} // namespace gr

// A kernel that calls a function of `gr`, with at least this many blocks on an SM.
#define GR_RANKS_KERNEL(name, Parameter, threads, blocks, ...)                                     \
    extern "C" __global__ void __launch_bounds__(threads, blocks)                                  \
        name(const __grid_constant__ Parameter p)                                                  \
    {                                                                                              \
        gr::__VA_ARGS__;                                                                           \
    }

// The two kernels for a row of GR_QUANTILE_READERS or GR_TOPK_READERS.
#define GR_STORED_KERNELS(name, Parameter, threads, blocks)                                        \
    GR_RANKS_KERNEL(name##_32, Parameter, threads, blocks, name(p, gr::StoredSlices<gr::Key32>{})) \
    GR_RANKS_KERNEL(name##_64, Parameter, threads, blocks, name(p, gr::StoredSlices<gr::Key64>{}))
