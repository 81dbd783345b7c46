/* Sorting plain unsigned words of 1, 2, 4 or 8 bytes, which is what the CPU turns elements into. */
#ifndef GR_CPU_WORDS_H
#define GR_CPU_WORDS_H

#include "core/sort.h"
#include "cpu/vector/common.h"

/* NumPy's own sorts, which the binding borrows. They are indexed by a word's bytes. */
typedef int gr_numpy_sort(void *words, intptr_t count, void *unused);
extern gr_numpy_sort *gr_cpu_quicksorts[9], *gr_cpu_radix_sorts[3];

GR_INLINE uint64_t gr_key_at(const void *elements, int64_t i, int bytes, gr_key_order order)
{
    const uint64_t bits = bits_at(elements, i, bytes);
    return bytes == 8 ? gr_order_key64(bits, order) : gr_order_key32((uint32_t)bits, order);
}

GR_INLINE uint64_t gr_cpu_shared_key(int which, gr_key_order order)
{
    return which == GR_CPU_ZERO_KEY ? order.sign : gr_shared_top_key(order);
}

void gr_cpu_sort_words(void *words, int64_t count, int bytes);

/* Moves about the lesser half of the words to the front, and returns how many those are. Words that
 * differ only in their `tied_bits` lowest bits stay on one side. */
int64_t gr_cpu_halve_words(void *words, int64_t count, int tied_bits, int bytes);

#endif
