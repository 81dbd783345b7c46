/* The compiled tier's kernels for the interpreters' patterns: lines, short and store. */
#ifndef GR_GPU_GENERATED_H
#define GR_GPU_GENERATED_H

#include "gpu/compiled/compiled.h"
#include "gpu/patterns/geometry.h"

/* As gr_compiled_acquire, for the geometry of an interpreter. If there is a kernel, the shared
 * memory that it does not need is taken out of the geometry. */
int gr_acquire_generated(const gr_queue *queue, const gr_plan *plan, gr_geometry *g,
                         gr_kernel **kernel, gr_error *err);

#endif
