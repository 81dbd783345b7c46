// The queues of a custom op, in shared memory. core/ordered.h describes the method.
#pragma once

#include "gpu/ordered.h"
#include "interpreter.cuh"
#include "space.cuh"

namespace gr
{

// Each output's queue is its places in the front sheet and then those in the back sheet. Halving
// fills the spare sheet, which becomes the front. Items are numbered across all three, and lane i
// of a thread has item i * blockDim.x + threadIdx.x of a sheet.
template <int LANE> class Sheets
{
  public:
    static constexpr int N = Lanes<LANE>::N;

    GR_DEVICE Sheets(const Space &space, const gr_ordered_launch &ordered, int64_t first_output)
        : space(space), ordered(ordered), first_output(first_output), size(N * blockDim.x)
    {
    }

    static GR_DEVICE int item_of(int lane) { return lane * blockDim.x + threadIdx.x; }
    GR_DEVICE int depth() const { return 1 << ordered.log2_depth; }
    GR_DEVICE int width() const { return 1 << ordered.log2_outputs; }
    GR_DEVICE int place_of(int item) const { return item >> ordered.place_shift & (depth() - 1); }
    GR_DEVICE int output_of(int item) const { return item >> ordered.output_shift & (width() - 1); }
    GR_DEVICE int n_outputs() const
    {
        return clamp_count(space.launch.n_kept - first_output, width());
    }

    // Sheets, by their first items.
    GR_DEVICE int spare() const { return front ^ size; }
    GR_DEVICE int back() const { return 2 * size; }

    // The pair that makes an item of the spare sheet is left_of(item) and the item gap() after it.
    GR_DEVICE int left_of(int item) const
    {
        const int places = (depth() - 1) << ordered.place_shift;
        const int doubled = (item & places) << 1;
        return (doubled & ~places ? back() : front) + ((item & ~places) | (doubled & places));
    }

    GR_DEVICE int gap() const { return depth() > 1 ? 1 << ordered.place_shift : back() - front; }

    template <class T> GR_DEVICE T *field(int k) const
    {
        return shared_at<T>(ordered.fields_at_bytes[k]);
    }

    // Records which of a sheet's new items are filled. `mask` has a bit for each lane.
    GR_DEVICE void flag(int sheet, uint32_t mask, bool is_plain)
    {
        plain = is_plain ? plain | bit_of(sheet) : plain & ~bit_of(sheet);
        if (is_plain) return;
#pragma unroll
        for (int i = 0; i < N; i++) filled(sheet + item_of(i)) = mask >> i & 1;
        if (!has_segments()) return;
#pragma unroll 1
        for (int place = threadIdx.x; place < depth(); place += blockDim.x)
            closes(sheet, place) = GR_CLOSES_NONE;
    }

    // Makes the flags of a plain sheet real.
    GR_DEVICE void spell_out(int sheet)
    {
        if (!(plain & bit_of(sheet))) return;
        flag(sheet, first_bits(N), false);
    }

    GR_DEVICE int64_t &closes(int sheet, int place) const
    {
        const int before = sheet >> ordered.log2_outputs;
        return shared_at<int64_t>(ordered.closes_at_bytes)[before + place];
    }

    // Moves each new item that is the last of its segment to that segment's result.
    GR_DEVICE void move_closing(int sheet) const
    {
#pragma unroll 1
        for (int item = threadIdx.x; item < size; item += blockDim.x)
            trade(sheet + item, sheet + item);
    }

    // Before the op, a `b` that closes a segment changes places with the result that waits there.
    GR_DEVICE void start_halving()
    {
        if (are_plain()) return;
        spell_out(front);
        spell_out(back());
        if (!has_segments()) return;
        __syncthreads();
#pragma unroll 1
        for (int item = threadIdx.x; item < size; item += blockDim.x) {
            const int left = left_of(item);
            if (filled(left)) trade(left + gap(), left + gap());
        }
    }

    // After it, where one of a pair is unfilled the other takes the place of the op's value.
    GR_DEVICE void finish_halving()
    {
        bool is_plain = true;
        if (!are_plain()) {
            __syncthreads();
#pragma unroll 1
            for (int item = threadIdx.x; item < size; item += blockDim.x) is_plain &= mend(item);
            is_plain = __syncthreads_and(is_plain);
        }
        front = spare();
        plain = is_plain ? bit_of(front) : 0;
    }

    // Writes the first item of each queue, as element `index(output)` of `to`.
    template <class Index> GR_DEVICE void write(const gr_items &to, Index index) const
    {
#pragma unroll 1
        for (int output = threadIdx.x; output < n_outputs(); output += blockDim.x) {
            const int item = front + (output << ordered.output_shift);
            const int64_t at = index(first_output + output);
            each_field([&](int k, auto *items) {
                write_global(to.fields[k] + at * sizeof *items, items[item]);
            });
            if (to.filled)
                write_global<uint8_t>(to.filled + at, plain & bit_of(front) || filled(item));
        }
    }

    GR_DEVICE int64_t result_of(int64_t output) const
    {
        return space.origin(space.launch.first_output, output);
    }

    GR_DEVICE bool has_segments() const { return ordered.segments.offsets != nullptr; }

    const Space &space;
    const gr_ordered_launch &ordered;
    const int64_t first_output;
    const int size;
    int front = 0;

  private:
    GR_DEVICE int bit_of(int sheet) const { return sheet ? sheet * 2 : size; }
    GR_DEVICE bool are_plain() const { return plain == (bit_of(front) | bit_of(back())); }

    GR_DEVICE uint8_t &filled(int item) const
    {
        return shared_at<uint8_t>(ordered.filled_at_bytes)[item];
    }

    GR_DEVICE int64_t &closed_by(int item) const { return closes(item & -size, place_of(item)); }

    // Calls f(k, items) for each field, with a pointer of the right size and alignment.
    template <class F> GR_DEVICE void each_field(F f) const
    {
#pragma unroll 1
        for (int k = 0; k < space.launch.n_folds; k++)
            with_stored_type<LANE>(space.launch.folds[k].dtype,
                                   [&](auto stored) { f(k, field<decltype(stored)>(k)); });
    }

    // Swaps an item with the result of the segment, if any, that `closer` closes.
    GR_DEVICE void trade(int item, int closer) const
    {
        const int64_t segment = closed_by(closer);
        if (segment == GR_CLOSES_NONE || output_of(item) >= n_outputs()) return;
        const int64_t at =
            result_of(first_output + output_of(item)) + segment * ordered.segments.result_step;
        // Plain loads: this block has written what they read.
        const auto swap = [&](auto &ours, int64_t results) {
            auto &theirs = reinterpret_cast<std::remove_reference_t<decltype(ours)> *>(results)[at];
            const auto held = ours;
            ours = theirs;
            theirs = held;
        };
        each_field([&](int k, auto *items) { swap(items[item], ordered.results.fields[k]); });
        swap(filled(item), ordered.results.filled);
    }

    // Returns whether the joined item could be part of a plain sheet.
    GR_DEVICE bool mend(int item) const
    {
        const int left = left_of(item);
        const int right = left + gap();
        const int joined = spare() + item;
        const bool has_left = filled(left);
        const bool has_right = filled(right);
        if (has_left != has_right)
            each_field([&](int, auto *items) { items[joined] = items[has_left ? left : right]; });
        filled(joined) = has_left || has_right;
        if (!has_segments()) return has_left || has_right;
        if (has_left) trade(joined, right);
        const int64_t segment = closed_by(closed_by(left) != GR_CLOSES_NONE ? left : right);
        if (output_of(item) == 0) closed_by(joined) = segment;
        // The first item of a queue is never a `b`, so what it closes no longer matters.
        return filled(joined) && (segment == GR_CLOSES_NONE || place_of(item) == 0);
    }

    // A bit for each sheet that is plain: its items are all filled and close nothing, so its flags
    // are not kept.
    int plain = 0;
};

} // namespace gr
