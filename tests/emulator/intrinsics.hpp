// CUDA's keywords, types and intrinsics for a host compiler. It is included ahead of each kernel
// source; translate.py deals with the keywords that a macro cannot.
#pragma once

#include "fibers.h"

// These come first because they use some of the keywords' names.
#include <math.h>
#include <string.h>
#include <type_traits>

#define __host__
#define __device__
#define __constant__
#define __forceinline__ inline
#define always_inline unused // Forced inlining would double the time to compile, and gain little.
#define __noinline__ __attribute__((noinline))
#define __align__(bytes) __attribute__((aligned(bytes)))

// Gives every module thread-local storage for the launcher to find.
extern "C" {
__attribute__((visibility("default"))) thread_local char emu_static_shared;
}

constexpr int warpSize = EMU_WARP;

#define EMU_VECTOR_2(name, T)                                                                      \
    struct alignas(2 * sizeof(T)) name##2 { T x, y; };                                             \
    inline name##2 make_##name##2(T x, T y) { return {x, y}; }
#define EMU_VECTOR_4(name, T)                                                                      \
    struct alignas(16) name##4 { T x, y, z, w; };                                                  \
    inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }

EMU_VECTOR_2(int, int)
EMU_VECTOR_2(uint, unsigned)
EMU_VECTOR_2(longlong, long long)
EMU_VECTOR_2(ulonglong, unsigned long long)
EMU_VECTOR_2(float, float)
EMU_VECTOR_2(double, double)
EMU_VECTOR_4(int, int)
EMU_VECTOR_4(uint, unsigned)
EMU_VECTOR_4(float, float)

namespace emu
{

template <class T> using Same = typename std::common_type<T>::type; // Not deduced.

inline int lane() { return threadIdx.x % warpSize; }

template <class T> uint64_t word(T value)
{
    static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8, "a warp exchanges one number a lane");
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof value);
    return bits;
}

// A lane that takes no part has no value to give, so it gives poison.
template <class T> T shuffle(unsigned mask, T value, int source)
{
    const uint64_t *values = emu_exchange(&mask, word(value));
    uint64_t bits = mask >> source & 1 ? values[source] : 0x7F7F7F7F7F7F7F7F;
    memcpy(&value, &bits, sizeof value);
    return value;
}

// The lanes that offer `wanted`.
inline unsigned lanes_with(unsigned mask, uint64_t offered, uint64_t wanted)
{
    const uint64_t *values = emu_exchange(&mask, offered);
    for (int i = 0; i < warpSize; i++) mask &= ~(unsigned(values[i] != wanted) << i);
    return mask;
}

template <class T> T replace(T *at, Same<T> value)
{
    T old = *at;
    *at = value;
    return old;
}

} // namespace emu

// Arithmetic.

template <class A, class B> auto min(A a, B b) { return +(b < a ? b : a); }
template <class A, class B> auto max(A a, B b) { return +(b > a ? b : a); }
inline int __popc(unsigned a) { return __builtin_popcount(a); }
inline int __popcll(unsigned long long a) { return __builtin_popcountll(a); }
inline int __ffs(int a) { return __builtin_ffs(a); }
inline int __ffsll(long long a) { return __builtin_ffsll(a); }
inline int __clz(int a) { return a ? __builtin_clz(a) : 32; }
inline int __clzll(long long a) { return a ? __builtin_clzll(a) : 64; }
inline unsigned __umulhi(unsigned a, unsigned b) { return uint64_t(a) * b >> 32; }
inline unsigned long long __umul64hi(uint64_t a, uint64_t b) { return __uint128_t(a) * b >> 64; }

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selectors)
{
    unsigned result = 0;
    for (int i = 0; i < 4; i++)
        result |= ((uint64_t(high) << 32 | low) >> 8 * (selectors >> 4 * i & 7) & 0xFF) << 8 * i;
    return result;
}

inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift)
{
    return (uint64_t(high) << 32 | low) >> (shift & 31);
}

inline float __fadd_rn(float a, float b) { return a + b; }
inline float __fmul_rn(float a, float b) { return a * b; }
inline double __dadd_rn(double a, double b) { return a + b; }
inline double __dmul_rn(double a, double b) { return a * b; }

inline unsigned emu_saturated(double a) { return a >= 0x1p32 ? ~0U : a > 0 ? unsigned(a) : 0; }
inline unsigned __double2uint_rz(double a) { return a != a ? 1U << 31 : emu_saturated(a); }
inline unsigned __float2uint_rz(float a) { return emu_saturated(a); }

inline int __float_as_int(float a) { return __builtin_bit_cast(int, a); }
inline unsigned __float_as_uint(float a) { return __builtin_bit_cast(unsigned, a); }
inline float __int_as_float(int a) { return __builtin_bit_cast(float, a); }
inline float __uint_as_float(unsigned a) { return __builtin_bit_cast(float, a); }
inline long long __double_as_longlong(double a) { return __builtin_bit_cast(long long, a); }
inline double __longlong_as_double(long long a) { return __builtin_bit_cast(double, a); }
inline int __double2hiint(double a) { return int(__double_as_longlong(a) >> 32); }
inline int __double2loint(double a) { return int(__double_as_longlong(a)); }

inline double __hiloint2double(int high, int low)
{
    return __longlong_as_double(uint64_t(high) << 32 | unsigned(low));
}

// Memory. One thread runs at a time, so every update is atomic.

template <class T> T __ldg(const T *at) { return *at; }
template <class T> T __ldcg(const T *at) { return *at; }
template <class T> T __ldcs(const T *at) { return *at; }
template <class T> void __stcg(T *at, emu::Same<T> value) { *at = value; }
template <class T> void __stcs(T *at, emu::Same<T> value) { *at = value; }
inline void __threadfence() {}
inline void __threadfence_block() {}
inline void __threadfence_system() {}
[[noreturn]] inline void __trap() { __builtin_trap(); }

template <class T> T atomicExch(T *at, emu::Same<T> b) { return emu::replace(at, b); }
template <class T> T atomicAdd(T *at, emu::Same<T> b) { return emu::replace(at, *at + b); }
template <class T> T atomicSub(T *at, emu::Same<T> b) { return emu::replace(at, *at - b); }
template <class T> T atomicMin(T *at, emu::Same<T> b) { return emu::replace(at, min(*at, b)); }
template <class T> T atomicMax(T *at, emu::Same<T> b) { return emu::replace(at, max(*at, b)); }
template <class T> T atomicAnd(T *at, emu::Same<T> b) { return emu::replace(at, *at & b); }
template <class T> T atomicOr(T *at, emu::Same<T> b) { return emu::replace(at, *at | b); }
template <class T> T atomicXor(T *at, emu::Same<T> b) { return emu::replace(at, *at ^ b); }

inline unsigned atomicInc(unsigned *at, unsigned last)
{
    return emu::replace(at, *at >= last ? 0 : *at + 1);
}

template <class T> T atomicCAS(T *at, emu::Same<T> expected, emu::Same<T> value)
{
    return emu::replace(at, *at == expected ? value : *at);
}

// Blocks.

inline void __syncthreads(int line = __builtin_LINE()) { emu_barrier(0, line); }

inline int __syncthreads_count(int vote, int line = __builtin_LINE())
{
    return emu_barrier(vote, line);
}

inline int __syncthreads_or(int vote, int line = __builtin_LINE())
{
    return emu_barrier(vote, line) > 0;
}

inline int __syncthreads_and(int vote, int line = __builtin_LINE())
{
    return emu_barrier(!vote, line) == 0;
}

// Warps.

inline void __syncwarp(unsigned mask = ~0U) { emu_exchange(&mask, 0); }

template <class T> auto __shfl_sync(unsigned mask, T value, int source, int width = warpSize)
{
    return emu::shuffle(mask, +value, (emu::lane() & -width) | (source & (width - 1)));
}

template <class T> auto __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = warpSize)
{
    unsigned lane = emu::lane();
    return emu::shuffle(mask, +value, lane % width >= delta ? lane - delta : lane);
}

template <class T>
auto __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = warpSize)
{
    unsigned lane = emu::lane();
    return emu::shuffle(mask, +value, lane % width + delta < unsigned(width) ? lane + delta : lane);
}

template <class T> auto __shfl_xor_sync(unsigned mask, T value, int flip, int width = warpSize)
{
    int lane = emu::lane(), source = lane ^ (flip % warpSize);
    return emu::shuffle(mask, +value, source / width <= lane / width ? source : lane);
}

template <class T> unsigned __match_any_sync(unsigned mask, T value)
{
    return emu::lanes_with(mask, emu::word(value), emu::word(value));
}

inline unsigned __ballot_sync(unsigned mask, int vote) { return emu::lanes_with(mask, !vote, 0); }
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, !vote) == 0; }
