// The segments pattern, for runs too. A warp walks a range of tiles down one strip. Each tile's
// boundaries cut it into pieces, and the piece that is still open at its end is carried into the
// next. scan.cuh and teams.cuh are the two ways to fold the pieces.
//
// Boundary b closes segment b - 1. The first that a range meets closes a segment that began before
// the range did, so that piece is left for join_segments, as is the one open at the range's end.
#pragma once

#include "sources/rows.cuh"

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
    GR_DEVICE SegmentRange(const gr_segment_walk &walk, const Params &params, int log2_columns)
        : walk(walk), params(params), launch(params.launch), log2_columns(log2_columns),
          rank(lane_id() >> log2_columns), in_strip(lane_id() - (rank << log2_columns)),
          own_bytes(walk.warps_at_bytes + warp_in_block() * walk.warp_bytes)
    {
        const uint32_t warp = blockIdx.x * (blockDim.x / GR_WARP) + warp_in_block();
        range = warp / static_cast<uint32_t>(walk.strips.count);
        column = ((warp - range * walk.strips.count) << log2_columns) + in_strip;
    }

    // For each tile, calls `stage(rows)`, `consume(n_ends)` and `finish(n_ends)`. The next tile is
    // staged between the last two, so that its loads are in flight while this one is finished.
    template <class Stage, class Consume, class Finish>
    GR_DEVICE void each_tile(Stage stage, Consume consume, Finish finish)
    {
        const int64_t tile = int64_t{range} * walk.range_tiles;
        passed = boundaries_before(walk, range);
        first_row = tile * tile_steps() + (walk.marks ? 0 : walk.first_row - passed);
        if (lane_id() == 0) ends()[0] = 0;
        // What says where a tile's boundaries are is loaded a tile earlier still.
        uint32_t next_word = load_word(tile), word = 0;
        const int count = clamp_count(walk.n_tiles - tile, walk.range_tiles);
#pragma unroll 1
        for (int staged = 0; staged <= count; staged++) {
            int n_ends = 0;
            if (staged > 0) {
                n_ends = walk.marks ? list_marks(word) : list_offsets(count_ends(word, passed));
                const int n_rows = walk.marks ? tile_steps() : tile_steps() - n_ends;
                if (lane_id() == 0) ends()[n_ends + 1] = static_cast<uint16_t>(n_rows);
                __syncwarp();
                consume(n_ends);
                first_row += n_rows;
            }
            if (staged < count) {
                word = next_word;
                if (staged + 1 < count) next_word = load_word(tile + staged + 1);
                if (!walk.marks && word)
                    load_offsets(passed + n_ends, count_ends(word, passed + n_ends));
                // The whole tile, though some of its steps may be boundaries.
                stage(RowTile<N>(params, column, first_row + rank, LOG2_WARP - log2_columns,
                                 launch.length));
            }
            if (n_ends > 0) finish(n_ends);
            __syncwarp();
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
    const Params &params;
    const gr_launch &launch;
    const int log2_columns, rank, in_strip, own_bytes;
    uint32_t range;
    int64_t column;
    int64_t first_row;       // Of the tile that was last staged.
    int64_t passed;          // The boundaries before this tile.
    bool has_closed = false; // Whether an earlier tile of the range had one.
    uint32_t heads;          // A bit for each of this rank's rows that follows a boundary.

  private:
    static constexpr int IN_FLIGHT = 4;

    // The marks of this rank's rows, or the tile's entry of `tile_ends`.
    GR_DEVICE uint32_t load_word(int64_t tile) const
    {
        return __ldg(walk.marks ? walk.marks + ((tile * tile_steps() + rank * N) >> 4)
                                : walk.tile_ends + tile);
    }

    static GR_DEVICE int count_ends(uint32_t word, int64_t passed)
    {
        return word ? (word - static_cast<uint32_t>(passed)) % GR_HAS_ENDS : 0;
    }

    GR_DEVICE void load_offsets(int64_t first, int count)
    {
        const uint16_t *from = walk.low_bits + first + lane_id();
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++)
            low[i] = lane_id() < count - i * GR_WARP ? __ldg(from + i * GR_WARP) : 0;
    }

    GR_DEVICE int tile_steps() const { return GR_WARP * N >> log2_columns; }

    // Each lists the tile's boundaries, and returns how many there are.

    GR_DEVICE int list_marks(uint32_t word)
    {
        // A word has the marks of 16 rows, of which N are this rank's.
        heads = N == 16 ? word : word >> ((first_row + rank * N) & 15) & first_bits(N);
        if (!__any_sync(ALL_LANES, heads)) return 0;
        const uint32_t bits = in_strip == 0 ? heads : 0;
        const int listed = running_total(__popc(bits));
        uint16_t *end = ends() + 1 + (listed - __popc(bits));
#pragma unroll
        for (int i = 0; i < N; i++)
            if (bits >> i & 1) *end++ = static_cast<uint16_t>(rank * N + i);
        return __shfl_sync(ALL_LANES, listed, GR_WARP - 1);
    }

    GR_DEVICE int list_offsets(int n_ends)
    {
        heads = 0;
        if (n_ends == 0) return 0;
        uint32_t *all_heads = shared_at<uint32_t>(own_bytes);
        if constexpr (NEEDS_HEADS) {
            all_heads[lane_id()] = 0;
            __syncwarp();
        }
#pragma unroll 1
        for (int done = 0;;) {
#pragma unroll
            for (int i = 0; i < IN_FLIGHT && done < n_ends; i++, done += GR_WARP) {
                if (done + lane_id() >= n_ends) continue;
                const uint32_t row = (low[i] - static_cast<uint32_t>(first_row)) & 0xFFFF;
                ends()[1 + done + lane_id()] = static_cast<uint16_t>(row);
                if constexpr (NEEDS_HEADS) atomicOr(all_heads + row / N, 1U << row % N);
            }
            if (done >= n_ends) break;
            load_offsets(passed + done, n_ends - done);
        }
        if constexpr (NEEDS_HEADS) {
            __syncwarp();
            heads = all_heads[rank];
        }
        return n_ends;
    }

    uint32_t low[IN_FLIGHT] = {}; // This lane's next offsets.
};

} // namespace gr
