// The general way to reduce by group, which needs only a reducer's lift and merge: each bin is a
// whole state, behind a lock.
//
// A lock in global memory serves one thread in a few microseconds, so a common label must seldom
// get that far. Lanes with the same bin first merge their states in registers, and then a block
// keeps the bins that it meets most often in a cache in shared memory.
#pragma once

#include "fold/warp.cuh"
#include "gpu/abi/groups_launch.h"

namespace gr
{

// Whether the reducer takes locked bins for any of its dtypes.
template <int R> GR_CONSTEXPR bool may_be_locked()
{
    for (int dtype = 0; dtype < GR_DTYPE_COUNT; dtype++)
        if (Reducer<R>::dtypes >> dtype & 1 && gr_bin_form_of(R, dtype).n_terms == 0) return true;
    return false;
}

// The header of a bin is one of these, or else the bin holds a state.
constexpr uint64_t EMPTY_BIN = 0, BUSY_BIN = UINT64_MAX;

GR_DEVICE uint64_t exchange(uint64_t *word, uint64_t value)
{
    return atomicExch(reinterpret_cast<unsigned long long *>(word), value);
}

// One replica of a bin, in global memory.
template <int R> class LockedBin
{
  public:
    GR_DEVICE LockedBin(const gr_grouping &g, const gr_launch &launch, int j, int replica,
                        int64_t bin)
    {
        const int64_t n_bins = g.n_labels * launch.n_kept;
        header = g.locked_bins + g.places[j] * n_bins * g.n_replicas +
                 (replica * n_bins + bin) * gr_locked_words(R);
    }

    GR_DEVICE bool is_empty() const { return *header == EMPTY_BIN; }

    GR_DEVICE State<R> state() const
    {
        gr_state s = {};
#pragma unroll
        for (int w = 0; w < Reducer<R>::words; w++) s.words[w] = words()[w];
        return Reducer<R>::in(s);
    }

    GR_DEVICE void add(State<R> more) const
    {
        // The work is inside the loop, so that a lane never holds a lock while its warp spins.
        for (bool is_done = false; !is_done;) {
            const uint64_t before = try_lock();
            is_done = before != BUSY_BIN;
            if (!is_done) continue;
            gr_state s = {};
            Reducer<R>::in(s) = before == EMPTY_BIN ? more : Reducer<R>::merge(state(), more);
#pragma unroll
            for (int w = 0; w < Reducer<R>::words; w++) words()[w] = s.words[w];
            unlock();
        }
    }

  private:
    static constexpr uint64_t FILLED = 1;

    GR_DEVICE volatile uint64_t *words() const { return header + 1; }

    // Acquire and release cost less than __threadfence, which is sequentially consistent.
    GR_DEVICE uint64_t try_lock() const
    {
#ifdef __CUDA_ARCH__
        uint64_t before;
        asm volatile("atom.acquire.gpu.exch.b64 %0, [%1], %2;"
                     : "=l"(before)
                     : "l"(header), "l"(BUSY_BIN)
                     : "memory");
        return before;
#else
        return exchange(header, BUSY_BIN);
#endif
    }

    GR_DEVICE void unlock() const
    {
#ifdef __CUDA_ARCH__
        asm volatile("st.release.gpu.b64 [%0], %1;" ::"l"(header), "l"(FILLED) : "memory");
#else
        *header = FILLED;
#endif
    }

    uint64_t *header;
};

// A state, and which of the block's bins it belongs to.
template <int R> struct KeyedState {
    static constexpr uint32_t NONE = UINT32_MAX;
    uint32_t key;
    State<R> state;

    GR_DEVICE bool exists() const { return key != NONE; }

    // Merges the states of a warp's lanes that have equal keys, as a tree, into the first of them.
    GR_DEVICE void merge_with_peers()
    {
        const uint32_t same_key = __match_any_sync(ALL_LANES, key);
        const uint32_t peers = exists() ? same_key : 0;
        uint32_t later = peers & ~1U << lane_id();
        int rank = __popc(peers & ((1U << lane_id()) - 1));
#pragma unroll 1
        for (; __any_sync(ALL_LANES, later); rank /= 2) {
            const State<R> next = state_of_lane<R>(state, later ? __ffs(later) - 1 : lane_id());
            const bool stays = rank % 2 == 0;
            if (stays && later) state = Reducer<R>::merge(state, next);
            later &= __ballot_sync(ALL_LANES, stays);
            if (!stays) {
                key = NONE;
                later = 0;
            }
        }
    }
};

// A block's cache of the bins of one fold. A key is a place in a table of [label][copy][column],
// and has one slot that it can take. The header of a slot holds its key and its credit, which a hit
// raises and a miss lowers: so a common key keeps its slot against any number of rare ones.
template <int R> class BinCache
{
  public:
    // `split` picks the block's replica of the global bins.
    GR_DEVICE BinCache(const gr_grouping &g, const gr_launch &launch, int j, uint32_t split,
                       int64_t first_column)
        : g(g), launch(launch), j(j), split(split), first_column(first_column),
          log2_spread(g.spread ? __ffs(g.spread) - 1 : g.strips.log2_columns),
          headers(shared_at<uint64_t>(g.bins_at_bytes) + g.n_words * g.n_labels * g.spread +
                  g.places[j] * g.n_slots)
    {
    }

    // Every lane of the warp calls this, whether or not it has a state to add.
    GR_DEVICE void add(bool has_state, uint32_t label, State<R> state) const
    {
        // A lock that another warp holds costs more than a merge between lanes, so where there are
        // copies enough, each warp has its own.
        const uint32_t spread = 1U << log2_spread;
        const uint32_t per_warp = max(spread / (blockDim.x / GR_WARP),
                                      min(1U << g.strips.log2_columns, unsigned{GR_WARP}));
        const uint32_t place = threadIdx.x / GR_WARP * per_warp + (threadIdx.x & (per_warp - 1));
        const uint32_t key = label << log2_spread | (place & (spread - 1));
        Item item = {has_state ? key : Item::NONE, state};
        if (per_warp < GR_WARP) item.merge_with_peers(); // Else no two keys are equal.
        if (item.exists() && g.n_slots > 0) item = offer(item);
        if (item.exists()) global_bin(item.key).add(item.state);
    }

    // Empties the cache into the global bins. The whole block calls this, after a barrier.
    GR_DEVICE void flush() const
    {
        const uint32_t copy_bits = (1U << log2_spread) - (1U << g.strips.log2_columns);
#pragma unroll 1
        for (uint32_t first = 0; first < g.n_slots; first += blockDim.x) {
            const uint32_t slot = first + threadIdx.x;
            Item item = {Item::NONE, Reducer<R>::identity()};
            if (slot < g.n_slots && headers[slot] != EMPTY_BIN)
                item = {key_in(headers[slot]) & ~copy_bits, take(slot)};
            item.merge_with_peers();
            if (item.exists()) global_bin(item.key).add(item.state);
        }
    }

  private:
    using Item = KeyedState<R>;
    // Low enough for a key that is no longer common, as with sorted labels, to leave soon.
    static constexpr uint32_t MOST_CREDIT = 8;

    static GR_DEVICE uint64_t header_of(uint32_t key, uint32_t credit)
    {
        return uint64_t{key} << 32 | credit;
    }

    static GR_DEVICE uint32_t key_in(uint64_t header) { return header >> 32; }
    static GR_DEVICE uint32_t credit_in(uint64_t header) { return static_cast<uint32_t>(header); }

    GR_DEVICE LockedBin<R> global_bin(uint32_t key) const
    {
        const int64_t column = first_column + (key & ((1U << g.strips.log2_columns) - 1));
        return LockedBin<R>(g, launch, j, split % g.n_replicas,
                            (key >> log2_spread) * launch.n_kept + column);
    }

    // A slot's words are moved by atomics, since compute-sanitizer knows nothing of locks.
    GR_DEVICE State<R> take(uint32_t slot) const
    {
        gr_state s = {};
#pragma unroll
        for (int w = 0; w < Reducer<R>::words; w++)
            s.words[w] = exchange(headers + (1 + w) * g.n_slots + slot, 0);
        return Reducer<R>::in(s);
    }

    GR_DEVICE void put(uint32_t slot, State<R> state) const
    {
        gr_state s = {};
        Reducer<R>::in(s) = state;
#pragma unroll
        for (int w = 0; w < Reducer<R>::words; w++)
            exchange(headers + (1 + w) * g.n_slots + slot, s.words[w]);
    }

    // Returns what has to go to a global bin: nothing, the item, or the one that it evicted.
    GR_DEVICE Item offer(Item item) const
    {
        const uint32_t slot = g.spread ? item.key : item.key % g.n_slots;
        for (bool is_done = false; !is_done;) {
            const uint64_t before = exchange(headers + slot, BUSY_BIN);
            is_done = before != BUSY_BIN;
            if (!is_done) continue;
            __threadfence_block();
            const uint32_t credit = credit_in(before);
            const bool is_hit = before != EMPTY_BIN && key_in(before) == item.key;
            uint64_t after = header_of(key_in(before), credit - 1);
            if (is_hit || credit <= 1) {
                const State<R> old = take(slot);
                put(slot, is_hit ? Reducer<R>::merge(old, item.state) : item.state);
                after = header_of(item.key, is_hit ? min(credit + 1, MOST_CREDIT) : 1);
                item = {is_hit || before == EMPTY_BIN ? Item::NONE : key_in(before), old};
            }
            __threadfence_block();
            exchange(headers + slot, after);
        }
        return item;
    }

    const gr_grouping &g;
    const gr_launch &launch;
    const int j;
    const uint32_t split;
    const int64_t first_column;
    const int log2_spread;
    uint64_t *const headers;
};

} // namespace gr
