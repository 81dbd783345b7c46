// The segments pattern for any program. The parts have lanes of 4, 8 and 16 bytes.
// Parts: 3
#include "patterns/segments/segment_teams.cuh"

using Parameter = gr::KeyedParameter<gr_segment_walk, gr_parameter>;

extern "C" __global__ void __launch_bounds__(GR_SEGMENT_THREADS, GR_PART < 2 ? 5 : 4)
    program_segments(const __grid_constant__ Parameter p)
{
    const gr::Params params(p.common);
    gr::SegmentTeams<4 << GR_PART>(p.own, params).run();
}
