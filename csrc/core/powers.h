/* Powers of two, for host code. */
#ifndef GR_POWERS_H
#define GR_POWERS_H

#include "core/base.h"

/* Rounded down, and 0 for any `n` below 2. */
GR_INLINE int gr_floor_log2(int64_t n) { return 63 - __builtin_clzll((uint64_t)gr_max(n, 1)); }

GR_INLINE int gr_ceil_log2(int64_t n) { return gr_floor_log2(2 * n - 1); }

GR_INLINE int64_t gr_power_of_two_within(int64_t n) { return INT64_C(1) << gr_floor_log2(n); }

#endif
