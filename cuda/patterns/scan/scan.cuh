// The scan pattern, as gpu/abi/scan.h lays it out. A block stages its elements, and each thread
// goes over its run twice: for its total, and once the carries are known, for its results.
#pragma once

#include "patterns/scan/float_sums.cuh"
#include "patterns/scan/nodes.cuh"

namespace gr
{

template <class Op> class Run
{
    using Item = typename Op::Item;

  public:
    GR_DEVICE Run(const Op &op, const LineSeat &seat)
        : op(op), seat(seat), scan(seat.p.scan), start(seat.rank * scan.run),
          count(clamp_count(seat.count - start, scan.run)), first_index(seat.staged(start).index),
          heads(count ? find_heads() : 0)
    {
    }

    // The whole block calls this.
    GR_DEVICE void scan_with(Nodes<Op> &nodes) const
    {
        Item total;
        FloatRun<Op> floats(op, at(0), count, heads);
        if (count) {
            if (scan.has_initial) join_initial();
            bool is_found = false;
            if constexpr (sums_floats<Op>) is_found = takes_floats() && floats.add_up(total);
            if (!is_found) find_total(total);
            nodes.write(seat.rank, total, heads != 0);
        }
        nodes.find_carries();
        if (!count) return;
        if constexpr (Op::NESTS)
            write_sums(nodes, floats, total);
        else
            write_prefixes(nodes, total);
        if (scan.carries_out && seat.first + start + count == seat.p.common.launch.length)
            write_carry(op, seat, total);
    }

  private:
    GR_DEVICE Staged at(int i) const { return {scan, first_index + i}; }

    // Where doubles are quick, segments and joined lines take longer in floats.
    GR_DEVICE bool takes_floats() const
    {
        return scan.spares_doubles || (!scan.marks && !scan.period);
    }

    GR_DEVICE uint64_t find_heads() const
    {
        const int64_t position = seat.first + start;
        uint64_t bits = position == 0 && !scan.carries_in;
        if (scan.marks) {
            const int64_t at = scan.marks + (position >> 6) * 8;
            bits |= read_global<uint64_t>(at) >> (position & 63);
            bits |= read_global<uint64_t>(at + 8) << 1 << (~position & 63);
        }
        if (scan.period) {
#pragma unroll 1
            for (int i = scan.period - 1 - (start + scan.period - 1) % scan.period; i < count;
                 i += scan.period)
                bits |= uint64_t{1} << i;
        }
        return bits & UINT64_MAX >> (64 - count);
    }

    GR_DEVICE void join_initial() const
    {
        Item initial;
        Item x;
        op.lift(Initial{scan}, initial);
#pragma unroll 1
        for (uint64_t left = heads; left; left &= left - 1) {
            op.lift(at(__ffsll(left) - 1), x);
            op.join(initial, x, x);
            op.finish(x, at(__ffsll(left) - 1));
        }
    }

    GR_DEVICE void find_total(Item &total) const
    {
        const int last_head = 63 - __clzll(heads | 1);
        Item x;
        op.lift(at(last_head), total);
#pragma unroll Op::UNROLL
        for (int i = last_head + 1; i < count; i++) {
            op.lift(at(i), x);
            op.join(total, x, total);
        }
    }

    // Makes `before` the item for all that precedes the run, unless that starts with a head.
    GR_DEVICE void gather_carries(const Nodes<Op> &nodes, Item &before) const
    {
        bool is_first = true;
        nodes.each_carry([&](Item &carry) GR_INLINED {
            if (!is_first) op.join(carry, before, carry);
            copy_item(op, carry, before);
            is_first = false;
        });
    }

    GR_DEVICE void write_prefixes(const Nodes<Op> &nodes, Item &last) const
    {
        if (!(heads & 1)) gather_carries(nodes, last);
        Item x;
        uint64_t left = heads;
#pragma unroll Op::UNROLL
        for (int i = 0; i < count; i++, left >>= 1) {
            op.lift(at(i), x);
            if (!(left & 1)) op.join(last, x, x);
            copy_item(op, x, last);
            op.finish(last, at(i));
        }
    }

    // Only the run's two ends take each carry in turn, so it starts on the very value that the run
    // before ends on. Between them one addition is enough, if no result passes the end too soon.
    GR_DEVICE void write_sums(const Nodes<Op> &nodes, const FloatRun<Op> &floats, Item &last) const
    {
        using Sum = typename Op::Kind;
        using State = typename Op::State;
        const auto value = [](const Item &item) { return Sum::finish(bit_cast<State>(item)); };
        Item own = last;
        const State zero = Sum::lift(-0.0);
        Item before = bit_cast<Item>(zero);
        if (!(heads & 1))
            nodes.each_carry([&](const Item &carry) GR_INLINED {
                op.join(carry, before, before);
                if (!heads) op.join(carry, last, last);
            });
        double base = value(before);
        if constexpr (sums_floats<Op>) {
            if (takes_floats()) {
                if (floats.write_up_to(base, value(last))) return;
                find_total(own); // It is compared with sums of doubles below.
            }
        }
        State within = zero;
        if (heads) {
            uint64_t left = heads;
#pragma unroll Op::UNROLL
            for (int i = 0; i < count; i++, left >>= 1) {
                if (left & 1) base = -0.0;
                within = Sum::merge(left & 1 ? zero : within, op.lifted(at(i)));
                op.write(base + Sum::finish(within), at(i));
            }
            return;
        }
        const double total = value(own), end = value(last);
#pragma unroll Op::UNROLL
        for (int i = 0; i < count; i++) {
            within = Sum::merge(within, op.lifted(at(i)));
            const double part = Sum::finish(within), sum = base + part;
            op.write((part == total) | ((part < total) & (sum > end)) ? end : sum, at(i));
        }
    }

    const Op &op;
    const LineSeat &seat;
    const gr_scan_launch &scan;
    const int start, count, first_index;
    const uint64_t heads;
};

// Which of the grid's jobs this block does. Those that wait for each other go in order of arrival.
GR_DEVICE uint32_t take_ticket(const gr_scan_launch &scan)
{
    if (!scan.n_levels) return blockIdx.x;
    uint32_t &ticket = *shared_at<uint32_t>(0);
    if (threadIdx.x == 0) ticket = atomicAdd(reinterpret_cast<uint32_t *>(scan.tree), 1U);
    __syncthreads();
    return ticket;
}

template <class Map, class Op> GR_DEVICE void scan_lines(const gr_scan_parameter &p)
{
    const Op op(p);
    const uint32_t ticket = take_ticket(p.scan);
    const uint32_t step = ticket / p.scan.n_strips, strip = ticket - step * p.scan.n_strips;
    const LineSeat reader(p, strip, step, p.scan.reading);
    Map::fill(op, reader);
    prefetch_later_step(reader, strip);
    const LineSeat seat(p, strip, step,
                        p.scan.reading == GR_ACROSS_LINES ? GR_ACROSS_LINES : GR_ALONG_LINES);
    Nodes<Op> nodes(op, seat, step);
    nodes.fetch_published();
    await_copies();
    __syncthreads();
    Run<Op>(op, seat).scan_with(nodes);
    __syncthreads();
    write_results(op, LineSeat(p, strip, step, p.scan.writing));
}

// The fields of one element of the sources and of the outputs.
struct Unstaged {
    const LineSeat &seat;

    template <class T> GR_DEVICE T get(int k) const
    {
        return read_global<T>(seat.address(seat.p.scan.first_source + k, 0));
    }

    template <class T> GR_DEVICE void set(int k, T x) const
    {
        write_global(seat.address(seat.p.common.launch.first_output + k, 0), x);
    }
};

// For an op that is not associative: a thread takes each element of its line in turn.
template <class Op> GR_DEVICE void scan_sequentially(const gr_scan_parameter &p)
{
    const Op op(p);
    LineSeat seat(p, blockIdx.x, 0, GR_ACROSS_LINES);
    if (!seat.count) return;
    typename Op::Item last;
    typename Op::Item x;
    if (p.scan.carries_in) read_carry(op, seat, last);
#pragma unroll 1
    for (; seat.first < p.common.launch.length; seat.first++) {
        op.lift(Unstaged{seat}, x);
        if (seat.first > 0 || p.scan.carries_in) op.join(last, x, x);
        copy_item(op, x, last);
        op.finish(last, Unstaged{seat});
    }
    if (p.scan.carries_out) write_carry(op, seat, last);
}

} // namespace gr
