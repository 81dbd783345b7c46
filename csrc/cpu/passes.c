#include "cpu/passes.h"

#include <stdlib.h>

#include "cpu/subplan.h"
#include "cpu/tuning.h"

/* How a result would be computed alone. */
typedef struct {
    gr_cpu_geometry geometry;
    /* Zero if its axes are those of the whole plan. Otherwise it names all that decides them. */
    uint64_t arrangement;
    int64_t most_block_elements;
} preference;

typedef struct {
    const gr_queue *queue;
    const gr_plan *whole;
    const gr_cpu_method *method;
    const void *context;
    uint64_t rounding; /* One bit for each result that depends on the order of its elements. */
    preference preferences[GR_MAX_OUTPUTS];
    gr_cpu_subplan part;
} passes;

static uint64_t bit(int i) { return UINT64_C(1) << i; }

static bool rounds(gr_fold fold)
{
    if (gr_reducer_has(fold.reducer, GR_IS_EXTREME | GR_IS_COUNT)) return false;
    return gr_reducer_dtypes(fold.reducer) != GR_INTEGRAL;
}

static uint64_t find_rounding(const gr_program *program)
{
    uint64_t results = 0;
    for (int r = 0; r < program->n_results; r++) {
        const gr_result *result = &program->results[r];
        if (rounds(program->folds[result->first]) || rounds(program->folds[gr_second_fold(result)]))
            results |= bit(r);
    }
    return results;
}

static uint64_t name_arrangement(const gr_cpu_subplan *part)
{
    uint64_t name = bit(GR_MAX_OPERANDS + part->program.needs_index);
    for (int k = 0; k < part->program.n_operands; k++) name |= bit(part->origins[k]);
    return name;
}

static int find_preference(passes *p, int r, gr_error *err)
{
    preference *found = &p->preferences[r];
    if (gr_cpu_subplan_take(p->whole, bit(r), &p->part, err) < 0) return -1;
    found->most_block_elements = gr_cpu_block_elements(&p->part.program);
    if (!(p->rounding & bit(r))) return 0;
    const bool is_rearranged = gr_cpu_subplan_arrange(p->whole, p->method->is_keyed, &p->part);
    found->arrangement = is_rearranged ? name_arrangement(&p->part) : 0;
    found->geometry = p->method->choose(&p->part.plan, p->context);
    return 0;
}

static bool can_follow(const passes *p, const preference *leader, int r)
{
    const preference *own = &p->preferences[r];
    if (p->rounding & bit(r))
        return own->arrangement == leader->arrangement &&
               memcmp(&own->geometry, &leader->geometry, sizeof own->geometry) == 0;
    return leader->arrangement == 0 &&
           leader->geometry.width * leader->geometry.depth <= own->most_block_elements;
}

static bool partials_fit(const gr_program *program, uint64_t results, int64_t n_partials)
{
    int64_t words = 0;
    for (uint64_t folds = gr_cpu_folds_of(program, results); folds; folds &= folds - 1)
        words += gr_state_words(program->folds[__builtin_ctzll(folds)].reducer);
    return n_partials * words <= GR_CPU_TABLE_BYTES / (int64_t)sizeof(uint64_t);
}

/* The result `first`, and those among `left` that can share its pass. */
static uint64_t gather_followers(const passes *p, int first, uint64_t left)
{
    const gr_program *program = p->whole->program;
    const preference *leader = &p->preferences[first];
    uint64_t results = bit(first);
    for (int r = 0; r < program->n_results; r++)
        if ((left & bit(r)) && can_follow(p, leader, r) &&
            partials_fit(program, results | bit(r), leader->geometry.n_partials))
            results |= bit(r);
    return results;
}

static int run_alone(const gr_queue *queue, const gr_plan *plan, const gr_cpu_method *method,
                     const void *context, gr_error *err)
{
    const gr_cpu_geometry geometry = method->choose(plan, context);
    return method->run(queue, plan, &geometry, context, err);
}

static int run_passes(passes *p, gr_error *err)
{
    const gr_cpu_method *method = p->method;
    const int n_results = p->whole->program->n_results;
    for (int r = 0; r < n_results; r++)
        if (find_preference(p, r, err) < 0) return -1;

    uint64_t left = bit(n_results) - 1;
    while (left & p->rounding) {
        const int first = __builtin_ctzll(left & p->rounding);
        const preference *leader = &p->preferences[first];
        const uint64_t results = gather_followers(p, first, left);
        if (gr_cpu_subplan_take(p->whole, results, &p->part, err) < 0) return -1;
        if (leader->arrangement) gr_cpu_subplan_arrange(p->whole, method->is_keyed, &p->part);
        if (method->run(p->queue, &p->part.plan, &leader->geometry, p->context, err) < 0) return -1;
        left &= ~results;
    }
    if (!left) return 0;
    if (gr_cpu_subplan_take(p->whole, left, &p->part, err) < 0) return -1;
    gr_cpu_subplan_arrange(p->whole, method->is_keyed, &p->part);
    return run_alone(p->queue, &p->part.plan, method, p->context, err);
}

int gr_cpu_run_passes(const gr_queue *queue, const gr_plan *plan, const gr_cpu_method *method,
                      const void *context, gr_error *err)
{
    const uint64_t rounding = plan->program->n_results > 1 ? find_rounding(plan->program) : 0;
    if (!rounding) return run_alone(queue, plan, method, context, err);
    passes *p = malloc(sizeof *p);
    if (!p) return gr_fail(err, GR_MEMORY_ERROR, "out of host memory");
    /* Field by field: clearing the whole would take longer than a small call. */
    p->queue = queue;
    p->whole = plan;
    p->method = method;
    p->context = context;
    p->rounding = rounding;
    const int status = run_passes(p, err);
    free(p);
    return status;
}
