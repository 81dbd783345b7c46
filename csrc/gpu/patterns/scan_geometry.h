#ifndef GR_GPU_SCAN_GEOMETRY_H
#define GR_GPU_SCAN_GEOMETRY_H

#include "gpu/abi/scan.h"
#include "gpu/runtime/runtime.h"

/* Sets the shape of a block and its shared memory, in a launch that has its fields. `plan` is a
 * copy of the job's with one reduced axis, and its lines may be joined. */
void gr_shape_scan(const gr_gpu_limits *limits, const gr_scan_job *job, gr_plan *plan,
                   gr_scan_launch *scan);

/* What the interpreter needs after `slots_at_bytes`. Every geometry leaves room for it. */
int gr_scan_slot_bytes(const gr_scan_job *job, const gr_scan_launch *scan);

int64_t gr_scan_tree_bytes(const gr_scan_job *job, const gr_plan *plan, const gr_scan_launch *scan);

#endif
