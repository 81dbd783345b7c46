/* The walk follows the output through memory, unless following the operands leaves fewer bytes to
 * transpose. An array that lies another way is transposed a block at a time. The block is then
 * about square: its columns follow the walk, and its rows follow that array. */
#include "cpu/axes/store_pattern.h"

#include "cpu/geometry.h"
#include "cpu/tuning.h"

/* The numbers of a plan's axes, innermost first. */
typedef struct {
    uint8_t axes[GR_MAX_DIMS];
} order;

static int itemsize_of(const gr_program *program, int k)
{
    if (k >= program->n_operands)
        return gr_itemsize(program->output_dtypes[k - program->n_operands]);
    return gr_itemsize(program->operands[k].dtype);
}

static const gr_axis *axis_at(const gr_plan *plan, const order *o, int place)
{
    return &plan->kept[o->axes[place]];
}

/* The place, from `first` on, of the axis along which array `k` takes the shortest steps. Axes that
 * it is broadcast over do not count. */
static int find_innermost(const gr_plan *plan, const order *o, int first, int k)
{
    int innermost = first;
    int64_t least = INT64_MAX;
    for (int place = first; place < plan->n_kept; place++) {
        const int64_t step = gr_abs(axis_at(plan, o, place)->stride_bytes[k]);
        if (step == 0 || step >= least) continue;
        least = step;
        innermost = place;
    }
    return innermost;
}

/* Moves the innermost of array `k`'s axes from `place` on to that place. */
static void bring_innermost(const gr_plan *plan, order *o, int place, int k)
{
    const int from = find_innermost(plan, o, place, k);
    const uint8_t axis = o->axes[from];
    memmove(o->axes + place + 1, o->axes + place, (size_t)(from - place));
    o->axes[place] = axis;
}

/* The first place at which the order leaps through array `k`, or -1 if by then it has gone through
 * so much of the array that the leap costs little. */
static int find_leap(const gr_plan *plan, const order *o, int k)
{
    const gr_program *program = plan->program;
    if (k < program->n_operands && program->operands[k].is_counter) return -1;
    int64_t run_bytes = itemsize_of(program, k);
    for (int place = 0; place < plan->n_kept && run_bytes < GR_CPU_UNTRANSPOSED_BYTES; place++) {
        const gr_axis *axis = axis_at(plan, o, place);
        if (axis->stride_bytes[k] != 0 && find_innermost(plan, o, place, k) != place) return place;
        run_bytes *= gr_min(axis->extent, GR_CPU_UNTRANSPOSED_BYTES);
    }
    return -1;
}

typedef struct {
    uint64_t arrays;
    int bytes;  /* Of an element of each, together. */
    int widest; /* The array with the widest elements. */
} transposition;

static transposition find_transposition(const gr_plan *plan, const order *o)
{
    transposition t = {0};
    for (int k = 0; k < gr_plan_index(plan); k++) {
        if (find_leap(plan, o, k) < 0) continue;
        const int itemsize = itemsize_of(plan->program, k);
        if (!t.arrays || itemsize > itemsize_of(plan->program, t.widest)) t.widest = k;
        t.arrays |= UINT64_C(1) << k;
        t.bytes += itemsize;
    }
    return t;
}

/* Shapes blocks whose rows follow array `k`, and puts the axes of those rows in their places. */
static void shape_squares(const gr_plan *plan, order *o, int k, int64_t capacity,
                          gr_cpu_store_pattern *p)
{
    const int leap = find_leap(plan, o, k), first_row_axis = find_innermost(plan, o, leap, k);
    int64_t inner = 1; /* The elements of all the column axes but the last. */
    for (int place = 0; place < leap; place++) inner *= axis_at(plan, o, place)->extent;
    const bool is_near = plan->n_kept_elements <= GR_CPU_NEAR_BYTES / itemsize_of(plan->program, k);
    if (is_near)
        capacity = gr_min(capacity, GR_CPU_NEAR_BAND_BYTES / itemsize_of(plan->program, k));
    int64_t side = 1;
    while (4 * side * side * inner <= capacity) side *= 2;
    if (is_near) side = gr_min(side, GR_CPU_NEAR_BAND_ROWS);

    int place = leap;
    for (; place + 1 < first_row_axis; place++) {
        const int64_t columns = inner * axis_at(plan, o, place)->extent;
        if (columns >= capacity / side) break;
        inner = columns;
    }
    p->n_column_axes = place + 1;
    p->n_columns = inner * axis_at(plan, o, place)->extent;
    for (place++; place < plan->n_kept; place++) {
        const bool fills_blocks = p->row_period * p->n_columns >= GR_CPU_MIN_STORE_BLOCK;
        if (p->row_period >= GR_CPU_MIN_ROW && fills_blocks) break;
        bring_innermost(plan, o, place, k);
        p->row_period *= axis_at(plan, o, place)->extent;
    }

    p->width = gr_min(p->n_columns, capacity / gr_min(p->row_period, side));
    const int64_t grain = inner > 1 ? inner : GR_CPU_LONG_RUN;
    if (p->width > grain && p->width < p->n_columns) p->width -= p->width % grain;
    p->height = gr_min(p->row_period, capacity / p->width);
    if (is_near && p->height > side && p->height < p->row_period) p->height -= p->height % side;
}

static void shape_rows(const gr_plan *plan, gr_cpu_store_pattern *p)
{
    /* A single step has no later ones to overlap with the wait for memory. */
    const int64_t capacity = gr_cpu_count_steps(plan->program) > 1
                                 ? gr_cpu_stream_elements(plan)
                                 : gr_cpu_block_elements(plan->program);
    p->n_column_axes = 1;
    p->n_columns = plan->kept[0].extent;
    for (int d = 1; d < plan->n_kept; d++)
        if (d == 1 || p->row_period * p->n_columns < GR_CPU_MIN_STORE_BLOCK)
            p->row_period *= plan->kept[d].extent;
    p->width = gr_min(p->n_columns, capacity);
    p->height = gr_min(p->row_period, capacity / p->width);
}

/* Copies the plan with its axes in this order, each in the direction in which array `k` rises. */
static void reorder(const gr_plan *plan, const order *o, int k, gr_plan *walked)
{
    memcpy(walked, plan, offsetof(gr_plan, kept));
    gr_axis_copy(walked->reduced, plan->reduced, plan->n_arrays);
    for (int place = 0; place < plan->n_kept; place++) {
        gr_axis *axis = &walked->kept[place];
        gr_axis_copy(axis, axis_at(plan, o, place), plan->n_arrays);
        if (axis->stride_bytes[k] < 0) gr_axis_flip(walked, axis);
    }
}

gr_cpu_store_pattern gr_cpu_choose_store_pattern(const gr_plan *plan, const gr_program *program,
                                                 gr_plan *walked)
{
    const int output = gr_plan_output(plan, 0);
    order by_lead = {{0}};
    for (int place = 0; place < plan->n_kept; place++) by_lead.axes[place] = (uint8_t)place;
    order by_output = by_lead;
    for (int place = 0; place < plan->n_kept; place++)
        bring_innermost(plan, &by_output, place, output);

    const transposition for_lead = find_transposition(plan, &by_lead);
    const transposition for_output = find_transposition(plan, &by_output);
    /* A cast or a copy gains by transposing into a buffer even if its output is the narrower. */
    const bool follows_lead = plan->program->n_operands > 1 && for_lead.bytes < for_output.bytes;
    const transposition t = follows_lead ? for_lead : for_output;
    order *o = follows_lead ? &by_lead : &by_output;

    gr_cpu_store_pattern p = {.row_period = 1, .transposed = t.arrays};
    if (t.arrays) shape_squares(plan, o, t.widest, gr_cpu_block_elements(program), &p);
    reorder(plan, o, follows_lead ? plan->lead : output, walked);
    walked->program = program;
    if (!t.arrays) shape_rows(walked, &p);
    return p;
}
