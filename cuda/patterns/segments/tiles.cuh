// Segments for any map and folds, at a cost that hardly depends on their lengths. A warp maps a
// tile into shared memory, where each lane has GR_LANE_ROWS consecutive rows. Then:
//
// 1. Each lane folds its tail: the rows after its last boundary, or all if it has none.
// 2. The tails are merged from lane to lane, afresh at each that has a boundary. This gives the
//    state of the piece that is open as each lane's rows begin.
// 3. Each piece that ends is dealt to a lane, which goes on from that state with the few rows that
//    are left, and finishes it.
//
// The order of folding follows from the boundaries, the strips and the ranges alone. So a fold
// gives the same bits with any map's width, beside any other folds, and in either tier.
#pragma once

#include "fold/fixed_folds.cuh"
#include "fold/running.cuh"
#include "patterns/segments/range.cuh"
#include "sources/loaders.cuh"

namespace gr
{

// `Loader` is one of sources/loaders.cuh.
template <class Map, class Folds, template <class, int> class Loader>
class SegmentTiles : SegmentRange
{
    static constexpr int N = GR_LANE_ROWS;

  public:
    GR_DEVICE SegmentTiles(const gr_segment_walk &walk, const Params &params, int log2_columns)
        : SegmentRange(walk, params, log2_columns)
    {
    }

    GR_DEVICE void run()
    {
        if (range >= walk.n_ranges) return;
        each_fold([&](auto blank, auto, auto, int, int offset) GR_INLINED {
            AsWords<decltype(blank)>::write(open_states(offset) + GR_WARP + lane_id(), PITCH,
                                            blank);
        });
        Loader<Map, N> loader(params, column, LOG2_WARP - log2_columns);
        each_tile([&](int64_t row) GR_INLINED { loader.start(row + rank, launch.length); },
                  [&]() GR_INLINED { stage(loader); },
                  [&](const Pieces &pieces) GR_INLINED { fold_pieces(pieces); });
        leave_open_piece([&](auto to) GR_INLINED {
            each_fold([&](auto blank, auto r, auto, int, int offset) GR_INLINED {
                const uint64_t *last = open_states(offset) + GR_WARP + in_strip;
                to.template set<decltype(r)::value>(
                    offset, AsWords<decltype(blank)>::read(last, PITCH).state());
            });
        });
    }

  private:
    using Results = KeyedResults<Folds>;
    static constexpr int PITCH = GR_OPEN_STATES;
    // If a tile's pieces average fewer than SHORT_ROWS, a lane folds AT_ONCE of them side by side.
    static constexpr int SHORT_ROWS = 6, AT_ONCE = 4;

    // Some of one lane's rows, and whether they continue the piece that is open as those begin.
    struct Share {
        int lane, from, to;
        bool continues;
    };

    // Calls f(Running{}, Constant<reducer>, Constant<dtype>, j, offset).
    template <class F> GR_DEVICE void each_fold(F f) const
    {
        Folds::each_index(launch, [&](auto j) GR_INLINED {
            with_running<Map, Folds>(launch, j,
                                     [&](auto blank, auto r, auto d, int offset)
                                         GR_INLINED { f(blank, r, d, j, offset); });
        });
    }

    // A fold's Running of the open piece: one as each lane's rows begin, and then one for each
    // column as the tile ends.
    GR_DEVICE uint64_t *open_states(int offset) const
    {
        return shared_at<uint64_t>(own_bytes + GR_BOUNDARIES_BYTES) + offset * PITCH;
    }

    // For each lane, which of its rows fold j sees. It is there only if that may not be all.
    GR_DEVICE uint32_t *seen(int j) const
    {
        return shared_at<uint32_t>(own_bytes + walk.seen_at_bytes) + j * GR_WARP;
    }

    GR_DEVICE bool has_mask() const
    {
        if constexpr (is_fixed_map<Map>) return Map::has_mask;
        return walk.has_mask;
    }

    template <class J> GR_DEVICE bool sees_all(J j) const
    {
        return !has_mask() && !Folds::describe(launch, j).skips_nan;
    }

    // A lane's rows in a plane: of fold j's values, or of bytes, the mask that comes before those.
    template <class T> GR_DEVICE T *rows_of(int j, int lane) const
    {
        return shared_at<T>(own_bytes + walk.planes_at_bytes[j] -
                            (sizeof(T) == 1) * gr_lane_rows_at(GR_WARP, 1) +
                            gr_lane_rows_at(lane, sizeof(T)));
    }

    GR_DEVICE void stage(const Loader<Map, N> &loader) const
    {
        loader.each_part([&](int first, const auto &source) GR_INLINED {
            Map::run(params, launch.code, source,
                     [&](auto targets, const auto &tile, uint32_t mask) GR_INLINED {
                         if (!is_fixed_map<Map> && !(walk.first_in_plane >> targets.first & 1))
                             return;
                         with_held_type(targets, [&](auto held) GR_INLINED {
                             using T = decltype(held);
                             put<T>(targets.first, first,
                                    [&](int i) GR_INLINED { return tile.template get<T>(i); });
                         });
                         if (has_mask())
                             put<uint8_t>(targets.first, first,
                                          [&](int i) { return mask >> i & 1; });
                     });
        });
    }

    template <int DTYPE, int... J, class F>
    static GR_DEVICE void with_held_type(Targets<DTYPE, J...>, F f)
    {
        f(Value<Map::folded(DTYPE)>{});
    }

    template <class F> static GR_DEVICE void with_held_type(Target target, F f)
    {
        const int bytes = gr_itemsize(gr_held_dtype(target.dtype));
        if constexpr (Map::WIDTH == 16)
            if (bytes == 16) return f(Bits<16>{});
        if constexpr (Map::WIDTH >= 8)
            if (bytes == 8) return f(Bits<8>{});
        f(Bits<4>{});
    }

    // Writes Map::N of the rows that this lane loaded, from its `first`, to the lanes that fold
    // them.
    template <class T, class Get> GR_DEVICE void put(int j, int first, Get get) const
    {
        constexpr int size = sizeof(T);
        T *to = rows_of<T>(j, (rank / N << log2_columns) + in_strip) + rank % N;
        if (log2_columns == 0) {
            constexpr int gap = gr_lane_rows_at(GR_WARP / N, size) / size;
#pragma unroll
            for (int i = 0; i < Map::N; i++) to[(first + i) * gap] = get(i);
        } else if (size > 1 && log2_columns == LOG2_WARP) {
            // Narrower stores would meet in a few banks.
            Registers<Map::N *size> packs = {};
#pragma unroll
            for (int i = 0; i < Map::N; i++) packs.set(i, static_cast<T>(get(i)));
#pragma unroll
            for (int q = 0; q < Map::N * size / GR_PACK_BYTES; q++)
                reinterpret_cast<uint4 *>(to + first)[q] = packs.template get<uint4>(q);
        } else {
#pragma unroll
            for (int i = 0; i < Map::N; i++) {
                const unsigned row = (first + i) << (LOG2_WARP - log2_columns);
                to[gr_lane_rows_at(row / N << log2_columns, size) / size + row % N] = get(i);
            }
        }
    }

    template <class J> GR_DEVICE void note_seen(J j) const
    {
        uint32_t mask = ~0U;
        if (has_mask()) {
            const auto bytes = Stretch<uint32_t, N / 4>{reinterpret_cast<const uint32_t *>(
                                                            rows_of<uint8_t>(j, lane_id()))}
                                   .template read<N / 4>(0, 0);
            mask = 0;
#pragma unroll
            for (int w = 0; w < N / 4; w++) // The product gathers a bit of each byte at its top.
                mask |= bytes.x[w] * 0x10204080 >> 28 << 4 * w;
        }
        if_skips_nan<Map, Folds>(launch, j, [&](auto value) GR_INLINED {
            using V = decltype(value);
            const Stretch<V, N> all = {rows_of<V>(j, lane_id()), 0, N, ~0U};
            all.template each_step<STRETCH_STEP>([&](auto v, int row) GR_INLINED {
                mask &= ~(v.where([](V x) { return is_nan(x); }) << row);
            });
        });
        seen(j)[lane_id()] = mask;
    }

    GR_DEVICE void fold_pieces(const Pieces &pieces)
    {
        Folds::each_index(launch, [&](auto j) GR_INLINED {
            if (!sees_all(j)) note_seen(j);
        });
        const Share tail = {lane_id(), 31 - __clz(heads | 1),
                            clamp_count(pieces.n_rows - rank * N, N), rank == 0 && !heads};
        const int ranks = GR_WARP >> log2_columns;
        const int n_ends = has_column ? pieces.n_ends : 0;
        const int unfinished = has_closed ? -1 : 0; // The piece that is a loose end.
        Results results = first_results;
        results.advance(passed + (rank - 1));
        // An interpreter takes the tails as one more round, so as to have each fold's code once.
        if constexpr (Folds::is_fixed) fold_shares(pieces, true, tail);
        // That way adds in doubles, and a piece's bits must not depend on its neighbours' lengths.
        const bool are_short =
            has_short_way() && !walk.spares_doubles && pieces.n_ends * SHORT_ROWS > pieces.n_rows;
        const int n_singly = are_short ? min(has_closed ? 0 : ranks, n_ends) : n_ends;
        int piece = Folds::is_fixed ? rank : rank - ranks;
#pragma unroll 1
        for (; piece < n_singly; piece += ranks) {
            const bool is_tail = !Folds::is_fixed && piece < 0;
            const auto states = fold_shares(pieces, is_tail, is_tail ? tail : end_of(piece));
            if (is_tail) continue;
            if (piece == unfinished)
                leave_first_piece([&](auto to) GR_INLINED { write_states(states, to); });
            else
                results.finish(states);
            results.advance(ranks);
        }
        if constexpr (has_short_way()) {
#pragma unroll 1
            for (; piece < n_ends; piece += AT_ONCE * ranks) finish_short(piece, n_ends, results);
        }
    }

    // It serves a total or an extreme, with perhaps a count.
    static GR_DEVICE constexpr bool has_short_way()
    {
        if constexpr (!Folds::is_fixed)
            return false;
        else
            return Folds::COUNT <= 2 && Folds::WORDS <= 3 &&
                   are_light<Map, Folds, 0, Folds::COUNT - 1>();
    }

    // A very short piece is one chain of waits for shared memory, so several overlap.
    GR_DEVICE void finish_short(int first, int n_ends, Results &results) const
    {
        const int ranks = GR_WARP >> log2_columns;
        Share shares[AT_ONCE];
        int longest = 0;
#pragma unroll
        for (int p = 0; p < AT_ONCE; p++) {
            shares[p] = end_of(min(first + p * ranks, n_ends - 1));
            longest = max(longest, shares[p].to - shares[p].from);
        }
        typename Folds::States states[AT_ONCE];
        each_fold([&](auto blank, auto r, auto d, auto j, int offset) GR_INLINED {
            using T = decltype(blank);
            using V = Value<decltype(d)::value>;
            T running[AT_ONCE];
            uint32_t left[AT_ONCE]; // A bit for each row from the share's first.
#pragma unroll
            for (int p = 0; p < AT_ONCE; p++) {
                const Share &own = shares[p];
                if (own.continues)
                    running[p] = AsWords<T>::read(open_states(offset) + own.lane, PITCH);
                left[p] = ((sees_all(j) ? ~0U : seen(j)[own.lane]) & ~(~0U << own.to)) >> own.from;
            }
#pragma unroll 1
            for (int i = 0; i < longest; i++) {
#pragma unroll
                for (int p = 0; p < AT_ONCE; p++) {
                    const V x = rows_of<V>(j, shares[p].lane)[(shares[p].from + i) & (N - 1)];
                    if (left[p] >> i & 1)
                        running[p].add_one(Folds::describe(launch, j).least, x, 0);
                }
            }
#pragma unroll
            for (int p = 0; p < AT_ONCE; p++)
                states[p].template set<decltype(r)::value>(offset, running[p].state());
        });
#pragma unroll
        for (int p = 0; p < AT_ONCE; p++, results.advance(ranks))
            if (first + p * ranks < n_ends) results.finish(states[p]);
    }

    // The rows of a piece that are in the lane of the boundary that ends it.
    GR_DEVICE Share end_of(int piece) const
    {
        const int start = ends()[piece], stop = ends()[piece + 1];
        const int from = start - (stop & -N);
        return {(stop >> GR_LOG2_LANE_ROWS << log2_columns) + in_strip, max(from, 0),
                stop & (N - 1), from < 0};
    }

    // Returns the states of the piece that the share ends. Of tails, it leaves the open states.
    GR_DEVICE auto fold_shares(const Pieces &pieces, bool are_tails, Share share) const
    {
        auto states = blank_states();
        const int64_t position = pieces.first_row + (share.lane >> log2_columns) * N;
        each_fold([&](auto running, auto r, auto d, auto j, int offset) GR_INLINED {
            using Words = AsWords<decltype(running)>;
            using V = Value<decltype(d)::value>;
            uint64_t *open = open_states(offset) + share.lane;
            if (are_tails && rank == 0) // What was open as the last tile ended.
                Words::write(open, PITCH, Words::read(open + GR_WARP, PITCH));
            if (share.continues) running = Words::read(open, PITCH);
            const Stretch<V, N> stretch = {rows_of<V>(j, share.lane),
                                           share.from,
                                           share.to,
                                           sees_all(j) ? ~0U : seen(j)[share.lane],
                                           position,
                                           walk.spares_doubles};
            running.add(Folds::describe(launch, j).least, stretch);
            if (are_tails) {
                __syncwarp();
                Words::write(open + (1 << log2_columns), PITCH, join_tails(running));
            } else {
                states.template set<decltype(r)::value>(offset, running.state());
            }
        });
        if (are_tails) __syncwarp();
        return states;
    }

    template <class T> GR_DEVICE T join_tails(T running) const
    {
        // How far back the first lane of this tail's piece is.
        const uint32_t cuts = __ballot_sync(ALL_LANES, heads) & ~0U >> (31 - lane_id());
        const int reach = (rank - ((31 - __clz(cuts | 1)) >> log2_columns)) << log2_columns;
        if constexpr (std::is_same_v<T, Running<GR_R_moments, GR_F32>>)
            return join_lanes(about_first_pivot(running, reach), reach,
                              [](T earlier, T later) { return later.plus(earlier); });
        else
            return join_lanes(running, reach,
                              [](T earlier, T later) { return earlier.then(later); });
    }

    // Moving each tail's sums to its piece's pivot once leaves only additions for every round.
    template <class T> GR_DEVICE T about_first_pivot(T running, int reach) const
    {
        if (log2_columns == LOG2_WARP) return running;
        const uint32_t own_column = ~0U / first_bits(1 << log2_columns) << in_strip;
        const uint32_t filled = __ballot_sync(ALL_LANES, running.count > 0) & own_column;
        const int first = __ffs(filled & bits_from(lane_id() - reach)) - 1;
        return running.about(
            __shfl_sync(ALL_LANES, running.pivot_word, first < 0 ? lane_id() : first));
    }

    template <class T, class Join> GR_DEVICE T join_lanes(T running, int reach, Join join) const
    {
#pragma unroll 1
        for (int lanes = 1 << log2_columns; __any_sync(ALL_LANES, lanes <= reach); lanes *= 2) {
            const T earlier = AsWords<T>::from_below(running, lanes);
            if (lanes <= reach) running = join(earlier, running);
        }
        return running;
    }

    // A lane's states of the piece that it finishes: in registers if the folds are fixed.

    GR_DEVICE auto blank_states() const
    {
        if constexpr (Folds::is_fixed)
            return typename Folds::States{};
        else
            return shared_states(launch, threadIdx.x);
    }

    template <class States, class To> GR_DEVICE void write_states(const States &states, To to) const
    {
        if constexpr (Folds::is_fixed)
            states.write(to);
        else
            copy_states(launch, to, states);
    }

    const bool has_column = column < launch.n_kept;
    const Results first_results{params, column};
};

} // namespace gr
