/* The named variants: kernels with the load, map and fold fixed. Every other program is
 * interpreted. A row pays where elements are narrower than the interpreter's 32-bit values, where a
 * heavy function leaves no time to interpret, or where the call is common enough for its latency
 * to matter. */
#ifndef GR_GPU_NAMED_H
#define GR_GPU_NAMED_H

#include "core/functions.h"

/* Maps that are not functions. */
enum { GR_FN_none = GR_FUNCTION_COUNT, GR_FN_float64 };

/* Columns: the module, the dtype loaded, the map, the reducer, whether a count is folded beside it,
 * and the patterns compiled: LINES alone, SHORT too, or COLUMNS as well. Each list is one module.
 */
#define GR_NAMED_0(X, module)                                                                      \
    X(module, F32, none, sum, 0, COLUMNS)                                                          \
    X(module, F16, none, sum, 0, COLUMNS)                                                          \
    X(module, BF16, none, sum, 0, COLUMNS)                                                         \
    X(module, F64, none, long_sum, 0, SHORT)                                                       \
    X(module, F32, float64, long_sum, 0, SHORT)                                                    \
    X(module, I32, float64, long_sum, 0, SHORT)                                                    \
    X(module, C64, none, complex_sum, 0, SHORT)                                                    \
    X(module, C128, none, complex_sum, 0, SHORT)                                                   \
    X(module, F16, none, sum, 1, COLUMNS)                                                          \
    X(module, F32, none, sum, 1, SHORT)                                                            \
    X(module, F64, none, long_sum, 1, SHORT)

#define GR_NAMED_1(X, module)                                                                      \
    X(module, BOOL, none, int_sum, 0, COLUMNS)                                                     \
    X(module, I8, none, int_sum, 0, COLUMNS)                                                       \
    X(module, U8, none, int_sum, 0, COLUMNS)                                                       \
    X(module, I16, none, int_sum, 0, COLUMNS)                                                      \
    X(module, U16, none, int_sum, 0, COLUMNS)                                                      \
    X(module, I32, none, int_sum, 0, SHORT)                                                        \
    X(module, I64, none, int_sum, 0, SHORT)                                                        \
    X(module, BOOL, none, bit_or, 0, COLUMNS)                                                      \
    X(module, BOOL, none, bit_and, 0, COLUMNS)

#define GR_NAMED_2(X, module)                                                                      \
    X(module, I8, none, extreme, 0, COLUMNS)                                                       \
    X(module, U8, none, extreme, 0, COLUMNS)                                                       \
    X(module, I16, none, extreme, 0, COLUMNS)                                                      \
    X(module, U16, none, extreme, 0, COLUMNS)                                                      \
    X(module, I32, none, extreme, 0, SHORT)                                                        \
    X(module, I64, none, extreme, 0, SHORT)                                                        \
    X(module, F16, none, extreme, 0, COLUMNS)                                                      \
    X(module, BF16, none, extreme, 0, COLUMNS)                                                     \
    X(module, F32, none, extreme, 0, SHORT)                                                        \
    X(module, F64, none, extreme, 0, SHORT)

#define GR_NAMED_3(X, module)                                                                      \
    X(module, U8, none, arg_extreme, 0, COLUMNS)                                                   \
    X(module, I16, none, arg_extreme, 0, COLUMNS)                                                  \
    X(module, I32, none, arg_extreme, 0, SHORT)                                                    \
    X(module, F16, none, arg_extreme, 0, COLUMNS)                                                  \
    X(module, BF16, none, arg_extreme, 0, COLUMNS)                                                 \
    X(module, F32, none, arg_extreme, 0, SHORT)                                                    \
    X(module, F64, none, arg_extreme, 0, SHORT)

#define GR_NAMED_4(X, module)                                                                      \
    X(module, F16, none, moments, 0, SHORT)                                                        \
    X(module, BF16, none, moments, 0, SHORT)                                                       \
    X(module, F32, none, moments, 0, SHORT)                                                        \
    X(module, F64, none, moments, 0, SHORT)                                                        \
    X(module, U8, float64, moments, 0, SHORT)                                                      \
    X(module, I16, float64, moments, 0, SHORT)                                                     \
    X(module, I32, float64, moments, 0, SHORT)

#define GR_NAMED_5(X, module)                                                                      \
    X(module, F32, none, checked_sum, 0, SHORT)                                                    \
    X(module, F64, none, checked_sum, 0, SHORT)                                                    \
    X(module, F32, none, prod, 0, COLUMNS)                                                         \
    X(module, F64, none, prod, 0, SHORT)                                                           \
    X(module, F16, none, log_sum, 0, SHORT)                                                        \
    X(module, BF16, none, log_sum, 0, SHORT)                                                       \
    X(module, F32, none, log_sum, 0, SHORT)                                                        \
    X(module, F16, none, norm, 0, SHORT)                                                           \
    X(module, F32, none, norm, 0, SHORT)                                                           \
    X(module, F64, none, norm, 0, SHORT)

#define GR_NAMED_6(X, module)                                                                      \
    X(module, F32, absolute, sum, 0, SHORT)                                                        \
    X(module, F32, cos, sum, 0, SHORT)                                                             \
    X(module, F32, sin, sum, 0, SHORT)                                                             \
    X(module, F32, exp, sum, 0, SHORT)                                                             \
    X(module, F32, log, sum, 0, SHORT)                                                             \
    X(module, F32, log1p, sum, 0, LINES)                                                           \
    X(module, F32, sqrt, sum, 0, SHORT)                                                            \
    X(module, F32, tanh, sum, 0, LINES)                                                            \
    X(module, F64, cos, long_sum, 0, LINES)                                                        \
    X(module, F64, sin, long_sum, 0, LINES)                                                        \
    X(module, F64, log, long_sum, 0, LINES)

#define GR_NAMED_MODULES(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6)

#endif
