// The short pattern, for outputs that would leave a thread only a few tiles, or a tile mostly
// empty. A block puts the elements of many outputs in shared memory, the stage, and then a thread,
// or a team of lanes, folds each output. This file folds; copied.cuh and mapped.cuh are the two
// ways to fill the stage.
#pragma once

#include "fold/fixed_folds.cuh"
#include "fold/stage.cuh"

namespace gr
{

GR_DEVICE int rank_in_team(const gr_stage &stage)
{
    return threadIdx.x & ((1 << stage.log2_fold_team) - 1);
}

// Calls f(output, leads), where one lane of each output's team leads. Teams need whole warps, so a
// spare team repeats the last output, and none of it leads.
template <class F> GR_DEVICE void each_output(const gr_stage &stage, F f)
{
    const int log2_team = stage.log2_fold_team;
    const int end = stage.n_outputs + (lane_id() >> log2_team);
    const int last_led = rank_in_team(stage) == 0 ? stage.n_outputs - 1 : -1;
#pragma unroll 1
    for (int output = threadIdx.x >> log2_team; output < end; output += blockDim.x >> log2_team)
        f(min(output, stage.n_outputs - 1), output <= last_led);
}

// Where in the stage an output's first element is.
GR_DEVICE int position_of(const Params &params, int output)
{
    return static_cast<int>(
        params.offset(params.launch.stage.outputs, params.index_array(), output));
}

// Maps and folds each of a block's outputs from one plane of the stage, with the states in
// registers. The folds and results are the program's from `first_fold` and `first_result` on.
// There is code for only the gr_stage_tiles in TILES.
template <class Map, class Folds, unsigned TILES = GR_ALL_STAGE_TILES> class StagedOutputs
{
    using T = typename Map::Loaded;
    using States = typename Folds::States;
    static constexpr int RESULTS = Folds::Results::COUNT; // 0 if only the launch knows.

  public:
    GR_DEVICE StagedOutputs(const Params &params, const Plane<T> &plane, int first_fold,
                            int first_result)
        : params(params), launch(params.launch), stage(launch.stage), plane(plane),
          first_result(first_result), first_array(launch.first_output + first_result)
    {
#pragma unroll
        for (int j = 0; j < Folds::COUNT; j++) folds[j] = launch.folds[first_fold + j];
#pragma unroll
        for (int r = 0; r < RESULTS; r++) origins[r] = params.origin(first_array + r, blockIdx.x);
    }

    // The block's first element is at position `start`.
    GR_DEVICE void fold(int start) const
    {
        if constexpr ((TILES & GR_TINY_TILES) != 0) {
            if (gr_folds_tiny(&stage, folds, Folds::COUNT)) return fold_tiny(plane.straight(start));
        }
        if constexpr ((TILES & ~GR_TINY_TILES) != 0) {
            each_output(stage, [&](int output, bool leads) GR_INLINED {
                const States states =
                    fold_share(start + position_of(params, output)).of_team(stage.log2_fold_team);
                if (!leads) return;
                states.finish(folds, &params.result(first_result), launch.length, [&](int r) {
                    return origin(r) + params.offset(stage.outputs, first_array + r, output);
                });
            });
        }
    }

  private:
    // Of the block's first output, in a result.
    GR_DEVICE int64_t origin(int r) const
    {
        if constexpr (RESULTS > 0) return origins[r];
        return params.origin(first_array + r, blockIdx.x);
    }

    // Folds this rank's share of the output whose elements start at `position`: first the tiles of
    // neighbours, and then the elements that the team takes in turn.
    GR_DEVICE States fold_share(int position) const
    {
        const int log2_team = stage.log2_fold_team;
        const int rank = rank_in_team(stage);
        States states = Folds::start(params, {});

        if constexpr ((TILES & GR_NEIGHBOURS) != 0) {
            constexpr int N = GR_STAGE_TILE(sizeof(T));
#pragma unroll 1
            for (int first = rank * N; first < stage.tiled_length; first += N << log2_team) {
                const auto raw = plane.template read<N>(position + first);
                const auto tile =
                    fetched<N>(first_bits(N), [&](int i) { return raw.template get<T>(i); });
                fold_tile<Map, USUALLY_WHOLE>(params, folds, states, tile, Run{first, 1});
            }
        }

        const int count =
            share_of(static_cast<int>(launch.length) - stage.tiled_length, rank, log2_team);
        const int first = stage.tiled_length + rank;
        const T *from = plane.straight(position + first * stage.step);
        const int gap = stage.step << log2_team;
        const auto positions = [&](int done) {
            return Run{first + (done << log2_team), 1 << log2_team};
        };
        int done = 0;
        if constexpr ((TILES & GR_EIGHTS) != 0) {
#pragma unroll 1
            for (; done + 8 <= count; done += 8) {
                const auto tile =
                    fetched<8>(first_bits(8), [&](int i) { return from[(done + i) * gap]; });
                fold_tile<Map, USUALLY_WHOLE>(params, folds, states, tile, positions(done));
            }
        }
        if constexpr ((TILES & GR_UP_TO_FOURS) != 0) {
#pragma unroll 1
            for (; done < count; done += 4) {
                const auto tile = fetched<4>((1U << min(count - done, 4)) - 1, [&](int i) {
                    return from[min(done + i, count - 1) * gap];
                });
                fold_tile<Map, OFTEN_PARTIAL>(params, folds, states, tile, positions(done));
            }
        }
        return states;
    }

    // With a few elements to each output, the work around the fold would be most of the work. Here
    // the outputs lie along one axis, a thread has the whole of each, and no tile has a mask.
    GR_DEVICE void fold_tiny(const T *elements) const
    {
        gr_fold flags[Folds::COUNT];
#pragma unroll
        for (int j = 0; j < Folds::COUNT; j++) flags[j] = {0, 0, folds[j].least, false};
        const int pitch = static_cast<int>(params.stride(stage.outputs, params.index_array()));
        const auto stride = [&](int r) { return params.stride(stage.outputs, first_array + r); };
        // Next to a slow merge, or to other results, the general way to finish costs little.
        const bool is_usual = !Folds::merges_slowly && stage.usual_results >> first_result & 1;
        int64_t at = origin(0) + threadIdx.x * stride(0);
#pragma unroll 1
        for (int output = threadIdx.x; output < stage.n_outputs;
             output += blockDim.x, at += blockDim.x * stride(0)) {
            const States states = fold_whole(elements + output * pitch, flags);
            const auto address = [&](int r) { return r ? origin(r) + output * stride(r) : at; };
            if constexpr (RESULTS == 1) {
                if (is_usual) {
                    states.template finish<true>(flags, nullptr, launch.length, address);
                    continue;
                }
            }
            states.finish(flags, &params.result(first_result), launch.length, address);
        }
    }

    GR_DEVICE States fold_whole(const T *elements, const gr_fold *flags) const
    {
        const int length = static_cast<int>(launch.length), step = stage.step;
        States states = Folds::start(params, {});
        const auto add = [&](auto size, int first) GR_INLINED {
            constexpr int N = decltype(size)::value;
            if constexpr ((TILES & GR_TINY_TILE(N)) != 0) {
                const T *from = elements + first * step;
                const auto tile = fetched<N>(first_bits(N), [&](int i) { return from[i * step]; });
                fold_tile<Map, OFTEN_PARTIAL>(params, flags, states, tile, Run{first, 1});
            }
        };
        int first = gr_first_tiny_tile(length);
        if (first == 3)
            add(Constant<3>{}, 0);
        else if (first == 2)
            add(Constant<2>{}, 0);
        else if (first == 5)
            add(Constant<5>{}, 0);
        // Eights repay their code only beside a slow merge, but all that round have to tile alike.
        if constexpr (Folds::rounds && 8 * sizeof(T) <= GR_TILE_BYTES) {
#pragma unroll 1
            for (; first + 8 <= length; first += 8) add(Constant<8>{}, first);
        }
#pragma unroll 1
        for (; first < length; first += 4) add(Constant<4>{}, first);
        return states;
    }

    const Params &params;
    const gr_launch &launch;
    const gr_stage &stage;
    const Plane<T> plane;
    const int first_result, first_array;
    gr_fold folds[Folds::COUNT];
    int64_t origins[RESULTS > 0 ? RESULTS : 1];
};

} // namespace gr
