// The lines pattern: each thread folds tiles of one output. It serves whole arrays, long rows,
// columns and any other strides; they differ only in how threads are dealt out.
#pragma once

#include "fold/states.cuh"

namespace gr
{

// A thread's place in its block.
struct Seat {
    int output, rank;

    GR_DEVICE explicit Seat(const gr_launch &launch)
    {
        const unsigned inner = launch.ranks_are_inner ? launch.ranks : launch.block_outputs;
        const int slow = threadIdx.x / inner;
        const int fast = threadIdx.x - slow * inner;
        output = launch.ranks_are_inner ? slow : fast;
        rank = launch.ranks_are_inner ? fast : slow;
    }

    GR_DEVICE SharedStates states(const gr_launch &launch) const
    {
        return shared_states(launch, rank * launch.state_pitch + output);
    }
};

template <class Variant> GR_DEVICE void reduce_lines(const Params &params)
{
    const gr_launch &launch = params.launch;
    const BlockShare share(launch);
    const Seat seat(launch);
    // Spare threads repeat the last output. With no branch around the loop, the compiler can keep
    // all that is the same for every thread out of their registers.
    const int64_t output = gr_min(share.first_output + seat.output, launch.n_kept - 1);
    typename Variant::Accumulator accumulator(params, seat.states(launch));
    typename Variant::Tile cursor(params, output);
    cursor.each_tile(share.split, seat.rank, [&]() GR_INLINED { accumulator.add(cursor); });
    accumulator.publish();
    settle<typename Variant::Folds>(params, share);
}

} // namespace gr
