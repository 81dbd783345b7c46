// The totals of a line's parts, and the carries that are made of them. A node is an item, and
// whether it is cut: it then stands only for what follows the last head in its part.
//
// A block publishes its total in the lowest level of a tree, and the last of some siblings also
// publishes their parent. It waits only for earlier steps, whose blocks took their tickets before
// it did and so are running or done. What it adds, and in what order, depends only on its step.
#pragma once

#include "patterns/scan/stage.cuh"

namespace gr
{

GR_DEVICE uint32_t *carry_of_line(const LineSeat &seat, int64_t carries)
{
    const Params params(seat.p.common);
    const int n_fields = seat.p.scan.n_fields;
    const int64_t line = params.origin(params.launch.first_output + n_fields, seat.number);
    return reinterpret_cast<uint32_t *>(carries + line * gr_carry_bytes(n_fields));
}

template <class Op>
GR_DEVICE void read_carry(const Op &op, const LineSeat &seat, typename Op::Item &to)
{
    const uint32_t *words = carry_of_line(seat, seat.p.scan.carries_in);
#pragma unroll
    for (int w = 0; w < op.words(); w++) to.words[w] = words[w];
}

template <class Op>
GR_DEVICE void write_carry(const Op &op, const LineSeat &seat, const typename Op::Item &from)
{
    uint32_t *words = carry_of_line(seat, seat.p.scan.carries_out);
#pragma unroll
    for (int w = 0; w < op.words(); w++) words[w] = from.words[w];
}

// One line's nodes in shared memory: its runs, its groups, the block's earlier siblings on each
// level of the tree, and the carry from earlier pieces. Scanning some siblings in place leaves in
// each the carry of the next.
template <class Op> class Nodes
{
    using Item = typename Op::Item;

  public:
    GR_DEVICE Nodes(const Op &op, const LineSeat &seat, uint32_t step)
        : op(op), seat(seat), scan(seat.p.scan), step(step),
          words(shared_at<uint32_t>(scan.nodes_at_bytes) + seat.line * scan.line_nodes * pitch())
    {
    }

    GR_DEVICE void write(int node, const Item &item, bool is_cut) const
    {
#pragma unroll
        for (int w = 0; w < op.words(); w++) words[node * pitch() + w] = item.words[w];
        words[node * pitch() + op.words()] = is_cut;
    }

    // Takes the siblings that need no wait. That is worth doing while the stage fills.
    GR_DEVICE void fetch_published() { fetch_siblings(scan.n_levels, false); }

    // Once each run's total is written, finds all the carries. The whole block calls this.
    GR_DEVICE void find_carries()
    {
        const int n_runs = (seat.count + scan.run - 1) / scan.run;
        const int n_groups = (n_runs + GR_GROUP_RUNS - 1) / GR_GROUP_RUNS;
        const int first_run = seat.rank * GR_GROUP_RUNS;
        Item total;
        bool is_cut = false;
        if (scan.carries_in && seat.count && seat.rank == 0) {
            read_carry(op, seat, total);
            write(scan.line_nodes - 1, total, true);
        }
        __syncthreads();
        if (seat.rank < n_groups) {
            is_cut = scan_siblings(first_run, min(n_runs - first_run, int{GR_GROUP_RUNS}), total);
            if (scan.n_groups > 1) write(scan.ranks + seat.rank, total, is_cut);
        }
        if (scan.n_groups > 1) {
            __syncthreads();
            if (seat.rank == 0 && n_groups) is_cut = scan_siblings(scan.ranks, n_groups, total);
        }
        if (scan.n_levels) look_back(total, is_cut);
        __syncthreads();
    }

    // Calls f(carry) for each that reaches this thread's run, from the innermost outwards.
    template <class F> GR_DEVICE void each_carry(F f) const
    {
        const int group = seat.rank / GR_GROUP_RUNS;
        Item carry;
#pragma unroll 1
        for (int level = -2; level <= scan.n_levels; level++) {
            int node = -1;
            if (level == -2 && seat.rank > group * GR_GROUP_RUNS) node = seat.rank - 1;
            if (level == -1 && group > 0) node = scan.ranks + group - 1;
            if (level >= 0 && level < scan.n_levels && earlier(level))
                node = first_sibling(level) + earlier(level) - 1;
            if (level == scan.n_levels && scan.carries_in) node = scan.line_nodes - 1;
            if (node < 0) continue;
            const bool is_cut = read(node, carry);
            f(carry);
            if (is_cut) break;
        }
    }

  private:
    // Each word is published beside a tag, in one store, so no fence is needed.
    enum Tag : uint32_t { NOT_YET, WHOLE, CUT };

    GR_DEVICE int pitch() const { return gr_node_words(op.words()); }
    GR_DEVICE int last_sibling() const { return (1 << scan.log2_fan) - 1; }
    GR_DEVICE uint32_t ancestor(int level) const { return step >> level * scan.log2_fan; }
    GR_DEVICE int earlier(int level) const { return ancestor(level) & last_sibling(); }

    GR_DEVICE int first_sibling(int level) const
    {
        return scan.ranks + (scan.n_groups > 1 ? scan.n_groups : 0) + level * last_sibling();
    }

    GR_DEVICE bool read(int node, Item &item) const
    {
#pragma unroll
        for (int w = 0; w < op.words(); w++) item.words[w] = words[node * pitch() + w];
        return words[node * pitch() + op.words()];
    }

    // Leaves the last carry in `total` too, and returns whether that is cut.
    GR_DEVICE bool scan_siblings(int first, int count, Item &total) const
    {
        Item next;
        bool is_cut = read(first, total);
#pragma unroll(Op::UNROLL > 1 ? 4 : 1)
        for (int node = first + 1; node < first + count; node++) {
            const bool restarts = read(node, next);
            if (!restarts) op.join(total, next, next);
            copy_item(op, next, total);
            is_cut |= restarts;
            write(node, total, is_cut);
        }
        return is_cut;
    }

    // The tree is laid out as [level][node][word][line].
    GR_DEVICE volatile uint64_t *published(int level, int64_t node) const
    {
#pragma unroll 1
        for (int below = 0; below < level; below++) node += scan.n_steps >> below * scan.log2_fan;
        return reinterpret_cast<uint64_t *>(scan.tree) + 1 + node * op.words() * n_lines() +
               seat.number;
    }

    GR_DEVICE int64_t n_lines() const { return seat.p.common.launch.n_kept; }

    GR_DEVICE void publish(int level, const Item &total, bool is_cut) const
    {
        if (step + 1 == scan.n_steps) return;
        volatile uint64_t *to = published(level, ancestor(level));
#pragma unroll
        for (int w = 0; w < op.words(); w++)
            to[w * n_lines()] = uint64_t{is_cut ? CUT : WHOLE} << 32 | total.words[w];
    }

    // Returns false if it is not published yet.
    GR_DEVICE bool fetch_sibling(int level, int sibling, bool waits) const
    {
        const volatile uint64_t *from =
            published(level, ancestor(level) - earlier(level) + sibling);
        Item item;
        for (;;) {
            uint32_t tag = CUT;
#pragma unroll
            for (int w = 0; w < op.words(); w++) {
                const uint64_t tagged = from[w * n_lines()];
                item.words[w] = static_cast<uint32_t>(tagged);
                tag = min(tag, static_cast<uint32_t>(tagged >> 32));
            }
            if (tag != NOT_YET) write(first_sibling(level) + sibling, item, tag == CUT);
            if (tag != NOT_YET || !waits) return tag != NOT_YET;
#ifdef __CUDA_ARCH__
            __nanosleep(100);
#endif
        }
    }

    // Fetches this thread's share of the earlier siblings, on the levels below `high`.
    GR_DEVICE void fetch_siblings(int high, bool waits)
    {
        uint64_t bit = 1;
#pragma unroll 1
        for (int i = seat.rank; seat.count && i < high << scan.log2_fan;
             i += scan.ranks, bit <<= 1) {
            const int level = i >> scan.log2_fan, sibling = i & last_sibling();
            if (!(fetched & bit) && sibling < earlier(level) &&
                fetch_sibling(level, sibling, waits))
                fetched |= bit;
        }
    }

    // Rank 0 has the block's total. A parent is published before any higher level is waited for,
    // or each parent would wait for the one before it.
    GR_DEVICE void look_back(Item &total, bool is_cut)
    {
#pragma unroll 1
        for (int low = 0, high = 0; low < scan.n_levels; low = high) {
            if (seat.count && seat.rank == 0) publish(low, total, is_cut);
            high = earlier(low) == last_sibling() ? low + 1 : scan.n_levels;
            fetch_siblings(high, true);
            __syncthreads();
#pragma unroll 1
            for (int level = low + seat.rank; level < high && seat.count; level += scan.ranks) {
                if (!earlier(level)) continue;
                Item carry;
                const bool is_carry_cut =
                    scan_siblings(first_sibling(level), earlier(level), carry);
                if (high == scan.n_levels || is_cut) continue;
                op.join(carry, total, total);
                is_cut = is_carry_cut;
            }
        }
    }

    const Op &op;
    const LineSeat &seat;
    const gr_scan_launch &scan;
    const uint32_t step;
    uint32_t *const words;
    uint64_t fetched = 0; // A bit for each sibling of this thread's share.
};

} // namespace gr
