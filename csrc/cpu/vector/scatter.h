/* Folds each element into a cell of its own choosing. The updates are scalar, so all else is done
 * in vector passes beforehand, and an element that is left out goes to a spare cell: what remains
 * is one short loop for each reducer, with no branch to mispredict. */
#ifndef GR_CPU_VECTOR_SCATTER_H
#define GR_CPU_VECTOR_SCATTER_H

#include "cpu/vector/scatter_moments.h"
#include "cpu/vector/words.h"

/* Negative if the label is out of range. */
GR_INLINE int64_t sign_of_label(int64_t label, int64_t size)
{
    return (label + 1) | (size - 1 - label);
}

static int64_t read_labels(gr_cpu_labels *labels, int64_t *restrict buffer, int64_t n, int64_t size)
{
    int64_t signs = 0;
    if (labels->source_itemsize == sizeof(int32_t)) {
        const int32_t *narrow = (const int32_t *)labels->source;
        uint32_t highest = 0; /* Of label + 1, where those below -1 are the highest of all. */
        for (int64_t i = 0; i < n; i++) {
            buffer[i] = narrow[i];
            highest = (uint32_t)narrow[i] + 1 > highest ? (uint32_t)narrow[i] + 1 : highest;
        }
        signs = gr_min(size, INT32_MAX) - highest;
        labels->wide = buffer;
    } else {
        labels->wide = (const int64_t *)labels->source;
        for (int64_t i = 0; i < n; i++) signs |= sign_of_label(labels->wide[i], size);
    }
    int64_t i = signs >= 0 ? n : 0;
    while (i < n && sign_of_label(labels->wide[i], size) >= 0) i++;
    return i;
}

/* The spare cells take turns, since updates of one cell wait for each other. */
GR_INLINE int64_t cell_or_spare(bool keeps, int64_t cell, int64_t i)
{
    return keeps ? cell : ~(i & (GR_CPU_SPARE_CELLS - 1));
}

GR_INLINE void list_cells_by(int step, const int64_t *labels, int64_t n_rows, int64_t width,
                             int64_t *restrict cells)
{
    /* Whole vectors. A row's last comes first, as it may spill into the next row. */
    for (int64_t c = (width - 1) / step * step; c >= 0; c -= step)
        for (int64_t r = 0; r < n_rows; r++)
            for (int j = 0; j < step; j++) cells[r * width + c + j] = labels[r] * width + c + j;
}

static void list_cells(const int64_t *labels, int64_t n_rows, int64_t width, int64_t *cells)
{
    if (width < 4)
        list_cells_by(2, labels, n_rows, width, cells);
    else
        list_cells_by(4, labels, n_rows, width, cells);
}

/* Returns each element's cell, in `cells` unless the labels are that already. */
static const int64_t *cells_of(gr_fold fold, const gr_cpu_scattering *s, const uint64_t *words,
                               int64_t *cells)
{
    const int64_t n_rows = s->n_rows, width = s->width, n = n_rows * width;
    const int64_t *from = s->labels.wide;
    const uint8_t *mask = s->mask;
    if (width > 1) {
        list_cells(from, n_rows, width, cells);
        from = cells;
    }
    if (s->shard.count) {
        const int64_t first = s->shard.first * width, n_cells = s->shard.count * width;
        INDEPENDENT
        for (int64_t i = 0; i < n; i++) {
            const int64_t cell = from[i] - first;
            cells[i] = cell_or_spare((uint64_t)cell < (uint64_t)n_cells, cell, i);
        }
        from = cells;
    }
    if (mask) {
        INDEPENDENT
        for (int64_t i = 0; i < n; i++) {
            const int64_t cell = from[i];
            cells[i] = cell_or_spare(mask[i], cell, i);
        }
        from = cells;
    }
    if (!fold.skips_nan || gr_dtype_in(fold.dtype, GR_INTEGRAL)) return from;
    const double *x = (const double *)words;
    if (gr_dtype_in(fold.dtype, GR_COMPLEXES)) {
        for (int64_t i = 0; i < n; i++)
            cells[i] = cell_or_spare(!isunordered(x[2 * i], x[2 * i + 1]), from[i], i);
        return cells;
    }
    INDEPENDENT
    for (int64_t i = 0; i < n; i++) {
        const int64_t cell = from[i];
        cells[i] = cell_or_spare(x[i] == x[i], cell, i);
    }
    return cells;
}

/* In four additions, where a merge takes eight. The error is exact unless x is the larger, and is
 * then out by at most an ulp of x, which the accuracy rule allows eight times over. */
GR_INLINE gr_long_sum long_sum_with(gr_long_sum s, double x)
{
    const double total = s.total + x;
    return (gr_long_sum){total, s.error + (x - (total - s.total))};
}

/* The elements, ready for their reducer: those of the real extremes are ranks. */
typedef struct {
    const uint64_t *words;
    const int64_t *cells;
    int64_t n, first_row, width, cell_words;
    bool is_far;
    /* Where the values and labels came from. The vector passes read them in bursts, with which the
     * hardware does not keep up, so the scalar loop asks for those that come next. */
    gr_cpu_values sources[2];
    uint64_t *table[GR_MAX_STATE_WORDS]; /* Each word of cell 0: a pitch would cost additions. */
} scattered;

GR_INLINE void scatter_one(gr_fold fold, bool is_complex, scattered e, int64_t i)
{
    const int reducer = fold.reducer;
    int64_t cell = e.cells[i] * e.cell_words;
    const gr_value x = wide_value(e.words, i, is_complex);
    gr_state s = {{0}};
    for (int w = 0; w < gr_state_words(reducer); w++) s.words[w] = e.table[w][cell];
    if (reducer == GR_R_long_sum) {
        s.long_sum = long_sum_with(s.long_sum, x.re);
    } else if (reducer == GR_R_extreme) {
        s.extreme = gr_extreme_merge(s.extreme, (gr_extreme){x.bits});
    } else if (reducer == GR_R_arg_extreme) {
        /* Rows come in order, so a tie wins only a cell that has seen nothing. */
        if (x.bits < s.arg_extreme.rank) return;
        if (x.bits == s.arg_extreme.rank && s.arg_extreme.index != GR_NO_INDEX) return;
        s.arg_extreme = (gr_arg_extreme){x.bits, e.first_row + (uint32_t)i / (uint32_t)e.width};
    } else {
        s = gr_state_merge(reducer, s, gr_state_lift(fold, x, e.first_row + i / e.width));
    }
    /* Or GCC shares the addresses with the loads, and spends instructions on working them out. */
    __asm__("" : "+r"(cell));
    for (int w = 0; w < gr_state_words(reducer); w++) e.table[w][cell] = s.words[w];
}

GR_INLINE void prefetch_cell(scattered e, int64_t i)
{
    __builtin_prefetch(e.table[0] + e.cells[i] * e.cell_words);
}

/* Asks for what will be needed some way after elements [i, i + count). */
GR_INLINE void prefetch_for(scattered e, int64_t i, int count)
{
    for (int s = 0; s < 2; s++) __builtin_prefetch(row_at(e.sources[s], i) + GR_CPU_PREFETCH_BYTES);
    const int64_t later = i + GR_CPU_CELLS_AHEAD;
    if (!e.is_far || later + count > e.n) return;
    for (int j = 0; j < count; j++) prefetch_cell(e, later + j);
}

GR_INLINE void scatter_as(gr_fold fold, bool is_complex, scattered e)
{
    /* These take too long over an element to gain by unrolling. */
    const bool is_slow =
        is_complex || fold.reducer == GR_R_norm || gr_reducer_has(fold.reducer, GR_MERGES_SLOWLY);
    int64_t i = 0;
    for (; !is_slow && i + 8 <= e.n; i += 8) {
        prefetch_for(e, i, 8);
#pragma GCC unroll 8
        for (int j = 0; j < 8; j++) scatter_one(fold, false, e, i + j);
    }
    ROLLED
    for (; i < e.n; i++) {
        if (is_slow) prefetch_for(e, i, 1);
        scatter_one(fold, is_complex, e, i);
    }
}

/* Returns the first element that it could not take. */
COMPILED_ONCE int64_t scatter_fours(const scattered *given, int64_t i)
{
    const scattered e = *given;
    for (; i + 4 <= e.n; i += 4) {
        prefetch_for(e, i, 4);
        if (!add_four_moments(e.table[0], e.cell_words, e.cells + i, e.words + i)) break;
    }
    return i;
}

COMPILED_ONCE void scatter_moments(const scattered *given)
{
    const scattered e = *given;
    const int64_t pitch = e.table[1] - e.table[0];
    for (int64_t i = 0, singles = 4; i < e.n;) {
        const int64_t start = i;
        if (pitch == 1) i = scatter_fours(given, i);
        /* Where cells often repeat, to keep trying would only cost mispredicted branches. */
        singles = i - start < GR_CPU_USEFUL_FOURS * 4 ? 2 * singles : 4;
        ROLLED
        for (const int64_t end = gr_min(i + singles, e.n); i < end; i++) {
            prefetch_for(e, i, 1);
            add_to_moments((gr_cpu_states){e.table[0] + e.cells[i] * e.cell_words, pitch},
                           double_from_bits(e.words[i]));
        }
    }
}

GR_INLINE void scatter_with(int reducer, gr_fold fold, scattered e)
{
    if (gr_reducer_has(reducer, GR_IS_EXACT)) return; /* No keyed reduction takes it. */
    fold.reducer = (uint8_t)reducer;
    fold.skips_nan = false; /* They go to the spare cells. */
    /* A count has no use for the values, which may not have been widened. */
    const bool is_complex = reducer != GR_R_count && folds_complex(reducer, fold.dtype);
    if (reducer == GR_R_moments)
        scatter_moments(&e);
    else if (is_complex)
        scatter_as(fold, true, e);
    else
        scatter_as(fold, false, e);
}

#define SCATTER_CASE(name, ...)                                                                    \
    case GR_R_##name: scatter_with(GR_R_##name, fold, e); break;
COMPILED_ONCE void scatter_cells(gr_fold fold, scattered e)
{
    switch (fold.reducer) {
        GR_REDUCERS(SCATTER_CASE)
    default: break;
    }
}

static void scatter_values(gr_fold fold, const gr_cpu_scattering *s, gr_cpu_states states)
{
    _Alignas(64) uint64_t buffer[2 * GR_CPU_SCATTER_ELEMENTS];
    _Alignas(64) int64_t cells[GR_CPU_SCATTER_ELEMENTS + 8];
    scattered e = {
        .words = buffer,
        .n = s->n_rows * s->width,
        .first_row = s->first_row,
        .width = s->width,
        .cell_words = s->cell_words,
        .is_far = s->is_far,
        .sources = {{s->values, gr_itemsize(fold.dtype)},
                    {s->labels.source, s->labels.source_itemsize}},
    };
    for (int w = 0; w < gr_state_words(fold.reducer); w++)
        e.table[w] = states.words + w * states.pitch;
    if (fold.reducer != GR_R_count || fold.skips_nan)
        e.words = widened(fold.dtype, s->values, e.n, buffer);
    e.cells = cells_of(fold, s, e.words, cells);
    if (fold.reducer == GR_R_extreme || fold.reducer == GR_R_arg_extreme) {
        rank_words(fold, e.words, buffer, e.n);
        e.words = buffer;
    }
    for (int64_t i = 0; e.is_far && i < gr_min(GR_CPU_CELLS_AHEAD, e.n); i++) prefetch_cell(e, i);
    scatter_cells(fold, e);
}

#endif
