/* Chooses the variant and the access pattern for a plan. */
#include "gpu/patterns/patterns.h"
#include "gpu/tuning.h"

int gr_gpu_run(const gr_queue *queue, const gr_plan *plan, gr_error *err)
{
    if (plan->program->n_folds == 0) return gr_run_store(queue, plan, err);
    const gr_variant interpreted = gr_program_variant(plan->program);
    gr_variant variant = interpreted;
    gr_named_variant(plan, &variant);
    if (gr_suits_columns(plan, &variant)) return gr_run_columns(queue, plan, &variant, err);
    if (gr_suits_short(queue, plan, &variant)) return gr_run_short(queue, plan, &variant, err);
    /* Interpreting full tiles beats compiled code on tiles that are mostly empty. */
    const int64_t sparse = gr_plan_reduces_inner(plan)
                               ? gr_tuning.short_row_bytes / interpreted.element_bytes
                               : gr_tuning.short_column;
    if (variant.is_named && plan->n_reduced_elements <= sparse &&
        gr_suits_short(queue, plan, &interpreted))
        return gr_run_short(queue, plan, &interpreted, err);
    if (!variant.is_named) gr_prefer_floats(plan, &variant);
    return gr_run_lines(queue, plan, &variant, err);
}
