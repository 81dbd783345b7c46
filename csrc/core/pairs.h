/* A job over pairs: each output is a row, and folds a value for each column. Most operands follow
 * only the rows or only the columns, and so are worth keeping close while they meet the others.
 *
 * Some of the program's operands are inner results, which are never stored. Each is a sum along one
 * more axis, of a term made from a row's element and a column's. */
#ifndef GR_PAIRS_H
#define GR_PAIRS_H

#include "core/backend.h"

/* Terms are added in the order of the inner axis, each by one fused multiply-add. */
#define GR_INNER_LOOPS(X)                                                                          \
    X(distance) /* (x - y) * (x - y) */                                                            \
    X(dot)      /* x * y */

#define GR_INNER_LOOP_ID(name) GR_INNER_##name,
typedef enum { GR_INNER_LOOPS(GR_INNER_LOOP_ID) GR_INNER_LOOP_COUNT } gr_inner_loop;

enum { GR_MAX_INNERS = 4 };

/* One of the pass's arrays, and its stride along a last axis that the pass does not have. */
typedef struct {
    int array;
    int64_t step_bytes;
} gr_vectors;

typedef struct {
    gr_inner_loop loop;
    int operand; /* That stands for the result. The two sides have its dtype, a GR_REALS. */
    int64_t length;
    gr_vectors row, column; /* In either order, until the job is planned. */
    bool is_swapped;        /* They were given as column and row. */
} gr_inner;

typedef struct gr_pairs {
    int n_inners;
    gr_inner inners[GR_MAX_INNERS];
    /* Unless `k` is 0, the program has one field, and each row gets its `k` best values and their
     * columns as from gr.topk. */
    int64_t k;
    bool largest;
    gr_vectors values, indices;
    int n_more_arrays; /* Those above that follow the program's own in the pass. */

    /* Worked out with the plan. Its reduced axes are the columns, in C order. Its kept axes start
     * with those of the rows, and the rest number the batches, each with columns of its own. */
    int64_t n_rows;
    uint64_t column_arrays; /* One bit for each that is read once for a column. */

    bool is_taken; /* Otherwise the back end has no way to run it, and has written nothing. */
} gr_pairs;

int gr_pairs_run(const gr_queue *queue, gr_pass *pass, gr_pairs *pairs, gr_error *err);

#endif
