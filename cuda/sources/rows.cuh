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

    GR_DEVICE uint32_t mask() const { return first_bits(n_rows); }

    // Calls f(i, element) for each row of the array whose row 0 is at `origin`.
    // IS_USUALLY_WHOLE spends code on sparing strided rows their predicates.
    template <class T, bool IS_USUALLY_WHOLE = false, class F>
    GR_DEVICE void read(int64_t origin, int64_t stride, F f) const
    {
        constexpr int size = sizeof(T);
        int64_t at = origin + first * stride;
        if (n_rows == N && step == GR_WARP && stride == size) {
#pragma unroll
            for (int i = 0; i < N; i++) f(i, read_global<T>(at + i * GR_WARP * size));
        } else if (IS_USUALLY_WHOLE && n_rows == N) {
#pragma unroll
            for (int i = 0; i < N; i++, at = opaque(at + step * stride)) f(i, read_global<T>(at));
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
template <class Map, class Folds, class J, class F>
GR_DEVICE void with_keyed_fold(const gr_launch &launch, J j, F f)
{
    Folds::template with_fold<Map, GR_IS_EXACT>(launch, j, f);
}

// Calls f(V{}) with the type of fold j's values, if it skips NaNs.
template <class Map, class Folds, class J, class F>
GR_DEVICE void if_skips_nan(const gr_launch &launch, J j, F f)
{
    const gr_fold fold = Folds::describe(launch, j);
    if (!fold.skips_nan) return;
    const auto call = [&](auto d) GR_INLINED { f(Value<decltype(d)::value>{}); };
    if constexpr (Folds::is_fixed)
        with_keyed_fold<Map, Folds>(launch, j, [&](auto, auto d, int) GR_INLINED { call(d); });
    else
        Map::template with_folded<GR_INEXACT>(fold, call);
}

// The mask of the values that fold j sees.
template <class Map, class Folds, class J, class Tile>
GR_DEVICE uint32_t seen_by_keyed(const gr_launch &launch, J j, const Tile &tile, uint32_t mask)
{
    if_skips_nan<Map, Folds>(launch, j, [&](auto value) GR_INLINED {
        auto v = values_of<decltype(value)>(tile, mask);
        v.drop_nans();
        mask = v.mask;
    });
    return mask;
}

// Writes the results of one segment or group, for one column.
template <class Folds = AnyFolds>
GR_DEVICE void finish_keyed(const Params &params, SharedStates states, int64_t key, int64_t column)
{
    Folds::finish(params, states,
                  [&](int k) { return params.origin(k, column) + key * params.inner_stride(k); });
}

// Where the results of one column of a segment or a group go.
template <class Folds, bool = Folds::is_fixed> struct KeyedResults {
    const Params &params;
    int64_t column, part = 0;

    GR_DEVICE void advance(int64_t parts) { part += parts; }
    GR_DEVICE void finish(SharedStates states) const
    {
        finish_keyed<Folds>(params, states, part, column);
    }
};

template <class Folds> struct KeyedResults<Folds, true> {
    static constexpr int COUNT = Folds::Results::COUNT;
    const Params &params;
    int64_t addresses[COUNT], strides[COUNT];

    GR_DEVICE KeyedResults(const Params &params, int64_t column) : params(params)
    {
#pragma unroll
        for (int r = 0; r < COUNT; r++) {
            addresses[r] = params.origin(params.launch.first_output + r, column);
            strides[r] = params.inner_stride(params.launch.first_output + r);
        }
    }

    GR_DEVICE void advance(int64_t parts)
    {
#pragma unroll
        for (int r = 0; r < COUNT; r++) addresses[r] += parts * strides[r];
    }

    GR_DEVICE void finish(const typename Folds::States &states) const
    {
        states.finish(params.launch.folds, &params.result(0), params.launch.length,
                      [&](int r) { return addresses[r]; });
    }
};

} // namespace gr
