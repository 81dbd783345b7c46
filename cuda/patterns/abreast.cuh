// The lines pattern down narrow columns, for a generated kernel. A thread takes C neighbouring
// outputs, and so loads whole words, where a warp would otherwise fetch 32 or 64 bytes at a time.
// A block has that many times fewer threads, and each output is folded in the same order.
#pragma once

#include "patterns/lines.cuh"
#include "sources/known.cuh"

namespace gr
{

// The inputs of C tiles, of which the cursor is at the first.
template <class Known, class Program, int C> class TilesAbreast
{
    template <class In> static constexpr bool is_abreast = Known::access(In::index) == GR_ABREAST;

    template <class In>
    struct Tile : Registers<Known::N * sizeof(typename In::Type) * (is_abreast<In> ? C : 1)> {
    };

  public:
    static constexpr int N = Known::N;

    GR_DEVICE explicit TilesAbreast(const Known &cursor) : cursor(cursor)
    {
        Program::Inputs::each([&](auto in, int) GR_INLINED {
            using In = decltype(in);
            if constexpr (is_abreast<In>)
                cursor.template load_from<Bits<C * sizeof(typename In::Type)>, GR_STRIDED>(
                    In::index, cursor.origins[In::index], tiles[in]);
        });
    }

    // Makes this the source of one of the tiles. Broadcast operands are loaded for each.
    GR_DEVICE void choose(const Params &params, int c)
    {
        column = c;
        Program::Inputs::each([&](auto in, int) GR_INLINED {
            using In = decltype(in);
            constexpr int K = In::index;
            if constexpr (!is_abreast<In>) {
                tiles[in] = {};
                cursor.template load_from<typename In::Type, Known::access(K)>(
                    K, cursor.origins[K] + c * params.stride(params.launch.kept, K), tiles[in]);
            }
        });
    }

    GR_DEVICE uint32_t mask() const { return cursor.mask(); }

    template <class In> GR_DEVICE Value<In::dtype> value(In in, int i) const
    {
        const int at = is_abreast<In> ? i * C + column : i;
        return Element<In::dtype>::widen(tiles[in].template get<typename In::Type>(at));
    }

  private:
    const Known &cursor;
    Record<Tile, typename Program::Inputs> tiles = {};
    int column = 0;
};

template <class Program, class Known, int C>
GR_DEVICE const auto &inputs_of(const TilesAbreast<Known, Program, C> &source)
{
    return source;
}

template <class Known, class Program, int C, class Map, class Folds>
GR_DEVICE void reduce_abreast(const Params &params)
{
    const gr_launch &launch = params.launch;
    const BlockShare share(launch);
    // The block's states are numbered as [rank][output], and this thread has the next C.
    const unsigned own = threadIdx.x * C;
    const int rank = own / launch.block_outputs;
    const int64_t output = share.first_output + (own - rank * launch.block_outputs);
    typename Folds::States states[C];
    Known cursor(params, gr_min(output, launch.n_kept - C));
    cursor.each_tile(share.split, rank, [&]() GR_INLINED {
        TilesAbreast<Known, Program, C> tiles(cursor);
        each_below<C>([&](auto c) GR_INLINED {
            tiles.choose(params, c);
            fold_tile<Map, USUALLY_WHOLE>(params, launch.folds, states[c], tiles, cursor);
        });
    });
    each_below<C>([&](auto c) GR_INLINED { states[c].write(shared_states(launch, own + c)); });
    merge_and_finish<Folds>(params, share);
}

} // namespace gr
