/* The GPU back end. An entry returns when its work is queued, unless it has something to report. */
#ifndef GR_GPU_BACKEND_H
#define GR_GPU_BACKEND_H

#include "core/backend.h"

extern const gr_backend gr_gpu_backend;

gr_run_plan gr_gpu_run;
gr_run_exact_pass gr_gpu_exact_pass;
gr_run_ordered gr_gpu_run_ordered;
gr_run_scan gr_gpu_scan;
gr_run_partial gr_gpu_run_partial;
gr_find_runs gr_gpu_find_runs;
gr_take_heads gr_gpu_take_heads;
gr_check_offsets gr_gpu_check_offsets;
gr_reduce_runs gr_gpu_reduce_runs;
gr_reduce_segments gr_gpu_reduce_segments;
gr_reduce_groups gr_gpu_reduce_groups;
gr_run_sort gr_gpu_sort;
gr_run_quantiles gr_gpu_quantiles;
gr_run_topk gr_gpu_topk;
gr_run_tally_digits gr_gpu_tally_digits;
gr_run_tally gr_gpu_tally;
gr_run_histogram gr_gpu_histogram;
gr_run_bisect gr_gpu_bisect;
gr_run_pairs gr_gpu_pairs;
gr_run_move gr_gpu_move;
gr_find_lasts gr_gpu_find_lasts;
int64_t gr_gpu_stashed_key_bytes(const gr_plan *changes);

#endif
