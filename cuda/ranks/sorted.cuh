// Quantiles of short slices. A team sorts its slice in registers, so the time depends neither on
// the data nor much on the number of quantiles.
#pragma once

#include "ranks/keys.cuh"

namespace gr
{

template <class Key> GR_DEVICE void put_in_order(Key &a, Key &b)
{
    const Key least = min(a, b);
    b = max(a, b);
    a = least;
}

// Batcher's odd-even merge, of the keys that are STEP apart among COUNT from FIRST.
template <int FIRST, int COUNT, int STEP, class Key, int N>
GR_DEVICE void merge_halves(Key (&keys)[N])
{
    if constexpr (2 * STEP < COUNT) {
        merge_halves<FIRST, COUNT, 2 * STEP>(keys);
        merge_halves<FIRST + STEP, COUNT, 2 * STEP>(keys);
#pragma unroll
        for (int i = STEP; i + STEP < COUNT; i += 2 * STEP)
            put_in_order(keys[FIRST + i], keys[FIRST + i + STEP]);
    } else {
        put_in_order(keys[FIRST], keys[FIRST + STEP]);
    }
}

template <int FIRST, int COUNT, class Key, int N> GR_DEVICE void sort_own(Key (&keys)[N])
{
    if constexpr (COUNT > 1) {
        sort_own<FIRST, COUNT / 2>(keys);
        sort_own<FIRST + COUNT / 2, COUNT / 2>(keys);
        merge_halves<FIRST, COUNT, 1>(keys);
    }
}

template <class Key> GR_DEVICE Key lesser_or_greater(Key a, Key b, bool wants_greater)
{
    if constexpr (sizeof(Key) == 4)
        return wants_greater ? max(a, b) : min(a, b);
    else
        return (a < b) == wants_greater ? b : a;
}

// A bitonic merge of pairs of sorted runs, each held by members that span `half` lanes.
template <class Key, int N> GR_DEVICE void merge_members(Team team, int half, Key (&keys)[N])
{
    const int mirror = 2 * half - team.width();
#pragma unroll
    for (int j = 0; j < N / 2; j++) {
        const Key for_early = __shfl_xor_sync(ALL_LANES, keys[N - 1 - j], mirror);
        const Key for_late = __shfl_xor_sync(ALL_LANES, keys[j], mirror);
        keys[j] = lesser_or_greater(keys[j], for_early, lane_id() & half);
        keys[N - 1 - j] = lesser_or_greater(keys[N - 1 - j], for_late, lane_id() & half);
    }
#pragma unroll 1
    for (int distance = half / 2; distance >= team.width(); distance /= 2) {
#pragma unroll
        for (int j = 0; j < N; j++) {
            const Key other = __shfl_xor_sync(ALL_LANES, keys[j], distance);
            keys[j] = lesser_or_greater(keys[j], other, lane_id() & distance);
        }
    }
#pragma unroll
    for (int distance = N / 2; distance > 0; distance /= 2) {
#pragma unroll
        for (int j = 0; j < N; j++)
            if (!(j & distance)) put_in_order(keys[j], keys[j | distance]);
    }
}

template <int N, class Slices>
GR_DEVICE void sort_slices(const gr_quantiles_launch &p, const Slices &slices)
{
    using Key = typename Slices::Key;
    const gr_quantiles &job = p.job;
    const Team team{p.narrowing.log2_width};
    const int64_t group = warp_in_grid();
    const int64_t i = team.slice(group, job.slices.count);
    const gr_slice slice = gr_slice_at(&job.slices, i);
    const auto reader = slices.reader(job.slices, job.rule.order, i);
    Key keys[N];
    reader.read(team, 0, keys, reader.top());
    sort_own<0, N>(keys);
#pragma unroll 1
    for (int half = team.width(); half < GR_WARP; half *= 2) merge_members(team, half, keys);

    // Registers cannot be indexed by a rank.
    Key *sorted = shared_at<Key>(0) + threadIdx.x / GR_WARP * (N * GR_WARP);
#pragma unroll
    for (int j = 0; j < N; j++) sorted[j * GR_WARP + lane_id()] = keys[j];
    __syncwarp();
    const auto key_at = [&](uint32_t rank) {
        return sorted[rank % N * GR_WARP + (rank / N << team.log2_width) + team.column()];
    };
    if (team.member() >= job.count || !team.is_real(group, job.slices.count)) return;

    uint32_t n_below_top = reader.length;
    if (key_at(n_below_top - 1) == reader.top()) {
        n_below_top = 0;
#pragma unroll 1
        for (int step = N / 2 * team.size(); step > 0; step /= 2)
            if (key_at(n_below_top + step - 1) != reader.top()) n_below_top += step;
    }
#pragma unroll 1
    for (int j = team.member(); j < job.count; j += team.size()) {
        const gr_ranks ranks = gr_quantile_ranks(&job.rule, job.q[j], n_below_top);
        gr_quantile_write(&job.rule, global_at<void>(gr_quantile_address(&job, slice, j)),
                          key_at(ranks.lower), key_at(ranks.upper), ranks.weight);
    }
}

template <class Slices> GR_DEVICE void sort_few(const gr_quantiles_launch &p, const Slices &slices)
{
    sort_slices<GR_FEW_SORTED_KEYS>(p, slices);
}

template <class Slices> GR_DEVICE void sort_many(const gr_quantiles_launch &p, const Slices &slices)
{
    sort_slices<GR_SORTED_BYTES / sizeof(typename Slices::Key)>(p, slices);
}

} // namespace gr
