// A reducer's state as the words of a bin (see gr_bin_form): what each value adds to each word, and
// the state that the words stand for in the end.
#pragma once

#include "fold/fold.cuh"
#include "gpu/abi/keyed_launch.h"

namespace gr
{

GR_DEVICE uint64_t word_of(double x) { return bit_cast<uint64_t>(x); }
GR_DEVICE double real_of(uint64_t word) { return bit_cast<double>(word); }

// Products are held relative to the bits of 1, which makes a zeroed word neutral.
constexpr uint64_t REAL_ONE = 0x3FF0000000000000;

template <int OP> GR_DEVICE uint64_t combine(uint64_t a, uint64_t b)
{
    if constexpr (OP == GR_BIN_ADD) return a + b;
    if constexpr (OP == GR_BIN_ADD_REAL) return word_of(real_of(a) + real_of(b));
    if constexpr (OP == GR_BIN_MULTIPLY) return (a ^ 1) * (b ^ 1) ^ 1;
    if constexpr (OP == GR_BIN_MULTIPLY_REAL)
        return word_of(real_of(a ^ REAL_ONE) * real_of(b ^ REAL_ONE)) ^ REAL_ONE;
    if constexpr (OP == GR_BIN_MAX) return a > b ? a : b;
    if constexpr (OP == GR_BIN_OR) return a | b;
    if constexpr (OP == GR_BIN_XOR) return a ^ b;
}

template <int OP> GR_DEVICE void combine_atomically(uint64_t *word, uint64_t term)
{
    auto *at = reinterpret_cast<unsigned long long *>(word);
    if constexpr (OP == GR_BIN_ADD) {
        atomicAdd(at, term);
    } else if constexpr (OP == GR_BIN_ADD_REAL) {
        atomicAdd(reinterpret_cast<double *>(word), real_of(term));
    } else if constexpr (OP == GR_BIN_MAX) {
        atomicMax(at, term);
    } else if constexpr (OP == GR_BIN_OR) {
        atomicOr(at, term);
    } else if constexpr (OP == GR_BIN_XOR) {
        atomicXor(at, term);
    } else {
        // Taking the word out never fails, as a compare-and-swap would under contention: whoever
        // finds that another has put something back meanwhile takes that along too.
        do {
            term = atomicExch(at, combine<OP>(atomicExch(at, 0), term));
        } while (term != 0);
    }
}

#define GR_BIN_OP_CASE(op)                                                                         \
    case GR_BIN_##op: f(Constant<GR_BIN_##op>{}); break;

// Calls f(Constant<op>).
template <class F> GR_DEVICE void with_bin_op(int op, F f)
{
    switch (op) {
        GR_BIN_OPS(GR_BIN_OP_CASE)
    }
}

// The words of one bin, `stride` apart.
struct Bin {
    const uint64_t *first;
    int64_t stride;

    GR_DEVICE uint64_t operator[](int w) const { return __ldg(first + w * stride); }
    GR_DEVICE double real(int w) const { return real_of((*this)[w]); }

    // For moments, once the first pass has left a count and a sum.
    GR_DEVICE double center() const
    {
        const double mean = real(1) * (1 / real(0));
        return is_finite(mean) ? mean : 0;
    }

    // For log_sum, once the first pass has left the rank of the greatest value.
    GR_DEVICE double top() const
    {
        return gr_extreme_finish({GR_R_extreme, GR_F64, false, false}, {(*this)[0]}).re;
    }
};

// What a value gives to word w. A word of the second pass may read those of the first in `bin`.
template <int R> GR_DEVICE uint64_t term_of(gr_fold f, gr_value x, int64_t index, int w, Bin bin)
{
    gr_state lifted = {};
    Reducer<R>::in(lifted) = Reducer<R>::lift(f, x, index);
    const uint64_t first = lifted.words[0];
    if constexpr (R == GR_R_arg_extreme) {
        return w == 0 ? first : first == bin[0] ? GR_NO_INDEX - index : 0;
    } else if constexpr (R == GR_R_moments) {
        if (w < 2) return word_of(w == 0 ? 1 : x.re);
        const double deviation = x.re - bin.center();
        return word_of(w == 2 ? deviation : deviation * deviation + lifted.moments.squares);
    } else if constexpr (R == GR_R_log_sum) {
        if (w == 0) return gr_extreme_lift(f, x, index).rank;
        const double top = bin.top();
        if ((x.re == top) != (w == 1)) return 0; // Word 1 counts the ties, and word 2 has the rest.
        return word_of(w == 1 ? 1 : exp(x.re - top));
    } else if constexpr (R == GR_R_norm) {
        return lifted.norm.band == w - 1 ? word_of(lifted.norm.squares) : 0;
    } else if constexpr (R == GR_R_complex_sum) {
        return word_of(w == 0 ? x.re : x.im);
    } else {
        gr_state neutral = {};
        Reducer<R>::in(neutral) = Reducer<R>::identity();
        return first ^ neutral.words[0];
    }
}

template <int R> GR_DEVICE State<R> state_of(Bin bin)
{
    gr_state s = {};
    Reducer<R>::in(s) = Reducer<R>::identity();
    if constexpr (R == GR_R_arg_extreme) {
        s.arg_extreme = {bin[0], static_cast<int64_t>(GR_NO_INDEX - bin[1])};
    } else if constexpr (R == GR_R_moments) {
        if (bin[0])
            s.moments = gr_moments_about(bin.center(), bin.real(0), bin.real(2), bin.real(3));
    } else if constexpr (R == GR_R_log_sum) {
        const double top = bin.top();
        if (bin[0]) s.log_sum = {top, is_finite(top) ? (bin.real(1) - 1) + bin.real(2) : 0};
    } else if constexpr (R == GR_R_norm) {
        for (int w = 0; w < 3; w++)
            if (bin[w]) s.norm = gr_norm_merge(s.norm, {w - 1, bin.real(w)});
    } else if constexpr (R == GR_R_complex_sum) {
        s.complex_sum = {{bin.real(0), 0}, {bin.real(1), 0}};
    } else {
        s.words[0] ^= bin[0];
    }
    return Reducer<R>::in(s);
}

template <int R> constexpr bool is_locked = R == GR_R_complex_prod || R == GR_R_complex_extreme;

// The state of a locked reducer, behind a flag.
struct Cell {
    enum : unsigned long long { UNUSED, LOCKED, FILLED };
    volatile uint64_t *words;

    template <int R> GR_DEVICE State<R> state(uint64_t flag) const
    {
        gr_state s = {};
#pragma unroll
        for (int w = 0; w < Reducer<R>::words; w++) s.words[w] = words[1 + w];
        return flag == FILLED ? Reducer<R>::in(s) : Reducer<R>::identity();
    }

    template <int R> GR_DEVICE void merge(State<R> other) const
    {
        auto *flag = reinterpret_cast<unsigned long long *>(const_cast<uint64_t *>(words));
        for (bool done = false; !done;) {
            const uint64_t before = atomicExch(flag, LOCKED);
            done = before != LOCKED;
            if (!done) continue;
            __threadfence();
            gr_state s = {};
            Reducer<R>::in(s) = Reducer<R>::merge(state<R>(before), other);
#pragma unroll
            for (int w = 0; w < Reducer<R>::words; w++) words[1 + w] = s.words[w];
            __threadfence();
            atomicExch(flag, FILLED);
        }
    }
};

GR_DEVICE Cell cell_of(const gr_grouping &g, const gr_launch &launch, int j, int replica,
                       int64_t bin)
{
    const int64_t table = g.places[j] * g.n_replicas + replica;
    return {g.cells + (table * g.n_labels * launch.n_kept + bin) * GR_CELL_WORDS};
}

} // namespace gr
