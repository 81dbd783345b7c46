/* What the core asks of a back end. None of it needs the GIL.
 *
 * Every plan here has at least one kept element. An entry may return before its outputs are
 * written, as long as later work on the same queue sees them; findings and counts are ready. */
#ifndef GR_BACKEND_H
#define GR_BACKEND_H

#include "core/plan.h"

/* When a back end may compile a program: see gr.compiling. `eager` starts on every program at once,
 * and waits for none. */
#define GR_COMPILE_MODES(X) X(off) X(background) X(wait) X(eager)

#define GR_COMPILE_MODE_ID(name) GR_COMPILE_##name,
typedef enum { GR_COMPILE_MODES(GR_COMPILE_MODE_ID) } gr_compile_mode;

/* Where work runs. */
typedef struct {
    const struct gr_backend *backend;
    int device; /* Which of the back end's devices. */
    gr_compile_mode compiling;
    void *stream;
    /* Called now and then while the calling thread is kept waiting. If it returns true the work
     * stops with GR_INTERRUPTED. May be NULL. */
    bool (*interrupted)(void *context);
    void *context;
} gr_queue;

/* In core/histogram.h, core/move.h, core/ordered.h, core/scan.h, core/partial.h and core/keyed.h.
 */
struct gr_histogram;
struct gr_bisection;
struct gr_move;
struct gr_keys;
struct gr_ordered_job;
struct gr_scan_job;
struct gr_partial_job;
struct gr_runs;
struct gr_heads;
struct gr_offsets;
struct gr_labels;
struct gr_findings;

/* Reduces along the plan's axes, or stores. */
typedef int gr_run_plan(const gr_queue *queue, const gr_plan *plan, gr_error *err);

/* Replaces the marks that running the plan left in its result `r`: see core/exact.h. */
typedef int gr_run_exact_pass(const gr_queue *queue, const gr_plan *plan, int r, gr_error *err);

typedef int gr_run_ordered(const gr_queue *queue, const struct gr_ordered_job *job, gr_error *err);
typedef int gr_run_scan(const gr_queue *queue, const struct gr_scan_job *job, gr_error *err);
typedef int gr_run_partial(const gr_queue *queue, const struct gr_partial_job *job, gr_error *err);

/* `changes` is a plan of n_rows - 1 rows, which stores whether the next row starts a run. */
typedef int gr_find_runs(const gr_queue *queue, const gr_plan *changes, struct gr_runs *runs,
                         gr_error *err);
typedef int gr_take_heads(const gr_queue *queue, const struct gr_runs *runs,
                          const struct gr_heads *heads, gr_error *err);
typedef int gr_check_offsets(const gr_queue *queue, const struct gr_offsets *offsets,
                             int64_t n_rows, struct gr_findings *findings, gr_error *err);

/* These take a keyed plan. */
typedef int gr_reduce_runs(const gr_queue *queue, const gr_plan *plan, const struct gr_runs *runs,
                           gr_error *err);
typedef int gr_reduce_segments(const gr_queue *queue, const gr_plan *plan,
                               const struct gr_offsets *offsets, struct gr_findings *findings,
                               gr_error *err);
typedef int gr_reduce_groups(const gr_queue *queue, const gr_plan *plan,
                             const struct gr_labels *labels, struct gr_findings *findings,
                             gr_error *err);

/* The plan has elements, and one output: where each row of cells starts. */
typedef int gr_run_histogram(const gr_queue *queue, const gr_plan *plan,
                             const struct gr_histogram *histogram, gr_error *err);

/* The plan's one output takes an int64 in place of what its program stores. */
typedef int gr_run_bisect(const gr_queue *queue, const gr_plan *plan,
                          const struct gr_bisection *search, gr_error *err);

typedef int gr_run_move(const gr_queue *queue, const struct gr_move *move, gr_error *err);

/* Writes for each key, as a dense int64, the last position that has an equal one. */
typedef int gr_find_lasts(const gr_queue *queue, const struct gr_keys *keys, int64_t lasts,
                          gr_error *err);

/* See core/sort.h. */
struct gr_sort;
struct gr_tally;
typedef int gr_run_sort(const gr_queue *queue, const struct gr_sort *sort, gr_error *err);
typedef int gr_run_tally(const gr_queue *queue, const struct gr_tally *tally, gr_error *err);

/* These are in core/ranks.h. The slices are stored if `map` is NULL. A back end that has no kernel
 * ready for a map returns GR_DECLINED, and may have written some of the results. */
enum { GR_DECLINED = 1 };
struct gr_quantiles;
struct gr_topk;
struct gr_digit_tally;
typedef int gr_run_quantiles(const gr_queue *queue, const struct gr_quantiles *job,
                             const gr_plan *map, gr_error *err);
typedef int gr_run_topk(const gr_queue *queue, const struct gr_topk *job, const gr_plan *map,
                        gr_error *err);
typedef int gr_run_tally_digits(const gr_queue *queue, const struct gr_digit_tally *job,
                                gr_error *err);

/* See core/pairs.h. It sets `is_taken` if it runs the job. */
struct gr_pairs;
typedef int gr_run_pairs(const gr_queue *queue, const gr_plan *plan, struct gr_pairs *pairs,
                         gr_error *err);

typedef struct gr_backend {
    gr_run_plan *run;
    gr_run_exact_pass *exact_pass;
    gr_run_ordered *run_ordered;
    gr_run_scan *scan;
    gr_run_partial *run_partial;
    gr_find_runs *find_runs;
    gr_take_heads *take_heads;
    gr_check_offsets *check_offsets;
    gr_reduce_runs *reduce_runs;
    gr_reduce_segments *reduce_segments;
    gr_reduce_groups *reduce_groups;
    gr_run_sort *sort;
    gr_run_quantiles *quantiles;
    gr_run_topk *topk;
    gr_run_tally_digits *tally_digits;
    gr_run_tally *tally;
    gr_run_histogram *histogram;
    gr_run_bisect *bisect;
    gr_run_pairs *pairs; /* May be NULL. */
    gr_run_move *move;
    gr_find_lasts *find_lasts;
    /* The size of the keys that find_runs could stash while it ran this plan, or 0. */
    int64_t (*stashed_key_bytes)(const gr_plan *changes);
} gr_backend;

#endif
