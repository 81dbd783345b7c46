/* A plan for some of the results of another, as if they had been asked for alone. */
#ifndef GR_CPU_SUBPLAN_H
#define GR_CPU_SUBPLAN_H

#include "core/plan.h"

typedef struct {
    gr_program program; /* Only the instructions, operands and folds that the results need. */
    gr_plan plan;
    int origins[GR_MAX_ARRAYS]; /* The number that each array has in the whole plan. */
} gr_cpu_subplan;

/* One bit for each fold that the results, also given as bits, are made from. */
uint64_t gr_cpu_folds_of(const gr_program *program, uint64_t results);

/* The subplan starts with the axes of the whole one. */
int gr_cpu_subplan_take(const gr_plan *whole, uint64_t results, gr_cpu_subplan *part,
                        gr_error *err);

/* Arranges the axes for the arrays that are left, and returns whether that changed them. */
bool gr_cpu_subplan_arrange(const gr_plan *whole, bool is_keyed, gr_cpu_subplan *part);

#endif
