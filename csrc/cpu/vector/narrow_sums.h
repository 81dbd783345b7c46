/* Sums of integers of up to 4 bytes, made unsigned. Widening each element would take shuffles, so a
 * lane holds two neighbours instead. Whole lanes are added, and so are their high halves; the sum
 * of the low halves is what is left. */
#ifndef GR_CPU_VECTOR_NARROW_SUMS_H
#define GR_CPU_VECTOR_NARROW_SUMS_H

#include "cpu/vector/edges.h"

_Static_assert(GR_CPU_MAX_DEPTH <= 256, "a column of bytes must sum in 16 bits");
_Static_assert(GR_CPU_TILE_ELEMENTS <= 1 << 16, "a row of 16-bit words must sum in 32 bits");

typedef struct {
    uint64_t flip; /* Is applied to each element. */
    char *sums;    /* PER_CELL. Each is twice as wide as an element. */
} narrow_arrays;

typedef struct {
    vector whole, high;
} twin_sums;

GR_INLINE vector high_halves(vector x, int size)
{
    if (size == 1) return (vector)((VECTOR_OF(uint16_t))x >> 8);
    if (size == 2) return (vector)((VECTOR_OF(uint32_t))x >> 16);
    return (vector)((VECTOR_OF(uint64_t))x >> 32);
}

GR_INLINE twin_sums add_twins(twin_sums s, vector x, int size)
{
    return (twin_sums){BY_LANES(2 * size, s.whole, +, x),
                       BY_LANES(2 * size, s.high, +, high_halves(x, size))};
}

GR_INLINE vector low_sums(twin_sums s, int size)
{
    const vector raised = size == 1   ? (vector)((VECTOR_OF(uint16_t))s.high << 8)
                          : size == 2 ? (vector)((VECTOR_OF(uint32_t))s.high << 16)
                                      : (vector)((VECTOR_OF(uint64_t))s.high << 32);
    return BY_LANES(2 * size, s.whole, -, raised);
}

/* With more streams, rows that lie a power of two apart took twice as long. */
GR_INLINE void add_narrow_columns(const gr_cpu_tile *tile, narrow_arrays arrays, int size)
{
    twin_sums all[GR_CPU_TILE_CELLS * sizeof(uint32_t) / VECTOR_BYTES];
    const vector flip = in_every_lane(arrays.flip, size);
    const int64_t bytes = tile->n_columns * size, last = bytes - VECTOR_BYTES;
    const int64_t n_rows = tile->n_rows, n_steps = gr_ceil_div(n_rows, STREAMS);
    const int64_t apart_bytes = n_steps * tile->values.pitch_bytes;
    for (int64_t step = 0; step < n_steps; step++) {
        const char *row = row_at(tile->values, step);
        const int64_t count = gr_ceil_div(n_rows - step, n_steps);
        for (int64_t next = 0, i = 0; next < bytes; next += VECTOR_BYTES, i++) {
            twin_sums s = {{0}, {0}};
            if (step > 0) s = all[i];
            UNROLLED
            for (int q = 0; q < STREAMS; q++) {
                if (q >= count) break;
                s = add_twins(s, load_vector(row + q * apart_bytes + gr_min(next, last)) ^ flip,
                              size);
            }
            all[i] = s;
        }
    }
    for (int64_t next = 0, i = 0; next < bytes; next += VECTOR_BYTES, i++) {
        const vector low = low_sums(all[i], size);
        const vector first = interleave(low, all[i].high, false, 2 * size);
        const vector second = interleave(low, all[i].high, true, 2 * size);
        char *to = arrays.sums + 2 * gr_min(next, last);
        store_vector(to, interleave_parts(first, second, false));
        store_vector(to + VECTOR_BYTES, interleave_parts(first, second, true));
    }
}

/* Adds the bytes of a run from `at` to `end`, and returns its total. The last vector ends with the
 * run, unless that is shorter. */
GR_INLINE uint64_t finish_narrow_run(twin_sums s, const char *run, int64_t at, int64_t end,
                                     vector flip, int size)
{
    for (; at + VECTOR_BYTES <= end; at += VECTOR_BYTES)
        s = add_twins(s, load_vector(run + at) ^ flip, size);
    const int64_t last = gr_max(end - VECTOR_BYTES, 0);
    const vector is_new = first_bytes(end - last) & ~first_bytes(at - last);
    s = add_twins(s, (load_vector(run + last) ^ flip) & is_new, size);
    const vector lanes = BY_LANES(2 * size, low_sums(s, size), +, s.high);
    uint64_t total = 0;
    for (int i = 0; i < VECTOR_BYTES / (2 * size); i++) total += bits_at(&lanes, i, 2 * size);
    return total;
}

/* Takes no bytes, whose sums would not fit. */
GR_INLINE void add_narrow_rows(const gr_cpu_tile *given, narrow_arrays arrays, int size)
{
    const gr_cpu_tile tile = *given; /* A copy, which no store to a result can change. */
    const vector flip = in_every_lane(arrays.flip, size);
    for (int64_t i = 0, n = count_bundles(&tile, size); i < n; i++) {
        const bundle b = bundle_at(&tile, i, size);
        const int64_t turns_bytes = b.length * size & -GR_CPU_TURN_BYTES;
        twin_sums sums[STREAMS] = {0};
        for (int64_t first = 0; first < turns_bytes; first += GR_CPU_TURN_BYTES) {
            ROLLED
            for (int q = 0; q < b.count; q++) {
                twin_sums s = sums[q];
                UNROLLED
                for (int at = 0; at < GR_CPU_TURN_BYTES; at += VECTOR_BYTES)
                    s = add_twins(s, load_vector(row_at(b.runs, q) + first + at) ^ flip, size);
                sums[q] = s;
            }
        }
        uint64_t total = 0;
        ROLLED
        for (int q = 0; q < b.count; q++) {
            char padded[VECTOR_BYTES];
            const int64_t length = b.length + (q == STREAMS - 1 ? b.n_extra : 0);
            const char *run =
                readable(&tile, row_at(b.runs, q), length, size, VECTOR_BYTES, padded);
            total = (b.cell_step ? 0 : total) +
                    finish_narrow_run(sums[q], run, turns_bytes, length * size, flip, size);
            set_bits(arrays.sums, b.cell + q * b.cell_step, 2 * size, total);
        }
    }
}

static void add_8_bit_columns(const gr_cpu_tile *tile, const void *arrays)
{
    add_narrow_columns(tile, *(const narrow_arrays *)arrays, 1);
}

#define DEFINE_NARROW_SUMS(name, size)                                                             \
    static void name##_columns(const gr_cpu_tile *tile, const void *arrays)                        \
    {                                                                                              \
        add_narrow_columns(tile, *(const narrow_arrays *)arrays, size);                            \
    }                                                                                              \
    static void name##_rows(const gr_cpu_tile *tile, const void *arrays)                           \
    {                                                                                              \
        add_narrow_rows(tile, *(const narrow_arrays *)arrays, size);                               \
    }
DEFINE_NARROW_SUMS(add_16_bit, 2)
DEFINE_NARROW_SUMS(add_32_bit, 4)

/* By the size of an element. */
static const tile_loops narrow_sums[] = {
    [1] = {.columns = add_8_bit_columns, .itemsize = 1, .lanes = VECTOR_BYTES},
    [2] = {.long_rows = add_16_bit_rows,
           .columns = add_16_bit_columns,
           .itemsize = 2,
           .lanes = VECTOR_BYTES / 2},
    [4] = {.long_rows = add_32_bit_rows,
           .columns = add_32_bit_columns,
           .itemsize = 4,
           .lanes = VECTOR_BYTES / 4},
};

#endif
