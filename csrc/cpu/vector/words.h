/* The reducers that work on an element's bits: the integer ones, and the extremes of every real
 * dtype. Signedness, direction and NaN are run-time constants, so one loop serves each width. */
#ifndef GR_CPU_VECTOR_WORDS_H
#define GR_CPU_VECTOR_WORDS_H

#include "cpu/vector/cast.h"
#include "cpu/vector/states.h"

typedef enum {
    ADD,
    NONZERO, /* Counts the elements that are not zero. */
    MULTIPLY,
    AND,
    OR,
    XOR,
    HIGHEST, /* The highest key of an integer, or of a float. */
    HIGHEST_FLOAT,
} word_op;

GR_INLINE uint64_t word_neutral(word_op op)
{
    if (op == AND) return UINT64_MAX;
    return op == MULTIPLY ? 1 : 0;
}

GR_INLINE bool makes_keys(word_op op) { return op == HIGHEST || op == HIGHEST_FLOAT; }
GR_INLINE bool ignores_repeats(word_op op) { return makes_keys(op) || op == AND || op == OR; }

GR_INLINE int count_chains(int itemsize)
{
    return (int)gr_max(GR_CPU_MIN_ROW, GR_CPU_MIN_ROW_BYTES / itemsize);
}

/* Whether the op is worth the build's time for loops that read several rows at once. */
GR_INLINE bool is_common(word_op op) { return op != MULTIPLY && op != AND && op != XOR; }

/* Maps elements to unsigned keys of the same width, of which the highest wins. A negative float
 * has its `magnitude` bits inverted; `flip` turns the sign bit, and for a minimum every bit. That
 * leaves NaNs at both ends, and `rotation` wraps them all to the top, or to the bottom. */
typedef struct {
    uint64_t magnitude, flip, rotation;
} keying;

/* How many NaNs a float dtype has of each sign. */
GR_INLINE uint64_t count_nans(int dtype)
{
    return (UINT64_C(1) << (dtype == GR_F32 ? 23 : 52)) - 1;
}

#define WORD uint8_t
#define SIGNED_WORD int8_t
#define TOTAL_WORD uint8_t
#define NAMED(name) name##_8
#include "cpu/vector/word_pass.h"
#define WORD uint16_t
#define SIGNED_WORD int16_t
#define TOTAL_WORD uint16_t
#define NAMED(name) name##_16
#include "cpu/vector/word_pass.h"
#define WORD uint32_t
#define SIGNED_WORD int32_t
#define TOTAL_WORD uint32_t
#define NAMED(name) name##_32
#include "cpu/vector/word_pass.h"
#define WORD uint64_t
#define SIGNED_WORD int64_t
#define TOTAL_WORD int64_t
#define NAMED(name) name##_64
#include "cpu/vector/word_pass.h"

/* The passes that are compiled. Columns: op, the bytes of an element, the bits of a result. A sum
 * must hold that of a whole row; bytes are summed only down columns. */
#define WORD_PASSES(X)                                                                             \
    X(ADD, 1, 16)                                                                                  \
    X(ADD, 2, 32)                                                                                  \
    X(ADD, 4, 64)                                                                                  \
    X(ADD, 8, 64)                                                                                  \
    X(NONZERO, 1, 16)                                                                              \
    X(MULTIPLY, 1, 64)                                                                             \
    X(MULTIPLY, 2, 64)                                                                             \
    X(MULTIPLY, 4, 64)                                                                             \
    X(MULTIPLY, 8, 64)                                                                             \
    X(AND, 1, 8)                                                                                   \
    X(AND, 2, 16)                                                                                  \
    X(AND, 4, 32)                                                                                  \
    X(AND, 8, 64)                                                                                  \
    X(OR, 1, 8)                                                                                    \
    X(OR, 2, 16)                                                                                   \
    X(OR, 4, 32)                                                                                   \
    X(OR, 8, 64)                                                                                   \
    X(XOR, 1, 8)                                                                                   \
    X(XOR, 2, 16)                                                                                  \
    X(XOR, 4, 32)                                                                                  \
    X(XOR, 8, 64)                                                                                  \
    X(HIGHEST, 1, 8)                                                                               \
    X(HIGHEST, 2, 16)                                                                              \
    X(HIGHEST, 4, 32)                                                                              \
    X(HIGHEST, 8, 64)                                                                              \
    X(HIGHEST_FLOAT, 4, 32)                                                                        \
    X(HIGHEST_FLOAT, 8, 64)

_Static_assert(GR_CPU_MAX_DEPTH <= 256, "a column of bytes must sum in 16 bits, and count in 8");
_Static_assert(GR_CPU_TILE_ELEMENTS <= 1 << 16, "a row of 16-bit words must sum in 32 bits");

/* x86 has an instruction that sums the absolute differences of eight pairs of bytes. The compiler
 * uses it here only as long as it cannot see that `zero` is zero. */
GR_INLINE void add_byte_rows(word_op op, uint8_t flip, uint8_t zero, const gr_cpu_tile *tile,
                             uint64_t *cells)
{
    for (int64_t r = 0; r < tile->n_rows; r++) {
        const tile_row bytes = row_of(tile, r, 1);
        const uint8_t *row = (const uint8_t *)bytes.data;
        int total = 0;
        for (int64_t i = 0; i < bytes.length; i++) {
            const uint8_t term = op == NONZERO ? (row[i] < 1 ? row[i] : 1) : row[i] ^ flip;
            total += __builtin_abs(term - zero);
        }
        cells[r] = (uint64_t)total;
    }
}

#define DEFINE_WORD_PASS(op, bytes, bits)                                                          \
    static void op##_##bytes(keying k, const gr_cpu_tile *tile, void *cells)                       \
    {                                                                                              \
        word_pass_##bits(op, bytes, k, tile, cells);                                               \
    }
WORD_PASSES(DEFINE_WORD_PASS)

#define WORD_PASS_ENTRY(op, bytes, bits) [op][bytes] = op##_##bytes,
COMPILED_ONCE void run_word_pass(word_op op, int itemsize, keying k, const gr_cpu_tile *tile,
                                 void *cells)
{
    static void (*const passes[][9])(keying, const gr_cpu_tile *,
                                     void *) = {WORD_PASSES(WORD_PASS_ENTRY)};
    if (tile->along_rows && op == NONZERO) {
        add_byte_rows(NONZERO, 0, (uint8_t)k.rotation, tile, cells);
    } else if (tile->along_rows && op == ADD && itemsize == 1) {
        add_byte_rows(ADD, (uint8_t)k.flip, (uint8_t)k.rotation, tile, cells);
    } else {
        passes[op][itemsize](k, tile, cells);
    }
}

GR_INLINE uint64_t top_bit(int dtype) { return UINT64_C(1) << (8 * gr_itemsize(dtype) - 1); }
GR_INLINE uint64_t all_bits(int dtype) { return 2 * top_bit(dtype) - 1; }
GR_INLINE uint64_t sign_bit(int dtype)
{
    return gr_dtype_in(dtype, GR_SIGNED) ? top_bit(dtype) : 0;
}
GR_INLINE uint64_t extended(uint64_t bits, uint64_t sign) { return (bits ^ sign) - sign; }

GR_INLINE void merge_words(int reducer, const uint64_t *words, uint64_t sign, gr_cpu_states states,
                           int64_t n)
{
    INDEPENDENT
    for (int64_t j = 0; j < n; j++)
        merge_cell(reducer, states, j, (gr_state){{extended(words[j], sign)}});
}

static void compare_words(uint64_t *words, int64_t n)
{
    for (int64_t j = 0; j < n; j++) words[j] = words[j] != 0;
}

static void add_integers(gr_fold fold, const gr_cpu_tile *tile, uint64_t *restrict sums)
{
    const int64_t n = gr_cpu_tile_cells(tile);
    const int itemsize = gr_itemsize(fold.dtype);
    /* Turning the sign bit adds a constant to each element, and makes it unsigned. */
    const uint64_t sign = itemsize < 8 ? sign_bit(fold.dtype) : 0;
    const uint64_t excess = sign * (uint64_t)gr_cpu_tile_depth(tile);
    run_word_pass(fold.dtype == GR_BOOL ? NONZERO : ADD, itemsize, (keying){.flip = sign}, tile,
                  sums);
    if (sign == 0) return;
    if (tile->ends)
        for (int64_t j = 0; j < n; j++) sums[j] -= sign * (uint64_t)row_of(tile, j, 0).length;
    else
        for (int64_t j = 0; j < n; j++) sums[j] -= excess;
}

static void fold_integers(gr_fold fold, const gr_cpu_tile *tile, const uint64_t *selected,
                          gr_cpu_states states)
{
    PER_CELL(uint64_t, words);
    PER_CELL(uint8_t, lowest);
    const int64_t n = gr_cpu_tile_cells(tile);
    const int itemsize = gr_itemsize(fold.dtype);
    const uint64_t sign = itemsize < 8 ? sign_bit(fold.dtype) : 0;
    const keying k = {.flip = sign};
    const bool is_bool = fold.dtype == GR_BOOL;
    switch (fold.reducer) {
    case GR_R_int_sum:
        add_integers(fold, tile, words);
        merge_words(GR_R_int_sum, words, 0, states, n);
        break;
    case GR_R_int_prod:
        run_word_pass(MULTIPLY, itemsize, k, tile, words);
        merge_words(GR_R_int_prod, words, 0, states, n);
        break;
    case GR_R_bit_and:
        /* Two true bytes may share no bit, so bools look for the lowest. */
        run_word_pass(is_bool ? HIGHEST : AND, itemsize, (keying){.flip = UINT8_MAX}, tile,
                      is_bool ? (void *)lowest : words);
        if (is_bool) cast_values(words, GR_U64, lowest, GR_U8, n);
        if (is_bool) compare_words(words, n);
        merge_words(GR_R_bit_and, words, sign, states, n);
        break;
    case GR_R_bit_or:
        run_word_pass(OR, itemsize, k, tile, words);
        if (is_bool) compare_words(words, n);
        merge_words(GR_R_bit_or, words, sign, states, n);
        break;
    case GR_R_bit_xor:
        run_word_pass(XOR, itemsize, k, tile, words);
        merge_words(GR_R_bit_xor, words, sign, states, n);
        break;
    default: break;
    }
}

GR_INLINE keying keying_of(gr_fold fold)
{
    const uint64_t top = top_bit(fold.dtype);
    const uint64_t direction = fold.least ? all_bits(fold.dtype) : 0;
    if (gr_dtype_in(fold.dtype, GR_INTEGRAL))
        return (keying){0, sign_bit(fold.dtype) ^ direction, 0};
    const uint64_t nans = count_nans(fold.dtype);
    return (keying){top - 1, top ^ direction, fold.skips_nan ? nans : -nans};
}

/* The element with this key, in the low bits. */
GR_INLINE uint64_t bits_of_key(uint64_t key, keying k)
{
    const uint64_t bits = (key - k.rotation) ^ k.flip;
    return bits & (k.magnitude + 1) ? bits ^ k.magnitude : bits;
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

/* Writes each cell's best element. */
static void find_best(gr_fold fold, const gr_cpu_tile *tile, void *best)
{
    run_word_pass(gr_dtype_in(fold.dtype, GR_REALS) ? HIGHEST_FLOAT : HIGHEST,
                  gr_itemsize(fold.dtype), keying_of(fold), tile, best);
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
    find_best(fold, tile, best);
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

/* How many of these ranks are of zeros or NaNs, which tie with floats that have other bits. */
static uint64_t count_loose_ties(gr_fold fold, const uint64_t *ranks, int64_t n)
{
    const uint64_t zero = gr_extreme_lift(fold, gr_real(0), 0).rank;
    uint64_t count = 0;
    for (int64_t j = 0; j < n; j++) count += (ranks[j] == zero) | (ranks[j] == UINT64_MAX);
    return count;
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

/* Finds each cell's best element, then looks for its index only if it could win. Elements that
 * the mask leaves out have the lowest key. */
static void fold_arg_extreme(gr_fold fold, const gr_cpu_tile *tile, const uint64_t *selected,
                             gr_cpu_states states)
{
    PER_CELL(uint64_t, best);
    PER_CELL(uint64_t, ranks);
    PER_CELL(uint64_t, could_win);
    PER_CELL(uint64_t, indices);
    const int64_t n = gr_cpu_tile_cells(tile);
    const int itemsize = gr_itemsize(fold.dtype);
    find_best(fold, tile, best);
    rank_best(fold, best, ranks, n);
    const int64_t n_candidates = (int64_t)find_candidates(fold, tile, ranks, states, could_win);
    if (n_candidates == 0) return;

    const bool searches_all =
        !tile->mask.data && !tile->indices.data && n_candidates * GR_CPU_CELLS_PER_SEARCH > n;
    uint64_t n_unsettled = !searches_all;
    if (searches_all) {
        static void (*const locate[])(const gr_cpu_tile *, const void *, uint64_t *) = {
            [1] = word_locate_8, [2] = word_locate_16, [4] = word_locate_32, [8] = word_locate_64};
        locate[itemsize](tile, best, indices);
        const uint64_t first = (uint64_t)tile->first_index, step = (uint64_t)tile->index_step;
        for (int64_t j = 0; j < n; j++) indices[j] = first + indices[j] * step;
        if (gr_dtype_in(fold.dtype, GR_REALS)) n_unsettled = count_loose_ties(fold, ranks, n);
    } else {
        memset(indices, 0, (size_t)n * sizeof *indices);
    }
    for (int64_t j = 0; j < n && n_unsettled > 0; j++) {
        if (!could_win[j]) continue;
        const ties t = ties_of(fold.dtype, bits_at(best, j, itemsize));
        if (!searches_all || t.care != UINT64_MAX)
            indices[j] = (uint64_t)search_cell(tile, itemsize, j, t);
    }
    INDEPENDENT
    for (int64_t j = 0; j < n; j++) {
        const bool found = could_win[j] & (indices[j] != GR_NO_INDEX);
        const gr_arg_extreme more = {found ? ranks[j] : 0,
                                     found ? (int64_t)indices[j] : GR_NO_INDEX};
        merge_cell(GR_R_arg_extreme, states, j, (gr_state){.arg_extreme = more});
    }
}

#endif
