// A generated map of one operand that stands in for Named, and so serves the patterns that move raw
// elements. Each fold is given the tiles that it would be given by its own named variant.
#pragma once

#include "map/generated.cuh"
#include "map/named.cuh"

namespace gr
{

template <class Program, class Folds> class GeneratedNamed
{
    using In = typename Program::In0;

  public:
    using Loaded = typename In::Type;
    static constexpr int W = GR_PACK_BYTES / sizeof(Loaded), Q = GR_TILE_PACKS(sizeof(Loaded));

    static GR_DEVICE constexpr int folded(int dtype) { return dtype; }

    template <class Source, class Sink>
    static GR_DEVICE void run(const Params &params, const gr_code &code, const Source &source,
                              Sink sink)
    {
        with_only_operand<Loaded>(source, [&](auto read, uint32_t present) GR_INLINED {
            OutputTiles<Program, Source::N> outputs;
            outputs.template append_each<Source::N>(
                constants_of(params, code),
                [&](In, int i) GR_INLINED { return Element<In::dtype>::widen(read(i)); });
            outputs.give(present, [&](auto out, const auto &values, uint32_t mask) GR_INLINED {
                if constexpr (takes_halves<GR_R_sum, Value<decltype(out)::dtype>, Source::N>)
                    give_apart(out, values, mask, sink);
                else
                    sink(out, values, mask);
            });
        });
    }

  private:
    template <class Out, class Tile, class Sink>
    static GR_DEVICE void give_apart(Out out, const Tile &values, uint32_t mask, Sink sink)
    {
        using V = Value<Out::dtype>;
        constexpr int HALF = Tile::N / 2;
#pragma unroll
        for (int first = 0; first < Tile::N; first += HALF) {
            TypedTile<V, HALF> half;
#pragma unroll
            for (int i = 0; i < HALF; i++) half.x[i] = values.x[first + i];
            out.each([&](auto j) GR_INLINED {
                constexpr int J = decltype(j)::value;
                const Targets<Out::dtype, J> own = {};
                if constexpr (takes_halves<Folds::template Item<J>::reducer, V, Tile::N>)
                    sink(own, half, mask >> first & first_bits(HALF));
                else if (first == 0)
                    sink(own, values, mask);
            });
        }
    }
};

} // namespace gr
