/* The tiled pattern: a sum along the inner axis for each pair of a row of x and a row of y. */
#ifndef GR_GPU_ABI_TILED_H
#define GR_GPU_ABI_TILED_H

#include "gpu/abi/launch.h"

enum { GR_TILED_BATCH_AXES = 4 };

/* What is kept of the sums. */
enum {
    GR_KEEP_ALL,     /* Values for each split, batch, row and column. */
    GR_KEEP_EXTREME, /* A value and its column, for each batch, row and split. A NaN wins. */
    GR_KEEP_BEST,    /* The same for the k best, in order. A NaN ranks highest. */
};

typedef struct {
    int64_t address, n_rows;
    int64_t row_stride, inner_stride, batch_strides[GR_TILED_BATCH_AXES]; /* In bytes. */
} gr_matrices;

/* No extent is 0. Batch axes are innermost first. The outputs are dense. */
typedef struct {
    gr_matrices x, y;
    int64_t length, n_batches, batch_extents[GR_TILED_BATCH_AXES];
    int dtype, itemsize, n_batch_axes;
    bool is_distance, largest, may_split_terms;
    bool takes_roots; /* Of distances, before the best are kept. */
    int keeps, k;
    int64_t splits; /* Of the inner axis if all are kept, and otherwise of the columns. */
    int64_t values, indices;
} gr_tiled;

/* What neighbouring threads read of an operand. A pack is of neighbouring rows. */
enum { GR_LINES_OF_TERMS, GR_LINES_OF_ROWS, GR_LINES_OF_PACKS };

/* Some units, dealt out as evenly as can be. A share has under 2^31 elements. */
typedef struct {
    uint32_t count, n_larger;
    int64_t least;
} gr_shares;

typedef struct {
    gr_tiled job;
    uint32_t row_tiles;
    gr_shares columns, steps;      /* The first is of tiles. */
    int64_t row_step, column_step; /* Between stored sums, in elements. */
    int x_lines, y_lines;
    gr_divisor extents[2 + GR_TILED_BATCH_AXES]; /* For single sums: columns, rows and batches. */
} gr_tiled_launch;

/* A step takes this much of the inner axis. Its terms are summed in order, so any more would
 * break the bound on a sum's error. */
enum { GR_TILED_STEP = 16 };

/* A single sum is no tile at all: each has a thread. */
enum { GR_SMALL_TILE, GR_LARGE_TILE, GR_SINGLE_SUM };

/* A tile has a thread for each row, and so a warp for each 32. */
GR_CONSTEXPR int gr_tiled_rows(int tile) { return tile == GR_SMALL_TILE ? GR_WARP : 128; }
GR_CONSTEXPR int gr_tiled_columns(int tile, int itemsize)
{
    return tile == GR_SMALL_TILE ? 16 : 256 / itemsize;
}

/* The lanes that lie along a row. A slab has a pack of columns for each. */
GR_CONSTEXPR int gr_tiled_row_lanes(int tile) { return tile == GR_SMALL_TILE ? 4 : 8; }

/* Shared memory holds two stages, then a slab, then any heaps. Each line of a panel or a slab is
 * padded by a pack, which spreads a column over the banks. */
GR_CONSTEXPR int gr_tiled_shared_bytes(int tile, int itemsize, int heap_entries)
{
    const int rows = gr_tiled_rows(tile) + gr_tiled_columns(tile, itemsize);
    const int stage_bytes = GR_TILED_STEP * (rows * itemsize + 2 * GR_PACK_BYTES);
    const int slab_bytes = (gr_tiled_row_lanes(tile) + 1) * GR_PACK_BYTES;
    return 2 * stage_bytes + gr_tiled_rows(tile) * (slab_bytes + heap_entries * 2 * itemsize);
}

#endif
