/* Copies between the host and a GPU, and clearing its memory. */
#include <stdatomic.h>
#include <stdlib.h>

#include "gpu/abi/readback.h"
#include "gpu/runtime/device.h"
#include "gpu/runtime/driver.h"

enum {
    PIECE_BYTES = 1 << 28, /* Some 50 ms from pageable memory, between looks at Ctrl-C. */
    MAX_POLLS = 1 << 21,   /* Some 2 ms. By then the cost of a real wait no longer matters. */
};

static int check_piece(const gr_queue *queue, int status, gr_error *err)
{
    if (gr_driver_check(status, "copying between host and GPU", err) < 0) return -1;
    if (!queue->interrupted || !queue->interrupted(queue->context)) return 0;
    gr_cu.stream_wait(queue->stream);
    return gr_fail(err, GR_INTERRUPTED, "interrupted");
}

static int wait_for(const gr_queue *queue, gr_error *err)
{
    return gr_driver_check(gr_cu.stream_wait(queue->stream), "waiting for the GPU", err);
}

/* CUDA may read the source of an asynchronous copy at any time until the stream gets there. So that
 * a small upload need not wait for that, it is made from a copy of ours, in one of these slots. */
enum { SLOT_BYTES = 1 << 16, SLOTS_PER_GPU = 64 };

typedef struct {
    atomic_bool is_taken; /* By a thread. */
    void *bytes;
    void *event; /* It follows the last upload from this slot. */
} upload_slot;

/* The next slot in turn, or NULL if it is still in use. */
static upload_slot *take_slot(int device)
{
    static upload_slot slots[GR_MAX_GPUS][SLOTS_PER_GPU];
    static atomic_uint turns[GR_MAX_GPUS];
    upload_slot *slot = &slots[device][turns[device]++ % SLOTS_PER_GPU];
    if (atomic_exchange(&slot->is_taken, true)) return NULL;
    if (!slot->bytes) slot->bytes = malloc(SLOT_BYTES);
    const int status = slot->event ? gr_cu.event_query(slot->event)
                                   : gr_cu.event_create(&slot->event, CU_EVENT_DISABLE_TIMING);
    if (slot->bytes && status == CU_SUCCESS) return slot;
    slot->is_taken = false;
    return NULL;
}

int gr_gpu_upload(const gr_queue *queue, int64_t to, const void *from, int64_t bytes, gr_error *err)
{
    /* Pinned memory may be the target of a download that is still queued, so it is read in turn. */
    const bool is_small = bytes <= SLOT_BYTES && gr_gpu_of_address((int64_t)from) < 0;
    upload_slot *slot = is_small ? take_slot(queue->device) : NULL;
    if (slot) {
        memcpy(slot->bytes, from, (size_t)bytes);
        int status = gr_cu.upload((uint64_t)to, slot->bytes, (size_t)bytes, queue->stream);
        if (status == CU_SUCCESS) status = gr_cu.event_record(slot->event, queue->stream);
        slot->is_taken = false;
        return gr_driver_check(status, "copying between host and GPU", err);
    }
    for (int64_t done = 0; done < bytes; done += PIECE_BYTES) {
        const int status = gr_cu.upload((uint64_t)(to + done), (const char *)from + done,
                                        (size_t)gr_min(bytes - done, PIECE_BYTES), queue->stream);
        if (check_piece(queue, status, err) < 0) return -1;
    }
    return wait_for(queue, err);
}

int gr_zero(const gr_queue *queue, int64_t address, int64_t bytes, gr_error *err)
{
    return gr_driver_check(gr_cu.fill((uint64_t)address, 0, (size_t)bytes, queue->stream),
                           "clearing GPU memory", err);
}

/* For one thread at a time. */
static int read_back(const gr_queue *queue, char *to, int64_t from, int bytes, gr_error *err)
{
    static gr_kernel kernel = {.module = "readback", .name = "read_back"};
    static void *pinned;
    if (!pinned) {
        const int status = gr_cu.pinned_allocate(&pinned, GR_READBACK_WORDS * sizeof(uint64_t),
                                                 CU_HOST_ALLOC_PORTABLE_AND_MAPPED);
        if (gr_driver_check(status, "pinning host memory", err) < 0) return -1;
    }
    volatile uint64_t *words = pinned;
    const int n_words = (int)gr_ceil_div(bytes, GR_BYTES_PER_WORD);
    for (int i = 0; i < n_words; i++) words[i] = 0;

    const gr_readback parameter = {(const uint8_t *)from, pinned, bytes};
    if (gr_kernel_launch(queue, &kernel, (gr_grid){1, n_words, 0}, &parameter, err) < 0) return -1;
    int n_arrived = 0;
    for (int poll = 0; poll < MAX_POLLS && n_arrived < n_words; poll++)
        n_arrived += words[n_arrived] >= GR_ARRIVED;
    if (n_arrived < n_words && wait_for(queue, err) < 0) return -1;
    for (int i = 0; i < bytes; i++)
        to[i] = (char)(words[i / GR_BYTES_PER_WORD] >> 8 * (i % GR_BYTES_PER_WORD));
    return 0;
}

int gr_gpu_download(const gr_queue *queue, void *to, int64_t from, int64_t bytes, gr_error *err)
{
    static atomic_flag readback_is_busy = ATOMIC_FLAG_INIT;
    if (bytes == 0) return 0;
    if (bytes <= (int64_t)GR_READBACK_WORDS * GR_BYTES_PER_WORD &&
        !atomic_flag_test_and_set(&readback_is_busy)) {
        const int status = read_back(queue, to, from, (int)bytes, err);
        atomic_flag_clear(&readback_is_busy);
        return status;
    }
    for (int64_t done = 0; done < bytes; done += PIECE_BYTES) {
        const int status = gr_cu.download((char *)to + done, (uint64_t)(from + done),
                                          (size_t)gr_min(bytes - done, PIECE_BYTES), queue->stream);
        if (check_piece(queue, status, err) < 0) return -1;
    }
    return wait_for(queue, err);
}
