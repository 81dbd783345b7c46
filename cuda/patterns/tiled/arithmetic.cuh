// How every kernel of the tiled pattern adds up, so that all of them give the same bits.
//
// A sum is total + part. A step adds its terms to the part, in order, and then the part is carried
// into the total. Integers wrap around, and so need only the part.
#pragma once

#include "base/tile.cuh"
#include "gpu/abi/tiled.h"

namespace gr
{

template <bool IS_DISTANCE, class T> GR_DEVICE void add_term(T &part, T x, T y)
{
    if constexpr (std::is_floating_point_v<T>)
        part = IS_DISTANCE ? fma(x - y, x - y, part) : fma(x, y, part);
    else
        part += x * y;
}

// Carries after the step that starts at `term`, unless that is the last. `for_each` calls its
// argument with each total and part.
template <class T, class ForEach> GR_DEVICE void carry(int term, ForEach &&for_each)
{
    if constexpr (std::is_floating_point_v<T>) {
        // The first few round too seldom to be worth mending.
        constexpr int PLAIN_TERMS = 3 * GR_TILED_STEP;
        if (term < PLAIN_TERMS)
            for_each([](T &total, T &part) {
                total += part;
                part = 0;
            });
        // Kahan's step leaves what the total has lost in the part. An infinite total would leave a
        // NaN there. As an `else`, this would make nvcc copy every sum.
        if (opaque(term) >= PLAIN_TERMS)
            for_each([](T &total, T &part) {
                const T sum = total + part;
                if (fabs(sum) < T(INFINITY)) part += total - sum;
                total = sum;
            });
    }
}

// Where a share starts. The first few have one more unit than the rest.
GR_DEVICE int64_t start_of(uint32_t share, gr_shares shares)
{
    return share * shares.least + min(share, shares.n_larger);
}

} // namespace gr
