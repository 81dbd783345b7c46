#include "core/job.h"

#include "core/partial.h"

static int keyed_axis(const gr_pass *pass) { return __builtin_ctzll(pass->reduced_axes); }

static int64_t output_address(const gr_pass *pass, int output)
{
    return pass->arrays[pass->program->n_operands + output].address;
}

static int plan_along_axes(const gr_pass *pass, gr_plan *plan, gr_error *err)
{
    if (gr_plan_pass(pass, false, plan, err) < 0) return -1;
    if (pass->program->n_folds > 0 || !pass->reduced_axes) return 0;
    return gr_fail(err, GR_VALUE_ERROR, "a program that stores cannot reduce");
}

static int run_axes(const gr_queue *queue, gr_job *job, gr_error *err)
{
    const gr_program *program = job->pass.program;
    gr_plan plan;
    if (program->has_fields) return gr_fail(err, GR_VALUE_ERROR, "the program has no output");
    if (plan_along_axes(&job->pass, &plan, err) < 0) return -1;
    if (plan.n_kept_elements == 0) return 0;
    int status = queue->backend->run(queue, &plan, err);
    for (int r = 0; r < program->n_results && status == 0; r++)
        if (gr_reducer_has(program->folds[program->results[r].first].reducer, GR_IS_EXACT))
            status = queue->backend->exact_pass(queue, &plan, r, err);
    return status;
}

static int check_offsets(const gr_queue *queue, gr_job *job, gr_error *err)
{
    const int64_t n_rows = job->pass.shape[keyed_axis(&job->pass)];
    return queue->backend->check_offsets(queue, &job->offsets, n_rows, &job->findings, err);
}

/* Gives the pass one output, a counter of where each result goes. The results are in C order,
 * with the segments, if there are any, in place of the reduced axis. */
static void count_results(gr_pass *pass, gr_segments *segments)
{
    gr_view *counter = &pass->arrays[pass->program->n_operands];
    *counter = (gr_view){0};
    int64_t step = 1;
    for (int d = pass->ndim - 1; d >= 0; d--) {
        if (!((pass->reduced_axes >> d) & 1)) {
            counter->stride_bytes[d] = step;
            step *= pass->shape[d];
        } else if (segments->offsets) {
            segments->result_step = step;
            step *= segments->count;
        }
    }
}

static int run_ordered(const gr_queue *queue, gr_job *job, gr_error *err)
{
    gr_ordered_job ordered = job->ordered;
    if (gr_ordered_check(&ordered, job->pass.program, err) < 0) return -1;
    ordered.segments = (gr_segments){0};
    if (job->offsets.count > 0) {
        if (check_offsets(queue, job, err) < 0) return -1;
        if (job->findings.bad != GR_NOWHERE || job->offsets.count == 1) return 0;
        ordered.segments.offsets = (const int64_t *)job->offsets.address;
        ordered.segments.count = job->offsets.count - 1;
        ordered.has_empty_segment = job->findings.empty != GR_NOWHERE;
    }
    gr_program with_counter;
    gr_plan plan;
    count_results(&job->pass, &ordered.segments);
    const int status = gr_plan_with_extras(&job->pass, 1, true, &with_counter, &plan, err);
    if (status < 0 || plan.n_kept_elements == 0) return status;
    ordered.plan = &plan;
    return queue->backend->run_ordered(queue, &ordered, err);
}

static int run_scan(const gr_queue *queue, gr_job *job, gr_error *err)
{
    return gr_scan_run(queue, &job->pass, job->scan, err);
}

int64_t gr_job_size_runs(const gr_queue *queue, gr_job *job, int64_t n_rows, bool wants_keys,
                         gr_error *err)
{
    gr_plan changes;
    if (gr_plan_rows(&job->pass, &changes, err) < 0) return -1;
    const int64_t key_bytes = wants_keys ? queue->backend->stashed_key_bytes(&changes) : 0;
    return gr_runs_place(&job->runs, n_rows, key_bytes, 0);
}

static int run_find_runs(const gr_queue *queue, gr_job *job, gr_error *err)
{
    gr_plan changes;
    if (gr_plan_rows(&job->pass, &changes, err) < 0) return -1;
    return queue->backend->find_runs(queue, &changes, &job->runs, err);
}

static int run_heads(const gr_queue *queue, gr_job *job, gr_error *err)
{
    const gr_view *keys = &job->pass.arrays[0];
    const gr_heads heads = {.from = keys->address,
                            .stride_bytes = keys->stride_bytes[0],
                            .operand = job->pass.program->operands[0],
                            .is_swapped = keys->is_swapped,
                            .to = output_address(&job->pass, 0),
                            .count = job->n_parts};
    return queue->backend->take_heads(queue, &job->runs, &heads, err);
}

static int run_runs(const gr_queue *queue, gr_job *job, gr_error *err)
{
    gr_plan plan;
    if (gr_plan_keyed(&job->pass, &plan, err) < 0) return -1;
    if (plan.n_kept_elements == 0) return 0;
    return queue->backend->reduce_runs(queue, &plan, &job->runs, err);
}

static int run_segments(const gr_queue *queue, gr_job *job, gr_error *err)
{
    gr_plan plan;
    if (gr_plan_keyed(&job->pass, &plan, err) < 0) return -1;
    if (plan.n_kept_elements == 0) return check_offsets(queue, job, err);
    return queue->backend->reduce_segments(queue, &plan, &job->offsets, &job->findings, err);
}

static int run_groups(const gr_queue *queue, gr_job *job, gr_error *err)
{
    gr_plan plan;
    gr_plan rows;
    if (gr_plan_keyed(&job->pass, &plan, err) < 0 || gr_plan_rows(job->labels, &rows, err) < 0)
        return -1;
    if (plan.n_kept_elements == 0) return 0;
    const gr_labels labels = {&rows, job->n_parts};
    return queue->backend->reduce_groups(queue, &plan, &labels, &job->findings, err);
}

static int run_histogram(const gr_queue *queue, gr_job *job, gr_error *err)
{
    gr_program with_rows;
    gr_plan plan;
    const int status = gr_plan_with_extras(&job->pass, 1, false, &with_rows, &plan, err);
    if (status < 0 || plan.n_kept_elements == 0 || plan.n_reduced_elements == 0) return status;
    return queue->backend->histogram(queue, &plan, &job->histogram, err);
}

static int run_bisect(const gr_queue *queue, gr_job *job, gr_error *err)
{
    gr_plan plan;
    if (plan_along_axes(&job->pass, &plan, err) < 0) return -1;
    if (plan.n_kept_elements == 0) return 0;
    return queue->backend->bisect(queue, &plan, &job->search, err);
}

static int run_pairs(const gr_queue *queue, gr_job *job, gr_error *err)
{
    return gr_pairs_run(queue, &job->pass, &job->pairs, err);
}

static int run_on_states(const gr_queue *queue, const gr_job *job, bool merges, gr_error *err)
{
    const gr_program *program = job->pass.program;
    int status = 0;
    for (int r = 0; r < program->n_results && job->n_parts > 0 && status == 0; r++) {
        const gr_result *result = &program->results[r];
        const int second = gr_second_fold(result);
        const gr_partial_job partial = {
            .result = *result,
            .first = program->folds[result->first],
            .second = program->folds[second],
            .merges = merges,
            .a = job->states[0][result->first],
            .b = job->states[merges][second],
            .to = (char *)output_address(&job->pass, r),
            .count = job->n_parts,
            .length = job->length,
        };
        status = queue->backend->run_partial(queue, &partial, err);
    }
    return status;
}

static int run_merge(const gr_queue *queue, gr_job *job, gr_error *err)
{
    return run_on_states(queue, job, true, err);
}

static int run_finish(const gr_queue *queue, gr_job *job, gr_error *err)
{
    return run_on_states(queue, job, false, err);
}

double gr_job_cost(const gr_job *job)
{
    const gr_pass *pass = &job->pass;
    double elements = 1;
    for (int d = 0; d < pass->ndim; d++) {
        const bool reduced = (pass->reduced_axes >> d) & 1;
        elements *= (double)gr_max(pass->shape[d], 1) + (reduced ? (double)job->n_parts : 0);
    }
    int steps = pass->program->n_instructions;
    if (job->kind == GR_JOB_ordered) steps += job->ordered.op->n_instructions;
    if (job->kind == GR_JOB_scan) steps += job->scan.op->n_instructions;
    if (job->kind == GR_JOB_bisect) steps += 16;
    if (job->kind == GR_JOB_merge || job->kind == GR_JOB_finish)
        steps = 16 * pass->program->state_words;
    double terms = 0;
    for (int i = 0; job->kind == GR_JOB_pairs && i < job->pairs.n_inners; i++)
        terms += (double)job->pairs.inners[i].length;
    return elements * (steps + terms);
}

#define RUN_ROW(name) run_##name,

int gr_job_run(const gr_queue *queue, gr_job *job, gr_error *err)
{
    static int (*const run[])(const gr_queue *, gr_job *, gr_error *) = {GR_JOB_KINDS(RUN_ROW)};
    job->findings = (gr_findings){GR_NOWHERE, GR_NOWHERE};
    return run[job->kind](queue, job, err);
}
