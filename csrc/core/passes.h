/* Gives each result of a reduction the bits that it would have alone.
 *
 * A result that rounds depends on the order of its additions, which the plan's axes and a back
 * end's geometry decide. So each is given the axes and the order that it would have by itself, and
 * those for which they agree share a pass over the input. Nearly always that is all of them. The
 * other results come out the same in any order, and join any pass that can take them. */
#ifndef GR_PASSES_H
#define GR_PASSES_H

#include "core/backend.h"

/* All that decides a back end's order of folding, besides the axes. Two are compared as bytes. */
typedef struct {
    int64_t words[24];
} gr_order;

/* One kind of reduction on one back end. */
typedef struct {
    /* Fills a zeroed order for a plan of one result. */
    void (*choose)(const gr_plan *plan, const void *context, gr_order *order);
    /* Whether one pass can make all of a plan's results in an order that was chosen for some of
     * them. There is no order if none rounds. */
    bool (*can_share)(const gr_plan *plan, const gr_order *order, const void *context);
    /* With no order, it chooses for itself: there is one result, or none that rounds. */
    int (*run)(const gr_queue *queue, const gr_plan *plan, const gr_order *order,
               const void *context, gr_error *err);
    bool is_keyed;
} gr_method;

/* The plan is as the planner left it. */
int gr_run_passes(const gr_queue *queue, const gr_plan *plan, const gr_method *method,
                  const void *context, gr_error *err);

#endif
