#include "core/scan.h"

static bool op_fits(const gr_scan_job *job, const gr_program *map)
{
    const gr_program *op = job->op;
    const int n = map->n_outputs;
    bool fits = map->n_folds == 0 && n <= GR_MAX_FIELDS && op->n_folds == 0 && op->n_outputs == n &&
                (n == 1 || (job->function == GR_NO_FUNCTION && !job->loop)) &&
                !(job->is_sequential && (job->has_initial || job->n_heads));
    for (int f = 0; fits && f < n; f++) fits = op->output_dtypes[f] == map->output_dtypes[f];
    for (int k = 0; fits && k < op->n_operands; k++)
        fits = job->op_inputs[k] < 2 * n && !op->operands[k].is_counter &&
               op->operands[k].dtype == map->output_dtypes[job->op_inputs[k] % n];
    return fits;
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
    if (!op_fits(&job, map))
        return gr_fail(err, GR_VALUE_ERROR, "invalid program: the op does not fit the map");
    count_lines(pass, job.carries_in || job.carries_out);
    gr_program with_counter;
    gr_plan plan;
    const int status = gr_plan_with_counter(pass, true, &with_counter, &plan, err);
    plan.program = map;
    if (status < 0 || plan.n_kept_elements == 0 || plan.n_reduced_elements == 0) return status;
    for (int k = 0; k < map->n_outputs; k++)
        if (!gr_plan_steps_evenly(&plan, gr_plan_output(&plan, k)))
            return gr_fail(err, GR_VALUE_ERROR, "a line of output %d has no single stride", k);
    job.pass = pass;
    job.plan = &plan;
    return queue->backend->scan(queue, &job, err);
}
