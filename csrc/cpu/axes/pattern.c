#include "cpu/axes/pattern.h"

#include "cpu/fold.h"
#include "cpu/map/machine.h"
#include "cpu/tuning.h"

/* How the lead operand lies in memory, from the inside out: `row` elements of one output, `run`
 * outputs, then `stack` times that for the same outputs. Any of them may be 1. */
typedef struct {
    int64_t row, run, stack;
    bool allows_large_tiles;
} nesting;

/* Passes the axes from `*next` on that lie inside `other`, and returns their elements. */
static int64_t take_inside(const gr_plan *plan, const gr_axis *axes, int n_axes, int *next,
                           const gr_axis *other)
{
    int64_t elements = 1;
    for (; *next < n_axes; ++*next) {
        if (other && other->extent > 1 && gr_axis_lies_inside(plan, other, &axes[*next])) break;
        elements *= gr_max(axes[*next].extent, 1);
    }
    return elements;
}

static nesting nesting_of(const gr_plan *plan, bool is_bare)
{
    int kept = 0, reduced = 0;
    nesting n = {.allows_large_tiles = is_bare && !gr_cpu_forced_small};
    n.row = take_inside(plan, plan->reduced, plan->n_reduced, &reduced, plan->kept);
    n.run = take_inside(plan, plan->kept, plan->n_kept, &kept,
                        reduced < plan->n_reduced ? &plan->reduced[reduced] : NULL);
    n.stack = take_inside(plan, plan->reduced, plan->n_reduced, &reduced,
                          kept < plan->n_kept ? &plan->kept[kept] : NULL);
    return n;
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

/* The most elements in a block that may have to be gathered. */
static int64_t block_elements(const gr_plan *plan, nesting n, int64_t usual)
{
    if (!n.allows_large_tiles) return usual;
    return GR_CPU_GATHERED_TILE_BYTES / gr_itemsize(plan->program->operands[0].dtype);
}

/* Whole runs along the innermost axis are moved faster than ragged ones. */
static int64_t in_whole_runs(int64_t count, const gr_axis *innermost)
{
    const int64_t run = gr_max(innermost->extent, 1);
    return count > run ? count - count % run : count;
}

static void shape_rows(const gr_plan *plan, nesting n, gr_cpu_geometry *g)
{
    const int64_t capacity = block_elements(plan, n, gr_cpu_stream_elements(plan));
    g->pattern = GR_CPU_ROWS;
    /* A strided row is copied anyway, so a block may as well have several. */
    const bool is_copied =
        n.allows_large_tiles &&
        plan->reduced[0].stride_bytes[0] != gr_itemsize(plan->program->operands[0].dtype);
    if (n.row > 1) g->reduced_period = is_copied ? n.row : period_of(plan->reduced, n.row);
    g->depth = in_whole_runs(even_piece(g->reduced_period, capacity), plan->reduced);
    g->width = gr_min(gr_min(capacity / g->depth, GR_CPU_MAX_CELLS), plan->n_kept_elements);
}

static void shape_columns(const gr_plan *plan, nesting n, gr_cpu_geometry *g)
{
    const int64_t capacity = block_elements(plan, n, gr_cpu_block_elements(plan->program));
    const int64_t most_depth = gr_min(gr_min(g->reduced_period, GR_CPU_MAX_DEPTH), capacity);
    const bool is_wide = n.row == 1 && n.run > (n.allows_large_tiles ? GR_CPU_BLOCK_RUN
                                                                     : capacity / GR_CPU_MIN_DEPTH);
    int64_t usual_depth = is_wide ? GR_CPU_WIDE_DEPTH : GR_CPU_MIN_DEPTH;
    if (n.allows_large_tiles) usual_depth = GR_CPU_BARE_DEPTH / (is_wide ? 2 : 1);
    /* A short row is read whole, so that its cache lines are fetched once. */
    const int64_t least_depth = gr_min(gr_max(n.row, usual_depth), most_depth);
    g->pattern = GR_CPU_COLUMNS;
    if (n.run >= GR_CPU_LONG_RUN && n.run >= GR_CPU_MIN_BLOCK / most_depth)
        g->kept_period = period_of(plan->kept, n.run);
    g->width = even_piece(g->kept_period, gr_min(capacity / least_depth, GR_CPU_MAX_CELLS));
    g->width = in_whole_runs(g->width, plan->kept);
    g->depth = in_whole_runs(gr_min(capacity / g->width, most_depth), plan->reduced);
}

/* Returns false, having done nothing, if no two rows fit side by side with `least_depth` elements
 * left for each cell. */
static bool shape_narrow(nesting n, int64_t capacity, int64_t most_cells, int64_t least_depth,
                         gr_cpu_geometry *g)
{
    int64_t copies = 1;
    while (n.run <= most_cells / (2 * copies) && 2 * copies * least_depth <= g->reduced_period)
        copies *= 2;
    if (copies == 1) return false;
    g->pattern = GR_CPU_NARROW;
    g->kept_period = g->width = n.run;
    g->copies = copies;
    g->depth = copies * gr_min(capacity / (copies * n.run), GR_CPU_MAX_DEPTH);
    return true;
}

/* Rows go side by side only if there are enough to fill a block. Long ones with gaps between them
 * would have to be copied first, which costs more than it saves. So does merging the copies of many
 * small tiles. */
static bool suits_narrow(const gr_plan *plan, nesting n)
{
    const int64_t stride_bytes = plan->kept[0].stride_bytes[plan->lead];
    const bool has_gaps = plan->reduced[0].stride_bytes[plan->lead] != n.run * stride_bytes;
    const bool has_many_blocks = n.allows_large_tiles && n.run < plan->n_kept_elements;
    const int64_t least = has_many_blocks ? GR_CPU_MIN_TILE : GR_CPU_MIN_BLOCK;
    return n.row * n.run * n.stack >= least && !(has_gaps && n.run >= GR_CPU_LONG_RUN);
}

/* Whether blocks that stay within the innermost axis of each kind are read where they lie, and are
 * large enough to be worth stopping at those axes' ends. */
static bool lies_in_tiles(const gr_plan *plan, const gr_axis *along, const gr_axis *across,
                          int64_t least_run)
{
    const int64_t itemsize = gr_itemsize(plan->program->operands[0].dtype);
    const bool is_flat = across->extent == 1 || across->stride_bytes[0] == along->extent * itemsize;
    return along->stride_bytes[0] == itemsize && (is_flat || along->extent >= least_run) &&
           along->extent * across->extent >= GR_CPU_MIN_TILE;
}

/* The innermost kept axis. If it is short, it takes in those that only the output keeps apart. */
static gr_axis joined_kept_axis(const gr_plan *plan)
{
    gr_axis joined;
    gr_axis_copy(&joined, plan->kept, 1);
    for (int d = 1; d < plan->n_kept && joined.extent < GR_CPU_MIN_BLOCK; d++) {
        if (plan->kept[d].stride_bytes[0] != joined.extent * joined.stride_bytes[0]) break;
        joined.extent *= plan->kept[d].extent;
    }
    return joined;
}

/* Returns false, having done nothing, unless the plan's array can be folded where it lies. */
static bool shape_large_tiles(const gr_plan *plan, nesting n, int pattern, gr_cpu_geometry *g)
{
    const gr_axis joined = joined_kept_axis(plan), *kept = &joined, *reduced = plan->reduced;
    const bool along_rows = pattern == GR_CPU_ROWS;
    if (plan->n_reduced_elements == 0 || !n.allows_large_tiles ||
        !(along_rows ? lies_in_tiles(plan, reduced, kept, 2)
                     : lies_in_tiles(plan, kept, reduced, GR_CPU_LONG_RUN)))
        return false;
    const int itemsize = gr_cpu_widest_itemsize(plan->program);
    const int64_t capacity = gr_min(GR_CPU_TILE_BYTES / itemsize, GR_CPU_TILE_ELEMENTS);
    g->kept_period = kept->extent;
    g->reduced_period = reduced->extent;
    if (pattern == GR_CPU_NARROW && n.run == kept->extent &&
        shape_narrow(n, capacity, capacity / GR_CPU_MAX_DEPTH, GR_CPU_WIDE_DEPTH, g))
        return true;
    g->pattern = along_rows ? GR_CPU_ROWS : GR_CPU_COLUMNS;
    if (along_rows) {
        g->depth = even_piece(reduced->extent, capacity);
        g->width = gr_min(gr_min(capacity / g->depth, GR_CPU_TILE_CELLS), kept->extent);
    } else {
        const int row_bytes =
            gr_cpu_is_cached(plan) ? GR_CPU_CACHED_ROW_BYTES : GR_CPU_TILE_ROW_BYTES;
        g->width = even_piece(kept->extent, gr_min(row_bytes / itemsize, GR_CPU_TILE_CELLS));
        g->depth = gr_min(GR_CPU_MAX_DEPTH, reduced->extent);
    }
    g->width = in_whole_runs(g->width, plan->kept);
    return true;
}

/* For an output of many rows with gaps between them, each of which would be a block. A tile has
 * several instead, with a cell for each. Returns false, having done nothing, for other plans. */
static bool shape_stacked_rows(const gr_plan *plan, nesting n, gr_cpu_geometry *g)
{
    const gr_axis *reduced = plan->reduced;
    const int dtype = plan->program->operands[0].dtype;
    const int64_t length = reduced[0].extent, row_bytes = length * gr_itemsize(dtype);
    /* A search among bools stops early only with one cell. */
    if (n.row <= length || dtype == GR_BOOL || !n.allows_large_tiles || length < GR_CPU_LONG_RUN ||
        !lies_in_tiles(plan, &reduced[0], &reduced[1], 0))
        return false;
    int64_t copies = GR_CPU_MAX_STACK;
    while (copies > reduced[1].extent || copies * row_bytes > GR_CPU_TILE_BYTES) copies /= 2;
    if (copies < GR_CPU_MIN_STACK) return false;
    g->pattern = GR_CPU_ROWS;
    g->reduced_period = length * reduced[1].extent;
    g->width = 1;
    g->depth = copies * length;
    g->copies = copies;
    return true;
}

/* Whether each output is one row, and its folds have a loop for however short a one. */
static bool has_short_rows(const gr_plan *plan, nesting n)
{
    for (int i = 0; i < plan->program->n_folds; i++)
        if (!gr_cpu_takes_short_rows(plan->program->folds[i])) return false;
    return n.row == plan->n_reduced_elements && plan->n_reduced == 1;
}

static void choose_blocks(const gr_plan *plan, bool is_bare, gr_cpu_geometry *g)
{
    const nesting n = nesting_of(plan, is_bare);
    const int64_t least_row =
        gr_max(GR_CPU_MIN_ROW, GR_CPU_MIN_ROW_BYTES / gr_cpu_widest_itemsize(plan->program));
    const int forced = gr_cpu_forced_pattern;
    if (forced == GR_CPU_PATTERN_COUNT && has_short_rows(plan, n) &&
        shape_large_tiles(plan, n, GR_CPU_ROWS, g))
        return;
    int pattern = forced;
    if (forced == GR_CPU_PATTERN_COUNT)
        pattern = plan->n_kept_elements == 1 || n.row >= least_row ? GR_CPU_ROWS
                  : suits_narrow(plan, n)                          ? GR_CPU_NARROW
                                                                   : GR_CPU_COLUMNS;
    const int64_t least_depth = forced == GR_CPU_NARROW ? 1 : GR_CPU_WIDE_DEPTH;
    if (pattern == GR_CPU_ROWS && shape_stacked_rows(plan, n, g)) return;
    if (shape_large_tiles(plan, n, pattern, g)) return;
    const int64_t capacity = block_elements(plan, n, gr_cpu_block_elements(plan->program));
    const int64_t usual_depth = n.allows_large_tiles ? GR_CPU_BARE_DEPTH : least_depth;
    const int64_t most_cells = gr_min(capacity / usual_depth, GR_CPU_MAX_CELLS);
    if (pattern == GR_CPU_ROWS)
        shape_rows(plan, n, g);
    else if (pattern == GR_CPU_COLUMNS || !shape_narrow(n, capacity, most_cells, least_depth, g))
        shape_columns(plan, n, g);
}

static void choose_tasks(const gr_plan *plan, gr_cpu_geometry *g)
{
    const int64_t length = gr_max(plan->n_reduced_elements, 1);
    const bool is_large = gr_cpu_has_large_tiles(plan, g);
    const bool has_tall_columns = g->pattern == GR_CPU_COLUMNS && length > g->depth && !is_large;
    g->strip_width =
        gr_min(g->width * (has_tall_columns ? GR_CPU_STRIP_BLOCKS : 1), g->kept_period);
    g->strips_per_period = gr_ceil_div(g->kept_period, g->strip_width);
    g->n_strips = plan->n_kept_elements / g->kept_period * g->strips_per_period;

    const int64_t task = gr_cpu_task_elements(plan);
    const int64_t most_splits = GR_CPU_MAX_PARTIALS / plan->n_kept_elements;
    int64_t least_length = GR_CPU_MIN_SPLIT * g->copies;
    if (is_large) least_length = gr_max(g->depth, GR_CPU_MAX_DEPTH);
    if (gr_cpu_forced_small) least_length = 1;
    const int64_t wanted = length / gr_max(task / g->strip_width, least_length);
    g->split_length =
        gr_round_up(gr_ceil_div(length, gr_max(gr_min(wanted, most_splits), 1)), g->depth);
    g->n_splits = gr_ceil_div(length, g->split_length);
    g->n_partials = g->n_splits > 1 ? g->n_splits * plan->n_kept_elements : 0;
    g->strips_per_task = gr_ceil_div(task, g->strip_width * gr_min(g->split_length, length));
}

/* One block and one task, for a single output. */
static gr_cpu_geometry single_row(int64_t length)
{
    return (gr_cpu_geometry){
        .pattern = GR_CPU_ROWS,
        .width = 1,
        .depth = length,
        .n_strips = 1,
        .n_splits = 1,
        .split_length = length,
        .kept_period = 1,
        .reduced_period = length,
        .copies = 1,
        .strip_width = 1,
        .strips_per_period = 1,
        .strips_per_task = 1,
    };
}

/* For such a plan, the general way of choosing would take a tenth of the call's time. */
static bool is_single_row(const gr_plan *plan)
{
    if (plan->n_kept_elements > 1 || gr_cpu_forced_pattern != GR_CPU_PATTERN_COUNT) return false;
    if (gr_cpu_is_tiny(plan)) return true;
    return plan->n_reduced == 1 && plan->n_reduced_elements <= gr_cpu_block_elements(plan->program);
}

gr_cpu_geometry gr_cpu_choose_geometry(const gr_plan *plan)
{
    if (is_single_row(plan)) return single_row(gr_max(plan->n_reduced_elements, 1));
    const bool is_bare = gr_cpu_is_bare(plan);
    gr_cpu_geometry g = {
        .kept_period = plan->n_kept_elements,
        .reduced_period = gr_max(plan->n_reduced_elements, 1),
        .copies = 1,
        .reads_integers = is_bare && gr_cpu_count_steps(plan->program) > 0,
    };
    choose_blocks(plan, is_bare, &g);
    choose_tasks(plan, &g);
    return g;
}
