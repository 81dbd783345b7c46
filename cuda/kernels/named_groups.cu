// The named variants of the groups pattern.
#include "map/named.cuh"
#include "patterns/groups/few.cuh"
#include "patterns/groups/many.cuh"

using Parameter = gr::KeyedParameter<gr_grouping, gr_short_parameter>;

#define GR_ROW(dtype, reducer, counted)                                                            \
    extern "C" __global__ void GR_BOUNDS(GR_BLOCK_THREADS, GR_NAMED_GROUPS_SM_THREADS)             \
        groups_##dtype##_##reducer##_##counted(const __grid_constant__ Parameter p)                \
    {                                                                                              \
        const gr::Params params(p.common);                                                         \
        using Map = gr::NamedKeyed<GR_##dtype, GR_R_##reducer, counted>;                           \
        gr::Grouper<Map, Map::Folds>(p.own, params, p.own.strips.log2_columns).run();              \
    }

#define GR_FEW_ROW(dtype, reducer, counted)                                                        \
    extern "C" __global__ void GR_BOUNDS(                                                          \
        GR_WARP, GR_FEW_GROUPS_SM_THREADS(sizeof(gr::Stored<GR_##dtype>) / 4))                     \
        few_groups_##dtype##_##reducer##_##counted(const __grid_constant__ Parameter p)            \
    {                                                                                              \
        const gr::Params params(p.common);                                                         \
        using Map = gr::NamedKeyed<GR_##dtype, GR_R_##reducer, counted>;                           \
        gr::FewGroups<Map, Map::Folds, gr::EarlyLoader>(p.own, params, p.own.strips.log2_columns)  \
            .run();                                                                                \
    }

GR_NAMED_GROUPS(GR_ROW)
GR_NAMED_FEW_GROUPS(GR_FEW_ROW)
