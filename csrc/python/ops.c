#include "python/ops.h"

#include "python/loops.h"

const gr_program *gr_read_op(PyObject *object, gr_inputs inputs, uint8_t *op_inputs,
                             gr_program *room)
{
    const gr_program_object *op = gr_program_of(object);
    if (!op) return NULL;
    for (int k = 0; k < op->program.n_operands; k++)
        op_inputs[k] = (uint8_t)gr_min(op->sources.operands[k], UINT8_MAX);
    return gr_program_bind(op, inputs, room);
}

int gr_read_scan(PyObject *how, gr_inputs inputs, int n_fields, gr_scan_job *scan, gr_program *room)
{
    PyObject *op = NULL, *ufunc = NULL, *initial = NULL;
    int function = 0, is_sequential = 0;
    int64_t positions[GR_MAX_DIMS];
    if (!PyArg_ParseTuple(how, "OiOpO", &op, &function, &ufunc, &is_sequential, &initial))
        return -1;
    const int count = gr_read_dims(initial, positions);
    if (count < 0) return -1;
    if (function < 0 || function > GR_NO_FUNCTION)
        return gr_refuse(PyExc_ValueError, "there is no function %d", function);
    if (count > GR_MAX_FIELDS || (count > 0 && count != n_fields))
        return gr_refuse(PyExc_ValueError, "expected an initial value for each field, or for none");
    *scan = (gr_scan_job){
        .function = function, .is_sequential = is_sequential, .has_initial = count > 0};
    for (int f = 0; f < count; f++)
        if (gr_read_constant(gr_input_at(inputs, (int)positions[f]), &scan->initial[f]) < 0)
            return -1;
    scan->op = gr_read_op(op, inputs, scan->op_inputs, room);
    if (!scan->op) return -1;
    const int dtype = scan->op->output_dtypes[0];
    const gr_cpu_function loop = gr_find_loop(ufunc, 2, dtype, dtype);
    scan->loop = loop.run;
    scan->loop_data = loop.data;
    return 0;
}
