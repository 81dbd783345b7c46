// The segments pattern for any program. The parts have values of 4, 8 and 16 bytes.
// Parts: 3
#include "map/interpreter.cuh"
#include "patterns/segments/teams.cuh"

constexpr int WIDTH = 4 << GR_PART;
using Map = gr::Widened<gr::Interpreted<WIDTH>>;
using Parameter = gr::KeyedParameter<gr_segment_walk, gr_parameter>;

extern "C" __global__ void GR_BOUNDS(GR_SEGMENT_THREADS, GR_TEAMS_SM_THREADS(WIDTH))
    program_segments(const __grid_constant__ Parameter p)
{
    const gr::Params params(p.common);
    gr::SegmentTeams<Map, gr::InterpretedFolds<Map::WIDTH>>(p.own, params).run();
}
