// The folds of a named bundle, which gpu/abi/bundles.h describes: a fixed list, of which the launch
// says which places are in use and where in shared memory their states go.
#pragma once

#include "fold/fixed_folds.cuh"
#include "gpu/abi/bundles.h"

namespace gr
{

template <int DTYPE, int PLACE>
constexpr int placed_reducer = gr_bundled_fold(PLACE, DTYPE).reducer;

// Calls f(Index<place>, its offset) for each place that is in use.
template <bool HAS_MOMENTS, class F> GR_DEVICE void each_used_place(const gr_launch &launch, F f)
{
    each_below<GR_COUNT_PLACE + 1>([&](auto place) GR_INLINED {
        if constexpr (HAS_MOMENTS || decltype(place)::value != GR_MOMENTS_PLACE) {
            if (launch.state_offsets[place] != GR_VACANT) f(place, launch.state_offsets[place]);
        }
    });
}

// Writes each result r to at(r). `state_at(Index<place>)` gives a state.
template <int DTYPE, bool HAS_MOMENTS, class StateAt, class Address>
GR_DEVICE void finish_places(const gr_launch &launch, const gr_result *results, StateAt state_at,
                             Address at)
{
    const auto folded = [&](auto place) GR_INLINED {
        constexpr int PLACE = decltype(place)::value;
        gr_folded x = {gr_bundled_fold(PLACE, DTYPE), {}};
        x.fold.skips_nan = launch.folds[0].skips_nan;
        Reducer<placed_reducer<DTYPE, PLACE>>::in(x.state) = state_at(place);
        return x;
    };
#pragma unroll 1
    for (int r = 0; r < launch.n_results; r++) {
        void *to = reinterpret_cast<void *>(at(r));
        each_below<GR_COUNT_PLACE + 1>([&](auto place) GR_INLINED {
            constexpr int PLACE = decltype(place)::value;
            if constexpr (HAS_MOMENTS || PLACE != GR_MOMENTS_PLACE) {
                if (results[r].first != PLACE) return;
                // The host allows no others, and as constants they leave far less code.
                gr_result result = results[r];
                result.has_initial = false;
                if (PLACE != GR_COUNT_PLACE) result.dtype = DTYPE;
                gr_result_write(placed_reducer<DTYPE, PLACE>, &result, folded(place),
                                folded(Index<gr_second_place(PLACE)>{}), launch.length, to);
            }
        });
    }
}

// The extremes are kept as values, in half the registers and instructions of their states.
template <int DTYPE, bool HAS_MOMENTS> class NamedBundleStates
{
    using V = Value<DTYPE>;
    static constexpr int SUM = placed_reducer<DTYPE, GR_SUM_PLACE>;

  public:
    GR_DEVICE explicit NamedBundleStates(const gr_launch &launch) : launch(launch) {}

    GR_DEVICE void write(SharedStates to) const
    {
        each_used_place<HAS_MOMENTS>(launch, [&](auto place, int offset) GR_INLINED {
            to.set<placed_reducer<DTYPE, decltype(place)::value>>(offset, state_at(place));
        });
    }

    // All the folds treat NaN alike.
    template <class Map, Fill FILL, class Targets, class Tile, class Positions>
    GR_DEVICE void add(const gr_fold *folds, Targets, const Tile &tile, uint32_t mask,
                       const Positions &positions)
    {
        auto v = values_of<V>(tile, mask);
        if (folds[0].skips_nan) v.drop_nans();
        if (FILL == USUALLY_WHOLE && v.mask == first_bits(Tile::N)) {
            v.mask = first_bits(Tile::N); // Now the compiler knows it too.
            add_values(v, positions);
        } else {
            add_values(v, positions);
        }
    }

    GR_DEVICE NamedBundleStates of_team(int log2_team) const
    {
        NamedBundleStates team = *this;
        if (log2_team == 0) return team;
#pragma unroll 1
        for (int distance = 1 << log2_team >> 1; distance > 0; distance >>= 1) {
            team.count += __shfl_xor_sync(ALL_LANES, team.count, distance);
            team.most = extreme<false>(team.most, __shfl_xor_sync(ALL_LANES, team.most, distance));
            team.least =
                extreme<true>(team.least, __shfl_xor_sync(ALL_LANES, team.least, distance));
        }
        if (uses(GR_SUM_PLACE)) team.sum = merge_team<SUM, V>(sum, log2_team);
        if (uses(GR_MOMENTS_PLACE)) team.moments = merge_team<GR_R_moments, V>(moments, log2_team);
        return team;
    }

    template <class Address>
    GR_DEVICE void finish(const gr_fold *, const gr_result *results, int64_t, Address at) const
    {
        finish_places<DTYPE, HAS_MOMENTS>(
            launch, results, [&](auto place) GR_INLINED { return state_at(place); }, at);
    }

  private:
    GR_DEVICE bool uses(int place) const { return launch.state_offsets[place] != GR_VACANT; }

    template <bool LEAST> static GR_DEVICE V extreme(V a, V b)
    {
        return extreme_of<LEAST>(Values<V, 2>{{a, b}, first_bits(2)});
    }

    // The moments come last, so that the tile is out of the registers when their merge needs them.
    template <int N, class Positions>
    GR_DEVICE void add_values(const Values<V, N> &v, const Positions &positions)
    {
        count += __popc(v.mask);
        if (uses(GR_MAX_PLACE)) most = extreme<false>(most, extreme_of<false>(v));
        if (uses(GR_MIN_PLACE)) least = extreme<true>(least, extreme_of<true>(v));
        if (uses(GR_SUM_PLACE)) fold<SUM, DTYPE>(sum, false, v, positions);
        if constexpr (HAS_MOMENTS) {
            if (uses(GR_MOMENTS_PLACE)) fold<GR_R_moments, DTYPE>(moments, false, v, positions);
        }
    }

    template <int PLACE> GR_DEVICE auto state_at(Index<PLACE>) const
    {
        if constexpr (PLACE == GR_SUM_PLACE) {
            return sum;
        } else if constexpr (PLACE == GR_MOMENTS_PLACE) {
            return moments;
        } else if constexpr (PLACE == GR_COUNT_PLACE) {
            return gr_count{count};
        } else {
            const gr_value best = to_value(PLACE == GR_MIN_PLACE ? least : most);
            return count ? gr_extreme_lift(gr_bundled_fold(PLACE, DTYPE), best, 0)
                         : gr_extreme_identity();
        }
    }

    const gr_launch &launch;
    uint64_t count = 0;
    V most = lowest<V>, least = highest<V>;
    State<SUM> sum = Reducer<SUM>::identity();
    gr_moments moments = gr_moments_identity();
};

template <int DTYPE, bool HAS_MOMENTS> struct NamedBundle {
    using States = NamedBundleStates<DTYPE, HAS_MOMENTS>;
    using Results = List<>;
    static constexpr int COUNT = 1; // The folds whose flags are read.
    static constexpr bool is_fixed = true, merges_slowly = true, rounds = true;
    static constexpr int words_in_flight = 8;

    template <class F> static GR_DEVICE void each(const gr_launch &launch, F f)
    {
        each_used_place<HAS_MOMENTS>(launch, [&](auto place, int offset) GR_INLINED {
            constexpr int PLACE = decltype(place)::value;
            f(Constant<placed_reducer<DTYPE, PLACE>>{}, PLACE, offset);
        });
    }

    template <class Address>
    static GR_DEVICE void finish(const Params &params, SharedStates states, Address at)
    {
        const gr_launch &launch = params.launch;
        const auto state_at = [&](auto place) GR_INLINED {
            constexpr int PLACE = decltype(place)::value, R = placed_reducer<DTYPE, PLACE>;
            const int offset = launch.state_offsets[PLACE];
            return offset == GR_VACANT ? Reducer<R>::identity() : states.get<R>(offset);
        };
        finish_places<DTYPE, HAS_MOMENTS>(launch, &params.result(0), state_at,
                                          [&](int r) { return at(launch.first_output + r); });
    }

    static GR_DEVICE States start(const Params &params, SharedStates)
    {
        return States(params.launch);
    }
};

} // namespace gr
