// The short pattern, for outputs that would leave a thread only a few tiles, or a tile mostly
// empty. A block puts the elements of many outputs in shared memory, and then a thread, or a team
// of lanes, folds each output. This is the pattern for named variants, which map as they fold.
#pragma once

#include "fold/stage.cuh"
#include "map/variants.cuh"

namespace gr
{

GR_DEVICE int rank_in_team(const gr_stage &stage)
{
    return threadIdx.x & ((1 << stage.log2_fold_team) - 1);
}

// Calls f(output, leads) with whole warps, as teams need. A spare team repeats the last output, and
// none of it leads.
template <class F> GR_DEVICE void each_output(const gr_stage &stage, F f)
{
    const int log2_team = stage.log2_fold_team;
    const int end = stage.n_outputs + (lane_id() >> log2_team);
    const int last_led = rank_in_team(stage) == 0 ? stage.n_outputs - 1 : -1;
#pragma unroll 1
    for (int output = threadIdx.x >> log2_team; output < end; output += blockDim.x >> log2_team)
        f(min(output, stage.n_outputs - 1), output <= last_led);
}

// Folds this rank's share of the output whose elements start at `position`.
template <class Variant, class T = typename Variant::T>
GR_DEVICE typename Variant::States fold_share(const gr_launch &launch, gr_fold f,
                                              const Plane<T> &plane, int position)
{
    const gr_stage &stage = launch.stage;
    const int log2_team = stage.log2_fold_team;
    const int rank = rank_in_team(stage);
    typename Variant::States states;

    constexpr int N = GR_STAGE_TILE(sizeof(T));
#pragma unroll 1
    for (int first = rank * N; first < stage.tiled_length; first += N << log2_team) {
        const auto raw = plane.template read<N>(position + first);
        const auto read = [&](int i) { return raw.template get<T>(i); };
        states.add(f, Variant::template map_tile<N>(first_bits(N), read), Run{first, 1});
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
#pragma unroll 1
    for (; done + 8 <= count; done += 8) {
        const auto read = [&](int i) { return from[(done + i) * gap]; };
        states.add(f, Variant::template map_tile<8>(first_bits(8), read), positions(done));
    }
#pragma unroll 1
    for (; done < count; done += 4) {
        const auto read = [&](int i) { return from[min(done + i, count - 1) * gap]; };
        const uint32_t mask = (1U << min(count - done, 4)) - 1;
        states.add_masked(f, Variant::template map_tile<4>(mask, read), positions(done));
    }
    return states;
}

// With a few elements to each output, the work around the fold would be most of the work. Here the
// outputs lie along one axis, a thread has the whole of each, and no tile has a mask.
template <class Variant, class T>
GR_DEVICE void fold_tiny_outputs(const Params &params, int r, bool least, const T *elements,
                                 int64_t origin)
{
    const gr_launch &launch = params.launch;
    const gr_stage &stage = launch.stage;
    const gr_fold f = {0, 0, least, false};
    const int length = static_cast<int>(launch.length), step = stage.step;
    const int pitch = static_cast<int>(params.stride(stage.outputs, params.index_array()));
    const int64_t stride = params.stride(stage.outputs, launch.first_output + r);
    const bool is_plain = Variant::States::can_be_plain && stage.usual_results >> r & 1;
    const int leading = length % 4 == 1 ? 5 : length % 4; // The rest come in fours.
    const auto tile_at = [&](auto size, const T *from) GR_INLINED {
        constexpr int N = decltype(size)::value;
        return Variant::template map_tile<N>(first_bits(N), [&](int i) { return from[i * step]; });
    };
    int64_t at = origin + threadIdx.x * stride;
#pragma unroll 1
    for (int output = threadIdx.x; output < stage.n_outputs;
         output += blockDim.x, at += blockDim.x * stride) {
        const T *from = elements + output * pitch;
        typename Variant::States states;
        if (leading == 3)
            states.add_masked(f, tile_at(Constant<3>{}, from), Run{0, 1});
        else if (leading == 2)
            states.add_masked(f, tile_at(Constant<2>{}, from), Run{0, 1});
        else if (leading == 5)
            states.add_masked(f, tile_at(Constant<5>{}, from), Run{0, 1});
        int first = leading;
        if constexpr (Variant::States::merges_slowly) {
#pragma unroll 1
            for (; first + 8 <= length; first += 8)
                states.add_masked(f, tile_at(Constant<8>{}, from + first * step), Run{first, 1});
        }
#pragma unroll 1
        for (; first < length; first += 4)
            states.add_masked(f, tile_at(Constant<4>{}, from + first * step), Run{first, 1});
        if (is_plain)
            states.finish_usual(f, at);
        else
            states.finish(params.result(r), f, launch.length, at);
    }
}

// Makes result `r` from fold `f`, for each of a block's outputs.
template <class Variant, class T = typename Variant::T>
GR_DEVICE void fold_outputs(const Params &params, int r, gr_fold f, const Plane<T> &plane,
                            int first_position)
{
    const gr_launch &launch = params.launch;
    const gr_stage &stage = launch.stage;
    const int k = launch.first_output + r;
    const int64_t origin = params.origin(k, blockIdx.x);
    if (!Variant::States::is_counted && stage.is_tiny && !f.skips_nan)
        return fold_tiny_outputs<Variant>(params, r, f.least, plane.straight(first_position),
                                          origin);
    each_output(stage, [&](int output, bool leads) GR_INLINED {
        const int position =
            static_cast<int>(params.offset(stage.outputs, params.index_array(), output));
        const auto states = fold_share<Variant>(launch, f, plane, first_position + position)
                                .of_team(stage.log2_fold_team);
        if (leads)
            states.finish(params.result(r), f, launch.length,
                          origin + params.offset(stage.outputs, k, output));
    });
}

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

template <class Variant> GR_DEVICE void reduce_short(const Params &params)
{
    using T = typename Variant::T;
    const Plane<T> plane = {params.launch.stage, 0};
    const int64_t origin = params.origin(0, blockIdx.x);
    copy_rows(params, plane, origin);
    __syncthreads();
    fold_outputs<Variant>(params, 0, params.launch.folds[0], plane,
                          static_cast<int>(origin & (GR_PACK_BYTES - 1)) / sizeof(T));
}

} // namespace gr
