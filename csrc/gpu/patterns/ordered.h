/* What ordered.c needs of ordered_compiled.c. */
#ifndef GR_GPU_PATTERNS_ORDERED_H
#define GR_GPU_PATTERNS_ORDERED_H

#include "core/ordered.h"

/* Returns 1 if it has queued the job, 0 if there is no kernel for it yet, or -1. */
int gr_run_compiled_ordered(const gr_queue *queue, const gr_ordered_job *job, gr_error *err);

#endif
