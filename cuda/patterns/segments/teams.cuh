// Segments for a ProgramMap. A warp maps a tile into shared memory and deals out its pieces: a
// short one to a lane, and a long one to a team of lanes. A lane holds the states of just one
// piece, so there may be any number of folds.
#pragma once

#include "fold/stage.cuh"
#include "patterns/segments/range.cuh"

namespace gr
{

// The position of set bit number n, counting from 0.
GR_DEVICE int nth_bit(uint32_t bits, int n)
{
    int position = 0;
#pragma unroll
    for (int width = 16; width > 0; width /= 2)
        if (__popc(bits << (32 - width - position)) <= n) position += width;
    return position;
}

template <class Map, class Folds> class SegmentTeams : SegmentRange<Map::N, false>
{
    static constexpr int N = Map::N;
    using Held = Bits<Map::WIDTH>;
    using Range = SegmentRange<N, false>;
    using Range::launch, Range::log2_columns, Range::column, Range::ends;

    // The most rows that a lane should fold in one round.
    static constexpr int LANE_ROWS = 2 * N;

  public:
    GR_DEVICE SegmentTeams(const gr_segment_walk &walk, const Params &params)
        : Range(walk, params, walk.strips.log2_columns)
    {
    }

    GR_DEVICE void run()
    {
        if (this->range >= this->walk.n_ranges) return;
        clear_states<Folds>(launch, carried(lane_id()));
        this->each_tile([&](const RowTile<N> &rows) GR_INLINED { stage(rows); },
                        [&](int n_ends) GR_INLINED {
#pragma unroll 1
                            for (int piece = 0; piece <= n_ends; piece += GR_WARP >> log2_columns)
                                fold_batch(piece + this->rank, n_ends);
                        },
                        [](int) {});
        this->leave_open_piece([&](auto to) { copy_states(launch, to, carried(lane_id())); });
    }

  private:
    // The elements that one lane folds in one round, and the team that it shares them with.
    struct Share {
        int row, count, log2_team;
        int owner; // The lane whose piece it is.
        bool leads;
    };

    GR_DEVICE SharedStates states_of(int lane) const
    {
        return shared_states(launch, threadIdx.x - lane_id() + lane);
    }

    GR_DEVICE SharedStates carried(int lane) const
    {
        return shared_states(launch, blockDim.x + threadIdx.x - lane_id() + lane);
    }

    GR_DEVICE uint16_t *masks(int j) const
    {
        return shared_at<uint16_t>(this->own_bytes + GR_BOUNDARIES_BYTES +
                                   launch.stage.planes[j] * GR_MASK_PLANE_BYTES);
    }

    GR_DEVICE Held *plane(int j) const
    {
        return shared_at<Held>(this->own_bytes + this->walk.planes_at_bytes +
                               launch.stage.planes[j] * GR_PLANE_BYTES);
    }

    GR_DEVICE void stage(const RowTile<N> &rows) const
    {
        Map::run(this->params, launch.code, rows,
                 [&](auto targets, const auto &mapped, uint32_t mask) {
                     const int j = targets.first;
                     Held *own = plane(j) + lane_id();
#pragma unroll
                     for (int i = 0; i < N; i++)
                         own[i * GR_PLANE_PITCH] = mapped.tile.template get<Held>(i);
                     if (launch.stage.mask_plane_bytes)
                         masks(j)[lane_id()] = static_cast<uint16_t>(mask);
                 });
    }

    // Each lane owns one column of one piece.
    GR_DEVICE void fold_batch(int piece, int n_ends)
    {
        const bool exists = piece <= n_ends && column < launch.n_kept;
        const int row = exists ? ends()[piece] : 0;
        const int count = exists ? ends()[piece + 1] - row : 0;
#pragma unroll 1
        for (uint32_t waiting = __ballot_sync(ALL_LANES, exists); waiting;) {
            // The fewer pieces there are, the larger their teams. Those too long for a team of this
            // size wait for a later round. The shortest never is.
            const uint32_t taken =
                waiting & __ballot_sync(ALL_LANES, count <= LANE_ROWS << log2_team_for(waiting));
            fold_share(share_among_teams(row, count, taken));
            waiting ^= taken;
        }
        __syncwarp();
        deliver(piece, n_ends, exists);
    }

    // The largest teams of which a warp has one for each piece in a mask.
    static GR_DEVICE int log2_team_for(uint32_t pieces)
    {
        const int log2_teams = 32 - __clz(__popc(pieces) - 1); // Rounded up.
        return LOG2_WARP - log2_teams;
    }

    GR_DEVICE Share share_among_teams(int row, int count, uint32_t taken) const
    {
        const int log2_team = log2_team_for(taken);
        const bool is_taken = taken >> lane_id() & 1;
        if (log2_team == 0) return {row, is_taken ? count : 0, 0, lane_id(), is_taken};
        const int team = lane_id() >> log2_team;
        const int rank = lane_id() - (team << log2_team);
        const int owner = nth_bit(taken, team);
        const int whole = __shfl_sync(ALL_LANES, row << 16 | count, owner); // Both in one shuffle.
        const bool works = team < __popc(taken);
        const int mine = share_of(whole & 0xFFFF, rank, log2_team);
        return {(whole >> 16) + rank, works ? mine : 0, log2_team, owner, works && rank == 0};
    }

    GR_DEVICE void fold_share(const Share &share) const
    {
        const unsigned first =
            (share.row << log2_columns) + (share.owner & ((1 << log2_columns) - 1));
        const int log2_step = share.log2_team + log2_columns;
        Folds::each_index(launch, [&](int j) GR_INLINED {
            const Held *values = plane(j);
            const uint16_t *kept = launch.stage.mask_plane_bytes ? masks(j) : nullptr;
            with_keyed_fold<Map, Folds>(launch, j, [&](auto r, auto d, int offset) GR_INLINED {
                constexpr int R = r.value;
                const auto read = [&](int i) {
                    const unsigned at = first + (i << log2_step);
                    return *reinterpret_cast<const Value<decltype(d)::value> *>(values + at +
                                                                                at / GR_WARP);
                };
                const auto keeps = [&](int i) {
                    const unsigned at = first + (i << log2_step);
                    return !kept || kept[at % GR_WARP] >> at / GR_WARP & 1;
                };
                const State<R> state =
                    fold_run<R, d.value>(launch.folds[j], share.count, this->first_row + share.row,
                                         share.log2_team, read, keeps);
                if (share.leads) states_of(share.owner).template set<R>(offset, state);
            });
        });
    }

    GR_DEVICE void deliver(int piece, int n_ends, bool exists) const
    {
        const SharedStates own = states_of(lane_id());
        const SharedStates carry = carried(this->in_strip);
        if (exists && piece == 0) {
            Folds::each(launch, [&](auto r, int, int offset) {
                constexpr int R = r.value;
                own.set<R>(offset, merge_for<R, Held>(carry.get<R>(offset), own.get<R>(offset)));
            });
        }
        __syncwarp();
        if (piece >= n_ends) {
            if (exists) copy_states(launch, carry, own);
        } else if (piece == 0 && !this->has_closed) {
            this->leave_first_piece([&](auto to) { copy_states(launch, to, own); });
        } else if (exists) {
            finish_keyed<Folds>(this->params, own, this->passed + (piece - 1), column);
        }
        __syncwarp();
    }
};

} // namespace gr
