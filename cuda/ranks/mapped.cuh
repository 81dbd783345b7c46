// What a generated kernel of selection reads in place of stored slices: the values of a map.
#pragma once

#include "gpu/abi/access.h"
#include "map/generated.cuh"
#include "ranks/bracket.cuh"
#include "ranks/search.cuh"
#include "ranks/sorted.cuh"
#include "ranks/tournament.cuh"

namespace gr
{

// The launch's rows are all the reduced axes, and ACCESS says how each operand lies along them.
template <int... ACCESS> struct MappedSlice {
    const Params params;
    int64_t origins[sizeof...(ACCESS) + 1];

    static GR_DEVICE constexpr int access(int k)
    {
        const int each[] = {ACCESS..., GR_ANY_ACCESS};
        return each[k];
    }

    GR_DEVICE MappedSlice(const Params &params, int64_t i) : params(params), origins{}
    {
#pragma unroll
        for (int k = 0; k < int{sizeof...(ACCESS)}; k++) origins[k] = params.origin(k, i);
    }
};

// A source of elements that are `spacing` apart in a slice. As in Reader, those past the last
// repeat it.
template <int LENGTH, class Slice> struct SpacedTile {
    static constexpr int N = LENGTH;
    const Slice &slice;
    int64_t first;
    uint32_t spacing, skipped, last;

    GR_DEVICE uint32_t mask() const { return ~0U; }

    template <int PART> GR_DEVICE SpacedTile<PART, Slice> piece(int i) const
    {
        return {slice, first, spacing, skipped + i * PART, last};
    }

    template <int K> GR_DEVICE int64_t address(int j) const
    {
        const gr_axes axes = slice.params.launch.walk.rows;
        const uint32_t ahead = opaque(min(skipped + j, last) * spacing);
        if constexpr (Slice::access(K) == GR_UNIFORM) {
            return slice.origins[K];
        } else if constexpr (Slice::access(K) == GR_ANY_ACCESS) {
            return slice.origins[K] + slice.params.offset(axes, K, first + ahead);
        } else {
            const uint64_t stride = slice.params.stride(axes, K);
            return slice.origins[K] + first * stride + ahead * stride;
        }
    }

    template <class T, int K> GR_DEVICE void load(Constant<K>, Registers<N * sizeof(T)> &tile) const
    {
        if (Slice::access(K) == GR_DENSE && spacing == GR_WARP && skipped + N - 1 <= last) {
            const int64_t at = slice.origins[K] + (first + skipped * GR_WARP) * sizeof(T);
#pragma unroll
            for (int j = 0; j < N; j++) tile.set(j, read_global<T>(at + j * GR_WARP * sizeof(T)));
        } else {
#pragma unroll
            for (int j = 0; j < N; j++) tile.set(j, read_global<T>(address<K>(j)));
        }
    }

    template <int K> GR_DEVICE void count(Constant<K>, Registers<N * sizeof(int64_t)> &tile) const
    {
#pragma unroll
        for (int j = 0; j < N; j++) tile.set(j, address<K>(j));
    }
};

// It maps up to PIECE elements at a time, into values of DTYPE.
template <class Program, int DTYPE, int PIECE, int... ACCESS>
struct MappedReader : Reader<std::conditional_t<sizeof(Stored<DTYPE>) == 8, Key64, Key32>> {
    using Key = typename MappedReader::Reader::Key;
    using Slice = MappedSlice<ACCESS...>;
    const Slice slice;
    bool is_mapped;

    GR_DEVICE void turn_to_keys(int64_t at, int64_t count)
    {
        Reader<Key>::turn_to_keys(at, count);
        is_mapped = false;
    }

    template <int N>
    GR_DEVICE void read(Team team, int64_t start, Key (&keys)[N], Key padding) const
    {
        if (!is_mapped) return Reader<Key>::read(team, start, keys, padding);
        const int64_t first = start + team.member();
        const int count = this->template n_left<N>(team, first);
        // If nvcc 13.0 knows this one's range, it can take minutes over the branch in `load`.
        const uint32_t last = opaque(max(count - 1, 0));
        map(count ? first : 0, team.size(), last, keys);
        this->to_keys(keys, count, padding);
    }

    GR_DEVICE Key bits_at(int64_t position) const
    {
        Key bits[1];
        map(position, 0, 0, bits);
        return bits[0];
    }

    template <int N>
    GR_DEVICE void map(int64_t first, uint32_t spacing, uint32_t last, Key (&bits)[N]) const
    {
        using Held = std::conditional_t<sizeof(Key) == 8, Key, Bits<sizeof(Stored<DTYPE>)>>;
        const auto keep = [&](auto, const auto &values, uint32_t) GR_INLINED {
#pragma unroll
            for (int j = 0; j < N; j++)
                bits[j] = bit_cast<Held>(Element<DTYPE>::narrow(values.x[j]));
        };
        const int64_t *constants = constants_of(slice.params, slice.params.launch.code);
        const SpacedTile<N, Slice> source = {slice, first, spacing, 0, last};
        map_straight<Program, (N > PIECE ? N / PIECE : 1)>(constants, source, keep);
    }
};

template <class Program, int DTYPE, int PIECE, int... ACCESS> struct MappedSlices {
    using Read = MappedReader<Program, DTYPE, PIECE, ACCESS...>;
    using Key = typename Read::Key;
    const Params params;

    GR_DEVICE Read reader(const gr_slices &slices, gr_key_order, int64_t i) const
    {
        return {{0, 0, slices.length, gr_key_order_of(DTYPE), sizeof(Stored<DTYPE>)},
                {params, i},
                true};
    }
};

} // namespace gr
