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

gr_cpu_rows gr_cpu_rows_of(const gr_program *program, int fold, gr_cpu_values values,
                           gr_cpu_values mask, int64_t first_row, int64_t width, gr_cpu_states sets)
{
    if (width == 1) {
        values.pitch_bytes = gr_itemsize(program->folds[fold].dtype);
        mask.pitch_bytes = 1;
    }
    return (gr_cpu_rows){program->folds[fold],
                         values,
                         mask,
                         first_row,
                         width,
                         gr_cpu_states_of(program, fold, sets)};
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

/* A block's rows from `begin` to `end`, with their values in the widest dtype of their kind. */
typedef struct {
    gr_fold fold;
    bool is_complex;
    const uint64_t *words;
    const char *mask;
    int64_t begin, end, first_row, width;
    gr_cpu_states sets;
} window;

enum { WIDENED_WORDS = 1024 };

GR_INLINE gr_state with_element(window w, gr_state state, int64_t row, int64_t column)
{
    const int64_t i = (row - w.begin) * w.width + column;
    if (w.mask && !w.mask[i]) return state;
    gr_value x = gr_integer(w.words[i << w.is_complex]);
    if (w.is_complex) memcpy(&x.im, &w.words[2 * i + 1], sizeof x.im);
    return gr_state_merge(w.fold.reducer, state, gr_state_lift(w.fold, x, w.first_row + row));
}

GR_INLINE void fold_into(window w, int64_t set, int64_t begin, int64_t end)
{
    for (int64_t column = 0; column < w.width; column++) {
        gr_state state = gr_cpu_state_get(w.fold.reducer, w.sets, set * w.width + column);
        for (int64_t row = begin; row < end; row++) state = with_element(w, state, row, column);
        gr_cpu_state_set(w.fold.reducer, w.sets, set * w.width + column, state);
    }
}

GR_INLINE void fold_window(window w, gr_cpu_targets targets)
{
    if (!targets.ends) {
        for (int64_t row = w.begin; row < w.end; row++)
            if (targets.labels[row] >= 0) fold_into(w, targets.labels[row], row, row + 1);
        return;
    }
    for (int64_t row = w.begin, set = targets.first_set; row < w.end; row = targets.ends[set++])
        fold_into(w, set, row, gr_min(targets.ends[set], w.end));
}

/* The loops are compiled for each reducer, and once more for a single column with nothing to skip.
 */
GR_INLINE void fold_window_as(int reducer, unsigned dtypes, window w, gr_cpu_targets targets)
{
    w.fold.reducer = (uint8_t)reducer;
    w.is_complex = gr_dtype_in(w.fold.dtype, GR_COMPLEXES & dtypes);
    if (w.width == 1 && !w.mask && !w.fold.skips_nan)
        fold_window((window){{w.fold.reducer, w.fold.dtype, w.fold.least, false},
                             w.is_complex,
                             w.words,
                             NULL,
                             w.begin,
                             w.end,
                             w.first_row,
                             1,
                             w.sets},
                    targets);
    else
        fold_window(w, targets);
}

/* A function for each, or the compiler runs out of registers. */
#define WINDOW_FOLDER(name, dtypes)                                                                \
    static void fold_window_##name(const window *w, gr_cpu_targets targets)                        \
    {                                                                                              \
        fold_window_as(GR_R_##name, dtypes, *w, targets);                                          \
    }
GR_REDUCERS(WINDOW_FOLDER)

#define WINDOW_FOLDER_NAME(name, dtypes) fold_window_##name,
static void (*const window_folders[])(const window *,
                                      gr_cpu_targets) = {GR_REDUCERS(WINDOW_FOLDER_NAME)};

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

void gr_cpu_fold_singly(const gr_cpu_rows *rows, int64_t begin, int64_t end, gr_cpu_targets targets)
{
    _Alignas(64) uint64_t buffer[WIDENED_WORDS];
    const int64_t most = WIDENED_WORDS / 2 / rows->width;
    for (int64_t row = begin; row < end; row += most) {
        const int64_t count = gr_min(most, end - row);
        while (targets.ends && targets.ends[targets.first_set] <= row) targets.first_set++;
        const window w = {
            .fold = rows->fold,
            .words =
                widen(rows->fold, from_row(rows->values, row).data, count * rows->width, buffer),
            .mask = from_row(rows->mask, row).data,
            .begin = row,
            .end = row + count,
            .first_row = rows->first_row,
            .width = rows->width,
            .sets = rows->sets,
        };
        window_folders[w.fold.reducer](&w, targets);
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
        const gr_cpu_range keys = {&results, 1, first + set, gr_min(most, count - set)};
        const gr_cpu_block block = gr_cpu_keyed_block(keys, columns);
        for (int r = 0; r < program->n_results; r++) {
            const int k = gr_plan_output(plan, r);
            const gr_cpu_array output = {k, plan->address[k], gr_cpu_result_bytes(program, r),
                                         false};
            gr_cpu_isa->finish(program, r, gr_cpu_states_from(sets, set * columns.count), 0,
                               keys.count * columns.count, dense);
            gr_cpu_scatter(
                &block, output,
                (gr_cpu_values){(const char *)dense, block.columns.count * output.itemsize});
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
