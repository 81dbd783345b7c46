// The short pattern for a ProgramMap. A block's elements are mapped in full tiles, whichever
// outputs they belong to, and the stage is filled with a plane of values for each fold.
#pragma once

#include "gpu/abi/bundles.h"
#include "map/named.cuh"
#include "patterns/short/outputs.cuh"
#include "sources/striped.cuh"

namespace gr
{

template <class Map, class Folds, class Source = StripedTile<Map::N>> class ShortMapped
{
  public:
    GR_DEVICE explicit ShortMapped(const Params &params)
        : params(params), launch(params.launch), stage(launch.stage)
    {
    }

    GR_DEVICE void run() const
    {
        fill_stage();
        if (stage.folds_apart)
            fold_apart<GR_ALL_STAGE_TILES>();
        else
            fold_together();
    }

    // For a kernel that knows which gr_stage_tiles it folds apart: none, if it folds together.
    template <unsigned TILES> GR_DEVICE void run() const
    {
        fill_stage();
        if constexpr (TILES != 0)
            fold_apart<TILES>();
        else
            fold_together();
    }

  private:
    GR_DEVICE void fill_stage() const
    {
#pragma unroll 1
        for (int first = warp_in_block() * Source::WARP_ELEMENTS; first < stage.loads.n_elements;
             first += blockDim.x * Map::N)
            map(Source(params, first));
        __syncthreads();
    }

    GR_DEVICE Plane<Bits<Map::WIDTH>> values(int j) const
    {
        return {stage, stage.values_at_bytes + stage.planes[j] * stage.plane_bytes};
    }

    GR_DEVICE uint8_t *masks(int j) const
    {
        return shared_at<uint8_t>(stage.masks_at_bytes + stage.planes[j] * stage.mask_plane_bytes);
    }

    GR_DEVICE void map(const Source &source) const
    {
        const auto sink = [&](auto targets, const auto &mapped, uint32_t mask) GR_INLINED {
            if constexpr (Source::PACK > 1)
                values(targets.first).write_packs(source.first(), mapped.tile);
            else
                values(targets.first).write(source.first(), mapped.tile);
            if (!stage.mask_plane_bytes) return;
#pragma unroll
            for (int i = 0; i < Map::N; i++)
                masks(targets.first)[source.first() + Source::distance(i)] = mask >> i & 1;
        };
        Map::run(params, launch.code, source, sink);
    }

    template <unsigned TILES> GR_DEVICE void fold_apart() const
    {
#pragma unroll 1
        for (int r = 0; r < launch.n_results; r++) make_result<TILES>(r);
    }

    // Makes one result for all the outputs, as a named variant would: see gr_folds_apart.
    template <unsigned TILES> GR_DEVICE void make_result(int result) const
    {
        const int j = params.result(result).first;
        Folds::template with_fold<Map>(launch, j, [&](auto r, auto d, int) GR_INLINED {
            if constexpr (gr_goes_apart(r.value, d.value, Map::WIDTH, Folds::is_fixed)) {
                using Identity = Named<d.value, GR_FN_none, r.value, false>;
                const Plane<Value<d.value>> plane = {stage, values(j).at_bytes};
                StagedOutputs<Identity, typename Identity::Folds, TILES>(params, plane, j, result)
                    .fold(0);
            }
        });
    }

    // Makes all the results of one output after another.
    GR_DEVICE void fold_together() const
    {
        const SharedStates states = shared_states(launch, threadIdx.x);
        each_output(stage, [&](int output, bool leads) GR_INLINED {
            const int position = position_of(params, output);
            Folds::each_index(launch, [&](auto j) GR_INLINED {
                Folds::template with_fold<Map>(
                    launch, j, [&](auto r, auto d, int offset) GR_INLINED {
                        states.set<r.value>(offset, fold_one<r.value, d.value>(j, position));
                    });
            });
            if (!leads) return;
            Folds::finish(params, states, [&](int k) {
                return params.origin(k, blockIdx.x) + params.offset(stage.outputs, k, output);
            });
        });
    }

    template <int R, int DTYPE, class J> GR_DEVICE State<R> fold_one(J j, int position) const
    {
        const int log2_team = stage.log2_fold_team;
        const int rank = rank_in_team(stage);
        const auto place = [&](int i) { return position + (rank + (i << log2_team)) * stage.step; };
        return fold_run<R, DTYPE>(
            Folds::describe(launch, j), share_of(static_cast<int>(launch.length), rank, log2_team),
            rank, log2_team, [&](int i) { return values(j).template at<Value<DTYPE>>(place(i)); },
            [&](int i) { return !stage.mask_plane_bytes || masks(j)[place(i)]; });
    }

    const Params &params;
    const gr_launch &launch;
    const gr_stage &stage;
};

} // namespace gr
