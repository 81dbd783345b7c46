/* How the GPU's interpreter holds values: each in a lane of 4, 8 or 16 bytes, the narrowest that
 * suits every dtype of the program. */
#ifndef GR_GPU_LANES_H
#define GR_GPU_LANES_H

#include "core/dtype.h"

/* The dtypes that are widened to 32 bits in a lane. */
enum {
    GR_NARROW = GR_BOOLS | GR_ONLY(GR_I8) | GR_ONLY(GR_I16) | GR_ONLY(GR_U8) | GR_ONLY(GR_U16) |
                GR_ONLY(GR_F16) | GR_ONLY(GR_BF16),
};

/* Complex values are all left to the widest lanes, which keeps their long functions out of the
 * other two interpreters. */
#define GR_LANE_DTYPES(bytes)                                                                      \
    ((bytes) == 4   ? GR_NARROW | GR_ONLY(GR_I32) | GR_ONLY(GR_U32) | GR_ONLY(GR_F32)              \
     : (bytes) == 8 ? (unsigned)(GR_INTEGRAL | GR_FLOATS)                                          \
                    : (unsigned)GR_ANY_DTYPE)

/* Those of the interpreters for floats alone, which have lanes of 4 or 8 bytes. */
#define GR_FLOAT_LANE_DTYPES(bytes)                                                                \
    (GR_BOOLS | ((bytes) == 4 ? (unsigned)GR_SHORT_FLOATS : GR_ONLY(GR_F64)))

/* The float that fills a lane of 4 or 8 bytes. */
GR_INLINE int gr_lane_float(int bytes) { return bytes == 4 ? GR_F32 : GR_F64; }

/* The dtype that a lane holds for a value of `dtype`. */
GR_INLINE int gr_lane_dtype(int dtype)
{
    if (!gr_dtype_in(dtype, GR_NARROW)) return dtype;
    if (gr_dtype_in(dtype, GR_FLOATS)) return GR_F32;
    return gr_dtype_in(dtype, GR_SIGNED) ? GR_I32 : GR_U32;
}

/* 0, 1 or 2, for lanes of 4, 8 or 16 bytes: the part of an interpreter's module that takes this set
 * of dtypes. */
GR_INLINE int gr_lane_part(unsigned dtypes)
{
    return ((dtypes & ~GR_LANE_DTYPES(4)) != 0) + ((dtypes & ~GR_LANE_DTYPES(8)) != 0);
}

#endif
