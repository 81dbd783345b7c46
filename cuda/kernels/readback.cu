#include "gpu/abi/readback.h"

// One thread for each word.
extern "C" __global__ void read_back(const __grid_constant__ gr_readback p)
{
    const int first = threadIdx.x * GR_BYTES_PER_WORD;
    uint64_t word = GR_ARRIVED;
#pragma unroll
    for (int i = 0; i < GR_BYTES_PER_WORD; i++)
        if (first + i < p.bytes) word |= uint64_t{p.from[first + i]} << 8 * i;
    static_cast<volatile uint64_t *>(p.words)[threadIdx.x] = word;
}
