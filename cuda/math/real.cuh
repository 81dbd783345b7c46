// Device functions of float and double.
#pragma once

#include "math/own.cuh"

namespace gr::fn
{

// nvcc never fuses these intrinsics, so `a * b + c` in a map rounds twice, as it does in NumPy.
#ifdef __CUDA_ARCH__
GR_MATH float add(float a, float b) { return __fadd_rn(a, b); }
GR_MATH double add(double a, double b) { return __dadd_rn(a, b); }
GR_MATH float multiply(float a, float b) { return __fmul_rn(a, b); }
GR_MATH double multiply(double a, double b) { return __dmul_rn(a, b); }
#else
template <class T, IfReal<T> = 0> GR_MATH T add(T a, T b) { return a + b; }
template <class T, IfReal<T> = 0> GR_MATH T multiply(T a, T b) { return a * b; }
#endif

template <class T, IfReal<T> = 0> GR_MATH T subtract(T a, T b) { return add(a, -b); }
template <class T, IfReal<T> = 0> GR_MATH T divide(T a, T b) { return a / b; }
template <class T, IfReal<T> = 0> GR_MATH T negative(T a) { return -a; }
template <class T, IfReal<T> = 0> GR_MATH T square(T a) { return multiply(a, a); }
template <class T, IfReal<T> = 0> GR_MATH T reciprocal(T a) { return 1 / a; }

GR_MATH float rough_divide(float a, float b)
{
    return detail::has_rough_reciprocal(b) ? multiply(a, detail::rough_reciprocal(b)) : a / b;
}

template <class T, IfScalar<T> = 0> GR_MATH bool equal(T a, T b) { return a == b; }
template <class T, IfScalar<T> = 0> GR_MATH bool not_equal(T a, T b) { return a != b; }
template <class T, IfScalar<T> = 0> GR_MATH bool less(T a, T b) { return a < b; }
template <class T, IfScalar<T> = 0> GR_MATH bool less_equal(T a, T b) { return a <= b; }

template <class T, IfReal<T> = 0> GR_MATH T minimum(T a, T b) { return a < b || a != a ? a : b; }
template <class T, IfReal<T> = 0> GR_MATH T maximum(T a, T b) { return a > b || a != a ? a : b; }

// Not the C library's: on the host, those do not skip a signalling NaN.
template <class T, IfReal<T> = 0> GR_MATH T fmin(T a, T b) { return a < b || b != b ? a : b; }
template <class T, IfReal<T> = 0> GR_MATH T fmax(T a, T b) { return a > b || b != b ? a : b; }

template <class T, IfReal<T> = 0> GR_MATH bool isnan(T a) { return a != a; }
template <class T, IfReal<T> = 0> GR_MATH bool isinf(T a) { return ::fabs(a) == T(INFINITY); }
template <class T, IfReal<T> = 0> GR_MATH bool isfinite(T a) { return ::fabs(a) < T(INFINITY); }
template <class T, IfReal<T> = 0> GR_MATH bool signbit(T a) { return ::signbit(a); }

// Where the C library has NumPy's function: NumPy's name, then C's.
#define GR_UNARY_FROM_C(name, c_name)                                                              \
    template <class T, IfReal<T> = 0> GR_MATH T name(T a) { return ::c_name(a); }
#define GR_BINARY_FROM_C(name, c_name)                                                             \
    template <class T, IfReal<T> = 0> GR_MATH T name(T a, T b) { return ::c_name(a, b); }

GR_UNARY_FROM_C(absolute, fabs)
GR_UNARY_FROM_C(floor, floor)
GR_UNARY_FROM_C(ceil, ceil)
GR_UNARY_FROM_C(trunc, trunc)
GR_UNARY_FROM_C(rint, rint)
GR_UNARY_FROM_C(sqrt, sqrt)
GR_UNARY_FROM_C(cbrt, cbrt)
GR_UNARY_FROM_C(exp, exp)
GR_UNARY_FROM_C(exp2, exp2)
GR_UNARY_FROM_C(expm1, expm1)
GR_UNARY_FROM_C(log, log)
GR_UNARY_FROM_C(log2, log2)
GR_UNARY_FROM_C(log10, log10)
GR_UNARY_FROM_C(log1p, log1p)
GR_UNARY_FROM_C(sin, sin)
GR_UNARY_FROM_C(cos, cos)
GR_UNARY_FROM_C(tan, tan)
GR_UNARY_FROM_C(arcsin, asin)
GR_UNARY_FROM_C(arccos, acos)
GR_UNARY_FROM_C(arctan, atan)
GR_UNARY_FROM_C(sinh, sinh)
GR_UNARY_FROM_C(cosh, cosh)
GR_UNARY_FROM_C(tanh, tanh)
GR_UNARY_FROM_C(arcsinh, asinh)
GR_UNARY_FROM_C(arccosh, acosh)
GR_UNARY_FROM_C(arctanh, atanh)
GR_UNARY_FROM_C(erf, erf)
GR_UNARY_FROM_C(erfc, erfc)
GR_BINARY_FROM_C(copysign, copysign)
GR_BINARY_FROM_C(arctan2, atan2)
GR_BINARY_FROM_C(nextafter, nextafter)

template <class T, IfReal<T> = 0> GR_MATH_CALL T lgamma(T a) { return ::lgamma(a); }
template <class T, IfReal<T> = 0> GR_MATH_CALL T fmod(T a, T b) { return ::fmod(a, b); }

template <class T, IfReal<T> = 0> GR_MATH_CALL T power(T a, T b)
{
    T quick = NAN;
    detail::with_short_power(b, [&](auto h) { quick = detail::short_power<h.value>(a); });
    return isfinite(quick) && (sizeof(T) == 4 || quick != 0) ? quick : ::pow(a, b);
}

// CUDA's is an ulp out at the largest double, and so overflows however small the other side is.
template <class T, IfReal<T> = 0> GR_MATH T hypot(T a, T b)
{
    T large = maximum(absolute(a), absolute(b)), small = minimum(absolute(a), absolute(b));
    return small < large * T(0x1p-27) ? large : ::hypot(a, b);
}

template <class T, IfReal<T> = 0> GR_MATH T sign(T a)
{
    return a != a ? a : a > 0 ? T(1) : a < 0 ? T(-1) : T(0);
}

template <class T, IfReal<T> = 0> GR_MATH T heaviside(T a, T at_zero)
{
    return a != a ? a : a == 0 ? at_zero : T(a > 0);
}

// The gap to the next value away from zero. Both zeros count as positive.
template <class T, IfReal<T> = 0> GR_MATH T spacing(T a)
{
    return nextafter(a, T(a < 0 ? -INFINITY : INFINITY)) - a;
}

template <class T, IfReal<T> = 0> GR_MATH T ldexp(T a, T exponent)
{
    constexpr T saturating = 4096;
    return ::ldexp(a, int(fmax(fmin(exponent, saturating), -saturating)));
}

template <class T, IfReal<T> = 0> GR_MATH T remainder(T a, T b)
{
    T rest = fmod(a, b);
    if (rest == 0) return copysign(rest, b);
    return (rest < 0) != (b < 0) ? rest + b : rest;
}

// Not floor(a / b), whose rounding could disagree with the remainder.
template <class T, IfReal<T> = 0> GR_MATH_CALL T floor_divide(T a, T b)
{
    if (b == 0) return a / b;
    T rest = fmod(a, b);
    T quotient = (a - rest) / b;
    if (rest != 0 && (rest < 0) != (b < 0)) quotient -= 1;
    if (quotient == 0) return copysign(quotient, a / b);
    T whole = floor(quotient);
    return quotient - whole > T(0.5) ? whole + 1 : whole;
}

// Equal arguments are set aside because two infinities have no difference.
template <class T, IfReal<T> = 0> GR_MATH T logaddexp(T a, T b)
{
    return maximum(a, b) + log1p(exp(a == b ? 0 : -absolute(a - b)));
}

template <class T, IfReal<T> = 0> GR_MATH_CALL T logaddexp2(T a, T b)
{
    return a == b ? a + 1 : maximum(a, b) + T(M_LOG2E) * log1p(exp2(-absolute(a - b)));
}

} // namespace gr::fn
