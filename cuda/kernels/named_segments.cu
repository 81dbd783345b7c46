// The named variants of the segments pattern.
#include "patterns/segments/segment_join.cuh"
#include "patterns/segments/segment_lanes.cuh"
#include "patterns/segments/segment_scan.cuh"

using Parameter = gr::KeyedParameter<gr_segment_walk, gr_short_parameter>;

#define GR_ROW(dtype, reducer, counted)                                                            \
    extern "C" __global__ void __launch_bounds__(GR_SEGMENT_THREADS, counted ? 5 : 6)              \
        segments_##dtype##_##reducer##_##counted(const __grid_constant__ Parameter p)              \
    {                                                                                              \
        gr::scan_segments<GR_##dtype, GR_R_##reducer, counted>(p.own, gr::Params(p.common));       \
    }                                                                                              \
    extern "C" __global__ void __launch_bounds__(GR_BLOCK_THREADS)                                 \
        join_##dtype##_##reducer##_##counted(const __grid_constant__ Parameter p)                  \
    {                                                                                              \
        using Folds = gr::FixedFolds<GR_R_##reducer, GR_##dtype, counted>;                         \
        gr::join_segments<Folds>(p.own, gr::Params(p.common));                                     \
    }                                                                                              \
    extern "C" __global__ void __launch_bounds__(GR_SEGMENT_THREADS, counted ? 6 : 8)              \
        lanes_##dtype##_##reducer##_##counted(const __grid_constant__ gr_batching p)               \
    {                                                                                              \
        gr::SegmentLanes<GR_##dtype, GR_R_##reducer, counted>(p).run();                            \
    }

GR_NAMED_SEGMENTS(GR_ROW)
