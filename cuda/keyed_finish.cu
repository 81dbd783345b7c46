// The last steps of the segments and groups patterns, which need no program's code.
#include "bins.cuh"
#include "lines.cuh"
#include "segments.cuh"

// The range in which the segment that is open at the start of `range` began.
static GR_DEVICE int64_t opening_range(const gr_segment_walk &walk, int64_t range, int64_t passed)
{
    int64_t low = 0;
    for (int64_t high = range - 1, probe = high; low < high; probe = (low + high + 1) / 2) {
        if (gr::boundaries_before(walk, probe) < passed)
            low = probe;
        else
            high = probe - 1;
    }
    return low;
}

// A block finishes the first segment that one range closes, from the loose ends of all the ranges
// that it passed through, always in the same order.
static GR_DEVICE void join_segments(const gr_segment_walk &walk, const gr::Space &space)
{
    const gr_launch &launch = space.launch;
    const int64_t range = blockIdx.x / static_cast<uint32_t>(walk.strips.count) + 1;
    const int64_t passed = gr::boundaries_before(walk, range);
    if (gr::boundaries_before(walk, range + 1) == passed) return;
    const gr::Seat seat(launch);
    const int64_t strip = blockIdx.x - (range - 1) * walk.strips.count;
    const int64_t column = (strip << walk.strips.log2_columns) + seat.output;
    const bool exists = column < launch.n_kept;
    const int64_t first = opening_range(walk, range, passed);
    // Most segments began in the range before, and need no help from the other ranks.
    const int ranks = first == range - 1 ? 1 : launch.ranks;
    if (seat.rank >= ranks) return;
    gr::AnyFolds::each(launch, [&](auto r, int, int offset) {
        constexpr int R = r.value;
        gr::State<R> state = gr::Reducer<R>::identity();
        if (exists && seat.rank == 0)
            state = gr::loose_end(launch, range - 1, true, column).get<R>(offset);
#pragma unroll 4
        for (int64_t earlier = exists ? first + seat.rank : range; earlier < range;
             earlier += ranks)
            state = gr::Reducer<R>::merge(
                state, gr::loose_end(launch, earlier, false, column).get<R>(offset));
        seat.states(launch).set<R>(offset, state);
    });
    if (ranks > 1) gr::merge_ranks<gr::AnyFolds>(launch);
    if (exists && seat.rank == 0) gr::finish_keyed(space, seat.states(launch), passed - 1, column);
}

// A thread turns one bin into results.
static GR_DEVICE void finish_groups(const gr_grouping &g, const gr::Space &space)
{
    const gr_launch &launch = space.launch;
    const int64_t n_bins = g.n_labels * launch.n_kept;
    const int64_t bin = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
    if (bin >= n_bins) return;
    const gr::SharedStates states = gr::shared_states(launch, threadIdx.x);
    gr::AnyFolds::each(launch, [&](auto r, int j, int offset) {
        constexpr int R = r.value;
        gr::State<R> state = gr::Reducer<R>::identity();
        if constexpr (gr::is_locked<R>) {
#pragma unroll 1
            for (int replica = 0; replica < g.n_replicas; replica++) {
                const gr::Cell cell = gr::cell_of(g, launch, j, replica, bin);
                state = gr::Reducer<R>::merge(state, cell.state<R>(cell.words[0]));
            }
        } else {
            state = gr::state_of<R>({g.table + g.places[j] * n_bins + bin, n_bins});
        }
        states.set<R>(offset, state);
    });
    const int64_t label = bin / launch.n_kept;
    gr::finish_keyed(space, states, g.first_label + label, bin - label * launch.n_kept);
}

#define GR_KERNEL(name, Own, length, Common)                                                       \
    using name##_##length##_parameter = gr::KeyedParameter<Own, Common>;                           \
    extern "C" __global__ void __launch_bounds__(GR_BLOCK_THREADS)                                 \
        name##_##length(const __grid_constant__ name##_##length##_parameter p)                     \
    {                                                                                              \
        name(p.own, gr::Space(p.common));                                                          \
    }

GR_KERNEL(join_segments, gr_segment_walk, short, gr_short_parameter)
GR_KERNEL(join_segments, gr_segment_walk, long, gr_parameter)
GR_KERNEL(finish_groups, gr_grouping, short, gr_short_parameter)
GR_KERNEL(finish_groups, gr_grouping, long, gr_parameter)
