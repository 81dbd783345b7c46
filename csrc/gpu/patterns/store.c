#include "gpu/patterns/patterns.h"
#include "gpu/tuning.h"

int gr_run_store(const gr_queue *queue, const gr_plan *plan, gr_error *err)
{
    static gr_kernel kernels[] = {{.module = "program_store_0", .name = "program_store"},
                                  {.module = "program_store_1", .name = "program_store"},
                                  {.module = "program_store_2", .name = "program_store"}};
    const gr_variant variant = gr_program_variant(plan->program);
    gr_builder b;
    gr_launch *launch = &b.parameter.launch;
    /* The roles are swapped: the kept axes are walked, as the elements of one output would be. */
    gr_builder_start(&b, plan, plan->address, plan->reduced, 1);
    const int64_t tiles = gr_builder_add_walk(&b, plan, &variant, plan->kept, plan->n_kept);
    launch->code = gr_builder_add_code(&b, plan->program, variant.element_bytes);
    if (gr_builder_check(&b, err) < 0) return -1;

    const int threads = gr_fit_threads(queue, gr_tuning.log2_threads, variant.slot_bytes, 0);
    gr_share_walk(launch, tiles, threads, true);
    const gr_grid grid = {
        .blocks = gr_min(launch->walk.n_tiles, INT32_MAX),
        .threads = threads,
        .shared_bytes = threads * variant.slot_bytes,
    };
    return gr_kernel_launch(queue, &kernels[gr_program_part(plan->program)], grid, &b.parameter,
                            err);
}
