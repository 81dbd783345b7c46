// The little of the standard library that kernels use, for NVRTC, which has none of its headers.
// Kernels get this or the real headers through core/base.h, and include neither themselves.
#pragma once

using int8_t = signed char;
using uint8_t = unsigned char;
using int16_t = short;
using uint16_t = unsigned short;
using int32_t = int;
using uint32_t = unsigned;
using int64_t = long;
using uint64_t = unsigned long;
using uintptr_t = unsigned long;

#define INT64_C(n) n##L
#define UINT64_C(n) n##UL
#define UINT8_MAX 0xff
#define UINT16_MAX 0xffff
#define UINT32_MAX 0xffffffffU
#define UINT64_MAX 0xffffffffffffffffUL
#define INT32_MAX 0x7fffffff
#define INT32_MIN (-INT32_MAX - 1)
#define INT64_MAX 0x7fffffffffffffffL
#define INT64_MIN (-INT64_MAX - 1)

#define INFINITY __builtin_bit_cast(float, 0x7f800000)
#define NAN __builtin_bit_cast(float, 0x7fc00000)
#define M_LN2 0.69314718055994530942
#define M_LOG2E 1.4426950408889634074
#define M_LOG10E 0.43429448190325182765
#define M_PI 3.14159265358979323846
#define M_PI_2 1.57079632679489661923

namespace std
{

template <class T, T V> struct integral_constant {
    static constexpr T value = V;
    constexpr operator T() const { return V; }
    constexpr T operator()() const { return V; }
};
template <bool B> using bool_constant = integral_constant<bool, B>;
using true_type = bool_constant<true>;
using false_type = bool_constant<false>;

template <class T> struct type_identity {
    using type = T;
};

template <bool B, class T, class F> struct conditional : type_identity<T> {
};
template <class T, class F> struct conditional<false, T, F> : type_identity<F> {
};
template <bool B, class T, class F> using conditional_t = typename conditional<B, T, F>::type;

template <bool B, class T> struct enable_if {
};
template <class T> struct enable_if<true, T> : type_identity<T> {
};
template <bool B, class T = void> using enable_if_t = typename enable_if<B, T>::type;

// Passing by value is what decays a type.
template <class T> T decayed(T);
template <class T> T &&declval();
template <class T> using decay_t = decltype(decayed(declval<T>()));

template <class A, class B> constexpr bool is_same_v = false;
template <class A> constexpr bool is_same_v<A, A> = true;

template <class T, class... Of> constexpr bool is_one_of = (is_same_v<const T, const Of> || ...);
template <class T> constexpr bool is_floating_point_v = is_one_of<T, float, double>;
template <class T>
constexpr bool is_signed_v = is_one_of<T, int8_t, short, int, long, long long, float, double>;
template <class T>
constexpr bool is_unsigned_v =
    is_one_of<T, bool, uint8_t, uint16_t, uint32_t, uint64_t, unsigned long long>;
template <class T> constexpr bool is_arithmetic_v = is_signed_v<T> || is_unsigned_v<T>;
template <class T> constexpr bool is_integral_v = is_arithmetic_v<T> && !is_floating_point_v<T>;

template <class T, class A, class B, class C, class D>
using of_same_size = conditional_t<sizeof(T) <= 2, conditional_t<sizeof(T) == 1, A, B>,
                                   conditional_t<sizeof(T) == 4, C, D>>;
template <class T> using make_signed_t = of_same_size<T, int8_t, int16_t, int32_t, int64_t>;
template <class T> using make_unsigned_t = of_same_size<T, uint8_t, uint16_t, uint32_t, uint64_t>;

template <class T> struct numeric_limits {
    static_assert(is_integral_v<T>);
    static constexpr T max() { return T(UINT64_MAX >> (64 - 8 * sizeof(T) + is_signed_v<T>)); }
    static constexpr T min() { return is_signed_v<T> ? T(~uint64_t(max())) : T(0); }
};

} // namespace std
