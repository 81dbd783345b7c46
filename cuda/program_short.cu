// The short pattern for any program. The parts have lanes of 4 and 8 bytes.
// Parts: 2
#include "short.cuh"

extern "C" __global__ void __launch_bounds__(GR_BLOCK_THREADS, gr::blocks_per_sm(4 << GR_PART))
    program_short(const __grid_constant__ gr_parameter p)
{
    const gr::Space space(p);
    gr::ShortProgram<4 << GR_PART>(space).run();
}
