// The named variants of the segments and groups patterns.
#include "groups.cuh"
#include "segment_scan.cuh"

using SegmentsParameter = gr::KeyedParameter<gr_segment_walk, gr_short_parameter>;
using GroupsParameter = gr::KeyedParameter<gr_grouping, gr_short_parameter>;

#define GR_ROW(dtype, reducer, counted)                                                            \
    extern "C" __global__ void __launch_bounds__(GR_BLOCK_THREADS, counted ? 3 : 4)                \
        segments_##dtype##_##reducer##_##counted(const __grid_constant__ SegmentsParameter p)      \
    {                                                                                              \
        const gr::Space space(p.common);                                                           \
        gr::scan_segments<GR_##dtype, GR_R_##reducer, counted>(p.own, space);                      \
    }                                                                                              \
    extern "C" __global__ void __launch_bounds__(GR_BLOCK_THREADS, 3)                              \
        groups_##dtype##_##reducer##_##counted(const __grid_constant__ GroupsParameter p)          \
    {                                                                                              \
        const gr::Space space(p.common);                                                           \
        gr::Grouper<gr::FixedProgram<GR_##dtype, GR_R_##reducer, counted>>(p.own, space).run();    \
    }

GR_KEYED_NAMED(GR_ROW)
