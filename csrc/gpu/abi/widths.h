/* How a program's values are held in a GPU's registers. All take the same width, of 4, 8 or 16
 * bytes: the narrowest that suits every dtype of the program. */
#ifndef GR_GPU_WIDTHS_H
#define GR_GPU_WIDTHS_H

#include "core/reducer_traits.h"

/* The dtypes that are widened to 32 bits when they are loaded. */
enum {
    GR_NARROW = GR_BOOLS | GR_ONLY(GR_I8) | GR_ONLY(GR_I16) | GR_ONLY(GR_U8) | GR_ONLY(GR_U16) |
                GR_ONLY(GR_F16) | GR_ONLY(GR_BF16),
};

/* The dtypes that a width takes. Complex values are all left to the widest, which keeps their long
 * functions out of the other two interpreters. */
#define GR_WIDTH_DTYPES(bytes)                                                                     \
    ((bytes) == 4   ? GR_NARROW | GR_ONLY(GR_I32) | GR_ONLY(GR_U32) | GR_ONLY(GR_F32)              \
     : (bytes) == 8 ? (unsigned)(GR_INTEGRAL | GR_FLOATS)                                          \
                    : (unsigned)GR_ANY_DTYPE)

/* The kinds of interpreter. A lean one takes few dtypes, and the registers that this saves go to a
 * longer tile. */
enum { GR_GENERAL, GR_LEAN_F32, GR_LEAN_F64, GR_LEAN_INTEGERS, GR_LEAN_C64, GR_LEAN_END };

GR_CONSTEXPR unsigned gr_lean_dtypes(int lean)
{
    switch (lean) {
    case GR_LEAN_F32: return GR_BOOLS | (unsigned)GR_SHORT_FLOATS;
    case GR_LEAN_F64: return GR_BOOLS | GR_ONLY(GR_F64);
    case GR_LEAN_INTEGERS: return GR_WIDTH_DTYPES(4) & GR_INTEGRAL;
    default: return GR_BOOLS | GR_ONLY(GR_F32) | GR_ONLY(GR_C64);
    }
}

/* The dtypes that it can load. Any that it does not take must be cast to float64 at once, as NumPy
 * casts the operands of `x * counts` and `pixels / 255`. */
GR_CONSTEXPR unsigned gr_lean_loads(int lean)
{
    return lean == GR_LEAN_F64 ? GR_WIDTH_DTYPES(8) : gr_lean_dtypes(lean);
}

GR_CONSTEXPR int gr_lean_width(int lean)
{
    return lean == GR_LEAN_F32 || lean == GR_LEAN_INTEGERS ? 4 : 8;
}

/* The float that fills a width of 4 or 8 bytes. */
GR_CONSTEXPR int gr_widest_float(int bytes) { return bytes == 4 ? GR_F32 : GR_F64; }

/* The dtype in which registers hold a value of `dtype`. */
GR_CONSTEXPR int gr_held_dtype(int dtype)
{
    if (!gr_dtype_in(dtype, GR_NARROW)) return dtype;
    if (gr_dtype_in(dtype, GR_FLOATS)) return GR_F32;
    return gr_dtype_in(dtype, GR_SIGNED) ? GR_I32 : GR_U32;
}

/* An interpreter is compiled once for each width, as parts 0, 1 and 2 of its module. This is the
 * first part that takes a set of dtypes. */
GR_INLINE int gr_width_part(unsigned dtypes)
{
    return ((dtypes & ~GR_WIDTH_DTYPES(4)) != 0) + ((dtypes & ~GR_WIDTH_DTYPES(8)) != 0);
}

/* The widest state that the interpreters of a width take. Merging a wider one needs so many
 * registers that the narrow interpreters would spill on every program, so those are left to the
 * widest, which has more of them. */
#define GR_WIDTH_STATE_WORDS(bytes) ((bytes) < 16 ? 4 : GR_MAX_STATE_WORDS)

#endif
