/* Chooses a tile's loop, and applies its mask by putting a neutral value in the gaps. */
#ifndef GR_CPU_VECTOR_FOLD_H
#define GR_CPU_VECTOR_FOLD_H

#include "cpu/vector/cast.h"
#include "cpu/vector/checked.h"
#include "cpu/vector/copy.h"
#include "cpu/vector/direct.h"
#include "cpu/vector/general.h"
#include "cpu/vector/reals.h"
#include "cpu/vector/words.h"

/* Folds a tile whose mask, if any, has been applied. `selected` is NULL, or counts each cell's
 * elements under the mask. */
typedef void own_loop(gr_fold fold, const gr_cpu_tile *tile, const uint64_t *selected,
                      gr_cpu_states states);

/* The reducers that have a loop of their own. Any other is folded by general.h. */
static const struct {
    own_loop *run;
    bool can_skip_nan;
} own_loops[GR_REDUCER_COUNT] = {
    [GR_R_count] = {fold_totals, true},         [GR_R_int_sum] = {fold_integers, true},
    [GR_R_int_prod] = {fold_integers, true},    [GR_R_bit_and] = {fold_integers, true},
    [GR_R_bit_or] = {fold_integers, true},      [GR_R_bit_xor] = {fold_integers, true},
    [GR_R_sum] = {fold_totals, true},           [GR_R_long_sum] = {fold_totals, true},
    [GR_R_checked_sum] = {fold_checked, false}, [GR_R_prod] = {fold_totals, true},
    [GR_R_extreme] = {fold_extreme, true},      [GR_R_arg_extreme] = {fold_arg_extreme, true},
    [GR_R_moments] = {fold_moments, true},      [GR_R_log_sum] = {fold_log_sum, false},
    [GR_R_norm] = {fold_norm, false},           [GR_R_complex_sum] = {fold_totals, true},
};

static bool has_own_loop(gr_fold fold)
{
    return own_loops[fold.reducer].run && (!fold.skips_nan || own_loops[fold.reducer].can_skip_nan);
}

/* For a reducer with its own loop, an element that changes no state. For extremes and moments it
 * is one that `selected` can undo. */
static void write_neutral(gr_fold fold, void *element)
{
    double x = 0;
    switch (fold.reducer) {
    case GR_R_extreme:
    case GR_R_arg_extreme: set_bits(element, 0, gr_itemsize(fold.dtype), worst_bits(fold)); return;
    case GR_R_count:
    case GR_R_moments: x = NAN; break;
    case GR_R_int_prod:
    case GR_R_prod: x = 1; break;
    case GR_R_bit_and: x = -1; break;
    case GR_R_log_sum: x = -INFINITY; break;
    default: break;
    }
    cast_values(element, fold.dtype, &x, GR_F64, 1);
}

static void count_selected(const gr_cpu_tile *tile, uint64_t *selected)
{
    gr_cpu_tile mask = *tile;
    mask.values = tile->mask;
    run_word_pass(ADD, 1, 0, &mask, selected);
}

/* Apart from its caller, so that a tile with no mask does not pay for the buffers. */
static __attribute__((noinline)) void fold_masked(gr_fold fold, const gr_cpu_tile *tile,
                                                  gr_cpu_states states)
{
    PER_CELL(uint64_t, selected);
    const bool only_counts = fold.reducer == GR_R_count && !fold.skips_nan;
    if (only_counts || fold.reducer == GR_R_extreme || fold.reducer == GR_R_moments)
        count_selected(tile, selected);
    if (only_counts) {
        merge_words(GR_R_count, selected, 0, states, gr_cpu_tile_cells(tile));
        return;
    }

    _Alignas(64) char buffer[GR_CPU_BLOCK_BYTES];
    const int itemsize = gr_itemsize(fold.dtype);
    const int64_t pitch_bytes = tile->n_columns * itemsize;
    gr_constant fill;
    write_neutral(fold, &fill);
    const bool is_flat =
        tile->values.pitch_bytes == pitch_bytes && tile->mask.pitch_bytes == tile->n_columns;
    for (int64_t r = 0; r < (is_flat ? 1 : tile->n_rows); r++)
        select_values(buffer + r * pitch_bytes, (const uint8_t *)row_at(tile->mask, r), false,
                      row_at(tile->values, r), &fill, true, itemsize,
                      is_flat ? tile->n_rows * tile->n_columns : tile->n_columns);
    gr_cpu_tile blended = *tile;
    blended.values = (gr_cpu_values){buffer, pitch_bytes};
    own_loops[fold.reducer].run(fold, &blended, selected, states);
}

/* The number of elements in each cell. */
static void list_depths(const gr_cpu_tile *tile, uint64_t *restrict depths)
{
    const int64_t n = gr_cpu_tile_cells(tile), depth = gr_cpu_tile_depth(tile), *ends = tile->ends;
    if (!ends) {
        for (int64_t j = 0; j < n; j++) depths[j] = (uint64_t)depth;
        return;
    }
    depths[0] = (uint64_t)ends[0];
    for (int64_t j = 1; j < n; j++) depths[j] = (uint64_t)(ends[j] - ends[j - 1]);
}

static void fold_tile(gr_fold fold, const gr_cpu_tile *tile, gr_cpu_states states)
{
    PER_CELL(uint64_t, depths);
    if (!has_own_loop(fold)) {
        fold_generally(fold, tile, states);
    } else if (tile->results) {
        fold_to_results(fold, tile, states);
    } else if (tile->mask.data) {
        fold_masked(fold, tile, states);
    } else if (fold.reducer == GR_R_count && !fold.skips_nan) {
        list_depths(tile, depths);
        merge_words(GR_R_count, depths, 0, states, gr_cpu_tile_cells(tile));
    } else if (fold.reducer == GR_R_extreme && tile->ends) {
        list_depths(tile, depths);
        fold_extreme(fold, tile, depths, states);
    } else {
        own_loops[fold.reducer].run(fold, tile, NULL, states);
    }
}

#endif
