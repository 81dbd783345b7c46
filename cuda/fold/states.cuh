// A block's states in shared memory, and their way out: merged across ranks and across blocks, and
// written as results. A block may have any size here, and a state any width.
#pragma once

#include "base/params.cuh"
#include "fold/tally.cuh"

namespace gr
{

// The words of all the folds for one output, `stride` apart.
template <class Stride, class Word = uint64_t> struct StateWords {
    Word *first;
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
    static constexpr int words_in_flight = 4;
    static constexpr bool merges_by_warps = false; // It would be compiled for every reducer.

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
    static GR_DEVICE void finish(const Params &params, SharedStates states, Address address)
    {
        const gr_launch &launch = params.launch;
        const auto folded = [&](int j) {
            return states.folded(launch.folds[j], launch.state_offsets[j]);
        };
#pragma unroll 1
        for (int r = 0; r < launch.n_results; r++) {
            const gr_result &result = params.result(r);
            gr_result_write(&result, folded(result.first), folded(gr_second_fold(&result)),
                            launch.length,
                            reinterpret_cast<void *>(address(launch.first_output + r)));
        }
    }
};

// One fold, perhaps a count beside it, and one result.
template <int R, int DTYPE, bool COUNTED> struct FixedFolds {
    static constexpr int words_in_flight = 16;
    static constexpr bool merges_by_warps = Reducer<R>::words <= 2 && !has_slow_merge<R>;

    template <class F> static GR_DEVICE void each(const gr_launch &launch, F f)
    {
        f(Constant<R>{}, 0, 0);
        if constexpr (COUNTED) f(Constant<GR_R_count>{}, 1, Reducer<R>::words);
    }

    template <class Address>
    static GR_DEVICE void finish(const Params &params, SharedStates states, Address address)
    {
        Tally<R, DTYPE, COUNTED>::read(states).finish(params.result(0), params.launch.folds[0],
                                                      params.launch.length, address(1));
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

// A warp merges all the ranks of an output, which spares a short call a tree of barriers.
template <int R> GR_DEVICE void merge_by_warps(const gr_launch &launch, int offset)
{
    __syncthreads();
#pragma unroll 1
    for (int output = warp_in_block(); output < launch.block_outputs;
         output += blockDim.x / GR_WARP) {
        const auto states = [&](int rank) {
            return shared_states(launch, rank * launch.state_pitch + output);
        };
        State<R> state = Reducer<R>::identity();
#pragma unroll 4
        for (int rank = lane_id(); rank < launch.ranks; rank += GR_WARP)
            state = Reducer<R>::merge(state, states(rank).template get<R>(offset));
        state = merge_team<R>(state, 5);
        if (lane_id() == 0) states(0).template set<R>(offset, state);
    }
}

// Leaves the merged states of each output in rank 0. The order is fixed, so the bits are too.
template <class Folds> GR_DEVICE void merge_ranks(const gr_launch &launch)
{
    Folds::each(launch, [&](auto r, int, int offset) GR_INLINED {
        constexpr int R = r.value;
        if constexpr (Folds::merges_by_warps) {
            if (launch.ranks >= GR_WARP && blockDim.x % GR_WARP == 0)
                return merge_by_warps<R>(launch, offset);
        }
#pragma unroll 1
        for (int ranks = launch.ranks; ranks > 1; ranks = (ranks + 1) / 2) {
            const int kept = (ranks + 1) / 2 * launch.state_pitch;
            __syncthreads();
#pragma unroll 1
            for (int slot = threadIdx.x; slot < ranks / 2 * launch.state_pitch;
                 slot += blockDim.x) {
                const SharedStates a = shared_states(launch, slot);
                const SharedStates b = shared_states(launch, slot + kept);
                a.set<R>(offset, Reducer<R>::merge(a.get<R>(offset), b.get<R>(offset)));
            }
        }
    });
    __syncthreads();
}

// For launches on the default stream, which never overlap. Each count ends as it began, at zero.
static __device__ unsigned module_tickets[GR_TICKETS];

// Leaves this block's states for another to merge, and returns whether this block is the one: the
// last of the `members` that draw this ticket.
GR_DEVICE bool hand_in(const gr_launch &launch, BlockShare share, int count, uint32_t ticket,
                       uint32_t members)
{
#pragma unroll 1
    for (int slot = threadIdx.x; slot < count; slot += blockDim.x) {
        const SharedStates states = shared_states(launch, slot);
        const auto partial = partial_states(launch, share.split, share.first_output + slot);
#pragma unroll 1
        for (int w = 0; w < launch.state_words; w++)
            partial.first[w * partial.stride] = states.first[w * states.stride];
    }
    __threadfence();
    __syncthreads();
    bool is_last = false;
    if (threadIdx.x == 0) {
        unsigned *tickets =
            launch.tickets ? reinterpret_cast<unsigned *>(launch.tickets) : module_tickets;
        is_last = atomicInc(tickets + ticket, members - 1) == members - 1;
        __threadfence();
    }
    return __syncthreads_or(is_last);
}

// Deals the states of splits `share.split + m * span` out to the ranks.
template <class Folds>
GR_DEVICE void collect(const gr_launch &launch, BlockShare share, int count, uint32_t span,
                       uint32_t members)
{
#pragma unroll 1
    for (unsigned slot = threadIdx.x; slot < count * launch.ranks; slot += blockDim.x) {
        const unsigned rank = slot / count;
        const unsigned output = slot - rank * count;
        Folds::each(launch, [&](auto r, int, int offset) {
            constexpr int R = r.value;
            // The device is idle by now, so each wait for a load shows in the call's time.
            constexpr int BATCH = Folds::words_in_flight / Reducer<R>::words;
            State<R> state = Reducer<R>::identity();
#pragma unroll 1
            for (uint32_t first = rank; first < members; first += BATCH * launch.ranks) {
                State<R> batch[BATCH];
#pragma unroll
                for (int i = 0; i < BATCH; i++) {
                    const uint32_t m = first + i * launch.ranks;
                    const auto at =
                        partial_states(launch, share.split + m * span, share.first_output + output);
                    // Volatile, since another SM wrote them and this one's L1 cache may be stale.
                    const StateWords<int64_t, const volatile uint64_t> partial = {at.first,
                                                                                  at.stride};
                    batch[i] =
                        m < members ? partial.template get<R>(offset) : Reducer<R>::identity();
                }
#pragma unroll
                for (int i = 0; i < BATCH; i++) state = Reducer<R>::merge(state, batch[i]);
            }
            shared_states(launch, rank * launch.state_pitch + output).set<R>(offset, state);
        });
    }
}

// Every thread of the block calls this once its own states are in shared memory. The blocks of a
// split output form a fixed tree, and at each node the last to arrive merges its children in index
// order. No block waits, and the bits do not depend on which was last.
template <class Folds> GR_DEVICE void settle(const Params &params, BlockShare share)
{
    const gr_launch &launch = params.launch;
    const int count = clamp_count(launch.n_kept - share.first_output, launch.block_outputs);
#pragma unroll 1
    for (int level = 0;; level++) {
        merge_ranks<Folds>(launch);
        const int log2_span = level * launch.log2_fan;
        if ((launch.splits - 1) >> log2_span == 0) break;
        const uint32_t leader = share.split & ~0U << (log2_span + launch.log2_fan);
        const uint32_t members =
            min(1U << launch.log2_fan, ((launch.splits - 1 - leader) >> log2_span) + 1);
        const uint32_t tickets =
            blockIdx.x % launch.output_blocks * (launch.splits + GR_SPARE_TICKETS);
        if (!hand_in(launch, share, count, tickets + leader + level, members)) return;
        share.split = leader;
        collect<Folds>(launch, share, count, 1U << log2_span, members);
    }
#pragma unroll 1
    for (int slot = threadIdx.x; slot < count; slot += blockDim.x)
        Folds::finish(params, shared_states(launch, slot),
                      [&](int k) { return params.origin(k, share.first_output + slot); });
}

} // namespace gr
