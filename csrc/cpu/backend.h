/* The CPU back end. Each entry returns when its work is done. */
#ifndef GR_CPU_BACKEND_H
#define GR_CPU_BACKEND_H

#include "core/backend.h"

extern const gr_backend gr_cpu_backend;

gr_run_plan gr_cpu_reduce, gr_cpu_store;
gr_run_exact_pass gr_cpu_exact_pass;
gr_run_ordered gr_cpu_run_ordered;
gr_run_scan gr_cpu_scan;
gr_run_partial gr_cpu_run_partial;
gr_find_runs gr_cpu_find_runs;
gr_take_heads gr_cpu_take_heads;
gr_check_offsets gr_cpu_check_offsets;
gr_reduce_runs gr_cpu_reduce_runs;
gr_reduce_segments gr_cpu_reduce_segments;
gr_reduce_groups gr_cpu_reduce_groups;
gr_run_sort gr_cpu_sort;
gr_run_quantiles gr_cpu_quantiles;
gr_run_topk gr_cpu_topk;
gr_run_tally_digits gr_cpu_tally_digits;
gr_run_tally gr_cpu_tally;
gr_run_histogram gr_cpu_histogram;
gr_run_bisect gr_cpu_bisect;
gr_run_move gr_cpu_move;
gr_find_lasts gr_cpu_find_lasts;

#endif
