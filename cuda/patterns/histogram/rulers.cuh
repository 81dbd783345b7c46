// Where a tile's values lie among sorted ones. A Word holds the bits of a value of `dtype`.
#pragma once

#include "core/order_key.h"
#include "gpu/abi/histogram.h"
#include "map/map.cuh"

namespace gr
{

// Calls f(Word{}) for a dtype whose values fit in WIDTH bytes.
template <int WIDTH, class F> GR_DEVICE void with_word(int dtype, F f)
{
    if constexpr (WIDTH >= 8)
        if (gr_itemsize(dtype) == 8) return f(uint64_t{});
    f(uint32_t{});
}

template <class Word> class SearchTree
{
  public:
    GR_DEVICE SearchTree(const gr_sorted &sorted, const gr_staged &staged, int dtype)
        : sorted(sorted), staged(staged), order(gr_key_order_of(dtype))
    {
    }

    // By the whole block. Node 0 is unused, and nodes past the last element have the greatest key.
    GR_DEVICE void stage() const
    {
#pragma unroll 1
        for (unsigned node = threadIdx.x + 1; node < 1U << staged.shared_levels;
             node += blockDim.x) {
            const int level = 31 - __clz(node);
            const int64_t odd = 2 * (node - (1U << level)) + 1;
            const int64_t at = (odd << (staged.levels - 1 - level)) - 1;
            nodes()[node] = at < sorted.count ? element_key(at) : ~Word{};
        }
    }

    GR_DEVICE Word key(Word bits) const
    {
        if constexpr (sizeof(Word) == 4)
            return gr_order_key32(bits, order);
        else
            return gr_order_key64(bits, order);
    }

    // For each key, how many elements have none greater.
    template <class Rank, int N> GR_DEVICE void rank(const Word (&keys)[N], Rank (&ranks)[N]) const
    {
        // Nodes are counted in bytes, which saves an instruction at each level.
        constexpr uint32_t size = sizeof(Word);
        const char *tree = reinterpret_cast<const char *>(nodes());
        uint32_t at[N];
#pragma unroll
        for (int i = 0; i < N; i++) at[i] = size;
#pragma unroll 1
        for (int level = 0; level < staged.shared_levels; level++) {
#pragma unroll
            for (int i = 0; i < N; i++)
                at[i] = 2 * at[i] +
                        (*reinterpret_cast<const Word *>(tree + at[i]) <= keys[i] ? size : 0);
        }
        const int rest = staged.levels - staged.shared_levels;
        const Rank count = static_cast<Rank>(sorted.count);
#pragma unroll
        for (int i = 0; i < N; i++)
            ranks[i] = Rank{at[i] / size - (1U << staged.shared_levels)} << rest;
#pragma unroll 1
        for (Rank step = Rank{1} << rest >> 1; step > 0; step /= 2) {
#pragma unroll
            for (int i = 0; i < N; i++) // Past the end, the last element stands in.
                if (element_key(min(ranks[i] + step, count) - 1) <= keys[i]) ranks[i] += step;
        }
#pragma unroll
        for (int i = 0; i < N; i++) ranks[i] = min(ranks[i], count);
    }

  private:
    GR_DEVICE Word *nodes() const { return shared_at<Word>(staged.at_bytes); }

    GR_DEVICE Word element_key(int64_t at) const
    {
        return key(read_global<Word>(sorted.address + at * int64_t{sizeof(Word)}));
    }

    const gr_sorted &sorted;
    const gr_staged &staged;
    const gr_key_order order;
};

// `kind` is the ruler's own, which the caller may know at compile time.
template <class Word> struct Ruler {
    using Real = std::conditional_t<sizeof(Word) == 4, float, double>;
    const gr_ruler &ruler;
    const gr_staged &staged;
    int kind, dtype;

    // By the whole block.
    GR_DEVICE void stage() const
    {
        if (kind == GR_BY_SEARCH) SearchTree<Word>(ruler.edges, staged, dtype).stage();
        if (kind != GR_BY_SPACING || staged.shared_levels == 0) return;
#pragma unroll 1
        for (unsigned i = threadIdx.x; i <= ruler.n_bins; i += blockDim.x)
            shared_at<Real>(staged.at_bytes)[i] = global_edges()[i];
    }

    // Any bin from `n_bins` up means none.
    template <class Tile, int N> GR_DEVICE void find(const Tile &tile, uint32_t (&bins)[N]) const
    {
        Word words[N];
#pragma unroll
        for (int i = 0; i < N; i++) words[i] = tile.template get<Word>(i);
        if (kind == GR_BY_LABEL) {
#pragma unroll
            for (int i = 0; i < N; i++) bins[i] = min(words[i], Word{UINT32_MAX});
        } else if (kind == GR_BY_SEARCH) {
            const SearchTree<Word> tree(ruler.edges, staged, dtype);
#pragma unroll
            for (int i = 0; i < N; i++) words[i] = tree.key(words[i]);
            tree.rank(words, bins);
#pragma unroll
            for (int i = 0; i < N; i++) bins[i]--;
        } else if (staged.shared_levels > 0) { // Apart, so that these are loads of shared memory.
            by_spacing(shared_at<Real>(staged.at_bytes), words, bins);
        } else {
            by_spacing(global_edges(), words, bins);
        }
    }

  private:
    GR_DEVICE const Real *global_edges() const
    {
        return reinterpret_cast<const Real *>(ruler.edges.address);
    }

    // NaN, and what is below the first edge, wrap round to a bin that does not exist.
    template <int N>
    GR_DEVICE void by_spacing(const Real *edges, const Word (&words)[N], uint32_t (&bins)[N]) const
    {
        const Real first = ruler.first, scale = ruler.scale;
#pragma unroll
        for (int i = 0; i < N; i++) {
            const Real x = bit_cast<Real>(words[i]);
            const uint32_t nearest = min(saturated((x - first) * scale + Real{0.5}), ruler.n_bins);
            bins[i] = nearest - !(x >= edges[nearest]);
        }
    }

    // NaN gives 0, which the conversion does by itself only for a float.
    static GR_DEVICE uint32_t saturated(float x) { return __float2uint_rz(x); }
    static GR_DEVICE uint32_t saturated(double x) { return x > 0 ? __double2uint_rz(x) : 0; }
};

} // namespace gr
