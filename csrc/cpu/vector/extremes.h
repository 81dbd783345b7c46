/* The extremes of every real dtype, and where they are. */
#ifndef GR_CPU_VECTOR_EXTREMES_H
#define GR_CPU_VECTOR_EXTREMES_H

#include "cpu/vector/best_pass.h"
#include "cpu/vector/cast.h"
#include "cpu/vector/states.h"

_Static_assert(GR_CPU_MAX_DEPTH <= 128 && 2 * GR_CPU_SHORT_SEARCH <= 128,
               "a signed byte holds a place");

GR_INLINE uint64_t top_bit(int dtype) { return UINT64_C(1) << (8 * gr_itemsize(dtype) - 1); }
GR_INLINE uint64_t all_bits(int dtype) { return 2 * top_bit(dtype) - 1; }

/* How many NaNs a float dtype has of each sign. */
GR_INLINE uint64_t count_nans(int dtype)
{
    return (UINT64_C(1) << (dtype == GR_F32 ? 23 : 52)) - 1;
}

GR_INLINE keying keying_of(gr_fold fold)
{
    const uint64_t top = top_bit(fold.dtype);
    const uint64_t direction = fold.least ? all_bits(fold.dtype) : 0;
    if (gr_dtype_in(fold.dtype, GR_INTEGRAL))
        return (keying){0, (gr_dtype_in(fold.dtype, GR_SIGNED) ? 0 : top) ^ direction, 0};
    const uint64_t nans = count_nans(fold.dtype);
    return (keying){top - 1, direction, fold.skips_nan ? nans : -nans};
}

/* The element with the lowest key, in the low bits. */
GR_INLINE uint64_t worst_bits(gr_fold fold)
{
    const keying k = keying_of(fold);
    const uint64_t bits = (top_bit(fold.dtype) - k.rotation) ^ k.flip;
    return bits & top_bit(fold.dtype) ? bits ^ k.magnitude : bits;
}

/* The reverse of keys_of. Every NaN becomes the one that a state finishes as, so that a result has
 * the same bits with states and without. */
GR_INLINE void unmake_keys(keying k, char *keys, int64_t bytes, int size, bool is_float)
{
    const uint64_t nans = count_nans(size == 4 ? GR_F32 : GR_F64), infinity = k.magnitude - nans;
    const vector magnitude = in_every_lane(k.magnitude, size);
    const vector nan = in_every_lane(infinity | (nans / 2 + 1), size);
    for (int64_t at = 0; at < bytes; at += VECTOR_BYTES) {
        vector x = BY_LANES(size, load_vector(keys + at), -, in_every_lane(k.rotation, size));
        x ^= in_every_lane(k.flip, size);
        if (is_float) {
            x = pick_by_sign(x, x ^ magnitude, x, size);
            x = pick(BY_LANES(size, x & magnitude, >, in_every_lane(infinity, size)), nan, x);
        }
        store_vector(keys + at, x);
    }
}

GR_INLINE void rank_as(int dtype, gr_fold fold, const uint64_t *words, uint64_t *ranks, int64_t n)
{
    fold.dtype = (uint8_t)dtype;
    /* Adding this makes the two zeros one, as an arg reducer has them. */
    const double zero = fold.reducer == GR_R_arg_extreme ? 0.0 : -0.0;
    const uint64_t nan_rank = fold.skips_nan ? 0 : UINT64_MAX;
    INDEPENDENT
    for (int64_t i = 0; i < n; i++) {
        gr_value x = gr_integer(words[i]);
        if (dtype == GR_F64) x.re = x.re == 0 ? x.re + zero : x.re;
        const uint64_t rank = gr_extreme_lift(fold, x, 0).rank;
        ranks[i] = dtype == GR_F64 && x.re != x.re ? nan_rank : rank;
    }
}

/* The ranks of what `widened` returns, in an extreme or an arg reducer. */
COMPILED_ONCE void rank_words(gr_fold fold, const uint64_t *words, uint64_t *ranks, int64_t n)
{
    if (gr_dtype_in(fold.dtype, GR_FLOATS))
        rank_as(GR_F64, fold, words, ranks, n);
    else if (gr_dtype_in(fold.dtype, GR_SIGNED))
        rank_as(GR_I64, fold, words, ranks, n);
    else
        rank_as(GR_U64, fold, words, ranks, n);
}

/* Writes each cell's best element to `best`, which is PER_CELL. If there are `places`, each is set
 * to the position of the first of its cell's elements that has the best key. */
COMPILED_ONCE void find_best(gr_fold fold, const gr_cpu_tile *tile, void *best, uint64_t *places)
{
    PER_CELL(uint64_t, found);
    const int size = gr_itemsize(fold.dtype);
    const bool is_float = gr_dtype_in(fold.dtype, GR_REALS);
    const int64_t n = gr_cpu_tile_cells(tile);
    keying k = keying_of(fold);
    int place_bytes = size;
    run_loops(contests[size][is_float][places != NULL], tile,
              &(contest_arrays){k, best, (char *)found, &place_bytes});
    if (places) cast_values(places, GR_U64, found, unsigned_dtype(place_bytes), n);
    if (fold.dtype == GR_F32) {
        unmake_keys(k, best, n * size, 4, true);
    } else if (fold.dtype == GR_F64) {
        unmake_keys(k, best, n * size, 8, true);
    } else {
        k.flip *= UINT64_MAX / all_bits(fold.dtype); /* It is repeated to fill 8 bytes. */
        unmake_keys(k, best, n * size, 8, false);
    }
}

/* The largest absolute value among each cell's doubles, NaN aside. `largest` is PER_CELL. */
static void find_magnitudes(const gr_cpu_tile *tile, double *largest)
{
    /* Turning the sign of a negative value leaves no key below 0 but those of NaNs. */
    const keying k = {.magnitude = GR_SIGN_BIT, .rotation = count_nans(GR_F64)};
    int place_bytes;
    run_loops(contests[8][1][0], tile,
              &(contest_arrays){k, (char *)largest, (char *)largest, &place_bytes});
    for (int64_t j = 0, n = gr_cpu_tile_cells(tile); j < n; j++) {
        const int64_t key = (int64_t)bits_at(largest, j, 8);
        largest[j] = double_from_bits(key < 0 ? 0 : (uint64_t)key - k.rotation);
    }
}

static void rank_best(gr_fold fold, const void *best, uint64_t *ranks, int64_t n)
{
    rank_words(fold, widened(fold.dtype, best, n, ranks), ranks, n);
}

/* Under a mask, the elements left out have the lowest key, and `selected` counts the others. */
static void fold_extreme(gr_fold fold, const gr_cpu_tile *tile, const uint64_t *selected,
                         gr_cpu_states states)
{
    PER_CELL(uint64_t, best);
    PER_CELL(uint64_t, ranks);
    const int64_t n = gr_cpu_tile_cells(tile);
    find_best(fold, tile, best, NULL);
    rank_best(fold, best, ranks, n);
    if (selected)
        for (int64_t j = 0; j < n; j++) ranks[j] = selected[j] ? ranks[j] : 0;
    merge_words(GR_R_extreme, ranks, 0, states, n);
}

/* The elements that tie with a cell's best: those whose `care` bits lie in [low, low + span]. All
 * NaNs tie, and so do the two zeros. */
typedef struct {
    uint64_t care, low, span;
} ties;

GR_INLINE ties ties_of(int dtype, uint64_t best)
{
    const uint64_t magnitude = top_bit(dtype) - 1, first_nan = top_bit(dtype) - count_nans(dtype);
    if (gr_dtype_in(dtype, GR_REALS)) {
        if ((best & magnitude) == 0) return (ties){magnitude, 0, 0};
        if ((best & magnitude) >= first_nan)
            return (ties){magnitude, first_nan, magnitude - first_nan};
    }
    return (ties){UINT64_MAX, best, 0};
}

/* Whether any is a zero or a NaN, which tie with floats that have other keys. */
static bool has_loose_ties(int dtype, const void *best, int64_t n)
{
    int loose = 0;
    if (dtype == GR_F32)
        for (int64_t j = 0; j < n; j++) loose |= !(fabsf(((const float *)best)[j]) > 0);
    if (dtype == GR_F64)
        for (int64_t j = 0; j < n; j++) loose |= !(fabs(((const double *)best)[j]) > 0);
    return loose;
}

/* The least index among a cell's selected elements that tie with its best. */
static int64_t search_cell(const gr_cpu_tile *tile, int itemsize, int64_t cell, ties t)
{
    const gr_cpu_values values = elements_of_cell(tile, tile->values, itemsize, cell);
    int64_t least = GR_NO_INDEX;
    for (int64_t i = 0; i < gr_cpu_tile_depth(tile); i++) {
        if ((bits_at(row_at(values, i), 0, itemsize) & t.care) - t.low > t.span) continue;
        if (!is_selected(tile, cell, i)) continue;
        least = gr_min(least, index_of(tile, cell, i));
        if (!tile->indices.data) break;
    }
    return least;
}

/* Sets `could_win` for each cell whose best may replace its state, and returns how many do. */
static uint64_t find_candidates(gr_fold fold, const gr_cpu_tile *tile, const uint64_t *ranks,
                                gr_cpu_states states, uint64_t *restrict could_win)
{
    /* Where indices rise, a tie loses to any index already found. A skipped NaN has rank 0. */
    const int64_t unbeaten = tile->indices.data ? -1 : GR_NO_INDEX - 1;
    const uint64_t least_rank = fold.skips_nan;
    uint64_t count = 0;
    for (int64_t j = 0, n = gr_cpu_tile_cells(tile); j < n; j++) {
        const gr_arg_extreme old = gr_cpu_state_get(GR_R_arg_extreme, states, j).arg_extreme;
        const uint64_t bar = old.rank > least_rank ? old.rank : least_rank;
        const uint64_t ties_and_may_win = old.index > unbeaten ? ranks[j] == bar : 0;
        could_win[j] = ranks[j] > old.rank ? 1 : ties_and_may_win;
        count += could_win[j];
    }
    return count;
}

/* Turns the places from find_best into indices, for every cell or for those that `could_win`. */
static void find_indices(gr_fold fold, const gr_cpu_tile *tile, const void *best,
                         const uint64_t *could_win, uint64_t *restrict indices)
{
    const int64_t n = gr_cpu_tile_cells(tile);
    const int itemsize = gr_itemsize(fold.dtype);
    const uint64_t first = (uint64_t)tile->first_index, step = (uint64_t)tile->index_step;
    if (first != 0 || step != 1)
        for (int64_t j = 0; j < n; j++) indices[j] = first + indices[j] * step;
    const bool searches_all = tile->mask.data || tile->indices.data;
    if (!searches_all && !has_loose_ties(fold.dtype, best, n)) return;
    for (int64_t j = 0; j < n; j++) {
        if (could_win && !could_win[j]) continue;
        const ties t = ties_of(fold.dtype, bits_at(best, j, itemsize));
        if (searches_all || t.care != UINT64_MAX)
            indices[j] = (uint64_t)search_cell(tile, itemsize, j, t);
    }
}

/* Elements that the mask leaves out have the lowest key. */
static void fold_arg_extreme(gr_fold fold, const gr_cpu_tile *tile, const uint64_t *selected,
                             gr_cpu_states states)
{
    PER_CELL(uint64_t, best);
    PER_CELL(uint64_t, ranks);
    PER_CELL(uint64_t, could_win);
    PER_CELL(uint64_t, indices);
    const int64_t n = gr_cpu_tile_cells(tile);
    find_best(fold, tile, best, indices);
    rank_best(fold, best, ranks, n);
    if (find_candidates(fold, tile, ranks, states, could_win) == 0) return;
    find_indices(fold, tile, best, could_win, indices);
    INDEPENDENT
    for (int64_t j = 0; j < n; j++) {
        const bool found = could_win[j] & (indices[j] != GR_NO_INDEX);
        const gr_arg_extreme more = {found ? ranks[j] : 0,
                                     found ? (int64_t)indices[j] : GR_NO_INDEX};
        merge_cell(GR_R_arg_extreme, states, j, (gr_state){.arg_extreme = more});
    }
}

#endif
