// How a block's states become results: merged across its ranks, then across the blocks that split
// an output. The order is set by the launch's geometry alone, so the bits are too. A block may have
// any size here, and a state any width.
#pragma once

#include "fold/states.cuh"
#include "fold/warp.cuh"

namespace gr
{

// What a block works on.
struct BlockShare {
    int64_t first_output;
    int64_t end_output; // None of its outputs is this one or later.
    uint32_t split;

    GR_DEVICE explicit BlockShare(const gr_launch &launch) : end_output(launch.n_kept)
    {
        split = launch.splits > 1 ? blockIdx.x / launch.output_blocks : 0;
        first_output = int64_t{blockIdx.x - split * launch.output_blocks} * launch.block_outputs;
    }

    GR_DEVICE int count(const gr_launch &launch) const
    {
        return clamp_count(end_output - first_output, launch.block_outputs);
    }
};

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

// A warp merges all the ranks of an output, which spares a short call a tree of barriers.
template <int R> GR_DEVICE void merge_by_warps(const gr_launch &launch, int offset)
{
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
        state = merge_team<R>(state, LOG2_WARP);
        if (lane_id() == 0) states(0).template set<R>(offset, state);
    }
}

// Merges the upper half of the ranks into the lower until one is left, with f(lower, upper).
template <class F> GR_DEVICE void merge_by_halving(const gr_launch &launch, F f)
{
#pragma unroll 1
    for (int ranks = launch.ranks; ranks > 1; ranks = (ranks + 1) / 2) {
        const int upper = (ranks + 1) / 2 * launch.state_pitch;
        __syncthreads();
#pragma unroll 1
        for (int index = threadIdx.x; index < ranks / 2 * launch.state_pitch; index += blockDim.x)
            f(shared_states(launch, index), shared_states(launch, index + upper));
    }
}

template <int R> GR_DEVICE void merge_into(SharedStates a, SharedStates b, int offset)
{
    a.set<R>(offset, Reducer<R>::merge(a.get<R>(offset), b.get<R>(offset)));
}

// It depends on the reducer alone, so that a fold is merged alike whatever is folded beside it.
template <int R> constexpr bool can_merge_by_warps = !has_slow_merge<R> && Reducer<R>::words <= 2;

// The folds of a fixed list share their barriers.
template <class Folds> GR_DEVICE void merge_fixed_ranks(const gr_launch &launch)
{
    bool has_quick = false, has_others = false;
    Folds::each(launch, [&](auto r, int, int) GR_INLINED {
        has_quick |= can_merge_by_warps<decltype(r)::value>;
        has_others |= !can_merge_by_warps<decltype(r)::value>;
    });
    const bool by_warps = has_quick && launch.merges_by_warps;
    if (by_warps) {
        __syncthreads();
        Folds::each(launch, [&](auto r, int, int offset) GR_INLINED {
            constexpr int R = decltype(r)::value;
            if constexpr (can_merge_by_warps<R>) merge_by_warps<R>(launch, offset);
        });
        if (!has_others) return;
    }
    merge_by_halving(launch, [&](SharedStates a, SharedStates b) GR_INLINED {
        Folds::each(launch, [&](auto r, int, int offset) GR_INLINED {
            constexpr int R = decltype(r)::value;
            if (!(can_merge_by_warps<R> && by_warps)) merge_into<R>(a, b, offset);
        });
    });
}

// Leaves the merged states of each output in rank 0.
template <class Folds> GR_DEVICE void merge_ranks(const gr_launch &launch)
{
    if constexpr (Folds::is_fixed) {
        merge_fixed_ranks<Folds>(launch);
    } else {
        Folds::each(launch, [&](auto r, int, int offset) GR_INLINED {
            merge_by_halving(launch, [&](SharedStates a, SharedStates b) GR_INLINED {
                merge_into<decltype(r)::value>(a, b, offset);
            });
        });
    }
    __syncthreads();
}

// For launches on the default stream, which never overlap. Each count ends as it began, at zero.
static __device__ unsigned module_tickets[GR_TICKETS];

// Leaves this block's states for another to merge, and returns whether this block is the one: the
// last of the `members` that draw this ticket.
GR_DEVICE bool hand_in(const gr_launch &launch, BlockShare share, uint32_t ticket, uint32_t members)
{
    const int count = share.count(launch);
#pragma unroll 1
    for (int output = threadIdx.x; output < count; output += blockDim.x)
        copy_states(launch, partial_states(launch, share.split, share.first_output + output),
                    shared_states(launch, output));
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

// What a split has handed in. Volatile, since another SM wrote it and this one's L1 cache may be
// stale.
GR_DEVICE StateWords<int64_t, const volatile uint64_t> handed_in(const gr_launch &launch,
                                                                 uint32_t split, int64_t output)
{
    const auto at = partial_states(launch, split, output);
    return {at.first, at.stride};
}

// Deals the states of splits `share.split + m * span`, for each member m, out to the ranks.
template <class Folds>
GR_DEVICE void collect(const gr_launch &launch, BlockShare share, uint32_t span, uint32_t members)
{
    const int count = share.count(launch);
#pragma unroll 1
    for (unsigned index = threadIdx.x; index < count * launch.ranks; index += blockDim.x) {
        const unsigned rank = index / count;
        const unsigned output = index - rank * count;
        Folds::each(launch, [&](auto r, int, int offset) {
            constexpr int R = r.value;
            // The device is idle by now, so each wait for a load shows in the call's time.
            constexpr int FITTING = Folds::words_in_flight / Reducer<R>::words;
            constexpr int BATCH = FITTING > 0 ? FITTING : 1;
            State<R> state = Reducer<R>::identity();
#pragma unroll 1
            for (uint32_t first = rank; first < members; first += BATCH * launch.ranks) {
                State<R> batch[BATCH];
#pragma unroll
                for (int i = 0; i < BATCH; i++) {
                    const uint32_t m = first + i * launch.ranks;
                    const auto partial =
                        handed_in(launch, share.split + m * span, share.first_output + output);
                    batch[i] =
                        m < members ? partial.template get<R>(offset) : Reducer<R>::identity();
                }
#pragma unroll
                for (int i = 0; i < BATCH; i++)
                    if (first + i * launch.ranks < members)
                        state = Reducer<R>::merge(state, batch[i]);
            }
            shared_states(launch, rank * launch.state_pitch + output).set<R>(offset, state);
        });
    }
}

// The blocks of a split output form a fixed tree, and at each node the last to arrive merges its
// children in index order. No block waits, and the bits do not depend on which was last. Returns
// whether this block is left with the states of them all. `collect(leader, span, members)` deals
// out those of a node's children.
template <class MergeRanks, class Collect>
GR_DEVICE bool merge_splits(const gr_launch &launch, BlockShare share, MergeRanks merge_ranks,
                            Collect collect)
{
#pragma unroll 1
    for (int level = 0;; level++) {
        merge_ranks();
        const int log2_span = level * launch.log2_fan;
        if ((launch.splits - 1) >> log2_span == 0) return true;
        // At this level, every 2^log2_span-th split holds states, and a node joins a fan of them.
        const uint32_t leader = share.split & ~0U << (log2_span + launch.log2_fan);
        const uint32_t members =
            min(1U << launch.log2_fan, ((launch.splits - 1 - leader) >> log2_span) + 1);
        const uint32_t tickets =
            blockIdx.x % launch.output_blocks * (launch.splits + GR_SPARE_TICKETS);
        if (!hand_in(launch, share, tickets + leader + level, members)) return false;
        share.split = leader;
        collect(share, 1U << log2_span, members);
    }
}

// Every thread of the block calls this once its own states are in shared memory.
template <class Folds> GR_DEVICE void merge_and_finish(const Params &params, BlockShare share)
{
    const gr_launch &launch = params.launch;
    const int count = share.count(launch);
    const bool has_all = merge_splits(
        launch, share, [&]() GR_INLINED { merge_ranks<Folds>(launch); },
        [&](BlockShare leader, uint32_t span, uint32_t members)
            GR_INLINED { collect<Folds>(launch, leader, span, members); });
    if (!has_all) return;
#pragma unroll 1
    for (int output = threadIdx.x; output < count; output += blockDim.x)
        Folds::finish(params, shared_states(launch, output),
                      [&](int k) { return params.origin(k, share.first_output + output); });
}

} // namespace gr
