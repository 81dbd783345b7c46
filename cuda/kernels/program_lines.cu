// The lines pattern for any program. The parts have values of 4, 8 and 16 bytes.
// Parts: 3
#include "map/interpreter.cuh"
#include "patterns/lines.cuh"

constexpr int WIDTH = 4 << GR_PART;
using Map = gr::Widened<gr::Interpreted<WIDTH>>;
using Folds = gr::InterpretedFolds<WIDTH>;

extern "C" __global__ void GR_BOUNDS(GR_BLOCK_THREADS, GR_PROGRAM_SM_THREADS(WIDTH))
    program_lines(const __grid_constant__ gr_parameter p)
{
    gr::reduce_lines<gr::Cursor<Map::W, Map::Q>, Map, Folds, gr::OFTEN_PARTIAL>(gr::Params(p));
}
