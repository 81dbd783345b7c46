#include "core/scan.h"

static int check_op(const gr_scan_job *job, const gr_program *map, gr_error *err)
{
    const int n = map->n_outputs;
    const bool suits = map->n_folds == 0 &&
                       (n == 1 || (job->function == GR_NO_FUNCTION && !job->loop)) &&
                       !(job->is_sequential && (job->has_initial || job->n_heads));
    return gr_op_check(job->op, job->op_inputs, map->output_dtypes, suits ? n : 0, err);
}

/* The counter stands still unless there are carries to find, so as not to keep axes apart. */
static void count_lines(gr_pass *pass, bool moves)
{
    gr_view *counter = &pass->arrays[pass->program->n_operands + pass->program->n_outputs];
    *counter = (gr_view){0};
    int64_t step = 1;
    for (int d = pass->ndim - 1; d >= 0 && moves; d--) {
        if ((pass->reduced_axes >> d) & 1) continue;
        counter->stride_bytes[d] = step;
        step *= pass->shape[d];
    }
}

int gr_scan_run(const gr_queue *queue, gr_pass *pass, gr_scan_job job, gr_error *err)
{
    const gr_program *map = pass->program;
    if (check_op(&job, map, err) < 0) return -1;
    count_lines(pass, job.carries_in || job.carries_out);
    gr_program with_counter;
    gr_plan plan;
    const int status = gr_plan_with_extras(pass, 1, true, &with_counter, &plan, err);
    plan.program = map;
    if (status < 0 || plan.n_kept_elements == 0 || plan.n_reduced_elements == 0) return status;
    for (int k = 0; k < map->n_outputs; k++)
        if (!gr_plan_steps_evenly(&plan, gr_plan_output(&plan, k)))
            return gr_fail(err, GR_VALUE_ERROR, "a line of output %d has no single stride", k);
    job.pass = pass;
    job.plan = &plan;
    return queue->backend->scan(queue, &job, err);
}
