// The columns pattern, for a map of one operand and a fixed list of folds: a thread loads a few
// neighbouring outputs at once and keeps states for each. Narrow elements need this, or a warp
// would fetch 32 bytes at a time.
//
// A block covers `ranks` rows of `block_outputs` columns. Either those columns come in whole
// vectors, or they are entire rows with no gaps between them, and then a vector may span rows. The
// last vector of a row of bytes may run past its end, and the outputs there are dropped.
#pragma once

#include "fold/fixed_folds.cuh"
#include "fold/merge.cuh"
#include "fold/stage.cuh"

namespace gr
{

// Four bytes from any address. It reads up to three before them and four after.
GR_DEVICE uint32_t read_straddling(int64_t address)
{
    const int64_t aligned = address & ~int64_t{3};
    return __funnelshift_r(read_global<uint32_t>(aligned), read_global<uint32_t>(aligned + 4),
                           static_cast<uint32_t>(address) * 8);
}

template <class Map, class Folds> GR_DEVICE void reduce_columns(const Params &params)
{
    using T = typename Map::Loaded;
    constexpr int C = GR_THREAD_COLUMNS;
    constexpr int N = GR_TILE_BYTES / (C * sizeof(T));
    using Vector = Bits<C * sizeof(T)>;

    const gr_launch &launch = params.launch;
    const BlockShare share(launch);
    // The block's states are numbered as [rank][output], and this thread has the next C.
    const unsigned own = threadIdx.x * C;
    const auto rank_of = [&](int c) -> int { return (own + c) / launch.block_outputs; };
    const int64_t output = share.first_output + (own - rank_of(0) * launch.block_outputs);
    const int64_t stride = params.inner_stride(0);
    const int64_t gap = launch.ranks * stride;
    const int64_t start = params.origin(0, output) + rank_of(0) * stride;

    // Step s is rows s * ranks and on. In the first `steps`, all of this thread's rows exist.
    const int last_ranks = static_cast<int>(launch.length - launch.walk.n_rows * launch.ranks);
    const int64_t steps = launch.walk.n_rows + (rank_of(C - 1) < last_ranks);

    // Bytes that straddle words are cut from two. Those of the first and the last steps could lie
    // outside the array, so these steps are left out here.
    const bool straddles = sizeof(T) == 1 && launch.walk.straddles;
    const int64_t begin = straddles ? 1 : 0;
    const int64_t end = straddles ? launch.walk.n_rows - 1 : steps;

    const auto empty = Folds::start(params, {});
    typename Folds::States states[] = {empty, empty, empty, empty};
    static_assert(sizeof states == C * sizeof empty);
#pragma unroll 1
    for (int64_t step = begin + int64_t{share.split} * N; step < end && output < launch.n_kept;
         step += int64_t{launch.splits} * N) {
        const int count = clamp_count(end - step, N);
        // A short tile repeats its last row: predicates would keep the loads from overlapping.
        const int64_t first = start + step * gap;
        const auto row = [&](uint32_t i) { return first + min(i, count - 1U) * gap; };
        Registers<GR_TILE_BYTES> raw;
        if (straddles) {
#pragma unroll
            for (int i = 0; i < N; i++) raw.set(i, read_straddling(row(i)));
        } else {
#pragma unroll
            for (int i = 0; i < N; i++) raw.set(i, read_global<Vector>(row(i)));
        }
#pragma unroll
        for (int c = 0; c < C; c++) {
            // Were `c` captured by reference, nvcc would not unroll this loop.
            const auto read = [&raw, c](int i) { return raw.template get<T>(i * C + c); };
            fold_tile<Map, USUALLY_WHOLE>(params, launch.folds, states[c],
                                          fetched<N>(first_bits(count), read),
                                          Run{step * launch.ranks + rank_of(c), launch.ranks});
        }
    }
#pragma unroll
    for (int c = 0; c < C; c++) {
        // The first split takes, an element at a time, the steps that were left out and the part
        // of a vector with which the array may end.
        const int64_t own_steps = launch.walk.n_rows + (rank_of(c) < last_ranks);
        const bool exists = share.first_output + (own + c) % launch.block_outputs < launch.n_kept;
#pragma unroll 1
        for (int64_t step = straddles ? 0 : end; step < own_steps && exists && share.split == 0;
             step = gr_max(step + 1, end)) {
            const T x = read_global<T>(start + step * gap + c * sizeof(T));
            fold_tile<Map, OFTEN_PARTIAL>(params, launch.folds, states[c],
                                          fetched<1>(1, [&](int) { return x; }),
                                          Run{step * launch.ranks + rank_of(c), 0, true});
        }
        states[c].write(shared_states(launch, own + c));
    }
    merge_and_finish<Folds>(params, share);
}

} // namespace gr
