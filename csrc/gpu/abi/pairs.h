/* The parameter of the pairwise pattern. A block keeps a record of each of its rows in shared
 * memory, and brings the columns there a stage at a time. A stage is made of pages of GR_PAIR_PAGE
 * columns, and a page has a plane for each value that a column holds. */
#ifndef GR_GPU_PAIRS_H
#define GR_GPU_PAIRS_H

#include "core/pairs.h"
#include "gpu/abi/launch.h"

enum {
    GR_PAIR_PAGE = 32,
    GR_MAX_STAGED = GR_MAX_OPERANDS + GR_MAX_INNERS,
};

/* Narrow elements are staged in a word each. */
GR_CONSTEXPR int gr_staged_bytes(int item_bytes) { return item_bytes < 4 ? 4 : item_bytes; }

/* What each row, or each column, takes from one array: a vector of `length` elements. */
typedef struct {
    int32_t array, length, item_bytes, is_counter;
    int32_t at_bytes; /* In a record, or in a page. */
} gr_staged;

/* These follow the values of gr_inner_loop. */
enum { GR_OF_ROW = GR_INNER_LOOP_COUNT, GR_OF_COLUMN };

/* How one of the program's operands is found, and where in a record and in a page. */
typedef struct {
    int32_t kind, length;
    int32_t row_at_bytes, column_at_bytes;
    int32_t is_swapped; /* As in gr_inner. */
} gr_pair_operand;

typedef struct {
    int32_t record_bytes, page_bytes;
    int32_t n_row_arrays, n_arrays; /* The rows' come first. */
    gr_staged staged[GR_MAX_STAGED];
    gr_pair_operand operands[GR_MAX_OPERANDS];
} gr_pair_layout;

typedef struct {
    gr_pair_layout layout;
    int64_t step_bytes[GR_MAX_ARRAYS]; /* Along each array's vectors. */
    int32_t records_at_bytes, stage_at_bytes, stage_columns;

    int64_t n_rows;
    uint32_t row_blocks; /* In each batch. */
    gr_axes columns;
    /* Split `s` takes the stages `turn * splits + s`. It goes through the turns by hops. */
    int64_t n_turns, hop;

    int32_t k, largest;
    int32_t values, indices; /* Arrays. */
} gr_pair_launch;

typedef struct {
    gr_pair_launch pairs;
    gr_parameter base;
} gr_pair_parameter;

#endif
