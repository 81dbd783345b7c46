// Loads that run a tile ahead. An interpreter spends longer on a tile than memory takes to answer,
// and its threads are too few to keep memory busy meanwhile. So as each buffered operand is read,
// the copy of its next tile into the same slot starts. A thread reads only what it copied.
#pragma once

#include "cursor.cuh"

namespace gr
{

template <class Lanes, class Tile> struct Buffered {
    const gr_launch &launch;
    const Tile &cursor;
    bool is_first; // Nothing has been copied yet.

    GR_DEVICE uint32_t mask() const { return cursor.mask(); }

    template <class T> GR_DEVICE void load(int k, Registers<Tile::N * sizeof(T)> &tile) const
    {
        constexpr bool fills_lanes = sizeof tile == Lanes::BYTES;
        const uint32_t buffered = launch.code.buffered;
        const bool is_buffered = fills_lanes && buffered >> k & 1;
        const int slot = launch.code.first_buffer + __popc(buffered & first_bits(k));
        const int64_t start = cursor.address(k);
        const bool in_packs = is_buffered && start % GR_PACK_BYTES == 0;
        if (is_buffered) await_groups(__popc(buffered) - 1);
        if (in_packs && !is_first && cursor.is_whole()) {
#pragma unroll
            for (int q = 0; q < sizeof tile / GR_PACK_BYTES; q++)
                tile.set(q, Lanes::slot_pack(slot, q));
        } else {
            cursor.template load<T>(k, tile);
        }
        const int64_t ahead = int64_t{launch.splits} * (launch.ranks * Tile::N);
        if (in_packs && cursor.is_whole(ahead)) {
            const int64_t next = start + ahead * sizeof(T);
#pragma unroll
            for (int q = 0; q < Lanes::Q; q++)
                start_copy(Lanes::slot_pack(slot, q),
                           next + cursor.distance(q * Lanes::W) * static_cast<int>(sizeof(T)));
        }
        if (is_buffered) end_group();
    }
};

} // namespace gr
