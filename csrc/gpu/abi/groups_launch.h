/* The parameter of the groups kernels, and how they hold each reducer's state.
 *
 * A bin is the state of one group in one column. Any reducer can keep it whole, behind a
 * lock: see cuda/fold/locked_bins.cuh. It is faster to split it into terms that atomics can update
 * one at a time, and the common reducers have such a form: see cuda/fold/bins.cuh. Few groups need
 * neither: see cuda/patterns/groups/few.cuh. */
#ifndef GR_GPU_GROUPS_LAUNCH_H
#define GR_GPU_GROUPS_LAUNCH_H

#include "gpu/abi/keyed_launch.h"

/* How two values of a term combine. Zero is neutral for each, so a table starts as zeroed memory.
 * ADD_LONG is ADD_REAL with a second word, for what the additions round away. */
#define GR_BIN_OPS(X)                                                                              \
    X(ADD) X(ADD_REAL) X(ADD_LONG) X(MULTIPLY) X(MULTIPLY_REAL) X(MAX) X(OR) X(XOR)

#define GR_BIN_OP_ID(op) GR_BIN_##op,
typedef enum { GR_BIN_OPS(GR_BIN_OP_ID) } gr_bin_op;

/* The terms after the first `n_first_pass` depend on those, and take a second pass over the data.
 * Each term has a word, and after all those come the second words of the ADD_LONG terms. */
typedef struct {
    int n_terms, n_first_pass;
    gr_bin_op first_op, other_op;
} gr_bin_form;

GR_CONSTEXPR gr_bin_form gr_form(int n_terms, int n_first_pass, gr_bin_op first_op,
                                 gr_bin_op other_op)
{
    const gr_bin_form form = {n_terms, n_first_pass, first_op, other_op};
    return form;
}

/* A form with no terms means that the reducer takes locked bins. */
GR_CONSTEXPR gr_bin_form gr_bin_form_of(int reducer, int dtype)
{
    /* For narrower values, one double has precision and range to spare. */
    const bool is_double = dtype == GR_F64 || dtype == GR_C128;
    const gr_bin_op add = is_double ? GR_BIN_ADD_LONG : GR_BIN_ADD_REAL;
    const gr_bin_form none = {0, 0, GR_BIN_OR, GR_BIN_OR};
    switch (reducer) {
    case GR_R_count:
    case GR_R_int_sum: return gr_form(1, 1, GR_BIN_ADD, GR_BIN_ADD);
    case GR_R_int_prod: return gr_form(1, 1, GR_BIN_MULTIPLY, GR_BIN_MULTIPLY);
    case GR_R_bit_and:
    case GR_R_bit_or: return gr_form(1, 1, GR_BIN_OR, GR_BIN_OR);
    case GR_R_bit_xor: return gr_form(1, 1, GR_BIN_XOR, GR_BIN_XOR);
    case GR_R_sum: return gr_form(1, 1, GR_BIN_ADD_REAL, GR_BIN_ADD_REAL);
    case GR_R_long_sum: return gr_form(1, 1, GR_BIN_ADD_LONG, GR_BIN_ADD_LONG);
    case GR_R_prod: return gr_form(1, 1, GR_BIN_MULTIPLY_REAL, GR_BIN_MULTIPLY_REAL);
    case GR_R_extreme: return gr_form(1, 1, GR_BIN_MAX, GR_BIN_MAX);
    case GR_R_arg_extreme: return gr_form(2, 1, GR_BIN_MAX, GR_BIN_MAX);
    case GR_R_moments: return is_double ? none : gr_form(4, 2, add, add);
    case GR_R_log_sum: return gr_form(3, 1, GR_BIN_MAX, add);
    case GR_R_norm: return gr_form(3, 3, add, add);
    case GR_R_complex_sum: return gr_form(2, 2, add, add);
    default: return none;
    }
}

GR_INLINE gr_bin_op gr_bin_op_of(gr_bin_form form, int term)
{
    return term == 0 ? form.first_op : form.other_op;
}

/* How many terms are ADD_LONG. They are the last, so this is also how far each one's second word
 * lies from its first. */
GR_INLINE int gr_long_terms(gr_bin_form form)
{
    if (form.other_op != GR_BIN_ADD_LONG) return 0;
    return form.first_op == GR_BIN_ADD_LONG ? form.n_terms : form.n_terms - 1;
}

/* Only the interpreter of this width has code for locked bins. In a kernel with a lock's fences,
 * the compiler makes every global atomic wait for its result, which slows terms by a quarter. */
enum { GR_LOCKING_WIDTH = 16 };

/* Of few groups. With the least spread, four lanes share each bin. */
enum { GR_MOST_FEW_GROUPS = 128, GR_LEAST_SPREAD = GR_WARP / 4 };

/* A locked bin is a header and then a state. */
GR_CONSTEXPR int gr_locked_words(int reducer) { return 1 + gr_state_words(reducer); }

typedef struct {
    gr_strips strips;
    /* Dense int32 or int64, where element 0 is that of row 0. */
    int64_t labels;
    int32_t label_dtype;
    int32_t pass;
    int64_t first_row, end_row, block_rows;

    /* The tables have `n_labels` of the `size` groups, from `first_label`. */
    int64_t size, first_label;
    uint32_t n_labels;
    uint64_t *table;       /* [word][label][column] */
    uint64_t *locked_bins; /* For each fold that takes them, [replica][label][column][word] */
    int32_t n_words, n_locked_words; /* Of one bin, for all the folds with terms and with locks. */
    int32_t n_replicas;
    uint16_t places[GR_MAX_FOLDS]; /* Each fold's first word, among those of its sort. */
    gr_report *report;

    /* A block's own table, as [word][label][copy][column]. `spread` is copies times columns: 0 for
     * no such table. */
    int32_t spread, bins_at_bytes;
    /* Its cache of locked bins follows, as [word][slot]. With a spread, each of those bins has a
     * slot. */
    uint32_t n_slots;
    int32_t hot_votes;

    /* A block is then a warp, whose bins are Runnings. It leaves their states in `table`, as
     * [word][replica][label][column], where each range of `block_rows` has a replica. */
    bool are_few;
    bool finishes; /* There is one range, and its warps write the results. */
} gr_grouping;

#endif
