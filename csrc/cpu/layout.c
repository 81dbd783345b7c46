#include "cpu/layout.h"

#include "cpu/machine.h"
#include "cpu/tuning.h"

_Atomic int gr_cpu_forced_pattern = GR_CPU_PATTERN_COUNT;
_Atomic bool gr_cpu_forced_small;

enum { SMALL_BLOCK = 64 };

int64_t gr_cpu_block_elements(const gr_program *program)
{
    return gr_cpu_forced_small ? SMALL_BLOCK : gr_cpu_block_capacity(program);
}

int64_t gr_cpu_task_elements(const gr_plan *plan)
{
    const int64_t total = plan->n_kept_elements * plan->n_reduced_elements;
    const int64_t least =
        gr_cpu_forced_small ? SMALL_BLOCK : GR_CPU_TASK_BYTES / gr_cpu_element_cost(plan->program);
    return gr_max(least, gr_ceil_div(total, GR_CPU_MAX_TASKS));
}

/* How many positions along `axes` the lead operand passes in memory before `other` moves on. */
static int64_t extent_inside(const gr_plan *plan, const gr_axis *axes, int n_axes,
                             const gr_axis *other)
{
    const int64_t limit = gr_abs(other->stride_bytes[plan->lead]);
    int64_t extent = axes[0].extent;
    for (int d = 1; d < n_axes && (limit == 0 || gr_abs(axes[d].stride_bytes[plan->lead]) < limit);
         d++)
        extent *= axes[d].extent;
    return gr_max(extent, 1);
}

/* The size of the fewest equal pieces, of at most `most`, that cover `extent`. */
static int64_t even_piece(int64_t extent, int64_t most)
{
    if (extent <= most) return extent;
    const int64_t piece = gr_ceil_div(extent, gr_ceil_div(extent, most));
    return gr_min(gr_round_up(piece, GR_CPU_LONG_RUN), most);
}

static int64_t period_of(const gr_axis *innermost, int64_t run)
{
    return innermost->extent >= GR_CPU_BLOCK_RUN ? innermost->extent : run;
}

static void lay_out_rows(const gr_plan *plan, int64_t run, int64_t capacity, gr_cpu_layout *l)
{
    const int64_t itemsize = gr_cpu_widest_itemsize(plan->program);
    if (plan->n_kept_elements * plan->n_reduced_elements > GR_CPU_CACHED_BYTES / itemsize)
        capacity = gr_min(capacity, GR_CPU_STREAM_BLOCK_BYTES / itemsize);
    l->pattern = GR_CPU_ROWS;
    l->reduced_period = period_of(plan->reduced, run);
    l->depth = even_piece(l->reduced_period, capacity);
    l->width = gr_min(gr_min(capacity / l->depth, GR_CPU_MAX_LANES), plan->n_kept_elements);
}

static void lay_out_columns(const gr_plan *plan, int64_t run, int64_t min_depth, int64_t capacity,
                            gr_cpu_layout *l)
{
    l->pattern = GR_CPU_COLUMNS;
    if (run >= GR_CPU_LONG_RUN) l->kept_period = period_of(plan->kept, run);
    l->width = even_piece(l->kept_period, gr_min(capacity / min_depth, GR_CPU_MAX_LANES));
    l->depth = gr_min(gr_min(capacity / l->width, GR_CPU_MAX_DEPTH), l->reduced_period);
}

/* Rows side by side for a strip of `run` outputs, leaving each lane `min_depth` elements. */
static int64_t count_copies(int64_t run, int64_t length, int64_t min_depth, int64_t capacity)
{
    const int64_t most_lanes = gr_min(capacity / min_depth, GR_CPU_MAX_LANES);
    int64_t copies = 1;
    while (run <= most_lanes / (2 * copies) && 2 * copies * min_depth <= length) copies *= 2;
    return copies;
}

static void lay_out_narrow(int64_t run, int64_t copies, int64_t capacity, gr_cpu_layout *l)
{
    l->pattern = GR_CPU_NARROW;
    l->kept_period = l->width = run;
    l->copies = copies;
    l->depth = copies * gr_min(capacity / (copies * run), GR_CPU_MAX_DEPTH);
}

static void choose_blocks(const gr_plan *plan, gr_cpu_layout *l)
{
    const int forced = gr_cpu_forced_pattern;
    const int64_t capacity = gr_cpu_block_elements(plan->program);
    const int64_t length = l->reduced_period;
    const bool reduces_inner = gr_plan_reduces_inner(plan);
    const int64_t row = extent_inside(plan, plan->reduced, plan->n_reduced, plan->kept);
    const bool has_long_rows =
        plan->n_kept_elements == 1 || (reduces_inner && row >= GR_CPU_MIN_ROW);
    if (forced == GR_CPU_PATTERN_COUNT ? has_long_rows : forced == GR_CPU_ROWS) {
        lay_out_rows(plan, row, capacity, l);
        return;
    }

    const int64_t run = reduces_inner
                            ? plan->n_kept_elements
                            : extent_inside(plan, plan->kept, plan->n_kept, plan->reduced);
    /* A short row is read whole, so that its cache lines are fetched once. */
    const int64_t min_depth = gr_min(length, reduces_inner ? GR_CPU_MIN_ROW : GR_CPU_MIN_DEPTH);
    const int64_t copies =
        count_copies(run, length, forced == GR_CPU_NARROW ? 1 : GR_CPU_MAX_DEPTH / 2, capacity);
    if (copies > 1 && forced != GR_CPU_COLUMNS &&
        (forced == GR_CPU_NARROW || copies * run >= GR_CPU_MIN_ROW))
        lay_out_narrow(run, copies, capacity, l);
    else
        lay_out_columns(plan, run, min_depth, capacity, l);
}

static void choose_tasks(const gr_plan *plan, gr_cpu_layout *l)
{
    const int64_t length = gr_max(plan->n_reduced_elements, 1);
    const bool has_tall_columns = l->pattern == GR_CPU_COLUMNS && length > l->depth;
    l->strip_width =
        gr_min(l->width * (has_tall_columns ? GR_CPU_STRIP_BLOCKS : 1), l->kept_period);
    l->strips_per_period = gr_ceil_div(l->kept_period, l->strip_width);
    l->n_strips = plan->n_kept_elements / l->kept_period * l->strips_per_period;

    const int64_t task = gr_cpu_task_elements(plan);
    const int64_t state_bytes = plan->program->state_words * (int64_t)sizeof(uint64_t);
    const int64_t most_splits = GR_CPU_PARTIAL_BYTES / state_bytes / plan->n_kept_elements;
    const int64_t least_length = gr_cpu_forced_small ? 1 : GR_CPU_MIN_SPLIT * l->copies;
    const int64_t wanted = length / gr_max(task / l->strip_width, least_length);
    l->split_length =
        gr_round_up(gr_ceil_div(length, gr_max(gr_min(wanted, most_splits), 1)), l->depth);
    l->n_splits = gr_ceil_div(length, l->split_length);
    l->strips_per_task = gr_ceil_div(task, l->strip_width * gr_min(l->split_length, length));
}

gr_cpu_layout gr_cpu_choose_layout(const gr_plan *plan)
{
    gr_cpu_layout l = {
        .kept_period = plan->n_kept_elements,
        .reduced_period = gr_max(plan->n_reduced_elements, 1),
        .copies = 1,
    };
    choose_blocks(plan, &l);
    choose_tasks(plan, &l);
    return l;
}
