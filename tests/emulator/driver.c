/* The entry points of libcuda.so.1 that gpured uses, and two for tests to capture a graph with.
 * All work but an upload is done by the time a call returns, so streams order nothing. */
#include "emulator.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define DECLARE(name, symbol, parameters) int symbol parameters;
GR_DRIVER_ENTRIES(DECLARE)

enum { DEFAULT_SHARED_BYTES = 48 << 10 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool is_initialized;
static char
    contexts[EMU_MAX_DEVICES]; /* A context, or a pool, is the address of its device's byte. */
static _Thread_local char *current;

int emu_fail(int status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("emulator: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    return status;
}

static long setting(const char *name, long otherwise)
{
    const char *text = getenv(name);
    return text ? strtol(text, NULL, 0) : otherwise;
}

static int device_count(void)
{
    return (int)gr_min(setting("GPURED_EMULATOR_DEVICES", 1), EMU_MAX_DEVICES);
}
static size_t memory_bytes(void) { return setting("GPURED_EMULATOR_MEMORY", 2L << 30); }
static int current_device(void) { return (int)(current - contexts); }

typedef enum { NEEDS_NOTHING, NEEDS_INIT, NEEDS_CONTEXT } needs;

/* The status with which a call is turned away, or 0. */
static int refusal(const char *symbol, needs need)
{
    const char *fail = getenv("GPURED_EMULATOR_FAIL");
    size_t length = strlen(symbol);
    if (fail && !strncmp(fail, symbol, length) && fail[length] == '=')
        return (int)strtol(fail + length + 1, NULL, 0);
    if (need >= NEEDS_INIT && !is_initialized) return EMU_NOT_INITIALIZED;
    if (need >= NEEDS_CONTEXT && !current)
        return emu_fail(EMU_INVALID_CONTEXT, "%s was called with no current context", symbol);
    return CU_SUCCESS;
}

static int unlock(int status)
{
    pthread_mutex_unlock(&lock);
    return status;
}

/* The status of an entry point whose `work`, an expression for a status, runs under the lock. */
#define ENTRY(need, work)                                                                          \
    (refusal(__func__, NEEDS_##need) ?: (pthread_mutex_lock(&lock), unlock(work)))

/* The same where the work is to store an answer, and cannot fail. */
#define ANSWER(need, assignment) ENTRY(need, ((assignment), CU_SUCCESS))

/* An upload reads its source only when something depends on it, as the real driver is free to. */

static struct {
    uint64_t to;
    const void *from;
    size_t bytes;
} late_upload;

static int finish_upload(void)
{
    const size_t bytes = late_upload.bytes;
    late_upload.bytes = 0;
    if (bytes == 0) return CU_SUCCESS;
    return emu_open(emu_device_of(late_upload.to), late_upload.to, bytes)
               ?: (memcpy((void *)late_upload.to, late_upload.from, bytes), emu_close_all());
}

/* One stream at a time can be captured, in the global mode. A capture records nothing: it is broken
 * by the calls that CUDA forbids during one, and by any work, which would have entered the graph.
 */

enum { CAPTURE_UNSUPPORTED = 900, CAPTURE_INVALIDATED = 901 };

static const unsigned *captured; /* A stream is the address of its flags. */
static bool capture_is_broken;
static _Thread_local int capture_mode;

static int break_capture_if(bool condition)
{
    if (!captured || !condition) return CU_SUCCESS;
    capture_is_broken = true;
    return CAPTURE_UNSUPPORTED;
}

static bool joins_capture(const void *stream)
{
    const bool is_legacy = (uintptr_t)stream <= CU_STREAM_LEGACY;
    return captured && (stream == captured || (is_legacy && !(*captured & CU_STREAM_NON_BLOCKING)));
}

static int queue_on(const void *stream) { return break_capture_if(joins_capture(stream)); }
static int in_order_on(const void *stream) { return queue_on(stream) ?: finish_upload(); }
static int unsafe_call(void) { return break_capture_if(capture_mode != CU_CAPTURE_RELAXED); }

int cuStreamBeginCapture_v2(void *stream, int mode)
{
    return ANSWER(INIT, (captured = stream, capture_is_broken = false));
}

int cuStreamEndCapture(void *stream, void **graph)
{
    return ENTRY(INIT, (captured = NULL, capture_is_broken ? CAPTURE_INVALIDATED : CU_SUCCESS));
}

int cuStreamIsCapturing(void *stream, int *capturing)
{
    return ENTRY(CONTEXT, (*capturing = captured && stream == captured) || !joins_capture(stream)
                              ? CU_SUCCESS
                              : CU_ERROR_STREAM_CAPTURE_IMPLICIT);
}

int cuThreadExchangeStreamCaptureMode(int *mode)
{
    const int previous = capture_mode;
    return ANSWER(INIT, (capture_mode = *mode, *mode = previous));
}

/* Devices and contexts. */

int cuInit(unsigned flags)
{
    return ENTRY(NOTHING, (is_initialized = device_count() > 0) ? CU_SUCCESS : CU_ERROR_NO_DEVICE);
}

int cuDriverGetVersion(int *version)
{
    return ANSWER(NOTHING, *version = (int)setting("GPURED_EMULATOR_VERSION", 13000));
}

int cuGetErrorName(int status, const char **name)
{
    static const char *const names[1000] = {
        [CU_SUCCESS] = "CUDA_SUCCESS",
        [EMU_INVALID_VALUE] = "CUDA_ERROR_INVALID_VALUE",
        [CU_ERROR_OUT_OF_MEMORY] = "CUDA_ERROR_OUT_OF_MEMORY",
        [EMU_NOT_INITIALIZED] = "CUDA_ERROR_NOT_INITIALIZED",
        [CU_ERROR_STUB_LIBRARY] = "CUDA_ERROR_STUB_LIBRARY",
        [CU_ERROR_NO_DEVICE] = "CUDA_ERROR_NO_DEVICE",
        [EMU_INVALID_DEVICE] = "CUDA_ERROR_INVALID_DEVICE",
        [EMU_INVALID_IMAGE] = "CUDA_ERROR_INVALID_IMAGE",
        [EMU_INVALID_CONTEXT] = "CUDA_ERROR_INVALID_CONTEXT",
        [CU_ERROR_NO_BINARY_FOR_GPU] = "CUDA_ERROR_NO_BINARY_FOR_GPU",
        [CU_ERROR_UNSUPPORTED_PTX_VERSION] = "CUDA_ERROR_UNSUPPORTED_PTX_VERSION",
        [CU_ERROR_FILE_NOT_FOUND] = "CUDA_ERROR_FILE_NOT_FOUND",
        [EMU_INVALID_HANDLE] = "CUDA_ERROR_INVALID_HANDLE",
        [EMU_NOT_FOUND] = "CUDA_ERROR_NOT_FOUND",
        [CU_ERROR_NOT_READY] = "CUDA_ERROR_NOT_READY",
        [EMU_ILLEGAL_ADDRESS] = "CUDA_ERROR_ILLEGAL_ADDRESS",
        [EMU_MISALIGNED_ADDRESS] = "CUDA_ERROR_MISALIGNED_ADDRESS",
        [EMU_LAUNCH_FAILED] = "CUDA_ERROR_LAUNCH_FAILED",
    };
    *name = (size_t)status < sizeof names / sizeof *names ? names[status] : NULL;
    return *name ? CU_SUCCESS : EMU_INVALID_VALUE;
}

int cuDeviceGetCount(int *count) { return ANSWER(INIT, *count = device_count()); }

int cuDeviceGetName(char *name, int length, int device)
{
    return ANSWER(INIT, snprintf(name, length, "Emulated GPU"));
}

typedef struct {
    int capability, multiprocessors, sm_threads, sm_blocks, sm_shared_kib, block_shared_kib;
    int floats_per_double;
} model;

static model chosen_model(void)
{
    static const model real[] = {
        {75, 40, 1024, 16, 64, 64, 32},   /* A T4. */
        {86, 82, 1536, 16, 100, 99, 64},  /* An RTX 3090. */
        {90, 132, 2048, 32, 228, 227, 2}, /* An H100. */
    };
    for (size_t i = 0; i < sizeof real / sizeof *real; i++)
        if (real[i].capability == setting("GPURED_EMULATOR_MODEL", 0)) return real[i];
    return (model){90, 2, 1024, 2, 64, 64, 2}; /* So small that a test's inputs fill it. */
}

static int device_attribute(int *value, int attribute)
{
    const model m = chosen_model();
    switch (attribute) {
    case CU_DEVICE_MULTIPROCESSOR_COUNT: *value = m.multiprocessors; break;
    case CU_DEVICE_MAX_THREADS_PER_MULTIPROCESSOR: *value = m.sm_threads; break;
    case CU_DEVICE_MAX_BLOCKS_PER_MULTIPROCESSOR: *value = m.sm_blocks; break;
    case CU_DEVICE_RESERVED_SHARED_MEMORY_PER_BLOCK:
        *value = (m.sm_shared_kib - m.block_shared_kib) << 10;
        break;
    case CU_DEVICE_COMPUTE_CAPABILITY_MAJOR: *value = m.capability / 10; break;
    case CU_DEVICE_COMPUTE_CAPABILITY_MINOR: *value = m.capability % 10; break;
    case CU_DEVICE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR: *value = m.sm_shared_kib << 10; break;
    case CU_DEVICE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: *value = m.block_shared_kib << 10; break;
    case CU_DEVICE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO: *value = m.floats_per_double; break;
    case CU_DEVICE_MEMORY_POOLS_SUPPORTED: *value = 1; break;
    default: return emu_fail(EMU_INVALID_VALUE, "device attribute %d is not emulated", attribute);
    }
    return CU_SUCCESS;
}

int cuDeviceGetAttribute(int *value, int attribute, int device)
{
    return ENTRY(INIT, device_attribute(value, attribute));
}

/* Devices 0 and 1 are peers, as are 2 and 3, and so on. */
static bool are_peers(int a, int b) { return (a ^ b) == 1; }

int cuDeviceCanAccessPeer(int *can, int device, int peer)
{
    return ANSWER(INIT, *can = are_peers(device, peer));
}

int cuDevicePrimaryCtxRetain(void **context, int device)
{
    if (device < 0 || device >= device_count()) return EMU_INVALID_DEVICE;
    return ANSWER(INIT, *context = &contexts[device]);
}

int cuCtxGetCurrent(void **context) { return ANSWER(INIT, *context = current); }
int cuCtxSetCurrent(void *context) { return ANSWER(INIT, current = context); }
int cuCtxSynchronize(void) { return ENTRY(CONTEXT, break_capture_if(true) ?: finish_upload()); }

/* Kernels. A module's "fatbin" is a shared object. */

typedef struct {
    void *library;
    emu_kernel *kernel; /* The last that was found in it. */
} loaded_module;

static void *library_of(void *module) { return ((loaded_module *)module)->library; }
static bool is_busy(long stream) { return stream == setting("GPURED_EMULATOR_BUSY", -1); }

static int load_module(void **module, const char *path)
{
    dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL); /* Kernels link to us. */
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library) return emu_fail(CU_ERROR_FILE_NOT_FOUND, "%s", dlerror());
    if (!(*module = malloc(sizeof(loaded_module)))) abort();
    *(loaded_module *)*module = (loaded_module){library};
    return CU_SUCCESS;
}

int cuModuleLoad(void **module, const char *path)
{
    return ENTRY(CONTEXT, load_module(module, path));
}

/* A "cubin" is the path of one: see nvrtc.c. */
int cuModuleLoadData(void **module, const void *image)
{
    if (access(image, R_OK) < 0) return EMU_INVALID_IMAGE;
    return ENTRY(CONTEXT, unsafe_call() ?: load_module(module, image));
}

static int unload_module(loaded_module *module)
{
    if (module->kernel) {
        if (module->kernel->has_run && is_busy(module->kernel->stream))
            return emu_fail(EMU_LAUNCH_FAILED, "a kernel was unloaded while it was running");
        free((char *)module->kernel->name);
        explicit_bzero(module->kernel, sizeof *module->kernel); /* A later launch then fails. */
        free(module->kernel);
    }
    dlclose(module->library);
    free(module);
    return CU_SUCCESS;
}

int cuModuleUnload(void *module) { return ENTRY(CONTEXT, unsafe_call() ?: unload_module(module)); }

static int find_kernel(void **function, loaded_module *module, const char *name)
{
    char bound_name[256];
    snprintf(bound_name, sizeof bound_name, "%s_max_threads", name);
    const int *max_threads = dlsym(module->library, bound_name);
    if (!max_threads) return emu_fail(EMU_NOT_FOUND, "there is no kernel %s", name);
    emu_kernel *kernel = malloc(sizeof *kernel);
    if (!kernel) abort();
    *kernel = (emu_kernel){(void (*)(const void *))dlsym(module->library, name),
                           strdup(name),
                           current_device(),
                           *max_threads,
                           DEFAULT_SHARED_BYTES,
                           module->library};
    *function = module->kernel = kernel;
    return CU_SUCCESS;
}

int cuModuleGetFunction(void **function, void *module, const char *name)
{
    return ENTRY(CONTEXT, find_kernel(function, module, name));
}

int cuModuleGetFunctionCount(unsigned *count, void *module)
{
    const char *const *names = dlsym(library_of(module), "emu_kernel_names");
    for (*count = 0; names[*count];) ++*count;
    return ENTRY(CONTEXT, CU_SUCCESS);
}

int cuModuleEnumerateFunctions(void **functions, unsigned count, void *module)
{
    const char *const *names = dlsym(library_of(module), "emu_kernel_names");
    int status = CU_SUCCESS;
    for (unsigned i = 0; i < count && !status; i++)
        status = cuModuleGetFunction(&functions[i], module, names[i]);
    return status;
}

int cuFuncGetName(const char **name, void *function)
{
    return ANSWER(CONTEXT, *name = ((emu_kernel *)function)->name);
}

int cuFuncGetAttribute(int *value, int attribute, void *function)
{
    return attribute == CU_FUNCTION_SHARED_SIZE_BYTES ? ANSWER(CONTEXT, *value = 0)
                                                      : EMU_INVALID_VALUE;
}

int cuFuncSetAttribute(void *function, int attribute, int value)
{
    if (attribute != CU_FUNCTION_MAX_DYNAMIC_SHARED_SIZE_BYTES ||
        value > chosen_model().block_shared_kib << 10)
        return EMU_INVALID_VALUE;
    return ANSWER(CONTEXT, ((emu_kernel *)function)->max_shared_bytes = value);
}

int cuLaunchKernel(void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                   void *stream, void **parameters, void **extra)
{
    emu_kernel *kernel = function;
    kernel->has_run = true;
    kernel->stream = (long)stream;
    if (grid_y != 1 || grid_z != 1 || block_y != 1 || block_z != 1 || grid_x < 1 ||
        grid_x > INT32_MAX || block_x < 1 || block_x > (unsigned)kernel->max_threads ||
        shared_bytes > (unsigned)kernel->max_shared_bytes)
        return emu_fail(EMU_INVALID_VALUE, "%s<<<%u, %u, %u>>> is past the launch limits",
                        kernel->name, grid_x, block_x, shared_bytes);
    return ENTRY(CONTEXT,
                 kernel->device == current_device()
                     ? in_order_on(stream)
                           ?: emu_launch(kernel, grid_x, block_x, shared_bytes, parameters[0])
                     : EMU_INVALID_HANDLE);
}

/* Memory. A pool caches nothing. */

static size_t free_bytes_of(int device)
{
    return gr_max(0, (int64_t)(memory_bytes() - emu_bytes_in_use(device)));
}

static int allocate(uint64_t *address, size_t bytes, int device)
{
    if (bytes == 0) return emu_fail(EMU_INVALID_VALUE, "an allocation of no bytes");
    return bytes > free_bytes_of(device) ? CU_ERROR_OUT_OF_MEMORY
                                         : emu_allocate(device, bytes, address);
}

int cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes)
{
    *total_bytes = memory_bytes();
    return ANSWER(CONTEXT, *free_bytes = free_bytes_of(current_device()));
}

int cuMemAlloc_v2(uint64_t *address, size_t bytes)
{
    return ENTRY(CONTEXT, unsafe_call() ?: allocate(address, bytes, current_device()));
}

int cuMemFree_v2(uint64_t address)
{
    return ENTRY(CONTEXT, unsafe_call() ?: finish_upload() ?: emu_release(address));
}

int cuMemPoolCreate(void **pool, const gr_pool_properties *properties)
{
    return ANSWER(INIT, *pool = &contexts[properties->location_id]);
}

int cuMemPoolSetAttribute(void *pool, int attribute, void *value)
{
    return ENTRY(INIT, CU_SUCCESS);
}
int cuMemPoolTrimTo(void *pool, size_t kept_bytes) { return ENTRY(INIT, CU_SUCCESS); }

int cuMemPoolSetAccess(void *pool, const gr_pool_access *list, size_t count)
{
    const int owner = (int)((char *)pool - contexts), peer = list->location_id;
    if (count != 1 || list->location_type != CU_LOCATION_DEVICE || !are_peers(owner, peer))
        return emu_fail(EMU_INVALID_DEVICE, "device %d cannot reach device %d", peer, owner);
    return ANSWER(INIT, emu_is_shared[owner][peer] = list->flags == CU_ACCESS_READ_WRITE);
}

int cuMemPoolGetAttribute(void *pool, int attribute, void *value)
{
    if (attribute != CU_POOL_RESERVED_MEM_CURRENT) return EMU_INVALID_VALUE;
    return ANSWER(INIT, *(uint64_t *)value = emu_bytes_in_use((int)((char *)pool - contexts)));
}

int cuMemAllocFromPoolAsync(uint64_t *address, size_t bytes, void *pool, void *stream)
{
    return ENTRY(CONTEXT,
                 queue_on(stream) ?: allocate(address, bytes, (int)((char *)pool - contexts)));
}

int cuMemFreeAsync(uint64_t address, void *stream)
{
    return ENTRY(CONTEXT, in_order_on(stream) ?: emu_release(address));
}

int cuMemHostAlloc(void **memory, size_t bytes, unsigned flags)
{
    return ENTRY(CONTEXT,
                 posix_memalign(memory, EMU_PAGE, bytes) ? CU_ERROR_OUT_OF_MEMORY : CU_SUCCESS);
}

int cuMemFreeHost(void *memory) { return ANSWER(CONTEXT, free(memory)); }

static int describe_pointer(unsigned count, const int *attributes, void **values, uint64_t address)
{
    enum { DEVICE_MEMORY = 2 };
    const int device = emu_device_of(address);
    for (unsigned i = 0; i < count; i++) {
        switch (attributes[i]) {
        case CU_POINTER_MEMORY_TYPE: *(unsigned *)values[i] = device < 0 ? 0 : DEVICE_MEMORY; break;
        case CU_POINTER_DEVICE_ORDINAL: *(int *)values[i] = device; break;
        default: return EMU_INVALID_VALUE;
        }
    }
    return CU_SUCCESS;
}

int cuPointerGetAttributes(unsigned count, const int *attributes, void **values, uint64_t address)
{
    return ENTRY(INIT, describe_pointer(count, attributes, values, address));
}

/* The status of `work` on the bytes at a device address, in its turn on `stream`. */
#define ON_DEVICE(address, bytes, work)                                                            \
    ENTRY(CONTEXT, in_order_on(stream) ?: (bytes) == 0 ? CU_SUCCESS : emu_open(current_device(), address, bytes) ?: ((work), emu_close_all()))

int cuMemcpyHtoDAsync_v2(uint64_t to, const void *from, size_t bytes, void *stream)
{
    return ON_DEVICE(to, bytes,
                     (late_upload.to = to, late_upload.from = from, late_upload.bytes = bytes));
}

int cuMemcpyDtoHAsync_v2(void *to, uint64_t from, size_t bytes, void *stream)
{
    return ON_DEVICE(from, bytes, memcpy(to, (void *)from, bytes));
}

int cuMemsetD8Async(uint64_t address, unsigned char byte, size_t bytes, void *stream)
{
    return ON_DEVICE(address, bytes, memset((void *)address, byte, bytes));
}

/* Streams and events. An event holds the stream that it was last recorded on. */

static void *new_stream(unsigned flags)
{
    unsigned *stream = malloc(sizeof *stream);
    if (!stream) abort();
    *stream = flags;
    return stream;
}

int cuStreamCreate(void **stream, unsigned flags)
{
    return ANSWER(CONTEXT, *stream = new_stream(flags));
}
int cuStreamDestroy_v2(void *stream) { return ANSWER(CONTEXT, free(stream)); }
int cuStreamSynchronize(void *stream)
{
    return ENTRY(CONTEXT, unsafe_call() ?: in_order_on(stream));
}
int cuStreamWaitEvent(void *stream, void *event, unsigned flags)
{
    return ENTRY(CONTEXT, queue_on(stream));
}
int cuEventCreate(void **event, unsigned flags)
{
    return ANSWER(CONTEXT, *event = calloc(1, sizeof(long)));
}
int cuEventDestroy_v2(void *event) { return ANSWER(INIT, free(event)); }
int cuEventRecord(void *event, void *stream)
{
    return ENTRY(CONTEXT, (*(long *)event = (long)stream, queue_on(stream)));
}

static int progress_of(const long *event)
{
    return is_busy(*event) ? CU_ERROR_NOT_READY : finish_upload();
}

int cuEventQuery(void *event) { return ENTRY(INIT, unsafe_call() ?: progress_of(event)); }
int cuEventSynchronize(void *event) { return ENTRY(INIT, unsafe_call() ?: finish_upload()); }
