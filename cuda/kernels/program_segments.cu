// The segments pattern for any program. The parts have values of 4, 8 and 16 bytes.
// Parts: 3
#include "map/interpreter.cuh"
#include "patterns/segments/tiles.cuh"

using Map = gr::Interpreted<4 << GR_PART>;
using Tiles = gr::SegmentTiles<Map, gr::InterpretedFolds<Map::WIDTH>, gr::LateLoader>;
using Parameter = gr::KeyedParameter<gr_segment_walk, gr_parameter>;

extern "C" __global__ void GR_BOUNDS(GR_SEGMENT_THREADS, GR_PROGRAM_SEGMENTS_SM_THREADS)
    program_segments(const __grid_constant__ Parameter p)
{
    const gr::Params params(p.common);
    Tiles(p.own, params, p.own.strips.log2_columns).run();
}
