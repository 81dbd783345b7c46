// The states of a named variant, in registers: one fold's, and perhaps a count.
#pragma once

#include "fold/warp.cuh"

namespace gr
{

template <int R, int DTYPE, bool COUNTED> struct Tally {
    static constexpr int WORDS = Reducer<R>::words + COUNTED;
    static constexpr bool is_counted = COUNTED;
    static constexpr bool can_be_plain = R != GR_R_moments; // Its results are variances.
    static constexpr bool merges_slowly = has_slow_merge<R>;
    State<R> state = Reducer<R>::identity();
    gr_count count = gr_count_identity();

    // For a tile that is usually whole, and so repays a second copy of the fold with no selects.
    template <int N, class Positions>
    GR_DEVICE void add(gr_fold f, Values<Value<DTYPE>, N> v, const Positions &positions)
    {
        if (f.skips_nan) v.drop_nans();
        f.skips_nan = false;
        if (v.mask == first_bits(N)) {
            v.mask = first_bits(N);
            add_masked(f, v, positions);
        } else {
            add_masked(f, v, positions);
        }
    }

    template <int N, class Positions>
    GR_DEVICE void add_masked(gr_fold f, Values<Value<DTYPE>, N> v, const Positions &positions)
    {
        if (f.skips_nan) v.drop_nans();
        if constexpr (COUNTED) count.bits += __popc(v.mask);
        fold<R, DTYPE>(state, f.least, v, positions);
    }

    GR_DEVICE Tally then(Tally next) const
    {
        return {Reducer<R>::merge(state, next.state), gr_count_merge(count, next.count)};
    }

    GR_DEVICE Tally of_lane(int lane) const
    {
        return {state_of_lane<R>(state, lane),
                COUNTED ? state_of_lane<GR_R_count>(count, lane) : count};
    }

    GR_DEVICE Tally of_team(int log2_team) const
    {
        return {merge_team<R>(state, log2_team),
                COUNTED ? merge_team<GR_R_count>(count, log2_team) : count};
    }

    template <class Words> GR_DEVICE void write(Words to) const
    {
        to.template set<R>(0, state);
        if constexpr (COUNTED) to.template set<GR_R_count>(Reducer<R>::words, count);
    }

    template <class Words> static GR_DEVICE Tally read(Words from)
    {
        Tally tally = {from.template get<R>(0)};
        if constexpr (COUNTED) tally.count = from.template get<GR_R_count>(Reducer<R>::words);
        return tally;
    }

    GR_DEVICE void finish(const gr_result &result, gr_fold f, int64_t length, int64_t at) const
    {
        gr_folded first = {{R, DTYPE, f.least, f.skips_nan}, {}};
        gr_folded counted = {{GR_R_count, DTYPE, false, false}, {}};
        Reducer<R>::in(first.state) = state;
        counted.state.count = count;
        gr_result_write(&result, first, COUNTED ? counted : first, length,
                        reinterpret_cast<void *>(at));
    }

    // For the result that gr_usual_result describes. With all of it constant, little code is left.
    GR_DEVICE void finish_usual(gr_fold f, int64_t at) const
    {
        finish(gr_usual_result(DTYPE, R, COUNTED), f, 0, at);
    }
};

} // namespace gr
