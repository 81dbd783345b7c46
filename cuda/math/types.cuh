// The types that device functions work on, and conversions between them.
#pragma once

#include "core/base.h"

// GR_MATH_CALL is for long, rare code, which would cost the kernel that inlined it registers.
#ifdef __CUDACC__
#define GR_MATH [[maybe_unused]] static __device__ __forceinline__
#define GR_MATH_CALL [[maybe_unused]] static __device__ __noinline__
#else
#define GR_MATH [[maybe_unused]] static inline
#define GR_MATH_CALL [[maybe_unused]] static
#endif

namespace gr
{

template <class T> struct alignas(2 * sizeof(T)) Complex {
    T re, im;
};

template <class T> inline constexpr bool is_complex = false;
template <class T> inline constexpr bool is_complex<Complex<T>> = true;

// These limit a template to one kind of type: `template <class T, IfReal<T> = 0>`.
template <class T> using IfInteger = std::enable_if_t<std::is_integral_v<T>, int>;
template <class T> using IfReal = std::enable_if_t<std::is_floating_point_v<T>, int>;
template <class T> using IfScalar = std::enable_if_t<std::is_arithmetic_v<T>, int>;

// As ndarray.astype, for values that `To` can hold.
template <class To, class From> GR_MATH To convert(From a)
{
    if constexpr (is_complex<To>) {
        using Part = decltype(To::re);
        if constexpr (is_complex<From>)
            return {Part(a.re), Part(a.im)};
        else
            return {Part(a), Part(0)};
    } else if constexpr (is_complex<From>) {
        if constexpr (std::is_same_v<To, bool>)
            return a.re != 0 || a.im != 0;
        else
            return convert<To>(a.re);
    } else if constexpr (std::is_same_v<To, bool>) {
        return a != 0;
    } else if constexpr (std::is_unsigned_v<To> && std::is_floating_point_v<From>) {
        // A GPU would clamp a negative value to zero, where NumPy wraps it.
        return a < 0 ? To(std::make_signed_t<To>(a)) : To(a);
    } else {
        return To(a);
    }
}

} // namespace gr
