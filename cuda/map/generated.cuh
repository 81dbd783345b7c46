// The maps of the compiled tier, which run a program in straight code (straight.cuh) over a tile.
#pragma once

#include "map/straight.cuh"

namespace gr
{

// N elements of each of a program's operands, as they lie in memory.
template <class Program, int N> struct InputTiles {
    template <class In> struct Tile : Registers<N * sizeof(typename In::Type)> {
    };

    Record<Tile, typename Program::Inputs> tiles = {};

    // The source is given each operand's number as a Constant.
    template <class Source> GR_DEVICE void load(const Source &source)
    {
        Program::Inputs::each([&](auto in, int) GR_INLINED {
            using In = decltype(in);
            if constexpr (In::is_counter)
                source.count(Constant<In::index>{}, tiles[in]);
            else
                source.template load<typename In::Type>(Constant<In::index>{}, tiles[in]);
        });
    }

    template <class In> GR_DEVICE Value<In::dtype> value(In in, int i) const
    {
        return Element<In::dtype>::widen(tiles[in].template get<typename In::Type>(i));
    }
};

// A source that has loaded them already overloads this.
template <class Program, class Source>
GR_DEVICE InputTiles<Program, Source::N> inputs_of(const Source &source)
{
    InputTiles<Program, Source::N> inputs;
    inputs.load(source);
    return inputs;
}

// N values of each of a program's outputs.
template <class Program, int N> struct OutputTiles {
    template <class Out> struct Tile : TypedTile<Value<Out::dtype>, N> {
        uint32_t kept;
    };

    Record<Tile, typename Program::Outputs> tiles = {};

    // Maps some elements into the end of each tile, whose other values move up to make room.
    template <int COUNT, class Inputs>
    GR_DEVICE void append(const int64_t *constants, const Inputs &inputs)
    {
        append_each<COUNT>(constants,
                           [&](auto in, int i) GR_INLINED { return inputs.value(in, i); });
    }

    // The same, where `input(Input{}, i)` gives a value.
    template <int COUNT, class Read>
    GR_DEVICE void append_each(const int64_t *constants, Read input)
    {
        if constexpr (COUNT < N) {
            Program::Outputs::each([&](auto out, int) GR_INLINED {
#pragma unroll
                for (int i = 0; i < N - COUNT; i++) tiles[out].x[i] = tiles[out].x[i + COUNT];
                tiles[out].kept >>= COUNT;
            });
        }
        // Longer groups would overlap more, and hold more values at each branch.
        constexpr int GROUP = COUNT % 4 == 0 ? 4 : COUNT % 2 == 0 ? 2 : 1;
#pragma unroll
        for (int first = 0; first < COUNT; first += GROUP) {
            const auto load = [&](auto in) GR_INLINED {
                return group_of<GROUP>([&](int i) { return input(in, first + i); });
            };
            const auto keep = [&](auto out, const auto &values, const auto &kept) GR_INLINED {
#pragma unroll
                for (int i = 0, at = N - COUNT + first; i < GROUP; i++, at++) {
                    tiles[out].x[at] = member(values, i);
                    tiles[out].kept |= uint32_t{member(kept, i) != 0} << at;
                }
            };
            Program::element(constants, load, keep);
        }
    }

    // Calls sink(Output{}, tile, mask) for each.
    template <class Sink> GR_DEVICE void give(uint32_t present, Sink sink) const
    {
        Program::Outputs::each([&](auto out, int) GR_INLINED {
            sink(out, tiles[out], out.is_masked ? present & tiles[out].kept : present);
        });
    }
};

// Maps a source's tile, and gives the sink a TypedTile of each output. In more than one piece it
// takes fewer registers and less code, and the source must have piece<LENGTH>(i).
template <class Program, int PIECES, class Source, class Sink>
GR_DEVICE void map_straight(const int64_t *constants, const Source &source, Sink sink)
{
    constexpr int LENGTH = Source::N / PIECES;
    OutputTiles<Program, Source::N> outputs;
    if constexpr (PIECES == 1) {
        outputs.template append<LENGTH>(constants, inputs_of<Program>(source));
    } else {
#pragma unroll 1
        for (int i = 0; i < PIECES; i++)
            outputs.template append<LENGTH>(constants,
                                            inputs_of<Program>(source.template piece<LENGTH>(i)));
    }
    outputs.give(source.mask(), sink);
}

// Stands in for Interpreted<WIDTH, LEAN>, and like it may be Widened.
template <class Program, int WIDTH, int LEAN = GR_GENERAL, int PIECES = 1>
struct Generated : ProgramMap<WIDTH, LEAN> {
    template <class Source, class Sink>
    static GR_DEVICE void run(const Params &params, const gr_code &code, const Source &source,
                              Sink sink)
    {
        map_straight<Program, PIECES>(constants_of(params, code), source,
                                      [&](auto out, const auto &values, uint32_t mask) GR_INLINED {
                                          AnyTile<WIDTH, LEAN> tile = {};
#pragma unroll
                                          for (int i = 0; i < Source::N; i++)
                                              tile.set(i, values.x[i]);
                                          sink(out, tile, mask);
                                      });
    }
};

// For a source of any length, and folds that take each value in its own dtype.
template <class Program, int PIECES = 1> struct GeneratedTyped {
    static GR_DEVICE constexpr int folded(int dtype) { return dtype; }

    template <class Source, class Sink>
    static GR_DEVICE void run(const Params &params, const gr_code &code, const Source &source,
                              Sink sink)
    {
        map_straight<Program, PIECES>(constants_of(params, code), source, sink);
    }
};

// The same, but folds take floats as a Widened interpreter gives them, and so round alike. Integers
// may stay narrow.
template <class Program, int WIDTH, int PIECES> struct GeneratedWidened {
    static GR_DEVICE constexpr int folded(int dtype)
    {
        return gr_dtype_in(dtype, GR_INTEGRAL) ? dtype : Widened<ProgramMap<WIDTH>>::folded(dtype);
    }

    template <class Source, class Sink>
    static GR_DEVICE void run(const Params &params, const gr_code &code, const Source &source,
                              Sink sink)
    {
        const auto widen = [&](auto out, const auto &values, uint32_t mask) GR_INLINED {
            using Wide = Value<folded(decltype(out)::dtype)>;
            TypedTile<Wide, Source::N> tile;
#pragma unroll
            for (int i = 0; i < Source::N; i++) tile.x[i] = convert<Wide>(values.x[i]);
            sink(out, tile, mask);
        };
        map_straight<Program, PIECES>(constants_of(params, code), source, widen);
    }
};

} // namespace gr
