// The named variants of the groups pattern.
#include "patterns/groups.cuh"

using Parameter = gr::KeyedParameter<gr_grouping, gr_short_parameter>;

#define GR_ROW(dtype, reducer, counted)                                                            \
    extern "C" __global__ void __launch_bounds__(GR_BLOCK_THREADS, 3)                              \
        groups_##dtype##_##reducer##_##counted(const __grid_constant__ Parameter p)                \
    {                                                                                              \
        const gr::Params params(p.common);                                                         \
        gr::Grouper<gr::FixedProgram<GR_##dtype, GR_R_##reducer, counted>>(p.own, params).run();   \
    }

GR_NAMED_GROUPS(GR_ROW)
