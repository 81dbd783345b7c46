/* Repeating a call from its lesson. A call that does not fit the lesson exactly is declined, before
 * it has had any effect. */
#ifndef GR_PYTHON_REPETITION_H
#define GR_PYTHON_REPETITION_H

#include "python/call.h"
#include "python/signature.h"

enum { GR_LESSON_INPUTS = 16, GR_LESSON_OUTPUTS = 4, GR_LESSON_RULERS = 4 };

/* What a histogram's lesson adds. It has arrays of edges, or else one ruler of labels. */
typedef struct {
    int n_rulers; /* Or 0, for any other lesson. */
    int edges[GR_LESSON_RULERS];
    PyObject *greatest_label; /* A program, or NULL. */
    PyObject *finish;         /* A function, or NULL. */
    Py_ssize_t least_bins, most_elements;
    int is_long;
} gr_counting;

/* gpured/_eval/shortcuts.py describes its parts. An array is a position among the call's. */
typedef struct {
    PyObject *program, *guards, *checks;
    PyObject *scan;      /* What gr_read_scan takes, or NULL. */
    PyObject *constants; /* A tuple: for each input, its bytes if it is fixed, or None. */
    gr_counting counting;
    int n_inputs;
    int arrays[GR_LESSON_INPUTS];      /* Which array each input is, or GR_NO_ARRAY. */
    int number_input;                  /* Which input is the number, or GR_NO_ARRAY. */
    int number_dtype, converted_dtype; /* The number must fit the first. */
    int model, out;                    /* Arrays: the results' type is that of `model`. */
    uint64_t axes;
    int keeps_dims;
    int tuple_length; /* Of the results, or 0 for one by itself. */
    double too_few;   /* A call that reduces no more elements than this is declined. */
} gr_lesson;

typedef struct {
    const gr_lesson *lesson;
    const gr_arguments *given;
    gr_call call;
    gr_job job;
    gr_program program, op;
    int ndim; /* Of the results. */
    int64_t shape[GR_MAX_DIMS];
    /* The inputs and then the outputs, as a recipe numbers them. The outputs are owned. */
    PyObject *values[GR_LESSON_INPUTS + GR_LESSON_OUTPUTS];
    int n_values;
    PyObject *number; /* Owned. */
} gr_repetition;

/* The result, or NULL: with an exception if the work failed, and with none if it was declined. */
PyObject *gr_repeat(const gr_lesson *lesson, const gr_arguments *given);

/* The same, for a histogram whose pass has its shape and its inputs. */
PyObject *gr_repeat_counting(gr_repetition *r);

/* An uninitialised array of the type that the results have. */
PyObject *gr_new_result(const gr_repetition *r, int dtype, int ndim, const int64_t *shape);

/* Folds all of the values that a program reads to one element on the host. The pass has a shape,
 * and keeps nothing else. */
int gr_fold_values(gr_repetition *r, PyObject *program, gr_constant *element);

#endif
