#ifndef GR_CPU_VECTOR_COMMON_H
#define GR_CPU_VECTOR_COMMON_H

#include "cpu/vector/isa.h"

/* Before a loop whose turns touch different memory, which the compiler cannot see for itself. */
#ifdef __clang__
#pragma clang diagnostic ignored "-Wpass-failed" /* Some such loops call libm, and stay scalar. */
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

/* For a large table of loops, of which a copy at each call would only slow the build. */
#ifdef __clang__
#define COMPILED_ONCE static __attribute__((noinline))
#else
#define COMPILED_ONCE static __attribute__((noipa))
#endif

/* ACROSS_CHAINS keeps a loop of 16 or 32 turns a loop until it is vectorised; unrolled first, it
 * rarely is. ROLLED is for a loop of which more copies would only slow the build. */
#ifdef __clang__
#define ACROSS_CHAINS
#define ROLLED
#else
#define ACROSS_CHAINS _Pragma("GCC unroll 8")
#define ROLLED _Pragma("GCC unroll 1")
#endif

/* For a loop over a few vectors, which must stay in registers. */
#define UNROLLED _Pragma("GCC unroll 16")

/* Ends the body of a loop whose turns must not be merged: one too short to repay vectors, or one
 * over rows, of which neighbours read together would confuse the prefetcher. */
#define ONE_AT_A_TIME __asm__ volatile("")

/* A value for each cell of a tile. */
#define PER_CELL(type, name) _Alignas(64) type name[GR_CPU_TILE_CELLS]

GR_INLINE const char *row_at(gr_cpu_values values, int64_t row)
{
    return values.data + row * values.pitch_bytes;
}

typedef struct {
    const char *data;
    int64_t length;
} tile_row;

GR_INLINE tile_row row_of(const gr_cpu_tile *tile, int64_t r, int64_t itemsize)
{
    if (!tile->ends) return (tile_row){row_at(tile->values, r), tile->n_columns};
    const int64_t start = r > 0 ? tile->ends[r - 1] : 0;
    return (tile_row){tile->values.data + start * itemsize, tile->ends[r] - start};
}

/* Those of a tile's values, mask or indices that go to one cell, as rows of one element. */
GR_INLINE gr_cpu_values elements_of_cell(const gr_cpu_tile *tile, gr_cpu_values all,
                                         int64_t itemsize, int64_t cell)
{
    if (tile->along_rows) return (gr_cpu_values){row_at(all, cell), itemsize};
    return (gr_cpu_values){all.data + cell * itemsize, all.pitch_bytes};
}

GR_INLINE void merge_cell(int reducer, gr_cpu_states states, int64_t cell, gr_state more)
{
    gr_cpu_state_set(reducer, states, cell,
                     gr_state_merge(reducer, gr_cpu_state_get(reducer, states, cell), more));
}

GR_INLINE bool is_selected(const gr_cpu_tile *tile, int64_t cell, int64_t i)
{
    return !tile->mask.data || *row_at(elements_of_cell(tile, tile->mask, 1, cell), i);
}

GR_INLINE int64_t index_of(const gr_cpu_tile *tile, int64_t cell, int64_t i)
{
    if (!tile->indices.data) return tile->first_index + i * tile->index_step;
    return *(const int64_t *)row_at(elements_of_cell(tile, tile->indices, sizeof(int64_t), cell),
                                    i);
}

/* A core reads memory a third faster in several streams than in one, provided that they lie pages
 * apart: closer ones confuse the prefetcher, and halve the speed. So a pass goes through the four
 * quarters of a tile side by side. */
enum { STREAMS = 4 };

/* Down columns, more streams make up for short runs, and update the sums less often. */
enum { COLUMN_STREAMS = 2 * STREAMS };

/* Rows, or groups of them, may be taken from each quarter of a tile in turn. There are this many
 * turns, of which the last few may give a group that does not exist. */
GR_INLINE int64_t count_turns(int64_t n_groups) { return gr_round_up(n_groups, STREAMS); }

GR_INLINE int64_t group_at(uint64_t turn, uint64_t n_turns)
{
    return (int64_t)(turn % STREAMS * (n_turns / STREAMS) + turn / STREAMS);
}

/* Runs of one length that are read side by side: rows, or the quarters of a long row. How a row is
 * cut depends on its length alone, so that equal rows have equal sums. */
typedef struct {
    gr_cpu_values runs;
    int64_t length;
    int count;
    int64_t cell, cell_step; /* Of the first run, and to the next. Quarters share theirs. */
    int n_extra;             /* Elements that follow the last quarter, */
} bundle;

GR_INLINE int64_t rows_apart(const gr_cpu_tile *tile, int64_t itemsize)
{
    const bool go_singly = tile->ends || tile->n_columns * itemsize >= GR_CPU_QUARTERED_BYTES;
    return go_singly ? 0 : tile->n_rows / STREAMS;
}

GR_INLINE int64_t count_bundles(const gr_cpu_tile *tile, int64_t itemsize)
{
    return tile->n_rows - (STREAMS - 1) * rows_apart(tile, itemsize);
}

GR_INLINE bundle bundle_at(const gr_cpu_tile *tile, int64_t i, int64_t itemsize)
{
    const int64_t apart = rows_apart(tile, itemsize);
    const int64_t r = i < apart ? i : i + (STREAMS - 1) * apart;
    const tile_row row = row_of(tile, r, itemsize);
    if (row.length * itemsize < GR_CPU_QUARTERED_BYTES) {
        const gr_cpu_values rows = {row.data, apart * tile->values.pitch_bytes};
        return (bundle){rows, row.length, i < apart ? STREAMS : 1, r, apart, 0};
    }
    const int64_t length = row.length / STREAMS;
    return (bundle){{row.data, length * itemsize}, length, STREAMS, r, 0,
                    (int)(row.length % STREAMS)};
}

GR_INLINE bool is_quartered(bundle b) { return b.count > 1 && b.cell_step == 0; }

/* The value of `f(..., bytes)`, from a copy of `f` that is compiled for that width. */
#define GR_WITH_WIDTH(bytes, f, ...)                                                               \
    ((bytes) == 1   ? f(__VA_ARGS__, 1)                                                            \
     : (bytes) == 2 ? f(__VA_ARGS__, 2)                                                            \
     : (bytes) == 4 ? f(__VA_ARGS__, 4)                                                            \
                    : f(__VA_ARGS__, 8))

/* Element `i` of any dtype of up to 8 bytes, as an unsigned integer. */
GR_INLINE uint64_t bits_at(const void *values, int64_t i, int itemsize)
{
    uint16_t b16;
    uint32_t b32;
    uint64_t b64;
    const uint8_t *at = (const uint8_t *)values + i * itemsize;
    switch (itemsize) {
    case 1: return *at;
    case 2: memcpy(&b16, at, sizeof b16); return b16;
    case 4: memcpy(&b32, at, sizeof b32); return b32;
    default: memcpy(&b64, at, sizeof b64); return b64;
    }
}

GR_INLINE void set_bits(void *values, int64_t i, int itemsize, uint64_t bits)
{
    const uint16_t b16 = (uint16_t)bits;
    const uint32_t b32 = (uint32_t)bits;
    uint8_t *at = (uint8_t *)values + i * itemsize;
    switch (itemsize) {
    case 1: *at = (uint8_t)bits; break;
    case 2: memcpy(at, &b16, sizeof b16); break;
    case 4: memcpy(at, &b32, sizeof b32); break;
    default: memcpy(at, &bits, sizeof bits); break;
    }
}

GR_INLINE int unsigned_dtype(int itemsize) { return GR_U8 + __builtin_ctz((unsigned)itemsize); }

GR_INLINE double double_from_bits(uint64_t bits) { return gr_integer(bits).re; }

#endif
