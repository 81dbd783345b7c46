// The groups pattern, for many. A block walks some rows of one strip, and adds each value to its
// label's bin atomically: in a table of the block's own if that fits, else in the global table,
// where the others end up too.
// Reducers that atomics cannot serve go through fold/locked_bins.cuh.
#pragma once

#include "fold/bins.cuh"
#include "fold/locked_bins.cuh"
#include "sources/rows.cuh"

namespace gr
{

template <class Map, class Folds> class Grouper
{
    static constexpr int N = Map::N;
    using Tile = RowTile<N>;
    // See GR_LOCKING_WIDTH.
    static constexpr bool has_locks = N == GR_TILE_BYTES / GR_LOCKING_WIDTH;

  public:
    GR_DEVICE Grouper(const gr_grouping &g, const Params &params, int log2_columns)
        : g(g), params(params), launch(params.launch), log2_columns(log2_columns),
          split(blockIdx.x / static_cast<uint32_t>(g.strips.count)),
          first_column((blockIdx.x - split * g.strips.count) << log2_columns),
          column(first_column + (threadIdx.x & ((1 << log2_columns) - 1)))
    {
    }

    GR_DEVICE void run()
    {
        const unsigned own_words = g.n_words * g.n_labels * g.spread + g.n_locked_words * g.n_slots;
#pragma unroll 1
        for (unsigned i = threadIdx.x; i < own_words; i += blockDim.x) own_table()[i] = 0;
        __syncthreads();

        // A warp's tile is unbroken, so that sorted labels are the same throughout it.
        const int log2_step = log2_columns < 5 ? 5 - log2_columns : 0;
        const int rank = threadIdx.x >> log2_columns;
        const int in_warp = rank & ((1 << log2_step) - 1);
        const int stride = (blockDim.x >> log2_columns) * N;
        const int64_t start = g.first_row + split * g.block_rows;
        const int64_t end = gr_min(start + g.block_rows, g.end_row);
#pragma unroll 1
        for (int64_t row = start; row < end; row += stride) {
            const Tile tile(params, column, row + (rank - in_warp) * N + in_warp, log2_step, end);
            const uint32_t labelled =
                g.label_dtype == GR_I32 ? read_labels<int32_t>(tile) : read_labels<int64_t>(tile);
            const auto add = [&](auto targets, const auto &mapped, uint32_t mask) {
                // Each fold finds its own NaNs: sharing that work here makes the kernel spill.
                targets.each([&](auto j) GR_INLINED {
                    const uint32_t seen =
                        seen_by_keyed<Map, Folds>(launch, j, mapped, mask & labelled);
                    add_terms(j, mapped, seen, tile);
                    add_states(j, mapped, seen, tile);
                });
            };
            Map::run(params, launch.code, tile, add);
        }
        __syncthreads();
        Folds::each_index(launch, [&](auto j) GR_INLINED {
            if (g.spread) flush_terms(j);
            with_cache(j, [](auto, auto, const auto &cache) { cache.flush(); });
        });
    }

  private:
    GR_DEVICE uint64_t *own_table() const { return shared_at<uint64_t>(g.bins_at_bytes); }
    GR_DEVICE int64_t word_stride() const { return g.n_labels * launch.n_kept; }

    // Returns the mask of the rows whose groups are in the table.
    template <class T> GR_DEVICE uint32_t read_labels(const Tile &tile)
    {
        using Unsigned = std::make_unsigned_t<T>;
        Registers<N * sizeof(T)> raw = {};
        tile.template read<T>(g.labels, sizeof(T), [&](int i, T x) { raw.set(i, x); });
        uint32_t inside = 0;
#pragma unroll
        for (int i = 0; i < N; i++) {
            const Unsigned label =
                raw.template get<Unsigned>(i) - static_cast<Unsigned>(g.first_label);
            labels[i] = static_cast<uint32_t>(label);
            if (label < g.n_labels) inside |= 1U << i;
        }
#pragma unroll 1
        for (uint32_t others = tile.mask() & ~inside; others; others &= others - 1) {
            const int64_t row = tile.first + (__ffs(others) - 1) * tile.step;
            const int64_t label = read_global<T>(g.labels + row * sizeof(T));
            if ((label < -1 || label >= g.size) && column == 0 && !has_reported) {
                report(&g.report->bad, row);
                has_reported = true;
            }
        }
        return inside;
    }

    template <class J> GR_DEVICE gr_bin_form form_of(J j) const
    {
        const gr_fold fold = Folds::describe(launch, j);
        return gr_bin_form_of(fold.reducer, fold.dtype);
    }

    // Calls f(Constant<op>) for a term of fold j. A fixed fold has code only for the ops of its
    // form.
    template <class J, class F> static GR_DEVICE void with_op(J, int op, F f)
    {
        if constexpr (Folds::is_fixed) {
            using Item = typename Folds::template Item<J::value>;
            constexpr gr_bin_form form = gr_bin_form_of(Item::reducer, Item::dtype);
            if constexpr (form.first_op != form.other_op)
                if (op == form.first_op) return f(Constant<form.first_op>{});
            f(Constant<form.other_op>{});
        } else {
            with_bin_op(op, f);
        }
    }

    // Calls f(term, op, gr_long_terms) for the terms of fold j that belong to this pass.
    template <class J, class F> GR_DEVICE void each_term(J j, F f) const
    {
        const gr_bin_form form = form_of(j);
        const int end = g.pass == 0 ? form.n_first_pass : form.n_terms;
        if (Folds::is_fixed && form.n_terms == 1) { // The term is then a constant.
            if (g.pass == 0) f(0, form.first_op, gr_long_terms(form));
        } else {
#pragma unroll 1
            for (int w = g.pass == 0 ? 0 : form.n_first_pass; w < end; w++)
                f(w, gr_bin_op_of(form, w), gr_long_terms(form));
        }
    }

    // Calls f(Constant<reducer>, Constant<dtype>, cache) if fold j takes locked bins in this pass.
    template <class J, class F> GR_DEVICE void with_cache(J j, F f) const
    {
        if (g.n_locked_words == 0 || g.pass > 0 || form_of(j).n_terms > 0) return;
        with_keyed_fold<Map, Folds>(launch, j, [&](auto r, auto d, int) {
            if constexpr (Folds::is_fixed ? gr_bin_form_of(r.value, d.value).n_terms == 0
                                          : has_locks && may_be_locked<r.value>())
                f(r, d, BinCache<r.value>(g, launch, j, split, first_column));
        });
    }

    template <class J, class Mapped>
    GR_DEVICE void add_states(J j, const Mapped &mapped, uint32_t mask, const Tile &tile) const
    {
        with_cache(j, [&](auto r, auto d, const auto &cache) {
            constexpr int R = r.value, DTYPE = d.value;
            using V = Value<DTYPE>;
            const gr_fold f = {R, DTYPE, launch.folds[j].least, false};
            // One copy of the cache's code serves every row, so selects pick the row's registers.
#pragma unroll 1
            for (int row = 0; row < N; row++) {
                V x = mapped.template get<V>(0);
                uint32_t label = labels[0];
#pragma unroll
                for (int i = 1; i < N; i++) {
                    x = i == row ? mapped.template get<V>(i) : x;
                    label = i == row ? labels[i] : label;
                }
                cache.add(mask >> row & 1, label,
                          Reducer<R>::lift(f, to_value(x), tile.first + row * tile.step));
            }
        });
    }

    template <class J, class Mapped>
    GR_DEVICE void add_terms(J j, const Mapped &mapped, uint32_t mask, const Tile &tile)
    {
        each_term(j, [&](int w, int op, int to_error) {
            uint64_t terms[N] = {};
            uint32_t live = mask;
            with_keyed_fold<Map, Folds>(launch, j, [&](auto r, auto d, int) {
                constexpr int R = r.value;
                if constexpr (most_terms<R>() > 0) {
                    // Such terms may read the bin, which a masked row lacks, and are often zero.
                    constexpr bool is_sparse = most_terms<R>() > 1;
                    const gr_fold f = {R, decltype(d)::value, launch.folds[j].least, false};
                    const uint64_t *bins = g.table + g.places[j] * word_stride() + column;
#pragma unroll
                    for (int i = 0; i < N; i++) {
                        if (is_sparse && !(mask >> i & 1)) continue;
                        terms[i] = term_of<R>(f, to_value(mapped.template get<Value<d.value>>(i)),
                                              tile.first + i * tile.step, w,
                                              Bin{bins + labels[i] * launch.n_kept, word_stride()});
                        if (is_sparse && terms[i] == 0) live &= ~(1U << i);
                    }
                }
            });
            with_op(j, op,
                    [&](auto o) { deposit<o.value>(g.places[j] + w, to_error, terms, live); });
        });
    }

    // `to_error` counts words of a bin.
    template <int OP>
    GR_DEVICE void deposit(int word, int to_error, const uint64_t (&terms)[N], uint32_t live)
    {
        const uint32_t own_stride = g.n_labels * g.spread;
        uint64_t *own = own_table() + word * own_stride + (threadIdx.x & (g.spread - 1));
        uint64_t *global = g.table + word * word_stride() + column;
        const auto to_own = [&](uint32_t label, uint64_t term) {
            combine_atomically<OP>(own + label * g.spread, to_error * own_stride, term);
        };
        const auto to_global = [&](uint32_t label, uint64_t term) {
            combine_atomically<OP>(global + label * launch.n_kept, to_error * word_stride(), term);
        };
        if (g.spread < GR_WARP) // Else no two lanes of a warp share a word.
            live = deposit_hot<OP>(labels, terms, live, log2_columns, g.hot_votes, hot,
                                   [&](uint32_t label, uint64_t term) {
                                       if (g.spread)
                                           to_own(label, term);
                                       else
                                           to_global(label, term);
                                   });
        if (g.spread) {
#pragma unroll
            for (int i = 0; i < N; i++)
                if (live >> i & 1) to_own(labels[i], terms[i]);
        } else {
#pragma unroll
            for (int i = 0; i < N; i++)
                if (live >> i & 1) to_global(labels[i], terms[i]);
        }
    }

    // Adds the block's table to the global one.
    template <class J> GR_DEVICE void flush_terms(J j) const
    {
        each_term(j, [&](int w, int op, int to_error) {
            with_op(j, op, [&](auto o) {
#pragma unroll 1
                for (unsigned label = threadIdx.x >> log2_columns; label < g.n_labels;
                     label += blockDim.x >> log2_columns)
                    flush_term<o.value>(g.places[j] + w, to_error, label);
            });
        });
    }

    template <int OP> GR_DEVICE void flush_term(int word, int to_error, unsigned label) const
    {
        const unsigned copies = g.spread >> log2_columns;
        const uint64_t *bins = own_table() + (word * g.n_labels + label) * g.spread +
                               static_cast<int>(column - first_column);
        uint64_t total[2] = {}; // A term, with its error beside it.
                                // Each label starts at another copy, and so in another bank.
#pragma unroll 1
        for (unsigned copy = label; copy < label + copies; copy++) {
            const uint64_t *own = bins + ((copy & (copies - 1)) << log2_columns);
            combine_into<OP>(total, 1, *own);
            if constexpr (OP == GR_BIN_ADD_LONG)
                total[1] = combine<OP>(total[1], own[to_error * g.n_labels * g.spread]);
        }
        uint64_t *global = g.table + word * word_stride() + label * launch.n_kept + column;
        if (total[0] != 0) combine_atomically<OP>(global, to_error * word_stride(), total[0]);
        if (total[1] != 0) add_atomically(global + to_error * word_stride(), real_of(total[1]));
    }

    const gr_grouping &g;
    const Params &params;
    const gr_launch &launch;
    const int log2_columns;
    const uint32_t split;
    const int64_t first_column, column;
    uint32_t labels[N]; // Of the tile's rows, less the table's first.
    uint32_t hot = 0;
    bool has_reported = false; // A thread's rows rise, so its first bad label is its least.
};

} // namespace gr
