/* The groups pattern. */
#include "gpu/abi/groups_launch.h"
#include "gpu/patterns/keyed.h"
#include "gpu/tuning.h"

enum {
    SECTOR_LOG2_COLUMNS = 3,
    /* Locked bins are replicated until there are about as many as threads, which then seldom meet.
     */
    WANTED_REPLICATED_BINS = 1 << 18,
    /* One thread merges a bin's replicas in the end, so there are no more than this, and each has
     * at least this many rows. */
    MOST_REPLICAS = 64,
    ROWS_PER_REPLICA = 1 << 14,
    /* A block clears and flushes its table, so it should have this many rows for each label. */
    ROWS_PER_LABEL = 4,
};

typedef struct {
    gr_grouping grouping; /* With the start of `builder`, this is the kernel's parameter. */
    gr_builder builder;
    gr_keyed_variant variant;
    gr_grid grid;
    int64_t resident_blocks;
    int n_passes;
} groups_job;

#define ROW(dtype, reducer, counted)                                                               \
    {GR_##dtype,                                                                                   \
     GR_R_##reducer,                                                                               \
     counted,                                                                                      \
     {GR_KEYED_KERNEL("groups", "groups", dtype, reducer, counted)}},
static gr_keyed_named named[] = {GR_NAMED_GROUPS(ROW)};
static gr_kernel interpreters[] = {GR_INTERPRETER("groups", 0), GR_INTERPRETER("groups", 1)};
static const gr_keyed_kernels kernels = {named, sizeof named / sizeof *named, interpreters, 1};
static const gr_keyed_kernels locking_kernels = {named, 0, &interpreters[1], 2};
static_assert(GR_LOCKING_WIDTH == 4 << 2, "the part of the interpreter that has locks");

static void place_folds(const gr_program *program, groups_job *job)
{
    gr_grouping *g = &job->grouping;
    job->n_passes = 1;
    for (int j = 0; j < program->n_folds; j++) {
        const gr_fold fold = program->folds[j];
        const gr_bin_form form = gr_bin_form_of(fold.reducer, fold.dtype);
        if (form.n_terms > 0) {
            g->places[j] = (uint16_t)g->n_words;
            g->n_words += form.n_terms + gr_long_terms(form);
        } else {
            g->places[j] = (uint16_t)g->n_locked_words;
            g->n_locked_words += gr_locked_words(fold.reducer);
        }
        if (form.n_first_pass < form.n_terms) job->n_passes = 2;
    }
}

/* Gives a block as many copies of the table as fit, narrowing the strips if not even one does. */
static void choose_spread(const gr_plan *plan, int64_t free_bytes, groups_job *job)
{
    gr_grouping *g = &job->grouping;
    const int64_t column_bytes = (int64_t)g->n_labels * (g->n_words + g->n_locked_words) * 8;
    int log2 = g->strips.log2_columns;
    while (log2 > SECTOR_LOG2_COLUMNS && column_bytes << log2 > gr_tuning.bin_bytes) log2--;
    if (column_bytes << log2 > gr_min(gr_tuning.lone_bin_bytes, free_bytes) ||
        plan->n_reduced_elements < (int64_t)g->n_labels * ROWS_PER_LABEL)
        return;
    g->strips.log2_columns = log2;
    g->strips.count = gr_ceil_div(plan->n_kept_elements, 1 << log2);
    g->spread = 1 << log2;
    while (g->spread < job->grid.threads &&
           column_bytes * g->spread * 2 <= gr_min(gr_tuning.bin_bytes, free_bytes))
        g->spread *= 2;
    g->n_slots = g->n_labels * (uint32_t)g->spread;
    job->grid.shared_bytes += (int)(column_bytes * g->spread);
}

/* For a block with no table of its own: it caches as many locked bins as fit. */
static void choose_slots(int64_t free_bytes, groups_job *job)
{
    gr_grouping *g = &job->grouping;
    const int64_t slot_bytes = (int64_t)g->n_locked_words * 8;
    const int64_t bytes = gr_min(gr_min(gr_tuning.bin_bytes, gr_tuning.lone_bin_bytes), free_bytes);
    const int64_t n_keys = (int64_t)g->n_labels << g->strips.log2_columns;
    const int64_t fitting = bytes / slot_bytes;
    if (fitting == 0) return;
    /* An odd number, so that labels a power of two apart do not all want the same few slots. */
    g->n_slots = (uint32_t)gr_min(fitting - 1, n_keys) | 1;
    job->grid.shared_bytes += (int)(slot_bytes * g->n_slots);
}

static int choose_geometry(const gr_gpu_limits *limits, const gr_plan *plan, groups_job *job,
                           gr_error *err)
{
    gr_grouping *g = &job->grouping;
    place_folds(plan->program, job);
    job->variant =
        gr_choose_keyed_variant(plan, g->n_locked_words > 0 ? &locking_kernels : &kernels);
    if (gr_builder_start_keyed(&job->builder, plan, &job->variant, err) < 0 ||
        gr_fit_warps(limits, gr_tuning.log2_group_threads, job->variant.slot_bytes, &job->grid,
                     err) < 0)
        return -1;
    g->bins_at_bytes = job->grid.shared_bytes;
    g->strips = gr_choose_strips(plan, &job->variant, job->grid.threads);
    const int64_t free_bytes = limits->shared_bytes_per_block - g->bins_at_bytes;
    choose_spread(plan, free_bytes, job);
    if (g->spread == 0 && g->n_locked_words > 0) choose_slots(free_bytes, job);
    if (g->strips.count > INT32_MAX)
        return gr_fail(err, GR_VALUE_ERROR, "too many outputs for a GPU");
    const int sm_threads =
        job->variant.is_named ? GR_NAMED_GROUPS_SM_THREADS : GR_PROGRAM_GROUPS_SM_THREADS;
    job->resident_blocks = gr_resident_blocks(limits, job->grid, sm_threads);
    return 0;
}

static int launch_rows(const gr_queue *queue, groups_job *job, int64_t first, int64_t count,
                       gr_error *err)
{
    gr_grouping *g = &job->grouping;
    const int64_t tile =
        (int64_t)(job->grid.threads >> g->strips.log2_columns) * gr_tile_rows(&job->variant);
    int64_t splits = job->resident_blocks * gr_tuning.group_waves / g->strips.count;
    if (g->spread)
        splits = gr_min(splits, count / gr_max((int64_t)g->n_labels * ROWS_PER_LABEL, 1));
    g->first_row = first;
    g->end_row = first + count;
    g->block_rows = gr_round_up(gr_ceil_div(count, gr_max(splits, 1)), tile);
    job->grid.blocks = gr_ceil_div(count, g->block_rows) * g->strips.count;
    return gr_kernel_launch(queue, job->variant.kernel, job->grid, job, err);
}

/* Labels that are not a dense array already are stored first, a piece at a time. */
static int launch_passes(const gr_queue *queue, const gr_plan *labels, groups_job *job,
                         gr_error *err)
{
    gr_grouping *g = &job->grouping;
    const int64_t n_rows = labels->n_kept_elements;
    const int64_t dense = labels->program->n_instructions == 2 &&
                                  labels->program->n_operands == 1 &&
                                  labels->program->code[0].opcode == GR_LOAD
                              ? gr_dense_operand(labels, 0)
                              : 0;
    const int64_t piece = dense ? n_rows : gr_min(n_rows, INT64_C(1) << gr_tuning.log2_piece_rows);
    const int itemsize = gr_itemsize(g->label_dtype);
    gr_buffer stored = {0};
    int status =
        dense || n_rows == 0 ? 0 : gr_buffer_acquire(queue, piece * itemsize, &stored, err);
    for (g->pass = 0; g->pass < job->n_passes; g->pass++) {
        for (int64_t first = 0; first < n_rows && status == 0; first += piece) {
            const int64_t count = gr_min(piece, n_rows - first);
            g->labels = dense ? dense : stored.address - first * itemsize;
            if (!dense) status = gr_store_rows(queue, labels, first, count, stored.address, err);
            if (status == 0) status = launch_rows(queue, job, first, count, err);
        }
    }
    gr_buffer_release(queue, &stored);
    return status;
}

static int launch_finish(const gr_queue *queue, groups_job *job, int64_t n_bins, gr_error *err)
{
    static gr_kernel forms[] = {{.module = "keyed_finish", .name = "finish_groups_short"},
                                {.module = "keyed_finish", .name = "finish_groups_long"}};
    gr_launch *launch = &job->builder.parameter.launch;
    gr_grid grid = {
        .threads = gr_fit_threads(gr_gpu_limits_of(queue->device), 8, launch->state_words * 8, 0)};
    grid.blocks = gr_ceil_div(n_bins, grid.threads);
    grid.shared_bytes = gr_seat_block(launch, (gr_block_shape){1, grid.threads}, false, 0);
    /* Finishing needs none of the words after the strides. */
    const bool is_long = launch->walk.inner_at + launch->n_arrays > GR_SHORT_WORDS;
    return gr_kernel_launch(queue, &forms[is_long], grid, job, err);
}

/* Reduces the groups of one table, whose labels are set. */
static int fill_table(const gr_queue *queue, const gr_plan *plan, const gr_plan *labels,
                      groups_job *job, gr_findings *findings, gr_error *err)
{
    gr_grouping *g = &job->grouping;
    if (choose_geometry(gr_gpu_limits_of(queue->device), plan, job, err) < 0) return -1;
    const int64_t n_bins = g->n_labels * plan->n_kept_elements;
    const int64_t replicas = gr_min(WANTED_REPLICATED_BINS / gr_max(n_bins, 1),
                                    plan->n_reduced_elements / ROWS_PER_REPLICA);
    g->n_replicas = (int32_t)gr_min(gr_max(replicas, 1), MOST_REPLICAS);
    const int64_t locked_words = (int64_t)g->n_locked_words * g->n_replicas;
    const int64_t bytes = (int64_t)sizeof(gr_report) + n_bins * (g->n_words + locked_words) * 8;

    gr_buffer scratch = {0};
    gr_report report;
    if (gr_buffer_acquire(queue, bytes, &scratch, err) < 0) return -1;
    g->report = gr_device_pointer(scratch.address);
    g->table = (uint64_t *)(g->report + 1);
    g->locked_bins = g->table + n_bins * g->n_words;
    int status = gr_zero(queue, scratch.address, bytes, err);
    if (status == 0) status = launch_passes(queue, labels, job, err);
    if (status == 0) status = gr_read_report(queue, scratch.address, &report, findings, err);
    if (status == 0 && n_bins > 0) status = launch_finish(queue, job, n_bins, err);
    gr_buffer_release(queue, &scratch);
    return status;
}

/* A table's labels fit in 32 bits and its memory is bounded, so very many groups take several. */
int gr_gpu_reduce_groups(const gr_queue *queue, const gr_plan *plan, const gr_labels *labels,
                         gr_findings *findings, gr_error *err)
{
    const int64_t most =
        gr_max((INT64_C(1) << gr_tuning.log2_table_bins) / plan->n_kept_elements, 1);
    int64_t first = 0;
    do {
        groups_job job;
        job.grouping = (gr_grouping){
            .label_dtype = labels->plan->program->output_dtypes[0],
            .size = labels->size,
            .first_label = first,
            .n_labels = (uint32_t)gr_min(labels->size - first, most),
            .hot_votes = (int32_t)gr_tuning.hot_votes,
        };
        if (fill_table(queue, plan, labels->plan, &job, findings, err) < 0) return -1;
        first += most;
    } while (first < labels->size && findings->bad == GR_NOWHERE);
    return 0;
}
