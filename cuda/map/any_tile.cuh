// A program's running value: a tile with the same width for each element, whatever its dtype.
#pragma once

#include "base/tile.cuh"

namespace gr
{

template <int WIDTH> constexpr unsigned width_dtypes = GR_WIDTH_DTYPES(WIDTH);

// Calls f(T{}) with a type as large, and as aligned, as an element of the dtype.
template <int WIDTH, class F> GR_DEVICE void with_stored_type(int dtype, F f)
{
    constexpr unsigned kinds = GR_UNSIGNED | GR_COMPLEXES;
    const auto is = [=](unsigned set) { return gr_dtype_in(dtype, set); };
    const int kind = is(GR_ONLY(GR_I32) | GR_ONLY(GR_F32))                      ? GR_U32
                     : is(GR_ONLY(GR_I64) | GR_ONLY(GR_F64))                    ? GR_U64
                     : is(GR_ONLY(GR_I16) | GR_ONLY(GR_F16) | GR_ONLY(GR_BF16)) ? GR_U16
                     : is(GR_ONLY(GR_I8) | GR_BOOLS)                            ? GR_U8
                                                                                : dtype;
    with_dtype<kinds & width_dtypes<WIDTH>>(kind, [&](auto k) { f(Stored<k.value>{}); });
}

// Values that take WIDTH bytes each, held as their dtype's Value.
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

// A tile of them, for one kind of interpreter.
template <int WIDTH, int LEAN = GR_GENERAL>
struct AnyTile : AnyValues<WIDTH, LEAN ? GR_LEAN_TILE_BYTES : GR_TILE_BYTES> {
    static constexpr unsigned dtypes = LEAN ? gr_lean_dtypes(LEAN) : width_dtypes<WIDTH>;
    static constexpr unsigned loaded = LEAN ? gr_lean_loads(LEAN) : dtypes;
    // The dtypes in which it holds them. Bools are held as uint32.
    static constexpr unsigned values = (GR_NUMBERS & dtypes) | GR_ONLY(GR_U32);
    static constexpr int BYTES = LEAN ? GR_LEAN_TILE_BYTES : GR_TILE_BYTES;
    static constexpr int FLOAT = WIDTH == 4 ? GR_F32 : GR_F64; // The widest that it holds.
    static constexpr bool is_for_floats = LEAN == GR_LEAN_F32 || LEAN == GR_LEAN_F64;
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
        const uint32_t *held = reinterpret_cast<const uint32_t *>(constant);
#pragma unroll
        for (int w = 0; w < BYTES / 4; w++) tile.words[w] = held[w % (WIDTH / 4)];
    }

    // A bit for each value that is true.
    GR_DEVICE uint32_t truths() const
    {
        uint32_t bits = 0;
#pragma unroll
        for (int i = 0; i < N; i++) bits |= this->template get<uint32_t>(i) << i;
        return bits;
    }
};

} // namespace gr
