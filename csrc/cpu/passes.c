#include "cpu/passes.h"

#include "core/passes.h"
#include "cpu/tuning.h"

static_assert(sizeof(gr_cpu_geometry) <= sizeof(gr_order), "a geometry is an order");

typedef struct {
    const gr_cpu_method *method;
    const void *context;
} request;

static gr_cpu_geometry geometry_in(const gr_order *order)
{
    gr_cpu_geometry geometry;
    memcpy(&geometry, order, sizeof geometry);
    return geometry;
}

static void choose(const gr_plan *plan, const void *context, gr_order *order)
{
    const request *r = context;
    const gr_cpu_geometry geometry = r->method->choose(plan, r->context);
    memcpy(order, &geometry, sizeof geometry);
}

static bool can_share(const gr_plan *plan, const gr_order *order, const void *context)
{
    if (!order) return true;
    const request *r = context;
    const gr_cpu_geometry g = geometry_in(order);
    const gr_program *program = plan->program;
    const bool needs_bare = g.reads_integers || (g.pattern == GR_CPU_ROWS && g.copies > 1) ||
                            gr_cpu_has_large_tiles(plan, &g);
    return (!needs_bare || (!r->method->is_keyed && gr_cpu_is_bare(plan))) &&
           g.n_partials * program->state_words <= GR_CPU_TABLE_BYTES / (int64_t)sizeof(uint64_t);
}

static int run(const gr_queue *queue, const gr_plan *plan, const gr_order *order,
               const void *context, gr_error *err)
{
    const request *r = context;
    const gr_cpu_geometry g = order ? geometry_in(order) : r->method->choose(plan, r->context);
    return r->method->run(queue, plan, &g, r->context, err);
}

int gr_cpu_run_passes(const gr_queue *queue, const gr_plan *plan, const gr_cpu_method *method,
                      const void *context, gr_error *err)
{
    const gr_method general = {choose, can_share, run, method->is_keyed};
    return gr_run_passes(queue, plan, &general, &(request){method, context}, err);
}
