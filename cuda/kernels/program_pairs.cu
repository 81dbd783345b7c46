// The pairwise pattern. The parts take floats of up to 32 bits, and any real dtype.
// Parts: 2
#include "fold/bundled_folds.cuh"
#include "map/interpreter.cuh"
#include "patterns/pairs/interpreted.cuh"

#if GR_PART == 0
using Map = gr::Interpreted<4, GR_LEAN_F32, true, 4>;
using Folds = gr::BundledFolds<4>;
#else
using Map = gr::Interpreted<8>;
using Folds = gr::InterpretedFolds<8>;
#endif

extern "C" __global__ void GR_BOUNDS(GR_BLOCK_THREADS, GR_PAIRS_SM_THREADS)
    program_pairs(const __grid_constant__ gr_pair_parameter p)
{
    gr::interpret_pairs<Map, Folds>(p);
}
