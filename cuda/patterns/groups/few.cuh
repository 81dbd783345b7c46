// The groups pattern, for few. A warp walks a range of rows down one strip, with a table of bins in
// shared memory that no other warp touches, so any reducer needs one pass and no atomics. The table
// has a copy for each rank if that fits, and otherwise ranks that want the same bin take turns.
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
    static constexpr int TURN_BITS = 16;
    static constexpr uint64_t EACH_TURN = 0x0001000100010001;
    static_assert(N <= TURN_BITS && GR_WARP / GR_LEAST_SPREAD * TURN_BITS == 64);

  public:
    GR_DEVICE FewGroups(const gr_grouping &g, const Params &params, int log2_columns)
        : g(g), params(params), launch(params.launch), log2_columns(log2_columns),
          log2_step(LOG2_WARP - log2_columns), n_bins(g.n_labels * g.spread + GR_WARP),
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
        const int n_rows = static_cast<int>(gr_min(g.block_rows, g.end_row - first));
        const int rank = lane_id() >> log2_columns, tile_rows = N << log2_step;
        Loader<Map, N> next(params, column, log2_step);
        // Each round starts the loads of one tile, and then folds the one before.
#pragma unroll 1
        for (int done = -tile_rows; done < n_rows; done += tile_rows) {
            const Loader<Map, N> current = next;
            const int64_t row = first + (done + rank), end = first + n_rows;
            take_labels(row, done < 0 ? row : end);
            load_labels(row + tile_rows, end);
            next.start(row + tile_rows, end);
            if (done >= 0) fold_rows(current, row);
        }
        if (column >= launch.n_kept) return;
#pragma unroll 1
        for (unsigned label = rank; label < g.n_labels; label += 1 << log2_step) hand_in(label);
    }

  private:
    GR_DEVICE int in_strip() const { return lane_id() & ((1 << log2_columns) - 1); }

    // Fold j's bins, as [word][label][copy][column], with a spare one for each lane after each
    // word's.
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

    // Calls f(rows) with those of a tile whose labels this lane reads. Four lanes that have the
    // same rows share them out.
    template <class F> GR_DEVICE void with_label_rows(int64_t row, int64_t end, F f) const
    {
        if (log2_columns < 2)
            f(RowTile<N>{params, 0, row, log2_step, end});
        else
            f(RowTile<4>{params, 0, row + (4 * own_word() << log2_step), log2_step, end});
    }

    GR_DEVICE int own_word() const { return lane_id() & (N / 4 - 1); }

    GR_DEVICE void load_labels(int64_t row, int64_t end)
    {
        with_label_rows(row, end, [&](const auto &rows) GR_INLINED {
            if (g.label_dtype == GR_I32)
                rows.template read<uint32_t, true>(g.labels, 4,
                                                   [&](int i, uint32_t x) { labels[i].x = x; });
            else
                rows.template read<uint2, true>(g.labels, 8,
                                                [&](int i, uint2 x) { labels[i] = x; });
        });
    }

    // Sets `bytes` and `turns` from the labels that were last loaded.
    GR_DEVICE void take_labels(int64_t row, int64_t end)
    {
        uint32_t inside = 0;
        with_label_rows(row, end, [&](const auto &rows) GR_INLINED { inside = pack_labels(rows); });
        if (log2_columns >= 2) {
            const uint32_t own = bytes[0];
            inside <<= 4 * own_word();
            inside |= __shfl_xor_sync(ALL_LANES, inside, 1);
            inside |= __shfl_xor_sync(ALL_LANES, inside, 2);
#pragma unroll
            for (int w = 0; w < N / 4; w++)
                bytes[w] = __shfl_sync(ALL_LANES, own, (lane_id() & -4) + w);
        }
        turns = inside;
        if (g.spread < GR_WARP) find_turns();
    }

    // Returns the mask of the rows that are in a group.
    template <int COUNT> GR_DEVICE uint32_t pack_labels(const RowTile<COUNT> &rows)
    {
        static_assert(GR_MOST_FEW_GROUPS == 0x80, "a label fits in 7 bits");
        uint32_t inside = 0;
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            if (labels[i].x < g.n_labels && labels[i].y == 0) inside |= 1U << i;
#pragma unroll
        for (int w = 0; w < COUNT / 4; w++) {
            const uint2 *four = labels + 4 * w;
            bytes[w] = __byte_perm(__byte_perm(four[0].x, four[1].x, 0x40),
                                   __byte_perm(four[2].x, four[3].x, 0x40), 0x5410) &
                       0x7F7F7F7F;
        }
        uint32_t bad = rows.mask() & ~inside;
        if (bad && column < 4) {
            const uint32_t high = g.label_dtype == GR_I32 ? 0 : ~0U; // Of -1, which drops its row.
#pragma unroll
            for (int i = 0; i < COUNT; i++)
                if (labels[i].x == ~0U && labels[i].y == high) bad &= ~(1U << i);
            if (bad) report(&g.report->bad, rows.first + ((__ffs(bad) - 1) << log2_step));
        }
        return rows.mask() & inside;
    }

    // Of row i, from its word of `bytes`.
    GR_DEVICE uint32_t bin_of(uint32_t word, int i) const
    {
        return __byte_perm(word, 0, 0x4440 + (i & 3)) * g.spread + (lane_id() & (g.spread - 1));
    }

    // It takes the rows that are not due, which costs far less than a branch around each.
    GR_DEVICE uint32_t spare_bin() const { return n_bins - GR_WARP + lane_id(); }

    // A row waits a turn for each lower lane that has the same bin for its row of that number.
    GR_DEVICE void find_turns()
    {
#pragma unroll 1
        for (int lanes = g.spread; lanes < GR_WARP; lanes += g.spread) {
            uint32_t same = 0;
#pragma unroll
            for (int w = 0; w < N / 4; w++) {
                const uint32_t changes = bytes[w] ^ __shfl_up_sync(ALL_LANES, bytes[w], lanes);
                // The product gathers the top bit of each byte.
                same |= (~(changes + 0x7F7F7F7F) & 0x80808080) * 0x00204081 >> 28 << 4 * w;
            }
            const uint64_t waiting = lane_id() < lanes ? 0 : turns & same * EACH_TURN;
            turns = (turns ^ waiting) | waiting << TURN_BITS;
        }
    }

    GR_DEVICE void fold_rows(const Loader<Map, N> &loader, int64_t row) const
    {
        const auto add = [&](auto targets, const auto &tile, uint32_t mask) GR_INLINED {
            if constexpr (can_fuse(decltype(targets){})) {
                deposit_fused(targets, tile, mask);
            } else {
                targets.each([&](auto j) GR_INLINED {
                    const uint32_t seen = seen_by_keyed<Map, Folds>(launch, j, tile, mask);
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
            each_light_turn(v.mask, [&](int i, uint32_t bin) GR_INLINED { add(bin, v.x[i], i); });
        } else {
            // One copy of the reducer's code serves every row, so selects pick the row's registers.
#pragma unroll 1
            for (int i = 0; i < N; i++) {
                const uint32_t bit = opaque(1U << i); // Or nvcc would index local memory.
                V x = v.x[0];
                uint32_t word = bytes[0];
#pragma unroll
                for (int other = 1; other < N; other++) {
                    x = bit >> other & 1 ? v.x[other] : x;
                    if (other % 4 == 0) word = bit >> other ? bytes[other / 4] : word;
                }
                each_turn(bit, [&](uint32_t due) GR_INLINED {
                    const bool is_due = due & v.mask & bit;
                    add(is_due ? bin_of(word, i) : spare_bin(), is_due ? x : V{}, i);
                    __syncwarp();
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
                        [&](int i, uint32_t bin)
                            GR_INLINED { add_to_each<FIRST, J...>(bin, tile.x[i]); });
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

    // Calls f(i, bin) for every row.
    template <class F> GR_DEVICE void each_light_turn(uint32_t mask, F f) const
    {
#pragma unroll
        for (int first = 0; first < N; first += TURN_ROWS)
            each_turn(first_bits(TURN_ROWS) << first, [&](uint32_t due) GR_INLINED {
#pragma unroll
                for (int i = first; i < first + TURN_ROWS; i++) {
                    f(i, (due & mask) >> i & 1 ? bin_of(bytes[i / 4], i) : spare_bin());
                    __syncwarp();
                }
            });
    }

    // Calls f(the rows that are due) for each turn, until none of `rows` is left in any lane.
    template <class F> GR_DEVICE void each_turn(uint32_t rows, F f) const
    {
        uint64_t left = turns;
#pragma unroll 1
        do {
            f(static_cast<uint32_t>(left));
            left >>= TURN_BITS;
        } while (g.spread < GR_WARP && __any_sync(ALL_LANES, (left & rows * EACH_TURN) != 0));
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
    uint2 labels[N] = {};  // The low and high words of the next tile's.
    uint32_t bytes[N / 4]; // This tile's.
    uint64_t turns;        // For each turn, a mask of the rows that are due then.
};

} // namespace gr
