// The segments pattern for programs of float32 alone, with the commonest folds. A lane's rows are
// one tile of the lean interpreter, so each step is decoded once for all of them.
#include "map/interpreter.cuh"
#include "map/named.cuh"
#include "patterns/segments/tiles.cuh"

using Map = gr::Interpreted<4, GR_LEAN_F32>;
using Parameter = gr::KeyedParameter<gr_segment_walk, gr_parameter>;

#define GR_ROW(dtype, reducer, counted)                                                            \
    extern "C" __global__ void GR_BOUNDS(GR_SEGMENT_THREADS, GR_PROGRAM_SEGMENTS_SM_THREADS)       \
        float_segments_##reducer##_##counted(const __grid_constant__ Parameter p)                  \
    {                                                                                              \
        using Folds = gr::NamedKeyed<GR_##dtype, GR_R_##reducer, counted>::Folds;                  \
        const gr::Params params(p.common);                                                         \
        gr::SegmentTiles<Map, Folds, gr::LateLoader>(p.own, params, p.own.strips.log2_columns)     \
            .run();                                                                                \
    }

GR_FLOAT_SEGMENTS(GR_ROW)
