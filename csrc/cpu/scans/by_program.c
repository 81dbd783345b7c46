/* Scans by any op. A block's rows are positions, and one run of the op's program joins many pairs
 * of them: those of one level of Brent and Kung's tree, which takes two joins for each element. */
#include "cpu/scans/strip.h"
#include "cpu/tuning.h"
#include "cpu/vector/isa.h"

/* Every `step`th row of the block, `count` of them. */
typedef struct {
    int64_t first, step, count;
} rows;

typedef struct {
    gr_plan op_plan;
    gr_cpu_machine op;
    char *items[GR_MAX_FIELDS];                       /* The block. */
    char *left[GR_MAX_FIELDS], *right[GR_MAX_FIELDS]; /* The pairs being joined. */
    /* For each row, whether a head is among the elements that it stands for. */
    bool *is_cut, has_heads;
    rows joined; /* Where the running op's results go. */
} memory;

static bool choose(gr_cpu_scan_geometry *g)
{
    g->n_planes = gr_scan_fields(g->job);
    for (int f = 0; f < g->n_planes; f++) g->itemsizes[f] = gr_itemsize(gr_scan_dtype(g->job, f));
    return !g->job->is_sequential;
}

static int64_t field_bytes(const gr_cpu_scan_geometry *g, int field)
{
    return gr_cpu_spaced(g->width * g->depth * g->itemsizes[field]);
}

static int64_t own_bytes(const gr_cpu_scan_geometry *g)
{
    int64_t bytes = gr_cpu_spaced(sizeof(memory)) + gr_cpu_spaced(g->depth);
    for (int f = 0; f < g->n_planes; f++) bytes += 3 * field_bytes(g, f);
    return bytes + gr_cpu_machine_bytes(g->job->op, g->width * g->depth);
}

static void start(gr_cpu_strip *strip)
{
    const gr_cpu_scan_geometry *g = strip->geometry;
    const int64_t block = g->width * g->depth;
    char *next = strip->own;
    memory *own = (memory *)gr_cpu_take(&next, sizeof *own);
    own->is_cut = (bool *)gr_cpu_take(&next, g->depth);
    for (int f = 0; f < g->n_planes; f++) {
        own->items[f] = gr_cpu_take(&next, block * g->itemsizes[f]);
        own->left[f] = gr_cpu_take(&next, block * g->itemsizes[f]);
        own->right[f] = gr_cpu_take(&next, block * g->itemsizes[f]);
    }
    const gr_cpu_pairing pairs = {g->job->op, g->job->op_inputs, g->n_planes,
                                  own->left,  own->right,        block};
    gr_cpu_machine_init_op(&own->op, &own->op_plan, pairs, strip->map.worker, next);
}

static int64_t row_bytes(const gr_cpu_strip *strip, int field)
{
    return strip->n_lines * strip->geometry->itemsizes[field];
}

static char *row_at(const gr_cpu_strip *strip, int field, int64_t row)
{
    return ((const memory *)strip->own)->items[field] + row * row_bytes(strip, field);
}

static char *state_of(const gr_cpu_strip *strip, char *states, int field)
{
    return states + field * strip->geometry->plane_bytes;
}

/* The steps are in rows. */
static void copy_rows(const gr_cpu_strip *strip, int field, char *to, int64_t to_step,
                      const char *from, int64_t from_step, int64_t count)
{
    const int64_t bytes = row_bytes(strip, field);
    if (bytes <= GR_CPU_ITEM_BYTES) {
        gr_cpu_isa->copy((gr_cpu_grid){(intptr_t)to, 0, to_step * bytes},
                         (gr_cpu_grid){(intptr_t)from, 0, from_step * bytes}, 1, count, (int)bytes);
        return;
    }
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * to_step * bytes, from + i * from_step * bytes, (size_t)bytes);
}

static void take_joined(void *context, int field, gr_cpu_values values, gr_cpu_values mask)
{
    const gr_cpu_strip *strip = context;
    const rows to = ((const memory *)strip->own)->joined;
    copy_rows(strip, field, row_at(strip, field, to.first), to.step, values.data, 1, to.count);
}

/* Joins `left` to some rows, and then puts back those for which `is_cut` is `spared`. */
static bool join_left(gr_cpu_strip *strip, rows to, bool spared)
{
    memory *own = strip->own;
    const int n_fields = strip->geometry->n_planes;
    for (int f = 0; f < n_fields; f++)
        copy_rows(strip, f, own->right[f], 1, row_at(strip, f, to.first), to.step, to.count);
    own->joined = to;
    const gr_cpu_range pairs = gr_cpu_kept(&own->op_plan, 0, to.count * strip->n_lines);
    const gr_cpu_block block = gr_cpu_single_row(pairs);
    if (!gr_cpu_evaluate(&own->op, &block, take_joined, strip)) return false;
    for (int64_t i = 0, row = to.first; own->has_heads && i < to.count; i++, row += to.step)
        for (int f = 0; f < n_fields && own->is_cut[row] == spared; f++)
            memcpy(row_at(strip, f, row), own->right[f] + i * row_bytes(strip, f),
                   (size_t)row_bytes(strip, f));
    return true;
}

/* Joins to each of some rows the one that is `distance` before it. */
static bool join_earlier(gr_cpu_strip *strip, rows to, int64_t distance)
{
    memory *own = strip->own;
    if (to.count == 0) return true;
    for (int f = 0; f < strip->geometry->n_planes; f++)
        copy_rows(strip, f, own->left[f], 1, row_at(strip, f, to.first - distance), to.step,
                  to.count);
    if (!join_left(strip, to, true)) return false;
    for (int64_t i = 0, row = to.first; own->has_heads && i < to.count; i++, row += to.step)
        own->is_cut[row] |= own->is_cut[row - distance];
    return true;
}

static bool join_states(gr_cpu_strip *strip)
{
    const memory *own = strip->own;
    for (int f = 0; f < strip->geometry->n_planes; f++)
        memcpy(own->left[f], state_of(strip, strip->states, f), (size_t)row_bytes(strip, f));
    return join_left(strip, (rows){0, 1, 1}, true);
}

static bool join_initial(gr_cpu_strip *strip, int64_t n_rows)
{
    const gr_cpu_scan_geometry *g = strip->geometry;
    const memory *own = strip->own;
    for (int f = 0; f < g->n_planes; f++)
        gr_cpu_isa->copy((gr_cpu_grid){(intptr_t)own->left[f], 0, g->itemsizes[f]},
                         (gr_cpu_grid){(intptr_t)&g->job->initial[f], 0, 0}, 1,
                         n_rows * strip->n_lines, g->itemsizes[f]);
    return join_left(strip, (rows){0, 1, n_rows}, false);
}

static bool scan_by_tree(gr_cpu_strip *strip)
{
    const int64_t n = strip->n_positions;
    int64_t d = 1;
    for (; 2 * d <= n; d *= 2)
        if (!join_earlier(strip, (rows){2 * d - 1, 2 * d, n / (2 * d)}, d)) return false;
    /* A full block is a power of two deep, so its last row is done by now. */
    for (d /= 2; d > 0 && strip->writes; d /= 2)
        if (!join_earlier(strip, (rows){3 * d - 1, 2 * d, (n - d) / (2 * d)}, d)) return false;
    return true;
}

static bool scan_by_rows(gr_cpu_strip *strip)
{
    for (int64_t row = 1; row < strip->n_positions; row++)
        if (!join_earlier(strip, (rows){row, 1, 1}, 1)) return false;
    return true;
}

static void take_mapped(void *context, int field, gr_cpu_values values, gr_cpu_values mask)
{
    const gr_cpu_strip *strip = context;
    memcpy(row_at(strip, field, 0), values.data,
           (size_t)(strip->n_positions * row_bytes(strip, field)));
}

/* Returns the number of rows up to and including the last head. */
static int64_t note_heads(const gr_cpu_strip *strip)
{
    memory *own = strip->own;
    int64_t end = 0;
    memset(own->is_cut, 0, (size_t)strip->n_positions);
    for (int64_t row; (row = gr_cpu_next_head(strip, end)) < strip->n_positions; end = row + 1)
        own->is_cut[row] = true;
    /* Nothing is ever joined to the first row but the states and the initial value. */
    own->has_heads = end > 1;
    return end;
}

static void keep_row(gr_cpu_strip *strip, int64_t row)
{
    for (int f = 0; f < strip->geometry->n_planes; f++)
        memcpy(state_of(strip, strip->states, f), row_at(strip, f, row),
               (size_t)row_bytes(strip, f));
    strip->has_states = true;
}

static bool scan_block(gr_cpu_strip *strip)
{
    const gr_cpu_scan_geometry *g = strip->geometry;
    const memory *own = strip->own;
    strip->map.is_flat = true;
    if (!gr_cpu_evaluate(&strip->map, &strip->block, take_mapped, strip)) return false;
    const int64_t heads_end = note_heads(strip);
    if (heads_end > 0 && g->job->has_initial && !join_initial(strip, heads_end)) return false;
    if (strip->has_states && !own->is_cut[0] && !join_states(strip)) return false;

    const bool is_wide = g->job->is_sequential || strip->n_lines >= GR_CPU_BLOCK_RUN;
    if (!(is_wide ? scan_by_rows(strip) : scan_by_tree(strip))) return false;
    keep_row(strip, strip->n_positions - 1);
    for (int f = 0; f < g->n_planes && strip->writes; f++)
        gr_cpu_scatter(&strip->block, gr_cpu_output(g->job->plan, f, g->itemsizes[f]),
                       (gr_cpu_values){own->items[f], row_bytes(strip, f)});
    return true;
}

static bool merge(gr_cpu_strip *strip, char *totals)
{
    memory *own = strip->own;
    if (totals == strip->states) return true;
    for (int f = 0; f < strip->geometry->n_planes; f++)
        memcpy(own->items[f], state_of(strip, totals, f), (size_t)row_bytes(strip, f));
    own->has_heads = false;
    if (!join_states(strip)) return false;
    keep_row(strip, 0);
    return true;
}

const gr_cpu_scan_method gr_cpu_scan_by_program = {choose, own_bytes, start, scan_block, merge};
