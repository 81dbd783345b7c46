/* How selection on the CPU reads a group of neighbouring slices. */
#ifndef GR_CPU_READING_H
#define GR_CPU_READING_H

#include "core/ranks.h"
#include "cpu/pool.h"
#include "cpu/vector/isa.h"

typedef struct {
    const gr_slices *slices;
    int64_t first, count;
} gr_slice_group;

GR_INLINE uint64_t gr_cpu_key_at(const void *keys, int64_t i, int bytes)
{
    return bytes == 4 ? ((const uint32_t *)keys)[i] : ((const uint64_t *)keys)[i];
}

/* The most slices that are worth reading together: those that share a cache line. */
int64_t gr_cpu_slices_per_line(const gr_slices *slices);

/* Copies `n` elements of each slice, from position `start`, to a row of `buffer`. */
void gr_cpu_copy_slices(gr_slice_group group, int64_t start, int64_t n, gr_cpu_grid buffer);

/* The same as order keys, in dense rows that are `pitch_bytes` apart. */
void gr_cpu_read_keys(gr_slice_group group, int64_t start, int64_t n, bool inverts, char *keys,
                      int64_t pitch_bytes);

#endif
