// Elements as the sorting kernels see them: bits of some width, and the order keys of those.
#pragma once

#include "base/order_keys.cuh"
#include "base/tile.cuh"
#include "gpu/abi/sort.h"

namespace gr
{

template <class T> using Key = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;

// Loads elements `step` apart, from number `first` of `count`. The last stands in for any beyond
// it.
template <class T, int N>
GR_DEVICE void load_elements(T (&elements)[N], const T *from, int first, int step, int count)
{
    if (first + (N - 1) * step < count) {
#pragma unroll
        for (int n = 0; n < N; n++) elements[n] = __ldg(from + first + n * step);
    } else {
#pragma unroll
        for (int n = 0; n < N; n++) elements[n] = __ldg(from + min(first + n * step, count - 1));
    }
}

} // namespace gr
