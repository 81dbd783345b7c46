// The pairwise pattern around an interpreter. One kernel both folds and keeps the best, since
// nearly all of its code is the interpreter's.
#pragma once

#include "patterns/pairs/best.cuh"
#include "patterns/pairs/walk.cuh"

namespace gr
{

// Calls f(values, mask, i) for each piece `i` that has any. A lean interpreter maps more values at
// once than a generated kernel has registers for, and both have to fold the same tiles.
template <class Piece, class Tile, class F>
GR_DEVICE void each_piece(const Tile &tile, uint32_t mask, F f)
{
    if constexpr (Piece::N == Tile::N) {
        f(tile, mask, 0);
    } else {
        static_assert(2 * Piece::N == Tile::N);
#pragma unroll 1
        for (int i = 0; i < 2 && mask; i++, mask >>= Piece::N) {
            constexpr int WORDS = Piece::BYTES / 4;
            Piece piece;
#pragma unroll
            for (int w = 0; w < WORDS; w++)
                piece.tile.words[w] = i ? tile.tile.words[WORDS + w] : tile.tile.words[w];
            f(piece, mask & first_bits(Piece::N), i);
        }
    }
}

template <class Map, class Folds> GR_DEVICE void interpret_pairs(const gr_pair_parameter &p)
{
    using Piece = AnyTile<Map::WIDTH>;
    const Params params(p.base);
    const gr_launch &launch = params.launch;
    const BlockShare share = share_of_pairs(launch, p.pairs);
    const Seat seat(launch);
    const auto states = Folds::start(params, seat.states(launch));
    const auto with_best = [&](auto f) GR_INLINED {
        Map::template with_folded<GR_REALS>(launch.folds[0], [&](auto d) GR_INLINED {
            using V = Value<decltype(d)::value>;
            f(Best<V>{seat.states(launch), p.pairs.k, p.pairs.largest != 0}, V{});
        });
    };
    if (p.pairs.k) with_best([](auto best, auto) { best.clear(); });

    const PairWalk<GivenLayout> walk(params, p.pairs, share);
    walk.each_tile<Map::N>(seat.output, seat.rank, [&](const auto &source) GR_INLINED {
        const auto sink = [&](Target target, const auto &tile, uint32_t present) GR_INLINED {
            each_piece<Piece>(tile, present, [&](const Piece &x, uint32_t mask, int i) GR_INLINED {
                const auto columns = source.template piece<Piece::N>(i);
                if (!p.pairs.k)
                    return states.template add<Map, OFTEN_PARTIAL>(launch.folds, target, x, mask,
                                                                   columns);
                with_best([&](auto best, auto v) GR_INLINED {
                    best.add(values_of<decltype(v)>(x, mask), columns.column);
                });
            });
        };
        Map::run(params, launch.code, source, sink);
    });

    if (p.pairs.k)
        with_best([&](auto best, auto) GR_INLINED { best.merge_and_finish(p, share); });
    else
        merge_and_finish<Folds>(params, share);
}

} // namespace gr
