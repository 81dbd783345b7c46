// Dot products and squared distances of all pairs of rows: see gpu/abi/tiled.h.
#include "patterns/tiled/single.cuh"
#include "patterns/tiled/tiled.cuh"

#define GR_TILES(name, T, tile, is_distance)                                                       \
    extern "C" __global__ void GR_BOUNDS(gr_tiled_rows(tile),                                      \
                                         GR_TILED_SM_THREADS((tile) == GR_SMALL_TILE))             \
        name(const __grid_constant__ gr_tiled_launch p)                                            \
    {                                                                                              \
        gr::Tiled<T, tile, is_distance>(p).run();                                                  \
    }

#define GR_SMALL_SUMS(sums, T, is_distance)                                                        \
    GR_TILES(small_##sums, T, GR_SMALL_TILE, is_distance)                                          \
    extern "C" __global__ void GR_BOUNDS(GR_BLOCK_THREADS, GR_SINGLE_SUM_SM_THREADS)               \
        single_##sums(const __grid_constant__ gr_tiled_launch p)                                   \
    {                                                                                              \
        gr::sum_singly<T, is_distance>(p);                                                         \
    }

GR_SMALL_SUMS(dots_4, float, false)
GR_SMALL_SUMS(dots_8, double, false)
GR_SMALL_SUMS(distances_4, float, true)
GR_SMALL_SUMS(distances_8, double, true)
GR_SMALL_SUMS(integers_4, uint32_t, false)
GR_SMALL_SUMS(integers_8, uint64_t, false)

GR_TILES(large_dots_4, float, GR_LARGE_TILE, false)
GR_TILES(large_dots_8, double, GR_LARGE_TILE, false)
GR_TILES(large_distances_4, float, GR_LARGE_TILE, true)
GR_TILES(large_distances_8, double, GR_LARGE_TILE, true)
