// What becomes of a tile's sums: they are stored, or a thread keeps the best of its row.
#pragma once

#include "fold/fold.cuh"
#include "fold/heap.cuh"
#include "patterns/tiled/sums.cuh"

namespace gr
{

// A warp stores its rows of a slab, with its lanes along whichever axis is dense in the output.
template <class Shape>
GR_DEVICE void store_slab(const gr_tiled_launch &p, const typename Shape::Slab &slab,
                          int64_t position, int n_rows, int n_columns)
{
    using T = typename Shape::Number;
    constexpr int PITCH = Shape::SLAB + Shape::PACK, APART = GR_WARP / Shape::SLAB;
    const bool along_columns = p.column_step == 1;
    const uint32_t thread = opaque(threadIdx.x); // Or all that follows would be held in registers.
    const int lane = thread % GR_WARP, warp_row = thread - lane;
    const int row = warp_row + (along_columns ? lane / Shape::SLAB : lane);
    const int column = along_columns ? lane % Shape::SLAB : 0;
    if (row >= n_rows || column >= n_columns) return;
    const int rows_left = min(n_rows, warp_row + GR_WARP) - row;
    const int count = along_columns ? (rows_left + APART - 1) / APART : n_columns;
    const int64_t step = along_columns ? APART * p.row_step : p.column_step;
    T *to = global_at<T>(p.job.values) + position + row * p.row_step + column * p.column_step;
    const T *from = &slab.at[0][0] + row * PITCH + column;
#pragma unroll 4
    for (int i = 0; i < count; i++) to[i * step] = from[i * (along_columns ? APART * PITCH : 1)];
}

// A thread's row of a slab, negated if the largest are wanted, so that less is always better.
template <class Shape> class SlabRow
{
    using T = typename Shape::Number;
    T values[Shape::SLAB];

  public:
    // Columns past `count` become the worst value.
    GR_DEVICE SlabRow(T *row, int count, T sign)
    {
#pragma unroll 1
        for (int c = count; c < Shape::SLAB; c++) row[c] = sign * T(INFINITY);
#pragma unroll
        for (int c = 0; c < Shape::SLAB; c += Shape::PACK) {
            const auto pack = reinterpret_cast<const typename Shape::Pack &>(row[c]);
#pragma unroll
            for (int i = 0; i < Shape::PACK; i++) values[c + i] = sign * pack.at[i];
        }
    }

    // A bit for each column.
    template <class F> GR_DEVICE uint32_t where(F &&holds) const
    {
        uint32_t marks = 0;
#pragma unroll
        for (int c = 0; c < Shape::SLAB; c++)
            if (holds(values[c])) marks |= 1U << c;
        return marks;
    }

    // A NaN if any is one. Two chains run side by side.
    GR_DEVICE T least() const
    {
        T found[2] = {values[0], values[1]};
#pragma unroll
        for (int c = 2; c < Shape::SLAB; c++) found[c % 2] = better<true>(found[c % 2], values[c]);
        return better<true>(found[0], found[1]);
    }
};

// The best of one row so far. Columns count from the first of the block's split.
template <class Shape, bool IS_DISTANCE> class BestOfRow
{
    using T = typename Shape::Number;
    using Entry = Ranked<T>; // Tagged with its column.
    using Key = typename Entry::Key;

    const gr_tiled &job;
    T bar;               // The extreme, or else the value at the top of the heap.
    uint32_t column = 0; // Of the extreme.

    GR_DEVICE T sign() const { return job.largest ? -1 : 1; }

    GR_DEVICE Entry &heap(int i) const
    {
        return shared_at<Entry>(sizeof(typename Shape::Shared))[i * Shape::ROWS + threadIdx.x];
    }

    // The key below that of -infinity stands for a NaN too.
    GR_DEVICE Key key_of(T value) const
    {
        return job.largest && is_nan(value) ? Entry::key_of(-INFINITY) - 1 : Entry::key_of(value);
    }

    GR_DEVICE T top_value() const { return Entry::value_of(heap(0).key()); }

    GR_DEVICE void replace_top(Entry entry, int size)
    {
        gr::replace_top(
            entry, size, [&](int i) { return heap(i); }, [&](int i, Entry x) { heap(i) = x; });
    }

    GR_DEVICE void offer_to_extreme(const SlabRow<Shape> &row, T least, uint32_t first)
    {
        if (is_nan(bar)) return;
        const uint32_t marks = is_nan(least) ? row.where([](T x) { return is_nan(x); })
                                             : row.where([=](T x) { return x == least; });
        column = first + __ffs(static_cast<int>(marks)) - 1;
        bar = least;
    }

    // A NaN on either side passes the bar, and is then judged by its key.
    GR_DEVICE void offer_to_heap(const SlabRow<Shape> &row, const T *sums, uint32_t first,
                                 int count)
    {
        const auto passes = [&](T x) { return !(x >= bar); };
#pragma unroll 1
        for (uint32_t marks = row.where(passes) & first_bits(count); marks; marks &= marks - 1) {
            const int c = __ffs(static_cast<int>(marks)) - 1;
            const Entry entry = Entry::of(key_of(sign() * sums[c]), first + c);
            if (entry < heap(0)) replace_top(entry, job.k);
        }
        bar = top_value();
    }

    // Squares that differ may have equal roots, so it is those that are ranked. Returns false, and
    // takes none, if not even the best would pass the bar.
    GR_DEVICE bool take_roots(T *sums, int count) const
    {
        const T best = sign() * SlabRow<Shape>(sums, count, sign()).least();
        if (sign() * sqrt(best) >= bar) return false;
#pragma unroll 1
        for (int c = 0; c < count; c += Shape::PACK) {
            auto pack = reinterpret_cast<typename Shape::Pack &>(sums[c]);
#pragma unroll
            for (T &sum : pack.at) sum = sqrt(sum);
            reinterpret_cast<typename Shape::Pack &>(sums[c]) = pack;
        }
        return true;
    }

    GR_DEVICE void write(int64_t position, T value, int64_t index) const
    {
        global_at<T>(job.values)[position] = sign() * value + 0; // No sum is a negative zero.
        global_at<int64_t>(job.indices)[position] = index;
    }

  public:
    // A vacant entry loses to any other by its column.
    GR_DEVICE explicit BestOfRow(const gr_tiled &job) : job(job), bar(INFINITY)
    {
        if (job.keeps != GR_KEEP_BEST) return;
        bar = NAN;
#pragma unroll 1
        for (int i = 0; i < job.k; i++) heap(i) = Entry::of(~Key{0}, UINT32_MAX);
    }

    GR_DEVICE void offer(T *sums, uint32_t first, int count)
    {
        if (IS_DISTANCE && job.takes_roots && !take_roots(sums, count)) return;
        const SlabRow<Shape> row(sums, count, sign());
        const T least = row.least();
        if (least >= bar) return;
        if (job.keeps == GR_KEEP_EXTREME)
            offer_to_extreme(row, least, first);
        else
            offer_to_heap(row, sums, first, count);
    }

    GR_DEVICE void finish(int64_t position, int64_t first_column)
    {
        if (job.keeps == GR_KEEP_EXTREME) return write(position, bar, first_column + column);
#pragma unroll 1
        for (int last = job.k - 1; last >= 0; last--) {
            write(position + last, top_value(), first_column + heap(0).tag());
            replace_top(heap(last), last);
        }
    }
};

// Sums of integers are only stored.
struct NoBest {
    GR_DEVICE explicit NoBest(const gr_tiled & /* job */) {}
    template <class... Args> GR_DEVICE void offer(Args... /* args */) {}
    template <class... Args> GR_DEVICE void finish(Args... /* args */) {}
};

} // namespace gr
