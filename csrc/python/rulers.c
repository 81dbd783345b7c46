/* From a histogram's edges to a ruler of floats: see core/histogram.h. */
#include "python/call.h"

/* With more, a float32 would have too few bits left to tell which edge is nearest. */
enum { MOST_SPACED_BINS = 1 << 20 };

static double rounded(double x, int dtype) { return dtype == GR_F32 ? (float)x : x; }

/* The least value of the dtype that reaches an edge, or for the last edge, that is past it. */
static double limit_of(double edge, bool is_last, int dtype)
{
    if (is_last && edge == INFINITY) return NAN; /* Nothing else sorts after it. */
    const double limit = rounded(edge, dtype);
    if (limit > edge || (limit == edge && !is_last)) return limit;
    return dtype == GR_F32 ? nextafterf((float)limit, INFINITY) : nextafter(limit, INFINITY);
}

/* The spacing is tried on every limit, with a margin for whether the sum after it is fused. */
static void find_spacing(const char *limits, int dtype, gr_ruler *ruler)
{
    const int64_t n_bins = ruler->n_bins, itemsize = gr_itemsize(dtype);
    if (dtype == GR_F32 && n_bins > MOST_SPACED_BINS) return;
    const double first = gr_real_of(limits, dtype);
    const double length = rounded(gr_real_of(limits + n_bins * itemsize, dtype) - first, dtype);
    const double scale = rounded((double)n_bins / length, dtype);
    for (int64_t i = 0; i <= n_bins; i++) {
        const double offset = rounded(gr_real_of(limits + i * itemsize, dtype) - first, dtype);
        if (!(fabs(rounded(offset * scale, dtype) - (double)i) < 0.25)) return;
    }
    ruler->kind = GR_BY_SPACING;
    ruler->first = first;
    ruler->scale = scale;
}

bool gr_ruler_of_edges(const gr_data *edges, int dtype, void *limits, gr_ruler *ruler)
{
    const int64_t count = edges->ndim == 1 ? edges->shape[0] : 0;
    if (count < 2 || count - 1 > GR_MAX_CELLS || edges->device != GR_CPU ||
        gr_dtype_in(edges->dtype, GR_COMPLEXES) || !gr_dtype_in(dtype, GR_REALS))
        return false;
    *ruler = (gr_ruler){
        .edges = {(int64_t)limits, count}, .n_bins = (uint32_t)(count - 1), .kind = GR_BY_SEARCH};
    const bool is_integral = gr_dtype_in(edges->dtype, GR_INTEGRAL);
    bool suits = !edges->is_swapped;
    double previous = -INFINITY;
    for (int64_t i = 0; i < count; i++) {
        gr_constant element;
        memcpy(&element, (const char *)edges->address + i * edges->stride_bytes[0],
               (size_t)gr_itemsize(edges->dtype));
        const double edge = gr_real_of(&element, edges->dtype);
        suits &= edge >= previous && !(is_integral && fabs(edge) >= 0x1p53);
        previous = edge;
        gr_real_write((char *)limits + i * gr_itemsize(dtype), dtype,
                      limit_of(edge, i == count - 1, dtype));
    }
    find_spacing(limits, dtype, ruler);
    return suits;
}

/* Python has checked the edges, and compares large integers in its own way. */
static PyObject *write_limits(PyObject *module, PyObject *args)
{
    PyObject *given = NULL, *output = NULL;
    gr_data edges, limits;
    gr_call call;
    gr_ruler ruler = {0};
    gr_call_begin(&call, GR_CPU);
    if (!PyArg_ParseTuple(args, "OO:write_limits", &given, &output) ||
        gr_call_array(&call, given, -1, false, &edges) < 0 ||
        gr_call_dense(&call, output, -1, 1, true, &limits) < 0)
        return NULL;
    if (gr_data_size(&edges) == limits.shape[0] && !edges.is_swapped)
        gr_ruler_of_edges(&edges, limits.dtype, (void *)limits.address, &ruler);
    if (ruler.n_bins == 0)
        return PyErr_Format(PyExc_ValueError, "the edges do not suit the limits");
    if (ruler.kind == GR_BY_SPACING) return Py_BuildValue("dd", ruler.first, ruler.scale);
    return PyTuple_New(0);
}

static PyMethodDef methods[] = {
    {"write_limits", write_limits, METH_VARARGS, NULL},
    {0},
};

int gr_add_rulers_binding(PyObject *module) { return PyModule_AddFunctions(module, methods); }
