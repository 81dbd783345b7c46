/* Running powers of signed integers, on whose branches NumPy's loop spends most of its time. */
#ifndef GR_CPU_SCANS_POWERS_H
#define GR_CPU_SCANS_POWERS_H

#include "cpu/vector/common.h"

/* It wraps, so its low bits serve any width. */
GR_INLINE uint64_t gr_cpu_next_power(uint64_t base, uint64_t exponent)
{
    if (base == 1) return 1; /* Most lines soon come to one of these. */
    if (base == 0) return exponent == 0;
    uint64_t result = 1;
    for (; exponent > 0; exponent >>= 4) {
        const uint64_t square = base * base, fourth = square * square, eighth = fourth * fourth;
        const uint64_t low[] = {1, base, square, square * base};
        const uint64_t high[] = {1, fourth, eighth, eighth * fourth};
        result *= low[exponent & 3] * high[exponent >> 2 & 3];
        base = eighth * eighth;
    }
    return result;
}

/* Takes what NumPy's loop would. The exponents have been checked, so none is negative. */
GR_INLINE void gr_cpu_join_powers(char *const arrays[3], int64_t count, const int64_t strides[3],
                                  int bytes)
{
    const char *bases = arrays[0], *exponents = arrays[1];
    char *results = arrays[2];
    const int64_t base_step = strides[0], exponent_step = strides[1], step = strides[2];
    /* Along a line, the next base need not wait for its way through memory. */
    const bool is_along = bases + base_step == results && base_step == step;
    uint64_t power = 0;
    for (int64_t i = 0; i < count; i++) {
        if (i == 0 || !is_along) power = bits_at(bases + i * base_step, 0, bytes);
        power = gr_cpu_next_power(power, bits_at(exponents + i * exponent_step, 0, bytes));
        set_bits(results + i * step, 0, bytes, power);
    }
}

#endif
