// The columns pattern, for named variants: a thread loads a few neighbouring outputs at once and
// keeps a state for each. Narrow elements need this, or a warp would fetch 32 bytes at a time.
//
// A block covers `ranks` rows of `block_outputs` columns. Either those columns come in whole
// vectors, or they are entire rows with no gaps between them, and then a vector may span rows.
#pragma once

#include "stage.cuh"
#include "states.cuh"

namespace gr
{

template <class Variant> GR_DEVICE void reduce_columns(const Space &space)
{
    using T = typename Variant::T;
    using V = typename Variant::V;
    constexpr int C = GR_THREAD_COLUMNS;
    constexpr int N = GR_TILE_BYTES / (C * sizeof(T));
    using Vector = Bits<C * sizeof(T)>;

    const gr_launch &launch = space.launch;
    const BlockShare share(launch);
    const gr_fold f = launch.folds[0];
    const unsigned slot = threadIdx.x * C;
    const auto rank_of = [&](int c) -> int { return (slot + c) / launch.block_outputs; };
    const int64_t output = share.first_output + (slot - rank_of(0) * launch.block_outputs);
    const int64_t stride = space.inner_stride(0);
    const int64_t gap = launch.ranks * stride;
    const int64_t start = space.origin(0, output) + rank_of(0) * stride;

    // Step s is rows s * ranks and on. In the first `steps`, all of this thread's rows exist.
    const int last_ranks = static_cast<int>(launch.length - launch.walk.n_rows * launch.ranks);
    const int64_t steps = launch.walk.n_rows + (rank_of(C - 1) < last_ranks);

    typename Variant::States states[C];
#pragma unroll 1
    for (int64_t step = int64_t{share.split} * N; step < steps && output < launch.n_kept;
         step += int64_t{launch.splits} * N) {
        const int count = clamp_count(steps - step, N);
        Registers<GR_TILE_BYTES> raw = {};
#pragma unroll
        for (int i = 0; i < N; i++)
            if (i < count) raw.set(i, read_global<Vector>(start + (step + i) * gap));
#pragma unroll
        for (int c = 0; c < C; c++) {
            const auto v = Variant::template map_tile<N>(
                first_bits(count), [&](int i) { return raw.template get<T>(i * C + c); });
            states[c].add(f, v, Run{step * launch.ranks + rank_of(c), launch.ranks});
        }
    }
#pragma unroll
    for (int c = 0; c < C; c++) {
        // The array may end in the middle of a vector.
        if (share.split == 0 && steps == launch.walk.n_rows && rank_of(c) < last_ranks) {
            const T last = read_global<T>(start + steps * gap + c * sizeof(T));
            states[c].add(f, Values<V, 1>{{Variant::map(last)}, 1},
                          Run{steps * launch.ranks + rank_of(c), 0});
        }
        states[c].publish(shared_states(launch, slot + c));
    }
    settle<typename Variant::Folds>(space, share);
}

} // namespace gr
