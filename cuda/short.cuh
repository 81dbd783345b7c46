// The short pattern, for outputs of a few elements each, which would leave a tile mostly empty. A
// block maps the elements of many outputs as if they were one, and folds them from shared memory.
#pragma once

#include "states.cuh"

namespace gr
{

template <class Variant> GR_DEVICE void reduce_short(const Space &space)
{
    const gr_launch &launch = space.launch;
    const gr_stage &stage = launch.stage;
    typename Variant::Tile cursor(space, blockIdx.x);
#pragma unroll 1
    for (int tile = 0; tile < static_cast<int>(launch.walk.n_tiles); tile++) {
        cursor.seek(tile, threadIdx.x);
        Variant::stage(space, cursor);
    }
    __syncthreads();

    const SharedStates states = shared_states(launch, threadIdx.x);
#pragma unroll 1
    for (int output = threadIdx.x; output < stage.n_outputs; output += blockDim.x) {
        const int64_t position = space.offset(stage.outputs, space.index_array(), output);
        Variant::fold_staged(launch, static_cast<int>(position), states);
        Variant::Folds::finish(space, states, [&](int k) {
            return space.origin(k, blockIdx.x) + space.offset(stage.outputs, k, output);
        });
    }
}

} // namespace gr
