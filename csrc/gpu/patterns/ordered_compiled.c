/* Shapes, prints and launches the compiled kernel for a custom op. The order of its joins follows
 * from positions alone, so nothing that is chosen here changes the bits of a result. */
#include "gpu/abi/ordered.h"
#include "gpu/compiled/compiled.h"
#include "gpu/compiled/generate.h"
#include "gpu/patterns/blocks.h"
#include "gpu/patterns/ordered.h"
#include "gpu/patterns/parameter.h"
#include "gpu/tuning.h"

enum {
    BLOCK_THREADS = 128,
    LOG2_WARP = 5,
    MOST_PIECE_LEVEL = 30,
    REGISTERS_PER_SM = 1 << 16,
};

typedef struct {
    uint32_t packed; /* A bit for each operand. */
    uint8_t op_inputs[GR_MAX_OPERANDS];
    uint8_t log2_team, lane_elements;
    uint8_t sm_blocks;
    uint8_t unused[2]; /* Padding could differ. */
    bool has_segments, has_many_axes, has_long_parameter;
} form;

/* The sizes of one element, before and after the map. */
typedef struct {
    int input_bytes, widest_input_bytes, item_words;
} sizes;

static sizes sizes_of(const gr_program *map)
{
    sizes s = {0};
    for (int k = 0; k < map->n_operands; k++) {
        const int bytes = map->operands[k].is_counter ? 0 : gr_itemsize(map->operands[k].dtype);
        s.input_bytes += bytes;
        s.widest_input_bytes = (int)gr_max(s.widest_input_bytes, bytes);
    }
    for (int k = 0; k < map->n_folds; k++)
        s.item_words += (int)gr_ceil_div(gr_itemsize(map->folds[k].dtype), 4);
    return s;
}

static int pyramid_bytes(const gr_ordered_job *job, sizes s, int lane_elements)
{
    if (!job->segments.offsets) return 0;
    return GR_PYRAMID_SEATS(lane_elements) * (s.item_words + job->plan->program->has_mask) * 4;
}

/* More elements to a lane spread the cost of the shuffles, but each has a copy of the map and the
 * op. */
static int choose_lane_elements(const gr_ordered_job *job, sizes s)
{
    const int64_t length = job->plan->n_reduced_elements;
    const int64_t code = gr_code_length(job->plan->program) + gr_code_length(job->op);
    int n = 1 << gr_tuning.log2_lane_elements;
    while (n > 2 && (n * s.input_bytes > gr_tuning.lane_bytes || n * code > gr_tuning.lane_code ||
                     pyramid_bytes(job, s, n) > gr_tuning.pyramid_bytes))
        n /= 2;
    /* Larger teams read short rows in longer runs. */
    while (n > 4 && (n >= 2 * length || (gr_plan_reduces_inner(job->plan) && n > 8 &&
                                         n * gr_tuning.row_team > length)))
        n /= 2;
    return n;
}

/* Whether the elements of each output lie in whole, aligned packs. */
static bool is_packed(const gr_plan *plan, int k, int lane_elements)
{
    const gr_operand operand = plan->program->operands[k];
    const int64_t size = gr_itemsize(operand.dtype);
    if (operand.is_counter || plan->reduced[0].stride_bytes[k] != size) return false;
    int64_t edges = plan->address[k] | plan->reduced[0].extent * size;
    for (int d = 0; d < plan->n_kept; d++) edges |= plan->kept[d].stride_bytes[k];
    for (int d = 1; d < plan->n_reduced; d++) edges |= plan->reduced[d].stride_bytes[k];
    return gr_tuning.ordered_packs && edges % gr_min(lane_elements * size, GR_PACK_BYTES) == 0;
}

static form choose_form(const gr_ordered_job *job, sizes s)
{
    const gr_plan *plan = job->plan;
    const int n = choose_lane_elements(job, s);
    /* Down columns, the teams of a warp read whole rows between them. */
    const int log2_teams = gr_plan_reduces_inner(plan) ? 0 : gr_ceil_log2(plan->kept[0].extent);
    const int log2_useful = gr_ceil_log2(gr_ceil_div(plan->n_reduced_elements, n));
    form f = {
        .log2_team = (uint8_t)gr_min(gr_max(LOG2_WARP - log2_teams, 0), log2_useful),
        .lane_elements = (uint8_t)n,
        .has_segments = job->segments.offsets != NULL,
        .has_many_axes = plan->n_reduced > 1,
    };
    memcpy(f.op_inputs, job->op_inputs, (size_t)job->op->n_operands);
    for (int k = 0; k < plan->program->n_operands; k++)
        f.packed |= (uint32_t)is_packed(plan, k, n) << k;
    const int64_t registers = gr_tuning.ordered_registers + n * s.input_bytes / 4 +
                              4 * s.item_words + 2 * plan->program->n_operands +
                              16 * f.has_segments + n * f.has_many_axes;
    f.sm_blocks = (uint8_t)gr_min(gr_max(REGISTERS_PER_SM / BLOCK_THREADS / registers, 2), 8);
    return f;
}

static void write_kernel(FILE *out, const gr_compilable *wanted)
{
    const form *f = wanted->form;
    fputs("#include \"patterns/ordered/compiled.cuh\"\n", out);
    gr_write_program(out, "Map", wanted->program);
    gr_write_custom_op(out, "Op", wanted->op, f->op_inputs);
    fprintf(out,
            "extern \"C\" __global__ void __launch_bounds__(%d, %d)\n"
            "generated(const __grid_constant__ gr::TeamsParameter<%s> p)\n"
            "{\n"
            "    gr::fold_in_order<gr::OrderedForm<Map, Op, %d, %d, %d, %d, %d, %uU>>(p);\n"
            "}\n",
            BLOCK_THREADS, f->sm_blocks,
            f->has_long_parameter ? "gr_parameter" : "gr_short_parameter", f->log2_team,
            f->lane_elements, wanted->program->has_mask, f->has_segments, f->has_many_axes,
            f->packed);
}

/* Cuts the outputs, if that is needed to fill the device, and lays out a warp's shared memory. */
static void cut_outputs(const gr_gpu_limits *limits, const gr_ordered_job *job, sizes s,
                        const form *f, gr_teams_launch *own)
{
    const gr_plan *plan = job->plan;
    const int64_t tile = f->lane_elements << f->log2_team;
    const int64_t tiles = gr_ceil_div(plan->n_reduced_elements, tile);
    const int64_t resident_teams =
        (int64_t)limits->multiprocessors * f->sm_blocks * BLOCK_THREADS >> f->log2_team;
    /* The joining launches' pieces are a small part of the half that is left. */
    const int64_t most = gr_min(resident_teams * gr_tuning.piece_waves,
                                GR_MOST_PIECE_BYTES / 2 / GR_PIECE_BYTES(s.item_words));
    const int64_t share = gr_ceil_div(tiles, gr_max(most / plan->n_kept_elements, 1));
    const int64_t least = gr_min(tiles, gr_tuning.piece_tiles);
    const int level = (int)gr_min(gr_ceil_log2(gr_max(share, least)), MOST_PIECE_LEVEL);
    own->piece_length = tile << level;
    own->n_pieces = gr_ceil_div(tiles, INT64_C(1) << level);

    const int buffer_bytes =
        f->log2_team ? f->lane_elements * GR_TURN_BYTES(s.widest_input_bytes) : 0;
    own->stacks_at_bytes = (int32_t)gr_max(buffer_bytes, pyramid_bytes(job, s, f->lane_elements));
    own->warp_bytes = (int32_t)gr_round_up(
        own->stacks_at_bytes + (level * s.item_words * 4 * GR_WARP >> f->log2_team), GR_PACK_BYTES);
}

static int fill_parameter(const gr_ordered_job *job, form *f, gr_teams_parameter *p, gr_error *err)
{
    const gr_plan *plan = job->plan;
    const int search_bits = GR_SEARCH_BITS(f->log2_team);
    gr_builder b;
    gr_builder_start(&b, plan, plan->address, plan->kept, plan->n_kept);
    p->own.reduced = gr_builder_add_axes(&b, plan->reduced, plan->n_reduced);
    b.parameter.launch.code = gr_builder_add_code(&b, plan->program, GR_PACK_BYTES);
    p->own.op = gr_builder_add_code(&b, job->op, GR_PACK_BYTES);
    p->own.results = job->results;
    p->own.prefetches = (int32_t)gr_tuning.ordered_prefetch;
    p->own.segments = job->segments;
    p->own.n_kept = gr_divisor_of(plan->n_kept_elements);
    p->own.search_shift = gr_floor_log2(job->segments.count) / search_bits * search_bits;
    p->common = b.parameter;
    f->has_long_parameter = b.used > GR_SHORT_WORDS;
    return gr_builder_check(&b, err);
}

static int launch(const gr_queue *queue, gr_kernel *kernel, const form *f, int log2_team,
                  const gr_teams_parameter *p, gr_error *err)
{
    const gr_gpu_limits *limits = gr_gpu_limits_of(queue->device);
    const int thread_bytes = (int)gr_ceil_div(p->own.warp_bytes, GR_WARP);
    gr_grid grid = {.threads =
                        gr_fit_threads(limits, gr_floor_log2(BLOCK_THREADS), thread_bytes, 0)};
    grid.shared_bytes = grid.threads / GR_WARP * p->own.warp_bytes;
    const int64_t threads = p->own.n_pieces * p->own.n_kept.value << log2_team;
    const int64_t resident = gr_resident_blocks(limits, grid, f->sm_blocks * BLOCK_THREADS);
    grid.blocks = gr_min(gr_ceil_div(threads, grid.threads), resident * gr_tuning.team_waves);
    return gr_kernel_launch(queue, kernel, grid, p, err);
}

/* Folds the pieces, and then joins up to 32 at a time until each output is one. */
static int launch_all(const gr_queue *queue, gr_kernel *kernel, const form *f, sizes s,
                      gr_teams_parameter *p, gr_error *err)
{
    gr_teams_launch *own = &p->own;
    const int64_t row_bytes = own->n_kept.value * GR_PIECE_BYTES(s.item_words);
    int64_t n_rows = 0;
    for (int64_t n = own->n_pieces; n > 1; n = gr_ceil_div(n, GR_WARP)) n_rows += n;
    gr_buffer scratch = {0};
    int status = n_rows ? gr_buffer_acquire(queue, n_rows * row_bytes, &scratch, err) : 0;
    own->to = scratch.address;
    if (status == 0) status = launch(queue, kernel, f, f->log2_team, p, err);
    while (status == 0 && own->n_pieces > 1) {
        own->from = own->to;
        own->n_from = own->n_pieces;
        own->to += own->n_from * row_bytes;
        own->log2_fan = (int32_t)gr_min(gr_ceil_log2(own->n_from), LOG2_WARP);
        own->n_pieces = gr_ceil_div(own->n_from, GR_WARP);
        status = launch(queue, kernel, f, own->log2_fan, p, err);
    }
    gr_buffer_release(queue, &scratch);
    return status;
}

int gr_run_compiled_ordered(const gr_queue *queue, const gr_ordered_job *job, gr_error *err)
{
    const gr_plan *plan = job->plan;
    const gr_gpu_limits *limits = gr_gpu_limits_of(queue->device);
    /* A second job is the interpreter's own. */
    if (job->segments.closes || plan->n_reduced_elements == 0) return 0;
    const sizes s = sizes_of(plan->program);
    form f = choose_form(job, s);
    gr_teams_parameter p;
    p.own = (gr_teams_launch){0};
    cut_outputs(limits, job, s, &f, &p.own);
    if (gr_round_up(p.own.warp_bytes, GR_WARP) > limits->shared_bytes_per_block) return 0;
    if (fill_parameter(job, &f, &p, err) < 0) return -1;

    const gr_compilable wanted = {
        .program = plan->program,
        .op = job->op,
        .form = &f,
        .form_bytes = sizeof f,
        .write = write_kernel,
        .n_elements = plan->n_kept_elements * plan->n_reduced_elements,
    };
    gr_kernel *kernel = NULL;
    if (gr_compiled_acquire(queue, &wanted, &kernel, err) < 0) return -1;
    if (!kernel) return 0;
    const int status = launch_all(queue, kernel, &f, s, &p, err);
    gr_compiled_release(kernel);
    return status < 0 ? -1 : 1;
}
