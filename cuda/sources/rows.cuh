// What the keyed kernels share: their source, which runs down one column, and their way out.
#pragma once

#include "fold/folds.cuh"
#include "fold/warp.cuh"
#include "gpu/abi/keyed_launch.h"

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
template <int LENGTH> struct RowTile {
    static constexpr int N = LENGTH;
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

// Folds::with_fold, less the code for reducers that no keyed reduction takes.
template <class Map, class Folds, class F>
GR_DEVICE void with_keyed_fold(const gr_launch &launch, int j, F f)
{
    Folds::template with_fold<Map, GR_IS_EXACT>(launch, j, f);
}

// Writes the results of one segment or group, for one column.
template <class Folds = AnyFolds>
GR_DEVICE void finish_keyed(const Params &params, SharedStates states, int64_t key, int64_t column)
{
    Folds::finish(params, states,
                  [&](int k) { return params.origin(k, column) + key * params.inner_stride(k); });
}

} // namespace gr
