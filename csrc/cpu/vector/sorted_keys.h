/* Elements to order keys of their own width, and back. */
#ifndef GR_CPU_VECTOR_SORTED_KEYS_H
#define GR_CPU_VECTOR_SORTED_KEYS_H

#include "core/order_key.h"
#include "cpu/vector/lanes.h"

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

/* They may be common, so there is no branch: any other is written too, and then overwritten. */
GR_INLINE void copy_shared_of(int which, const char *from, int64_t length, char *to, int64_t count,
                              gr_key_order order, int bytes)
{
    const char *const from_end = from + length * bytes, *const to_end = to + count * bytes;
#ifdef GR_CPU_HAS_AVX2
    const vector magnitude_bits = in_every_lane(order.sign - 1, bytes);
    const vector infinity = in_every_lane(order.infinity, bytes), zero = {0};
    for (; bytes >= 4 && from_end - from >= VECTOR_BYTES && to_end - to >= VECTOR_BYTES;
         from += VECTOR_BYTES) {
        const vector x = load_vector(from), magnitude = x & magnitude_bits;
        to = store_selected(to, x,
                            which == GR_CPU_ZERO_KEY ? BY_LANES(bytes, magnitude, ==, zero)
                                                     : BY_LANES(bytes, magnitude, >, infinity));
    }
#endif
    while (from < from_end && to < to_end) {
        const int64_t n = gr_min(from_end - from, to_end - to); /* So many cannot pass the end. */
#pragma GCC unroll 4
        for (const char *stop = from + n; from < stop; from += bytes) {
            const uint64_t bits = bits_at(from, 0, bytes), magnitude = bits & (order.sign - 1);
            set_bits(to, 0, bytes, bits);
            to += (ptrdiff_t)bytes *
                  (which == GR_CPU_ZERO_KEY ? magnitude < 1 : order.infinity < magnitude);
        }
    }
}

static void copy_shared(int which, const char *elements, int64_t length, char *to, int64_t count,
                        int dtype)
{
    const gr_key_order order = gr_key_order_of(dtype);
    if (which == GR_CPU_ZERO_KEY)
        GR_WITH_WIDTH(gr_itemsize(dtype), copy_shared_of, GR_CPU_ZERO_KEY, elements, length, to,
                      count, order);
    else
        GR_WITH_WIDTH(gr_itemsize(dtype), copy_shared_of, GR_CPU_TOP_KEY, elements, length, to,
                      count, order);
}

#endif
