/* A table is a vector that a program reads at indices which it computes. It is kept among the
 * program's constants, so no plan or pattern need know of it. */
#ifndef GR_TABLE_H
#define GR_TABLE_H

#include "core/base.h"

typedef struct {
    int64_t address, stride_bytes; /* For a counter, its first value and its step. */
    int64_t count;                 /* At least 1. */
    /* The address of a byte to set on meeting an index that is out of range. That is only a doubt:
     * a GPU also maps the arbitrary values that fill up a partial tile. */
    int64_t doubt;
    int64_t is_swapped; /* Only on the CPU. */
} gr_table;

/* Where element `index` lies, counting from the end if it `is_signed` and negative. An index that
 * is out of range sets `*is_outside`, and stands for the first element. */
GR_INLINE int64_t gr_table_locate(const gr_table *table, int64_t index, bool is_signed,
                                  bool *is_outside)
{
    const uint64_t count = (uint64_t)table->count;
    const uint64_t position = (uint64_t)index + (is_signed && index < 0 ? count : 0);
    const bool is_inside = position < count;
    *is_outside |= !is_inside;
    /* A counter's values may wrap, so the sum is unsigned. */
    return (int64_t)((uint64_t)table->address +
                     (is_inside ? position : 0) * (uint64_t)table->stride_bytes);
}

#endif
