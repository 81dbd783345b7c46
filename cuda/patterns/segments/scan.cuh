// Segments for a map of one operand with no mask and a fixed list of folds, at a cost that hardly
// depends on their lengths. Each lane takes consecutive rows of a tile and leaves running states
// for every one, starting afresh at each boundary. A piece's states are then those at its last row,
// after whatever earlier lanes had of it.
#pragma once

#include "fold/fixed_folds.cuh"
#include "fold/stage.cuh"
#include "patterns/segments/range.cuh"

namespace gr
{

template <class Map, class Folds> class SegmentScan : SegmentRange<Map::N, true>
{
    using T = typename Map::Loaded;
    static constexpr int N = Map::N, RESULTS = Folds::Results::COUNT;
    using Range = SegmentRange<N, true>;
    using States = typename Folds::States;
    using Range::params, Range::launch, Range::log2_columns, Range::rank, Range::in_strip,
        Range::ends;

  public:
    GR_DEVICE SegmentScan(const gr_segment_walk &walk, const Params &params, int log2_columns)
        : Range(walk, params, log2_columns)
    {
    }

    GR_DEVICE void run()
    {
        if (this->range >= this->walk.n_ranges) return;
        const int64_t origin = params.origin(0, this->column);
        const int64_t stride = params.inner_stride(0);
#pragma unroll
        for (int r = 0; r < RESULTS; r++) result_origins[r] = params.origin(1 + r, this->column);
        Rows v = {};
        States last; // Of this lane's rows.
        this->each_tile(
            [&](const RowTile<N> &rows) {
                v = {};
                rows.template read<T>(origin, stride, [&](int i, T x) { v.x[i] = x; });
            },
            [&](int n_ends) {
                if (n_ends == 0) return absorb(v);
                transpose(v);
                last = sweep(v);
            },
            [&](int n_ends) {
                join_lanes(last);
                gather(n_ends);
            });
        this->leave_open_piece([&](auto to) { carry.write(to); });
    }

  private:
    // A lane's raw elements. Mapping them as they are loaded would mean waiting for the loads.
    struct Rows {
        T x[N];

        GR_DEVICE auto source() const
        {
            return fetched<N>(first_bits(N), [this](int i) { return x[i]; });
        }
    };

    GR_DEVICE T *plane() const { return shared_at<T>(this->own_bytes + GR_BOUNDARIES_BYTES); }

    // The running state at a lane's row i. At row N, that of all the lanes up to it. These take the
    // plane's place once it has been read.
    GR_DEVICE StateWords<int> running(int lane, int i) const
    {
        return {reinterpret_cast<uint64_t *>(plane()) + i * GR_PLANE_PITCH + lane,
                (N + 1) * GR_PLANE_PITCH};
    }

    // A tile with no boundary in it stays in registers.
    GR_DEVICE void absorb(const Rows &v)
    {
        States states;
        const Run positions = {this->first_row + rank, GR_WARP >> log2_columns};
        fold_tile<Map, USUALLY_WHOLE>(params, launch.folds, states, v.source(), positions);
#pragma unroll
        for (int distance = GR_WARP / 2; distance > 0; distance /= 2)
            if (distance >> log2_columns)
                states = states.then(states.of_lane(lane_id() ^ distance));
        carry = carry.then(states);
    }

    // From the rows that a lane loaded to its consecutive ones.
    GR_DEVICE void transpose(Rows &v) const
    {
        if (log2_columns == LOG2_WARP) return;
#pragma unroll
        for (int i = 0; i < N; i++) plane()[i * GR_PLANE_PITCH + lane_id()] = v.x[i];
        __syncwarp();
        const unsigned first = (rank * N << log2_columns) + in_strip;
        const T *own = plane() + first + first / GR_WARP;
#pragma unroll
        for (unsigned i = 0; i < N; i++)
            v.x[i] = own[(i << log2_columns) + (i << log2_columns) / GR_WARP];
        __syncwarp();
    }

    // Leaves the running states at each of a lane's rows, and returns the last.
    GR_DEVICE States sweep(const Rows &v) const
    {
        States states = rank == 0 ? carry : States{};
        Map::run(params, launch.code, v.source(),
                 [&](auto targets, const auto &tile, uint32_t) GR_INLINED {
                     static_assert(std::decay_t<decltype(tile)>::N == N,
                                   "a sweep takes a whole tile at once");
                     if (launch.folds[targets.first].skips_nan)
                         targets.each([&](int j) GR_INLINED { sweep_fold<true>(j, tile, states); });
                     else
                         targets.each([&](int j)
                                          GR_INLINED { sweep_fold<false>(j, tile, states); });
                 });
        return states;
    }

    template <bool SKIPS_NAN, class Tile>
    GR_DEVICE void sweep_fold(int j, const Tile &tile, States &states) const
    {
        Folds::template with_fold<Map>(launch, j, [&](auto r, auto d, int offset) GR_INLINED {
            constexpr int R = r.value;
            const gr_fold f = {R, decltype(d)::value, launch.folds[j].least, false};
            auto v = values_of<Value<d.value>>(tile, first_bits(N));
            State<R> state = states.template get<R>(offset);
#pragma unroll
            for (int i = 0; i < N; i++) {
                State<R> one =
                    Reducer<R>::lift(f, to_value(v.x[i]), this->first_row + rank * N + i);
                if (SKIPS_NAN && is_nan(v.x[i])) one = Reducer<R>::identity();
                state = this->heads >> i & 1 ? one : Reducer<R>::merge(state, one);
                running(lane_id(), i).template set<R>(offset, state);
            }
            states.template set<R>(offset, state);
        });
    }

    // A scan over the lanes' last states, which starts afresh at each lane that has a boundary.
    GR_DEVICE void join_lanes(States states) const
    {
        const uint32_t up_to_this_lane = ~0U >> (31 - lane_id());
        const uint32_t cuts = __ballot_sync(ALL_LANES, this->heads) & up_to_this_lane;
        const int last_cut = 31 - __clz(cuts | 1);
        const int reach = (rank - (last_cut >> log2_columns)) << log2_columns; // In lanes.
#pragma unroll
        for (int distance = 1; distance < GR_WARP; distance *= 2) {
            const States earlier = states.of_lane(lane_id() - distance);
            if (distance <= reach && distance >> log2_columns) states = earlier.then(states);
        }
        states.write(running(lane_id(), N));
        __syncwarp();
    }

    // The states of a piece. There is no branch, so that several calls can overlap.
    GR_DEVICE States states_of(int piece, States if_empty) const
    {
        const unsigned start = ends()[piece], stop = ends()[piece + 1];
        const unsigned last = max(stop, 1U) - 1;
        const int lane = (last / N << log2_columns) + in_strip;
        States states = States::read(running(lane, last % N));
        if (start < last / N * N)
            states = States::read(running(lane - (1 << log2_columns), N)).then(states);
        return stop == start ? if_empty : states;
    }

    // Finishes each piece that ends in the tile, and carries the last one on.
    GR_DEVICE void gather(int n_ends)
    {
        const int ranks = GR_WARP >> log2_columns;

        int piece = rank;
        if (!this->has_closed) {
            this->leave_first_piece([&](auto to) { states_of(0, carry).write(to); });
            piece++;
        }
        States if_empty = piece == 0 ? carry : States{};
        int64_t at[RESULTS];
#pragma unroll
        for (int r = 0; r < RESULTS; r++)
            at[r] = result_origins[r] + (this->passed + (piece - 1)) * params.inner_stride(1 + r);
        if (this->column >= launch.n_kept) piece = n_ends;
        const auto finish_some = [&](auto at_once) {
            constexpr int count = decltype(at_once)::value;
#pragma unroll 1
            for (; piece + (count - 1) * ranks < n_ends; piece += count * ranks, if_empty = {}) {
                States ended[count];
#pragma unroll
                for (int i = 0; i < count; i++)
                    ended[i] = states_of(piece + i * ranks, i == 0 ? if_empty : States{});
#pragma unroll
                for (int i = 0; i < count; i++) {
                    ended[i].finish(launch.folds, &params.result(0), launch.length,
                                    [&](int r) { return at[r]; });
#pragma unroll
                    for (int r = 0; r < RESULTS; r++) at[r] += ranks * params.inner_stride(1 + r);
                }
            }
        };
        if constexpr (Folds::WORDS == 1) finish_some(Constant<3>{});
        finish_some(Constant<1>{});
        carry = states_of(n_ends, {});
    }

    int64_t result_origins[RESULTS];
    States carry;
};

template <class Map, class Folds>
GR_DEVICE void scan_segments(const gr_segment_walk &walk, const Params &params)
{
    // One column gets its own copy, in which most addresses are constants.
    if (walk.strips.log2_columns == 0)
        SegmentScan<Map, Folds>(walk, params, 0).run();
    else
        SegmentScan<Map, Folds>(walk, params, walk.strips.log2_columns).run();
}

} // namespace gr
