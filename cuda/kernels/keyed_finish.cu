// The last steps of the segments and groups patterns, which need no program's code.
#include "fold/bins.cuh"
#include "fold/locked_bins.cuh"
#include "patterns/groups/few.cuh"
#include "patterns/segments/join.cuh"

// The state of fold j in a bin of the tables that atomics and locks have filled.
template <int R>
static GR_DEVICE gr::State<R> state_of_many(const gr_grouping &g, const gr_launch &launch, int j,
                                            int64_t bin)
{
    const int64_t n_bins = g.n_labels * launch.n_kept;
    gr::State<R> state = gr::Reducer<R>::identity();
    const gr_bin_form form = gr_bin_form_of(R, launch.folds[j].dtype);
    if constexpr (gr::most_terms<R>() > 0) {
        if (form.n_terms > 0)
            state = gr::state_of<R>(form, {g.table + g.places[j] * n_bins + bin, n_bins});
    }
    if constexpr (gr::may_be_locked<R>()) {
#pragma unroll 1
        for (int replica = 0; replica < g.n_replicas && form.n_terms == 0; replica++) {
            const gr::LockedBin<R> locked(g, launch, j, replica, bin);
            if (!locked.is_empty()) state = gr::Reducer<R>::merge(state, locked.state());
        }
    }
    return state;
}

// A rank's share of the replicas of one of few groups' bins.
template <int R>
static GR_DEVICE gr::State<R> state_of_few(const gr_grouping &g, const gr_launch &launch,
                                           int offset, int64_t bin, int rank)
{
    // The device is nearly idle, so each wait for a load shows in the call's time.
    constexpr int BATCH = gr::Reducer<R>::words <= 2 && !gr::has_slow_merge<R> ? 8 : 1;
    gr::State<R> state = gr::Reducer<R>::identity();
#pragma unroll 1
    for (int first = rank; first < g.n_replicas; first += BATCH * launch.ranks) {
        gr::State<R> batch[BATCH];
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
            const int replica = first + i * launch.ranks;
            batch[i] = replica < g.n_replicas
                           ? gr::replica_of(g, launch, replica, bin).get<R>(offset)
                           : gr::Reducer<R>::identity();
        }
#pragma unroll
        for (int i = 0; i < BATCH; i++) state = gr::Reducer<R>::merge(state, batch[i]);
    }
    return state;
}

// Turns bins into results.
static GR_DEVICE void finish_groups(const gr_grouping &g, const gr::Params &params)
{
    const gr_launch &launch = params.launch;
    const gr::Seat seat(launch);
    const int64_t bin = int64_t{blockIdx.x} * launch.block_outputs + seat.output;
    const bool exists = bin < g.n_labels * launch.n_kept;
    const gr::SharedStates states = seat.states(launch);
    gr::AnyFolds::each(launch, [&](auto r, int j, int offset) GR_INLINED {
        constexpr int R = r.value;
        states.set<R>(offset, !exists     ? gr::Reducer<R>::identity()
                              : g.are_few ? state_of_few<R>(g, launch, offset, bin, seat.rank)
                                          : state_of_many<R>(g, launch, j, bin));
    });
    if (launch.ranks > 1) gr::merge_ranks<gr::AnyFolds>(launch);
    if (!exists || seat.rank > 0) return;
    const int64_t label = bin / launch.n_kept;
    gr::finish_keyed(params, states, g.first_label + label, bin - label * launch.n_kept);
}

using JoinParameter = gr::KeyedParameter<gr_segment_walk, gr_parameter>;

extern "C" __global__ void __launch_bounds__(GR_BLOCK_THREADS)
    join_segments(const __grid_constant__ JoinParameter p)
{
    gr::join_segments<gr::AnyFolds>(p.own, gr::Params(p.common));
}

#define GR_KERNEL(length, Common)                                                                  \
    using length##_parameter = gr::KeyedParameter<gr_grouping, Common>;                            \
    extern "C" __global__ void __launch_bounds__(GR_BLOCK_THREADS)                                 \
        finish_groups_##length(const __grid_constant__ length##_parameter p)                       \
    {                                                                                              \
        finish_groups(p.own, gr::Params(p.common));                                                \
    }

GR_KERNEL(short, gr_short_parameter)
GR_KERNEL(long, gr_parameter)
