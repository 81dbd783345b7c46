// The groups pattern for any program. The parts have lanes of 8 and 16 bytes: with narrower ones, a
// tile's labels and terms would not fit in registers.
// Parts: 2
#include "patterns/groups.cuh"

using Parameter = gr::KeyedParameter<gr_grouping, gr_parameter>;

extern "C" __global__ void __launch_bounds__(GR_BLOCK_THREADS, 2)
    program_groups(const __grid_constant__ Parameter p)
{
    const gr::Params params(p.common);
    gr::Grouper<gr::AnyProgram<8 << GR_PART>>(p.own, params).run();
}
