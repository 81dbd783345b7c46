/* Device memory: a private stream-ordered pool for each GPU, behind a cache of blocks. */
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>

#include "gpu/runtime/device.h"
#include "gpu/runtime/driver.h"

/* The pool takes about 1 us to allocate and as long to free, which shows in a small call. Blocks
 * of the default stream need no ordering, so a few of each size are kept back from it. */
enum { SMALLEST_BLOCK = 512, N_SIZES = 10, BLOCKS_PER_SIZE = 16 };

/* To fit large blocks together the pool may map its pages afresh, which takes far longer. A loop
 * asks for the same sizes again, so the last few are kept back too, until another size is wanted.
 */
enum { LARGE_BLOCKS = 8 };

/* As a float of any width this is huge or NaN, so it shows in any sum that takes it in. */
enum { POISON = 0x7F };

typedef struct {
    bool is_ready, poisons;
    int n_large;
    void *handle; /* NULL where every buffer is an allocation of its own. */
    int64_t in_use, peak;
    size_t device_bytes;
    int n_spares[N_SIZES];
    uint64_t spares[N_SIZES][BLOCKS_PER_SIZE];
    gr_buffer large[LARGE_BLOCKS];
} pool;

static pool pools[GR_MAX_GPUS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* Enabling peer access, as torch does before it copies between GPUs, leaves pools out. We need none
 * ourselves, so a refusal, such as of a ninth peer, is no error. */
static void share_with_peers(void *handle, int device)
{
    gr_error unused;
    for (int peer = 0; peer < gr_gpu_count(&unused); peer++) {
        const gr_pool_access access = {CU_LOCATION_DEVICE, peer, CU_ACCESS_READ_WRITE};
        int can = 0;
        if (peer != device && gr_cu.can_access_peer(&can, peer, device) == CU_SUCCESS && can)
            gr_cu.pool_share(handle, &access, 1);
    }
}

/* A pool hides overruns from compute-sanitizer, so GPURED_MEMORY=exact turns it off. `poison` also
 * fills each buffer, to expose what is read before it is written. */
static int prepare(pool *p, int device)
{
    const char *mode = getenv("GPURED_MEMORY");
    p->poisons = mode && strcmp(mode, "poison") == 0;
    const bool exact = p->poisons || (mode && strcmp(mode, "exact") == 0);
    size_t free_bytes = 0;
    int status = gr_cu.memory_left(&free_bytes, &p->device_bytes);
    if (status == CU_SUCCESS && !exact && gr_gpu_info_of(device)->has_pools) {
        const gr_pool_properties properties = {.allocation_type = CU_ALLOCATION_PINNED,
                                               .location_type = CU_LOCATION_DEVICE,
                                               .location_id = device};
        /* With the default of 0, every wait would hand the free blocks back to the driver. */
        uint64_t threshold = UINT64_MAX;
        status = gr_cu.pool_create(&p->handle, &properties);
        if (status == CU_SUCCESS)
            status = gr_cu.pool_set(p->handle, CU_POOL_RELEASE_THRESHOLD, &threshold);
        if (status == CU_SUCCESS) share_with_peers(p->handle, device);
    }
    p->is_ready = status == CU_SUCCESS;
    return status;
}

static bool is_cached(const pool *p, const gr_queue *queue) { return p->handle && !queue->stream; }

/* Which of the cache's small sizes holds `bytes`, or -1. */
static int size_class(const pool *p, const gr_queue *queue, int64_t bytes)
{
    if (!is_cached(p, queue)) return -1;
    for (int size = 0; size < N_SIZES; size++)
        if (bytes <= (int64_t)SMALLEST_BLOCK << size) return size;
    return -1;
}

static void count_bytes(pool *p, int64_t change)
{
    p->in_use += change;
    p->peak = gr_max(p->peak, p->in_use);
}

/* These three need the lock. */

static void release_large(pool *p)
{
    while (p->n_large > 0) gr_cu.pool_release((uint64_t)p->large[--p->n_large].address, NULL);
}

/* Returns 0 if there is none. */
static uint64_t take_spare(pool *p, const gr_queue *queue, int64_t bytes)
{
    const int size = size_class(p, queue, bytes);
    if (size >= 0) return p->n_spares[size] > 0 ? p->spares[size][--p->n_spares[size]] : 0;
    for (int i = p->n_large - 1; i >= 0 && is_cached(p, queue); i--) {
        const gr_buffer spare = p->large[i];
        if (spare.bytes != bytes) continue;
        p->large[i] = p->large[--p->n_large];
        return (uint64_t)spare.address;
    }
    if (p->n_large > 0 && !gr_stream_is_captured(NULL)) release_large(p);
    return 0;
}

static bool keep_spare(pool *p, const gr_queue *queue, gr_buffer buffer)
{
    const int size = size_class(p, queue, buffer.bytes);
    if (size >= 0 && p->n_spares[size] < BLOCKS_PER_SIZE)
        p->spares[size][p->n_spares[size]++] = (uint64_t)buffer.address;
    else if (size < 0 && is_cached(p, queue) && p->n_large < LARGE_BLOCKS)
        p->large[p->n_large++] = buffer;
    else
        return false;
    return true;
}

static int allocate(pool *p, const gr_queue *queue, int64_t bytes, uint64_t *address)
{
    /* The pool might take all the free memory from other programs before it gave up. */
    if ((size_t)bytes > p->device_bytes) return CU_ERROR_OUT_OF_MEMORY;
    const int size = size_class(p, queue, bytes);
    const size_t block_bytes = size < 0 ? (size_t)bytes : (size_t)SMALLEST_BLOCK << size;
    int status = p->handle ? gr_cu.pool_allocate(address, block_bytes, p->handle, queue->stream)
                           : gr_cu.allocate(address, block_bytes);
    if (status != CU_SUCCESS) return status;
    if (p->poisons) gr_cu.fill(*address, POISON, block_bytes, queue->stream);
    pthread_mutex_lock(&lock);
    count_bytes(p, bytes);
    pthread_mutex_unlock(&lock);
    return CU_SUCCESS;
}

static void deallocate(pool *p, const gr_queue *queue, gr_buffer buffer)
{
    pthread_mutex_lock(&lock);
    count_bytes(p, -buffer.bytes);
    pthread_mutex_unlock(&lock);
    if (p->handle) {
        gr_cu.pool_release((uint64_t)buffer.address, queue->stream);
    } else {
        gr_cu.stream_wait(queue->stream);
        gr_cu.release((uint64_t)buffer.address);
    }
}

static int trim(pool *p)
{
    pthread_mutex_lock(&lock);
    void *handle = p->handle;
    release_large(p);
    for (int size = 0; size < N_SIZES; size++)
        while (p->n_spares[size] > 0)
            gr_cu.pool_release(p->spares[size][--p->n_spares[size]], NULL);
    pthread_mutex_unlock(&lock);
    /* The pool keeps every block whose release it has not seen complete. */
    const int status = gr_cu.context_wait();
    return status == CU_SUCCESS && handle ? gr_cu.pool_trim(handle, 0) : status;
}

static int allocate_or_trim(pool *p, const gr_queue *queue, int64_t bytes, uint64_t *address,
                            gr_error *err)
{
    int status = allocate(p, queue, bytes, address);
    if (status == CU_ERROR_OUT_OF_MEMORY) {
        if (gr_stream_check(NULL, err) < 0) return -1; /* Trimming waits for the device. */
        status = trim(p);
        if (status == CU_SUCCESS) status = allocate(p, queue, bytes, address);
    }
    if (status != CU_ERROR_OUT_OF_MEMORY) return gr_driver_check(status, "allocating", err);
    size_t free_bytes = 0;
    size_t total_bytes = 0;
    trim(p); /* A failed request can leave the pool holding all that it could get. */
    gr_cu.memory_left(&free_bytes, &total_bytes);
    return gr_fail(err, GR_MEMORY_ERROR,
                   "cannot allocate %" PRId64 " bytes on cuda:%d: %zu of its %zu bytes are free",
                   bytes, queue->device, free_bytes, total_bytes);
}

static bool take_cached(const gr_queue *queue, int64_t bytes, gr_buffer *buffer)
{
    pool *p = &pools[queue->device];
    pthread_mutex_lock(&lock);
    const uint64_t address = take_spare(p, queue, bytes);
    if (address) count_bytes(p, bytes);
    pthread_mutex_unlock(&lock);
    if (address) *buffer = (gr_buffer){(int64_t)address, bytes};
    return address != 0;
}

static bool keep_cached(const gr_queue *queue, gr_buffer buffer)
{
    pool *p = &pools[queue->device];
    pthread_mutex_lock(&lock);
    const bool kept = keep_spare(p, queue, buffer);
    if (kept) count_bytes(p, -buffer.bytes);
    pthread_mutex_unlock(&lock);
    return kept;
}

/* For any other block, even the cache may call the driver. */
static bool is_small(const gr_queue *queue, int64_t bytes)
{
    return bytes > 0 && bytes <= SMALLEST_BLOCK << (N_SIZES - 1) && !queue->stream;
}

bool gr_buffer_take_small(const gr_queue *queue, int64_t bytes, gr_buffer *buffer)
{
    return is_small(queue, bytes) && gr_gpu_is_open() && take_cached(queue, bytes, buffer);
}

bool gr_buffer_keep_small(const gr_queue *queue, gr_buffer buffer)
{
    return is_small(queue, buffer.bytes) && gr_gpu_is_open() && keep_cached(queue, buffer);
}

int gr_buffer_acquire(const gr_queue *queue, int64_t bytes, gr_buffer *buffer, gr_error *err)
{
    *buffer = (gr_buffer){0};
    if (bytes == 0 || take_cached(queue, bytes, buffer)) return 0;

    pool *p = &pools[queue->device];
    pthread_mutex_lock(&lock);
    const int status = p->is_ready ? CU_SUCCESS : prepare(p, queue->device);
    pthread_mutex_unlock(&lock);
    if (gr_driver_check(status, "creating a memory pool", err) < 0) return -1;

    uint64_t address = 0;
    if (allocate_or_trim(p, queue, bytes, &address, err) < 0) return -1;
    *buffer = (gr_buffer){(int64_t)address, bytes};
    return 0;
}

void gr_buffer_release(const gr_queue *queue, gr_buffer *buffer)
{
    if (buffer->bytes > 0 && !keep_cached(queue, *buffer))
        deallocate(&pools[queue->device], queue, *buffer);
    *buffer = (gr_buffer){0};
}

int gr_pool_usage(const gr_queue *queue, gr_memory_usage *usage, gr_error *err)
{
    const pool *p = &pools[queue->device];
    uint64_t reserved = 0;
    pthread_mutex_lock(&lock);
    const int status =
        p->handle ? gr_cu.pool_get(p->handle, CU_POOL_RESERVED_MEM_CURRENT, &reserved) : CU_SUCCESS;
    *usage = (gr_memory_usage){p->in_use, gr_max((int64_t)reserved - p->in_use, 0), p->peak};
    pthread_mutex_unlock(&lock);
    return gr_driver_check(status, "measuring the memory pool", err);
}

int gr_pool_trim(const gr_queue *queue, gr_error *err)
{
    pool *p = &pools[queue->device];
    pthread_mutex_lock(&lock);
    p->peak = p->in_use;
    pthread_mutex_unlock(&lock);
    return gr_driver_check(trim(p), "freeing cached memory", err);
}
