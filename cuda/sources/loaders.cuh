// The two ways in which a keyed kernel's thread comes by N rows of its column. Each has:
//
//   start(first, end)   makes ready the rows from `first` on, a fixed step apart, short of `end`
//   each_part(f)        calls f(i, source) for each Map::N of them, of which the first is number i
//
// A map that is fixed at compile time says here what it loads, and whether it has a mask:
//
//   OPERANDS, has_mask
//   each_operand(f)     calls f(k, T{}) for each operand but counters, whose elements are a T
#pragma once

#include "sources/rows.cuh"

namespace gr
{

template <class Map, class = void> constexpr bool is_fixed_map = false;
template <class Map>
constexpr bool is_fixed_map<Map, std::enable_if_t<(Map::OPERANDS >= 0)>> = true;

// Loads each operand when the map asks for it, by when the dense ones should be in the L2 cache.
template <class Map, int N> class LateLoader
{
  public:
    GR_DEVICE LateLoader(const Params &params, int64_t column, int log2_step)
        : params(params), column(column), log2_step(log2_step)
    {
    }

    GR_DEVICE void start(int64_t from, int64_t to)
    {
        first = from;
        end = to;
        if (log2_step < LOG2_WARP || lane_id() > 0) return;
        const int n_rows = clamp_count(end - first, N * GR_WARP);
#pragma unroll 1
        for (uint32_t left = params.launch.code.prefetched; left; left &= left - 1) {
            const int k = __ffs(left) - 1, size = static_cast<int>(params.inner_stride(k));
            prefetch(params.origin(k, column) + first * size, n_rows * size);
        }
    }

    template <class F> GR_DEVICE void each_part(F f) const
    {
#pragma unroll 1
        for (int i = 0; i < N; i += Map::N) f(i, part(i));
    }

  protected:
    template <int LENGTH = Map::N> GR_DEVICE RowTile<LENGTH> part(int i) const
    {
        return {params, column, first + (i << log2_step), log2_step, end};
    }

    const Params &params;
    const int64_t column;
    const int log2_step;
    int64_t first = 0, end = 0;
};

// Loads every operand into registers at the start, and leaves the elements untouched until the map
// runs: whatever the thread does meanwhile overlaps the wait for memory.
template <class Map, int N> class EarlyLoader : LateLoader<Map, N>
{
    using Late = LateLoader<Map, N>;
    static constexpr int OPERANDS = Map::OPERANDS > 0 ? Map::OPERANDS : 1;

    // The compiler keeps only the words that an element fills.
    using Element = Registers<16>;

    struct Part : RowTile<Map::N> {
        const EarlyLoader &loader;
        int from;

        template <class T> GR_DEVICE void load(int k, Registers<Map::N * sizeof(T)> &tile) const
        {
#pragma unroll
            for (int i = 0; i < Map::N; i++)
                tile.set(i, loader.elements[k][from + i].template get<T>(0));
        }
    };

  public:
    GR_DEVICE EarlyLoader(const Params &params, int64_t column, int log2_step)
        : Late(params, column, log2_step)
    {
        is_dense = log2_step == LOG2_WARP && column < params.launch.n_kept;
        Map::each_operand([&](int k, auto stored) GR_INLINED {
            origins[k] = params.origin(k, column);
            is_dense &= params.inner_stride(k) == sizeof stored;
        });
    }

    GR_DEVICE void start(int64_t from, int64_t to)
    {
        this->first = from;
        this->end = to;
        if (is_dense && from + (N - 1) * GR_WARP < to) {
            Map::each_operand([&](int k, auto stored) GR_INLINED {
                constexpr int size = sizeof stored;
#pragma unroll
                for (int i = 0; i < N; i++)
                    load(k, i, stored, origins[k] + (from + i * GR_WARP) * size);
            });
            return;
        }
        const int n_rows = Late::template part<N>(0).n_rows;
        Map::each_operand([&](int k, auto stored) GR_INLINED {
            const int64_t stride = this->params.inner_stride(k), gap = stride << this->log2_step;
            int64_t at = origins[k] + from * stride;
            if (n_rows == N) {
#pragma unroll
                for (int i = 0; i < N; i++, at = opaque(at + gap)) load(k, i, stored, at);
            } else {
#pragma unroll
                for (int i = 0; i < N; i++, at += gap)
                    if (i < n_rows) load(k, i, stored, at);
            }
        });
    }

    template <class F> GR_DEVICE void each_part(F f) const
    {
#pragma unroll
        for (int i = 0; i < N; i += Map::N) f(i, Part{Late::part(i), *this, i});
    }

  private:
    template <class T> GR_DEVICE void load(int k, int i, T, int64_t at)
    {
        elements[k][i] = {};
        elements[k][i].set(0, read_global<T>(at));
    }

    bool is_dense; // A warp's rows are neighbours in every operand.
    int64_t origins[OPERANDS];
    Element elements[OPERANDS][N] = {}; // Rows that do not exist keep what was there.
};

} // namespace gr
