/* Adds single values to states of moments. The two ways here give the same bits. */
#ifndef GR_CPU_VECTOR_SCATTER_MOMENTS_H
#define GR_CPU_VECTOR_SCATTER_MOMENTS_H

#include "cpu/vector/common.h"

COMPILED_ONCE void add_to_scaled_moments(gr_cpu_states cell, double x)
{
    merge_cell(GR_R_moments, cell, 0,
               (gr_state){.moments = gr_moments_lift((gr_fold){0}, gr_real(x), 0)});
}

/* As gr_moments_merge with one value. The sum stays exact, since `gap` cancels against it. */
GR_INLINE void add_to_moments(gr_cpu_states cell, double x)
{
    double *const count = (double *)cell.words, *const total = count + cell.pitch;
    double *const error = total + cell.pitch, *const squares = error + cell.pitch;
    if (__builtin_expect(*count < 0 || fabs(x) > GR_LARGEST_UNSCALED, 0)) {
        add_to_scaled_moments(cell, x);
        return;
    }
    const gr_moments s = {*count, {*total, *error}, *squares};
    const double gap = fma(x, s.count, -s.sum.total) - s.sum.error;
    const double weight = s.count * (s.count + 1);
    const gr_long_sum sum = gr_two_sum(s.sum.total, x);
    *count = s.count + 1;
    *total = sum.total;
    *error = s.sum.error + sum.error;
    *squares = s.squares + gap * (gap / (weight > 1 ? weight : 1));
}

#ifdef GR_CPU_HAS_AVX2
/* Two neighbouring words of four states, with a state in each lane. Written as plain C, these would
 * be moved a word at a time. */
typedef struct {
    __m256d low, high;
} word_pairs;

GR_INLINE word_pairs load_word_pairs(double *const states[4], int word)
{
    const __m256d even = _mm256_loadu2_m128d(states[2] + word, states[0] + word);
    const __m256d odd = _mm256_loadu2_m128d(states[3] + word, states[1] + word);
    return (word_pairs){_mm256_unpacklo_pd(even, odd), _mm256_unpackhi_pd(even, odd)};
}

GR_INLINE void store_word_pairs(double *const states[4], int word, __m256d low, __m256d high)
{
    _mm256_storeu2_m128d(states[2] + word, states[0] + word, _mm256_unpacklo_pd(low, high));
    _mm256_storeu2_m128d(states[3] + word, states[1] + word, _mm256_unpackhi_pd(low, high));
}

/* Has a sign bit set if two of four cells are the same. */
GR_INLINE __m256d find_repeats(const int64_t *cells)
{
    const __m256i all = _mm256_loadu_si256((const __m256i *)cells);
    const __m256i next = _mm256_permute4x64_epi64(all, _MM_SHUFFLE(0, 3, 2, 1));
    const __m256i opposite = _mm256_permute4x64_epi64(all, _MM_SHUFFLE(1, 0, 3, 2));
    return _mm256_castsi256_pd(_mm256_cmpeq_epi64(all, next) | _mm256_cmpeq_epi64(all, opposite));
}
#endif

/* Gives four doubles to their cells of a packed table, in under half the time of add_to_moments.
 * Returns false, having done nothing, if two share a cell, or anything is NaN or needs scaling. */
GR_INLINE bool add_four_moments(uint64_t *table, int64_t cell_words, const int64_t *cells,
                                const uint64_t *values)
{
#ifdef GR_CPU_HAS_AVX2
    double *states[4];
    for (int j = 0; j < 4; j++) states[j] = (double *)table + cells[j] * cell_words;
    const word_pairs front = load_word_pairs(states, 0), back = load_word_pairs(states, 2);
    const __m256d count = front.low, total = front.high, error = back.low, squares = back.high;
    const __m256d x = _mm256_loadu_pd((const double *)values);
    const __m256d size = _mm256_andnot_pd(_mm256_set1_pd(-0.0), x);
    const __m256d is_unusual =
        _mm256_or_pd(_mm256_cmp_pd(size, _mm256_set1_pd(GR_LARGEST_UNSCALED), _CMP_NLE_UQ),
                     _mm256_cmp_pd(squares, squares, _CMP_UNORD_Q));
    if (_mm256_movemask_pd(_mm256_or_pd(_mm256_or_pd(find_repeats(cells), is_unusual), count)))
        return false;
    const __m256d gap = _mm256_fmsub_pd(x, count, total) - error;
    const __m256d weight = _mm256_max_pd(count * (count + 1), _mm256_set1_pd(1));
    const __m256d sum = total + x, from_x = sum - total;
    store_word_pairs(states, 0, count + 1, sum);
    store_word_pairs(states, 2, error + ((total - (sum - from_x)) + (x - from_x)),
                     squares + gap * (gap / weight));
    return true;
#else
    return false;
#endif
}

#endif
