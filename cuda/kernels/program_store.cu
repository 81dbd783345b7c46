// Programs that store: all the axes are walked as one output's. The parts have lanes of 4, 8 and
// 16 bytes.
// Parts: 3
#include "map/interpreter.cuh"
#include "sources/cursor.cuh"

constexpr int WIDTH = 4 << GR_PART;

extern "C" __global__ void __launch_bounds__(GR_BLOCK_THREADS, gr::blocks_per_sm(WIDTH))
    program_store(const __grid_constant__ gr_parameter p)
{
    using AnyTile = gr::AnyTile<WIDTH>;
    const gr::Params params(p);
    gr::Cursor<AnyTile::W, AnyTile::Q> cursor(params, 0);
#pragma unroll 1
    for (int64_t tile = blockIdx.x; tile < p.launch.walk.n_tiles; tile += gridDim.x) {
        cursor.seek(tile, threadIdx.x);
        gr::interpret<WIDTH>(p.launch.code, p.words, cursor,
                             [&](int output, int dtype, const AnyTile &value, uint32_t) {
                                 gr::store(cursor, p.launch.first_output + output, dtype, value);
                             });
    }
}
