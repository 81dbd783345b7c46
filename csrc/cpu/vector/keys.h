/* The loops of selection, over order keys of 4 or 8 bytes. */
#ifndef GR_CPU_VECTOR_KEYS_H
#define GR_CPU_VECTOR_KEYS_H

#include "core/ranks.h"
#include "cpu/vector/common.h"

/* Keys that are tested together, so that a stretch with none in range takes no scalar work. */
enum { KEYS_PER_TEST = 32 };

/* Arithmetic in the width of the keys, which keeps the vectors full. */
GR_INLINE uint64_t difference(uint64_t a, uint64_t b, int bytes)
{
    return bytes == 4 ? (uint32_t)a - (uint32_t)b : a - b;
}

GR_INLINE bool is_at_most(uint64_t a, uint64_t b, int bytes)
{
    return bytes == 4 ? (uint32_t)a <= (uint32_t)b : a <= b;
}

GR_INLINE void make_keys_of(char *keys, gr_cpu_values values, int64_t n_rows, int64_t n_columns,
                            gr_key_order order, uint64_t inversion, int itemsize)
{
    const int bytes = itemsize == 8 ? 8 : 4;
    for (int64_t r = 0; r < n_rows; r++, keys += n_columns * bytes) {
        const char *row = row_at(values, r);
        INDEPENDENT
        for (int64_t c = 0; c < n_columns; c++) {
            const uint64_t bits = bits_at(row, c, itemsize);
            set_bits(keys, c, bytes,
                     bytes == 8 ? gr_order_key64(bits, order) ^ inversion
                                : gr_order_key32((uint32_t)bits, order) ^ (uint32_t)inversion);
        }
    }
}

static void make_keys(void *keys, gr_cpu_values values, int64_t n_rows, int64_t n_columns,
                      int dtype, bool inverts)
{
    const gr_key_order order = gr_key_order_of(dtype);
    const uint64_t inversion = inverts ? gr_top_key(dtype) : 0;
    switch (gr_itemsize(dtype)) {
    case 1: make_keys_of(keys, values, n_rows, n_columns, order, inversion, 1); break;
    case 2: make_keys_of(keys, values, n_rows, n_columns, order, inversion, 2); break;
    case 4: make_keys_of(keys, values, n_rows, n_columns, order, inversion, 4); break;
    default: make_keys_of(keys, values, n_rows, n_columns, order, inversion, 8); break;
    }
}

GR_INLINE void order_rows(char *restrict early, char *restrict late, int bytes)
{
    const int width = GR_CPU_SORTED_ROW_BYTES / bytes;
#pragma GCC unroll 1 /* Unrolled first, it would stay scalar. */
    for (int c = 0; c < width; c++) {
        const uint64_t a = bits_at(early, c, bytes), b = bits_at(late, c, bytes);
        set_bits(early, c, bytes, a < b ? a : b);
        set_bits(late, c, bytes, a < b ? b : a);
    }
}

/* Batcher's merge exchange, as in Knuth's algorithm 5.2.2M. It suits any number of rows. */
GR_INLINE void sort_columns_of(char *keys, int64_t n, int bytes)
{
    int64_t half = 1;
    while (2 * half < n) half *= 2;
    for (int64_t p = half; p > 0; p /= 2) {
        for (int64_t q = 2 * half, distance = p, start = 0; q > p;
             q /= 2, distance = q - p, start = p) {
            /* The rows whose bit `p` is that of `start`. */
            for (int64_t i = start; i + distance < n; i = (((i | p) + 1) & ~p) | start)
                order_rows(keys + i * GR_CPU_SORTED_ROW_BYTES,
                           keys + (i + distance) * GR_CPU_SORTED_ROW_BYTES, bytes);
        }
    }
}

static void sort_columns(void *keys, int64_t n_rows, int bytes)
{
    if (bytes == 4)
        sort_columns_of(keys, n_rows, 4);
    else
        sort_columns_of(keys, n_rows, 8);
}

/* In one word, so that the loop is a plain reduction. `top` wraps around to 0 when 1 is added. */
#define GR_DEFINE_SURVEY(name, word)                                                               \
    static int64_t name(const word *keys, int64_t n, word top, gr_cpu_key_range *range)            \
    {                                                                                              \
        word least = top, after_greatest = 0, n_top = 0;                                           \
        for (int64_t i = 0; i < n; i++) {                                                          \
            const word next = (keys[i] + 1) & top;                                                 \
            least = keys[i] < least ? keys[i] : least;                                             \
            after_greatest = next > after_greatest ? next : after_greatest;                        \
            n_top += next == 0;                                                                    \
        }                                                                                          \
        *range = (gr_cpu_key_range){least, after_greatest ? after_greatest - 1 - least : 0};       \
        return n - (int64_t)n_top;                                                                 \
    }
GR_DEFINE_SURVEY(survey_narrow_keys, uint32_t)
GR_DEFINE_SURVEY(survey_wide_keys, uint64_t)

static int64_t survey_keys(gr_cpu_keys keys, uint64_t top, gr_cpu_key_range *range)
{
    if (keys.bytes == 8) return survey_wide_keys(keys.data, keys.count, top, range);
    return survey_narrow_keys(keys.data, keys.count, (uint32_t)top, range);
}

GR_INLINE bool is_inside(const char *keys, int64_t i, gr_cpu_key_range range, int bytes)
{
    return is_at_most(difference(bits_at(keys, i, bytes), range.low, bytes), range.span, bytes);
}

GR_INLINE bool has_any_inside(const char *keys, gr_cpu_key_range range, int bytes)
{
    uint32_t narrow = 0;
    uint64_t wide = 0;
#pragma GCC unroll 1
    for (int i = 0; i < KEYS_PER_TEST; i++) {
        if (bytes == 4)
            narrow += is_inside(keys, i, range, 4);
        else
            wide += is_inside(keys, i, range, 8);
    }
    return narrow || wide;
}

GR_INLINE void count_stretch(const char *keys, int n, gr_cpu_key_range range, int shift,
                             uint32_t spare_digit, uint32_t *counts, int bytes)
{
    uint32_t cells[KEYS_PER_TEST], all = ~0U, any = 0;
#pragma GCC unroll 1
    for (int i = 0; i < n; i++) {
        const uint64_t offset = difference(bits_at(keys, i, bytes), range.low, bytes);
        const uint32_t digit = bytes == 4 ? (uint32_t)offset >> shift : (uint32_t)(offset >> shift);
        const uint32_t cell =
            (is_at_most(offset, range.span, bytes) ? digit : spare_digit) * GR_CPU_COUNT_COPIES;
        cells[i] = cell + ((uint32_t)i & (GR_CPU_COUNT_COPIES - 1));
        all &= cell;
        any |= cell;
    }
    if (all == any) { /* One digit, as in sorted or constant data. */
        counts[any] += (uint32_t)n;
        return;
    }
#pragma GCC unroll 8
    for (int i = 0; i < n; i++) counts[cells[i]]++;
}

GR_INLINE void count_digits_of(const char *keys, int64_t n, gr_cpu_key_range range, int digit_bits,
                               uint32_t *counts, int bytes)
{
    const int shift = gr_digit_shift(range.span, digit_bits);
    for (; n >= KEYS_PER_TEST; n -= KEYS_PER_TEST, keys += (ptrdiff_t)KEYS_PER_TEST * bytes)
        if (has_any_inside(keys, range, bytes))
            count_stretch(keys, KEYS_PER_TEST, range, shift, 1U << digit_bits, counts, bytes);
    count_stretch(keys, (int)n, range, shift, 1U << digit_bits, counts, bytes);
}

static void count_digits(gr_cpu_keys keys, gr_cpu_key_range range, int digit_bits, uint32_t *counts)
{
    if (keys.bytes == 4)
        count_digits_of(keys.data, keys.count, range, digit_bits, counts, 4);
    else
        count_digits_of(keys.data, keys.count, range, digit_bits, counts, 8);
}

GR_INLINE void keep_keys_of(const char *keys, int64_t n, gr_cpu_key_range range, char *kept,
                            int bytes)
{
    for (; n > 0; n -= KEYS_PER_TEST, keys += (ptrdiff_t)KEYS_PER_TEST * bytes) {
        if (n >= KEYS_PER_TEST && !has_any_inside(keys, range, bytes)) continue;
        const int64_t count = gr_min(n, KEYS_PER_TEST);
#pragma GCC unroll 4
        for (int64_t i = 0; i < count; i++) {
            const bool stays = is_inside(keys, i, range, bytes);
            set_bits(kept, 0, bytes, bits_at(keys, i, bytes));
            kept += (ptrdiff_t)stays * bytes;
        }
    }
}

static void keep_keys(gr_cpu_keys keys, gr_cpu_key_range range, void *kept)
{
    if (keys.bytes == 4)
        keep_keys_of(keys.data, keys.count, range, kept, 4);
    else
        keep_keys_of(keys.data, keys.count, range, kept, 8);
}

#endif
