/* The part of the CUDA driver API that we use. It is declared here, and libcuda.so.1 is opened at
 * run time, so that the host code builds without a toolkit and imports without a driver. */
#ifndef GR_GPU_DRIVER_H
#define GR_GPU_DRIVER_H

#include "core/base.h"
#include "core/error.h"

/* Handles (context, module, function, stream, event, pool) are `void *`, and a device address is a
 * uint64_t. The null stream is the legacy default one. */
enum {
    CU_SUCCESS = 0,
    CU_ERROR_OUT_OF_MEMORY = 2,
    CU_ERROR_STUB_LIBRARY = 34,
    CU_ERROR_NO_DEVICE = 100,
    CU_ERROR_NO_BINARY_FOR_GPU = 209,
    CU_ERROR_UNSUPPORTED_PTX_VERSION = 222,
    CU_ERROR_FILE_NOT_FOUND = 301,
    CU_ERROR_NOT_READY = 600,
    CU_ERROR_STREAM_CAPTURE_IMPLICIT = 906,

    CU_DEVICE_MULTIPROCESSOR_COUNT = 16,
    CU_DEVICE_MAX_THREADS_PER_MULTIPROCESSOR = 39,
    CU_DEVICE_COMPUTE_CAPABILITY_MAJOR = 75,
    CU_DEVICE_COMPUTE_CAPABILITY_MINOR = 76,
    CU_DEVICE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR = 81,
    CU_DEVICE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO = 87,
    CU_DEVICE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN = 97,
    CU_DEVICE_MAX_BLOCKS_PER_MULTIPROCESSOR = 106,
    CU_DEVICE_RESERVED_SHARED_MEMORY_PER_BLOCK = 111,
    CU_DEVICE_MEMORY_POOLS_SUPPORTED = 115,

    CU_FUNCTION_SHARED_SIZE_BYTES = 1,
    CU_FUNCTION_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8,

    CU_POOL_RELEASE_THRESHOLD = 4,    /* A uint64_t. */
    CU_POOL_RESERVED_MEM_CURRENT = 5, /* A uint64_t. */
    CU_ALLOCATION_PINNED = 1,
    CU_LOCATION_DEVICE = 1,
    CU_ACCESS_READ_WRITE = 3,
    CU_POINTER_MEMORY_TYPE = 2,    /* An unsigned, 0 for memory that CUDA does not know. */
    CU_POINTER_DEVICE_ORDINAL = 9, /* An int. */
    CU_HOST_ALLOC_PORTABLE_AND_MAPPED = 1 | 2,
    CU_STREAM_LEGACY = 1,
    CU_STREAM_PER_THREAD = 2,
    CU_STREAM_NON_BLOCKING = 1,
    CU_CAPTURE_RELAXED = 2,
    CU_EVENT_DISABLE_TIMING = 2,
};

typedef struct {
    int allocation_type, handle_types, location_type, location_id;
    unsigned char reserved[72];
} gr_pool_properties;

typedef struct {
    int location_type, location_id, flags;
} gr_pool_access;

/* Columns: our name, the exported symbol (its suffix fixes the ABI), the parameters. All return a
 * status, 0 for success. */
#define GR_DRIVER_ENTRIES(X)                                                                       \
    X(init, cuInit, (unsigned flags))                                                              \
    X(version, cuDriverGetVersion, (int *version))                                                 \
    X(error_name, cuGetErrorName, (int status, const char **name))                                 \
    X(device_count, cuDeviceGetCount, (int *count))                                                \
    X(device_name, cuDeviceGetName, (char *name, int length, int device))                          \
    X(device_attribute, cuDeviceGetAttribute, (int *value, int attribute, int device))             \
    X(can_access_peer, cuDeviceCanAccessPeer, (int *can, int device, int peer))                    \
    X(context_retain, cuDevicePrimaryCtxRetain, (void **context, int device))                      \
    X(context_get, cuCtxGetCurrent, (void **context))                                              \
    X(context_set, cuCtxSetCurrent, (void *context))                                               \
    X(context_wait, cuCtxSynchronize, (void))                                                      \
    X(module_load, cuModuleLoad, (void **module, const char *path))                                \
    X(module_load_data, cuModuleLoadData, (void **module, const void *image))                      \
    X(module_unload, cuModuleUnload, (void *module))                                               \
    X(module_function, cuModuleGetFunction, (void **function, void *module, const char *name))     \
    X(module_size, cuModuleGetFunctionCount, (unsigned *count, void *module))                      \
    X(module_functions, cuModuleEnumerateFunctions,                                                \
      (void **functions, unsigned count, void *module))                                            \
    X(function_name, cuFuncGetName, (const char **name, void *function))                           \
    X(function_get, cuFuncGetAttribute, (int *value, int attribute, void *function))               \
    X(function_set, cuFuncSetAttribute, (void *function, int attribute, int value))                \
    X(launch, cuLaunchKernel,                                                                      \
      (void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,        \
       unsigned block_y, unsigned block_z, unsigned shared_bytes, void *stream, void **parameters, \
       void **extra))                                                                              \
    X(memory_left, cuMemGetInfo_v2, (size_t * free_bytes, size_t * total_bytes))                   \
    X(allocate, cuMemAlloc_v2, (uint64_t * address, size_t bytes))                                 \
    X(release, cuMemFree_v2, (uint64_t address))                                                   \
    X(pool_create, cuMemPoolCreate, (void **pool, const gr_pool_properties *properties))           \
    X(pool_set, cuMemPoolSetAttribute, (void *pool, int attribute, void *value))                   \
    X(pool_get, cuMemPoolGetAttribute, (void *pool, int attribute, void *value))                   \
    X(pool_share, cuMemPoolSetAccess, (void *pool, const gr_pool_access *list, size_t count))      \
    X(pool_trim, cuMemPoolTrimTo, (void *pool, size_t kept_bytes))                                 \
    X(pool_allocate, cuMemAllocFromPoolAsync,                                                      \
      (uint64_t * address, size_t bytes, void *pool, void *stream))                                \
    X(pool_release, cuMemFreeAsync, (uint64_t address, void *stream))                              \
    X(pinned_allocate, cuMemHostAlloc, (void **memory, size_t bytes, unsigned flags))              \
    X(pinned_release, cuMemFreeHost, (void *memory))                                               \
    X(pointer_attributes, cuPointerGetAttributes,                                                  \
      (unsigned count, const int *attributes, void **values, uint64_t address))                    \
    X(upload, cuMemcpyHtoDAsync_v2, (uint64_t to, const void *from, size_t bytes, void *stream))   \
    X(download, cuMemcpyDtoHAsync_v2, (void *to, uint64_t from, size_t bytes, void *stream))       \
    X(fill, cuMemsetD8Async, (uint64_t address, unsigned char byte, size_t bytes, void *stream))   \
    X(stream_create, cuStreamCreate, (void **stream, unsigned flags))                              \
    X(stream_destroy, cuStreamDestroy_v2, (void *stream))                                          \
    X(stream_wait, cuStreamSynchronize, (void *stream))                                            \
    X(stream_await_event, cuStreamWaitEvent, (void *stream, void *event, unsigned flags))          \
    X(stream_is_capturing, cuStreamIsCapturing, (void *stream, int *capturing))                    \
    X(swap_capture_mode, cuThreadExchangeStreamCaptureMode, (int *mode))                           \
    X(event_create, cuEventCreate, (void **event, unsigned flags))                                 \
    X(event_destroy, cuEventDestroy_v2, (void *event))                                             \
    X(event_record, cuEventRecord, (void *event, void *stream))                                    \
    X(event_query, cuEventQuery, (void *event))                                                    \
    X(event_wait, cuEventSynchronize, (void *event))

#define GR_DRIVER_MEMBER(name, symbol, parameters) int(*name) parameters;
typedef struct {
    GR_DRIVER_ENTRIES(GR_DRIVER_MEMBER)
} gr_driver;

/* Filled in once gr_driver_load has succeeded. */
extern gr_driver gr_cu;

/* Opens the library and initialises CUDA. The error says why there is no GPU to use. */
int gr_driver_load(gr_error *err);

/* Returns 0 for success, or fails with the status's name: "`doing` failed: CUDA_ERROR_...". */
int gr_driver_check(int status, const char *doing, gr_error *err);

#endif
