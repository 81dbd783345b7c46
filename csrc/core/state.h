/* The reducers chosen at run time, and the results that are made from their states. Where the
 * reducer is a constant, each switch here compiles to its one case. */
#ifndef GR_STATE_H
#define GR_STATE_H

#include "core/exact.h"

#define GR_REDUCER_ID(name, ...) GR_R_##name,
typedef enum {
    GR_REDUCERS(GR_REDUCER_ID) GR_REDUCER_COUNT,
    /* No state here: the values go to the kind of job that runs the program. */
    GR_R_field = GR_REDUCER_COUNT,
} gr_reducer;

#define GR_STATE_MEMBER(name, ...) gr_##name name;
typedef union {
    uint64_t words[GR_MAX_STATE_WORDS];
    GR_REDUCERS(GR_STATE_MEMBER)
} gr_state;

static_assert(sizeof(gr_state) == GR_MAX_STATE_WORDS * sizeof(uint64_t), "a state is too wide");
static_assert(GR_R_field < 64, "a set of reducers is one word");

/* --- The table's columns --- */

#define GR_WORDS_OF(name, ...) reducer == GR_R_##name ? (int)sizeof(gr_##name) / 8:
GR_CONSTEXPR int gr_state_words(int reducer) { return GR_REDUCERS(GR_WORDS_OF) 0; }

#define GR_DTYPES_OF(name, dtypes, ...) reducer == GR_R_##name ? (unsigned)(dtypes):
GR_CONSTEXPR unsigned gr_reducer_dtypes(int reducer)
{
    return GR_REDUCERS(GR_DTYPES_OF)(unsigned) GR_ANY_DTYPE;
}

#define GR_BIT_IF_HAS(name, dtypes, traits, ...) | (uint64_t)(((traits)&trait) != 0) << GR_R_##name
GR_CONSTEXPR bool gr_reducer_has(int reducer, gr_trait trait)
{
    const uint64_t those_with_it = 0 GR_REDUCERS(GR_BIT_IF_HAS);
    return (unsigned)reducer < GR_REDUCER_COUNT && (those_with_it >> reducer & 1);
}

/* Whether its results depend on the order in which it meets its elements. */
GR_CONSTEXPR bool gr_reducer_rounds(int reducer)
{
    return !gr_reducer_has(reducer, (gr_trait)(GR_IS_EXTREME | GR_IS_COUNT | GR_IS_EXACT)) &&
           gr_reducer_dtypes(reducer) != GR_INTEGRAL;
}

/* The words of a STATE result. */
GR_INLINE int gr_stored_words(gr_fold f)
{
    return gr_reducer_has(f.reducer, GR_IS_EXACT) ? gr_tally_words(f.dtype)
                                                  : gr_state_words(f.reducer);
}

/* --- The four functions --- */

#define GR_IDENTITY_CASE(name, ...)                                                                \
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
#define GR_LIFT_CASE(name, ...)                                                                    \
    case GR_R_##name: s.name = gr_##name##_lift(f, x, index); break;
GR_INLINE gr_state gr_state_lift_by(int reducer, gr_fold f, gr_value x, int64_t index)
{
    gr_state s = {{0}};
    if (f.skips_nan && (x.re != x.re || x.im != x.im)) return gr_state_identity(reducer);
    switch (reducer) {
        GR_REDUCERS(GR_LIFT_CASE)
    default: break;
    }
    return s;
}

GR_INLINE gr_state gr_state_lift(gr_fold f, gr_value x, int64_t index)
{
    return gr_state_lift_by(f.reducer, f, x, index);
}

#define GR_MERGE_CASE(name, ...)                                                                   \
    case GR_R_##name: a.name = gr_##name##_merge(a.name, b.name); break;
GR_INLINE gr_state gr_state_merge(int reducer, gr_state a, gr_state b)
{
    switch (reducer) {
        GR_REDUCERS(GR_MERGE_CASE)
    default: break;
    }
    return a;
}

#define GR_FINISH_CASE(name, ...)                                                                  \
    case GR_R_##name: v = gr_##name##_finish(f, s.name); break;
GR_INLINE gr_value gr_state_finish(int reducer, gr_fold f, gr_state s)
{
    gr_value v = gr_integer(0);
    switch (reducer) {
        GR_REDUCERS(GR_FINISH_CASE)
    default: break;
    }
    return v;
}

/* --- Results --- */

#define GR_RESULT_KIND_ID(kind) GR_AS_##kind,
typedef enum { GR_RESULT_KINDS(GR_RESULT_KIND_ID) GR_RESULT_KIND_COUNT } gr_result_kind;

enum { GR_NO_FOLD = 0xFF };

typedef struct {
    uint8_t kind;
    uint8_t dtype;         /* Of the same kind (integral, float, complex) as the value. */
    uint8_t first, second; /* Folds; `second` may be GR_NO_FOLD. */
    bool has_initial;
    double parameter;
    gr_value initial; /* One more element for the first fold. */
} gr_result;

/* A fold that can be read as the result's second, even if it has none. */
GR_INLINE int gr_second_fold(const gr_result *result)
{
    return result->second == GR_NO_FOLD ? result->first : result->second;
}

/* The state of a result's initial value, whose index comes before every element's. */
GR_INLINE gr_state gr_initial_state(int reducer, const gr_result *result, gr_fold first)
{
    return gr_state_lift_by(reducer, first, result->initial, -1);
}

/* A fold with the state that it ended in. */
typedef struct {
    gr_fold fold;
    gr_state state;
} gr_folded;

/* As gr_state_finish for a reducer that has the trait, with no code for those that do not. */
#define GR_FINISH_WITH_CASE(name, dtypes, traits, ...)                                             \
    case GR_R_##name:                                                                              \
        if ((traits)&trait) v = gr_##name##_finish(x.fold, x.state.name);                          \
        break;
GR_INLINE gr_value gr_finish_with(gr_trait trait, gr_folded x)
{
    gr_value v = gr_integer(0);
    switch (x.fold.reducer) {
        GR_REDUCERS(GR_FINISH_WITH_CASE)
    default: break;
    }
    return v;
}

/* The dtypes that a finished state may be written as: those of its kind. */
GR_INLINE unsigned gr_finished_dtypes(gr_fold f)
{
    /* The reducer's own dtypes settle this where they can, as it is more often a constant. */
    const unsigned folded = gr_reducer_dtypes(f.reducer);
    if (gr_reducer_has(f.reducer, GR_IS_COUNT) || !(folded & ~(unsigned)GR_INTEGRAL))
        return GR_INTEGRAL;
    if (!(folded & ~(unsigned)GR_FLOATS)) return GR_FLOATS;
    if (!(folded & ~(unsigned)GR_COMPLEXES)) return GR_COMPLEXES;
    if (gr_dtype_in(f.dtype, GR_INTEGRAL)) return GR_INTEGRAL;
    return gr_dtype_in(f.dtype, GR_FLOATS) ? GR_FLOATS : GR_COMPLEXES;
}

/* A sum or a count, with an integer one converted. */
GR_INLINE gr_value gr_total_of(gr_folded x)
{
    const gr_value v = gr_finish_with(GR_IS_TOTAL, x);
    if (gr_finished_dtypes(x.fold) != GR_INTEGRAL) return v;
    return gr_real(gr_dtype_in(x.fold.dtype, GR_UNSIGNED) ? (double)v.bits
                                                          : (double)(int64_t)v.bits);
}

GR_INLINE gr_value gr_mean_of(const gr_result *result, gr_folded first, gr_folded second,
                              int64_t length)
{
    const gr_value total = gr_total_of(first);
    const double count = result->second != GR_NO_FOLD ? gr_total_of(second).re : (double)length;
    if (gr_finished_dtypes(first.fold) != GR_COMPLEXES) return gr_real(total.re / count);
    return gr_complex(total.re / count, total.im / count);
}

GR_INLINE gr_value gr_range_of(gr_folded first, gr_folded second)
{
    const gr_value high = gr_finish_with(GR_IS_EXTREME, first);
    const gr_value low = gr_finish_with(GR_IS_EXTREME, second);
    if (gr_dtype_in(first.fold.dtype, GR_INTEGRAL)) return gr_integer(high.bits - low.bits);
    return gr_complex(high.re - low.re, high.im - low.im);
}

#define GR_INDEX_IF(name, dtypes, traits, ...)                                                     \
    if ((traits)&GR_HAS_INDEX && x.fold.reducer == GR_R_##name)                                    \
        index = x.state.words[sizeof(gr_##name) / 8 - 1];
GR_INLINE gr_value gr_index_of(gr_folded x)
{
    uint64_t index = GR_NO_INDEX;
    GR_REDUCERS(GR_INDEX_IF)
    return gr_integer(index == GR_NO_INDEX ? (uint64_t)-1 : index);
}

/* The most folds that a result of GR_OWN_RESULTS takes, or 0 if there is no such result. */
#define GR_FOLDS_OF(name, its_kind, folds, function)                                               \
    reducer == GR_R_##name &&kind == GR_AS_##its_kind ? (folds):
GR_INLINE int gr_own_result_folds(int reducer, int kind) { return GR_OWN_RESULTS(GR_FOLDS_OF) 0; }

#define GR_OWN_RESULT_IF(name, its_kind, folds, function)                                          \
    if (reducer == GR_R_##name && result->kind == GR_AS_##its_kind)                                \
        x = function(first.fold, first.state.name,                                                 \
                     result->second == GR_NO_FOLD ? gr_##name##_identity() : second.state.name,    \
                     result->parameter);
GR_INLINE gr_value gr_own_result_of(int reducer, const gr_result *result, gr_folded first,
                                    gr_folded second)
{
    double x = 0;
    GR_OWN_RESULTS(GR_OWN_RESULT_IF)
    return gr_real(x);
}

/* The dtypes that any kind of result may have. */
GR_INLINE unsigned gr_written_dtypes(int reducer, gr_fold first)
{
    const unsigned indices = gr_reducer_has(reducer, GR_HAS_INDEX) ? GR_INTEGRAL : 0;
    const unsigned means = gr_reducer_has(reducer, GR_IS_TOTAL) ? GR_FLOATS : 0;
    return gr_finished_dtypes(first) | indices | means;
}

/* Writes one element of a result that gr_program_check has passed. `second` is ignored if the
 * result has none, and `length` is the number of elements reduced. Each kind is tested along with
 * its trait, so that a kernel with a fixed reducer keeps only the kinds that it can meet.
 *
 * `reducer` is the first fold's. A constant argument lets nvcc drop the others' code as it inlines
 * this. It sees through a struct only after it has copied all of that into each caller in turn. */
GR_INLINE void gr_result_write_with(bool one_nan, int reducer, const gr_result *result,
                                    gr_folded first, gr_folded second, int64_t length, void *at)
{
    const int kind = result->kind;
    if (result->has_initial)
        first.state =
            gr_state_merge(reducer, gr_initial_state(reducer, result, first.fold), first.state);
    if (gr_reducer_has(reducer, GR_IS_EXACT)) {
        if (kind == GR_AS_STATE)
            gr_checked_sum_tally(first.fold, first.state.checked_sum, (int64_t *)at);
        else
            gr_checked_sum_write(first.fold, first.state.checked_sum, result->dtype, at);
        return;
    }
    if (kind == GR_AS_STATE) {
        for (int i = 0; i < GR_MAX_STATE_WORDS; i++)
            if (i < gr_state_words(reducer)) ((uint64_t *)at)[i] = first.state.words[i];
        return;
    }
    gr_value v;
    if (kind == GR_AS_VALUE)
        v = gr_state_finish(reducer, first.fold, first.state);
    else if (gr_reducer_has(reducer, GR_IS_TOTAL) && kind == GR_AS_MEAN)
        v = gr_mean_of(result, first, second, length);
    else if (gr_reducer_has(reducer, GR_HAS_INDEX) && kind == GR_AS_INDEX)
        v = gr_index_of(first);
    else if (gr_reducer_has(reducer, GR_IS_EXTREME) && kind == GR_AS_RANGE)
        v = gr_range_of(first, second);
    else
        v = gr_own_result_of(reducer, result, first, second);
    if (one_nan && !gr_reducer_has(reducer, GR_IS_EXTREME) &&
        !gr_dtype_in(result->dtype, GR_INTEGRAL))
        v = gr_complex(v.re != v.re ? NAN : v.re, v.im != v.im ? NAN : v.im);
    gr_element_write_among(gr_written_dtypes(reducer, first.fold), at, result->dtype, v);
}

/* Which of two NaNs a sum keeps depends on how its kernel was compiled, so a GPU writes one. */
GR_INLINE void gr_result_write(int reducer, const gr_result *result, gr_folded first,
                               gr_folded second, int64_t length, void *at)
{
#ifdef __cplusplus
    gr_result_write_with(true, reducer, result, first, second, length, at);
#else
    gr_result_write_with(false, reducer, result, first, second, length, at);
#endif
}

#endif
