// The short pattern for a map of one operand. The stage is filled with raw elements, by copies that
// pass through no registers, and they are mapped as they are folded.
#pragma once

#include "patterns/short/outputs.cuh"

namespace gr
{

// Copies a block's rows in whole packs, with whatever lies around them in those, and so each row
// keeps its offset from a 16-byte boundary. Only the two packs that stick out of the array are
// copied in part.
template <class T>
GR_DEVICE void copy_rows(const Params &params, const Plane<T> &plane, int64_t origin)
{
    constexpr int PACK = GR_PACK_BYTES;
    const gr_walk &walk = params.launch.walk;
    const gr_stage &stage = plane.stage;
    const int log2_team = stage.log2_copy_team;
    const int member = threadIdx.x & ((1 << log2_team) - 1);
    const int row_bytes = static_cast<int>(walk.row_length * sizeof(T));
#pragma unroll 1
    for (int row = threadIdx.x >> log2_team; row < walk.n_rows; row += blockDim.x >> log2_team) {
        const int64_t from = origin + params.row_offset(0, row);
        const int to = static_cast<int>(origin & (PACK - 1)) + row * stage.row_pitch_bytes;
        const int least = -clamp_count(from - stage.data_start, PACK);
        const int most = clamp_count(stage.data_end - from, row_bytes + PACK) - PACK;
#pragma unroll 1
        for (int at = member * PACK - to % PACK; at < row_bytes; at += PACK << log2_team) {
            if (at >= least && at <= most) {
                start_copy(plane.template at_byte<uint4>(to + at), from + at);
                continue;
            }
#pragma unroll 1
            for (int loose = max(at, 0); loose < min(at + PACK, row_bytes); loose += sizeof(T))
                plane.at_byte(to + loose) = read_global<T>(from + loose);
        }
    }
    await_copies();
}

template <class Map, class Folds, unsigned TILES = GR_ALL_STAGE_TILES>
GR_DEVICE void reduce_short_copied(const Params &params)
{
    using T = typename Map::Loaded;
    const Plane<T> plane = {params.launch.stage, 0};
    const int64_t origin = params.origin(0, blockIdx.x);
    copy_rows(params, plane, origin);
    __syncthreads();
    const int start = static_cast<int>(origin & (GR_PACK_BYTES - 1)) / sizeof(T);
    StagedOutputs<Map, Folds, TILES>(params, plane, 0, 0).fold(start);
}

} // namespace gr
