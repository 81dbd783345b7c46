// Which items of the interpreter's queues close a segment. All the outputs share one list.
#pragma once

#include "patterns/ordered/queues.cuh"

namespace gr
{

// An entry has a place in its low bits and a segment above them, and is negative if it is vacant.
// The list is in order of place. Places 0 and 1 always have its first two entries, because their
// items come and go from the shelves, whose entries lie before the list.
template <class Tile> class SegmentEnds
{
  public:
    GR_DEVICE explicit SegmentEnds(Queues<Tile> &queues) : queues(queues), ordered(queues.ordered)
    {
        if (!exist()) return;
#pragma unroll 1
        for (int i = threadIdx.x; i < ordered.n_shelves + 2; i += blockDim.x)
            list()[1 - i] = VACANT;
        __syncthreads();
    }

    GR_DEVICE bool exist() const { return ordered.segments.offsets != nullptr; }
    GR_DEVICE bool any() const { return exist() && (count > 2 || (list()[0] & list()[1]) >= 0); }

    // For place 0 or 1, or a shelf.
    GR_DEVICE int64_t segment_at(int spot) const { return entry_at(spot) >> PLACE_BITS; }

    GR_DEVICE void set_segment_at(int spot, int64_t segment) const
    {
        entry_at(spot) = segment * PLACES + spot;
    }

    // Lists what the elements from `begin` to `end` close. They are new to the queues, from
    // `first_place` on. `segment` is the first that ends after `begin`, and is kept so.
    GR_DEVICE void find(int64_t begin, int64_t end, int first_place, int64_t &segment)
    {
        const gr_segments &segments = ordered.segments;
        if (segments.closes) {
#pragma unroll 1
            for (int64_t first = begin; first < end; first += blockDim.x) {
                const int64_t i = first + threadIdx.x;
                append(first_place + static_cast<int>(i - begin),
                       i < end ? segments.closes[i] : GR_CLOSES_NONE);
            }
            return;
        }
        bool found = false;
#pragma unroll 1
        for (unsigned ended = blockDim.x; ended == blockDim.x;) {
            const int64_t own = gr_min(segment + threadIdx.x, segments.count);
            const int64_t stop = own < segments.count ? segments.offsets[own + 1] : INT64_MAX;
            const bool closes = stop <= end && stop > gr_max(segments.offsets[own], begin);
            const bool adds = append(first_place + static_cast<int>(stop - 1 - begin),
                                     closes ? own : GR_CLOSES_NONE);
            found |= adds;
            ended = __syncthreads_count(stop <= end);
            segment += ended;
            // Leap over a run of empty segments, which may be millions long.
            if (!adds && ended == blockDim.x)
                segment = gr_max(segment, gr_segment_after(&segments, stop));
        }
        // The last element of a segment goes to its result, and leaves an unfilled item.
        if (found) trade(false, [&](int place) { return place < first_place ? -1 : place; });
    }

    // Before the op, a right item that closes a segment changes places with the result that waits
    // there. They change back once the queues are halved.
    GR_DEVICE void trade_rights(bool are_halved)
    {
        trade(true, [&](int place) { return place % 2 ? place >> are_halved : -1; });
    }

    // A joined item closes what the left one did, or else what the right one did.
    GR_DEVICE void halve()
    {
        const int old_count = count;
        count = 2;
        int64_t last = VACANT;
#pragma unroll 1
        for (int first = 0; first < old_count; first += blockDim.x) {
            const int i = first + threadIdx.x;
            const int64_t entry = i < old_count ? list()[i] : VACANT;
            const int64_t before = threadIdx.x && i < old_count ? list()[i - 1] : last;
            last = list()[min(first + static_cast<int>(blockDim.x), old_count) - 1];
            __syncthreads();
            if (i < 2) list()[i] = VACANT;
            __syncthreads();
            const bool is_second = before >= 0 && place_of(before) / 2 == place_of(entry) / 2;
            append(place_of(entry) / 2, is_second ? GR_CLOSES_NONE : entry >> PLACE_BITS);
        }
    }

  private:
    static constexpr int PLACE_BITS = 10, PLACES = 1 << PLACE_BITS;
    static constexpr int64_t VACANT = GR_CLOSES_NONE * PLACES;
    static_assert(2 * Tile::N * GR_ORDERED_THREADS <= PLACES);

    static GR_DEVICE int place_of(int64_t entry) { return static_cast<int>(entry & (PLACES - 1)); }

    GR_DEVICE int64_t *list() const
    {
        return shared_at<int64_t>(ordered.ends_at_bytes) + ordered.n_shelves;
    }

    GR_DEVICE int64_t &entry_at(int spot) const { return list()[spot < 2 ? spot : 1 - spot]; }

    // Each thread may add an entry. Returns whether any did.
    GR_DEVICE bool append(int place, int64_t segment)
    {
        const bool adds = segment != GR_CLOSES_NONE;
        const uint32_t others = __ballot_sync(first_bits(blockDim.x), adds && place >= 2);
        const int i = place < 2 ? place : count + __popc(others & first_bits(threadIdx.x));
        // Offsets that another stream changes meanwhile could overfill the list.
        if (adds && i < 2 * queues.depth()) list()[i] = segment * PLACES + place;
        count = min(count + __popc(others), 2 * queues.depth());
        return __syncthreads_or(adds);
    }

    // Trades items with the results of the listed segments. `choose(place)` says which, or is -1.
    template <class Choose> GR_DEVICE void trade(bool are_written, Choose choose)
    {
        queues.keep_flags();
#pragma unroll 1
        for (int i = threadIdx.x; i < count << ordered.log2_outputs; i += blockDim.x) {
            const int64_t entry = list()[i >> ordered.log2_outputs];
            const int output = i & (queues.width() - 1);
            const int place = choose(place_of(entry));
            if (entry < 0 || place < 0 || output >= queues.n_outputs()) continue;
            const int64_t at =
                queues.result_of(output) + (entry >> PLACE_BITS) * ordered.segments.result_step;
            queues.write(place, output, ordered.results, at, are_written);
            if (!are_written) queues.flag_at(queues.seat(place, output)) = false;
        }
        __syncthreads();
    }

    Queues<Tile> &queues;
    const gr_ordered_launch &ordered;
    int count = 2;
};

} // namespace gr
