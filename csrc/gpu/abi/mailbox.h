/* A few bytes come back sooner if a kernel posts them to pinned host memory, which the host
 * watches, than through the copy engine and a wait. */
#ifndef GR_GPU_MAILBOX_H
#define GR_GPU_MAILBOX_H

#include "core/base.h"

/* Each word carries four bytes and a mark of its own arrival, so no fence is needed. */
enum { GR_MAILBOX_WORDS = 32, GR_BYTES_PER_WORD = 4 };
#define GR_DELIVERED (UINT64_C(1) << 32)

typedef struct {
    const uint8_t *from;
    uint64_t *mailbox;
    int bytes;
} gr_letter;

#endif
