/* What the binding asks of a back end. None of it needs the GIL. */
#ifndef GR_BACKEND_H
#define GR_BACKEND_H

#include "core/plan.h"

enum { GR_CPU = -1 }; /* The other devices are CUDA ordinals. */

/* Where work runs. */
typedef struct {
    int device;
    void *stream; /* A CUstream of that device. */
    /* Called now and then during long CPU work, on the calling thread. If it returns true the
     * work stops with GR_INTERRUPTED. May be NULL. */
    bool (*interrupted)(void *context);
    void *context;
} gr_queue;

/* Reduces along the plan's axes, or stores. The plan has at least one kept element, and its
 * program has no fields. The CPU returns when it is done, and a GPU when the work is queued. */
int gr_cpu_run(const gr_queue *queue, const gr_plan *plan, gr_error *err);
int gr_gpu_run(const gr_queue *queue, const gr_plan *plan, gr_error *err);

#endif
