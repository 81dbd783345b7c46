// An interpreter's running value: a tile with a lane for each element, whatever its dtype.
#pragma once

#include "base/tile.cuh"

namespace gr
{

template <int WIDTH> constexpr unsigned width_dtypes = GR_WIDTH_DTYPES(WIDTH);

// As many as leave a thread enough registers: streaming loads evict spills from the cache.
constexpr int blocks_per_sm(int lane) { return lane < 16 ? 3 : 2; }

// Values, one to a lane, each widened to its dtype's Value.
template <int WIDTH, int BYTES> struct AnyValues {
    Registers<BYTES> tile;

    template <class V> GR_DEVICE V get(int i) const
    {
        if constexpr (std::is_same_v<V, bool>)
            return get<uint32_t>(i) != 0;
        else
            return tile.template get<V>(i * (WIDTH / sizeof(V)));
    }

    template <class V> GR_DEVICE void set(int i, V x)
    {
        if constexpr (sizeof(V) < 4)
            set(i, static_cast<uint32_t>(x));
        else
            tile.set(i * (WIDTH / sizeof(V)), x);
    }
};

// A tile of them. With FLOATS it serves only one kind of float, and the registers that this saves
// go to a tile twice as long.
template <int WIDTH, bool FLOATS = false>
struct AnyTile : AnyValues<WIDTH, FLOATS ? GR_FLOAT_TILE_BYTES : GR_TILE_BYTES> {
    static constexpr unsigned dtypes = FLOATS ? GR_FLOAT_WIDTH_DTYPES(WIDTH) : width_dtypes<WIDTH>;
    static constexpr unsigned values = (GR_NUMBERS & dtypes) | GR_ONLY(GR_U32); // Bools are that.
    static constexpr int BYTES = FLOATS ? GR_FLOAT_TILE_BYTES : GR_TILE_BYTES;
    static constexpr int FLOAT = WIDTH == 4 ? GR_F32 : GR_F64; // The widest that a lane holds.
    static constexpr int N = BYTES / WIDTH;
    static constexpr int W = GR_PACK_BYTES / WIDTH;
    static constexpr int Q = N / W;

    using AnyValues<WIDTH, BYTES>::tile;

    template <class V, class F> GR_DEVICE void map(F f)
    {
#pragma unroll
        for (int i = 0; i < N; i++) this->set(i, f(this->template get<V>(i)));
    }

    // Moves the first pack to the end.
    GR_DEVICE void rotate()
    {
        const uint4 head = tile.template get<uint4>(0);
#pragma unroll
        for (int q = 1; q < Q; q++) tile.set(q - 1, tile.template get<uint4>(q));
        tile.set(Q - 1, head);
    }

    // The slots start shared memory, as [slot][pack][thread].
    static GR_DEVICE uint4 &slot_pack(int slot, int q)
    {
        return gr_shared[(slot * Q + q) * blockDim.x + threadIdx.x];
    }

    GR_DEVICE void read_slot(int slot)
    {
#pragma unroll
        for (int q = 0; q < Q; q++) tile.set(q, slot_pack(slot, q));
    }

    GR_DEVICE void write_slot(int slot) const
    {
#pragma unroll
        for (int q = 0; q < Q; q++) slot_pack(slot, q) = tile.template get<uint4>(q);
    }

    GR_DEVICE void fill(const int64_t *constant)
    {
        const uint32_t *lane = reinterpret_cast<const uint32_t *>(constant);
#pragma unroll
        for (int w = 0; w < BYTES / 4; w++) tile.words[w] = lane[w % (WIDTH / 4)];
    }

    // The lanes that hold true.
    GR_DEVICE uint32_t truths() const
    {
        uint32_t bits = 0;
#pragma unroll
        for (int i = 0; i < N; i++) bits |= this->template get<uint32_t>(i) << i;
        return bits;
    }
};

} // namespace gr
