/* Searches a sorted vector for each of a program's values. */
#include "core/histogram.h"
#include "cpu/geometry.h"
#include "cpu/map/machine.h"
#include "cpu/vector/isa.h"

typedef struct {
    const gr_plan *plan;
    const gr_bisection *search;
    int64_t task_elements;
} search_job;

typedef struct {
    const search_job *job;
    gr_cpu_block block;
} searcher;

static void search_block(void *context, int output, gr_cpu_values values, gr_cpu_values mask)
{
    const searcher *s = context;
    const gr_plan *plan = s->job->plan;
    _Alignas(64) int64_t ranks[GR_CPU_SEARCH_BATCH];
    gr_cpu_isa->search(*s->job->search, values.data, plan->program->output_dtypes[0], ranks,
                       s->block.columns.count);
    gr_cpu_scatter(&s->block, gr_cpu_output(plan, 0, sizeof *ranks),
                   (gr_cpu_values){(const char *)ranks, sizeof ranks});
}

static void search_task(void *context, int64_t task, gr_cpu_worker *worker)
{
    searcher s = {.job = context};
    const gr_plan *plan = s.job->plan;
    gr_cpu_machine machine;
    gr_cpu_machine_init(&machine, plan, GR_CPU_SEARCH_BATCH, worker, worker->scratch);
    const int64_t start = task * s.job->task_elements;
    const int64_t end = gr_min(start + s.job->task_elements, plan->n_kept_elements);
    for (int64_t first = start; first < end; first += GR_CPU_SEARCH_BATCH) {
        const int64_t count = gr_min(GR_CPU_SEARCH_BATCH, end - first);
        s.block = gr_cpu_single_row(gr_cpu_kept(plan, first, count));
        if (!gr_cpu_evaluate(&machine, &s.block, search_block, &s)) return;
    }
}

int gr_cpu_bisect(const gr_queue *queue, const gr_plan *plan, const gr_bisection *search,
                  gr_error *err)
{
    search_job job = {plan, search, gr_cpu_forced_small ? 7 : GR_CPU_SEARCH_TASK};
    return gr_cpu_parallel_for(queue, gr_ceil_div(plan->n_kept_elements, job.task_elements),
                               gr_cpu_machine_bytes(plan->program, GR_CPU_SEARCH_BATCH),
                               search_task, &job, err);
}
