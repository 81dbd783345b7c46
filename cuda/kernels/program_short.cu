// The short pattern for any program: a block's elements are mapped in full tiles, whichever outputs
// they belong to, and staged for the folds. The parts have lanes of 4 and 8 bytes.
// Parts: 2
#include "patterns/short.cuh"
#include "sources/striped.cuh"

namespace gr
{

template <int WIDTH> class ShortProgram
{
  public:
    GR_DEVICE explicit ShortProgram(const Params &params)
        : params(params), launch(params.launch), stage(launch.stage)
    {
    }

    GR_DEVICE void run() const
    {
#pragma unroll 1
        for (int first = warp_in_block() * StripedTile<N>::WARP_ELEMENTS;
             first < stage.loads.n_elements; first += blockDim.x * N)
            map(StripedTile<N>(params, first));
        __syncthreads();
        if (!stage.folds_apart) return fold_any();
#pragma unroll 1
        for (int r = 0; r < launch.n_results; r++) fold_apart(r);
    }

  private:
    using Held = Bits<WIDTH>;
    static constexpr int N = AnyTile<WIDTH>::N;

    GR_DEVICE Plane<Held> values(int j) const
    {
        return {stage, stage.values_at_bytes + stage.planes[j] * stage.plane_bytes};
    }

    GR_DEVICE uint8_t *masks(int j) const
    {
        return shared_at<uint8_t>(stage.masks_at_bytes + stage.planes[j] * stage.mask_plane_bytes);
    }

    GR_DEVICE void map(const StripedTile<N> &tile) const
    {
        const auto sink = [&](int j, const AnyTile<WIDTH> &mapped, uint32_t mask) GR_INLINED {
            values(j).write(tile.first(), mapped.tile);
            if (!stage.mask_plane_bytes) return;
#pragma unroll
            for (int i = 0; i < N; i++) masks(j)[tile.first() + i * GR_WARP] = mask >> i & 1;
        };
        Interpreted<WIDTH>::template run<true>(params, tile, sink);
    }

    GR_DEVICE void fold_apart(int result) const
    {
        constexpr int FLOAT = AnyTile<WIDTH>::FLOAT;
        const int j = params.result(result).first;
        const Plane<Value<FLOAT>> plane = {stage, values(j).at_bytes};
        with_reducer(launch.folds[j].reducer, [&](auto r) GR_INLINED {
            constexpr int R = r.value;
            if constexpr (GR_COMMON_REDUCERS >> R & 1 && Reducer<R>::dtypes >> FLOAT & 1)
                fold_outputs<Named<FLOAT, GR_FN_none, R, false>>(params, result, launch.folds[j],
                                                                 plane, 0);
        });
    }

    template <int R, int DTYPE> GR_DEVICE State<R> fold_one(int j, int position) const
    {
        const int log2_team = stage.log2_fold_team;
        const int rank = rank_in_team(stage);
        const auto place = [&](int i) { return position + (rank + (i << log2_team)) * stage.step; };
        return fold_run<R, DTYPE>(
            launch.folds[j], share_of(static_cast<int>(launch.length), rank, log2_team), rank,
            log2_team, [&](int i) { return values(j).template at<Value<DTYPE>>(place(i)); },
            [&](int i) { return !stage.mask_plane_bytes || masks(j)[place(i)]; });
    }

    GR_DEVICE void fold_any() const
    {
        const SharedStates states = shared_states(launch, threadIdx.x);
        each_output(stage, [&](int output, bool leads) GR_INLINED {
            const int position =
                static_cast<int>(params.offset(stage.outputs, params.index_array(), output));
            AnyFolds::each(launch, [&](auto r, int j, int offset) GR_INLINED {
                constexpr int R = r.value;
                Interpreted<WIDTH>::template with_values<R>(
                    launch.folds[j], [&](auto d) GR_INLINED {
                        states.set<R>(offset, fold_one<R, d.value>(j, position));
                    });
            });
            if (!leads) return;
            AnyFolds::finish(params, states, [&](int k) {
                return params.origin(k, blockIdx.x) + params.offset(stage.outputs, k, output);
            });
        });
    }

    const Params &params;
    const gr_launch &launch;
    const gr_stage &stage;
};

} // namespace gr

extern "C" __global__ void __launch_bounds__(GR_BLOCK_THREADS, GR_PART == 0 ? 4 : 3)
    program_short(const __grid_constant__ gr_parameter p)
{
    const gr::Params params(p);
    gr::ShortProgram<4 << GR_PART>(params).run();
}
