/* The primitive functions of a program. Python lowers every other function, and every narrower
 * dtype, to these. The GPU computes each with the overload of the same name in cuda/math/; the CPU
 * calls NumPy's inner loop where NumPy has one. */
#ifndef GR_FUNCTIONS_H
#define GR_FUNCTIONS_H

#include "core/dtype.h"

enum {
    GR_WORDS = GR_ONLY(GR_I32) | GR_ONLY(GR_U32) | GR_ONLY(GR_I64) | GR_ONLY(GR_U64),
    GR_REALS = GR_ONLY(GR_F32) | GR_ONLY(GR_F64),
    GR_INEXACT = GR_REALS | GR_COMPLEXES,
    GR_NUMBERS = GR_WORDS | GR_INEXACT,
};

/* Columns: name, arguments, their dtypes (all arguments share one), the result's dtype, and the
 * length of the code: a GPU unrolls LIGHT ones over a tile, and MEDIUM ones for float32. ldexp
 * takes its exponent as a float. rough_divide is within 2 ulps, and on a GPU the quotients of one
 * divisor share most of its work. The unary functions come first. */
#define GR_FUNCTIONS(X)                                                                            \
    X(negative, 1, GR_NUMBERS, SAME, LIGHT)                                                        \
    X(absolute, 1, GR_NUMBERS, REAL, LIGHT)                                                        \
    X(sign, 1, GR_NUMBERS, SAME, LIGHT)                                                            \
    X(square, 1, GR_NUMBERS, SAME, LIGHT)                                                          \
    X(reciprocal, 1, GR_NUMBERS, SAME, HEAVY)                                                      \
    X(conjugate, 1, GR_COMPLEXES, SAME, LIGHT)                                                     \
    X(real, 1, GR_COMPLEXES, REAL, LIGHT)                                                          \
    X(imag, 1, GR_COMPLEXES, REAL, LIGHT)                                                          \
    X(invert, 1, GR_BOOLS | GR_WORDS, SAME, LIGHT)                                                 \
    X(bitwise_count, 1, GR_WORDS, UINT8, LIGHT)                                                    \
    X(floor, 1, GR_REALS, SAME, LIGHT)                                                             \
    X(ceil, 1, GR_REALS, SAME, LIGHT)                                                              \
    X(trunc, 1, GR_REALS, SAME, LIGHT)                                                             \
    X(rint, 1, GR_INEXACT, SAME, LIGHT)                                                            \
    X(isnan, 1, GR_INEXACT, BOOL, LIGHT)                                                           \
    X(isinf, 1, GR_INEXACT, BOOL, LIGHT)                                                           \
    X(isfinite, 1, GR_INEXACT, BOOL, LIGHT)                                                        \
    X(signbit, 1, GR_REALS, BOOL, LIGHT)                                                           \
    X(sqrt, 1, GR_INEXACT, SAME, HEAVY)                                                            \
    X(exp, 1, GR_INEXACT, SAME, MEDIUM)                                                            \
    X(exp2, 1, GR_INEXACT, SAME, HEAVY)                                                            \
    X(expm1, 1, GR_INEXACT, SAME, HEAVY)                                                           \
    X(log, 1, GR_INEXACT, SAME, MEDIUM)                                                            \
    X(log2, 1, GR_INEXACT, SAME, HEAVY)                                                            \
    X(log10, 1, GR_INEXACT, SAME, HEAVY)                                                           \
    X(log1p, 1, GR_INEXACT, SAME, HEAVY)                                                           \
    X(sin, 1, GR_INEXACT, SAME, HEAVY)                                                             \
    X(cos, 1, GR_INEXACT, SAME, HEAVY)                                                             \
    X(tan, 1, GR_INEXACT, SAME, HEAVY)                                                             \
    X(arcsin, 1, GR_INEXACT, SAME, HEAVY)                                                          \
    X(arccos, 1, GR_INEXACT, SAME, HEAVY)                                                          \
    X(arctan, 1, GR_INEXACT, SAME, HEAVY)                                                          \
    X(sinh, 1, GR_INEXACT, SAME, HEAVY)                                                            \
    X(cosh, 1, GR_INEXACT, SAME, HEAVY)                                                            \
    X(tanh, 1, GR_INEXACT, SAME, HEAVY)                                                            \
    X(arcsinh, 1, GR_INEXACT, SAME, HEAVY)                                                         \
    X(arccosh, 1, GR_INEXACT, SAME, HEAVY)                                                         \
    X(arctanh, 1, GR_INEXACT, SAME, HEAVY)                                                         \
    X(cbrt, 1, GR_REALS, SAME, HEAVY)                                                              \
    X(spacing, 1, GR_REALS, SAME, HEAVY)                                                           \
    X(erf, 1, GR_REALS, SAME, HEAVY)                                                               \
    X(erfc, 1, GR_REALS, SAME, HEAVY)                                                              \
    X(lgamma, 1, GR_REALS, SAME, HEAVY)                                                            \
    X(add, 2, GR_NUMBERS, SAME, LIGHT)                                                             \
    X(subtract, 2, GR_NUMBERS, SAME, LIGHT)                                                        \
    X(multiply, 2, GR_NUMBERS, SAME, LIGHT)                                                        \
    X(minimum, 2, GR_NUMBERS, SAME, LIGHT)                                                         \
    X(maximum, 2, GR_NUMBERS, SAME, LIGHT)                                                         \
    X(fmin, 2, GR_INEXACT, SAME, LIGHT)                                                            \
    X(fmax, 2, GR_INEXACT, SAME, LIGHT)                                                            \
    X(divide, 2, GR_INEXACT, SAME, HEAVY)                                                          \
    X(power, 2, GR_NUMBERS, SAME, HEAVY)                                                           \
    X(floor_divide, 2, GR_WORDS | GR_REALS, SAME, HEAVY)                                           \
    X(remainder, 2, GR_WORDS | GR_REALS, SAME, HEAVY)                                              \
    X(fmod, 2, GR_WORDS | GR_REALS, SAME, HEAVY)                                                   \
    X(gcd, 2, GR_WORDS, SAME, HEAVY)                                                               \
    X(lcm, 2, GR_WORDS, SAME, HEAVY)                                                               \
    X(bitwise_and, 2, GR_BOOLS | GR_WORDS, SAME, LIGHT)                                            \
    X(bitwise_or, 2, GR_BOOLS | GR_WORDS, SAME, LIGHT)                                             \
    X(bitwise_xor, 2, GR_BOOLS | GR_WORDS, SAME, LIGHT)                                            \
    X(left_shift, 2, GR_WORDS, SAME, LIGHT)                                                        \
    X(right_shift, 2, GR_WORDS, SAME, LIGHT)                                                       \
    X(equal, 2, GR_NUMBERS, BOOL, LIGHT)                                                           \
    X(not_equal, 2, GR_NUMBERS, BOOL, LIGHT)                                                       \
    X(less, 2, GR_NUMBERS, BOOL, LIGHT)                                                            \
    X(less_equal, 2, GR_NUMBERS, BOOL, LIGHT)                                                      \
    X(copysign, 2, GR_REALS, SAME, LIGHT)                                                          \
    X(arctan2, 2, GR_REALS, SAME, HEAVY)                                                           \
    X(hypot, 2, GR_REALS, SAME, HEAVY)                                                             \
    X(logaddexp, 2, GR_REALS, SAME, HEAVY)                                                         \
    X(logaddexp2, 2, GR_REALS, SAME, HEAVY)                                                        \
    X(nextafter, 2, GR_REALS, SAME, HEAVY)                                                         \
    X(heaviside, 2, GR_REALS, SAME, HEAVY)                                                         \
    X(ldexp, 2, GR_REALS, SAME, HEAVY)                                                             \
    X(make_complex, 2, GR_REALS, COMPLEX, LIGHT)                                                   \
    X(rough_divide, 2, GR_ONLY(GR_F32), SAME, HEAVY)

/* Twice the exponents for which a GPU has short ways to a power. They are those of inverse-square
 * forces, and of the norms that go with them. */
#define GR_SHORT_POWERS(X) X(-3) X(3) X(-1) X(6)

#define GR_FUNCTION_ID(name, ...) GR_FN_##name,
typedef enum { GR_FUNCTIONS(GR_FUNCTION_ID) GR_FUNCTION_COUNT } gr_function;

enum { GR_FIRST_BINARY = GR_FN_add };

typedef enum {
    GR_GIVES_SAME,
    GR_GIVES_BOOL,
    GR_GIVES_UINT8,
    GR_GIVES_REAL,
    GR_GIVES_COMPLEX,
} gr_gives;

typedef enum { GR_LIGHT, GR_MEDIUM, GR_HEAVY } gr_length;

typedef struct {
    const char *name;
    int arity;
    unsigned dtypes;
    gr_gives gives;
    gr_length length;
} gr_function_info;

extern const gr_function_info gr_functions[GR_FUNCTION_COUNT];

/* The dtype that `function` returns for arguments of `dtype`. */
int gr_function_result(int function, int dtype);

#endif
