// The pattern for few groups, for any program. The parts have values of 4, 8 and 16 bytes.
// Parts: 3
#include "map/interpreter.cuh"
#include "patterns/groups/few.cuh"

using Map = gr::Interpreted<4 << GR_PART>;
using Groups = gr::FewGroups<Map, gr::InterpretedFolds<Map::WIDTH>, gr::LateLoader>;
using Parameter = gr::KeyedParameter<gr_grouping, gr_parameter>;

extern "C" __global__ void GR_BOUNDS(GR_WARP, GR_FEW_GROUPS_SM_THREADS(1))
    program_few_groups(const __grid_constant__ Parameter p)
{
    const gr::Params params(p.common);
    Groups(p.own, params, p.own.strips.log2_columns).run();
}
