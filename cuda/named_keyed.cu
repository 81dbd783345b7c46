// The named variants of the segments and groups patterns.
#include "groups.cuh"
#include "segments.cuh"

using SegmentsParameter = gr::KeyedParameter<gr_segment_walk, gr_short_parameter>;
using GroupsParameter = gr::KeyedParameter<gr_grouping, gr_short_parameter>;

#define GR_KERNEL(name, Pattern, Parameter, dtype, reducer, counted)                               \
    extern "C" __global__ void __launch_bounds__(GR_BLOCK_THREADS, 4)                              \
        name##_##dtype##_##reducer##_##counted(const __grid_constant__ Parameter p)                \
    {                                                                                              \
        const gr::Space space(p.common);                                                           \
        Pattern<gr::FixedProgram<GR_##dtype, GR_R_##reducer, counted>>(p.own, space).run();        \
    }

#define GR_ROW(...)                                                                                \
    GR_KERNEL(segments, gr::SegmentWalker, SegmentsParameter, __VA_ARGS__)                         \
    GR_KERNEL(groups, gr::Grouper, GroupsParameter, __VA_ARGS__)

GR_KEYED_NAMED(GR_ROW)
