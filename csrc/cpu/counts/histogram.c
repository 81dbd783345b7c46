/* Histograms. A task adds one split of the elements of a strip of outputs to their rows of cells.
 * The first split's rows are the result's own. The others' are added to those afterwards, in order.
 */
#include <stdlib.h>

#include "core/histogram.h"
#include "cpu/keyed/keyed.h"
#include "cpu/map/machine.h"

/* An update waits for the last one of the same cell. So along a long row, neighbouring elements go
 * to different copies of the cells. */
enum { COPIES = 4 };

typedef struct {
    const gr_plan *plan;
    const gr_histogram *histogram;
    gr_cpu_geometry g;
    bool along_rows, has_copies;
    int64_t row_words;
    uint64_t *partials; /* As [split - 1][output][word]. */
    /* A thread's scratch is a machine, a block's weights and cells, and the copies of a row. */
    int64_t weights_at_bytes, cells_at_bytes, copies_at_bytes;
} histogram_job;

/* One thread's work on one block. */
typedef struct {
    const histogram_job *job;
    int64_t count;
    uint32_t *cells;
    const uint64_t *weights;
    uint64_t *room_for_weights;
    bool has_cells, all_inside;
} binned;

static void take_field(void *context, int field, gr_cpu_values values, gr_cpu_values mask)
{
    binned *b = context;
    const gr_histogram *h = b->job->histogram;
    if (field == h->n_rulers) {
        /* A later instruction could reuse their buffer. */
        const gr_program *program = b->job->plan->program;
        const bool are_last = program->code[program->n_instructions - 1].a == field;
        const size_t bytes = (size_t)b->count * sizeof *b->weights;
        b->weights =
            are_last ? (const void *)values.data : memcpy(b->room_for_weights, values.data, bytes);
        return;
    }
    const int dtype = b->job->plan->program->folds[field].dtype;
    b->all_inside = gr_cpu_isa->advance_cells(&h->rulers[field], h->n_cells, values.data, dtype,
                                              !b->has_cells, b->cells, b->count);
    b->has_cells = true;
}

GR_INLINE void add_real(uint64_t *word, double x)
{
    const double sum = gr_integer(*word).re + x;
    memcpy(word, &sum, sizeof sum);
}

GR_INLINE void add_to_cell(int cell_kind, uint64_t *cell, int64_t to_error, uint64_t weight)
{
    if (cell_kind == GR_LONG_SUMS) {
        const gr_long_sum sum = gr_two_sum(gr_integer(*cell).re, gr_integer(weight).re);
        memcpy(cell, &sum.total, sizeof sum.total);
        add_real(cell + to_error, sum.error);
    } else if (cell_kind == GR_SUMS) {
        add_real(cell, gr_integer(weight).re);
    } else {
        *cell += weight;
    }
}

/* Elements with no cell may be common and unpredictable, so they go to a spare one, with no branch.
 * The caller makes `kind` and `b->all_inside` constants. */
GR_INLINE void add_element(int kind, const binned *b, int64_t i, uint64_t *row, uint32_t n_cells,
                           uint64_t spare[2])
{
    const uint32_t cell = b->cells[i];
    const int64_t outside = -(int64_t)(!b->all_inside && cell >= n_cells);
    const int64_t at = (((int64_t)row + cell * INT64_C(8)) & ~outside) | ((int64_t)spare & outside);
    add_to_cell(kind, (uint64_t *)gr_cpu_pointer(at), (n_cells & ~outside) | (1 & outside),
                kind == GR_COUNTS ? 1 : b->weights[i]);
}

/* `rows` are those of the block's outputs, or with copies, those of its one output. */
GR_INLINE void add_block_as(int kind, bool all_inside, binned b, uint64_t *const *rows,
                            int64_t n_outputs)
{
    const uint32_t n_cells = b.job->histogram->n_cells;
    const int64_t depth = b.count / n_outputs;
    uint64_t spare[COPIES][2] = {{0}};
    int64_t i = 0;
    b.all_inside = all_inside;
    if (b.job->has_copies) {
        uint64_t *const own[COPIES] = {rows[0], rows[1], rows[2], rows[3]};
        for (; i + COPIES <= b.count; i += COPIES)
#pragma GCC unroll 4
            for (int c = 0; c < COPIES; c++)
                add_element(kind, &b, i + c, own[c], n_cells, spare[c]);
        for (; i < b.count; i++) add_element(kind, &b, i, own[0], n_cells, spare[0]);
    } else if (b.job->along_rows) {
        for (int64_t output = 0; output < n_outputs; output++) {
            uint64_t *row = rows[output];
            for (const int64_t end = i + depth; i < end; i++)
                add_element(kind, &b, i, row, n_cells, spare[0]);
        }
    } else {
        while (i < b.count)
            for (int64_t output = 0; output < n_outputs; output++, i++)
                add_element(kind, &b, i, rows[output], n_cells, spare[0]);
    }
}

GR_INLINE void add_block_of_any_kind(bool all_inside, binned b, uint64_t *const *rows, int64_t n)
{
    switch (b.job->histogram->cell_kind) {
    case GR_COUNTS: add_block_as(GR_COUNTS, all_inside, b, rows, n); break;
    case GR_INTEGER_SUMS: add_block_as(GR_INTEGER_SUMS, all_inside, b, rows, n); break;
    case GR_SUMS: add_block_as(GR_SUMS, all_inside, b, rows, n); break;
    default: add_block_as(GR_LONG_SUMS, all_inside, b, rows, n); break;
    }
}

static void add_block(binned b, uint64_t *const *rows, int64_t n_outputs)
{
    if (b.all_inside)
        add_block_of_any_kind(true, b, rows, n_outputs);
    else
        add_block_of_any_kind(false, b, rows, n_outputs);
}

/* Cells [first, end) of a row. */
static void add_cells(const gr_histogram *h, uint64_t *restrict to, const uint64_t *from,
                      int64_t first, int64_t end)
{
    const int64_t n = h->n_cells;
    const int kind = h->cell_kind;
    for (int64_t i = first; i < end; i++) add_to_cell(kind, to + i, n, from[i]);
    for (int64_t i = n + first; kind == GR_LONG_SUMS && i < n + end; i++)
        add_real(to + i, gr_integer(from[i]).re);
}

static void find_rows(const histogram_job *job, int64_t split, gr_cpu_range outputs,
                      uint64_t **rows)
{
    const gr_plan *plan = job->plan;
    if (split == 0) {
        const gr_cpu_block block = gr_cpu_single_row(outputs);
        gr_cpu_gather(&block, gr_cpu_counter(plan, gr_plan_output(plan, 0)), (char *)rows);
        return;
    }
    const int64_t first = (split - 1) * plan->n_kept_elements + outputs.start;
    for (int64_t i = 0; i < outputs.count; i++)
        rows[i] = job->partials + (first + i) * job->row_words;
}

static void add_strip(const histogram_job *job, int64_t strip, int64_t split,
                      gr_cpu_machine *machine)
{
    const gr_plan *plan = job->plan;
    char *scratch = machine->worker->scratch;
    const gr_cpu_range outputs = gr_cpu_strip(plan, &job->g, strip);
    uint64_t *rows[GR_CPU_MAX_CELLS];
    find_rows(job, split, outputs, rows);
    for (int c = 1; job->has_copies && c < COPIES; c++) {
        rows[c] = (uint64_t *)(scratch + job->copies_at_bytes) + (c - 1) * job->row_words;
        memset(rows[c], 0, (size_t)job->row_words * sizeof **rows);
    }
    binned b = {.job = job,
                .cells = (uint32_t *)(scratch + job->cells_at_bytes),
                .room_for_weights = (uint64_t *)(scratch + job->weights_at_bytes)};
    const int64_t start = split * job->g.split_length;
    const int64_t end = gr_min(start + job->g.split_length, plan->n_reduced_elements);
    for (int64_t first = start; first < end; first += job->g.depth) {
        const gr_cpu_range along = gr_cpu_reduced(plan, first, gr_min(job->g.depth, end - first));
        const gr_cpu_block block =
            job->along_rows ? (gr_cpu_block){outputs, along} : (gr_cpu_block){along, outputs};
        b.count = outputs.count * along.count;
        b.has_cells = false;
        if (!gr_cpu_evaluate(machine, &block, take_field, &b)) return;
        add_block(b, rows, outputs.count);
    }
    for (int c = 1; job->has_copies && c < COPIES; c++)
        add_cells(job->histogram, rows[0], rows[c], 0, job->histogram->n_cells);
}

static void add_task(void *context, int64_t task, gr_cpu_worker *worker)
{
    const histogram_job *job = context;
    const gr_cpu_geometry *g = &job->g;
    gr_cpu_machine machine;
    gr_cpu_machine_init(&machine, job->plan, g->width * g->depth, worker, worker->scratch);
    machine.is_flat = true;
    machine.prefetches = job->along_rows;
    const int64_t first = task / g->n_splits * g->strips_per_task;
    const int64_t end = gr_min(first + g->strips_per_task, g->n_strips);
    for (int64_t strip = first; strip < end && !gr_cpu_stopped(worker); strip++)
        add_strip(job, strip, task % g->n_splits, &machine);
}

static void merge_task(void *context, int64_t task, gr_cpu_worker *worker)
{
    const histogram_job *job = context;
    const int64_t strip = task % job->g.n_strips,
                  first = task / job->g.n_strips * GR_CPU_TASK_CELLS;
    const int64_t end = gr_min(first + GR_CPU_TASK_CELLS, job->histogram->n_cells);
    const gr_cpu_range outputs = gr_cpu_strip(job->plan, &job->g, strip);
    uint64_t *totals[GR_CPU_MAX_CELLS], *rows[GR_CPU_MAX_CELLS];
    find_rows(job, 0, outputs, totals);
    for (int64_t split = 1; split < job->g.n_splits; split++) {
        find_rows(job, split, outputs, rows);
        for (int64_t i = 0; i < outputs.count; i++)
            add_cells(job->histogram, totals[i], rows[i], first, end);
    }
}

static void choose_geometry(histogram_job *job)
{
    const gr_plan *plan = job->plan;
    const int64_t length = plan->n_reduced_elements, row_bytes = job->row_words * 8;
    const int64_t capacity = gr_min(gr_cpu_block_elements(plan->program), GR_CPU_HISTOGRAM_BLOCK);
    job->along_rows = gr_plan_reduces_inner(plan);
    job->has_copies = job->along_rows && row_bytes <= GR_CPU_COPIED_ROW_BYTES &&
                      length >= gr_max(job->row_words * GR_CPU_ROWS_PER_GROUP, GR_CPU_MIN_BLOCK);

    /* Down columns, the rows of a strip should stay in L2. */
    int64_t width = gr_max(GR_CPU_MACHINE_BYTES / row_bytes, GR_CPU_MIN_ROW);
    if (job->along_rows) width = job->has_copies ? 1 : gr_max(capacity / length, 1);
    gr_cpu_geometry *g = &job->g;
    g->width = gr_min(gr_min(width, plan->n_kept_elements), gr_min(capacity, GR_CPU_MAX_CELLS));
    g->depth = gr_min(capacity / g->width, length);
    g->n_strips = gr_ceil_div(plan->n_kept_elements, g->width);

    /* A split has enough elements to repay clearing and adding its rows. */
    const int64_t task_length = gr_max(gr_cpu_task_elements(plan) / g->width, 1);
    const int64_t per_word = gr_cpu_forced_small ? length : length / job->row_words;
    int64_t repaid = gr_max(per_word / GR_CPU_ROWS_PER_GROUP,
                            gr_min(per_word / GR_CPU_ELEMENTS_PER_WORD, GR_CPU_FEW_TABLES));
    /* Integers add up alike in any order, so their large rows can be as many as the threads. */
    const int kind = job->histogram->cell_kind;
    if ((kind == GR_COUNTS || kind == GR_INTEGER_SUMS) && row_bytes > GR_CPU_MACHINE_BYTES)
        repaid = gr_min(per_word, gr_cpu_threads());
    const int64_t room = GR_CPU_TABLE_BYTES / row_bytes / plan->n_kept_elements + 1;
    const int64_t splits = gr_min(gr_min(length / task_length, gr_min(repaid, room)),
                                  gr_ceil_div(GR_CPU_HISTOGRAM_TASKS, g->n_strips));
    g->split_length = gr_round_up(gr_ceil_div(length, gr_max(splits, 1)), g->depth);
    g->n_splits = gr_ceil_div(length, g->split_length);
    g->strips_per_task = gr_max(task_length / length, 1);
}

int gr_cpu_histogram(const gr_queue *queue, const gr_plan *plan, const gr_histogram *histogram,
                     gr_error *err)
{
    histogram_job job = {.plan = plan, .histogram = histogram};
    job.row_words = (int64_t)histogram->n_cells * gr_cell_words(histogram->cell_kind);
    choose_geometry(&job);
    const gr_cpu_geometry *g = &job.g;
    const int64_t elements = gr_round_up(g->width * g->depth, GR_CPU_ALIGNMENT);
    job.weights_at_bytes = gr_cpu_machine_bytes(plan->program, g->width * g->depth);
    job.cells_at_bytes = job.weights_at_bytes + elements * 8;
    job.copies_at_bytes = job.cells_at_bytes + elements * 4;
    const int64_t bytes = job.copies_at_bytes + job.has_copies * (COPIES - 1) * job.row_words * 8;
    if (g->n_splits > 1) {
        job.partials =
            gr_cpu_allocate_words((g->n_splits - 1) * plan->n_kept_elements, job.row_words, err);
        if (!job.partials) return -1;
    }
    const int64_t n_tasks = gr_ceil_div(g->n_strips, g->strips_per_task) * g->n_splits;
    int status = gr_cpu_parallel_for(queue, n_tasks, bytes, add_task, &job, err);
    const int64_t n_merges = g->n_strips * gr_ceil_div(histogram->n_cells, GR_CPU_TASK_CELLS);
    if (status == 0 && job.partials)
        status = gr_cpu_parallel_for(queue, n_merges, 0, merge_task, &job, err);
    free(job.partials);
    return status;
}
