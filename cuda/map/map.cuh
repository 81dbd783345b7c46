// A map turns the elements of a source's tile into the values that are folded or stored. Every
// pattern is a template over one. Each map has:
//
//   WIDTH, N, W, Q     the bytes of an element of its tile, which is N long: Q packs of W
//   run(params, code, source, sink)
//                      maps one tile, and calls sink(targets, tile, mask) with each set of values.
//                      `tile.get<V>(i)` gives a value, and `mask` has a bit for each that counts
//   folded(dtype)      the dtype in which the sink is given the values of a fold of `dtype`
//   with_folded<DTYPES>(fold, f)
//                      calls f(Constant<that>) for a fold whose dtype is known only at run time,
//                      if it is in DTYPES
//
// Two refinements matter. A map that derives from ProgramMap gives its sink an AnyTile, which is
// what patterns need if they stage or store values. A map with one operand, which names its type
// as `Loaded` and takes a source of any length, can serve patterns that move raw elements.
#pragma once

#include "base/list.cuh"
#include "base/params.cuh"
#include "map/any_tile.cuh"
#include "sources/source.cuh"

namespace gr
{

// The fold, or the store, that takes some values of `dtype`.
struct Target {
    int first, dtype;

    template <class F> GR_DEVICE void each(F f) const { f(first); }
};

// The same when it is known at compile time. Folds that treat NaN alike may then be named together,
// and share the work of staging the values and finding the NaNs.
template <int DTYPE, int FIRST, int... OTHERS> struct Targets {
    static constexpr int first = FIRST, dtype = DTYPE;

    template <class F> GR_DEVICE void each(F f) const
    {
        f(Index<FIRST>{});
        (f(Index<OTHERS>{}), ...);
    }
};

// Values of one type, as a map's sink takes them.
template <class V, int LENGTH> struct TypedTile {
    static constexpr int N = LENGTH;
    V x[N];

    template <class> GR_DEVICE V get(int i) const { return x[i]; }
};

// All of a map but run(), for programs whose values are held in an AnyTile.
template <int BYTES, int LEAN = GR_GENERAL> struct ProgramMap {
    using Tile = AnyTile<BYTES, LEAN>;
    static constexpr int WIDTH = BYTES, N = Tile::N, W = Tile::W, Q = Tile::Q;

    static GR_DEVICE constexpr int folded(int dtype) { return gr_held_dtype(dtype); }

    template <unsigned DTYPES, class F> static GR_DEVICE void with_folded(gr_fold fold, F f)
    {
        with_dtype<DTYPES & Tile::values>(folded(fold.dtype), f);
    }
};

// A ProgramMap that gives folds each kind of number in its widest dtype, if its values have room.
// Folds of the other dtypes would be a third of the time that an interpreter takes to compile.
template <class Map> struct Widened : Map {
    using Tile = typename Map::Tile;

    static GR_DEVICE constexpr int folded(int dtype)
    {
        const int held = gr_held_dtype(dtype);
        if (Map::WIDTH == 4) return held;
        switch (held) {
        case GR_I32: return GR_I64;
        case GR_U32: return GR_U64;
        case GR_F32: return GR_F64;
        case GR_C64: return GR_C128;
        default: return held;
        }
    }

    template <unsigned DTYPES, class F> static GR_DEVICE void with_folded(gr_fold fold, F f)
    {
        with_dtype<all_folded(DTYPES & Tile::values)>(folded(fold.dtype), f);
    }

    template <class Source, class Sink>
    static GR_DEVICE void run(const Params &params, const gr_code &code, const Source &source,
                              Sink sink)
    {
        constexpr unsigned narrower = Tile::values & ~all_folded(Tile::values);
        Map::run(params, code, source, [&](auto targets, Tile &tile, uint32_t mask) GR_INLINED {
            with_dtype<narrower>(gr_held_dtype(targets.dtype), [&](auto d) {
                tile.template map<Value<d.value>>(convert<Value<folded(d.value)>, Value<d.value>>);
            });
            sink(targets, tile, mask);
            // Later steps may use the value. An integer is still there, in the low word.
            with_dtype<narrower & GR_INEXACT>(gr_held_dtype(targets.dtype), [&](auto d) {
                using Wide = Value<folded(d.value)>;
                tile.template map<Wide>(convert<Value<d.value>, Wide>);
            });
        });
    }

  private:
    static GR_DEVICE constexpr unsigned all_folded(unsigned dtypes)
    {
        unsigned set = 0;
        for (int dtype = 0; dtype < GR_DTYPE_COUNT; dtype++)
            if (dtypes >> dtype & 1) set |= GR_ONLY(folded(dtype));
        return set;
    }
};

} // namespace gr
