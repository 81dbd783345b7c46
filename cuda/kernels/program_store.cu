// The store pattern for any program. The parts have values of 4, 8 and 16 bytes.
// Parts: 3
#include "map/interpreter.cuh"
#include "patterns/store.cuh"

constexpr int WIDTH = 4 << GR_PART;

extern "C" __global__ void GR_BOUNDS(GR_BLOCK_THREADS, GR_PROGRAM_SM_THREADS(WIDTH))
    program_store(const __grid_constant__ gr_parameter p)
{
    gr::store_elements<gr::Interpreted<WIDTH>>(gr::Params(p));
}
