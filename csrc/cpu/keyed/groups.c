/* Groups. A task folds one split of the rows, down one strip, into a table with a set for each
 * group. Where there are several splits, their tables are merged afterwards, in order.
 *
 * A large table of one column is packed: each cell's words lie together, so that an update misses
 * the cache once and not once for each word. */
#include <stdatomic.h>
#include <stdlib.h>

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
    int cell_words;   /* From a cell to the next, which is over 1 if the tables are packed. */
    bool is_far;      /* Whether a table is too large for L2. */
    uint64_t *tables; /* As [split][strip], if there are several splits. */
    _Atomic int64_t bad;
} groups_job;

/* One thread's work on one block. */
typedef struct {
    const groups_job *job;
    gr_cpu_range rows, columns;
    gr_cpu_states table;
    gr_cpu_labels labels;
} labelled;

/* The spare cells come first in `memory`. */
static gr_cpu_states table_at(const groups_job *job, uint64_t *memory)
{
    return (gr_cpu_states){memory + (int64_t)GR_CPU_SPARE_CELLS * job->cell_words,
                           job->cell_words > 1 ? 1 : job->pitch};
}

static gr_cpu_states table_of(const groups_job *job, int64_t task)
{
    return table_at(job, job->tables + task * job->plan->program->state_words * job->pitch);
}

/* Some cells of a table, as the vector loops take them: in `room`, if they have to be unpacked. */
static gr_cpu_states part_of(const groups_job *job, gr_cpu_states table, int64_t first, int64_t n,
                             char *room)
{
    const gr_cpu_states part = gr_cpu_states_from(table, first * job->cell_words);
    if (job->cell_words == 1) return part;
    const int64_t size = sizeof(uint64_t);
    gr_cpu_isa->copy((gr_cpu_grid){(intptr_t)room, n * size, size},
                     (gr_cpu_grid){(intptr_t)part.words, size, job->cell_words * size},
                     job->cell_words, n, (int)size);
    return (gr_cpu_states){(uint64_t *)room, n};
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
    gr_cpu_rows rows =
        gr_cpu_rows_of(program, fold, values, mask, l->rows.start, l->columns.count, l->table);
    rows.cell_words = l->job->cell_words;
    rows.is_far = l->job->is_far;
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
        if (labels[begin] >= 0) gr_cpu_fold_stretch(&rows, begin, end, labels[begin]);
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
    gr_cpu_states_reset(job->plan->program, cells, words > 1 ? 1 : n);
    for (int64_t done = 1; words > 1 && done < n; done *= 2)
        memcpy(cells.words + done * words, cells.words,
               (size_t)(gr_min(done, n - done) * words) * sizeof(uint64_t));
}

/* Returns false if the worker has been stopped. */
static bool clear_table(const labelled *l, gr_cpu_worker *worker)
{
    const int64_t n = l->job->labels->size * l->columns.count;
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
    const int64_t size = job->labels->size, step = sets_at_a_time(job), width = l->columns.count;
    for (int64_t first = 0; first < size && !gr_cpu_stopped(worker); first += step) {
        const int64_t count = gr_min(step, size - first);
        const gr_cpu_states sets = part_of(job, l->table, first * width, count * width,
                                           worker->scratch + job->room_at_bytes);
        gr_cpu_write_sets(job->plan, sets, l->columns, first, count);
    }
}

static void fold_task(void *context, int64_t task, gr_cpu_worker *worker)
{
    groups_job *job = context;
    const gr_plan *plan = job->plan, *label_plan = job->labels->plan;
    const gr_cpu_range columns = gr_cpu_strip(plan, job->geometry, task % job->geometry->n_strips);
    const int64_t size = job->labels->size, depth = job->geometry->depth;
    labelled l = {.job = job, .columns = columns};
    l.labels.source_itemsize = gr_itemsize(label_plan->program->output_dtypes[0]);
    int64_t *widened_labels = (int64_t *)(worker->scratch + job->labels_at_bytes);
    l.table = job->tables ? table_of(job, task)
                          : table_at(job, (uint64_t *)(worker->scratch + job->table_at_bytes));
    if (!clear_table(&l, worker)) return;
    gr_cpu_machine machine, label_machine;
    gr_cpu_machine_init(&machine, plan, job->geometry->width * depth, worker, worker->scratch);
    gr_cpu_machine_init(&label_machine, label_plan, depth, worker,
                        worker->scratch + job->machine_bytes);
    machine.is_flat = !gr_cpu_is_wide(columns.count);

    const int64_t first = task / job->geometry->n_strips * job->geometry->split_length;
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
        const gr_cpu_block block = gr_cpu_keyed_block(l.rows, columns);
        if (!gr_cpu_evaluate(&machine, &block, fold_labelled, &l)) return;
    }
    if (!job->tables) write_table(&l, worker);
}

static void merge_task(void *context, int64_t task, gr_cpu_worker *worker)
{
    const groups_job *job = context;
    const int64_t strip = task % job->geometry->n_strips;
    const gr_cpu_range columns = gr_cpu_strip(job->plan, job->geometry, strip);
    const int64_t first = task / job->geometry->n_strips * sets_at_a_time(job);
    const int64_t count = gr_min(sets_at_a_time(job), job->labels->size - first);
    const int64_t n_cells = count * columns.count;
    const gr_cpu_states total =
        part_of(job, table_of(job, strip), first * columns.count, n_cells, worker->scratch);
    for (int64_t split = 1; split < job->geometry->n_splits; split++) {
        const gr_cpu_states table = table_of(job, split * job->geometry->n_strips + strip);
        const gr_cpu_states more =
            part_of(job, table, first * columns.count, n_cells, worker->scratch + job->room_bytes);
        gr_cpu_states_merge(job->plan->program, total, more, n_cells);
    }
    gr_cpu_write_sets(job->plan, total, columns, first, count);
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
    g.split_length = gr_round_up(gr_ceil_div(n_rows, gr_max(gr_min(wanted, most), 1)), g.depth);
    g.n_splits = gr_ceil_div(n_rows, g.split_length);
    g.n_partials = g.n_splits > 1 ? g.n_splits * g.n_strips * g.width * size : 0;
    return g;
}

static void place_scratch(groups_job *job)
{
    const gr_cpu_geometry *g = job->geometry;
    job->pitch = gr_cpu_sets_pitch(gr_max(job->labels->size, 1) * g->width);
    job->machine_bytes = gr_cpu_machine_bytes(job->plan->program, g->width * g->depth);
    job->labels_at_bytes =
        job->machine_bytes + gr_cpu_machine_bytes(job->labels->plan->program, g->depth);
    job->room_at_bytes =
        job->labels_at_bytes + gr_round_up(g->depth * (int64_t)sizeof(int64_t), GR_CPU_ALIGNMENT);
    const int words = job->plan->program->state_words;
    job->is_far = job->pitch * words > GR_CPU_NEAR_BYTES / (int64_t)sizeof(uint64_t);
    job->cell_words = g->width == 1 && (job->is_far || gr_cpu_forced_small) ? words : 1;
    const int64_t n_unpacked =
        job->cell_words > 1 ? gr_min(job->labels->size, GR_CPU_UNPACKED_CELLS) : 0;
    job->room_bytes =
        gr_round_up(n_unpacked * job->cell_words * (int64_t)sizeof(uint64_t), GR_CPU_ALIGNMENT);
    job->table_at_bytes = job->room_at_bytes + job->room_bytes;
}

static int run_pass(const gr_queue *queue, const gr_plan *plan, const gr_cpu_geometry *g,
                    const void *context, gr_error *err)
{
    const request *r = context;
    groups_job job = {.plan = plan, .labels = r->labels, .geometry = g, .bad = GR_NOWHERE};
    place_scratch(&job);
    const int64_t n_tasks = g->n_splits * g->n_strips;
    const int64_t table_words = plan->program->state_words * job.pitch;
    if (g->n_splits > 1) {
        job.tables = gr_cpu_allocate_words(n_tasks, table_words, err);
        if (!job.tables) return -1;
    }
    const int64_t bytes =
        job.table_at_bytes + (job.tables ? 0 : table_words * (int64_t)sizeof(uint64_t));
    int status = gr_cpu_parallel_for(queue, n_tasks, bytes, fold_task, &job, err);
    r->findings->bad = gr_min(r->findings->bad, job.bad);
    if (status == 0 && job.tables && job.bad == GR_NOWHERE) {
        const int64_t n_merges = gr_ceil_div(r->labels->size, sets_at_a_time(&job)) * g->n_strips;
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
