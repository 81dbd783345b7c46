// The states of all of a program's folds, as words in shared or global memory.
#pragma once

#include "base/params.cuh"
#include "fold/fold.cuh"

namespace gr
{

// The words of all the folds for one output, `stride` apart.
template <class Stride, class Word = uint64_t> struct StateWords {
    Word *first;
    Stride stride;

    template <int R> GR_DEVICE State<R> get(int offset) const
    {
        gr_state s = {};
#pragma unroll
        for (int w = 0; w < Reducer<R>::words; w++) s.words[w] = first[(offset + w) * stride];
        return Reducer<R>::in(s);
    }

    template <int R> GR_DEVICE void set(int offset, State<R> state) const
    {
        gr_state s = {};
        Reducer<R>::in(s) = state;
#pragma unroll
        for (int w = 0; w < Reducer<R>::words; w++) first[(offset + w) * stride] = s.words[w];
    }

    GR_DEVICE gr_folded folded(gr_fold fold, int offset) const
    {
        gr_folded result = {fold, {}};
#pragma unroll
        for (int w = 0; w < GR_MAX_STATE_WORDS; w++)
            if (w < gr_state_words(fold.reducer))
                result.state.words[w] = first[(offset + w) * stride];
        return result;
    }
};

using SharedStates = StateWords<int>;

// Set number `index` of a block's states.
GR_DEVICE SharedStates shared_states(const gr_launch &launch, int index)
{
    return {shared_at<uint64_t>(launch.states_at_bytes) + index, launch.states_per_word};
}

// What one split of an output leaves for another block to merge.
GR_DEVICE StateWords<int64_t> partial_states(const gr_launch &launch, int64_t split, int64_t output)
{
    return {reinterpret_cast<uint64_t *>(launch.partials) + split * launch.n_kept + output,
            launch.splits * launch.n_kept};
}

template <class To, class From>
GR_DEVICE void copy_states(const gr_launch &launch, To to, From from)
{
#pragma unroll 1
    for (int w = 0; w < launch.state_words; w++)
        to.first[w * to.stride] = from.first[w * from.stride];
}

} // namespace gr
