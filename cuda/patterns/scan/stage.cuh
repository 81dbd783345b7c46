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
struct Seat {
    const gr_scan_parameter &p;
    int line, rank;
    int64_t number; // Of its line among all.
    int64_t first;  // The block's first position.
    int count;      // The positions of its line in the block: none if there is no such line.

    GR_DEVICE Seat(const gr_scan_parameter &p, uint32_t strip, uint32_t step, bool is_across)
        : p(p), first(int64_t{step} * p.scan.depth)
    {
        const int inner = is_across ? p.scan.lines : p.scan.ranks;
        const int slow = threadIdx.x / inner, fast = threadIdx.x - slow * inner;
        line = is_across ? fast : slow;
        rank = is_across ? slow : fast;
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
        const Params params(p.common);
        return params.origin(k, number) + (first + position) * params.inner_stride(k);
    }

    GR_DEVICE int64_t stride(int k) const
    {
        return Params(p.common).inner_stride(k) * p.scan.ranks;
    }
};

// A source of some of a thread's positions. Unless it IS_FULL, the last of them may repeat.
template <int LENGTH, bool IS_FULL> struct Batch {
    static constexpr int N = LENGTH;
    const Seat &seat;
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
    template <class Op> static GR_DEVICE void fill(const Op &, const Seat &seat)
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

// Calls f(element, address) for a thread's share of `count` elements, `stride` bytes apart.
template <int UNROLL, class T, class F>
GR_DEVICE void each_shared(const Seat &seat, T *staged, int64_t at, int64_t stride, int count, F f)
{
    const int ranks = seat.p.scan.ranks;
    int left = count - seat.rank;
    staged += seat.rank;
    at += seat.rank * stride;
    stride *= ranks;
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
GR_DEVICE void each_pair(const Seat &seat, int field, int k, F f)
{
    if (!seat.count) return;
    constexpr int IN_PACK = GR_PACK_BYTES / sizeof(T);
    const Staged first = seat.staged(0);
    T *staged = &first.get<T>(field);
    const int64_t at = seat.address(k, 0), stride = Params(seat.p.common).inner_stride(k);
    int done = 0;
    if (stride == sizeof(T) && at % GR_PACK_BYTES == 0 && first.index % IN_PACK == 0) {
        const int n_packs = seat.count / IN_PACK;
        each_shared<(UNROLL + 1) / 2>(seat, reinterpret_cast<uint4 *>(staged), at, GR_PACK_BYTES,
                                      n_packs, f);
        done = n_packs * IN_PACK;
    }
    each_shared<UNROLL>(seat, staged + done, at + done * stride, stride, seat.count - done, f);
}

// Fills the stage with fields that are in arrays already.
struct StoredFields {
    template <class Op> static GR_DEVICE void fill(const Op &op, const Seat &seat)
    {
        op.each_field([&](auto stored, int k) GR_INLINED {
            each_pair<Op::UNROLL, decltype(stored)>(seat, k, seat.p.scan.first_source + k,
                                                    [](auto &to, int64_t at)
                                                        GR_INLINED { start_copy(to, at); });
        });
        await_copies();
    }
};

template <class Op> GR_DEVICE void write_results(const Op &op, const Seat &seat)
{
    op.each_field([&](auto stored, int k) GR_INLINED {
        each_pair<Op::UNROLL, decltype(stored)>(seat, k, seat.p.common.launch.first_output + k,
                                                [](const auto &from, int64_t at)
                                                    GR_INLINED { write_global(at, from); });
    });
}

} // namespace gr
