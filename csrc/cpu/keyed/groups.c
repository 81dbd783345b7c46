/* Groups. A task folds one split of the rows, down one strip, into a table with a set for each
 * group. Where there are several splits, their tables are merged afterwards, in order.
 *
 * A table of one column is packed: each cell's words lie together, so that an update misses the
 * cache once and not once for each word.
 *
 * Where tables are too large for each thread to have one, they are cut into shards of groups. A
 * task then reads all of its split, and drops the rows of the other shards. Each group meets its
 * rows in the same order however it is cut, so the shards, unlike the geometry, may follow the
 * threads. */
#include <stdatomic.h>
#include <stdlib.h>

#include "core/powers.h"
#include "cpu/geometry.h"
#include "cpu/keyed/keyed.h"
#include "cpu/map/machine.h"
#include "cpu/passes.h"
#include "cpu/pool.h"
#include "cpu/tuning.h"
#include "cpu/vector/isa.h"

typedef struct {
    const gr_plan *plan;
    const gr_labels *labels;
    const gr_cpu_geometry *geometry;
    /* A thread's scratch is a machine for the values, one for the labels, a block's labels, room to
     * unpack some sets, and a table if there is one split. */
    int64_t machine_bytes, labels_at_bytes, room_at_bytes, room_bytes, table_at_bytes, pitch;
    int64_t n_shards, shard_size; /* A task's table has one shard. */
    int cell_words;         /* From a cell to the next, which is over 1 if the tables are packed. */
    bool counts_in_moments; /* Whether the last fold is left out of the tables, and made later. */
    bool is_far;            /* Whether a table of all the shards is too large for L2. */
    char *tables;           /* As [split][shard][strip], if there are several splits. */
    _Atomic int64_t bad;
} groups_job;

/* One thread's work on one block. */
typedef struct {
    const groups_job *job;
    gr_cpu_range rows, columns;
    gr_cpu_shard shard;
    gr_cpu_states table;
    gr_cpu_labels labels;
} labelled;

/* The spare cells come first in `memory`. */
static gr_cpu_states table_at(const groups_job *job, char *memory)
{
    return (gr_cpu_states){(uint64_t *)memory + (int64_t)GR_CPU_SPARE_CELLS * job->cell_words,
                           job->cell_words > 1 ? 1 : job->pitch};
}

static int64_t table_bytes(const groups_job *job)
{
    return (job->plan->program->state_words - job->counts_in_moments) * job->pitch *
           (int64_t)sizeof(uint64_t);
}

static char *memory_of(const groups_job *job, int64_t task)
{
    return job->tables + task * table_bytes(job);
}

static int64_t tasks_per_split(const groups_job *job)
{
    return job->n_shards * job->geometry->n_strips;
}

static labelled share_of(const groups_job *job, int64_t task)
{
    const int64_t n_strips = job->geometry->n_strips;
    const int64_t first = task / n_strips % job->n_shards * job->shard_size;
    return (labelled){.job = job,
                      .columns = gr_cpu_strip(job->plan, job->geometry, task % n_strips),
                      .shard = {first, gr_min(job->shard_size, job->labels->size - first)}};
}

/* Whether the program ends with the moments and the count of one value, as a variance does. */
static bool ends_with_count_of_moments(const gr_program *program)
{
    const int n = program->n_folds;
    if (n < 2) return false;
    const gr_instruction *last = &program->code[program->n_instructions - 1];
    if (last[-1].opcode != GR_FOLD || last[-1].a != n - 2 || last->opcode != GR_FOLD ||
        last->a != n - 1)
        return false;
    const gr_fold moments = program->folds[n - 2], count = program->folds[n - 1];
    return moments.reducer == GR_R_moments && count.reducer == GR_R_count &&
           moments.skips_nan == count.skips_nan;
}

static void copy_counts(const gr_program *program, gr_cpu_states states, int64_t n)
{
    const double *from =
        (const double *)gr_cpu_states_of(program, program->n_folds - 2, states).words;
    uint64_t *to = gr_cpu_states_of(program, program->n_folds - 1, states).words;
    for (int64_t j = 0; j < n; j++) to[j] = (uint64_t)(int64_t)fabs(from[j]);
}

/* Some cells of a table, as the vector loops take them: in `room`, if they have to be unpacked. */
static gr_cpu_states part_of(const groups_job *job, gr_cpu_states table, int64_t first, int64_t n,
                             char *room)
{
    const gr_cpu_states part = gr_cpu_states_from(table, first * job->cell_words);
    if (job->cell_words == 1) return part;
    const int64_t size = sizeof(uint64_t);
    gr_cpu_isa->move((gr_cpu_grid){(intptr_t)part.words, size, job->cell_words * size},
                     (gr_cpu_grid){(intptr_t)room, n * size, size}, job->cell_words, n, (int)size,
                     (gr_cpu_moving){0});
    const gr_cpu_states unpacked = {(uint64_t *)room, n};
    if (job->counts_in_moments) copy_counts(job->plan->program, unpacked, n);
    return unpacked;
}

static void keep_labels(void *context, int output, gr_cpu_values values, gr_cpu_values mask)
{
    labelled *l = context;
    l->labels.source = values.data;
}

static void fold_labelled(void *context, int fold, gr_cpu_values values, gr_cpu_values mask)
{
    const labelled *l = context;
    const gr_program *program = l->job->plan->program;
    if (l->job->counts_in_moments && fold == program->n_folds - 1) return;
    gr_cpu_rows rows =
        gr_cpu_rows_of(program, fold, values, mask, l->rows.start, l->columns.count, l->table);
    rows.cell_words = l->job->cell_words;
    rows.is_far = l->job->is_far;
    if (l->job->n_shards > 1) rows.shard = l->shard;
    const int64_t *labels = l->labels.wide;
    const int64_t count = l->rows.count;
    /* A long stretch of one label goes to the vector loops. It is looked for only once in `least`
     * rows, which costs next to nothing where there is none. */
    const int64_t least = gr_cpu_least_stretch(rows.width, GR_CPU_LONG_STRETCH);
    int64_t done = 0;
    for (int64_t begin = 0, end = 0; begin + least <= count; begin = gr_max(end, begin + least)) {
        if (labels[begin] != labels[begin + least - 1]) continue;
        end = begin + 1;
        while (end < count && labels[end] == labels[begin]) end++;
        if (end - begin < least) continue;
        if (done < begin) gr_cpu_fold_singly(&rows, done, begin, l->labels);
        const int64_t set = labels[begin] - l->shard.first;
        if (set >= 0 && set < l->shard.count) gr_cpu_fold_stretch(&rows, begin, end, set);
        done = end;
    }
    if (done < count) gr_cpu_fold_singly(&rows, done, count, l->labels);
}

static void report_bad(groups_job *job, int64_t row)
{
    int64_t known = job->bad;
    while (row < known && !atomic_compare_exchange_weak(&job->bad, &known, row)) continue;
}

/* A table may take seconds to clear, merge or write, so each is done this many sets at a time. */
static int64_t sets_at_a_time(const groups_job *job)
{
    return job->cell_words > 1 ? GR_CPU_UNPACKED_CELLS : GR_CPU_TASK_CELLS / job->geometry->width;
}

static void clear_cells(const groups_job *job, gr_cpu_states cells, int64_t n)
{
    const int64_t words = job->cell_words;
    if (words == 1) {
        gr_cpu_states_reset(job->plan->program, cells, n);
        return;
    }
    uint64_t identity[GR_MAX_FOLDS * GR_MAX_STATE_WORDS];
    gr_cpu_states_reset(job->plan->program, (gr_cpu_states){identity, 1}, 1);
    memcpy(cells.words, identity, (size_t)words * sizeof(uint64_t));
    for (int64_t done = 1; done < n; done *= 2)
        memcpy(cells.words + done * words, cells.words,
               (size_t)(gr_min(done, n - done) * words) * sizeof(uint64_t));
}

/* Returns false if the worker has been stopped. */
static bool clear_table(const labelled *l, gr_cpu_worker *worker)
{
    const int64_t n = l->shard.count * l->columns.count;
    for (int64_t first = -GR_CPU_SPARE_CELLS; first < n; first += GR_CPU_TASK_CELLS) {
        if (gr_cpu_stopped(worker)) return false;
        clear_cells(l->job, gr_cpu_states_from(l->table, first * l->job->cell_words),
                    gr_min(GR_CPU_TASK_CELLS, n - first));
    }
    return true;
}

static void write_table(const labelled *l, gr_cpu_worker *worker)
{
    const groups_job *job = l->job;
    const int64_t size = l->shard.count, step = sets_at_a_time(job), width = l->columns.count;
    for (int64_t first = 0; first < size && !gr_cpu_stopped(worker); first += step) {
        const int64_t count = gr_min(step, size - first);
        const gr_cpu_states sets = part_of(job, l->table, first * width, count * width,
                                           worker->scratch + job->room_at_bytes);
        gr_cpu_write_sets(job->plan, sets, l->columns, l->shard.first + first, count);
    }
}

static void fold_task(void *context, int64_t task, gr_cpu_worker *worker)
{
    groups_job *job = context;
    const gr_plan *plan = job->plan, *label_plan = job->labels->plan;
    const int64_t size = job->labels->size, depth = job->geometry->depth;
    labelled l = share_of(job, task);
    l.labels.source_itemsize = gr_itemsize(label_plan->program->output_dtypes[0]);
    int64_t *widened_labels = (int64_t *)(worker->scratch + job->labels_at_bytes);
    l.table =
        table_at(job, job->tables ? memory_of(job, task) : worker->scratch + job->table_at_bytes);
    if (!clear_table(&l, worker)) return;
    gr_cpu_machine machine, label_machine;
    gr_cpu_machine_init(&machine, plan, job->geometry->width * depth, worker, worker->scratch);
    gr_cpu_machine_init(&label_machine, label_plan, depth, worker,
                        worker->scratch + job->machine_bytes);
    machine.is_flat = !gr_cpu_is_wide(l.columns.count);

    const int64_t first = task / tasks_per_split(job) * job->geometry->split_length;
    const int64_t end = gr_min(first + job->geometry->split_length, plan->n_reduced_elements);
    for (int64_t row = first; row < end; row += depth) {
        if (row > job->bad) return;
        const int64_t count = gr_min(depth, end - row);
        l.rows = gr_cpu_reduced(plan, row, count);
        const gr_cpu_block label_block = gr_cpu_single_row(gr_cpu_kept(label_plan, row, count));
        if (!gr_cpu_evaluate(&label_machine, &label_block, keep_labels, &l)) return;
        const int64_t bad = gr_cpu_isa->read_labels(&l.labels, widened_labels, count, size);
        if (bad < count) {
            report_bad(job, row + bad);
            return;
        }
        const gr_cpu_block block = gr_cpu_keyed_block(l.rows, l.columns);
        if (!gr_cpu_evaluate(&machine, &block, fold_labelled, &l)) return;
    }
    if (!job->tables) write_table(&l, worker);
}

static void merge_task(void *context, int64_t task, gr_cpu_worker *worker)
{
    const groups_job *job = context;
    const int64_t step = sets_at_a_time(job), n_steps = gr_ceil_div(job->shard_size, step);
    const int64_t table = task / n_steps, first = task % n_steps * step;
    const labelled l = share_of(job, table);
    const int64_t count = gr_min(step, l.shard.count - first), width = l.columns.count;
    if (count <= 0) return; /* The last shard may be short. */
    const gr_cpu_states total = part_of(job, table_at(job, memory_of(job, table)), first * width,
                                        count * width, worker->scratch);
    for (int64_t split = 1; split < job->geometry->n_splits; split++) {
        char *memory = memory_of(job, split * tasks_per_split(job) + table);
        const gr_cpu_states more = part_of(job, table_at(job, memory), first * width, count * width,
                                           worker->scratch + job->room_bytes);
        gr_cpu_states_merge(job->plan->program, total, more, count * width);
    }
    gr_cpu_write_sets(job->plan, total, l.columns, l.shard.first + first, count);
}

/* What every pass shares. */
typedef struct {
    const gr_labels *labels;
    gr_findings *findings;
} request;

static gr_cpu_geometry choose(const gr_plan *plan, const void *context)
{
    const gr_labels *labels = ((const request *)context)->labels;
    const int64_t n_rows = gr_max(plan->n_reduced_elements, 1), size = gr_max(labels->size, 1);
    const int64_t column_bytes = size * plan->program->state_words * (int64_t)sizeof(uint64_t);
    /* A table should fit L2, but it is better to outgrow that than to gather narrow strips. */
    const int64_t least =
        gr_max(gr_min(GR_CPU_WIDE_TABLE_BYTES / column_bytes, GR_CPU_SPARE_CELLS), GR_CPU_MIN_ROW);
    gr_cpu_geometry g =
        gr_cpu_choose_strips(plan, gr_max(GR_CPU_MACHINE_BYTES / column_bytes, least));
    g.depth = gr_min(g.depth, gr_cpu_block_elements(labels->plan->program));

    /* A split has enough rows to repay clearing and merging its table. */
    const int64_t repaid =
        gr_max(n_rows / size / GR_CPU_ROWS_PER_GROUP,
               gr_min(n_rows / size / GR_CPU_MIN_ROWS_PER_GROUP, GR_CPU_FEW_TABLES));
    int64_t wanted = n_rows / gr_max(gr_cpu_task_elements(plan) / g.width, 1);
    if (!gr_cpu_forced_small) wanted = gr_min(wanted, repaid);
    const int64_t most = GR_CPU_TABLE_BYTES / column_bytes / (g.n_strips * g.width);
    wanted = gr_max(gr_min(wanted, most), 1);
    /* A few splits keep the threads equally busy only if they are a power of two. */
    if (wanted < GR_CPU_FEW_TABLES) wanted = gr_power_of_two_within(wanted);
    g.split_length = gr_round_up(gr_ceil_div(n_rows, wanted), g.depth);
    g.n_splits = gr_ceil_div(n_rows, g.split_length);
    g.n_partials = g.n_splits > 1 ? g.n_splits * g.n_strips * g.width * size : 0;
    return g;
}

static void shape_tables(groups_job *job)
{
    const gr_cpu_geometry *g = job->geometry;
    job->counts_in_moments = g->width == 1 && ends_with_count_of_moments(job->plan->program);
    const int words = job->plan->program->state_words - job->counts_in_moments;
    const int64_t size = gr_max(job->labels->size, 1);
    const int64_t bytes = size * g->width * words * (int64_t)sizeof(uint64_t);
    job->is_far = bytes > GR_CPU_NEAR_BYTES || gr_cpu_forced_small;
    job->cell_words = g->width == 1 ? words : 1;
    const int64_t threads_per_table = gr_cpu_usable_threads() / (g->n_splits * g->n_strips);
    const int64_t most = gr_cpu_forced_small
                             ? GR_CPU_MAX_SHARDS
                             : gr_min(bytes / GR_CPU_SHARD_TABLE_BYTES, GR_CPU_MAX_SHARDS);
    job->shard_size = gr_ceil_div(size, gr_max(gr_min(threads_per_table, most), 1));
    job->n_shards = gr_ceil_div(size, job->shard_size);
    job->pitch = gr_cpu_sets_pitch(job->shard_size * g->width);
}

static void place_scratch(groups_job *job)
{
    const gr_cpu_geometry *g = job->geometry;
    job->machine_bytes = gr_cpu_machine_bytes(job->plan->program, g->width * g->depth);
    job->labels_at_bytes =
        job->machine_bytes + gr_cpu_machine_bytes(job->labels->plan->program, g->depth);
    job->room_at_bytes =
        job->labels_at_bytes + gr_round_up(g->depth * (int64_t)sizeof(int64_t), GR_CPU_ALIGNMENT);
    const int64_t n_unpacked =
        job->cell_words > 1 ? gr_min(job->shard_size, GR_CPU_UNPACKED_CELLS) : 0;
    job->room_bytes = gr_round_up(
        n_unpacked * job->plan->program->state_words * (int64_t)sizeof(uint64_t), GR_CPU_ALIGNMENT);
    job->table_at_bytes = job->room_at_bytes + job->room_bytes;
}

static int run_pass(const gr_queue *queue, const gr_plan *plan, const gr_cpu_geometry *g,
                    const void *context, gr_error *err)
{
    const request *r = context;
    groups_job job = {.plan = plan, .labels = r->labels, .geometry = g, .bad = GR_NOWHERE};
    shape_tables(&job);
    place_scratch(&job);
    const int64_t n_tasks = g->n_splits * tasks_per_split(&job);
    if (g->n_splits > 1) {
        const int64_t all_bytes = n_tasks * table_bytes(&job);
        job.tables = gr_cpu_allocate_large(all_bytes);
        if (!job.tables)
            return gr_fail(err, GR_MEMORY_ERROR,
                           "could not allocate %lld bytes for partial results",
                           (long long)all_bytes);
    }
    const int64_t bytes = job.table_at_bytes + (job.tables ? 0 : table_bytes(&job));
    int status = gr_cpu_parallel_for(queue, n_tasks, bytes, fold_task, &job, err);
    r->findings->bad = gr_min(r->findings->bad, job.bad);
    if (status == 0 && job.tables && job.bad == GR_NOWHERE) {
        const int64_t n_merges =
            gr_ceil_div(job.shard_size, sets_at_a_time(&job)) * tasks_per_split(&job);
        status = gr_cpu_parallel_for(queue, n_merges, 2 * job.room_bytes, merge_task, &job, err);
    }
    free(job.tables);
    return status;
}

int gr_cpu_reduce_groups(const gr_queue *queue, const gr_plan *plan, const gr_labels *labels,
                         gr_findings *findings, gr_error *err)
{
    static const gr_cpu_method method = {.choose = choose, .run = run_pass, .is_keyed = true};
    *findings = (gr_findings){GR_NOWHERE, GR_NOWHERE};
    return gr_cpu_run_passes(queue, plan, &method, &(request){labels, findings}, err);
}
