#include "cpu/map/block.h"

#include "cpu/vector/isa.h"

/* A stretch of positions over which one array has a constant stride, seen from one of them. */
typedef struct {
    int64_t offset_bytes, stride_bytes;
    int64_t length; /* From that position to its end. */
    int64_t period; /* Its whole length, which those after it share. */
    int n_axes;     /* How many of the range's axes it spans. */
} run;

static run run_at(const gr_cpu_range *range, int k, int64_t position)
{
    if (range->n_axes == 0) return (run){.length = 1, .period = 1};
    const gr_axis *axes = range->axes;
    run r = {.stride_bytes = axes[0].stride_bytes[k], .period = axes[0].extent};
    /* Axes that another array kept apart may still join for this one. */
    int d = 1;
    while (d < range->n_axes && axes[d].stride_bytes[k] == r.stride_bytes * r.period)
        r.period *= axes[d++].extent;
    r.n_axes = d;
    int64_t outer = d < range->n_axes ? position / r.period : 0;
    position -= outer * r.period;
    r.offset_bytes = position * r.stride_bytes;
    r.length = r.period - position;
    for (; outer > 0; outer /= axes[d++].extent)
        r.offset_bytes += outer % axes[d].extent * axes[d].stride_bytes[k];
    return r;
}

gr_cpu_place gr_cpu_place_of(const gr_cpu_block *block, gr_cpu_array array)
{
    const run down = run_at(&block->rows, array.k, block->rows.start);
    const run across = run_at(&block->columns, array.k, block->columns.start);
    return (gr_cpu_place){
        .address = array.address + down.offset_bytes + across.offset_bytes,
        .row_stride_bytes = down.stride_bytes,
        .column_stride_bytes = across.stride_bytes,
        .is_regular = down.length >= block->rows.count && across.length >= block->columns.count,
    };
}

char *gr_cpu_dense_place(const gr_cpu_block *block, gr_cpu_array array)
{
    const gr_cpu_place place = gr_cpu_place_of(block, array);
    const int64_t width = block->columns.count;
    const bool is_dense =
        place.is_regular && (width == 1 || place.column_stride_bytes == array.itemsize) &&
        (block->rows.count == 1 || place.row_stride_bytes == width * array.itemsize);
    return is_dense ? gr_cpu_pointer(place.address) : NULL;
}

/* A copy in either direction between an array and a block's values. */
typedef struct {
    gr_cpu_array array;
    char *values;
    int64_t pitch_bytes;
    bool scatters;
} transfer;

static void move_rectangle(const transfer *t, int64_t row, int64_t column, run down, run across)
{
    const gr_cpu_grid array = {t->array.address + down.offset_bytes + across.offset_bytes,
                               down.stride_bytes, across.stride_bytes};
    const gr_cpu_grid buffer = {
        (intptr_t)(t->values + row * t->pitch_bytes + column * t->array.itemsize), t->pitch_bytes,
        t->array.itemsize};
    if (t->array.is_counter)
        gr_cpu_isa->count(buffer, array, down.length, across.length);
    else
        gr_cpu_isa->move(array, buffer, down.length, across.length, t->array.itemsize,
                         (gr_cpu_moving){t->scatters, t->array.is_far});
}

static void move_by_runs(const gr_cpu_block *block, const transfer *t)
{
    for (int64_t row = 0; row < block->rows.count;) {
        run down = run_at(&block->rows, t->array.k, block->rows.start + row);
        down.length = gr_min(down.length, block->rows.count - row);
        for (int64_t column = 0; column < block->columns.count;) {
            run across = run_at(&block->columns, t->array.k, block->columns.start + column);
            across.length = gr_min(across.length, block->columns.count - column);
            move_rectangle(t, row, column, down, across);
            column += across.length;
        }
        row += down.length;
    }
}

/* The offsets of `count` positions, by counting through the axes as an odometer does. */
static void list_offsets(const gr_cpu_range *range, int k, int64_t position, int64_t count,
                         int64_t *restrict offsets)
{
    const gr_axis *axes = range->axes;
    int64_t digits[GR_MAX_DIMS] = {0};
    int64_t offset = 0;
    for (int d = 0; d < range->n_axes; position /= axes[d++].extent) {
        digits[d] = position % axes[d].extent;
        offset += digits[d] * axes[d].stride_bytes[k];
    }
    offsets[0] = offset;
    for (int64_t i = 1; i < count; i++) {
        int d = 0;
        for (; ++digits[d] == axes[d].extent; d++) {
            offset -= (digits[d] - 1) * axes[d].stride_bytes[k];
            digits[d] = 0;
        }
        offsets[i] = offset += axes[d].stride_bytes[k];
    }
}

GR_INLINE void move_listed(const transfer *t, char *values, int64_t step_bytes, int64_t address,
                           const int64_t *offsets, int64_t count, int64_t itemsize)
{
    const bool is_counter = itemsize == 8 && t->array.is_counter;
    const bool scatters = t->scatters;
    for (int64_t i = 0; i < count; i++, values += step_bytes) {
        const int64_t at = address + offsets[i];
        if (is_counter)
            memcpy(values, &at, sizeof at);
        else if (scatters)
            memcpy(gr_cpu_pointer(at), values, itemsize);
        else
            memcpy(values, gr_cpu_pointer(at), itemsize);
    }
}

/* For axes so short that a call for each run would cost more than a table of offsets. The table
 * lies along the block's longer side. */
static void move_by_table(const gr_cpu_block *block, const transfer *t)
{
    const int itemsize = t->array.itemsize;
    const bool is_wide = block->columns.count >= block->rows.count;
    const gr_cpu_range *inner = is_wide ? &block->columns : &block->rows;
    const gr_cpu_range *outer = is_wide ? &block->rows : &block->columns;
    const int64_t inner_step = is_wide ? itemsize : t->pitch_bytes;
    const int64_t outer_step = is_wide ? t->pitch_bytes : itemsize;
    int64_t offsets[GR_CPU_MAX_CELLS];
    for (int64_t first = 0; first < inner->count; first += GR_CPU_MAX_CELLS) {
        const int64_t n = gr_min(GR_CPU_MAX_CELLS, inner->count - first);
        list_offsets(inner, t->array.k, inner->start + first, n, offsets);
        run r = {0};
        for (int64_t i = 0; i < outer->count; i++, r.length--, r.offset_bytes += r.stride_bytes) {
            if (r.length == 0) r = run_at(outer, t->array.k, outer->start + i);
            char *values = t->values + i * outer_step + first * inner_step;
            const int64_t address = t->array.address + r.offset_bytes;
            switch (itemsize) {
            case 1: move_listed(t, values, inner_step, address, offsets, n, 1); break;
            case 2: move_listed(t, values, inner_step, address, offsets, n, 2); break;
            case 4: move_listed(t, values, inner_step, address, offsets, n, 4); break;
            case 8: move_listed(t, values, inner_step, address, offsets, n, 8); break;
            default: move_listed(t, values, inner_step, address, offsets, n, itemsize); break;
            }
        }
    }
}

static void move_rectangles(const gr_cpu_block *block, const transfer *t)
{
    const int64_t height = run_at(&block->rows, t->array.k, 0).period;
    const int64_t width = run_at(&block->columns, t->array.k, 0).period;
    const int64_t piece = gr_min(height, block->rows.count) * gr_min(width, block->columns.count);
    if (piece >= gr_min(GR_CPU_LONG_RUN, block->rows.count * block->columns.count))
        move_by_runs(block, t);
    else
        move_by_table(block, t);
}

/* A single row over many runs is itself a block, with a row for each run, between a ragged start
 * and a ragged end. */
static void move_folded(const gr_cpu_block *block, const transfer *t, run first)
{
    const gr_cpu_range all = block->columns;
    const int64_t head = first.length, n_runs = (all.count - head) / first.period;
    const int64_t done = head + n_runs * first.period;
    gr_cpu_block part = *block;
    part.columns.count = head;
    move_by_runs(&part, t);

    transfer rest = *t;
    rest.values = t->values + done * t->array.itemsize;
    part.columns = (gr_cpu_range){all.axes, all.n_axes, all.start + done, all.count - done};
    move_by_runs(&part, &rest);

    rest.values = t->values + head * t->array.itemsize;
    rest.pitch_bytes = first.period * t->array.itemsize;
    rest.array.address += run_at(&block->rows, t->array.k, block->rows.start).offset_bytes;
    part.rows = (gr_cpu_range){all.axes + first.n_axes, all.n_axes - first.n_axes,
                               (all.start + head) / first.period, n_runs};
    part.columns = (gr_cpu_range){all.axes, first.n_axes, 0, first.period};
    move_rectangles(&part, &rest);
}

/* Whether each of the block's rows is made of several whole runs that are short and dense, as the
 * pixels of an image are. */
static bool has_short_runs(const gr_cpu_block *block, const transfer *t, run first)
{
    const int itemsize = t->array.itemsize;
    return first.period < block->columns.count && first.stride_bytes == itemsize &&
           first.period * itemsize < GR_CPU_UNTRANSPOSED_BYTES && first.length == first.period &&
           block->columns.count % first.period == 0 && !t->array.is_counter;
}

/* Each such run is then one item of a narrower block. */
static void move_runs_as_items(const gr_cpu_block *block, const transfer *t, run first)
{
    const gr_cpu_range all = block->columns;
    const gr_cpu_range runs = {all.axes + first.n_axes, all.n_axes - first.n_axes,
                               all.start / first.period, all.count / first.period};
    transfer wider = *t;
    wider.array.itemsize *= (int)first.period;
    move_rectangles(&(gr_cpu_block){block->rows, runs}, &wider);
}

static void move(const gr_cpu_block *block, const transfer *t)
{
    const run first = run_at(&block->columns, t->array.k, block->columns.start);
    if (block->rows.count == 1 && first.period <= block->columns.count / 2)
        move_folded(block, t, first);
    else if (has_short_runs(block, t, first))
        move_runs_as_items(block, t, first);
    else
        move_rectangles(block, t);
}

void gr_cpu_gather(const gr_cpu_block *block, gr_cpu_array array, char *dense)
{
    move(block, &(transfer){array, dense, block->columns.count * array.itemsize, false});
}

void gr_cpu_scatter(const gr_cpu_block *block, gr_cpu_array array, gr_cpu_values values)
{
    move(block, &(transfer){array, (char *)values.data, values.pitch_bytes, true});
}
