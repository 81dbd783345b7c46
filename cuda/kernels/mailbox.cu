#include "gpu/abi/mailbox.h"

// One thread for each word.
extern "C" __global__ void post_letter(const __grid_constant__ gr_letter letter)
{
    const int first = threadIdx.x * GR_BYTES_PER_WORD;
    uint64_t word = GR_DELIVERED;
#pragma unroll
    for (int i = 0; i < GR_BYTES_PER_WORD; i++)
        if (first + i < letter.bytes) word |= uint64_t{letter.from[first + i]} << 8 * i;
    static_cast<volatile uint64_t *>(letter.mailbox)[threadIdx.x] = word;
}
