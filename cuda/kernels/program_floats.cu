// The lines pattern for programs of floats alone, over one row: the common case, made lean. The
// parts are for float32 and float64.
// Parts: 2
#include "fold/bundled_folds.cuh"
#include "map/interpreter.cuh"
#include "patterns/lines.cuh"
#include "sources/buffered.cuh"

using Map = gr::Interpreted<4 << GR_PART, true>;
using Folds = gr::BundledFolds<Map::WIDTH>;

extern "C" __global__ void GR_BOUNDS(GR_BLOCK_THREADS, GR_FLOAT_SM_THREADS)
    program_floats(const __grid_constant__ gr_medium_parameter p)
{
    gr::reduce_lines<gr::BufferedCursor<Map::Tile>, Map, Folds, gr::USUALLY_WHOLE>(gr::Params(p));
}
