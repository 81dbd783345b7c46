/* The second pass of a correctly rounded sum. The host cannot see whether the first left any marks
 * without waiting, so these kernels are always queued, and nearly always find nothing to do. */
#include "gpu/abi/exact_pass.h"

#include "core/exact_pass.h"
#include "gpu/abi/widths.h"
#include "gpu/patterns/blocks.h"
#include "gpu/patterns/parameter.h"
#include "gpu/tuning.h"

enum {
    LEAST_RANKS = 4, /* Threads to a tally, or the tallies would crowd out the threads. */
    LEAST_SPLIT_TILES = 16,
    MOST_BLOCK_ELEMENTS = 1 << 28, /* A block's tallies must last with no carries. */
};

static gr_kernel exact_pass = {.module = "exact_pass", .name = "exact_pass"};
static gr_kernel merge_tallies = {.module = "exact_pass", .name = "merge_tallies"};

static gr_block_shape choose_shape(const gr_plan *plan, int64_t tiles, int threads)
{
    int64_t ranks = gr_min(LEAST_RANKS, threads);
    while (ranks < threads &&
           (threads / ranks >= 2 * plan->n_kept_elements ||
            (gr_plan_reduces_inner(plan) && ranks * gr_tuning.thread_tiles < tiles)))
        ranks *= 2;
    return (gr_block_shape){threads / ranks, ranks};
}

static int launch_split(const gr_queue *queue, gr_grid grid, gr_exact_parameter *p, gr_error *err)
{
    gr_launch *launch = &p->base.launch;
    gr_buffer partials = {0};
    const int64_t bytes = launch->n_kept * launch->splits * launch->state_pitch * 8;
    if (gr_buffer_acquire(queue, bytes, &partials, err) < 0) return -1;
    launch->partials = partials.address;
    const gr_grid merge = {launch->output_blocks, grid.threads, grid.shared_bytes};
    int status = gr_kernel_launch(queue, &exact_pass, grid, p, err);
    if (status == 0) status = gr_kernel_launch(queue, &merge_tallies, merge, p, err);
    gr_buffer_release(queue, &partials);
    return status;
}

int gr_gpu_exact_pass(const gr_queue *queue, const gr_plan *plan, int r, gr_error *err)
{
    const gr_gpu_limits *limits = gr_gpu_limits_of(queue->device);
    const gr_program *program = plan->program;
    const gr_variant variant = gr_variant_of_part(program, gr_width_part(GR_ANY_DTYPE));
    gr_builder b;
    gr_launch *launch = &b.parameter.launch;
    gr_builder_start(&b, plan, plan->address, plan->kept, plan->n_kept);
    const int64_t tiles = gr_builder_add_walk(&b, plan, &variant, plan->reduced, plan->n_reduced);
    launch->code = gr_builder_add_code(&b, program, variant.element_bytes);
    if (gr_builder_check(&b, err) < 0) return -1;

    /* An odd pitch spreads the tallies over the banks. */
    launch->state_pitch = gr_stored_words(program->folds[program->results[r].first]) | 1;
    const int tally_bytes = launch->state_pitch * 8;
    gr_grid grid = {0};
    grid.threads = gr_fit_threads(limits, gr_tuning.log2_threads,
                                  variant.slot_bytes + tally_bytes / LEAST_RANKS, tally_bytes);
    const gr_block_shape shape = choose_shape(plan, tiles, grid.threads);
    launch->block_outputs = (int32_t)shape.outputs;
    launch->ranks_are_inner = gr_plan_reduces_inner(plan);
    launch->states_at_bytes = grid.threads * variant.slot_bytes;
    grid.shared_bytes = launch->states_at_bytes + launch->block_outputs * tally_bytes;
    gr_share_walk(launch, tiles, shape.ranks, launch->ranks_are_inner);

    const int64_t resident = gr_resident_blocks(limits, grid, variant.sm_threads);
    const int64_t output_blocks = gr_min(gr_ceil_div(launch->n_kept, shape.outputs), resident);
    const int64_t splits =
        gr_max(gr_min(resident / output_blocks, launch->walk.n_tiles / LEAST_SPLIT_TILES),
               launch->length / MOST_BLOCK_ELEMENTS + 1);
    grid.blocks = output_blocks * splits;
    if (grid.blocks > INT32_MAX) return gr_fail(err, GR_VALUE_ERROR, "too long a sum for a GPU");
    launch->output_blocks = (uint32_t)output_blocks;
    launch->splits = (uint32_t)splits;

    gr_exact_parameter p = {.result = r, .base = b.parameter};
    if (splits > 1) return launch_split(queue, grid, &p, err);
    return gr_kernel_launch(queue, &exact_pass, grid, &p, err);
}
