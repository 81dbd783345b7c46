#include "core/partial.h"

#include "gpu/abi/launch.h"
#include "gpu/runtime/runtime.h"

int gr_gpu_run_partial(const gr_queue *queue, const gr_partial_job *job, gr_error *err)
{
    static gr_kernel kernel = {.module = "partial", .name = "run_partial"};
    const int64_t blocks = gr_min(gr_ceil_div(job->count, GR_BLOCK_THREADS), INT32_MAX);
    return gr_kernel_launch(queue, &kernel, (gr_grid){blocks, GR_BLOCK_THREADS, 0}, job, err);
}
