// The sources of generated kernels, which know how each array lies: see gpu/abi/access.h.
#pragma once

#include "map/generated.cuh"
#include "sources/cursor.cuh"
#include "sources/striped.cuh"

namespace gr
{

// That of all the outputs, if they are stored, and then of each operand.
template <int STORED, int... LOADED> struct Accesses {
    static constexpr int stored = STORED, COUNT = sizeof...(LOADED);

    static GR_DEVICE constexpr int loaded(int k)
    {
        const int each[] = {LOADED..., GR_ANY_ACCESS};
        return each[k];
    }
};

template <int W, int Q, int WALKS, class Access> class KnownCursor : public Cursor<W, Q, WALKS>
{
    using Base = Cursor<W, Q, WALKS>;

  public:
    using Base::N;

    static GR_DEVICE constexpr int access(int k) { return Access::loaded(k); }

    GR_DEVICE KnownCursor(const Params &params, int64_t output) : Base(params, output)
    {
#pragma unroll
        for (int k = 0; k < Access::COUNT; k++) origins[k] = params.origin(k, output);
    }

    template <int WHOLE_Q>
    GR_DEVICE KnownCursor(const KnownCursor<W, WHOLE_Q, WALKS, Access> &whole, int first_pack)
        : Base(whole, first_pack)
    {
#pragma unroll
        for (int k = 0; k < Access::COUNT; k++) origins[k] = whole.origins[k];
    }

    template <int LENGTH> GR_DEVICE KnownCursor<W, LENGTH / W, WALKS, Access> piece(int i) const
    {
        return {*this, i * (LENGTH / W)};
    }

    template <class T, int K> GR_DEVICE void load(Constant<K>, Registers<N * sizeof(T)> &tile) const
    {
        this->template load_from<T, Access::loaded(K)>(K, origins[K], tile);
    }

    template <int K> GR_DEVICE void count(Constant<K>, Registers<N * 8> &tile) const
    {
        if constexpr ((Access::loaded(K) & ~GR_WRAPPED) == GR_STRIDED)
            this->template count_from<Access::loaded(K)>(K, origins[K], tile);
        else
            Base::count(K, tile);
    }

    template <class T> GR_DEVICE void store(int k, const Registers<N * sizeof(T)> &tile) const
    {
        Base::template store<T, Access::stored>(k, tile);
    }

    int64_t origins[Access::COUNT + 1];
};

// Loads up to BATCH tiles of one row at once. Where a tile has few bytes, one for each thread is
// too little to keep memory busy, and the geometry allows no more threads.
template <class Known, class Program, int BATCH> class Batched : public Known
{
  public:
    using Known::Known;
    using Inputs = InputTiles<Program, Known::N>;

    template <class F> GR_DEVICE void each_tile(int64_t tile, int rank, F f)
    {
        this->seek(tile, rank);
#pragma unroll 1
        while (this->is_in_row()) {
            Inputs later[BATCH - 1];
#pragma unroll
            for (int i = 0; i < BATCH - 1; i++) {
                Known cursor = *this;
                if (cursor.skip_to_whole(i + 1)) later[i].load(cursor);
            }
            inputs = {};
            inputs.load(static_cast<const Known &>(*this));
#pragma unroll 1
            for (int left = BATCH - 1;; left--) {
                f();
                if (!this->advance() || left == 0) break;
                inputs = later[0];
#pragma unroll
                for (int i = 1; i < BATCH - 1; i++) later[i - 1] = later[i];
            }
        }
    }

    Inputs inputs;
};

template <class Program, class Known, int BATCH>
GR_DEVICE const InputTiles<Program, Known::N> &
inputs_of(const Batched<Known, Program, BATCH> &source)
{
    return source.inputs;
}

template <int LENGTH, int PACK, class Access> class KnownStripes : public StripedTile<LENGTH, PACK>
{
    using Base = StripedTile<LENGTH, PACK>;

  public:
    using Base::Base;

    template <int PART> GR_DEVICE KnownStripes<PART, PACK, Access> piece(int i) const
    {
        return {this->params, this->warp_first + i * PART * GR_WARP};
    }

    template <class T, int K>
    GR_DEVICE void load(Constant<K>, Registers<LENGTH * sizeof(T)> &tile) const
    {
        if constexpr (Access::loaded(K) == GR_ANY_ACCESS)
            Base::template load<T>(K, tile);
        else
            Base::template load_known<T, Access::loaded(K)>(K, tile);
    }
};

} // namespace gr
