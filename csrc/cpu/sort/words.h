/* Sorting plain unsigned words of 1, 2, 4 or 8 bytes, which is what the CPU turns elements into. */
#ifndef GR_CPU_WORDS_H
#define GR_CPU_WORDS_H

#include "core/sort.h"

/* NumPy's own sorts, which the binding borrows. They are indexed by a word's bytes. */
typedef int gr_numpy_sort(void *words, intptr_t count, void *unused);
extern gr_numpy_sort *gr_cpu_quicksorts[9], *gr_cpu_radix_sorts[3];

GR_INLINE uint64_t gr_word_at(const void *words, int64_t i, int bytes)
{
    switch (bytes) {
    case 1: return ((const uint8_t *)words)[i];
    case 2: return ((const uint16_t *)words)[i];
    case 4: return ((const uint32_t *)words)[i];
    default: return ((const uint64_t *)words)[i];
    }
}

GR_INLINE void gr_set_word(void *words, int64_t i, int bytes, uint64_t word)
{
    switch (bytes) {
    case 1: ((uint8_t *)words)[i] = (uint8_t)word; break;
    case 2: ((uint16_t *)words)[i] = (uint16_t)word; break;
    case 4: ((uint32_t *)words)[i] = (uint32_t)word; break;
    default: ((uint64_t *)words)[i] = word; break;
    }
}

GR_INLINE uint64_t gr_key_at(const void *elements, int64_t i, int bytes, gr_key_order order)
{
    const uint64_t bits = gr_word_at(elements, i, bytes);
    return bytes == 8 ? gr_order_key64(bits, order) : gr_order_key32((uint32_t)bits, order);
}

/* The value of `f(..., bytes)`, from a copy of `f` that is compiled for that width. */
#define GR_WITH_WIDTH(bytes, f, ...)                                                               \
    ((bytes) == 1   ? f(__VA_ARGS__, 1)                                                            \
     : (bytes) == 2 ? f(__VA_ARGS__, 2)                                                            \
     : (bytes) == 4 ? f(__VA_ARGS__, 4)                                                            \
                    : f(__VA_ARGS__, 8))

void gr_cpu_sort_words(void *words, int64_t count, int bytes);

/* Moves about the lesser half of the words to the front, and returns how many those are. Words that
 * differ only in their `tied_bits` lowest bits stay on one side. */
int64_t gr_cpu_halve_words(void *words, int64_t count, int tied_bits, int bytes);

#endif
