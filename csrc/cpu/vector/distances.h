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

/* Without the instruction, fma is a slow call. */
#if defined(GR_CPU_HAS_AVX2) || defined(__aarch64__)
#define PLUS_SQUARE(sum, x) _Generic((x), float : __builtin_fmaf, double : __builtin_fma)(x, x, sum)
#else
#define PLUS_SQUARE(sum, x) ((sum) + (x) * (x))
#endif

/* A loop along the panel that was unrolled whole, before it was vectorised, would stay scalar. */
#define DEFINE_ADD_DISTANCES(name, real)                                                           \
    GR_INLINE void name(gr_cpu_panel p, int n_rows, int64_t first, int64_t end)                    \
    {                                                                                              \
        enum { WIDTH = GR_CPU_PANEL_BYTES / sizeof(real) };                                        \
        real sums[DISTANCE_ROWS][WIDTH] = {{0}};                                                   \
        for (int64_t term = first; term < end; term++) {                                           \
            const real *y = (const real *)p.y + term * WIDTH;                                      \
            _Pragma("GCC unroll 4") for (int r = 0; r < n_rows; r++)                               \
            {                                                                                      \
                const int64_t at = r * p.x.row_stride_bytes + term * p.x.column_stride_bytes;      \
                real x;                                                                            \
                memcpy(&x, gr_cpu_pointer(p.x.address + at), sizeof x);                            \
                _Pragma("GCC unroll 8") for (int c = 0; c < WIDTH; c++) sums[r][c] =               \
                    PLUS_SQUARE(sums[r][c], x - y[c]);                                             \
            }                                                                                      \
        }                                                                                          \
        for (int r = 0; r < n_rows; r++) {                                                         \
            real *row = (real *)(p.sums + r * p.pitch_bytes);                                      \
            if (p.are_final)                                                                       \
                for (int c = 0; c < WIDTH; c++) row[c] = sums[r][c];                               \
            else                                                                                   \
                for (int c = 0; c < WIDTH; c++) ((double *)row)[c] += sums[r][c];                  \
        }                                                                                          \
    }

DEFINE_ADD_DISTANCES(add_float_distances, float)
DEFINE_ADD_DISTANCES(add_double_distances, double)

GR_INLINE void add_distances_of_rows(gr_cpu_panel p, int n_rows)
{
    for (int64_t first = 0; first < p.n_terms; first += GR_CPU_PLAIN_TERMS) {
        const int64_t end = gr_min(first + GR_CPU_PLAIN_TERMS, p.n_terms);
        if (p.itemsize == sizeof(float))
            add_float_distances(p, n_rows, first, end);
        else
            add_double_distances(p, n_rows, first, end);
    }
}

static void add_distances(const gr_cpu_panel *panel, int64_t n_rows)
{
    gr_cpu_panel p = *panel;
    while (n_rows > 0) {
        const int taken = n_rows >= DISTANCE_ROWS ? DISTANCE_ROWS : 1;
        if (taken == DISTANCE_ROWS)
            add_distances_of_rows(p, DISTANCE_ROWS);
        else
            add_distances_of_rows(p, 1);
        p.sums += taken * p.pitch_bytes;
        p.x.address += taken * p.x.row_stride_bytes;
        n_rows -= taken;
    }
}

#endif
