/* Scans whose op is one of NumPy's loops. Along a line, the loop reads each result just after it
 * has written it, as in NumPy's own accumulate. */
#include "cpu/scans/powers.h"
#include "cpu/scans/strip.h"
#include "cpu/tuning.h"
#include "cpu/vector/isa.h"

/* Where a block's elements lie, in bytes. */
typedef struct {
    char *first;
    int64_t line_step, position_step;
} sheet;

static int itemsize_of(const gr_cpu_scan_geometry *g) { return g->itemsizes[0]; }

static bool choose(gr_cpu_scan_geometry *g)
{
    g->n_planes = 1;
    g->itemsizes[0] = gr_itemsize(gr_scan_dtype(g->job, 0));
    g->by_rows = gr_cpu_has_long_lines(g->job->plan);
    return false;
}

static int64_t own_bytes(const gr_cpu_scan_geometry *g)
{
    return gr_cpu_spaced(g->width * g->depth * itemsize_of(g));
}

static void start(gr_cpu_strip *strip) {}

static sheet sheet_of(const gr_cpu_strip *strip, char *first, int64_t row_step, int64_t column_step)
{
    return strip->geometry->by_rows ? (sheet){first, row_step, column_step}
                                    : (sheet){first, column_step, row_step};
}

static sheet moved(sheet s, int64_t lines, int64_t positions)
{
    s.first += lines * s.line_step + positions * s.position_step;
    return s;
}

/* Joins `count` pairs: one of each line, or else neighbours along one line. */
static void join(const gr_cpu_strip *strip, const sheet operands[3], int64_t count, bool is_across)
{
    const gr_scan_job *job = strip->geometry->job;
    char *arrays[3];
    int64_t strides[3];
    for (int k = 0; k < 3; k++) {
        arrays[k] = operands[k].first;
        strides[k] = is_across ? operands[k].line_step : operands[k].position_step;
    }
    if (job->function == GR_FN_power && gr_dtype_in(gr_scan_dtype(job, 0), GR_SIGNED))
        GR_WITH_WIDTH(itemsize_of(strip->geometry), gr_cpu_join_powers, arrays, count, strides);
    else
        job->loop(arrays, &count, strides, job->loop_data);
}

static void copy_position(const gr_cpu_strip *strip, sheet to, sheet from)
{
    gr_cpu_isa->copy((gr_cpu_grid){(intptr_t)to.first, 0, to.line_step},
                     (gr_cpu_grid){(intptr_t)from.first, 0, from.line_step}, 1, strip->n_lines,
                     itemsize_of(strip->geometry));
}

/* Goes on for `n` positions after the first of `to`. */
static void scan_after(const gr_cpu_strip *strip, sheet from, sheet to, int64_t n)
{
    const bool is_across = !strip->geometry->by_rows && strip->n_lines >= GR_CPU_MIN_SCAN_LANES;
    for (int64_t i = 0; n > 0 && i < (is_across ? n : strip->n_lines); i++) {
        const int64_t line = is_across ? 0 : i, at = is_across ? i : 0;
        const sheet operands[] = {moved(to, line, at), moved(from, line, at + 1),
                                  moved(to, line, at + 1)};
        join(strip, operands, is_across ? strip->n_lines : n, is_across);
    }
}

static void scan_values(const gr_cpu_strip *strip, sheet from, sheet to)
{
    const gr_scan_job *job = strip->geometry->job;
    const sheet states = {strip->states, itemsize_of(strip->geometry), 0};
    const sheet initial = {(char *)job->initial, 0, 0};
    for (int64_t first = 0, end; first < strip->n_positions; first = end) {
        const bool is_head = gr_cpu_next_head(strip, first) == first;
        const sheet operands[] = {is_head ? initial : states, moved(from, 0, first),
                                  moved(to, 0, first)};
        if (!is_head || job->has_initial)
            join(strip, operands, strip->n_lines, true);
        else if (from.first != to.first)
            copy_position(strip, operands[2], operands[1]);
        end = gr_cpu_next_head(strip, first + 1);
        scan_after(strip, operands[1], operands[2], end - first - 1);
    }
    copy_position(strip, states, moved(to, 0, strip->n_positions - 1));
}

static void take_mapped(void *context, int field, gr_cpu_values values, gr_cpu_values mask)
{
    const gr_cpu_strip *strip = context;
    const int itemsize = itemsize_of(strip->geometry);
    const gr_cpu_array output = gr_cpu_output(strip->geometry->job->plan, 0, itemsize);
    const gr_cpu_place place = gr_cpu_place_of(&strip->block, output);
    const sheet from = sheet_of(strip, (char *)values.data, values.pitch_bytes, itemsize);
    if (place.is_regular) {
        scan_values(strip, from,
                    sheet_of(strip, gr_cpu_pointer(place.address), place.row_stride_bytes,
                             place.column_stride_bytes));
        return;
    }
    const gr_cpu_values buffered = {strip->own, strip->block.columns.count * itemsize};
    scan_values(strip, from, sheet_of(strip, strip->own, buffered.pitch_bytes, itemsize));
    gr_cpu_scatter(&strip->block, output, buffered);
}

static bool scan_block(gr_cpu_strip *strip)
{
    return gr_cpu_evaluate(&strip->map, &strip->block, take_mapped, strip);
}

/* A line is never split, so the only totals are the states. */
static bool merge(gr_cpu_strip *strip, char *totals) { return true; }

const gr_cpu_scan_method gr_cpu_scan_by_function = {choose, own_bytes, start, scan_block, merge};
