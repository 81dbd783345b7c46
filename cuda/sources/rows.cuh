// What the keyed kernels share: a tile that runs down one column, and the programs run on it.
#pragma once

#include "gpu/abi/keyed_launch.h"
#include "map/variants.cuh"

namespace gr
{

// A keyed kernel's parameter: its own part, then one like any other kernel's.
template <class Own, class Common> struct KeyedParameter {
    Own own;
    Common common;
};

// Keeps the least position. See gr_report.
GR_DEVICE void report(uint64_t *finding, int64_t position)
{
    // Every warp may have one, and atomics on one word take turns.
    const uint64_t stored = GR_NOWHERE - position;
    if (*const_cast<volatile uint64_t *>(finding) < stored)
        atomicMax(reinterpret_cast<unsigned long long *>(finding), stored);
}

// N rows of one column, `step` apart. Neighbouring threads take neighbouring columns, or else
// neighbouring rows, and so a tile may start at any row and still be read in whole sectors.
template <int N> struct RowTile {
    const Params &params;
    int64_t column, first;
    int step;
    int n_rows; // Those that exist.

    GR_DEVICE RowTile(const Params &params, int64_t column, int64_t first, int log2_step,
                      int64_t end)
        : params(params), column(column), first(first), step(1 << log2_step)
    {
        const int left = column < params.launch.n_kept ? clamp_count(end - first, N * GR_WARP) : 0;
        n_rows = min((left + step - 1) >> log2_step, N);
    }

    GR_DEVICE uint32_t mask() const { return (1U << n_rows) - 1; }

    // Calls f(i, element) for each row of the array whose row 0 is at `origin`.
    template <class T, class F> GR_DEVICE void read(int64_t origin, int64_t stride, F f) const
    {
        constexpr int size = sizeof(T);
        int64_t at = origin + first * stride;
        if (n_rows == N && step == GR_WARP && stride == size) {
#pragma unroll
            for (int i = 0; i < N; i++) f(i, read_global<T>(at + i * GR_WARP * size));
        } else {
            const int64_t gap = step * stride;
#pragma unroll
            for (int i = 0; i < N; i++, at += gap)
                if (i < n_rows) f(i, read_global<T>(at));
        }
    }

    template <class T> GR_DEVICE void load(int k, Registers<N * sizeof(T)> &tile) const
    {
        read<T>(params.origin(k, column), params.inner_stride(k),
                [&](int i, T x) { tile.set(i, x); });
    }

    GR_DEVICE void count(int k, Registers<N * 8> &tile) const
    {
        const uint64_t stride = params.inner_stride(k);
        const uint64_t start = params.origin(k, column) + first * stride;
#pragma unroll
        for (int i = 0; i < N; i++) tile.set(i, start + i * step * stride);
    }
};

// The two kinds of program. Each has:
//
//   run(tile, sink)  calls sink(fold, mapped, mask) for each fold
//   each_fold(f)     calls f(fold)
//   with_fold(j, f)  calls f(Constant<reducer>, Constant<the dtype of its values>)

template <int BYTES> struct AnyProgram {
    static constexpr int WIDTH = BYTES;
    static constexpr bool is_fixed = false;
    const Params &params;

    template <class Tile, class Sink> GR_DEVICE void run(const Tile &tile, Sink sink) const
    {
        Interpreted<WIDTH>::run(params, tile, sink);
    }

    template <class F> GR_DEVICE void with_fold(int j, F f) const
    {
        const gr_fold fold = params.launch.folds[j];
        with_reducer(fold.reducer, [&](auto r) {
            if constexpr (r.value != GR_R_checked_sum)
                Interpreted<WIDTH>::template with_values<r.value>(fold, [&](auto d) { f(r, d); });
        });
    }

    template <class F> GR_DEVICE void each_fold(F f) const
    {
#pragma unroll 1
        for (int j = 0; j < params.launch.n_folds; j++) f(j);
    }

    GR_DEVICE int reducer(int j) const { return params.launch.folds[j].reducer; }
};

// A row of GR_NAMED_GROUPS.
template <int DTYPE, int R, bool COUNTED> struct FixedProgram {
    static constexpr int WIDTH = sizeof(Stored<DTYPE>);
    static constexpr bool is_fixed = true;
    const Params &params;

    template <class Tile, class Sink> GR_DEVICE void run(const Tile &tile, Sink sink) const
    {
        AnyTile<WIDTH> mapped = {};
        tile.template load<Stored<DTYPE>>(0, mapped.tile);
        each_fold([&](int j) { sink(j, mapped, tile.mask()); });
    }

    template <class F> GR_DEVICE void with_fold(int j, F f) const
    {
        if (j == 0)
            f(Constant<R>{}, Constant<DTYPE>{});
        else
            f(Constant<GR_R_count>{}, Constant<DTYPE>{});
    }

    template <class F> GR_DEVICE void each_fold(F f) const
    {
        f(0);
        if constexpr (COUNTED) f(1);
    }

    GR_DEVICE int reducer(int j) const { return j == 0 ? R : GR_R_count; }
};

// Writes the results of one segment or group, for one column.
template <class Folds = AnyFolds>
GR_DEVICE void finish_keyed(const Params &params, SharedStates states, int64_t key, int64_t column)
{
    Folds::finish(params, states,
                  [&](int k) { return params.origin(k, column) + key * params.inner_stride(k); });
}

} // namespace gr
