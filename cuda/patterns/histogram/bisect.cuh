// The walk of the store pattern, which stores each element's place in a sorted vector.
#pragma once

#include "patterns/histogram/rulers.cuh"
#include "sources/cursor.cuh"

namespace gr
{

template <class Word> GR_DEVICE void bisect_elements(const gr_bisecting &s, const Params &params)
{
    constexpr int W = GR_PACK_BYTES / 8, Q = GR_TILE_PACKS(8), N = W * Q; // To suit the places.
    const SearchTree<Word> tree(s.search.sorted, s.staged, s.dtype);
    const bool is_left = !s.search.is_right;
    tree.stage();
    __syncthreads();
    Cursor<W, Q> cursor(params, 0);
#pragma unroll 1
    for (int64_t tile = blockIdx.x; tile < params.launch.walk.n_tiles; tile += gridDim.x) {
        cursor.seek(tile, threadIdx.x);
        Registers<N * sizeof(Word)> values = {};
        cursor.template load<Word>(0, values);
        // To be less than a key is to be no greater than the one before it, if there is one.
        Word keys[N];
#pragma unroll
        for (int i = 0; i < N; i++) keys[i] = tree.key(values.template get<Word>(i)) - is_left;
        uint64_t ranks[N];
        tree.rank(keys, ranks);
        Registers<N * 8> places;
#pragma unroll
        for (int i = 0; i < N; i++) places.set(i, is_left && keys[i] == ~Word{} ? 0 : ranks[i]);
        cursor.template store<uint64_t>(params.launch.first_output, places);
    }
}

} // namespace gr
