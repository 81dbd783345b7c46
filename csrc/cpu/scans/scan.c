/* Scans on the CPU: their geometry, and their tasks.
 *
 * A task scans some strips of lines. If strips are few, long lines are split too, and there are
 * three stages: find the total of each split, turn those into carries, and scan each split. */
#include <stdlib.h>

#include "core/powers.h"
#include "cpu/geometry.h"
#include "cpu/scans/strip.h"
#include "cpu/tuning.h"

enum { WORD_BITS = 64 };

typedef struct {
    gr_cpu_scan_geometry geometry;
    /* The states of each split of each strip: its total, and later the carry of the next. */
    char *totals;
} work;

/* The first marked position from `from` on, or else `end`. */
static int64_t next_mark(const uint64_t *marks, int64_t from, int64_t end)
{
    while (marks && from < end) {
        const uint64_t rest = marks[from / WORD_BITS] >> from % WORD_BITS;
        if (rest) return gr_min(from + __builtin_ctzll(rest), end);
        from += WORD_BITS - from % WORD_BITS;
    }
    return end;
}

int64_t gr_cpu_next_head(const gr_cpu_strip *strip, int64_t i)
{
    if (i == 0 && strip->is_opening) return 0;
    const int64_t end = strip->position + strip->n_positions;
    return next_mark(strip->geometry->marks, strip->position + i, end) - strip->position;
}

/* --- One thread's strips --- */

static int64_t states_bytes(const gr_cpu_scan_geometry *g) { return g->n_planes * g->plane_bytes; }

static int64_t map_bytes(const gr_cpu_scan_geometry *g)
{
    return gr_cpu_machine_bytes(g->job->plan->program, g->width * g->depth);
}

static void start_thread(gr_cpu_strip *strip, const gr_cpu_scan_geometry *g, gr_cpu_worker *worker)
{
    strip->geometry = g;
    strip->states = worker->scratch + map_bytes(g);
    strip->own = strip->states + states_bytes(g);
    strip->writes = true;
    gr_cpu_machine_init(&strip->map, g->job->plan, g->width * g->depth, worker, worker->scratch);
    g->method->start(strip);
}

static gr_cpu_range lines_of(const gr_cpu_scan_geometry *g, int64_t index)
{
    const gr_plan *plan = g->job->plan;
    const int64_t first = index * g->width;
    return gr_cpu_kept(plan, first, gr_min(g->width, plan->n_kept_elements - first));
}

/* Copies a strip's states to or from an array of carries. */
static void move_carries(const gr_cpu_strip *strip, gr_cpu_range lines, int64_t carries, bool saves)
{
    const gr_cpu_scan_geometry *g = strip->geometry;
    const gr_plan *plan = g->job->plan;
    const gr_cpu_block block = gr_cpu_single_row(lines);
    int64_t numbers[GR_CPU_MAX_CELLS];
    gr_cpu_gather(&block, gr_cpu_counter(plan, gr_scan_counter(plan)), (char *)numbers);
    for (int64_t i = 0; i < lines.count; i++) {
        char *carry = gr_cpu_pointer(carries + numbers[i] * gr_carry_bytes(gr_scan_fields(g->job)));
        for (int p = 0; p < g->n_planes; carry += g->itemsizes[p++]) {
            char *state = strip->states + p * g->plane_bytes + i * g->itemsizes[p];
            memcpy(saves ? carry : state, saves ? state : carry, (size_t)g->itemsizes[p]);
        }
    }
}

/* Goes on from the states, but the first split from its carry. Returns false if it is stopped. */
static bool scan_split(gr_cpu_strip *strip, int64_t index, int64_t split)
{
    const gr_cpu_scan_geometry *g = strip->geometry;
    const gr_scan_job *job = g->job;
    const gr_cpu_range lines = lines_of(g, index);
    strip->n_lines = lines.count;
    if (split == 0) strip->has_states = job->carries_in != 0;
    if (split == 0 && job->carries_in) move_carries(strip, lines, job->carries_in, false);
    const int64_t end = gr_min((split + 1) * g->split_length, job->plan->n_reduced_elements);
    for (strip->position = split * g->split_length; strip->position < end;
         strip->position += g->depth) {
        strip->n_positions = gr_min(g->depth, end - strip->position);
        strip->is_opening = strip->position == 0 && !job->carries_in;
        const gr_cpu_range positions =
            gr_cpu_reduced(job->plan, strip->position, strip->n_positions);
        strip->block =
            g->by_rows ? (gr_cpu_block){lines, positions} : (gr_cpu_block){positions, lines};
        if (!g->method->scan_block(strip)) return false;
    }
    if (split + 1 < g->n_splits || !job->carries_out) return true;
    if (!g->method->merge(strip, strip->states)) return false;
    move_carries(strip, lines, job->carries_out, true);
    return true;
}

/* --- Tasks --- */

static void scan_strips(void *context, int64_t task, gr_cpu_worker *worker)
{
    const gr_cpu_scan_geometry *g = &((const work *)context)->geometry;
    gr_cpu_strip strip;
    start_thread(&strip, g, worker);
    const int64_t end = gr_min((task + 1) * g->strips_per_task, g->n_strips);
    for (int64_t index = task * g->strips_per_task; index < end; index++)
        for (int64_t split = 0; split < g->n_splits; split++)
            if ((split > 0 && !g->method->merge(&strip, strip.states)) ||
                !scan_split(&strip, index, split))
                return;
}

static char *totals_of(const work *w, int64_t index, int64_t split)
{
    const gr_cpu_scan_geometry *g = &w->geometry;
    return w->totals + (index * (g->n_splits - 1) + split) * states_bytes(g);
}

/* The first split needs no carry from another, so it is written at once. The last has no task. */
static void total_split(void *context, int64_t task, gr_cpu_worker *worker)
{
    const gr_cpu_scan_geometry *g = &((const work *)context)->geometry;
    const int64_t index = task / (g->n_splits - 1), split = task % (g->n_splits - 1);
    gr_cpu_strip strip;
    start_thread(&strip, g, worker);
    strip.has_states = false;
    strip.writes = split == 0;
    if (scan_split(&strip, index, split))
        memcpy(totals_of(context, index, split), strip.states, (size_t)states_bytes(g));
}

static void find_carries(void *context, int64_t index, gr_cpu_worker *worker)
{
    const gr_cpu_scan_geometry *g = &((const work *)context)->geometry;
    gr_cpu_strip strip;
    start_thread(&strip, g, worker);
    strip.n_lines = lines_of(g, index).count;
    for (int64_t split = 0; split + 1 < g->n_splits; split++) {
        char *totals = totals_of(context, index, split);
        const int64_t end = (split + 1) * g->split_length;
        const bool restarts = split == 0 || next_mark(g->marks, end - g->split_length, end) < end;
        if (restarts) memcpy(strip.states, totals, (size_t)states_bytes(g));
        if (!g->method->merge(&strip, restarts ? strip.states : totals)) return;
        memcpy(totals, strip.states, (size_t)states_bytes(g));
    }
}

static void scan_later_split(void *context, int64_t task, gr_cpu_worker *worker)
{
    const gr_cpu_scan_geometry *g = &((const work *)context)->geometry;
    const int64_t index = task / (g->n_splits - 1), before = task % (g->n_splits - 1);
    gr_cpu_strip strip;
    start_thread(&strip, g, worker);
    memcpy(strip.states, totals_of(context, index, before), (size_t)states_bytes(g));
    strip.has_states = true;
    scan_split(&strip, index, before + 1);
}

/* --- Geometry --- */

static const gr_cpu_scan_loops *loops_of(const gr_scan_job *job)
{
    int dtype = gr_scan_dtype(job, 0);
    if (job->function == GR_FN_add && gr_dtype_in(dtype, GR_COMPLEXES))
        dtype = dtype == GR_C64 ? GR_F32 : GR_F64;
    if (gr_dtype_in(dtype, GR_SHORT_FLOATS)) dtype = GR_F32;
    return gr_cpu_scan_loops_for(job->function, dtype);
}

static void shape_blocks(gr_cpu_scan_geometry *g)
{
    const gr_plan *plan = g->job->plan;
    const int64_t length = plan->n_reduced_elements;
    /* Integers with no map take a clock each, so several blocks go as one to repay its start. */
    enum { PLAIN_BLOCKS = 8 };
    const bool is_plain =
        plan->program->n_instructions == 2 && gr_dtype_in(gr_scan_dtype(g->job, 0), GR_INTEGRAL);
    int64_t capacity = gr_cpu_block_elements(plan->program);
    if (g->method == &gr_cpu_scan_by_program)
        capacity = gr_min(gr_min(capacity, gr_cpu_block_elements(g->job->op)), GR_CPU_SCAN_BLOCK);
    else if (g->by_rows && is_plain)
        capacity *= PLAIN_BLOCKS;
    const int64_t depth = gr_plan_reduces_inner(plan) ? capacity : GR_CPU_MIN_SCAN_DEPTH;
    g->width = gr_min(capacity / gr_min(depth, length), plan->n_kept_elements);
    g->width = gr_max(gr_min(g->width, GR_CPU_MAX_CELLS), 1);
    g->depth = length * g->width <= capacity ? length : gr_power_of_two_within(capacity / g->width);
}

static gr_cpu_scan_geometry choose_geometry(const gr_scan_job *job)
{
    const gr_plan *plan = job->plan;
    const int64_t length = plan->n_reduced_elements, task = gr_cpu_task_elements(plan);
    gr_cpu_scan_geometry g = {.job = job, .loops = loops_of(job), .split_length = length};
    g.method = job->loop ? &gr_cpu_scan_by_function : &gr_cpu_scan_by_program;
    if (g.loops) g.method = &gr_cpu_scan_by_loops;
    const bool may_split = g.method->choose(&g);
    shape_blocks(&g);
    for (int p = 0; p < g.n_planes; p++)
        g.plane_bytes = gr_max(g.plane_bytes, gr_cpu_spaced(g.width * g.itemsizes[p]));
    g.n_strips = gr_ceil_div(plan->n_kept_elements, g.width);
    g.strips_per_task = gr_ceil_div(task, g.width * length);
    if (may_split && g.n_strips < GR_CPU_UNSPLIT_STRIPS) {
        const int64_t least = gr_cpu_forced_small ? 1 : GR_CPU_MIN_SPLIT;
        const int64_t wanted = gr_max(task / g.width, length / GR_CPU_MAX_TASKS * g.n_strips);
        g.split_length = gr_round_up(gr_max(wanted, least), g.depth);
    }
    g.n_splits = gr_ceil_div(length, g.split_length);
    return g;
}

static int run_tasks(const gr_queue *queue, work *w, gr_error *err)
{
    const gr_cpu_scan_geometry *g = &w->geometry;
    const int64_t scratch = map_bytes(g) + states_bytes(g) + g->method->own_bytes(g);
    /* Loops give the same bits in one stage as in three, which read the input twice. */
    const bool has_threads = gr_cpu_threads() > gr_max(g->n_strips, 2);
    if (g->n_splits == 1 || (g->loops && !has_threads))
        return gr_cpu_parallel_for(queue, gr_ceil_div(g->n_strips, g->strips_per_task), scratch,
                                   scan_strips, w, err);
    const int64_t n_tasks = g->n_strips * (g->n_splits - 1);
    w->totals = malloc((size_t)(n_tasks * states_bytes(g)));
    if (!w->totals) return gr_fail(err, GR_MEMORY_ERROR, "out of host memory");
    int status = gr_cpu_parallel_for(queue, n_tasks, scratch, total_split, w, err);
    if (status == 0)
        status = gr_cpu_parallel_for(queue, g->n_strips, scratch, find_carries, w, err);
    if (status == 0)
        status = gr_cpu_parallel_for(queue, n_tasks, scratch, scan_later_split, w, err);
    free(w->totals);
    return status;
}

int gr_cpu_scan(const gr_queue *queue, const gr_scan_job *job, gr_error *err)
{
    const int64_t length = job->plan->n_reduced_elements;
    work w = {.geometry = choose_geometry(job)};
    uint64_t *marks = NULL;
    if (job->n_heads > 0) {
        marks = calloc((size_t)gr_ceil_div(length, WORD_BITS), sizeof *marks);
        if (!marks) return gr_fail(err, GR_MEMORY_ERROR, "out of host memory");
    }
    for (int64_t i = 0; i < job->n_heads; i++) {
        const int64_t head = job->heads[i];
        if (head >= 0 && head < length) marks[head / WORD_BITS] |= UINT64_C(1) << head % WORD_BITS;
    }
    w.geometry.marks = marks;
    const int status = run_tasks(queue, &w, err);
    free(marks);
    return status;
}
