// A block's part of a scan, and its way into and out of shared memory. There each thread has a run
// of neighbouring positions. To read or write global memory, it takes every `ranks`th instead.
#pragma once

#include "map/generated.cuh"
#include "patterns/scan/ops.cuh"

namespace gr
{

// The fields of one element of the stage.
struct Staged {
    const gr_scan_launch &scan;
    int index;

    template <class T> GR_DEVICE T &get(int k) const
    {
        return shared_at<T>(scan.planes_at_bytes[k])[index];
    }

    template <class T> GR_DEVICE void set(int k, T x) const { get<T>(k) = x; }
};

struct Initial {
    const gr_scan_launch &scan;

    template <class T> GR_DEVICE T get(int k) const
    {
        return bit_cast<Registers<sizeof(gr_constant)>>(scan.initial[k]).template get<T>(0);
    }
};

// A thread's place in its block.
struct LineSeat {
    const gr_scan_parameter &p;
    int line, rank;
    int64_t number; // Of its line among all.
    int64_t first;  // The block's first position.
    int count;      // The positions of its line in the block: none if there is no such line.

    GR_DEVICE LineSeat(const gr_scan_parameter &p, uint32_t strip, uint32_t step, int seating)
        : p(p), first(int64_t{step} * p.scan.depth)
    {
        const bool is_across = seating == GR_ACROSS_LINES;
        const uint32_t inner = is_across ? p.scan.lines : p.scan.ranks;
        const uint32_t slow = threadIdx.x / inner, fast = threadIdx.x - slow * inner;
        line = is_across ? fast : slow;
        rank = is_across ? slow : fast;
        if (seating == GR_ACROSS_JOINED) {
            const int n_joined = lines_in(p.scan.ranks);
            rank = rank % n_joined * p.scan.period + rank / n_joined;
        }
        number = int64_t{strip} * p.scan.lines + line;
        count = clamp_count(p.common.launch.length - first, p.scan.depth);
        if (number >= p.common.launch.n_kept) count = 0;
    }

    GR_DEVICE Staged staged(int position) const
    {
        return {p.scan, line * p.scan.line_pitch + position};
    }

    GR_DEVICE int64_t address(int k, int position) const
    {
        return Params(p.common).origin(k, number) + offset(k, first + position);
    }

    // From one of a thread's positions to its next.
    GR_DEVICE int64_t stride(int k) const { return offset(k, p.scan.ranks); }

  private:
    GR_DEVICE int64_t lines_in(int64_t positions) const
    {
        return divide(positions, p.common.launch.walk.period);
    }

    GR_DEVICE int64_t offset(int k, int64_t position) const
    {
        const Params params(p.common);
        const int64_t bytes = position * params.inner_stride(k);
        return params.launch.walk.period.value ? bytes + lines_in(position) * params.wrap(k)
                                               : bytes;
    }
};

// A source of some of a thread's positions. Unless it IS_FULL, the last of them may repeat.
template <int LENGTH, bool IS_FULL> struct Batch {
    static constexpr int N = LENGTH;
    const LineSeat &seat;
    int start;

    GR_DEVICE bool has(int i) const { return IS_FULL || position(i) < seat.count; }
    GR_DEVICE int position(int i) const { return start + i * seat.p.scan.ranks; }
    GR_DEVICE Staged staged(int i) const { return seat.staged(position(i)); }

    template <class F> GR_DEVICE void each_address(int k, F f) const
    {
        int64_t at = seat.address(k, start);
        const int64_t stride = seat.stride(k);
#pragma unroll
        for (int i = 0; i < N; i++) {
            f(i, at);
            at = opaque(at + (has(i + 1) ? stride : 0));
        }
    }

    template <class T, class K> GR_DEVICE void load(K, Registers<N * sizeof(T)> &tile) const
    {
        each_address(K::value, [&](int i, int64_t at) { tile.set(i, read_global<T>(at)); });
    }

    template <class K> GR_DEVICE void count(K, Registers<N * 8> &tile) const
    {
        each_address(K::value, [&](int i, int64_t at) { tile.set(i, at); });
    }
};

// Fills the stage by running a program in straight code, on LENGTH elements at a time.
template <class Program, int LENGTH> struct MappedFields {
    template <class Op> static GR_DEVICE void fill(const Op &, const LineSeat &seat)
    {
        const int ranks = seat.p.scan.ranks;
        constexpr int FEW = (LENGTH + 3) / 4;
        int start = seat.rank;
#pragma unroll 1
        for (; LENGTH > 1 && start + (LENGTH - 1) * ranks < seat.count; start += LENGTH * ranks)
            map(Batch<LENGTH, true>{seat, start});
#pragma unroll 1
        for (; start < seat.count; start += FEW * ranks) map(Batch<FEW, false>{seat, start});
    }

  private:
    template <class Source> static GR_DEVICE void map(const Source &batch)
    {
        const Params params(batch.seat.p.common);
        InputTiles<Program, Source::N> inputs;
        inputs.load(batch);
        const auto read = [&](auto in) GR_INLINED {
            return group_of<Source::N>([&](int i) { return inputs.value(in, i); });
        };
        const auto stage = [&](auto out, const auto &values, bool) GR_INLINED {
            using Out = decltype(out);
#pragma unroll
            for (int i = 0; i < Source::N; i++)
                if (batch.has(i))
                    batch.staged(i).set(Out::first, Element<Out::dtype>::narrow(member(values, i)));
        };
        Program::element(constants_of(params, params.launch.code), read, stage);
    }
};

// The program of a named scan that widens its one operand.
template <int FROM, int TO> struct Conversion {
    using Inputs = List<Input<0, FROM, false>>;

    template <class In, class Out> static GR_DEVICE void element(const int64_t *, In in, Out out)
    {
        out(Output<false, TO, 0>{}, cast_to<TO>(in(Input<0, FROM, false>{})), true);
    }
};

// Calls f(element, address) for every `ranks`th of the elements that are `left`.
template <int UNROLL, class T, class F>
GR_DEVICE void each_shared(int ranks, T *staged, int64_t at, int64_t stride, int left, F f)
{
#pragma unroll 1
    for (; UNROLL > 1 && left > (UNROLL - 1) * ranks; left -= UNROLL * ranks) {
#pragma unroll
        for (int i = 0; i < UNROLL; i++, staged += ranks, at = opaque(at + stride)) f(*staged, at);
    }
#pragma unroll 1
    for (; left > 0; left -= ranks, staged += ranks, at += stride) f(*staged, at);
}

// Pairs a field of the stage with array `k`, by whole packs where both allow it.
template <int UNROLL, class T, class F>
GR_DEVICE void each_pair(const LineSeat &seat, int field, int k, F f)
{
    if (!seat.count) return;
    constexpr int IN_PACK = GR_PACK_BYTES / sizeof(T);
    const Staged first = seat.staged(0);
    T *staged = &first.get<T>(field);
    const Params params(seat.p.common);
    const int ranks = seat.p.scan.ranks;
    int64_t at = seat.address(k, seat.rank);
    int position = seat.rank;
    const int64_t start = at - seat.rank * int{sizeof(T)};
    if (params.inner_stride(k) == sizeof(T) && !params.wrap(k) && start % GR_PACK_BYTES == 0 &&
        first.index % IN_PACK == 0) {
        const int n_packs = seat.count / IN_PACK;
        each_shared<(UNROLL + 1) / 2>(ranks, reinterpret_cast<uint4 *>(staged) + seat.rank,
                                      start + seat.rank * GR_PACK_BYTES, ranks * GR_PACK_BYTES,
                                      n_packs - seat.rank, f);
        position += n_packs * IN_PACK;
        at += n_packs * GR_PACK_BYTES;
    }
    each_shared<UNROLL>(ranks, staged + position, at, seat.stride(k), seat.count - position, f);
}

// A block that finds its elements in L2 publishes its total sooner, so others wait less for it.
// The strips of columns share out the rows of a step.
GR_DEVICE void prefetch_later_step(const LineSeat &seat, uint32_t strip)
{
    const gr_scan_launch &scan = seat.p.scan;
    if (threadIdx.x != 0 || !scan.prefetched) return;
    const Params params(seat.p.common);
    const bool is_across = scan.reading == GR_ACROSS_LINES;
    const int share = is_across ? (scan.depth - 1) / scan.n_strips + 1 : scan.depth;
    const int64_t first =
        seat.first + scan.steps_ahead * scan.depth + (is_across ? strip * share : 0);
    if (first + share > params.launch.length) return;
#pragma unroll 1
    for (uint64_t left = scan.prefetched; left; left &= left - 1) {
        const int k = __ffsll(left) - 1, stride = static_cast<int>(params.inner_stride(k));
        const int64_t lowest = stride < 0 ? first + share - 1 : first;
        prefetch(params.origin(k, is_across ? 0 : seat.number) + lowest * stride,
                 share * abs(stride));
    }
}

// Fills the stage with fields that are in arrays already. They have arrived after await_copies().
struct StoredFields {
    template <class Op> static GR_DEVICE void fill(const Op &op, const LineSeat &seat)
    {
        op.each_field([&](auto stored, int k) GR_INLINED {
            each_pair<Op::UNROLL, decltype(stored)>(seat, k, seat.p.scan.first_source + k,
                                                    [](auto &to, int64_t at)
                                                        GR_INLINED { start_copy(to, at); });
        });
    }
};

template <class Op> GR_DEVICE void write_results(const Op &op, const LineSeat &seat)
{
    op.each_field([&](auto stored, int k) GR_INLINED {
        each_pair<Op::UNROLL, decltype(stored)>(seat, k, seat.p.common.launch.first_output + k,
                                                [](const auto &from, int64_t at)
                                                    GR_INLINED { write_global(at, from); });
    });
}

} // namespace gr
