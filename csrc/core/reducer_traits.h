/* The vocabulary of the table in core/reducers.h. */
#ifndef GR_REDUCER_TRAITS_H
#define GR_REDUCER_TRAITS_H

#include "core/dtype.h"

enum { GR_MAX_STATE_WORDS = 8 };

/* What code that serves every reducer may need to know about one. */
typedef enum {
    /* The state's last word is the position of an element, so `lift` needs a true index. */
    GR_HAS_INDEX = 1 << 0,
    /* It seeks the greatest value, or the least if the fold says so. Two of them give a RANGE. */
    GR_IS_EXTREME = 1 << 1,
    /* It finishes as a sum, which a MEAN can divide or, if it is real, divide by. */
    GR_IS_TOTAL = 1 << 2,
    /* It finishes as an integer, whatever the dtype of its values. */
    GR_IS_COUNT = 1 << 3,
    /* Its results may need the exact pass, and its state is stored as a tally: see core/exact.h.
     * No keyed reduction takes it. */
    GR_IS_EXACT = 1 << 4,
    /* Its merge divides or takes an exponential, so it pays to fold many values between merges. */
    GR_MERGES_SLOWLY = 1 << 5,
} gr_trait;

/* The type and the valid range of a field of a stored state, which is checked when a pickle is
 * read: see csrc/python/states.c. */
#define GR_FIELD_KINDS(X)                                                                          \
    X(BITS)         /* Any uint64. */                                                              \
    X(COUNT)        /* An int64, from 0 to the number of elements. */                              \
    X(INDEX)        /* An int64: the position of an element, or GR_NO_INDEX. */                    \
    X(FLAG)         /* An int64: 0 or 1. */                                                        \
    X(SIGN)         /* An int64: -1, 0 or 1. */                                                    \
    X(REAL)         /* Any double. */                                                              \
    X(NONNEGATIVE)  /* A double that is not below zero. It may be NaN. */                          \
    X(REAL_COUNT)   /* A COUNT, as a double. */                                                    \
    X(SIGNED_COUNT) /* The same, with a sign that is a flag. */                                    \
    X(DIGITS)       /* All the remaining words: the digits of a tally. */

/* One use of a reducer. */
typedef struct {
    uint8_t reducer;
    uint8_t dtype; /* Of the values folded. */
    bool least;    /* The extremes seek the minimum. */
    bool skips_nan;
} gr_fold;

/* The index in a state that has seen nothing. It loses every tie. */
#define GR_NO_INDEX INT64_MAX

#endif
