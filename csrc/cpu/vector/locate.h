/* Finding where values lie among sorted ones: see core/histogram.h. */
#ifndef GR_CPU_VECTOR_LOCATE_H
#define GR_CPU_VECTOR_LOCATE_H

#include "cpu/vector/common.h"

/* Whether element `at` of `sorted` comes before value i, neither being NaN. */
#define PRECEDES(type)                                                                             \
    (is_right ? ((const type *)sorted)[at] <= ((const type *)values)[i]                            \
              : ((const type *)sorted)[at] < ((const type *)values)[i])

GR_INLINE bool precedes(const void *sorted, int64_t at, const void *values, int64_t i, int dtype,
                        bool is_right)
{
    switch (dtype) {
    case GR_I32: return PRECEDES(int32_t);
    case GR_U32: return PRECEDES(uint32_t);
    case GR_I64: return PRECEDES(int64_t);
    case GR_U64: return PRECEDES(uint64_t);
    case GR_F32: return PRECEDES(float);
    default: return PRECEDES(double);
    }
}

/* Finds the ranks of `n` values, a constant, which are known to be from `least` to `least + span`.
 * They take each step together, in registers, so that none waits for another's load. */
GR_INLINE void bisect_some(const char *sorted, int64_t least, int64_t span, const void *values,
                           int dtype, bool is_right, int64_t *ranks, int n)
{
    int64_t own[GR_CPU_SEARCH_LANES];
    for (int i = 0; i < n; i++) own[i] = least;
    for (; span > 0; span >>= 1) {
        const int64_t step = span - (span >> 1);
        const char *probes = sorted + (step - 1) * gr_itemsize(dtype);
#pragma GCC unroll 16
        for (int i = 0; i < n; i++) {
            int64_t further = own[i] + step;
            __asm__("" : "+r"(further)); /* Or the choice becomes a branch, or a slow gather. */
            own[i] = precedes(probes, own[i], values, i, dtype, is_right) ? further : own[i];
        }
    }
    for (int i = 0; i < n; i++) ranks[i] = own[i];
}

/* Whether every value has a rank from `least` to `greatest`. */
GR_INLINE bool are_within(gr_sorted sorted, int64_t least, int64_t greatest, const void *values,
                          int dtype, bool is_right, int64_t n)
{
    const char *elements = gr_cpu_pointer(sorted.address);
    int32_t strays = 0;
    for (int64_t i = 0; least > 0 && i < n; i++)
        strays |= !precedes(elements, least - 1, values, i, dtype, is_right);
    for (int64_t i = 0; greatest < sorted.count && i < n; i++)
        strays |= precedes(elements, greatest, values, i, dtype, is_right);
    return !strays;
}

/* Of sorted or equal values, the first and the last leave little to search. */
GR_INLINE void bisect(gr_sorted sorted, const char *values, int dtype, bool is_right,
                      int64_t *ranks, int64_t n)
{
    const char *elements = gr_cpu_pointer(sorted.address);
    const int64_t size = gr_itemsize(dtype);
    int64_t ends[2];
    for (int end = 0; end < 2; end++)
        bisect_some(elements, 0, sorted.count, values + end * (n - 1) * size, dtype, is_right,
                    &ends[end], 1);
    int64_t least = gr_min(ends[0], ends[1]), span = gr_abs(ends[1] - ends[0]);
    if (span > sorted.count / 4 ||
        !are_within(sorted, least, least + span, values, dtype, is_right, n)) {
        least = 0;
        span = sorted.count;
    }
    int64_t i = 0;
    for (; span > 0 && i + GR_CPU_SEARCH_LANES <= n; i += GR_CPU_SEARCH_LANES)
        bisect_some(elements, least, span, values + i * size, dtype, is_right, ranks + i,
                    GR_CPU_SEARCH_LANES);
    for (; span > 0 && i < n; i++)
        bisect_some(elements, least, span, values + i * size, dtype, is_right, ranks + i, 1);
    for (; i < n; i++) ranks[i] = least;
}

GR_INLINE bool is_nan_at(const void *values, int64_t i, int dtype)
{
    return dtype == GR_F32 ? isnan(((const float *)values)[i]) : isnan(((const double *)values)[i]);
}

GR_INLINE void search_as(gr_bisection search, const void *values, int dtype, int64_t *ranks,
                         int64_t n)
{
    if (search.is_right)
        bisect(search.sorted, values, dtype, true, ranks, n);
    else
        bisect(search.sorted, values, dtype, false, ranks, n);
    if (!gr_dtype_in(dtype, GR_FLOATS)) return;
    int64_t of_nan = search.sorted.count;
    if (!search.is_right) {
        const float single = INFINITY;
        const double wide = INFINITY;
        bisect_some(gr_cpu_pointer(search.sorted.address), 0, search.sorted.count,
                    dtype == GR_F32 ? (const void *)&single : &wide, dtype, true, &of_nan, 1);
    }
    for (int64_t i = 0; i < n; i++) ranks[i] = is_nan_at(values, i, dtype) ? of_nan : ranks[i];
}

COMPILED_ONCE void search_values(gr_bisection search, const void *values, int dtype, int64_t *ranks,
                                 int64_t n)
{
    switch (dtype) {
    case GR_I32: search_as(search, values, GR_I32, ranks, n); break;
    case GR_U32: search_as(search, values, GR_U32, ranks, n); break;
    case GR_I64: search_as(search, values, GR_I64, ranks, n); break;
    case GR_U64: search_as(search, values, GR_U64, ranks, n); break;
    case GR_F32: search_as(search, values, GR_F32, ranks, n); break;
    default: search_as(search, values, GR_F64, ranks, n); break;
    }
}

/* NaN, and what is below the first edge, wrap round to a bin that does not exist. */
#define DEFINE_BY_SPACING(name, type)                                                              \
    GR_INLINE void name(const gr_ruler *ruler, const type *values, uint32_t *restrict bins,        \
                        int64_t n)                                                                 \
    {                                                                                              \
        const type *edges = (const type *)gr_cpu_pointer(ruler->edges.address);                    \
        const type first = (type)ruler->first, scale = (type)ruler->scale;                         \
        const type last = (type)ruler->n_bins;                                                     \
        for (int64_t i = 0; i < n; i++) {                                                          \
            const type place = (values[i] - first) * scale + (type)0.5;                            \
            const type above = place > 0 ? place : 0;                                              \
            bins[i] = (uint32_t)(int32_t)(above < last ? above : last);                            \
        }                                                                                          \
        for (int64_t i = 0; i < n; i++) bins[i] -= !(values[i] >= edges[(int32_t)bins[i]]);        \
    }

DEFINE_BY_SPACING(floats_by_spacing, float)
DEFINE_BY_SPACING(doubles_by_spacing, double)

/* Any bin from `n_bins` up means none. */
GR_INLINE void find_bins(const gr_ruler *ruler, const void *values, int dtype,
                         uint32_t *restrict bins, int64_t n)
{
    if (ruler->kind == GR_BY_SEARCH) {
        int64_t ranks[GR_CPU_SEARCH_BATCH];
        search_values((gr_bisection){ruler->edges, true}, values, dtype, ranks, n);
        for (int64_t i = 0; i < n; i++) bins[i] = (uint32_t)ranks[i] - 1;
    } else if (dtype == GR_F32) {
        floats_by_spacing(ruler, values, bins, n);
    } else if (dtype == GR_F64) {
        doubles_by_spacing(ruler, values, bins, n);
    } else if (gr_itemsize(dtype) == 4) {
        memcpy(bins, values, (size_t)n * sizeof *bins);
    } else {
        const uint64_t *labels = values;
        for (int64_t i = 0; i < n; i++)
            bins[i] = (uint32_t)labels[i] | ((uint32_t)(labels[i] >> 32) != 0 ? UINT32_MAX : 0);
    }
}

/* Whether every label has a bin. Nearly always each does, and is then its own cell. */
GR_INLINE bool take_labels(const uint64_t *labels, uint32_t n_bins, uint32_t *restrict cells,
                           int64_t n)
{
    uint64_t strays = 0; /* Its top bit is set by a label that is too large. */
    for (int64_t i = 0; i < n; i++) {
        cells[i] = (uint32_t)labels[i];
        strays |= labels[i] | (n_bins - 1 - labels[i]);
    }
    return !(strays & GR_SIGN_BIT);
}

static bool advance_cells(const gr_ruler *ruler, uint32_t n_cells, const void *values, int dtype,
                          bool is_first, uint32_t *restrict cells, int64_t n)
{
    const uint32_t n_bins = ruler->n_bins, stride = ruler->stride;
    const bool are_cells = ruler->kind == GR_BY_LABEL && is_first && stride == 1;
    if (are_cells && gr_itemsize(dtype) == 8 && take_labels(values, n_bins, cells, n)) return true;
    _Alignas(64) uint32_t bins[GR_CPU_SEARCH_BATCH];
    uint32_t greatest = 0;
    for (int64_t first = 0; first < n; first += GR_CPU_SEARCH_BATCH) {
        const int64_t count = gr_min(GR_CPU_SEARCH_BATCH, n - first);
        find_bins(ruler, (const char *)values + first * gr_itemsize(dtype), dtype, bins, count);
        const uint32_t kept = is_first ? 0 : UINT32_MAX;
        for (int64_t i = first; i < first + count; i++) {
            cells[i] = gr_next_cell(cells[i] & kept, bins[i - first], n_bins, stride, n_cells);
            greatest = cells[i] > greatest ? cells[i] : greatest;
        }
    }
    return greatest < n_cells;
}

#endif
