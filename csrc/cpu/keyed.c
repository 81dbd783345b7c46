#include "cpu/keyed.h"

#include <stdlib.h>

#include "cpu/isa.h"
#include "cpu/layout.h"

const gr_keyed_backend gr_cpu_keyed = {
    .find_runs = gr_cpu_find_runs,
    .take_heads = gr_cpu_take_heads,
    .check_offsets = gr_cpu_check_offsets,
    .reduce_runs = gr_cpu_reduce_runs,
    .reduce_segments = gr_cpu_reduce_segments,
    .reduce_groups = gr_cpu_reduce_groups,
};

gr_cpu_strips gr_cpu_choose_strips(const gr_plan *plan, int64_t widest)
{
    const int64_t capacity = gr_cpu_block_elements(plan->program);
    widest = gr_min(gr_min(widest, GR_CPU_MAX_LANES), capacity);
    /* If rows are the neighbours in memory, a block takes more columns only where they are short.
     */
    if (gr_plan_reduces_inner(plan))
        widest = plan->n_reduced_elements < GR_CPU_LONG_RUN ? gr_min(widest, GR_CPU_LONG_RUN) : 1;
    const int64_t count = gr_ceil_div(plan->n_kept_elements, widest);
    const int64_t width = count > 1 ? widest : plan->n_kept_elements;
    return (gr_cpu_strips){width, count,
                           gr_min(capacity / width, gr_max(plan->n_reduced_elements, 1))};
}

gr_cpu_range gr_cpu_strip(const gr_plan *plan, gr_cpu_strips strips, int64_t index)
{
    const int64_t first = index * strips.width;
    return gr_cpu_kept(plan, first, gr_min(strips.width, plan->n_kept_elements - first));
}

static gr_cpu_values from_row(gr_cpu_values values, int64_t row)
{
    if (values.data) values.data += row * values.pitch_bytes;
    return values;
}

void gr_cpu_fold_stretch(const gr_cpu_rows *rows, int64_t begin, int64_t end, int64_t set)
{
    const bool is_single = rows->width == 1;
    for (int64_t row = begin, count = 0; row < end; row += count) {
        count = is_single ? end - row : gr_min(end - row, GR_CPU_MAX_DEPTH);
        const gr_cpu_tile tile = {
            .values = from_row(rows->values, row),
            .mask = from_row(rows->mask, row),
            .n_rows = is_single ? 1 : count,
            .n_columns = is_single ? count : rows->width,
            .along_rows = is_single,
            .first_index = rows->first_row + row,
            .index_step = 1,
        };
        gr_cpu_fold_tile(rows->fold, &tile, gr_cpu_states_from(rows->sets, set * rows->width));
    }
}

/* Some rows, with their values in the widest dtype of their kind. */
typedef struct {
    const uint64_t *words;
    const char *mask;
    const int64_t *targets;
    int64_t first_row, n_rows;
} widened;

enum { WIDENED_WORDS = 1024 };

/* The reducer, its dtypes and a width of 1 are constants, and the loop is compiled for each. */
GR_INLINE void scatter(int reducer, unsigned dtypes, int64_t width, const gr_cpu_rows *rows,
                       widened w)
{
    const bool is_complex = gr_dtype_in(rows->fold.dtype, GR_COMPLEXES & dtypes);
    const gr_cpu_states sets = rows->sets;
    gr_fold fold = rows->fold;
    fold.reducer = (uint8_t)reducer;
    for (int64_t row = 0, i = 0; row < w.n_rows; row++) {
        const int64_t set = w.targets[row];
        for (int64_t lane = set * width; lane < (set + 1) * width; lane++, i++) {
            if (set < 0 || (w.mask && !w.mask[i])) continue;
            gr_value x = gr_integer(w.words[i << is_complex]);
            if (is_complex) memcpy(&x.im, &w.words[2 * i + 1], sizeof x.im);
            const gr_state lifted = gr_state_lift(fold, x, w.first_row + row);
            gr_cpu_state_set(
                reducer, sets, lane,
                gr_state_merge(reducer, gr_cpu_state_get(reducer, sets, lane), lifted));
        }
    }
}

#define SCATTER_CASE(name, dtypes)                                                                 \
    case GR_R_##name:                                                                              \
        rows->width == 1 ? scatter(GR_R_##name, dtypes, 1, rows, w)                                \
                         : scatter(GR_R_##name, dtypes, rows->width, rows, w);                     \
        break;

static void scatter_any(const gr_cpu_rows *rows, widened w)
{
    switch (rows->fold.reducer) {
        GR_REDUCERS(SCATTER_CASE)
    default: break;
    }
}

/* Returns the values as words, in `buffer` if they had to be converted. */
static const uint64_t *widen(gr_fold fold, const char *values, int64_t count, uint64_t *buffer)
{
    const int wide = gr_dtype_in(fold.dtype, GR_COMPLEXES) ? GR_C128
                     : gr_dtype_in(fold.dtype, GR_FLOATS)  ? GR_F64
                     : gr_dtype_in(fold.dtype, GR_SIGNED)  ? GR_I64
                                                           : GR_U64;
    if (wide == fold.dtype) return (const uint64_t *)values;
    gr_cpu_isa->cast(buffer, wide, values, fold.dtype, count);
    return buffer;
}

void gr_cpu_fold_scattered(const gr_cpu_rows *rows, int64_t begin, int64_t end,
                           const int64_t *targets)
{
    _Alignas(64) uint64_t buffer[WIDENED_WORDS];
    const int64_t most = WIDENED_WORDS / 2 / rows->width;
    for (int64_t row = begin; row < end; row += most) {
        const int64_t count = gr_min(most, end - row);
        const widened w = {
            .words =
                widen(rows->fold, from_row(rows->values, row).data, count * rows->width, buffer),
            .mask = from_row(rows->mask, row).data,
            .targets = targets + row,
            .first_row = rows->first_row + row,
            .n_rows = count,
        };
        scatter_any(rows, w);
    }
}

void gr_cpu_write_sets(const gr_plan *plan, gr_cpu_states sets, gr_cpu_range columns, int64_t first,
                       int64_t count)
{
    const gr_program *program = plan->program;
    const int64_t most = GR_CPU_MAX_LANES / columns.count;
    gr_axis results;
    gr_axis_copy(&results, plan->reduced, plan->n_arrays);
    results.extent = first + count;
    _Alignas(64) gr_state dense[GR_CPU_MAX_LANES];
    for (int64_t set = 0; set < count; set += most) {
        const gr_cpu_block block = {{&results, 1, first + set, gr_min(most, count - set)}, columns};
        for (int r = 0; r < program->n_results; r++) {
            const int k = gr_plan_output(plan, r);
            const gr_cpu_array output = {k, plan->address[k], gr_cpu_result_bytes(program, r),
                                         false};
            gr_cpu_isa->finish(program, r, gr_cpu_states_from(sets, set * columns.count), 0,
                               block.rows.count * columns.count, dense);
            gr_cpu_scatter(&block, output,
                           (gr_cpu_values){(const char *)dense, columns.count * output.itemsize});
        }
    }
}

void *gr_cpu_allocate_words(int64_t a, int64_t b, gr_error *err)
{
    void *words = calloc((size_t)gr_max(a, 1), (size_t)b * sizeof(uint64_t));
    if (!words)
        gr_fail(err, GR_MEMORY_ERROR, "could not allocate %.0f bytes for partial results",
                (double)a * (double)b * sizeof(uint64_t));
    return words;
}
