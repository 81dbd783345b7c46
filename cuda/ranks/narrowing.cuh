// A block finds ranks in its slices by itself. It narrows the range of their keys a digit at a
// time until few are left, and ranks those directly. What fits stays in shared memory meanwhile.
#pragma once

#include "ranks/keys.cuh"

namespace gr
{

template <class Read> struct Narrower {
    using Key = typename Read::Key;
    static constexpr int N = TILE_KEYS<Key>, PACK_KEYS = GR_PACK_BYTES / sizeof(Key);
    struct alignas(GR_PACK_BYTES) Pack {
        Key keys[PACK_KEYS];
    };
    struct Range {
        Key low, span;
        uint32_t rank, count; // Among the keys inside, and of those.
    };
    struct Pair {
        Key lower, upper;
    };

    const gr_narrowing &p;
    const Read reader;

    GR_DEVICE Team team() const { return {p.log2_width}; }
    GR_DEVICE int column() const { return team().column(); }
    GR_DEVICE static gr_narrowing_state &state() { return *shared_at<gr_narrowing_state>(0); }
    GR_DEVICE static uint32_t *counts() { return shared_at<uint32_t>(sizeof(gr_narrowing_state)); }
    GR_DEVICE uint32_t n_below_top() const { return state().n_below_top[column()]; }

    template <bool IS_FIRST, class F> GR_DEVICE void for_each_tile(F f) const
    {
        const int skipped = gr_block_counts_bytes(p.log2_width, p.digit_bits);
        Pack *cache = shared_at<Pack>(sizeof(gr_narrowing_state) + skipped) + lane_id();
        const int n_tiles = reader.template n_tiles<N>(team());
#pragma unroll 1
        for (int tile = threadIdx.x / GR_WARP; tile < n_tiles; tile += blockDim.x / GR_WARP) {
            const bool is_cached = tile < p.cached_tiles;
            Key keys[N];
            if (IS_FIRST || !is_cached)
                reader.read(team(), int64_t{tile} * N * team().size(), keys, reader.top());
            if (is_cached) exchange<IS_FIRST>(cache + tile * (N / PACK_KEYS * GR_WARP), keys);
            f(keys);
        }
    }

    template <bool STORES> GR_DEVICE static void exchange(Pack *cached, Key (&keys)[N])
    {
#pragma unroll
        for (int i = 0; i < N / PACK_KEYS; i++) {
            Pack pack;
            if (!STORES) pack = cached[i * GR_WARP];
#pragma unroll
            for (int j = 0; j < PACK_KEYS; j++) {
                if (STORES) pack.keys[j] = keys[i * PACK_KEYS + j];
                keys[i * PACK_KEYS + j] = pack.keys[j];
            }
            if (STORES) cached[i * GR_WARP] = pack;
        }
    }

    // Finds the number and the range of the keys below the top one.
    GR_DEVICE void survey() const
    {
        gr_narrowing_state &s = state();
        if (threadIdx.x < GR_WARP) {
            s.least[threadIdx.x] = ~Key64{0};
            s.greatest[threadIdx.x] = s.n_below_top[threadIdx.x] = 0;
        }
        __syncthreads();
        const Key top = reader.top();
        Key least = top, greatest = 0;
        uint32_t count = 0;
        for_each_tile<true>([&](const Key(&keys)[N]) GR_INLINED {
            Key own = 0;
#pragma unroll
            for (const Key key : keys) {
                least = min(least, key);
                own = max(own, key);
            }
            count += N;
            if (own == top) { // Rare, unless there are NaNs.
                own = 0;
#pragma unroll
                for (const Key key : keys) {
                    own = max(own, key == top ? 0 : key);
                    count -= key == top;
                }
            }
            greatest = max(greatest, own);
        });
        least = team().least(least);
        greatest = team().greatest(greatest);
        count = team().total(count);
        if (team().member() == 0) {
            atomicMin(word(s.least), least);
            atomicMax(word(s.greatest), greatest);
            atomicAdd(&s.n_below_top[column()], count);
        }
        __syncthreads();
    }

    // This column's key. Atomics on 32 bits are native to shared memory, and those on 64 are not.
    GR_DEVICE Key *word(Key64 *words) const { return reinterpret_cast<Key *>(words) + column(); }

    GR_DEVICE void narrow(Range &range) const
    {
        gr_narrowing_state &s = state();
        const int n_digits = 1 << p.digit_bits;
        for (int i = threadIdx.x; i < n_digits << p.log2_width >> 2; i += blockDim.x)
            reinterpret_cast<uint4 *>(counts())[i] = {};
        __syncthreads();
        for_each_tile<false>([&](const Key(&keys)[N]) GR_INLINED {
            count_digits(team(), keys, range.low, range.span, p.digit_bits, counts());
        });
        __syncthreads();

        const int share = max(n_digits << p.log2_width >> (__ffs(blockDim.x) - 1), 1);
        const int first = (threadIdx.x >> p.log2_width) * share, end = min(first + share, n_digits);
        const auto count_of = [&](int digit) {
            return counts()[(digit << p.log2_width) + column()];
        };
        uint32_t own = 0;
#pragma unroll 2
        for (int digit = first; digit < end; digit++) own += count_of(digit);
        uint32_t before = team().total_before(own, s.warp_totals);
        if (range.rank - before < own) {
            int digit = first;
            while (range.rank - before >= count_of(digit)) before += count_of(digit++);
            s.digit[column()] = digit;
            s.n_before[column()] = before;
            s.n_inside[column()] = count_of(digit);
        }
        __syncthreads();
        if (range.span == 0) return;
        gr_target target = {range.low, range.span, range.rank};
        gr_target_narrow(&target, p.digit_bits, s.digit[column()], s.n_before[column()]);
        range = {Key(target.low), Key(target.span), uint32_t(target.rank), s.n_inside[column()]};
    }

    // Lists the keys in a range that is not a single key, and finds the least key above it.
    GR_DEVICE void collect(const Range &range, Key *few) const
    {
        gr_narrowing_state &s = state();
        const Key next = range.low + range.span + 1, width = range.span ? range.span + 1 : 0;
        Key gap = reader.top() - next; // The keys below `next` wrap around to more than this.
        for_each_tile<false>([&](const Key(&keys)[N]) GR_INLINED {
            Key nearest = ~Key{0};
#pragma unroll
            for (int j = 0; j < N; j++) {
                gap = min(gap, keys[j] - next);
                nearest = min(nearest, keys[j] - range.low);
            }
            if (nearest >= width) return;
#pragma unroll
            for (int j = 0; j < N; j++)
                if (keys[j] - range.low < width)
                    few[atomicAdd(&s.n_inside[column()], 1U) << p.log2_width] = keys[j];
        });
        gap = team().least(gap);
        if (team().member() == 0) atomicMin(word(s.found[1]), Key(next + gap));
    }

    // The key at a rank, and at the next if that is wanted.
    GR_DEVICE Pair find(uint32_t rank, bool wants_next) const
    {
        gr_narrowing_state &s = state();
        const Key least = *word(s.least), top = reader.top();
        Range range = {least, Key(*word(s.greatest) - least), rank, n_below_top()};
        // Columns have fewer threads each to rank them.
        const uint32_t few_keys = p.log2_width ? GR_RANKED_KEYS / 2 : GR_RANKED_KEYS;
        if (rank >= range.count) range = {top, 0, 0, 2};
        while (__syncthreads_or(range.span && range.count > few_keys)) narrow(range);

        if (threadIdx.x < team().width()) {
            s.n_inside[column()] = 0;
            *word(s.found[1]) = top;
        }
        const bool leaves_range = wants_next && range.rank + 1 == range.count;
        if (!__syncthreads_or(range.span || leaves_range)) return {range.low, range.low};
        Key *few = reinterpret_cast<Key *>(counts()) + column();
        collect(range, few);
        __syncthreads();
        const uint32_t count = s.n_inside[column()];
        for (uint32_t i = threadIdx.x >> p.log2_width; i < count; i += blockDim.x >> p.log2_width) {
            const Key key = few[i << p.log2_width];
            uint32_t own = 0;
#pragma unroll 4
            for (uint32_t j = 0; j < count; j++) own += few[j << p.log2_width] < key + (j < i);
            if (own - range.rank < 2) *word(s.found[own - range.rank]) = key;
        }
        __syncthreads();
        const Key lower = range.span ? *word(s.found[0]) : range.low;
        const bool differs = wants_next && (range.span || leaves_range);
        return {lower, differs ? *word(s.found[1]) : lower};
    }
};

template <class Slices>
GR_DEVICE void narrow_slices(const gr_quantiles_launch &p, const Slices &slices)
{
    const gr_quantiles &job = p.job;
    const Team team{p.narrowing.log2_width};
    const int64_t group = blockIdx.x / p.quantile_blocks;
    const int64_t i = team.slice(group, job.slices.count);
    const gr_slice slice = gr_slice_at(&job.slices, i);
    const Narrower<typename Slices::Read> narrower{p.narrowing,
                                                   slices.reader(job.slices, job.rule.order, i)};
    narrower.survey();
#pragma unroll 1
    for (int j = blockIdx.x % p.quantile_blocks; j < job.count; j += p.quantile_blocks) {
        const gr_ranks ranks = gr_quantile_ranks(&job.rule, job.q[j], narrower.n_below_top());
        const auto [lower, upper] = narrower.find(ranks.lower, ranks.upper > ranks.lower);
        if (threadIdx.x < team.width() && team.is_real(group, job.slices.count))
            gr_quantile_write(&job.rule, global_at<void>(gr_quantile_address(&job, slice, j)),
                              lower, upper, ranks.weight);
    }
}

} // namespace gr
