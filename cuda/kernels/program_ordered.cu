// The ordered pattern for any map and any custom op. The parts have values of 4, 8 and 16 bytes,
// and the last is lean.
// Parts: 4
#include "map/interpreter.cuh"
#include "patterns/ordered/interpreted.cuh"

using Map = gr::Interpreted<4 << GR_PART % 3, GR_PART == 3 ? GR_LEAN_QUEUED : GR_GENERAL, false>;

extern "C" __global__ void GR_BOUNDS(GR_ORDERED_THREADS, GR_ORDERED_SM_THREADS)
    program_ordered(const __grid_constant__ gr_ordered_parameter p)
{
    gr::interpret_in_order<Map>(p);
}
