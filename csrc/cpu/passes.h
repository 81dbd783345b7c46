/* The CPU's side of core/passes.h: its order of folding is a geometry. */
#ifndef GR_CPU_PASSES_H
#define GR_CPU_PASSES_H

#include "core/backend.h"
#include "cpu/geometry.h"

/* One kind of reduction. */
typedef struct {
    gr_cpu_geometry (*choose)(const gr_plan *plan, const void *context);
    /* The geometry may have been chosen for only some of the plan's results. */
    int (*run)(const gr_queue *queue, const gr_plan *plan, const gr_cpu_geometry *geometry,
               const void *context, gr_error *err);
    bool is_keyed;
} gr_cpu_method;

int gr_cpu_run_passes(const gr_queue *queue, const gr_plan *plan, const gr_cpu_method *method,
                      const void *context, gr_error *err);

#endif
