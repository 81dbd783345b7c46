// The short pattern for any program. The parts have values of 4 and 8 bytes.
// Parts: 2
#include "map/interpreter.cuh"
#include "patterns/short/mapped.cuh"

constexpr int WIDTH = 4 << GR_PART;
using Map = gr::Widened<gr::Interpreted<WIDTH, false, true>>;

extern "C" __global__ void GR_BOUNDS(GR_BLOCK_THREADS, GR_SHORT_SM_THREADS(WIDTH))
    program_short(const __grid_constant__ gr_parameter p)
{
    const gr::Params params(p);
    gr::ShortMapped<Map, gr::InterpretedFolds<Map::WIDTH>>(params).run();
}
