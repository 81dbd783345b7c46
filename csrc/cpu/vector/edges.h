/* Lets a loop over whole vectors take a tile of any shape. What does not fill them is copied to a
 * padded buffer first, so nothing is read before the tile's first element or after its last. */
#ifndef GR_CPU_VECTOR_EDGES_H
#define GR_CPU_VECTOR_EDGES_H

#include "cpu/vector/copy.h"

/* The most that a loop down columns reads of a row at once: four complex doubles. */
enum { MOST_READ_BYTES = 64 };

/* The loops of one pass. Their results go to arrays that have room for whole vectors. */
typedef struct {
    /* Rows may be ragged, and go through `readable`. */
    void (*long_rows)(const gr_cpu_tile *tile, const void *arguments);
    /* Takes `lanes` columns or more. */
    void (*columns)(const gr_cpu_tile *tile, const void *arguments);
    /* May be NULL. Takes whole groups of rows for the cells from `first_cell` on, and reads at
     * least `read_bytes` of each. */
    void (*short_rows)(const gr_cpu_tile *tile, int64_t first_cell, const void *arguments);
    int itemsize, lanes, group, read_bytes, longest_short;
} tile_loops;

/* Returns a row of which `bytes` may be read: the row itself, or else a copy in `padded`. */
GR_INLINE const char *readable(const gr_cpu_tile *tile, const char *row, int64_t n,
                               int64_t itemsize, int64_t bytes, char *padded)
{
    if (n * itemsize >= bytes) return row;
    if (tile->ends && row - tile->values.data + bytes <= tile->ends[tile->n_rows - 1] * itemsize)
        return row;
    memset(padded, 0, (size_t)bytes);
    return memcpy(padded, row, (size_t)(n * itemsize));
}

/* Copies `n_rows` from `first` on, each to `pitch_bytes` that have been cleared. */
static void pad_rows(const gr_cpu_tile *tile, int64_t first, int64_t n_rows, int itemsize,
                     char *padded, int64_t pitch_bytes)
{
    const gr_cpu_grid rows = {(intptr_t)row_at(tile->values, first), tile->values.pitch_bytes,
                              itemsize};
    copy_grid((gr_cpu_grid){(intptr_t)padded, pitch_bytes, itemsize}, rows, n_rows, tile->n_columns,
              itemsize);
}

static void run_few_columns(const tile_loops *loops, const gr_cpu_tile *tile, const void *arguments)
{
    _Alignas(64) char padded[GR_CPU_MAX_DEPTH * MOST_READ_BYTES];
    const int64_t pitch_bytes = (int64_t)loops->lanes * loops->itemsize;
    memset(padded, 0, (size_t)(tile->n_rows * pitch_bytes));
    pad_rows(tile, 0, tile->n_rows, loops->itemsize, padded, pitch_bytes);
    gr_cpu_tile wider = *tile;
    wider.values = (gr_cpu_values){padded, pitch_bytes};
    wider.n_columns = loops->lanes;
    loops->columns(&wider, arguments);
}

/* A read may run on into the next rows, if they are so near that no page can be missing between. */
static int64_t count_readable_rows(const tile_loops *loops, const gr_cpu_tile *tile)
{
    const int64_t pitch_bytes = tile->values.pitch_bytes;
    const int64_t excess_bytes = loops->read_bytes - tile->n_columns * loops->itemsize;
    if (excess_bytes <= 0) return tile->n_rows;
    if (pitch_bytes <= 0 || pitch_bytes > GR_CPU_PAGE_BYTES) return 0;
    return gr_max(tile->n_rows - gr_ceil_div(excess_bytes, pitch_bytes), 0);
}

static void run_short_rows(const tile_loops *loops, const gr_cpu_tile *tile, const void *arguments)
{
    _Alignas(64) char padded[2 * GR_CPU_SHORT_SEARCH * VECTOR_BYTES];
    const int64_t group = loops->group;
    const int64_t pitch_bytes = gr_max(tile->n_columns * loops->itemsize, loops->read_bytes);
    gr_cpu_tile part = *tile;
    part.n_rows = count_readable_rows(loops, tile) & -group;
    loops->short_rows(&part, 0, arguments);
    for (int64_t first = part.n_rows; first < tile->n_rows; first += group) {
        memset(padded, 0, (size_t)(group * pitch_bytes));
        pad_rows(tile, first, gr_min(group, tile->n_rows - first), loops->itemsize, padded,
                 pitch_bytes);
        part.values = (gr_cpu_values){padded, pitch_bytes};
        part.n_rows = group;
        loops->short_rows(&part, first, arguments);
    }
}

COMPILED_ONCE void run_loops(const tile_loops *loops, const gr_cpu_tile *tile,
                             const void *arguments)
{
    if (!tile->along_rows && tile->n_columns < loops->lanes)
        run_few_columns(loops, tile, arguments);
    else if (!tile->along_rows)
        loops->columns(tile, arguments);
    else if (loops->short_rows && !tile->ends && tile->n_columns <= loops->longest_short)
        run_short_rows(loops, tile, arguments);
    else
        loops->long_rows(tile, arguments);
}

#endif
