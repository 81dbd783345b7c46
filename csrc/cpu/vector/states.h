/* A reducer's identity, merge and finish, over many cells at once. */
#ifndef GR_CPU_VECTOR_STATES_H
#define GR_CPU_VECTOR_STATES_H

#include "cpu/vector/copy.h"

COMPILED_ONCE void reset_states(int reducer, gr_cpu_states states, int64_t n)
{
    const gr_state identity = gr_state_identity(reducer);
    for (int w = 0; w < gr_state_words(reducer); w++)
        for (int64_t j = 0; j < n; j++) states.words[w * states.pitch + j] = identity.words[w];
}

GR_INLINE uint64_t extended(uint64_t bits, uint64_t sign) { return (bits ^ sign) - sign; }

GR_INLINE void merge_words(int reducer, const uint64_t *words, uint64_t sign, gr_cpu_states states,
                           int64_t n)
{
    INDEPENDENT
    for (int64_t j = 0; j < n; j++)
        merge_cell(reducer, states, j, (gr_state){{extended(words[j], sign)}});
}

GR_INLINE void merge_as(int reducer, gr_cpu_states into, gr_cpu_states from, int64_t n)
{
    INDEPENDENT
    for (int64_t j = 0; j < n; j++)
        merge_cell(reducer, into, j, gr_cpu_state_get(reducer, from, j));
}

#define MERGE_CASE(name, ...)                                                                      \
    case GR_R_##name: merge_as(GR_R_##name, into, from, n); break;
COMPILED_ONCE void merge_states(int reducer, gr_cpu_states into, gr_cpu_states from, int64_t n)
{
    switch (reducer) {
        GR_REDUCERS(MERGE_CASE)
    default: break;
    }
}

/* One result of many cells. */
typedef struct {
    gr_fold fold, second_fold;
    gr_cpu_states first, second;
    double parameter;
    int64_t length, n;
} finishing;

/* In place of a reducer, for a result that has no second fold. */
enum { GR_R_none = GR_NO_FOLD };

/* Writes the result in the widest dtype of its kind. A constant `fold_dtype` stands for all the
 * dtypes of its kind, which finish alike. */
GR_INLINE void finish_as(finishing f, int reducer, int second_reducer, int fold_dtype, int kind,
                         int dtype, char *to)
{
    const gr_result result = {.kind = (uint8_t)kind,
                              .dtype = (uint8_t)dtype,
                              .second = second_reducer == GR_R_none ? GR_NO_FOLD : 0,
                              .parameter = f.parameter};
    f.fold.reducer = (uint8_t)reducer;
    f.second_fold.reducer = (uint8_t)second_reducer;
    f.fold.dtype = f.second_fold.dtype = (uint8_t)fold_dtype;
    INDEPENDENT
    for (int64_t j = 0; j < f.n; j++)
        gr_result_write(reducer, &result,
                        (gr_folded){f.fold, gr_cpu_state_get(reducer, f.first, j)},
                        (gr_folded){f.second_fold, gr_cpu_state_get(second_reducer, f.second, j)},
                        f.length, to + j * gr_itemsize(dtype));
}

/* The results that have a loop of their own; any other is finished one cell at a time. Columns:
 * the two reducers, the dtypes folded and one that stands for them, kind, the dtype written. */
#define FINISHES(X)                                                                                \
    X(count, none, GR_ANY_DTYPE, I64, VALUE, U64)                                                  \
    X(int_sum, none, GR_INTEGRAL, I64, VALUE, U64)                                                 \
    X(int_sum, none, GR_BOOLS | GR_SIGNED, I64, MEAN, F64)                                         \
    X(int_sum, none, GR_UNSIGNED, U64, MEAN, F64)                                                  \
    X(int_prod, none, GR_INTEGRAL, I64, VALUE, U64)                                                \
    X(bit_and, none, GR_INTEGRAL, I64, VALUE, U64)                                                 \
    X(bit_or, none, GR_INTEGRAL, I64, VALUE, U64)                                                  \
    X(bit_xor, none, GR_INTEGRAL, I64, VALUE, U64)                                                 \
    X(sum, none, GR_FLOATS, F64, VALUE, F64)                                                       \
    X(sum, none, GR_FLOATS, F64, MEAN, F64)                                                        \
    X(sum, count, GR_FLOATS, F64, MEAN, F64)                                                       \
    X(sum, sum, GR_FLOATS, F64, MEAN, F64)                                                         \
    X(long_sum, none, GR_FLOATS, F64, VALUE, F64)                                                  \
    X(long_sum, none, GR_FLOATS, F64, MEAN, F64)                                                   \
    X(long_sum, count, GR_FLOATS, F64, MEAN, F64)                                                  \
    X(long_sum, long_sum, GR_FLOATS, F64, MEAN, F64)                                               \
    X(prod, none, GR_FLOATS, F64, VALUE, F64)                                                      \
    X(extreme, none, GR_SIGNED, I64, VALUE, U64)                                                   \
    X(extreme, none, GR_BOOLS | GR_UNSIGNED, U64, VALUE, U64)                                      \
    X(extreme, none, GR_FLOATS, F64, VALUE, F64)                                                   \
    X(extreme, extreme, GR_INTEGRAL, U64, RANGE, U64)                                              \
    X(extreme, extreme, GR_FLOATS, F64, RANGE, F64)                                                \
    X(arg_extreme, none, GR_ANY_DTYPE, I64, INDEX, U64)                                            \
    X(moments, none, GR_FLOATS, F64, MEAN, F64)                                                    \
    X(moments, none, GR_FLOATS, F64, VARIANCE, F64)                                                \
    X(moments, none, GR_FLOATS, F64, DEVIATION, F64)                                               \
    X(log_sum, none, GR_FLOATS, F64, VALUE, F64)                                                   \
    X(norm, none, GR_FLOATS, F64, VALUE, F64)                                                      \
    X(complex_sum, none, GR_COMPLEXES, C128, VALUE, C128)                                          \
    X(complex_sum, none, GR_COMPLEXES, C128, MEAN, C128)                                           \
    X(complex_prod, none, GR_COMPLEXES, C128, VALUE, C128)                                         \
    X(complex_extreme, none, GR_COMPLEXES, C128, VALUE, C128)

#define FINISH_IF(first, second, dtypes, stand_in, result_kind, wide)                              \
    if (f.fold.reducer == GR_R_##first && f.second_fold.reducer == GR_R_##second &&                \
        gr_dtype_in(f.fold.dtype, dtypes) && kind == GR_AS_##result_kind) {                        \
        finish_as(f, GR_R_##first, GR_R_##second, GR_##stand_in, GR_AS_##result_kind, GR_##wide,   \
                  to);                                                                             \
        is_listed = true;                                                                          \
    }
COMPILED_ONCE bool finish_wide(finishing f, int kind, void *to)
{
    bool is_listed = false;
    FINISHES(FINISH_IF)
    return is_listed;
}

GR_INLINE void narrow_as(char *to, int dtype, const uint64_t *wide, int64_t n)
{
    for (int64_t j = 0; j < n; j++)
        gr_element_write(to + j * gr_itemsize(dtype), dtype, gr_integer(bits_at(wide, j, 8)));
}

static void narrow_results(void *restrict to, int dtype, const uint64_t *restrict wide, int64_t n)
{
    switch (dtype) {
    case GR_BOOL: narrow_as(to, GR_BOOL, wide, n); break;
    case GR_I8:
    case GR_U8: narrow_as(to, GR_U8, wide, n); break;
    case GR_I16:
    case GR_U16: narrow_as(to, GR_U16, wide, n); break;
    case GR_I32:
    case GR_U32: narrow_as(to, GR_U32, wide, n); break;
    case GR_F16: narrow_as(to, GR_F16, wide, n); break;
    case GR_BF16: narrow_as(to, GR_BF16, wide, n); break;
    default: narrow_as(to, GR_F32, wide, dtype == GR_C64 ? 2 * n : n); break;
    }
}

/* A checked sum is rounded straight to its dtype: by way of a double it would be rounded twice. */
GR_INLINE bool finish_checked(finishing f, int dtype, char *restrict to)
{
    INDEPENDENT
    for (int64_t j = 0; j < f.n; j++)
        gr_checked_sum_write(f.fold, gr_cpu_state_get(GR_R_checked_sum, f.first, j).checked_sum,
                             dtype, to + j * gr_itemsize(dtype));
    return true;
}

/* Returns false if FINISHES has no loop for the result. */
static bool finish_together(const gr_program *program, const gr_result *result,
                            gr_cpu_states states, int64_t length, int64_t n, void *to)
{
    finishing f = {
        .fold = program->folds[result->first],
        .second_fold = program->folds[gr_second_fold(result)],
        .first = gr_cpu_states_of(program, result->first, states),
        .second = gr_cpu_states_of(program, gr_second_fold(result), states),
        .parameter = result->parameter,
        .length = length,
        .n = n,
    };
    if (result->second == GR_NO_FOLD) f.second_fold.reducer = GR_R_none;
    _Alignas(64) uint64_t started[GR_MAX_STATE_WORDS * GR_CPU_MAX_CELLS];
    if (result->has_initial) {
        const gr_state initial = gr_initial_state(f.fold.reducer, result, f.fold);
        const gr_cpu_states from_initial = {started, GR_CPU_MAX_CELLS};
        for (int w = 0; w < gr_state_words(f.fold.reducer); w++)
            for (int64_t j = 0; j < n; j++) started[w * from_initial.pitch + j] = initial.words[w];
        merge_states(f.fold.reducer, from_initial, f.first, n);
        f.first = from_initial;
    }
    if (f.fold.reducer == GR_R_checked_sum)
        return result->dtype == GR_F64   ? finish_checked(f, GR_F64, to)
               : result->dtype == GR_F32 ? finish_checked(f, GR_F32, to)
                                         : false;
    if (result->kind == GR_AS_STATE) {
        const int words = gr_state_words(f.fold.reducer), size = sizeof(uint64_t);
        copy_grid((gr_cpu_grid){(intptr_t)to, size, words * size},
                  (gr_cpu_grid){(intptr_t)f.first.words, f.first.pitch * size, size}, words, n,
                  size);
        return true;
    }
    if (gr_itemsize(result->dtype) >= 8 && result->dtype != GR_C64)
        return finish_wide(f, result->kind, to);
    _Alignas(64) uint64_t wide[2 * GR_CPU_MAX_CELLS];
    if (!finish_wide(f, result->kind, wide)) return false;
    narrow_results(to, result->dtype, wide, n);
    return true;
}

static void finish_states(const gr_program *program, int r, gr_cpu_states states, int64_t length,
                          int64_t n, void *to)
{
    const gr_result *result = &program->results[r];
    if (n > 1 && finish_together(program, result, states, length, n, to)) return;
    for (int64_t j = 0; j < n; j++) {
        uint64_t words[GR_MAX_FOLDS * GR_MAX_STATE_WORDS];
        for (int w = 0; w < program->state_words; w++)
            words[w] = states.words[w * states.pitch + j];
        gr_program_finish(program, r, words, length,
                          (char *)to + j * gr_cpu_result_bytes(program, r));
    }
}

#endif
