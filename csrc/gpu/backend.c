#include "gpu/backend.h"

const gr_backend gr_gpu_backend = {
    .run = gr_gpu_run,
    .exact_pass = gr_gpu_exact_pass,
    .run_ordered = gr_gpu_run_ordered,
    .scan = gr_gpu_scan,
    .run_partial = gr_gpu_run_partial,
    .find_runs = gr_gpu_find_runs,
    .take_heads = gr_gpu_take_heads,
    .check_offsets = gr_gpu_check_offsets,
    .reduce_runs = gr_gpu_reduce_runs,
    .reduce_segments = gr_gpu_reduce_segments,
    .reduce_groups = gr_gpu_reduce_groups,
    .sort = gr_gpu_sort,
    .quantiles = gr_gpu_quantiles,
    .topk = gr_gpu_topk,
    .tally_digits = gr_gpu_tally_digits,
    .tally = gr_gpu_tally,
    .move = gr_gpu_move,
    .find_lasts = gr_gpu_find_lasts,
    .stashed_key_bytes = gr_gpu_stashed_key_bytes,
};
