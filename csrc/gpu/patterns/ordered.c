/* Shapes and launches the kernel for custom ops. */
#include "gpu/abi/ordered.h"

#include "gpu/patterns/blocks.h"
#include "gpu/patterns/parameter.h"
#include "gpu/tuning.h"

/* Deeper queues read longer runs of a row and make more tiles, but they end with more halvings that
 * take in nothing new. */
static void shape_queues(const gr_ordered_job *job, int items, gr_ordered_launch *ordered)
{
    const gr_plan *plan = job->plan;
    const int log2_items = gr_floor_log2(items);
    const bool rows = gr_plan_reduces_inner(plan);
    const int log2_length = gr_floor_log2(plan->n_reduced_elements);
    const int64_t usual =
        rows ? gr_max(gr_tuning.log2_row_depth, log2_length - 8) : gr_tuning.log2_column_depth;
    /* A second job is not cut, so only its tiles keep the device busy. */
    const int64_t wanted = job->segments.closes ? log2_length : gr_min(usual, log2_length - 2);
    const int all_outputs = gr_floor_log2(2 * plan->n_kept_elements - 1); /* Rounded up. */
    ordered->log2_outputs = (int32_t)gr_min(gr_max(log2_items - gr_max(wanted, 0), 0), all_outputs);
    ordered->log2_depth = log2_items - ordered->log2_outputs;
    ordered->output_shift = rows ? ordered->log2_depth : 0;
    ordered->place_shift = rows ? 0 : ordered->log2_outputs;
    ordered->n_tiles = gr_ceil_div(plan->n_kept_elements, INT64_C(1) << ordered->log2_outputs);
}

/* Returns the shared memory that a block of `threads` needs. */
static int place_queues(const gr_ordered_job *job, int threads, int value_bytes, int n_slots,
                        gr_ordered_launch *ordered)
{
    const int items = threads * GR_TILE_BYTES / value_bytes;
    shape_queues(job, items, ordered);
    int bytes = n_slots * threads * GR_TILE_BYTES;
    ordered->closes_at_bytes = bytes;
    if (job->segments.offsets)
        bytes += (GR_QUEUE_PLANES << ordered->log2_depth) * (int)sizeof(int64_t);
    ordered->list_at_bytes = bytes;
    if (job->segments.offsets) bytes += items * (int)sizeof(uint16_t);
    ordered->filled_at_bytes = bytes;
    return bytes + GR_QUEUE_PLANES * items;
}

/* The slot of an operand of the op, or with `input` past them all, of a field that it stores. */
static uint8_t plane_slot(const gr_ordered_job *job, int input)
{
    const gr_program *map = job->plan->program;
    return (uint8_t)(map->n_slots + GR_QUEUE_PLANES * (input % map->n_folds) +
                     input / map->n_folds);
}

/* Rewrites the op to work on the planes where they lie, with no loads or stores. Its own values
 * take the map's slots, and then those after the planes. */
static void bind_op(const gr_ordered_job *job, gr_program *op)
{
    const gr_program *map = job->plan->program;
    const int n_planes = GR_QUEUE_PLANES * map->n_folds;
    uint8_t where[GR_MAX_SLOTS] = {0}; /* What each of the op's slots stands for just now. */
    int own[GR_MAX_SLOTS] = {0};       /* Each one's number among those really used, from 1. */
    int n_own = 0;
    int input = -1; /* The slot of the operand that the running value is, if not yet fetched. */
    *op = *job->op;
    op->n_instructions = op->n_operands = 0;
    for (int i = 0; i < job->op->n_instructions; i++) {
        gr_instruction in = job->op->code[i];
        if (in.opcode == GR_LOAD) {
            input = plane_slot(job, job->op_inputs[in.a]);
            continue;
        }
        if (in.opcode == GR_PUT && input >= 0) {
            where[in.a] = (uint8_t)input;
            continue;
        }
        if (input >= 0 && in.opcode != GR_GET && in.opcode != GR_CONST)
            op->code[op->n_instructions++] =
                (gr_instruction){GR_GET, in.dtype, (uint8_t)input, 0, 0};
        input = -1;
        if (in.opcode == GR_PUT) {
            if (!own[in.a]) own[in.a] = ++n_own;
            const int slot = own[in.a] - 1;
            where[in.a] = (uint8_t)(slot < map->n_slots ? slot : slot + n_planes);
        }
        if (in.opcode == GR_PUT || in.opcode == GR_GET || in.opcode == GR_SELECT)
            in.a = where[in.a];
        if (!(in.flags & GR_B_IS_CONSTANT)) in.b = where[in.b % GR_MAX_SLOTS];
        if (in.opcode == GR_STORE)
            in = (gr_instruction){GR_PUT, in.dtype, plane_slot(job, 2 * map->n_folds + in.a), 0, 0};
        op->code[op->n_instructions++] = in;
    }
    op->n_slots = (int)gr_max(map->n_slots, n_own) + n_planes;
}

static int fill_parameter(const gr_ordered_job *job, const gr_program *op, int value_bytes,
                          gr_ordered_parameter *p, gr_error *err)
{
    const gr_plan *plan = job->plan;
    gr_builder b;
    gr_builder_start(&b, plan, plan->address, plan->kept, plan->n_kept);
    p->ordered.reduced = gr_builder_add_axes(&b, plan->reduced, plan->n_reduced);
    b.parameter.launch.code = gr_builder_add_code(&b, plan->program, value_bytes);
    p->ordered.op = gr_builder_add_code(&b, op, value_bytes);
    p->ordered.first_slot = plan->program->n_slots;
    p->ordered.results = job->results;
    p->ordered.segments = job->segments;
    p->common = b.parameter;
    return gr_builder_check(&b, err);
}

/* Sets the shape of the queues and the pieces of each output, and returns the grid. */
static gr_grid lay_out(const gr_gpu_limits *limits, const gr_ordered_job *job, int value_bytes,
                       int n_slots, gr_ordered_launch *ordered)
{
    gr_grid grid = {.threads = (int)gr_min(GR_ORDERED_THREADS, 1 << gr_tuning.log2_threads)};
    grid.shared_bytes = place_queues(job, grid.threads, value_bytes, n_slots, ordered);
    while (grid.shared_bytes > limits->shared_bytes_per_block) {
        grid.threads /= 2;
        grid.shared_bytes = place_queues(job, grid.threads, value_bytes, n_slots, ordered);
    }
    const int64_t resident = gr_resident_blocks(limits, grid, GR_ORDERED_SM_THREADS);
    ordered->pieces = gr_pieces_cut(job, resident * gr_tuning.ordered_waves / ordered->n_tiles,
                                    gr_tuning.piece_depths << ordered->log2_depth);
    grid.blocks = gr_min(ordered->n_tiles * ordered->pieces.count, INT32_MAX);
    return grid;
}

int gr_gpu_run_ordered(const gr_queue *queue, const gr_ordered_job *job, gr_error *err)
{
    static gr_kernel kernels[] = {GR_INTERPRETER("ordered", 0), GR_INTERPRETER("ordered", 1),
                                  GR_INTERPRETER("ordered", 2)};
    const int part = (int)gr_max(gr_program_part(job->plan->program), gr_program_part(job->op));
    gr_ordered_parameter p;
    gr_ordered_launch *ordered = &p.ordered;
    gr_program op;
    bind_op(job, &op);
    if (fill_parameter(job, &op, 4 << part, &p, err) < 0) return -1;
    const gr_grid grid =
        lay_out(gr_gpu_limits_of(queue->device), job, 4 << part, op.n_slots, ordered);
    if (ordered->pieces.count == 1) return gr_kernel_launch(queue, &kernels[part], grid, &p, err);

    gr_buffer scratch = {0};
    int status = gr_buffer_acquire(queue, gr_pieces_place(job, &ordered->pieces, 0), &scratch, err);
    gr_pieces_place(job, &ordered->pieces, scratch.address);
    if (status == 0) status = gr_kernel_launch(queue, &kernels[part], grid, &p, err);
    if (status == 0) status = gr_pieces_join(queue, job, &ordered->pieces, err);
    gr_buffer_release(queue, &scratch);
    return status;
}
