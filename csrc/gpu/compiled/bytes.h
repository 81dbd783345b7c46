/* Runs of bytes: sources, cubins and keys. */
#ifndef GR_GPU_BYTES_H
#define GR_GPU_BYTES_H

#include <stdlib.h>

#include "core/base.h"

/* It owns `data`, and starts as {0}. */
typedef struct {
    char *data;
    size_t size;
} gr_bytes;

static inline void gr_bytes_free(gr_bytes *bytes)
{
    free(bytes->data);
    *bytes = (gr_bytes){0};
}

static inline uint64_t gr_hash_word(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * UINT64_C(0x9E3779B97F4A7C15);
    return hash ^ hash >> 32;
}

/* It spreads keys and reveals damage, but is no defence against forgery. */
static inline uint64_t gr_hash(const char *data, size_t size)
{
    uint64_t hash = size;
    uint64_t word = 0;
    for (; size >= sizeof word; data += sizeof word, size -= sizeof word) {
        memcpy(&word, data, sizeof word);
        hash = gr_hash_word(hash, word);
    }
    for (word = 0; size > 0; size--) word = word << 8 | (uint8_t)*data++;
    return gr_hash_word(hash, word);
}

#endif
