// What a program is made of once csrc/gpu/compiled/generate.c has printed it as straight code. It
// is then a struct with:
//
//   Inputs, Outputs             Lists of an Input for each operand, and an Output for each value
//                               that is folded or stored
//   element(constants, in, out) maps one element. It gets each operand's Value from in(Input{}),
//                               and calls out(Output{}, value, whether the mask keeps it)
//
// In place of one element it may be given a Group of them, and then takes each step for them all.
// Each step rounds as the interpreter's does, and holds its value in the same type.
#pragma once

#include "base/list.cuh"
#include "map/lookup.cuh"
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

template <class V, int LENGTH> using Group = TypedTile<V, LENGTH>;

// Even among groups, a value that is made from constants alone stays single.
template <class V> constexpr int group_length = 0;
template <class V, int LENGTH> constexpr int group_length<Group<V, LENGTH>> = LENGTH;

template <class V> GR_DEVICE auto member(const V &x, int i)
{
    if constexpr (group_length < V >> 0)
        return x.x[i];
    else
        return x;
}

// The group of each f(i), or for a length of 0 a single value.
template <int LENGTH, class F> GR_DEVICE auto group_of(F f)
{
    if constexpr (LENGTH == 0) {
        return f(0);
    } else {
        Group<decltype(f(0)), LENGTH> group;
#pragma unroll
        for (int i = 0; i < LENGTH; i++) group.x[i] = f(i);
        return group;
    }
}

// A unary function ignores `b`.
template <int F, int DTYPE, class A, class B = Value<DTYPE>>
GR_DEVICE auto applied(const A &a, const B &b = {})
{
    using V = Operand<DTYPE>;
    using Result = decltype(Function<F>::of(V{}, V{}));
    using Held = std::conditional_t<sizeof(Result) < 4, uint32_t, Result>;
    constexpr int N = group_length<A> | group_length<B>;
    if constexpr (N == 0) {
        return Held(Function<F>::of(V(a), V(b)));
    } else {
        Group<Held, N> group;
        apply_to_group<F, N>([&](int i) { return V(member(a, i)); },
                             [&](int i) { return V(member(b, i)); },
                             [&](int i, Result x) { group.x[i] = x; });
        return group;
    }
}

// The usual way for a program to apply its functions. The other is in guessing.cuh.
struct Carefully {
    template <int F, int DTYPE, class... Arguments>
    GR_DEVICE auto apply(const Arguments &...arguments) const
    {
        return applied<F, DTYPE>(arguments...);
    }
};

template <int TO, class V, int N> GR_DEVICE auto cast_to(Group<V, N> a)
{
    return group_of<N>([&](int i) { return cast_to<TO>(a.x[i]); });
}

template <class C, class A, class B> GR_DEVICE auto chosen(const C &test, const A &a, const B &b)
{
    return group_of<group_length<C> | group_length<A> | group_length<B>>(
        [&](int i) { return member(test, i) ? member(a, i) : member(b, i); });
}

template <int OPCODE, int DTYPE, class Indices>
GR_DEVICE auto looked_up(const int64_t *constant, const Indices &indices)
{
    using Index = decltype(member(indices, 0));
    Lookup table(constant);
    const auto values = group_of<group_length<Indices>>([&](int i) {
        const int64_t place = table.locate(member(indices, i), Index(-1) < Index(1));
        if constexpr (OPCODE == GR_LOCATE)
            return place;
        else
            return Element<DTYPE>::widen(Lookup::element_at<Stored<DTYPE>>(place));
    });
    table.report();
    return values;
}

} // namespace gr
