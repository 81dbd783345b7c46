/* Finding the GPUs, and their contexts. */
#include "gpu/runtime/device.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "gpu/runtime/driver.h"

static pthread_once_t discovery = PTHREAD_ONCE_INIT;
static int n_gpus = -1;
static gr_error discovery_error;
static int driver_version;
static gr_gpu_info infos[GR_MAX_GPUS];
static void *_Atomic contexts[GR_MAX_GPUS];

/* Why no device can be entered any more, or NULL. */
static const char *_Atomic closed_because;

static void close_after_fork(void)
{
    closed_because = "CUDA cannot be used in a process that was forked after it started: start "
                     "processes with multiprocessing's 'spawn' or 'forkserver' method";
}

static void close_at_exit(void) { closed_because = "the process is exiting"; }

bool gr_gpu_is_open(void) { return !closed_because; }

static int describe(int device, gr_gpu_info *info, gr_error *err)
{
    int major = 0;
    int minor = 0;
    int pools = 0;
    const struct {
        int *value, attribute;
    } wanted[] = {
        {&major, CU_DEVICE_COMPUTE_CAPABILITY_MAJOR},
        {&minor, CU_DEVICE_COMPUTE_CAPABILITY_MINOR},
        {&pools, CU_DEVICE_MEMORY_POOLS_SUPPORTED},
        {&info->limits.multiprocessors, CU_DEVICE_MULTIPROCESSOR_COUNT},
        {&info->limits.threads_per_sm, CU_DEVICE_MAX_THREADS_PER_MULTIPROCESSOR},
        {&info->limits.blocks_per_sm, CU_DEVICE_MAX_BLOCKS_PER_MULTIPROCESSOR},
        {&info->limits.shared_bytes_per_sm, CU_DEVICE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR},
        {&info->limits.reserved_shared_bytes, CU_DEVICE_RESERVED_SHARED_MEMORY_PER_BLOCK},
        {&info->limits.shared_bytes_per_block, CU_DEVICE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN},
        {&info->limits.floats_per_double, CU_DEVICE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO},
    };
    int status = gr_cu.device_name(info->name, sizeof info->name, device);
    for (size_t i = 0; i < sizeof wanted / sizeof *wanted && status == CU_SUCCESS; i++)
        status = gr_cu.device_attribute(wanted[i].value, wanted[i].attribute, device);
    info->capability = 10 * major + minor;
    info->has_pools = pools;
    return gr_driver_check(status, "describing a GPU", err);
}

static void discover(void)
{
    gr_error *err = &discovery_error;
    int count = 0;
    if (gr_driver_load(err) < 0) return;
    pthread_atfork(NULL, NULL, close_after_fork);
    atexit(close_at_exit); /* It runs before the driver's own, and daemon threads run on. */
    int status = gr_cu.version(&driver_version);
    if (status == CU_SUCCESS) status = gr_cu.device_count(&count);
    if (status == CU_SUCCESS && count == 0) status = CU_ERROR_NO_DEVICE;
    if (gr_driver_check(status, "listing the GPUs", err) < 0) return;
    count = (int)gr_min(count, GR_MAX_GPUS);
    for (int device = 0; device < count; device++)
        if (describe(device, &infos[device], err) < 0) return;
    n_gpus = count;
}

int gr_gpu_count(gr_error *err)
{
    pthread_once(&discovery, discover);
    if (n_gpus < 0) gr_fail(err, GR_DEVICE_ERROR, "%s", discovery_error.message);
    return n_gpus;
}

const gr_gpu_info *gr_gpu_info_of(int device) { return &infos[device]; }
const gr_gpu_limits *gr_gpu_limits_of(int device) { return &infos[device].limits; }
int gr_gpu_driver_version(void) { return driver_version; }

/* The context is never released, so it does no harm if two threads both retain it. */
static int retain_context(int device, gr_error *err)
{
    if (gr_gpu_count(err) < 0) return -1;
    if (device >= n_gpus) return gr_fail(err, GR_DEVICE_ERROR, "there is no cuda:%d", device);
    void *context = NULL;
    if (gr_driver_check(gr_cu.context_retain(&context, device), "opening the GPU", err) < 0)
        return -1;
    contexts[device] = context;
    return 0;
}

int gr_gpu_enter(int device, gr_gpu_scope *scope, gr_error *err)
{
    *scope = (gr_gpu_scope){0};
    if (closed_because) return gr_fail(err, GR_DEVICE_ERROR, "%s", closed_because);
    if (!contexts[device] && retain_context(device, err) < 0) return -1;
    int status = gr_cu.context_get(&scope->previous);
    if (status == CU_SUCCESS && scope->previous != contexts[device]) {
        status = gr_cu.context_set(contexts[device]);
        /* A thread with no context means device 0 to other libraries, so that one can stay. */
        scope->restores = scope->previous || device != 0;
    }
    scope->capture_mode = CU_CAPTURE_RELAXED;
    if (status == CU_SUCCESS) status = gr_cu.swap_capture_mode(&scope->capture_mode);
    return gr_driver_check(status, "selecting the GPU", err);
}

void gr_gpu_leave(const gr_gpu_scope *scope)
{
    int mode = scope->capture_mode;
    gr_cu.swap_capture_mode(&mode);
    if (scope->restores) gr_cu.context_set(scope->previous);
}

/* cuPointerGetAttribute would fail on host memory, and compute-sanitizer reports each failure. */
int gr_gpu_of_address(int64_t address)
{
    static const int attributes[] = {CU_POINTER_MEMORY_TYPE, CU_POINTER_DEVICE_ORDINAL};
    unsigned type = 0;
    int device = -1;
    void *values[] = {&type, &device};
    const int status = gr_cu.pointer_attributes(2, attributes, values, (uint64_t)address);
    return status == CU_SUCCESS && type != 0 && device >= 0 && device < GR_MAX_GPUS ? device : -1;
}

bool gr_stream_is_captured(void *stream)
{
    int capturing = 0;
    const int status = gr_cu.stream_is_capturing(stream, &capturing);
    return status == CU_SUCCESS ? capturing != 0 : status == CU_ERROR_STREAM_CAPTURE_IMPLICIT;
}

int gr_stream_check(void *stream, gr_error *err)
{
    if (!gr_stream_is_captured(stream)) return 0;
    return gr_fail(err, GR_DEVICE_ERROR, "gpured cannot run while a CUDA graph is being captured");
}

int gr_stream_order(void *earlier, void *later, gr_error *err)
{
    if (earlier == later) return 0;
    void *event = NULL;
    int status = gr_cu.event_create(&event, CU_EVENT_DISABLE_TIMING);
    if (status == CU_SUCCESS) status = gr_cu.event_record(event, earlier);
    if (status == CU_SUCCESS) status = gr_cu.stream_await_event(later, event, 0);
    if (event) gr_cu.event_destroy(event);
    return gr_driver_check(status, "ordering two streams", err);
}
