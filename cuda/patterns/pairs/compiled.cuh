// The pairwise pattern for generated programs. A thread may take several rows, since an SM reads
// the columns from shared memory more slowly than it works out a distance.
#pragma once

#include "fold/fixed_folds.cuh"
#include "map/generated.cuh"
#include "map/guessing.cuh"
#include "patterns/pairs/best.cuh"
#include "patterns/pairs/walk.cuh"

namespace gr
{

// What takes the values of one row: these folds, or a heap.
template <class Folds> struct FoldedRow {
    typename Folds::States states;

    GR_DEVICE void start(const gr_pair_parameter &, SharedStates) {}
    GR_DEVICE void end(SharedStates home) const { states.write(home); }

    template <bool IS_MASKED, int DTYPE, int... J>
    static GR_DEVICE constexpr bool takes_total(Output<IS_MASKED, DTYPE, J...>)
    {
        return (
            (Folds::template Item<J>::reducer == (DTYPE == GR_F64 ? GR_R_long_sum : GR_R_sum)) &&
            ...);
    }

    template <class Map, class Out, class Tile, class Source>
    GR_DEVICE void add(const gr_launch &launch, Out out, const Tile &tile, uint32_t mask,
                       const Source &source)
    {
        states.template add<Map, OFTEN_PARTIAL>(launch.folds, out, tile, mask, source);
    }

    static GR_DEVICE void finish(const gr_pair_parameter &p, BlockShare share)
    {
        merge_and_finish<Folds>(Params(p.base), share);
    }
};

template <class V, bool LARGEST> struct RankedRow {
    Best<V> best;

    GR_DEVICE void start(const gr_pair_parameter &p, SharedStates home)
    {
        best = {home, p.pairs.k, LARGEST};
        best.clear();
    }

    GR_DEVICE void end(SharedStates) const {}
    template <class Out> static GR_DEVICE constexpr bool takes_total(Out) { return false; }

    template <class Map, class Out, class Tile, class Source>
    GR_DEVICE void add(const gr_launch &, Out, const Tile &tile, uint32_t mask,
                       const Source &source) const
    {
        best.add(values_of<V>(tile, mask), source.column);
    }

    static GR_DEVICE void finish(const gr_pair_parameter &p, BlockShare share)
    {
        Best<V>::merge_and_finish(p, share);
    }
};

// A thread has ROWS rows, and tiles of N columns. If it GUESSES, it maps the whole tiles of all its
// rows together, as Guessing<HALVES> does.
template <class Program, class Layout, class Row, int N, int ROWS, bool GUESSES, int HALVES>
class CompiledPairs
{
    static constexpr int PIECE = 4;
    using Map = GeneratedTyped<Program, N / PIECE>;
    using Tile = PairTile<N, Layout>;

  public:
    GR_DEVICE explicit CompiledPairs(const gr_pair_parameter &p)
        : p(p), params(p.base), launch(params.launch), spacing(launch.block_outputs / ROWS)
    {
    }

    GR_DEVICE void run()
    {
        const BlockShare share = share_of_pairs(launch, p.pairs);
        const int rank = threadIdx.x / spacing, output = threadIdx.x - rank * spacing;
        const auto home = [&](int r) {
            return shared_states(launch, rank * launch.state_pitch + output + r * spacing);
        };
        each_below<ROWS>([&](auto r) GR_INLINED { rows[r].start(p, home(r)); });
        const PairWalk<Layout> walk(params, p.pairs, share);
        walk.template each_tile<N>(output, rank, [&](const Tile &tile) GR_INLINED {
            if constexpr (GUESSES)
                if (tile.n_left >= N && guess(tile)) return;
            map_carefully(tile);
        });
        each_below<ROWS>([&](auto r) GR_INLINED { rows[r].end(home(r)); });
        Row::finish(p, share);
    }

  private:
    // The rows take turns in the first place, so that there is code for only one.
    GR_DEVICE void map_carefully(const Tile &first)
    {
#pragma unroll 1
        for (int r = 0; r < ROWS; r++) {
            const Tile tile = first.further_down(r * spacing);
            Row row = rows[0];
            Map::run(params, launch.code, tile,
                     [&](auto out, const auto &values, uint32_t mask)
                         GR_INLINED { row.template add<Map>(launch, out, values, mask, tile); });
#pragma unroll
            for (int later = 1; later < ROWS; later++) rows[later - 1] = rows[later];
            rows[ROWS - 1] = row;
        }
    }

    GR_DEVICE void map_piece(const Tile &tile, int q, OutputTiles<Program, N> &outputs,
                             bool &is_right) const
    {
        const auto inputs = inputs_of<Program>(tile.template piece<PIECE>(q));
#pragma unroll
        for (int i = 0, at = q * PIECE; i < PIECE; i++, at++)
            Program::element(
                constants_of(params, launch.code),
                [&](auto in) GR_INLINED { return inputs.value(in, i); },
                [&](auto out, auto value, bool is_kept) GR_INLINED {
                    outputs.tiles[out].x[at] = value;
                    outputs.tiles[out].kept |= uint32_t{is_kept} << at;
                },
                Guessing<HALVES>{is_right});
    }

    // Returns false, having added nothing, if a guess was wrong. One is that a sum's tile has a
    // finite total, which is then all that the sum needs of it.
    GR_DEVICE bool guess(const Tile &first)
    {
        OutputTiles<Program, N> outputs[ROWS];
        bool is_right = true;
#pragma unroll
        for (int q = 0; q < N / PIECE; q++)
#pragma unroll
            for (int r = 0; r < ROWS; r++)
                map_piece(first.further_down(r * spacing), q, outputs[r], is_right);

        const auto each_output = [&](auto f) GR_INLINED {
            each_below<ROWS>([&](auto r) GR_INLINED {
                outputs[r].give(first_bits(N), [&](auto out, const auto &values, uint32_t mask)
                                                   GR_INLINED { f(r, out, values, mask); });
            });
        };
        each_output([&](int, auto out, const auto &values, uint32_t mask) GR_INLINED {
            if constexpr (Row::takes_total(decltype(out){}))
                is_right &= is_finite(total_of(values, mask).x[0]);
        });
        if (!is_right) return false;
        each_output([&](auto r, auto out, const auto &values, uint32_t mask) GR_INLINED {
            if constexpr (Row::takes_total(decltype(out){}))
                rows[r].template add<Map>(launch, out, total_of(values, mask), 1, first);
            else
                rows[r].template add<Map>(launch, out, values, mask, first);
        });
        return true;
    }

    template <class V> static GR_DEVICE auto total_of(const TypedTile<V, N> &values, uint32_t mask)
    {
        return TypedTile<V, 1>{{values_of<V>(values, mask).template total<V>(Unchanged{})}};
    }

    const gr_pair_parameter &p;
    const Params params;
    const gr_launch &launch;
    const int spacing; // From one of a thread's rows to the next.
    Row rows[ROWS];
};

} // namespace gr
