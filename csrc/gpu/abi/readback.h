/* A few bytes reach the host sooner if a kernel writes them to pinned memory, which the host polls,
 * than through the copy engine and a wait for the stream. */
#ifndef GR_GPU_READBACK_H
#define GR_GPU_READBACK_H

#include "core/base.h"

/* Each word carries four bytes and a flag that says it has arrived, so no fence is needed. */
enum { GR_READBACK_WORDS = 32, GR_BYTES_PER_WORD = 4 };
#define GR_ARRIVED (UINT64_C(1) << 32)

typedef struct {
    const uint8_t *from;
    uint64_t *words; /* Pinned host memory. */
    int bytes;
} gr_readback;

#endif
