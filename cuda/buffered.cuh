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

    // One operand's buffer, for this tile.
    struct Buffer {
        int slot;
        int64_t start;
        bool in_packs, is_full;
    };

    GR_DEVICE bool is_buffered(int k) const { return space.launch.code.buffered >> k & 1; }

    GR_DEVICE Buffer open(int k) const
    {
        const gr_code &code = space.launch.code;
        const int64_t start = cursor.origin(k) + cursor.first() * (Lanes::BYTES / Lanes::N);
        const bool in_packs = is_buffered(k) && start % GR_PACK_BYTES == 0;
        // Nothing was copied for a thread's first tile, which is less than a step into the row.
        const bool is_full =
            in_packs && cursor.first() > cursor.ahead() - Lanes::W && mask() == first_bits(Tile::N);
        if (is_buffered(k)) await_groups(__popc(code.buffered) - 1);
        return {code.first_buffer + __popc(code.buffered & ((1U << k) - 1)), start, in_packs,
                is_full};
    }

    GR_DEVICE void refill(int k, const Buffer &buffer) const
    {
        const gr_walk &walk = space.launch.walk;
        if (buffer.in_packs &&
            cursor.first() + cursor.ahead() + cursor.distance(Tile::N - 1) < walk.row_length) {
            int64_t next = buffer.start + int64_t{cursor.ahead()} * (Lanes::BYTES / Lanes::N);
#pragma unroll
            for (int q = 0; q < Lanes::Q; q++, next += walk.spacing * GR_PACK_BYTES)
                start_copy(Lanes::slot_pack(buffer.slot, q), next);
        }
        if (is_buffered(k)) end_group();
    }

    template <class T> GR_DEVICE void load(int k, Registers<Tile::N * sizeof(T)> &tile) const
    {
        if constexpr (sizeof tile < Lanes::BYTES) {
            cursor.template load<T>(k, tile);
        } else {
            const Buffer buffer = open(k);
            if (buffer.is_full) {
#pragma unroll
                for (int q = 0; q < Lanes::Q; q++) tile.set(q, Lanes::slot_pack(buffer.slot, q));
            } else {
                cursor.template load<T>(k, tile);
            }
            refill(k, buffer);
        }
    }
};

} // namespace gr
