// Segments, in a compiled custom op. A team folds its tile as if there were none, and keeps every
// node in shared memory: a pyramid. The part of a segment that lies in the tile is then at most two
// nodes of each level, which one lane joins.
#pragma once

#include "patterns/ordered/team.cuh"

namespace gr
{

// The pyramids of a warp's teams are parts of one heap, in which node h has children 2h and 2h + 1.
template <class Form> class Pyramid
{
    using Op = typename Form::Op;
    using Item = typename Op::Item;
    using Lanes = Team<Form::TEAM>;
    static constexpr unsigned N = Form::N, LEAVES = N * GR_WARP;

  public:
    GR_DEVICE explicit Pyramid(char *memory)
        : nodes{reinterpret_cast<uint32_t *>(memory), GR_PYRAMID_SEATS(N)}
    {
    }

    // A node of `span` elements, that starts with element `first` of this lane's.
    GR_DEVICE void put(int span, int first, const Node<Item> &node) const
    {
        SharedNodes<Item, Form::IS_MASKED> ours = nodes;
        ours.words += seat((LEAVES + Lanes::lane() * N) / span);
        ours.put(first / span, node);
    }

    // The elements of the team's tile from `begin` to `end`.
    GR_DEVICE Node<Item> between(const Op &op, unsigned begin, unsigned end) const
    {
        Node<Item> left = {};
        Node<Item> right = {};
        begin += LEAVES + Lanes::first_lane() * N;
        end += LEAVES + Lanes::first_lane() * N;
#pragma unroll 1
        for (; begin < end; begin = (begin + 1) / 2, end /= 2) {
            if (begin % 2) left = join(op, left, nodes.get(seat(begin)));
            if (end % 2) right = join(op, nodes.get(seat(end - 1)), right);
        }
        return join(op, left, right);
    }

  private:
    // The gaps put the lanes' nodes of one level in different banks.
    static GR_DEVICE unsigned seat(unsigned h) { return h + h / GR_WARP; }

    const SharedNodes<Item, Form::IS_MASKED> nodes;
};

// A team's place among the segments. Its first lane has the first segment that has not ended, and
// the others have those after it.
template <class Form> class SegmentWindow
{
    using Op = typename Form::Op;
    using Item = typename Op::Item;
    static constexpr int TEAM = Form::TEAM;
    using Lanes = Team<TEAM>;

  public:
    GR_DEVICE SegmentWindow(const gr_teams_launch &own, int64_t first_result, int64_t begin)
        : own(own), segments(own.segments), first_result(first_result)
    {
        // A search in which each lane tries one place, since each step waits for memory.
#pragma unroll 1
        for (int shift = own.search_shift; shift >= 0; shift -= GR_SEARCH_BITS(Form::LOG2_TEAM)) {
            const int64_t tried = first + (int64_t{Lanes::rank() + 1} << shift);
            const bool has_ended = tried <= segments.count && segments.offsets[tried] <= begin;
            first += int64_t{Lanes::count(has_ended)} << shift;
        }
        look();
    }

    GR_DEVICE int64_t segment() const { return first; }

    // Whether each team's tile lies in a segment that goes on after it.
    GR_DEVICE bool are_all_inside(int64_t begin, int length) const
    {
        return __all_sync(ALL_LANES, Lanes::rank() || (start <= begin && stop > begin + length));
    }

    // Writes the results of the segments that end in a tile, and returns the part of the one that
    // does not. Only the first lane's stack is used.
    template <class Stack>
    GR_DEVICE Node<Item> close(const Op &op, const Pyramid<Form> &pyramid, Stack &stack,
                               int64_t begin, int length)
    {
#pragma unroll 1
        while (true) {
            Node<Item> part = pyramid.between(op, clamp_count(start - begin, length),
                                              clamp_count(stop - begin, length));
            const bool ends = length && stop <= begin + length;
            if (ends) part = stack.take(part, ~0U);
            if (ends && part.is_filled)
                write_result(own.results,
                             first_result + (first + Lanes::rank()) * segments.result_step, part);
            const int n_ended = Lanes::count(ends);
            const bool are_all_empty = Lanes::count(ends && start == stop) == TEAM;
            first += n_ended;
            if (are_all_empty) leap();
            look();
            if (__all_sync(ALL_LANES, n_ended < TEAM))
                return node_of_lane(part, Lanes::first_lane() + n_ended);
        }
    }

  private:
    GR_DEVICE void look()
    {
        const int64_t ours = first + Lanes::rank();
        start = ours < segments.count ? segments.offsets[ours] : INT64_MAX;
        stop = ours < segments.count ? segments.offsets[ours + 1] : INT64_MAX;
    }

    // Over a run of empty segments, which may be millions long.
    GR_DEVICE void leap()
    {
        constexpr int WORTH_A_SEARCH = 16 * TEAM;
        if (segments.offsets[gr_min(first + WORTH_A_SEARCH, segments.count)] == stop)
            first = gr_max(first, gr_segment_after(&segments, stop));
    }

    const gr_teams_launch &own;
    const gr_segments &segments;
    const int64_t first_result;
    int64_t first = 0;
    int64_t start, stop; // Of this lane's segment.
};

} // namespace gr
