// The map of the compiled tier's keyed kernels. It gives each fold its values in the dtype that the
// interpreters hold them in, and says what it loads, as sources/loaders.cuh describes.
#pragma once

#include "fold/fixed_folds.cuh"
#include "map/generated.cuh"

namespace gr
{

template <class Outputs> constexpr bool is_any_masked = false;
template <class... Outputs>
constexpr bool is_any_masked<List<Outputs...>> = (Outputs::is_masked || ...);

// Patterns compile the code of each fold for every tile, though they run it only on its own.
template <class Tile, class V> struct TileOfOneFold {
    static constexpr int N = Tile::N;
    const Tile &tile;

    template <class Wanted> GR_DEVICE Wanted get(int i) const
    {
        if constexpr (std::is_same_v<Wanted, V>) return tile.x[i];
        return {};
    }
};

template <class Program, int LENGTH> struct GeneratedKeyed {
    static constexpr int N = LENGTH, OPERANDS = Program::Inputs::COUNT;
    static constexpr bool has_mask = is_any_masked<typename Program::Outputs>;

    static GR_DEVICE constexpr int folded(int dtype) { return gr_held_dtype(dtype); }

    template <unsigned DTYPES, class F> static GR_DEVICE void with_folded(gr_fold fold, F f)
    {
        with_dtype<DTYPES & GR_NUMBERS>(folded(fold.dtype), f);
    }

    template <class Source, class Sink>
    static GR_DEVICE void run(const Params &params, const gr_code &code, const Source &source,
                              Sink sink)
    {
        GeneratedTyped<Program>::run(
            params, code, source, [&](auto out, const auto &tile, uint32_t mask) GR_INLINED {
                using V = Value<folded(decltype(out)::dtype)>;
                sink(out, TileOfOneFold<std::decay_t<decltype(tile)>, V>{tile}, mask);
            });
    }

    template <class F> static GR_DEVICE void each_operand(F f)
    {
        Program::Inputs::each([&](auto in, int k) GR_INLINED {
            if constexpr (!decltype(in)::is_counter) f(k, typename decltype(in)::Type{});
        });
    }
};

} // namespace gr
