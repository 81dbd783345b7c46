// The order keys (core/order_key.h) of elements that are held as unsigned bits.
#pragma once

#include "base/element.cuh"
#include "core/order_key.h"

namespace gr
{

template <class T> GR_DEVICE auto key_of(T bits, const gr_key_order &order)
{
    if constexpr (sizeof(T) == 8)
        return gr_order_key64(bits, order);
    else
        return gr_order_key32(bits, order);
}

// Calls f(n, key) for each element, with one branch on the kind of dtype for all of them. They are
// of LEAST_BYTES or more, extended with zeros.
template <int LEAST_BYTES, class T, int N, class F>
GR_DEVICE void for_each_key(const T (&elements)[N], const gr_key_order &order, F f)
{
    if (static_cast<T>(order.infinity)) {
#pragma unroll
        for (int n = 0; n < N; n++) f(n, key_of(elements[n], order));
    } else {
        const gr_key_order of_integers = {order.sign, 0, LEAST_BYTES == 1 && order.is_bool};
#pragma unroll
        for (int n = 0; n < N; n++) f(n, key_of(elements[n], of_integers));
    }
}

} // namespace gr
