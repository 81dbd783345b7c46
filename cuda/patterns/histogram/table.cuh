// A block's table in shared memory, through which counts and sums reach the outputs' rows of cells.
//
// As a cache, it gives each entry to the first cell that hashes there, and the other cells go
// straight to global memory. Atomics on one word take turns, and it is the common cells that are
// likely to come first. Emptying it now and then lets it follow sorted data.
#pragma once

#include "fold/bins.cuh"
#include "fold/merge.cuh"
#include "gpu/abi/histogram.h"

namespace gr
{

template <int CELL_KIND> class BlockTable
{
    static constexpr bool COUNTS = CELL_KIND == GR_COUNTS;
    static constexpr int WORDS = CELL_KIND == GR_LONG_SUMS ? 2 : 1;
    static constexpr int OP = CELL_KIND == GR_LONG_SUMS ? GR_BIN_ADD_LONG
                              : CELL_KIND == GR_SUMS    ? GR_BIN_ADD_REAL
                                                        : GR_BIN_ADD;
    // A block has fewer than 2^32 elements of an output.
    using Entry = std::conditional_t<COUNTS, uint32_t, uint64_t>;
    static constexpr uint32_t NO_KEY = UINT32_MAX;

  public:
    // `is_cache` is the table's own, which the caller may know at compile time.
    GR_DEVICE BlockTable(const gr_counting &counting, const Params &params, bool is_cache)
        : t(counting.table), params(params), n_cells(counting.histogram.n_cells), is_cache(is_cache)
    {
    }

    // By the whole block, as is flush().
    GR_DEVICE void clear() const
    {
#pragma unroll 1
        for (unsigned i = threadIdx.x; i < t.n_entries * WORDS; i += blockDim.x) entries()[i] = 0;
#pragma unroll 1
        for (unsigned i = threadIdx.x; is_cache && i < t.n_entries; i += blockDim.x)
            tags()[i] = NO_KEY;
    }

    // What a thread must know to add its own output's elements.
    struct Place {
        uint32_t first_entry;
        uint64_t *row;
    };

    GR_DEVICE Place place_of(Seat seat, int64_t output) const
    {
        return {seat.output * t.output_pitch + (seat.rank & (t.n_copies - 1)) * t.copy_pitch,
                is_cache ? row_of(output) : nullptr};
    }

    template <int N> GR_DEVICE void count(Place place, const uint32_t (&cells)[N]) const
    {
        if (!is_cache) { // There are spare entries for the elements with no cell.
            Entry *own = entries() + place.first_entry;
#pragma unroll
            for (int i = 0; i < N; i++) atomicAdd(own + cells[i] * t.cell_pitch, 1);
            return;
        }
        uint32_t run = 0;
#pragma unroll
        for (int i = 0; i < N; i++) {
            run++;
            if (i + 1 < N && cells[i + 1] == cells[i]) continue;
            if (cells[i] < n_cells) add(place, cells[i], run);
            run = 0;
        }
    }

    // `hot` is the thread's own, for deposit_hot.
    template <int N>
    GR_DEVICE void weigh(Place place, const uint32_t (&cells)[N], uint64_t (&weights)[N],
                         uint32_t &hot) const
    {
        uint32_t live = 0;
#pragma unroll
        for (int i = 0; i < N; i++) live |= cells[i] < n_cells ? 1U << i : 0;
        const auto deposit = [&](uint32_t cell, uint64_t x) GR_INLINED { add(place, cell, x); };
        if (t.hot_votes <= GR_WARP)
            live = deposit_hot<OP>(cells, weights, live, t.log2_columns, t.hot_votes, hot, deposit);
        uint32_t repeated = 0; // Neighbours with one cell are both live or both not.
#pragma unroll
        for (int i = 0; i + 1 < N; i++) repeated |= cells[i + 1] == cells[i] ? 1U << i : 0;
        repeated &= live;
        // A few chance repeats would not repay an addition for every element.
        if (__popc(repeated) > N / 4) {
#pragma unroll
            for (int i = 0; i + 1 < N; i++)
                if (repeated >> i & 1) weights[i + 1] = combine<OP>(weights[i], weights[i + 1]);
            live &= ~repeated;
        }
#pragma unroll
        for (int i = 0; i < N; i++)
            if (live >> i & 1) deposit(cells[i], weights[i]);
    }

    GR_DEVICE void flush(int64_t first_output) const
    {
        if (is_cache) {
#pragma unroll 1
            for (unsigned entry = threadIdx.x; entry < t.n_entries; entry += blockDim.x) {
                const uint32_t key = tags()[entry];
                if (key == NO_KEY) continue;
                flush_cell(first_output + (key & (t.cell_pitch - 1)), key >> t.log2_outputs, entry);
            }
            return;
        }
        const unsigned outputs =
            clamp_count(params.launch.n_kept - first_output, params.launch.block_outputs);
#pragma unroll 1
        for (unsigned i = threadIdx.x; i < outputs * n_cells; i += blockDim.x) {
            const unsigned output = i / n_cells, cell = i - output * n_cells;
            flush_cell(first_output + output, cell, output * t.output_pitch + cell * t.cell_pitch);
        }
    }

  private:
    GR_DEVICE Entry *entries() const { return shared_at<Entry>(t.at_bytes); }
    GR_DEVICE uint32_t *tags() const { return shared_at<uint32_t>(t.tags_at_bytes); }

    GR_DEVICE uint64_t *row_of(int64_t output) const
    {
        return global_at<uint64_t>(params.origin(params.launch.first_output, output));
    }

    GR_DEVICE void add(Place place, uint32_t cell, Entry x) const
    {
        uint32_t entry = place.first_entry + cell * t.cell_pitch;
        if (is_cache) {
            // Each block has its own hash, so two common cells do not collide everywhere.
            const uint32_t key = entry;
            entry = key * (0x9E3779B1 + 0x51ED270A * blockIdx.x) >> t.hash_shift;
            const uint32_t owner = atomicCAS(tags() + entry, NO_KEY, key);
            if (owner != NO_KEY && owner != key)
                return combine_atomically<OP>(place.row + cell, n_cells, x);
        }
        if constexpr (COUNTS)
            atomicAdd(entries() + entry, x);
        else
            combine_atomically<OP>(entries() + entry, t.n_entries, x);
    }

    GR_DEVICE void flush_cell(int64_t output, uint32_t cell, uint32_t first_entry) const
    {
        uint64_t total[2] = {}; // With its error beside it.
#pragma unroll 1
        for (unsigned copy = cell; copy < cell + t.n_copies; copy++) {
            // Each cell starts at another copy, and so in another bank.
            const Entry *entry = entries() + first_entry + (copy & (t.n_copies - 1)) * t.copy_pitch;
            combine_into<OP>(total, 1, *entry);
            if constexpr (WORDS > 1) total[1] = combine<OP>(total[1], entry[t.n_entries]);
        }
        if ((total[0] | total[1]) == 0) return;
        uint64_t *to = row_of(output) + cell;
        combine_atomically<OP>(to, n_cells, total[0]);
        if (total[1] != 0) add_atomically(to + n_cells, real_of(total[1]));
    }

    const gr_block_table &t;
    const Params &params;
    const uint32_t n_cells;
    const bool is_cache;
};

} // namespace gr
