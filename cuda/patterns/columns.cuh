// The columns pattern, for named variants: a thread loads a few neighbouring outputs at once and
// keeps a state for each. Narrow elements need this, or a warp would fetch 32 bytes at a time.
//
// A block covers `ranks` rows of `block_outputs` columns. Either those columns come in whole
// vectors, or they are entire rows with no gaps between them, and then a vector may span rows. The
// last vector of a row of bytes may run past its end, and the outputs there are dropped.
#pragma once

#include "fold/stage.cuh"
#include "fold/states.cuh"

namespace gr
{

// Four bytes from any address. It reads up to three before them and four after.
GR_DEVICE uint32_t read_straddling(int64_t address)
{
    const int64_t aligned = address & ~int64_t{3};
    return __funnelshift_r(read_global<uint32_t>(aligned), read_global<uint32_t>(aligned + 4),
                           static_cast<uint32_t>(address) * 8);
}

template <class Variant> GR_DEVICE void reduce_columns(const Params &params)
{
    using T = typename Variant::T;
    using V = typename Variant::V;
    constexpr int C = GR_THREAD_COLUMNS;
    constexpr int N = GR_TILE_BYTES / (C * sizeof(T));
    using Vector = Bits<C * sizeof(T)>;

    const gr_launch &launch = params.launch;
    const BlockShare share(launch);
    const gr_fold f = launch.folds[0];
    const unsigned slot = threadIdx.x * C;
    const auto rank_of = [&](int c) -> int { return (slot + c) / launch.block_outputs; };
    const int64_t output = share.first_output + (slot - rank_of(0) * launch.block_outputs);
    const int64_t stride = params.inner_stride(0);
    const int64_t gap = launch.ranks * stride;
    const int64_t start = params.origin(0, output) + rank_of(0) * stride;

    // Step s is rows s * ranks and on. In the first `steps`, all of this thread's rows exist.
    const int last_ranks = static_cast<int>(launch.length - launch.walk.n_rows * launch.ranks);
    const int64_t steps = launch.walk.n_rows + (rank_of(C - 1) < last_ranks);

    // Bytes that straddle words are cut from two. Those of the first and the last steps could lie
    // outside the array, so these steps are left out here.
    const bool straddles = sizeof(T) == 1 && launch.walk.straddles;
    const int64_t begin = straddles, end = straddles ? launch.walk.n_rows - 1 : steps;

    typename Variant::States states[C];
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
            const auto v = Variant::template map_tile<N>(
                first_bits(count), [&](int i) { return raw.template get<T>(i * C + c); });
            states[c].add(f, v, Run{step * launch.ranks + rank_of(c), launch.ranks});
        }
    }
#pragma unroll
    for (int c = 0; c < C; c++) {
        // What was left out, and the part of a vector with which the array may end.
        const int64_t own_steps = launch.walk.n_rows + (rank_of(c) < last_ranks);
        const bool exists = share.first_output + (slot + c) % launch.block_outputs < launch.n_kept;
#pragma unroll 1
        for (int64_t step = straddles ? 0 : end; step < own_steps && exists && share.split == 0;
             step = gr_max(step + 1, end)) {
            const T x = read_global<T>(start + step * gap + c * sizeof(T));
            states[c].add_masked(f, Values<V, 1>{{Variant::map(x)}, 1},
                                 Run{step * launch.ranks + rank_of(c), 0, true});
        }
        states[c].write(shared_states(launch, slot + c));
    }
    settle<typename Variant::Folds>(params, share);
}

} // namespace gr
