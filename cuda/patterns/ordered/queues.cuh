// The queues of a custom op, in shared memory. core/ordered.h describes the method.
#pragma once

#include "fold/folds.cuh"
#include "gpu/abi/ordered.h"

namespace gr
{

// Each field of the items has three planes of shared memory: left, right and joined. A queue has a
// front half and a back half, each with as many items as a plane. Its items are dealt alternately
// to the left and right planes, so that the op finds its pairs side by side in two slots, and puts
// what it makes of them in the joined plane. Items are numbered across all three.
//
// `Tile` is the map's AnyTile, and the folds are the fields.
template <class Tile, class Fields> class Queues
{
  public:
    static constexpr int N = Tile::N;
    using Held = Bits<Tile::BYTES / N>;
    enum Half { FRONT, BACK };

    GR_DEVICE Queues(const Params &params, const gr_ordered_launch &ordered, int64_t first_output)
        : params(params), ordered(ordered), first_output(first_output), size(N * blockDim.x)
    {
#pragma unroll
        for (int i = 0; i < N; i++) seats[i] = seat_of(item_of(i));
    }

    // The number in a plane of element i of this thread's tile.
    static GR_DEVICE int item_of(int i) { return i * blockDim.x + threadIdx.x; }
    GR_DEVICE int depth() const { return 1 << ordered.log2_depth; }
    GR_DEVICE int width() const { return 1 << ordered.log2_outputs; }
    GR_DEVICE int place_of(int item) const { return item >> ordered.place_shift & (depth() - 1); }
    GR_DEVICE int output_of(int item) const { return item >> ordered.output_shift & (width() - 1); }
    GR_DEVICE bool has_segments() const { return ordered.segments.offsets != nullptr; }

    GR_DEVICE int n_outputs() const
    {
        return clamp_count(params.launch.n_kept - first_output, width());
    }

    // Deals one field of a thread's new items to a half of the queues.
    GR_DEVICE void deal(int k, Half half, const Tile &items) const
    {
        Held *to = field(k) + start_of(half);
#pragma unroll
        for (int i = 0; i < N; i++) to[seats[i]] = items.template get<Held>(i);
    }

    // Records which of those items are filled. `mask` has a bit for each.
    GR_DEVICE void flag(Half half, uint32_t mask)
    {
        gapless &= ~(1 << half);
#pragma unroll
        for (int i = 0; i < N; i++) filled(start_of(half) + seats[i]) = mask >> i & 1;
        if (!has_segments()) return;
#pragma unroll 1
        for (int place = threadIdx.x; place < depth(); place += blockDim.x)
            closes(half, place) = GR_CLOSES_NONE;
    }

    // The items of a gapless half are all filled and close no segment, so it keeps no flags.
    GR_DEVICE void mark_gapless(Half half) { gapless |= 1 << half; }

    GR_DEVICE int64_t &closes(Half half, int place) const
    {
        return closed_by(start_of(half) + seat_of(place << ordered.place_shift));
    }

    // Moves each new item that is the last of its segment to that segment's result.
    GR_DEVICE void move_closing(Half half)
    {
        list_closers([&](int i) { return start_of(half) + seat_of(item_of(i)); },
                     [](int) { return true; });
        trade_listed(0);
    }

    // Before the op, a `b` that closes a segment changes places with the result that waits there.
    GR_DEVICE void start_halving()
    {
        if (gapless == BOTH) return;
        // Once either half needs flags, both do.
        if (gapless) flag(gapless >> BACK ? BACK : FRONT, first_bits(N));
        if (!has_segments()) return;
        __syncthreads();
        list_closers([&](int i) { return size + item_of(i); },
                     [&](int right) { return filled(right - size); });
        trade_listed(0);
        __syncthreads();
    }

    // After it, the joined items become the front.
    GR_DEVICE void finish_halving()
    {
        __syncthreads();
        bool is_gapless = true;
        if (gapless != BOTH) {
            each_item([&](int left) { is_gapless &= mend(left); });
            if (n_listed) {
                __syncthreads();
                trade_listed(size); // The joined item waits there now, and `b` is passed on.
                is_gapless = false;
            }
        } else if (n_places % 2) {
            const int last = n_places / 2 << ordered.place_shift;
            each_output([&](int output) { pass_on(last + (output << ordered.output_shift)); });
        }
        is_gapless = __syncthreads_and(is_gapless);
        n_places -= n_places / 2;
        Fields::each_index(params.launch, [&](int k) GR_INLINED {
            Tile joined;
#pragma unroll
            for (int i = 0; i < N; i++) joined.set(i, field(k)[2 * size + item_of(i)]);
            deal(k, FRONT, joined);
        });
        gapless = is_gapless << FRONT;
        if (!is_gapless) deal_joined_flags();
    }

    // Writes the first item of each queue, as element `index(output)` of `to`.
    template <class Index> GR_DEVICE void write(const gr_items &to, Index index) const
    {
        each_output([&](int output) {
            const int item = output << ordered.output_shift;
            const int64_t at = index(first_output + output);
            each_field(item, to, at, [](auto element, auto ours, auto &theirs) {
                theirs = element.narrow(ours);
            });
            const bool is_filled = n_places && (gapless >> FRONT & 1 || filled(item));
            if (to.filled) write_global<uint8_t>(to.filled + at, is_filled);
        });
    }

    GR_DEVICE int64_t result_of(int64_t output) const
    {
        return params.origin(params.launch.first_output, output);
    }

    const Params &params;
    const gr_ordered_launch &ordered;
    const int64_t first_output;
    // The length of each queue. The op runs over the places beyond it too, to no effect.
    int n_places = 0;

  private:
    static constexpr int BOTH = 1 << FRONT | 1 << BACK;

    // Where an item of the front is dealt, given its number in a plane.
    GR_DEVICE int seat_of(int item) const
    {
        const int place = place_of(item);
        return (place & 1) * size + item - ((place - place / 2) << ordered.place_shift);
    }

    GR_DEVICE int start_of(Half half) const
    {
        if (half == FRONT) return 0;
        // With one place to a half, the back is the right item of the only pair.
        return depth() == 1 ? size : depth() / 2 << ordered.place_shift;
    }

    GR_DEVICE Held *field(int k) const
    {
        return shared_at<Held>(0) + (ordered.first_slot + GR_QUEUE_PLANES * k) * size;
    }

    GR_DEVICE uint8_t &filled(int item) const
    {
        return shared_at<uint8_t>(ordered.filled_at_bytes)[item];
    }

    GR_DEVICE int64_t &closed_by(int item) const
    {
        // There is one for each place of each plane, which all the outputs share.
        const int before = (item & -size) >> ordered.log2_outputs;
        return shared_at<int64_t>(ordered.closes_at_bytes)[before + place_of(item)];
    }

    template <class F> GR_DEVICE void each_item(F f) const
    {
#pragma unroll 1
        for (int item = threadIdx.x; item < size; item += blockDim.x) f(item);
    }

    template <class F> GR_DEVICE void each_output(F f) const
    {
#pragma unroll 1
        for (int output = threadIdx.x; output < n_outputs(); output += blockDim.x) f(output);
    }

    // Calls f(its Element, the item's value, element `at` of its array) for each field.
    template <class F>
    GR_DEVICE void each_field(int item, const gr_items &to, int64_t at, F f) const
    {
        Fields::each_index(params.launch, [&](int k) GR_INLINED {
            with_dtype<Tile::dtypes>(Fields::describe(params.launch, k).dtype, [&](auto d) {
                f(Element<d.value>{}, *reinterpret_cast<Value<d.value> *>(field(k) + item),
                  reinterpret_cast<Stored<d.value> *>(to.fields[k])[at]);
            });
        });
    }

    // Lists the items, one for each element of a tile, that close a segment and are wanted. A trade
    // is slow, and from a list the few of a plane run side by side.
    template <class ItemOf, class Wanted> GR_DEVICE void list_closers(ItemOf item_at, Wanted wanted)
    {
        n_listed = 0;
#pragma unroll 4
        for (int i = 0; i < N; i++) {
            const int item = item_at(i);
            const bool is_listed =
                closed_by(item) != GR_CLOSES_NONE && output_of(item) < n_outputs() && wanted(item);
            const uint32_t all = __ballot_sync(first_bits(blockDim.x), is_listed);
            if (is_listed) listed(n_listed + __popc(all & first_bits(threadIdx.x))) = item;
            n_listed += __popc(all);
        }
        __syncthreads();
    }

    GR_DEVICE uint16_t &listed(int i) const
    {
        return shared_at<uint16_t>(ordered.list_at_bytes)[i];
    }

    // Trades the item `distance` after each listed one.
    GR_DEVICE void trade_listed(int distance) const
    {
#pragma unroll 1
        for (int i = threadIdx.x; i < n_listed; i += blockDim.x)
            trade(listed(i) + distance, listed(i));
    }

    // Swaps an item with the result of the segment that `closer` closes.
    GR_DEVICE void trade(int item, int closer) const
    {
        const int64_t segment = closed_by(closer);
        const int64_t at =
            result_of(first_output + output_of(item)) + segment * ordered.segments.result_step;
        const auto swap = [](auto element, auto &ours, auto &theirs) {
            const auto held = element.narrow(ours);
            ours = element.widen(theirs);
            theirs = held;
        };
        each_field(item, ordered.results, at, swap);
        swap(Element<GR_BOOL>{}, filled(item),
             reinterpret_cast<uint8_t *>(ordered.results.filled)[at]);
    }

    // Puts one of a pair in place of the op's value.
    GR_DEVICE void pass_on(int item) const
    {
        Fields::each_index(params.launch, [&](int k) {
            field(k)[2 * size + (item & (size - 1))] = field(k)[item];
        });
    }

    // Corrects the op's value for a pair that may have an unfilled item or close a segment. Returns
    // whether the joined item could be in a gapless half.
    GR_DEVICE bool mend(int left) const
    {
        const int right = size + left;
        const int joined = 2 * size + left;
        const bool has_left = filled(left);
        const bool has_right = filled(right) && 2 * place_of(left) + 1 != n_places;
        if (has_left != has_right) pass_on(has_left ? left : right);
        filled(joined) = has_left || has_right;
        if (!has_segments()) return has_left || has_right;
        const int64_t segment = closed_by(closed_by(left) != GR_CLOSES_NONE ? left : right);
        if (output_of(left) == 0) closed_by(joined) = segment;
        // The first item of a queue is never a `b`, so what it closes no longer matters.
        return filled(joined) && (segment == GR_CLOSES_NONE || place_of(left) == 0);
    }

    GR_DEVICE void deal_joined_flags() const
    {
#pragma unroll
        for (int i = 0; i < N; i++) filled(seats[i]) = filled(2 * size + item_of(i));
        if (!has_segments()) return;
#pragma unroll 1
        for (int place = threadIdx.x; place < depth(); place += blockDim.x)
            closes(FRONT, place) = closed_by(2 * size + (place << ordered.place_shift));
    }

    const int size; // Of a plane.
    int seats[N];   // seat_of each of this thread's items.
    int n_listed = 0;
    int gapless = 0; // A bit for each half.
};

} // namespace gr
