// Loads that run a tile ahead. An interpreter spends longer on a tile than memory takes to answer,
// and its threads are too few to keep memory busy meanwhile. So as each buffered operand is read,
// the copy of its next tile into the same slot starts. A thread reads only what it copied.
#pragma once

#include "sources/cursor.cuh"

namespace gr
{

// `Tile` is the map's AnyTile, whose slots hold the copies.
template <class Tile> class BufferedCursor : public Cursor<Tile::W, Tile::Q, GR_JOINED_ROWS>
{
    using Base = Cursor<Tile::W, Tile::Q, GR_JOINED_ROWS>;
    using Base::params;

  public:
    GR_DEVICE BufferedCursor(const Params &params, int64_t output) : Base(params, output) {}

    template <class T> GR_DEVICE void load(int k, Registers<Tile::N * sizeof(T)> &tile) const
    {
        const gr_code &code = params.launch.code;
        if constexpr (sizeof tile < Tile::BYTES) {
            Base::template load<T>(k, tile);
        } else {
            const bool is_buffered = code.buffered >> k & 1;
            const int slot = code.first_buffer + __popc(code.buffered & ((1U << k) - 1));
            const int64_t start = this->origin(k) + this->first() * sizeof(T);
            const bool in_packs = is_buffered && start % GR_PACK_BYTES == 0;
            if (is_buffered) await_groups(__popc(code.buffered) - 1);
            // Nothing was copied for a thread's first tile, which is less than a step into the row.
            if (in_packs && this->first() > this->ahead() - Tile::W &&
                this->mask() == first_bits(Tile::N)) {
#pragma unroll
                for (int q = 0; q < Tile::Q; q++) tile.set(q, Tile::slot_pack(slot, q));
            } else {
                Base::template load<T>(k, tile);
            }
            if (in_packs) refill(slot, start + int64_t{this->ahead()} * sizeof(T));
            if (is_buffered) end_group();
        }
    }

  private:
    // Starts to copy the next tile, if it is whole.
    GR_DEVICE void refill(int slot, int64_t next) const
    {
        const gr_walk &walk = params.launch.walk;
        if (this->first() + this->ahead() + this->distance(Tile::N - 1) >= walk.row_length) return;
#pragma unroll
        for (int q = 0; q < Tile::Q; q++, next += walk.spacing * GR_PACK_BYTES)
            start_copy(Tile::slot_pack(slot, q), next);
    }
};

} // namespace gr
