// Custom ops: a block folds one piece of some outputs, by turns mapping elements into the back of
// their queues and halving them.
#pragma once

#include "patterns/ordered/queues.cuh"

namespace gr
{

// Out of line, because it is long and only tiles that cross the end of an axis need it.
static __device__ __noinline__ int64_t address_of(const gr_ordered_parameter &p, int k,
                                                  int64_t output, int64_t position)
{
    const Params params(p.common);
    return params.origin(k, output) + params.offset(p.ordered.reduced, k, position);
}

// The queues, and the source of the elements that the map loads. The op is a second ProgramMap,
// which has no loads and no sink: it reads and writes the planes as slots.
template <class Map, class Op, class Fields>
class OrderedFold : public Queues<typename Map::Tile, Fields>
{
    using Base = Queues<typename Map::Tile, Fields>;
    using Base::FRONT, Base::BACK, Base::params, Base::ordered, Base::first_output;

  public:
    using Base::N;

    GR_DEVICE OrderedFold(const gr_ordered_parameter &p, const Params &params, int64_t first_output,
                          gr_stretch stretch)
        : Base(params, p.ordered, first_output), p(p), rest(stretch)
    {
#pragma unroll
        for (int i = 0; i < N; i++)
            outputs |= (this->output_of(this->item_of(i)) < this->n_outputs()) << i;
    }

    // Leaves each output's item first in its queue.
    GR_DEVICE void fold()
    {
#pragma unroll 1
        while (rest.begin < rest.end || this->n_places > 1) {
            const bool maps = rest.begin < rest.end && this->n_places <= this->depth();
            half = this->n_places ? BACK : FRONT;
            if (maps) {
                seek();
            } else {
                if (this->n_places <= this->depth()) this->mark_gapless(BACK);
                this->start_halving();
            }
            const uint32_t passed = map_or_join(maps);
            if (maps)
                admit(passed);
            else
                this->finish_halving();
            __syncthreads();
        }
    }

    GR_DEVICE uint32_t mask() const { return present; }

    template <class T> GR_DEVICE void load(int k, Registers<N * sizeof(T)> &tile) const
    {
        each_address(k, [&](int i, int64_t at) { tile.set(i, read_global<T>(at)); });
    }

    GR_DEVICE void count(int k, Registers<N * 8> &tile) const
    {
        each_address(k, [&](int i, int64_t at) { tile.set(i, at); });
    }

  private:
    // Runs the map, and returns the mask of the elements that it passes; or else runs the op.
    GR_DEVICE uint32_t map_or_join(bool maps)
    {
        uint32_t passed = 0;
        const auto sink = [&](auto targets, const auto &tile, uint32_t mask) {
            targets.each([&](int k) { this->deal(k, half, tile); });
            passed = mask;
        };
        // An interpreter is long, so one copy of it runs both.
        if constexpr (std::is_same_v<Map, Op>)
            Map::run(params, maps ? params.launch.code : ordered.op, *this, sink);
        else if (maps)
            Map::run(params, params.launch.code, *this, sink);
        else
            Op::run(params, ordered.op, *this, sink);
        return passed;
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
        const int n_places = clamp_count(rest.end - rest.begin, this->depth());
        present = outputs;
        if (n_places < this->depth()) {
#pragma unroll
            for (int i = 0; i < N; i++)
                present &= ~((this->place_of(this->item_of(i)) >= n_places) << i);
        }
        straight = is_straight(params.launch.kept, first_output, this->n_outputs()) &&
                   is_straight(ordered.reduced, rest.begin, n_places);
    }

    // Calls f(i, address) for each element of array `k` that is present.
    template <class F> GR_DEVICE void each_address(int k, F f) const
    {
        int64_t at[N];
        if (straight) {
            const int64_t across = params.words[params.launch.kept.at + GR_DIVISOR_WORDS + k];
            const int64_t along = params.words[ordered.reduced.at + GR_DIVISOR_WORDS + k];
            const auto offset_of = [&](int item) {
                return this->output_of(item) * across + this->place_of(item) * along;
            };
            at[0] = params.origin(k, first_output) + params.offset(ordered.reduced, k, rest.begin) +
                    offset_of(threadIdx.x);
            // Each bit of an item's number is a bit of its output or of its place, so offsets add.
// Element i's is that of i without its lowest bit, plus that of the bit.
#pragma unroll
            for (int i = 1; i < N; i++) at[i] = at[i & (i - 1)] + offset_of((i & -i) * blockDim.x);
        } else {
#pragma unroll
            for (int i = 0; i < N; i++)
                at[i] = address_of(p, k, first_output + this->output_of(this->item_of(i)),
                                   rest.begin + this->place_of(this->item_of(i)));
        }
#pragma unroll
        for (int i = 0; i < N; i++)
            if (present >> i & 1) f(i, at[i]);
    }

    // Adds the elements just mapped to the queues. The unused places are marked as filled: nothing
    // reads them, and a half with no gaps can skip the checks of each item.
    GR_DEVICE void admit(uint32_t passed)
    {
        const int64_t end = gr_min(rest.begin + this->depth(), rest.end);
        const bool closes =
            this->has_segments() && gr_stretch_may_close(&ordered.segments, &rest, end);
        if (__syncthreads_and(passed == present && !closes))
            this->mark_gapless(half);
        else
            this->flag(half, passed | ~present);
        if (closes) {
            __syncthreads();
            close_segments(end);
        }
        this->n_places += static_cast<int>(end - rest.begin);
        rest.begin = end;
    }

    GR_DEVICE void close_segments(int64_t end)
    {
        const gr_segments &segments = ordered.segments;
        if (segments.closes) {
#pragma unroll 1
            for (int64_t i = rest.begin + threadIdx.x; i < end; i += blockDim.x)
                this->closes(half, static_cast<int>(i - rest.begin)) = segments.closes[i];
            return;
        }
#pragma unroll 1
        for (unsigned ended = blockDim.x; ended == blockDim.x;) {
            const int64_t segment = rest.segment + threadIdx.x;
            const int64_t stop =
                segment < segments.count ? segments.offsets[segment + 1] : INT64_MAX;
            const bool closes = stop <= end && stop > gr_max(segments.offsets[segment], rest.begin);
            if (closes) this->closes(half, static_cast<int>(stop - 1 - rest.begin)) = segment;
            ended = __syncthreads_count(stop <= end);
            rest.segment += ended;
            // Leap over a run of empty segments, which may be millions long.
            if (!__syncthreads_or(closes) && ended == blockDim.x)
                rest.segment = gr_max(rest.segment, gr_segment_after(&segments, stop));
        }
        this->move_closing(half);
    }

    const gr_ordered_parameter &p;
    gr_stretch rest;      // What is still to be mapped.
    uint32_t outputs = 0; // A bit for each element of the tile whose output exists.
    uint32_t present = 0; // And for each that exists itself.
    bool straight = false;
    typename Base::Half half = FRONT; // Where the map's values go.
};

template <class Map, class Op, class Fields>
GR_DEVICE void reduce_in_order(const gr_ordered_parameter &p)
{
    const Params params(p.common);
    const gr_ordered_launch &ordered = p.ordered;
    const gr_pieces &pieces = ordered.pieces;
#pragma unroll 1
    for (int64_t work = blockIdx.x; work < ordered.n_tiles * pieces.count; work += gridDim.x) {
        const int64_t tile = work % ordered.n_tiles;
        const int64_t piece = work / ordered.n_tiles;
        const gr_stretch stretch =
            gr_piece_stretch(&ordered.segments, &pieces, piece, params.launch.length);
        if (pieces.count > 1 && tile == 0 && threadIdx.x == 0)
            pieces.closes[piece] = stretch.closes;
        OrderedFold<Map, Op, Fields> queues(p, params, tile << ordered.log2_outputs, stretch);
        queues.fold();
        if (pieces.count > 1)
            queues.write(pieces.items,
                         [&](int64_t output) { return output * pieces.count + piece; });
        else if (!queues.has_segments())
            queues.write(ordered.results, [&](int64_t output) { return queues.result_of(output); });
        __syncthreads();
    }
}

} // namespace gr
