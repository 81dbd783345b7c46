/* Sorting rows, and tallying the distinct values of a vector. Both compare order keys, so they take
 * any dtype that is not complex. Every array is dense, native and aligned, and none overlap. */
#ifndef GR_SORT_H
#define GR_SORT_H

#include "core/backend.h"
#include "core/order_key.h"

/* Equal elements stay in order, and every element keeps its bits. */
typedef struct gr_sort {
    int64_t elements, n_rows, length; /* Neither count is 0. */
    /* The sorted elements, and as int64 the position in its row that each had. One may be 0. */
    int64_t values, positions;
    int dtype;
} gr_sort;

/* A tally is a hash table of order keys, with linear probing. A slot with key 0 is vacant, so slot
 * 0 is kept for that key. A search gives up after GR_TALLY_PROBES slots, and the counts then add up
 * to less than the length. */
enum { GR_TALLY_BITS = 12, GR_TALLY_SLOTS = 1 << GR_TALLY_BITS, GR_TALLY_PROBES = 32 };

typedef struct {
    unsigned long long keys[GR_TALLY_SLOTS], counts[GR_TALLY_SLOTS];
    unsigned long long tails[GR_TALLY_SLOTS]; /* The elements from a key's first to the end. */
} gr_tally_table;

typedef struct gr_tally {
    int64_t elements, length;
    gr_tally_table *table;
    int dtype;
} gr_tally;

GR_INLINE uint32_t gr_first_slot(uint64_t key)
{
    return (uint32_t)((key ^ key >> 32) * 0x9E3779B97F4A7C15ULL >> (64 - GR_TALLY_BITS));
}

GR_INLINE uint32_t gr_next_slot(uint32_t slot) { return (slot + 1) % GR_TALLY_SLOTS; }

#endif
