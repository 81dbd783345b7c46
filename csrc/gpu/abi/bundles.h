/* The commonest folds of floats, which earn faster code in an interpreter.
 *
 * Finding the code for a FOLD takes a lean interpreter longer than running it. So common folds
 * that take the same values and treat NaN alike make one step, a bundle, which is run as straight
 * code. A bundle is a word with a byte for each place: 0, or one more than a state's offset. */
#ifndef GR_GPU_BUNDLES_H
#define GR_GPU_BUNDLES_H

#include "core/state.h"
#include "gpu/abi/widths.h"

enum {
    GR_SUM_PLACE,
    GR_MAX_PLACE,
    GR_MIN_PLACE,
    GR_MOMENTS_PLACE,
    GR_BUNDLE_PLACES,
    GR_COUNT_PLACE = GR_BUNDLE_PLACES, /* Only in a named bundle. */
};

/* The fold at one place of a bundle, for floats of `dtype`. */
GR_CONSTEXPR gr_fold gr_bundled_fold(int place, int dtype)
{
    const int sum = dtype == GR_F64 ? GR_R_long_sum : GR_R_sum;
    const int reducers[] = {sum, GR_R_extreme, GR_R_extreme, GR_R_moments, GR_R_count};
    const gr_fold fold = {(uint8_t)reducers[place], (uint8_t)dtype, place == GR_MIN_PLACE, false};
    return fold;
}

/* A named bundle folds one array in the geometry of the named variants, with the states in
 * registers. It has one more place, for a count. In its launch, `state_offsets` and the results go
 * by places and not by folds. Columns: the module, the dtype, and the patterns as in named.h. */
#define GR_NAMED_BUNDLES(X)                                                                        \
    X(0, F32, COLUMNS) X(1, F64, SHORT) X(2, F16, COLUMNS) X(3, BF16, COLUMNS)

enum { GR_VACANT = 0xFF }; /* The offset of a place that is not in use. */

/* The place that a result's second fold must have, given that of its first. */
GR_CONSTEXPR int gr_second_place(int first)
{
    return first == GR_SUM_PLACE ? GR_COUNT_PLACE : first == GR_MAX_PLACE ? GR_MIN_PLACE : first;
}

/* The offset of the state at a place, or -1 if it is vacant. */
GR_INLINE int gr_bundled_offset(uint64_t bundle, int place)
{
    return (int)(bundle >> 8 * place & 0xFF) - 1;
}

/* The place, up to `last`, of a fold of floats that are held as `dtype`; or -1 if it has none. */
GR_INLINE int gr_place_of(gr_fold fold, int dtype, int last)
{
    const bool least = fold.least && gr_reducer_has(fold.reducer, GR_IS_EXTREME);
    for (int place = 0; place <= last; place++) {
        const gr_fold wanted = gr_bundled_fold(place, dtype);
        if (wanted.reducer == fold.reducer && wanted.least == least) return place;
    }
    return -1;
}

/* Whether a fold has a place, in a program whose values take `width` bytes. */
GR_CONSTEXPR bool gr_is_common_fold(int reducer, int dtype, int width)
{
    if (gr_held_dtype(dtype) != gr_widest_float(width)) return false;
    for (int place = 0; place < GR_BUNDLE_PLACES; place++)
        if (gr_bundled_fold(place, gr_widest_float(width)).reducer == reducer) return true;
    return false;
}

/* Whether the short pattern has code to make a fold's result by itself. A generated kernel has it
 * for more folds, but only for those whose bits cannot show that. */
GR_CONSTEXPR bool gr_goes_apart(int reducer, int dtype, int width, bool is_generated)
{
    return gr_is_common_fold(reducer, dtype, width) ||
           (is_generated && !gr_reducer_rounds(reducer));
}

#endif
