// Loads that run a tile ahead. An interpreter spends longer on a tile than memory takes to answer,
// and its threads are too few to keep memory busy meanwhile. So as each buffered operand is read,
// the copy of its next tile into the same slot starts. A thread reads only what it copied.
#pragma once

#include "sources/cursor.cuh"

namespace gr
{

template <class AnyTile, class Tile> struct Buffered {
    const Params &params;
    const Tile &cursor;

    GR_DEVICE uint32_t mask() const { return cursor.mask(); }

    template <class T> GR_DEVICE void load(int k, Registers<Tile::N * sizeof(T)> &tile) const
    {
        const gr_code &code = params.launch.code;
        if constexpr (sizeof tile < AnyTile::BYTES) {
            cursor.template load<T>(k, tile);
        } else {
            const bool is_buffered = code.buffered >> k & 1;
            const int slot = code.first_buffer + __popc(code.buffered & ((1U << k) - 1));
            const int64_t start = cursor.origin(k) + cursor.first() * sizeof(T);
            const bool in_packs = is_buffered && start % GR_PACK_BYTES == 0;
            if (is_buffered) await_groups(__popc(code.buffered) - 1);
            // Nothing was copied for a thread's first tile, which is less than a step into the row.
            if (in_packs && cursor.first() > cursor.ahead() - AnyTile::W &&
                mask() == first_bits(Tile::N)) {
#pragma unroll
                for (int q = 0; q < AnyTile::Q; q++) tile.set(q, AnyTile::slot_pack(slot, q));
            } else {
                cursor.template load<T>(k, tile);
            }
            if (in_packs) refill(slot, start + int64_t{cursor.ahead()} * sizeof(T));
            if (is_buffered) end_group();
        }
    }

    // Starts to copy the next tile, if it is whole.
    GR_DEVICE void refill(int slot, int64_t next) const
    {
        const gr_walk &walk = params.launch.walk;
        if (cursor.first() + cursor.ahead() + cursor.distance(Tile::N - 1) >= walk.row_length)
            return;
#pragma unroll
        for (int q = 0; q < AnyTile::Q; q++, next += walk.spacing * GR_PACK_BYTES)
            start_copy(AnyTile::slot_pack(slot, q), next);
    }
};

} // namespace gr
