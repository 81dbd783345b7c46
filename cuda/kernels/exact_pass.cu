// The second pass of a correctly rounded sum: see core/exact.h. Threads share a tally through
// integer atomics, whose order cannot matter.
#include "core/exact_pass.h"
#include "fold/merge.cuh"
#include "gpu/abi/exact_pass.h"
#include "map/interpreter.cuh"
#include "sources/cursor.cuh"

// The widest interpreter runs any program, and this pass is too seldom needed to earn the others.
using Map = gr::Interpreted<16>;

namespace gr
{

// A block's work: groups of `block_outputs` outputs, one group at a time.
class ExactPass
{
  public:
    const Params params;
    const gr_launch &launch;
    const gr_result &result;
    const int array, dtype;
    const BlockShare share;

    GR_DEVICE explicit ExactPass(const gr_exact_parameter &p)
        : params(p.base), launch(params.launch), result(params.result(p.result)),
          array(launch.first_output + p.result), dtype(launch.folds[result.first].dtype),
          share(launch)
    {
    }

    GR_DEVICE void *address(int64_t output) const
    {
        return reinterpret_cast<void *>(params.origin(array, output));
    }

    GR_DEVICE bool is_marked(int64_t output) const
    {
        return output < launch.n_kept && gr_is_in_doubt(address(output), result.dtype);
    }

    GR_DEVICE int64_t *tally(int output) const
    {
        return shared_at<int64_t>(launch.states_at_bytes) + output * launch.state_pitch;
    }

    GR_DEVICE int64_t *partial(int64_t output, int64_t split) const
    {
        return reinterpret_cast<int64_t *>(launch.partials) +
               (output * launch.splits + split) * launch.state_pitch;
    }

    // For each group with a mark in it, the whole block calls fill(its first output) to add to
    // zeroed tallies. One thread then calls finish(output, tally) for each marked output.
    template <class Fill, class Finish> GR_DEVICE void each_group(Fill fill, Finish finish) const
    {
        const int64_t step = int64_t{launch.output_blocks} * launch.block_outputs;
        if (!__syncthreads_or(sees_mark(step))) return;
#pragma unroll 1
        for (int64_t first = share.first_output; first < launch.n_kept; first += step) {
            const bool finishes =
                threadIdx.x < launch.block_outputs && is_marked(first + threadIdx.x);
            if (!__syncthreads_or(finishes)) continue;
            for (int w = threadIdx.x; w < launch.block_outputs * launch.state_pitch;
                 w += blockDim.x)
                tally(0)[w] = 0;
            __syncthreads();
            fill(first);
            __syncthreads();
            if (finishes) finish(first + threadIdx.x, tally(threadIdx.x));
        }
    }

  private:
    // Looks through all the block's groups with no barrier, so that the loads overlap.
    GR_DEVICE bool sees_mark(int64_t step) const
    {
        const int64_t first = share.first_output + threadIdx.x / launch.block_outputs * step +
                              threadIdx.x % launch.block_outputs;
        bool found = false;
        with_dtype<GR_UNSIGNED & ~GR_ONLY(GR_U8)>(gr_unsigned_like(result.dtype), [&](auto d) {
            constexpr int BATCH = 8;
            const int64_t gap = step * launch.ranks;
#pragma unroll 1
            for (int64_t output = first; output < launch.n_kept; output += BATCH * gap) {
                const void *at[BATCH];
#pragma unroll
                for (int i = 0; i < BATCH; i++)
                    at[i] = address(gr_min(output + i * gap, launch.n_kept - 1));
#pragma unroll
                for (int i = 0; i < BATCH; i++) found |= gr_is_in_doubt(at[i], d.value);
            }
        });
        return found;
    }
};

// Shared memory has no 64-bit addition, and the compiler's loop in its place collapses when many
// threads want one word.
GR_DEVICE void add_atomically(int64_t *word, int64_t x)
{
    uint32_t *halves = reinterpret_cast<uint32_t *>(word);
    const uint32_t low = static_cast<uint32_t>(x);
    const bool carries = low && atomicAdd(halves, low) + low < low;
    const uint32_t high = static_cast<uint32_t>(x >> 32) + carries;
    if (high) atomicAdd(halves + 1, high);
}

// A thread's own running sum, which spares most values an atomic addition to the tally. Two doubles
// hold it, and only what they would round away goes to the tally at once.
struct ThreadSum {
    int64_t *tally;
    int dtype;
    double total = 0, error = 0;

    GR_DEVICE void spill(double x) const
    {
        const gr_term term = gr_term_of(x, dtype);
#pragma unroll
        for (int i = 0; i < 3; i++) add_atomically(tally + term.word + i, term.parts[i]);
    }

    GR_DEVICE void add(double x)
    {
        // Larger values could overflow the total.
        if (fabs(x) < 0x1p960) {
            const gr_long_sum high = gr_two_sum(total, x);
            const gr_long_sum low = gr_two_sum(error, high.error);
            total = high.total;
            error = low.total;
            x = low.error;
        }
        if (x != 0) spill(x);
    }
};

GR_DEVICE void tally_values(const ExactPass &job, int64_t first)
{
    using Tile = Map::Tile;
    const gr_launch &launch = job.launch;
    const Seat seat(launch);
    if (!job.is_marked(first + seat.output)) return;
    ThreadSum sum = {job.tally(seat.output), job.dtype};
    const bool skips_nan = launch.folds[job.result.first].skips_nan;
    const auto add = [&](Target target, const Tile &values, uint32_t mask) {
        if (target.first != job.result.first) return;
#pragma unroll
        for (int i = 0; i < Tile::N; i++) {
            const double x = job.dtype == GR_F64 ? values.get<double>(i) : values.get<float>(i);
            if (mask >> i & 1 && !(skips_nan && x != x)) sum.add(x);
        }
    };
    Cursor<Tile::W, Tile::Q> cursor(job.params, first + seat.output);
#pragma unroll 1
    for (int64_t tile = job.share.split; tile < launch.walk.n_tiles; tile += launch.splits) {
        cursor.seek(tile, seat.rank);
        Map::run(job.params, launch.code, cursor, add);
    }
    sum.spill(sum.total);
    sum.spill(sum.error);
}

GR_DEVICE void gather_partials(const ExactPass &job, int64_t first)
{
    const gr_launch &launch = job.launch;
    for (int i = threadIdx.x; i < launch.block_outputs * launch.state_pitch; i += blockDim.x) {
        const int64_t output = first + i / launch.state_pitch;
        if (!job.is_marked(output)) continue;
        int64_t total = 0;
#pragma unroll 16
        for (uint32_t split = 0; split < launch.splits; split++)
            total += job.partial(output, split)[i % launch.state_pitch];
        job.tally(0)[i] = total;
    }
}

} // namespace gr

extern "C" __global__ void GR_BOUNDS(GR_BLOCK_THREADS, GR_PROGRAM_SM_THREADS(Map::WIDTH))
    exact_pass(const __grid_constant__ gr_exact_parameter p)
{
    const gr::ExactPass job(p);
    job.each_group([&](int64_t first) { gr::tally_values(job, first); },
                   [&](int64_t output, int64_t *tally) {
                       if (job.launch.splits == 1)
                           return gr_exact_write(&job.result, job.dtype, tally,
                                                 job.address(output));
                       gr_tally_carry(tally, job.dtype);
                       int64_t *partial = job.partial(output, job.share.split);
                       for (int w = 0; w < job.launch.state_pitch; w++) partial[w] = tally[w];
                   });
}

extern "C" __global__ void __launch_bounds__(GR_BLOCK_THREADS)
    merge_tallies(const __grid_constant__ gr_exact_parameter p)
{
    const gr::ExactPass job(p);
    job.each_group([&](int64_t first) { gr::gather_partials(job, first); },
                   [&](int64_t output, int64_t *tally) {
                       gr_exact_write(&job.result, job.dtype, tally, job.address(output));
                   });
}
