// The ordered pattern for any map and any custom op. The parts have values of 4, 8 and 16 bytes.
// Parts: 3
#include "map/interpreter.cuh"
#include "patterns/ordered/interpreted.cuh"

using Map = gr::Interpreted<4 << GR_PART>;

extern "C" __global__ void GR_BOUNDS(GR_ORDERED_THREADS, GR_ORDERED_SM_THREADS)
    program_ordered(const __grid_constant__ gr_ordered_parameter p)
{
    gr::interpret_in_order<Map>(p);
}
