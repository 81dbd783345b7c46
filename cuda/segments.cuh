// The segments pattern, for runs too. A warp walks a range of tiles down one strip. Each tile's
// boundaries cut it into pieces, and the piece that is still open at its end is carried into the
// next. segment_scan.cuh and segment_teams.cuh are the two ways to fold the pieces.
//
// Boundary b closes segment b - 1. The first that a range meets closes a segment that began before
// the range did, so that piece is left for join_segments, as is the one open at the range's end.
#pragma once

#include "rows.cuh"

namespace gr
{

GR_DEVICE int64_t boundaries_before(const gr_segment_walk &walk, int64_t range)
{
    return __ldg(walk.before + gr_min(range * walk.range_entries, walk.n_entries));
}

// Where range r leaves its last piece, and where the range after it leaves its first.
GR_DEVICE StateWords<int64_t> loose_end(const gr_launch &launch, int64_t r, bool is_next,
                                        int64_t column)
{
    return partial_states(launch, is_next * (launch.splits / 2) + r, column);
}

// A warp's range. Each lane loads N rows of a tile. With NEEDS_HEADS it also learns which of its
// rank's N consecutive rows follow a boundary.
template <int N, bool NEEDS_HEADS> class SegmentRange
{
  protected:
    GR_DEVICE SegmentRange(const gr_segment_walk &walk, const Space &space, int log2_columns)
        : walk(walk), space(space), launch(space.launch), log2_columns(log2_columns),
          rank(lane_id() >> log2_columns), in_strip(lane_id() - (rank << log2_columns)),
          own_bytes(walk.warps_at_bytes + warp_in_block() * walk.warp_bytes)
    {
        const uint32_t warp = blockIdx.x * (blockDim.x / GR_WARP) + warp_in_block();
        range = warp / static_cast<uint32_t>(walk.strips.count);
        column = ((warp - range * walk.strips.count) << log2_columns) + in_strip;
    }

    // Calls `stage(rows)` and then `fold(n_ends)` for each tile.
    template <class Stage, class Fold> GR_DEVICE void each_tile(Stage stage, Fold fold)
    {
        const int steps = tile_steps();
        int64_t tile = int64_t{range} * walk.range_tiles;
        passed = boundaries_before(walk, range);
        first_row = tile * steps + (walk.marks ? 0 : walk.first_row - passed);
        if (lane_id() == 0) ends()[0] = 0;
        // What says where a tile's boundaries are is loaded a tile early. The tile's own loads can
        // then all be started before any is waited for.
        uint32_t next_word = load_word(tile);
#pragma unroll 1
        for (int left = clamp_count(walk.n_tiles - tile, walk.range_tiles); left > 0; left--) {
            const uint32_t word = next_word;
            if (left > 1) next_word = load_word(++tile);
            stage(RowTile<N>(space, column, first_row + rank, 5 - log2_columns, launch.length));
            const int n_ends = walk.marks ? list_marks(word) : list_offsets(word);
            const int n_rows = walk.marks ? steps : steps - n_ends;
            if (lane_id() == 0) ends()[n_ends + 1] = static_cast<uint16_t>(n_rows);
            __syncwarp();
            fold(n_ends);
            __syncwarp();
            first_row += n_rows;
            passed += n_ends;
            has_closed |= n_ends > 0;
        }
    }

    // For piece 0, if it ends and the range has closed nothing before.
    template <class Leave> GR_DEVICE void leave_first_piece(Leave leave) const
    {
        if (range > 0 && rank == 0 && column < launch.n_kept)
            leave(loose_end(launch, range - 1, true, column));
    }

    template <class Leave> GR_DEVICE void leave_open_piece(Leave leave) const
    {
        if (range + 1 < walk.n_ranges && rank == 0 && column < launch.n_kept)
            leave(loose_end(launch, range, false, column));
    }

    // Piece p of the tile is its rows from ends()[p] up to ends()[p + 1].
    GR_DEVICE uint16_t *ends() const { return shared_at<uint16_t>(own_bytes + GR_WARP * 4); }

    const gr_segment_walk &walk;
    const Space &space;
    const gr_launch &launch;
    const int log2_columns, rank, in_strip, own_bytes;
    uint32_t range;
    int64_t column;
    int64_t first_row;       // Of this tile.
    int64_t passed;          // The boundaries before this tile.
    bool has_closed = false; // Whether an earlier tile of the range had one.
    uint32_t heads;

  private:
    // The marks of this rank's rows, or the low half of the count of boundaries before the next
    // tile.
    GR_DEVICE uint32_t load_word(int64_t tile) const
    {
        if (walk.marks) return __ldg(walk.marks + ((tile * tile_steps() + rank * N) >> 4));
        return __ldg(reinterpret_cast<const uint32_t *>(walk.before + tile + 1));
    }

    GR_DEVICE int tile_steps() const { return GR_WARP * N >> log2_columns; }

    // Each lists the tile's boundaries, and returns how many there are.

    GR_DEVICE int list_marks(uint32_t word)
    {
        heads = N == 16 ? word : word >> ((first_row + rank * N) & 15) & first_bits(N);
        if (!__any_sync(ALL_LANES, heads)) return 0;
        uint32_t bits = in_strip == 0 ? heads : 0;
        const int listed = running_total(__popc(bits));
#pragma unroll 1
        for (uint16_t *end = ends() + listed; bits; end--) {
            const int highest = 31 - __clz(bits);
            *end = static_cast<uint16_t>(rank * N + highest);
            bits ^= 1U << highest;
        }
        return __shfl_sync(ALL_LANES, listed, GR_WARP - 1);
    }

    GR_DEVICE int list_offsets(uint32_t passed_after)
    {
        constexpr int IN_FLIGHT = 4;
        const int n_ends = static_cast<int>(passed_after - static_cast<uint32_t>(passed));
        heads = 0;
        if (n_ends == 0) return 0;
        uint32_t *all_heads = shared_at<uint32_t>(own_bytes);
        if constexpr (NEEDS_HEADS) {
            all_heads[lane_id()] = 0;
            __syncwarp();
        }
        const uint16_t *from = walk.low_bits + passed + lane_id();
        uint16_t *to = ends() + 1 + lane_id();
#pragma unroll 1
        for (int left = n_ends; left > 0; left -= IN_FLIGHT * GR_WARP) {
            uint32_t low[IN_FLIGHT];
#pragma unroll
            for (int i = 0; i < IN_FLIGHT; i++)
                low[i] = lane_id() < left - i * GR_WARP ? __ldg(from + i * GR_WARP) : 0;
#pragma unroll
            for (int i = 0; i < IN_FLIGHT; i++) {
                if (lane_id() >= left - i * GR_WARP) continue;
                const uint32_t row = (low[i] - static_cast<uint32_t>(first_row)) & 0xFFFF;
                to[i * GR_WARP] = static_cast<uint16_t>(row);
                if constexpr (NEEDS_HEADS) atomicOr(all_heads + row / N, 1U << row % N);
            }
            from += IN_FLIGHT * GR_WARP;
            to += IN_FLIGHT * GR_WARP;
        }
        if constexpr (NEEDS_HEADS) {
            __syncwarp();
            heads = all_heads[rank];
        }
        return n_ends;
    }
};

} // namespace gr
