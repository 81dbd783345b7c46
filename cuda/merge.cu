// Joins the states that the blocks of a split output left behind, always in the same order. A
// second launch does this, not the last block to finish, so blocks never wait on or signal each
// other.
#include "lines.cuh"

static GR_DEVICE void merge_partials(const gr::Space &space)
{
    const gr_launch &launch = space.launch;
    const gr::BlockShare share(launch);
    const gr::Seat seat(launch);
    const int64_t output = share.first_output + seat.output;
    const uint32_t splits = output < launch.n_kept ? launch.splits : 0;
    gr::AnyFolds::each(launch, [&](auto r, int, int offset) {
        constexpr int R = r.value;
        gr::State<R> state = gr::Reducer<R>::identity();
#pragma unroll 4
        for (uint32_t split = seat.rank; split < splits; split += launch.ranks)
            state = gr::Reducer<R>::merge(state,
                                          gr::partial_states(launch, split, output).get<R>(offset));
        seat.states(launch).set<R>(offset, state);
    });
    gr::settle<gr::AnyFolds>(space, share, true);
}

extern "C" __global__ void __launch_bounds__(GR_BLOCK_THREADS)
    merge_short(const __grid_constant__ gr_short_parameter p)
{
    merge_partials(gr::Space(p));
}

extern "C" __global__ void __launch_bounds__(GR_BLOCK_THREADS)
    merge_long(const __grid_constant__ gr_parameter p)
{
    merge_partials(gr::Space(p));
}
