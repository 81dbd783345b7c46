// The groups pattern, for few. A warp walks a range of rows down one strip, with a table of bins in
// shared memory that no other warp touches, so any reducer needs one pass and no atomics. The table
// has a copy for each rank if that fits, and otherwise the ranks that share a copy take turns.
//
// The order of folding follows from the labels, the strips and the ranges alone. So a fold gives
// the same bits on every run, with any map's width, beside any other folds, and in either tier.
#pragma once

#include "fold/running.cuh"
#include "gpu/abi/groups_launch.h"
#include "sources/loaders.cuh"

namespace gr
{

// Where a range leaves the states of a bin.
GR_DEVICE StateWords<int64_t> replica_of(const gr_grouping &g, const gr_launch &launch,
                                         int64_t range, int64_t bin)
{
    const int64_t n_bins = g.n_labels * launch.n_kept;
    return {g.table + range * n_bins + bin, n_bins * g.n_replicas};
}

// `Loader` is one of sources/loaders.cuh.
template <class Map, class Folds, template <class, int> class Loader> class FewGroups
{
    static constexpr int N = Map::N;
    static constexpr int TURN_ROWS = 4; // Of each rank. The shortest tile has no more.

  public:
    GR_DEVICE FewGroups(const gr_grouping &g, const Params &params, int log2_columns)
        : g(g), params(params), launch(params.launch), log2_columns(log2_columns),
          log2_step(LOG2_WARP - log2_columns), n_bins(g.n_labels * g.spread),
          range(blockIdx.x / static_cast<uint32_t>(g.strips.count)),
          column(((blockIdx.x - range * g.strips.count) << log2_columns) + in_strip())
    {
    }

    GR_DEVICE void run()
    {
        each_fold([&](auto blank, auto, int j, int) GR_INLINED {
#pragma unroll 1
            for (int bin = lane_id(); bin < n_bins; bin += GR_WARP)
                AsWords<decltype(blank)>::write(table(j) + bin, n_bins, blank);
        });
        __syncwarp();

        const int64_t first = g.first_row + range * g.block_rows;
        const int64_t end = gr_min(first + g.block_rows, g.end_row);
        const int rank = lane_id() >> log2_columns, tile_rows = N << log2_step;
        Loader<Map, N> next(params, column, log2_step);
        // Each round starts the loads of one tile, and then folds the one before.
#pragma unroll 1
        for (int64_t row = first - tile_rows; row < end; row += tile_rows) {
            const Loader<Map, N> current = next;
            const uint32_t labelled = find_bins(rows_from(row + rank, row < first ? row : end));
            load_labels(rows_from(row + rank + tile_rows, end));
            next.start(row + rank + tile_rows, end);
            if (row >= first) fold_rows(current, labelled, row + rank);
        }
        if (column >= launch.n_kept) return;
#pragma unroll 1
        for (unsigned label = rank; label < g.n_labels; label += 1 << log2_step) hand_in(label);
    }

  private:
    GR_DEVICE int in_strip() const { return lane_id() & ((1 << log2_columns) - 1); }

    GR_DEVICE RowTile<N> rows_from(int64_t row, int64_t end) const
    {
        return {params, column, row, log2_step, end};
    }

    // Fold j's bins, as [word][label][copy][column].
    GR_DEVICE uint64_t *table(int j) const
    {
        return shared_at<uint64_t>(g.bins_at_bytes) + g.places[j] * n_bins;
    }

    // Calls f(Running{}, Constant<reducer>, j, offset).
    template <class F> GR_DEVICE void each_fold(F f) const
    {
        Folds::each_index(launch, [&](auto j) GR_INLINED {
            with_running<Map, Folds>(launch, j,
                                     [&](auto blank, auto r, auto, int offset)
                                         GR_INLINED { f(blank, r, j, offset); });
        });
    }

    GR_DEVICE void load_labels(const RowTile<N> &rows)
    {
        if (g.label_dtype == GR_I32)
            rows.template read<uint32_t, true>(g.labels, 4,
                                               [&](int i, uint32_t x) { labels[i].x = x; });
        else
            rows.template read<uint2, true>(g.labels, 8, [&](int i, uint2 x) { labels[i] = x; });
    }

    // From the labels that were last loaded. Returns the mask of the rows that are in a group.
    GR_DEVICE uint32_t find_bins(const RowTile<N> &rows)
    {
        uint32_t inside = 0;
#pragma unroll
        for (int i = 0; i < N; i++) {
            bins[i] = labels[i].x * g.spread + (lane_id() & (g.spread - 1));
            if (labels[i].x < g.n_labels && labels[i].y == 0) inside |= 1U << i;
        }
        uint32_t bad = rows.mask() & ~inside;
        if (bad && column == 0 && !has_reported) {
            const uint32_t high = g.label_dtype == GR_I32 ? 0 : ~0U; // Of -1, which drops its row.
#pragma unroll
            for (int i = 0; i < N; i++)
                if (labels[i].x == ~0U && labels[i].y == high) bad &= ~(1U << i);
            has_reported = bad;
            if (bad) report(&g.report->bad, rows.first + ((__ffs(bad) - 1) << log2_step));
        }
        return rows.mask() & inside;
    }

    GR_DEVICE void fold_rows(const Loader<Map, N> &loader, uint32_t labelled, int64_t row) const
    {
        const auto add = [&](auto targets, const auto &tile, uint32_t mask) GR_INLINED {
            if constexpr (can_fuse(decltype(targets){})) {
                deposit_fused(targets, tile, mask & labelled);
            } else {
                targets.each([&](auto j) GR_INLINED {
                    const uint32_t seen =
                        seen_by_keyed<Map, Folds>(launch, j, tile, mask & labelled);
                    with_running<Map, Folds>(
                        launch, j, [&](auto blank, auto, auto d, int) GR_INLINED {
                            using V = Value<decltype(d)::value>;
                            deposit<decltype(blank)>(j, values_of<V>(tile, seen), row);
                        });
                });
            }
        };
        loader.each_part([&](int, const auto &source)
                             GR_INLINED { Map::run(params, launch.code, source, add); });
    }

    template <class T, class J, class V>
    GR_DEVICE void deposit(J j, const Values<V, N> &v, int64_t row) const
    {
        uint64_t *const words = table(j);
        const bool least = Folds::describe(launch, j).least;
        const auto add = [&](uint32_t bin, V x, int i) GR_INLINED {
            T running = AsWords<T>::read(words + bin, n_bins);
            running.add_one(least, x, row + (i << log2_step));
            AsWords<T>::write(words + bin, n_bins, running);
        };
        if constexpr (T::is_light) {
            each_light_turn(v.mask, [&](int i) GR_INLINED { add(bins[i], v.x[i], i); });
        } else {
            // One copy of the reducer's code serves every row, so selects pick the row's registers.
#pragma unroll 1
            for (int i = 0; i < N; i++) {
                const uint32_t bit = opaque(1U << i); // Or nvcc would index local memory.
                V x = v.x[0];
                uint32_t bin = bins[0];
#pragma unroll
                for (int other = 1; other < N; other++) {
                    x = bit >> other & 1 ? v.x[other] : x;
                    bin = bit >> other & 1 ? bins[other] : bin;
                }
                each_turn(v.mask, [&](uint32_t own) GR_INLINED {
                    if (own >> i & 1) add(bin, x, i);
                });
            }
        }
    }

    // Light folds of the same values wait for their bins together.
    template <int DTYPE, int... J> static GR_DEVICE constexpr bool can_fuse(Targets<DTYPE, J...>)
    {
        return sizeof...(J) > 1 && are_light<Map, Folds, J...>();
    }

    static GR_DEVICE constexpr bool can_fuse(Target) { return false; }

    template <int DTYPE, int FIRST, int... J, class Tile>
    GR_DEVICE void deposit_fused(Targets<DTYPE, FIRST, J...>, const Tile &tile, uint32_t mask) const
    {
        each_light_turn(seen_by_keyed<Map, Folds>(launch, Index<FIRST>{}, tile, mask),
                        [&](int i) GR_INLINED { add_to_each<FIRST, J...>(bins[i], tile.x[i]); });
    }

    // Every bin is read before any is written.
    template <int J, int... OTHERS, class V> GR_DEVICE void add_to_each(uint32_t bin, V x) const
    {
        with_running<Map, Folds>(launch, Index<J>{}, [&](auto running, auto, auto, int) GR_INLINED {
            using Words = AsWords<decltype(running)>;
            running = Words::read(table(J) + bin, n_bins);
            if constexpr (sizeof...(OTHERS) > 0) add_to_each<OTHERS...>(bin, x);
            running.add_one(Folds::describe(launch, Index<J>{}).least, x, 0);
            Words::write(table(J) + bin, n_bins, running);
        });
    }

    // Calls f(i) for each row of the mask, in this lane's turn.
    template <class F> GR_DEVICE void each_light_turn(uint32_t mask, F f) const
    {
#pragma unroll
        for (int first = 0; first < N; first += TURN_ROWS)
            each_turn(mask, [&](uint32_t own) GR_INLINED {
#pragma unroll
                for (int i = first; i < first + TURN_ROWS; i++)
                    if (own >> i & 1) f(i);
            });
    }

    // Calls f(mask) when this lane has its copy to itself, and f(0) while others do.
    template <class F> GR_DEVICE void each_turn(uint32_t mask, F f) const
    {
        int first_lane = 0;
#pragma unroll 1
        do {
            f((lane_id() & -g.spread) == first_lane ? mask : 0);
            __syncwarp();
        } while ((first_lane += g.spread) < GR_WARP);
    }

    template <class T> GR_DEVICE T merge_copies(int j, unsigned label) const
    {
        const unsigned copies = g.spread >> log2_columns;
        const uint64_t *own = table(j) + label * g.spread + in_strip();
        // Each label starts at another copy, and so in another bank.
        const auto copy = [&](unsigned c) {
            return AsWords<T>::read(own + (((label + c) & (copies - 1)) << log2_columns), n_bins);
        };
        T total = copy(0);
#pragma unroll 1
        for (unsigned c = 1; c < copies; c++) total = total.then(copy(c));
        return total;
    }

    // Merges a label's states into the range's replica, or finishes them.
    GR_DEVICE void hand_in(unsigned label) const
    {
        const auto replica = replica_of(g, launch, range, label * launch.n_kept + column);
        const auto each_state = [&](auto to) GR_INLINED {
            each_fold([&](auto blank, auto r, int j, int offset) GR_INLINED {
                constexpr int R = decltype(r)::value;
                State<R> state = merge_copies<decltype(blank)>(j, label).state();
                // An earlier piece of the labels had a range of this number. Otherwise, this is
                // what finish_groups would do first.
                const bool continues = g.first_row > 0;
                if (continues || g.finishes)
                    state = Reducer<R>::merge(continues ? replica.template get<R>(offset)
                                                        : Reducer<R>::identity(),
                                              state);
                to->template set<R>(offset, state);
            });
        };
        if constexpr (Folds::is_fixed) {
            typename Folds::States states;
            each_state(&states);
            if (!g.finishes) return states.write(replica);
            KeyedResults<Folds> results(params, column);
            results.advance(label);
            results.finish(states);
        } else {
            each_state(&replica);
        }
    }

    const gr_grouping &g;
    const Params &params;
    const gr_launch &launch;
    const int log2_columns, log2_step, n_bins;
    const uint32_t range;
    const int64_t column;
    uint2 labels[N] = {};      // The low and high words of the next tile's.
    uint32_t bins[N];          // Of this tile's rows.
    bool has_reported = false; // A thread's rows rise, so its first bad label is its least.
};

} // namespace gr
