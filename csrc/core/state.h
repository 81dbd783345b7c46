/* The reducers chosen at run time, and the results that are made from their states. Where the
 * reducer is a constant, each switch here compiles to its one case. */
#ifndef GR_STATE_H
#define GR_STATE_H

#include "core/exact.h"

enum { GR_MAX_STATE_WORDS = 4 };

#define GR_STATE_MEMBER(name, dtypes) gr_##name name;
typedef union {
    uint64_t words[GR_MAX_STATE_WORDS];
    GR_REDUCERS(GR_STATE_MEMBER)
} gr_state;

#define GR_WORDS_OF(name, dtypes) reducer == GR_R_##name ? (int)sizeof(gr_##name) / 8:
GR_INLINE int gr_state_words(int reducer) { return GR_REDUCERS(GR_WORDS_OF) 0; }

/* The words of a STATE result. That of a checked_sum is a whole tally: see core/exact.h. */
GR_INLINE int gr_stored_words(gr_fold f)
{
    return f.reducer == GR_R_checked_sum ? gr_tally_words(f.dtype) : gr_state_words(f.reducer);
}

GR_INLINE bool gr_reducer_needs_index(int reducer)
{
    return reducer == GR_R_arg_extreme || reducer == GR_R_complex_extreme;
}

#define GR_IDENTITY_CASE(name, dtypes)                                                             \
    case GR_R_##name: s.name = gr_##name##_identity(); break;
GR_INLINE gr_state gr_state_identity(int reducer)
{
    gr_state s = {{0}};
    switch (reducer) {
        GR_REDUCERS(GR_IDENTITY_CASE)
    default: break;
    }
    return s;
}

/* `index` is the element's position along the reduced axes, in C order. */
#define GR_LIFT_CASE(name, dtypes)                                                                 \
    case GR_R_##name: s.name = gr_##name##_lift(f, x, index); break;
GR_INLINE gr_state gr_state_lift(gr_fold f, gr_value x, int64_t index)
{
    gr_state s = {{0}};
    if (f.skips_nan && (x.re != x.re || x.im != x.im)) return gr_state_identity(f.reducer);
    switch (f.reducer) {
        GR_REDUCERS(GR_LIFT_CASE)
    default: break;
    }
    return s;
}

#define GR_MERGE_CASE(name, dtypes)                                                                \
    case GR_R_##name: a.name = gr_##name##_merge(a.name, b.name); break;
GR_INLINE gr_state gr_state_merge(int reducer, gr_state a, gr_state b)
{
    switch (reducer) {
        GR_REDUCERS(GR_MERGE_CASE)
    default: break;
    }
    return a;
}

#define GR_FINISH_CASE(name, dtypes)                                                               \
    case GR_R_##name: v = gr_##name##_finish(f, s.name); break;
GR_INLINE gr_value gr_state_finish(gr_fold f, gr_state s)
{
    gr_value v = gr_integer(0);
    switch (f.reducer) {
        GR_REDUCERS(GR_FINISH_CASE)
    default: break;
    }
    return v;
}

/* Columns: kind. `first` and `second` are the result's folds. */
#define GR_RESULT_KINDS(X)                                                                         \
    X(VALUE)     /* first, finished. */                                                            \
    X(MEAN)      /* first (a sum, or moments) over second (a count or a real sum), or else over */ \
                 /* the moments' count or the number of elements reduced. */                       \
    X(VARIANCE)  /* Of first, plus that of second (the imaginary parts). `parameter` is ddof. */   \
    X(DEVIATION) /* Its square root. */                                                            \
    X(INDEX)     /* Where first's extreme is, or -1 if it saw nothing. */                          \
    X(RANGE)     /* first less second. */                                                          \
    X(ROOT)      /* exp(first / parameter): a p-norm from a log_sum. */                            \
    X(STATE)     /* first's words, unfinished, as consecutive uint64 values. */

#define GR_RESULT_KIND_ID(kind) GR_AS_##kind,
typedef enum { GR_RESULT_KINDS(GR_RESULT_KIND_ID) GR_RESULT_KIND_COUNT } gr_result_kind;

enum { GR_NO_FOLD = 0xFF };

typedef struct {
    uint8_t kind;
    uint8_t dtype;         /* Of the same kind (integral, float, complex) as the value. */
    uint8_t first, second; /* Folds; `second` may be GR_NO_FOLD. */
    bool has_initial;
    double parameter;
    gr_state initial; /* Merged into first's state, once. */
} gr_result;

/* A fold that can be read as the result's second, even if it has none. */
GR_INLINE int gr_second_fold(const gr_result *result)
{
    return result->second == GR_NO_FOLD ? result->first : result->second;
}

/* A fold with the state that it ended in. */
typedef struct {
    gr_fold fold;
    gr_state state;
} gr_folded;

/* A sum or a count, with an integer one converted. */
GR_INLINE gr_value gr_folded_total(gr_folded x)
{
    gr_value v = gr_state_finish(x.fold, x.state);
    if (x.fold.reducer != GR_R_count && x.fold.reducer != GR_R_int_sum) return v;
    return gr_real(gr_dtype_in(x.fold.dtype, GR_UNSIGNED) ? (double)v.bits
                                                          : (double)(int64_t)v.bits);
}

GR_INLINE gr_value gr_mean_of(const gr_result *result, gr_folded first, gr_folded second,
                              int64_t length)
{
    gr_value total = gr_folded_total(first);
    double count = result->second != GR_NO_FOLD         ? gr_folded_total(second).re
                   : first.fold.reducer == GR_R_moments ? first.state.moments.count
                                                        : (double)length;
    if (first.fold.reducer != GR_R_complex_sum) return gr_real(total.re / count);
    return gr_complex(total.re / count, total.im / count);
}

GR_INLINE double gr_variance_of(const gr_result *result, gr_folded first, gr_folded second)
{
    double squares = first.state.moments.squares;
    if (result->second != GR_NO_FOLD) squares += second.state.moments.squares;
    double freedom = first.state.moments.count - result->parameter;
    if (freedom > 0) return squares / freedom;
    return first.fold.skips_nan ? NAN : squares * INFINITY; /* As nanvar and var differ. */
}

GR_INLINE gr_value gr_range_of(gr_folded first, gr_folded second)
{
    gr_value high = gr_state_finish(first.fold, first.state);
    gr_value low = gr_state_finish(second.fold, second.state);
    if (gr_dtype_in(first.fold.dtype, GR_INTEGRAL)) return gr_integer(high.bits - low.bits);
    return gr_complex(high.re - low.re, high.im - low.im);
}

/* Writes one element of a result. `second` is ignored if the result has none, and `length` is the
 * number of elements reduced. Each kind is tested along with its reducers so that a kernel with a
 * fixed reducer keeps only the kinds that it can meet. */
GR_INLINE void gr_result_write(const gr_result *result, gr_folded first, gr_folded second,
                               int64_t length, void *at)
{
    const int reducer = first.fold.reducer;
    const int kind = result->kind;
    if (result->has_initial) first.state = gr_state_merge(reducer, result->initial, first.state);
    if (reducer == GR_R_checked_sum) {
        if (kind == GR_AS_STATE)
            gr_checked_sum_tally(first.fold, first.state.checked_sum, (int64_t *)at);
        else
            gr_checked_sum_write(first.fold, first.state.checked_sum, result->dtype, at);
        return;
    }
    gr_value v;
    if (kind == GR_AS_VALUE) {
        v = gr_state_finish(first.fold, first.state);
    } else if (kind == GR_AS_STATE) {
        for (int i = 0; i < GR_MAX_STATE_WORDS; i++)
            if (i < gr_state_words(reducer)) ((uint64_t *)at)[i] = first.state.words[i];
        return;
    } else if (gr_reducer_needs_index(reducer) && kind == GR_AS_INDEX) {
        int64_t index = reducer == GR_R_arg_extreme ? first.state.arg_extreme.index
                                                    : first.state.complex_extreme.index;
        v = gr_integer((uint64_t)(index == GR_NO_INDEX ? -1 : index));
    } else if (reducer == GR_R_extreme || gr_reducer_needs_index(reducer)) {
        v = gr_range_of(first, second);
    } else if (reducer == GR_R_log_sum) {
        v = gr_real(exp(gr_state_finish(first.fold, first.state).re / result->parameter));
    } else if (reducer == GR_R_moments && kind != GR_AS_MEAN) {
        double variance = gr_variance_of(result, first, second);
        v = gr_real(kind == GR_AS_DEVIATION ? sqrt(variance) : variance);
    } else {
        v = gr_mean_of(result, first, second, length);
    }
    gr_element_write(at, result->dtype, v);
}

#endif
