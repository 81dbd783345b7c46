/* The vector loops for whatever the compiler may assume: SSE2 on x86-64, NEON on ARM. */
#include "cpu/vector/loops.h"

const gr_cpu_loops gr_cpu_baseline = GR_CPU_LOOPS("baseline");
