#include "python/slices.h"

static int admit_map(PyObject *map, PyObject *axes, gr_slices_input *in)
{
    PyObject *program = NULL, *list = NULL, *shape = NULL;
    int device = GR_CPU;
    if (!PyArg_ParseTuple(map, "OO!OO&", &program, &PyList_Type, &list, &shape, gr_device_converter,
                          &device) ||
        gr_pass_read_shape(&in->pass, shape, axes) < 0)
        return -1;
    gr_call_begin(&in->call, device);
    const gr_inputs inputs = {PySequence_Fast_ITEMS(list), PyList_GET_SIZE(list)};
    if (gr_call_inputs(&in->call, &in->pass, program, inputs, &in->program_room) < 0) return -1;
    const gr_program *p = in->pass.program;
    if (p->n_folds > 0 || p->n_outputs != 1)
        return gr_refuse(PyExc_ValueError, "expected a program of one store");
    in->dtype = p->output_dtypes[0];
    return device == GR_CPU ? 0 : gr_read_compile_mode(&in->call.queue.compiling);
}

static int admit_array(PyObject *array, PyObject *axes, gr_slices_input *in)
{
    if (gr_data_of(array, &in->data) < 0) return -1;
    gr_call_begin(&in->call, in->data.device);
    if (gr_call_array(&in->call, array, -1, false, &in->data) < 0) return -1;
    in->dtype = in->data.dtype;
    in->pass.program = NULL;
    in->pass.ndim = in->data.ndim;
    for (int d = 0; d < in->data.ndim; d++) in->pass.shape[d] = in->data.shape[d];
    return gr_pass_read_axes(&in->pass, axes);
}

int gr_admit_slices(PyObject *object, PyObject *axes, gr_slices_input *in)
{
    if ((PyTuple_Check(object) ? admit_map : admit_array)(object, axes, in) < 0) return -1;
    in->map = NULL;
    in->size = 1;
    in->n_kept = 0;
    for (int d = 0; d < in->pass.ndim; d++) {
        in->size *= in->pass.shape[d];
        if (!(in->pass.reduced_axes >> d & 1)) in->kept_shape[in->n_kept++] = in->pass.shape[d];
    }
    if (in->size != 0 && !gr_dtype_in(in->dtype, GR_COMPLEXES)) return 0;
    return gr_refuse(PyExc_ValueError, "expected some real elements");
}

int gr_admit_slice_results(gr_slices_input *in, PyObject *object, int dtype, gr_data *out,
                           int64_t *steps)
{
    if (gr_call_array(&in->call, object, dtype, true, out) < 0) return -1;
    if (out->ndim != in->n_kept + 1 || out->shape[0] == 0 ||
        (!in->pass.program && gr_data_overlap(out, &in->data)) ||
        memcmp(out->shape + 1, in->kept_shape, (size_t)in->n_kept * sizeof(int64_t)) != 0 ||
        gr_dtype_in(out->dtype, GR_COMPLEXES))
        return gr_refuse(PyExc_ValueError, "expected room for some real results of each slice");
    const int log2_itemsize = __builtin_ctz((unsigned)gr_itemsize(out->dtype));
    for (int d = 0; d < out->ndim; d++)
        steps[d] = out->shape[d] > 1 ? out->stride_bytes[d] >> log2_itemsize : 0;
    return 0;
}

bool gr_has_stored_slices(const gr_slices_input *in, const int64_t *result_steps, gr_slices *slices)
{
    const gr_data *x = &in->data;
    if (in->pass.program || x->is_swapped || !gr_data_is_aligned(x)) return false;
    const gr_slices_layout layout = {x->address,  x->dtype,        x->ndim,
                                     x->shape,    x->stride_bytes, in->pass.reduced_axes,
                                     result_steps};
    return gr_plan_slices(&layout, slices);
}

int gr_plan_input(gr_slices_input *in, const int64_t *result_steps, bool ordered, gr_slices *slices)
{
    gr_pass *pass = &in->pass;
    if (gr_has_stored_slices(in, result_steps, slices)) return 0;
    if (!pass->program || !result_steps)
        return gr_refuse(PyExc_ValueError, "expected native slices with evenly spaced elements");
    gr_view *counter = &pass->arrays[pass->program->n_operands];
    *counter = (gr_view){0};
    for (int d = 0; d < pass->ndim; d++)
        if (!(pass->reduced_axes >> d & 1)) counter->stride_bytes[d] = *result_steps++;
    gr_error err;
    if (gr_plan_pass(pass, ordered, &in->plan_room, &err) < 0) return gr_raise(&err);
    in->map = &in->plan_room;
    if (gr_slices_of_map(in->map, slices)) return 0;
    return gr_refuse(PyExc_ValueError, "there are too many slices");
}
