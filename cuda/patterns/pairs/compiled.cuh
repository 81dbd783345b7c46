// The pairwise pattern for generated programs.
#pragma once

#include "fold/fixed_folds.cuh"
#include "map/generated.cuh"
#include "patterns/pairs/best.cuh"
#include "patterns/pairs/walk.cuh"

namespace gr
{

// A map that takes each step for a whole tile. It loads an operand only when that is needed and
// folds each value as soon as it is made, so its registers do not grow with the number of either.
template <class Program> struct GeneratedInSteps : GeneratedTyped<Program> {
    template <class Source, class Sink>
    static GR_DEVICE void run(const Params &params, const gr_code &code, const Source &source,
                              Sink sink)
    {
        constexpr int N = Source::N;
        const auto load = [&](auto in) GR_INLINED {
            using In = decltype(in);
            using T = typename In::Type;
            Registers<N * sizeof(T)> tile = {};
            source.template load<T>(Constant<In::index>{}, tile);
            return group_of<N>(
                [&](int i) { return Element<In::dtype>::widen(tile.template get<T>(i)); });
        };
        const auto give = [&](auto out, const auto &values, const auto &kept) GR_INLINED {
            TypedTile<Value<decltype(out)::dtype>, N> tile;
            uint32_t mask = 0;
#pragma unroll
            for (int i = 0; i < N; i++) {
                tile.x[i] = member(values, i);
                mask |= uint32_t{member(kept, i) != 0} << i;
            }
            sink(out, tile, source.mask() & mask);
        };
        Program::element(constants_of(params, code), load, give);
    }
};

template <class Map, class Layout, int N, int UNROLLED, class Folds>
GR_DEVICE void fold_pairs(const gr_pair_parameter &p)
{
    const Params params(p.base);
    const gr_launch &launch = params.launch;
    const BlockShare share = share_of_pairs(launch, p.pairs);
    const Seat seat(launch);
    auto states = Folds::start(params, seat.states(launch));
    const PairWalk<Layout> walk(params, p.pairs, share);
    walk.template each_tile<N, UNROLLED>(seat, [&](const auto &source) GR_INLINED {
        fold_tile<Map, USUALLY_WHOLE>(params, launch.folds, states, source, source);
    });
    states.write(seat.states(launch));
    merge_and_finish<Folds>(params, share);
}

template <class Map, class Layout, int N, int UNROLLED, class V, bool LARGEST>
GR_DEVICE void keep_best_pairs(const gr_pair_parameter &p)
{
    const Params params(p.base);
    const gr_launch &launch = params.launch;
    const BlockShare share = share_of_pairs(launch, p.pairs);
    const Seat seat(launch);
    const Best<V> best(seat.states(launch), p.pairs.k, LARGEST);
    best.clear();
    const PairWalk<Layout> walk(params, p.pairs, share);
    walk.template each_tile<N, UNROLLED>(seat, [&](const auto &source) GR_INLINED {
        Map::run(params, launch.code, source, [&](auto, const auto &tile, uint32_t mask) GR_INLINED {
            best.add(values_of<V>(tile, mask), source.column);
        });
    });
    best.merge_and_finish(params, p.pairs, share);
}

} // namespace gr
