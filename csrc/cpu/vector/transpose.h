/* Copies between a grid that is dense down its columns and one that is dense along its rows. */
#ifndef GR_CPU_VECTOR_TRANSPOSE_H
#define GR_CPU_VECTOR_TRANSPOSE_H

#include "cpu/vector/copy.h"
#include "cpu/vector/lanes.h"

/* Transposes `n_parts` squares that lie side by side in `to`. Their side is one part. */
GR_INLINE void transpose_squares(char *to, int64_t to_pitch, const char *from, int64_t from_pitch,
                                 int n_parts, int itemsize)
{
    const int side = PART_BYTES / itemsize;
    vector rows[PART_BYTES];
    load_transposed(rows, from, from_pitch, n_parts, itemsize);
    UNROLLED
    for (int i = 0; i < side; i++) {
        const vector row = rows[i];
        memcpy(to + i * to_pitch, &row, (size_t)n_parts * PART_BYTES);
    }
}

/* The last squares in each direction overlap those before them. */
GR_INLINE void transpose_by(gr_cpu_grid to, gr_cpu_grid from, int64_t n_rows, int64_t n_columns,
                            int n_parts, int itemsize)
{
    const int64_t height = PART_BYTES / itemsize, width = height * n_parts;
    const int64_t to_pitch = to.row_stride_bytes, from_pitch = from.column_stride_bytes;
    for (int64_t j = 0; j < n_columns; j += width) {
        const int64_t column = gr_min(j, n_columns - width);
        char *top = gr_cpu_pointer(to.address + column * itemsize);
        const char *source = grid_at(from, 0, column);
        for (int64_t i = 0; i < n_rows; i += height) {
            const int64_t row = gr_min(i, n_rows - height);
            transpose_squares(top + row * to_pitch, to_pitch, source + row * itemsize, from_pitch,
                              n_parts, itemsize);
        }
    }
}

GR_INLINE void transpose_as(gr_cpu_grid to, gr_cpu_grid from, int64_t n_rows, int64_t n_columns,
                            int itemsize)
{
    if (n_columns * itemsize >= (int64_t)VECTOR_PARTS * PART_BYTES)
        transpose_by(to, from, n_rows, n_columns, VECTOR_PARTS, itemsize);
    else
        transpose_by(to, from, n_rows, n_columns, 1, itemsize);
}

static bool fills_squares(int64_t n_rows, int64_t n_columns, int itemsize)
{
    const bool is_power_of_two = (itemsize & (itemsize - 1)) == 0;
    return is_power_of_two && itemsize <= PART_BYTES &&
           gr_min(n_rows, n_columns) * itemsize >= PART_BYTES;
}

COMPILED_ONCE void transpose_band(gr_cpu_grid to, gr_cpu_grid from, int64_t n_rows,
                                  int64_t n_columns, int itemsize)
{
    switch (fills_squares(n_rows, n_columns, itemsize) ? itemsize : 0) {
    case 1: transpose_as(to, from, n_rows, n_columns, 1); return;
    case 2: transpose_as(to, from, n_rows, n_columns, 2); return;
    case 4: transpose_as(to, from, n_rows, n_columns, 4); return;
    case 8: transpose_as(to, from, n_rows, n_columns, 8); return;
    case 16: transpose_as(to, from, n_rows, n_columns, 16); return;
    default: break;
    }
    copy_grid(to, from, n_rows, n_columns, itemsize);
}

GR_INLINE gr_cpu_grid from_corner(gr_cpu_grid g, int64_t row, int64_t column)
{
    return (gr_cpu_grid){(intptr_t)grid_at(g, row, column), g.row_stride_bytes,
                         g.column_stride_bytes};
}

/* Goes a band of the array's dense runs at a time, and asks for those of a later band meanwhile.
 * Past the end, those are the runs of the next block. */
static void transpose_in_bands(gr_cpu_grid to, gr_cpu_grid from, int64_t n_rows, int64_t n_columns,
                               int itemsize, gr_cpu_moving how)
{
    const int64_t n_runs = how.scatters ? n_rows : n_columns,
                  length = how.scatters ? n_columns : n_rows;
    const gr_cpu_grid runs = how.scatters ? to : transposed(from);
    const int64_t least = gr_max(2 * PART_BYTES / itemsize, 1);
    const int64_t band = gr_round_up(gr_ceil_div(GR_CPU_BAND_BYTES, length * itemsize), least);
    const bool is_stream = runs.row_stride_bytes == length * itemsize;
    const int64_t ahead = gr_max(is_stream ? GR_CPU_BANDS_AHEAD * band : band, GR_CPU_RUNS_AHEAD);
    for (int64_t i = 0; i < n_runs; i += band) {
        /* A last band that is too thin for the vectors takes some runs again. */
        const int64_t first = gr_max(gr_min(i, n_runs - least), 0);
        const int64_t count = gr_min(band, n_runs - first);
        gr_cpu_prefetch_runs(grid_at(runs, first + ahead, 0), runs.row_stride_bytes, count,
                             length * itemsize);
        if (how.scatters)
            transpose_band(from_corner(to, first, 0), from_corner(from, first, 0), count, length,
                           itemsize);
        else
            transpose_band(from_corner(to, 0, first), from_corner(from, 0, first), length, count,
                           itemsize);
    }
}

GR_INLINE gr_cpu_grid upside_down(gr_cpu_grid g, int64_t n_rows)
{
    return (gr_cpu_grid){(intptr_t)grid_at(g, n_rows - 1, 0), -g.row_stride_bytes,
                         g.column_stride_bytes};
}

/* For a copy in which `from` may be dense down its columns and `to` along its rows, in either
 * direction. Returns false, having done nothing, if they are not, or if copy_grid is as good. */
static bool try_transposing(gr_cpu_grid to, gr_cpu_grid from, int64_t n_rows, int64_t n_columns,
                            int itemsize, gr_cpu_moving how)
{
    if (gr_abs(from.row_stride_bytes) != itemsize || gr_abs(to.column_stride_bytes) != itemsize)
        return false;
    if (n_rows == 1 || n_columns == 1 || from.column_stride_bytes == 0) return false;
    if (is_dealt(to, from, n_rows, itemsize)) return false;
    if (!fills_squares(n_rows, n_columns, itemsize) && gr_min(n_rows, n_columns) < GR_CPU_MIN_DEPTH)
        return false;
    if (from.row_stride_bytes < 0) {
        to = upside_down(to, n_rows);
        from = upside_down(from, n_rows);
    }
    if (to.column_stride_bytes < 0) {
        to = transposed(upside_down(transposed(to), n_columns));
        from = transposed(upside_down(transposed(from), n_columns));
    }
    if (how.prefetches)
        transpose_in_bands(to, from, n_rows, n_columns, itemsize, how);
    else
        transpose_band(to, from, n_rows, n_columns, itemsize);
    return true;
}

static void move_grid(gr_cpu_grid array, gr_cpu_grid buffer, int64_t n_rows, int64_t n_columns,
                      int itemsize, gr_cpu_moving how)
{
    const gr_cpu_grid to = how.scatters ? array : buffer, from = how.scatters ? buffer : array;
    if (try_transposing(to, from, n_rows, n_columns, itemsize, how)) return;
    /* NOLINTNEXTLINE(readability-suspicious-call-argument) */
    if (try_transposing(transposed(to), transposed(from), n_columns, n_rows, itemsize, how)) return;
    copy_grid(to, from, n_rows, n_columns, itemsize);
}

#endif
