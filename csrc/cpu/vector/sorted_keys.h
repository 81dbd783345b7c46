/* Elements to order keys of their own width, and back. */
#ifndef GR_CPU_VECTOR_SORTED_KEYS_H
#define GR_CPU_VECTOR_SORTED_KEYS_H

#include "core/order_key.h"
#include "cpu/vector/common.h"

/* In the width of the keys, which keeps the vectors full. */
#define GR_DEFINE_TO_KEYS(name, word, key_of, bits_of)                                             \
    GR_INLINE bool name(char *keys, const char *elements, int64_t n, gr_key_order order,           \
                        int bytes)                                                                 \
    {                                                                                              \
        const word top = (word)gr_shared_top_key(order), top_bits = bits_of(top, order);           \
        const word zero = (word)order.sign;                                                        \
        word losses = 0;                                                                           \
        INDEPENDENT                                                                                \
        for (int64_t i = 0; i < n; i++) {                                                          \
            const word bits = (word)bits_at(elements, i, bytes), key = key_of(bits, order);        \
            set_bits(keys, i, bytes, key);                                                         \
            losses |= (-(word)(key == zero) & bits) | (-(word)(key == top) & (bits ^ top_bits));   \
        }                                                                                          \
        return losses;                                                                             \
    }
GR_DEFINE_TO_KEYS(to_narrow_keys, uint32_t, gr_order_key32, gr_order_bits32)
GR_DEFINE_TO_KEYS(to_wide_keys, uint64_t, gr_order_key64, gr_order_bits64)

GR_INLINE bool to_keys_of(char *keys, const char *elements, int64_t n, gr_key_order order,
                          int bytes)
{
    if (bytes == 8) return to_wide_keys(keys, elements, n, order, bytes);
    return to_narrow_keys(keys, elements, n, order, bytes);
}

GR_INLINE void from_keys_of(char *keys, int64_t n, gr_key_order order, int bytes)
{
    for (int64_t i = 0; i < n; i++) {
        const uint64_t key = bits_at(keys, i, bytes);
        set_bits(keys, i, bytes,
                 bytes == 8 ? gr_order_bits64(key, order) : gr_order_bits32((uint32_t)key, order));
    }
}

static bool to_keys(char *keys, const char *elements, int64_t n, int dtype)
{
    return GR_WITH_WIDTH(gr_itemsize(dtype), to_keys_of, keys, elements, n, gr_key_order_of(dtype));
}

static void from_keys(char *keys, int64_t n, int dtype)
{
    GR_WITH_WIDTH(gr_itemsize(dtype), from_keys_of, keys, n, gr_key_order_of(dtype));
}

#endif
