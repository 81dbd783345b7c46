/* Selection: the jobs that find elements by their ranks in each slice. */
#ifndef GR_RANKS_H
#define GR_RANKS_H

#include "core/quantile.h"
#include "core/slices.h"

/* Narrower elements have their keys in 4 bytes too. */
GR_INLINE bool gr_has_wide_keys(const gr_slices *slices) { return gr_itemsize(slices->dtype) == 8; }
GR_INLINE int gr_key_bytes(const gr_slices *slices) { return gr_has_wide_keys(slices) ? 8 : 4; }

/* A back end is given this many quantiles at a time, at most. */
enum { GR_MAX_QUANTILES = 64 };

typedef struct gr_quantiles {
    gr_slices slices;
    gr_quantile_rule rule;
    int64_t results, result_step; /* An address, and the elements from one quantile to the next. */
    int count;
    double q[GR_MAX_QUANTILES];
} gr_quantiles;

GR_INLINE int64_t gr_quantile_address(const gr_quantiles *job, gr_slice slice, int j)
{
    const int64_t position = slice.result + j * job->result_step;
    return job->results + position * gr_itemsize(job->rule.result_dtype);
}

/* The job for `count` of the quantiles `q`, whose results are those of `all`. */
GR_INLINE void gr_some_quantiles(const gr_quantiles *all, const double *q, int64_t first, int count,
                                 gr_quantiles *some)
{
    *some = *all;
    some->results += first * all->result_step * gr_itemsize(all->rule.result_dtype);
    some->count = count;
    memcpy(some->q, q + first, (size_t)count * sizeof *q);
}

/* The k greatest or least elements of each slice, best first, with ties in order of position. */
typedef struct gr_topk {
    gr_slices slices;
    int64_t k;
    bool largest;
    int64_t values, indices, result_step; /* Two addresses, and the elements between ranks. */
} gr_topk;

/* A search finds ranks in slices of any length. Each of its passes counts keys by their leading
 * digit within a range, and then narrows the range to the digit that holds the rank. Counts add up,
 * so a pass may take its slices in any pieces.
 *
 * A target is one rank, and a quantile has two. Its words start as zeros. */
typedef struct {
    uint64_t low, span; /* Its key is from low to low + span. */
    int64_t rank;       /* Among the keys in that range. */
    int64_t n_below_top;
    int64_t n_candidates; /* If not 0, all the keys in range have been put by. */
    int64_t is_placed;    /* Whether the rest is set. The rank depends on the first counts. */
} gr_target;

/* One pass over one piece. Both arrays are dense, and are for each slice and then each target. */
typedef struct gr_digit_tally {
    gr_slices slices;
    int64_t n_targets;
    int digit_bits;
    const gr_target *targets;
    uint64_t *counts; /* Of each digit. They are added to. */
} gr_digit_tally;

enum { GR_MAX_DIGIT_BITS = 11 };

/* What leaves an offset of up to `span` with just its leading digit. */
GR_INLINE int gr_digit_shift(uint64_t span, int digit_bits)
{
    const int bits = gr_bit_length(span);
    return bits > digit_bits ? bits - digit_bits : 0;
}

GR_INLINE uint64_t gr_target_span(const gr_target *target, uint64_t top)
{
    return target->is_placed ? target->span : top - 1;
}

/* Neighbours with one range share the counts of the first. */
GR_INLINE bool gr_targets_share(const gr_target *a, const gr_target *b)
{
    return a->low == b->low && a->span == b->span && a->n_candidates == b->n_candidates;
}

/* Whether a pass counts for target `t` of a slice. */
GR_INLINE bool gr_target_counts(const gr_target *targets, int64_t t, uint64_t top)
{
    return gr_target_span(&targets[t], top) &&
           !(t && gr_targets_share(&targets[t - 1], &targets[t]));
}

/* Starts the lower or upper target of a quantile, over all the keys below the top one. */
GR_INLINE gr_target gr_target_place(const gr_quantile_rule *rule, double q, bool is_upper,
                                    int64_t n_below_top)
{
    const gr_ranks ranks = gr_quantile_ranks(rule, q, n_below_top);
    const int64_t rank = is_upper ? ranks.upper : ranks.lower;
    const uint64_t top = gr_top_key(rule->dtype);
    const bool is_top = rank >= n_below_top;
    return GR_MAKE(gr_target){is_top ? top : 0, is_top ? 0 : top - 1, rank, n_below_top, 0, 1};
}

/* `n_before` keys in range have a lesser digit. */
GR_INLINE void gr_target_narrow(gr_target *target, int digit_bits, uint64_t digit, int64_t n_before)
{
    const int shift = gr_digit_shift(target->span, digit_bits);
    const uint64_t rest = target->span - (digit << shift), whole = ((uint64_t)1 << shift) - 1;
    target->low += digit << shift;
    target->span = rest < whole ? rest : whole;
    target->rank -= n_before;
}

/* Writes a quantile whose two targets have narrowed to single keys. */
GR_INLINE void gr_targets_write(const gr_quantile_rule *rule, double q, const gr_target *pair,
                                void *at)
{
    const double weight = gr_quantile_ranks(rule, q, pair[0].n_below_top).weight;
    gr_quantile_write(rule, at, pair[0].low, pair[1].low, weight);
}

/* A search whose state is on the host. */
typedef struct {
    gr_quantile_rule rule;
    int64_t n_slices, n_quantiles;
    const double *q;
    gr_target *targets;
    char *results; /* Dense: for each quantile, and then each slice. */
} gr_search;

/* Narrows the targets by a whole pass's counts. Returns 1 if that has settled them all and the
 * results are written, 0 if not, or -1 if the counts cannot be of the same data as the last. */
int gr_search_advance(const gr_search *search, const uint64_t *counts, int digit_bits);

#endif
