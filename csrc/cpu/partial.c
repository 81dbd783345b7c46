#include "core/partial.h"

#include "cpu/pool.h"

enum { TASK_ELEMENTS = 1 << 13 };

static void run_task(void *context, int64_t task, gr_cpu_worker *worker)
{
    const gr_partial_job job = *(const gr_partial_job *)context;
    const int64_t end = gr_min((task + 1) * TASK_ELEMENTS, job.count);
    for (int64_t i = task * TASK_ELEMENTS; i < end; i++) gr_partial_element(&job, i);
}

int gr_cpu_run_partial(const gr_queue *queue, const gr_partial_job *job, gr_error *err)
{
    return gr_cpu_parallel_for(queue, gr_ceil_div(job->count, TASK_ELEMENTS), 0, run_task,
                               (void *)job, err);
}
