/* Vectors, for the loops that the compiler cannot find by itself. They are 32 bytes wide from AVX2
 * on, and else 16. */
#ifndef GR_CPU_VECTOR_LANES_H
#define GR_CPU_VECTOR_LANES_H

#include "cpu/vector/common.h"

#ifdef GR_CPU_HAS_AVX2
#define VECTOR_OP(name) _mm256_##name
enum { VECTOR_PARTS = 2 };
#else
#ifdef __SSE2__
#include <emmintrin.h>
#define VECTOR_OP(name) _mm_##name
#endif
enum { VECTOR_PARTS = 1 };
#endif

/* Shuffles are cheap only within 16 bytes of a vector, which is called a part here. */
enum { PART_BYTES = 16, VECTOR_BYTES = VECTOR_PARTS * PART_BYTES };

#define VECTOR_OF(type) type __attribute__((vector_size(VECTOR_BYTES)))
typedef VECTOR_OF(long long) vector;
typedef VECTOR_OF(int8_t) lanes_1;
typedef VECTOR_OF(int16_t) lanes_2;
typedef VECTOR_OF(int32_t) lanes_4;

/* `a op b` for signed lanes of that many bytes. */
#define BY_LANES(itemsize, a, op, b)                                                               \
    ((itemsize) == 1   ? (vector)((lanes_1)(a)op(lanes_1)(b))                                      \
     : (itemsize) == 2 ? (vector)((lanes_2)(a)op(lanes_2)(b))                                      \
     : (itemsize) == 4 ? (vector)((lanes_4)(a)op(lanes_4)(b))                                      \
                       : (vector)((a)op(b)))

GR_INLINE vector load_vector(const void *from)
{
    vector v;
    memcpy(&v, from, sizeof v);
    return v;
}

GR_INLINE void store_vector(void *to, vector v) { memcpy(to, &v, sizeof v); }

/* Hides where a vector comes from. GCC would otherwise load one twice that is used twice. */
GR_INLINE vector in_register(vector v)
{
#ifdef GR_CPU_HAS_AVX2
    __asm__("" : "+x"(v));
#endif
    return v;
}

/* Takes each part from its own place. */
GR_INLINE vector load_parts(const char *low, int64_t step_bytes, int n_parts)
{
#ifdef GR_CPU_HAS_AVX2
    const __m128i first = _mm_loadu_si128((const __m128i *)low);
    if (n_parts == 1) return _mm256_zextsi128_si256(first);
    return _mm256_inserti128_si256(_mm256_castsi128_si256(first),
                                   _mm_loadu_si128((const __m128i *)(low + step_bytes)), 1);
#else
    return load_vector(low);
#endif
}

GR_INLINE vector in_every_lane(uint64_t bits, int itemsize)
{
    switch (itemsize) {
    case 1: return (vector)((lanes_1){0} + (int8_t)bits);
    case 2: return (vector)((lanes_2){0} + (int16_t)bits);
    case 4: return (vector)((lanes_4){0} + (int32_t)bits);
    default: return (vector){0} + (long long)bits;
    }
}

GR_INLINE vector lane_numbers(int itemsize)
{
    char numbers[VECTOR_BYTES];
    const int lanes = VECTOR_BYTES / itemsize;
#pragma GCC unroll 32
    for (int i = 0; i < lanes; i++) set_bits(numbers, i, itemsize, (uint64_t)i);
    return load_vector(numbers);
}

/* A mask has all the bits of a lane set, or none. This one selects the first `n` bytes. */
GR_INLINE vector first_bytes(int64_t n)
{
    return BY_LANES(1, in_every_lane((uint64_t)n, 1), >, lane_numbers(1));
}

GR_INLINE vector pick(vector mask, vector yes, vector no)
{
#ifdef GR_CPU_HAS_AVX2
    /* For AVX-512, GCC 12 picks the wrong side if it sees that the mask comes from a `!=`. */
    return _mm256_blendv_epi8(no, yes, in_register(mask));
#else
    return (yes & mask) | (no & ~mask);
#endif
}

/* A bit for each byte of a mask. */
GR_INLINE uint64_t byte_signs(vector mask)
{
#ifdef VECTOR_OP
    return (uint32_t)VECTOR_OP(movemask_epi8)(mask);
#else
    uint64_t signs = 0;
    for (int i = 0; i < VECTOR_BYTES; i++) signs |= (bits_at(&mask, i, 1) & 1) << i;
    return signs;
#endif
}

/* The mask of the negative lanes, of 4 or 8 bytes. */
GR_INLINE vector spread_signs(vector x, int itemsize)
{
    return itemsize == 4 ? (vector)((lanes_4)x >> 31) : x >> 63;
}

/* Picks `yes` for each of those. */
GR_INLINE vector pick_by_sign(vector x, vector yes, vector no, int itemsize)
{
#ifdef GR_CPU_HAS_AVX512 /* A blend takes a Xeon three operations. */
    return _mm256_ternarylogic_epi64(spread_signs(x, itemsize), yes, no, 0xca);
#elif defined(GR_CPU_HAS_AVX2)
    if (itemsize == 4) return (vector)_mm256_blendv_ps((__m256)no, (__m256)yes, (__m256)x);
    return (vector)_mm256_blendv_pd((__m256d)no, (__m256d)yes, (__m256d)x);
#else
    return pick(spread_signs(x, itemsize), yes, no);
#endif
}

GR_INLINE vector higher(vector a, vector b, int itemsize)
{
#ifdef GR_CPU_HAS_AVX2
    if (itemsize == 1) return _mm256_max_epi8(a, b);
    if (itemsize == 2) return _mm256_max_epi16(a, b);
    if (itemsize == 4) return _mm256_max_epi32(a, b);
#endif
#ifdef GR_CPU_HAS_AVX512
    if (itemsize == 8) return _mm256_max_epi64(a, b);
#endif
    return pick(BY_LANES(itemsize, a, >, b), a, b);
}

/* In each part, the elements of the low or the high halves of `a` and `b`, in turns. */
GR_INLINE vector interleave(vector a, vector b, bool high, int itemsize)
{
#ifdef VECTOR_OP
    switch (itemsize) {
    case 1: return high ? VECTOR_OP(unpackhi_epi8)(a, b) : VECTOR_OP(unpacklo_epi8)(a, b);
    case 2: return high ? VECTOR_OP(unpackhi_epi16)(a, b) : VECTOR_OP(unpacklo_epi16)(a, b);
    case 4: return high ? VECTOR_OP(unpackhi_epi32)(a, b) : VECTOR_OP(unpacklo_epi32)(a, b);
    default: return high ? VECTOR_OP(unpackhi_epi64)(a, b) : VECTOR_OP(unpacklo_epi64)(a, b);
    }
#else
    const int side = PART_BYTES / itemsize;
    vector both;
    for (int i = 0; i < side; i++)
        set_bits(&both, i, itemsize, bits_at(i % 2 ? &b : &a, (high * side + i) / 2, itemsize));
    return both;
#endif
}

/* The times that the elements of a part can be halved. */
GR_INLINE int count_rounds(int itemsize) { return __builtin_ctz(PART_BYTES / itemsize); }

/* As interleave, for whole parts. With one part, the low one is `a` and the high one is `b`. */
GR_INLINE vector interleave_parts(vector a, vector b, bool high)
{
#ifdef GR_CPU_HAS_AVX2
    return high ? _mm256_permute2x128_si256(a, b, 0x31) : _mm256_permute2x128_si256(a, b, 0x20);
#else
    return high ? b : a;
#endif
}

/* Lanes 0, 2, 4 and so on of `a`, and then those of `b`. */
GR_INLINE vector even_lanes(vector a, vector b, int itemsize)
{
#ifdef GR_CPU_HAS_AVX2
    const vector low = in_every_lane(itemsize == 1 ? UINT8_MAX : UINT16_MAX, 2 * itemsize);
    vector parts = interleave(a, b, false, 8);
    if (itemsize == 1) parts = _mm256_packus_epi16(a & low, b & low);
    if (itemsize == 2) parts = _mm256_packus_epi32(a & low, b & low);
    if (itemsize == 4) parts = (vector)_mm256_shuffle_ps((__m256)a, (__m256)b, 0x88);
    return _mm256_permute4x64_epi64(parts, 0xd8);
#else
    const int n_rounds = count_rounds(itemsize);
#pragma GCC unroll 4
    for (int round = 0; round < n_rounds; round++) {
        const vector low = interleave(a, b, false, itemsize);
        b = interleave(a, b, true, itemsize);
        a = low;
    }
    return a;
#endif
}

#ifdef GR_CPU_HAS_AVX2
/* Writes the lanes that a mask selects, of 4 or 8 bytes, one after another, and returns their end.
 * It may overwrite a whole vector. */
GR_INLINE char *store_selected(char *to, vector v, vector mask)
{
    /* For each mask of a part's four words, the numbers of those selected. */
    static const int32_t orders[16][4] = {
        {0}, {0},    {1},    {0, 1},    {2},    {0, 2},    {1, 2},    {0, 1, 2},
        {3}, {0, 3}, {1, 3}, {0, 1, 3}, {2, 3}, {0, 2, 3}, {1, 2, 3}, {0, 1, 2, 3}};
    const unsigned words = (unsigned)_mm256_movemask_ps((__m256)mask), low = words & 15;
    const vector order =
        load_parts((const char *)orders[low], ((int64_t)(words >> 4) - low) * PART_BYTES, 2);
    const __m256 packed = _mm256_permutevar_ps((__m256)v, order);
    _mm_storeu_ps((float *)to, _mm256_castps256_ps128(packed));
    _mm_storeu_ps((float *)to + __builtin_popcount(low), _mm256_extractf128_ps(packed, 1));
    return to + sizeof(float) * __builtin_popcount(words);
}
#endif

/* The highest lane, in every lane. */
GR_INLINE vector highest_lane(vector v, int itemsize)
{
    v = higher(interleave_parts(v, v, false), interleave_parts(v, v, true), itemsize);
    const int n_rounds = count_rounds(itemsize);
#pragma GCC unroll 4
    for (int round = 0; round < n_rounds; round++)
        v = higher(interleave(v, v, false, itemsize), interleave(v, v, true, itemsize), itemsize);
    return v;
}

/* Reads a part from each of `n_parts * side` rows, where a part has `side` elements. Vector i of
 * `columns` then has element i of each. */
GR_INLINE void load_transposed(vector *columns, const char *from, int64_t pitch_bytes, int n_parts,
                               int itemsize)
{
    const int side = PART_BYTES / itemsize;
    const int n_rounds = count_rounds(itemsize);
    vector next[PART_BYTES];
#pragma GCC unroll 16
    for (int i = 0; i < side; i++)
        columns[i] = load_parts(from + i * pitch_bytes, side * pitch_bytes, n_parts);
        /* Each round moves one bit of an element's row number into its column number. */
#pragma GCC unroll 4
    for (int round = 0; round < n_rounds; round++) {
#pragma GCC unroll 16
        for (int i = 0; i < side; i++)
            next[i] = interleave(columns[i / 2], columns[i / 2 + side / 2], i % 2, itemsize);
#pragma GCC unroll 16
        for (int i = 0; i < side; i++) columns[i] = next[i];
    }
}

#endif
