/* Top-k by a tournament: see cuda/ranks/tournament.cuh. */
#include "gpu/ranks/teams.h"

static int in_registers(gr_selection *selection, gr_topk_launch *launch, gr_error *err)
{
    const gr_slices *slices = &launch->job.slices;
    launch->log2_width = gr_log2_width_to_hold(slices, GR_TOPK_KEYS);
    const gr_grid grid =
        gr_grid_of_warps(gr_slice_groups(slices, launch->log2_width), GR_BLOCK_THREADS);
    return gr_launch_reader(selection, GR_READ_play_in_registers, grid, launch, err);
}

/* The top level has no more nodes than a warp has lanes. */
static int lay_out_tree(gr_topk_launch *launch, gr_error *err)
{
    int64_t count = gr_ceil_div(launch->job.slices.length, 1 << GR_LOG2_LEAF);
    if (count > 1 << GR_MAX_LEVELS * GR_LOG2_WARP_LANES)
        return gr_fail(err, GR_VALUE_ERROR, "the axis is too long for topk");
    for (int *start = launch->level_starts;; start++, count = gr_ceil_div(count, GR_WARP)) {
        start[1] = start[0] + (int)count;
        launch->n_levels++;
        if (count <= GR_WARP) return 0;
    }
}

static int play_tree(gr_selection *selection, gr_topk_launch *launch, gr_error *err)
{
    static gr_kernel level = {.module = "topk", .name = "build_level"};
    const gr_slices *slices = &launch->job.slices;
    const int *starts = launch->level_starts;
    launch->log2_width = gr_log2_width_to_stream(slices);
    const int64_t parts = gr_ceil_div(starts[1], GR_WARP >> launch->log2_width);
    gr_grid grid =
        gr_grid_of_warps(gr_slice_groups(slices, launch->log2_width) * parts, GR_BLOCK_THREADS);
    if (gr_launch_reader(selection, GR_READ_build_leaves, grid, launch, err) < 0) return -1;
    for (launch->level = 1; launch->level < launch->n_levels; launch->level++) {
        const int64_t nodes = starts[launch->level + 1] - starts[launch->level];
        grid = gr_grid_of_warps(slices->count * nodes, GR_BLOCK_THREADS);
        if (gr_launch_between(selection, &level, grid, launch, err) < 0) return -1;
    }
    grid = gr_grid_of_warps(slices->count, GR_BLOCK_THREADS);
    return gr_launch_reader(selection, GR_READ_play_tree, grid, launch, err);
}

static int play(gr_selection *selection, const gr_topk *job, gr_error *err)
{
    const gr_queue *queue = selection->queue;
    gr_topk_launch launch = {.job = *job, .order = gr_key_order_of(job->slices.dtype)};
    if (job->slices.length <= GR_TOPK_KEYS * GR_WARP) return in_registers(selection, &launch, err);
    if (lay_out_tree(&launch, err) < 0) return -1;
    const int64_t n_nodes = job->slices.count * launch.level_starts[launch.n_levels];
    const int64_t bytes = n_nodes * (int64_t)sizeof(gr_contender);
    if (!gr_selection_may_take(selection, bytes)) return GR_DECLINED;
    gr_buffer nodes = {0};
    int status = gr_buffer_acquire(queue, bytes, &nodes, err);
    launch.nodes = gr_device_pointer(nodes.address);
    if (status == 0) status = play_tree(selection, &launch, err);
    gr_buffer_release(queue, &nodes);
    return status;
}

int gr_gpu_topk(const gr_queue *queue, const gr_topk *job, const gr_plan *map, gr_error *err)
{
    gr_selection selection = {.queue = queue, .slices = &job->slices, .map = map};
    return gr_selection_status(&selection, play(&selection, job, err));
}
