/* What the code that launches kernels needs of a GPU. The caller has made the device's context
 * current. */
#ifndef GR_GPU_RUNTIME_H
#define GR_GPU_RUNTIME_H

#include "gpu/backend.h"
#include "gpu/tuning.h"

typedef struct {
    int multiprocessors;
    int threads_per_sm, blocks_per_sm, shared_bytes_per_sm;
    int reserved_shared_bytes;  /* What the driver takes of that for each block. */
    int shared_bytes_per_block; /* The most that a kernel can opt in to. */
    int floats_per_double;      /* The ratio of the rates of their instructions. */
} gr_gpu_limits;

const gr_gpu_limits *gr_gpu_limits_of(int device);

/* Whether doubles are so slow that a kernel should avoid them even where that takes more
 * instructions in all. It is in the launch's parameter, so that one build suits every GPU. */
static inline bool gr_spares_doubles(const gr_gpu_limits *limits)
{
    return limits->floats_per_double >= gr_tuning.slow_double_ratio;
}

/* Device memory from the pool, usable by work queued on the same stream. Starts as {0}. */
typedef struct {
    int64_t address, bytes;
} gr_buffer;

int gr_buffer_acquire(const gr_queue *queue, int64_t bytes, gr_buffer *buffer, gr_error *err);

/* Stream-ordered, so kernels that use it may still be running. An empty buffer is ignored. */
void gr_buffer_release(const gr_queue *queue, gr_buffer *buffer);

/* The same two, if the cache of small blocks can serve; otherwise they return false. They need no
 * context and queue nothing, so a small call saves entering the GPU and asking about captures. */
bool gr_buffer_take_small(const gr_queue *queue, int64_t bytes, gr_buffer *buffer);
bool gr_buffer_keep_small(const gr_queue *queue, gr_buffer buffer);

int gr_zero(const gr_queue *queue, int64_t address, int64_t bytes, gr_error *err);

enum { GR_MAX_GPUS = 32 };

/* An extern "C" kernel with one struct parameter, kept in a static. The module is the stem of its
 * fatbin, which is loaded on first use. A compiled kernel has none: see loadable.h. */
typedef struct {
    const char *module, *name;
    void *_Atomic loaded[GR_MAX_GPUS];
} gr_kernel;

typedef struct {
    int64_t blocks;
    int threads;
    int shared_bytes; /* Up to shared_bytes_per_block. */
} gr_grid;

int gr_kernel_launch(const gr_queue *queue, gr_kernel *kernel, gr_grid grid, const void *parameter,
                     gr_error *err);

#endif
