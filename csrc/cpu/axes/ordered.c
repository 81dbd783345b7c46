/* Custom ops on the CPU. core/ordered.h describes the method. */
#include "core/ordered.h"

#include <stdlib.h>

#include "cpu/geometry.h"
#include "cpu/map/machine.h"
#include "cpu/pool.h"
#include "cpu/vector/isa.h"

/* A plane is one field of many items, or their `filled` flags, which come after the fields. */
enum { MAX_PLANES = GR_MAX_FIELDS + 1, WIDEST_BYTES = 16 };

typedef struct {
    const gr_ordered_job *job;
    int n_fields, n_planes; /* The flags are left out if every item must be filled. */
    int itemsizes[MAX_PLANES];
    /* A block is `depth` elements of each of a strip of `width` outputs. */
    int64_t width, depth;
    bool by_rows; /* Whether a queue's items are neighbours in memory, or else the queues' are. */
    int64_t n_strips, strips_per_task;
    gr_pieces pieces;
} geometry;

/* One thread's queues for one strip. */
typedef struct {
    const geometry *geometry;
    gr_cpu_machine map, op;
    char *items[MAX_PLANES];                    /* Twice the depth for each output. */
    char *left[MAX_PLANES], *right[MAX_PLANES]; /* The pairs being joined. */
    char *blends[2];                            /* One plane each. */
    int64_t *closes, *results;                  /* For each place, and for each output. */
    int64_t first_output, n_outputs, n_places;
    /* Whether `closes` is being kept. It need not be while only the first place closes a segment,
     * since that is never a `b`. */
    bool has_closes;
    int64_t n_moving; /* The places that a running program's values go to. */
} queues;

/* An upper bound on what start_queues takes. */
static int64_t scratch_bytes(const geometry *g)
{
    const int64_t block = g->width * g->depth;
    int64_t item_bytes = 2 * WIDEST_BYTES + 3 * (int64_t)sizeof(int64_t);
    for (int p = 0; p < g->n_planes; p++) item_bytes += 4 * (int64_t)g->itemsizes[p];
    return gr_cpu_machine_bytes(g->job->plan->program, block) +
           gr_cpu_machine_bytes(g->job->op, block) + (int64_t)sizeof(gr_plan) + block * item_bytes +
           (int64_t)(3 * MAX_PLANES + 7) * 2 * GR_CPU_ALIGNMENT;
}

static void start_queues(queues *q, const geometry *g, gr_cpu_worker *worker)
{
    char *memory = worker->scratch;
    const int64_t block = g->width * g->depth;
    const gr_plan *plan = g->job->plan;
    q->geometry = g;
    for (int p = 0; p < g->n_planes; p++) {
        q->items[p] = gr_cpu_take(&memory, 2 * block * g->itemsizes[p]);
        q->left[p] = gr_cpu_take(&memory, block * g->itemsizes[p]);
        q->right[p] = gr_cpu_take(&memory, block * g->itemsizes[p]);
    }
    for (int i = 0; i < 2; i++) q->blends[i] = gr_cpu_take(&memory, block * WIDEST_BYTES);
    q->closes = (int64_t *)gr_cpu_take(&memory, 2 * g->depth * (int64_t)sizeof(int64_t));
    q->results = (int64_t *)gr_cpu_take(&memory, g->width * (int64_t)sizeof(int64_t));
    gr_plan *op_plan = (gr_plan *)gr_cpu_take(&memory, sizeof *op_plan);
    gr_cpu_machine_init(&q->map, plan, block, worker,
                        gr_cpu_take(&memory, gr_cpu_machine_bytes(plan->program, block)));
    const gr_cpu_pairing pairs = {g->job->op, g->job->op_inputs, g->n_fields,
                                  q->left,    q->right,          block};
    gr_cpu_machine_init_op(&q->op, op_plan, pairs, worker, memory);
}

/* The number of an item, among `n_places` places for each output. */
static int64_t item_at(const queues *q, int64_t n_places, int64_t output, int64_t place)
{
    return q->geometry->by_rows ? output * n_places + place : place * q->n_outputs + output;
}

static int64_t queued_at(const queues *q, int64_t output, int64_t place)
{
    return item_at(q, 2 * q->geometry->depth, output, place);
}

/* Every `step`th place of a plane of the queues, from `place` on. */
static gr_cpu_grid queued(const queues *q, int plane, int64_t place, int64_t step)
{
    const int64_t size = q->geometry->itemsizes[plane];
    const int64_t address = (intptr_t)(q->items[plane] + queued_at(q, 0, place) * size);
    const int64_t next_output = queued_at(q, 1, 0) * size;
    const int64_t next_place = queued_at(q, 0, step) * size;
    return q->geometry->by_rows ? (gr_cpu_grid){address, next_output, next_place}
                                : (gr_cpu_grid){address, next_place, next_output};
}

static gr_cpu_grid dense(const queues *q, int plane, const char *data, int64_t n_places)
{
    const int64_t size = q->geometry->itemsizes[plane];
    return (gr_cpu_grid){(intptr_t)data, (q->geometry->by_rows ? n_places : q->n_outputs) * size,
                         size};
}

static void copy(const queues *q, int plane, gr_cpu_grid to, gr_cpu_grid from, int64_t n_places)
{
    const bool by_rows = q->geometry->by_rows;
    gr_cpu_isa->copy(to, from, by_rows ? q->n_outputs : n_places, by_rows ? n_places : q->n_outputs,
                     q->geometry->itemsizes[plane]);
}

GR_INLINE void copy_element(char *to, const char *from, int itemsize)
{
    switch (itemsize) {
    case 1: memcpy(to, from, 1); break;
    case 2: memcpy(to, from, 2); break;
    case 4: memcpy(to, from, 4); break;
    case 8: memcpy(to, from, 8); break;
    default: memcpy(to, from, WIDEST_BYTES); break;
    }
}

static int64_t plane_of(const geometry *g, const gr_items *items, int plane)
{
    return plane < g->n_fields ? items->fields[plane] : items->filled;
}

/* Swaps an item of `planes` with the result of one output's segment. */
static void trade(const queues *q, char *const *planes, int64_t item, int64_t output,
                  int64_t segment)
{
    const geometry *g = q->geometry;
    const int64_t result = q->results[output] + segment * g->job->segments.result_step;
    for (int p = 0; p < g->n_planes; p++) {
        const int size = g->itemsizes[p];
        char *ours = planes[p] + item * size;
        char *theirs = gr_cpu_pointer(plane_of(g, &g->job->results, p) + result * size);
        char held[WIDEST_BYTES];
        copy_element(held, ours, size);
        copy_element(ours, theirs, size);
        copy_element(theirs, held, size);
    }
}

static void take_mapped(void *context, int field, gr_cpu_values values, gr_cpu_values mask)
{
    const queues *q = context;
    const geometry *g = q->geometry;
    const gr_cpu_grid from = {(intptr_t)values.data, values.pitch_bytes, g->itemsizes[field]};
    copy(q, field, queued(q, field, q->n_places, 1), from, q->n_moving);
    if (field > 0 || g->n_planes == g->n_fields) return;
    static const uint8_t yes = 1;
    const gr_cpu_grid flags = mask.data ? (gr_cpu_grid){(intptr_t)mask.data, mask.pitch_bytes, 1}
                                        : (gr_cpu_grid){(intptr_t)&yes, 0, 0};
    copy(q, g->n_fields, queued(q, g->n_fields, q->n_places, 1), flags, q->n_moving);
}

/* Notes what the elements from `rest->begin` to `end` close, and moves each that is the last of its
 * segment to that segment's result. */
static void close_segments(queues *q, gr_stretch *rest, int64_t end)
{
    const gr_segments *segments = &q->geometry->job->segments;
    if (!q->has_closes) {
        if (!gr_stretch_may_close(segments, rest, end)) return;
        for (int64_t place = 0; place < q->n_places; place++) q->closes[place] = GR_CLOSES_NONE;
        q->has_closes = true;
    }
    int64_t *closes = q->closes + q->n_places;
    for (int64_t i = rest->begin; i < end; i++)
        closes[i - rest->begin] = segments->closes ? segments->closes[i] : GR_CLOSES_NONE;
    if (segments->closes) return;
    for (; rest->segment < segments->count; rest->segment++) {
        const int64_t stop = segments->offsets[rest->segment + 1];
        if (stop > end) break;
        if (stop <= gr_max(segments->offsets[rest->segment], rest->begin)) continue;
        const int64_t last = stop - 1 - rest->begin;
        closes[last] = rest->segment;
        for (int64_t output = 0; output < q->n_outputs; output++)
            trade(q, q->items, queued_at(q, output, q->n_places + last), output, rest->segment);
    }
}

/* This, halve and reduce_strip return false if the worker has been stopped. */
static bool append(queues *q, gr_stretch *rest)
{
    const geometry *g = q->geometry;
    q->n_moving = gr_min(g->depth, rest->end - rest->begin);
    const gr_cpu_range outputs = gr_cpu_kept(g->job->plan, q->first_output, q->n_outputs);
    const gr_cpu_range elements = gr_cpu_reduced(g->job->plan, rest->begin, q->n_moving);
    const gr_cpu_block block =
        g->by_rows ? (gr_cpu_block){outputs, elements} : (gr_cpu_block){elements, outputs};
    if (!gr_cpu_evaluate(&q->map, &block, take_mapped, q)) return false;
    if (g->job->segments.offsets) close_segments(q, rest, rest->begin + q->n_moving);
    rest->begin += q->n_moving;
    q->n_places += q->n_moving;
    return true;
}

/* Where one of a pair is unfilled, the other takes the place of the op's value. */
static void take_joined(void *context, int field, gr_cpu_values values, gr_cpu_values mask)
{
    const queues *q = context;
    const geometry *g = q->geometry;
    const char *joined = values.data;
    if (g->n_planes > g->n_fields) {
        const int64_t n = q->n_moving * q->n_outputs;
        gr_cpu_isa->select(q->blends[0], (const uint8_t *)q->right[g->n_fields], false, joined,
                           q->left[field], false, g->itemsizes[field], n);
        gr_cpu_isa->select(q->blends[1], (const uint8_t *)q->left[g->n_fields], false, q->blends[0],
                           q->right[field], false, g->itemsizes[field], n);
        joined = q->blends[1];
    }
    copy(q, field, queued(q, field, 0, 1), dense(q, field, joined, q->n_moving), q->n_moving);
}

static void join_flags(const queues *q)
{
    const int plane = q->geometry->n_fields;
    const uint8_t *left = (const uint8_t *)q->left[plane];
    gr_cpu_isa->select(q->blends[0], left, false, left, q->right[plane], false, 1,
                       q->n_moving * q->n_outputs);
    copy(q, plane, queued(q, plane, 0, 1), dense(q, plane, q->blends[0], q->n_moving), q->n_moving);
}

/* Before the op, a `b` that closes a segment changes places with the result that waits there.
 * After it, the joined item changes places with that `b`. */
static void trade_closed(const queues *q, bool is_joined)
{
    const char *left_filled = q->left[q->geometry->n_fields];
    const int64_t *closes = q->closes;
    for (int64_t pair = 0, pairs = q->n_moving; pair < pairs; pair++) {
        const int64_t segment = closes[2 * pair + 1];
        if (segment == GR_CLOSES_NONE) continue;
        for (int64_t output = 0; output < q->n_outputs; output++) {
            const int64_t item = item_at(q, pairs, output, pair);
            if (!left_filled[item]) continue;
            trade(q, is_joined ? q->items : q->right, is_joined ? queued_at(q, output, pair) : item,
                  output, segment);
        }
    }
}

static void join_closes(queues *q)
{
    int64_t *closes = q->closes;
    bool later_closes = false;
    for (int64_t place = 0, n = q->n_places; place < n; place += 2) {
        const bool keeps_left = closes[place] != GR_CLOSES_NONE || place + 1 == n;
        closes[place / 2] = closes[keeps_left ? place : place + 1];
        later_closes |= place > 0 && closes[place / 2] != GR_CLOSES_NONE;
    }
    q->has_closes = later_closes;
}

static bool halve(queues *q)
{
    const geometry *g = q->geometry;
    const int64_t pairs = q->n_moving = q->n_places / 2;
    for (int p = 0; p < g->n_planes; p++) {
        copy(q, p, dense(q, p, q->left[p], pairs), queued(q, p, 0, 2), pairs);
        copy(q, p, dense(q, p, q->right[p], pairs), queued(q, p, 1, 2), pairs);
    }
    if (q->has_closes) trade_closed(q, false);
    const gr_cpu_block block = gr_cpu_single_row(gr_cpu_kept(q->op.plan, 0, pairs * q->n_outputs));
    if (!gr_cpu_evaluate(&q->op, &block, take_joined, q)) return false;
    if (g->n_planes > g->n_fields) join_flags(q);
    if (q->has_closes) {
        trade_closed(q, true);
        join_closes(q);
    }
    if (q->n_places % 2) /* The last item had no partner, and only moves up. */
        for (int p = 0; p < g->n_planes; p++)
            copy(q, p, queued(q, p, pairs, 1), queued(q, p, 2 * pairs, 1), 1);
    q->n_places -= pairs;
    return true;
}

/* Writes the one item that is left in each queue, or an unfilled one if none is. */
static void write_items(const queues *q, int64_t piece)
{
    const geometry *g = q->geometry;
    const bool is_whole = g->pieces.count == 1;
    const gr_items *to = is_whole ? &g->job->results : &g->pieces.items;
    for (int64_t output = 0; output < q->n_outputs; output++) {
        const int64_t item = queued_at(q, output, 0);
        const int64_t at =
            is_whole ? q->results[output] : (q->first_output + output) * g->pieces.count + piece;
        for (int f = 0; f < g->n_fields; f++) {
            const int size = g->itemsizes[f];
            copy_element(gr_cpu_pointer(to->fields[f] + at * size), q->items[f] + item * size,
                         size);
        }
        if (!to->filled) continue;
        const bool has_flags = g->n_planes > g->n_fields;
        const bool is_filled = q->n_places > 0 && (!has_flags || q->items[g->n_fields][item]);
        *gr_cpu_pointer(to->filled + at) = (char)is_filled;
    }
}

static bool reduce_strip(queues *q, int64_t strip, int64_t piece)
{
    const geometry *g = q->geometry;
    const gr_plan *plan = g->job->plan;
    q->first_output = strip * g->width;
    q->n_outputs = gr_min(g->width, plan->n_kept_elements - q->first_output);
    q->n_places = 0;
    q->has_closes = false;
    const gr_cpu_block outputs =
        gr_cpu_single_row(gr_cpu_kept(plan, q->first_output, q->n_outputs));
    gr_cpu_gather(&outputs, gr_cpu_counter(plan, gr_plan_output(plan, 0)), (char *)q->results);

    gr_stretch rest =
        gr_piece_stretch(&g->job->segments, &g->pieces, piece, plan->n_reduced_elements);
    while (rest.begin < rest.end) {
        if (!append(q, &rest)) return false;
        if (q->n_places > g->depth && !halve(q)) return false;
    }
    while (q->n_places > 1)
        if (!halve(q)) return false;
    if (g->pieces.count > 1 && strip == 0) g->pieces.closes[piece] = rest.closes;
    if (g->pieces.count > 1 || !g->job->segments.offsets) write_items(q, piece);
    return true;
}

static void run_task(void *context, int64_t task, gr_cpu_worker *worker)
{
    const geometry *g = context;
    queues q;
    start_queues(&q, g, worker);
    const int64_t first = task / g->pieces.count * g->strips_per_task;
    for (int64_t strip = first; strip < gr_min(first + g->strips_per_task, g->n_strips); strip++)
        if (gr_cpu_stopped(worker) || !reduce_strip(&q, strip, task % g->pieces.count)) return;
}

static void shape_blocks(geometry *g)
{
    const gr_plan *plan = g->job->plan;
    const int64_t length = gr_max(plan->n_reduced_elements, 1);
    const int64_t outputs = plan->n_kept_elements;
    const int64_t capacity =
        gr_min(gr_min(gr_cpu_block_elements(plan->program), gr_cpu_block_elements(g->job->op)),
               GR_CPU_ORDERED_BLOCK);
    const bool reduces_inner = gr_plan_reduces_inner(plan);
    g->by_rows = outputs < GR_CPU_MIN_ROW || (reduces_inner && length >= GR_CPU_LONG_RUN);
    int64_t depth = reduces_inner ? GR_CPU_LONG_RUN : GR_CPU_MIN_DEPTH;
    if (g->by_rows) depth = GR_CPU_BLOCK_RUN;
    g->width = gr_min(outputs, gr_max(capacity / gr_min(depth, length), 1));
    if (!reduces_inner && g->by_rows) g->width = outputs;
    g->depth = gr_min(length, capacity / g->width);
}

static geometry choose_geometry(const gr_ordered_job *job)
{
    const gr_plan *plan = job->plan;
    geometry g = {.job = job, .n_fields = plan->program->n_folds};
    g.n_planes = g.n_fields + (plan->program->has_mask || job->segments.offsets);
    for (int f = 0; f < g.n_fields; f++)
        g.itemsizes[f] = gr_itemsize(plan->program->folds[f].dtype);
    g.itemsizes[g.n_fields] = 1;
    shape_blocks(&g);
    const int64_t task = gr_cpu_task_elements(plan);
    g.n_strips = gr_ceil_div(plan->n_kept_elements, g.width);
    g.pieces = gr_pieces_cut(job, plan->n_reduced_elements / gr_ceil_div(task, g.width), g.depth);
    g.strips_per_task = gr_ceil_div(task, g.width * g.pieces.length);
    return g;
}

int gr_cpu_run_ordered(const gr_queue *queue, const gr_ordered_job *job, gr_error *err)
{
    geometry g = choose_geometry(job);
    const int64_t n_cleared = gr_results_to_clear(job);
    if (n_cleared) memset((void *)job->results.filled, 0, (size_t)n_cleared);
    void *memory = NULL;
    if (g.pieces.count > 1) {
        const int64_t bytes = gr_pieces_place(job, &g.pieces, 0);
        memory = malloc((size_t)bytes);
        if (!memory) return gr_fail(err, GR_MEMORY_ERROR, "out of host memory");
        gr_pieces_place(job, &g.pieces, (intptr_t)memory);
    }
    const int64_t n_tasks = gr_ceil_div(g.n_strips, g.strips_per_task) * g.pieces.count;
    int status = gr_cpu_parallel_for(queue, n_tasks, scratch_bytes(&g), run_task, &g, err);
    if (status == 0 && memory) status = gr_pieces_join(queue, job, &g.pieces, err);
    free(memory);
    return status;
}
