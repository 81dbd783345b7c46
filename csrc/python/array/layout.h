/* NumPy's rules for views, on layouts alone. Strided and Counter both follow them. */
#ifndef GR_PYTHON_LAYOUT_H
#define GR_PYTHON_LAYOUT_H

#include "python/array.h"

/* Room for any shape and strides. The start and the strides are in one unit, and they wrap. */
typedef struct {
    int64_t start;
    int ndim;
    int64_t shape[GR_MAX_DIMS], strides[GR_MAX_DIMS];
} gr_view_layout;

/* Whether a key has only integers, slices, ... and None, and so gives a view. */
bool gr_key_is_basic(PyObject *key);

/* Each of these fills `to` with a view of `from`. It returns 0, or -1 with an exception. */
int gr_layout_index(const gr_data *from, PyObject *key, gr_view_layout *to);
int gr_layout_broadcast(const gr_data *from, PyObject *shape, gr_view_layout *to);

/* `args` are those of ndarray.transpose. NULL means none. */
int gr_layout_transpose(const gr_data *from, PyObject *args, gr_view_layout *to);

/* `args` are those of ndarray.reshape. Returns 1, with only the new shape in `to`, if no strides
 * can give that shape. */
int gr_layout_reshape(const gr_data *from, PyObject *args, gr_view_layout *to);

#endif
