// Dot products and squared distances of all pairs of rows: see gpu/abi/tiled.h.
#include "patterns/tiled/tiled.cuh"

#define GR_TILED_KERNEL(name, T, is_large, is_distance)                                            \
    extern "C" __global__ void GR_BOUNDS(gr_tiled_rows(is_large), GR_TILED_SM_THREADS(is_large))   \
        name(const __grid_constant__ gr_tiled_launch p)                                            \
    {                                                                                              \
        gr::Tiled<T, is_large, is_distance>(p).run();                                              \
    }

GR_TILED_KERNEL(small_dots_4, float, false, false)
GR_TILED_KERNEL(large_dots_4, float, true, false)
GR_TILED_KERNEL(small_distances_4, float, false, true)
GR_TILED_KERNEL(large_distances_4, float, true, true)
GR_TILED_KERNEL(small_dots_8, double, false, false)
GR_TILED_KERNEL(large_dots_8, double, true, false)
GR_TILED_KERNEL(small_distances_8, double, false, true)
GR_TILED_KERNEL(large_distances_8, double, true, true)
