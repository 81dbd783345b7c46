// The groups pattern for any program. The parts have lanes of 4, 8 and 16 bytes.
// Parts: 3
#include "groups.cuh"

using Parameter = gr::KeyedParameter<gr_grouping, gr_parameter>;

extern "C" __global__ void __launch_bounds__(GR_BLOCK_THREADS, 2)
    program_groups(const __grid_constant__ Parameter p)
{
    const gr::Space space(p.common);
    gr::Grouper<gr::AnyProgram<4 << GR_PART>>(p.own, space).run();
}
