// The top of the tree, in the interpreter. Each halving moves the item at place 2i or 2i + 1 to
// place i, so a batch of elements that enters the back of a queue reaches place 1 as one node. That
// leaves one pair of each run of the op, places 0 and 1, to join whole batches: on average just
// enough. Nodes wait for their turn on shelves.
#pragma once

#include "patterns/ordered/ends.cuh"

namespace gr
{

// A spot is place 0, place 1, or a shelf: those count from 2. A node of 2^level batches is known by
// its key: twice its level, plus one if an earlier node of that level is waiting too. There is
// never a third, since the lowest level that has two is always joined first.
template <class Tile> class Shelves
{
    using Held = typename Queues<Tile>::Held;

  public:
    static constexpr int NONE = -1;

    GR_DEVICE Shelves(Queues<Tile> &queues, SegmentEnds<Tile> &ends)
        : queues(queues), ends(ends), ordered(queues.ordered)
    {
    }

    // Takes note of a node that has reached place 0 or 1.
    template <int PLACE> GR_DEVICE void add(int level)
    {
        const int key = 2 * level + (waiting >> 2 * level & 1);
        waiting |= 1U << key;
        set_spot(key, PLACE);
        if constexpr (PLACE == 0)
            first = key;
        else
            second = key;
    }

    // Brings the next two nodes to places 0 and 1, and returns the level that they will make. With
    // none to join, it returns NONE and shelves both places; or if no more batches will come, it
    // leaves the last node, if there is one, at last_place().
    GR_DEVICE int bring_pair(bool is_draining)
    {
        int left = NONE;
        int right = NONE;
        if (waiting & SECONDS) {
            right = __ffs(waiting & SECONDS) - 1;
            left = right - 1;
        } else if (is_draining) {
            right = __ffs(waiting) - 1;
            left = __ffs(waiting & (waiting - 1)) - 1;
        }
#pragma unroll 1
        for (int place = 0; place < 2; place++) {
            const int wanted = place ? right : left;
            const int here = place ? second : first;
            if (wanted == here || (wanted == NONE && is_draining)) continue;
            // The last node, with no partner, may as well stay at place 0.
            if (wanted != NONE && spot_of(wanted) == 0) continue;
            const int shelf = wanted == NONE ? __ffs(~taken) - 1 : spot_of(wanted);
            swap(place, shelf, wanted != NONE);
            taken = (taken & ~(1U << shelf)) | (here != NONE) << shelf;
            if (here != NONE) set_spot(here, shelf);
        }
        last = right == NONE ? NONE : right == first ? 0 : 1;
        first = second = NONE;
        if (left == NONE) return NONE;
        waiting &= ~(1U << left | 1U << right);
        return left / 2 + 1;
    }

    GR_DEVICE int last_place() const { return last; }

  private:
    static constexpr uint32_t SECONDS = 0xAAAAAAAA;

    // Four bits for each key.
    GR_DEVICE int spot_of(int key) const
    {
        return static_cast<int>((key % 2 ? second_spots : first_spots) >> key / 2 * 4 & 15);
    }

    GR_DEVICE void set_spot(int key, int spot)
    {
        const uint64_t change = static_cast<uint64_t>(spot_of(key) ^ spot) << key / 2 * 4;
        second_spots ^= key % 2 ? change : 0;
        first_spots ^= key % 2 ? 0 : change;
    }

    GR_DEVICE void swap(int place, int shelf, bool is_taken)
    {
        const int first_item = (shelf - 2) << ordered.log2_outputs;
        const int n_items = ordered.n_shelves << ordered.log2_outputs;
        Held *items = shared_at<Held>(ordered.shelves_at_bytes) + first_item;
        // The threads share out the fields too, since there may be only one output.
        const int count = queues.params.launch.n_folds << ordered.log2_outputs;
#pragma unroll 1
        for (int i = threadIdx.x; i < count; i += blockDim.x) {
            const int k = i >> ordered.log2_outputs, output = i & (queues.width() - 1);
            Held &queued = queues.field(k)[queues.seat(place, output)];
            const Held shelved = items[k * n_items + output];
            items[k * n_items + output] = queued;
            queued = shelved;
        }
        if (ordered.has_flags)
            swap_flags(place, &queues.flag_at(2 * queues.size + first_item), is_taken);
        if (ends.exist() && threadIdx.x == 0) {
            const int64_t shelved = ends.segment_at(shelf);
            ends.set_segment_at(shelf, ends.segment_at(place));
            ends.set_segment_at(place, shelved);
        }
        __syncthreads();
    }

    GR_DEVICE void swap_flags(int place, uint8_t *flags, bool is_taken)
    {
        bool brings_gap = false;
        queues.each_output([&](int output) { brings_gap |= is_taken && !flags[output]; });
        if (__syncthreads_or(brings_gap)) queues.keep_flags();
        queues.each_output([&](int output) {
            const bool shelved = !is_taken || flags[output];
            flags[output] = queues.is_filled(place, output);
            queues.flag_at(queues.seat(place, output)) = shelved;
        });
    }

    Queues<Tile> &queues;
    SegmentEnds<Tile> &ends;
    const gr_ordered_launch &ordered;
    uint32_t waiting = 0; // A bit for each key.
    uint32_t taken = 3;   // A bit for each spot that is not a vacant shelf.
    uint64_t first_spots = 0, second_spots = 0;
    int first = NONE, second = NONE; // The keys at places 0 and 1.
    int last = NONE;
};

} // namespace gr
