/* The second pass of a correctly rounded sum: see core/exact.h. A task tallies a strip of outputs
 * at a time. Tallies are integers, so tasks that share a strip may add theirs in any order. */
#include "core/exact_pass.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "cpu/fold.h"
#include "cpu/geometry.h"
#include "cpu/map/machine.h"
#include "cpu/pool.h"

enum {
    STRIP_OUTPUTS = 64,  /* So that a word has a bit to mark each one that is in doubt. */
    ENOUGH_STRIPS = 128, /* With fewer, each is split, to make more tasks. */
};

typedef struct {
    const gr_plan *plan;
    const gr_result *result;
    gr_fold fold;
    gr_cpu_array output;
    int64_t width, depth; /* Of a block, whose rows are outputs. */
    int64_t n_strips, strips_per_task, n_splits, split_length;
    _Atomic int64_t *shared; /* A tally for each output, if they are split. */
} exact_pass;

typedef struct {
    const exact_pass *job;
    gr_cpu_block block;
    uint64_t marks;
    int64_t (*tallies)[GR_MAX_TALLY_WORDS];
} strip;

static void *output_at(const exact_pass *job, int64_t output)
{
    const gr_cpu_block one = gr_cpu_single_row(gr_cpu_kept(job->plan, output, 1));
    return gr_cpu_pointer(gr_cpu_place_of(&one, job->output).address);
}

static uint64_t find_marks(const exact_pass *job, gr_cpu_range outputs)
{
    uint64_t elements[STRIP_OUTPUTS], marks = 0;
    const gr_cpu_block block = gr_cpu_single_row(outputs);
    gr_cpu_gather(&block, job->output, (char *)elements);
    for (int64_t i = 0; i < outputs.count; i++)
        marks |= (uint64_t)gr_is_in_doubt((char *)elements + i * job->output.itemsize,
                                          job->result->dtype)
                 << i;
    return marks;
}

static void tally_row(gr_fold fold, const char *values, const uint8_t *mask, int64_t n,
                      int64_t *tally)
{
    /* Most stretches of even awkward data have an exact checked sum. */
    gr_state quick = gr_state_identity(fold.reducer);
    gr_cpu_fold_values(fold, values, mask, n, 0, &quick);
    if (gr_tally_add_checked(tally, fold.dtype, quick.checked_sum)) return;
    const int itemsize = gr_itemsize(fold.dtype);
    for (int64_t i = 0; i < n; i++) {
        const double x = gr_element_read(values + i * itemsize, fold.dtype).re;
        if ((!mask || mask[i]) && !(fold.skips_nan && x != x)) gr_tally_add(tally, fold.dtype, x);
    }
}

static void tally_block(void *context, int fold, gr_cpu_values values, gr_cpu_values mask)
{
    const strip *s = context;
    if (fold != s->job->result->first) return;
    for (int64_t i = 0; i < s->block.rows.count; i++) {
        if (!(s->marks >> i & 1)) continue;
        tally_row(s->job->fold, values.data + i * values.pitch_bytes,
                  mask.data ? (const uint8_t *)mask.data + i * mask.pitch_bytes : NULL,
                  s->block.columns.count, s->tallies[i]);
        gr_tally_carry(s->tallies[i], s->job->fold.dtype);
    }
}

static void tally_strip(strip *s, int64_t split, gr_cpu_worker *worker)
{
    const exact_pass *job = s->job;
    gr_cpu_machine machine;
    gr_cpu_machine_init(&machine, job->plan, job->width * job->depth, worker, worker->scratch);
    memset(s->tallies, 0, (size_t)s->block.rows.count * sizeof *s->tallies);
    const int64_t end = gr_min((split + 1) * job->split_length, job->plan->n_reduced_elements);
    for (int64_t at = split * job->split_length; at < end; at += job->depth) {
        s->block.columns = gr_cpu_reduced(job->plan, at, gr_min(job->depth, end - at));
        if (!gr_cpu_evaluate(&machine, &s->block, tally_block, s)) return;
    }
    for (int64_t i = 0; i < s->block.rows.count; i++) {
        const int64_t output = s->block.rows.start + i;
        if (!(s->marks >> i & 1)) continue;
        if (job->shared)
            for (int w = 0; w < GR_MAX_TALLY_WORDS; w++)
                job->shared[output * GR_MAX_TALLY_WORDS + w] += s->tallies[i][w];
        else
            gr_exact_write(job->result, job->fold.dtype, s->tallies[i], output_at(job, output));
    }
}

static int64_t machine_bytes(const exact_pass *job)
{
    return gr_cpu_machine_bytes(job->plan->program, job->width * job->depth);
}

static void tally_task(void *context, int64_t task, gr_cpu_worker *worker)
{
    const exact_pass *job = context;
    strip s = {.job = job, .tallies = (void *)(worker->scratch + machine_bytes(job))};
    const int64_t first = task / job->n_splits * job->strips_per_task;
    for (int64_t i = first; i < gr_min(first + job->strips_per_task, job->n_strips); i++) {
        if (gr_cpu_stopped(worker)) return;
        const int64_t left = job->plan->n_kept_elements - i * job->width;
        s.block.rows = gr_cpu_kept(job->plan, i * job->width, gr_min(job->width, left));
        s.marks = find_marks(job, s.block.rows);
        if (s.marks) tally_strip(&s, task % job->n_splits, worker);
    }
}

static void write_shared(const exact_pass *job)
{
    for (int64_t output = 0; output < job->plan->n_kept_elements; output++) {
        void *at = output_at(job, output);
        if (!gr_is_in_doubt(at, job->result->dtype)) continue;
        int64_t tally[GR_MAX_TALLY_WORDS];
        for (int w = 0; w < GR_MAX_TALLY_WORDS; w++)
            tally[w] = job->shared[output * GR_MAX_TALLY_WORDS + w];
        gr_exact_write(job->result, job->fold.dtype, tally, at);
    }
}

static void divide_work(exact_pass *job)
{
    const gr_plan *plan = job->plan;
    const int64_t capacity = gr_cpu_block_elements(plan->program);
    const int64_t task = gr_cpu_task_elements(plan);
    const int64_t length = gr_max(plan->n_reduced_elements, 1);
    const int64_t fitting = gr_plan_reduces_inner(plan) ? gr_max(capacity / length, 1) : capacity;
    job->width = gr_min(gr_min(fitting, STRIP_OUTPUTS), plan->n_kept_elements);
    job->depth = gr_min(capacity / job->width, length);
    job->n_strips = gr_ceil_div(plan->n_kept_elements, job->width);
    const int64_t share = gr_round_up(gr_ceil_div(task, job->width), job->depth);
    job->split_length = job->n_strips < ENOUGH_STRIPS ? gr_min(share, length) : length;
    job->n_splits = gr_ceil_div(length, job->split_length);
    job->strips_per_task = gr_ceil_div(task, job->width * job->split_length);
}

static bool has_marks(const exact_pass *job)
{
    const int64_t n = job->plan->n_kept_elements;
    for (int64_t first = 0; first < n; first += STRIP_OUTPUTS)
        if (find_marks(job, gr_cpu_kept(job->plan, first, gr_min(STRIP_OUTPUTS, n - first))))
            return true;
    return false;
}

int gr_cpu_exact_pass(const gr_queue *queue, const gr_plan *plan, int r, gr_error *err)
{
    const gr_result *result = &plan->program->results[r];
    exact_pass job = {
        .plan = plan,
        .result = result,
        .fold = plan->program->folds[result->first],
        .output = gr_cpu_output(plan, r, gr_itemsize(result->dtype)),
    };
    divide_work(&job);
    if (job.n_strips < ENOUGH_STRIPS && !has_marks(&job)) return 0; /* Wakes no thread. */
    if (job.n_splits > 1) {
        job.shared = calloc((size_t)plan->n_kept_elements * GR_MAX_TALLY_WORDS, sizeof *job.shared);
        if (!job.shared) return gr_fail(err, GR_MEMORY_ERROR, "could not allocate exact sums");
    }
    const int64_t n_tasks = gr_ceil_div(job.n_strips, job.strips_per_task) * job.n_splits;
    const int64_t scratch_bytes = machine_bytes(&job) + job.width * GR_MAX_TALLY_WORDS * 8;
    const int status = gr_cpu_parallel_for(queue, n_tasks, scratch_bytes, tally_task, &job, err);
    if (status == 0 && job.shared) write_shared(&job);
    free((void *)job.shared);
    return status;
}
