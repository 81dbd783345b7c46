/* The geometry of the pairwise pattern, and its launch. The order of folding is set by the ranks,
 * the stages and the splits, which follow from the shape, the operands and the device alone. */
#include "gpu/patterns/pairs.h"

#include "gpu/abi/widths.h"
#include "gpu/compiled/compiled.h"
#include "gpu/patterns/blocks.h"
#include "gpu/patterns/geometry.h"
#include "gpu/tuning.h"

enum {
    /* A longer sum of terms in order could err by more than a sum may. */
    LONGEST_INNER = 16,
    MOST_HEAP_BYTES = 1024, /* A thread's. With more, an SM would hold too few to be of use. */
    MOST_PARTIAL_BYTES = 128 << 20,
};

typedef struct {
    const gr_gpu_limits *limits;
    const gr_plan *plan;
    const gr_pairs *pairs;
    int part, value_bytes; /* Of the interpreter. */
    gr_block_shape shape;
    gr_grid grid;
    gr_builder builder;
    gr_pair_launch launch;
} geometry;

static int heap_words(const gr_program *program, const gr_pairs *pairs)
{
    return (int)pairs->k * (program->folds[0].dtype == GR_F64 ? 2 : 1);
}

static bool has_kernel(const gr_plan *plan, const gr_pairs *pairs)
{
    const gr_program *program = plan->program;
    bool suits = gr_program_part(program) <= 1;
    for (int j = 0; j < program->n_folds; j++)
        suits &= !gr_reducer_has(program->folds[j].reducer, GR_IS_EXACT);
    for (int i = 0; i < pairs->n_inners; i++) suits &= pairs->inners[i].length <= LONGEST_INNER;
    if (pairs->k == 0) return suits;
    return suits && gr_dtype_in(program->folds[0].dtype, GR_FLOATS) &&
           plan->n_reduced_elements < INT32_MAX && pairs->k <= MOST_HEAP_BYTES &&
           heap_words(program, pairs) * 8 <= MOST_HEAP_BYTES;
}

/* --- Blocks --- */

static int64_t most_pages(const geometry *g)
{
    const int64_t bytes = gr_min(gr_tuning.pair_stage_bytes, g->limits->shared_bytes_per_block / 8);
    return bytes / g->launch.layout.page_bytes;
}

/* A block has fewer rows, and more ranks, where a batch's last block would leave many idle. */
static gr_block_shape choose_shape(const geometry *g)
{
    const int64_t n_rows = g->pairs->n_rows;
    const int64_t n_pages = gr_ceil_div(g->plan->n_reduced_elements, GR_PAIR_PAGE);
    const int64_t most_ranks = gr_min(n_pages, most_pages(g));
    gr_block_shape shape = {INT64_C(1) << gr_tuning.log2_pair_threads, 1};
    while (shape.outputs > 1 && gr_round_up(n_rows, shape.outputs) - n_rows > n_rows / 8) {
        if (2 * shape.ranks <= most_ranks)
            shape.ranks *= 2;
        else if (shape.outputs * shape.ranks <= GR_WARP)
            break;
        shape.outputs /= 2;
    }
    return shape;
}

static int64_t count_blocks(const geometry *g)
{
    const int64_t n_rows = g->pairs->n_rows;
    return g->plan->n_kept_elements / n_rows * gr_ceil_div(n_rows, g->shape.outputs);
}

static int64_t blocks_to_fill(const geometry *g)
{
    return gr_ceil_div(g->limits->multiprocessors * gr_tuning.pair_filling_threads,
                       g->shape.outputs * g->shape.ranks);
}

/* Stages are shorter where it takes many splits to fill the device. So they are for heaps, which
 * need the room, and which sorted points may overturn with each column of a stage. */
static int32_t choose_stage_columns(const geometry *g)
{
    const int64_t n_pages = gr_ceil_div(g->plan->n_reduced_elements, GR_PAIR_PAGE);
    const int64_t to_fill = gr_ceil_div(blocks_to_fill(g), count_blocks(g));
    const int64_t longest = gr_tuning.pair_stage_pages / (g->pairs->k ? 4 : 1);
    const int64_t each = gr_min(gr_min(longest, most_pages(g) / g->shape.ranks),
                                gr_ceil_div(n_pages, g->shape.ranks * to_fill));
    return (int32_t)(gr_max(each, 1) * g->shape.ranks * GR_PAIR_PAGE);
}

/* Shared memory holds an interpreter's slots, the states, the stage and then the records. */
static void place_in_shared(geometry *g, int slot_bytes)
{
    gr_pair_launch *own = &g->launch;
    g->grid.threads = (int)(g->shape.outputs * g->shape.ranks);
    const int end =
        gr_seat_block(&g->builder.parameter.launch, g->shape, false, g->grid.threads * slot_bytes);
    own->stage_at_bytes = (int32_t)gr_round_up(end, GR_PACK_BYTES);
    own->records_at_bytes =
        own->stage_at_bytes + own->stage_columns / GR_PAIR_PAGE * own->layout.page_bytes;
    g->grid.shared_bytes = own->records_at_bytes + (int)g->shape.outputs * own->layout.record_bytes;
}

/* Takes rows from the chosen shape until the block fits, which leaves the order of folding as it
 * was. So each tier may have blocks of its own size. */
static bool fit_block(geometry *g, int slot_bytes)
{
    const int limit = g->limits->shared_bytes_per_block;
    g->shape = choose_shape(g);
    place_in_shared(g, slot_bytes);
    /* A block of several warps leaves room for others, which hide its barriers. */
    while (g->shape.outputs > 1 &&
           g->grid.shared_bytes > (g->grid.threads > GR_WARP ? limit / 3 : limit)) {
        g->shape.outputs /= 2;
        place_in_shared(g, slot_bytes);
    }
    return g->grid.shared_bytes <= limit;
}

/* --- Splits --- */

static int64_t count_stages(const geometry *g)
{
    return gr_max(gr_ceil_div(g->plan->n_reduced_elements, g->launch.stage_columns), 1);
}

/* Many short blocks leave the SMs less idle at the end. But each split starts its heaps afresh, so
 * those are split only to fill the device. */
static int64_t choose_splits(const geometry *g)
{
    const int64_t filling = blocks_to_fill(g);
    const int64_t blocks = count_blocks(g), n_stages = count_stages(g);
    const int64_t to_fill = gr_ceil_div(filling, blocks);
    const int64_t to_even_out = gr_min(gr_ceil_div(filling * gr_tuning.pair_waves, blocks),
                                       n_stages / gr_tuning.pair_split_stages);
    return gr_min(gr_max(to_fill, g->pairs->k ? 1 : to_even_out), n_stages);
}

static int64_t greatest_common_divisor(int64_t a, int64_t b)
{
    return b == 0 ? a : greatest_common_divisor(b, a % b);
}

/* Takes fewer splits if their states or tickets would not fit. */
static void deal_stages(geometry *g, int64_t splits)
{
    const gr_launch *launch = &g->builder.parameter.launch;
    const int64_t blocks = count_blocks(g);
    splits = gr_min(splits, MOST_PARTIAL_BYTES / launch->n_kept / launch->state_words / 8);
    splits = gr_max(gr_min(splits, GR_TICKETS / blocks - GR_SPARE_TICKETS), 1);
    gr_pair_launch *own = &g->launch;
    own->n_turns = gr_ceil_div(count_stages(g), splits);
    /* Hops of the golden ratio spread the first few turns evenly over them all. */
    own->hop = (int64_t)(0.618034 * (double)own->n_turns);
    while (greatest_common_divisor(own->n_turns, own->hop) != 1) own->hop++;
}

static void size_grid(geometry *g)
{
    gr_launch *launch = &g->builder.parameter.launch;
    g->launch.row_blocks = (uint32_t)gr_ceil_div(g->launch.n_rows, g->shape.outputs);
    gr_split_in(launch, gr_ceil_div(count_stages(g), g->launch.n_turns), &g->grid);
    launch->output_blocks = (uint32_t)count_blocks(g);
    g->grid.blocks = count_blocks(g) * launch->splits;
}

/* --- The launch --- */

static void fill_parameter(geometry *g)
{
    const gr_plan *plan = g->plan;
    const gr_pairs *pairs = g->pairs;
    gr_builder *b = &g->builder;
    gr_launch *launch = &b->parameter.launch;
    gr_builder_start(b, plan, plan->address, plan->kept, plan->n_kept);
    g->launch = (gr_pair_launch){
        .n_rows = pairs->n_rows,
        .columns = gr_builder_add_axes(b, plan->reduced, plan->n_reduced),
        .k = (int32_t)pairs->k,
        .largest = pairs->largest,
        .values = pairs->values.array,
        .indices = pairs->indices.array,
    };
    gr_stage_pairs(plan, pairs, &g->launch);
    launch->code = gr_builder_add_code(b, plan->program, g->value_bytes);
    if (g->part == 0 && b->used <= GR_LONG_WORDS)
        gr_builder_add_bundles(b, plan->program, g->value_bytes);
    if (pairs->k) {
        g->launch.step_bytes[pairs->values.array] = pairs->values.step_bytes;
        g->launch.step_bytes[pairs->indices.array] = pairs->indices.step_bytes;
        launch->n_folds = 0;
        launch->state_words = heap_words(plan->program, pairs);
    }
}

static int slot_bytes_of(const geometry *g)
{
    const gr_program *program = g->plan->program;
    return g->part == 0 ? gr_slots_when_fused(program, g->value_bytes) * GR_LEAN_TILE_BYTES
                        : program->n_slots * GR_TILE_BYTES;
}

/* Settles the order of folding, and returns whether the interpreter can run the job. */
static bool lay_out(geometry *g)
{
    g->part = gr_lean_kind(g->plan->program) == GR_LEAN_F32 ? 0 : 1;
    g->value_bytes = 4 << g->part;
    fill_parameter(g);
    g->shape = choose_shape(g);
    g->launch.stage_columns = choose_stage_columns(g);
    const int64_t splits = choose_splits(g);
    if (!fit_block(g, slot_bytes_of(g))) return false;
    deal_stages(g, splits);
    size_grid(g);
    return g->builder.used <= GR_LONG_WORDS && g->grid.blocks <= INT32_MAX;
}

/* The rows that a thread can take while its block keeps a warp, and the device has enough to do. */
static int most_rows(const geometry *g)
{
    const int64_t by_block = gr_min(g->shape.outputs, g->grid.threads / GR_WARP);
    return (int)gr_min(by_block, 2 * g->grid.blocks / blocks_to_fill(g));
}

int gr_gpu_pairs(const gr_queue *queue, const gr_plan *plan, gr_pairs *pairs, gr_error *err)
{
    static gr_kernel built[] = {GR_INTERPRETER("pairs", 0), GR_INTERPRETER("pairs", 1)};
    geometry g;
    g.limits = gr_gpu_limits_of(queue->device);
    g.plan = plan;
    g.pairs = pairs;
    pairs->is_taken = has_kernel(plan, pairs) && lay_out(&g);
    if (!pairs->is_taken) return 0;

    gr_pair_kernel generated;
    const int tile = GR_TILE_BYTES / g.value_bytes;
    fit_block(&g, 0);
    size_grid(&g);
    if (gr_acquire_pairs(queue, plan, &g.launch, most_rows(&g), tile, &generated, err) < 0)
        return -1;
    if (generated.kernel) {
        g.grid.threads /= generated.rows;
    } else {
        fit_block(&g, slot_bytes_of(&g));
        size_grid(&g);
    }
    gr_kernel *kernel = generated.kernel ? generated.kernel : &built[g.part];
    gr_pair_parameter p = {g.launch, g.builder.parameter};
    const int status = gr_launch_in_splits(queue, kernel, g.grid, &p.base.launch, &p, err);
    gr_compiled_release(generated.kernel);
    return status;
}
