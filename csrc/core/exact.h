/* Correctly rounded sums, in two passes.
 *
 * The first is an ordinary reduction with a checked_sum. Where that leaves the rounding in doubt,
 * which takes cancellation across some 100 bits or an overflow, it writes a mark for the result.
 * The second, the exact pass, then sums the values of each marked result into a tally: a
 * fixed-point number wide enough for any sum of floats. */
#ifndef GR_EXACT_H
#define GR_EXACT_H

#include "core/element.h"
#include "core/reducers.h"

/* --- Results, as the bits of a float dtype --- */

/* The mark is all ones: a NaN that no sum gives, and a word that no tally starts with. */
#define GR_IN_DOUBT UINT64_MAX

GR_INLINE int gr_unsigned_like(int dtype)
{
    return gr_itemsize(dtype) == 8 ? GR_U64 : gr_itemsize(dtype) == 4 ? GR_U32 : GR_U16;
}

GR_INLINE bool gr_is_in_doubt(const void *at, int dtype)
{
    const int like = gr_unsigned_like(dtype);
    const uint64_t mark = like == GR_U64 ? GR_IN_DOUBT : like == GR_U32 ? UINT32_MAX : UINT16_MAX;
    return gr_element_read(at, like).bits == mark;
}

/* Devices differ in which NaN a conversion gives, so it is spelled out. */
GR_INLINE uint64_t gr_rounded_bits(double x, int dtype)
{
    switch (dtype) {
    case GR_F16: return x != x ? 0x7E00U : gr_f16_from_double(x);
    case GR_BF16: return x != x ? 0x7FC0U : gr_bf16_from_float(gr_float_round_to_odd(x));
    case GR_F32: return x != x ? 0x7FC00000U : gr_float_bits((float)x);
    default: return x != x ? UINT64_C(0x7FF8) << 48 : gr_real(x).bits;
    }
}

/* a + b, rounded once. A double that is rounded to odd can safely be rounded again. */
GR_INLINE uint64_t gr_rounded_sum(double a, double b, int dtype)
{
    const gr_long_sum s = gr_two_sum(a, b);
    const uint64_t toward_zero = gr_real(s.total).bits - ((s.error < 0) != (s.total < 0));
    const bool to_odd = dtype != GR_F64 && fabs(s.error) > 0;
    return gr_rounded_bits(to_odd ? gr_integer(toward_zero | 1).re : s.total, dtype);
}

/* --- Tallies ---
 *
 * Words 0 and 1 are nonzero once +inf and -inf have been added; a NaN counts as both. The rest are
 * signed digits in base 2^32, from the least subnormal up, with room for 2^62 of the largest
 * values. Tallies add word by word, and a word takes 2^30 additions between carries.
 *
 * `dtype` is that of the values: those up to float32 share a shorter tally. */

enum { GR_FIRST_DIGIT = 2, GR_MAX_TALLY_WORDS = GR_FIRST_DIGIT + 68 };

GR_INLINE int gr_tally_words(int dtype)
{
    return dtype == GR_F64 ? GR_MAX_TALLY_WORDS : GR_FIRST_DIGIT + 11;
}

GR_INLINE int gr_tally_unit(int dtype) { return dtype == GR_F64 ? -1074 : -149; }

/* What a value adds to three words in a row. */
typedef struct {
    int word;
    int64_t parts[3];
} gr_term;

/* `x` is a value of the dtype, or a sum of them. */
GR_INLINE gr_term gr_term_of(double x, int dtype)
{
    if (!(fabs(x) < INFINITY)) return GR_MAKE(gr_term){0, {!(x < 0), !(x > 0), 0}};
    const uint64_t bits = gr_real(x).bits;
    const int exponent = (int)(bits >> 52 & 0x7FF);
    const int position = exponent + !exponent - 1075 - gr_tally_unit(dtype);
    uint64_t digits = (bits & ((UINT64_C(1) << 52) - 1)) | (uint64_t)(exponent != 0) << 52;
    if (position < 0) digits >>= gr_min(-position, 63); /* Only zeros lie below the unit. */
    const int place = position < 0 ? 0 : position;
    const uint64_t above = digits >> (32 - place % 32);
    const int64_t sign = x < 0 ? -1 : 1;
    return GR_MAKE(gr_term){
        GR_FIRST_DIGIT + place / 32,
        {sign * (uint32_t)(digits << place % 32), sign * (uint32_t)above,
         sign * (uint32_t)(above >> 32)},
    };
}

GR_INLINE void gr_tally_add(int64_t *tally, int dtype, double x)
{
    const gr_term term = gr_term_of(x, dtype);
    for (int i = 0; i < 3; i++) tally[term.word + i] += term.parts[i];
}

/* Leaves the one form that this sum has: flags of 0 or 1, no digits if either is set, and every
 * digit but the last in [0, 2^32). */
GR_INLINE void gr_tally_carry(int64_t *tally, int dtype)
{
    const int last = gr_tally_words(dtype) - 1;
    const bool is_finite = !tally[0] && !tally[1];
    for (int w = 0; w < GR_FIRST_DIGIT; w++) tally[w] = tally[w] != 0;
    int64_t carry = 0;
    for (int w = GR_FIRST_DIGIT; w <= last; w++) {
        carry += is_finite ? tally[w] : 0;
        tally[w] = w < last ? (uint32_t)carry : carry;
        carry >>= 32;
    }
}

/* A carried tally that is finite and not negative, rounded to nearest or else to odd. */
GR_INLINE double gr_tally_magnitude(const int64_t *tally, int dtype, bool to_odd)
{
    int w = gr_tally_words(dtype) - 1;
    uint64_t head = 0;
    for (; w >= GR_FIRST_DIGIT && head >> 32 == 0; w--) head = head << 32 | (uint64_t)tally[w];
    int exponent = gr_tally_unit(dtype) + 32 * (w + 1 - GR_FIRST_DIGIT);
    if (w >= GR_FIRST_DIGIT) {
        /* Fill the head from the next digit, and let its last bit stand for all that is below. */
        uint32_t next = (uint32_t)tally[w];
        for (; head >> 63 == 0; next <<= 1, exponent--) head = head << 1 | next >> 31;
        head |= next != 0;
        while (--w >= GR_FIRST_DIGIT) head |= tally[w] != 0;
    }
    for (; to_odd && head >> 53; exponent++) head = head >> 1 | (head & 1);
    return ldexp((double)head, exponent); /* A subnormal sum is exact, so this cannot round. */
}

/* Writes the sum as a float of dtype `to`, and leaves the tally spoiled. */
GR_INLINE void gr_tally_round(int64_t *tally, int dtype, int to, void *at)
{
    const int words = gr_tally_words(dtype);
    gr_tally_carry(tally, dtype);
    const bool is_negative = tally[words - 1] < 0;
    if (is_negative) {
        for (int w = GR_FIRST_DIGIT; w < words; w++) tally[w] = -tally[w];
        gr_tally_carry(tally, dtype);
    }
    const double magnitude = gr_tally_magnitude(tally, dtype, to != GR_F64);
    const double sum = (is_negative ? -magnitude : magnitude) + (tally[0] ? INFINITY : 0) -
                       (tally[1] ? INFINITY : 0);
    gr_element_write(at, gr_unsigned_like(to), gr_integer(gr_rounded_bits(sum, to)));
}

/* --- The end of the first pass --- */

GR_INLINE void gr_checked_sum_write(gr_fold f, gr_checked_sum s, int dtype, void *at)
{
    const gr_long_sum sum = gr_two_sum(s.total, s.error);
    /* Wider than the doubt by more than it, or the two additions below, can have been rounded. */
    const double margin = s.doubt == 0 ? 0 : 2 * s.doubt + 0x1p-50 * fabs(sum.error);
    const uint64_t low = gr_rounded_sum(sum.total, sum.error - margin, dtype);
    const uint64_t high = gr_rounded_sum(sum.total, sum.error + margin, dtype);
    const bool is_certain = (fabs(sum.error) + margin < INFINITY) & (low == high);
    const uint64_t special = gr_rounded_bits(gr_checked_sum_finish(f, s).re, dtype);
    const uint64_t bits = s.special != 0 ? special : is_certain ? low : GR_IN_DOUBT;
    gr_element_write(at, gr_unsigned_like(dtype), gr_integer(bits));
}

/* Whether total + error is the sum itself. */
GR_INLINE bool gr_checked_sum_is_exact(gr_checked_sum s)
{
    return s.doubt == 0 && fabs(s.total) < INFINITY && fabs(s.error) < INFINITY;
}

/* Adds the state's sum to a tally, unless it does not know it. */
GR_INLINE bool gr_tally_add_checked(int64_t *tally, int dtype, gr_checked_sum s)
{
    if (s.special == 0 && !gr_checked_sum_is_exact(s)) return false;
    gr_tally_add(tally, dtype, s.special != 0 ? s.special : s.total);
    gr_tally_add(tally, dtype, s.special != 0 ? 0 : s.error);
    return true;
}

GR_INLINE void gr_checked_sum_tally(gr_fold f, gr_checked_sum s, int64_t *tally)
{
    for (int w = 0; w < gr_tally_words(f.dtype); w++) tally[w] = 0;
    if (gr_tally_add_checked(tally, f.dtype, s))
        gr_tally_carry(tally, f.dtype);
    else
        tally[0] = (int64_t)GR_IN_DOUBT;
}

#endif
