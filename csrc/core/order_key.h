/* Order keys: unsigned integers that compare as their elements sort. A key is as wide as its
 * element. Every NaN has the greatest key and the two zeros share one, so an element comes back
 * from its key as a quiet NaN or +0. An integer may have the greatest key too, so a key alone
 * cannot mark padding. Complex numbers have no key. */
#ifndef GR_ORDER_KEY_H
#define GR_ORDER_KEY_H

#include "core/dtype.h"

/* What a key depends on. A kernel that is built for one width takes this at run time. */
typedef struct {
    uint64_t sign;     /* The top bit of a signed integer or a float, and otherwise 0. */
    uint64_t infinity; /* Its bits in a float, and otherwise 0. */
    bool is_bool;      /* Any byte but 0 is true. */
} gr_key_order;

/* The greatest key of a dtype. */
GR_INLINE uint64_t gr_top_key(int dtype)
{
    const int bytes = gr_itemsize(dtype);
    return bytes < 8 ? ((uint64_t)1 << 8 * bytes) - 1 : ~(uint64_t)0;
}

GR_INLINE gr_key_order gr_key_order_of(int dtype)
{
    gr_key_order order;
    order.sign = gr_dtype_in(dtype, GR_SIGNED | GR_FLOATS) ? gr_top_key(dtype) / 2 + 1 : 0;
    order.infinity = dtype == GR_F16    ? 0x7C00U
                     : dtype == GR_BF16 ? 0x7F80U
                     : dtype == GR_F32  ? 0x7F800000U
                     : dtype == GR_F64  ? (uint64_t)0x7FF << 52
                                        : 0;
    order.is_bool = dtype == GR_BOOL;
    return order;
}

/* `bits` is the element, extended with zeros. The functions for 32 bits serve elements of up to 4
 * bytes, and those for 64 serve all. */
#define GR_DEFINE_ORDER_KEY(word, key_of, bits_of)                                                 \
    GR_INLINE word key_of(word bits, gr_key_order order)                                           \
    {                                                                                              \
        const word sign = (word)order.sign, magnitude = bits & (sign - 1);                         \
        if (!order.infinity) return order.is_bool ? bits != 0 : bits ^ sign;                       \
        const word number = bits & sign ? sign - magnitude : sign + magnitude;                     \
        return magnitude > (word)order.infinity ? sign | (sign - 1) : number;                      \
    }                                                                                              \
    GR_INLINE word bits_of(word key, gr_key_order order)                                           \
    {                                                                                              \
        const word sign = (word)order.sign, infinity = (word)order.infinity;                       \
        if (!infinity) return key ^ sign;                                                          \
        if (key == (sign | (sign - 1))) return infinity | infinity >> 1;                           \
        return key & sign ? key - sign : sign | (sign - key);                                      \
    }

GR_DEFINE_ORDER_KEY(uint32_t, gr_order_key32, gr_order_bits32)
GR_DEFINE_ORDER_KEY(uint64_t, gr_order_key64, gr_order_bits64)

/* The key of every NaN, for the order of a float. */
GR_INLINE uint64_t gr_nan_key(gr_key_order order) { return order.sign | (order.sign - 1); }

/* The key that elements of many bit patterns share, if they are NaNs or true. */
GR_INLINE uint64_t gr_shared_top_key(gr_key_order order)
{
    return order.is_bool ? 1 : gr_nan_key(order);
}

/* One more than the position of the highest bit that is set, or 0. */
GR_INLINE int gr_bit_length(uint64_t x)
{
#ifdef __CUDA_ARCH__
    return 64 - __clzll((long long)x);
#else
    return x ? 64 - __builtin_clzll(x) : 0;
#endif
}

#endif
