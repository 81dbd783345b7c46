/* Squared distances from rows of x to the columns of a panel: see cpu/distances.c. */
#ifndef GR_CPU_VECTOR_DISTANCES_H
#define GR_CPU_VECTOR_DISTANCES_H

#include "cpu/vector/common.h"

/* So many rows at once keep their sums in half of the registers. */
#ifdef __AVX512F__
enum { DISTANCE_ROWS = 4 };
#else
enum { DISTANCE_ROWS = 2 };
#endif

/* Terms are added in their own dtype only this many at a time, which bounds the error. */
enum { DISTANCE_TERMS = 16 };

/* Without the instruction, fma is a slow call. */
#if defined(GR_CPU_HAS_AVX2) || defined(__aarch64__)
#define PLUS_SQUARE(sum, x) _Generic((x), float: __builtin_fmaf, double: __builtin_fma)(x, x, sum)
#else
#define PLUS_SQUARE(sum, x) ((sum) + (x) * (x))
#endif

#define DEFINE_ADD_DISTANCES(name, real)                                                           \
    GR_INLINE void name(double *totals, gr_cpu_grid x, const void *panel, int n_rows,              \
                        int64_t first, int64_t end)                                                \
    {                                                                                              \
        enum { WIDTH = GR_CPU_PANEL_BYTES / sizeof(real) };                                        \
        real sums[DISTANCE_ROWS][WIDTH] = {{0}};                                                   \
        for (int64_t term = first; term < end; term++) {                                           \
            const real *y = (const real *)panel + term * WIDTH;                                    \
            _Pragma("GCC unroll 4") for (int r = 0; r < n_rows; r++)                               \
            {                                                                                      \
                const int64_t at = r * x.row_stride_bytes + term * x.column_stride_bytes;          \
                real own;                                                                          \
                memcpy(&own, gr_cpu_pointer(x.address + at), sizeof own);                          \
                for (int c = 0; c < WIDTH; c++) sums[r][c] = PLUS_SQUARE(sums[r][c], own - y[c]);  \
            }                                                                                      \
        }                                                                                          \
        for (int r = 0; r < n_rows; r++)                                                           \
            for (int c = 0; c < WIDTH; c++) totals[r * WIDTH + c] += sums[r][c];                   \
    }

DEFINE_ADD_DISTANCES(add_float_distances, float)
DEFINE_ADD_DISTANCES(add_double_distances, double)

GR_INLINE void add_distances_of_rows(double *totals, gr_cpu_grid x, const void *panel, int n_rows,
                                     int64_t n_terms, int itemsize)
{
    for (int64_t first = 0; first < n_terms; first += DISTANCE_TERMS) {
        const int64_t end = gr_min(first + DISTANCE_TERMS, n_terms);
        if (itemsize == sizeof(float))
            add_float_distances(totals, x, panel, n_rows, first, end);
        else
            add_double_distances(totals, x, panel, n_rows, first, end);
    }
}

static void add_distances(double *totals, gr_cpu_grid x, const void *panel, int64_t n_rows,
                          int64_t n_terms, int itemsize)
{
    while (n_rows > 0) {
        const int taken = n_rows >= DISTANCE_ROWS ? DISTANCE_ROWS : 1;
        if (taken == DISTANCE_ROWS)
            add_distances_of_rows(totals, x, panel, DISTANCE_ROWS, n_terms, itemsize);
        else
            add_distances_of_rows(totals, x, panel, 1, n_terms, itemsize);
        totals += taken * GR_CPU_PANEL_BYTES / itemsize;
        x.address += taken * x.row_stride_bytes;
        n_rows -= taken;
    }
}

#endif
