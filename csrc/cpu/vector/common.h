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

/* A value for each cell of a tile. */
#define PER_CELL(type, name) _Alignas(64) type name[GR_CPU_MAX_CELLS]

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

/* Whether columns should be read a row at a time. Four rows at once take fewer loads and stores of
 * the totals, but where they lie close together they defeat the prefetcher, at half the speed. */
GR_INLINE bool reads_in_order(const gr_cpu_tile *tile)
{
    return tile->n_rows > GR_CPU_MIN_DEPTH && tile->values.pitch_bytes > GR_CPU_INTERLEAVED_BYTES &&
           tile->values.pitch_bytes < GR_CPU_STREAM_BYTES;
}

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

GR_INLINE double double_from_bits(uint64_t bits) { return gr_integer(bits).re; }

#endif
