// The queues of a custom op, in shared memory. core/ordered.h describes the method.
#pragma once

#include "base/params.cuh"
#include "gpu/abi/ordered.h"
#include "map/interpreter.cuh"

namespace gr
{

// A queue has a front and a back, each as deep as a sheet. Its items are dealt alternately to the
// left and right sheets, so that the op finds its pairs side by side in two slots, and puts what it
// makes of them in the joined sheet. Items are numbered across all three.
template <int WIDTH> class Queues
{
  public:
    static constexpr int N = AnyTile<WIDTH>::N;
    using Held = Bits<WIDTH>;
    enum Half { FRONT, BACK };

    GR_DEVICE Queues(const Params &params, const gr_ordered_launch &ordered, int64_t first_output)
        : params(params), ordered(ordered), first_output(first_output), size(N * blockDim.x)
    {
#pragma unroll
        for (int i = 0; i < N; i++) seats[i] = seat_of(item_of(i));
    }

    static GR_DEVICE int item_of(int lane) { return lane * blockDim.x + threadIdx.x; }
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
    GR_DEVICE void deal(int k, Half half, const AnyTile<WIDTH> &items) const
    {
        Held *to = field(k) + start_of(half);
#pragma unroll
        for (int i = 0; i < N; i++) to[seats[i]] = items.template get<Held>(i);
    }

    // Records which of those items are filled. `mask` has a bit for each lane.
    GR_DEVICE void flag(Half half, uint32_t mask)
    {
        plain &= ~(1 << half);
#pragma unroll
        for (int i = 0; i < N; i++) filled(start_of(half) + seats[i]) = mask >> i & 1;
        if (!has_segments()) return;
#pragma unroll 1
        for (int place = threadIdx.x; place < depth(); place += blockDim.x)
            closes(half, place) = GR_CLOSES_NONE;
    }

    // The items of a plain half are all filled and close nothing, so it keeps no flags.
    GR_DEVICE void mark_gapless(Half half) { plain |= 1 << half; }

    GR_DEVICE int64_t &closes(Half half, int place) const
    {
        return closed_by(start_of(half) + seat_of(place << ordered.place_shift));
    }

    // Moves each new item that is the last of its segment to that segment's result.
    GR_DEVICE void move_closing(Half half)
    {
        list_closers([&](int lane) { return start_of(half) + seat_of(item_of(lane)); },
                     [](int) { return true; });
        trade_listed(0);
    }

    // Before the op, a `b` that closes a segment changes places with the result that waits there.
    GR_DEVICE void start_halving()
    {
        if (plain == BOTH) return;
        if (plain) flag(plain >> BACK ? BACK : FRONT, first_bits(N));
        if (!has_segments()) return;
        __syncthreads();
        list_closers([&](int lane) { return size + item_of(lane); },
                     [&](int right) { return filled(right - size); });
        trade_listed(0);
        __syncthreads();
    }

    // After it, the joined items become the front.
    GR_DEVICE void finish_halving()
    {
        __syncthreads();
        bool is_plain = true;
        if (plain != BOTH) {
            each_item([&](int left) { is_plain &= mend(left); });
            if (n_listed) {
                __syncthreads();
                trade_listed(size); // The joined item waits there now, and `b` is passed on.
                is_plain = false;
            }
        } else if (n_places % 2) {
            const int last = n_places / 2 << ordered.place_shift;
            each_output([&](int output) { pass_on(last + (output << ordered.output_shift)); });
        }
        is_plain = __syncthreads_and(is_plain);
        n_places -= n_places / 2;
#pragma unroll 1
        for (int k = 0; k < params.launch.n_folds; k++) {
            AnyTile<WIDTH> joined;
#pragma unroll
            for (int i = 0; i < N; i++) joined.set(i, field(k)[2 * size + item_of(i)]);
            deal(k, FRONT, joined);
        }
        plain = is_plain << FRONT;
        if (!is_plain) deal_joined_flags();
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
            const bool is_filled = n_places && (plain >> FRONT & 1 || filled(item));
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

    // Where an item of the front is dealt, given its number in a sheet.
    GR_DEVICE int seat_of(int item) const
    {
        const int place = place_of(item);
        return (place & 1) * size + item - ((place - place / 2) << ordered.place_shift);
    }

    GR_DEVICE int start_of(Half half) const
    {
        return half == FRONT ? 0 : depth() == 1 ? size : depth() / 2 << ordered.place_shift;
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
#pragma unroll 1
        for (int k = 0; k < params.launch.n_folds; k++)
            with_dtype<width_dtypes<WIDTH>>(params.launch.folds[k].dtype, [&](auto d) {
                f(Element<d.value>{}, *reinterpret_cast<Value<d.value> *>(field(k) + item),
                  reinterpret_cast<Stored<d.value> *>(to.fields[k])[at]);
            });
    }

    // Lists the items, one for each lane, that close a segment and are wanted. A trade is slow, and
    // in a list the few of a sheet run side by side.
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
#pragma unroll 1
        for (int k = 0; k < params.launch.n_folds; k++)
            field(k)[2 * size + (item & (size - 1))] = field(k)[item];
    }

    // Sees to a pair that is not plain, and returns whether its joined item is.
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

    const int size; // Of a sheet.
    int seats[N];   // seat_of each lane's item.
    int n_listed = 0;
    int plain = 0; // A bit for each half.
};

} // namespace gr
