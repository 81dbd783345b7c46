// Sorts short rows. A block keeps the keys of some whole rows in shared memory, and merges runs of
// 1, 2, 4... elements: each finds its new place by a binary search of the neighbouring run.
#pragma once

#include "sort/keys.cuh"

namespace gr
{

template <class T> class MergedRows
{
    static constexpr int MOST = GR_MERGED_ELEMENTS;
    static constexpr int N = 4; // The searches that a thread has in flight.

    struct Buffer {
        Key<T> keys[MOST];
        uint16_t origins[MOST]; // Where each was, among the block's elements.
    };

  public:
    GR_DEVICE explicit MergedRows(const gr_merge_launch &p)
        : p(p), length(static_cast<int>(p.sort.length)),
          start(int64_t{blockIdx.x} * p.block_rows * length),
          count(clamp_count(p.sort.n_rows * length - start, p.block_rows * length)),
          reciprocal(1.0F / static_cast<float>(length))
    {
    }

    GR_DEVICE void run() const
    {
        const T *elements = reinterpret_cast<const T *>(p.sort.elements) + start;
        Buffer *buffers = shared_at<Buffer>(0);
#pragma unroll 4
        for (int i = threadIdx.x; i < count; i += GR_BLOCK_THREADS) {
            buffers[0].keys[i] = key_of(__ldg(elements + i), p.order);
            buffers[0].origins[i] = static_cast<uint16_t>(i);
        }
        __syncthreads();
        int turn = 0;
#pragma unroll 1
        for (int width = 1; width < length; width *= 2, turn ^= 1) {
#pragma unroll 1
            for (int i = threadIdx.x; i < count; i += N * GR_BLOCK_THREADS)
                merge(buffers[turn], buffers[turn ^ 1], i, width);
            __syncthreads();
        }
#pragma unroll 4
        for (int i = threadIdx.x; i < count; i += GR_BLOCK_THREADS) {
            const int origin = buffers[turn].origins[i];
            if (p.sort.values) reinterpret_cast<T *>(p.sort.values)[start + i] = elements[origin];
            if (p.sort.positions)
                reinterpret_cast<int64_t *>(p.sort.positions)[start + i] = origin - row_start(i);
        }
    }

  private:
    // The half keeps the quotient further from a whole number than rounding can move it.
    GR_DEVICE int row_start(int i) const
    {
        return static_cast<int>((static_cast<float>(i) + 0.5F) * reciprocal) * length;
    }

    // Moves N elements from their runs of `width` to runs of twice that.
    GR_DEVICE void merge(const Buffer &from, Buffer &to, int first, int width) const
    {
        constexpr int SIZE = sizeof(Key<T>);
        const char *keys = reinterpret_cast<const char *>(from.keys);
        Key<T> own[N], most[N];      // The greatest key of the other run that goes first.
        int at[N], end[N], shift[N]; // In bytes, which shortens the search.
#pragma unroll
        for (int n = 0; n < N; n++) {
            const int i = min(first + n * GR_BLOCK_THREADS, count - 1);
            const int row = row_start(i), position = i - row;
            const bool is_left = !(position & width);
            const int other = row + min((position & -width) ^ width, length);
            own[n] = from.keys[i];
            most[n] = own[n] - is_left;
            at[n] = other * SIZE;
            end[n] = (is_left && own[n] == 0 ? other : min(other + width, row + length)) * SIZE;
            shift[n] = i - (position & width) - other;
        }
        const auto pass = [&](int step) GR_INLINED {
#pragma unroll
            for (int n = 0; n < N; n++) {
                const int next = min(at[n] + step, end[n]);
                if (*reinterpret_cast<const Key<T> *>(keys + next - SIZE) <= most[n]) at[n] = next;
            }
        };
#pragma unroll 1
        for (int step = width / 2 * SIZE; step >= SIZE; step /= 2) pass(step);
        pass(SIZE);
#pragma unroll
        for (int n = 0; n < N; n++) {
            if (first + n * GR_BLOCK_THREADS >= count) break;
            const int place = static_cast<unsigned>(at[n]) / SIZE + shift[n];
            to.keys[place] = own[n];
            to.origins[place] = from.origins[first + n * GR_BLOCK_THREADS];
        }
    }

    const gr_merge_launch &p;
    const int length;
    const int64_t start;
    const int count;
    const float reciprocal;
};

} // namespace gr
