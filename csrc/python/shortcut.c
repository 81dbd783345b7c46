/* Shortcut: a function that runs a small call without Python, if it has seen one like it.
 *
 * The first call with a signature goes to the general function, which may leave a lesson: the one
 * program that it ran, and how. A later call that does not fit the lesson exactly is declined
 * before any work is done. */
#include "python/call.h"

#include "python/graph.h"
#include "python/ops.h"
#include "python/signature.h"

enum {
    MOST_INPUTS = 16,
    MOST_OUTPUTS = 4,
    MOST_LESSONS = 256,
    NOWHERE = GR_NO_ARRAY,
};

typedef struct {
    PyObject ob_base;
    PyObject *general;
    PyObject *lessons; /* A dict, from signatures to capsules. */
    gr_signing rules;
} shortcut;

typedef struct {
    PyObject *program, *checks;
    PyObject *scan; /* What gr_read_scan takes, or NULL. */
    PyObject
        *constants; /* A tuple with an item for each input: its bytes if it is fixed, or None. */
    int n_inputs;
    int arrays[MOST_INPUTS];           /* Which array each input is, or NOWHERE. */
    int number_input;                  /* Which input is the number, or NOWHERE. */
    int number_dtype, converted_dtype; /* The number must fit the first. */
    int model, out;                    /* Arrays: the results' type is that of `model`. */
    uint64_t axes;
    int keeps_dims;
    double too_few; /* A call that reduces no more elements than this is declined. */
} lesson;

/* --- Learning --- */

static void release_lesson(PyObject *capsule)
{
    lesson *l = PyCapsule_GetPointer(capsule, NULL);
    Py_XDECREF(l->program);
    Py_XDECREF(l->checks);
    Py_XDECREF(l->scan);
    Py_XDECREF(l->constants);
    PyMem_Free(l);
}

/* Which of the call's arrays has these elements, or NOWHERE. */
static int find_array(const gr_arguments *given, PyObject *object)
{
    gr_data data;
    if (gr_data_of(object, &data) == 0) return gr_find_view(given, &data);
    PyErr_Clear();
    return NOWHERE;
}

/* Returns whether each input is a constant or an argument, and every array is accounted for. */
static bool read_inputs(PyObject *inputs, const gr_arguments *given, lesson *l)
{
    unsigned used = l->out == NOWHERE ? 0 : 1U << l->out;
    const int n_traced = given->inputs ? (int)PyList_GET_SIZE(given->inputs) : 0;
    if (l->n_inputs < n_traced) return false;
    l->number_input = NOWHERE;
    for (int i = 0; i < l->n_inputs; i++) {
        PyObject *input = PyTuple_GET_ITEM(inputs, i);
        const bool is_constant = PyBytes_CheckExact(input);
        PyTuple_SET_ITEM(l->constants, i,
                         Py_NewRef(is_constant && i >= n_traced ? input : Py_None));
        if (i < n_traced && input != PyList_GET_ITEM(given->inputs, i)) return false;
        l->arrays[i] = NOWHERE;
        if (PyTuple_CheckExact(input)) {
            l->number_input = i;
            if (!PyArg_ParseTuple(input, "O&O&", gr_dtype_converter, &l->number_dtype,
                                  gr_dtype_converter, &l->converted_dtype))
                return false;
        } else if (!is_constant) {
            l->arrays[i] = find_array(given, input);
            if (l->arrays[i] == NOWHERE) return false;
            used |= 1U << l->arrays[i];
        }
    }
    for (int i = 0; i < given->n_arrays; i++)
        if (i != given->anchor && !((used >> gr_find_view(given, &given->arrays[i])) & 1))
            return false;
    return (l->number_input != NOWHERE) == (given->number != NULL);
}

/* `taught` is a Lesson of gpured/_eval/shortcuts.py. Returns whether the call can be repeated. */
static bool read_lesson(PyObject *taught, const gr_arguments *given, lesson *l)
{
    PyObject *program = NULL, *inputs = NULL, *model = NULL, *out = NULL, *checks = NULL;
    PyObject *scan = NULL;
    unsigned long long axes = 0;
    if (!PyArg_ParseTuple(taught, "OO!OOKpdO!O!", &program, &PyTuple_Type, &inputs, &model, &out,
                          &axes, &l->keeps_dims, &l->too_few, &PyTuple_Type, &checks, &PyTuple_Type,
                          &scan))
        return false;
    l->program = Py_NewRef(program);
    l->checks = Py_NewRef(checks);
    l->scan = PyTuple_GET_SIZE(scan) ? Py_NewRef(scan) : NULL;
    l->axes = axes;
    l->n_inputs = (int)PyTuple_GET_SIZE(inputs);
    l->constants = PyTuple_New(l->n_inputs);
    l->out = out == Py_None ? NOWHERE : find_array(given, out);
    l->model = NOWHERE;
    for (int i = given->n_arrays - 1; i >= 0; i--)
        if (given->objects[i] == model) l->model = i;
    const gr_program_object *object = gr_program_of(program);
    return object && object->program.n_outputs <= MOST_OUTPUTS && l->constants &&
           l->n_inputs <= MOST_INPUTS && l->model != NOWHERE &&
           (out == Py_None || (l->out != NOWHERE && given->objects[l->out] == out)) &&
           read_inputs(inputs, given, l);
}

/* The call has had its effect by now, so a failure here is dropped, and only costs speed. */
static void learn(shortcut *self, PyObject *signature, PyObject *taught, const gr_arguments *given)
{
    lesson *l = PyMem_Calloc(1, sizeof *l);
    PyObject *capsule = l ? PyCapsule_New(l, NULL, release_lesson) : NULL;
    if (!capsule) {
        PyMem_Free(l);
        return;
    }
    if (read_lesson(taught, given, l)) {
        if (PyDict_GET_SIZE(self->lessons) >= MOST_LESSONS) PyDict_Clear(self->lessons);
        PyDict_SetItem(self->lessons, signature, capsule);
    }
    Py_DECREF(capsule);
}

/* --- Repeating a lesson --- */

typedef struct {
    const lesson *lesson;
    const gr_arguments *given;
    gr_call call;
    gr_job job;
    gr_program program, op;
    int ndim; /* Of the results. */
    int64_t shape[GR_MAX_DIMS];
    /* The inputs and then the outputs, as a recipe numbers them. The outputs are owned. */
    PyObject *values[MOST_INPUTS + MOST_OUTPUTS];
    int n_values;
    PyObject *number; /* Owned. */
} repetition;

static uint64_t axes_of(const repetition *r)
{
    return r->lesson->axes & ((UINT64_C(1) << r->job.pass.ndim) - 1);
}

/* The shape that the inputs broadcast to, if they do: admitting them finds that out. */
static void find_shapes(repetition *r)
{
    gr_pass *pass = &r->job.pass;
    pass->ndim = 0;
    for (int i = 0; i < r->lesson->n_inputs; i++)
        if (r->lesson->arrays[i] != NOWHERE)
            pass->ndim = (int)gr_max(pass->ndim, r->given->arrays[r->lesson->arrays[i]].ndim);
    for (int d = 0; d < pass->ndim; d++) pass->shape[d] = 1;
    for (int i = 0; i < r->lesson->n_inputs; i++) {
        if (r->lesson->arrays[i] == NOWHERE) continue;
        const gr_data *data = &r->given->arrays[r->lesson->arrays[i]];
        int64_t *own = pass->shape + pass->ndim - data->ndim;
        for (int d = 0; d < data->ndim; d++) own[d] = gr_max(own[d], data->shape[d]);
    }
    /* A scan's outputs are admitted as those of a store. */
    pass->reduced_axes = r->lesson->scan ? 0 : axes_of(r);
    r->ndim = 0;
    for (int d = 0; d < pass->ndim; d++) {
        const bool reduced = (pass->reduced_axes >> d) & 1;
        if (!reduced || r->lesson->keeps_dims) r->shape[r->ndim++] = reduced ? 1 : pass->shape[d];
    }
}

/* A traced argument's shape may be larger than that of its inputs. */
static bool has_traced_shape(const repetition *r)
{
    const gr_pass *pass = &r->job.pass;
    int64_t shape[GR_MAX_DIMS];
    return !r->given->shape ||
           (gr_read_dims(r->given->shape, shape) == pass->ndim &&
            memcmp(shape, pass->shape, (size_t)pass->ndim * sizeof *shape) == 0);
}

static bool reduces_enough(const repetition *r)
{
    double length = 1;
    for (int d = 0; d < r->job.pass.ndim; d++)
        if ((r->job.pass.reduced_axes >> d) & 1) length *= (double)r->job.pass.shape[d];
    return length > r->lesson->too_few;
}

static bool admit_inputs(repetition *r)
{
    const lesson *l = r->lesson;
    for (int i = 0; i < l->n_inputs; i++)
        if (l->arrays[i] != NOWHERE)
            r->values[i] = r->given->objects[l->arrays[i]];
        else if (r->given->inputs && i < PyList_GET_SIZE(r->given->inputs))
            r->values[i] = PyList_GET_ITEM(r->given->inputs, i);
        else
            r->values[i] = PyTuple_GET_ITEM(l->constants, i);
    if (l->number_input != NOWHERE) {
        gr_constant constant;
        if (!gr_constant_of(r->given->number, l->number_dtype, &constant)) return false;
        gr_element_write(&constant, l->converted_dtype,
                         gr_element_read(&constant, l->number_dtype));
        r->number = PyBytes_FromStringAndSize((char *)&constant, sizeof constant);
        if (!r->number) return false;
        r->values[l->number_input] = r->number;
    }
    const gr_inputs inputs = {r->values, l->n_inputs};
    return gr_call_inputs(&r->call, &r->job.pass, l->program, inputs, &r->program) == 0;
}

/* A store may write the very elements that it reads. No other overlap is safe. */
static bool admit_out(repetition *r)
{
    const gr_arguments *given = r->given;
    const gr_data *out = &given->arrays[r->lesson->out];
    const bool stores = r->job.pass.program->n_folds == 0;
    if (out->ndim != r->ndim) return false;
    for (int i = 0; i < r->lesson->n_inputs; i++) {
        if (r->lesson->arrays[i] == NOWHERE) continue;
        const gr_data *input = &given->arrays[r->lesson->arrays[i]];
        if (gr_data_overlap(out, input) && !(stores && gr_same_view(out, input))) return false;
    }
    const gr_inputs outputs = {&given->objects[r->lesson->out], 1};
    return gr_call_outputs(&r->call, &r->job.pass, outputs) == 0;
}

static int allocate_outputs(repetition *r)
{
    const gr_program *p = r->job.pass.program;
    const gr_data *model = &r->given->arrays[r->lesson->model];
    for (int k = 0; k < p->n_outputs; k++) {
        PyArray_Descr *descr = gr_descr_of(p->output_dtypes[k]);
        if (!descr) return -1;
        PyObject *output =
            model->memory ? gr_array_empty(model->device, p->output_dtypes[k], r->ndim, r->shape,
                                           model->memory)
                          : PyArray_Empty(r->ndim, r->shape, (PyArray_Descr *)Py_NewRef(descr), 0);
        if (!output) return -1;
        r->values[r->n_values++] = output;
    }
    const gr_inputs outputs = {r->values + r->lesson->n_inputs, p->n_outputs};
    return gr_call_outputs(&r->call, &r->job.pass, outputs);
}

/* Runs the job, whose one result is one element on the host, with no array on the way. */
static int run_into(repetition *r, gr_constant *element)
{
    gr_pass *pass = &r->job.pass;
    const gr_data data = {.address = (int64_t)element};
    if (gr_pass_output(pass, &data, 0, &pass->arrays[pass->program->n_operands]) < 0) return -1;
    return gr_call_job(&r->call, &r->job);
}

/* A check is a program that folds the outputs to one bool, and what to call if that is true. */
static int run_check(repetition *r, PyObject *check)
{
    PyObject *program = NULL, *sound = NULL;
    gr_pass *pass = &r->job.pass;
    gr_constant is_due = {{0}};
    pass->ndim = r->ndim;
    memcpy(pass->shape, r->shape, (size_t)r->ndim * sizeof *r->shape);
    pass->reduced_axes = (UINT64_C(1) << r->ndim) - 1;
    gr_call_begin(&r->call, GR_CPU);
    const gr_inputs inputs = {r->values, r->n_values};
    if (!PyArg_ParseTuple(check, "OO", &program, &sound) ||
        gr_call_inputs(&r->call, pass, program, inputs, &r->program) < 0 ||
        run_into(r, &is_due) < 0)
        return -1;
    if (!is_due.words[0]) return 0;
    PyObject *none = PyObject_CallNoArgs(sound);
    Py_XDECREF(none);
    return none ? 0 : -1;
}

static int run_main(repetition *r)
{
    if (!r->lesson->scan) return gr_call_job(&r->call, &r->job);
    const gr_inputs inputs = {r->values, r->lesson->n_inputs};
    const int n_fields = r->job.pass.program->n_outputs;
    r->job.pass.reduced_axes = axes_of(r);
    if (gr_read_scan(r->lesson->scan, inputs, n_fields, &r->job.scan, &r->op) < 0) return -1;
    return gr_call_job(&r->call, &r->job);
}

static PyObject *run_lesson(repetition *r)
{
    const lesson *l = r->lesson;
    const gr_program *p = r->job.pass.program;
    const bool gives_scalar = r->ndim == 0 && !r->given->arrays[l->model].memory;
    if (l->out != NOWHERE) return run_main(r) < 0 ? NULL : Py_NewRef(r->given->objects[l->out]);
    if (gives_scalar && p->n_outputs == 1 && PyTuple_GET_SIZE(l->checks) == 0) {
        gr_constant element;
        PyArray_Descr *descr = gr_descr_of(p->output_dtypes[0]);
        return descr && run_into(r, &element) == 0 ? PyArray_Scalar(&element, descr, NULL) : NULL;
    }
    if (allocate_outputs(r) < 0 || run_main(r) < 0) return NULL;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(l->checks); i++)
        if (run_check(r, PyTuple_GET_ITEM(l->checks, i)) < 0) return NULL;
    PyObject *result = Py_NewRef(r->values[l->n_inputs]);
    return gives_scalar ? PyArray_Return((PyArrayObject *)result) : result;
}

/* The result, or NULL: with an exception if the work failed, and with none if it was declined. */
static PyObject *repeat(const lesson *l, const gr_arguments *given)
{
    repetition r; /* Too large to clear. */
    r.lesson = l;
    r.given = given;
    r.n_values = l->n_inputs;
    r.number = NULL;
    gr_call_begin(&r.call, given->arrays[0].device);
    gr_job_begin(&r.job, l->scan ? GR_JOB_scan : GR_JOB_axes);
    find_shapes(&r);
    PyObject *result = NULL;
    if (has_traced_shape(&r) && reduces_enough(&r) && admit_inputs(&r) &&
        (l->out == NOWHERE || admit_out(&r)))
        result = run_lesson(&r);
    else
        PyErr_Clear(); /* The general function will say what is wrong. */
    Py_XDECREF(r.number);
    for (int i = l->n_inputs; i < r.n_values; i++) Py_DECREF(r.values[i]);
    return result;
}

/* --- Shortcut --- */

/* `signature` is NULL if there is nothing to learn. */
static PyObject *call_general(shortcut *self, PyObject *args, PyObject *keywords,
                              PyObject *signature)
{
    PyObject *taught = signature ? PyList_New(0) : Py_NewRef(Py_None);
    PyObject *copy = keywords ? PyDict_Copy(keywords) : PyDict_New();
    PyObject *result = taught && copy
                           ? PyObject_CallFunctionObjArgs(self->general, args, copy, taught, NULL)
                           : NULL;
    if (result && signature && PyList_GET_SIZE(taught) == 1) {
        /* Python has run meanwhile, and may have reshaped an ndarray, so look at them afresh. */
        gr_arguments given;
        PyObject *again = gr_sign_call(&self->rules, args, keywords, &given);
        if (again && PyObject_RichCompareBool(again, signature, Py_EQ) == 1)
            learn(self, signature, PyList_GET_ITEM(taught, 0), &given);
        PyErr_Clear();
        Py_XDECREF(again);
        gr_arguments_release(&given);
    }
    Py_XDECREF(taught);
    Py_XDECREF(copy);
    return result;
}

static PyObject *shortcut_call(shortcut *self, PyObject *args, PyObject *keywords)
{
    gr_arguments given;
    PyObject *signature = gr_sign_call(&self->rules, args, keywords, &given);
    /* Another thread may clear the lessons while this one works. */
    PyObject *known = signature ? Py_XNewRef(PyDict_GetItem(self->lessons, signature)) : NULL;
    PyObject *result = known ? repeat(PyCapsule_GetPointer(known, NULL), &given) : NULL;
    if (!result && !(known && PyErr_Occurred()))
        result = call_general(self, args, keywords, known ? NULL : signature);
    gr_arguments_release(&given);
    Py_XDECREF(known);
    Py_XDECREF(signature);
    return result;
}

/* In a class it is a method, as a function would be. */
static PyObject *shortcut_get(PyObject *self, PyObject *instance, PyObject *type)
{
    return instance && instance != Py_None ? PyMethod_New(self, instance) : Py_NewRef(self);
}

static PyObject *shortcut_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    PyObject *general = NULL, *types = NULL, *traced = Py_None;
    int number_varies = 0;
    if (!PyArg_ParseTuple(args, "OO!p|O:Shortcut", &general, &PyTuple_Type, &types, &number_varies,
                          &traced))
        return NULL;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(types); i++)
        if (!PyType_Check(PyTuple_GET_ITEM(types, i)))
            return PyErr_Format(PyExc_TypeError, "expected a tuple of types");
    shortcut *self = (shortcut *)type->tp_alloc(type, 0);
    if (!self) return NULL;
    self->general = Py_NewRef(general);
    self->rules = (gr_signing){Py_NewRef(types), Py_NewRef(traced), number_varies};
    self->lessons = PyDict_New();
    if (!self->lessons) Py_CLEAR(self);
    return (PyObject *)self;
}

static void shortcut_dealloc(shortcut *self)
{
    PyTypeObject *type = Py_TYPE(self);
    Py_XDECREF(self->general);
    Py_XDECREF(self->rules.setting_types);
    Py_XDECREF(self->rules.traced_type);
    Py_XDECREF(self->lessons);
    type->tp_free(self);
    Py_DECREF(type);
}

static PyType_Spec shortcut_spec = {
    .name = "gpured._core.Shortcut",
    .basicsize = sizeof(shortcut),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_METHOD_DESCRIPTOR,
    .slots = (PyType_Slot[]){{Py_tp_new, shortcut_new},
                             {Py_tp_dealloc, shortcut_dealloc},
                             {Py_tp_call, shortcut_call},
                             {Py_tp_descr_get, shortcut_get},
                             {0}},
};

int gr_add_shortcut_binding(PyObject *module)
{
    return gr_add_type(module, &shortcut_spec) ? 0 : -1;
}
