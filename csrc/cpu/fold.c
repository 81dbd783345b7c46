#include "cpu/fold.h"

#include "cpu/vector/common.h"
#include "cpu/vector/isa.h"

GR_INLINE gr_state lift_at(gr_fold fold, const gr_cpu_tile *tile, int64_t cell, int64_t i)
{
    if (!is_selected(tile, cell, i)) return gr_state_identity(fold.reducer);
    const char *at = row_at(elements_of_cell(tile, tile->values, gr_itemsize(fold.dtype), cell), i);
    return gr_state_lift(fold, gr_element_read(at, fold.dtype), index_of(tile, cell, i));
}

/* A quick test that settles nearly every element of a search among complex values. */
GR_INLINE bool loses(gr_fold fold, gr_state s, const gr_cpu_tile *tile, int64_t cell, int64_t i)
{
    if (fold.reducer != GR_R_complex_extreme) return false;
    const char *at = row_at(elements_of_cell(tile, tile->values, gr_itemsize(fold.dtype), cell), i);
    const gr_value x = gr_element_read(at, fold.dtype);
    return (fold.least ? -x.re : x.re) < s.complex_extreme.re && x.im == x.im;
}

GR_INLINE void fold_singly_as(int reducer, int dtype, gr_fold fold, const gr_cpu_tile *given,
                              gr_cpu_states states)
{
    const gr_cpu_tile tile = *given; /* A copy, which no store to a state can change. */
    fold.reducer = (uint8_t)reducer;
    fold.dtype = (uint8_t)dtype;
    for (int64_t r = 0; r < tile.n_rows; r++) {
        if (tile.along_rows) {
            gr_state s = gr_cpu_state_get(reducer, states, r);
            for (int64_t i = 0; i < tile.n_columns; i++)
                if (!loses(fold, s, &tile, r, i))
                    s = gr_state_merge(reducer, s, lift_at(fold, &tile, r, i));
            gr_cpu_state_set(reducer, states, r, s);
        } else {
            for (int64_t j = 0; j < tile.n_columns; j++)
                if (!loses(fold, gr_cpu_state_get(reducer, states, j), &tile, j, r))
                    merge_cell(reducer, states, j, lift_at(fold, &tile, j, r));
        }
    }
}

GR_INLINE void fold_complex(int reducer, gr_fold fold, const gr_cpu_tile *tile,
                            gr_cpu_states states)
{
    if (fold.dtype == GR_C64)
        fold_singly_as(reducer, GR_C64, fold, tile, states);
    else
        fold_singly_as(reducer, GR_C128, fold, tile, states);
}

/* Apart from its caller, so that the other dtypes do not pay for the buffer. */
static __attribute__((noinline)) void fold_widened(gr_fold fold, const gr_cpu_tile *tile,
                                                   gr_cpu_states states)
{
    _Alignas(64) float wide[GR_CPU_BLOCK_BYTES / sizeof(float)];
    const int64_t width = tile->n_columns;
    if (tile->values.pitch_bytes == width * 2)
        gr_cpu_isa->cast(wide, GR_F32, tile->values.data, fold.dtype, tile->n_rows * width);
    else
        for (int64_t r = 0; r < tile->n_rows; r++)
            gr_cpu_isa->cast(wide + r * width, GR_F32,
                             tile->values.data + r * tile->values.pitch_bytes, fold.dtype, width);
    gr_cpu_tile widened = *tile;
    widened.values = (gr_cpu_values){(const char *)wide, width * (int64_t)sizeof(float)};
    fold.dtype = GR_F32;
    gr_cpu_isa->fold(fold, &widened, states);
}

bool gr_cpu_needs_no_states(gr_fold fold, const gr_result *result, int64_t length)
{
    if (result->has_initial || !gr_dtype_in(fold.dtype, GR_INTEGRAL | GR_REALS)) return false;
    const bool is_value = result->kind == GR_AS_VALUE, is_mean = result->kind == GR_AS_MEAN;
    const bool is_real = gr_dtype_in(result->dtype, GR_REALS);
    switch (fold.reducer) {
    case GR_R_int_sum:
        if (is_mean) return is_real && gr_itemsize(fold.dtype) < 8;
        return is_value && gr_dtype_in(result->dtype, GR_INTEGRAL) &&
               gr_itemsize(result->dtype) == 8;
    case GR_R_sum:
    case GR_R_long_sum: return is_real && (is_value || is_mean);
    case GR_R_prod: return is_real && is_value;
    case GR_R_bit_and:
    case GR_R_bit_or: return is_value && fold.dtype == GR_BOOL && result->dtype == GR_BOOL;
    case GR_R_extreme: return is_value && result->dtype == fold.dtype;
    case GR_R_arg_extreme:
        return result->kind == GR_AS_INDEX && result->dtype == GR_I64 && !fold.skips_nan;
    case GR_R_moments:
        return is_real && (result->kind == GR_AS_VARIANCE || result->kind == GR_AS_DEVIATION) &&
               !fold.skips_nan && (double)length > result->parameter;
    default: return false;
    }
}

void gr_cpu_fold_tile(gr_fold fold, const gr_cpu_tile *tile, gr_cpu_states states)
{
    const bool is_plain = !tile->mask.data && !tile->indices.data && !fold.skips_nan;
    const bool has_branches =
        fold.reducer == GR_R_complex_prod || fold.reducer == GR_R_complex_extreme;
    if (has_branches && is_plain && !tile->along_rows)
        gr_cpu_isa->fold_complex_columns(fold, tile, states);
    else if (fold.reducer == GR_R_complex_prod)
        fold_complex(GR_R_complex_prod, fold, tile, states);
    else if (fold.reducer == GR_R_complex_extreme)
        fold_complex(GR_R_complex_extreme, fold, tile, states);
    else if (fold.dtype == GR_F16 || fold.dtype == GR_BF16)
        fold_widened(fold, tile, states);
    else
        gr_cpu_isa->fold(fold, tile, states);
}

void gr_cpu_fold_values(gr_fold fold, const void *values, const uint8_t *mask, int64_t count,
                        int64_t first_index, gr_state *state)
{
    const int64_t most = GR_CPU_BLOCK_BYTES / gr_max(gr_cpu_fold_itemsize(fold.dtype), 1);
    for (int64_t i = 0; i < count; i += most) {
        const gr_cpu_tile tile = {
            .values.data = (const char *)values + i * gr_itemsize(fold.dtype),
            .mask.data = mask ? (const char *)mask + i : NULL,
            .n_rows = 1,
            .n_columns = gr_min(most, count - i),
            .along_rows = true,
            .first_index = first_index + i,
            .index_step = 1,
        };
        gr_cpu_fold_tile(fold, &tile, (gr_cpu_states){state->words, 1});
    }
}

void gr_cpu_states_reset(const gr_program *program, gr_cpu_states states, int64_t n)
{
    for (int i = 0; i < program->n_folds; i++)
        gr_cpu_isa->reset(program->folds[i].reducer, gr_cpu_states_of(program, i, states), n);
}

void gr_cpu_states_merge(const gr_program *program, gr_cpu_states into, gr_cpu_states from,
                         int64_t n)
{
    for (int i = 0; i < program->n_folds; i++)
        gr_cpu_isa->merge(program->folds[i].reducer, gr_cpu_states_of(program, i, into),
                          gr_cpu_states_of(program, i, from), n);
}

static void write_result(const gr_plan *plan, int r, gr_cpu_states states,
                         const gr_cpu_block *block)
{
    const gr_program *program = plan->program;
    const gr_cpu_array output = gr_cpu_output(plan, r, gr_cpu_result_bytes(program, r));
    const int64_t n = block->columns.count, length = plan->n_reduced_elements;
    char *place = gr_cpu_dense_place(block, output);
    if (place) {
        gr_cpu_isa->finish(program, r, states, length, n, place);
        return;
    }
    if (output.itemsize > (int)sizeof(gr_state)) { /* Tallies, too large to stage. */
        for (int64_t j = 0; j < n; j++) {
            const gr_cpu_block one =
                gr_cpu_single_row(gr_cpu_kept(plan, block->columns.start + j, 1));
            gr_cpu_isa->finish(program, r, gr_cpu_states_from(states, j), length, 1,
                               gr_cpu_pointer(gr_cpu_place_of(&one, output).address));
        }
        return;
    }
    _Alignas(64) gr_state dense[GR_CPU_MAX_CELLS];
    gr_cpu_isa->finish(program, r, states, length, n, dense);
    gr_cpu_scatter(block, output, (gr_cpu_values){(const char *)dense, 0});
}

void gr_cpu_states_write(const gr_plan *plan, gr_cpu_states states, int64_t first, int64_t n)
{
    for (int64_t i = 0; i < n; i += GR_CPU_MAX_CELLS) {
        const gr_cpu_block block =
            gr_cpu_single_row(gr_cpu_kept(plan, first + i, gr_min(GR_CPU_MAX_CELLS, n - i)));
        for (int r = 0; r < plan->program->n_results; r++)
            write_result(plan, r, gr_cpu_states_from(states, i), &block);
    }
}
