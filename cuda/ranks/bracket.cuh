// The head start of a search in a long slice. A sample gives two keys that very likely lie on
// either side of the quantile, and one pass counts the keys below them and puts by those between.
// The search then reads only those. If the bracket missed or overflowed, it reads the slice.
#pragma once

#include "ranks/narrowing.cuh"

namespace gr
{

// One element from each of equal stretches, at a scrambled place so that no period can bias it.
template <class Slices>
GR_DEVICE void draw_samples(const gr_bracket_launch &p, const Slices &slices)
{
    using Key = typename Slices::Key;
    const int64_t thread = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
    const int64_t i = thread / p.sample_size, draw = thread % p.sample_size;
    if (i >= p.slices.count) return;
    const int64_t n = p.slices.length, least = n / p.sample_size, extra = n % p.sample_size;
    const int64_t start = draw * least + draw * extra / p.sample_size;
    uint64_t hash = (draw + 1) * 0x9E3779B97F4A7C15ULL;
    hash = (hash ^ hash >> 32) * 0x9E3779B97F4A7C15ULL;
    const int64_t position = start + __umul64hi(hash, least);
    const Key bits = slices.reader(p.slices, p.order, i).bits_at(position);
    reinterpret_cast<Key *>(p.samples)[thread] = key_of(bits, p.order);
}

// A block for each bound of each slice.
template <class Key> GR_DEVICE void draw_brackets(const gr_bracket_launch &p)
{
    const int64_t i = blockIdx.x / 2, is_high = blockIdx.x % 2;
    const auto samples =
        Reader<Key>::of_keys(p.samples + i * p.sample_size * sizeof(Key), p.sample_size);
    const Narrower<Reader<Key>> narrower{p.narrowing, samples};
    narrower.survey();
    const double n_below_top = narrower.n_below_top();
    const double n = p.order.infinity ? n_below_top : p.sample_size;
    // The last term allows for the skew of a rank near either end.
    const double margin = p.sigmas * (sqrt(n * p.q * (1 - p.q)) + 2);
    const double rank = is_high ? n * p.q + margin : fmin(n * p.q - margin, n_below_top - 1);
    Key bound = is_high ? samples.top() - 1 : 0;
    if (rank >= 0 && rank < n_below_top)
        bound = narrower.find(static_cast<uint32_t>(rank), false).lower;
    if (threadIdx.x != 0) return;
    gr_bracket &bracket = p.brackets[i];
    bracket.bounds[is_high] = bound;
    if (is_high) return;
    bracket.n_below_low = bracket.n_to_low = bracket.n_to_high = 0;
    bracket.n_below_top = bracket.n_between = 0;
}

// Each thread has slots for two tiles in shared memory, so that keeping a key needs no vote.
template <class Key> struct Keeper {
    Key *const slots = shared_at<Key>(0) + threadIdx.x;
    uint32_t end = 0;

    GR_DEVICE void keep(Key key)
    {
        slots[end] = key;
        end += GR_BLOCK_THREADS;
    }

    // Empties the warp's slots if some lane has more than `most` keys.
    GR_DEVICE void flush(uint32_t most, Key64 *n_kept, Key *kept, Key64 capacity)
    {
        if (!__any_sync(ALL_LANES, end > most * GR_BLOCK_THREADS)) return;
        const uint32_t count = end / GR_BLOCK_THREADS, through = running_total(count);
        Key64 at = lane_id() == GR_WARP - 1 ? atomicAdd(n_kept, Key64{through}) : 0;
        at = __shfl_sync(ALL_LANES, at, GR_WARP - 1) + through - count;
        for (uint32_t j = 0; j < count && at + j < capacity; j++)
            kept[at + j] = slots[j * GR_BLOCK_THREADS];
        end = 0;
    }
};

// Keys that equal a bound are counted and not kept, so that ties cannot fill the room.
template <class Slices>
GR_DEVICE void fill_brackets(const gr_bracket_launch &p, const Slices &slices)
{
    using Key = typename Slices::Key;
    constexpr int N = TILE_KEYS<Key>, WARPS = GR_BLOCK_THREADS / GR_WARP;
    constexpr Key TOP = ~Key{0};
    const Team team{0};
    const uint32_t n_slices = p.slices.count, i = blockIdx.x % n_slices,
                   split = blockIdx.x / n_slices;
    auto reader = slices.reader(p.slices, p.order, i);
    reader.itemsize = sizeof(Key); // Narrower elements take no bracket.
    gr_bracket &bracket = p.brackets[i];
    const Key low = bracket.bounds[0], high = bracket.bounds[1];
    Key *kept = reinterpret_cast<Key *>(p.candidates) + i * p.capacity;
    Keeper<Key> keeper;
    uint32_t n_below_low = 0, n_to_low = 0, n_to_high = 0, n_below_top = 0;
    const int64_t n_tiles = reader.template n_tiles<N>(team);
#pragma unroll 1
    for (int64_t tile = split * WARPS + warp_in_block(); tile < n_tiles; tile += p.splits * WARPS) {
        Key keys[N];
        reader.read(team, tile * N * GR_WARP, keys, TOP);
#pragma unroll
        for (const Key key : keys) {
            if (key < low) n_below_low++;
            if (key <= low) n_to_low++;
            if (key <= high) n_to_high++;
            if (key < TOP) n_below_top++;
            if (key > low && key < high) keeper.keep(key);
        }
        keeper.flush(N, &bracket.n_between, kept, p.capacity);
    }
    keeper.flush(0, &bracket.n_between, kept, p.capacity);
    const auto add = [&](Key64 &total, uint32_t own) {
        own = team.total(own);
        if (lane_id() == 0) atomicAdd(&total, Key64{own});
    };
    add(bracket.n_below_low, n_below_low);
    add(bracket.n_to_low, n_to_low);
    add(bracket.n_to_high, n_to_high);
    add(bracket.n_below_top, n_below_top);
}

// A thread for each target of the job's one quantile.
GR_DEVICE void place_targets(const gr_search_launch &p)
{
    const int64_t t = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
    if (t >= 2 * p.job.slices.count) return;
    const gr_bracket &bracket = p.brackets[t / 2];
    const uint64_t low = bracket.bounds[0], high = bracket.bounds[1];
    gr_target target = gr_target_place(&p.job.rule, p.job.q[0], t % 2, bracket.n_below_top);
    const Key64 rank = target.rank;
    if (rank >= bracket.n_below_low && rank < bracket.n_to_high) {
        const bool is_between = rank - bracket.n_to_low < bracket.n_between;
        target.low = is_between ? low + 1 : rank < bracket.n_to_low ? low : high;
        target.span = is_between ? high - low - 2 : 0;
        target.rank -= bracket.n_to_low;
        if (is_between && bracket.n_between <= static_cast<Key64>(p.capacity))
            target.n_candidates = bracket.n_between;
    }
    p.targets[t] = target;
}

} // namespace gr
