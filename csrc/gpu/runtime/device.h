/* What the binding needs of the GPUs, beyond runtime.h. All of it is thread-safe. A function that
 * takes a queue expects its device to have been entered. */
#ifndef GR_GPU_DEVICE_H
#define GR_GPU_DEVICE_H

#include "gpu/runtime/runtime.h"

typedef struct {
    char name[128];
    int capability; /* 90 for sm_90. */
    bool has_pools;
    gr_gpu_limits limits;
} gr_gpu_info;

/* Starts CUDA on the first call, without making a context. Returns how many GPUs there are, or -1
 * with the reason why there is none. */
int gr_gpu_count(gr_error *err);

/* For after gr_gpu_count has succeeded. The version is 13000 for CUDA 13.0. */
const gr_gpu_info *gr_gpu_info_of(int device);
int gr_gpu_driver_version(void);

/* Entering selects a GPU, and relaxes this thread's capture mode: in the default one, a wait or an
 * allocation of ours would end a graph capture on any thread. Other libraries rely on both
 * settings, so they are put back on leaving. */
typedef struct {
    void *previous;
    bool restores;
    int capture_mode;
} gr_gpu_scope;

int gr_gpu_enter(int device, gr_gpu_scope *scope, gr_error *err);
void gr_gpu_leave(const gr_gpu_scope *scope);

/* False after a fork and once the process is exiting. No device can be entered then, and so its
 * memory is left to the operating system. */
bool gr_gpu_is_open(void);

/* The GPU that allocated or pinned the memory at an address, or -1. */
int gr_gpu_of_address(int64_t address);

/* Whether work on the stream would enter a graph that is being captured. The null stream is tied to
 * every blocking stream, so work on it would break the capture of any of those. */
bool gr_stream_is_captured(void *stream);

/* Refuses such a stream: a replay would use memory long freed. */
int gr_stream_check(void *stream, gr_error *err);

/* Makes work that is queued on `later` from now on wait for what is already on `earlier`. */
int gr_stream_order(void *earlier, void *later, gr_error *err);

/* --- memory.c --- */

typedef struct {
    int64_t in_use, cached, peak;
} gr_memory_usage;

int gr_pool_usage(const gr_queue *queue, gr_memory_usage *usage, gr_error *err);

/* Waits for the device, gives every free block back to the driver, and restarts the peak. */
int gr_pool_trim(const gr_queue *queue, gr_error *err);

/* --- kernel.c --- */

const char *gr_kernel_folder(void);

/* Finds a kernel in a loaded module, and makes it ready to launch. Returns the driver's status. */
int gr_kernel_bind(int device, gr_kernel *kernel, void *module_handle);

enum { GR_MAX_MODULE_KERNELS = 256 };

typedef struct {
    const char *module;
    unsigned count;
    const char *names[GR_MAX_MODULE_KERNELS];
    bool is_used[GR_MAX_MODULE_KERNELS]; /* By this process, on this device. */
} gr_kernel_list;

/* Fills in the kernels of `list->module`, as the driver finds them in its fatbin. */
int gr_list_kernels(const gr_queue *queue, gr_kernel_list *list, gr_error *err);

/* --- transfer.c. Both are ordered on the stream, and are done with host memory on return. --- */

int gr_gpu_upload(const gr_queue *queue, int64_t to, const void *from, int64_t bytes,
                  gr_error *err);
int gr_gpu_download(const gr_queue *queue, void *to, int64_t from, int64_t bytes, gr_error *err);

#endif
