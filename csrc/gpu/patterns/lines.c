#include "gpu/patterns/patterns.h"
#include "gpu/tuning.h"

/* Eight ranks read a whole 128-byte line. */
enum { LINE_RANKS = 128 / GR_PACK_BYTES, THREADS_PER_SM = 1024 };

static int64_t power_of_two_within(int64_t n)
{
    return n < 1 ? 1 : INT64_C(1) << (63 - __builtin_clzll((uint64_t)n));
}

int64_t gr_useful_ranks(const gr_queue *queue, int64_t tiles, int64_t n_outputs)
{
    const int64_t device_threads =
        (int64_t)gr_gpu_limits_of(queue->device)->multiprocessors * THREADS_PER_SM;
    const int64_t to_fill_device = gr_min(tiles, device_threads / n_outputs);
    return gr_max(gr_max(tiles / gr_tuning.thread_tiles, to_fill_device), 1);
}

gr_block_shape gr_shape_for_columns(int64_t width, int64_t useful_ranks, int64_t slots)
{
    if (width > slots) {
        const int64_t ranks = power_of_two_within(
            gr_min(gr_min(useful_ranks, gr_tuning.column_ranks), slots / GR_THREAD_COLUMNS));
        return (gr_block_shape){slots / ranks, ranks};
    }
    /* Whole rows, so that the ranks together read one unbroken run. */
    const int64_t ranks = gr_min(useful_ranks, slots / width);
    return (gr_block_shape){slots / (width * ranks) * width, ranks};
}

bool gr_columns_share_lines(const gr_plan *plan, gr_block_shape shape)
{
    /* Ranks that cover whole rows between them read one run, and only its start counts. */
    const int64_t rows = shape.outputs == plan->kept[0].extent ? shape.ranks : 1;
    return (plan->address[plan->lead] | plan->reduced[0].stride_bytes[plan->lead] * rows) % 64 != 0;
}

static gr_block_shape shape_for_rows(int64_t packs, int64_t useful_ranks, int64_t threads)
{
    const int64_t wanted = gr_max(useful_ranks, gr_min(packs / 2, LINE_RANKS));
    const int64_t ranks = power_of_two_within(gr_min(wanted, threads));
    return (gr_block_shape){threads / ranks, ranks};
}

int gr_run_lines(const gr_queue *queue, const gr_plan *plan, const gr_variant *variant,
                 gr_error *err)
{
    gr_builder b;
    gr_launch *launch = &b.parameter.launch;
    gr_builder_start(&b, plan, plan->address, plan->kept, plan->n_kept);
    const int64_t tiles = gr_builder_add_walk(&b, plan, variant, plan->reduced, plan->n_reduced);
    if (!variant->is_named)
        launch->code = gr_builder_add_code(&b, plan->program, variant->element_bytes);
    launch->code.buffered = variant->buffered;
    launch->code.first_buffer = variant->first_buffer;

    /* The padding of the states adds up to half as much again. */
    const int thread_bytes = variant->slot_bytes + launch->state_words * 12;
    const int64_t useful_ranks = gr_useful_ranks(queue, tiles, plan->n_kept_elements);
    const bool along_rows = gr_plan_reduces_inner(plan);
    int64_t log2_threads = gr_tuning.log2_threads;
    if (variant->buffered && along_rows && plan->n_kept_elements > 1)
        log2_threads = gr_min(log2_threads, gr_tuning.log2_float_row_threads);
    const int threads = gr_fit_threads(queue, log2_threads, thread_bytes, 0);
    gr_block_shape shape = along_rows
                               ? shape_for_rows(tiles * variant->tile_packs, useful_ranks, threads)
                               : gr_shape_for_columns(plan->kept[0].extent, useful_ranks, threads);
    shape.outputs = gr_min(shape.outputs, plan->n_kept_elements);

    gr_grid grid = {.threads = (int)(shape.outputs * shape.ranks)};
    grid.shared_bytes =
        gr_seat_block(launch, shape, along_rows, grid.threads * variant->slot_bytes);
    gr_share_walk(launch, tiles, shape.ranks, along_rows);
    return gr_launch_split(queue, variant->lines, grid,
                           !along_rows && gr_columns_share_lines(plan, shape), &b, err);
}
