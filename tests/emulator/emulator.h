/* What the emulator's own files share. The caller holds the driver's lock. */
#ifndef EMULATOR_H
#define EMULATOR_H

#define _GNU_SOURCE /* NOLINT: for dlinfo and the registers of a signal. */

#include "gpu/runtime/driver.h"

enum {
    EMU_INVALID_VALUE = 1,
    EMU_NOT_INITIALIZED = 3,
    EMU_INVALID_DEVICE = 101,
    EMU_INVALID_IMAGE = 200,
    EMU_INVALID_CONTEXT = 201,
    EMU_INVALID_HANDLE = 400,
    EMU_NOT_FOUND = 500,
    EMU_ILLEGAL_ADDRESS = 700,
    EMU_MISALIGNED_ADDRESS = 716,
    EMU_LAUNCH_FAILED = 719,

    /* As bytes of any dtype it is huge or NaN, so a result that took it in is far off. */
    EMU_POISON = 0x7F,
    EMU_PAGE = 4096,
    EMU_MAX_THREADS = 1024,
    EMU_MAX_SHARED_BYTES = 228 << 10, /* Of any model. */
    EMU_MAX_DEVICES = 8,
};

/* Prints the reason to stderr and returns `status`. */
__attribute__((format(printf, 2, 3))) int emu_fail(int status, const char *format, ...);

/* memory.c. Device memory is unreadable, except between emu_open and emu_close_all. */
int emu_allocate(int device, size_t bytes, uint64_t *address);
int emu_release(uint64_t address);
extern bool emu_is_shared[EMU_MAX_DEVICES][EMU_MAX_DEVICES]; /* By owner, then peer. */
size_t emu_bytes_in_use(int device);
int emu_device_of(uint64_t address); /* -1 outside device memory. */
int emu_open(int device, uint64_t address, size_t bytes);
int emu_close_all(void); /* Fails if there was a write next to an allocation. */

/* launch.c */
typedef struct {
    void (*entry)(const void *parameter);
    const char *name;
    int device, max_threads, max_shared_bytes;
    void *module;
    bool has_run;
    long stream; /* Of its last launch. */
} emu_kernel;

int emu_launch(const emu_kernel *kernel, unsigned blocks, unsigned threads, size_t shared_bytes,
               const void *parameter);

/* fibers.c. Runs the block that blockIdx and blockDim describe. */
int emu_run_block(const emu_kernel *kernel, const void *parameter, bool backwards);
bool emu_on_fiber(void);
_Noreturn void emu_abandon_block(int status);

#endif
