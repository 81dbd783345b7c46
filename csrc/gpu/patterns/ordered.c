/* Shapes and launches the interpreter for custom ops. */
#include "gpu/abi/ordered.h"

#include "gpu/patterns/blocks.h"
#include "gpu/patterns/ordered.h"
#include "gpu/patterns/parameter.h"
#include "gpu/tuning.h"

enum { UNSHELVED_BATCHES = 3 }; /* So few are joined as they come, from the left. */

/* Deeper queues read longer runs of a row and make more tiles, but they end with more halvings that
 * take in nothing new. */
static int64_t wanted_log2_depth(const gr_ordered_job *job)
{
    const int64_t length = job->plan->n_reduced_elements;
    const int log2_length = gr_floor_log2(length);
    /* A second job has few elements, so only its tiles keep the device busy. */
    if (job->segments.closes) return log2_length;
    /* Shallow queues are wide, and a shelf for each of their outputs would take much room. */
    if (log2_length < 4) return gr_min(gr_ceil_log2(gr_ceil_div(length, UNSHELVED_BATCHES)), 2);
    const int64_t usual = gr_plan_reduces_inner(job->plan)
                              ? gr_max(gr_tuning.log2_row_depth, log2_length - 8)
                              : gr_tuning.log2_column_depth;
    return gr_min(usual, log2_length - 2);
}

static void shape_queues(const gr_ordered_job *job, int items, gr_ordered_launch *ordered)
{
    const gr_plan *plan = job->plan;
    const int log2_items = gr_floor_log2(items);
    const bool rows = gr_plan_reduces_inner(plan);
    ordered->log2_outputs = (int32_t)gr_min(gr_max(log2_items - wanted_log2_depth(job), 0),
                                            gr_ceil_log2(plan->n_kept_elements));
    ordered->log2_depth = log2_items - ordered->log2_outputs;
    ordered->output_shift = rows ? ordered->log2_depth : 0;
    ordered->place_shift = rows ? 0 : ordered->log2_outputs;
    ordered->n_tiles = gr_ceil_div(plan->n_kept_elements, INT64_C(1) << ordered->log2_outputs);
}

/* The level of the pieces with which a block is soonest through its share of the batches. Large
 * ones round the share up, and each takes about a quarter of a batch's time to write and join. */
static int64_t best_piece_level(int64_t share)
{
    int64_t best = 0, least_quarters = INT64_MAX;
    /* Larger ones still would need more shelves, and leave room for fewer blocks. */
    const int most = gr_floor_log2(share / gr_tuning.split_pieces);
    for (int level = (int)gr_max(most - 2, 0); level <= most; level++) {
        const int64_t quarters =
            gr_ceil_div(share, INT64_C(1) << level) * ((INT64_C(4) << level) + 1);
        if (quarters > least_quarters) continue;
        least_quarters = quarters;
        best = level;
    }
    return best;
}

/* Shares each output among up to `splits` blocks. Pieces are nodes of the tree, so only with
 * several to a block can that be near the number wanted. */
static void cut_outputs(int64_t length, int64_t splits, gr_ordered_launch *ordered)
{
    const int64_t batches = gr_max(gr_ceil_div(length, INT64_C(1) << ordered->log2_depth), 1);
    const bool is_split = splits > 1 && batches > gr_tuning.unsplit_batches;
    const int64_t share = is_split ? gr_ceil_div(batches, splits) : batches;
    const int64_t level = is_split ? best_piece_level(share) : gr_ceil_log2(batches);
    ordered->piece_level = (int32_t)gr_min(gr_max(level, 1), GR_MOST_SHELVES);
    ordered->pieces.length = INT64_C(1) << (ordered->piece_level + ordered->log2_depth);
    ordered->pieces.count = gr_max(gr_ceil_div(length, ordered->pieces.length), 1);
    ordered->split_pieces = gr_ceil_div(share, INT64_C(1) << ordered->piece_level);
    ordered->n_splits = gr_ceil_div(ordered->pieces.count, ordered->split_pieces);
    const int64_t most = gr_min(ordered->split_pieces << ordered->piece_level, batches);
    ordered->n_shelves =
        most <= UNSHELVED_BATCHES ? 0 : (int32_t)gr_min(ordered->piece_level, gr_floor_log2(most));
}

/* Returns the shared memory that a block of `threads` needs. */
static int place_queues(const gr_ordered_job *job, int threads, int value_bytes, int n_slots,
                        gr_ordered_launch *ordered)
{
    const gr_program *map = job->plan->program;
    const int shelved_items = ordered->n_shelves << ordered->log2_outputs;
    int bytes = n_slots * threads * GR_TILE_BYTES;
    ordered->shelves_at_bytes = bytes;
    bytes += (int)gr_round_up((int64_t)shelved_items * map->n_folds * value_bytes, 8);
    ordered->ends_at_bytes = bytes;
    if (job->segments.offsets)
        bytes += (ordered->n_shelves + (2 << ordered->log2_depth)) * (int)sizeof(int64_t);
    ordered->has_flags = map->has_mask || job->segments.offsets;
    ordered->flags_at_bytes = bytes;
    if (ordered->has_flags) bytes += 2 * threads * GR_TILE_BYTES / value_bytes + shelved_items;
    return bytes;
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
    for (;; grid.threads /= 2) {
        shape_queues(job, grid.threads * GR_TILE_BYTES / value_bytes, ordered);
        /* The shelves depend on the splits, and how many blocks fit depends on the shelves. */
        ordered->n_shelves = 0;
        grid.shared_bytes = place_queues(job, grid.threads, value_bytes, n_slots, ordered);
        for (int64_t resident = INT64_MAX;
             gr_resident_blocks(limits, grid, GR_ORDERED_SM_THREADS) < resident;) {
            resident = gr_resident_blocks(limits, grid, GR_ORDERED_SM_THREADS);
            cut_outputs(job->plan->n_reduced_elements,
                        resident * gr_tuning.ordered_waves / ordered->n_tiles, ordered);
            grid.shared_bytes = place_queues(job, grid.threads, value_bytes, n_slots, ordered);
        }
        if (grid.shared_bytes <= limits->shared_bytes_per_block) break;
    }
    const int log2_nearer = ordered->output_shift + ordered->place_shift;
    ordered->is_evenly_spaced = ordered->log2_outputs == 0 || 1 << log2_nearer <= grid.threads;
    ordered->prefetches = (int32_t)gr_tuning.ordered_prefetch;
    grid.blocks = gr_min(ordered->n_tiles * ordered->n_splits, INT32_MAX);
    return grid;
}

static int clear_results(const gr_queue *queue, const gr_ordered_job *job, gr_error *err)
{
    const gr_program *map = job->plan->program;
    const int64_t count = gr_results_to_clear(job);
    if (count == 0) return 0;
    /* The pass that fills in for an unfilled result loads its fields too. */
    for (int k = 0; k < map->n_folds && (map->has_mask || job->has_empty_segment); k++) {
        const int64_t bytes = count * gr_itemsize(map->folds[k].dtype);
        if (gr_zero(queue, job->results.fields[k], bytes, err) < 0) return -1;
    }
    return gr_zero(queue, job->results.filled, count, err);
}

int gr_gpu_run_ordered(const gr_queue *queue, const gr_ordered_job *job, gr_error *err)
{
    static gr_kernel kernels[] = {GR_INTERPRETER("ordered", 0), GR_INTERPRETER("ordered", 1),
                                  GR_INTERPRETER("ordered", 2)};
    if (clear_results(queue, job, err) < 0) return -1;
    const int queued = gr_run_compiled_ordered(queue, job, err);
    if (queued) return queued < 0 ? -1 : 0;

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
