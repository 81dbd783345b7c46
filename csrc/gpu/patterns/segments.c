/* The segments pattern, over offsets or over the marks of runs. */
#include "gpu/patterns/keyed.h"
#include "gpu/patterns/stage.h"
#include "gpu/tuning.h"

enum { JOIN_SHARED_BYTES = 40 << 10, JOIN_RANKS = 64, MAX_RANGE_TILES = 1 << 24, LINE_BYTES = 128 };

typedef struct {
    gr_segment_walk walk; /* With the start of `builder`, this is the kernel's parameter. */
    gr_builder builder;
    gr_keyed_variant variant;
    gr_grid grid;
    int64_t resident_blocks;
} segments_job;

/* A named variant's kernels. */
enum { SCAN, JOIN, BATCHES };

#define KERNEL(...) GR_KEYED_KERNEL("segments", __VA_ARGS__)
#define ROW(dtype, reducer, counted)                                                               \
    {GR_##dtype,                                                                                   \
     GR_R_##reducer,                                                                               \
     counted,                                                                                      \
     {[SCAN] = KERNEL("segments", dtype, reducer, counted),                                        \
      [JOIN] = KERNEL("join", dtype, reducer, counted),                                            \
      [BATCHES] = KERNEL("batches", dtype, reducer, counted)}},
static gr_keyed_named named[] = {GR_NAMED_SEGMENTS(ROW)};
static gr_kernel interpreters[] = {GR_INTERPRETER("segments", 0), GR_INTERPRETER("segments", 1),
                                   GR_INTERPRETER("segments", 2)};
static const gr_keyed_kernels kernels = {named, sizeof named / sizeof *named, interpreters, 0};

/* Sets what each warp has to itself in shared memory, and returns the sets of states that each
 * thread has besides. */
static int lay_out_warp(const gr_program *program, segments_job *job)
{
    gr_segment_walk *walk = &job->walk;
    gr_stage *stage = &job->builder.parameter.launch.stage;
    if (job->variant.is_named) {
        const int running_words = (gr_tile_rows(&job->variant) + 1) * GR_PLANE_PITCH;
        walk->warp_bytes = GR_BOUNDARIES_BYTES + running_words * program->state_words * 8;
        return 0;
    }
    const int n_planes = gr_assign_planes(program, stage->planes);
    stage->mask_plane_bytes = program->has_mask ? GR_MASK_PLANE_BYTES : 0;
    walk->planes_at_bytes = GR_BOUNDARIES_BYTES + n_planes * stage->mask_plane_bytes;
    walk->warp_bytes = walk->planes_at_bytes + n_planes * GR_PLANE_BYTES;
    return 2;
}

/* Shared memory is the interpreter's slots, the threads' states, and then the warps' own parts. */
static int lay_out(const gr_gpu_limits *limits, const gr_plan *plan, segments_job *job,
                   gr_error *err)
{
    gr_segment_walk *walk = &job->walk;
    gr_launch *launch = &job->builder.parameter.launch;
    job->variant = gr_choose_keyed_variant(plan, &kernels);
    if (gr_builder_start_keyed(&job->builder, plan, &job->variant, err) < 0) return -1;
    *walk = (gr_segment_walk){.strips = gr_choose_strips(plan, &job->variant, GR_WARP)};
    walk->tile_steps = GR_WARP * gr_tile_rows(&job->variant) >> walk->strips.log2_columns;

    const int sets = lay_out_warp(plan->program, job);
    const int thread_bytes = job->variant.slot_bytes + sets * launch->state_words * 8 +
                             (int)gr_ceil_div(walk->warp_bytes, GR_WARP);
    if (gr_fit_warps(limits, gr_tuning.log2_segment_threads, thread_bytes, &job->grid, err) < 0)
        return -1;
    const int threads = job->grid.threads;
    walk->warps_at_bytes = gr_seat_block(launch, (gr_block_shape){1, (int64_t)sets * threads},
                                         false, threads * job->variant.slot_bytes);
    const int sm_threads = job->variant.is_named ? GR_SCAN_SM_THREADS(launch->n_folds > 1)
                                                 : GR_TEAMS_SM_THREADS(job->variant.value_bytes);
    job->resident_blocks = gr_resident_blocks(limits, job->grid, sm_threads);
    return 0;
}

static int launch_join(const gr_queue *queue, segments_job *job, gr_error *err)
{
    static gr_kernel any = {.module = "keyed_finish", .name = "join_segments"};
    gr_launch *launch = &job->builder.parameter.launch;
    const int64_t columns = INT64_C(1) << job->walk.strips.log2_columns;
    const int64_t most = gr_min(GR_BLOCK_THREADS, JOIN_SHARED_BYTES / 8 / launch->state_words);
    const int64_t fitting = gr_max(most / columns, 1);
    const int64_t ranks = gr_min(gr_min(fitting, JOIN_RANKS), job->walk.n_ranges - 1);
    const gr_block_shape shape = {columns, ranks};
    const gr_grid grid = {
        .blocks = gr_ceil_div(job->walk.n_ranges - 1, ranks) * job->walk.strips.count,
        .threads = (int)(columns * ranks),
        .shared_bytes = gr_seat_block(launch, shape, false, JOIN_RANKS * sizeof(int)),
    };
    launch->merges_by_warps = job->variant.is_named && gr_can_merge_by_warps(shape, grid.threads);
    gr_kernel *kernel = job->variant.is_named ? &job->variant.kernel[JOIN] : &any;
    return gr_kernel_launch(queue, kernel, grid, job, err);
}

static int64_t wanted_ranges(const segments_job *job, int64_t waves)
{
    const int64_t warps = job->resident_blocks * (job->grid.threads / GR_WARP);
    return gr_max(warps * waves / job->walk.strips.count, 1);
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

int gr_gpu_reduce_runs(const gr_queue *queue, const gr_plan *plan, const gr_runs *runs,
                       gr_error *err)
{
    segments_job job;
    if (lay_out(gr_gpu_limits_of(queue->device), plan, &job, err) < 0) return -1;
    job.walk.marks = (const uint16_t *)runs->marks;
    job.walk.before = runs->before;
    job.walk.n_entries = runs->n_chunks;
    job.walk.n_tiles = runs->n_rows / job.walk.tile_steps + 1;
    const int64_t chunk_tiles = runs->chunk_rows / job.walk.tile_steps;
    const int64_t chunks =
        gr_min(gr_ceil_div(runs->n_chunks, wanted_ranges(&job, gr_tuning.run_waves)),
               MAX_RANGE_TILES / chunk_tiles);
    job.walk.range_entries = (int32_t)chunks;
    job.walk.range_tiles = (int32_t)(chunks * chunk_tiles);
    return launch_walk(queue, &job, err);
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
    return plan->n_kept_elements == 1 && offsets->count > 1 && !program->folds[0].skips_nan &&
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

int gr_gpu_reduce_segments(const gr_queue *queue, const gr_plan *plan, const gr_offsets *offsets,
                           gr_findings *findings, gr_error *err)
{
    segments_job job;
    gr_segment_walk *walk = &job.walk;
    if (lay_out(gr_gpu_limits_of(queue->device), plan, &job, err) < 0) return -1;
    gr_report report = {0};
    if (job.variant.is_named && suits_batches(plan, offsets)) {
        if (try_batches(queue, &job, plan, offsets, &report, findings, err) < 0) return -1;
        if (!report.declined) return 0;
    }
    const int64_t most_tiles =
        gr_ceil_div(plan->n_reduced_elements + offsets->count, walk->tile_steps);
    gr_survey survey = {
        .offsets = *offsets,
        .n_rows = plan->n_reduced_elements,
        /* Rounding a range up to a power of two may halve their number. */
        .most_ranges = gr_max(2 * wanted_ranges(&job, gr_tuning.segment_waves) - 1,
                              most_tiles / MAX_RANGE_TILES + 1),
        .log2_tile_steps = __builtin_ctz((unsigned)walk->tile_steps),
    };
    gr_buffer scratch = {0};
    int status = survey_offsets(queue, &survey, most_tiles, &scratch, &report, findings, err);
    if (status == 0 && findings->bad == GR_NOWHERE) {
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
        status = launch_walk(queue, &job, err);
    }
    gr_buffer_release(queue, &scratch);
    return status;
}
