/* Runs a program that reduces along axes, or stores. */
#include "gpu/patterns/geometry.h"

int gr_gpu_run(const gr_queue *queue, const gr_plan *plan, gr_error *err)
{
    const gr_gpu_limits *limits = gr_gpu_limits_of(queue->device);
    gr_geometry geometry;
    if (gr_geometry_of(limits, plan, &geometry, err) < 0) return -1;
    gr_kernel *kernel = gr_built_kernel(&geometry.variant, geometry.pattern);
    if (gr_launch_geometry(queue, kernel, &geometry, err) < 0) return -1;
    if (!geometry.has_remainder) return 0;
    gr_lay_out_short_remainder(limits, plan, &geometry);
    return gr_launch_geometry(queue, kernel, &geometry, err);
}
