/* Scans. A line is the elements along the scanned axes, and each of its outputs is the op's result
 * for the elements from the last head up to that one. A head starts a segment.
 *
 * A back end cuts a line into parts, and those into smaller parts. The carry of a part is the
 * result for its earlier siblings. Float sums must never fall on non-negative terms, so they nest:
 * an element takes the carry of each level in turn, from the innermost outwards, and a carry is
 * the very value that the sibling before ends on. Rounding is monotonic, and so each level is. */
#ifndef GR_SCAN_H
#define GR_SCAN_H

#include "core/ordered.h"

enum { GR_NO_FUNCTION = GR_FUNCTION_COUNT };

typedef struct gr_scan_job {
    /* Its program stores each field. The outputs have all of its shape, and one stride along a
     * line. They may be the very elements of an operand only if there is one field. */
    const gr_pass *pass;
    /* That pass, ordered, with one more array after the outputs: a counter of the lines. */
    const gr_plan *plan;
    const gr_program *op;               /* As in gr_ordered_job, */
    uint8_t op_inputs[GR_MAX_OPERANDS]; /* and so are these. */
    int function;       /* What the op is, if it is one function. A back end may have its own. */
    bool is_sequential; /* The op is not associative. Then there are no heads and no initial. */
    bool has_initial;   /* It goes on the left of each head, and of a line that has no carry. */
    gr_constant initial[GR_MAX_FIELDS];
    /* The op as one of NumPy's inner loops, and that loop's last argument; or NULL. */
    void (*loop)(char **arrays, const int64_t *count, const int64_t *strides, void *data);
    void *loop_data;
    /* The positions of the heads, in any order. Those outside the line are ignored. */
    const int64_t *heads;
    int64_t n_heads;
    /* Dense arrays of a carry for each line, or 0: what earlier pieces of the lines came to, and
     * what they come to with this one. Only the back end that wrote a carry can read it. */
    int64_t carries_in, carries_out;
} gr_scan_job;

/* The most that a back end may put in a carry. */
GR_CONSTEXPR int gr_carry_bytes(int n_fields) { return n_fields < 4 ? 64 : 16 * n_fields; }

GR_INLINE int gr_scan_fields(const gr_scan_job *job) { return job->plan->program->n_outputs; }

GR_INLINE int gr_scan_dtype(const gr_scan_job *job, int field)
{
    return job->plan->program->output_dtypes[field];
}

/* The array of the plan that counts lines, in C order. */
GR_INLINE int gr_scan_counter(const gr_plan *plan)
{
    return gr_plan_output(plan, plan->program->n_outputs);
}

/* A carry of a float64 sum: its value, and how far rounding has put that above the truth. The
 * excess is too small to change the total by itself, so a zero leaves both as they are. */
typedef struct {
    double total, excess;
} gr_running_sum;

GR_INLINE gr_running_sum gr_running_sum_add(gr_running_sum sum, double x)
{
    const double term = x - sum.excess;
    const double total = sum.total + term;
    const double taken = total - sum.total;
    const double excess = ((total - taken) - sum.total) + (taken - term);
    return GR_MAKE(gr_running_sum){total, excess == excess ? excess : 0};
}

/* Checks and plans a job that has all but its pass and plan, and hands it to the back end. */
int gr_scan_run(const gr_queue *queue, gr_pass *pass, gr_scan_job job, gr_error *err);

#endif
