/* What emulated kernels ask of the emulator: who they are, and to wait for one another. */
#ifndef EMULATOR_FIBERS_H
#define EMULATOR_FIBERS_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { EMU_WARP = 32 };

typedef struct {
    unsigned x, y, z;
} emu_index;

extern emu_index threadIdx, blockIdx, blockDim, gridDim;

/* The dynamic shared memory of the running block. */
extern void *emu_shared;

/* Waits for every thread of the block that has not returned, and counts their true votes. All must
 * come from the same line. */
int emu_barrier(int vote, int line);

/* Waits for the lanes in `*mask`, clears those that have returned, and gives each lane's value. */
const uint64_t *emu_exchange(unsigned *mask, uint64_t value);

#ifdef __cplusplus
}
#endif

#endif
