// The named variants of the segments pattern.
#include "segment_scan.cuh"

using Parameter = gr::KeyedParameter<gr_segment_walk, gr_short_parameter>;

#define GR_ROW(dtype, reducer, counted)                                                            \
    extern "C" __global__ void __launch_bounds__(GR_SEGMENT_THREADS, counted ? 5 : 6)              \
        segments_##dtype##_##reducer##_##counted(const __grid_constant__ Parameter p)              \
    {                                                                                              \
        gr::scan_segments<GR_##dtype, GR_R_##reducer, counted>(p.own, gr::Space(p.common));        \
    }

GR_NAMED_SEGMENTS(GR_ROW)
