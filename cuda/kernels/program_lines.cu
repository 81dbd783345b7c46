// The lines pattern for any program. The parts have lanes of 4, 8 and 16 bytes.
// Parts: 3
#include "map/variants.cuh"
#include "patterns/lines.cuh"

extern "C" __global__ void __launch_bounds__(GR_BLOCK_THREADS, gr::blocks_per_sm(4 << GR_PART))
    program_lines(const __grid_constant__ gr_parameter p)
{
    gr::reduce_lines<gr::Interpreted<4 << GR_PART>>(gr::Params(p));
}
