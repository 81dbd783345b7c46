// The last steps of the segments and groups patterns, which need no program's code.
#include "fold/bins.cuh"
#include "fold/locked_bins.cuh"
#include "patterns/segments/join.cuh"

// A thread turns one bin into results.
static GR_DEVICE void finish_groups(const gr_grouping &g, const gr::Params &params)
{
    const gr_launch &launch = params.launch;
    const int64_t n_bins = g.n_labels * launch.n_kept;
    const int64_t bin = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
    if (bin >= n_bins) return;
    const gr::SharedStates states = gr::shared_states(launch, threadIdx.x);
    gr::AnyFolds::each(launch, [&](auto r, int j, int offset) {
        constexpr int R = r.value;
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
        states.set<R>(offset, state);
    });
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
