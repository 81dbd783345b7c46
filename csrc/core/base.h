/* What lets one header serve both the C11 host code and the CUDA kernels. */
#ifndef GR_BASE_H
#define GR_BASE_H

#ifdef __CUDACC_RTC__
#include "base/standard.cuh"
#else
#include <assert.h>
#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#ifdef __cplusplus
#include <limits>
#include <type_traits>
#endif
#endif

/* Inlining gives each dtype and reducer a loop of its own. A build that is not meant to be fast
 * does without, since forcing it there takes the compiler 7 to 30 times as long. */
#ifdef __CUDACC__
#define GR_INLINE static __host__ __device__ __forceinline__
#elif defined(__OPTIMIZE__) && !defined(__SANITIZE_ADDRESS__)
#define GR_INLINE static inline __attribute__((always_inline, unused))
#else
#define GR_INLINE static inline __attribute__((unused))
#endif

/* GR_CONSTEXPR is for a function that templates may call too. GR_MAKE(type){...} is a value of a
 * struct, since NVRTC has no compound literals. */
#ifdef __cplusplus
#define GR_CONSTEXPR GR_INLINE constexpr
#define GR_MAKE(type) type
#else
#define GR_CONSTEXPR GR_INLINE
#define GR_MAKE(type) (type)
#endif

GR_INLINE int64_t gr_min(int64_t a, int64_t b) { return a < b ? a : b; }
GR_INLINE int64_t gr_max(int64_t a, int64_t b) { return a > b ? a : b; }
GR_INLINE int64_t gr_abs(int64_t a) { return a < 0 ? -a : a; }

/* For a >= 0 and b > 0. Written so that a may be INT64_MAX. */
GR_INLINE int64_t gr_ceil_div(int64_t a, int64_t b) { return a / b + (a % b != 0); }
GR_INLINE int64_t gr_round_up(int64_t a, int64_t b) { return gr_ceil_div(a, b) * b; }

#endif
