// The two ways to map and fold a tile, over which every access pattern is a template. Each has:
//
//   Tile, Folds       its Cursor, and its folds as states.cuh takes them
//   Accumulator       one thread's states: add(cursor) for each tile, then publish()
#pragma once

#include "fold/states.cuh"
#include "gpu/abi/named.h"
#include "map/interpreter.cuh"
#include "sources/buffered.cuh"

namespace gr
{

// A row of the table in gpu/abi/named.h.
template <int LOADED, int MAP, int R, bool COUNTED> struct Named {
    // A tile of narrow integers has exact moments, so it need not be converted.
    static constexpr int FOLDED =
        MAP == GR_FN_float64 && (R != GR_R_moments || sizeof(Stored<LOADED>) > 2) ? GR_F64 : LOADED;
    using T = Stored<LOADED>;
    using V = Value<FOLDED>;
    static constexpr int W = GR_PACK_BYTES / sizeof(T);
    static constexpr int Q = GR_TILE_PACKS(sizeof(T));
    using Tile = Cursor<W, Q, MANY_ROWS>;
    using Folds = FixedFolds<R, FOLDED, COUNTED>;
    using States = Tally<R, FOLDED, COUNTED>;

    static GR_DEVICE V map(T stored)
    {
        const V x = Element<LOADED>::widen(stored);
        if constexpr (MAP < GR_FUNCTION_COUNT) return Function<MAP>::of(x, x);
        return x;
    }

    // Maps a tile, whose elements `read(i)` gives.
    template <int N, class Read> static GR_DEVICE Values<V, N> map_tile(uint32_t mask, Read read)
    {
        Values<V, N> v;
        v.mask = mask;
#ifdef __CUDA_ARCH__
        if constexpr (LOADED == GR_F32 && (MAP == GR_FN_cos || MAP == GR_FN_sin)) {
            // The library branches at this size, and a branch for each element would stop them
            // from overlapping. One test for the tile lets the compiler drop those.
            constexpr float large = 105615;
            float most = 0;
#pragma unroll
            for (int i = 0; i < N; i++) most = better<false>(most, fabsf(read(i)));
            if (most < large) {
#pragma unroll
                for (int i = 0; i < N; i++) {
                    __builtin_assume(!(fabsf(read(i)) >= large));
                    v.x[i] = map(read(i));
                }
                return v;
            }
        }
#endif
#pragma unroll
        for (int i = 0; i < N; i++) v.x[i] = map(read(i));
        return v;
    }

    struct Accumulator {
        const Params &params;
        const SharedStates home;
        States states;

        GR_DEVICE Accumulator(const Params &params, SharedStates home) : params(params), home(home)
        {
        }

        GR_DEVICE void add(const Tile &cursor)
        {
            Registers<Tile::N * sizeof(T)> raw = {};
            const uint32_t mask = cursor.template load<T, true>(0, raw);
            // Widened floats would not all fit in registers. A position needs the whole mask.
            constexpr bool halves =
                std::is_floating_point_v<V> && sizeof(V) > sizeof(T) && R != GR_R_arg_extreme;
            constexpr int N = halves ? Tile::N / 2 : Tile::N;
#pragma unroll
            for (int first = 0; first < Tile::N; first += N) {
                const auto v = map_tile<N>(mask >> first & first_bits(N),
                                           [&](int i) { return raw.template get<T>(first + i); });
                states.add(params.launch.folds[0], v, cursor);
            }
        }

        GR_DEVICE void publish() const { states.write(home); }
    };
};

// Any program whose values fit in lanes of WIDTH bytes. With FLOATS, only one that AnyTile
// takes, over a single row.
template <int WIDTH, bool FLOATS = false> struct Interpreted {
    static constexpr int N = AnyTile<WIDTH, FLOATS>::N;
    static constexpr int W = AnyTile<WIDTH, FLOATS>::W;
    static constexpr int Q = AnyTile<WIDTH, FLOATS>::Q;
    using Tile = Cursor<W, Q, FLOATS ? ONE_ROW : JOINED_ROWS>;
    using Folds = AnyFolds;

    // Lanes with room for it fold each kind of number in its widest dtype. The folds for the others
    // would be a third of the time that these interpreters take to compile.
    static constexpr bool WIDENS = WIDTH > 4 && !FLOATS;
    static constexpr unsigned WIDEST =
        GR_ONLY(GR_I64) | GR_ONLY(GR_U64) | GR_ONLY(GR_F64) | GR_ONLY(GR_C128);

    static GR_DEVICE constexpr int folded(int held_dtype)
    {
        if (!WIDENS) return held_dtype;
        switch (held_dtype) {
        case GR_I32: return GR_I64;
        case GR_U32: return GR_U64;
        case GR_F32: return GR_F64;
        case GR_C64: return GR_C128;
        default: return held_dtype;
        }
    }

    static GR_DEVICE constexpr unsigned all_folded(unsigned width_dtypes)
    {
        unsigned set = 0;
        for (int dtype = 0; dtype < GR_DTYPE_COUNT; dtype++)
            if (width_dtypes >> dtype & 1) set |= GR_ONLY(folded(dtype));
        return set;
    }

    // Calls `sink(fold, mapped, mask)` for each fold of the program, on one tile.
    template <bool FUSES = FLOATS, class Source, class Sink>
    static GR_DEVICE void run(const Params &params, const Source &source, Sink sink)
    {
        constexpr unsigned narrower = WIDENS ? AnyTile<WIDTH>::values & ~WIDEST : 0;
        const auto widening = [&](int j, int dtype, auto &mapped, uint32_t mask) GR_INLINED {
            with_dtype<narrower>(gr_held_dtype(dtype), [&](auto d) {
                mapped.template map<Value<d.value>>(
                    convert<Value<folded(d.value)>, Value<d.value>>);
            });
            sink(j, mapped, mask);
            // Later steps may use the value. An integer is still there, in the low word.
            with_dtype<narrower & GR_INEXACT>(gr_held_dtype(dtype), [&](auto d) {
                using Wide = Value<folded(d.value)>;
                mapped.template map<Wide>(convert<Value<d.value>, Wide>);
            });
        };
        interpret<WIDTH, FLOATS, FUSES>(params.launch.code, params.words, source, widening);
    }

    // Calls f(Constant<the dtype of the values that run() gives to a fold>).
    template <unsigned DTYPES, class F> static GR_DEVICE void with_folded(gr_fold fold, F f)
    {
        with_dtype<all_folded(DTYPES & AnyTile<WIDTH, FLOATS>::values)>(
            folded(gr_held_dtype(fold.dtype)), f);
    }

    template <int R, class F> static GR_DEVICE void with_values(gr_fold fold, F f)
    {
        with_folded<Reducer<R>::dtypes>(fold, f);
    }

    template <class V>
    static GR_DEVICE Values<V, N> values(const AnyTile<WIDTH, FLOATS> &mapped, uint32_t mask)
    {
        Values<V, N> v;
        v.mask = mask;
#pragma unroll
        for (int i = 0; i < N; i++) v.x[i] = mapped.template get<V>(i);
        return v;
    }

    // The mask of the values that a fold sees.
    static GR_DEVICE uint32_t seen_by(gr_fold f, const AnyTile<WIDTH, FLOATS> &mapped,
                                      uint32_t mask)
    {
        if (!f.skips_nan) return mask;
        with_folded<GR_INEXACT>(f, [&](auto d) {
            auto v = values<Value<d.value>>(mapped, mask);
            v.drop_nans();
            mask = v.mask;
        });
        return mask;
    }

    // The states stay in shared memory: there may be too many for registers.
    struct Accumulator {
        const Params &params;
        const SharedStates home;

        GR_DEVICE Accumulator(const Params &params, SharedStates home) : params(params), home(home)
        {
            clear_states<Folds>(params.launch, home);
        }

        GR_DEVICE void add(const Tile &cursor)
        {
            const auto sink = [&](int j, const AnyTile<WIDTH, FLOATS> &mapped, uint32_t mask)
                                  GR_INLINED { fold_lanes(j, mapped, mask, cursor); };
            if constexpr (FLOATS)
                run(params, Buffered<AnyTile<WIDTH, FLOATS>, Tile>{params, cursor}, sink);
            else
                run(params, cursor, sink);
        }

        template <class Positions>
        GR_DEVICE void fold_lanes(int j, const AnyTile<WIDTH, FLOATS> &mapped, uint32_t mask,
                                  const Positions &positions)
        {
            const gr_fold f = params.launch.folds[j];
            const int offset = params.launch.state_offsets[j];
            mask = seen_by(f, mapped, mask);
            with_reducer(f.reducer, [&](auto r) GR_INLINED {
                constexpr int R = r.value;
                with_values<R>(f, [&](auto d) {
                    State<R> state = home.get<R>(offset);
                    using V = Value<d.value>;
                    // A second copy of the fold, with no selects in it.
                    if (FLOATS && GR_COMMON_REDUCERS >> R & 1 && std::is_floating_point_v<V> &&
                        mask == first_bits(N))
                        fold<R, d.value>(state, f.least, values<V>(mapped, first_bits(N)),
                                         positions);
                    else
                        fold<R, d.value>(state, f.least, values<V>(mapped, mask), positions);
                    home.set<R>(offset, state);
                });
            });
        }

        GR_DEVICE void publish() const {}
    };
};

} // namespace gr
