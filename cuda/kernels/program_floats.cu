// The lines pattern for programs of floats alone, over one row: the common case, made lean. The
// parts are for float32 and float64.
// Parts: 2
#include "map/variants.cuh"
#include "patterns/lines.cuh"

extern "C" __global__ void __launch_bounds__(GR_BLOCK_THREADS, 2)
    program_floats(const __grid_constant__ gr_medium_parameter p)
{
    gr::reduce_lines<gr::Interpreted<4 << GR_PART, true>>(gr::Params(p));
}
