// The short pattern, for outputs of a few elements each, which would leave a tile mostly empty. A
// block puts the elements of many outputs in shared memory, and then a thread folds each output.
#pragma once

#include "stage.cuh"
#include "variants.cuh"

namespace gr
{

// Folds and finishes a block's outputs, for a program with one result and no mask.
template <class Folds, int DTYPE, class T, class Map>
GR_DEVICE void fold_outputs(const Space &space, const Plane<T> &plane, int first_position, Map map)
{
    const gr_launch &launch = space.launch;
    const gr_axes outputs = launch.stage.outputs;
    const int64_t origin = space.origin(launch.first_output, blockIdx.x);
#pragma unroll 1
    for (int output = threadIdx.x; output < launch.stage.n_outputs; output += blockDim.x) {
        const int position =
            first_position + static_cast<int>(space.offset(outputs, space.index_array(), output));
        const int64_t address = origin + space.offset(outputs, launch.first_output, output);
        uint64_t words[GR_MAX_STATE_WORDS + 1];
        const SharedStates states = {words, 1};
        Folds::each(launch, [&](auto r, int, int offset) {
            states.set<r.value>(offset, fold_plane<r.value, DTYPE>(launch.folds[0],
                                                                   static_cast<int>(launch.length),
                                                                   plane, position, map));
        });
        Folds::finish(space, states, [=](int) { return address; });
    }
}

// Copies a block's rows as they are. Each keeps its offset from a 16-byte boundary, so all but its
// ends move in whole packs however it is aligned.
template <class T>
GR_DEVICE void copy_rows(const Space &space, const Plane<T> &plane, int64_t origin)
{
    const gr_walk &walk = space.launch.walk;
    const int log2_team = plane.stage.log2_team;
    const int team = 1 << log2_team;
    const int member = threadIdx.x & (team - 1);
    const int row_bytes = static_cast<int>(walk.row_length * sizeof(T));
#pragma unroll 1
    for (int row = threadIdx.x >> log2_team; row < walk.n_rows; row += blockDim.x >> log2_team) {
        const int64_t from = origin + space.row_offset(0, row);
        const int to =
            static_cast<int>(origin & (GR_PACK_BYTES - 1)) + row * plane.stage.row_pitch_bytes;
        const int head = min(-to & (GR_PACK_BYTES - 1), row_bytes);
        const int body = (row_bytes - head) & -GR_PACK_BYTES;
#pragma unroll 1
        for (int at = head + member * GR_PACK_BYTES; at < head + body; at += team * GR_PACK_BYTES)
            start_copy(plane.template at_byte<uint4>(to + at), from + at);
#pragma unroll 1
        for (int loose = member * sizeof(T); loose < row_bytes - body; loose += team * sizeof(T)) {
            const int at = loose < head ? loose : loose + body;
            plane.at_byte(to + at) = read_global<T>(from + at);
        }
    }
    await_copies();
}

// For a named variant, which maps as it folds.
template <class Variant> GR_DEVICE void reduce_short(const Space &space)
{
    using T = typename Variant::T;
    const Plane<T> plane = {space.launch.stage, 0};
    const int64_t origin = space.origin(0, blockIdx.x);
    copy_rows(space, plane, origin);
    __syncthreads();
    fold_outputs<typename Variant::Folds, Variant::FOLDED>(
        space, plane, static_cast<int>(origin & (GR_PACK_BYTES - 1)) / sizeof(T),
        [](T x) { return Variant::map(x); });
}

// For any program: the block's elements are mapped as if they were one output's, in full tiles.
template <int LANE> class ShortProgram
{
  public:
    GR_DEVICE explicit ShortProgram(const Space &space)
        : space(space), launch(space.launch), stage(launch.stage)
    {
    }

    GR_DEVICE void run() const
    {
        typename Variant::Tile cursor(space, blockIdx.x);
#pragma unroll 1
        for (int tile = 0; tile < static_cast<int>(launch.walk.n_tiles); tile++) {
            cursor.seek(tile, threadIdx.x);
            map(cursor);
        }
        __syncthreads();
        if (!(fold_alone<GR_R_sum, GR_F32>() || fold_alone<GR_R_extreme, GR_F32>() ||
              fold_alone<GR_R_long_sum, GR_F64>()))
            fold_any();
    }

  private:
    using Variant = Interpreted<LANE>;
    using Lane = Bits<LANE>;
    static constexpr int W = Variant::W, Q = Variant::Q;

    GR_DEVICE Plane<Lane> values(int j) const
    {
        return {stage, stage.values_at_bytes + stage.planes[j] * stage.plane_bytes};
    }

    GR_DEVICE Plane<uint8_t> masks(int j) const
    {
        return {stage, stage.masks_at_bytes + stage.planes[j] * stage.mask_plane_bytes};
    }

    GR_DEVICE void map(const typename Variant::Tile &cursor) const
    {
        const int row_length = static_cast<int>(launch.walk.row_length);
        interpret<LANE>(launch.code, space.words, cursor,
                        [&](int j, int, const Lanes<LANE> &lanes, uint32_t mask) {
                            values(j).template write<W, Q>(cursor, row_length, lanes.tile);
                            if (!stage.mask_plane_bytes) return;
                            Registers<W *Q> bytes = {};
#pragma unroll
                            for (int i = 0; i < W * Q; i++) bytes.set(i, uint8_t(mask >> i & 1));
                            masks(j).template write<W, Q>(cursor, row_length, bytes);
                        });
    }

    // The commonest programs have one fold, and choosing its code for each output would cost more
    // than folding it. Returns whether this is such a program.
    template <int R, int DTYPE> GR_DEVICE bool fold_alone() const
    {
        if constexpr (sizeof(Value<DTYPE>) == LANE) {
            const gr_fold f = launch.folds[0];
            if (launch.n_folds > 1 || launch.n_results > 1 || stage.mask_plane_bytes ||
                f.reducer != R || gr_lane_dtype(f.dtype) != DTYPE)
                return false;
            fold_outputs<FixedFolds<R, DTYPE, false>, DTYPE>(
                space, Plane<Value<DTYPE>>{stage, stage.values_at_bytes}, 0, Unchanged{});
        }
        return sizeof(Value<DTYPE>) == LANE;
    }

    GR_DEVICE void fold_any() const
    {
        const SharedStates states = shared_states(launch, threadIdx.x);
#pragma unroll 1
        for (int output = threadIdx.x; output < stage.n_outputs; output += blockDim.x) {
            const int position =
                static_cast<int>(space.offset(stage.outputs, space.index_array(), output));
            AnyFolds::each(launch, [&](auto r, int j, int offset) {
                constexpr int R = r.value;
                Variant::template with_values<R>(launch.folds[j], [&](auto d) {
                    using V = Value<d.value>;
                    const auto read = [&](int i) {
                        return values(j).template at<V>(position + i * stage.step);
                    };
                    const auto keeps = [&](int i) {
                        return !stage.mask_plane_bytes || masks(j).at(position + i * stage.step);
                    };
                    states.set<R>(offset, fold_run<R, d.value>(launch.folds[j],
                                                               static_cast<int>(launch.length),
                                                               read, keeps));
                });
            });
            AnyFolds::finish(space, states, [&](int k) {
                return space.origin(k, blockIdx.x) + space.offset(stage.outputs, k, output);
            });
        }
    }

    const Space &space;
    const gr_launch &launch;
    const gr_stage &stage;
};

} // namespace gr
