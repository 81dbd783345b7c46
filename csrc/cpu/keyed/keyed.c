#include "cpu/keyed/keyed.h"

#include <stdlib.h>

#include "cpu/geometry.h"
#include "cpu/pool.h"
#include "cpu/vector/isa.h"

gr_cpu_geometry gr_cpu_choose_strips(const gr_plan *plan, int64_t widest)
{
    const int64_t capacity = gr_cpu_block_elements(plan->program);
    widest = gr_min(gr_min(widest, GR_CPU_MAX_CELLS), capacity);
    /* Columns that lie along memory are taken singly, unless they are short. */
    if (gr_plan_reduces_inner(plan))
        widest = plan->n_reduced_elements < GR_CPU_LONG_RUN ? gr_min(widest, GR_CPU_LONG_RUN) : 1;
    const int64_t count = gr_ceil_div(plan->n_kept_elements, widest);
    const int64_t width = count > 1 ? widest : plan->n_kept_elements;
    const int64_t depth = gr_min(capacity / width, gr_max(plan->n_reduced_elements, 1));
    return (gr_cpu_geometry){.width = width, .depth = depth, .n_strips = count};
}

gr_cpu_range gr_cpu_strip(const gr_plan *plan, const gr_cpu_geometry *g, int64_t index)
{
    const int64_t first = index * g->width;
    return gr_cpu_kept(plan, first, gr_min(g->width, plan->n_kept_elements - first));
}

gr_cpu_rows gr_cpu_rows_of(const gr_program *program, int fold, gr_cpu_values values,
                           gr_cpu_values mask, int64_t first_row, int64_t width, gr_cpu_states sets)
{
    if (width == 1) {
        values.pitch_bytes = gr_itemsize(program->folds[fold].dtype);
        mask.pitch_bytes = 1;
    }
    return (gr_cpu_rows){.fold = program->folds[fold],
                         .values = values,
                         .mask = mask,
                         .first_row = first_row,
                         .width = width,
                         .sets = gr_cpu_states_of(program, fold, sets),
                         .cell_words = 1};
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
        gr_cpu_fold_tile(rows->fold, &tile,
                         gr_cpu_states_from(rows->sets, set * rows->width * rows->cell_words));
    }
}

void gr_cpu_fold_singly(const gr_cpu_rows *rows, int64_t begin, int64_t end, gr_cpu_labels labels)
{
    const int64_t most = GR_CPU_SCATTER_ELEMENTS / rows->width;
    for (int64_t row = begin; row < end; row += most) {
        const gr_cpu_scattering some = {
            .values = from_row(rows->values, row).data,
            .mask = (const uint8_t *)from_row(rows->mask, row).data,
            .labels = {labels.wide + row, labels.source + row * labels.source_itemsize,
                       labels.source_itemsize},
            .n_rows = gr_min(most, end - row),
            .width = rows->width,
            .cell_words = rows->cell_words,
            .is_far = rows->is_far,
            .shard = rows->shard,
            .first_row = rows->first_row + row,
        };
        gr_cpu_isa->scatter(rows->fold, &some, rows->sets);
    }
}

gr_cpu_states gr_cpu_start_sets(const gr_program *program, gr_cpu_states memory, int64_t n_cells)
{
    gr_cpu_states_reset(program, memory, GR_CPU_SPARE_CELLS + n_cells);
    return gr_cpu_states_from(memory, GR_CPU_SPARE_CELLS);
}

void gr_cpu_write_sets(const gr_plan *plan, gr_cpu_states sets, gr_cpu_range columns, int64_t first,
                       int64_t count)
{
    const gr_program *program = plan->program;
    const int64_t most = GR_CPU_MAX_CELLS / columns.count;
    gr_axis results;
    gr_axis_copy(&results, plan->reduced, plan->n_arrays);
    results.extent = first + count;
    _Alignas(64) gr_state dense[GR_CPU_MAX_CELLS];
    for (int64_t set = 0; set < count; set += most) {
        const gr_cpu_range keys = {&results, 1, first + set, gr_min(most, count - set)};
        const gr_cpu_block block = gr_cpu_keyed_block(keys, columns);
        for (int r = 0; r < program->n_results; r++) {
            const gr_cpu_array output = gr_cpu_output(plan, r, gr_cpu_result_bytes(program, r));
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
    if (words)
        gr_cpu_prefer_huge_pages(words, a * b * (int64_t)sizeof(uint64_t));
    else
        gr_fail(err, GR_MEMORY_ERROR, "could not allocate %.0f bytes for partial results",
                (double)a * (double)b * sizeof(uint64_t));
    return words;
}
