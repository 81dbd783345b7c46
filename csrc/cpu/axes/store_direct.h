/* A store of one function of dense vectors needs no machine: the function's own loop does it all.
 */
#ifndef GR_CPU_STORE_DIRECT_H
#define GR_CPU_STORE_DIRECT_H

#include "core/backend.h"
#include "cpu/map/apply.h"

typedef struct {
    gr_cpu_function function;
    int n_arrays; /* The arguments, and then the output. */
    int64_t addresses[3];
    intptr_t stride_bytes[3];
    int64_t length, task_length;
} gr_cpu_direct_store;

/* Returns whether the plan is such a store. */
bool gr_cpu_plan_direct_store(const gr_plan *plan, gr_cpu_direct_store *store);
int gr_cpu_store_directly(const gr_queue *queue, gr_cpu_direct_store *store, gr_error *err);

#endif
