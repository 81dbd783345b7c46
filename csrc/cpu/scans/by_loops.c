/* Scans whose op has loops of its own. */
#include "cpu/scans/strip.h"
#include "cpu/tuning.h"
#include "cpu/vector/isa.h"

enum { WIDEST_BYTES = 16 };

/* The method's memory: this, and then two blocks. */
typedef struct {
    _Alignas(GR_CPU_ALIGNMENT) char at_head[GR_CPU_SCAN_PLANES][WIDEST_BYTES]; /* A line's state. */
    _Alignas(GR_CPU_ALIGNMENT) char blank[GR_CPU_SCAN_PLANES][WIDEST_BYTES];
} memory;

static int dtype_of(const gr_cpu_scan_geometry *g) { return gr_scan_dtype(g->job, 0); }

static int lanes_of(const gr_cpu_scan_geometry *g)
{
    return gr_dtype_in(dtype_of(g), GR_COMPLEXES) ? 2 : 1;
}

/* The loops take 16-bit floats as float32. */
static bool is_widened(const gr_cpu_scan_geometry *g)
{
    return dtype_of(g) == GR_F16 || dtype_of(g) == GR_BF16;
}

static int64_t lane_bytes(const gr_cpu_scan_geometry *g)
{
    return is_widened(g) ? (int64_t)sizeof(float) : gr_itemsize(dtype_of(g)) / lanes_of(g);
}

static int64_t block_bytes(const gr_cpu_scan_geometry *g)
{
    return gr_cpu_spaced(g->width * g->depth * lanes_of(g) * lane_bytes(g));
}

static bool choose(gr_cpu_scan_geometry *g)
{
    g->n_planes = g->loops->n_planes;
    for (int p = 0; p < g->n_planes; p++)
        g->itemsizes[p] = lanes_of(g) * gr_itemsize(g->loops->plane_dtype);
    g->by_rows = gr_cpu_has_long_lines(g->job->plan);
    return g->loops->merge != NULL;
}

static int64_t own_bytes(const gr_cpu_scan_geometry *g)
{
    return (int64_t)sizeof(memory) + 2 * block_bytes(g);
}

static void start(gr_cpu_strip *strip)
{
    const gr_cpu_scan_geometry *g = strip->geometry;
    const gr_cpu_scan_loops *loops = g->loops;
    memory *own = strip->own;
    for (int p = 0; p < g->n_planes; p++)
        for (int64_t lane = 0; lane < lanes_of(g); lane++)
            gr_element_write(own->blank[p] + lane * gr_itemsize(loops->plane_dtype),
                             loops->plane_dtype, loops->identity[p]);
    memcpy(own->at_head, own->blank, sizeof own->blank);
    if (!g->job->has_initial) return;
    gr_constant initial = g->job->initial[0];
    if (is_widened(g)) gr_element_write(&initial, GR_F32, gr_element_read(&initial, dtype_of(g)));
    loops->across((gr_cpu_lanes){own->at_head[0], WIDEST_BYTES}, &initial, &initial, lanes_of(g));
}

static void reset(const gr_cpu_strip *strip, const char *state)
{
    const gr_cpu_scan_geometry *g = strip->geometry;
    for (int64_t p = 0; p < g->n_planes; p++) {
        char *plane = strip->states + p * g->plane_bytes;
        const char *value = state + p * WIDEST_BYTES;
        if (strip->n_lines == 1)
            memcpy(plane, value, WIDEST_BYTES);
        else
            gr_cpu_isa->copy((gr_cpu_grid){(intptr_t)plane, 0, g->itemsizes[p]},
                             (gr_cpu_grid){(intptr_t)value, 0, 0}, 1, strip->n_lines,
                             g->itemsizes[p]);
    }
}

/* Scans `n` positions of the block from `first` on, with no head among them but perhaps that. */
static void scan_stretch(const gr_cpu_strip *strip, gr_cpu_values from, gr_cpu_values to,
                         int64_t first, int64_t n)
{
    const gr_cpu_scan_geometry *g = strip->geometry;
    const int64_t size = lane_bytes(g), state_bytes = gr_itemsize(g->loops->plane_dtype);
    const int64_t lanes = lanes_of(g), n_lanes = strip->n_lines * lanes;
    gr_cpu_lanes states = {strip->states, g->plane_bytes};
    char *out = (char *)to.data;
    if (g->by_rows) {
        for (int64_t line = 0; line < strip->n_lines; line++)
            for (int64_t at = first * lanes; at < (first + 1) * lanes; at++) {
                g->loops->along(states, from.data + line * from.pitch_bytes + at * size,
                                out + line * to.pitch_bytes + at * size, n, lanes);
                states.first += state_bytes;
            }
    } else if (n_lanes < GR_CPU_MIN_SCAN_LANES) {
        /* Rows so short have no gaps between them: see scan_block. */
        for (int64_t at = first * n_lanes; at < (first + 1) * n_lanes; at++) {
            g->loops->along(states, from.data + at * size, out + at * size, n, n_lanes);
            states.first += state_bytes;
        }
    } else {
        for (int64_t i = first; i < first + n; i++)
            g->loops->across(states, from.data + i * from.pitch_bytes, out + i * to.pitch_bytes,
                             n_lanes);
    }
}

static void scan_values(gr_cpu_strip *strip, gr_cpu_values from, gr_cpu_values to)
{
    const memory *own = strip->own;
    if (!strip->has_states) reset(strip, own->blank[0]);
    strip->has_states = true;
    for (int64_t first = 0; first < strip->n_positions;) {
        if (first > 0 || gr_cpu_next_head(strip, 0) == 0) reset(strip, own->at_head[0]);
        const int64_t end = gr_cpu_next_head(strip, first + 1);
        scan_stretch(strip, from, to, first, end - first);
        first = end;
    }
}

static void take_mapped(void *context, int field, gr_cpu_values values, gr_cpu_values mask)
{
    gr_cpu_strip *strip = context;
    const gr_cpu_scan_geometry *g = strip->geometry;
    const int dtype = dtype_of(g), itemsize = gr_itemsize(dtype);
    const int64_t n_columns = strip->block.columns.count, n = strip->n_lines * strip->n_positions;
    const gr_cpu_array output = gr_cpu_output(g->job->plan, 0, itemsize);
    const gr_cpu_place place = gr_cpu_place_of(&strip->block, output);
    const bool has_long_rows = g->by_rows || n_columns >= GR_CPU_MIN_SCAN_LANES;
    const bool is_direct = strip->writes && place.is_regular &&
                           place.column_stride_bytes == itemsize &&
                           (has_long_rows || place.row_stride_bytes == n_columns * itemsize);
    char *buffer = (char *)strip->own + sizeof(memory);
    const gr_cpu_values buffered = {buffer, n_columns * itemsize};
    if (is_widened(g)) {
        char *floats = buffer + block_bytes(g);
        const gr_cpu_values wide = {floats, n_columns * (int64_t)sizeof(float)};
        gr_cpu_isa->cast(floats, GR_F32, values.data, dtype, n);
        scan_values(strip, wide, wide);
        gr_cpu_isa->cast(buffer, dtype, floats, GR_F32, n);
    } else if (is_direct) {
        scan_values(strip, values,
                    (gr_cpu_values){gr_cpu_pointer(place.address), place.row_stride_bytes});
        return;
    } else {
        scan_values(strip, values, buffered);
    }
    if (strip->writes) gr_cpu_scatter(&strip->block, output, buffered);
}

static bool scan_block(gr_cpu_strip *strip)
{
    const gr_cpu_scan_geometry *g = strip->geometry;
    strip->map.is_flat = is_widened(g) || (!g->by_rows && strip->n_lines < GR_CPU_MIN_SCAN_LANES);
    return gr_cpu_evaluate(&strip->map, &strip->block, take_mapped, strip);
}

static bool merge(gr_cpu_strip *strip, char *totals)
{
    const gr_cpu_scan_geometry *g = strip->geometry;
    if (g->loops->merge)
        g->loops->merge((gr_cpu_lanes){strip->states, g->plane_bytes},
                        (gr_cpu_lanes){totals, g->plane_bytes}, strip->n_lines * lanes_of(g));
    return true;
}

const gr_cpu_scan_method gr_cpu_scan_by_loops = {choose, own_bytes, start, scan_block, merge};
