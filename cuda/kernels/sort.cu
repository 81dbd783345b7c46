// Stable sorts of rows, and tallies, for each width of element: see core/sort.h.
#include "sort/merge.cuh"
#include "sort/radix.cuh"
#include "sort/tally.cuh"

#define GR_SORTERS(bytes, T)                                                                       \
    extern "C" __global__ void __launch_bounds__(GR_BLOCK_THREADS)                                 \
        merge_rows_##bytes(const __grid_constant__ gr_merge_launch p)                              \
    {                                                                                              \
        gr::MergedRows<T>(p).run();                                                                \
    }                                                                                              \
    extern "C" __global__ void GR_BOUNDS(GR_DIGITS, GR_RADIX_SM_THREADS(bytes))                    \
        count_digits_##bytes(const __grid_constant__ gr_radix_launch p)                            \
    {                                                                                              \
        gr::count_digits<T>(p);                                                                    \
    }                                                                                              \
    extern "C" __global__ void GR_BOUNDS(GR_RADIX_SM_THREADS(bytes), GR_RADIX_SM_THREADS(bytes))   \
        scatter_by_digit_##bytes(const __grid_constant__ gr_radix_launch p)                        \
    {                                                                                              \
        gr::scatter_by_digit<T>(p);                                                                \
    }                                                                                              \
    extern "C" __global__ void GR_BOUNDS(GR_TALLY_THREADS, GR_TALLY_SM_THREADS)                    \
        tally_##bytes(const __grid_constant__ gr_tally_launch p)                                   \
    {                                                                                              \
        gr::tally<T>(p);                                                                           \
    }

GR_SORTERS(1, uint8_t)
GR_SORTERS(2, uint16_t)
GR_SORTERS(4, uint32_t)
GR_SORTERS(8, uint64_t)

extern "C" __global__ void __launch_bounds__(GR_BLOCK_THREADS)
    total_counts(const __grid_constant__ gr_radix_launch p)
{
    gr::total_counts(p);
}
