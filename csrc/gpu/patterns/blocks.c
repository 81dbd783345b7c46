#include "gpu/patterns/blocks.h"

#include "gpu/tuning.h"

enum {
    SHARED_GRAIN_BYTES = 128, /* A block's shared memory is allocated in units of this. */
    MAX_PARTIAL_BYTES = 32 << 20,
    /* At a node of the tree of splits, each rank merges up to 2 to this power of states. */
    LOG2_RANK_STATES = 3,
    /* The levels above a node take the tickets after its own, which must not be another node's. */
    LEAST_LOG2_FAN = 4,
};

int gr_fit_threads(const gr_gpu_limits *limits, int64_t log2_most, int bytes, int fixed_bytes)
{
    const int limit = limits->shared_bytes_per_block;
    int threads = 1 << log2_most;
    /* A block of several warps leaves room for three more, which hide its barriers. */
    while (threads > GR_WARP && threads * bytes + fixed_bytes > limit / 4) threads /= 2;
    while (threads > 1 && threads * bytes + fixed_bytes > limit) threads /= 2;
    return threads;
}

int64_t gr_resident_blocks(const gr_gpu_limits *limits, gr_grid grid, int sm_threads)
{
    const int64_t by_threads =
        gr_min(sm_threads, limits->threads_per_sm) / gr_round_up(grid.threads, GR_WARP);
    const int64_t block_bytes =
        gr_round_up(grid.shared_bytes + limits->reserved_shared_bytes, SHARED_GRAIN_BYTES);
    const int64_t by_shared = limits->shared_bytes_per_sm / gr_max(block_bytes, 1);
    const int64_t each = gr_min(gr_min(by_threads, by_shared), limits->blocks_per_sm);
    return gr_max(each, 1) * limits->multiprocessors;
}

int64_t gr_useful_ranks(const gr_gpu_limits *limits, int64_t tiles, int64_t n_outputs)
{
    const int64_t device_threads = (int64_t)limits->multiprocessors * GR_NAMED_SM_THREADS;
    const int64_t to_fill_device = gr_min(tiles, device_threads / n_outputs);
    return gr_max(gr_max(tiles / gr_tuning.thread_tiles, to_fill_device), 1);
}

gr_block_shape gr_shape_for_columns(int64_t width, int64_t useful_ranks, int64_t n_states)
{
    if (width > n_states) {
        const int64_t ranks = gr_power_of_two_within(
            gr_min(gr_min(useful_ranks, gr_tuning.column_ranks), n_states / GR_THREAD_COLUMNS));
        return (gr_block_shape){n_states / ranks, ranks};
    }
    /* Whole rows, so that the ranks together read one unbroken run. */
    const int64_t ranks = gr_min(useful_ranks, n_states / width);
    return (gr_block_shape){n_states / (width * ranks) * width, ranks};
}

bool gr_columns_share_lines(const gr_plan *plan, gr_block_shape shape)
{
    /* Ranks that cover whole rows between them read one run, and only its start counts. */
    const int64_t rows = shape.outputs == plan->kept[0].extent ? shape.ranks : 1;
    return (plan->address[plan->lead] | plan->reduced[0].stride_bytes[plan->lead] * rows) % 64 != 0;
}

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

int64_t gr_most_splits(const gr_launch *launch)
{
    return MAX_PARTIAL_BYTES / launch->n_kept / launch->state_words / 8;
}

int gr_most_sm_threads(const gr_launch *launch, int sm_threads)
{
    return launch->walk.rows.count ? (int)gr_max(sm_threads, gr_tuning.row_sm_threads) : sm_threads;
}

/* The fewest waves of an interpreter's blocks that make whole waves of a generated kernel's. That
 * has no slots in its shared memory, so more of them may fit, and over many rows it may have more
 * threads. */
static int64_t waves_for_both_tiers(const gr_gpu_limits *limits, const gr_launch *launch,
                                    gr_grid grid, int sm_threads)
{
    const int64_t with_slots = gr_resident_blocks(limits, grid, sm_threads);
    grid.shared_bytes -= launch->states_at_bytes;
    const int64_t without = gr_resident_blocks(limits, grid, sm_threads);
    const int64_t most = gr_resident_blocks(limits, grid, gr_most_sm_threads(launch, sm_threads));
    int64_t waves = 1;
    while (waves * with_slots % without || waves * with_slots % most) waves++;
    return waves;
}

static int64_t choose_splits(const gr_launch *launch, int64_t blocks, int64_t resident_blocks,
                             int64_t whole_waves, bool shares_lines)
{
    const int64_t tiles = launch->walk.n_tiles;

    /* An idle SM costs more than a short-lived thread, but a second wave does not. */
    int64_t splits =
        gr_max(gr_min(tiles, resident_blocks / blocks), tiles / gr_tuning.thread_tiles);
    const int64_t wave_tiles = tiles * blocks / resident_blocks;
    int64_t waves = wave_tiles / gr_tuning.thread_tiles >= whole_waves ? whole_waves : 1;
    if (shares_lines)
        waves =
            gr_max(gr_min(wave_tiles / gr_tuning.sharing_tiles, gr_tuning.sharing_waves), waves);
    splits = gr_min(splits, resident_blocks * waves / blocks);
    splits = gr_min(splits, gr_most_splits(launch));
    splits = gr_min(splits, GR_TICKETS / blocks - GR_SPARE_TICKETS);
    if (splits <= 1) return 1;
    /* Long splits go to every SM alike. Short ones take as long as the longest, so the fewest
     * splits of that length will do. */
    const int64_t longest = gr_ceil_div(tiles, splits);
    return longest > gr_tuning.thread_tiles * 4 ? splits : gr_ceil_div(tiles, longest);
}

void gr_split_in(gr_launch *launch, int64_t splits, gr_grid *grid)
{
    const int64_t output_blocks = gr_ceil_div(launch->n_kept, launch->block_outputs);
    launch->output_blocks = (uint32_t)output_blocks;
    launch->splits = (uint32_t)splits;
    launch->log2_fan =
        (int32_t)gr_max(gr_floor_log2(launch->ranks) + LOG2_RANK_STATES, LEAST_LOG2_FAN);
    grid->blocks = output_blocks * splits;
}

void gr_split_outputs(const gr_gpu_limits *limits, gr_launch *launch, int sm_threads,
                      bool shares_lines, gr_grid *grid)
{
    int64_t splits = 1;
    if (launch->walk.n_tiles > gr_tuning.unsplit_tiles)
        splits =
            choose_splits(launch, gr_ceil_div(launch->n_kept, launch->block_outputs),
                          gr_resident_blocks(limits, *grid, sm_threads),
                          waves_for_both_tiers(limits, launch, *grid, sm_threads), shares_lines);
    gr_split_in(launch, splits, grid);
}
