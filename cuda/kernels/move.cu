// Moves rows by keys, and finds the last of equal keys: see core/move.h.
#include "base/params.cuh"
#include "gpu/abi/move.h"

namespace gr
{

struct Offsets {
    int64_t of[GR_MOVE_ARRAYS];
};

// Where each of a tile of flat indices leads, along some axes.
GR_DEVICE void add_offsets(const gr_move_axis *axes, int count, int64_t (&index)[GR_MOVE_TILE],
                           Offsets (&offsets)[GR_MOVE_TILE])
{
#pragma unroll 1
    for (int d = 0; d < count; d++) {
#pragma unroll
        for (int i = 0; i < GR_MOVE_TILE; i++) {
            const int64_t rest = d + 1 < count ? divide(index[i], axes[d].extent) : 0;
            const int64_t along = index[i] - rest * axes[d].extent.value;
#pragma unroll
            for (int k = 0; k < GR_MOVE_ARRAYS; k++) offsets[i].of[k] += along * axes[d].strides[k];
            index[i] = rest;
        }
    }
}

template <int BYTES>
GR_DEVICE void copy_units(const gr_move_launch &p, const Offsets (&offsets)[GR_MOVE_TILE],
                          const bool (&moves)[GR_MOVE_TILE])
{
    const auto unit = [&](int i, bool in_array) {
        return reinterpret_cast<Bits<BYTES> *>(in_array ? p.array + offsets[i].of[GR_MOVE_ARRAY]
                                                        : p.list + offsets[i].of[GR_MOVE_LIST]);
    };
    Bits<BYTES> values[GR_MOVE_TILE];
#pragma unroll
    for (int i = 0; i < GR_MOVE_TILE; i++) values[i] = *unit(i, !p.scatters);
#pragma unroll
    for (int i = 0; i < GR_MOVE_TILE; i++)
        if (moves[i]) *unit(i, p.scatters) = values[i];
}

// A unit that moves nothing is given addresses that can be read, so that no load is predicated.
GR_DEVICE void move_tile(const gr_move_launch &p, int64_t first)
{
    int64_t index[GR_MOVE_TILE];
    bool moves[GR_MOVE_TILE];
    Offsets offsets[GR_MOVE_TILE] = {};
#pragma unroll
    for (int i = 0; i < GR_MOVE_TILE; i++) {
        moves[i] = first + i * GR_BLOCK_THREADS < p.n_units;
        index[i] = moves[i] ? first + i * GR_BLOCK_THREADS : 0;
    }
    add_offsets(p.axes, p.n_walked, index, offsets);
#pragma unroll
    for (int i = 0; i < GR_MOVE_TILE; i++) {
        const int64_t row = offsets[i].of[GR_MOVE_KEYS];
        const int64_t key = __ldg(reinterpret_cast<const int64_t *>(p.keys.address) + row);
        const int64_t last =
            p.lasts ? __ldg(reinterpret_cast<const int64_t *>(p.lasts) + row) : row;
        moves[i] &= gr_key_is_inside(&p.keys, key) && last == row;
        index[i] = moves[i] ? key : 0;
    }
    add_offsets(p.axes + p.n_walked, p.n_picked, index, offsets);
    switch (p.unit_bytes) {
    case 1: return copy_units<1>(p, offsets, moves);
    case 2: return copy_units<2>(p, offsets, moves);
    case 4: return copy_units<4>(p, offsets, moves);
    case 8: return copy_units<8>(p, offsets, moves);
    default: return copy_units<16>(p, offsets, moves);
    }
}

// Leaves in the key's entry one more than the greatest position that it has been met at.
GR_DEVICE void enter_key(const gr_key_table &table, const int64_t *keys, int64_t position)
{
    const int64_t key = keys[position];
    const unsigned long long own = position + 1;
    for (int64_t at = gr_first_entry(&table, key);; at = gr_next_entry(&table, at)) {
        auto *entry = reinterpret_cast<unsigned long long *>(table.entries + at);
        // A stale reading does no harm: an entry only ever grows, and stays with one key.
        unsigned long long held = *reinterpret_cast<volatile unsigned long long *>(entry);
        if (held == 0 && (held = atomicCAS(entry, 0ULL, own)) == 0) return;
        if (!gr_entry_is_for(&table, held, keys, key)) continue;
        if (held < own) atomicMax(entry, own);
        return;
    }
}

// Sets the bits of a tile of keys, unless some key is known to repeat.
GR_DEVICE void mark_keys(const gr_repeats_launch &p, int64_t first)
{
    if (*static_cast<volatile uint32_t *>(p.repeats)) return;
    int64_t keys[GR_MOVE_TILE];
#pragma unroll
    for (int i = 0; i < GR_MOVE_TILE; i++) {
        const int64_t position = first + i * GR_BLOCK_THREADS;
        keys[i] =
            position < p.keys.count ? read_global<int64_t>(p.keys.address + position * 8) : -1;
    }
    uint32_t met = 0;
#pragma unroll
    for (const int64_t key : keys) {
        const uint32_t bit = 1U << (key & 31);
        if (gr_key_is_inside(&p.keys, key)) met |= atomicOr(p.seen + (key >> 5), bit) & bit;
    }
    if (met) *p.repeats = 1;
}

template <class F> GR_DEVICE void for_each_thread(int64_t count, int tile, F f)
{
    const int64_t block = int64_t{GR_BLOCK_THREADS} * tile;
    for (int64_t i = blockIdx.x * block + threadIdx.x; i < count; i += gridDim.x * block) f(i);
}

} // namespace gr

extern "C" __global__ void __launch_bounds__(GR_BLOCK_THREADS)
    move_rows(const __grid_constant__ gr_move_launch p)
{
    gr::for_each_thread(p.n_units, GR_MOVE_TILE,
                        [&](int64_t first) GR_INLINED { gr::move_tile(p, first); });
}

extern "C" __global__ void __launch_bounds__(GR_BLOCK_THREADS)
    find_repeats(const __grid_constant__ gr_repeats_launch p)
{
    gr::for_each_thread(p.keys.count, GR_MOVE_TILE,
                        [&](int64_t first) GR_INLINED { gr::mark_keys(p, first); });
}

// Early blocks take late keys, so most of a common key's repeats find that they need no atomic.
extern "C" __global__ void __launch_bounds__(GR_BLOCK_THREADS)
    enter_keys(const __grid_constant__ gr_lasts_launch p)
{
    const auto *keys = reinterpret_cast<const int64_t *>(p.keys.address);
    gr::for_each_thread(p.keys.count, 1, [&](int64_t i) {
        const int64_t position = p.keys.count - 1 - i;
        if (gr_key_is_inside(&p.keys, keys[position])) gr::enter_key(p.table, keys, position);
    });
}

extern "C" __global__ void __launch_bounds__(GR_BLOCK_THREADS)
    find_lasts(const __grid_constant__ gr_lasts_launch p)
{
    const auto *keys = reinterpret_cast<const int64_t *>(p.keys.address);
    gr::for_each_thread(p.keys.count, 1, [&](int64_t i) {
        const bool is_inside = gr_key_is_inside(&p.keys, keys[i]);
        p.lasts[i] = is_inside ? p.table.entries[gr_find_entry(&p.table, keys, keys[i])] - 1 : i;
    });
}
