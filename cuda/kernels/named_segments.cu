// The named variants of the segments pattern.
#include "map/named.cuh"
#include "patterns/segments/batches.cuh"
#include "patterns/segments/join.cuh"
#include "patterns/segments/tiles.cuh"

using Parameter = gr::KeyedParameter<gr_segment_walk, gr_short_parameter>;
using BatchParameter = gr::KeyedParameter<gr_batching, gr_short_parameter>;

// The words of a row that are loaded early. A heavy fold is better served by more warps.
template <class Map>
constexpr int early_words = gr::are_light<Map, typename Map::Folds, 0>() ? Map::WIDTH / 4 : 0;

template <class Map> static GR_DEVICE void fold_tiles(const Parameter &p)
{
    using Folds = typename Map::Folds;
    using Tiles = gr::SegmentTiles<Map, Folds, gr::EarlyLoader>;
    const gr::Params params(p.common);
    const int log2_columns = p.own.strips.log2_columns;
    // With early loads, one column gets its own copy, in which most addresses are constants.
    if constexpr (early_words<Map> == 0)
        gr::SegmentTiles<Map, Folds, gr::LateLoader>(p.own, params, log2_columns).run();
    else if (log2_columns == 0)
        Tiles(p.own, params, 0).run();
    else
        Tiles(p.own, params, log2_columns).run();
}

#define GR_TILES_ROW(dtype, reducer, counted)                                                      \
    extern "C" __global__ void GR_BOUNDS(                                                          \
        GR_SEGMENT_THREADS,                                                                        \
        GR_FIXED_SEGMENTS_SM_THREADS(                                                              \
            (early_words<gr::NamedKeyed<GR_##dtype, GR_R_##reducer, counted>>)))                   \
        segments_##dtype##_##reducer##_##counted(const __grid_constant__ Parameter p)              \
    {                                                                                              \
        fold_tiles<gr::NamedKeyed<GR_##dtype, GR_R_##reducer, counted>>(p);                        \
    }                                                                                              \
    extern "C" __global__ void __launch_bounds__(GR_BLOCK_THREADS)                                 \
        join_##dtype##_##reducer##_##counted(const __grid_constant__ Parameter p)                  \
    {                                                                                              \
        using Map = gr::NamedKeyed<GR_##dtype, GR_R_##reducer, counted>;                           \
        gr::join_segments<Map::Folds>(p.own, gr::Params(p.common));                                \
    }

#define GR_BATCHES_ROW(dtype, reducer, counted)                                                    \
    extern "C" __global__ void GR_BOUNDS(GR_SEGMENT_THREADS, GR_BATCHES_SM_THREADS(counted))       \
        batches_##dtype##_##reducer##_##counted(const __grid_constant__ BatchParameter p)          \
    {                                                                                              \
        using Map = gr::NamedKeyed<GR_##dtype, GR_R_##reducer, counted>;                           \
        constexpr bool ignores_zeros = gr_reducer_has(GR_R_##reducer, GR_IS_TOTAL) && !counted;    \
        const gr::Params params(p.common);                                                         \
        gr::SegmentBatches<Map, Map::Folds, ignores_zeros>(p.own, params).run();                   \
    }

GR_NAMED_SEGMENTS(GR_TILES_ROW)
GR_NAMED_BATCHES(GR_BATCHES_ROW)
