// The histogram pattern. It walks as the lines pattern does, but each element is added to a cell of
// the block's table.
#pragma once

#include "patterns/histogram/rulers.cuh"
#include "patterns/histogram/table.cuh"
#include "sources/cursor.cuh"
#include "sources/rows.cuh"

namespace gr
{

// What a kernel knows of its job at compile time: a set of kinds of cell that it serves, and
// perhaps whether the table is a cache and the kind of each ruler.
template <unsigned SET> struct AnyCounting {
    static constexpr unsigned CELL_KINDS = SET;
    static GR_DEVICE bool is_cache(const gr_counting &c) { return c.table.is_cache; }
    static GR_DEVICE int n_rulers(const gr_counting &c) { return c.histogram.n_rulers; }
    static GR_DEVICE int kind(const gr_counting &c, int j) { return c.histogram.rulers[j].kind; }
};

template <int CELL_KIND, bool IS_CACHE, int... KINDS> struct KnownCounting {
    static constexpr unsigned CELL_KINDS = 1U << CELL_KIND;
    static GR_DEVICE bool is_cache(const gr_counting &) { return IS_CACHE; }
    static GR_DEVICE int n_rulers(const gr_counting &) { return sizeof...(KINDS); }

    static GR_DEVICE int kind(const gr_counting &, int j)
    {
        int kind = 0, i = 0;
        ((kind = i++ == j ? KINDS : kind), ...);
        return kind;
    }
};

constexpr unsigned ALL_CELL_KINDS = (2U << GR_LONG_SUMS) - 1;

template <class Map, class Known, int WALKS = GR_MANY_ROWS | GR_JOINED_ROWS> class Histogram
{
    static constexpr int N = Map::N;
    static constexpr bool MAY_WEIGH = Known::CELL_KINDS != 1U << GR_COUNTS;
    using Source = Cursor<Map::W, Map::Q, WALKS>;

  public:
    GR_DEVICE Histogram(const gr_counting &c, const Params &params)
        : c(c), params(params), launch(params.launch)
    {
    }

    GR_DEVICE void run()
    {
#pragma unroll 1
        for (int j = 0; j < Known::n_rulers(c); j++)
            with_ruler(j, launch.folds[j].dtype, [](const auto &ruler) { ruler.stage(); });
        with_table([](const auto &table) GR_INLINED { table.clear(); });
        __syncthreads();

        // Spare threads repeat the last output, and count nothing.
        const int64_t output = gr_min(share.first_output + seat.output, launch.n_kept - 1);
        const uint32_t counted = output == share.first_output + seat.output ? first_bits(N) : 0;
        Source cursor(params, output);
        int64_t tile = share.split;
#pragma unroll 1
        for (;;) {
#pragma unroll 1
            for (int left = c.table.window; left > 0 && tile < launch.walk.n_tiles; left--) {
                cursor.seek(tile, seat.rank);
                add_tile(cursor, output, counted);
                tile += launch.splits;
            }
            __syncthreads();
            with_table([&](const auto &table) GR_INLINED { table.flush(share.first_output); });
            if (tile >= launch.walk.n_tiles) return;
            __syncthreads();
            with_table([](const auto &table) GR_INLINED { table.clear(); });
            __syncthreads();
        }
    }

  private:
    template <int CELL_KIND = GR_COUNTS, class F> GR_DEVICE void with_table(F f) const
    {
        if constexpr (Known::CELL_KINDS >> CELL_KIND & 1)
            if (Known::CELL_KINDS >> CELL_KIND == 1 || c.histogram.cell_kind == CELL_KIND)
                return f(BlockTable<CELL_KIND>(c, params, Known::is_cache(c)));
        if constexpr (Known::CELL_KINDS >> CELL_KIND > 1) with_table<CELL_KIND + 1>(f);
    }

    template <class F> GR_DEVICE void with_ruler(int j, int dtype, F f) const
    {
        with_word<Map::WIDTH>(dtype, [&](auto word) GR_INLINED {
            f(Ruler<decltype(word)>{c.histogram.rulers[j], c.staged[j], Known::kind(c, j), dtype});
        });
    }

    template <class Tile>
    GR_DEVICE void advance(int j, int dtype, const Tile &tile, uint32_t (&cells)[N]) const
    {
        uint32_t bins[N];
        with_ruler(j, dtype, [&](const auto &ruler) GR_INLINED { ruler.find(tile, bins); });
        const gr_ruler &ruler = c.histogram.rulers[j];
        if (Known::n_rulers(c) == 1) {
#pragma unroll
            for (int i = 0; i < N; i++) cells[i] = min(bins[i], ruler.n_bins);
            return;
        }
#pragma unroll
        for (int i = 0; i < N; i++)
            cells[i] =
                gr_next_cell(cells[i], bins[i], ruler.n_bins, ruler.stride, c.histogram.n_cells);
    }

    GR_DEVICE void add_tile(const Source &cursor, int64_t output, uint32_t counted)
    {
        uint32_t cells[N] = {};
        [[maybe_unused]] uint64_t weights[MAY_WEIGH ? N : 1] = {};
        const auto take = [&](auto targets, const auto &tile, uint32_t mask) GR_INLINED {
            counted &= mask;
            targets.each([&](int j) GR_INLINED {
                if constexpr (MAY_WEIGH) {
                    if (j == Known::n_rulers(c)) {
#pragma unroll
                        for (int i = 0; i < N; i++) weights[i] = tile.template get<uint64_t>(i);
                        return;
                    }
                }
                advance(j, targets.dtype, tile, cells);
            });
        };
        Map::run(params, launch.code, cursor, take);
        if (counted != first_bits(N)) {
#pragma unroll
            for (int i = 0; i < N; i++)
                if (!(counted >> i & 1)) cells[i] = c.histogram.n_cells;
        }
        with_table([&](const auto &table) GR_INLINED {
            if constexpr (std::is_same_v<std::decay_t<decltype(table)>, BlockTable<GR_COUNTS>>)
                table.count(table.place_of(seat, output), cells);
            else
                table.weigh(table.place_of(seat, output), cells, weights, hot);
        });
    }

    const gr_counting &c;
    const Params &params;
    const gr_launch &launch;
    const BlockShare share{launch};
    const Seat seat{launch};
    uint32_t hot = 0;
};

} // namespace gr
