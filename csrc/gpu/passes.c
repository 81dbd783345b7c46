/* Splits a program along axes into passes, so that each result has the bits that it would have
 * alone, and finds each pass a kernel. */
#include "core/passes.h"

#include "gpu/patterns/generated_named.h"
#include "gpu/patterns/order.h"
#include "gpu/run.h"

static_assert(sizeof(gr_gpu_order) <= sizeof(gr_order), "the core has room for a GPU's order");

typedef struct {
    const gr_gpu_limits *limits;
    bool counts_on_compiler; /* Results may share a pass that only a generated kernel can run. */
} request;

static int run_passes(const gr_queue *queue, const gr_plan *plan, request r, gr_error *err);

static void choose(const gr_plan *plan, const void *context, gr_order *order)
{
    const request *r = context;
    gr_geometry g;
    gr_error ignored; /* It comes again when the result is run. */
    gr_geometry_of(r->limits, plan, &g, &ignored);
    gr_gpu_order own;
    gr_order_of(plan, &g, &own);
    memcpy(order, &own, sizeof own);
}

typedef enum { NO_KERNEL, BUILT_KERNEL, GENERATED_KERNEL } kernel_kind;

/* The geometry refers to `own`, which is filled from `order`. */
static kernel_kind keep_order(const request *r, const gr_plan *plan, const gr_order *order,
                              gr_gpu_order *own, gr_geometry *g)
{
    memcpy(own, order, sizeof *own);
    const bool is_built = gr_variant_in_order(plan, own, &g->variant);
    if (!is_built &&
        !(own->is_named && r->counts_on_compiler && gr_can_generate_named(plan, &g->variant)))
        return NO_KERNEL;
    if (!gr_lay_out_in_order(r->limits, plan, own, g)) return NO_KERNEL;
    return is_built ? BUILT_KERNEL : GENERATED_KERNEL;
}

static bool can_share(const gr_plan *plan, const gr_order *order, const void *context)
{
    gr_gpu_order own;
    gr_geometry g;
    return !order || keep_order(context, plan, order, &own, &g) != NO_KERNEL;
}

/* A bundle finds out its folds and results as it runs, so a generated kernel beats it too. */
static int run_built(const gr_queue *queue, const gr_plan *plan, gr_geometry *g, bool may_compile,
                     gr_error *err)
{
    gr_geometry known;
    if (may_compile && g->variant.is_bundle && gr_can_generate_named(plan, &known.variant)) {
        known.pattern = g->pattern;
        known.order = g->order;
        gr_lay_out(gr_gpu_limits_of(queue->device), plan, &known);
        const int ran = gr_run_generated_named(queue, plan, &known, err);
        if (ran != 0) return ran < 0 ? -1 : 0;
    }
    return gr_run_geometry(queue, plan, g, may_compile, err);
}

static int run_in_order(const gr_queue *queue, const gr_plan *plan, const gr_order *order,
                        const request *r, gr_error *err)
{
    gr_gpu_order own;
    gr_geometry g;
    if (keep_order(r, plan, order, &own, &g) == BUILT_KERNEL)
        return run_built(queue, plan, &g, true, err);
    const int ran = gr_run_generated_named(queue, plan, &g, err);
    if (ran != 0) return ran < 0 ? -1 : 0;
    return run_passes(queue, plan, (request){r->limits, false}, err);
}

static int run(const gr_queue *queue, const gr_plan *plan, const gr_order *order,
               const void *context, gr_error *err)
{
    const request *r = context;
    if (order) return run_in_order(queue, plan, order, r, err);
    gr_geometry g;
    if (gr_geometry_of(r->limits, plan, &g, err) < 0) return -1;
    gr_geometry faster;
    if (g.variant.named || !r->counts_on_compiler || !gr_lay_out_exact(r->limits, plan, &faster))
        return run_built(queue, plan, &g, r->counts_on_compiler, err);
    const int ran = gr_run_generated_named(queue, plan, &faster, err);
    if (ran != 0) return ran < 0 ? -1 : 0;
    return gr_run_geometry(queue, plan, &g, false, err);
}

static int run_passes(const gr_queue *queue, const gr_plan *plan, request r, gr_error *err)
{
    static const gr_method method = {choose, can_share, run, false};
    return gr_run_passes(queue, plan, &method, &r, err);
}

int gr_gpu_run(const gr_queue *queue, const gr_plan *plan, gr_error *err)
{
    return run_passes(queue, plan, (request){gr_gpu_limits_of(queue->device), true}, err);
}
