#include "cpu/vector/isa.h"

const gr_cpu_loops *_Atomic gr_cpu_isa = &gr_cpu_baseline;

int gr_cpu_supported_isas(const gr_cpu_loops *isas[GR_CPU_MAX_ISAS])
{
    int count = 0;
    isas[count++] = &gr_cpu_baseline;
#ifdef __x86_64__
    /* Every processor with these two has F16C as well. */
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return count;
    isas[count++] = &gr_cpu_avx2;
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
        isas[count++] = &gr_cpu_avx512;
#endif
    return count;
}
