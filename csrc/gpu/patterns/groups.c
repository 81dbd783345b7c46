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
    /* For few groups, each SM is given from the first to the second of these numbers of ranges. */
    FILLING_WARPS = 8,
    BALANCING_WARPS = 48,
    FEW_TILE_ROWS = 16,
    MERGING_THREADS = 1 << 17, /* Enough to fill a device. */
};

/* The words of a gr_order. With atomics there is no order, and both are zero. */
enum { ARE_FEW, LOG2_COLUMNS };

typedef struct {
    gr_grouping grouping; /* With the start of `builder`, this is the kernel's parameter. */
    gr_builder builder;
    gr_keyed_variant variant;
    gr_grid grid;
    int64_t resident_blocks;
    int n_passes;
} groups_job;

#define ROW(stem, dtype, reducer, counted)                                                         \
    {GR_##dtype,                                                                                   \
     GR_R_##reducer,                                                                               \
     counted,                                                                                      \
     {GR_KEYED_KERNEL("groups", stem, dtype, reducer, counted)}},
#define MANY_ROW(...) ROW("groups", __VA_ARGS__)
#define FEW_ROW(...) ROW("few_groups", __VA_ARGS__)
static gr_keyed_named named[] = {GR_NAMED_GROUPS(MANY_ROW)};
static gr_kernel interpreters[] = {GR_INTERPRETER("groups", 0), GR_INTERPRETER("groups", 1)};
static const gr_keyed_kernels kernels = {named, sizeof named / sizeof *named, interpreters, 1};
static const gr_keyed_kernels locking_kernels = {named, 0, &interpreters[1], 2};
static_assert(GR_LOCKING_WIDTH == 4 << 2, "the part of the interpreter that has locks");

static gr_keyed_named few_named[] = {GR_NAMED_FEW_GROUPS(FEW_ROW)};
static gr_kernel few_interpreters[] = {GR_INTERPRETER("few_groups", 0),
                                       GR_INTERPRETER("few_groups", 1),
                                       GR_INTERPRETER("few_groups", 2)};
static const gr_keyed_kernels few_kernels = {few_named, sizeof few_named / sizeof *few_named,
                                             few_interpreters, 0};

/* --- Few groups. Nothing that decides their order of folding depends on the program --- */

static void write_few_kernel(FILE *out, const gr_compilable *wanted)
{
    const int words = gr_row_words(wanted->program);
    const int64_t length = gr_code_length(wanted->program);
    const gr_keyed_source source = {
        .header = "groups/few.cuh",
        .pattern = "FewGroups",
        .own_parameter = "gr_grouping",
        .block_threads = GR_WARP,
        .sm_threads = GR_FEW_GROUPS_SM_THREADS(words),
        .map_rows = words <= 2 && length <= 128   ? 16
                    : words <= 4 && length <= 256 ? 8
                                                  : 4,
        .loader = words <= 8 ? "EarlyLoader" : "LateLoader",
    };
    gr_write_keyed_kernel(out, wanted, &source);
}

/* The copies times the columns of a warp's table. */
static int few_spread(int64_t n_labels)
{
    const int64_t fitting = gr_power_of_two_within(gr_tuning.few_bins / n_labels);
    return (int)gr_min(gr_max(fitting, GR_LEAST_SPREAD), GR_WARP);
}

/* Sets the places of the folds, and returns the bytes of a warp's table. */
static int place_runnings(const gr_program *program, gr_grouping *g)
{
    g->spread = few_spread(g->n_labels);
    for (int j = 0; j < program->n_folds; j++) {
        g->places[j] = (uint16_t)g->n_words;
        g->n_words += gr_running_words(program->folds[j].reducer, program->folds[j].dtype);
    }
    return g->n_words * ((int)g->n_labels * g->spread + GR_WARP) * 8;
}

/* Whether an interpreter's warp can take a program as few groups, in `bytes` of shared memory. */
static bool fits_as_few(const gr_program *program, int64_t n_labels, int bytes)
{
    gr_grouping g = {.n_labels = (uint32_t)n_labels};
    return program->state_words <= GR_KEYED_STATE_WORDS &&
           place_runnings(program, &g) + program->n_slots * GR_TILE_BYTES * GR_WARP <= bytes;
}

/* A warp clears its bins, merges them and writes them, so a range is long unless SMs would idle. */
static void cut_ranges(const gr_gpu_limits *limits, int64_t n_rows, gr_grouping *g)
{
    const int64_t bin_rows = n_rows / (g->n_labels * g->spread >> g->strips.log2_columns);
    const int64_t sms = limits->multiprocessors;
    const int64_t filling =
        gr_min(bin_rows / ROWS_PER_LABEL, gr_ceil_div(sms * FILLING_WARPS, g->strips.count));
    /* Rows of one column bring a label with each value, beside which the replicas weigh half. */
    const int64_t least = gr_tuning.bin_rows << (g->strips.log2_columns > 0);
    const int64_t balancing = gr_min(bin_rows / least, sms * BALANCING_WARPS / g->strips.count);
    const int64_t rows = gr_ceil_div(n_rows, gr_max(gr_max(filling, balancing), 1));
    const int64_t tile = GR_WARP * FEW_TILE_ROWS >> g->strips.log2_columns;
    g->block_rows = gr_min(gr_round_up(rows, tile), GR_MOST_RANGE_ROWS);
    g->n_replicas = (int32_t)gr_ceil_div(n_rows, g->block_rows);
}

static int lay_out_few(const gr_queue *queue, const gr_plan *plan, int64_t piece_rows,
                       groups_job *job, gr_error *err)
{
    gr_grouping *g = &job->grouping;
    const gr_keyed_form form = {.has_columns = g->strips.log2_columns > 0};
    job->n_passes = 1;
    job->variant = gr_choose_keyed_variant(plan, &few_kernels);
    if (gr_builder_start_keyed(&job->builder, plan, &job->variant, err) < 0 ||
        gr_prefer_compiled_keyed(queue, plan, &job->builder, form, write_few_kernel, &job->variant,
                                 err) < 0)
        return -1;
    g->bins_at_bytes = job->variant.slot_bytes * GR_WARP;
    job->grid = (gr_grid){0, GR_WARP, g->bins_at_bytes + place_runnings(plan->program, g)};
    cut_ranges(gr_gpu_limits_of(queue->device), piece_rows, g);
    g->finishes = job->variant.has_fixed_folds && g->n_replicas == 1 &&
                  piece_rows == plan->n_reduced_elements;
    return 0;
}

/* --- Many groups --- */

/* It keeps the interpreter's tiles and blocks, and so its order, as far as atomics have one. */
static void write_many_kernel(FILE *out, const gr_compilable *wanted)
{
    const gr_keyed_form *form = wanted->form;
    const gr_keyed_source source = {
        .header = "groups/many.cuh",
        .pattern = "Grouper",
        .own_parameter = "gr_grouping",
        .block_threads = GR_BLOCK_THREADS,
        .sm_threads = GR_PROGRAM_GROUPS_SM_THREADS,
        .map_rows = GR_TILE_BYTES / form->value_bytes,
    };
    gr_write_keyed_kernel(out, wanted, &source);
}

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
    g->strips = gr_strips_of(plan, log2);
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

static int lay_out_many(const gr_queue *queue, const gr_plan *plan, groups_job *job, gr_error *err)
{
    const gr_gpu_limits *limits = gr_gpu_limits_of(queue->device);
    gr_grouping *g = &job->grouping;
    place_folds(plan->program, job);
    job->variant =
        gr_choose_keyed_variant(plan, g->n_locked_words > 0 ? &locking_kernels : &kernels);
    if (gr_builder_start_keyed(&job->builder, plan, &job->variant, err) < 0 ||
        gr_fit_warps(limits, gr_tuning.log2_group_threads, job->variant.slot_bytes, &job->grid,
                     err) < 0)
        return -1;
    g->bins_at_bytes = job->grid.shared_bytes;
    g->strips = gr_choose_strips(plan, job->grid.threads, gr_tile_rows(&job->variant));
    const int64_t free_bytes = limits->shared_bytes_per_block - g->bins_at_bytes;
    choose_spread(plan, free_bytes, job);
    if (g->spread == 0 && g->n_locked_words > 0) choose_slots(free_bytes, job);
    if (g->strips.count > INT32_MAX)
        return gr_fail(err, GR_VALUE_ERROR, "too many outputs for a GPU");
    const int sm_threads =
        job->variant.is_named ? GR_NAMED_GROUPS_SM_THREADS : GR_PROGRAM_GROUPS_SM_THREADS;
    job->resident_blocks = gr_resident_blocks(limits, job->grid, sm_threads);
    const int64_t replicas =
        gr_min(WANTED_REPLICATED_BINS / gr_max(g->n_labels * plan->n_kept_elements, 1),
               plan->n_reduced_elements / ROWS_PER_REPLICA);
    g->n_replicas = (int32_t)gr_min(gr_max(replicas, 1), MOST_REPLICAS);
    const gr_keyed_form form = {.has_columns = g->strips.log2_columns > 0,
                                .value_bytes = job->variant.value_bytes};
    return gr_prefer_compiled_keyed(queue, plan, &job->builder, form, write_many_kernel,
                                    &job->variant, err);
}

static int64_t choose_block_rows(const groups_job *job, int64_t count)
{
    const gr_grouping *g = &job->grouping;
    const int64_t tile =
        (int64_t)(job->grid.threads >> g->strips.log2_columns) * gr_tile_rows(&job->variant);
    int64_t splits = job->resident_blocks * gr_tuning.group_waves / g->strips.count;
    if (g->spread)
        splits = gr_min(splits, count / gr_max((int64_t)g->n_labels * ROWS_PER_LABEL, 1));
    return gr_round_up(gr_ceil_div(count, gr_max(splits, 1)), tile);
}

/* --- Both --- */

static int launch_rows(const gr_queue *queue, groups_job *job, int64_t first, int64_t count,
                       gr_error *err)
{
    gr_grouping *g = &job->grouping;
    g->first_row = first;
    g->end_row = first + count;
    if (!g->are_few) g->block_rows = choose_block_rows(job, count);
    job->grid.blocks = gr_ceil_div(count, g->block_rows) * g->strips.count;
    return gr_kernel_launch(queue, job->variant.kernel, job->grid, job, err);
}

static int64_t dense_labels(const gr_plan *labels)
{
    const gr_program *p = labels->program;
    const bool only_loads =
        p->n_instructions == 2 && p->n_operands == 1 && p->code[0].opcode == GR_LOAD;
    return only_loads ? gr_dense_operand(labels, 0) : 0;
}

/* Labels that are not a dense array already are stored first, a piece at a time. */
static int64_t piece_rows(const gr_plan *labels)
{
    const int64_t n_rows = labels->n_kept_elements;
    return dense_labels(labels) ? n_rows : gr_min(n_rows, INT64_C(1) << gr_tuning.log2_piece_rows);
}

static int launch_passes(const gr_queue *queue, const gr_plan *labels, groups_job *job,
                         gr_error *err)
{
    gr_grouping *g = &job->grouping;
    const int64_t n_rows = labels->n_kept_elements;
    const int64_t dense = dense_labels(labels);
    const int64_t piece = piece_rows(labels);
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

/* A block has some bins, and for few groups, ranks that share out the replicas of each. */
static int launch_finish(const gr_queue *queue, groups_job *job, int64_t n_bins, gr_error *err)
{
    static gr_kernel forms[] = {{.module = "keyed_finish", .name = "finish_groups_short"},
                                {.module = "keyed_finish", .name = "finish_groups_long"}};
    gr_launch *launch = &job->builder.parameter.launch;
    gr_grid grid = {.threads = GR_BLOCK_THREADS};
    int64_t ranks = 1;
    if (job->grouping.are_few)
        ranks = gr_power_of_two_within(
            gr_min(gr_min(job->grouping.n_replicas / 2, MERGING_THREADS / n_bins), grid.threads));
    else
        grid.threads =
            gr_fit_threads(gr_gpu_limits_of(queue->device), 8, launch->state_words * 8, 0);
    const gr_block_shape shape = {grid.threads / ranks, ranks};
    grid.blocks = gr_ceil_div(n_bins, shape.outputs);
    grid.shared_bytes = gr_seat_block(launch, shape, false, 0);
    /* Finishing needs none of the words after the strides. */
    const bool is_long = launch->walk.inner_at + launch->n_arrays > GR_SHORT_WORDS;
    return gr_kernel_launch(queue, &forms[is_long], grid, job, err);
}

static int launch_check(const gr_queue *queue, const gr_plan *labels, gr_grouping g, gr_error *err)
{
    static gr_kernel kernel = {.module = "boundaries", .name = "check_labels"};
    g.labels = dense_labels(labels);
    g.end_row = labels->n_kept_elements;
    const gr_grid grid = {gr_ceil_div(g.end_row, GR_BLOCK_THREADS), GR_BLOCK_THREADS, 0};
    return gr_kernel_launch(queue, &kernel, grid, &g, err);
}

/* Reduces the groups of one table, which is laid out. */
static int fill_table(const gr_queue *queue, const gr_plan *plan, const gr_plan *labels,
                      groups_job *job, gr_findings *findings, gr_error *err)
{
    gr_grouping *g = &job->grouping;
    const int64_t n_bins = g->n_labels * plan->n_kept_elements;
    const int64_t bin_words = g->are_few ? (int64_t)plan->program->state_words * g->n_replicas
                                         : g->n_words + (int64_t)g->n_locked_words * g->n_replicas;
    gr_report report;
    const int64_t bytes = (int64_t)sizeof report + (g->finishes ? 0 : n_bins * bin_words * 8);

    gr_buffer scratch = {0};
    if (gr_buffer_acquire(queue, bytes, &scratch, err) < 0) return -1;
    g->report = gr_device_pointer(scratch.address);
    g->table = (uint64_t *)(g->report + 1);
    g->locked_bins = g->table + n_bins * g->n_words;
    int status = gr_zero(queue, scratch.address, g->are_few ? (int64_t)sizeof report : bytes, err);
    const bool checks_first = plan->n_kept_elements >= gr_tuning.prechecked_columns &&
                              labels->n_kept_elements > 0 && dense_labels(labels);
    if (status == 0)
        status = checks_first ? launch_check(queue, labels, *g, err)
                              : launch_passes(queue, labels, job, err);
    if (status == 0) status = gr_read_report(queue, scratch.address, &report, findings, err);
    if (status == 0 && checks_first) status = launch_passes(queue, labels, job, err);
    if (status == 0 && n_bins > 0 && !g->finishes) status = launch_finish(queue, job, n_bins, err);
    gr_buffer_release(queue, &scratch);
    return status;
}

typedef struct {
    const gr_gpu_limits *limits;
    const gr_labels *labels;
    gr_findings *findings;
} request;

static bool may_be_few(const gr_plan *plan, const gr_labels *labels)
{
    return labels->size > 0 && labels->size <= gr_min(gr_tuning.few_groups, GR_MOST_FEW_GROUPS) &&
           plan->n_reduced_elements > 0;
}

static void choose(const gr_plan *plan, const void *context, gr_order *order)
{
    const request *r = context;
    const int64_t size = r->labels->size;
    if (!may_be_few(plan, r->labels) ||
        !fits_as_few(plan->program, size, r->limits->shared_bytes_per_block))
        return;
    order->words[ARE_FEW] = true;
    order->words[LOG2_COLUMNS] =
        gr_choose_strips(plan, few_spread(size), FEW_TILE_ROWS).log2_columns;
}

/* With a larger table, an SM would hold so few warps that two passes are quicker. */
static bool can_share(const gr_plan *plan, const gr_order *order, const void *context)
{
    const request *r = context;
    const bool are_few = order ? order->words[ARE_FEW] : may_be_few(plan, r->labels);
    return !are_few ||
           fits_as_few(plan->program, r->labels->size, r->limits->shared_bytes_per_block / 4);
}

/* A table's labels fit in 32 bits and its memory is bounded, so very many groups take several. */
static int run(const gr_queue *queue, const gr_plan *plan, const gr_order *order,
               const void *context, gr_error *err)
{
    const request *r = context;
    const gr_labels *labels = r->labels;
    gr_order own = {{0}};
    if (!order) choose(plan, context, &own);
    const int64_t *words = order ? order->words : own.words;
    const int64_t most =
        words[ARE_FEW]
            ? labels->size
            : gr_max((INT64_C(1) << gr_tuning.log2_table_bins) / plan->n_kept_elements, 1);
    int64_t first = 0;
    do {
        groups_job job;
        job.grouping = (gr_grouping){
            .strips = gr_strips_of(plan, (int)words[LOG2_COLUMNS]),
            .label_dtype = labels->plan->program->output_dtypes[0],
            .size = labels->size,
            .first_label = first,
            .n_labels = (uint32_t)gr_min(labels->size - first, most),
            .hot_votes = (int32_t)gr_tuning.hot_votes,
            .are_few = words[ARE_FEW],
        };
        int status = words[ARE_FEW] ? lay_out_few(queue, plan, piece_rows(labels->plan), &job, err)
                                    : lay_out_many(queue, plan, &job, err);
        if (status < 0) return -1;
        status = fill_table(queue, plan, labels->plan, &job, r->findings, err);
        gr_release_keyed(&job.variant);
        if (status < 0) return -1;
        first += most;
    } while (first < labels->size && r->findings->bad == GR_NOWHERE);
    return 0;
}

int gr_gpu_reduce_groups(const gr_queue *queue, const gr_plan *plan, const gr_labels *labels,
                         gr_findings *findings, gr_error *err)
{
    static const gr_method method = {choose, can_share, run, true};
    const request r = {gr_gpu_limits_of(queue->device), labels, findings};
    return gr_run_passes(queue, plan, &method, &r, err);
}
