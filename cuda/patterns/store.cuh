// The store pattern, for elementwise programs: all the axes are walked as one output's would be in
// the lines pattern, and the values are stored instead of folded.
#pragma once

#include "map/map.cuh"
#include "sources/cursor.cuh"

namespace gr
{

template <int WIDTH, class Destination>
GR_DEVICE void store(const Destination &cursor, int k, int dtype, AnyTile<WIDTH> tile)
{
    constexpr int N = AnyTile<WIDTH>::N;
    with_dtype<GR_NARROW & GR_FLOATS>(
        dtype, [&](auto d) { tile.template map<float>(Element<d.value>::narrow); });
    with_stored_type<WIDTH>(dtype, [&](auto stored) {
        using T = decltype(stored);
        using Held = std::conditional_t<sizeof(T) < 4, uint32_t, T>;
        Registers<N * sizeof(T)> raw = {};
#pragma unroll
        for (int i = 0; i < N; i++) raw.set(i, static_cast<T>(tile.template get<Held>(i)));
        cursor.template store<T>(k, raw);
    });
}

template <class Map, class Source = Cursor<Map::W, Map::Q>>
GR_DEVICE void store_elements(const Params &params)
{
    const gr_launch &launch = params.launch;
    Source cursor(params, 0);
#pragma unroll 1
    for (int64_t tile = blockIdx.x; tile < launch.walk.n_tiles; tile += gridDim.x) {
        cursor.seek(tile, threadIdx.x);
        Map::run(params, launch.code, cursor, [&](auto targets, const auto &values, uint32_t) {
            targets.each([&](int output) GR_INLINED {
                store(cursor, launch.first_output + output, targets.dtype, values);
            });
        });
    }
}

} // namespace gr
