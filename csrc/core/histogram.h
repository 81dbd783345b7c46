/* Histograms, and searches of a sorted vector.
 *
 * A histogram's program has a field for each coordinate, and perhaps one more for the weight. A
 * ruler turns each coordinate into a bin, and the bins together make a cell, counted in C order.
 * Each output has a row of cells, to which its elements are added. */
#ifndef GR_HISTOGRAM_H
#define GR_HISTOGRAM_H

#include "core/program.h"

enum {
    GR_MAX_RULERS = GR_MAX_FOLDS - 1,
    GR_MAX_CELLS = INT32_MAX / 2, /* So that a row's words, and a spare cell, count in an int. */
    GR_SEARCHED_DTYPES = GR_WORDS | GR_REALS,
};

/* A dense, native vector that rises, with any NaNs last. Its dtype is that of what is sought. If it
 * does not rise, a search gives some position from 0 to `count`. */
typedef struct gr_sorted {
    int64_t address, count;
} gr_sorted;

typedef enum {
    GR_BY_LABEL,   /* The value, an integer, is its own bin. */
    GR_BY_SPACING, /* Arithmetic finds the nearest edge, and one comparison the side of it. */
    GR_BY_SEARCH,
} gr_ruler_kind;

/* Bin i has the values from edge i up to, but not including, edge i + 1. Integers may lack the last
 * edges, which are then past every value. A value with no bin, as NaN is, gets `n_bins`. */
typedef struct {
    gr_sorted edges;
    /* By spacing, `(x - first) * scale` in the value's own dtype is less than a half from i at each
     * edge i. As it never falls, it then rounds to one of the two edges of x's bin. */
    double first, scale;
    uint32_t n_bins;
    uint32_t stride; /* In cells. */
    int32_t kind;
} gr_ruler;

/* What a cell holds. */
typedef enum {
    GR_COUNTS,
    GR_INTEGER_SUMS, /* Of int64 weights. Like counts, they take an int64. */
    GR_SUMS,         /* Of float64 weights. */
    GR_LONG_SUMS,    /* The same, and a second row of cells has what the additions round away. */
} gr_cell_kind;

typedef struct gr_histogram {
    int32_t n_rulers, cell_kind;
    uint32_t n_cells;
    gr_ruler rulers[GR_MAX_RULERS];
} gr_histogram;

GR_INLINE int gr_cell_words(int cell_kind) { return cell_kind == GR_LONG_SUMS ? 2 : 1; }

/* Moves a cell, which starts at 0, along one ruler. Once a coordinate has no bin, the cell stays at
 * `n_cells`. */
GR_INLINE uint32_t gr_next_cell(uint32_t cell, uint32_t bin, uint32_t n_bins, uint32_t stride,
                                uint32_t n_cells)
{
    const uint32_t next = cell + bin * stride;
    return bin < n_bins && next < n_cells ? next : n_cells;
}

/* For each value of a program's one store, how many of the sorted elements are less than it, or
 * with `is_right`, not greater. NaN is greater than any number. */
typedef struct gr_bisection {
    gr_sorted sorted;
    bool is_right;
} gr_bisection;

#endif
