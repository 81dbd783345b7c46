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

// Leaves in `states` the merge of every `step`th loose end from range `first` up to `range`, and
// with `leads`, of that range's own first piece.
static GR_DEVICE void merge_loose_ends(const gr_launch &launch, gr::SharedStates states,
                                       int64_t column, int64_t first, int64_t range, int step,
                                       bool leads)
{
    gr::AnyFolds::each(launch, [&](auto r, int, int offset) {
        constexpr int R = r.value;
        gr::State<R> state = gr::Reducer<R>::identity();
        if (leads) state = gr::loose_end(launch, range - 1, true, column).get<R>(offset);
#pragma unroll 4
        for (int64_t earlier = first; earlier < range; earlier += step)
            state = gr::Reducer<R>::merge(
                state, gr::loose_end(launch, earlier, false, column).get<R>(offset));
        states.set<R>(offset, state);
    });
}

// Finishes the first segment that each range closes, from the loose ends of all the ranges that it
// passed through, always in the same order. Each rank of a block takes one range. They then work
// together on each segment that passed through too many for one.
static GR_DEVICE void join_segments(const gr_segment_walk &walk, const gr::Space &space)
{
    constexpr int MOST_ALONE = 16;
    const gr_launch &launch = space.launch;
    const gr::Seat seat(launch);
    const uint32_t batch = blockIdx.x / static_cast<uint32_t>(walk.strips.count);
    const int64_t first_range = int64_t{batch} * launch.ranks + 1;
    const int64_t column =
        ((blockIdx.x - batch * walk.strips.count) << walk.strips.log2_columns) + seat.output;
    const bool exists = column < launch.n_kept;

    const int64_t own = first_range + seat.rank;
    const int64_t passed = gr::boundaries_before(walk, own);
    const bool closes = gr::boundaries_before(walk, own + 1) > passed;
    const int own_span = closes ? static_cast<int>(own - opening_range(walk, own, passed)) : 0;
    int *spans = gr::shared_at<int>(0);
    if (seat.output == 0) spans[seat.rank] = own_span;
    const int turns = __syncthreads_or(own_span > MOST_ALONE) ? launch.ranks : 0;

#pragma unroll 1
    for (int turn = -1; turn < turns; turn++) {
        const bool is_alone = turn < 0;
        const int span = is_alone ? own_span : spans[turn];
        if (is_alone ? span == 0 || span > MOST_ALONE : span <= MOST_ALONE) continue;
        const int64_t range = is_alone ? own : first_range + turn;
        const bool leads = exists && (is_alone || seat.rank == 0);
        const int64_t first = exists ? range - span + (is_alone ? 0 : seat.rank) : range;
        merge_loose_ends(launch, seat.states(launch), column, first, range,
                         is_alone ? 1 : launch.ranks, leads);
        if (!is_alone) gr::merge_ranks<gr::AnyFolds>(launch);
        if (leads)
            gr::finish_keyed(space, seat.states(launch), gr::boundaries_before(walk, range) - 1,
                             column);
    }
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
