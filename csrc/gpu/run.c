/* Chooses the variant and the access pattern for a plan. */
#include "gpu/patterns.h"

int gr_gpu_run(const gr_queue *queue, const gr_plan *plan, gr_error *err)
{
    if (plan->program->n_folds == 0) return gr_run_store(queue, plan, err);
    const gr_variant interpreted = gr_program_variant(plan->program);
    gr_variant variant = interpreted;
    gr_named_variant(plan, &variant);
    if (gr_suits_columns(plan, &variant)) return gr_run_columns(queue, plan, &variant, err);
    if (gr_suits_short(plan, &variant)) return gr_run_short(queue, plan, &variant, err);
    /* Interpreting full tiles beats compiled code on tiles that are mostly empty. */
    if (variant.is_named && gr_suits_short(plan, &interpreted))
        return gr_run_short(queue, plan, &interpreted, err);
    if (!variant.is_named) gr_prefer_floats(plan, &variant);
    return gr_run_lines(queue, plan, &variant, err);
}
