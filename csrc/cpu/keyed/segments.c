/* Segments and runs. Think of a path that takes one step for each row and one for each boundary,
 * where boundary b closes segment b - 1. A task walks one range of that path, down one strip, so
 * its work is the same whether segments are long or empty. The part of a segment in one block is a
 * piece. A range's first piece and its last, its loose ends, belong to segments that other ranges
 * share, and are joined afterwards, in order. */
#include <stdlib.h>

#include "cpu/geometry.h"
#include "cpu/keyed/keyed.h"
#include "cpu/map/machine.h"
#include "cpu/passes.h"
#include "cpu/pool.h"
#include "cpu/tuning.h"

enum { LABELS_AT_A_TIME = 4 };

typedef struct {
    const gr_plan *plan;
    const gr_offsets *offsets;
    const gr_cpu_geometry *geometry; /* Its splits are the ranges, in steps of the path. */
    /* A thread's scratch is its machine, then its sets, their ends, and a label for each row. */
    int64_t machine_bytes, n_sets, pitch;
    uint64_t *loose_ends; /* For each range, the states of its first piece and then of its last. */
} segments_job;

/* One thread's work on one block. Piece p ends at the block's row ends[p], and goes to set p. */
typedef struct {
    const gr_program *program;
    gr_cpu_range rows, columns;
    gr_cpu_states sets;
    int64_t n_pieces, *ends, *labels;
} pieces;

typedef struct {
    int64_t row, passed; /* The next row, and the boundaries behind it. */
} path_point;

static int64_t count_steps(const gr_offsets *offsets)
{
    return gr_offset_at(offsets, offsets->count - 1) - gr_offset_at(offsets, 0) + offsets->count;
}

static path_point start_of(const segments_job *job, int64_t range)
{
    const int64_t steps = gr_min(range * job->geometry->split_length, count_steps(job->offsets));
    const int64_t first = gr_offset_at(job->offsets, 0);
    int64_t passed = 0;
    for (int64_t high = job->offsets->count; passed < high;) {
        const int64_t i = passed + (high - passed) / 2;
        if (gr_step_of(gr_offset_at(job->offsets, i), first, i) < steps)
            passed = i + 1;
        else
            high = i;
    }
    return (path_point){first + steps - passed, passed};
}

static gr_cpu_states loose_end(const segments_job *job, int64_t range, bool is_last,
                               gr_cpu_range columns)
{
    const int64_t pitch = job->plan->n_kept_elements;
    const int64_t words = job->plan->program->state_words * pitch;
    return (gr_cpu_states){job->loose_ends + (2 * range + is_last) * words + columns.start, pitch};
}

static void copy_set(const gr_program *program, gr_cpu_states to, gr_cpu_states from, int64_t width)
{
    for (int w = 0; w < program->state_words; w++)
        memcpy(to.words + w * to.pitch, from.words + w * from.pitch,
               (size_t)width * sizeof(uint64_t));
}

/* Folds the pieces from `first` up to `last`, an element at a time. */
static void fold_short(const pieces *p, const gr_cpu_rows *rows, int64_t first, int64_t last)
{
    if (first == last) return;
    const int64_t begin = first > 0 ? p->ends[first - 1] : 0, end = p->ends[last - 1];
    int64_t *labels = p->labels;
    /* A fixed number at a time spares short pieces a branch. The next piece overwrites any excess.
     */
    int64_t row = begin;
    for (int64_t piece = first; piece < last; piece++) {
        const int64_t stop = p->ends[piece];
        for (; row < stop; row += LABELS_AT_A_TIME)
            for (int i = 0; i < LABELS_AT_A_TIME; i++) labels[row + i] = piece;
        row = stop;
    }
    gr_cpu_fold_singly(rows, begin, end, (gr_cpu_labels){labels, (const char *)labels, 0});
}

static void fold_pieces(void *context, int fold, gr_cpu_values values, gr_cpu_values mask)
{
    const pieces *p = context;
    const int64_t width = p->columns.count;
    const gr_cpu_rows rows =
        gr_cpu_rows_of(p->program, fold, values, mask, p->rows.start, width, p->sets);
    if (width == 1 && !mask.data && gr_cpu_takes_ragged(rows.fold) &&
        p->rows.count >= p->n_pieces * GR_CPU_RAGGED_PIECE) {
        const gr_cpu_tile tile = {
            .values = values, .n_rows = p->n_pieces, .along_rows = true, .ends = p->ends};
        gr_cpu_fold_tile(rows.fold, &tile, rows.sets);
        return;
    }
    const int64_t least = gr_cpu_least_stretch(width, GR_CPU_LONG_PIECE);
    int64_t done = 0;
    for (int64_t piece = 0, begin = 0; piece < p->n_pieces; begin = p->ends[piece++]) {
        if (p->ends[piece] - begin < least) continue;
        fold_short(p, &rows, done, piece);
        gr_cpu_fold_stretch(&rows, begin, p->ends[piece], piece);
        done = piece + 1;
    }
    fold_short(p, &rows, done, p->n_pieces);
}

/* Takes the next block, of as many rows and boundaries as fit. Its last piece is still open. */
static void list_pieces(const segments_job *job, path_point at, path_point end, pieces *p)
{
    int64_t n_rows = gr_min(job->geometry->depth, end.row - at.row);
    int64_t n = 0;
    for (; at.passed + n < end.passed; n++) {
        const int64_t boundary = gr_offset_at(job->offsets, at.passed + n) - at.row;
        if (boundary > n_rows) break;
        if (n + 1 == job->n_sets) {
            n_rows = boundary;
            break;
        }
        p->ends[n] = boundary;
    }
    p->ends[n] = n_rows;
    p->n_pieces = n + 1;
    p->rows = gr_cpu_reduced(job->plan, at.row, n_rows);
}

static void walk_task(void *context, int64_t task, gr_cpu_worker *worker)
{
    const segments_job *job = context;
    const gr_program *program = job->plan->program;
    const int64_t range = task / job->geometry->n_strips;
    const gr_cpu_range columns =
        gr_cpu_strip(job->plan, job->geometry, task % job->geometry->n_strips);
    const int64_t width = columns.count;
    pieces p = {.program = program, .columns = columns};
    const gr_cpu_states memory = {(uint64_t *)(worker->scratch + job->machine_bytes), job->pitch};
    p.sets = gr_cpu_start_sets(program, memory, width);
    p.ends = (int64_t *)(memory.words + program->state_words * job->pitch);
    p.labels = p.ends + job->n_sets;
    gr_cpu_machine machine;
    gr_cpu_machine_init(&machine, job->plan, job->geometry->width * job->geometry->depth, worker,
                        worker->scratch);
    machine.is_flat = !gr_cpu_is_wide(width);

    const path_point start = start_of(job, range), end = start_of(job, range + 1);
    path_point at = start;
    while (at.row < end.row || at.passed < end.passed) {
        if (gr_cpu_stopped(worker)) return; /* Empty segments evaluate nothing. */
        list_pieces(job, at, end, &p);
        const int64_t n_closed = p.n_pieces - 1;
        gr_cpu_states_reset(program, gr_cpu_states_from(p.sets, width), n_closed * width);
        const gr_cpu_block block = gr_cpu_keyed_block(p.rows, columns);
        if (p.rows.count > 0 && !gr_cpu_evaluate(&machine, &block, fold_pieces, &p)) return;
        if (n_closed > 0) {
            const bool is_first = at.passed == start.passed;
            if (is_first && range > 0)
                copy_set(program, loose_end(job, range, false, columns), p.sets, width);
            gr_cpu_write_sets(job->plan, gr_cpu_states_from(p.sets, is_first * width), columns,
                              at.passed - 1 + is_first, n_closed - is_first);
            copy_set(program, p.sets, gr_cpu_states_from(p.sets, n_closed * width), width);
        }
        at = (path_point){at.row + p.rows.count, at.passed + n_closed};
    }
    if (job->loose_ends) copy_set(program, loose_end(job, range, true, columns), p.sets, width);
}

static void join_task(void *context, int64_t strip, gr_cpu_worker *worker)
{
    const segments_job *job = context;
    const gr_program *program = job->plan->program;
    const gr_cpu_range columns = gr_cpu_strip(job->plan, job->geometry, strip);
    gr_cpu_states open = loose_end(job, 0, true, columns);
    int64_t passed = start_of(job, 1).passed;
    for (int64_t range = 1; range < job->geometry->n_splits; range++) {
        const int64_t passed_after = start_of(job, range + 1).passed;
        const bool closes = passed_after > passed;
        gr_cpu_states_merge(program, open, loose_end(job, range, !closes, columns), columns.count);
        if (!closes) continue;
        gr_cpu_write_sets(job->plan, open, columns, passed - 1, 1);
        open = loose_end(job, range, true, columns);
        passed = passed_after;
    }
}

static gr_cpu_geometry choose(const gr_plan *plan, const void *offsets)
{
    gr_cpu_geometry g = gr_cpu_choose_strips(plan, GR_CPU_MAX_CELLS);
    const int64_t n_steps = count_steps(offsets), n_loose_ends = 2 * plan->n_kept_elements;
    const int64_t wanted = n_steps / gr_max(gr_cpu_task_elements(plan) / g.width, g.depth);
    const int64_t most = GR_CPU_MAX_PARTIALS / n_loose_ends;
    g.split_length = gr_ceil_div(n_steps, gr_max(gr_min(wanted, most), 1));
    g.n_splits = gr_ceil_div(n_steps, g.split_length);
    g.n_partials = g.n_splits > 1 ? g.n_splits * n_loose_ends : 0;
    return g;
}

static int run_pass(const gr_queue *queue, const gr_plan *plan, const gr_cpu_geometry *g,
                    const void *offsets, gr_error *err)
{
    segments_job job = {.plan = plan, .offsets = offsets, .geometry = g};
    job.machine_bytes = gr_cpu_machine_bytes(plan->program, g->width * g->depth);
    job.n_sets =
        gr_min(gr_max(GR_CPU_MAX_CELLS / g->width, GR_CPU_MIN_DEPTH), job.offsets->count + 1);
    job.pitch = gr_cpu_sets_pitch(job.n_sets * g->width);
    const int64_t state_words = plan->program->state_words;
    const int64_t words = state_words * job.pitch + job.n_sets + g->depth + LABELS_AT_A_TIME;
    if (g->n_splits > 1) {
        job.loose_ends = gr_cpu_allocate_words(g->n_partials, state_words, err);
        if (!job.loose_ends) return -1;
    }
    int status = gr_cpu_parallel_for(queue, g->n_splits * g->n_strips,
                                     job.machine_bytes + words * (int64_t)sizeof(uint64_t),
                                     walk_task, &job, err);
    if (status == 0 && job.loose_ends)
        status = gr_cpu_parallel_for(queue, g->n_strips, 0, join_task, &job, err);
    free(job.loose_ends);
    return status;
}

static int reduce_checked(const gr_queue *queue, const gr_plan *plan, const gr_offsets *offsets,
                          gr_error *err)
{
    static const gr_cpu_method method = {.choose = choose, .run = run_pass, .is_keyed = true};
    return gr_cpu_run_passes(queue, plan, &method, offsets, err);
}

typedef struct {
    const gr_offsets *offsets;
    int64_t n_rows;
    gr_findings *findings;
} offsets_check;

static void check_task(void *context, int64_t task, gr_cpu_worker *worker)
{
    const offsets_check *check = context;
    const gr_offsets offsets = *check->offsets;
    gr_findings found = {GR_NOWHERE, GR_NOWHERE};
    int64_t previous = -1;
    for (int64_t first = 0; first < offsets.count; first += GR_CPU_TASK_CELLS) {
        if (found.bad != GR_NOWHERE || gr_cpu_stopped(worker)) break;
        const int64_t end = gr_min(first + GR_CPU_TASK_CELLS, offsets.count);
        for (int64_t i = first; i < end && found.bad == GR_NOWHERE; i++) {
            const int64_t offset = gr_offset_at(&offsets, i);
            if (gr_offset_is_bad(offset, previous, check->n_rows)) found.bad = i;
            if (found.empty == GR_NOWHERE && offset == previous) found.empty = i - 1;
            previous = offset;
        }
    }
    *check->findings = found;
}

int gr_cpu_check_offsets(const gr_queue *queue, const gr_offsets *offsets, int64_t n_rows,
                         gr_findings *findings, gr_error *err)
{
    offsets_check check = {offsets, n_rows, findings};
    return gr_cpu_parallel_for(queue, 1, 0, check_task, &check, err);
}

int gr_cpu_reduce_segments(const gr_queue *queue, const gr_plan *plan, const gr_offsets *offsets,
                           gr_findings *findings, gr_error *err)
{
    if (gr_cpu_check_offsets(queue, offsets, plan->n_reduced_elements, findings, err) < 0)
        return -1;
    return findings->bad == GR_NOWHERE ? reduce_checked(queue, plan, offsets, err) : 0;
}

int gr_cpu_reduce_runs(const gr_queue *queue, const gr_plan *plan, const gr_runs *runs,
                       gr_error *err)
{
    int64_t *starts = gr_cpu_allocate_words(runs->count + 1, 1, err);
    if (!starts) return -1;
    const gr_offsets offsets = {(intptr_t)starts, sizeof *starts, runs->count + 1, GR_I64};
    const gr_heads rows = {.stride_bytes = 1,
                           .operand = {GR_I64, true},
                           .to = offsets.address,
                           .count = offsets.count};
    int status = gr_cpu_take_heads(queue, runs, &rows, err);
    if (status == 0) status = reduce_checked(queue, plan, &offsets, err);
    free(starts);
    return status;
}
