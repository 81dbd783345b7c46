#include "cpu/run.h"

int gr_cpu_run(const gr_queue *queue, const gr_plan *plan, gr_error *err)
{
    if (plan->program->n_folds == 0) return gr_cpu_store(queue, plan, err);
    return gr_cpu_reduce(queue, plan, err);
}
