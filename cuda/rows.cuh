// What the keyed kernels share: a tile that runs down one column, and the programs run on it.
#pragma once

#include "gpu/keyed_launch.h"
#include "variants.cuh"

namespace gr
{

constexpr unsigned ALL_LANES = ~0U;

GR_DEVICE int lane_id() { return threadIdx.x % GR_WARP; }

// A keyed kernel's parameter: its own part, then one like any other kernel's.
template <class Own, class Common> struct KeyedParameter {
    Own own;
    Common common;
};

// Keeps the least position. See gr_report.
GR_DEVICE void report(uint64_t *finding, int64_t position)
{
    atomicMax(reinterpret_cast<unsigned long long *>(finding), GR_NOWHERE - position);
}

// N rows of one column, `step` apart. Neighbouring threads take neighbouring columns, or else
// neighbouring rows, and so a tile may start at any row and still be read in whole sectors.
template <int N> struct RowTile {
    const Space &space;
    int64_t column, first;
    int step;
    int n_rows; // Those that exist.
    int ahead;  // If not 0, the warp's tile is dense, and so is one this many rows on.

    GR_DEVICE RowTile(const Space &space, int64_t column, int64_t first, int log2_step, int64_t end,
                      int ahead)
        : space(space), column(column), first(first), step(1 << log2_step),
          n_rows(column < space.launch.n_kept
                     ? clamp_count((end - first + step - 1) >> log2_step, N)
                     : 0),
          ahead(step == GR_WARP && first + ahead + N * GR_WARP < end ? ahead : 0)
    {
    }

    GR_DEVICE uint32_t mask() const { return (1U << n_rows) - 1; }

    // Calls f(i, element) for each row of the array whose row 0 is at `origin`.
    template <class T, class F> GR_DEVICE void read(int64_t origin, int64_t stride, F f) const
    {
        constexpr int size = sizeof(T);
        const int64_t start = origin + first * stride;
        const int64_t gap = step * stride;
        if (n_rows == N && gap == GR_WARP * size) {
#pragma unroll
            for (int i = 0; i < N; i++) f(i, read_global<T>(start + i * GR_WARP * size));
            // A warp loads nothing while it folds. This keeps the memory busy meanwhile.
            if (ahead) prefetch(start + (ahead + lane_id() * (N - 1)) * size);
        } else {
#pragma unroll
            for (int i = 0; i < N; i++)
                if (i < n_rows) f(i, read_global<T>(start + i * gap));
        }
    }

    template <class T> GR_DEVICE void load(int k, Registers<N * sizeof(T)> &tile) const
    {
        read<T>(space.origin(k, column), space.inner_stride(k),
                [&](int i, T x) { tile.set(i, x); });
    }

    GR_DEVICE void count(int k, Registers<N * 8> &tile) const
    {
        const uint64_t stride = space.inner_stride(k);
        const uint64_t start = space.origin(k, column) + first * stride;
#pragma unroll
        for (int i = 0; i < N; i++) tile.set(i, start + i * step * stride);
    }
};

// The two kinds of program. Each has:
//
//   LANE, Folds           as the interpreter and states.cuh take them
//   run(tile, sink)       calls sink(fold, lanes, mask) for each fold
//   with_fold(j, f)       calls f(Constant<reducer>, Constant<the dtype of its values>)
//   plane(j), has_mask()  where fold j's values are staged, and whether any fold is masked

template <int BYTES> struct AnyProgram {
    static constexpr int LANE = BYTES;
    static constexpr bool is_fixed = false;
    using Folds = AnyFolds;
    const Space &space;

    template <class Tile, class Sink> GR_DEVICE void run(const Tile &tile, Sink sink) const
    {
        interpret<LANE>(
            space.launch.code, space.words, tile,
            [&](int j, int, const Lanes<LANE> &lanes, uint32_t mask) { sink(j, lanes, mask); });
    }

    template <class F> GR_DEVICE void with_fold(int j, F f) const
    {
        const gr_fold fold = space.launch.folds[j];
        with_reducer(fold.reducer, [&](auto r) {
            if constexpr (r.value != GR_R_checked_sum)
                Interpreted<LANE>::template with_values<r.value>(fold, [&](auto d) { f(r, d); });
        });
    }

    template <class F> GR_DEVICE void each_fold(F f) const
    {
#pragma unroll 1
        for (int j = 0; j < space.launch.n_folds; j++) f(j);
    }

    GR_DEVICE int reducer(int j) const { return space.launch.folds[j].reducer; }
    GR_DEVICE int state_offset(int j) const { return space.launch.state_offsets[j]; }
    GR_DEVICE int plane(int j) const { return space.launch.stage.planes[j]; }
    GR_DEVICE bool has_mask() const { return space.launch.stage.mask_plane_bytes != 0; }
};

// A row of GR_KEYED_NAMED.
template <int DTYPE, int R, bool COUNTED> struct FixedProgram {
    static constexpr int LANE = sizeof(Stored<DTYPE>);
    static constexpr bool is_fixed = true;
    using Folds = FixedFolds<R, DTYPE, COUNTED>;
    const Space &space;

    template <class Tile, class Sink> GR_DEVICE void run(const Tile &tile, Sink sink) const
    {
        Lanes<LANE> lanes = {};
        tile.template load<Stored<DTYPE>>(0, lanes.tile);
        each_fold([&](int j) { sink(j, lanes, tile.mask()); });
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
    GR_DEVICE int state_offset(int j) const { return j * Folds::count_offset; }
    GR_DEVICE int plane(int) const { return 0; }
    GR_DEVICE bool has_mask() const { return false; }
};

// Writes the results of one segment or group, for one column.
template <class Folds>
GR_DEVICE void finish_keyed(const Space &space, SharedStates states, int64_t key, int64_t column)
{
    Folds::finish(space, states,
                  [&](int k) { return space.origin(k, column) + key * space.inner_stride(k); });
}

// The sum of `x` over the lanes up to and including this one.
template <class T> GR_DEVICE T running_total(T x)
{
#pragma unroll
    for (int distance = 1; distance < GR_WARP; distance *= 2) {
        const T earlier = __shfl_up_sync(ALL_LANES, x, distance);
        if (lane_id() >= distance) x += earlier;
    }
    return x;
}

} // namespace gr
