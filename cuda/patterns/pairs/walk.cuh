// How a block of the pairwise pattern meets its columns. The ranks that share a row take
// the pages of each stage in turn.
#pragma once

#include "fold/merge.cuh"
#include "patterns/pairs/source.cuh"

namespace gr
{

// A block's rows all lie in one batch, so the last block of each may have fewer.
GR_DEVICE BlockShare share_of_pairs(const gr_launch &launch, const gr_pair_launch &pairs)
{
    BlockShare share(launch);
    const uint32_t block = blockIdx.x - share.split * launch.output_blocks;
    const uint32_t batch = block / pairs.row_blocks;
    const int64_t first_row = int64_t{block - batch * pairs.row_blocks} * launch.block_outputs;
    share.first_output = batch * pairs.n_rows + first_row;
    share.end_output = (batch + 1) * pairs.n_rows;
    return share;
}

template <class Layout> class PairWalk
{
  public:
    GR_DEVICE PairWalk(const Params &params, const gr_pair_launch &pairs, BlockShare share)
        : params(params), launch(params.launch), pairs(pairs), layout{pairs.layout}, share(share)
    {
    }

    // Calls f(tile) for each of this thread's tiles of N columns. The stages come in a scrambled
    // order. In their own, sorted points would keep bettering an extreme, which is slow work.
    template <int N, class F> GR_DEVICE void each_tile(int row, int rank, F f) const
    {
        copy_rows();
        const int record_at = pairs.records_at_bytes + row * layout.record_bytes();
        int64_t turn = 0;
        do {
            const int64_t first = (turn * launch.splits + share.split) * pairs.stage_columns;
            const int count = clamp_count(launch.length - first, pairs.stage_columns);
            __syncthreads();
            copy_columns(first, count);
            await_copies();
            __syncthreads();
#pragma unroll 1
            for (int page = rank; page * GR_PAIR_PAGE < count; page += launch.ranks) {
                const int skipped = page * GR_PAIR_PAGE;
                const PairTile<GR_PAIR_PAGE, Layout> whole = {
                    layout, record_at, page_at(page), 0, count - skipped, first + skipped};
#pragma unroll 1
                for (int i = 0; i * N < min(whole.n_left, GR_PAIR_PAGE); i++)
                    f(whole.template piece<N>(i));
            }
            turn += pairs.hop;
            if (turn >= pairs.n_turns) turn -= pairs.n_turns;
        } while (turn != 0);
    }

  private:
    GR_DEVICE int page_at(int page) const
    {
        return pairs.stage_at_bytes + page * layout.page_bytes();
    }

    // Copies what one row or column takes from an array, to places that are `spread` words apart.
    template <int UNROLLED>
    GR_DEVICE void copy(const gr_staged &staged, int64_t address, int to_bytes, int spread) const
    {
        const int64_t step_bytes = pairs.step_bytes[staged.array];
        to_bytes += staged.at_bytes;
        const auto copy_vector = [&](auto *to) GR_INLINED {
#pragma unroll(UNROLLED)
            for (int c = 0; c < staged.length; c++, to += spread, address += step_bytes)
                start_copy(*to, address);
        };
        if (staged.item_bytes == 4)
            copy_vector(shared_at<uint32_t>(to_bytes));
        else if (staged.is_counter)
            *shared_at<int64_t>(to_bytes) = address;
        else if (staged.item_bytes == 8)
            copy_vector(shared_at<uint2>(to_bytes));
        else if (staged.item_bytes == 2)
            *shared_at<uint32_t>(to_bytes) = read_global<uint16_t>(address);
        else
            *shared_at<uint32_t>(to_bytes) = read_global<uint8_t>(address);
    }

    // Spare records repeat the last row.
    GR_DEVICE void copy_rows() const
    {
#pragma unroll 1
        for (int row = threadIdx.x; row < launch.block_outputs; row += blockDim.x) {
            const int64_t output = gr_min(share.first_output + row, share.end_output - 1);
            const int record_at = pairs.records_at_bytes + row * layout.record_bytes();
#pragma unroll 1
            for (int a = 0; a < pairs.layout.n_row_arrays; a++) {
                const gr_staged &staged = pairs.layout.staged[a];
                copy<1>(staged, params.origin(staged.array, output), record_at, 1);
            }
        }
    }

    // The last page is filled up with the last column.
    GR_DEVICE void copy_columns(int64_t first, int count) const
    {
        const unsigned filled = (count + GR_PAIR_PAGE - 1) & -GR_PAIR_PAGE;
        layout.each_column_array([&](const gr_staged &staged) GR_INLINED {
            const int64_t origin = params.origin(staged.array, share.first_output);
#pragma unroll 1
            for (unsigned i = threadIdx.x; i < filled; i += blockDim.x) {
                const int64_t column = first + min(i, count - 1U);
                const int64_t address = origin + params.offset(pairs.columns, staged.array, column);
                const int place = i % GR_PAIR_PAGE * gr_staged_bytes(staged.item_bytes);
                copy<Layout::UNROLLED>(staged, address, page_at(i / GR_PAIR_PAGE) + place,
                                       GR_PAIR_PAGE);
            }
        });
    }

    const Params &params;
    const gr_launch &launch;
    const gr_pair_launch &pairs;
    const Layout layout;
    const BlockShare share;
};

} // namespace gr
