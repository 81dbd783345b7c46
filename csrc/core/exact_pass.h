/* The second pass of a correctly rounded sum: see core/exact.h. */
#ifndef GR_EXACT_PASS_H
#define GR_EXACT_PASS_H

#include "core/backend.h"

/* Writes one element of the result from the tally of its values, which is spoiled. */
GR_INLINE void gr_exact_write(const gr_result *result, int dtype, int64_t *tally, void *at)
{
    if (result->has_initial) gr_tally_add(tally, dtype, result->initial.re);
    if (result->kind == GR_AS_STATE) {
        gr_tally_carry(tally, dtype);
        for (int w = 0; w < gr_tally_words(dtype); w++) ((int64_t *)at)[w] = tally[w];
    } else {
        gr_tally_round(tally, dtype, result->dtype, at);
    }
}

#endif
