#ifndef GR_GPU_RUN_H
#define GR_GPU_RUN_H

#include "gpu/patterns/geometry.h"

/* Runs a geometry with the kernel that was built for it or, if it `may_compile`, with one that has
 * been generated to stand in for an interpreter. */
int gr_run_geometry(const gr_queue *queue, const gr_plan *plan, gr_geometry *g, bool may_compile,
                    gr_error *err);

#endif
