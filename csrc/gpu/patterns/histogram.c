/* The geometry and the kernels of histograms and searches. Atomics fold in no fixed order, so each
 * kernel has the geometry that suits it. */
#include "gpu/abi/histogram.h"
#include "gpu/abi/access.h"
#include "gpu/compiled/compiled.h"
#include "gpu/compiled/generate.h"
#include "gpu/patterns/keyed.h"
#include "gpu/tuning.h"

enum {
    SECTOR_OUTPUTS = 8, /* Down columns, fewer would read only part of each sector. */
    /* An entry is cleared and flushed, so it should have this many elements. */
    ELEMENTS_PER_ENTRY = 4,
    /* And a row of cells is not worth entries with fewer elements than this share of it. */
    CELLS_PER_ELEMENT = 4,
    MOST_COPIES = 256, /* One thread adds up those of a cell. */
};
#define MOST_SPLIT_ELEMENTS (INT64_C(1) << 31) /* An entry counts in 32 bits. */

typedef struct {
    gr_counting counting; /* With the start of `builder`, this is the kernel's parameter. */
    gr_builder builder;
    gr_variant variant;
    gr_grid grid;
} histogram_job;

static gr_variant variant_of_width(int bytes, int sm_threads)
{
    return (gr_variant){.element_bytes = bytes,
                        .pack_elements = GR_PACK_BYTES / bytes,
                        .tile_packs = GR_TILE_PACKS(bytes),
                        .sm_threads = sm_threads};
}

static int tile_length(const gr_variant *variant)
{
    return variant->pack_elements * variant->tile_packs;
}

/* --- Sorted vectors in shared memory --- */

/* Returns the bytes that it takes, which are at most `room`. */
static int stage_tree(const gr_sorted *sorted, int dtype, int64_t room, gr_staged *staged)
{
    const int key_bytes = gr_itemsize(dtype) == 8 ? 8 : 4;
    staged->levels = gr_ceil_log2(sorted->count + 1);
    staged->shared_levels = (int)gr_min(staged->levels, gr_floor_log2(room / key_bytes));
    return staged->shared_levels ? key_bytes << staged->shared_levels : 0;
}

/* Places the rulers from `at_bytes`, in about `room`, and returns where they end. */
static int stage_rulers(const gr_program *program, int at_bytes, int room, gr_counting *c)
{
    const int share = room / c->histogram.n_rulers;
    for (int j = 0; j < c->histogram.n_rulers; j++) {
        const gr_ruler *ruler = &c->histogram.rulers[j];
        const int dtype = program->folds[j].dtype;
        int64_t bytes = ruler->edges.count * gr_itemsize(dtype);
        c->staged[j] = (gr_staged){at_bytes, 1, bytes <= share};
        if (ruler->kind == GR_BY_SEARCH)
            bytes = stage_tree(&ruler->edges, dtype, share, &c->staged[j]);
        if (c->staged[j].shared_levels) at_bytes += (int)gr_round_up(bytes, GR_PACK_BYTES);
    }
    return at_bytes;
}

/* --- A block and its table --- */

static int entry_bytes(const gr_histogram *h)
{
    return h->cell_kind == GR_COUNTS ? 4 : 8 * gr_cell_words(h->cell_kind);
}

/* A block's shared memory, if as many fit on an SM as its registers allow. */
static int block_bytes(const gr_gpu_limits *limits, const gr_variant *variant, int threads)
{
    const int share = limits->shared_bytes_per_sm / (variant->sm_threads / threads);
    return (int)gr_min(share - limits->reserved_shared_bytes, limits->shared_bytes_per_block);
}

/* Both are powers of two. */
static gr_block_shape usual_shape(const gr_gpu_limits *limits, const gr_plan *plan, int64_t tiles,
                                  int threads)
{
    const int64_t most_outputs = INT64_C(1) << gr_ceil_log2(plan->n_kept_elements);
    int64_t ranks = gr_useful_ranks(limits, tiles, plan->n_kept_elements);
    if (gr_plan_reduces_inner(plan))
        ranks = gr_max(ranks, gr_min(tiles, SECTOR_OUTPUTS));
    else
        ranks = gr_min(ranks, threads / GR_WARP);
    const int64_t outputs =
        gr_min(threads / gr_power_of_two_within(gr_min(ranks, threads)), most_outputs);
    return (gr_block_shape){outputs, threads / outputs};
}

/* Sets the threads, and places the slots of an interpreter and then the rulers. */
static void start_block(const gr_gpu_limits *limits, const gr_plan *plan, int threads,
                        histogram_job *job)
{
    const int taken = threads * job->variant.slot_bytes;
    const int room = (int)gr_max(block_bytes(limits, &job->variant, threads) - taken, 0);
    job->grid.threads = threads;
    job->counting.table.at_bytes = stage_rulers(
        plan->program, taken, (int)gr_min(room / 2, gr_tuning.staged_bytes), &job->counting);
}

/* Looks for the smallest block that has room for an entry for each cell. */
static bool fit_cells(const gr_gpu_limits *limits, const gr_plan *plan, int64_t tiles,
                      int least_threads, histogram_job *job, gr_block_shape *shape)
{
    const gr_histogram *h = &job->counting.histogram;
    const int64_t row_bytes = (h->n_cells + INT64_C(1)) * entry_bytes(h);
    if (!gr_tuning.whole_tables || plan->n_reduced_elements * CELLS_PER_ELEMENT < h->n_cells)
        return false;
    for (int threads = least_threads; threads <= job->variant.sm_threads; threads *= 2) {
        start_block(limits, plan, threads, job);
        const int room = block_bytes(limits, &job->variant, threads) - job->counting.table.at_bytes;
        const int64_t least_columns = threads < job->variant.sm_threads ? GR_WARP : SECTOR_OUTPUTS;
        const int64_t least = gr_plan_reduces_inner(plan) ? 1 : least_columns;
        *shape = usual_shape(limits, plan, tiles, threads);
        while (shape->outputs > least && shape->outputs * row_bytes > room)
            *shape = (gr_block_shape){shape->outputs / 2, shape->ranks * 2};
        if (shape->outputs * row_bytes <= room) return true;
    }
    return false;
}

static void split_outputs(const gr_gpu_limits *limits, const gr_plan *plan, histogram_job *job)
{
    gr_launch *launch = &job->builder.parameter.launch;
    const int64_t blocks = gr_ceil_div(plan->n_kept_elements, launch->block_outputs);
    const int64_t resident = gr_resident_blocks(limits, job->grid, job->variant.sm_threads);
    int64_t splits = resident * (blocks > 1 ? gr_tuning.histogram_waves : 1) / blocks;
    if (!job->counting.table.is_cache)
        splits = gr_min(splits, plan->n_reduced_elements / job->counting.histogram.n_cells);
    splits = gr_max(gr_min(splits, launch->walk.n_tiles),
                    gr_ceil_div(plan->n_reduced_elements, MOST_SPLIT_ELEMENTS));
    gr_split_in(launch, splits, &job->grid);
}

/* With enough copies, no two lanes of a warp meet in a bank. Sums take more, since an update of 8
 * bytes is tried again whenever another warp's comes between. */
static void lay_out_cells(const gr_gpu_limits *limits, const gr_plan *plan, gr_block_shape shape,
                          histogram_job *job)
{
    const gr_histogram *h = &job->counting.histogram;
    gr_block_table *t = &job->counting.table;
    const gr_launch *launch = &job->builder.parameter.launch;
    const int64_t entries = shape.outputs * (h->n_cells + 1);
    const int64_t room =
        gr_min(block_bytes(limits, &job->variant, job->grid.threads) - t->at_bytes,
               gr_tuning.copied_table_bytes * job->grid.threads / GR_BLOCK_THREADS);
    job->grid.shared_bytes = t->at_bytes + (int)entries * entry_bytes(h);
    split_outputs(limits, plan, job);
    const int64_t lanes = launch->ranks_are_inner ? shape.ranks : GR_WARP / shape.outputs;
    const int64_t most =
        h->cell_kind == GR_COUNTS ? gr_min(lanes, GR_WARP) : gr_min(shape.ranks, MOST_COPIES);
    const int64_t repaid =
        plan->n_reduced_elements / launch->splits / ELEMENTS_PER_ENTRY / h->n_cells;
    t->n_copies = (uint32_t)gr_power_of_two_within(
        gr_min(gr_min(most, repaid), room / entries / entry_bytes(h)));
    t->copy_pitch = launch->ranks_are_inner ? 1 : (uint32_t)shape.outputs;
    t->cell_pitch = t->copy_pitch * t->n_copies;
    t->output_pitch = launch->ranks_are_inner ? t->n_copies * (h->n_cells + 1) : 1;
    t->n_entries = (uint32_t)entries * t->n_copies;
    t->window = INT32_MAX;
    job->grid.shared_bytes = t->at_bytes + (int)t->n_entries * entry_bytes(h);
}

static void lay_out_cache(const gr_gpu_limits *limits, const gr_plan *plan, gr_block_shape shape,
                          histogram_job *job)
{
    gr_block_table *t = &job->counting.table;
    const int bytes = entry_bytes(&job->counting.histogram);
    const int64_t room =
        gr_min(block_bytes(limits, &job->variant, job->grid.threads) - t->at_bytes,
               gr_tuning.cached_table_bytes * job->grid.threads / GR_BLOCK_THREADS);
    const int64_t entries = gr_min(room / (bytes + 4), shape.outputs * plan->n_reduced_elements);
    const int log2_entries = gr_floor_log2(gr_max(entries, 2));
    t->n_entries = 1U << log2_entries;
    t->hash_shift = 32 - log2_entries;
    t->n_copies = t->output_pitch = 1;
    t->cell_pitch = (uint32_t)shape.outputs;
    t->log2_outputs = gr_floor_log2(shape.outputs);
    t->tags_at_bytes = t->at_bytes + (int)t->n_entries * bytes;
    t->window = (int32_t)gr_tuning.cache_tiles;
    job->grid.shared_bytes = t->tags_at_bytes + (int)t->n_entries * 4;
    split_outputs(limits, plan, job);
}

static int lay_out(const gr_gpu_limits *limits, const gr_plan *plan, gr_variant variant,
                   histogram_job *job, gr_error *err)
{
    gr_builder *b = &job->builder;
    gr_launch *launch = &b->parameter.launch;
    gr_block_table *t = &job->counting.table;
    job->variant = variant;
    gr_builder_start(b, plan, plan->address, plan->kept, plan->n_kept);
    const int64_t tiles = gr_builder_add_walk(b, plan, &variant, plan->reduced, plan->n_reduced);
    launch->code = gr_builder_add_code(b, plan->program, variant.element_bytes);
    const bool along_rows = gr_plan_reduces_inner(plan);
    const int64_t side_by_side = along_rows ? 1 : gr_min(plan->n_kept_elements, GR_WARP);
    const bool is_long = plan->n_reduced_elements * side_by_side >= gr_tuning.long_histogram;
    const int64_t log2_threads =
        is_long ? gr_floor_log2(variant.sm_threads) : gr_tuning.log2_histogram_threads;
    const int thread_bytes =
        variant.slot_bytes + 4; /* A warp's spare words hold the least cache. */
    if (gr_fit_warps(limits, log2_threads, thread_bytes, &job->grid, err) < 0) return -1;
    const int threads = (int)gr_min(job->grid.threads, variant.sm_threads);

    gr_block_shape shape;
    *t = (gr_block_table){0};
    t->is_cache = !fit_cells(limits, plan, tiles, threads, job, &shape);
    if (t->is_cache) {
        start_block(limits, plan, threads, job);
        shape = usual_shape(limits, plan, tiles, threads);
        while (shape.outputs * job->counting.histogram.n_cells >= UINT32_MAX) /* Keys must fit. */
            shape = (gr_block_shape){shape.outputs / 2, shape.ranks * 2};
    }
    gr_seat_block(launch, shape, along_rows, 0);
    gr_share_walk(launch, tiles, shape.ranks, along_rows);
    (t->is_cache ? lay_out_cache : lay_out_cells)(limits, plan, shape, job);

    t->log2_columns = along_rows ? 0 : gr_floor_log2(gr_min(shape.outputs, GR_WARP));
    const bool lanes_meet = along_rows ? shape.ranks >= GR_WARP && t->n_copies < GR_WARP
                                       : shape.outputs * t->n_copies < GR_WARP;
    t->hot_votes = lanes_meet ? (int32_t)gr_tuning.hot_votes : GR_WARP + 1;
    if (job->grid.blocks > INT32_MAX)
        return gr_fail(err, GR_VALUE_ERROR, "too many outputs for a GPU");
    return gr_builder_check(b, err);
}

/* --- Kernels --- */

typedef struct {
    uint16_t sm_threads;
    uint8_t width, walks, cell_kind, is_cache, n_rulers, kinds[GR_MAX_RULERS];
} form;

static void write_kernel(FILE *out, const gr_compilable *wanted)
{
    const form *f = wanted->form;
    fputs("#include \"map/generated.cuh\"\n#include \"patterns/histogram/count.cuh\"\n", out);
    gr_write_program(out, "Program", wanted->program);
    fprintf(out, "using Known = gr::KnownCounting<%d, %d", f->cell_kind, f->is_cache);
    for (int j = 0; j < f->n_rulers; j++) fprintf(out, ", %d", f->kinds[j]);
    fprintf(out,
            ">;\n"
            "extern \"C\" __global__ void __launch_bounds__(%d, 1)\n"
            "generated(const __grid_constant__ gr::KeyedParameter<gr_counting, gr_parameter> p)\n"
            "{\n"
            "    const gr::Params params(p.common);\n"
            "    gr::Histogram<gr::Generated<Program, %d>, Known, %d>(p.own, params).run();\n"
            "}\n",
            f->sm_threads, f->width, f->walks);
}

/* Its tile is as long as the fields, the operands' registers and the length of the code allow. */
static gr_variant generated_variant(const gr_program *program)
{
    const int words = gr_row_words(program);
    const int64_t length = gr_code_length(program);
    int width = words <= 2 && length <= 128 ? 4 : words <= 8 && length <= 256 ? 8 : 16;
    for (int j = 0; j < program->n_folds; j++)
        width = (int)gr_max(width, gr_itemsize(program->folds[j].dtype));
    const bool is_light = words * GR_TILE_BYTES / width <= gr_tuning.histogram_input_words;
    return variant_of_width(width,
                            is_light ? GR_HISTOGRAM_SM_THREADS : GR_PROGRAM_HISTOGRAM_SM_THREADS);
}

/* Sets `*kernel` if it is ready. The job is then laid out for it. */
static int acquire_generated(const gr_queue *queue, const gr_plan *plan, histogram_job *job,
                             gr_kernel **kernel, gr_error *err)
{
    const gr_variant variant = generated_variant(plan->program);
    if (lay_out(gr_gpu_limits_of(queue->device), plan, variant, job, err) < 0) return -1;
    const gr_histogram *h = &job->counting.histogram;
    const gr_walk *walk = &job->builder.parameter.launch.walk;
    form f = {
        .sm_threads = (uint16_t)variant.sm_threads,
        .width = (uint8_t)variant.element_bytes,
        .walks = (walk->rows.count ? GR_MANY_ROWS : 0) | (walk->period.value ? GR_JOINED_ROWS : 0),
        .cell_kind = (uint8_t)h->cell_kind,
        .is_cache = (uint8_t)job->counting.table.is_cache,
        .n_rulers = (uint8_t)h->n_rulers,
    };
    for (int j = 0; j < h->n_rulers; j++) f.kinds[j] = (uint8_t)h->rulers[j].kind;
    const gr_compilable wanted = {
        .program = plan->program,
        .form = &f,
        .form_bytes = sizeof f,
        .write = write_kernel,
        .n_elements = plan->n_kept_elements * plan->n_reduced_elements,
    };
    return gr_compiled_acquire(queue, &wanted, kernel, err);
}

#define KERNEL(kernel_name)                                                                        \
    {                                                                                              \
        .module = "histogram", .name = (kernel_name)                                               \
    }

/* Whether the program only loads an array, and hands it on after this many casts. */
static bool only_loads(const gr_program *p, int n_casts)
{
    return p->n_instructions == 2 + n_casts && p->n_operands == 1 && !p->operands[0].is_counter &&
           p->code[0].opcode == GR_LOAD && (n_casts == 0 || p->code[1].opcode == GR_CAST);
}

/* The size of the elements, if a kernel with no map can count them, and else 0. */
static int unmapped_bytes(const gr_plan *plan, const gr_histogram *h)
{
    const gr_program *p = plan->program;
    if (!gr_walks_as_named(plan) || gr_joins_rows(plan, plan->reduced, plan->n_reduced)) return 0;
    const bool are_byte_labels = p->operands[0].dtype == GR_U8 && h->rulers[0].kind == GR_BY_LABEL;
    return only_loads(p, are_byte_labels) ? gr_itemsize(p->operands[0].dtype) : 0;
}

static int interpret(const gr_queue *queue, const gr_plan *plan, histogram_job *job, gr_error *err)
{
    static gr_kernel kernels[] = {GR_INTERPRETER("histogram", 0), GR_INTERPRETER("histogram", 1)};
    const int part = gr_program_part(plan->program) > 1;
    gr_variant variant = variant_of_width(8 << part, GR_PROGRAM_HISTOGRAM_SM_THREADS);
    variant.slot_bytes = plan->program->n_slots * GR_TILE_BYTES;
    if (lay_out(gr_gpu_limits_of(queue->device), plan, variant, job, err) < 0) return -1;
    return gr_kernel_launch(queue, &kernels[part], job->grid, job, err);
}

int gr_gpu_histogram(const gr_queue *queue, const gr_plan *plan, const gr_histogram *histogram,
                     gr_error *err)
{
    static gr_kernel unmapped[] = {KERNEL("histogram_1"), KERNEL("histogram_4"),
                                   KERNEL("histogram_8")};
    histogram_job job;
    job.counting.histogram = *histogram;
    const int bytes = unmapped_bytes(plan, histogram);
    if (bytes > 0) {
        const gr_variant variant = variant_of_width(bytes, GR_HISTOGRAM_SM_THREADS);
        if (lay_out(gr_gpu_limits_of(queue->device), plan, variant, &job, err) < 0) return -1;
        if (bytes > 1 || !job.counting.table.is_cache)
            return gr_kernel_launch(queue, &unmapped[bytes / 4], job.grid, &job, err);
    }
    gr_kernel *generated = NULL;
    if (acquire_generated(queue, plan, &job, &generated, err) < 0) return -1;
    if (!generated) return interpret(queue, plan, &job, err);
    const int status = gr_kernel_launch(queue, generated, job.grid, &job, err);
    gr_compiled_release(generated);
    return status;
}

int gr_gpu_bisect(const gr_queue *queue, const gr_plan *plan, const gr_bisection *search,
                  gr_error *err)
{
    static gr_kernel kernels[] = {KERNEL("bisect_4"), KERNEL("bisect_8")};
    if (!only_loads(plan->program, 0))
        return gr_fail(err, GR_VALUE_ERROR, "a GPU searches only for stored values");
    static_assert(GR_MEDIUM_WORDS > (GR_MAX_DIMS + 2) * (GR_DIVISOR_WORDS + 3), "the axes fit");
    struct {
        gr_bisecting own;
        gr_builder builder;
    } job;
    gr_builder *b = &job.builder;
    gr_launch *launch = &b->parameter.launch;
    const gr_variant variant = variant_of_width(8, GR_BISECT_SM_THREADS);
    gr_builder_start(b, plan, plan->address, plan->reduced, 1);
    const int64_t tiles = gr_builder_add_walk(b, plan, &variant, plan->kept, plan->n_kept);
    gr_share_walk(launch, tiles, GR_BLOCK_THREADS, true);

    /* A block stages no more nodes than it has values to search for. */
    const gr_gpu_limits *limits = gr_gpu_limits_of(queue->device);
    gr_grid grid = {.threads = GR_BLOCK_THREADS};
    grid.blocks =
        gr_min(launch->walk.n_tiles, gr_resident_blocks(limits, grid, variant.sm_threads));
    job.own = (gr_bisecting){.search = *search, .dtype = plan->program->output_dtypes[0]};
    const int64_t values =
        gr_ceil_div(launch->walk.n_tiles, grid.blocks) * grid.threads * tile_length(&variant);
    const int64_t room = gr_min(block_bytes(limits, &variant, grid.threads),
                                gr_min(gr_tuning.staged_bytes / 2, values * 4));
    grid.shared_bytes = stage_tree(&search->sorted, job.own.dtype, room, &job.own.staged);
    return gr_kernel_launch(queue, &kernels[gr_itemsize(job.own.dtype) / 8], grid, &job, err);
}
