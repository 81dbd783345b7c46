// Elements as the sorting kernels see them: bits of some width, and the order keys of those.
#pragma once

#include "base/tile.cuh"
#include "gpu/abi/sort.h"

namespace gr
{

template <class T> using Key = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;

template <class T> GR_DEVICE Key<T> key_of(T bits, const gr_key_order &order)
{
    if constexpr (sizeof(T) == 8)
        return gr_order_key64(bits, order);
    else
        return gr_order_key32(bits, order);
}

// Calls f(n, key) for each element, with one branch on the kind of dtype for all of them.
template <class T, int N, class F>
GR_DEVICE void for_each_key(const T (&elements)[N], const gr_key_order &order, F f)
{
    if (static_cast<Key<T>>(order.infinity)) {
#pragma unroll
        for (int n = 0; n < N; n++) f(n, key_of(elements[n], order));
    } else {
        const gr_key_order of_integers = {order.sign, 0, sizeof(T) == 1 && order.is_bool};
#pragma unroll
        for (int n = 0; n < N; n++) f(n, key_of(elements[n], of_integers));
    }
}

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
