/* Arrays as the binding holds them: Memory is an allocation, and Strided a layout over one. */
#ifndef GR_PYTHON_ARRAY_H
#define GR_PYTHON_ARRAY_H

#include "python/binding.h"

#include "gpu/runtime/device.h"

typedef struct {
    PyVarObject ob_base;
    int device;
    int64_t start, end; /* The addresses that a view may touch. */
    gr_buffer buffer;   /* Set if we allocated it. On the CPU it is `small`, or `owner` holds it. */
    PyObject *owner;    /* Keeps memory alive that is not from our pool. */
    /* Its home stream. Work elsewhere is fenced against this one, before and after, so whatever
     * is queued here follows every earlier use. */
    void *stream;
    PyObject *stream_owner; /* Keeps that stream alive. May be NULL. */
    bool is_shared;         /* A consumer may be using it on some other stream. */
    PyObject *on_write;     /* NULL, or a function and the argument to call it with. */
    _Alignas(16) char small[];
} gr_memory;

typedef struct {
    PyVarObject ob_base;
    gr_memory *memory;
    int64_t address;
    int dtype, ndim;
    bool is_writable;
    PyObject *library; /* Whose array this stands for, or NULL. Only Python looks inside. */
    PyObject *weak_references;
    int64_t dims[]; /* The shape, then the strides in bytes. */
} gr_strided;

/* A look at an ndarray or a Strided. It borrows from the object. */
typedef struct {
    int64_t address;
    int device, dtype, ndim;
    const int64_t *shape, *stride_bytes;
    bool is_swapped, is_writable;
    gr_memory *memory; /* NULL for an ndarray. */
} gr_data;

/* --- memory.c --- */

/* With the home stream of `like`, if that is on the same device. `like` may be NULL. */
gr_memory *gr_memory_allocate(int device, int64_t bytes, const gr_memory *like);

/* The owner is kept until the work that was queued on the memory has finished. */
gr_memory *gr_memory_borrow(int device, int64_t start, int64_t end, PyObject *owner);

/* Makes memory_info count host memory that was borrowed from a new ndarray. */
void gr_memory_count_as_ours(gr_memory *memory);

/* Tells the lender, if it has asked. It must precede every write. `memory` may be NULL. */
int gr_memory_will_write(const gr_memory *memory);

/* --- sharing.c --- */

/* Raises if torch or CuPy is capturing a graph on this thread. Our work would run once, on its own
 * stream, and be missing from every replay. */
int gr_refuse_foreign_capture(int device);

/* --- strided.c --- */

extern PyTypeObject *gr_strided_type;

/* Fails with a TypeError for anything but a Strided, or an ndarray of one of our dtypes. */
int gr_data_of(PyObject *object, gr_data *data);

bool gr_data_is_aligned(const gr_data *data);
bool gr_data_overlap(const gr_data *a, const gr_data *b); /* Or may, going by their spans. */
bool gr_same_view(const gr_data *a, const gr_data *b);    /* The same elements, in order. */

/* Refuses an array that cannot take a different value in each element. */
int gr_data_check_writable(const gr_data *data);

/* The number of elements. */
int64_t gr_data_size(const gr_data *data);

/* Reads a shape, and strides unless they are None, into `dims`, and points `data` at them. */
int gr_read_layout(PyObject *shape, PyObject *strides, int64_t dims[2][GR_MAX_DIMS], gr_data *data);

/* Its bytes, or -1 if they are not one native run in C order. */
int64_t gr_data_contiguous_bytes(const gr_data *data);

/* An uninitialised Array in C order. */
PyObject *gr_array_empty(int device, int dtype, int ndim, const int64_t *shape,
                         const gr_memory *like);

/* Another layout over the memory of an Array, which it must not leave. */
PyObject *gr_array_view(PyObject *array, const gr_data *layout);

/* An Array over memory that `owner` keeps alive. NULL strides mean C order. */
PyObject *gr_array_borrow(const gr_data *data, PyObject *owner);

/* --- counter.c --- */

/* Whether `object` is a Counter. If so, `data` has its start as the address and its steps as the
 * strides. Its size may overflow. */
bool gr_counter_of(PyObject *object, gr_data *data);

/* --- layout.c --- */

/* Reads an integer, or an iterable of them, none negative. Returns how many, or -1. */
int gr_read_shape(PyObject *object, int64_t *shape);

/* --- transfer.c. Each takes an ndarray or a Strided. --- */

/* Copies elements on the CPU's threads, into a dense array at `address` whose axes lie in the same
 * order. `dims` is room for its strides, and `packed` is left describing it. */
int gr_array_pack(PyObject *array, int64_t address, int64_t *dims, gr_data *packed);

/* An Array in C order, on the same device. */
PyObject *gr_array_copy(PyObject *array);

/* An Array whose axes lie in the same order in memory. `beside` is as `like` above. */
PyObject *gr_array_copy_to(PyObject *array, int device, const gr_memory *beside);

/* It shares memory on the CPU. From a GPU it is a copy, and waits. */
PyObject *gr_array_to_numpy(PyObject *array);

/* Reads the only element of a Strided. Returns its dtype, or -1. */
int gr_array_read_element(PyObject *array, gr_constant *element);

#endif
