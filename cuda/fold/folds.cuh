// The folds of a program, and the results that are made from them. Every pattern that folds is a
// template over a list of them, which is either read from the parameter (InterpretedFolds, here) or
// fixed at compile time (fixed_folds.cuh). A fold is known by its number j, and its state by the
// offset of its first word. Each list has:
//
//   each_index(launch, f)         calls f(j) for each fold
//   each(launch, f)               calls f(Constant<reducer>, j, offset) for each fold
//   with_fold<Map>(launch, j, f)  calls f(Constant<reducer>, Constant<dtype>, offset), with the
//                                 dtype in which the map gives that fold its values
//   describe(launch, j)           the gr_fold
//   finish(params, words, at)     writes each result of one output, to at(its array)
//   start(params, home)           a thread's states, which take tiles through add() and are in the
//                                 shared memory at `home` after write(home)
#pragma once

#include "fold/states.cuh"
#include "map/map.cuh"

namespace gr
{

template <class V, class Tile>
GR_DEVICE Values<V, Tile::N> values_of(const Tile &tile, uint32_t mask)
{
    Values<V, Tile::N> v;
    v.mask = mask;
#pragma unroll
    for (int i = 0; i < Tile::N; i++) v.x[i] = tile.template get<V>(i);
    return v;
}

// The mask of the values that a fold sees.
template <class Map, class Tile>
GR_DEVICE uint32_t seen_by(gr_fold f, const Tile &tile, uint32_t mask)
{
    if (!f.skips_nan) return mask;
    Map::template with_folded<GR_INEXACT>(f, [&](auto d) {
        auto v = values_of<Value<d.value>>(tile, mask);
        v.drop_nans();
        mask = v.mask;
    });
    return mask;
}

// Tiles that are usually whole repay a second copy of a fold's code, with no selects in it. The
// compiler may fuse products and sums there that a select keeps apart, so two kernels that are to
// give the same bits need the same Fill.
enum Fill { USUALLY_WHOLE, OFTEN_PARTIAL };

// Maps a source's tile and folds it into a thread's states. `folds` has the flags of each fold.
template <class Map, Fill FILL, class States, class Source, class Positions>
GR_DEVICE void fold_tile(const Params &params, const gr_fold *folds, States &states,
                         const Source &source, const Positions &positions)
{
    Map::run(params, params.launch.code, source,
             [&](auto targets, const auto &tile, uint32_t mask) GR_INLINED {
                 states.template add<Map, FILL>(folds, targets, tile, mask, positions);
             });
}

template <class Folds> GR_DEVICE void clear_states(const gr_launch &launch, SharedStates states)
{
    Folds::each(launch, [&](auto r, int, int offset) {
        states.set<r.value>(offset, Reducer<r.value>::identity());
    });
}

// Any folds that the interpreters of this width take.
template <int WIDTH> struct InterpretedFolds {
    static constexpr int MOST_WORDS = GR_WIDTH_STATE_WORDS(WIDTH);
    static constexpr bool is_fixed = false;
    static constexpr int words_in_flight = 4; // When partial states are loaded.

    template <class F> static GR_DEVICE void with_taken_reducer(int reducer, F f)
    {
        with_reducer(reducer, [&](auto r) GR_INLINED {
            if constexpr (Reducer<r.value>::words <= MOST_WORDS) f(r);
        });
    }

    template <class F> static GR_DEVICE void each_index(const gr_launch &launch, F f)
    {
#pragma unroll 1
        for (int j = 0; j < launch.n_folds; j++) f(j);
    }

    template <class F> static GR_DEVICE void each(const gr_launch &launch, F f)
    {
        each_index(launch, [&](int j) GR_INLINED {
            with_taken_reducer(launch.folds[j].reducer,
                               [&](auto r) GR_INLINED { f(r, j, launch.state_offsets[j]); });
        });
    }

    // No code is compiled for reducers that have any of the traits in EXCLUDED.
    template <class Map, int EXCLUDED = 0, class F>
    static GR_DEVICE void with_fold(const gr_launch &launch, int j, F f)
    {
        const gr_fold fold = launch.folds[j];
        const int offset = launch.state_offsets[j];
        with_taken_reducer(fold.reducer, [&](auto r) GR_INLINED {
            if constexpr (!gr_reducer_has(r.value, static_cast<gr_trait>(EXCLUDED)))
                Map::template with_folded<Reducer<r.value>::dtypes>(
                    fold, [&](auto d) GR_INLINED { f(r, d, offset); });
        });
    }

    static GR_DEVICE gr_fold describe(const gr_launch &launch, int j) { return launch.folds[j]; }

    template <class Address>
    static GR_DEVICE void finish(const Params &params, SharedStates states, Address at)
    {
        const gr_launch &launch = params.launch;
        const auto folded = [&](int j) {
            const gr_fold fold = launch.folds[j];
            if (gr_state_words(fold.reducer) > MOST_WORDS) __builtin_unreachable();
            return states.folded(fold, launch.state_offsets[j]);
        };
#pragma unroll 1
        for (int r = 0; r < launch.n_results; r++) {
            const gr_result &result = params.result(r);
            const gr_folded first = folded(result.first);
            gr_result_write(first.fold.reducer, &result, first, folded(gr_second_fold(&result)),
                            launch.length, reinterpret_cast<void *>(at(launch.first_output + r)));
        }
    }

    // They are in shared memory all along, since there may be too many for registers. A second copy
    // of every reducer's code would double the time to compile, so they have only the one for any
    // mask.
    struct States {
        const gr_launch &launch;
        const SharedStates home;

        template <class Map, Fill FILL, class Tile, class Positions>
        GR_DEVICE void add(const gr_fold *folds, Target target, const Tile &tile, uint32_t mask,
                           const Positions &positions) const
        {
            static_assert(FILL == OFTEN_PARTIAL);
            const gr_fold f = folds[target.first];
            mask = seen_by<Map>(f, tile, mask);
            with_fold<Map>(launch, target.first, [&](auto r, auto d, int offset) GR_INLINED {
                add_one<r.value, d.value>(offset, f.least, tile, mask, positions);
            });
        }

        template <int R, int DTYPE, class Tile, class Positions>
        GR_DEVICE void add_one(int offset, bool least, const Tile &tile, uint32_t mask,
                               const Positions &positions) const
        {
            State<R> state = home.get<R>(offset);
            fold<R, DTYPE>(state, least, values_of<Value<DTYPE>>(tile, mask), positions);
            home.set<R>(offset, state);
        }

        GR_DEVICE void write(SharedStates) const {}
    };

    static GR_DEVICE States start(const Params &params, SharedStates home)
    {
        clear_states<InterpretedFolds>(params.launch, home);
        return {params.launch, home};
    }
};

using AnyFolds = InterpretedFolds<16>;

} // namespace gr
