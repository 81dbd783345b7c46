// The groups pattern. A block walks some rows of one strip, and adds each value to its label's bin:
// in a table of the thread's own if groups are few, else atomically in one of the block's own if
// that fits, else atomically in the global table, where the others end up too.
#pragma once

#include "fold/bins.cuh"
#include "sources/rows.cuh"

namespace gr
{

template <class Program> class Grouper
{
    static constexpr int WIDTH = Program::WIDTH;
    static constexpr int N = AnyTile<WIDTH>::N;
    using Tile = RowTile<N>;

  public:
    GR_DEVICE Grouper(const gr_grouping &g, const Params &params)
        : g(g), params(params), launch(params.launch), program{params},
          log2_columns(g.strips.log2_columns),
          split(blockIdx.x / static_cast<uint32_t>(g.strips.count)),
          first_column((blockIdx.x - split * g.strips.count) << log2_columns),
          column(first_column + (threadIdx.x & ((1 << log2_columns) - 1)))
    {
    }

    GR_DEVICE void run()
    {
#pragma unroll 1
        for (unsigned i = threadIdx.x; i < g.n_words * g.n_labels * g.spread; i += blockDim.x)
            own_table()[i] = 0;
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
            program.run(tile, [&](int j, const AnyTile<WIDTH> &mapped, uint32_t mask) {
                mask = Interpreted<WIDTH>::seen_by(launch.folds[j], mapped, mask & labelled);
                add(j, mapped, mask, tile);
            });
        }
        __syncthreads();
        if (g.spread) program.each_fold([&](int j) { flush(j); });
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

    // Calls f(word, op) for the words of fold j that belong to this pass.
    template <class F> GR_DEVICE void each_word(int j, F f) const
    {
        const gr_bin_form form = gr_bin_form_of(program.reducer(j));
        const int end = g.pass == 0 ? form.n_first_pass : form.n_words;
        if constexpr (Program::is_fixed) {
            f(0, form.first_op);
        } else {
#pragma unroll 1
            for (int w = g.pass == 0 ? 0 : form.n_first_pass; w < end; w++)
                f(w, gr_bin_op_of(form, w));
        }
    }

    GR_DEVICE void add(int j, const AnyTile<WIDTH> &mapped, uint32_t mask, const Tile &tile)
    {
        if constexpr (WIDTH == 16) add_under_locks(j, mapped, mask, tile);
        each_word(j, [&](int w, int op) {
            uint64_t terms[N] = {};
            uint32_t live = mask;
            program.with_fold(j, [&](auto r, auto d) {
                constexpr int R = r.value;
                constexpr bool is_wide = R == GR_R_arg_extreme || R == GR_R_moments ||
                                         R == GR_R_log_sum || R == GR_R_norm;
                const gr_fold f = {R, decltype(d)::value, launch.folds[j].least, false};
                const uint64_t *bins = g.table + g.places[j] * word_stride() + column;
#pragma unroll
                for (int i = 0; i < N && !is_locked<R>; i++) {
                    if (is_wide && !(mask >> i & 1)) continue;
                    terms[i] = term_of<R>(f, to_value(mapped.template get<Value<d.value>>(i)),
                                          tile.first + i * tile.step, w,
                                          Bin{bins + labels[i] * launch.n_kept, word_stride()});
                    if (is_wide && terms[i] == 0) live &= ~(1U << i);
                }
            });
            with_bin_op(op, [&](auto o) { deposit<o.value>(g.places[j] + w, terms, live); });
        });
    }

    GR_DEVICE void add_under_locks(int j, const AnyTile<WIDTH> &mapped, uint32_t mask,
                                   const Tile &tile) const
    {
        const int replica = (blockIdx.x * blockDim.x + threadIdx.x >> log2_columns) % g.n_replicas;
        program.with_fold(j, [&](auto r, auto d) {
            constexpr int R = r.value;
            if constexpr (is_locked<R>) {
#pragma unroll
                for (int i = 0; i < N; i++) {
                    if (g.pass > 0 || !(mask >> i & 1)) continue;
                    const gr_value x = to_value(mapped.template get<Value<d.value>>(i));
                    cell_of(g, launch, j, replica, labels[i] * launch.n_kept + column)
                        .template merge<R>(
                            Reducer<R>::lift(launch.folds[j], x, tile.first + i * tile.step));
                }
            }
        });
    }

    template <int OP> GR_DEVICE void deposit(int word, const uint64_t (&terms)[N], uint32_t live)
    {
        uint64_t *own = own_table() + word * g.n_labels * g.spread + (threadIdx.x & (g.spread - 1));
        uint64_t *global = g.table + word * word_stride() + column;
        if (g.spread == blockDim.x) {
#pragma unroll
            for (int i = 0; i < N; i++) {
                uint64_t &bin = own[labels[i] * g.spread];
                if (live >> i & 1) bin = combine<OP>(bin, terms[i]);
            }
            return;
        }
        if (g.spread < GR_WARP) // Else no two lanes of a warp share a word.
            live = deposit_hot<OP>(terms, live, [&](uint32_t label, uint64_t term) {
                if (g.spread)
                    combine_atomically<OP>(own + label * g.spread, term);
                else
                    combine_atomically<OP>(global + label * launch.n_kept, term);
            });
        if (g.spread) {
#pragma unroll
            for (int i = 0; i < N; i++)
                if (live >> i & 1) combine_atomically<OP>(own + labels[i] * g.spread, terms[i]);
        } else {
#pragma unroll
            for (int i = 0; i < N; i++)
                if (live >> i & 1)
                    combine_atomically<OP>(global + labels[i] * launch.n_kept, terms[i]);
        }
    }

    // Atomics on one word take turns. So a label that many of a warp's rows share, because labels
    // are sorted or one is common, is combined in registers first. The warp tries the label that
    // was hot in its last tile, then others until one fails. Returns the rows that are left.
    template <int OP, class Deposit>
    GR_DEVICE uint32_t deposit_hot(const uint64_t (&terms)[N], uint32_t live, Deposit deposit)
    {
        uint32_t candidate = hot;
#pragma unroll 1
        for (bool is_first = true, keeps_hot = false;; is_first = false) {
            uint32_t alike = 0;
#pragma unroll
            for (int i = 0; i < N; i++) alike |= labels[i] == candidate ? 1U << i : 0;
            alike &= live;
            const uint32_t votes = __ballot_sync(ALL_LANES, __popc(alike) > log2_columns / 2);
            if (__popc(votes) >= g.hot_votes) {
                uint64_t total = 0;
#pragma unroll
                for (int i = 0; i < N; i++)
                    if (alike >> i & 1) total = combine<OP>(total, terms[i]);
#pragma unroll 1
                for (int distance = GR_WARP / 2; distance >> log2_columns; distance /= 2)
                    total = combine<OP>(total, __shfl_xor_sync(ALL_LANES, total, distance));
                if (lane_id() >> log2_columns == 0 && total != 0) deposit(candidate, total);
                live &= ~alike;
                if (!keeps_hot) hot = candidate;
                keeps_hot = true;
            } else if (!is_first) {
                return live;
            }
            const uint32_t busy = __ballot_sync(ALL_LANES, live);
            if (!busy) return 0;
#pragma unroll
            for (int i = 0; i < N; i++) candidate = live >> i & 1 ? labels[i] : candidate;
            candidate = __shfl_sync(ALL_LANES, candidate, __ffs(busy) - 1);
        }
    }

    // Adds the block's table to the global one.
    GR_DEVICE void flush(int j) const
    {
        const unsigned copies = g.spread >> log2_columns;
        each_word(j, [&](int w, int op) {
            const int word = g.places[j] + w;
            with_bin_op(op, [&](auto o) {
#pragma unroll 1
                for (unsigned label = threadIdx.x >> log2_columns; label < g.n_labels;
                     label += blockDim.x >> log2_columns) {
                    const uint64_t *bins = own_table() + (word * g.n_labels + label) * g.spread +
                                           static_cast<int>(column - first_column);
                    uint64_t total = 0;
                    // Each label starts at another copy, and so in another bank.
#pragma unroll 1
                    for (unsigned copy = label; copy < label + copies; copy++)
                        total =
                            combine<o.value>(total, bins[(copy & (copies - 1)) << log2_columns]);
                    if (total == 0) continue;
                    combine_atomically<o.value>(
                        g.table + word * word_stride() + label * launch.n_kept + column, total);
                }
            });
        });
    }

    const gr_grouping &g;
    const Params &params;
    const gr_launch &launch;
    const Program program;
    const int log2_columns;
    const uint32_t split;
    const int64_t first_column, column;
    uint32_t labels[N]; // Of the tile's rows, less the table's first.
    uint32_t hot = 0;
    bool has_reported = false; // A thread's rows rise, so its first bad label is its least.
};

} // namespace gr
