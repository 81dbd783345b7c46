/* Repeating a histogram on the CPU. Its bins come from this call's own edges or labels. */
#include "python/repetition.h"

static bool read_labels(gr_repetition *r, gr_ruler *ruler)
{
    const gr_counting *c = &r->lesson->counting;
    const gr_inputs inputs = {r->values, r->n_values};
    gr_constant element;
    if (gr_fold_values(r, c->greatest_label, &element) < 0) return false;
    const uint64_t greatest = gr_element_read(&element, r->job.pass.program->output_dtypes[0]).bits;
    if (greatest >= (uint64_t)c->most_elements || c->least_bins > c->most_elements) return false;
    const int64_t n_bins = gr_max((int64_t)greatest + 1, c->least_bins);
    *ruler = (gr_ruler){.n_bins = (uint32_t)n_bins, .kind = GR_BY_LABEL};
    return gr_call_inputs(&r->call, &r->job.pass, r->lesson->program, inputs, &r->program) == 0;
}

/* `limits` is left owning the memory that the rulers point to. */
static bool read_edges(gr_repetition *r, gr_ruler *rulers, double **limits)
{
    const gr_counting *c = &r->lesson->counting;
    int64_t total = 0;
    for (int j = 0; j < c->n_rulers; j++) total += gr_data_size(&r->given->arrays[c->edges[j]]);
    double *room = *limits = total <= c->most_elements ? PyMem_New(double, (size_t)total) : NULL;
    for (int j = 0; room && j < c->n_rulers; j++) {
        const gr_data *edges = &r->given->arrays[c->edges[j]];
        if (!gr_ruler_of_edges(edges, r->job.pass.program->folds[j].dtype, room, &rulers[j]))
            return false;
        room += edges->shape[0];
    }
    return room != NULL;
}

static void *elements_of(PyObject *array)
{
    gr_data data = {0};
    gr_data_of(array, &data);
    return (void *)data.address;
}

/* The sums of each output, with what their additions rounded away. */
static PyObject *totals_of(gr_repetition *r, PyObject *table, int64_t n_outputs)
{
    const int64_t n_cells = r->shape[r->ndim] = r->job.histogram.n_cells;
    PyObject *totals = gr_new_result(r, GR_F64, r->ndim + 1, r->shape);
    if (!totals) return NULL;
    const double *sums = elements_of(table);
    double *to = elements_of(totals);
    for (int64_t output = 0; output < n_outputs; output++, sums += 2 * n_cells, to += n_cells)
        for (int64_t i = 0; i < n_cells; i++)
            to[i] = gr_long_sum_finish((gr_fold){0}, (gr_long_sum){sums[i], sums[n_cells + i]}).re;
    return totals;
}

static PyObject *count(gr_repetition *r)
{
    const gr_histogram *h = &r->job.histogram;
    const int64_t words = r->shape[r->ndim] = (int64_t)h->n_cells * gr_cell_words(h->cell_kind);
    int64_t n_outputs = 1;
    for (int d = 0; d < r->ndim; d++) n_outputs *= r->shape[d];
    if (n_outputs * h->n_cells > r->lesson->counting.most_elements) return NULL;
    PyObject *table = gr_new_result(r, gr_cell_dtype(h), r->ndim + 1, r->shape);
    if (!table) return NULL;
    memset(elements_of(table), 0, (size_t)(n_outputs * words) * sizeof(uint64_t));
    if (gr_admit_cells(&r->call, &r->job, table) < 0 || gr_call_job(&r->call, &r->job) < 0)
        Py_CLEAR(table);
    if (table && h->cell_kind == GR_LONG_SUMS) Py_SETREF(table, totals_of(r, table, n_outputs));
    return table;
}

static PyObject *copy_of(const gr_repetition *r, const gr_data *edges)
{
    const size_t itemsize = (size_t)gr_itemsize(edges->dtype);
    PyObject *copy = gr_new_result(r, edges->dtype, 1, edges->shape);
    char *to = copy ? elements_of(copy) : NULL;
    for (int64_t i = 0; to && i < edges->shape[0]; i++, to += itemsize)
        memcpy(to, (const char *)edges->address + i * edges->stride_bytes[0], itemsize);
    return copy;
}

static PyObject *with_edges(const gr_repetition *r, PyObject *cells)
{
    const gr_counting *c = &r->lesson->counting;
    PyObject *results = PyTuple_New(1 + c->n_rulers);
    if (results) PyTuple_SET_ITEM(results, 0, Py_NewRef(cells));
    for (int j = 0; results && j < c->n_rulers; j++) {
        PyObject *copy = copy_of(r, &r->given->arrays[c->edges[j]]);
        PyTuple_SET_ITEM(results, 1 + j, copy);
        if (!copy) Py_CLEAR(results);
    }
    return results;
}

static bool is_small(const gr_repetition *r)
{
    double size = 1;
    for (int d = 0; d < r->job.pass.ndim; d++) size *= (double)r->job.pass.shape[d];
    return size <= (double)r->lesson->counting.most_elements;
}

PyObject *gr_repeat_counting(gr_repetition *r)
{
    const gr_counting *c = &r->lesson->counting;
    gr_ruler rulers[GR_LESSON_RULERS];
    double *limits = NULL;
    PyObject *result = NULL;
    if (r->call.queue.device == GR_CPU && c->n_rulers <= r->job.pass.program->n_folds &&
        is_small(r) &&
        (c->greatest_label ? read_labels(r, rulers) : read_edges(r, rulers, &limits))) {
        gr_job_begin(&r->job, GR_JOB_histogram);
        if (gr_lay_out_cells(&r->job, rulers, c->n_rulers, c->is_long) == 0)
            result = count(r);
        else
            PyErr_Clear();
    }
    PyMem_Free(limits);
    if (result && !c->greatest_label) Py_SETREF(result, with_edges(r, result));
    if (result && c->finish) Py_SETREF(result, PyObject_CallObject(c->finish, result));
    return result;
}
