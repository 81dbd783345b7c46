// The tiled pattern. A block has some rows of x, and walks over tiles of the rows of y, which are
// the columns of the sums. It copies one step's panels while it adds up those of the step before.
#pragma once

#include "patterns/tiled/keepers.cuh"

namespace gr
{

template <class T, int TILE, bool IS_DISTANCE> class Tiled
{
    using Shape = TileShape<T, TILE>;
    using Best =
        std::conditional_t<std::is_floating_point_v<T>, BestOfRow<Shape, IS_DISTANCE>, NoBest>;

    const gr_tiled_launch &p;
    const gr_tiled &job;
    uint32_t column_split, inner_split, batch;
    int64_t first_row, first_column;
    PanelCopier<T, Shape::ROWS, Shape::ROWS> x;
    PanelCopier<T, Shape::COLUMNS, Shape::ROWS> y;
    int n_rows, n_columns, n_terms;

    static GR_DEVICE uint32_t take_digit(uint32_t &number, uint32_t base)
    {
        const uint32_t digit = number % base;
        number /= base;
        return digit;
    }

    GR_DEVICE void start_fill(typename Shape::Stage &stage, int column, int term) const
    {
        const int count = min(n_terms - term, GR_TILED_STEP);
        x.start(stage.x, job.x, p.x_lines, term * job.x.inner_stride, n_rows, count);
        y.start(stage.y, job.y, p.y_lines, column * job.y.row_stride + term * job.y.inner_stride,
                n_columns - column, count);
    }

    GR_DEVICE void keep_slab(typename Shape::Slab &slab, int column, Best &best) const
    {
        const int count = min(n_columns - column, Shape::SLAB);
        if (job.keeps == GR_KEEP_ALL) {
            const int64_t matrix = inner_split * job.n_batches + batch;
            const int64_t position = matrix * job.x.n_rows * job.y.n_rows + first_row * p.row_step +
                                     (first_column + column) * p.column_step;
            store_slab<Shape>(p, slab, position, n_rows, count);
        } else if (threadIdx.x < n_rows) {
            best.offer(slab.at[threadIdx.x], column, count);
        }
    }

  public:
    // Blocks that run together share their rows of x, which is the larger operand of a product.
    GR_DEVICE explicit Tiled(const gr_tiled_launch &p) : p(p), job(p.job)
    {
        uint32_t block = blockIdx.x;
        column_split = take_digit(block, p.columns.count);
        first_row = int64_t{take_digit(block, p.row_tiles)} * Shape::ROWS;
        inner_split = take_digit(block, p.steps.count);
        batch = block;

        first_column = start_of(column_split, p.columns) * Shape::COLUMNS;
        const int64_t end_column = start_of(column_split + 1, p.columns) * Shape::COLUMNS;
        const int64_t first_term = start_of(inner_split, p.steps) * GR_TILED_STEP;
        const int64_t end_term = start_of(inner_split + 1, p.steps) * GR_TILED_STEP;
        n_rows = clamp_count(job.x.n_rows - first_row, Shape::ROWS);
        n_columns = static_cast<int>(gr_min(end_column, job.y.n_rows) - first_column);
        n_terms = static_cast<int>(gr_min(end_term, job.length) - first_term);

        int64_t x_address =
            job.x.address + first_row * job.x.row_stride + first_term * job.x.inner_stride;
        int64_t y_address =
            job.y.address + first_column * job.y.row_stride + first_term * job.y.inner_stride;
#pragma unroll 1
        for (int d = 0; d < job.n_batch_axes; d++) {
            const uint32_t index = take_digit(block, static_cast<uint32_t>(job.batch_extents[d]));
            x_address += index * job.x.batch_strides[d];
            y_address += index * job.y.batch_strides[d];
        }
        x.aim(job.x, p.x_lines, x_address);
        y.aim(job.y, p.y_lines, y_address);
    }

    GR_DEVICE void run() const
    {
        auto &shared = *shared_at<typename Shape::Shared>(0);
        Best best(job);
        int stage = 0;
        start_fill(shared.stages[stage], 0, 0);
#pragma unroll 1
        for (int column = 0; column < n_columns; column += Shape::COLUMNS) {
            TileSums<Shape, IS_DISTANCE> sums;
#pragma unroll 1
            for (int term = 0;; term += GR_TILED_STEP) {
                const bool is_last = n_terms - term <= GR_TILED_STEP;
                const int next_column = is_last ? column + Shape::COLUMNS : column;
                await_copies();
                __syncthreads();
                if (next_column < n_columns)
                    start_fill(shared.stages[stage ^ 1], next_column,
                               is_last ? 0 : term + GR_TILED_STEP);
                sums.add_step(shared.stages[stage], min(n_terms - term, GR_TILED_STEP));
                stage ^= 1;
                if (is_last) break;
                sums.end_step(term);
            }
            sums.finish();
#pragma unroll 1
            for (int b = 0; b < Shape::N_SLABS && column + b * Shape::SLAB < n_columns; b++) {
                sums.write_slab(b, shared.slab);
                __syncwarp();
                keep_slab(shared.slab, column + b * Shape::SLAB, best);
                __syncwarp();
            }
        }
        if (job.keeps != GR_KEEP_ALL && threadIdx.x < n_rows) {
            const int64_t row = batch * job.x.n_rows + first_row + threadIdx.x;
            best.finish((row * job.splits + column_split) * job.k, first_column);
        }
    }
};

} // namespace gr
