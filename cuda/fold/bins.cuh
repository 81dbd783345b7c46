// A reducer's state as the terms of a bin (see gr_bin_form): what each value gives to each term,
// and the state that the terms stand for in the end.
#pragma once

#include "fold/fold.cuh"
#include "fold/warp.cuh"
#include "gpu/abi/groups_launch.h"

namespace gr
{

GR_DEVICE uint64_t word_of(double x) { return bit_cast<uint64_t>(x); }
GR_DEVICE double real_of(uint64_t word) { return bit_cast<double>(word); }

// Products are held relative to the bits of 1, which makes a zeroed word neutral.
constexpr uint64_t REAL_ONE = 0x3FF0000000000000;

template <int OP> GR_DEVICE uint64_t combine(uint64_t a, uint64_t b)
{
    if constexpr (OP == GR_BIN_ADD) return a + b;
    if constexpr (OP == GR_BIN_ADD_REAL || OP == GR_BIN_ADD_LONG)
        return word_of(real_of(a) + real_of(b));
    if constexpr (OP == GR_BIN_MULTIPLY) return (a ^ 1) * (b ^ 1) ^ 1;
    if constexpr (OP == GR_BIN_MULTIPLY_REAL)
        return word_of(real_of(a ^ REAL_ONE) * real_of(b ^ REAL_ONE)) ^ REAL_ONE;
    if constexpr (OP == GR_BIN_MAX) return a > b ? a : b;
    if constexpr (OP == GR_BIN_OR) return a | b;
    if constexpr (OP == GR_BIN_XOR) return a ^ b;
}

// Combines a value with a term that no other thread has. `to_error` leads from the first word of an
// ADD_LONG term to its second.
template <int OP, class Offset>
GR_DEVICE void combine_into(uint64_t *word, Offset to_error, uint64_t value)
{
    if constexpr (OP == GR_BIN_ADD_LONG) {
        const gr_long_sum sum = gr_two_sum(real_of(*word), real_of(value));
        *word = word_of(sum.total);
        word[to_error] = word_of(real_of(word[to_error]) + sum.error);
    } else {
        *word = combine<OP>(*word, value);
    }
}

GR_DEVICE double add_atomically(uint64_t *word, double x)
{
    return atomicAdd(reinterpret_cast<double *>(word), x);
}

template <int OP, class Offset>
GR_DEVICE void combine_atomically(uint64_t *word, Offset to_error, uint64_t value)
{
    auto *at = reinterpret_cast<unsigned long long *>(word);
    if constexpr (OP == GR_BIN_ADD) {
        atomicAdd(at, value);
    } else if constexpr (OP == GR_BIN_ADD_REAL) {
        add_atomically(word, real_of(value));
    } else if constexpr (OP == GR_BIN_ADD_LONG) {
        // The atomic returns what it added to, from which its rounding error follows exactly.
        const double before = add_atomically(word, real_of(value));
        const double error = gr_two_sum(before, real_of(value)).error;
        if (error != 0) add_atomically(word + to_error, error);
    } else if constexpr (OP == GR_BIN_MAX) {
        atomicMax(at, value);
    } else if constexpr (OP == GR_BIN_OR) {
        atomicOr(at, value);
    } else if constexpr (OP == GR_BIN_XOR) {
        atomicXor(at, value);
    } else {
        // Taking the word out never fails, as a compare-and-swap would under contention: whoever
        // finds that another has put something back meanwhile takes that along too.
        do {
            value = atomicExch(at, combine<OP>(atomicExch(at, 0), value));
        } while (value != 0);
    }
}

// Atomics on one word take turns. So a label that many of a warp's rows share, because labels
// are sorted or one is common, is combined in registers first. The warp tries the label that
// was hot in its last tile, then others until one fails. Returns the rows that are left.
// Each value is rounded at most N + 4 times here, which for doubles is 6 of the 8 eps allowed.
// Neighbouring lanes have 2^log2_columns different columns, and `hot` is the thread's to keep.
template <int OP, int N, class Deposit>
GR_DEVICE uint32_t deposit_hot(const uint32_t (&labels)[N], const uint64_t (&terms)[N],
                               uint32_t live, int log2_columns, int hot_votes, uint32_t &hot,
                               Deposit deposit)
{
    uint32_t candidate = hot;
#pragma unroll 1
    for (bool is_first = true, keeps_hot = false;; is_first = false) {
        uint32_t alike = 0;
#pragma unroll
        for (int i = 0; i < N; i++) alike |= labels[i] == candidate ? 1U << i : 0;
        alike &= live;
        const uint32_t votes = __ballot_sync(ALL_LANES, __popc(alike) > log2_columns / 2);
        if (__popc(votes) >= hot_votes) {
            uint64_t total = 0;
#pragma unroll
            for (int i = 0; i < N; i++)
                if (alike >> i & 1) total = combine<OP>(total, terms[i]);
#pragma unroll 1
            for (int distance = GR_WARP / 2; distance >> log2_columns; distance /= 2)
                total = combine<OP>(total, __shfl_xor_sync(ALL_LANES, total, distance));
            if (lane_id() >> log2_columns == 0 && total != 0) deposit(candidate, total);
            live &= ~alike;
            if (!keeps_hot) hot = candidate;
            keeps_hot = true;
        } else if (!is_first) {
            return live;
        }
        const uint32_t busy = __ballot_sync(ALL_LANES, live);
        if (!busy) return 0;
#pragma unroll
        for (int i = 0; i < N; i++) candidate = live >> i & 1 ? labels[i] : candidate;
        candidate = __shfl_sync(ALL_LANES, candidate, __ffs(busy) - 1);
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

    // Term w of a form, which is ADD_REAL or ADD_LONG.
    GR_DEVICE gr_long_sum sum(gr_bin_form form, int w) const
    {
        const int to_error = gr_long_terms(form);
        return {real(w), to_error ? real(w + to_error) : 0};
    }

    GR_DEVICE double rounded_sum(gr_bin_form form, int w) const
    {
        return gr_long_sum_finish({}, sum(form, w)).re;
    }

    // For moments, once the first pass has left a count and a sum. The mean is rounded to a float's
    // 24 bits, so that equal values are exactly at the center however many they are.
    GR_DEVICE double center() const
    {
        constexpr uint64_t last_bit = uint64_t{1} << (53 - 24);
        const double mean = real(1) * (1 / real(0));
        return is_finite(mean) ? real_of((word_of(mean) + last_bit / 2) & ~(last_bit - 1)) : 0;
    }

    // For log_sum, once the first pass has left the rank of the greatest value.
    GR_DEVICE double top() const
    {
        return gr_extreme_finish({GR_R_extreme, GR_F64, false, false}, {(*this)[0]}).re;
    }
};

// The most terms that the reducer has, for any of its dtypes.
template <int R> GR_CONSTEXPR int most_terms()
{
    int most = 0;
    for (int dtype = 0; dtype < GR_DTYPE_COUNT; dtype++)
        if (Reducer<R>::dtypes >> dtype & 1 && gr_bin_form_of(R, dtype).n_terms > most)
            most = gr_bin_form_of(R, dtype).n_terms;
    return most;
}

// What a value gives to term w. A term of the second pass may read those of the first in `bin`.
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
        if ((x.re == top) != (w == 1)) return 0; // Term 1 counts the ties, and term 2 has the rest.
        return word_of(w == 1 ? 1 : exp(x.re - top));
    } else if constexpr (R == GR_R_norm) {
        return lifted.norm.band == w - 1 ? word_of(lifted.norm.squares) : 0;
    } else if constexpr (R == GR_R_complex_sum) {
        return word_of(w == 0 ? x.re : x.im);
    } else {
        static_assert(most_terms<R>() == 1, "a form with several terms needs a case here");
        gr_state neutral = {};
        Reducer<R>::in(neutral) = Reducer<R>::identity();
        return first ^ neutral.words[0];
    }
}

template <int R> GR_DEVICE State<R> state_of(gr_bin_form form, Bin bin)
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
        const double rest = (bin.real(1) - 1) + bin.rounded_sum(form, 2);
        if (bin[0]) s.log_sum = {top, is_finite(top) ? rest : 0};
    } else if constexpr (R == GR_R_norm) {
        for (int w = 0; w < 3; w++)
            if (bin[w]) s.norm = gr_norm_merge(s.norm, {w - 1, bin.rounded_sum(form, w)});
    } else if constexpr (R == GR_R_complex_sum) {
        s.complex_sum = {bin.sum(form, 0), bin.sum(form, 1)};
    } else if constexpr (R == GR_R_long_sum) {
        s.long_sum = bin.sum(form, 0);
    } else {
        static_assert(Reducer<R>::words == 1, "a state of several words needs a case here");
        s.words[0] ^= bin[0];
    }
    return Reducer<R>::in(s);
}

} // namespace gr
