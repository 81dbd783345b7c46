/* The commonest folds of floats, which earn faster code in an interpreter.
 *
 * Finding the code for a FOLD takes a float interpreter longer than running it. So common folds
 * that take the same values and treat NaN alike make one step, a bundle, which is run as straight
 * code. A bundle is a word with a byte for each place: 0, or one more than a state's offset. */
#ifndef GR_GPU_BUNDLES_H
#define GR_GPU_BUNDLES_H

#include "core/state.h"
#include "gpu/abi/widths.h"

enum { GR_BUNDLE_PLACES = 4 };

/* The fold at one place of a bundle, for values of float32 or float64. */
GR_CONSTEXPR gr_fold gr_bundled_fold(int place, int dtype)
{
    const int sum = dtype == GR_F32 ? GR_R_sum : GR_R_long_sum;
    const int reducers[GR_BUNDLE_PLACES] = {sum, GR_R_extreme, GR_R_extreme, GR_R_moments};
    const bool least[GR_BUNDLE_PLACES] = {false, false, true, false};
    const gr_fold fold = {(uint8_t)reducers[place], (uint8_t)dtype, least[place], false};
    return fold;
}

/* The offset of the state at a place, or -1 if it is vacant. */
GR_INLINE int gr_bundled_offset(uint64_t bundle, int place)
{
    return (int)(bundle >> 8 * place & 0xFF) - 1;
}

/* Whether a fold has a place, in a program whose values take `width` bytes. */
GR_CONSTEXPR bool gr_is_common_fold(int reducer, int dtype, int width)
{
    if (gr_held_dtype(dtype) != gr_widest_float(width)) return false;
    for (int place = 0; place < GR_BUNDLE_PLACES; place++)
        if (gr_bundled_fold(place, gr_widest_float(width)).reducer == reducer) return true;
    return false;
}

#endif
