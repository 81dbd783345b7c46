// The lines pattern: each thread folds tiles of one output. It serves whole arrays, long rows,
// columns and any other strides; they differ only in how threads are dealt out.
#pragma once

#include "fold/folds.cuh"
#include "fold/merge.cuh"
#include "sources/cursor.cuh"

namespace gr
{

// The source is a Cursor over the map's tile.
template <class Source, class Map, class Folds, Fill FILL>
GR_DEVICE void reduce_lines(const Params &params)
{
    const gr_launch &launch = params.launch;
    const BlockShare share(launch);
    const Seat seat(launch);
    // Spare threads repeat the last output. With no branch around the loop, the compiler can keep
    // all that is the same for every thread out of their registers.
    const int64_t output = gr_min(share.first_output + seat.output, launch.n_kept - 1);
    auto states = Folds::start(params, seat.states(launch));
    Source cursor(params, output);
    cursor.each_tile(share.split, seat.rank, [&]() GR_INLINED {
        fold_tile<Map, FILL>(params, launch.folds, states, cursor, cursor);
    });
    states.write(seat.states(launch));
    merge_and_finish<Folds>(params, share);
}

} // namespace gr
