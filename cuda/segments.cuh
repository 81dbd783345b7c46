// The segments pattern, for runs too. A warp walks a range of tiles. It maps each into shared
// memory, and then deals out the pieces of segments there: a short one to a lane, and a long one to
// a team of lanes. The piece that is still open at the end of a tile is carried into the next.
//
// Boundary b closes segment b - 1. The first that a range meets closes a segment that began before
// the range did, so that piece is left for join_segments, as is the one open at the range's end.
#pragma once

#include "rows.cuh"
#include "stage.cuh"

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

template <class To, class From>
GR_DEVICE void copy_states(const gr_launch &launch, To to, From from)
{
#pragma unroll 1
    for (int w = 0; w < launch.state_words; w++)
        to.first[w * to.stride] = from.first[w * from.stride];
}

template <int R> GR_DEVICE State<R> shuffle_down(State<R> state, int distance)
{
    gr_state s = {};
    Reducer<R>::in(s) = state;
#pragma unroll
    for (int w = 0; w < Reducer<R>::words; w++)
        s.words[w] = __shfl_down_sync(ALL_LANES, s.words[w], distance);
    return Reducer<R>::in(s);
}

// The position of set bit number n, counting from 0.
GR_DEVICE int nth_bit(uint32_t bits, int n)
{
    int position = 0;
#pragma unroll
    for (int width = 16; width > 0; width /= 2)
        if (__popc(bits << (32 - width - position)) <= n) position += width;
    return position;
}

template <class Program> class SegmentWalker
{
    static constexpr int LANE = Program::LANE;
    static constexpr int N = Lanes<LANE>::N;
    // A lane folds a piece of up to SHORT rows alone. Longer ones go in two rounds, so that a very
    // long one is not left with a small team because of many that are only a little too long.
    static constexpr int SHORT = N, MEDIUM = 6 * N;

  public:
    GR_DEVICE SegmentWalker(const gr_segment_walk &walk, const Space &space)
        : walk(walk), space(space), launch(space.launch), program{space},
          log2_columns(walk.strips.log2_columns),
          own_bytes(walk.warps_at_bytes + threadIdx.x / GR_WARP * walk.warp_bytes)
    {
        const int64_t warp = int64_t{blockIdx.x} * (blockDim.x / GR_WARP) + threadIdx.x / GR_WARP;
        range = warp / walk.strips.count;
        column = ((warp - range * walk.strips.count) << log2_columns) + in_strip(lane_id());
    }

    GR_DEVICE void run()
    {
        if (range >= walk.n_ranges) return;
        clear_states<typename Program::Folds>(launch, carried(lane_id()));
        passed = boundaries_before(walk, range);
        has_closed = false;
        int64_t tile = range * walk.range_tiles;
#pragma unroll 1
        for (int left = clamp_count(walk.n_tiles - tile, walk.range_tiles); left > 0;
             left--, tile++) {
            const int n_ends = stage(tile);
            __syncwarp();
#pragma unroll 1
            for (int piece = 0; piece <= n_ends; piece += GR_WARP >> log2_columns)
                fold_batch(piece + (lane_id() >> log2_columns), n_ends);
            passed += n_ends;
            has_closed |= n_ends > 0;
        }
        if (range + 1 < walk.n_ranges && lane_id() >> log2_columns == 0 && column < launch.n_kept)
            copy_states(launch, loose_end(launch, range, false, column), carried(lane_id()));
    }

  private:
    // The elements that one lane folds in one round, and the team that it shares them with.
    struct Share {
        int row, count, log2_team;
        int owner; // The lane whose piece it is.
        bool leads;
    };

    GR_DEVICE int in_strip(int lane) const { return lane & ((1 << log2_columns) - 1); }

    GR_DEVICE SharedStates states_of(int lane) const
    {
        return shared_states(launch, threadIdx.x - lane_id() + lane);
    }

    GR_DEVICE SharedStates carried(int lane) const
    {
        return shared_states(launch, blockDim.x + threadIdx.x - lane_id() + lane);
    }

    // Piece p of the tile is its rows from ends()[p] up to ends()[p + 1].
    GR_DEVICE uint16_t *ends() const { return shared_at<uint16_t>(own_bytes); }

    GR_DEVICE uint16_t *masks(int j) const
    {
        return shared_at<uint16_t>(own_bytes + GR_ENDS_BYTES +
                                   program.plane(j) * GR_MASK_PLANE_BYTES);
    }

    GR_DEVICE Bits<LANE> *plane(int j) const
    {
        return shared_at<Bits<LANE>>(own_bytes + walk.planes_at_bytes +
                                     program.plane(j) * GR_PLANE_BYTES);
    }

    // Maps a tile and lists the boundaries in it. Returns how many there are.
    GR_DEVICE int stage(int64_t tile)
    {
        // Every load is started before any is waited for, and so a tile is mapped in full before it
        // is known how many of its steps are rows.
        const int steps = walk.tile_steps;
        first_row = tile * steps + (walk.marks ? 0 : walk.first_row - passed);
        uint32_t word = 0;
        if (!walk.marks)
            word = __ldg(reinterpret_cast<const uint32_t *>(walk.before + tile + 1));
        else if (lane_id() * 16 < steps)
            word = __ldg(walk.marks + (first_row >> 4) + lane_id());

        const RowTile<N> rows(space, column, first_row + (lane_id() >> log2_columns),
                              5 - log2_columns, launch.length, walk.strips.prefetch_tiles * steps);
        program.run(rows, [&](int j, const Lanes<LANE> &lanes, uint32_t mask) {
#pragma unroll
            for (int i = 0; i < N; i++)
                plane(j)[i * (GR_WARP + 1) + lane_id()] = lanes.tile.template get<Bits<LANE>>(i);
            if (program.has_mask()) masks(j)[lane_id()] = static_cast<uint16_t>(mask);
        });

        const int n_ends = walk.marks ? list_marks(word) : list_offsets(word);
        if (lane_id() == 0) {
            ends()[0] = 0;
            ends()[n_ends + 1] = static_cast<uint16_t>(walk.marks ? steps : steps - n_ends);
        }
        return n_ends;
    }

    GR_DEVICE int list_marks(uint32_t bits) const
    {
        if (walk.tile_steps < 16) bits = bits >> (first_row & 15) & first_bits(walk.tile_steps);
        if (!__any_sync(ALL_LANES, bits)) return 0;
        const int listed = running_total(__popc(bits));
        uint16_t *end = ends() + listed;
#pragma unroll 1
        for (; bits; end--) {
            const int highest = 31 - __clz(bits);
            *end = static_cast<uint16_t>(lane_id() * 16 + highest);
            bits ^= 1U << highest;
        }
        return __shfl_sync(ALL_LANES, listed, GR_WARP - 1);
    }

    GR_DEVICE int list_offsets(uint32_t passed_after) const
    {
        const int n_ends = static_cast<int>(passed_after - static_cast<uint32_t>(passed));
        const uint16_t *from = walk.low_bits + passed + lane_id();
#pragma unroll 1
        for (int first = 0; first < n_ends; first += 4 * GR_WARP, from += 4 * GR_WARP) {
            uint16_t low[4];
#pragma unroll
            for (int i = 0; i < 4; i++)
                if (first + i * GR_WARP + lane_id() < n_ends) low[i] = __ldg(from + i * GR_WARP);
#pragma unroll
            for (int i = 0; i < 4; i++)
                if (first + i * GR_WARP + lane_id() < n_ends)
                    ends()[1 + first + i * GR_WARP + lane_id()] =
                        static_cast<uint16_t>(low[i] - first_row);
        }
        return n_ends;
    }

    // Each lane owns one column of one piece.
    GR_DEVICE void fold_batch(int piece, int n_ends)
    {
        const bool exists = piece <= n_ends && column < launch.n_kept;
        const int row = exists ? ends()[piece] : 0;
        const int count = exists ? ends()[piece + 1] - row : 0;
        uint32_t waiting = __ballot_sync(ALL_LANES, count > SHORT);
        Share share = {row, count > SHORT ? 0 : count, 0, lane_id(), count <= SHORT};
        if (waiting && !__any_sync(ALL_LANES, exists && count <= SHORT))
            share = share_among_teams(row, count, waiting);
#pragma unroll 1
        for (;; share = share_among_teams(row, count, waiting)) {
            fold_share(share);
            if (!waiting) break;
        }
        __syncwarp();
        deliver(piece, n_ends, exists);
    }

    // Takes the medium pieces out of `waiting`, or if there is none, the rest.
    GR_DEVICE Share share_among_teams(int row, int count, uint32_t &waiting) const
    {
        const uint32_t medium = waiting & __ballot_sync(ALL_LANES, count <= MEDIUM);
        const uint32_t taken = medium ? medium : waiting;
        waiting ^= taken;
        const int log2_team = __clz(__popc(taken) - 1) - 27;
        const int team = lane_id() >> log2_team;
        const int rank = lane_id() - (team << log2_team);
        const int owner = nth_bit(taken, team);
        const int whole = __shfl_sync(ALL_LANES, row << 16 | count, owner);
        const bool works = team < __popc(taken);
        const int mine = ((whole & 0xFFFF) - rank + (1 << log2_team) - 1) >> log2_team;
        return {(whole >> 16) + rank, works ? mine : 0, log2_team, owner, works && rank == 0};
    }

    GR_DEVICE void fold_share(const Share &share) const
    {
        const unsigned first = (share.row << log2_columns) + in_strip(share.owner);
        const unsigned step = 1U << (share.log2_team + log2_columns);
        program.each_fold([&](int j) {
            program.with_fold(j, [&](auto r, auto d) {
                constexpr int R = r.value;
                const auto read = [&](int i) {
                    const unsigned at = first + i * step;
                    return *reinterpret_cast<const Value<d.value> *>(plane(j) + at + at / GR_WARP);
                };
                const auto keeps = [&](int i) {
                    const unsigned at = first + i * step;
                    return !program.has_mask() || masks(j)[at % GR_WARP] >> at / GR_WARP & 1;
                };
                State<R> state = fold_run<R, d.value>(launch.folds[j], share.count, read, keeps);
                if constexpr (R == GR_R_arg_extreme || R == GR_R_complex_extreme) {
                    if (state.index != GR_NO_INDEX)
                        state.index = first_row + share.row + (state.index << share.log2_team);
                }
#pragma unroll 1
                for (int distance = 1 << share.log2_team >> 1; distance > 0; distance >>= 1)
                    state = Reducer<R>::merge(state, shuffle_down<R>(state, distance));
                if (share.leads)
                    states_of(share.owner).template set<R>(program.state_offset(j), state);
            });
        });
    }

    GR_DEVICE void deliver(int piece, int n_ends, bool exists) const
    {
        using Folds = typename Program::Folds;
        const SharedStates own = states_of(lane_id());
        const SharedStates carry = carried(in_strip(lane_id()));
        if (exists && piece == 0) {
            Folds::each(launch, [&](auto r, int, int offset) {
                constexpr int R = r.value;
                own.set<R>(offset, Reducer<R>::merge(carry.get<R>(offset), own.get<R>(offset)));
            });
        }
        __syncwarp();
        if (!exists) {
        } else if (piece == n_ends) {
            copy_states(launch, carry, own);
        } else if (piece > 0 || has_closed) {
            finish_keyed<Folds>(space, own, passed + piece - 1, column);
        } else if (range > 0) {
            copy_states(launch, loose_end(launch, range - 1, true, column), own);
        }
        __syncwarp();
    }

    const gr_segment_walk &walk;
    const Space &space;
    const gr_launch &launch;
    const Program program;
    const int log2_columns, own_bytes;
    int64_t range, column;
    int64_t passed;    // The boundaries before this tile.
    int64_t first_row; // Of this tile.
    bool has_closed;   // Whether an earlier tile of the range had a boundary.
};

} // namespace gr
