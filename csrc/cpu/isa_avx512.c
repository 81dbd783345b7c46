/* The vector loops for AVX-512. */
#include "cpu/isa.h"

#ifdef __x86_64__

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("fma,avx512f,avx512bw,avx512dq,avx512vl"))),    \
                             apply_to = function)
#else
#pragma GCC target("fma,avx512f,avx512bw,avx512dq,avx512vl")
#endif

#define GR_CPU_HAS_FMA
#include "cpu/vector/loops.h"

#ifdef __clang__
#pragma clang attribute pop
#endif

const gr_cpu_loops gr_cpu_avx512 = GR_CPU_LOOPS("avx512");

#endif
