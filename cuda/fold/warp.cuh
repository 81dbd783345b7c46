// What the lanes of a warp do together. It needs blocks of whole warps.
#pragma once

#include "fold/fold.cuh"

namespace gr
{

constexpr unsigned ALL_LANES = ~0U;
constexpr int LOG2_WARP = 5;

GR_DEVICE int lane_id() { return threadIdx.x % GR_WARP; }

// Through a shuffle, which tells the compiler that it is the same for the whole warp.
GR_DEVICE int warp_in_block() { return __shfl_sync(ALL_LANES, threadIdx.x / GR_WARP, 0); }

GR_DEVICE int64_t warp_in_grid()
{
    return int64_t{blockIdx.x} * (blockDim.x / GR_WARP) + warp_in_block();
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

template <int R> GR_DEVICE State<R> state_of_lane(State<R> state, int lane)
{
    gr_state s = {};
    Reducer<R>::in(s) = state;
#pragma unroll
    for (int w = 0; w < Reducer<R>::words; w++)
        s.words[w] = __shfl_sync(ALL_LANES, s.words[w], lane);
    return Reducer<R>::in(s);
}

// Merges the states of each 2^log2_team neighbouring lanes into the first of them. They are
// states of values no wider than V.
template <int R, class V = double> GR_DEVICE State<R> merge_team(State<R> state, int log2_team)
{
#pragma unroll 1
    for (int distance = 1 << log2_team >> 1; distance > 0; distance >>= 1)
        state = merge_for<R, V>(state, state_of_lane<R>(state, lane_id() ^ distance));
    return state;
}

} // namespace gr
