/* The reducers that work on an element's bits: the integer ones, and the extremes of every real
 * dtype. Signedness, direction and NaN are run-time constants, so one loop serves each width. */
#ifndef GR_CPU_VECTOR_WORDS_H
#define GR_CPU_VECTOR_WORDS_H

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
    FIRST_EQUAL, /* The first position in a row that holds its target. */
} word_op;

GR_INLINE uint64_t word_neutral(word_op op)
{
    if (op == AND || op == FIRST_EQUAL) return UINT64_MAX;
    return op == MULTIPLY ? 1 : 0;
}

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
#define NAMED(name) name##_8
#include "cpu/vector/word_pass.h"
#define WORD uint16_t
#define SIGNED_WORD int16_t
#define NAMED(name) name##_16
#include "cpu/vector/word_pass.h"
#define WORD uint32_t
#define SIGNED_WORD int32_t
#define NAMED(name) name##_32
#include "cpu/vector/word_pass.h"
#define WORD uint64_t
#define SIGNED_WORD int64_t
#define NAMED(name) name##_64
#include "cpu/vector/word_pass.h"

/* The passes that are compiled. Columns: op, the bytes of an element, the bits of a result. A sum
 * or a position must hold that of a whole row; bytes are summed only down columns. */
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
    X(HIGHEST_FLOAT, 8, 64)                                                                        \
    X(FIRST_EQUAL, 1, 16)                                                                          \
    X(FIRST_EQUAL, 2, 16)                                                                          \
    X(FIRST_EQUAL, 4, 32)                                                                          \
    X(FIRST_EQUAL, 8, 64)

_Static_assert(GR_CPU_BLOCK_BYTES <= UINT16_MAX, "a position in a tile must fit 16 bits");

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
    static void op##_##bytes(keying k, const gr_cpu_tile *tile, uint64_t *cells)                   \
    {                                                                                              \
        word_pass_##bits(op, bytes, k, tile, cells);                                               \
    }
WORD_PASSES(DEFINE_WORD_PASS)

#define WORD_PASS_ENTRY(op, bytes, bits) [op][bytes] = op##_##bytes,
COMPILED_ONCE void run_word_pass(word_op op, int itemsize, keying k, const gr_cpu_tile *tile,
                                 uint64_t *cells)
{
    static void (*const passes[][9])(keying, const gr_cpu_tile *,
                                     uint64_t *) = {WORD_PASSES(WORD_PASS_ENTRY)};
    if (tile->along_rows && op == NONZERO) {
        add_byte_rows(NONZERO, 0, (uint8_t)k.rotation, tile, cells);
    } else if (tile->along_rows && op == ADD && itemsize == 1) {
        add_byte_rows(ADD, (uint8_t)k.flip, (uint8_t)k.rotation, tile, cells);
    } else {
        passes[op][itemsize](k, tile, cells);
    }
}

/* Gives each column's highest key, and the first row that has it. */
static void locate_highest(int dtype, keying k, const gr_cpu_tile *tile, uint64_t *keys,
                           uint64_t *rows)
{
    const int itemsize = gr_itemsize(dtype);
    if (dtype == GR_F32)
        word_columns_32(HIGHEST_FLOAT, 4, k, tile, keys, true, rows);
    else if (dtype == GR_F64)
        word_columns_64(HIGHEST_FLOAT, 8, k, tile, keys, true, rows);
    else if (itemsize == 1)
        word_columns_8(HIGHEST, 1, k, tile, keys, true, rows);
    else if (itemsize == 2)
        word_columns_16(HIGHEST, 2, k, tile, keys, true, rows);
    else if (itemsize == 4)
        word_columns_32(HIGHEST, 4, k, tile, keys, true, rows);
    else
        word_columns_64(HIGHEST, 8, k, tile, keys, true, rows);
}

GR_INLINE uint64_t top_bit(int dtype) { return UINT64_C(1) << (8 * gr_itemsize(dtype) - 1); }
GR_INLINE uint64_t all_bits(int dtype) { return 2 * top_bit(dtype) - 1; }
GR_INLINE uint64_t sign_bit(int dtype)
{
    return gr_dtype_in(dtype, GR_SIGNED) ? top_bit(dtype) : 0;
}
GR_INLINE uint64_t extended(uint64_t bits, uint64_t sign) { return (bits ^ sign) - sign; }

GR_INLINE void merge_words(int reducer, const uint64_t *words, uint64_t sign, uint64_t excess,
                           gr_cpu_states states, int64_t n)
{
    INDEPENDENT
    for (int64_t j = 0; j < n; j++)
        merge_cell(reducer, states, j, (gr_state){{extended(words[j], sign) - excess}});
}

static void compare_words(uint64_t *words, uint64_t falsehood, int64_t n)
{
    for (int64_t j = 0; j < n; j++) words[j] = words[j] != falsehood;
}

static void fold_integers(gr_fold fold, const gr_cpu_tile *tile, const uint64_t *selected,
                          gr_cpu_states states)
{
    PER_CELL(uint64_t, words);
    const int64_t n = gr_cpu_tile_cells(tile);
    const int itemsize = gr_itemsize(fold.dtype);
    const uint64_t sign = itemsize < 8 ? sign_bit(fold.dtype) : 0;
    const keying k = {.flip = sign};
    const bool is_bool = fold.dtype == GR_BOOL;
    switch (fold.reducer) {
    case GR_R_int_sum:
        /* Turning the sign bit adds a constant to each element, and makes it unsigned. */
        run_word_pass(is_bool ? NONZERO : ADD, itemsize, k, tile, words);
        if (tile->ends)
            for (int64_t j = 0; j < n; j++) words[j] -= sign * (uint64_t)row_of(tile, j, 0).length;
        merge_words(GR_R_int_sum, words, 0, sign * (uint64_t)gr_cpu_tile_depth(tile), states, n);
        break;
    case GR_R_int_prod:
        run_word_pass(MULTIPLY, itemsize, k, tile, words);
        merge_words(GR_R_int_prod, words, 0, 0, states, n);
        break;
    case GR_R_bit_and:
        /* Two true bytes may share no bit, so bools look for the lowest. */
        run_word_pass(is_bool ? HIGHEST : AND, itemsize, (keying){.flip = UINT8_MAX}, tile, words);
        if (is_bool) compare_words(words, UINT8_MAX, n);
        merge_words(GR_R_bit_and, words, sign, 0, states, n);
        break;
    case GR_R_bit_or:
        run_word_pass(OR, itemsize, k, tile, words);
        if (is_bool) compare_words(words, 0, n);
        merge_words(GR_R_bit_or, words, sign, 0, states, n);
        break;
    case GR_R_bit_xor:
        run_word_pass(XOR, itemsize, k, tile, words);
        merge_words(GR_R_bit_xor, words, sign, 0, states, n);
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

/* A constant `dtype` stands for the fold's: I64 and U64 for all the integers of their kind. */
GR_INLINE void rank_as(int reducer, int dtype, gr_fold fold, uint64_t *best, uint64_t *ranks,
                       int64_t n)
{
    const keying k = keying_of(fold);
    const uint64_t sign = sign_bit(fold.dtype), ones = all_bits(fold.dtype);
    fold.reducer = (uint8_t)reducer;
    fold.dtype = (uint8_t)dtype;
    INDEPENDENT
    for (int64_t j = 0; j < n; j++) {
        const uint64_t bits = bits_of_key(best[j], k) & ones;
        best[j] = bits;
        const gr_value x = dtype == GR_F32 ? gr_real(gr_float_from_bits((uint32_t)bits))
                                           : gr_integer(extended(bits, sign));
        ranks[j] = gr_state_lift(fold, x, 0).words[0];
    }
}

static void find_highest(gr_fold fold, const gr_cpu_tile *tile, uint64_t *keys)
{
    run_word_pass(gr_dtype_in(fold.dtype, GR_REALS) ? HIGHEST_FLOAT : HIGHEST,
                  gr_itemsize(fold.dtype), keying_of(fold), tile, keys);
}

/* Turns each cell's `best` from a key into the element's bits, and gives its rank. */
GR_INLINE void rank_best(int reducer, gr_fold fold, uint64_t *best, uint64_t *ranks, int64_t n)
{
    if (fold.dtype == GR_F32)
        rank_as(reducer, GR_F32, fold, best, ranks, n);
    else if (fold.dtype == GR_F64)
        rank_as(reducer, GR_F64, fold, best, ranks, n);
    else if (gr_dtype_in(fold.dtype, GR_SIGNED))
        rank_as(reducer, GR_I64, fold, best, ranks, n);
    else
        rank_as(reducer, GR_U64, fold, best, ranks, n);
}

/* Under a mask, the elements left out have the lowest key, and `selected` counts the others. */
static void fold_extreme(gr_fold fold, const gr_cpu_tile *tile, const uint64_t *selected,
                         gr_cpu_states states)
{
    PER_CELL(uint64_t, best);
    PER_CELL(uint64_t, ranks);
    const int64_t n = gr_cpu_tile_cells(tile);
    find_highest(fold, tile, best);
    rank_best(GR_R_extreme, fold, best, ranks, n);
    if (selected)
        for (int64_t j = 0; j < n; j++) ranks[j] = selected[j] ? ranks[j] : 0;
    merge_words(GR_R_extreme, ranks, 0, 0, states, n);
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

/* How many of these floats are zeros or NaNs, which tie with others that have different bits. */
static uint64_t count_loose_ties(int dtype, const uint64_t *best, int64_t n)
{
    const uint64_t magnitude = top_bit(dtype) - 1, infinity = magnitude - count_nans(dtype);
    uint64_t count = 0;
    for (int64_t j = 0; j < n; j++) {
        const uint64_t size = best[j] & magnitude;
        count += (size == 0) | (size > infinity);
    }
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
    const bool is_in_order = !tile->mask.data && !tile->indices.data;
    if (is_in_order && !tile->along_rows)
        locate_highest(fold.dtype, keying_of(fold), tile, best, indices);
    else
        find_highest(fold, tile, best);
    rank_best(GR_R_arg_extreme, fold, best, ranks, n);
    if (find_candidates(fold, tile, ranks, states, could_win) == 0) return;

    if (!is_in_order || tile->along_rows) memcpy(indices, best, (size_t)n * sizeof *best);
    uint64_t n_unsettled = !is_in_order;
    if (is_in_order) {
        if (tile->along_rows) run_word_pass(FIRST_EQUAL, itemsize, (keying){0}, tile, indices);
        const uint64_t first = (uint64_t)tile->first_index, step = (uint64_t)tile->index_step;
        for (int64_t j = 0; j < n; j++) indices[j] = first + indices[j] * step;
        if (gr_dtype_in(fold.dtype, GR_REALS)) n_unsettled = count_loose_ties(fold.dtype, best, n);
    }
    for (int64_t j = 0; j < n && n_unsettled > 0; j++) {
        if (!could_win[j]) continue;
        const ties t = ties_of(fold.dtype, best[j]);
        if (!is_in_order || t.care != UINT64_MAX)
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
