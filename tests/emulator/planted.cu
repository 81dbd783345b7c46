// A sound kernel, and some with a planted bug, for test_emulator.py.
#include <stdint.h>

extern __shared__ uint4 gr_shared[];

struct Words {
    uint32_t *at;
};

#define KERNEL(name)                                                                               \
    extern "C" __global__ void __launch_bounds__(128, 2) name(const __grid_constant__ Words p)

// Each block adds its threads' numbers to word 0.
template <bool synchronizes> __device__ void total(uint32_t *at)
{
    uint32_t *partials = (uint32_t *)gr_shared, sum = threadIdx.x;
    for (int flip = 16; flip > 0; flip /= 2) sum += __shfl_xor_sync(~0U, sum, flip);
    if (threadIdx.x % 32 == 0) partials[threadIdx.x / 32] = sum;
    if (synchronizes) __syncthreads();
    if (threadIdx.x < blockDim.x / 32) atomicAdd(at, partials[threadIdx.x]);
}

KERNEL(sound) { total<true>(p.at); }
KERNEL(races) { total<false>(p.at); }

KERNEL(votes)
{
    unsigned thirds = __ballot_sync(~0U, threadIdx.x % 3 == 0);
    unsigned alike = __match_any_sync(~0U, threadIdx.x % 3);
    int count = __syncthreads_count(threadIdx.x % 3 == 0);
    if (threadIdx.x == 0) p.at[0] = thirds == alike ? 100 * count + __popc(thirds) : 0;
}

KERNEL(reads_unset_shared)
{
    __shared__ uint32_t unset[4];
    p.at[0] = ((volatile uint32_t *)unset)[1];
}

KERNEL(reads_unset_memory) { p.at[0] = p.at[1]; }
KERNEL(reads_past_the_end) { p.at[0] = p.at[threadIdx.x]; }
KERNEL(writes_just_past_the_end) { p.at[7 + p.at[0]] = 0; }
KERNEL(writes_before_the_start) { p.at[int(p.at[0]) - 1] = 0; }
KERNEL(overruns_shared) { gr_shared[1].x = 0; }
KERNEL(misaligns) { p.at[0] = ((uint4 *)(p.at + 1))->x; }

KERNEL(splits_a_barrier)
{
    if (threadIdx.x < 32)
        __syncthreads();
    else
        __syncthreads_or(0);
}

KERNEL(splits_a_warp)
{
    if (threadIdx.x % 2) __syncwarp();
    __syncthreads();
}
