/* The vector loops for AVX-512. */
#include "cpu/vector/isa.h"

#ifdef __x86_64__
#include <immintrin.h>

#ifdef __clang__
#pragma clang attribute push(                                                                      \
    __attribute__((target("f16c,fma,avx512f,avx512bw,avx512dq,avx512vl"))), apply_to = function)
#else
#pragma GCC target("f16c,fma,avx512f,avx512bw,avx512dq,avx512vl")
#endif

#define GR_CPU_HAS_AVX2
#define GR_CPU_HAS_AVX512
#include "cpu/vector/loops.h"

#ifdef __clang__
#pragma clang attribute pop
#endif

const gr_cpu_loops gr_cpu_avx512 = GR_CPU_LOOPS("avx512");

#endif
