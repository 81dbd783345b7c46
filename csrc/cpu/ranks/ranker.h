/* Finds keys by rank in slices that a thread can hold whole.
 *
 * Short slices are sorted side by side, a vector at a time. A longer one is narrowed: its keys are
 * counted by their leading digit, those with the wanted digit are kept, and so on until few are
 * left. */
#ifndef GR_CPU_RANKER_H
#define GR_CPU_RANKER_H

#include "cpu/ranks/reading.h"

/* A run of ranks whose keys are known. They are `step` keys apart, or all equal if that is 0. */
typedef struct {
    const char *keys;
    int64_t first, count, step;
} gr_known_ranks;

typedef struct {
    gr_slice slice;
    const char *keys; /* In the slice's own order, `step` apart. */
    int64_t step, length, n_below_top;
    int bytes;
    uint64_t top;
    char *scratch; /* The visitor's own. */

    gr_known_ranks known;
    gr_cpu_key_range range; /* Of the keys below the top one. */
    uint32_t *counts;       /* Of their digits, if `is_counted`, and then of later digits. */
    bool is_counted;
    char *spare;
} gr_ranker;

/* Makes `rank`, which is below the top key's, a known one. */
void gr_ranker_narrow(gr_ranker *ranker, int64_t rank);

/* Makes every rank a known one, which is quicker if many are wanted. */
void gr_ranker_sort(gr_ranker *ranker);

GR_INLINE uint64_t gr_ranker_key(gr_ranker *ranker, int64_t rank)
{
    const gr_known_ranks *known = &ranker->known;
    if (rank >= ranker->n_below_top) return ranker->top;
    if (rank < known->first || rank >= known->first + known->count) gr_ranker_narrow(ranker, rank);
    return gr_cpu_key_at(known->keys, (rank - known->first) * known->step, ranker->bytes);
}

typedef struct {
    const gr_slices *slices;
    bool inverts; /* The keys, so that the greatest element has rank 0. */
    int64_t scratch_bytes;
    void (*visit)(const void *job, gr_ranker *ranker);
    const void *job;
} gr_slice_visitor;

/* Visits every slice, from any thread. */
int gr_cpu_rank_slices(const gr_queue *queue, const gr_slice_visitor *visitor, gr_error *err);

#endif
