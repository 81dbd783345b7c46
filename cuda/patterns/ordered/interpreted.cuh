// Custom ops, interpreted. A block folds some pieces of some outputs, by turns mapping a batch of
// elements into the back of their queues and halving them.
#pragma once

#include "patterns/ordered/shelves.cuh"

namespace gr
{

// Out of line, because it is long and only tiles that cross the end of an axis need it.
static __device__ __noinline__ int64_t address_of(const gr_ordered_parameter &p, int k,
                                                  int64_t output, int64_t position)
{
    const Params params(p.common);
    return params.origin(k, output) + params.offset(p.ordered.reduced, k, position);
}

// It is the source of the elements that the map loads. The op is a second program for the same
// interpreter, with no loads and no sink: it reads and writes the planes as slots.
template <class Map> class OrderedFold
{
    using Tile = typename Map::Tile;
    using Half = typename Queues<Tile>::Half;
    static constexpr Half FRONT = Queues<Tile>::FRONT, BACK = Queues<Tile>::BACK;
    static constexpr int NONE = Shelves<Tile>::NONE;

  public:
    static constexpr int N = Tile::N;

    GR_DEVICE OrderedFold(const gr_ordered_parameter &p, Queues<Tile> &queues,
                          SegmentEnds<Tile> &ends, Shelves<Tile> &shelves, int64_t split)
        : p(p), params(queues.params), ordered(p.ordered), queues(queues), ends(ends),
          shelves(shelves), piece(split * ordered.split_pieces),
          begin(piece * ordered.pieces.length),
          end(gr_min(begin + ordered.split_pieces * ordered.pieces.length, params.launch.length))
    {
#pragma unroll
        for (int i = 0; i < N; i++)
            outputs |= (queues.output_of(queues.item_of(i)) < queues.n_outputs()) << i;
        if (ends.exist() && !ordered.segments.closes) clip_to_segments();
    }

    GR_DEVICE void fold()
    {
        if (begin >= end) {
            if (!ends.exist() && ordered.results.filled)
                queues.each_output([&](int output) {
                    write_global<uint8_t>(ordered.results.filled + queues.result_of(output), 0);
                });
            return;
        }
#pragma unroll 1
        while (true) {
            const bool maps = begin < end && queues.n_places <= queues.depth();
            const Half half = queues.n_places ? BACK : FRONT;
            bool has_ends = false;
            if (maps) {
                seek();
            } else {
                if (!take_stock()) return;
                has_ends = ends.any();
                if (has_ends) ends.trade_rights(false);
                if (queues.has_gaps()) queues.keep_flags();
            }
            uint32_t passed = 0;
            // An interpreter is long, so one copy of it runs both programs.
            Map::run(params, maps ? params.launch.code : ordered.op, *this,
                     [&](Target target, const Tile &tile, uint32_t mask) GR_INLINED {
                         queues.deal(target.first, half, tile);
                         passed = mask;
                     });
            if (maps) {
                admit(half, passed);
            } else {
                queues.halve();
                if (has_ends) ends.trade_rights(true);
                if (has_ends) ends.halve();
            }
        }
    }

    GR_DEVICE uint32_t mask() const { return present; }

    template <class T> GR_DEVICE void load(int k, Registers<N * sizeof(T)> &tile) const
    {
        each_address<true>(k, [&](int i, int64_t at) { tile.set(i, read_global<T>(at)); });
    }

    GR_DEVICE void count(int k, Registers<N * 8> &tile) const
    {
        each_address<false>(k, [&](int i, int64_t at) { tile.set(i, at); });
    }

  private:
    // Leaves out the pieces that are before the first segment, and what is after the last.
    GR_DEVICE void clip_to_segments()
    {
        const gr_segments &segments = ordered.segments;
        const gr_pieces &pieces = ordered.pieces;
        const int log2_length = ordered.piece_level + ordered.log2_depth;
        const int64_t n_pieces = gr_min(ordered.split_pieces, pieces.count - piece);
#pragma unroll 1
        for (int64_t i = piece; i < piece + n_pieces && pieces.count > 1; i++) {
            queues.each_output([&](int output) GR_INLINED {
                // The second job reads even the fields of an unfilled item.
                queues.write(0, output, pieces.items, item_of_piece(output, i), false);
                write_global<uint8_t>(pieces.items.filled + item_of_piece(output, i), 0);
            });
            if (queues.first_output == 0 && threadIdx.x == 0) pieces.closes[i] = GR_CLOSES_NONE;
        }
        piece = gr_max(piece, segments.offsets[0] >> log2_length);
        begin = piece << log2_length;
        end = gr_min(end, segments.offsets[segments.count]);
        if (begin < end) segment = gr_segment_after(&segments, begin);
    }

    // Before a halving, deals with the whole batches at places 0 and 1. Returns false once every
    // piece is written.
    GR_DEVICE bool take_stock()
    {
        if (n_halvings < ordered.log2_depth && queues.n_places > 1) {
            n_halvings++;
            return true;
        }
        const bool is_draining = begin == end && queues.n_places <= 2;
        int done = level == ordered.piece_level ? 0 : NONE;
        bool is_last = false;
#pragma unroll 1
        for (;; is_last = true) {
            if (done != NONE) write_piece(done);
            if (is_last) return false;
            if (level != NONE && done == NONE) shelves.template add<0>(level);
            if (queues.n_places > 1) shelves.template add<1>(0);
            level = shelves.bring_pair(is_draining);
            if (level != NONE || !is_draining) break;
            done = shelves.last_place();
        }
        queues.n_places = max(queues.n_places, 2);
        return true;
    }

    GR_DEVICE int64_t item_of_piece(int output, int64_t i) const
    {
        return (queues.first_output + output) * ordered.pieces.count + i;
    }

    GR_DEVICE void write_piece(int place)
    {
        const gr_pieces &pieces = ordered.pieces;
        const bool is_cut = pieces.count > 1;
        if (is_cut || !ends.exist())
            queues.each_output([&](int output) GR_INLINED {
                queues.write(place, output, is_cut ? pieces.items : ordered.results,
                             is_cut ? item_of_piece(output, piece) : queues.result_of(output),
                             false);
            });
        if (ends.exist() && threadIdx.x == 0) {
            if (is_cut && queues.first_output == 0) pieces.closes[piece] = ends.segment_at(place);
            ends.set_segment_at(place, GR_CLOSES_NONE);
        }
        piece++;
        __syncthreads();
    }

    // Whether `count` positions from `first` on stay within the innermost of some axes.
    GR_DEVICE bool is_straight(gr_axes axes, int64_t first, int count) const
    {
        if (axes.count == 1) return true;
        const gr_divisor &extent = *reinterpret_cast<const gr_divisor *>(params.words + axes.at);
        return divide(first, extent) == divide(first + count - 1, extent);
    }

    GR_DEVICE void seek()
    {
        const int n_places = clamp_count(end - begin, queues.depth());
        present = outputs;
        if (n_places < queues.depth()) present &= queues.before(n_places);
        straight = is_straight(params.launch.kept, queues.first_output, queues.n_outputs()) &&
                   is_straight(ordered.reduced, begin, n_places);
    }

    // Calls f(i, address) for each element of array `k` that is present.
    template <bool IS_MEMORY, class F> GR_DEVICE void each_address(int k, F f) const
    {
        int64_t at[N];
        if (straight) {
            const int64_t across = params.stride(params.launch.kept, k);
            const int64_t along = params.stride(ordered.reduced, k);
            const auto offset_of = [&](int item) {
                return queues.output_of(item) * across + queues.place_of(item) * along;
            };
            const int64_t first =
                params.origin(k, queues.first_output) + params.offset(ordered.reduced, k, begin);
            // Few warps fit beside their queues, and each waits for one operand at a time.
            if (IS_MEMORY && ordered.prefetches && begin + 2 * queues.depth() <= end)
                prefetch_line(first + queues.depth() * along + offset_of(threadIdx.x * N));
            at[0] = first + offset_of(threadIdx.x);
            if (ordered.is_evenly_spaced && present == first_bits(N)) {
                const int64_t step = offset_of(blockDim.x);
#pragma unroll
                for (int i = 0; i < N; i++) f(i, opaque(at[0] + i * step));
                return;
            }
            queues.spread(at, offset_of);
        } else {
#pragma unroll
            for (int i = 0; i < N; i++)
                at[i] = address_of(p, k, queues.first_output + queues.output_of(queues.item_of(i)),
                                   begin + queues.place_of(queues.item_of(i)));
        }
#pragma unroll
        for (int i = 0; i < N; i++)
            if (present >> i & 1) f(i, at[i]);
    }

    // Adds the batch just mapped to the queues. Unused places are marked as filled: nothing reads
    // them, and a half with no gaps needs no flags.
    GR_DEVICE void admit(Half half, uint32_t passed)
    {
        const gr_segments &segments = ordered.segments;
        const int64_t next = gr_min(begin + queues.depth(), end);
        if (ends.exist() && !segments.closes && begin < segments.offsets[0])
            passed &= ~queues.before(clamp_count(segments.offsets[0] - begin, queues.depth()));
        if (!__syncthreads_and(passed == present)) {
            queues.flag(half, passed | ~present);
            __syncthreads();
        }
        if (ends.exist()) ends.find(begin, next, queues.n_places, segment);
        queues.n_places += static_cast<int>(next - begin);
        begin = next;
    }

    const gr_ordered_parameter &p;
    const Params &params;
    const gr_ordered_launch &ordered;
    Queues<Tile> &queues;
    SegmentEnds<Tile> &ends;
    Shelves<Tile> &shelves;
    int64_t piece;        // The next to be written.
    int64_t begin, end;   // What is still to be mapped.
    int64_t segment = 0;  // The first that ends after `begin`.
    int n_halvings = 0;   // Counted until the first batch is one item.
    int level = 0;        // Of the node at place 0 from then on, or NONE.
    uint32_t outputs = 0; // A bit for each element of the tile whose output exists.
    uint32_t present = 0; // And for each that exists itself.
    bool straight = false;
};

template <class Map> GR_DEVICE void interpret_in_order(const gr_ordered_parameter &p)
{
    const Params params(p.common);
    const int64_t n_tiles = p.ordered.n_tiles;
#pragma unroll 1
    for (int64_t work = blockIdx.x; work < n_tiles * p.ordered.n_splits; work += gridDim.x) {
        // As members of one object, these would point into it, and that keeps it out of registers.
        Queues<typename Map::Tile> queues(params, p.ordered,
                                          work % n_tiles << p.ordered.log2_outputs);
        SegmentEnds ends(queues);
        Shelves shelves(queues, ends);
        OrderedFold<Map>(p, queues, ends, shelves, work / n_tiles).fold();
        __syncthreads();
    }
}

} // namespace gr
