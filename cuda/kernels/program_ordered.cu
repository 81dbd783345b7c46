// Custom ops. The parts have lanes of 4, 8 and 16 bytes.
// Parts: 3
#include "patterns/ordered/ordered.cuh"

// Shared memory lets no more than 16 blocks share an SM, so each may have 128 registers a thread.
extern "C" __global__ void __launch_bounds__(GR_ORDERED_THREADS, 16)
    program_ordered(const __grid_constant__ gr_ordered_parameter p)
{
    gr::reduce_in_order<4 << GR_PART>(p);
}
