/* Runs one pass of a program that reduces along axes, or stores. */
#include "gpu/run.h"

#include "gpu/patterns/generated.h"

int gr_run_geometry(const gr_queue *queue, const gr_plan *plan, gr_geometry *g, bool may_compile,
                    gr_error *err)
{
    gr_kernel *built = gr_built_kernel(&g->variant, g->pattern);
    gr_kernel *generated = NULL;
    if (may_compile && !g->variant.named &&
        gr_acquire_generated(queue, plan, g, &generated, err) < 0)
        return -1;
    const int status = gr_launch_geometry(queue, generated ? generated : built, g, err);
    gr_compiled_release(generated);
    if (status < 0 || !g->has_remainder) return status;
    gr_lay_out_short_remainder(gr_gpu_limits_of(queue->device), plan, g);
    return gr_launch_geometry(queue, built, g, err);
}
