// The segments pattern, for runs too. A warp walks a range of tiles down one strip. Each tile's
// boundaries cut it into pieces, and the piece that is still open at its end is carried into the
// next. tiles.cuh folds the pieces.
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

// A warp's range. Each rank has N consecutive rows of a tile.
class SegmentRange
{
    static constexpr int N = GR_LANE_ROWS;

  protected:
    // A tile, of whose pieces all but the last end in it.
    struct Pieces {
        int64_t first_row;
        int n_rows, n_ends;
    };

    GR_DEVICE SegmentRange(const gr_segment_walk &walk, const Params &params, int log2_columns)
        : walk(walk), params(params), launch(params.launch), log2_columns(log2_columns),
          rank(lane_id() >> log2_columns), in_strip(lane_id() - (rank << log2_columns)),
          own_bytes(opaque(walk.warps_at_bytes + warp_in_block() * walk.warp_bytes))
    {
        const uint32_t warp = blockIdx.x * (blockDim.x / GR_WARP) + warp_in_block();
        range = warp / static_cast<uint32_t>(walk.strips.count);
        column = ((warp - range * walk.strips.count) << log2_columns) + in_strip;
    }

    // For each tile, calls `start(its first row)`, `stage()` and `fold(pieces)`. The next tile is
    // started between the last two, so that its loads may be in flight while this one is folded.
    template <class Start, class Stage, class Fold>
    GR_DEVICE void each_tile(Start start, Stage stage, Fold fold)
    {
        const int64_t tile = int64_t{range} * walk.range_tiles;
        passed = boundaries_before(walk, range);
        first_row = tile * tile_steps() + (walk.marks ? 0 : walk.first_row - passed);
        if (lane_id() == 0) ends()[0] = -1;
        // What says where a tile's boundaries are is loaded a tile earlier still: the marks of this
        // rank's rows, or the tile's entry of `tile_ends`.
        const uint32_t *marks =
            walk.marks ? walk.marks + (tile * tile_steps() / N + rank) : nullptr;
        const uint16_t *tile_ends = walk.tile_ends + (walk.marks ? 0 : tile);
        const auto load_word = [&](int later) -> uint32_t {
            return walk.marks ? __ldg(marks + later * (tile_steps() / N))
                              : __ldg(tile_ends + later);
        };
        uint32_t next_word = load_word(0), word = 0;
        const int count = clamp_count(walk.n_tiles - tile, walk.range_tiles);
#pragma unroll 1
        for (int started = 0; started <= count; started++) {
            Pieces pieces = {first_row, 0, 0};
            if (started > 0) {
                pieces.n_ends =
                    walk.marks ? list_marks(word) : list_offsets(count_ends(word, passed));
                pieces.n_rows = walk.marks ? tile_steps() : tile_steps() - pieces.n_ends;
                stage();
                first_row += pieces.n_rows;
            }
            const int64_t next_passed = passed + pieces.n_ends;
            if (started < count) {
                word = next_word;
                if (started + 1 < count) next_word = load_word(started + 1);
                if (!walk.marks && word) load_offsets(next_passed, count_ends(word, next_passed));
                start(first_row); // The whole tile, though some of its steps may be boundaries.
            }
            __syncwarp();
            if (started > 0) fold(pieces);
            __syncwarp();
            passed = next_passed;
            has_closed |= pieces.n_ends > 0;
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

    // Piece p of the tile is its rows from ends()[p] up to ends()[p + 1]. The first, which
    // began before the tile, is from -1.
    GR_DEVICE int16_t *ends() const { return shared_at<int16_t>(own_bytes + GR_WARP * 4); }

    const gr_segment_walk &walk;
    const Params &params;
    const gr_launch &launch;
    const int log2_columns, rank, in_strip, own_bytes;
    uint32_t range;
    int64_t column;
    int64_t first_row;       // Of the tile that was last started.
    int64_t passed;          // The boundaries before this tile.
    bool has_closed = false; // Whether an earlier tile of the range had one.
    uint32_t heads;          // A bit for each of this rank's rows that follows a boundary.

  private:
    static constexpr int IN_FLIGHT = 4;
    static constexpr int DENSE_ROWS = 2; // Marks are dense if runs average fewer.

    static GR_DEVICE int count_ends(uint32_t word, int64_t passed)
    {
        return word ? (word - static_cast<uint32_t>(passed)) % GR_HAS_ENDS : 0;
    }

    // For at least one. Lanes with none to load take the last, and most tiles have few.
    GR_DEVICE void load_offsets(int64_t first, int count)
    {
        const uint16_t *from = opaque(walk.low_bits + first);
        low[0] = __ldg(from + min(lane_id(), count - 1));
        if (count <= GR_WARP) return;
#pragma unroll
        for (int i = 1; i < IN_FLIGHT; i++)
            low[i] = __ldg(from + min(i * GR_WARP + lane_id(), count - 1));
    }

    GR_DEVICE int tile_steps() const { return GR_WARP * N >> log2_columns; }

    // Each lists the tile's boundaries, and returns how many there are.

    GR_DEVICE int list_marks(uint32_t word)
    {
        static_assert(N == 32, "a word has the marks of 32 rows");
        heads = word;
        if (!__any_sync(ALL_LANES, heads)) return 0;
        const uint32_t bits = in_strip == 0 ? heads : 0;
        const int listed = running_total(__popc(bits));
        const int count = __shfl_sync(ALL_LANES, listed, GR_WARP - 1);
        const int earlier = listed - __popc(bits);
        if (count * DENSE_ROWS <= tile_steps()) { // Each lane lists its own.
            int16_t *end = ends() + 1 + earlier;
#pragma unroll 1
            for (uint32_t left = bits; left; left &= left - 1)
                *end++ = static_cast<int16_t>(rank * N + __ffs(left) - 1);
            return count;
        }
        // Else the warp lists each rank's in turn, which keeps its stores in different banks.
#pragma unroll 8
        for (int other = 0; other < GR_WARP >> log2_columns; other++) {
            const uint32_t marks = __shfl_sync(ALL_LANES, bits, other << log2_columns);
            const int first = __shfl_sync(ALL_LANES, earlier, other << log2_columns);
            if (marks >> lane_id() & 1)
                ends()[1 + first + __popc(marks & ~(~0U << lane_id()))] =
                    static_cast<int16_t>(other * N + lane_id());
        }
        return count;
    }

    GR_DEVICE int list_offsets(int n_ends)
    {
        heads = 0;
        if (n_ends == 0) return 0;
        uint32_t *all_heads = shared_at<uint32_t>(own_bytes);
        all_heads[lane_id()] = 0;
        __syncwarp();
        const auto enter = [&](int i, int end) {
            const uint32_t row = (low[i] - static_cast<uint32_t>(first_row)) & 0xFFFF;
            if (end >= n_ends) return;
            ends()[1 + end] = static_cast<int16_t>(row);
            atomicOr(all_heads + row / N, 1U << row % N);
        };
        if (n_ends <= GR_WARP) {
            enter(0, lane_id());
        } else {
#pragma unroll 1
            for (int done = 0; done < n_ends; done += IN_FLIGHT * GR_WARP) {
                if (done > 0) load_offsets(passed + done, n_ends - done);
#pragma unroll
                for (int i = 0; i < IN_FLIGHT; i++) enter(i, done + i * GR_WARP + lane_id());
            }
        }
        __syncwarp();
        heads = all_heads[rank];
        return n_ends;
    }

    uint32_t low[IN_FLIGHT] = {}; // This lane's next offsets.
};

} // namespace gr
