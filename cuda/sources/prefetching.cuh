// An interpreter loads one operand at a time, and would wait for memory at each. So it asks the L2
// cache for the next tile of them all before it maps this one.
#pragma once

#include "sources/cursor.cuh"

namespace gr
{

// `Base` is a Cursor. The operands in `code.prefetched` are dense along the only row.
template <class Base> class Prefetching : public Base
{
  public:
    GR_DEVICE Prefetching(const Params &params, int64_t output) : Base(params, output) {}

    template <class F> GR_DEVICE void each_tile(int64_t tile, int rank, F f)
    {
        Base::each_tile(tile, rank, [&]() GR_INLINED {
            if (this->params.launch.code.prefetched) ask();
            f();
        });
    }

  private:
    // A team's tiles make one run, in which each thread asks for a tile's worth.
    GR_DEVICE void ask() const
    {
        const Params &params = this->params;
        const int in_team = opaque(threadIdx.x) & params.launch.walk.team_mask;
        const int64_t own = this->first() + (this->ahead() + in_team * (Base::N - Base::PACK));
        if (own >= params.launch.walk.row_length) return;
#pragma unroll 1
        for (uint32_t left = params.launch.code.prefetched; left; left &= left - 1) {
            const int k = __ffs(left) - 1;
            prefetch_line(this->origin(k) + own * params.inner_stride(k));
        }
    }
};

} // namespace gr
