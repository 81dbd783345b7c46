/* The integer reducers. Signedness is a run-time constant, so one loop serves each width. */
#ifndef GR_CPU_VECTOR_WORDS_H
#define GR_CPU_VECTOR_WORDS_H

#include "cpu/vector/cast.h"
#include "cpu/vector/extremes.h"
#include "cpu/vector/narrow_sums.h"
#include "cpu/vector/real_pass.h"

typedef enum {
    ADD,
    NONZERO, /* Counts the elements that are not zero. */
    MULTIPLY,
    AND,
    OR,
    XOR,
} word_op;

GR_INLINE uint64_t word_neutral(word_op op)
{
    if (op == AND) return UINT64_MAX;
    return op == MULTIPLY ? 1 : 0;
}

GR_INLINE bool ignores_repeats(word_op op) { return op == AND || op == OR; }

GR_INLINE int count_chains(int itemsize)
{
    return (int)gr_max(GR_CPU_MIN_ROW, GR_CPU_MIN_ROW_BYTES / itemsize);
}

/* Whether the op is worth the build's time for loops that read several rows at once. */
GR_INLINE bool is_common(word_op op) { return op != MULTIPLY && op != AND && op != XOR; }

#define WORD uint8_t
#define NAMED(name) name##_8
#include "cpu/vector/word_pass.h"
#define WORD uint16_t
#define NAMED(name) name##_16
#include "cpu/vector/word_pass.h"
#define WORD uint32_t
#define NAMED(name) name##_32
#include "cpu/vector/word_pass.h"
#define WORD uint64_t
#define NAMED(name) name##_64
#include "cpu/vector/word_pass.h"

/* The passes that are compiled. Columns: op, the bytes of an element, the bits of a result. Bytes
 * are counted only down columns. */
#define WORD_PASSES(X)                                                                             \
    X(ADD, 8, 64)                                                                                  \
    X(NONZERO, 1, 16)                                                                              \
    X(NONZERO, 2, 16)                                                                              \
    X(NONZERO, 4, 32)                                                                              \
    X(NONZERO, 8, 64)                                                                              \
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
    X(XOR, 8, 64)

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
    static void op##_##bytes(uint64_t sign, const gr_cpu_tile *tile, uint64_t *cells)              \
    {                                                                                              \
        word_pass_##bits(op, bytes, sign, tile, cells);                                            \
    }
WORD_PASSES(DEFINE_WORD_PASS)

#define WORD_PASS_ENTRY(op, bytes, bits) [op][bytes] = op##_##bytes,
COMPILED_ONCE void run_word_pass(word_op op, int itemsize, uint64_t sign, const gr_cpu_tile *tile,
                                 uint64_t *cells)
{
    static void (*const passes[][9])(uint64_t, const gr_cpu_tile *,
                                     uint64_t *) = {WORD_PASSES(WORD_PASS_ENTRY)};
    const uint8_t zero = (uint8_t)(sign >> 8);
    if (tile->along_rows && op == NONZERO && itemsize == 1) {
        add_byte_rows(NONZERO, 0, zero, tile, cells);
    } else if (tile->along_rows && op == ADD && itemsize == 1) {
        add_byte_rows(ADD, (uint8_t)sign, zero, tile, cells);
    } else if (op == ADD && itemsize < 8) {
        PER_CELL(uint64_t, sums);
        run_loops(&narrow_sums[itemsize], tile, &(narrow_arrays){sign, (char *)sums});
        cast_values(cells, GR_U64, sums, unsigned_dtype(2 * itemsize), gr_cpu_tile_cells(tile));
    } else {
        passes[op][itemsize](sign, tile, cells);
    }
}

GR_INLINE uint64_t sign_bit(int dtype)
{
    return gr_dtype_in(dtype, GR_SIGNED) ? top_bit(dtype) : 0;
}

static void compare_words(uint64_t *words, int64_t n)
{
    for (int64_t j = 0; j < n; j++) words[j] = words[j] != 0;
}

/* Doubles hold these sums exactly, and have the better loops for short and ragged rows. */
static bool adds_as_doubles(gr_fold fold, const gr_cpu_tile *tile)
{
    if (tile->ends) return fold.dtype == GR_I32;
    return gr_cpu_takes_short_rows(fold) && tile->along_rows &&
           tile->n_columns <= (int64_t)GR_CPU_SHORT_BYTE_SUM * gr_itemsize(fold.dtype);
}

static void add_as_doubles(gr_fold fold, const gr_cpu_tile *tile, uint64_t *restrict sums)
{
    PER_CELL(double, totals);
    run_pass(TOTAL, (gr_fold){.dtype = fold.dtype}, tile, NULL, (pairs){totals, NULL});
    for (int64_t j = 0, n = gr_cpu_tile_cells(tile); j < n; j++)
        sums[j] = gr_real(totals[j] + ROUNDER).bits - gr_real(ROUNDER).bits;
}

static void count_nonzero(int itemsize, const gr_cpu_tile *tile, uint64_t *counts)
{
    run_word_pass(NONZERO, itemsize, 0, tile, counts);
    /* Only the longest row that a tile can have may wrap a count of 16 bits, and then to 0. */
    for (int64_t r = 0; tile->n_columns > UINT16_MAX && r < tile->n_rows; r++)
        if (counts[r] == 0 && bits_at(row_at(tile->values, r), 0, itemsize) != 0)
            counts[r] = (uint64_t)tile->n_columns;
}

static void add_integers(gr_fold fold, const gr_cpu_tile *tile, uint64_t *restrict sums)
{
    if (fold.dtype == GR_BOOL || tile->counts_nonzero) {
        count_nonzero(gr_itemsize(fold.dtype), tile, sums);
        return;
    }
    if (adds_as_doubles(fold, tile)) {
        add_as_doubles(fold, tile, sums);
        return;
    }
    const int64_t n = gr_cpu_tile_cells(tile);
    const int itemsize = gr_itemsize(fold.dtype);
    /* Turning the sign bit adds a constant to each element, and makes it unsigned. */
    const uint64_t sign = itemsize < 8 ? sign_bit(fold.dtype) : 0;
    const uint64_t excess = sign * (uint64_t)gr_cpu_tile_depth(tile);
    run_word_pass(ADD, itemsize, sign, tile, sums);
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
    const bool is_bool = fold.dtype == GR_BOOL;
    switch (fold.reducer) {
    case GR_R_int_sum:
        add_integers(fold, tile, words);
        merge_words(GR_R_int_sum, words, 0, states, n);
        break;
    case GR_R_int_prod:
        run_word_pass(MULTIPLY, itemsize, sign, tile, words);
        merge_words(GR_R_int_prod, words, 0, states, n);
        break;
    case GR_R_bit_and:
        if (is_bool) { /* Two true bytes may share no bit, so they look for the lowest. */
            find_best((gr_fold){.dtype = GR_U8, .least = true}, tile, lowest, NULL);
            cast_values(words, GR_U64, lowest, GR_U8, n);
            compare_words(words, n);
        } else {
            run_word_pass(AND, itemsize, sign, tile, words);
        }
        merge_words(GR_R_bit_and, words, sign, states, n);
        break;
    case GR_R_bit_or:
        run_word_pass(OR, itemsize, sign, tile, words);
        if (is_bool) compare_words(words, n);
        merge_words(GR_R_bit_or, words, sign, states, n);
        break;
    case GR_R_bit_xor:
        run_word_pass(XOR, itemsize, sign, tile, words);
        merge_words(GR_R_bit_xor, words, sign, states, n);
        break;
    default: break;
    }
}

#endif
