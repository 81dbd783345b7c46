// Custom ops, compiled. A team of lanes folds one piece of one output, a tile at a time: each lane
// joins its neighbours in registers, shuffles join the lanes, and a stack joins the tiles. If
// outputs are in several pieces, further launches of the same kernel join those.
#pragma once

#include "patterns/ordered/pyramid.cuh"

namespace gr
{

// `MapProgram` is as map/straight.cuh describes, and `JoiningOp` is a CustomOp. PACKS has a bit
// for each operand that lies in whole, aligned packs.
template <class MapProgram, class JoiningOp, int LOG2_LANES, int LANE_ELEMENTS, bool MASK,
          bool SEGMENTS, bool AXES, uint32_t PACKS>
struct OrderedForm {
    using Map = MapProgram;
    using Op = JoiningOp;
    static constexpr int LOG2_TEAM = LOG2_LANES, TEAM = 1 << LOG2_LANES, N = LANE_ELEMENTS;
    static constexpr bool IS_MASKED = MASK, HAS_SEGMENTS = SEGMENTS, MANY_AXES = AXES;
    static constexpr uint32_t PACKED = PACKS;
};

template <class Form> class CompiledOrder
{
    using Map = typename Form::Map;
    using Op = typename Form::Op;
    using Item = typename Op::Item;
    static constexpr int N = Form::N, TEAM = Form::TEAM, TILE = N * TEAM;
    using Lanes = Team<TEAM>;

    // With segments, `node` is what follows the last segment end: see core/ordered.h.
    struct Piece {
        Node<Item> node;
        int64_t closes;
    };
    static_assert(sizeof(Piece) == GR_PIECE_BYTES(Item::WORDS));

  public:
    GR_DEVICE CompiledOrder(const Params &params, const gr_teams_launch &own)
        : params(params), own(own), op{constants_of(params, own.op)},
          memory(shared_at<char>(warp_in_block() * own.warp_bytes))
    {
    }

    // Neighbouring teams have neighbouring outputs.
    GR_DEVICE void run() const
    {
        const int log2_team = own.from ? own.log2_fan : Form::LOG2_TEAM;
        const int64_t n_threads = own.n_pieces * own.n_kept.value << log2_team;
#pragma unroll 1
        for (int64_t first = warp_in_grid() * GR_WARP; first < n_threads;
             first += int64_t{gridDim.x} * blockDim.x) {
            const int64_t thread = first + Lanes::lane();
            const int64_t team = thread >> log2_team;
            const int64_t index = divide(team, own.n_kept);
            const int64_t output = team - index * own.n_kept.value;
            const Piece piece = own.from ? join_pieces(output, index) : fold_piece(output, index);
            if (thread != team << log2_team || index >= own.n_pieces) continue;
            if (own.n_pieces > 1)
                reinterpret_cast<Piece *>(own.to)[team] = piece;
            else if (!Form::HAS_SEGMENTS)
                write_result(own.results, result_of(output), piece.node);
        }
    }

  private:
    GR_DEVICE int64_t result_of(int64_t output) const
    {
        return params.origin(params.launch.first_output, output);
    }

    // The node of SPAN of this lane's elements, from FIRST on. It has `count` in all.
    template <int FIRST, int SPAN, class Keep>
    GR_DEVICE Node<Item> fold_lane(const InputTiles<Map, N> &inputs, int count, Keep keep) const
    {
        Node<Item> node;
        if constexpr (SPAN == 1) {
            const bool passes = node.item.template map<Map>(
                constants_of(params, params.launch.code),
                [&](auto in) GR_INLINED { return inputs.value(in, FIRST); });
            node.is_filled = passes && FIRST < count;
        } else {
            const Node<Item> left = fold_lane<FIRST, SPAN / 2>(inputs, count, keep);
            const Node<Item> right = fold_lane<FIRST + SPAN / 2, SPAN / 2>(inputs, count, keep);
            node = join<Form::IS_MASKED>(op, left, right);
        }
        keep(SPAN, FIRST, node);
        return node;
    }

    // Gives the first lane the root. Calls keep(span, first, node) for each node, as in a Pyramid.
    template <class Keep>
    GR_DEVICE Node<Item> fold_tile(const InputTiles<Map, N> &inputs, int length, Keep keep) const
    {
        // No segment reaches past the end, so there the elements may as well pass for filled.
        const int count = Form::HAS_SEGMENTS ? TILE : length - Lanes::rank() * N;
        Node<Item> node = fold_lane<0, N>(inputs, count, keep);
        // Few elements to a lane mean that the op is long.
#pragma unroll(N > 4 ? GR_WARP : 1)
        for (int level = 0; level < Form::LOG2_TEAM; level++) {
            const int other = Lanes::lane() ^ 1 << level;
            if constexpr (Form::IS_MASKED)
                node = join(op, node, node_of_lane(node, other));
            else
                node = join<false>(op, node, {item_of_lane(node.item, other), count > N << level});
            if (!(Lanes::rank() & first_bits(level + 1))) keep(2 * N << level, 0, node);
        }
        return node;
    }

    // `fold(inputs, stack, begin, length)` makes the node of each tile.
    template <class Fold>
    GR_DEVICE Node<Item> fold_tiles(int64_t output, int64_t begin, int64_t end, Fold fold) const
    {
        TeamTile<Form> source(params, own, output, memory);
        Stack<Op, GR_WARP / TEAM> stack(
            op, reinterpret_cast<uint32_t *>(memory + own.stacks_at_bytes) + Lanes::lane() / TEAM);
#pragma unroll 1
        for (uint32_t tile = 0;; tile++, begin += TILE) {
            const int length = opaque(clamp_count(end - begin, TILE));
            const bool is_last = __all_sync(ALL_LANES, end - begin <= TILE);
            const auto inputs = source.read(begin, length);
            // A team loads nothing while it closes segments.
            if (Form::HAS_SEGMENTS && own.prefetches)
                source.expect(begin + TILE, clamp_count(end - begin - TILE, TILE));
            Node<Item> node = fold(inputs, stack, begin, length);
            if (Lanes::rank() == 0) node = stack.add(node, tile, is_last);
            if (is_last) return node;
        }
    }

    GR_DEVICE Piece fold_piece(int64_t output, int64_t index) const
    {
        const int64_t begin = index * own.piece_length;
        const int64_t end = gr_min(begin + own.piece_length, params.launch.length);
        if constexpr (Form::HAS_SEGMENTS) {
            return fold_segments(output, begin, end);
        } else {
            const auto fold = [&](const auto &inputs, auto &, int64_t, int length) GR_INLINED {
                return fold_tile(inputs, length, [](int, int, const Node<Item> &) {});
            };
            return {fold_tiles(output, begin, end, fold), GR_CLOSES_NONE};
        }
    }

    GR_DEVICE Piece fold_segments(int64_t output, int64_t begin, int64_t end) const
    {
        const gr_segments &segments = own.segments;
        end = end <= segments.offsets[0] ? begin : gr_min(end, segments.offsets[segments.count]);
        const Pyramid<Form> pyramid(memory);
        SegmentWindow<Form> window(own, result_of(output), begin);
        const int64_t first = window.segment();
        const auto fold = [&](const auto &inputs, auto &stack, int64_t at, int length) GR_INLINED {
            const bool is_inside = window.are_all_inside(at, length);
            Node<Item> node =
                fold_tile(inputs, length, [&](int span, int i, const Node<Item> &kept) GR_INLINED {
                    if (!is_inside) pyramid.put(span, i, kept);
                });
            if (is_inside) return node;
            __syncwarp();
            node = window.close(op, pyramid, stack, at, length);
            __syncwarp();
            return node;
        };
        const Node<Item> node = fold_tiles(output, begin, end, fold);
        return {node, window.segment() > first ? first : GR_CLOSES_NONE};
    }

    // Each lane of a team has one of the last launch's pieces.
    GR_DEVICE Piece join_pieces(int64_t output, int64_t index) const
    {
        const int rank = Lanes::lane() & first_bits(own.log2_fan);
        const int64_t ours = (index << own.log2_fan) + rank;
        Piece a = {{}, GR_CLOSES_NONE};
        if (ours < own.n_from)
            a = reinterpret_cast<const Piece *>(own.from)[ours * own.n_kept.value + output];
#pragma unroll 1
        for (int distance = 1; distance < 1 << own.log2_fan; distance *= 2) {
            const int other = Lanes::lane() ^ distance;
            Piece b = {node_of_lane(a.node, other), GR_CLOSES_NONE};
            if constexpr (Form::HAS_SEGMENTS) b.closes = __shfl_sync(ALL_LANES, a.closes, other);
            // A piece past the end changes nothing.
            if (!(rank & (2 * distance - 1))) a = join_pair(output, a, b);
            __syncwarp();
        }
        return a;
    }

    GR_DEVICE Piece join_pair(int64_t output, const Piece &a, const Piece &b) const
    {
        const bool is_closed = b.closes != GR_CLOSES_NONE;
        const int64_t closes = a.closes == GR_CLOSES_NONE ? b.closes : a.closes;
        if (is_closed && !a.node.is_filled) return {b.node, closes};
        const int64_t at = is_closed ? result_of(output) + b.closes * own.segments.result_step : 0;
        const Node<Item> joined =
            join(op, a.node, is_closed ? read_result<Item>(own.results, at) : b.node);
        if (is_closed) write_result(own.results, at, joined);
        return {is_closed ? b.node : joined, closes};
    }

    const Params &params;
    const gr_teams_launch &own;
    const Op op;
    char *const memory; // The warp's part of shared memory.
};

// A prefix of gr_teams_parameter.
template <class Common> struct TeamsParameter {
    gr_teams_launch own;
    Common common;
};

template <class Form, class Common> GR_DEVICE void fold_in_order(const TeamsParameter<Common> &p)
{
    const Params params(p.common);
    CompiledOrder<Form>(params, p.own).run();
}

} // namespace gr
