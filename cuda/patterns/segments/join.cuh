// The last step of the segments pattern: the segments that passed from one range into another.
#pragma once

#include "fold/merge.cuh"
#include "patterns/segments/range.cuh"

namespace gr
{

// The range in which the segment that is open at the start of `range` began.
GR_DEVICE int64_t opening_range(const gr_segment_walk &walk, int64_t range, int64_t passed)
{
    int64_t low = 0;
    for (int64_t high = range - 1, probe = high; low < high; probe = (low + high + 1) / 2) {
        if (boundaries_before(walk, probe) < passed)
            low = probe;
        else
            high = probe - 1;
    }
    return low;
}

// Leaves in `states` the merge of every `step`th loose end from range `first` up to `range`, and
// with `leads`, of that range's own first piece.
template <class Folds>
GR_DEVICE void merge_loose_ends(const gr_launch &launch, SharedStates states, int64_t column,
                                int64_t first, int64_t range, int step, bool leads)
{
    Folds::each(launch, [&](auto r, int, int offset) {
        constexpr int R = r.value;
        State<R> state = Reducer<R>::identity();
        if (leads) state = loose_end(launch, range - 1, true, column).get<R>(offset);
#pragma unroll 4
        for (int64_t earlier = first; earlier < range; earlier += step)
            state =
                Reducer<R>::merge(state, loose_end(launch, earlier, false, column).get<R>(offset));
        states.set<R>(offset, state);
    });
}

// Finishes the first segment that each range closes, from the loose ends of all the ranges that it
// passed through, always in the same order. Each rank of a block takes one range. They then work
// together on each segment that passed through too many for one.
template <class Folds>
GR_DEVICE void join_segments(const gr_segment_walk &walk, const Params &params)
{
    constexpr int MOST_ALONE = 16;
    const gr_launch &launch = params.launch;
    const Seat seat(launch);
    const uint32_t batch = blockIdx.x / static_cast<uint32_t>(walk.strips.count);
    const int64_t first_range = int64_t{batch} * launch.ranks + 1;
    const int64_t column =
        ((blockIdx.x - batch * walk.strips.count) << walk.strips.log2_columns) + seat.output;
    const bool exists = column < launch.n_kept;

    const int64_t own = first_range + seat.rank;
    const int64_t passed = boundaries_before(walk, own);
    const bool closes = boundaries_before(walk, own + 1) > passed;
    const int own_span = closes ? static_cast<int>(own - opening_range(walk, own, passed)) : 0;
    int *spans = shared_at<int>(0);
    if (seat.output == 0) spans[seat.rank] = own_span;
    const int turns = __syncthreads_or(own_span > MOST_ALONE) ? launch.ranks : 0;

// In turn -1 each rank finishes its own segment, unless that is long. In each later turn, all
// of them finish that rank's, if it is.
#pragma unroll 1
    for (int turn = -1; turn < turns; turn++) {
        const bool is_alone = turn < 0;
        const int span = is_alone ? own_span : spans[turn];
        if (is_alone ? span == 0 || span > MOST_ALONE : span <= MOST_ALONE) continue;
        const int64_t range = is_alone ? own : first_range + turn;
        const bool leads = exists && (is_alone || seat.rank == 0);
        const int64_t first = exists ? range - span + (is_alone ? 0 : seat.rank) : range;
        merge_loose_ends<Folds>(launch, seat.states(launch), column, first, range,
                                is_alone ? 1 : launch.ranks, leads);
        if (!is_alone) merge_ranks<Folds>(launch);
        if (leads)
            finish_keyed<Folds>(params, seat.states(launch), boundaries_before(walk, range) - 1,
                                column);
    }
}

} // namespace gr
