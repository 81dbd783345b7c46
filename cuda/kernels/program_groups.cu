// The groups pattern for any program. The parts have values of 8 and 16 bytes: with narrower ones,
// a tile's labels and terms would not fit in registers.
// Parts: 2
#include "map/interpreter.cuh"
#include "patterns/groups/many.cuh"

using Map = gr::Widened<gr::Interpreted<8 << GR_PART>>;
using Parameter = gr::KeyedParameter<gr_grouping, gr_parameter>;

extern "C" __global__ void GR_BOUNDS(GR_BLOCK_THREADS, GR_PROGRAM_GROUPS_SM_THREADS)
    program_groups(const __grid_constant__ Parameter p)
{
    const gr::Params params(p.common);
    gr::Grouper<Map, gr::InterpretedFolds<Map::WIDTH>>(p.own, params, p.own.strips.log2_columns)
        .run();
}
