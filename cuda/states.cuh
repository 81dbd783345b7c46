// A block's states in shared memory, and their way out: merged across ranks, then written as
// results or left for the merge kernel. There are no warp intrinsics here, only barriers, so a
// block may have any size and a state any width.
#pragma once

#include "fold.cuh"
#include "space.cuh"

namespace gr
{

// The words of all the folds for one output, `stride` apart.
template <class Stride> struct StateWords {
    uint64_t *first;
    Stride stride;

    template <int R> GR_DEVICE State<R> get(int offset) const
    {
        gr_state s = {};
#pragma unroll
        for (int w = 0; w < Reducer<R>::words; w++) s.words[w] = first[(offset + w) * stride];
        return Reducer<R>::in(s);
    }

    template <int R> GR_DEVICE void set(int offset, State<R> state) const
    {
        gr_state s = {};
        Reducer<R>::in(s) = state;
#pragma unroll
        for (int w = 0; w < Reducer<R>::words; w++) first[(offset + w) * stride] = s.words[w];
    }

    GR_DEVICE gr_folded folded(gr_fold fold, int offset) const
    {
        gr_folded result = {fold, {}};
#pragma unroll
        for (int w = 0; w < GR_MAX_STATE_WORDS; w++)
            if (w < gr_state_words(fold.reducer))
                result.state.words[w] = first[(offset + w) * stride];
        return result;
    }
};

using SharedStates = StateWords<int>;

GR_DEVICE SharedStates shared_states(const gr_launch &launch, int slot)
{
    return {shared_at<uint64_t>(launch.states_at_bytes) + slot, launch.states_per_word};
}

GR_DEVICE StateWords<int64_t> partial_states(const gr_launch &launch, int64_t split, int64_t output)
{
    return {reinterpret_cast<uint64_t *>(launch.partials) + split * launch.n_kept + output,
            launch.splits * launch.n_kept};
}

// The folds and results of any program.
struct AnyFolds {
    // Calls f(Constant<reducer>, fold, offset of its state).
    template <class F> static GR_DEVICE void each(const gr_launch &launch, F f)
    {
#pragma unroll 1
        for (int j = 0; j < launch.n_folds; j++)
            with_reducer(launch.folds[j].reducer,
                         [&](auto r) { f(r, j, launch.state_offsets[j]); });
    }

    // `address(k)` is where array k takes its element.
    template <class Address>
    static GR_DEVICE void finish(const Space &space, SharedStates states, Address address)
    {
        const gr_launch &launch = space.launch;
        const auto folded = [&](int j) {
            return states.folded(launch.folds[j], launch.state_offsets[j]);
        };
#pragma unroll 1
        for (int r = 0; r < launch.n_results; r++) {
            const gr_result &result = space.result(r);
            gr_result_write(&result, folded(result.first), folded(gr_second_fold(&result)),
                            launch.length,
                            reinterpret_cast<void *>(address(launch.first_output + r)));
        }
    }
};

// One fold, perhaps a count beside it, and one result.
template <int R, int DTYPE, bool COUNTED> struct FixedFolds {
    static constexpr int count_offset = Reducer<R>::words;

    template <class F> static GR_DEVICE void each(const gr_launch &launch, F f)
    {
        f(Constant<R>{}, 0, 0);
        if constexpr (COUNTED) f(Constant<GR_R_count>{}, 1, count_offset);
    }

    template <class Address>
    static GR_DEVICE void finish(const Space &space, SharedStates states, Address address)
    {
        const gr_fold &fold = space.launch.folds[0];
        const gr_folded first = states.folded({R, DTYPE, fold.least, fold.skips_nan}, 0);
        const gr_folded second =
            COUNTED ? states.folded({GR_R_count, DTYPE, false, false}, count_offset) : first;
        gr_result_write(&space.result(0), first, second, space.launch.length,
                        reinterpret_cast<void *>(address(1)));
    }
};

template <class Folds> GR_DEVICE void clear_states(const gr_launch &launch, SharedStates states)
{
    Folds::each(launch, [&](auto r, int, int offset) {
        states.set<r.value>(offset, Reducer<r.value>::identity());
    });
}

// What a block works on.
struct BlockShare {
    int64_t first_output;
    uint32_t split;

    GR_DEVICE explicit BlockShare(const gr_launch &launch)
    {
        split = launch.splits > 1 ? blockIdx.x / launch.output_blocks : 0;
        first_output = int64_t{blockIdx.x - split * launch.output_blocks} * launch.block_outputs;
    }
};

// Leaves the merged states of each output in rank 0. The order is fixed, so the bits are too.
template <class Folds> GR_DEVICE void merge_ranks(const gr_launch &launch)
{
    for (int ranks = launch.ranks; ranks > 1;) {
        const int kept = (ranks + 1) / 2;
        __syncthreads();
#pragma unroll 1
        for (int slot = threadIdx.x; slot < (ranks - kept) * launch.state_pitch;
             slot += blockDim.x) {
            const SharedStates a = shared_states(launch, slot);
            const SharedStates b = shared_states(launch, slot + kept * launch.state_pitch);
            Folds::each(launch, [&](auto r, int, int offset) {
                constexpr int R = r.value;
                a.set<R>(offset, Reducer<R>::merge(a.get<R>(offset), b.get<R>(offset)));
            });
        }
        ranks = kept;
    }
    __syncthreads();
}

// Every thread of the block calls this once its own states are in shared memory.
template <class Folds> GR_DEVICE void settle(const Space &space, BlockShare share, bool is_final)
{
    const gr_launch &launch = space.launch;
    merge_ranks<Folds>(launch);
    const int count = clamp_count(launch.n_kept - share.first_output, launch.block_outputs);
#pragma unroll 1
    for (int slot = threadIdx.x; slot < count; slot += blockDim.x) {
        const int64_t output = share.first_output + slot;
        const SharedStates states = shared_states(launch, slot);
        if (is_final) {
            Folds::finish(space, states, [&](int k) { return space.origin(k, output); });
        } else {
            const auto partial = partial_states(launch, share.split, output);
#pragma unroll 1
            for (int w = 0; w < launch.state_words; w++)
                partial.first[w * partial.stride] = states.first[w * states.stride];
        }
    }
}

} // namespace gr
