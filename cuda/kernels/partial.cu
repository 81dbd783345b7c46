// Merges or finishes stored states, a thread to an output: see core/partial.h.
#include "core/partial.h"
#include "gpu/abi/launch.h"
#include "gpu/abi/residency.h"

extern "C" __global__ void GR_BOUNDS(GR_BLOCK_THREADS, GR_PARTIAL_SM_THREADS)
    run_partial(const __grid_constant__ gr_partial_job job)
{
    const int64_t step = int64_t{gridDim.x} * blockDim.x;
    for (int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < job.count; i += step)
        gr_partial_element(&job, i);
}
