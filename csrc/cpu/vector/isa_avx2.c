/* The vector loops for AVX2. */
#include "cpu/vector/isa.h"

#ifdef __x86_64__
#include <immintrin.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,f16c,fma"))), apply_to = function)
#else
#pragma GCC target("avx2,f16c,fma")
#endif

#define GR_CPU_HAS_AVX2
#include "cpu/vector/loops.h"

#ifdef __clang__
#pragma clang attribute pop
#endif

const gr_cpu_loops gr_cpu_avx2 = GR_CPU_LOOPS("avx2");

#endif
