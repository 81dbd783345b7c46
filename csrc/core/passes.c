#include "core/passes.h"

#include <stdlib.h>

#include "core/subplan.h"
#include "core/subprogram.h"

typedef struct {
    const gr_queue *queue;
    const gr_plan *whole;
    const gr_method *method;
    const void *context;
    gr_error *err;
    uint64_t rounding; /* One bit for each result that needs its own order. */
} passes;

/* Results that share a pass. */
typedef struct {
    uint64_t results;
    gr_order order;
    gr_subplan *part;
} party;

static uint64_t bit(int i) { return UINT64_C(1) << i; }

/* A weighted mean reports its sum of weights, which should be the very one that it divided by. */
static bool is_divisor(const gr_program *program, const gr_result *result)
{
    for (int r = 0; r < program->n_results; r++)
        if (program->results[r].kind == GR_AS_MEAN && program->results[r].second == result->first)
            return true;
    return false;
}

static uint64_t find_rounding(const gr_program *program)
{
    uint64_t results = 0;
    for (int r = 0; r < program->n_results; r++) {
        const gr_result *result = &program->results[r];
        const bool rounds = gr_reducer_rounds(program->folds[result->first].reducer) ||
                            gr_reducer_rounds(program->folds[gr_second_fold(result)].reducer);
        if (rounds && !is_divisor(program, result)) results |= bit(r);
    }
    return results;
}

static int take(const passes *p, uint64_t results, gr_subplan *part)
{
    return gr_subplan_take(p->whole, results, p->method->is_keyed, part, p->err);
}

static int take_alone(const passes *p, int r, gr_subplan *part, gr_order *order)
{
    if (take(p, bit(r), part) < 0) return -1;
    *order = (gr_order){{0}};
    p->method->choose(&part->plan, p->context, order);
    return 0;
}

/* The usual case, found with the least work. Returns 1 if all the results that round have one order
 * and the whole plan's axes, and then sets it; else 0, or -1. */
static int find_common_order(const passes *p, gr_order *common)
{
    gr_subplan *lone = malloc(sizeof *lone);
    if (!lone) return gr_fail(p->err, GR_MEMORY_ERROR, "out of host memory");
    int agree = 1;
    for (uint64_t left = p->rounding; left && agree > 0; left &= left - 1) {
        const int r = __builtin_ctzll(left);
        gr_order own;
        agree = take_alone(p, r, lone, &own);
        if (agree < 0) break;
        if (left == p->rounding) *common = own;
        agree = memcmp(&own, common, sizeof own) == 0 && gr_subplan_walks_as(lone, p->whole, NULL);
    }
    free(lone);
    return agree;
}

/* Returns 1 if result `r` can join a party, and leaves their plan in `joined`; else 0, or -1. */
static int try_joining(const passes *p, const party *so_far, int r, gr_subplan *lone,
                       gr_subplan *joined)
{
    const bool rounds = p->rounding & bit(r);
    if (rounds) {
        gr_order own;
        if (take_alone(p, r, lone, &own) < 0) return -1;
        if (memcmp(&own, &so_far->order, sizeof own) != 0) return 0;
    }
    if (take(p, so_far->results | bit(r), joined) < 0) return -1;
    if (!(so_far->results & p->rounding))
        return p->method->can_share(&joined->plan, NULL, p->context);
    return gr_subplan_walks_as(so_far->part, &joined->plan, joined->origins) &&
           (!rounds || gr_subplan_walks_as(lone, &joined->plan, joined->origins)) &&
           p->method->can_share(&joined->plan, &so_far->order, p->context);
}

/* Those that round go first, since the others are as well off in a later pass. */
static int next_result(const passes *p, uint64_t results)
{
    return __builtin_ctzll(results & p->rounding ? results & p->rounding : results);
}

/* Runs the next result, with all that can join it, and takes them out of `left`. */
static int run_party(const passes *p, gr_subplan *parts, uint64_t *left)
{
    const int leader = next_result(p, *left);
    party own = {.results = bit(leader), .part = &parts[1]};
    gr_subplan *spare = &parts[2];
    if (take_alone(p, leader, own.part, &own.order) < 0) return -1;
    for (uint64_t asked = *left & ~own.results; asked;) {
        const int r = next_result(p, asked);
        asked &= ~bit(r);
        const int joins = try_joining(p, &own, r, &parts[0], spare);
        if (joins < 0) return -1;
        if (!joins) continue;
        gr_subplan *outgrown = own.part;
        own.part = spare;
        own.results |= bit(r);
        spare = outgrown;
    }
    *left &= ~own.results;
    const bool is_bound = own.results != bit(leader) && (own.results & p->rounding);
    return p->method->run(p->queue, &own.part->plan, is_bound ? &own.order : NULL, p->context,
                          p->err);
}

static int run_apart(const passes *p)
{
    gr_subplan *parts = malloc(3 * sizeof *parts);
    if (!parts) return gr_fail(p->err, GR_MEMORY_ERROR, "out of host memory");
    int status = 0;
    for (uint64_t left = bit(p->whole->program->n_results) - 1; left && status == 0;)
        status = run_party(p, parts, &left);
    free(parts);
    return status;
}

int gr_run_passes(const gr_queue *queue, const gr_plan *plan, const gr_method *method,
                  const void *context, gr_error *err)
{
    if (plan->program->n_results <= 1) return method->run(queue, plan, NULL, context, err);
    const passes p = {queue, plan, method, context, err, find_rounding(plan->program)};
    gr_order common;
    const gr_order *order = p.rounding ? &common : NULL;
    const int agree = order ? find_common_order(&p, &common) : 1;
    if (agree < 0) return -1;
    if (agree && method->can_share(plan, order, context))
        return method->run(queue, plan, order, context, err);
    return run_apart(&p);
}
