#include "cpu/backend.h"

static int run(const gr_queue *queue, const gr_plan *plan, gr_error *err)
{
    if (plan->program->n_folds == 0) return gr_cpu_store(queue, plan, err);
    return gr_cpu_reduce(queue, plan, err);
}

static int64_t stashed_key_bytes(const gr_plan *changes) { return 0; }

const gr_backend gr_cpu_backend = {
    .run = run,
    .exact_pass = gr_cpu_exact_pass,
    .run_ordered = gr_cpu_run_ordered,
    .scan = gr_cpu_scan,
    .run_partial = gr_cpu_run_partial,
    .find_runs = gr_cpu_find_runs,
    .take_heads = gr_cpu_take_heads,
    .check_offsets = gr_cpu_check_offsets,
    .reduce_runs = gr_cpu_reduce_runs,
    .reduce_segments = gr_cpu_reduce_segments,
    .reduce_groups = gr_cpu_reduce_groups,
    .sort = gr_cpu_sort,
    .quantiles = gr_cpu_quantiles,
    .topk = gr_cpu_topk,
    .tally_digits = gr_cpu_tally_digits,
    .tally = gr_cpu_tally,
    .histogram = gr_cpu_histogram,
    .bisect = gr_cpu_bisect,
    .move = gr_cpu_move,
    .find_lasts = gr_cpu_find_lasts,
    .stashed_key_bytes = stashed_key_bytes,
};
