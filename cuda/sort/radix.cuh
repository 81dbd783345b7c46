// Sorts long rows by one digit of their keys after another, the least first. A pass counts the
// digits in each split of a row, adds up those counts, and scatters each split a tile at a time.
// No block waits for another. Elements move as they are, and their keys are worked out afresh.
#pragma once

#include "fold/warp.cuh"
#include "sort/keys.cuh"

namespace gr
{

// Digits are those of a key less `base`, so keys in a narrow range have few wherever it lies. The
// host launches every pass without waiting for the survey, and those that are not needed return.
struct RadixPass {
    uint64_t base = 0; // Its last digit is 0, because that of the keys is counted with the survey.
    bool is_needed = true, is_first = true, is_last = false, fills_results = false;

    static GR_DEVICE RadixPass of(const gr_radix_launch &p)
    {
        const gr_key_survey survey = *p.survey;
        const uint64_t varying = survey.ones & survey.zeros;
        const uint64_t base = ~survey.inverted_least & ~uint64_t{GR_DIGITS - 1};
        const int first = varying ? (__ffsll(varying) - 1) / GR_DIGIT_BITS : 0;
        const int last = max(gr_bit_length(survey.greatest - base) - 1, 0) / GR_DIGIT_BITS;
        return {base, first <= p.digit && p.digit <= last, p.digit == first, p.digit == last,
                (last - p.digit) % 2 == 0};
    }

    template <class T> GR_DEVICE const T *source(const gr_radix_launch &p) const
    {
        const int64_t earlier = fills_results ? p.spare_values : p.sort.values;
        return reinterpret_cast<const T *>(is_first ? p.sort.elements : earlier);
    }

    template <class K> GR_DEVICE uint32_t digit_of(K key, int digit) const
    {
        return static_cast<uint32_t>((key - static_cast<K>(base)) >> digit * GR_DIGIT_BITS) %
               GR_DIGITS;
    }
};

// A block's elements.
struct RadixSplit {
    int64_t row_start, begin, end; // The last two are positions in the row.
    int index;
    int64_t *counts; // Of this thread's digit, if it has one, for each split of the row.

    GR_DEVICE explicit RadixSplit(const gr_radix_launch &p)
    {
        const int64_t row = blockIdx.x / static_cast<uint32_t>(p.n_splits);
        index = static_cast<int>(blockIdx.x - row * p.n_splits);
        row_start = row * p.sort.length;
        begin = index * p.split_length;
        end = gr_min(begin + p.split_length, p.sort.length);
        counts = p.counts + (row * GR_DIGITS + threadIdx.x % GR_DIGITS) * p.n_splits;
    }
};

template <class K> struct KeySurvey {
    K ones = 0, common = ~K{0}, greatest = 0, least = ~K{0};

    GR_DEVICE void add(const KeySurvey &other)
    {
        ones |= other.ones;
        common &= other.common;
        greatest = max(greatest, other.greatest);
        least = min(least, other.least);
    }

    GR_DEVICE void report(gr_key_survey *to)
    {
#pragma unroll 1
        for (int distance = 1; distance < GR_WARP; distance *= 2) {
            const auto other = [&](K x) { return __shfl_xor_sync(ALL_LANES, x, distance); };
            add({other(ones), other(common), other(greatest), other(least)});
        }
        if (lane_id() > 0) return;
        // A stale reading does no harm, and most warps find that they have nothing to add.
        const volatile gr_key_survey *known = to;
        const unsigned long long zeros = ~uint64_t{common}, inverted = ~uint64_t{least};
        if (ones & ~known->ones) atomicOr(&to->ones, static_cast<unsigned long long>(ones));
        if (zeros & ~known->zeros) atomicOr(&to->zeros, zeros);
        if (greatest > known->greatest)
            atomicMax(&to->greatest, static_cast<unsigned long long>(greatest));
        if (inverted > known->inverted_least) atomicMax(&to->inverted_least, inverted);
    }
};

// A block has a thread for each digit. The count of digit 0 also makes the survey.
template <class T> GR_DEVICE void count_digits(const gr_radix_launch &p)
{
    constexpr int N = GR_RADIX_TILE, TILE = N * GR_DIGITS;
    const RadixPass pass = p.digit == 0 ? RadixPass{} : RadixPass::of(p);
    if (!pass.is_needed) return;
    const RadixSplit split(p);
    const T *row = pass.source<T>(p) + split.row_start;
    uint32_t *bins = shared_at<uint32_t>(0);
    bins[threadIdx.x] = 0;
    __syncthreads();
    KeySurvey<Key<T>> survey;
#pragma unroll 1
    for (int64_t at = split.begin; at < split.end; at += TILE) {
        const int count = clamp_count(split.end - at, TILE);
        T elements[N];
        Key<T> keys[N];
        load_elements(elements, row + at, threadIdx.x, GR_DIGITS, count);
        for_each_key<sizeof(T)>(elements, p.order, [&](int n, Key<T> key) { keys[n] = key; });
#pragma unroll
        for (int n = 0; n < N; n++)
            if (static_cast<int>(threadIdx.x) + n * GR_DIGITS < count)
                atomicAdd(&bins[pass.digit_of(keys[n], p.digit)], 1U);
        if (p.digit > 0) continue;
#pragma unroll
        for (int n = 0; n < N; n++) survey.add({keys[n], keys[n], keys[n], keys[n]});
    }
    if (p.digit == 0) survey.report(p.survey);
    __syncthreads();
    split.counts[split.index] = bins[threadIdx.x];
}

// A warp takes the counts of one digit in one row.
GR_DEVICE void total_counts(const gr_radix_launch &p)
{
    if (!RadixPass::of(p).is_needed) return;
    int64_t *counts = p.counts + warp_in_grid() * p.n_splits;
    const int64_t share = (p.n_splits + GR_WARP - 1) / GR_WARP;
    const int64_t begin = lane_id() * share, end = gr_min(begin + share, p.n_splits);
    int64_t own = 0;
#pragma unroll 8
    for (int64_t i = begin; i < end; i++) own += counts[i];
    int64_t total = running_total(own) - own;
#pragma unroll 8
    for (int64_t i = begin; i < end; i++) counts[i] = total += counts[i];
}

// The lanes that have the same digit. The instruction for this takes a turn for each distinct one.
GR_DEVICE uint32_t lanes_with_digit(uint32_t digit)
{
#ifdef __CUDA_ARCH__
    uint32_t lanes = ALL_LANES;
#pragma unroll
    for (int bit = 0; bit < GR_DIGIT_BITS; bit++) {
        uint32_t agreeing;
        asm volatile("{ .reg .pred is_set;\n"
                     "and.b32 %0, %1, %2;\n"
                     "setp.ne.u32 is_set, %0, 0;\n"
                     "vote.sync.ballot.b32 %0, is_set, 0xffffffff;\n"
                     "@!is_set not.b32 %0, %0; }"
                     : "=r"(agreeing)
                     : "r"(digit), "r"(1U << bit));
        lanes &= agreeing;
    }
    return lanes;
#else
    return __match_any_sync(ALL_LANES, digit % GR_DIGITS);
#endif
}

// A warp has neighbouring elements of the tile, and its lanes take them in turn. The tile is sorted
// in shared memory, so that the elements with one digit are written together.
template <class T> class Scatter
{
    static constexpr int N = GR_RADIX_TILE, PLACE_SHIFT = 16;

  public:
    GR_DEVICE Scatter(const gr_radix_launch &p, const RadixPass &pass)
        : p(p), pass(pass), split(p), shared(*shared_at<gr_radix_shared>(0)),
          counters(shared_at<uint16_t>(sizeof shared)),
          digits(reinterpret_cast<uint8_t *>(counters + blockDim.x / GR_WARP * GR_DIGITS))
    {
    }

    GR_DEVICE void run()
    {
        const int tile = N * blockDim.x;
        const T *row = pass.source<T>(p) + split.row_start;
        const int64_t total = split.counts[p.n_splits - 1];
        // Where the next element with this thread's digit goes.
        int64_t next = split.row_start + sum_of_lesser_digits(total, shared.wide_totals) +
                       (split.index ? split.counts[split.index - 1] : 0);
#pragma unroll 1
        for (int64_t at = split.begin; at < split.end; at += tile) {
            count = clamp_count(split.end - at, tile);
            T elements[N];
            load_elements(elements, row + at, first(), GR_WARP, count);
            rank_in_warp(elements);
            __syncthreads();
            next += place_digits(next);
            __syncthreads();
            stage_elements(elements);
            __syncthreads();
            if (p.keeps_values || !pass.is_last)
                write<T, T>(pass.fills_results ? p.sort.values : p.spare_values);
            if (!p.sort.positions) continue;
            if (p.position_bytes == 4)
                move_positions<uint32_t>(at);
            else
                move_positions<uint64_t>(at);
        }
    }

  private:
    static GR_DEVICE int first() { return threadIdx.x / GR_WARP * GR_WARP * N + lane_id(); }
    GR_DEVICE uint16_t *own_counters() const
    {
        return counters + threadIdx.x / GR_WARP * GR_DIGITS;
    }
    template <class U> GR_DEVICE U *stage() const
    {
        return reinterpret_cast<U *>(digits + N * blockDim.x);
    }

    // Of `x`, over the threads before this one. It is for those that have a digit, but all call it.
    template <class U> static GR_DEVICE U sum_of_lesser_digits(U x, U *warp_totals)
    {
        const int warp = threadIdx.x / GR_WARP;
        U sum = running_total(x);
        if (lane_id() == GR_WARP - 1 && threadIdx.x < GR_DIGITS) warp_totals[warp] = sum;
        __syncthreads();
#pragma unroll
        for (int w = 0; w < GR_DIGITS / GR_WARP - 1; w++) sum += w < warp ? warp_totals[w] : 0;
        return sum - x;
    }

    // Counts the warp's digits, and ranks each element among those that share its own.
    GR_DEVICE void rank_in_warp(const T (&elements)[N])
    {
        for_each_key<sizeof(T)>(elements, p.order,
                                [&](int n, Key<T> key) { marks[n] = pass.digit_of(key, p.digit); });
        // What fills up a row's last tile then sorts to the end of it.
        if (first() + (N - 1) * GR_WARP >= count) {
#pragma unroll
            for (int n = 0; n < N; n++)
                if (first() + n * GR_WARP >= count) marks[n] = GR_DIGITS - 1;
        }
        uint16_t *own = own_counters();
        static_assert(GR_DIGITS * sizeof *own == GR_WARP * sizeof(uint4));
        reinterpret_cast<uint4 *>(own)[lane_id()] = {};
        const uint32_t lanes_below = first_bits(lane_id());
#pragma unroll
        for (int n = 0; n < N; n++) {
            const uint32_t lanes = lanes_with_digit(marks[n]);
            __syncwarp();
            const uint32_t rank = own[marks[n]] + __popc(lanes & lanes_below);
            __syncwarp();
            if (lanes >> lane_id() == 1) own[marks[n]] = static_cast<uint16_t>(rank + 1);
            marks[n] = opaque(marks[n] | rank << PLACE_SHIFT); // Or it would take two registers.
        }
    }

    // Turns the warps' counts into places in the tile. Returns the count of this thread's digit.
    GR_DEVICE int place_digits(int64_t next) const
    {
        const int end = threadIdx.x < GR_DIGITS ? blockDim.x / GR_WARP * GR_DIGITS : 0;
        int total = 0;
#pragma unroll 8
        for (int i = threadIdx.x; i < end; i += GR_DIGITS) total += counters[i];
        int place = sum_of_lesser_digits(total, shared.warp_totals);
        // Elements that another stream changes after they were counted must stay in their row.
        const int64_t most = split.row_start + p.sort.length - count;
        if (end) shared.shifts[threadIdx.x] = gr_min(next - place, most);
#pragma unroll 8
        for (int i = threadIdx.x; i < end; i += GR_DIGITS) {
            const int of_warp = counters[i];
            counters[i] = static_cast<uint16_t>(place);
            place += of_warp;
        }
        return total;
    }

    GR_DEVICE void stage_elements(const T (&elements)[N])
    {
        const uint16_t *own = own_counters();
#pragma unroll
        for (int n = 0; n < N; n++) {
            const uint8_t digit = static_cast<uint8_t>(marks[n]);
            marks[n] = own[digit] + (marks[n] >> PLACE_SHIFT);
            stage<T>()[marks[n]] = elements[n];
            digits[marks[n]] = digit;
        }
    }

    template <class Staged, class Written> GR_DEVICE void write(int64_t to) const
    {
#pragma unroll 8
        for (int i = threadIdx.x; i < count; i += blockDim.x)
            reinterpret_cast<Written *>(to)[shared.shifts[digits[i]] + i] = stage<Staged>()[i];
    }

    template <class P> GR_DEVICE void move_positions(int64_t at) const
    {
        const int64_t from = pass.fills_results ? p.spare_positions : p.sort.positions;
        const int64_t to = pass.fills_results ? p.sort.positions : p.spare_positions;
        const P *earlier = reinterpret_cast<const P *>(from) + split.row_start + at;
        __syncthreads();
#pragma unroll
        for (int n = 0; n < N; n++) {
            const int i = min(first() + n * GR_WARP, count - 1);
            stage<P>()[marks[n]] = pass.is_first ? static_cast<P>(at + i) : __ldg(earlier + i);
        }
        __syncthreads();
        if (pass.is_last)
            write<P, uint64_t>(to);
        else
            write<P, P>(to);
    }

    const gr_radix_launch &p;
    const RadixPass pass;
    const RadixSplit split;
    gr_radix_shared &shared;
    uint16_t *const counters;
    uint8_t *const digits;
    int count = 0;
    // For each element, its digit; then its rank too; and at last its place in the tile.
    uint32_t marks[N];
};

template <class T> GR_DEVICE void scatter_by_digit(const gr_radix_launch &p)
{
    const RadixPass pass = RadixPass::of(p);
    if (pass.is_needed) Scatter<T>(p, pass).run();
}

} // namespace gr
