/* Asking for a tile's rows before a loop reaches them. Left to itself, a Xeon keeps too few reads
 * in flight for any loop that does more than load. A Zen does not, and the requests upset its own
 * prefetcher: they add up to half to its time. */
#ifndef GR_CPU_VECTOR_AHEAD_H
#define GR_CPU_VECTOR_AHEAD_H

#include "cpu/vector/common.h"

/* From an element to one that is read later. From `turn_bytes` along a row on, that lies in the
 * next row, past the gap between them. */
typedef struct {
    int64_t bytes, turn_bytes, gap_bytes;
} lookahead;

/* Its `bytes` are 0 if there is nothing to ask for. */
GR_INLINE lookahead lookahead_of(const gr_cpu_tile *tile, int64_t itemsize)
{
#ifdef GR_CPU_HAS_AVX512
    const int64_t ahead = GR_CPU_AHEAD_BYTES, row_bytes = tile->n_columns * itemsize;
    const int64_t pitch_bytes = tile->values.pitch_bytes;
    /* Shorter rows take longer to fold than to read. */
    if (tile->is_far && row_bytes >= GR_CPU_LINE_BYTES && __builtin_cpu_is("intel")) {
        if (row_bytes <= ahead) return (lookahead){ahead / row_bytes * pitch_bytes, 0, 0};
        return (lookahead){ahead, row_bytes - ahead, pitch_bytes - row_bytes};
    }
#endif
    return (lookahead){0};
}

/* For a loop about to read `bytes` from `at` along a row. What it asks for need not exist. */
GR_INLINE void look_ahead(lookahead l, const char *row, int64_t at, int64_t bytes)
{
    if (!l.bytes) return;
    const intptr_t first = (intptr_t)row + at + l.bytes + (at < l.turn_bytes ? 0 : l.gap_bytes);
    for (int64_t i = 0; i < bytes; i += GR_CPU_LINE_BYTES)
        __builtin_prefetch(gr_cpu_pointer(first + i));
}

/* For a loop that goes along COLUMN_STREAMS rows at once, in steps that divide a cache line. */
GR_INLINE void look_down_columns(lookahead l, const char *row, int64_t apart_bytes, int64_t at)
{
    if (at % GR_CPU_LINE_BYTES) return;
    UNROLLED
    for (int q = 0; q < COLUMN_STREAMS; q++)
        look_ahead(l, gr_cpu_pointer((intptr_t)row + q * apart_bytes), at, 1);
}

#endif
