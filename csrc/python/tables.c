/* The core's tables as Python sees them, and NumPy's dtypes as the core does. */
#include "core/scan.h"
#include "python/binding.h"

static PyArray_Descr *descrs[GR_DTYPE_COUNT];

int gr_dtype_of(const PyArray_Descr *descr)
{
    if (descr->type_num >= NPY_USERDEF) {
        const char *name = strrchr(descr->typeobj->tp_name, '.');
        return strcmp(name ? name + 1 : descr->typeobj->tp_name, "bfloat16") == 0 ? GR_BF16 : -1;
    }
    const int width = __builtin_ctzll((unsigned long long)PyDataType_ELSIZE(descr) | 16);
    switch (descr->type_num) {
    case NPY_BOOL: return GR_BOOL;
    case NPY_HALF: return GR_F16;
    case NPY_FLOAT: return GR_F32;
    case NPY_DOUBLE: return GR_F64;
    case NPY_CFLOAT: return GR_C64;
    case NPY_CDOUBLE: return GR_C128;
    default:
        if (PyTypeNum_ISSIGNED(descr->type_num)) return GR_I8 + width;
        return PyTypeNum_ISUNSIGNED(descr->type_num) ? GR_U8 + width : -1;
    }
}

PyArray_Descr *gr_descr_of(int dtype)
{
    if (descrs[dtype]) return descrs[dtype];
    if (dtype == GR_BF16) {
        /* Importing it teaches NumPy the name. */
        PyObject *module = PyImport_ImportModule("ml_dtypes");
        if (!module) {
            gr_refuse(PyExc_TypeError, "bfloat16 needs the package ml_dtypes: pip install it");
            return NULL;
        }
        Py_DECREF(module);
    }
    PyObject *name = PyUnicode_FromString(gr_dtype_name(dtype));
    if (name) PyArray_DescrConverter(name, &descrs[dtype]);
    Py_XDECREF(name);
    return descrs[dtype];
}

double gr_real_of(const void *element, int dtype)
{
    const gr_value value = gr_element_read(element, dtype);
    if (!gr_dtype_in(dtype, GR_INTEGRAL)) return value.re;
    return dtype == GR_U64 ? (double)value.bits : (double)(int64_t)value.bits;
}

int gr_dtype_converter(PyObject *object, void *dtype)
{
    const PyArray_Descr *descr = (PyArray_Descr *)object;
    const bool native = PyArray_DescrCheck(object) && PyArray_ISNBO(descr->byteorder);
    *(int *)dtype = native ? gr_dtype_of(descr) : -1;
    if (*(int *)dtype >= 0) return 1;
    gr_refuse(PyExc_TypeError, "gpured has no arrays of %R", object);
    return 0;
}

static PyObject *dtype_id(PyObject *module, PyObject *descr)
{
    if (!PyArray_DescrCheck(descr)) return PyErr_Format(PyExc_TypeError, "%R is no dtype", descr);
    return PyLong_FromLong(gr_dtype_of((PyArray_Descr *)descr));
}

#define NAME_OF(name) #name,
static const char *const opcodes[] = {GR_OPCODES(NAME_OF)};
static const char *const result_kinds[] = {GR_RESULT_KINDS(NAME_OF)};

static PyObject *dtype_row(int i) { return PyUnicode_FromString(gr_dtype_name(i)); }
static PyObject *opcode_row(int i) { return PyUnicode_FromString(opcodes[i]); }
static PyObject *result_kind_row(int i) { return PyUnicode_FromString(result_kinds[i]); }

static PyObject *function_row(int i)
{
    return Py_BuildValue("siI", gr_functions[i].name, gr_functions[i].arity,
                         gr_functions[i].dtypes);
}

static int find_name(PyObject *name, const char *const *names, int count, void *id)
{
    for (int i = 0; PyUnicode_Check(name) && i < count; i++) {
        *(uint8_t *)id = (uint8_t)i;
        if (PyUnicode_CompareWithASCIIString(name, names[i]) == 0) return 1;
    }
    gr_refuse(PyExc_ValueError, "invalid program: %R is unknown", name);
    return 0;
}

int gr_reducer_converter(PyObject *name, void *reducer)
{
    return find_name(name, gr_reducer_names, GR_R_field + 1, reducer);
}

int gr_result_kind_converter(PyObject *name, void *kind)
{
    return find_name(name, result_kinds, GR_RESULT_KIND_COUNT, kind);
}

static PyStructSequence_Field reducer_columns[] = {
    {"name", NULL},
    {"dtypes", "A bit for each dtype that it folds."},
    {"words", "Of its state."},
    {"has_index", "Whether the last word of its state is the position of an element."},
    {"is_extreme", "Whether a fold of it may seek the least value."},
    {"is_exact", "Whether it is correctly rounded, and so cannot be keyed."},
    {0},
};

static PyStructSequence_Desc reducer_description = {
    "gpured._core.Reducer", "A row of the table in csrc/core/reducers.h.", reducer_columns, 3};
static PyTypeObject *reducer_type;

static PyObject *reducer_row(int i)
{
    return PyObject_CallFunction((PyObject *)reducer_type, "((sIiNNN))", gr_reducer_names[i],
                                 gr_reducer_dtypes(i), gr_state_words(i),
                                 PyBool_FromLong(gr_reducer_has(i, GR_HAS_INDEX)),
                                 PyBool_FromLong(gr_reducer_has(i, GR_IS_EXTREME)),
                                 PyBool_FromLong(gr_reducer_has(i, GR_IS_EXACT)));
}

static int add_and_release(PyObject *module, const char *name, PyObject *value)
{
    const int status = PyModule_AddObjectRef(module, name, value);
    Py_XDECREF(value);
    return status;
}

static PyObject *carry_row(int n_fields) { return PyLong_FromLong(gr_carry_bytes(n_fields)); }

static int add_table(PyObject *module, const char *name, PyObject *(*row_at)(int), int count)
{
    PyObject *table = PyTuple_New(count);
    for (int i = 0; table && i < count; i++) {
        PyObject *row = row_at(i);
        if (row)
            PyTuple_SET_ITEM(table, i, row);
        else
            Py_CLEAR(table);
    }
    return add_and_release(module, name, table);
}

static PyMethodDef methods[] = {
    {"dtype_id", dtype_id, METH_O, NULL},
    {0},
};

int gr_add_tables_binding(PyObject *module)
{
    reducer_type = PyStructSequence_NewType(&reducer_description);
    if (!reducer_type || PyModule_AddType(module, reducer_type) < 0 ||
        add_table(module, "DTYPES", dtype_row, GR_DTYPE_COUNT) < 0 ||
        add_table(module, "OPCODES", opcode_row, GR_OPCODE_COUNT) < 0 ||
        add_table(module, "RESULT_KINDS", result_kind_row, GR_RESULT_KIND_COUNT) < 0 ||
        add_table(module, "FUNCTIONS", function_row, GR_FUNCTION_COUNT) < 0 ||
        add_table(module, "REDUCERS", reducer_row, GR_R_field + 1) < 0 ||
        add_table(module, "CARRY_BYTES", carry_row, GR_MAX_FIELDS + 1) < 0 ||
        PyModule_AddFunctions(module, methods) < 0)
        return -1;
    return add_and_release(module, "LIMITS",
                           Py_BuildValue("{sisisisisisisi}", "instructions", GR_MAX_INSTRUCTIONS,
                                         "constants", GR_MAX_CONSTANTS, "slots", GR_MAX_SLOTS,
                                         "operands", GR_MAX_OPERANDS, "folds", GR_MAX_FOLDS,
                                         "outputs", GR_MAX_OUTPUTS, "dimensions", GR_MAX_DIMS));
}
