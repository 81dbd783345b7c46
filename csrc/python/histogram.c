/* What histograms and searches take besides a pass: see `run` in _core.pyi. */
#include "python/call.h"

static int read_sorted(gr_call *call, PyObject *array, int dtype, gr_sorted *sorted)
{
    gr_data data;
    if (!gr_dtype_in(dtype, GR_SEARCHED_DTYPES))
        return gr_refuse(PyExc_ValueError, "values of this dtype cannot be searched for");
    if (gr_call_dense(call, array, dtype, -1, false, &data) < 0) return -1;
    *sorted = (gr_sorted){data.address, gr_data_size(&data)};
    return 0;
}

/* From the number of bins, then any edges, and then any first edge and scale. */
static int read_ruler(gr_call *call, PyObject *parts, int dtype, gr_ruler *ruler)
{
    int n_bins = 0;
    PyObject *edges = NULL;
    *ruler = (gr_ruler){0};
    if (!PyTuple_Check(parts)) return gr_refuse(PyExc_TypeError, "a ruler is a tuple");
    if (!PyArg_ParseTuple(parts, "i|Odd", &n_bins, &edges, &ruler->first, &ruler->scale) ||
        (edges && read_sorted(call, edges, dtype, &ruler->edges) < 0))
        return -1;
    ruler->n_bins = (uint32_t)n_bins;
    ruler->kind = !edges ? GR_BY_LABEL : PyTuple_GET_SIZE(parts) > 2 ? GR_BY_SPACING : GR_BY_SEARCH;
    const int64_t surplus = ruler->edges.count - n_bins;
    const bool is_float = gr_dtype_in(dtype, GR_FLOATS);
    bool suits = surplus == 1 || (surplus < 1 && !is_float);
    if (ruler->kind == GR_BY_LABEL) suits = gr_dtype_in(dtype, GR_SEARCHED_DTYPES) && !is_float;
    /* The last edge's number has to be exact as a float. */
    if (ruler->kind == GR_BY_SPACING) suits &= is_float && (dtype == GR_F64 || n_bins <= 1 << 24);
    return suits && n_bins > 0 ? 0 : gr_refuse(PyExc_ValueError, "a ruler does not suit its field");
}

int gr_lay_out_cells(gr_job *job, const gr_ruler *rulers, int n_rulers, bool is_long)
{
    gr_histogram *h = &job->histogram;
    const gr_program *p = job->pass.program;
    const int weights = n_rulers == p->n_folds - 1 ? p->folds[n_rulers].dtype : -1;
    if (!p->has_fields || p->has_mask || n_rulers < 1 ||
        (n_rulers != p->n_folds && weights != GR_I64 && weights != GR_F64))
        return gr_refuse(PyExc_ValueError, "expected a field for each ruler, and perhaps a weight");
    h->n_rulers = n_rulers;
    h->cell_kind = weights == GR_I64 ? GR_INTEGER_SUMS : GR_COUNTS;
    if (weights == GR_F64) h->cell_kind = is_long ? GR_LONG_SUMS : GR_SUMS;
    int64_t n_cells = 1;
    for (int j = n_rulers - 1; j >= 0; j--) {
        h->rulers[j] = rulers[j];
        h->rulers[j].stride = (uint32_t)n_cells;
        n_cells *= rulers[j].n_bins;
        if (n_cells > GR_MAX_CELLS) return gr_refuse(PyExc_ValueError, "there are too many cells");
    }
    h->n_cells = (uint32_t)n_cells;
    return 0;
}

int gr_cell_dtype(const gr_histogram *histogram)
{
    const int kind = histogram->cell_kind;
    return kind == GR_SUMS || kind == GR_LONG_SUMS ? GR_F64 : GR_I64;
}

int gr_admit_cells(gr_call *call, gr_job *job, PyObject *output)
{
    const gr_histogram *h = &job->histogram;
    gr_data data;
    if (gr_call_array(call, output, gr_cell_dtype(h), true, &data) < 0) return -1;
    return gr_pass_output(&job->pass, &data, (int)h->n_cells * gr_cell_words(h->cell_kind),
                          &job->pass.arrays[job->pass.program->n_operands]);
}

int gr_read_histogram(gr_call *call, gr_job *job, PyObject *output, PyObject *parts)
{
    const gr_program *p = job->pass.program;
    PyObject *given = NULL;
    int is_long = 0;
    gr_ruler rulers[GR_MAX_RULERS];
    if (!PyArg_ParseTuple(parts, "O!p", &PyTuple_Type, &given, &is_long)) return -1;
    const Py_ssize_t count = PyTuple_GET_SIZE(given);
    if (count > gr_min(p->n_folds, GR_MAX_RULERS))
        return gr_refuse(PyExc_ValueError, "expected a field for each ruler");
    for (int j = 0; j < count; j++)
        if (read_ruler(call, PyTuple_GET_ITEM(given, j), p->folds[j].dtype, &rulers[j]) < 0)
            return -1;
    if (gr_lay_out_cells(job, rulers, (int)count, is_long) < 0) return -1;
    return gr_admit_cells(call, job, output);
}

int gr_read_bisect(gr_call *call, gr_job *job, PyObject *output, PyObject *parts)
{
    gr_pass *pass = &job->pass;
    const gr_program *p = pass->program;
    PyObject *sorted = NULL;
    int is_right = 0;
    gr_data data;
    if (!PyArg_ParseTuple(parts, "Op", &sorted, &is_right)) return -1;
    if (p->n_folds > 0 || p->n_outputs != 1)
        return gr_refuse(PyExc_ValueError, "expected a program of one store");
    job->search.is_right = is_right;
    if (read_sorted(call, sorted, p->output_dtypes[0], &job->search.sorted) < 0 ||
        gr_call_array(call, output, GR_I64, true, &data) < 0)
        return -1;
    return gr_pass_output(pass, &data, 0, &pass->arrays[p->n_operands]);
}
