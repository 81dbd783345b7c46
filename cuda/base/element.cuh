// The dtypes as C++ types, and the step from a dtype known at run time to code for that type.
#pragma once

#include "core/element.h"
#include "gpu/abi/widths.h"
#include "math/functions.cuh"

#define GR_DEVICE __device__ __forceinline__
// For a long lambda. Left as a call, it would send all that it captures to local memory.
#define GR_INLINED __attribute__((always_inline))

namespace gr
{

template <int N> using Constant = std::integral_constant<int, N>;

// How a dtype lies in memory (Stored), and what kernels compute it in (Value).
template <class S, class V = S> struct ElementOf {
    using Stored = S;
    using Value = V;
    static GR_DEVICE V widen(S x) { return x; }
    static GR_DEVICE S narrow(V x) { return static_cast<S>(x); }
    static GR_DEVICE V rounded(V x) { return narrow(x); } // To a value that can be stored.
};

template <int DTYPE> struct Element;
template <> struct Element<GR_I8> : ElementOf<int8_t, int32_t> {
};
template <> struct Element<GR_I16> : ElementOf<int16_t, int32_t> {
};
template <> struct Element<GR_I32> : ElementOf<int32_t> {
};
template <> struct Element<GR_I64> : ElementOf<int64_t> {
};
template <> struct Element<GR_U8> : ElementOf<uint8_t, uint32_t> {
};
template <> struct Element<GR_U16> : ElementOf<uint16_t, uint32_t> {
};
template <> struct Element<GR_U32> : ElementOf<uint32_t> {
};
template <> struct Element<GR_U64> : ElementOf<uint64_t> {
};
template <> struct Element<GR_F32> : ElementOf<float> {
};
template <> struct Element<GR_F64> : ElementOf<double> {
};
template <> struct Element<GR_C64> : ElementOf<Complex<float>> {
};
template <> struct Element<GR_C128> : ElementOf<Complex<double>> {
};

template <> struct Element<GR_BOOL> : ElementOf<uint8_t, uint32_t> {
    static GR_DEVICE uint32_t widen(uint8_t x) { return x != 0; }
    static GR_DEVICE uint32_t rounded(uint32_t x) { return widen(narrow(x)); }
};

// The GPU's conversions make every NaN positive, which copysign and signbit would show.
template <> struct Element<GR_F16> : ElementOf<uint16_t, float> {
    static GR_DEVICE float widen(uint16_t x)
    {
        return copysignf(gr_f16_to_float(x), gr_float_from_bits(uint32_t{x} << 16));
    }

    static GR_DEVICE uint16_t narrow(float x)
    {
        return (gr_f16_from_float(x) & 0x7FFF) | (gr_float_bits(x) >> 16 & 0x8000);
    }

    static GR_DEVICE float rounded(float x)
    {
        return copysignf(gr_f16_to_float(gr_f16_from_float(x)), x);
    }
};

template <> struct Element<GR_BF16> : ElementOf<uint16_t, float> {
    static GR_DEVICE float widen(uint16_t x) { return gr_bf16_to_float(x); }
    static GR_DEVICE uint16_t narrow(float x) { return gr_bf16_from_float(x); }

    static GR_DEVICE float rounded(float x)
    {
        uint32_t bits;
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(x), "f"(0.0F));
#else
        bits = (x != x ? 0x7FFFU : narrow(x)) << 16; // The NaN that the instruction gives.
#endif
        return copysignf(gr_float_from_bits(bits), x);
    }
};

template <int DTYPE> using Stored = typename Element<DTYPE>::Stored;
template <int DTYPE> using Value = typename Element<DTYPE>::Value;

#define GR_DTYPE_CASE(id, ...)                                                                     \
    if constexpr (constexpr int DTYPE = GR_DTYPE_COUNT - 1 - GR_##id; SET >> DTYPE & 1) {          \
        if (dtype == DTYPE) return f(Constant<DTYPE>{});                                           \
    }

// Calls f(Constant<dtype>) if the dtype is in SET. It tries the last first, which suits the floats.
// A recursion would have nvcc copy the code of each case once for every level.
template <unsigned SET, class F> GR_DEVICE void with_dtype(int dtype, F &&f)
{
    GR_DTYPES(GR_DTYPE_CASE)
}

template <class V> GR_DEVICE bool is_nan(V x)
{
    if constexpr (is_complex<V>)
        return x.re != x.re || x.im != x.im;
    else
        return x != x;
}

template <class V> GR_DEVICE gr_value to_value(V x)
{
    if constexpr (is_complex<V>)
        return gr_complex(x.re, x.im);
    else if constexpr (std::is_floating_point_v<V>)
        return gr_real(x);
    else
        return gr_integer(static_cast<uint64_t>(x));
}

} // namespace gr
