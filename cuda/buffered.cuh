// Loads that run a tile ahead. An interpreter spends longer on a tile than memory takes to answer,
// and its threads are too few to keep memory busy meanwhile. So as each buffered operand is read,
// the copy of its next tile into the same slot starts. A thread reads only what it copied.
#pragma once

#include "cursor.cuh"

namespace gr
{

template <class Lanes, class Tile> struct Buffered {
    const Space &space;
    const Tile &cursor;

    GR_DEVICE uint32_t mask() const { return cursor.mask(); }

    template <class T> GR_DEVICE void load(int k, Registers<Tile::N * sizeof(T)> &tile) const
    {
        const gr_launch &launch = space.launch;
        const uint32_t buffered = launch.code.buffered;
        const bool is_buffered = sizeof tile == Lanes::BYTES && buffered >> k & 1;
        const int slot = launch.code.first_buffer + __popc(buffered & ((1U << k) - 1));
        const int ahead = launch.splits * launch.ranks * Tile::N;
        const int64_t start = cursor.origin(k) + cursor.first() * static_cast<int>(sizeof(T));
        const bool in_packs = is_buffered && start % GR_PACK_BYTES == 0;
        if (is_buffered) await_groups(__popc(buffered) - 1);
        // A thread's first tile is the one that starts less than a stride into the row.
        if (in_packs && cursor.first() > ahead - Lanes::W && mask() == first_bits(Tile::N)) {
#pragma unroll
            for (int q = 0; q < sizeof tile / GR_PACK_BYTES; q++)
                tile.set(q, Lanes::slot_pack(slot, q));
        } else {
            tile = {};
            cursor.template load<T>(k, tile);
        }
        if (in_packs &&
            cursor.first() + ahead + cursor.distance(Tile::N - 1) < launch.walk.row_length) {
            int64_t next = start + int64_t{ahead} * static_cast<int>(sizeof(T));
#pragma unroll
            for (int q = 0; q < Lanes::Q; q++, next += launch.walk.spacing * GR_PACK_BYTES)
                start_copy(Lanes::slot_pack(slot, q), next);
        }
        if (is_buffered) end_group();
    }
};

} // namespace gr
