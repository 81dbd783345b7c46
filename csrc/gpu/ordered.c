/* Shapes and launches the kernel for custom ops. */
#include "gpu/ordered.h"

#include "gpu/parameter.h"
#include "gpu/tuning.h"

static int floor_log2(int64_t n) { return 63 - __builtin_clzll((uint64_t)gr_max(n, 1)); }

/* Deeper queues read longer runs of a row, but end with more halvings that take in nothing new. */
static void shape_sheet(const gr_plan *plan, int items, gr_ordered_launch *ordered)
{
    const int log2_items = floor_log2(items);
    const bool rows = gr_plan_reduces_inner(plan);
    const int64_t wanted = gr_min(rows ? gr_tuning.log2_row_depth : gr_tuning.log2_column_depth,
                                  floor_log2(plan->n_reduced_elements / 4));
    const int all_outputs = floor_log2(2 * plan->n_kept_elements - 1);
    ordered->log2_outputs = (int32_t)gr_min(gr_max(log2_items - wanted, 0), all_outputs);
    ordered->log2_depth = log2_items - ordered->log2_outputs;
    ordered->output_shift = rows ? ordered->log2_depth : 0;
    ordered->place_shift = rows ? 0 : ordered->log2_outputs;
    ordered->n_tiles = gr_ceil_div(plan->n_kept_elements, INT64_C(1) << ordered->log2_outputs);
}

/* Returns the shared memory that a block of `threads` needs. */
static int lay_out(const gr_ordered_job *job, int threads, int lane_bytes,
                   gr_ordered_launch *ordered)
{
    const gr_program *map = job->plan->program;
    const int items = threads * GR_TILE_BYTES / lane_bytes;
    shape_sheet(job->plan, items, ordered);
    int bytes = (int)gr_max(map->n_slots, job->op->n_slots) * threads * GR_TILE_BYTES;
    for (int k = 0; k < map->n_folds; k++) {
        ordered->fields_at_bytes[k] = bytes;
        bytes += (int)gr_round_up(GR_SHEETS * items * gr_itemsize(map->folds[k].dtype), 16);
    }
    ordered->closes_at_bytes = bytes;
    if (job->segments.offsets) bytes += (GR_SHEETS << ordered->log2_depth) * (int)sizeof(int64_t);
    ordered->filled_at_bytes = bytes;
    return bytes + GR_SHEETS * items;
}

static int fill_parameter(const gr_ordered_job *job, int lane_bytes, gr_ordered_parameter *p,
                          gr_error *err)
{
    const gr_plan *plan = job->plan;
    gr_builder b;
    gr_builder_start(&b, plan, plan->address, plan->kept, plan->n_kept);
    p->ordered.reduced = gr_builder_add_axes(&b, plan->reduced, plan->n_reduced);
    b.parameter.launch.code = gr_builder_add_code(&b, plan->program, lane_bytes);
    p->ordered.op = gr_builder_add_code(&b, job->op, lane_bytes);
    memcpy(p->ordered.op_inputs, job->op_inputs, sizeof job->op_inputs);
    p->ordered.results = job->results;
    p->ordered.segments = job->segments;
    p->common = b.parameter;
    return gr_builder_check(&b, err);
}

int gr_gpu_run_ordered(const gr_queue *queue, const gr_ordered_job *job, gr_error *err)
{
    static gr_kernel kernels[] = {{.module = "program_ordered_0", .name = "program_ordered"},
                                  {.module = "program_ordered_1", .name = "program_ordered"},
                                  {.module = "program_ordered_2", .name = "program_ordered"}};
    const int part = (int)gr_max(gr_program_part(job->plan->program), gr_program_part(job->op));
    gr_ordered_parameter p;
    gr_ordered_launch *ordered = &p.ordered;
    if (fill_parameter(job, 4 << part, &p, err) < 0) return -1;

    gr_grid grid = {.threads = (int)gr_min(GR_ORDERED_THREADS, 1 << gr_tuning.log2_threads)};
    const int limit = gr_gpu_limits_of(queue->device)->shared_bytes_per_block;
    while ((grid.shared_bytes = lay_out(job, grid.threads, 4 << part, ordered)) > limit)
        grid.threads /= 2;
    int resident;
    if (gr_kernel_resident_blocks(queue, &kernels[part], grid, &resident, err) < 0) return -1;
    ordered->pieces = gr_pieces_cut(job, resident * gr_tuning.ordered_waves / ordered->n_tiles,
                                    gr_tuning.piece_sheets << ordered->log2_depth);
    grid.blocks = gr_min(ordered->n_tiles * ordered->pieces.count, INT32_MAX);
    if (ordered->pieces.count == 1) return gr_kernel_launch(queue, &kernels[part], grid, &p, err);

    gr_buffer scratch = {0};
    int status = gr_buffer_acquire(queue, gr_pieces_place(job, &ordered->pieces, 0), &scratch, err);
    gr_pieces_place(job, &ordered->pieces, scratch.address);
    if (status == 0) status = gr_kernel_launch(queue, &kernels[part], grid, &p, err);
    if (status == 0) status = gr_pieces_join(queue, job, &ordered->pieces, err);
    gr_buffer_release(queue, &scratch);
    return status;
}
