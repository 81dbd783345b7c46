#ifndef _DEFAULT_SOURCE
#define _DEFAULT_SOURCE /* NOLINT(bugprone-reserved-identifier): for lgamma_r. */
#endif

#include "cpu/map/apply.h"

#include "core/element.h"

/* lgamma itself writes the sign to a global. */
static double log_gamma(double x)
{
    int sign;
    return lgamma_r(x, &sign);
}

static double scale(double x, double exponent)
{
    /* Past this, every finite x has overflowed or vanished. */
    return ldexp(x, (int)fmax(-4096, fmin(exponent, 4096)));
}

/* NumPy's loop raises on a negative exponent, which an element that is masked out may hold. */
static uint64_t wrapping_power(uint64_t base, int64_t exponent)
{
    uint64_t result = 1;
    for (; exponent > 0; exponent >>= 1, base *= base)
        if (exponent & 1) result *= base;
    return result;
}

GR_INLINE gr_value compute(int function, gr_value a, gr_value b)
{
    switch (function) {
    case GR_FN_real: return gr_real(a.re);
    case GR_FN_imag: return gr_real(a.im);
    case GR_FN_erf: return gr_real(erf(a.re));
    case GR_FN_erfc: return gr_real(erfc(a.re));
    case GR_FN_lgamma: return gr_real(log_gamma(a.re));
    case GR_FN_ldexp: return gr_real(scale(a.re, b.re));
    case GR_FN_rough_divide: return gr_real(a.re / b.re);
    case GR_FN_make_complex: return gr_complex(a.re, b.re);
    default: return gr_integer(wrapping_power(a.bits, (int64_t)b.bits));
    }
}

GR_INLINE void compute_all(int function, int arity, int dtype, int result_dtype, char **arrays,
                           intptr_t count, const intptr_t *strides)
{
    const char *a = arrays[0], *b = arrays[arity - 1];
    char *result = arrays[arity];
    const intptr_t a_stride = strides[0], b_stride = strides[arity - 1], stride = strides[arity];
    for (intptr_t i = 0; i < count; i++)
        gr_element_write(result + i * stride, result_dtype,
                         compute(function, gr_element_read(a + i * a_stride, dtype),
                                 gr_element_read(b + i * b_stride, dtype)));
}

/* Columns: function, arguments, their dtype, the result's dtype. */
#define OWN_LOOPS(X)                                                                               \
    X(real, 1, C64, F32)                                                                           \
    X(real, 1, C128, F64)                                                                          \
    X(imag, 1, C64, F32)                                                                           \
    X(imag, 1, C128, F64)                                                                          \
    X(erf, 1, F32, F32)                                                                            \
    X(erf, 1, F64, F64)                                                                            \
    X(erfc, 1, F32, F32)                                                                           \
    X(erfc, 1, F64, F64)                                                                           \
    X(lgamma, 1, F32, F32)                                                                         \
    X(lgamma, 1, F64, F64)                                                                         \
    X(ldexp, 2, F32, F32)                                                                          \
    X(ldexp, 2, F64, F64)                                                                          \
    X(make_complex, 2, F32, C64)                                                                   \
    X(make_complex, 2, F64, C128)                                                                  \
    X(rough_divide, 2, F32, F32)                                                                   \
    X(power, 2, I32, I32)                                                                          \
    X(power, 2, I64, I64)

#define DEFINE_LOOP(function, arity, dtype, result_dtype)                                          \
    static void function##_##dtype(char **arrays, const intptr_t *count, const intptr_t *strides,  \
                                   void *data)                                                     \
    {                                                                                              \
        compute_all(GR_FN_##function, arity, GR_##dtype, GR_##result_dtype, arrays, *count,        \
                    strides);                                                                      \
    }
OWN_LOOPS(DEFINE_LOOP)

#define TABLE_ENTRY(function, arity, dtype, result_dtype)                                          \
    [GR_FN_##function][GR_##dtype] = {function##_##dtype, NULL},
gr_cpu_function gr_cpu_functions[GR_FUNCTION_COUNT][GR_DTYPE_COUNT] = {OWN_LOOPS(TABLE_ENTRY)};
