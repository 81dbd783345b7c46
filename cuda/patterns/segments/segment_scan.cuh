// Segments for the named variants, at a cost that hardly depends on their lengths. Each lane takes
// consecutive rows of a tile and leaves a running state for every one, starting afresh at each
// boundary. A piece's state is then the one at its last row, after whatever earlier lanes had of
// it.
#pragma once

#include "fold/stage.cuh"
#include "patterns/segments/segments.cuh"

namespace gr
{

template <int DTYPE, int R, bool COUNTED>
class SegmentScan : SegmentRange<GR_TILE_BYTES / sizeof(Stored<DTYPE>), true>
{
    using T = Stored<DTYPE>;
    static constexpr int N = GR_TILE_BYTES / sizeof(T);
    using Range = SegmentRange<N, true>;
    using Sum = Tally<R, DTYPE, COUNTED>;
    using Range::launch, Range::log2_columns, Range::rank, Range::in_strip, Range::ends;

  public:
    GR_DEVICE SegmentScan(const gr_segment_walk &walk, const Params &params, int log2_columns)
        : Range(walk, params, log2_columns)
    {
    }

    GR_DEVICE void run()
    {
        if (this->range >= this->walk.n_ranges) return;
        const int64_t origin = this->params.origin(0, this->column);
        const int64_t stride = this->params.inner_stride(0);
        result_origin = this->params.origin(1, this->column);
        Values<T, N> v = {{}, first_bits(N)};
        Sum last; // Of this lane's rows.
        this->each_tile(
            [&](const RowTile<N> &rows) {
                v = {{}, first_bits(N)};
                rows.template read<T>(origin, stride, [&](int i, T x) { v.x[i] = x; });
            },
            [&](int n_ends) {
                if (n_ends == 0) return absorb(v);
                transpose(v);
                last = launch.folds[0].skips_nan ? sweep<true>(v) : sweep<false>(v);
            },
            [&](int n_ends) {
                join_lanes(last);
                gather(n_ends);
            });
        this->leave_open_piece([&](auto to) { carry.write(to); });
    }

  private:
    GR_DEVICE T *plane() const { return shared_at<T>(this->own_bytes + GR_BOUNDARIES_BYTES); }

    // The running state at a lane's row i. At row N, that of all the lanes up to it. These take the
    // plane's place once it has been read.
    GR_DEVICE StateWords<int> running(int lane, int i) const
    {
        return {reinterpret_cast<uint64_t *>(plane()) + i * GR_PLANE_PITCH + lane,
                (N + 1) * GR_PLANE_PITCH};
    }

    // A tile with no boundary in it stays in registers.
    GR_DEVICE void absorb(Values<T, N> v)
    {
        Sum sum;
        sum.add(launch.folds[0], v, Run{});
#pragma unroll
        for (int distance = GR_WARP / 2; distance > 0; distance /= 2)
            if (distance >> log2_columns) sum = sum.then(sum.of_lane(lane_id() ^ distance));
        carry = carry.then(sum);
    }

    // From the rows that a lane loaded to its consecutive ones.
    GR_DEVICE void transpose(Values<T, N> &v) const
    {
        if (log2_columns == 5) return;
#pragma unroll
        for (int i = 0; i < N; i++) plane()[i * GR_PLANE_PITCH + lane_id()] = v.x[i];
        __syncwarp();
        const unsigned first = (rank * N << log2_columns) + in_strip;
        const T *own = plane() + first + first / GR_WARP;
#pragma unroll
        for (unsigned i = 0; i < N; i++)
            v.x[i] = own[(i << log2_columns) + (i << log2_columns) / GR_WARP];
        __syncwarp();
    }

    template <bool SKIPS_NAN> GR_DEVICE Sum sweep(const Values<T, N> &v) const
    {
        Sum sum = rank == 0 ? carry : Sum{};
#pragma unroll
        for (int i = 0; i < N; i++) {
            Sum one = {Reducer<R>::lift(fold(), to_value(v.x[i]), 0), {1}};
            if (SKIPS_NAN && v.x[i] != v.x[i]) one = {};
            sum = this->heads >> i & 1 ? one : sum.then(one);
            sum.write(running(lane_id(), i));
        }
        return sum;
    }

    GR_DEVICE void join_lanes(Sum sum) const
    {
        const uint32_t cuts = __ballot_sync(ALL_LANES, this->heads) & ~0U >> (31 - lane_id());
        const int reach = (rank - ((31 - __clz(cuts | 1)) >> log2_columns)) << log2_columns;
#pragma unroll
        for (int distance = 1; distance < GR_WARP; distance *= 2) {
            const Sum earlier = sum.of_lane(lane_id() - distance);
            if (distance <= reach && distance >> log2_columns) sum = earlier.then(sum);
        }
        sum.write(running(lane_id(), N));
        __syncwarp();
    }

    // With no branch, so that several can overlap.
    GR_DEVICE Sum sum_of(int piece, Sum if_empty) const
    {
        const unsigned start = ends()[piece], stop = ends()[piece + 1];
        const unsigned last = max(stop, 1U) - 1;
        const int lane = (last / N << log2_columns) + in_strip;
        Sum sum = Sum::read(running(lane, last % N));
        if (start < last / N * N) sum = Sum::read(running(lane - (1 << log2_columns), N)).then(sum);
        return stop == start ? if_empty : sum;
    }

    GR_DEVICE void gather(int n_ends)
    {
        const int ranks = GR_WARP >> log2_columns;
        const int64_t stride = this->params.inner_stride(1);
        int piece = rank;
        if (!this->has_closed) {
            this->leave_first_piece([&](auto to) { sum_of(0, carry).write(to); });
            piece++;
        }
        Sum if_empty = piece == 0 ? carry : Sum{};
        int64_t at = result_origin + (this->passed + (piece - 1)) * stride;
        if (this->column >= launch.n_kept) piece = n_ends;
        const auto finish_some = [&](auto at_once) {
            constexpr int count = decltype(at_once)::value;
#pragma unroll 1
            for (; piece + (count - 1) * ranks < n_ends; piece += count * ranks, if_empty = {}) {
                Sum sums[count];
#pragma unroll
                for (int i = 0; i < count; i++)
                    sums[i] = sum_of(piece + i * ranks, i == 0 ? if_empty : Sum{});
#pragma unroll
                for (int i = 0; i < count; i++, at += ranks * stride)
                    sums[i].finish_usual(fold(), at);
            }
        };
        if constexpr (Sum::WORDS == 1) finish_some(Constant<3>{});
        finish_some(Constant<1>{});
        carry = sum_of(n_ends, {});
    }

    GR_DEVICE gr_fold fold() const { return {R, DTYPE, launch.folds[0].least, false}; }

    int64_t result_origin;
    Sum carry;
};

template <int DTYPE, int R, bool COUNTED>
GR_DEVICE void scan_segments(const gr_segment_walk &walk, const Params &params)
{
    // One column gets its own copy, in which most addresses are constants.
    if (walk.strips.log2_columns == 0)
        SegmentScan<DTYPE, R, COUNTED>(walk, params, 0).run();
    else
        SegmentScan<DTYPE, R, COUNTED>(walk, params, walk.strips.log2_columns).run();
}

} // namespace gr
