// The interpreter's queues of items, in shared memory. core/ordered.h describes the method.
#pragma once

#include "gpu/abi/ordered.h"
#include "map/map.cuh"

namespace gr
{

// Each field of the items has three planes of shared memory: left, right and joined. A queue has a
// front half and a back half, each `depth` places long. Its items are dealt alternately to the left
// and right planes, so that the op finds its pairs side by side in two slots, and puts what it
// makes of them in the joined plane. An item's seat is its number across all three.
//
// `Tile` is the map's AnyTile.
template <class Tile> class Queues
{
  public:
    static constexpr int N = Tile::N;
    using Held = Bits<Tile::BYTES / N>;
    enum Half { FRONT, BACK };

    GR_DEVICE Queues(const Params &params, const gr_ordered_launch &ordered, int64_t first_output)
        : params(params), ordered(ordered), first_output(first_output), size(N * blockDim.x)
    {
    }

    // The number in a plane of element i of this thread's tile.
    static GR_DEVICE int item_of(int i) { return i * blockDim.x + threadIdx.x; }
    GR_DEVICE int depth() const { return 1 << ordered.log2_depth; }
    GR_DEVICE int width() const { return 1 << ordered.log2_outputs; }
    GR_DEVICE int place_of(int item) const { return item >> ordered.place_shift & (depth() - 1); }
    GR_DEVICE int output_of(int item) const { return item >> ordered.output_shift & (width() - 1); }

    GR_DEVICE int n_outputs() const
    {
        return clamp_count(params.launch.n_kept - first_output, width());
    }

    GR_DEVICE int seat(int place, int output) const
    {
        return (place & 1) * size + (place >> 1 << ordered.place_shift) +
               (output << ordered.output_shift);
    }

    // Fills in the address of each element of the tile, from that of the first. Each bit of an
    // item's number is a bit of its output or of its place, so their offsets add: element i's is
    // that of i without its lowest bit, plus that of the bit.
    template <class Address, class Offset>
    static GR_DEVICE void spread(Address (&at)[N], Offset offset_of)
    {
#pragma unroll
        for (int i = 1; i < N; i++) at[i] = at[i & (i - 1)] + offset_of((i & -i) * blockDim.x);
    }

    // A bit for each element of the tile whose place is before `place`.
    GR_DEVICE uint32_t before(int place) const
    {
        uint32_t bits = 0;
#pragma unroll
        for (int i = 0; i < N; i++) bits |= (place_of(item_of(i)) < place) << i;
        return bits;
    }

    GR_DEVICE Held *field(int k) const
    {
        return shared_at<Held>(0) + (ordered.first_slot + GR_QUEUE_PLANES * k) * size;
    }

    template <class F> GR_DEVICE void each_field(F f) const
    {
#pragma unroll 1
        for (int k = 0; k < params.launch.n_folds; k++) f(k);
    }

    template <class F> GR_DEVICE void each_output(F f) const
    {
#pragma unroll 1
        for (int output = threadIdx.x; output < n_outputs(); output += blockDim.x) f(output);
    }

    // Deals one field of a thread's new items to a half of the queues.
    GR_DEVICE void deal(int k, Half half, const Tile &items) const
    {
        each_seat(half, field(k), [&](int i, Held &to) { to = items.template get<Held>(i); });
    }

    // Records which of those items are filled. `mask` has a bit for each.
    GR_DEVICE void flag(Half half, uint32_t mask)
    {
        gapless &= ~(1 << half);
        each_seat(half, &flag_at(0), [&](int i, uint8_t &to) { to = mask >> i & 1; });
    }

    // The items of a gapless half are all filled, so it keeps no flags.
    GR_DEVICE void mark_gapless(Half half) { gapless |= 1 << half; }
    GR_DEVICE bool has_gaps() const { return gapless != (1 << FRONT | 1 << BACK); }

    GR_DEVICE void keep_flags()
    {
#pragma unroll 1
        while (gapless) flag(gapless & 1 << FRONT ? FRONT : BACK, first_bits(N));
        __syncthreads();
    }

    GR_DEVICE uint8_t &flag_at(int seat) const
    {
        return shared_at<uint8_t>(ordered.flags_at_bytes)[seat];
    }

    GR_DEVICE bool is_filled(int place, int output) const
    {
        return gapless >> (place >= depth()) & 1 || flag_at(seat(place, output));
    }

    // After the op, the joined items become the front. Where only one of a pair is filled, that one
    // is passed on instead. If there are gaps, both halves must have flags.
    GR_DEVICE void halve()
    {
        uint32_t lefts = first_bits(N);
        uint32_t rights = first_bits(N);
        if (has_gaps()) {
#pragma unroll
            for (int i = 0; i < N; i++) {
                lefts ^= !flag_at(item_of(i)) << i;
                rights ^= !flag_at(size + item_of(i)) << i;
            }
        }
        if (n_places % 2) rights &= before(n_places / 2);
        n_places -= n_places / 2;

        int from[N];
#pragma unroll
        for (int i = 0; i < N; i++) from[i] = 2 * size + item_of(i);
        if ((lefts & rights) != first_bits(N)) {
#pragma unroll
            for (int i = 0; i < N; i++) from[i] -= (rights >> i & 1 ? ~lefts >> i & 1 : 2) * size;
        }
        const bool is_gapless = __syncthreads_and((lefts | rights) == first_bits(N));
        each_field([&](int k) GR_INLINED {
            Tile joined;
#pragma unroll
            for (int i = 0; i < N; i++) joined.set(i, field(k)[from[i]]);
            __syncthreads();
            deal(k, FRONT, joined);
        });
        gapless = 1 << FRONT | 1 << BACK;
        if (!is_gapless) flag(FRONT, lefts | rights);
        __syncthreads();
    }

    // Writes an item as element `at` of `to`. To `trade` is to take the one that was there, too.
    GR_DEVICE void write(int place, int output, const gr_items &to, int64_t at, bool trade) const
    {
        const int ours = seat(place, output);
        each_field([&](int k) GR_INLINED {
            with_dtype<Tile::dtypes>(params.launch.folds[k].dtype, [&](auto d) {
                using E = Element<decltype(d)::value>;
                auto &value = *reinterpret_cast<typename E::Value *>(field(k) + ours);
                auto &stored = reinterpret_cast<typename E::Stored *>(to.fields[k])[at];
                const auto narrowed = E::narrow(value);
                if (trade) value = E::widen(stored);
                stored = narrowed;
            });
        });
        if (!to.filled) return;
        uint8_t &stored = reinterpret_cast<uint8_t *>(to.filled)[at];
        const bool was_filled = is_filled(place, output);
        if (trade) flag_at(ours) = stored;
        stored = was_filled;
    }

    GR_DEVICE int64_t result_of(int output) const
    {
        return params.origin(params.launch.first_output, first_output + output);
    }

    const Params &params;
    const gr_ordered_launch &ordered;
    const int64_t first_output;
    const int size; // Of a plane.
    // The length of each queue. The op runs over the places beyond it too, to no effect.
    int n_places = 0;

  private:
    // Calls f(i, its seat in `planes`) for each element of this thread's tile, dealt to a half.
    template <class T, class F> GR_DEVICE void each_seat(Half half, T *planes, F f) const
    {
        const auto seat_of = [&](int item) { return seat(place_of(item), output_of(item)); };
        T *at[N] = {planes + seat(half * depth(), 0) + seat_of(threadIdx.x)};
        spread(at, seat_of);
#pragma unroll
        for (int i = 0; i < N; i++) f(i, *at[i]);
    }

    int gapless = 1 << FRONT | 1 << BACK; // A bit for each half.
};

} // namespace gr
