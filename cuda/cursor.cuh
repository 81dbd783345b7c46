// Which elements are in a thread's tile, and the loads and stores that move them.
#pragma once

#include "space.cuh"

namespace gr
{

// A tile is Q packs of W elements. Its packs are `launch.ranks` apart, so that neighbouring ranks
// read neighbouring memory.
template <int W, int Q> class Cursor
{
  public:
    static constexpr int N = W * Q;

    struct Pack {
        int64_t row, first; // `first` is negative in a peeled pack.
        uint32_t valid;
    };

    GR_DEVICE Cursor(const Space &space, int64_t output)
        : space(space), output(output), lead_origin(space.origin(space.launch.walk.lead, output))
    {
    }

    GR_DEVICE void seek(int64_t tile, int rank)
    {
        const int ranks = space.launch.ranks;
        first_pack = tile * (Q * ranks) + rank;
        const Pack head = pack(0);
        row = head.row;
        first = head.first;
        whole = head.valid == first_bits(W) &&
                first + ((Q - 1) * ranks + 1) * W <= space.launch.walk.row_length;
    }

    GR_DEVICE Pack pack(int q) const
    {
        const gr_walk &walk = space.launch.walk;
        int64_t in_row = first_pack + q * space.launch.ranks;
        int64_t its_row = 0;
        int64_t lead = lead_origin;
        if (walk.rows.count) {
            its_row = divide(in_row, walk.packs_per_row);
            in_row -= its_row * walk.packs_per_row.value;
            if (walk.peel_mask) lead += space.offset(walk.rows, walk.lead, its_row);
        }
        const int peel = static_cast<uint32_t>(lead) >> walk.peel_shift & walk.peel_mask;
        const int64_t start = in_row * W - peel;
        uint32_t valid = first_bits(clamp_count(walk.row_length - start, W));
        if (in_row == 0) valid &= ~first_bits(peel);
        return {its_row, start, its_row < walk.n_rows ? valid : 0};
    }

    // The same, more cheaply where the tile is known to lie in one row.
    GR_DEVICE Pack pack_of_tile(int q) const
    {
        return whole ? Pack{row, first + q * space.launch.ranks * W, first_bits(W)} : pack(q);
    }

    // One bit for each element that exists.
    GR_DEVICE uint32_t mask() const
    {
        if (whole) return first_bits(N);
        uint32_t bits = 0;
#pragma unroll 1
        for (int q = 0; q < Q; q++) bits |= pack(q).valid << (q * W);
        return bits;
    }

    // Fills a zeroed tile from array `k`, and returns mask().
    template <class T, bool IS_LEAD = false>
    GR_DEVICE uint32_t load(int k, Registers<N * sizeof(T)> &tile) const
    {
        using Vector = Bits<W * sizeof(T)>;
        return visit<T>(
            k, IS_LEAD ? lead_origin : space.origin(k, output),
            [&](int q, int64_t at) { tile.set(q, read_global<Vector>(at)); },
            [&](int i, int64_t at) { tile.set(i, read_global<T>(at)); });
    }

    template <class T> GR_DEVICE void store(int k, const Registers<N * sizeof(T)> &tile) const
    {
        using Vector = Bits<W * sizeof(T)>;
        visit<T>(
            k, space.origin(k, output),
            [&](int q, int64_t at) { write_global(at, tile.template get<Vector>(q)); },
            [&](int i, int64_t at) { write_global(at, tile.template get<T>(i)); });
    }

    // Fills a tile from a counter, whose values are its addresses.
    GR_DEVICE void count(int k, Registers<N * 8> &tile) const
    {
        const int64_t origin = space.origin(k, output);
        const int64_t stride = space.inner_stride(k);
#pragma unroll
        for (int q = 0; q < Q; q++) {
            const Pack p = pack_of_tile(q);
            const int64_t start = origin + space.row_offset(k, p.row) + p.first * stride;
#pragma unroll
            for (int e = 0; e < W; e++) tile.set(q * W + e, start + e * stride);
        }
    }

    // Whether a later tile can hold an earlier position than this one does.
    GR_DEVICE bool is_out_of_order() const { return space.launch.walk.rows.count != 0; }

    // The least position along the reduced axes among the elements in `bits`.
    GR_DEVICE int64_t least_index(uint32_t bits) const
    {
        const int k = space.index_array();
        if (!is_out_of_order()) {
            const int i = __ffs(bits) - 1;
            return (first + i / W * space.launch.ranks * W + i % W) * space.inner_stride(k);
        }
        int64_t least = GR_NO_INDEX;
#pragma unroll 1
        for (int q = 0; q < Q; q++, bits >>= W) {
            if (!(bits & first_bits(W))) continue;
            const Pack p = pack(q);
            const int64_t in_row = p.first + __ffs(bits) - 1;
            least = gr_min(least, space.row_offset(k, p.row) + in_row * space.inner_stride(k));
        }
        return least;
    }

  private:
    // Calls `vector(q, address)` for each pack that one instruction can move, and
    // `scalar(i, address)` for each other element that exists.
    template <class T, class OnVector, class OnScalar>
    GR_DEVICE uint32_t visit(int k, int64_t origin, OnVector vector, OnScalar scalar) const
    {
        constexpr int pack_bytes = W * sizeof(T);
        const int64_t stride = space.inner_stride(k);
        const bool dense = W == 1 || stride == sizeof(T);
        if (whole) {
            const int64_t start = origin + space.row_offset(k, row) + first * stride;
            const int64_t gap = space.launch.ranks * W * stride;
            if (dense && ((start | gap) & (pack_bytes - 1)) == 0) {
#pragma unroll
                for (int q = 0; q < Q; q++) vector(q, start + q * gap);
            } else {
#pragma unroll
                for (int i = 0; i < N; i++) scalar(i, start + i / W * gap + i % W * stride);
            }
            return first_bits(N);
        }
        uint32_t bits = 0;
#pragma unroll
        for (int q = 0; q < Q; q++) {
            const Pack p = pack(q);
            const int64_t start = origin + space.row_offset(k, p.row) + p.first * stride;
            bits |= p.valid << (q * W);
            if (dense && p.valid == first_bits(W) && (start & (pack_bytes - 1)) == 0) {
                vector(q, start);
            } else if (p.valid) {
#pragma unroll
                for (int e = 0; e < W; e++)
                    if (p.valid >> e & 1) scalar(q * W + e, start + e * stride);
            }
        }
        return bits;
    }

    const Space &space;
    const int64_t output, lead_origin;
    int64_t first_pack, row, first;
    bool whole; // Every element exists, and all are in one row.
};

} // namespace gr
