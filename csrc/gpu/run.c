/* Runs a program that reduces along axes, or stores. */
#include "gpu/patterns/generated.h"

int gr_gpu_run(const gr_queue *queue, const gr_plan *plan, gr_error *err)
{
    const gr_gpu_limits *limits = gr_gpu_limits_of(queue->device);
    gr_geometry geometry;
    if (gr_geometry_of(limits, plan, &geometry, err) < 0) return -1;
    gr_kernel *built = gr_built_kernel(&geometry.variant, geometry.pattern);
    gr_kernel *generated = NULL;
    if (!geometry.variant.named &&
        gr_acquire_generated(queue, plan, &geometry, &generated, err) < 0)
        return -1;
    const int status = gr_launch_geometry(queue, generated ? generated : built, &geometry, err);
    gr_compiled_release(generated);
    if (status < 0 || !geometry.has_remainder) return status;
    gr_lay_out_short_remainder(limits, plan, &geometry);
    return gr_launch_geometry(queue, built, &geometry, err);
}
