// Segments of a few rows each, for a map of one operand and a fixed list of folds with one result.
// Their offsets weigh as much as their values, so one pass both checks and uses them: a warp takes
// a batch of segments, and a lane folds each. That is balanced only while no batch has many rows.
// If one has, or an offset is bad, the kernel declines, and the host starts afresh with tiles.
#pragma once

#include "fold/fixed_folds.cuh"
#include "fold/stage.cuh"
#include "sources/rows.cuh"

namespace gr
{

// The offsets, the values and the results are dense, and NaNs are not skipped. With IGNORES_ZEROS,
// an element that is zero leaves every state as it was, so missing rows need no mask.
template <class Map, class Folds, bool IGNORES_ZEROS> class SegmentBatches
{
    static_assert(Folds::Results::COUNT == 1);
    using T = typename Map::Loaded;
    using States = typename Folds::States;
    static constexpr int S = GR_BATCH_SEGMENTS / GR_WARP; // For each lane.
    static constexpr int N = GR_PACK_BYTES / sizeof(T);   // The rows of each that it loads at once.
    static constexpr int LANE_ROWS = 8 * N;               // A longer segment takes the whole warp.

    // A lane's segments, counted from the batch's first row.
    struct Batch {
        const T *rows;
        int64_t first_row;
        int starts[S], lengths[S];
    };

  public:
    GR_DEVICE SegmentBatches(const gr_batching &own, const Params &params)
        : own(own), params(params)
    {
#pragma unroll
        for (int j = 0; j < Folds::COUNT; j++)
            folds[j] = {0, 0, params.launch.folds[j].least, false};
    }

    GR_DEVICE void run()
    {
        // The size of every batch is checked first, so that little work is wasted before declining.
        const int64_t threads = int64_t{gridDim.x} * blockDim.x;
#pragma unroll 1
        for (int64_t first = (warp_in_grid() * GR_WARP + lane_id()) * GR_BATCH_SEGMENTS;
             first < n_segments(); first += threads * GR_BATCH_SEGMENTS) {
            const uint64_t end = gr_offset_at(&own.offsets, first + count_from(first));
            if (end - gr_offset_at(&own.offsets, first) > own.batch_rows) declined() = 1;
        }

        int64_t first = warp_in_grid() * GR_BATCH_SEGMENTS;
#pragma unroll 1
        for (uint32_t round = 1; first < n_segments(); first += threads * S, round++) {
            // All warps read this one word, so each looks only in rounds 2, 4, 8 and so on.
            if (round > 1 && __popc(round) == 1 && __any_sync(ALL_LANES, declined())) return;
            Batch batch;
            const bool is_sound = own.offsets.dtype == GR_I32 ? read_batch<int32_t>(first, batch)
                                                              : read_batch<int64_t>(first, batch);
            if (!__all_sync(ALL_LANES, is_sound)) {
                declined() = 1;
                return;
            }
            States states[S];
            fold_batch(batch, states);
            finish(first, batch, states);
        }
    }

  private:
    GR_DEVICE volatile uint64_t &declined() const { return own.report->declined; }
    GR_DEVICE int64_t n_segments() const { return own.offsets.count - 1; }

    GR_DEVICE int count_from(int64_t first) const
    {
        return static_cast<int>(gr_min(n_segments() - first, GR_BATCH_SEGMENTS));
    }

    // Returns whether this lane's segments are in order, and inside the rows that a batch may have.
    template <class Offset> GR_DEVICE bool read_batch(int64_t first, Batch &batch) const
    {
        const Offset *offsets = reinterpret_cast<const Offset *>(own.offsets.address) + first;
        const uint64_t base = static_cast<int64_t>(__ldg(offsets));
        uint64_t stops[S];
#pragma unroll
        for (int s = 0; s < S; s++)
            stops[s] = static_cast<int64_t>(
                __ldg(offsets + min(s * GR_WARP + lane_id() + 1, count_from(first))));
        const uint64_t most = min(own.n_rows - base, own.batch_rows);
        bool is_sound = base <= own.n_rows;
        int carried = 0;
#pragma unroll
        for (int s = 0; s < S; s++) {
            const uint32_t stop = static_cast<uint32_t>(stops[s] - base);
            const int rotated = __shfl_sync(ALL_LANES, stop, lane_id() - 1);
            batch.starts[s] = lane_id() > 0 ? rotated : carried;
            batch.lengths[s] = stop - batch.starts[s];
            carried = rotated;
            is_sound &= (stops[s] - base <= most) & (batch.lengths[s] >= 0);
        }
        batch.first_row = base;
        batch.rows = reinterpret_cast<const T *>(own.values + base * sizeof(T));
        return is_sound;
    }

    // Up to N of `count` rows, STEP apart.
    template <int STEP> GR_DEVICE Values<T, N> load(const T *from, int count) const
    {
        from = opaque(from);
        Values<T, N> v = {{}, 0};
#pragma unroll
        for (int i = 0; i < N; i++) {
            if (i >= count) continue;
            v.x[i] = __ldg(from + i * STEP);
            v.mask |= 1U << i;
        }
        return v;
    }

    GR_DEVICE void fold_round(const Batch &batch, const int (&lengths)[S], int done,
                              States (&states)[S]) const
    {
        Values<T, N> v[S];
#pragma unroll
        for (int s = 0; s < S; s++)
            v[s] = load<1>(batch.rows + (batch.starts[s] + done), lengths[s] - done);
#pragma unroll
        for (int s = 0; s < S; s++)
            add(states[s], v[s], Run{batch.first_row + batch.starts[s] + done, 1});
    }

    GR_DEVICE void add(States &states, const Values<T, N> &v, Run positions) const
    {
        const auto tile =
            fetched<N>(IGNORES_ZEROS ? first_bits(N) : v.mask, [&](int i) { return v.x[i]; });
        fold_tile<Map, OFTEN_PARTIAL>(params, folds, states, tile, positions);
    }

    GR_DEVICE void fold_batch(const Batch &batch, States (&states)[S]) const
    {
        int alone[S], most = 0;
        bool has_long = false;
#pragma unroll
        for (int s = 0; s < S; s++) {
            has_long |= batch.lengths[s] > LANE_ROWS;
            alone[s] = batch.lengths[s] > LANE_ROWS ? 0 : batch.lengths[s];
            most = max(most, alone[s]);
        }
#pragma unroll 1
        for (int done = 0; done < most; done += N) fold_round(batch, alone, done, states);
        if (!__any_sync(ALL_LANES, has_long)) return;
#pragma unroll
        for (int s = 0; s < S; s++) {
#pragma unroll 1
            for (uint32_t lanes = __ballot_sync(ALL_LANES, batch.lengths[s] > LANE_ROWS); lanes;
                 lanes &= lanes - 1) {
                const int owner = __ffs(lanes) - 1;
                const States folded =
                    fold_together(batch, __shfl_sync(ALL_LANES, batch.starts[s], owner),
                                  __shfl_sync(ALL_LANES, batch.lengths[s], owner));
                if (lane_id() == owner) states[s] = folded;
            }
        }
    }

    GR_DEVICE States fold_together(const Batch &batch, int start, int length) const
    {
        const int count = share_of(length, lane_id(), LOG2_WARP);
        States states;
#pragma unroll 1
        for (int done = 0; done < count; done += N) {
            const int row = start + done * GR_WARP + lane_id();
            add(states, load<GR_WARP>(batch.rows + row, count - done),
                Run{batch.first_row + row, GR_WARP});
        }
        return states.of_team(LOG2_WARP).of_lane(0);
    }

    GR_DEVICE void finish(int64_t first, const Batch &batch, const States (&states)[S])
    {
        const int count = count_from(first) - lane_id();
        const int64_t at = own.results + (first + lane_id()) * own.result_bytes;
        int empty = GR_BATCH_SEGMENTS;
#pragma unroll
        for (int s = S - 1; s >= 0; s--) {
            if (s * GR_WARP < count)
                states[s].finish(folds, &params.result(0), params.launch.length,
                                 [&](int) { return at + s * GR_WARP * own.result_bytes; });
            if (batch.lengths[s] == 0) empty = s * GR_WARP;
        }
        // A lane's later batches hold only later segments, so it reports once.
        if (empty >= count || has_reported) return;
        report(&own.report->empty, first + lane_id() + empty);
        has_reported = true;
    }

    const gr_batching &own;
    const Params &params;
    gr_fold folds[Folds::COUNT];
    bool has_reported = false;
};

} // namespace gr
