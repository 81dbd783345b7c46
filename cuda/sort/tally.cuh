// Counts each distinct value of a vector that has few: see core/sort.h. A block fills a table of
// its own, and adds it to the common one at the end. Once it has met every value, it only looks up
// keys.
#pragma once

#include "sort/keys.cuh"

namespace gr
{

// Returns the key's slot, having taken a vacant one if need be, or -1.
GR_DEVICE int claim_slot(unsigned long long *keys, unsigned long long key)
{
    uint32_t slot = gr_first_slot(key);
    if (key == 0) return 0;
#pragma unroll 1
    for (int probe = 0; probe < GR_TALLY_PROBES; probe++, slot = gr_next_slot(slot)) {
        if (slot == 0) continue;
        const unsigned long long held = atomicCAS(keys + slot, 0ULL, key);
        if (held == 0 || held == key) return static_cast<int>(slot);
    }
    return -1;
}

// Counts a key that the block has met before. Otherwise it returns false.
GR_DEVICE bool count_if_known(gr_block_tally &own, uint64_t key)
{
    uint32_t slot = gr_first_slot(key);
    bool is_known = key == 0 ? own.tails[0] != 0 : own.keys[slot] == key;
#pragma unroll 1
    for (int probe = 1; !is_known && key != 0 && probe < GR_TALLY_PROBES; probe++) {
        slot = gr_next_slot(slot);
        is_known = own.keys[slot] == key;
    }
    if (is_known) atomicAdd(own.counts + slot, 1U);
    return is_known;
}

// `after` is the number of elements after the block's.
GR_DEVICE void add_to_table(const gr_block_tally &own, int64_t after, gr_tally_table &table)
{
#pragma unroll 1
    for (int i = threadIdx.x; i < GR_TALLY_SLOTS; i += GR_TALLY_THREADS) {
        const int slot = own.counts[i] ? claim_slot(table.keys, own.keys[i]) : -1;
        if (slot < 0) continue;
        atomicAdd(table.counts + slot, static_cast<unsigned long long>(own.counts[i]));
        atomicMax(table.tails + slot, static_cast<unsigned long long>(own.tails[i] + after));
    }
}

template <class T> GR_DEVICE void tally(const gr_tally_launch &p)
{
    constexpr int N = GR_TALLY_TILE, TILE = N * GR_TALLY_THREADS;
    gr_block_tally &own = *shared_at<gr_block_tally>(0);
    for (unsigned i = threadIdx.x; i < sizeof own / sizeof(uint4); i += GR_TALLY_THREADS)
        gr_shared[i] = {};
    __syncthreads();
    const T *all = reinterpret_cast<const T *>(p.tally.elements);
    const int64_t end = gr_min((blockIdx.x + 1) * p.block_length, p.tally.length);
#pragma unroll 1
    for (int64_t at = blockIdx.x * p.block_length; at < end; at += TILE) {
        const int count = clamp_count(end - at, TILE);
        T elements[N];
        Key<T> keys[N];
        load_elements(elements, all + at, threadIdx.x, GR_TALLY_THREADS, count);
        if (threadIdx.x == 0)
            prefetch(reinterpret_cast<int64_t>(all + at + count),
                     clamp_count(end - at - count, TILE) * sizeof(T));
        for_each_key<sizeof(T)>(elements, p.order, [&](int n, Key<T> key) { keys[n] = key; });
        uint32_t unknown = 0;
#pragma unroll
        for (int n = 0; n < N; n++) {
            const bool exists = static_cast<int>(threadIdx.x) + n * GR_TALLY_THREADS < count;
            if (exists && !count_if_known(own, keys[n])) unknown |= 1U << n;
        }
        if (!__syncthreads_or(unknown)) continue;

        bool is_crowded = false;
#pragma unroll 1
        for (; unknown; unknown &= unknown - 1) {
            const int64_t i = at + threadIdx.x + (__ffs(unknown) - 1) * GR_TALLY_THREADS;
            const int slot = claim_slot(own.keys, key_of(all[i], p.order));
            is_crowded = slot < 0;
            if (is_crowded) break;
            atomicAdd(own.counts + slot, 1U);
            atomicMax(own.tails + slot, static_cast<uint32_t>(end - i));
        }
        if (__syncthreads_or(is_crowded)) return;
    }
    add_to_table(own, p.tally.length - end, *p.tally.table);
}

} // namespace gr
