#include "cpu/sort/words.h"

gr_numpy_sort *gr_cpu_quicksorts[9], *gr_cpu_radix_sorts[3];

enum {
    LEAST_FOR_RADIX = 32, /* Under this many words, its 256 counters cost more than they save. */
    LEAST_TO_CHECK = 256, /* For order: a mispredicted branch is dear beside a shorter sort. */
    SAMPLE = 1023,
};

/* NumPy's vectorised sort takes no less time over words that are in order. */
GR_INLINE bool are_sorted(const void *words, int64_t count, int bytes)
{
    for (int64_t i = 1; i < count; i++)
        if (bits_at(words, i, bytes) < bits_at(words, i - 1, bytes)) return false;
    return true;
}

void gr_cpu_sort_words(void *words, int64_t count, int bytes)
{
    if (count > LEAST_TO_CHECK && GR_WITH_WIDTH(bytes, are_sorted, words, count)) return;
    /* The radix sort fails, having changed nothing, if it cannot have memory. */
    if (bytes > 2 || count < LEAST_FOR_RADIX || gr_cpu_radix_sorts[bytes](words, count, NULL) < 0)
        gr_cpu_quicksorts[bytes](words, count, NULL);
}

GR_INLINE int64_t halve(void *words, int64_t count, int tied_bits, int bytes)
{
    uint64_t sample[SAMPLE];
    for (int i = 0; i < SAMPLE; i++)
        sample[i] = bits_at(words, (int64_t)((double)count * i / SAMPLE), bytes);
    gr_cpu_sort_words(sample, SAMPLE, sizeof *sample);
    const uint64_t pivot = sample[SAMPLE / 2] >> tied_bits << tied_bits;
    if (pivot <= sample[0]) return 0; /* Ties would leave next to nothing before it. */
    int64_t n_less = 0;
    while (n_less < count && bits_at(words, n_less, bytes) < pivot) n_less++;
    /* Words that are in place already keep their order, which may spare sorting them. */
    int64_t end = count;
    while (end > n_less && bits_at(words, end - 1, bytes) >= pivot) end--;
    for (int64_t i = n_less; i < end; i++) {
        const uint64_t word = bits_at(words, i, bytes);
        set_bits(words, i, bytes, bits_at(words, n_less, bytes));
        set_bits(words, n_less, bytes, word);
        n_less += word < pivot;
    }
    return n_less;
}

int64_t gr_cpu_halve_words(void *words, int64_t count, int tied_bits, int bytes)
{
    return count ? GR_WITH_WIDTH(bytes, halve, words, count, tied_bits) : 0;
}
