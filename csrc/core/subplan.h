/* A plan for some of the results of another, as if they had been asked for alone. */
#ifndef GR_SUBPLAN_H
#define GR_SUBPLAN_H

#include "core/plan.h"

typedef struct {
    gr_program program; /* Only the instructions, operands and folds that the results need. */
    gr_pass pass;
    gr_plan plan;
    int origins[GR_MAX_OPERANDS]; /* The number that each operand has in the whole plan. */
} gr_subplan;

/* The results are given as bits. */
int gr_subplan_take(const gr_plan *whole, uint64_t results, bool is_keyed, gr_subplan *part,
                    gr_error *err);

/* Whether a plan that has all of a subplan's operands goes through them in the same order.
 * `origins` are that plan's, or NULL if it is the whole. */
bool gr_subplan_walks_as(const gr_subplan *part, const gr_plan *plan, const int *origins);

#endif
