// The k best values of a row. Each thread keeps a heap, with the worst of its best on top, in the
// shared memory where folds have their states. Few tiles hold anything that beats it.
#pragma once

#include "fold/folds.cuh"
#include "fold/heap.cuh"
#include "fold/merge.cuh"
#include "gpu/abi/pairs.h"

namespace gr
{

// An entry's tag is twice its column, plus the sign, which the key of a zero or a NaN has lost.
template <class V> class Best
{
    using Entry = Ranked<V>;
    using Key = typename Entry::Key;
    static constexpr int WORDS = sizeof(Entry) / 8;

  public:
    // Fills the heap with entries that any real one beats.
    GR_DEVICE void clear() const
    {
        const Entry worst = Entry::of(key_of(largest ? -INFINITY : NAN), UINT32_MAX);
#pragma unroll 1
        for (int i = 0; i < k; i++) set(i, worst);
    }

    // The values that are masked must repeat one that is not.
    template <int N> GR_DEVICE void add(const Values<V, N> &v, int64_t first_column) const
    {
        Values<V, N> all = v;
        all.mask = first_bits(N);
        const auto least = [](V a, V b) -> V { return fmin(a, b); };
        const V best = largest ? best_of<false>(all) : all.tree(V(0), Unchanged{}, least);
        const uint32_t first_tag = static_cast<uint32_t>(first_column) * 2;
        const Entry top = get(heap, 0);
        if (!(Entry::of(key_of(best), first_tag) < top)) return;

        const V bar = value_of(top);
        all.mask = largest ? v.where([=](V x) { return !(x < bar); })
                           : v.where([=](V x) { return !(x > bar); });
        all.each([&](V x, uint32_t bit) GR_INLINED {
            offer(Entry::of(key_of(x), first_tag + 2 * (__ffs(bit) - 1) + (signbit(x) != 0)));
        });
    }

    // Every thread of the block calls this, once the heaps are filled.
    static GR_DEVICE void merge_and_finish(const gr_pair_parameter &p, BlockShare share)
    {
        const gr_launch &launch = p.base.launch;
        const int count = share.count(launch);
        const auto at = [&](SharedStates heap) {
            return Best{heap, p.pairs.k, p.pairs.largest != 0};
        };
        const auto merge_ranks = [&]() GR_INLINED {
            merge_by_halving(launch, [&](SharedStates a, SharedStates b)
                                         GR_INLINED { at(a).offer_all(b); });
            __syncthreads();
        };
        const auto collect = [&](BlockShare leader, uint32_t span, uint32_t members) GR_INLINED {
#pragma unroll 1
            for (int index = threadIdx.x; index < launch.states_per_word; index += blockDim.x) {
                const int rank = index / launch.state_pitch,
                          row = index - rank * launch.state_pitch;
                const Best best = at(shared_states(launch, index));
                best.clear();
#pragma unroll 1
                for (uint32_t m = rank; m < members && row < count; m += launch.ranks)
                    best.offer_all(
                        handed_in(launch, leader.split + m * span, share.first_output + row));
            }
        };
        if (!merge_splits(launch, share, merge_ranks, collect)) return;
#pragma unroll 1
        for (int row = threadIdx.x; row < count; row += blockDim.x)
            at(shared_states(launch, row)).sort();
        __syncthreads();
        // Neighbouring threads write neighbouring results.
#pragma unroll 1
        for (int index = threadIdx.x; index < count * p.pairs.k; index += blockDim.x) {
            const int row = index / p.pairs.k;
            at(shared_states(launch, row))
                .write(p, share.first_output + row, index - row * p.pairs.k);
        }
    }

    SharedStates heap;
    int k;
    bool largest;

  private:
    GR_DEVICE Key flip() const { return largest ? ~Key{0} : 0; }
    GR_DEVICE Key key_of(V x) const { return Entry::key_of(x) ^ flip(); }
    GR_DEVICE V value_of(Entry entry) const { return Entry::value_of(entry.key() ^ flip()); }

    template <class Words> static GR_DEVICE Entry get(const Words &from, int i)
    {
        uint64_t words[WORDS];
#pragma unroll
        for (int w = 0; w < WORDS; w++) words[w] = from.first[(i * WORDS + w) * from.stride];
        Entry entry;
        memcpy(&entry, words, sizeof entry);
        return entry;
    }

    GR_DEVICE void set(int i, Entry entry) const
    {
        uint64_t words[WORDS];
        memcpy(words, &entry, sizeof entry);
#pragma unroll
        for (int w = 0; w < WORDS; w++) heap.first[(i * WORDS + w) * heap.stride] = words[w];
    }

    GR_DEVICE void replace_top(Entry entry, int size) const
    {
        gr::replace_top(
            entry, size, [&](int i) { return get(heap, i); }, [&](int i, Entry x) { set(i, x); });
    }

    GR_DEVICE void offer(Entry entry) const
    {
        if (entry < get(heap, 0)) replace_top(entry, k);
    }

    // From the leaves, which are the better entries.
    template <class Words> GR_DEVICE void offer_all(const Words &other) const
    {
#pragma unroll 1
        for (int i = k - 1; i >= 0; i--) offer(get(other, i));
    }

    GR_DEVICE void sort() const
    {
#pragma unroll 1
        for (int i = k - 1; i > 0; i--) {
            const Entry top = get(heap, 0);
            replace_top(get(heap, i), i);
            set(i, top);
        }
    }

    GR_DEVICE void write(const gr_pair_parameter &p, int64_t output, int i) const
    {
        const auto address = [&](int array) {
            return Params(p.base).origin(array, output) + i * p.pairs.step_bytes[array];
        };
        const Entry entry = get(heap, i);
        const V value = copysign(value_of(entry), V(entry.tag() & 1 ? -1 : 1));
        gr_element_write(reinterpret_cast<void *>(address(p.pairs.values)),
                         p.base.launch.folds[0].dtype, gr_real(value));
        write_global<int64_t>(address(p.pairs.indices), entry.tag() / 2);
    }
};

} // namespace gr
