#include "gpu/patterns/geometry.h"

#include "gpu/patterns/blocks.h"
#include "gpu/tuning.h"

/* Whether outputs are so short that a named variant's tiles would be mostly empty in the lines
 * pattern. Interpreting full tiles is then faster. */
static bool leaves_tiles_empty(const gr_plan *plan, const gr_variant *interpreted)
{
    const int64_t longest = gr_plan_reduces_inner(plan)
                                ? gr_tuning.short_row_bytes / interpreted->element_bytes
                                : gr_tuning.short_column;
    return plan->n_reduced_elements <= longest;
}

static gr_pattern choose_pattern(const gr_gpu_limits *limits, const gr_plan *plan,
                                 gr_variant *variant)
{
    const gr_variant interpreted = gr_program_variant(plan->program);
    *variant = interpreted;
    if (plan->program->n_folds == 0) return GR_PATTERN_STORE;
    gr_prefer_named(plan, variant);
    if (gr_suits_columns(plan, variant)) return GR_PATTERN_COLUMNS;
    if (gr_suits_short(limits, plan, variant)) return GR_PATTERN_SHORT;
    if (!variant->named) {
        gr_prefer_lean(plan, variant);
    } else if (leaves_tiles_empty(plan, &interpreted) &&
               gr_suits_short(limits, plan, &interpreted)) {
        *variant = interpreted;
        return GR_PATTERN_SHORT;
    }
    return GR_PATTERN_LINES;
}

void gr_lay_out(const gr_gpu_limits *limits, const gr_plan *plan, gr_geometry *g)
{
    g->has_remainder = false;
    switch (g->pattern) {
    case GR_PATTERN_LINES: gr_lay_out_lines(limits, plan, g); break;
    case GR_PATTERN_SHORT: gr_lay_out_short(limits, plan, g); break;
    case GR_PATTERN_COLUMNS: gr_lay_out_columns(limits, plan, g); break;
    case GR_PATTERN_STORE: gr_lay_out_store(limits, plan, g); break;
    }
    if (g->variant.is_bundle) gr_builder_go_by_places(&g->builder, plan->program);
}

int gr_geometry_of(const gr_gpu_limits *limits, const gr_plan *plan, gr_geometry *g, gr_error *err)
{
    g->pattern = choose_pattern(limits, plan, &g->variant);
    g->order = NULL;
    gr_lay_out(limits, plan, g);
    if (g->grid.blocks > INT32_MAX)
        return gr_fail(err, GR_VALUE_ERROR, "too many outputs for a GPU");
    return 0;
}

int gr_launch_in_splits(const gr_queue *queue, gr_kernel *kernel, gr_grid grid, gr_launch *launch,
                        const void *parameter, gr_error *err)
{
    if (launch->splits == 1) return gr_kernel_launch(queue, kernel, grid, parameter, err);

    /* Each launch leaves its tickets at zero, and those on the default stream run one after
     * another, whichever host threads queued them. So they share their module's tickets, and need
     * no memset. Launches on other streams may overlap, and each clears tickets of its own. */
    const int64_t tickets = (int64_t)launch->output_blocks * (launch->splits + GR_SPARE_TICKETS);
    const int64_t ticket_bytes = queue->stream ? tickets * (int64_t)sizeof(uint32_t) : 0;
    const int64_t partial_bytes = launch->n_kept * launch->splits * launch->state_words * 8;
    gr_buffer scratch = {0};
    if (gr_buffer_acquire(queue, partial_bytes + ticket_bytes, &scratch, err) < 0) return -1;
    launch->partials = scratch.address;
    launch->tickets = ticket_bytes > 0 ? scratch.address + partial_bytes : 0;
    int status = ticket_bytes > 0 ? gr_zero(queue, launch->tickets, ticket_bytes, err) : 0;
    if (status == 0) status = gr_kernel_launch(queue, kernel, grid, parameter, err);
    gr_buffer_release(queue, &scratch);
    return status;
}

int gr_launch_geometry(const gr_queue *queue, gr_kernel *kernel, gr_geometry *g, gr_error *err)
{
    gr_parameter *parameter = &g->builder.parameter;
    if (gr_builder_check(&g->builder, err) < 0) return -1;
    return gr_launch_in_splits(queue, kernel, g->grid, &parameter->launch, parameter, err);
}
