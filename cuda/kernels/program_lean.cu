// The lines pattern over one row, for programs of few dtypes: each lean kind of gpu/abi/widths.h.
// Parts: 4
#include "fold/bundled_folds.cuh"
#include "map/interpreter.cuh"
#include "patterns/lines.cuh"
#include "sources/buffered.cuh"

constexpr int LEAN = GR_LEAN_F32 + GR_PART, WIDTH = gr_lean_width(LEAN);
using Map = gr::Interpreted<WIDTH, LEAN>;
constexpr bool BUNDLES = Map::Tile::is_for_floats;
using Folds = std::conditional_t<BUNDLES, gr::BundledFolds<WIDTH>, gr::InterpretedFolds<WIDTH>>;
constexpr gr::Fill FILL = BUNDLES ? gr::USUALLY_WHOLE : gr::OFTEN_PARTIAL;

extern "C" __global__ void GR_BOUNDS(GR_BLOCK_THREADS, GR_LEAN_SM_THREADS)
    program_lean(const __grid_constant__ gr_medium_parameter p)
{
    gr::reduce_lines<gr::BufferedCursor<Map::Tile>, Map, Folds, FILL>(gr::Params(p));
}
