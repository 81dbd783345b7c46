// Device functions of integers. Arithmetic goes through unsigned types, so that it wraps.
#pragma once

#include "math/types.cuh"

namespace gr::fn
{
namespace detail
{

template <class T> GR_MATH std::make_unsigned_t<T> bits(T a) { return a; }

template <class T> GR_MATH bool is_negative(T a)
{
    if constexpr (std::is_signed_v<T>)
        return a < 0;
    else
        return false;
}

template <class T> GR_MATH std::make_unsigned_t<T> magnitude(T a)
{
    return is_negative(a) ? 0 - bits(a) : bits(a);
}

template <class T> GR_MATH bool is_minus_one(T a) { return std::is_signed_v<T> && a == T(-1); }

template <class U> GR_MATH_CALL U euclid(U a, U b)
{
    while (b != 0) {
        U rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

template <class U> GR_MATH_CALL U power_by_squaring(U base, U exponent)
{
    U result = 1;
    for (; exponent != 0; exponent >>= 1, base *= base)
        if (exponent & 1) result *= base;
    return result;
}

} // namespace detail

template <class T, IfInteger<T> = 0> GR_MATH T negative(T a) { return 0 - detail::bits(a); }
template <class T, IfInteger<T> = 0> GR_MATH T absolute(T a) { return detail::magnitude(a); }
template <class T, IfInteger<T> = 0> GR_MATH T add(T a, T b) { return detail::bits(a) + b; }
template <class T, IfInteger<T> = 0> GR_MATH T subtract(T a, T b) { return detail::bits(a) - b; }
template <class T, IfInteger<T> = 0> GR_MATH T multiply(T a, T b) { return detail::bits(a) * b; }
template <class T, IfInteger<T> = 0> GR_MATH T square(T a) { return multiply(a, a); }
template <class T, IfInteger<T> = 0> GR_MATH T minimum(T a, T b) { return a < b ? a : b; }
template <class T, IfInteger<T> = 0> GR_MATH T maximum(T a, T b) { return a > b ? a : b; }

template <class T, IfInteger<T> = 0> GR_MATH T sign(T a)
{
    return detail::is_negative(a) ? T(-1) : T(a != 0);
}

// For zero NumPy casts an infinity, which on x86-64 gives the type's lowest value.
template <class T, IfInteger<T> = 0> GR_MATH T reciprocal(T a)
{
    if (a == 0) return detail::bits(T(std::is_signed_v<T>)) << (8 * sizeof(T) - 1);
    return detail::magnitude(a) == 1 ? a : 0;
}

template <class T, IfInteger<T> = 0> GR_MATH T power(T a, T b)
{
    return detail::power_by_squaring(detail::bits(a), detail::bits(b));
}

// A divisor of -1 is set aside because the lowest value over it overflows.
template <class T, IfInteger<T> = 0> GR_MATH T fmod(T a, T b)
{
    return b == 0 || detail::is_minus_one(b) ? 0 : a % b;
}

template <class T, IfInteger<T> = 0> GR_MATH T remainder(T a, T b)
{
    T rest = fmod(a, b);
    return rest != 0 && detail::is_negative(T(a ^ b)) ? rest + b : rest;
}

template <class T, IfInteger<T> = 0> GR_MATH T floor_divide(T a, T b)
{
    if (b == 0 || detail::is_minus_one(b)) return multiply(a, b);
    T quotient = a / b;
    return quotient - (quotient * b != a && detail::is_negative(T(a ^ b)));
}

template <class T, IfInteger<T> = 0> GR_MATH T gcd(T a, T b)
{
    return detail::euclid(detail::magnitude(a), detail::magnitude(b));
}

template <class T, IfInteger<T> = 0> GR_MATH T lcm(T a, T b)
{
    auto divisor = detail::bits(gcd(a, b));
    return divisor == 0 ? 0 : detail::magnitude(a) / divisor * detail::magnitude(b);
}

GR_MATH bool invert(bool a) { return !a; }
template <class T, IfInteger<T> = 0> GR_MATH T invert(T a) { return ~a; }
template <class T, IfInteger<T> = 0> GR_MATH T bitwise_and(T a, T b) { return a & b; }
template <class T, IfInteger<T> = 0> GR_MATH T bitwise_or(T a, T b) { return a | b; }
template <class T, IfInteger<T> = 0> GR_MATH T bitwise_xor(T a, T b) { return a ^ b; }

template <class T, IfInteger<T> = 0> GR_MATH uint8_t bitwise_count(T a)
{
#ifdef __CUDA_ARCH__
    return __popcll(detail::magnitude(a));
#else
    return __builtin_popcountll(detail::magnitude(a));
#endif
}

// A negative count shifts every bit out, as a count past the width does.
template <class T, IfInteger<T> = 0> GR_MATH T left_shift(T a, T b)
{
    return detail::bits(b) < 8 * sizeof(T) ? detail::bits(a) << b : 0;
}

template <class T, IfInteger<T> = 0> GR_MATH T right_shift(T a, T b)
{
    return detail::bits(b) < 8 * sizeof(T) ? a >> b : T(0) - detail::is_negative(a);
}

} // namespace gr::fn
