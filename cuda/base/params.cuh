// A kernel's view of its parameter, and the addresses of elements from flat indices.
#pragma once

#include "base/tile.cuh"

namespace gr
{

GR_DEVICE int64_t divide(int64_t n, const gr_divisor &by)
{
    return static_cast<int64_t>(__umul64hi(static_cast<uint64_t>(n) << 1, by.multiplier) >>
                                static_cast<int>(by.shift));
}

// For a numerator below 2^31, in half the multiplications.
GR_DEVICE uint32_t divide_short(uint32_t n, const gr_divisor &by)
{
    return static_cast<uint32_t>(__umul64hi(n << 1, by.multiplier)) >> static_cast<int>(by.shift);
}

struct Params {
    const gr_launch &launch;
    const int64_t *words;

    template <class Parameter>
    GR_DEVICE explicit Params(const Parameter &p) : launch(p.launch), words(p.words)
    {
    }

    // Of array `k` along the innermost of some axes.
    GR_DEVICE int64_t stride(gr_axes axes, int k) const
    {
        return words[axes.at + GR_DIVISOR_WORDS + k];
    }

    // Where array `k` is at flat index `i` of some axes, of which there is at least one.
    GR_DEVICE int64_t offset(gr_axes axes, int k, int64_t i) const
    {
        if (axes.count == 1) return i * stride(axes, k);
        int at = axes.at;
        int64_t bytes = 0;
#pragma unroll 1
        for (int left = axes.count; left > 1; left--) {
            const gr_divisor &extent = *reinterpret_cast<const gr_divisor *>(words + at);
            const int64_t rest = divide(i, extent);
            bytes += (i - rest * extent.value) * words[at + GR_DIVISOR_WORDS + k];
            at += GR_DIVISOR_WORDS + launch.n_arrays;
            i = rest;
        }
        return bytes + i * words[at + GR_DIVISOR_WORDS + k];
    }

    // The address of the first element of array `k` that belongs to an output.
    GR_DEVICE int64_t origin(int k, int64_t output) const
    {
        return words[launch.addresses_at + k] + offset(launch.kept, k, output);
    }

    GR_DEVICE int64_t row_offset(int k, int64_t row) const
    {
        return launch.walk.rows.count ? offset(launch.walk.rows, k, row) : 0;
    }

    GR_DEVICE int64_t inner_stride(int k) const { return words[launch.walk.inner_at + k]; }

    GR_DEVICE int64_t wrap(int k) const
    {
        return launch.walk.period.value ? words[launch.walk.wraps_at + k] : 0;
    }

    // The counter of positions along the reduced axes.
    GR_DEVICE int index_array() const { return launch.n_arrays - 1; }

    GR_DEVICE const gr_result &result(int r) const
    {
        return reinterpret_cast<const gr_result *>(words)[r];
    }
};

} // namespace gr
