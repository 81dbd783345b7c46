/* The reducers that work on an element's bits: the integer ones, and the extremes of every real
 * dtype. Signedness, direction and NaN are run-time constants, so one loop serves each width. */
#ifndef GR_CPU_VECTOR_WORDS_H
#define GR_CPU_VECTOR_WORDS_H

#include "cpu/vector/states.h"

typedef enum { ADD, MULTIPLY, AND, OR, XOR, HIGHEST_KEY, FIRST_REACHING } word_op;

GR_INLINE uint64_t word_neutral(word_op op)
{
    return op == AND || op == FIRST_REACHING ? UINT64_MAX : op == MULTIPLY;
}

/* Maps elements to unsigned keys of the same width, of which the highest wins. A negative float
 * has its `magnitude` bits inverted; `flip` turns the sign bit, and for a minimum every bit. That
 * leaves NaNs at both ends, and `rotation` wraps them all to the top, or to the bottom. */
typedef struct {
    uint64_t magnitude, flip, rotation;
} keying;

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

/* Columns: op, then the width in bits of its results for elements of 1, 2, 4 and 8 bytes. A sum
 * or a position must hold that of a whole tile. */
#define WORD_PASSES(X)                                                                             \
    X(ADD, 32, 32, 64, 64)                                                                         \
    X(MULTIPLY, 64, 64, 64, 64)                                                                    \
    X(AND, 8, 16, 32, 64)                                                                          \
    X(OR, 8, 16, 32, 64)                                                                           \
    X(XOR, 8, 16, 32, 64)                                                                          \
    X(HIGHEST_KEY, 8, 16, 32, 64)                                                                  \
    X(FIRST_REACHING, 16, 16, 32, 64)

_Static_assert(GR_CPU_BLOCK_BYTES <= UINT16_MAX, "a position in a tile must fit 16 bits");

#define WORD_PASS_CASE(op, bits_1, bits_2, bits_4, bits_8)                                         \
    case op:                                                                                       \
        if (itemsize == 1) word_pass_##bits_1(op, 1, k, tile, lanes);                              \
        if (itemsize == 2) word_pass_##bits_2(op, 2, k, tile, lanes);                              \
        if (itemsize == 4) word_pass_##bits_4(op, 4, k, tile, lanes);                              \
        if (itemsize == 8) word_pass_##bits_8(op, 8, k, tile, lanes);                              \
        break;
COMPILED_ONCE void run_word_pass(word_op op, int itemsize, keying k, const gr_cpu_tile *tile,
                          uint64_t *lanes)
{
    /* A column of bytes is short enough to be summed in half the usual width. */
    if (op == ADD && itemsize == 1 && !tile->along_rows) {
        word_pass_16(ADD, 1, k, tile, lanes);
        return;
    }
    switch (op) {
        WORD_PASSES(WORD_PASS_CASE)
    }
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
        merge_lane(reducer, states, j, (gr_state){{extended(words[j], sign) - excess}});
}

static void fold_integers(gr_fold fold, const gr_cpu_tile *tile, gr_cpu_states states)
{
    PER_LANE(uint64_t, words);
    const int64_t n = gr_cpu_tile_lanes(tile);
    const int itemsize = gr_itemsize(fold.dtype);
    const uint64_t sign = itemsize < 8 ? sign_bit(fold.dtype) : 0;
    const keying k = {.flip = sign};
    switch (fold.reducer) {
    case GR_R_int_sum:
        /* Turning the sign bit adds a constant to each element, and makes it unsigned. */
        run_word_pass(ADD, itemsize, k, tile, words);
        merge_words(GR_R_int_sum, words, 0, sign * (uint64_t)gr_cpu_tile_depth(tile), states, n);
        break;
    case GR_R_int_prod:
        run_word_pass(MULTIPLY, itemsize, k, tile, words);
        merge_words(GR_R_int_prod, words, 0, 0, states, n);
        break;
    case GR_R_bit_and:
        run_word_pass(AND, itemsize, k, tile, words);
        merge_words(GR_R_bit_and, words, sign, 0, states, n);
        break;
    case GR_R_bit_or:
        run_word_pass(OR, itemsize, k, tile, words);
        merge_words(GR_R_bit_or, words, sign, 0, states, n);
        break;
    default:
        run_word_pass(XOR, itemsize, k, tile, words);
        merge_words(GR_R_bit_xor, words, sign, 0, states, n);
    }
}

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
GR_INLINE void rank_as(int reducer, int dtype, gr_fold fold, const uint64_t *keys, uint64_t *ranks,
                       int64_t n)
{
    const keying k = keying_of(fold);
    const uint64_t sign = sign_bit(fold.dtype);
    fold.reducer = (uint8_t)reducer;
    fold.dtype = (uint8_t)dtype;
    INDEPENDENT
    for (int64_t j = 0; j < n; j++) {
        const uint64_t bits = bits_of_key(keys[j], k);
        const gr_value x = dtype == GR_F32 ? gr_real(gr_float_from_bits((uint32_t)bits))
                                           : gr_integer(extended(bits, sign));
        ranks[j] = gr_state_lift(fold, x, 0).words[0];
    }
}

GR_INLINE void rank_keys(int reducer, gr_fold fold, const uint64_t *keys, uint64_t *ranks,
                         int64_t n)
{
    if (fold.dtype == GR_F32)
        rank_as(reducer, GR_F32, fold, keys, ranks, n);
    else if (fold.dtype == GR_F64)
        rank_as(reducer, GR_F64, fold, keys, ranks, n);
    else if (gr_dtype_in(fold.dtype, GR_SIGNED))
        rank_as(reducer, GR_I64, fold, keys, ranks, n);
    else
        rank_as(reducer, GR_U64, fold, keys, ranks, n);
}

/* Under a mask, the elements left out have the lowest key, and `selected` counts the others. */
static void fold_extreme(gr_fold fold, const gr_cpu_tile *tile, const uint64_t *selected,
                         gr_cpu_states states)
{
    PER_LANE(uint64_t, keys);
    PER_LANE(uint64_t, ranks);
    const int64_t n = gr_cpu_tile_lanes(tile);
    run_word_pass(HIGHEST_KEY, gr_itemsize(fold.dtype), keying_of(fold), tile, keys);
    rank_keys(GR_R_extreme, fold, keys, ranks, n);
    if (selected)
        for (int64_t j = 0; j < n; j++) ranks[j] = selected[j] ? ranks[j] : 0;
    merge_words(GR_R_extreme, ranks, 0, 0, states, n);
}

/* Lowers each key to the least that ties with it: all NaNs tie, and so do the two zeros. */
static void lower_to_ties(gr_fold fold, uint64_t *keys, int64_t n)
{
    const uint64_t ones = all_bits(fold.dtype);
    const uint64_t first_nan = fold.skips_nan ? ones : ones - 2 * count_nans(fold.dtype) + 1;
    const uint64_t higher_zero = (top_bit(fold.dtype) + keying_of(fold).rotation) & ones;
    for (int64_t j = 0; j < n; j++)
        keys[j] = keys[j] > first_nan ? first_nan : keys[j] - (keys[j] == higher_zero);
}

/* The least index of a lane's selected elements whose keys reach `threshold`. */
GR_INLINE int64_t search_as(int itemsize, keying k, const gr_cpu_tile *tile, int64_t lane,
                            uint64_t threshold)
{
    int64_t least = GR_NO_INDEX;
    for (int64_t i = 0; i < gr_cpu_tile_depth(tile); i++) {
        const int64_t row = tile->along_rows ? lane : i, column = tile->along_rows ? i : lane;
        const char *values = row_at(tile->values, row);
        const uint64_t key = itemsize == 1   ? key_at_8(values, column, 1, k)
                             : itemsize == 2 ? key_at_16(values, column, 2, k)
                             : itemsize == 4 ? key_at_32(values, column, 4, k)
                                             : key_at_64(values, column, 8, k);
        if (key < threshold || (tile->mask.data && !row_at(tile->mask, row)[column])) continue;
        if (!tile->indices.data) return tile->first_index + i * tile->index_step;
        least = gr_min(least, ((const int64_t *)row_at(tile->indices, row))[column]);
    }
    return least;
}

/* Finds each lane's best element, then looks for its index only if it could win. Elements that
 * the mask leaves out have the lowest key. */
static void fold_arg_extreme(gr_fold fold, const gr_cpu_tile *tile, gr_cpu_states states)
{
    PER_LANE(uint64_t, keys);
    PER_LANE(uint64_t, ranks);
    const int64_t n = gr_cpu_tile_lanes(tile);
    const int itemsize = gr_itemsize(fold.dtype);
    const keying k = keying_of(fold);
    run_word_pass(HIGHEST_KEY, itemsize, k, tile, keys);
    rank_keys(GR_R_arg_extreme, fold, keys, ranks, n);

    /* A skipped NaN has rank 0. Where indices rise, a tie loses to any index already found. */
    const int64_t tie = tile->indices.data ? -1 : GR_NO_INDEX - 1;
    PER_LANE(uint64_t, could_win);
    uint64_t n_candidates = 0;
    for (int64_t j = 0; j < n; j++) {
        const gr_arg_extreme old = gr_cpu_state_get(GR_R_arg_extreme, states, j).arg_extreme;
        could_win[j] = (ranks[j] > old.rank) | ((ranks[j] == old.rank) & (old.index > tie) &
                                                (ranks[j] != 0 || !fold.skips_nan));
        n_candidates += could_win[j];
    }
    if (n_candidates == 0) return;

    if (!gr_dtype_in(fold.dtype, GR_INTEGRAL)) lower_to_ties(fold, keys, n);
    if (tile->mask.data || tile->indices.data || n_candidates * GR_CPU_SEARCH_COST < (uint64_t)n) {
        for (int64_t j = 0; j < n; j++)
            keys[j] = could_win[j] ? (uint64_t)search_as(itemsize, k, tile, j, keys[j]) : 0;
    } else {
        run_word_pass(FIRST_REACHING, itemsize, k, tile, keys);
        const uint64_t first = (uint64_t)tile->first_index, step = (uint64_t)tile->index_step;
        for (int64_t j = 0; j < n; j++) keys[j] = first + keys[j] * step;
    }
    INDEPENDENT
    for (int64_t j = 0; j < n; j++) {
        const bool found = could_win[j] && keys[j] != GR_NO_INDEX;
        const gr_arg_extreme more = {found ? ranks[j] : 0, found ? (int64_t)keys[j] : GR_NO_INDEX};
        merge_lane(GR_R_arg_extreme, states, j, (gr_state){.arg_extreme = more});
    }
}

#endif
