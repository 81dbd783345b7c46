// The passes of a search (see core/ranks.h), in which many blocks share a slice.
#pragma once

#include "ranks/keys.cuh"

namespace gr
{

// A block adds all its counts to the totals, so it should have a few tiles for each warp.
constexpr int LEAST_BLOCK_TILES = 4 * GR_BLOCK_THREADS / GR_WARP;

// Blocks that read the same elements are neighbours, so that the L2 cache serves all but one.
template <class Slices>
GR_DEVICE void tally_digits(const gr_digit_tally_launch &p, const Slices &slices)
{
    using Key = typename Slices::Key;
    constexpr int N = TILE_KEYS<Key>, WARPS = GR_BLOCK_THREADS / GR_WARP;
    const gr_digit_tally &tally = p.tally;
    const Team team{p.log2_width};
    const uint32_t n_targets = tally.n_targets, n_groups = team.n_groups(tally.slices.count);
    const uint32_t t = blockIdx.x % n_targets, group = blockIdx.x / n_targets % n_groups;
    const int64_t split = blockIdx.x / n_targets / n_groups;
    const int64_t i = team.slice(group, tally.slices.count);
    auto reader = slices.reader(tally.slices, p.order, i);
    const gr_target *targets = tally.targets + i * n_targets;
    const Key low = targets[t].low, span = gr_target_span(&targets[t], reader.top());
    const bool counts_own =
        team.is_real(group, tally.slices.count) && gr_target_counts(targets, t, reader.top());
    if (!__any_sync(ALL_LANES, counts_own)) return;
    if (targets[t].n_candidates)
        reader.turn_to_keys(p.candidates + i * p.capacity * sizeof(Key), targets[t].n_candidates);
    const int64_t n_tiles = reader.template n_tiles<N>(team);
    const int64_t splits = gr_min(p.splits, gr_ceil_div(n_tiles, LEAST_BLOCK_TILES));
    if (split >= splits) return;

    uint32_t *counts = shared_at<uint32_t>(0);
    const int n_counts = 1 << tally.digit_bits << team.log2_width;
    for (int c = threadIdx.x; c < n_counts; c += GR_BLOCK_THREADS) counts[c] = 0;
    __syncthreads();
#pragma unroll 1
    for (int64_t tile = split * WARPS + warp_in_block(); tile < n_tiles; tile += splits * WARPS) {
        Key keys[N];
        reader.read(team, tile * N * team.size(), keys, reader.top());
        count_digits(team, keys, low, span, tally.digit_bits, counts);
    }
    __syncthreads();
    auto *totals =
        reinterpret_cast<Key64 *>(tally.counts) + ((i * n_targets + t) << tally.digit_bits);
    for (int c = threadIdx.x; counts_own && c < n_counts; c += GR_BLOCK_THREADS)
        if (counts[c]) atomicAdd(totals + (c >> team.log2_width), Key64{counts[c]});
}

// The ranges that a slice's targets count in, in order. Any two are equal or apart.
template <class Key> struct Ranges {
    static constexpr int MOST = 2 * GR_MAX_QUANTILES;
    Key lows[MOST], spans[MOST];
    int shifts[MOST];

    // Returns how many there are.
    GR_DEVICE int list(const gr_target *targets, int n_targets, Key top, int digit_bits)
    {
        const int t = threadIdx.x;
        const bool is_listed = t < n_targets && gr_target_counts(targets, t, top);
        if (t < MOST) lows[t] = ~Key{0};
        const int count = __syncthreads_count(is_listed);
        if (is_listed) {
            int at = 0;
            for (int other = 0; other < n_targets; other++)
                at += gr_target_counts(targets, other, top) &&
                      targets[other].low < targets[t].low + (other < t);
            lows[at] = targets[t].low;
            spans[at] = gr_target_span(&targets[t], top);
            shifts[at] = gr_digit_shift(spans[at], digit_bits);
        }
        __syncthreads();
        return count;
    }

    // For each key, the last of `count` ranges that does not start above it, or else the first.
    template <int N> GR_DEVICE void find(const Key (&keys)[N], int count, int (&found)[N]) const
    {
#pragma unroll
        for (int j = 0; j < N; j++) found[j] = 0;
#pragma unroll 1
        for (int step = 1 << (32 - __clz(count - 1)) >> 1; step > 0; step /= 2) {
#pragma unroll
            for (int j = 0; j < N; j++)
                if (lows[found[j] + step] <= keys[j]) found[j] += step;
        }
#pragma unroll
        for (int j = 0; j < N; j++) found[j] = min(found[j], count - 1);
    }
};

// Counts for all of a slice's targets in one read.
template <class Slices>
GR_DEVICE void tally_jointly(const gr_digit_tally_launch &p, const Slices &slices)
{
    using Key = typename Slices::Key;
    constexpr int N = TILE_KEYS<Key>, WARPS = GR_BLOCK_THREADS / GR_WARP;
    __shared__ Ranges<Key> ranges;
    const gr_digit_tally &tally = p.tally;
    const Team team{0};
    const int64_t i = blockIdx.x % tally.slices.count, split = blockIdx.x / tally.slices.count;
    const auto reader = slices.reader(tally.slices, p.order, i);
    const gr_target *targets = tally.targets + i * tally.n_targets;
    const int bits = tally.digit_bits, n_targets = tally.n_targets;
    uint32_t *counts = shared_at<uint32_t>(0);
    for (int c = threadIdx.x; c < n_targets << bits; c += GR_BLOCK_THREADS) counts[c] = 0;
    const int n_ranges = ranges.list(targets, n_targets, reader.top(), bits);
    if (n_ranges == 0) return;
    const int64_t n_tiles = reader.template n_tiles<N>(team);
#pragma unroll 1
    for (int64_t tile = split * WARPS + warp_in_block(); tile < n_tiles; tile += p.splits * WARPS) {
        Key keys[N];
        int found[N];
        reader.read(team, tile * N * GR_WARP, keys, reader.top());
        ranges.find(keys, n_ranges, found);
#pragma unroll
        for (int j = 0; j < N; j++) {
            const Key offset = keys[j] - ranges.lows[found[j]];
            if (offset <= ranges.spans[found[j]])
                atomicAdd(&counts[(found[j] << bits) + (offset >> ranges.shifts[found[j]])], 1U);
        }
    }
    __syncthreads();
    for (int t = warp_in_block(); t < n_targets; t += WARPS) {
        if (!gr_target_counts(targets, t, reader.top())) continue;
        const Key low[] = {static_cast<Key>(targets[t].low)};
        int found[1];
        ranges.find(low, n_ranges, found);
        const uint32_t *own = counts + (found[0] << bits);
        auto *totals = reinterpret_cast<Key64 *>(tally.counts) + ((i * n_targets + t) << bits);
        for (int digit = lane_id(); digit < 1 << bits; digit += GR_WARP)
            if (own[digit]) atomicAdd(totals + digit, Key64{own[digit]});
    }
}

// A thread's neighbouring digits among the counts of one target.
struct DigitShare {
    static constexpr int MOST = (1 << GR_MAX_DIGIT_BITS) / GR_BLOCK_THREADS;
    Key64 counts[MOST], n_before, total;

    // It takes the counts, and leaves zeros for the next pass.
    GR_DEVICE void take(uint64_t *all, int digit_bits)
    {
        __shared__ Key64 warp_totals[GR_BLOCK_THREADS / GR_WARP];
        Key64 own = 0;
#pragma unroll
        for (int j = 0; j < MOST; j++) {
            const int digit = threadIdx.x * MOST + j;
            own += counts[j] = digit >> digit_bits ? 0 : all[digit];
        }
#pragma unroll
        for (int j = 0; j < MOST; j++)
            if (counts[j]) all[threadIdx.x * MOST + j] = 0;
        n_before = Team{0}.total_before(own, warp_totals);
        total = 0;
        for (const Key64 each : warp_totals) total += each;
    }

    // Only the thread that has the target's digit writes.
    GR_DEVICE void narrow(gr_target target, int digit_bits, gr_target *to) const
    {
        Key64 before = n_before;
        const Key64 rank = target.rank;
#pragma unroll
        for (int j = 0; j < MOST; before += counts[j++]) {
            if (rank - before >= counts[j]) continue;
            gr_target_narrow(&target, digit_bits, threadIdx.x * MOST + j, before);
            *to = target;
        }
    }
};

// A block for each slice.
GR_DEVICE void narrow_targets(const gr_search_launch &p)
{
    const gr_quantiles &job = p.job;
    const int64_t first = int64_t{blockIdx.x} * 2 * job.count;
    gr_target *targets = p.targets + first, previous = {};
    DigitShare share = {};
#pragma unroll 1
    for (int t = 0; t < 2 * job.count; t++) {
        gr_target target = targets[t];
        __syncthreads();
        if (t == 0 || !gr_targets_share(&previous, &target))
            share.take(p.counts + ((first + t) << p.digit_bits), p.digit_bits);
        previous = target;
        if (!target.is_placed)
            target = gr_target_place(&job.rule, job.q[t / 2], t % 2, share.total);
        if (target.span)
            share.narrow(target, p.digit_bits, &targets[t]);
        else if (threadIdx.x == 0)
            targets[t] = target;
    }
    __syncthreads();
    const int j = threadIdx.x;
    if (!p.is_last || j >= job.count) return;
    const int64_t result = gr_quantile_address(&job, gr_slice_at(&job.slices, blockIdx.x), j);
    gr_targets_write(&job.rule, job.q[j], targets + 2 * j, global_at<void>(result));
}

} // namespace gr
