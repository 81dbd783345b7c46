/* A job is all that the core is ever asked to do: a pass, and a kind that says which of its
 * elements fold together. Running one plans it, and hands the plan to the queue's back end. */
#ifndef GR_JOB_H
#define GR_JOB_H

#include "core/histogram.h"
#include "core/keyed.h"
#include "core/pairs.h"
#include "core/scan.h"

/* Columns: name, and the members of gr_job that it needs besides the pass. */
#define GR_JOB_KINDS(X)                                                                            \
    X(axes)      /* Folds along the pass's axes, or stores. */                                     \
    X(ordered)   /* Folds with a custom op: `ordered`, and `offsets` if there are segments. */     \
    X(scan)      /* Stores a running result for each element: `scan`. */                           \
    X(find_runs) /* Fills `runs`, from a pass that stores whether each next row starts one. */     \
    X(heads)     /* Copies the one operand's element at the start of each of `runs`: `n_parts`. */ \
    X(runs)      /* Folds each of `runs`. */                                                       \
    X(segments)  /* Folds between `offsets`. */                                                    \
    X(groups)    /* Folds by `labels` into `n_parts` groups. */                                    \
    X(histogram) /* Adds to the rows of cells of `histogram`, which are the one output. */         \
    X(bisect)    /* Stores where each value would go in the vector of `search`. */                 \
    X(pairs)     /* Folds along axes, with inner results, or keeps the best: `pairs`. */           \
    X(merge)     /* Merges both sets of `states`, into STATE results. */                           \
    X(finish)    /* Makes results from the first set of `states`, over `length` elements each. */

#define GR_JOB_KIND_ID(name) GR_JOB_##name,
typedef enum { GR_JOB_KINDS(GR_JOB_KIND_ID) GR_JOB_KIND_COUNT } gr_job_kind;

typedef struct {
    gr_job_kind kind;
    /* Keyed kinds reduce one axis, along which the outputs have an element for each part. The
     * outputs of `heads`, `merge` and `finish` are dense, and `ordered` has its own. */
    gr_pass pass;
    int64_t n_parts;
    gr_offsets offsets; /* Their count is 0 if there are none. */
    gr_runs runs;
    const gr_pass *labels; /* Stores a label for each row. */
    gr_ordered_job ordered;
    gr_histogram histogram;
    gr_bisection search;
    gr_scan_job scan;
    gr_pairs pairs;
    const uint64_t *states[2][GR_MAX_FOLDS]; /* Dense, for each fold. */
    int64_t length;
    gr_findings findings; /* Set by running it. */
} gr_job;

/* The caller then fills in the pass, and what else the kind needs. */
GR_INLINE void gr_job_begin(gr_job *job, gr_job_kind kind)
{
    job->kind = kind;
    job->n_parts = job->offsets.count = job->length = 0;
}

/* Sizes `job->runs` for finding runs among `n_rows`. Returns the bytes that they need, or -1. */
int64_t gr_job_size_runs(const gr_queue *queue, gr_job *job, int64_t n_rows, bool wants_keys,
                         gr_error *err);

/* A rough count of the operations. */
double gr_job_cost(const gr_job *job);

int gr_job_run(const gr_queue *queue, gr_job *job, gr_error *err);

#endif
