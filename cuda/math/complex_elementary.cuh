// Elementary functions of complex numbers, with the branch cuts and special values of C's Annex G.
// They are written once, in double precision; complex64 widens and rounds.
#pragma once

#include "math/complex.cuh"

namespace gr::fn
{
namespace detail
{

using Z = Complex<double>;

// Squares of numbers between these neither overflow nor underflow.
constexpr double tiny = 0x1p-500, huge = 0x1p500;

// An exponent for which exp, sinh and cosh are all finite.
constexpr double exp_limit = 709;

GR_MATH Z swapped(Z z) { return {z.im, z.re}; }
GR_MATH Z scaled(Z z, double factor) { return {z.re * factor, z.im * factor}; }
GR_MATH double larger_part(Z z) { return fmax(absolute(z.re), absolute(z.im)); }

// One copy each of the long real functions that many below need.
GR_MATH_CALL Z unit(double angle) { return {cos(angle), sin(angle)}; }
GR_MATH_CALL double angle(double y, double x) { return arctan2(y, x); }

// A product in which an exact zero beats an infinity or NaN.
GR_MATH double times(double a, double b)
{
    return a == 0 || b == 0 ? copysign(0.0, a) * copysign(1.0, b) : a * b;
}

// weight * exp(x) * z for z on the unit circle, which may be finite where exp(x) is not.
GR_MATH_CALL Z times_large_exp(Z z, double x, double weight)
{
    if (isinf(x) && isnan(z)) return {x, NAN};
    double root = exp(x / 4);
    return {z.re * root * weight * root * root * root,
            z.im == 0 ? z.im : z.im * root * weight * root * root * root};
}

GR_MATH_CALL double log_length(Z z)
{
    double large = larger_part(z);
    if (large > 0.7 && large < 1.4 && !isnan(z)) {
        // |z|^2 - 1 cancels near the unit circle, so keep the squares' rounding errors.
        double small = fmin(absolute(z.re), absolute(z.im));
        double a = square(large), b = square(small);
        return log1p((a - 1 + b) + (::fma(large, large, -a) + ::fma(small, small, -b))) / 2;
    }
    int shift = large > huge ? -64 : large < tiny ? 64 : 0;
    return log(absolute(scaled(z, ::ldexp(1.0, shift)))) - shift * M_LN2;
}

} // namespace detail

GR_MATH_CALL Complex<double> sqrt(Complex<double> z)
{
    using namespace detail;
    if (isinf(z.im)) return {INFINITY, z.im};
    if (z.re == 0 && z.im == 0) return {0, z.im};
    double scale = larger_part(z) > huge ? 0.5 : larger_part(z) < tiny ? 0x1p54 : 1;
    Z w = scaled(z, scale * scale);
    double large = sqrt((absolute(w.re) + absolute(w)) / 2) / scale;
    double small = absolute(z.im) / (2 * large);
    return z.re >= 0 ? Z{large, copysign(small, z.im)} : Z{small, copysign(large, z.im)};
}

GR_MATH_CALL Complex<double> exp(Complex<double> z)
{
    using namespace detail;
    Z turn = unit(z.im);
    if (z.re > exp_limit) return times_large_exp(turn, z.re, 1);
    if (z.re == -INFINITY && isnan(turn)) return {0, copysign(0.0, z.im)};
    double length = exp(z.re);
    return {length * turn.re, z.im == 0 ? z.im : length * turn.im};
}

GR_MATH Complex<double> log(Complex<double> z)
{
    return {detail::log_length(z), detail::angle(z.im, z.re)};
}

GR_MATH Complex<double> log2(Complex<double> z) { return detail::scaled(log(z), M_LOG2E); }
GR_MATH Complex<double> log10(Complex<double> z) { return detail::scaled(log(z), M_LOG10E); }

namespace detail
{

// sinh(z) if `is_odd`, else cosh(z).
GR_MATH_CALL Z hyperbolic(Z z, bool is_odd)
{
    Z turn = unit(z.im);
    if (absolute(z.re) > exp_limit) {
        Z w = times_large_exp(turn, absolute(z.re), 0.5);
        return is_odd ? Z{sign(z.re) * w.re, w.im} : Z{w.re, sign(z.re) * w.im};
    }
    double odd = sinh(z.re), even = cosh(z.re);
    return {times(is_odd ? odd : even, turn.re), times(is_odd ? even : odd, turn.im)};
}

// Kahan's formulas, from sqrt(1 - z) and sqrt(1 + z).
GR_MATH_CALL Z arcsin_or_arccos(Z z, bool is_cosine)
{
    Z w;
    if (larger_part(z) > huge) {
        w.re = is_cosine ? angle(absolute(z.im), z.re) : angle(z.re, absolute(z.im));
        w.im = log_length(z) + M_LN2;
    } else {
        Z a = sqrt(Z{1 - z.re, -z.im}), b = sqrt(Z{1 + z.re, z.im});
        w.re = is_cosine ? 2 * angle(a.re, b.re) : angle(z.re, a.re * b.re - a.im * b.im);
        w.im = arcsinh(a.re * b.im - a.im * b.re);
    }
    if (z.re == 0) w.re = is_cosine ? M_PI_2 : z.re;
    return {w.re, copysign(w.im, is_cosine ? -z.im : z.im)};
}

} // namespace detail

GR_MATH_CALL Complex<double> tanh(Complex<double> z)
{
    using namespace detail;
    Z turn = unit(z.im);
    if (isinf(z.re) && isnan(turn)) return {sign(z.re), copysign(0.0, z.im)};
    if (absolute(z.re) > 20 && !isnan(turn)) {
        double decay = exp(-absolute(z.re));
        return {sign(z.re), 4 * turn.re * turn.im * decay * decay};
    }
    double odd = sinh(z.re), divisor = odd * odd + turn.re * turn.re;
    return {z.re == 0 ? z.re : odd * cosh(z.re) / divisor,
            z.im == 0 ? z.im : turn.re * turn.im / divisor};
}

GR_MATH_CALL Complex<double> arctanh(Complex<double> z)
{
    using namespace detail;
    double x = absolute(z.re), y = absolute(z.im);
    Z w;
    if (larger_part(z) > huge) {
        double half_length = absolute(scaled(z, 0.5));
        w = {isinf(z) ? 0 : x / half_length / half_length / 4, M_PI_2};
        if (isinf(z) ? isnan(y) : isnan(z)) w.im = NAN;
    } else {
        w.re =
            x == 1 && y < tiny ? (M_LN2 - log(y)) / 2 : log1p(4 * x / (square(1 - x) + y * y)) / 4;
        w.im = angle(2 * y, (1 - x) * (1 + x) - y * y) / 2;
    }
    return {x == 0 ? z.re : copysign(w.re, z.re), copysign(w.im, z.im)};
}

GR_MATH Complex<double> sinh(Complex<double> z) { return detail::hyperbolic(z, true); }
GR_MATH Complex<double> cosh(Complex<double> z) { return detail::hyperbolic(z, false); }
GR_MATH Complex<double> cos(Complex<double> z) { return cosh(Complex<double>{-z.im, z.re}); }
GR_MATH Complex<double> arcsin(Complex<double> z) { return detail::arcsin_or_arccos(z, false); }
GR_MATH Complex<double> arccos(Complex<double> z) { return detail::arcsin_or_arccos(z, true); }

GR_MATH Complex<double> arccosh(Complex<double> z)
{
    Complex<double> w = arccos(z);
    return {absolute(w.im), copysign(w.re, z.im)};
}

// An odd function and its hyperbolic twin mirror each other in the diagonal.
#define GR_MIRROR(name, twin)                                                                      \
    GR_MATH Complex<double> name(Complex<double> z)                                                \
    {                                                                                              \
        return detail::swapped(twin(detail::swapped(z)));                                          \
    }

GR_MIRROR(sin, sinh)
GR_MIRROR(tan, tanh)
GR_MIRROR(arcsinh, arcsin)
GR_MIRROR(arctan, arctanh)

#define GR_WIDENED(name)                                                                           \
    GR_MATH Complex<float> name(Complex<float> z)                                                  \
    {                                                                                              \
        return convert<Complex<float>>(name(convert<Complex<double>>(z)));                         \
    }

GR_WIDENED(sqrt)
GR_WIDENED(exp)
GR_WIDENED(log)
GR_WIDENED(log2)
GR_WIDENED(log10)
GR_WIDENED(sin)
GR_WIDENED(cos)
GR_WIDENED(tan)
GR_WIDENED(arcsin)
GR_WIDENED(arccos)
GR_WIDENED(arctan)
GR_WIDENED(sinh)
GR_WIDENED(cosh)
GR_WIDENED(tanh)
GR_WIDENED(arcsinh)
GR_WIDENED(arccosh)
GR_WIDENED(arctanh)

// The rest are NumPy's own formulas, whose steps round and overflow in the argument's precision.
template <class T> GR_MATH Complex<T> exp2(Complex<T> z)
{
    return exp(Complex<T>{z.re * T(M_LN2), z.im * T(M_LN2)});
}

template <class T> GR_MATH_CALL Complex<T> expm1(Complex<T> z)
{
    auto turn = convert<Complex<T>>(detail::unit(z.im));
    T half_sine = T(detail::unit(z.im / 2).im);
    return {multiply(expm1(z.re), turn.re) - multiply(2 * half_sine, half_sine),
            exp(z.re) * turn.im};
}

template <class T> GR_MATH_CALL Complex<T> log1p(Complex<T> z)
{
    z.re += 1;
    return {log(absolute(z)), T(detail::angle(z.im, z.re))};
}

namespace detail
{

template <class T> GR_MATH Complex<T> unfused_product(Complex<T> a, Complex<T> b)
{
    return {multiply(a.re, b.re) - multiply(a.im, b.im),
            multiply(a.re, b.im) + multiply(a.im, b.re)};
}

// C's product: one with an infinite factor is infinite, even where the formula gives only NaN.
GR_MATH Z product_keeping_infinity(Z a, Z b)
{
    Z product = unfused_product(a, b);
    if (!isnan(product.re) || !isnan(product.im) || !(isinf(a) || isinf(b))) return product;
    auto direction = [](Z z) -> Z {
        if (isinf(z)) return {copysign(1.0 * isinf(z.re), z.re), copysign(1.0 * isinf(z.im), z.im)};
        return {isnan(z.re) ? 0 : z.re, isnan(z.im) ? 0 : z.im};
    };
    return scaled(unfused_product(direction(a), direction(b)), INFINITY);
}

// For n > 0. Up to cubes NumPy leaves out the leading 1, which would turn an infinity into NaN.
template <class T> GR_MATH Complex<T> whole_power(Complex<T> a, int n, bool leads_with_one)
{
    Complex<T> result = {1, 0};
    for (bool has_factor = leads_with_one; n != 0; n >>= 1, a = unfused_product(a, a)) {
        if (n & 1) result = has_factor ? unfused_product(result, a) : a;
        has_factor |= n & 1;
    }
    return result;
}

} // namespace detail

template <class T> GR_MATH_CALL Complex<T> power(Complex<T> a, Complex<T> b)
{
    using namespace detail;
    if (b.re == 0 && b.im == 0) return {1, 0};
    if (a.re == 0 && a.im == 0) return b.re > 0 ? Complex<T>{0, 0} : Complex<T>{NAN, NAN};
    if (b.im == 0 && absolute(b.re) < 100 && b.re == trunc(b.re)) {
        Complex<T> product = whole_power(a, int(absolute(b.re)), b.re < 0 || b.re > 3);
        return b.re < 0 ? divide(Complex<T>{1, 0}, product) : product;
    }
    return convert<Complex<T>>(exp(product_keeping_infinity(convert<Z>(b), log(convert<Z>(a)))));
}

} // namespace gr::fn
