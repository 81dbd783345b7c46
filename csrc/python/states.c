/* The fields of a stored state, as the table of reducers lists them, and which values each may
 * have. An Accumulator's pickle is written and checked by these. */
#include "python/array.h"

#define FIELD_KIND_ID(kind) FIELD_##kind,
typedef enum { GR_FIELD_KINDS(FIELD_KIND_ID) } field_kind;

typedef struct {
    const char *name;
    field_kind kind;
} stored_field;

/* clang-format off */
#define GR_FIELD(name, kind) {#name, FIELD_##kind}
/* clang-format on */
#define FIELDS_OF(name, dtypes, traits, ...) {__VA_ARGS__},
static const stored_field stored_fields[GR_R_field + 1][GR_MAX_STATE_WORDS + 1] = {
    GR_REDUCERS(FIELDS_OF)};

static const char *format_of(field_kind kind)
{
    if (kind == FIELD_BITS) return "u8";
    const bool is_real = kind == FIELD_REAL || kind == FIELD_NONNEGATIVE ||
                         kind == FIELD_REAL_COUNT || kind == FIELD_SIGNED_COUNT;
    return is_real ? "f8" : "i8";
}

static bool is_count(double count, int64_t length)
{
    return count >= 0 && count <= (double)length && count == floor(count);
}

/* Only the last digit is signed. */
static bool are_digits(const int64_t *digits, int count)
{
    for (int i = 0; i < count - 1; i++)
        if (digits[i] >> 32) return false;
    return digits[count - 1] > INT32_MIN && digits[count - 1] <= INT32_MAX;
}

/* `words` are the field's and those after it, in a state of `length` elements. */
static bool is_valid(field_kind kind, const int64_t *words, int n_words, int64_t length)
{
    const int64_t integer = words[0];
    const double real = gr_integer((uint64_t)integer).re;
    switch (kind) {
    case FIELD_BITS:
    case FIELD_REAL: break;
    case FIELD_COUNT: return integer >= 0 && integer <= length;
    case FIELD_INDEX: return integer == GR_NO_INDEX || (integer >= 0 && integer < length);
    case FIELD_FLAG: return integer == 0 || integer == 1;
    case FIELD_SIGN: return integer >= -1 && integer <= 1;
    case FIELD_NONNEGATIVE: return !(real < 0);
    case FIELD_REAL_COUNT: return is_count(real, length);
    case FIELD_SIGNED_COUNT: return is_count(fabs(real), length);
    case FIELD_DIGITS: return are_digits(words, n_words);
    }
    return true;
}

static PyObject *state_dtype(PyObject *module, PyObject *args)
{
    gr_fold fold = {0};
    int dtype = 0;
    if (!PyArg_ParseTuple(args, "O&O&:state_dtype", gr_reducer_converter, &fold.reducer,
                          gr_dtype_converter, &dtype))
        return NULL;
    fold.dtype = (uint8_t)dtype;
    const stored_field *fields = stored_fields[fold.reducer];
    PyObject *rows = PyList_New(0);
    for (int i = 0; rows && fields[i].name; i++) {
        const char *format = fields[i].kind == FIELD_DIGITS ? "ss(i)" : "ss";
        PyObject *row = Py_BuildValue(format, fields[i].name, format_of(fields[i].kind),
                                      gr_stored_words(fold) - i);
        if (!row || PyList_Append(rows, row) < 0) Py_CLEAR(rows);
        Py_XDECREF(row);
    }
    PyArray_Descr *descr = NULL;
    if (rows) PyArray_DescrConverter(rows, &descr);
    Py_XDECREF(rows);
    return (PyObject *)descr;
}

static PyObject *find_bad_field(PyObject *module, PyObject *args)
{
    uint8_t reducer = 0;
    PyObject *states = NULL;
    long long length = 0;
    gr_data data;
    if (!PyArg_ParseTuple(args, "O&O!L:find_bad_field", gr_reducer_converter, &reducer,
                          &PyArray_Type, &states, &length) ||
        gr_data_of(states, &data) < 0)
        return NULL;
    if (data.dtype != GR_U64 || data.ndim == 0 || gr_data_contiguous_bytes(&data) < 0 ||
        !gr_data_is_aligned(&data))
        return PyErr_Format(PyExc_ValueError, "states are contiguous words");
    const int n_words = (int)data.shape[data.ndim - 1];
    const stored_field *fields = stored_fields[reducer];
    for (int64_t at = 0; at < gr_data_size(&data); at += n_words)
        for (int i = 0; i < n_words && fields[i].name; i++)
            if (!is_valid(fields[i].kind, (int64_t *)data.address + at + i, n_words - i, length))
                return PyUnicode_FromString(fields[i].name);
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"state_dtype", state_dtype, METH_VARARGS, NULL},
    {"find_bad_field", find_bad_field, METH_VARARGS, NULL},
    {0},
};

int gr_add_states_binding(PyObject *module) { return PyModule_AddFunctions(module, methods); }
