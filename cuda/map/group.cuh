// Applying a function to a few values at once. Some functions branch to handle rare arguments, and
// a branch for each value would keep their instructions from overlapping. Those have a quick form,
// which gives the same bits for the usual arguments, and a group branches only once.
#pragma once

#include "base/element.cuh"
#include "core/functions.h"

namespace gr
{

// The functions, by id.
template <int F> struct Function;

#define GR_ARGUMENTS_1 a
#define GR_ARGUMENTS_2 a, b
#define GR_FUNCTION_TYPE(name, count, set, gives, cost)                                            \
    template <> struct Function<GR_FN_##name> {                                                    \
        static constexpr int arity = count;                                                        \
        static constexpr unsigned dtypes = set;                                                    \
        static constexpr gr_length length = GR_##cost;                                             \
        template <class V> static GR_DEVICE auto of(V a, V b)                                      \
        {                                                                                          \
            return fn::name(GR_ARGUMENTS_##count);                                                 \
        }                                                                                          \
    };
GR_FUNCTIONS(GR_FUNCTION_TYPE)

// Where it exists, `of(a, b)` may stand in for the function if `suits(a, b)`. If it is
// short, it may be worked out before that is known.
template <int F, class V> struct Quick {
    static constexpr bool exists = false, is_short = false;
};

struct QuickForm {
    static constexpr bool exists = true, is_short = true;
};

// A step of Newton's method on the exact remainder rounds the quotient correctly. Any overflow or
// underflow on the way shows as a NaN or a tiny result.
template <> struct Quick<GR_FN_divide, float> : QuickForm {
    static GR_DEVICE float of(float a, float b)
    {
        const float reciprocal = fn::detail::close_reciprocal(b);
        const float quotient = a * reciprocal;
        return fmaf(reciprocal, fmaf(-b, quotient, a), quotient);
    }

    static GR_DEVICE bool suits(float a, float b)
    {
        return (fabsf(a) >= 0x1p-100F) & (fabsf(of(a, b)) >= 0x1p-100F);
    }
};

template <> struct Quick<GR_FN_reciprocal, float> : QuickForm {
    using Divide = Quick<GR_FN_divide, float>;

    static GR_DEVICE float of(float a, float) { return Divide::of(1, a); }
    static GR_DEVICE bool suits(float a, float) { return Divide::suits(1, a); }
};

template <> struct Quick<GR_FN_rough_divide, float> : QuickForm {
    static GR_DEVICE float of(float a, float b)
    {
        return fn::multiply(a, fn::detail::rough_reciprocal(b));
    }

    static GR_DEVICE bool suits(float, float b) { return fn::detail::has_rough_reciprocal(b); }
};

template <> struct Quick<GR_FN_sqrt, float> : QuickForm {
    static GR_DEVICE float of(float a, float) { return fn::detail::refined_sqrt(a); }
    static GR_DEVICE bool suits(float a, float) { return of(a, a) >= 0x1p-50F; }
};

template <> struct Quick<GR_FN_absolute, Complex<float>> : QuickForm {
    using Root = Quick<GR_FN_sqrt, float>;
    using V = Complex<float>;

    static GR_DEVICE float of(V a, V) { return Root::of(fn::detail::squared_length(a), 0); }
    static GR_DEVICE bool suits(V a, V) { return of(a, a) > 0x1p-49F; }
};

#ifdef __CUDA_ARCH__
// The library branches at this size, and drops the branch if it is told that it is never taken.
template <int F> struct QuickWave {
    static constexpr bool exists = true, is_short = false;

    static GR_DEVICE bool suits(float a, float) { return !(fabsf(a) >= 105615); }

    static GR_DEVICE float of(float a, float)
    {
        __builtin_assume(!(fabsf(a) >= 105615));
        return Function<F>::of(a, a);
    }
};

template <> struct Quick<GR_FN_sin, float> : QuickWave<GR_FN_sin> {
};
template <> struct Quick<GR_FN_cos, float> : QuickWave<GR_FN_cos> {
};
#endif

template <int F, class V> __device__ __noinline__ auto apply_slowly(V a, V b)
{
    return Function<F>::of(a, b);
}

// An exponent is nearly always a constant, so a group looks for its short form just once.
template <int COUNT, class A, class B, class Set> GR_DEVICE void raise_floats(A a, B b, Set set)
{
    float powers[COUNT] = {};
    bool all_suit = false;
    fn::detail::with_short_power(b(0), [&](auto halves) GR_INLINED {
        all_suit = true;
#pragma unroll
        for (int i = 0; i < COUNT; i++) {
            powers[i] = fn::detail::short_power<decltype(halves)::value>(a(i));
            all_suit &= (b(i) == b(0)) & fn::isfinite(powers[i]);
        }
    });
    if (__builtin_expect(!all_suit, false)) {
#pragma unroll
        for (int i = 0; i < COUNT; i++) powers[i] = fn::power(a(i), b(i));
    }
#pragma unroll
    for (int i = 0; i < COUNT; i++) set(i, powers[i]);
}

// Calls set(i, F of a(i) and b(i)) for each i below COUNT.
template <int F, int COUNT, class A, class B, class Set>
GR_DEVICE void apply_to_group(A a, B b, Set set)
{
    using V = decltype(a(0));
    if constexpr (F == GR_FN_power && std::is_same_v<V, float>) {
        raise_floats<COUNT>(a, b, set);
    } else if constexpr (Quick<F, V>::exists) {
        bool all_suit = true;
#pragma unroll
        for (int i = 0; i < COUNT; i++) all_suit &= Quick<F, V>::suits(a(i), b(i));
        if (__builtin_expect(all_suit, true)) {
#pragma unroll
            for (int i = 0; i < COUNT; i++) set(i, Quick<F, V>::of(a(i), b(i)));
        } else {
#pragma unroll
            for (int i = 0; i < COUNT; i++) set(i, apply_slowly<F>(a(i), b(i)));
        }
    } else {
#pragma unroll
        for (int i = 0; i < COUNT; i++) set(i, Function<F>::of(a(i), b(i)));
    }
}

} // namespace gr
