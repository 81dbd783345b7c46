// What a program is made of once csrc/gpu/compiled/generate.c has printed it as straight code. It
// is then a struct with:
//
//   Inputs, Outputs             Lists of an Input for each operand, and an Output for each value
//                               that is folded or stored
//   element(constants, in, out) maps one element. It gets each operand's Value from in(Input{}),
//                               and calls out(Output{}, value, whether the mask keeps it)
//
// Each step rounds as the interpreter's does, and holds its value in the same type.
#pragma once

#include "base/list.cuh"
#include "map/map.cuh"
#include "map/operations.cuh"

namespace gr
{

template <int K, int DTYPE, bool IS_COUNTER> struct Input {
    static constexpr int index = K, dtype = DTYPE;
    static constexpr bool is_counter = IS_COUNTER;
    using Type = Stored<DTYPE>;
};

template <bool IS_MASKED, int DTYPE, int... J> struct Output : Targets<DTYPE, J...> {
    static constexpr bool is_masked = IS_MASKED;
};

GR_DEVICE const int64_t *constants_of(const Params &params, const gr_code &code)
{
    return params.words + code.constants_at;
}

template <int DTYPE> GR_DEVICE Value<DTYPE> constant(const int64_t *words)
{
    Registers<16> held = {};
    held.set(0, words[0]);
    if constexpr (sizeof(Value<DTYPE>) > 8) held.set(1, words[1]);
    return held.template get<Value<DTYPE>>(0);
}

// A unary function ignores `b`.
template <int F, int DTYPE> GR_DEVICE auto applied(Value<DTYPE> a, Value<DTYPE> b = {})
{
    const auto result = Function<F>::of(Operand<DTYPE>(a), Operand<DTYPE>(b));
    if constexpr (sizeof result < 4)
        return static_cast<uint32_t>(result);
    else
        return result;
}

} // namespace gr
