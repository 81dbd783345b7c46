/* The structures of DLPack 1.x. Their layouts are fixed by that standard; the names are ours. */
#ifndef GR_PYTHON_DLPACK_H
#define GR_PYTHON_DLPACK_H

#include <stdint.h>

enum { DL_MAJOR = 1, DL_MINOR = 1 };
enum { DL_CPU = 1, DL_CUDA = 2, DL_CUDA_HOST = 3, DL_CUDA_MANAGED = 13 };
enum { DL_INT = 0, DL_UINT = 1, DL_FLOAT = 2, DL_BFLOAT = 4, DL_COMPLEX = 5, DL_BOOL = 6 };
enum { DL_READ_ONLY = 1, DL_COPIED = 2 };

typedef struct {
    void *data;
    int32_t device_type, device_id;
    int32_t ndim;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *shape, *strides; /* Strides count elements. NULL means C order. */
    uint64_t byte_offset;
} dl_tensor;

/* From before 1.0, and still all that some libraries speak. */
typedef struct dl_unversioned {
    dl_tensor tensor;
    void *context;
    void (*deleter)(struct dl_unversioned *self);
} dl_unversioned;

typedef struct dl_versioned {
    uint32_t major, minor;
    void *context;
    void (*deleter)(struct dl_versioned *self);
    uint64_t flags;
    dl_tensor tensor;
} dl_versioned;

/* A library's C entry points. They return 0, or -1 with an exception, and order nothing. */
typedef struct dl_exchange_table {
    uint32_t major, minor;
    const struct dl_exchange_table *older;
    void *allocate;
    int (*export_owned)(void *object, dl_versioned **tensor);
    void *import_owned, *export_borrowed;
    int (*current_stream)(int32_t device_type, int32_t device_id, void **stream);
} dl_exchange_table;

#endif
