/* What becomes of STATE results: those of pieces, batches or chunks are merged, and the last is
 * finished. Each array here is dense, with `count` elements of gr_stored_words words. */
#ifndef GR_PARTIAL_H
#define GR_PARTIAL_H

#include "core/exact_pass.h"

typedef struct gr_partial_job {
    gr_result result;
    gr_fold first, second;
    /* If it merges, `a` and `b` are states of the first fold, and so is `to`. Otherwise they are
     * those of the first and the second, over `length` elements, and `to` takes the result. */
    bool merges;
    const uint64_t *a, *b;
    char *to;
    int64_t count, length;
} gr_partial_job;

GR_INLINE gr_folded gr_stored_state(gr_fold fold, const uint64_t *states, int64_t i)
{
    const int words = gr_state_words(fold.reducer);
    gr_folded folded = {fold, {{0}}};
    for (int w = 0; w < GR_MAX_STATE_WORDS; w++)
        if (w < words) folded.state.words[w] = states[i * words + w];
    return folded;
}

/* Tallies add word by word, and are then written as the exact pass's are. */
GR_INLINE void gr_partial_tally(const gr_partial_job *job, int64_t i, void *at)
{
    const int words = gr_stored_words(job->first);
    int64_t tally[GR_MAX_TALLY_WORDS];
    for (int w = 0; w < words; w++)
        tally[w] = (int64_t)(job->a[i * words + w] + (job->merges ? job->b[i * words + w] : 0));
    gr_exact_write(&job->result, job->first.dtype, tally, at);
}

GR_INLINE void gr_partial_element(const gr_partial_job *job, int64_t i)
{
    const int bytes =
        job->merges ? 8 * gr_stored_words(job->first) : gr_itemsize(job->result.dtype);
    if (gr_reducer_has(job->first.reducer, GR_IS_EXACT)) {
        gr_partial_tally(job, i, job->to + i * bytes);
        return;
    }
    gr_folded a = gr_stored_state(job->first, job->a, i);
    const gr_folded b = gr_stored_state(job->second, job->b, i);
    if (job->merges) a.state = gr_state_merge(a.fold.reducer, a.state, b.state);
    /* A stored state gives the same bits on either device. */
    gr_result_write_with(true, a.fold.reducer, &job->result, a, b, job->length,
                         job->to + i * bytes);
}

#endif
