// The kernels of the named variants.
// Parts: 7
#include "map/named.cuh"
#include "patterns/columns.cuh"
#include "patterns/lines.cuh"
#include "patterns/short/copied.cuh"

template <class Map> static GR_DEVICE void run_lines(const gr::Params &params)
{
    using Source = gr::Cursor<Map::W, Map::Q, GR_MANY_ROWS>;
    gr::reduce_lines<Source, Map, typename Map::Folds, gr::USUALLY_WHOLE>(params);
}

template <class Map> static GR_DEVICE void run_short(const gr::Params &params)
{
    gr::reduce_short_copied<Map, typename Map::Folds>(params);
}

template <class Map> static GR_DEVICE void run_columns(const gr::Params &params)
{
    gr::reduce_columns<Map, typename Map::Folds>(params);
}

#define GR_KERNEL(pattern, dtype, map, reducer, counted)                                           \
    extern "C" __global__ void GR_BOUNDS(GR_BLOCK_THREADS, GR_NAMED_SM_THREADS)                    \
        pattern##_##dtype##_##map##_##reducer##_##counted(                                         \
            const __grid_constant__ gr_short_parameter p)                                          \
    {                                                                                              \
        using Map = gr::Named<GR_##dtype, GR_FN_##map, GR_R_##reducer, counted>;                   \
        run_##pattern<Map>(gr::Params(p));                                                         \
    }

#define GR_KERNELS_LINES(...) GR_KERNEL(lines, __VA_ARGS__)
#define GR_KERNELS_SHORT(...) GR_KERNELS_LINES(__VA_ARGS__) GR_KERNEL(short, __VA_ARGS__)
#define GR_KERNELS_COLUMNS(...) GR_KERNELS_SHORT(__VA_ARGS__) GR_KERNEL(columns, __VA_ARGS__)
#define GR_ROW(module, dtype, map, reducer, counted, patterns)                                     \
    GR_KERNELS_##patterns(dtype, map, reducer, counted)

#define GR_PASTE(a, b) a##b
#define GR_TABLE(part) GR_PASTE(GR_NAMED_, part)
GR_TABLE(GR_PART)(GR_ROW, GR_PART)
