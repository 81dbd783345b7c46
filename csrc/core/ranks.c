#include "core/ranks.h"

static bool narrow(gr_target *target, const uint64_t *counts, int digit_bits)
{
    const uint64_t last = target->span >> gr_digit_shift(target->span, digit_bits);
    uint64_t digit = 0, before = 0;
    while (digit <= last && before + counts[digit] <= (uint64_t)target->rank)
        before += counts[digit++];
    if (digit > last) return false;
    gr_target_narrow(target, digit_bits, digit, (int64_t)before);
    return true;
}

/* Returns as gr_search_advance does, for one slice. */
static int advance_slice(const gr_search *search, gr_target *targets, const uint64_t *counts,
                         int digit_bits)
{
    uint64_t n_below_top = 0;
    for (int digit = 0; !targets[0].is_placed && digit < 1 << digit_bits; digit++)
        n_below_top += counts[digit];
    gr_target previous = targets[0];
    const uint64_t *own = counts;
    int is_settled = 1;
    for (int64_t t = 0; t < 2 * search->n_quantiles; t++) {
        gr_target *target = &targets[t];
        if (!gr_targets_share(&previous, target)) own = counts + (t << digit_bits);
        previous = *target;
        if (!target->is_placed)
            *target = gr_target_place(&search->rule, search->q[t / 2], t % 2, (int64_t)n_below_top);
        if (target->span && !narrow(target, own, digit_bits)) return -1;
        is_settled &= target->span == 0;
    }
    return is_settled;
}

int gr_search_advance(const gr_search *search, const uint64_t *counts, int digit_bits)
{
    const int64_t n_targets = 2 * search->n_quantiles;
    int is_settled = 1;
    for (int64_t i = 0; i < search->n_slices; i++) {
        const int status = advance_slice(search, search->targets + i * n_targets,
                                         counts + (i * n_targets << digit_bits), digit_bits);
        if (status < 0) return -1;
        is_settled &= status;
    }
    char *result = search->results;
    for (int64_t j = 0; is_settled && j < search->n_quantiles; j++) {
        for (int64_t i = 0; i < search->n_slices; i++) {
            const gr_target *pair = search->targets + i * n_targets + 2 * j;
            gr_targets_write(&search->rule, search->q[j], pair, result);
            result += gr_itemsize(search->rule.result_dtype);
        }
    }
    return is_settled;
}
