// Arithmetic and comparisons of complex numbers. The formulas are those that NumPy uses, in the
// same precision, so that infinities and NaN land in the same parts.
#pragma once

#include "math/real.cuh"

namespace gr::fn
{

template <class T, IfReal<T> = 0> GR_MATH Complex<T> make_complex(T a, T b) { return {a, b}; }
template <class T> GR_MATH T real(Complex<T> a) { return a.re; }
template <class T> GR_MATH T imag(Complex<T> a) { return a.im; }
template <class T> GR_MATH Complex<T> negative(Complex<T> a) { return {-a.re, -a.im}; }
template <class T> GR_MATH Complex<T> conjugate(Complex<T> a) { return {a.re, -a.im}; }
template <class T> GR_MATH Complex<T> rint(Complex<T> a) { return {rint(a.re), rint(a.im)}; }
template <class T> GR_MATH bool isnan(Complex<T> a) { return isnan(a.re) || isnan(a.im); }
template <class T> GR_MATH bool isinf(Complex<T> a) { return isinf(a.re) || isinf(a.im); }
template <class T> GR_MATH bool isfinite(Complex<T> a) { return isfinite(a.re) && isfinite(a.im); }

namespace detail
{
GR_MATH float squared_length(Complex<float> a) { return ::fmaf(a.re, a.re, multiply(a.im, a.im)); }
} // namespace detail

template <class T> GR_MATH_CALL T absolute(Complex<T> a)
{
    if constexpr (std::is_same_v<T, float>) {
        const float squared = detail::squared_length(a);
        if (squared >= 0x1p-100F && squared < INFINITY) return sqrt(squared);
    }
    return hypot(a.re, a.im);
}

template <class T> GR_MATH Complex<T> add(Complex<T> a, Complex<T> b)
{
    return {add(a.re, b.re), add(a.im, b.im)};
}

template <class T> GR_MATH Complex<T> subtract(Complex<T> a, Complex<T> b)
{
    return {subtract(a.re, b.re), subtract(a.im, b.im)};
}

// NumPy's vector loops fuse the same two products.
template <class T> GR_MATH Complex<T> multiply(Complex<T> a, Complex<T> b)
{
    return {::fma(a.re, b.re, -multiply(a.im, b.im)), ::fma(a.re, b.im, multiply(a.im, b.re))};
}

template <class T> GR_MATH Complex<T> square(Complex<T> a) { return multiply(a, a); }

// Smith's method, which never squares the divisor.
template <class T> GR_MATH_CALL Complex<T> divide(Complex<T> a, Complex<T> b)
{
    if (b.re == 0 && b.im == 0) return {a.re / absolute(b.re), a.im / absolute(b.re)};
    if (absolute(b.re) >= absolute(b.im)) {
        T ratio = b.im / b.re, scale = 1 / (b.re + multiply(b.im, ratio));
        return {(a.re + multiply(a.im, ratio)) * scale, (a.im - multiply(a.re, ratio)) * scale};
    }
    T ratio = b.re / b.im, scale = 1 / (b.im + multiply(b.re, ratio));
    return {(multiply(a.re, ratio) + a.im) * scale, (multiply(a.im, ratio) - a.re) * scale};
}

template <class T> GR_MATH_CALL Complex<T> reciprocal(Complex<T> a)
{
    bool is_flat = absolute(a.im) <= absolute(a.re);
    T large = is_flat ? a.re : a.im, small = is_flat ? a.im : a.re;
    T ratio = small / large, divisor = large + multiply(small, ratio);
    return {(is_flat ? 1 : ratio) / divisor, -(is_flat ? ratio : 1) / divisor};
}

template <class T> GR_MATH_CALL Complex<T> sign(Complex<T> a)
{
    T length = absolute(a);
    if (length == 0) return {0, 0};
    if (!isinf(length)) return {a.re / length, a.im / length};
    if (!isinf(a.re)) return {0, sign(a.im)};
    return isinf(a.im) ? Complex<T>{NAN, NAN} : Complex<T>{sign(a.re), 0};
}

template <class T> GR_MATH bool equal(Complex<T> a, Complex<T> b)
{
    return a.re == b.re && a.im == b.im;
}

template <class T> GR_MATH bool not_equal(Complex<T> a, Complex<T> b) { return !equal(a, b); }

// By real part, then imaginary part. A NaN in any part leaves the pair unordered.
template <class T> GR_MATH bool less(Complex<T> a, Complex<T> b)
{
    return a.re == b.re ? a.im < b.im : a.re < b.re && !isnan(a.im) && !isnan(b.im);
}

template <class T> GR_MATH bool less_equal(Complex<T> a, Complex<T> b)
{
    return less(a, b) || equal(a, b);
}

template <class T> GR_MATH Complex<T> minimum(Complex<T> a, Complex<T> b)
{
    return isnan(a) || less_equal(a, b) ? a : b;
}

template <class T> GR_MATH Complex<T> maximum(Complex<T> a, Complex<T> b)
{
    return isnan(a) || less_equal(b, a) ? a : b;
}

template <class T> GR_MATH Complex<T> fmin(Complex<T> a, Complex<T> b)
{
    return isnan(b) || less_equal(a, b) ? a : b;
}

template <class T> GR_MATH Complex<T> fmax(Complex<T> a, Complex<T> b)
{
    return isnan(b) || less_equal(b, a) ? a : b;
}

} // namespace gr::fn
