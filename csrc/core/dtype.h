/* The element types, and single values of them. */
#ifndef GR_DTYPE_H
#define GR_DTYPE_H

#include "core/base.h"

/* Columns: id, NumPy name, bytes. */
#define GR_DTYPES(X)                                                                               \
    X(BOOL, "bool", 1)                                                                             \
    X(I8, "int8", 1)                                                                               \
    X(I16, "int16", 2)                                                                             \
    X(I32, "int32", 4)                                                                             \
    X(I64, "int64", 8)                                                                             \
    X(U8, "uint8", 1)                                                                              \
    X(U16, "uint16", 2)                                                                            \
    X(U32, "uint32", 4)                                                                            \
    X(U64, "uint64", 8)                                                                            \
    X(F16, "float16", 2)                                                                           \
    X(BF16, "bfloat16", 2)                                                                         \
    X(F32, "float32", 4)                                                                           \
    X(F64, "float64", 8)                                                                           \
    X(C64, "complex64", 8)                                                                         \
    X(C128, "complex128", 16)

#define GR_DTYPE_ID(id, name, bytes) GR_##id,
typedef enum { GR_DTYPES(GR_DTYPE_ID) GR_DTYPE_COUNT } gr_dtype;

/* Sets of dtypes, one bit each. */
#define GR_ONLY(dtype) (1U << (dtype))
enum {
    GR_BOOLS = GR_ONLY(GR_BOOL),
    GR_SIGNED = GR_ONLY(GR_I8) | GR_ONLY(GR_I16) | GR_ONLY(GR_I32) | GR_ONLY(GR_I64),
    GR_UNSIGNED = GR_ONLY(GR_U8) | GR_ONLY(GR_U16) | GR_ONLY(GR_U32) | GR_ONLY(GR_U64),
    GR_INTEGRAL = GR_BOOLS | GR_SIGNED | GR_UNSIGNED,
    GR_SHORT_FLOATS = GR_ONLY(GR_F16) | GR_ONLY(GR_BF16) | GR_ONLY(GR_F32),
    GR_FLOATS = GR_SHORT_FLOATS | GR_ONLY(GR_F64),
    GR_COMPLEXES = GR_ONLY(GR_C64) | GR_ONLY(GR_C128),
    GR_ANY_DTYPE = GR_INTEGRAL | GR_FLOATS | GR_COMPLEXES,
};

GR_CONSTEXPR bool gr_dtype_in(int dtype, unsigned set) { return (set >> dtype) & 1U; }

#define GR_DTYPE_BYTES(id, name, bytes) dtype == GR_##id ? (bytes):
GR_INLINE int gr_itemsize(int dtype) { return GR_DTYPES(GR_DTYPE_BYTES) 0; }

#define GR_DTYPE_NAME(id, name, bytes) dtype == GR_##id ? (name):
GR_INLINE const char *gr_dtype_name(int dtype) { return GR_DTYPES(GR_DTYPE_NAME) "unknown"; }

/* One element in the widest type of its kind: integers extended to `bits`, a bool as 0 or 1,
 * floats in `re`. */
typedef struct {
    union {
        uint64_t bits;
        double re;
    };
    double im;
} gr_value;

GR_INLINE gr_value gr_integer(uint64_t bits)
{
    gr_value v;
    v.bits = bits;
    v.im = 0;
    return v;
}

GR_INLINE gr_value gr_complex(double re, double im)
{
    gr_value v;
    v.re = re;
    v.im = im;
    return v;
}

GR_INLINE gr_value gr_real(double re) { return gr_complex(re, 0); }

#endif
