// The source of the short pattern, when a program fills its stage. A block's elements are counted
// in the order in which they are staged, and a warp takes a run of them, striped: neighbouring
// lanes have neighbouring elements. Loads are then coalesced however the operands are aligned or
// broadcast. Where they are known to be aligned, lanes take packs of neighbours in turn instead.
#pragma once

#include "base/params.cuh"
#include "fold/warp.cuh"
#include "gpu/abi/access.h"

namespace gr
{

template <int LENGTH, int PACK_LENGTH = 1> class StripedTile
{
  public:
    static constexpr int N = LENGTH, PACK = PACK_LENGTH;
    static constexpr int WARP_ELEMENTS = N * GR_WARP;

    GR_DEVICE StripedTile(const Params &params, int warp_first)
        : params(params), loads(params.launch.stage.loads), warp_first(warp_first)
    {
    }

    GR_DEVICE int first() const { return warp_first + lane_id() * PACK; }

    // How far element i of the tile is from that one.
    static GR_DEVICE constexpr int distance(int i) { return i / PACK * PACK * GR_WARP + i % PACK; }

    GR_DEVICE uint32_t mask() const
    {
        constexpr int GAP = distance(PACK);
        return first_bits(PACK *
                          clamp_count((loads.n_elements - first() + GAP - 1) / GAP, N / PACK));
    }

    // For an operand that is dense or uniform, and near if it is wrapped. No pack straddles a wrap
    // or the end.
    template <class T, int ACCESS>
    GR_DEVICE void load_known(int k, Registers<N * sizeof(T)> &tile) const
    {
        constexpr int stride = (ACCESS & ~GR_WRAPPED) == GR_DENSE ? sizeof(T) : 0;
        const Path path = path_of(k);
        const int wrap = ACCESS & GR_WRAPPED ? static_cast<int>(path.wraps[0]) : 0;
        const int64_t start = path.origin + first() * stride;
        const int left = loads.n_elements - first();
#pragma unroll
        for (int i = 0; i < N; i += PACK) {
            const int passed = turns(0, first() + distance(i));
            const int64_t at = start + int64_t{passed} * wrap + distance(i) * stride;
            if (distance(i) >= left) continue;
            if constexpr (stride != 0) {
                tile.set(i / PACK, read_global<Bits<PACK * sizeof(T)>>(at));
            } else {
                const T x = read_global<T>(at);
#pragma unroll
                for (int e = 0; e < PACK; e++) tile.set(i + e, x);
            }
        }
    }

    template <class T> GR_DEVICE void load(int k, Registers<N * sizeof(T)> &tile) const
    {
        static_assert(PACK == 1);
        constexpr int size = sizeof(T);
        const auto read = [&](int i, int64_t at) { tile.set(i, read_global<T>(at)); };
        const Path path = path_of(k);
        const int last = warp_first + WARP_ELEMENTS - 1;
        const bool is_straight = last < loads.n_elements && path.wraps[1] == 0 &&
                                 (path.wraps[0] == 0 || turns(0, warp_first) == turns(0, last));
        const int64_t start = path.origin + turns(0, warp_first) * path.wraps[0];
        if (is_straight && path.stride == size) {
#pragma unroll
            for (int i = 0; i < N; i++) read(i, start + first() * size + i * GR_WARP * size);
        } else if (is_straight && path.stride == 0) {
            tile.fill(read_global<T>(start));
        } else if (loads.near >> k & 1) {
            gather_near(path, read);
        } else {
            gather(path, read);
        }
    }

    GR_DEVICE void count(int k, Registers<N * 8> &tile) const
    {
        gather(path_of(k), [&](int i, int64_t at) { tile.set(i, at); });
    }

  private:
    struct Path {
        int64_t origin, stride, wraps[GR_STAGE_WRAPS];
    };

    GR_DEVICE Path path_of(int k) const
    {
        const int64_t *own = params.words + loads.steps_at + k * (1 + GR_STAGE_WRAPS);
        return {params.origin(k, blockIdx.x), own[0], {own[1], own[2]}};
    }

    // How often axis d has come to its end before an element.
    GR_DEVICE uint32_t turns(int d, int element) const
    {
        return __umulhi(element, loads.multipliers[d]);
    }

    // Calls f(i, element). Those past the end repeat the last, which is cheaper than a predicate.
    template <class F> GR_DEVICE void each_element(F f) const
    {
        const int own = opaque(first());
#pragma unroll
        for (int i = 0; i < N; i++) f(i, min(own + i * GR_WARP, loads.n_elements - 1));
    }

    // Calls f(i, address) for each element.
    template <class F> GR_DEVICE void gather(const Path &path, F f) const
    {
        each_element([&](int i, uint32_t element) {
            f(i, path.origin + element * path.stride + turns(0, element) * path.wraps[0] +
                     turns(1, element) * path.wraps[1]);
        });
    }

    // The same in half the instructions, for one wrap and steps of 32 bits.
    template <class F> GR_DEVICE void gather_near(const Path &path, F f) const
    {
        const int stride = opaque<int>(path.stride), wrap = opaque<int>(path.wraps[0]);
        each_element([&](int i, int element) {
            const int passed = opaque(turns(0, element));
            f(i, path.origin + int64_t{opaque(element)} * stride + int64_t{passed} * wrap);
        });
    }

  protected:
    const Params &params;
    const gr_stage_loads &loads;
    const int warp_first;
};

} // namespace gr
