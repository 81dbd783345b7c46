/* Sharing outputs among threads and blocks, and merging what the blocks leave. */
#include "gpu/patterns.h"
#include "gpu/tuning.h"

enum { MAX_PARTIAL_BYTES = 32 << 20, MERGE_SHARED_BYTES = 48 << 10 };

int gr_seat_block(gr_launch *launch, gr_block_shape shape, bool ranks_are_inner, int at_bytes)
{
    launch->block_outputs = (int32_t)shape.outputs;
    launch->ranks = (int32_t)shape.ranks;
    launch->ranks_are_inner = ranks_are_inner;
    /* An odd pitch keeps neighbouring ranks in different banks. */
    launch->state_pitch = launch->block_outputs | (ranks_are_inner && shape.ranks > 1);
    launch->states_per_word = launch->state_pitch * launch->ranks;
    launch->states_at_bytes = at_bytes;
    return at_bytes + launch->states_per_word * launch->state_words * 8;
}

static int64_t choose_splits(const gr_launch *launch, int64_t resident_blocks)
{
    const int64_t tiles = launch->walk.n_tiles;
    const int64_t blocks = launch->output_blocks;
    /* An idle SM costs more than a short-lived thread, but a second wave does not. */
    int64_t splits =
        gr_max(gr_min(tiles, resident_blocks / blocks), tiles / gr_tuning.thread_tiles);
    splits = gr_min(splits, resident_blocks * gr_tuning.waves / blocks);
    splits = gr_min(splits, MAX_PARTIAL_BYTES / (launch->n_kept * launch->state_words * 8));
    /* The fewest splits that make no thread's share longer. */
    return splits > 1 ? gr_ceil_div(tiles, gr_ceil_div(tiles, splits)) : 1;
}

static int launch_merge(const gr_queue *queue, gr_builder *b, gr_error *err)
{
    static gr_kernel merge_short = {.module = "merge", .name = "merge_short"};
    static gr_kernel merge_long = {.module = "merge", .name = "merge_long"};
    gr_launch *launch = &b->parameter.launch;
    const int64_t threads = gr_min(GR_BLOCK_THREADS, MERGE_SHARED_BYTES / 8 / launch->state_words);
    /* Four states fill a sector, and a rank has four loads in flight. */
    const int64_t least_outputs = gr_min(launch->n_kept, 4);
    const int64_t ranks = gr_min(gr_ceil_div(launch->splits, 4), threads / least_outputs);
    const int64_t outputs = gr_min(launch->n_kept, threads / ranks);
    const gr_grid grid = {
        .blocks = gr_ceil_div(launch->n_kept, outputs),
        .threads = (int)(outputs * ranks),
        .shared_bytes = gr_seat_block(launch, (gr_block_shape){outputs, ranks}, false, 0),
    };
    launch->output_blocks = (uint32_t)grid.blocks;
    /* The merge reads nothing past the kept axes. */
    const int words = launch->kept.at + launch->kept.count * (GR_DIVISOR_WORDS + launch->n_arrays);
    return gr_kernel_launch(queue, words <= GR_SHORT_WORDS ? &merge_short : &merge_long, grid,
                            &b->parameter, err);
}

int gr_launch_split(const gr_queue *queue, gr_kernel *kernel, gr_grid grid, gr_builder *b,
                    gr_error *err)
{
    gr_launch *launch = &b->parameter.launch;
    if (gr_builder_check(b, err) < 0) return -1;
    grid.blocks = gr_ceil_div(launch->n_kept, launch->block_outputs);
    if (grid.blocks > INT32_MAX) return gr_fail(err, GR_VALUE_ERROR, "too many outputs for a GPU");
    launch->output_blocks = (uint32_t)grid.blocks;
    if (launch->walk.n_tiles > gr_tuning.unsplit_tiles) {
        int resident_blocks;
        if (gr_kernel_resident_blocks(queue, kernel, grid, &resident_blocks, err) < 0) return -1;
        launch->splits = (uint32_t)choose_splits(launch, resident_blocks);
    }
    if (launch->splits == 1) return gr_kernel_launch(queue, kernel, grid, &b->parameter, err);

    gr_buffer partials = {0};
    const int64_t bytes = launch->n_kept * launch->splits * launch->state_words * 8;
    if (gr_buffer_acquire(queue, bytes, &partials, err) < 0) return -1;
    launch->partials = partials.address;
    grid.blocks *= launch->splits;
    int status = gr_kernel_launch(queue, kernel, grid, &b->parameter, err);
    if (status == 0) status = launch_merge(queue, b, err);
    gr_buffer_release(queue, &partials);
    return status;
}
