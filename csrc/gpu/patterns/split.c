/* Sharing outputs among threads and blocks. */
#include "gpu/patterns/patterns.h"
#include "gpu/runtime/driver.h"
#include "gpu/tuning.h"

enum { MAX_PARTIAL_BYTES = 32 << 20 };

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

static int64_t choose_splits(const gr_launch *launch, int64_t resident_blocks, bool shares_lines)
{
    const int64_t tiles = launch->walk.n_tiles;
    const int64_t blocks = launch->output_blocks;
    /* An idle SM costs more than a short-lived thread, but a second wave does not. */
    int64_t splits =
        gr_max(gr_min(tiles, resident_blocks / blocks), tiles / gr_tuning.thread_tiles);
    const int64_t wanted_waves =
        shares_lines ? tiles * blocks / resident_blocks / gr_tuning.sharing_tiles : 1;
    const int64_t waves = gr_max(gr_min(wanted_waves, gr_tuning.sharing_waves), 1);
    splits = gr_min(splits, resident_blocks * waves / blocks);
    splits = gr_min(splits, MAX_PARTIAL_BYTES / (launch->n_kept * launch->state_words * 8));
    splits = gr_min(splits, GR_TICKETS / blocks - GR_SPARE_TICKETS);
    if (splits <= 1) return 1;
    /* Long shares go to every SM alike. Short ones need only the fewest splits that keep them so.
     */
    const int64_t share = gr_ceil_div(tiles, splits);
    return share > gr_tuning.thread_tiles * 4 ? splits : gr_ceil_div(tiles, share);
}

static int launch_in_parts(const gr_queue *queue, gr_kernel *kernel, gr_grid grid, gr_builder *b,
                           gr_error *err)
{
    gr_launch *launch = &b->parameter.launch;
    /* Each rank merges up to eight states. The tickets of a node's levels lie within its fan. */
    launch->log2_fan = (int32_t)gr_max(4, 66 - __builtin_clzll((uint64_t)launch->ranks));
    const int64_t partial_bytes = launch->n_kept * launch->splits * launch->state_words * 8;
    const int64_t tickets = grid.blocks * (launch->splits + GR_SPARE_TICKETS);
    /* Launches on other streams may overlap, so they cannot share a module's tickets. */
    const int64_t ticket_bytes = (uintptr_t)queue->stream == CU_STREAM_LEGACY ? 0 : tickets * 4;
    gr_buffer scratch = {0};
    if (gr_buffer_acquire(queue, partial_bytes + ticket_bytes, &scratch, err) < 0) return -1;
    launch->partials = scratch.address;
    int status = 0;
    if (ticket_bytes > 0) {
        launch->tickets = scratch.address + partial_bytes;
        status = gr_zero(queue, launch->tickets, ticket_bytes, err);
    }
    grid.blocks *= launch->splits;
    if (status == 0) status = gr_kernel_launch(queue, kernel, grid, &b->parameter, err);
    gr_buffer_release(queue, &scratch);
    return status;
}

int gr_launch_split(const gr_queue *queue, gr_kernel *kernel, gr_grid grid, bool shares_lines,
                    gr_builder *b, gr_error *err)
{
    gr_launch *launch = &b->parameter.launch;
    if (gr_builder_check(b, err) < 0) return -1;
    grid.blocks = gr_ceil_div(launch->n_kept, launch->block_outputs);
    if (grid.blocks > INT32_MAX) return gr_fail(err, GR_VALUE_ERROR, "too many outputs for a GPU");
    launch->output_blocks = (uint32_t)grid.blocks;
    if (launch->walk.n_tiles > gr_tuning.unsplit_tiles) {
        int resident_blocks;
        if (gr_kernel_resident_blocks(queue, kernel, grid, &resident_blocks, err) < 0) return -1;
        launch->splits = (uint32_t)choose_splits(launch, resident_blocks, shares_lines);
    }
    if (launch->splits == 1) return gr_kernel_launch(queue, kernel, grid, &b->parameter, err);
    return launch_in_parts(queue, kernel, grid, b, err);
}
