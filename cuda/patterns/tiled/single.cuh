// For matrices that would leave a tile nearly empty: a thread to a sum, with the cache for panels.
#pragma once

#include "base/params.cuh"
#include "patterns/tiled/arithmetic.cuh"

namespace gr
{

template <class T, bool IS_DISTANCE> GR_DEVICE void sum_singly(const gr_tiled_launch &p)
{
    const gr_tiled &job = p.job;
    const int64_t position = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
    int64_t rest = position;
    const auto take_digit = [&](const gr_divisor &base) {
        const int64_t number = rest;
        rest = divide(number, base);
        return number - rest * base.value;
    };
    int64_t y = job.y.address + take_digit(p.extents[0]) * job.y.row_stride;
    int64_t x = job.x.address + take_digit(p.extents[1]) * job.x.row_stride;
#pragma unroll 1
    for (int d = 0; d < job.n_batch_axes; d++) {
        const int64_t index = take_digit(p.extents[2 + d]);
        x += index * job.x.batch_strides[d];
        y += index * job.y.batch_strides[d];
    }
    if (rest >= job.splits) return;
    int n_terms = static_cast<int>(job.length);
    if (job.splits > 1) {
        const auto split = static_cast<uint32_t>(rest);
        const int64_t first = start_of(split, p.steps) * GR_TILED_STEP;
        const int64_t end = gr_min(start_of(split + 1, p.steps) * GR_TILED_STEP, job.length);
        n_terms = static_cast<int>(end - first);
        x += first * job.x.inner_stride;
        y += first * job.y.inner_stride;
    }

    T total = 0, part = 0;
    // Loads go out a group at a time, and those past the end read nothing.
    constexpr int GROUP = 4;
#pragma unroll 1
    for (int term = 0; term < n_terms; term += GROUP) {
        if (term > 0 && term % GR_TILED_STEP == 0)
            carry<T>(term - GR_TILED_STEP, [&](auto &&f) { f(total, part); });
        T xs[GROUP], ys[GROUP];
#pragma unroll
        for (int i = 0; i < GROUP; i++) {
            xs[i] = term + i < n_terms ? read_global<T>(x) : 0;
            ys[i] = term + i < n_terms ? read_global<T>(y) : 0;
            x = opaque(x + job.x.inner_stride);
            y = opaque(y + job.y.inner_stride);
        }
#pragma unroll
        for (int i = 0; i < GROUP; i++) add_term<IS_DISTANCE>(part, xs[i], ys[i]);
    }
    global_at<T>(job.values)[position] = total + part;
}

} // namespace gr
