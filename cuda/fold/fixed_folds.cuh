// A list of folds that is fixed at compile time, so that a thread holds their states in registers.
// The flags of each fold, and the form of each result, are read at run time unless they are Known.
#pragma once

#include "base/list.cuh"
#include "fold/folds.cuh"
#include "fold/warp.cuh"

namespace gr
{

template <int REDUCER, int DTYPE> struct Fold {
    static constexpr int reducer = REDUCER, dtype = DTYPE;

    static GR_DEVICE gr_fold describe(gr_fold given)
    {
        return {REDUCER, DTYPE, given.least, given.skips_nan};
    }
};

template <int REDUCER, int DTYPE, bool LEAST, bool SKIPS_NAN>
struct KnownFold : Fold<REDUCER, DTYPE> {
    static GR_DEVICE gr_fold describe(gr_fold) { return {REDUCER, DTYPE, LEAST, SKIPS_NAN}; }
};

// The folds that a result is made from. If it is known to be as gr_usual_result describes, all of
// it is constant, and little code is left.
template <int FIRST, int SECOND = FIRST, bool IS_USUAL = false> struct Result {
    static constexpr int first = FIRST, second = SECOND;
    static constexpr bool is_usual = IS_USUAL;

    static GR_DEVICE const gr_result &describe(const gr_result &given) { return given; }
};

template <int FIRST, int SECOND, int KIND, int DTYPE, bool HAS_INITIAL>
struct KnownResult : Result<FIRST, SECOND == GR_NO_FOLD ? FIRST : SECOND> {
    static GR_DEVICE gr_result describe(const gr_result &given)
    {
        return {KIND, DTYPE, FIRST, SECOND, HAS_INITIAL, given.parameter, given.initial};
    }
};

template <class Folds> class RegisterStates;
template <class FoldList, class ResultList> struct FixedFolds;

template <class... Folds, class ResultList> struct FixedFolds<List<Folds...>, ResultList> {
    using States = RegisterStates<FixedFolds>;
    using Results = ResultList;
    static constexpr int COUNT = sizeof...(Folds);
    static constexpr int WORDS = (gr_state_words(Folds::reducer) + ...);

    static constexpr bool is_fixed = true;
    static constexpr bool merges_slowly = (has_slow_merge<Folds::reducer> || ...);
    static constexpr bool rounds = (gr_reducer_rounds(Folds::reducer) || ...);
    static constexpr int words_in_flight = COUNT > 2 ? 4 : 16;

    template <int J> using Item = typename Nth<J, Folds...>::Type;

    template <int J> static GR_DEVICE constexpr int offset_of()
    {
        if constexpr (J == 0)
            return 0;
        else
            return offset_of<J - 1>() + Reducer<Item<J - 1>::reducer>::words;
    }

    // Calls f(Fold{}, j, offset).
    template <class F> static GR_DEVICE void each_item(F f)
    {
        each_below<COUNT>([&](auto j) GR_INLINED {
            constexpr int J = decltype(j)::value;
            f(Item<J>{}, j, offset_of<J>());
        });
    }

    // Calls f(Fold{}, offset) for fold j. Given an int, it inlines f for every fold.
    template <int J, class F> static GR_DEVICE void with_item(Index<J>, F f)
    {
        f(Item<J>{}, offset_of<J>());
    }

    template <class F> static GR_DEVICE void with_item(int j, F f)
    {
        each_item([&](auto item, int index, int offset) GR_INLINED {
            if (index == j) f(item, offset);
        });
    }

    template <class F> static GR_DEVICE void each_index(const gr_launch &, F f)
    {
        each_below<COUNT>(f);
    }

    template <class F> static GR_DEVICE void each(const gr_launch &, F f)
    {
        each_item([&](auto item, int j, int offset)
                      GR_INLINED { f(Constant<decltype(item)::reducer>{}, j, offset); });
    }

    template <class Map, int = 0, class J, class F>
    static GR_DEVICE void with_fold(const gr_launch &, J j, F f)
    {
        with_item(j, [&](auto item, int offset) GR_INLINED {
            using Own = decltype(item);
            f(Constant<Own::reducer>{}, Constant<Map::folded(Own::dtype)>{}, offset);
        });
    }

    template <class J> static GR_DEVICE gr_fold describe(const gr_fold *folds, J j)
    {
        gr_fold fold = {};
        with_item(j, [&](auto item, int) { fold = item.describe(folds[j]); });
        return fold;
    }

    template <class J> static GR_DEVICE gr_fold describe(const gr_launch &launch, J j)
    {
        return describe(launch.folds, j);
    }

    template <class Address>
    static GR_DEVICE void finish(const Params &params, SharedStates states, Address at)
    {
        const gr_launch &launch = params.launch;
        States::read(states).finish(launch.folds, &params.result(0), launch.length,
                                    [&](int r) { return at(launch.first_output + r); });
    }

    static GR_DEVICE States start(const Params &, SharedStates) { return {}; }
};

// The states of a fixed list of folds, which start as their identities. Every offset is a constant
// once the functions here are inlined: any other would send the words to local memory.
template <class Folds> class RegisterStates
{
  public:
    GR_DEVICE RegisterStates()
    {
        set_each([](auto r, int) { return Reducer<r.value>::identity(); });
    }

    template <int R> GR_DEVICE State<R> get(int offset) const
    {
        return StateWords<int, const uint64_t>{words, 1}.template get<R>(offset);
    }

    template <int R> GR_DEVICE void set(int offset, State<R> state)
    {
        StateWords<int>{words, 1}.template set<R>(offset, state);
    }

    template <class Words> static GR_DEVICE RegisterStates read(const Words &from)
    {
        RegisterStates states;
        states.set_each([&](auto r, int offset) { return from.template get<r.value>(offset); });
        return states;
    }

    template <class Words> GR_DEVICE void write(const Words &to) const
    {
        Folds::each_item([&](auto item, int, int offset) {
            constexpr int R = decltype(item)::reducer;
            to.template set<R>(offset, get<R>(offset));
        });
    }

    template <class Map, Fill FILL, class Targets, class Tile, class Positions>
    GR_DEVICE void add(const gr_fold *folds, Targets targets, const Tile &tile, uint32_t mask,
                       const Positions &positions)
    {
        constexpr int DTYPE = Map::folded(Targets::dtype);
        auto v = values_of<Value<DTYPE>>(tile, mask);
        if (Folds::describe(folds, Index<Targets::first>{}).skips_nan) v.drop_nans();
        if (FILL == USUALLY_WHOLE && v.mask == first_bits(Tile::N)) {
            v.mask = first_bits(Tile::N); // Now the compiler knows it too.
            add_values<Map, DTYPE>(folds, targets, v, positions);
        } else {
            add_values<Map, DTYPE>(folds, targets, v, positions);
        }
    }

    GR_DEVICE RegisterStates then(const RegisterStates &next) const
    {
        return changed([&](auto r, auto state, int offset) {
            return Reducer<r.value>::merge(state, next.template get<r.value>(offset));
        });
    }

    GR_DEVICE RegisterStates of_lane(int lane) const
    {
        return changed(
            [&](auto r, auto state, int) { return state_of_lane<r.value>(state, lane); });
    }

    GR_DEVICE RegisterStates of_team(int log2_team) const
    {
        RegisterStates team;
        Folds::each_item([&](auto item, int, int offset) GR_INLINED {
            using Item = decltype(item);
            constexpr int R = Item::reducer;
            team.template set<R>(offset,
                                 merge_team<R, Value<Item::dtype>>(get<R>(offset), log2_team));
        });
        return team;
    }

    // Writes each result r to at(r). With ARE_USUAL, the caller knows that they all are.
    template <bool ARE_USUAL = false, class Address>
    GR_DEVICE void finish(const gr_fold *folds, const gr_result *results, int64_t length,
                          Address at) const
    {
        Folds::Results::each([&](auto item, int r) GR_INLINED {
            using Item = decltype(item);
            constexpr int R = Folds::template Item<Item::first>::reducer;
            const gr_folded first = folded(folds, Index<Item::first>{});
            const gr_folded second = folded(folds, Index<Item::second>{});
            void *to = reinterpret_cast<void *>(at(r));
            if constexpr (ARE_USUAL || Item::is_usual) {
                const gr_result usual =
                    gr_usual_result(first.fold.dtype, R, Item::second != Item::first);
                gr_result_write(R, &usual, first, second, length, to);
            } else {
                const gr_result &result = Item::describe(results[r]);
                gr_result_write(R, &result, first, second, length, to);
            }
        });
    }

  private:
    // Sets each state to f(Constant<reducer>, offset).
    template <class F> GR_DEVICE void set_each(F f)
    {
        Folds::each_item([&](auto item, int, int offset) GR_INLINED {
            constexpr int R = decltype(item)::reducer;
            set<R>(offset, f(Constant<R>{}, offset));
        });
    }

    // A copy with each state replaced by f(Constant<reducer>, state, offset).
    template <class F> GR_DEVICE RegisterStates changed(F f) const
    {
        RegisterStates copy;
        copy.set_each([&](auto r, int offset)
                          GR_INLINED { return f(r, get<decltype(r)::value>(offset), offset); });
        return copy;
    }

    template <class Map, int DTYPE, class Targets, class TileValues, class Positions>
    GR_DEVICE void add_values(const gr_fold *folds, Targets targets, const TileValues &v,
                              const Positions &positions)
    {
        targets.each([&](auto j) GR_INLINED {
            Folds::with_item(j, [&](auto item, int offset) GR_INLINED {
                constexpr int R = decltype(item)::reducer;
                if constexpr (Map::folded(decltype(item)::dtype) == DTYPE) {
                    State<R> state = get<R>(offset);
                    fold<R, DTYPE>(state, item.describe(folds[j]).least, v, positions);
                    set<R>(offset, state);
                }
            });
        });
    }

    template <class J> GR_DEVICE gr_folded folded(const gr_fold *folds, J j) const
    {
        gr_folded x = {};
        Folds::with_item(j, [&](auto item, int offset) {
            constexpr int R = decltype(item)::reducer;
            x.fold = item.describe(folds[j]);
            Reducer<R>::in(x.state) = get<R>(offset);
        });
        return x;
    }

    uint64_t words[Folds::WORDS];
};

} // namespace gr
