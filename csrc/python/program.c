/* Program: a gr_program that has passed its check. */
#include "python/binding.h"

typedef struct {
    PyObject ob_base;
    gr_program program;
} program_object;

static PyTypeObject *program_type;

const gr_program *gr_program_of(PyObject *object)
{
    if (Py_IS_TYPE(object, program_type)) return &((program_object *)object)->program;
    gr_refuse(PyExc_TypeError, "expected a Program, not %s", Py_TYPE(object)->tp_name);
    return NULL;
}

static int invalid(const char *what)
{
    return gr_refuse(PyExc_ValueError, "invalid program: %s", what);
}

static int read_records(const char *bytes, Py_ssize_t length, void *records, size_t record_bytes,
                        int limit)
{
    if ((size_t)length % record_bytes != 0) return invalid("a record is cut short");
    if ((size_t)length / record_bytes > (size_t)limit) return invalid("it is too large");
    memcpy(records, bytes, (size_t)length);
    return (int)((size_t)length / record_bytes);
}

static int read_operand(PyObject *row, gr_program *p, int i)
{
    int is_counter = 0;
    if (!PyArg_Parse(row, "(bp)", &p->operands[i].dtype, &is_counter)) return -1;
    p->operands[i].is_counter = is_counter;
    return 0;
}

static int read_fold(PyObject *row, gr_program *p, int i)
{
    gr_fold *fold = &p->folds[i];
    int least = 0;
    int skips_nan = 0;
    if (!PyArg_Parse(row, "(bbpp)", &fold->reducer, &fold->dtype, &least, &skips_nan)) return -1;
    fold->least = least;
    fold->skips_nan = skips_nan;
    return 0;
}

static int read_initial(PyObject *initial, const gr_program *p, gr_result *result)
{
    uint8_t dtype = 0;
    const char *bytes = NULL;
    Py_ssize_t length = 0;
    if (!PyTuple_Check(initial)) return invalid("an initial value is not a tuple");
    if (!PyArg_ParseTuple(initial, "by#", &dtype, &bytes, &length)) return -1;
    gr_constant element = {{0}};
    if (result->first >= p->n_folds || p->folds[result->first].dtype >= GR_DTYPE_COUNT ||
        dtype >= GR_DTYPE_COUNT || length < gr_itemsize(dtype) ||
        length > (Py_ssize_t)sizeof element)
        return invalid("an initial value");
    memcpy(&element, bytes, (size_t)length);
    result->has_initial = true;
    result->initial = gr_element_read(&element, dtype);
    return 0;
}

static int read_result(PyObject *row, gr_program *p, int i)
{
    gr_result *result = &p->results[i];
    PyObject *second = NULL;
    PyObject *initial = NULL;
    if (!PyTuple_Check(row)) return invalid("a result is not a tuple");
    if (!PyArg_ParseTuple(row, "bbbOdO", &result->kind, &result->dtype, &result->first, &second,
                          &result->parameter, &initial))
        return -1;
    result->second = GR_NO_FOLD;
    if (second != Py_None && !PyArg_Parse(second, "b", &result->second)) return -1;
    return initial == Py_None ? 0 : read_initial(initial, p, result);
}

static int read_rows(PyObject *sequence, int (*read_row)(PyObject *, gr_program *, int),
                     gr_program *p, int limit)
{
    PyObject *rows = PySequence_Tuple(sequence);
    if (!rows) return -1;
    int count =
        PyTuple_GET_SIZE(rows) > limit ? invalid("it is too large") : (int)PyTuple_GET_SIZE(rows);
    for (int i = 0; i < count; i++)
        if (read_row(PyTuple_GET_ITEM(rows, i), p, i) < 0) count = -1;
    Py_DECREF(rows);
    return count;
}

static int read_program(PyObject *args, gr_program *p)
{
    const char *code = NULL;
    const char *constants = NULL;
    Py_ssize_t code_bytes = 0;
    Py_ssize_t constant_bytes = 0;
    PyObject *operands = NULL;
    PyObject *folds = NULL;
    PyObject *results = NULL;
    if (!PyArg_ParseTuple(args, "y#y#OOO:Program", &code, &code_bytes, &constants, &constant_bytes,
                          &operands, &folds, &results))
        return -1;
    p->n_instructions =
        read_records(code, code_bytes, p->code, sizeof *p->code, GR_MAX_INSTRUCTIONS);
    if (p->n_instructions < 0) return -1;
    p->n_constants = read_records(constants, constant_bytes, p->constants, sizeof *p->constants,
                                  GR_MAX_CONSTANTS);
    if (p->n_constants < 0) return -1;
    p->n_operands = read_rows(operands, read_operand, p, GR_MAX_OPERANDS);
    if (p->n_operands < 0) return -1;
    p->n_folds = read_rows(folds, read_fold, p, GR_MAX_FOLDS);
    if (p->n_folds < 0) return -1;
    p->n_results = read_rows(results, read_result, p, GR_MAX_OUTPUTS);
    if (p->n_results < 0) return -1;
    gr_error err;
    return gr_program_check(p, &err) < 0 ? gr_raise(&err) : 0;
}

static PyObject *program_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    program_object *self = (program_object *)type->tp_alloc(type, 0);
    if (self && read_program(args, &self->program) < 0) Py_CLEAR(self);
    return (PyObject *)self;
}

static PyType_Spec program_spec = {
    .name = "gpured._core.Program",
    .basicsize = sizeof(program_object),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE,
    .slots = (PyType_Slot[]){{Py_tp_new, program_new}, {0}},
};

int gr_add_program_binding(PyObject *module)
{
    program_type = gr_add_type(module, &program_spec);
    return program_type ? 0 : -1;
}
