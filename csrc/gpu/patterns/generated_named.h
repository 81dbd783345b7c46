/* Generated kernels in the geometry of the named variants, for short programs of one operand. They
 * serve a tuple whose results that round are named when alone, and programs in which nothing
 * rounds, which are free to take any geometry. */
#ifndef GR_GPU_GENERATED_NAMED_H
#define GR_GPU_GENERATED_NAMED_H

#include "gpu/patterns/geometry.h"

/* If a plan allows such a kernel, sets its variant. */
bool gr_can_generate_named(const gr_plan *plan, gr_variant *variant);

/* If nothing in a program rounds, and such a kernel would beat one in an interpreter's geometry,
 * lays it out. */
bool gr_lay_out_exact(const gr_gpu_limits *limits, const gr_plan *plan, gr_geometry *g);

/* Returns 1 if the kernel was ready and has been queued; else 0, or -1. */
int gr_run_generated_named(const gr_queue *queue, const gr_plan *plan, gr_geometry *g,
                           gr_error *err);

#endif
