/* The segments pattern, over offsets or over the marks of runs. */
#include "gpu/abi/widths.h"
#include "gpu/patterns/keyed.h"
#include "gpu/tuning.h"

enum {
    JOIN_RANKS = 64,
    LINE_BYTES = 128,
    /* What an SM is taken to hold when the rows are cut into ranges. The true number depends on the
     * program, and the bits of a result must not. */
    SM_WARPS = 16,
    MOST_FLOAT_SLOTS = 4, /* More of these long tiles would leave an SM too few warps. */
};
static_assert(2 * GR_CHUNK_GRAIN % (GR_WARP * GR_LANE_ROWS) == 0, "a chunk has whole tiles");

/* The words of a gr_order. With the boundaries, they decide the order of folding. */
enum { LOG2_COLUMNS, TRIES_BATCHES };

typedef struct {
    const gr_gpu_limits *limits;
    const gr_runs *runs; /* Or NULL, for the next two. */
    const gr_offsets *offsets;
    gr_findings *findings;
} request;

typedef struct {
    gr_segment_walk walk; /* With the start of `builder`, this is the kernel's parameter. */
    gr_builder builder;
    gr_keyed_variant variant;
    gr_grid grid;
} segments_job;

/* A named variant's kernels. */
enum { TILES, JOIN, BATCHES };

#define KERNEL(...) GR_KEYED_KERNEL("segments", __VA_ARGS__)
#define ROW(dtype, reducer, counted)                                                               \
    {GR_##dtype,                                                                                   \
     GR_R_##reducer,                                                                               \
     counted,                                                                                      \
     {[TILES] = KERNEL("segments", dtype, reducer, counted),                                       \
      [JOIN] = KERNEL("join", dtype, reducer, counted),                                            \
      [BATCHES] = KERNEL("batches", dtype, reducer, counted)}},
static gr_keyed_named named[] = {GR_NAMED_SEGMENTS(ROW)};
static gr_kernel interpreters[] = {GR_INTERPRETER("segments", 0), GR_INTERPRETER("segments", 1),
                                   GR_INTERPRETER("segments", 2)};
static const gr_keyed_kernels kernels = {named, sizeof named / sizeof *named, interpreters, 0};

#define FLOAT_ROW(dtype, reducer, counted)                                                         \
    {GR_##dtype,                                                                                   \
     GR_R_##reducer,                                                                               \
     counted,                                                                                      \
     {{.module = "program_float_segments", .name = "float_segments_" #reducer "_" #counted}}},
static gr_keyed_named float_rows[] = {GR_FLOAT_SEGMENTS(FLOAT_ROW)};

/* Replaces the general interpreter with the one for floats, if that has the program's folds. */
static void prefer_floats(const gr_program *program, gr_keyed_variant *variant)
{
    gr_named wanted = {.dtype = program->folds[0].dtype};
    const int n_slots = gr_slots_when_fused(program, 4);
    if (!gr_tuning.lean || variant->is_named || variant->value_bytes != 4 ||
        program->dtypes & ~gr_lean_dtypes(GR_LEAN_F32) || program->has_tables ||
        n_slots > MOST_FLOAT_SLOTS || !gr_read_named_folds(program, &wanted) ||
        program->folds[program->n_folds - 1].dtype != wanted.dtype)
        return;
    gr_kernel *kernel =
        gr_find_keyed_row(program, &wanted, float_rows, sizeof float_rows / sizeof *float_rows);
    if (kernel)
        *variant = (gr_keyed_variant){.kernel = kernel,
                                      .has_fixed_folds = true,
                                      .value_bytes = 4,
                                      .slot_bytes = n_slots * GR_LEAN_TILE_BYTES};
}

static bool has_long_merge(const gr_program *program)
{
    for (int j = 0; j < program->n_folds; j++) {
        const gr_fold fold = program->folds[j];
        if (gr_reducer_has(fold.reducer, GR_MERGES_SLOWLY) &&
            gr_running_words(fold.reducer, fold.dtype) == gr_state_words(fold.reducer))
            return true;
    }
    return false;
}

/* A short map is unrolled over a whole tile, which is loaded early. Any other takes a part at a
 * time, which saves registers and time in the compiler. */
static void write_kernel(FILE *out, const gr_compilable *wanted)
{
    const gr_keyed_form *form = wanted->form;
    const int words = gr_row_words(wanted->program);
    const int64_t length = gr_code_length(wanted->program);
    const bool is_early =
        words <= (form->has_columns ? 2 : 3) && length <= 56 && !has_long_merge(wanted->program);
    const gr_keyed_source source = {
        .header = "segments/tiles.cuh",
        .pattern = "SegmentTiles",
        .own_parameter = "gr_segment_walk",
        .block_threads = GR_SEGMENT_THREADS,
        .sm_threads = GR_FIXED_SEGMENTS_SM_THREADS(is_early ? words : 0),
        .map_rows = words <= 4 && length <= 128   ? 16
                    : words <= 8 && length <= 256 ? 8
                                                  : 4,
        .loader = is_early ? "EarlyLoader" : "LateLoader",
    };
    gr_write_keyed_kernel(out, wanted, &source);
}

/* Sets what each warp has to itself in shared memory. */
static void lay_out_warp(const gr_program *program, gr_segment_walk *walk)
{
    bool may_skip = program->has_mask;
    for (int j = 0; j < program->n_folds; j++) may_skip |= program->folds[j].skips_nan;
    walk->has_mask = program->has_mask;
    walk->seen_at_bytes = GR_BOUNDARIES_BYTES + GR_OPEN_STATES * program->state_words * 8;
    int end = walk->seen_at_bytes + (may_skip ? program->n_folds * GR_WARP * 4 : 0);
    for (int i = 0, plane = 0; i < program->n_instructions; i++) {
        const gr_instruction in = program->code[i];
        if (in.opcode != GR_FOLD) continue;
        if (program->code[i - 1].opcode != GR_FOLD) {
            plane = end + (program->has_mask ? gr_lane_rows_at(GR_WARP, 1) : 0);
            end = plane + gr_lane_rows_at(GR_WARP, (unsigned)gr_itemsize(gr_held_dtype(in.dtype)));
            walk->first_in_plane |= 1U << in.a;
        }
        walk->planes_at_bytes[in.a] = plane;
    }
    walk->warp_bytes = end;
}

/* A thread has slots, states unless the folds are fixed, and its share of what the warp has. */
static int thread_bytes(const gr_program *program, const gr_segment_walk *walk,
                        const gr_keyed_variant *variant)
{
    return variant->slot_bytes + (variant->has_fixed_folds ? 0 : program->state_words * 8) +
           (int)gr_ceil_div(walk->warp_bytes, GR_WARP);
}

/* Shared memory is the slots, the threads' states, and then the warps' own parts. */
static int lay_out(const gr_gpu_limits *limits, const gr_program *program, segments_job *job,
                   gr_error *err)
{
    const bool is_fixed = job->variant.has_fixed_folds;
    job->walk.spares_doubles = gr_spares_doubles(limits);
    lay_out_warp(program, &job->walk);
    if (gr_fit_warps(limits, gr_tuning.log2_segment_threads,
                     thread_bytes(program, &job->walk, &job->variant), &job->grid, err) < 0)
        return -1;
    const int threads = job->grid.threads;
    job->walk.warps_at_bytes =
        gr_seat_block(&job->builder.parameter.launch, (gr_block_shape){1, is_fixed ? 0 : threads},
                      false, threads * job->variant.slot_bytes);
    return 0;
}

static int launch_join(const gr_queue *queue, segments_job *job, gr_error *err)
{
    static gr_kernel any = {.module = "keyed_finish", .name = "join_segments"};
    gr_launch *launch = &job->builder.parameter.launch;
    const int64_t columns = INT64_C(1) << job->walk.strips.log2_columns;
    const int64_t ranks =
        gr_min(gr_min(GR_BLOCK_THREADS / columns, JOIN_RANKS), job->walk.n_ranges - 1);
    const gr_block_shape shape = {columns, ranks};
    const gr_grid grid = {
        .blocks = gr_ceil_div(job->walk.n_ranges - 1, ranks) * job->walk.strips.count,
        .threads = (int)(columns * ranks),
        .shared_bytes = gr_seat_block(launch, shape, false, JOIN_RANKS * sizeof(int)),
    };
    gr_kernel *kernel = job->variant.is_named ? &job->variant.kernel[JOIN] : &any;
    return gr_kernel_launch(queue, kernel, grid, job, err);
}

static int64_t wanted_ranges(const request *r, const segments_job *job, int64_t waves)
{
    return gr_max(waves * r->limits->multiprocessors * SM_WARPS / job->walk.strips.count, 1);
}

/* For a walk whose tiles, tables and length of range are set. */
static int launch_walk(const gr_queue *queue, segments_job *job, gr_error *err)
{
    gr_segment_walk *walk = &job->walk;
    gr_launch *launch = &job->builder.parameter.launch;
    const int64_t block_warps = job->grid.threads / GR_WARP;
    walk->n_ranges = gr_ceil_div(walk->n_entries, walk->range_entries);
    job->grid.blocks = gr_ceil_div(walk->n_ranges * walk->strips.count, block_warps);
    if (job->grid.blocks > INT32_MAX / block_warps)
        return gr_fail(err, GR_VALUE_ERROR, "too many outputs for a GPU");
    if (walk->n_ranges == 1)
        return gr_kernel_launch(queue, job->variant.kernel, job->grid, job, err);

    gr_buffer loose_ends = {0};
    launch->splits = (uint32_t)(2 * (walk->n_ranges - 1));
    const int64_t bytes = launch->splits * launch->n_kept * launch->state_words * 8;
    if (gr_buffer_acquire(queue, bytes, &loose_ends, err) < 0) return -1;
    launch->partials = loose_ends.address;
    int status = gr_kernel_launch(queue, job->variant.kernel, job->grid, job, err);
    if (status == 0) status = launch_join(queue, job, err);
    gr_buffer_release(queue, &loose_ends);
    return status;
}

static int fold_runs(const gr_queue *queue, const request *r, segments_job *job, gr_error *err)
{
    gr_segment_walk *walk = &job->walk;
    const gr_runs *runs = r->runs;
    walk->marks = runs->marks;
    walk->before = runs->before;
    walk->n_entries = runs->n_chunks;
    walk->n_tiles = runs->n_rows / walk->tile_steps + 1;
    const int64_t chunks =
        gr_min(gr_ceil_div(runs->n_chunks, wanted_ranges(r, job, gr_tuning.run_waves)),
               GR_MOST_RANGE_ROWS / runs->chunk_rows);
    walk->range_entries = (int32_t)chunks;
    walk->range_tiles = (int32_t)(chunks * runs->chunk_rows / walk->tile_steps);
    return launch_walk(queue, job, err);
}

/* Checks the offsets and waits, after placing the report, and any tables, in `scratch`. */
static int survey_offsets(const gr_queue *queue, gr_survey *survey, int64_t most_tiles,
                          gr_buffer *scratch, gr_report *report, gr_findings *findings,
                          gr_error *err)
{
    static gr_kernel kernel = {.module = "boundaries", .name = "survey_offsets"};
    const int64_t count = survey->offsets.count;
    const int64_t before_at = gr_round_up((int64_t)sizeof(gr_report) + most_tiles * 2, LINE_BYTES);
    const int64_t low_bits_at = gr_round_up(before_at + (survey->most_ranges + 1) * 8, LINE_BYTES);
    if (gr_buffer_acquire(queue, low_bits_at + (most_tiles > 0 ? count * 2 : 0), scratch, err) < 0)
        return -1;
    survey->report = gr_device_pointer(scratch->address);
    if (most_tiles > 0) {
        survey->tile_ends = (uint16_t *)(survey->report + 1);
        survey->before = gr_device_pointer(scratch->address + before_at);
        survey->low_bits = gr_device_pointer(scratch->address + low_bits_at);
    }
    const gr_grid grid = {count / GR_SURVEY_OFFSETS / GR_BLOCK_THREADS + 1, GR_BLOCK_THREADS, 0};
    if (gr_zero(queue, scratch->address, before_at, err) < 0 ||
        gr_kernel_launch(queue, &kernel, grid, survey, err) < 0)
        return -1;
    return gr_read_report(queue, scratch->address, report, findings, err);
}

int gr_gpu_check_offsets(const gr_queue *queue, const gr_offsets *offsets, int64_t n_rows,
                         gr_findings *findings, gr_error *err)
{
    gr_survey survey = {.offsets = *offsets, .n_rows = n_rows, .log2_tile_steps = 31};
    gr_buffer scratch = {0};
    gr_report report;
    const int status = survey_offsets(queue, &survey, 0, &scratch, &report, findings, err);
    gr_buffer_release(queue, &scratch);
    return status;
}

static bool suits_batches(const gr_plan *plan, const gr_offsets *offsets)
{
    const gr_program *program = plan->program;
    const int64_t *strides = plan->reduced[0].stride_bytes;
    return gr_choose_keyed_variant(plan, &kernels).is_named &&
           program->folds[0].reducer != GR_R_moments && plan->n_kept_elements == 1 &&
           offsets->count > 1 && !program->folds[0].skips_nan &&
           plan->n_reduced_elements / (offsets->count - 1) < gr_tuning.batched_segment_rows &&
           offsets->stride_bytes == gr_itemsize(offsets->dtype) &&
           strides[0] == gr_itemsize(program->operands[0].dtype) &&
           strides[1] == gr_itemsize(program->output_dtypes[0]);
}

/* Runs the kernel for very short segments, and waits to hear whether it declined. */
static int try_batches(const gr_queue *queue, const segments_job *job, const gr_plan *plan,
                       const gr_offsets *offsets, gr_report *report, gr_findings *findings,
                       gr_error *err)
{
    gr_grid grid = {.threads = 1 << gr_tuning.log2_segment_threads};
    const int64_t resident_blocks = gr_resident_blocks(
        gr_gpu_limits_of(queue->device), grid, GR_BATCHES_SM_THREADS(plan->program->n_folds > 1));
    gr_buffer scratch = {0};
    if (gr_buffer_acquire(queue, sizeof *report, &scratch, err) < 0) return -1;
    const int64_t batches = gr_ceil_div(offsets->count - 1, GR_BATCH_SEGMENTS);
    grid.blocks = gr_min(gr_ceil_div(batches, grid.threads / GR_WARP), resident_blocks);
    struct {
        gr_batching own;
        gr_short_parameter common;
    } parameter;
    memcpy(&parameter.common, &job->builder.parameter, sizeof parameter.common);
    parameter.own = (gr_batching){
        .offsets = *offsets,
        .values = plan->address[0],
        .results = plan->address[1],
        .n_rows = (uint64_t)plan->n_reduced_elements,
        .batch_rows = (uint64_t)gr_tuning.batch_rows,
        .result_bytes = gr_itemsize(plan->program->output_dtypes[0]),
        .report = gr_device_pointer(scratch.address),
    };
    int status = gr_zero(queue, scratch.address, sizeof *report, err);
    if (status == 0)
        status = gr_kernel_launch(queue, &job->variant.kernel[BATCHES], grid, &parameter, err);
    if (status == 0) status = gr_read_report(queue, scratch.address, report, findings, err);
    gr_buffer_release(queue, &scratch);
    return status;
}

static int fold_segments(const gr_queue *queue, const request *r, segments_job *job, gr_error *err)
{
    gr_segment_walk *walk = &job->walk;
    const gr_offsets *offsets = r->offsets;
    const int64_t n_rows = job->builder.parameter.launch.length;
    const int64_t most_steps = n_rows + offsets->count;
    gr_survey survey = {
        .offsets = *offsets,
        .n_rows = n_rows,
        /* Rounding a range up to a power of two may halve their number. */
        .most_ranges = gr_max(2 * wanted_ranges(r, job, gr_tuning.segment_waves) - 1,
                              most_steps / GR_MOST_RANGE_ROWS + 1),
        .log2_tile_steps = __builtin_ctz((unsigned)walk->tile_steps),
    };
    gr_buffer scratch = {0};
    gr_report report;
    int status = survey_offsets(queue, &survey, gr_ceil_div(most_steps, walk->tile_steps), &scratch,
                                &report, r->findings, err);
    if (status == 0 && r->findings->bad == GR_NOWHERE) {
        const int64_t last_step =
            gr_step_of(report.last_offset, report.first_offset, offsets->count - 1);
        const int log2_range =
            gr_log2_range_steps(&survey, report.first_offset, report.last_offset);
        walk->low_bits = survey.low_bits;
        walk->tile_ends = survey.tile_ends;
        walk->before = survey.before;
        walk->first_row = report.first_offset;
        walk->n_tiles = last_step / walk->tile_steps + 1;
        walk->n_entries = (last_step >> log2_range) + 1;
        walk->range_entries = 1;
        walk->range_tiles = 1 << (log2_range - survey.log2_tile_steps);
        status = launch_walk(queue, job, err);
    }
    gr_buffer_release(queue, &scratch);
    return status;
}

/* --- A tuple's passes --- */

static void choose(const gr_plan *plan, const void *context, gr_order *order)
{
    const request *r = context;
    order->words[LOG2_COLUMNS] = gr_choose_strips(plan, GR_WARP, GR_LANE_ROWS).log2_columns;
    order->words[TRIES_BATCHES] = r->offsets && suits_batches(plan, r->offsets);
}

static bool can_share(const gr_plan *plan, const gr_order *order, const void *context)
{
    const request *r = context;
    gr_segment_walk walk = {0};
    lay_out_warp(plan->program, &walk);
    const gr_keyed_variant general = {.slot_bytes = plan->program->n_slots * GR_TILE_BYTES};
    return !(order && order->words[TRIES_BATCHES]) &&
           plan->program->state_words <= GR_KEYED_STATE_WORDS &&
           thread_bytes(plan->program, &walk, &general) * GR_WARP <=
               r->limits->shared_bytes_per_block / 4;
}

static int run(const gr_queue *queue, const gr_plan *plan, const gr_order *order,
               const void *context, gr_error *err)
{
    const request *r = context;
    gr_order own;
    if (!order) choose(plan, context, &own);
    const int64_t *words = order ? order->words : own.words;
    const int log2_columns = (int)words[LOG2_COLUMNS];

    segments_job job;
    job.walk = (gr_segment_walk){.strips = gr_strips_of(plan, log2_columns),
                                 .tile_steps = GR_WARP * GR_LANE_ROWS >> log2_columns};
    job.variant = gr_choose_keyed_variant(plan, &kernels);
    prefer_floats(plan->program, &job.variant);
    if (gr_builder_start_keyed(&job.builder, plan, &job.variant, err) < 0) return -1;
    if (words[TRIES_BATCHES]) {
        gr_report report = {0};
        if (try_batches(queue, &job, plan, r->offsets, &report, r->findings, err) < 0) return -1;
        if (!report.declined) return 0;
    }
    const gr_keyed_form form = {.has_columns = log2_columns > 0};
    if (gr_prefer_compiled_keyed(queue, plan, &job.builder, form, write_kernel, &job.variant, err) <
        0)
        return -1;
    int status = lay_out(r->limits, plan->program, &job, err);
    if (status == 0) status = (r->runs ? fold_runs : fold_segments)(queue, r, &job, err);
    gr_release_keyed(&job.variant);
    return status;
}

static const gr_method method = {choose, can_share, run, true};

int gr_gpu_reduce_runs(const gr_queue *queue, const gr_plan *plan, const gr_runs *runs,
                       gr_error *err)
{
    const request r = {.limits = gr_gpu_limits_of(queue->device), .runs = runs};
    return gr_run_passes(queue, plan, &method, &r, err);
}

int gr_gpu_reduce_segments(const gr_queue *queue, const gr_plan *plan, const gr_offsets *offsets,
                           gr_findings *findings, gr_error *err)
{
    const request r = {gr_gpu_limits_of(queue->device), NULL, offsets, findings};
    return gr_run_passes(queue, plan, &method, &r, err);
}
