/* Kernels that are loaded from memory, and unloaded again. The device has been entered. */
#ifndef GR_GPU_LOADABLE_H
#define GR_GPU_LOADABLE_H

#include "gpu/runtime/runtime.h"

/* Loads the kernel of that name, a string that lasts, from a cubin. Returns NULL on failure. */
gr_kernel *gr_loadable_load(int device, const void *cubin, const char *name, void *owner,
                            gr_error *err);
void *gr_loadable_owner(const gr_kernel *kernel);

/* gr_kernel_launch calls this, so that no kernel is unloaded while it runs. */
void gr_loadable_note_launch(const gr_queue *queue, gr_kernel *kernel);

/* Nobody will launch it again. It never waits, so it leaves a kernel that may still be running for
 * a later call to unload. Returns how many it did unload. */
int gr_loadable_retire(int device, gr_kernel *kernel);

#endif
