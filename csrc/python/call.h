/* One call from Python into a back end: its arguments are checked into a job, and then some work
 * runs on the right device and stream, without the GIL.
 *
 * A call borrows its arguments and owns nothing. Every function that returns -1 has raised. */
#ifndef GR_PYTHON_CALL_H
#define GR_PYTHON_CALL_H

#include "python/array.h"

#include "core/job.h"
#include "python/program.h"

enum { GR_MAX_CALL_ARRAYS = 2 * GR_MAX_ARRAYS };

typedef struct {
    gr_queue queue; /* Its stream is that of the first array written, or else of the first read. */
    bool has_output;
    int n_streams;
    void *streams[GR_MAX_CALL_ARRAYS]; /* The arrays' home streams, each once. */
} gr_call;

void gr_call_begin(gr_call *call, int device);

/* Admits any array that the work will touch. It must be on the call's device and have `dtype`,
 * unless that is -1. One that is `written` must also be writable, aligned and native. */
int gr_call_array(gr_call *call, PyObject *object, int dtype, bool written, gr_data *data);

/* The same for an array that the work takes by its address alone, and so must be native and in C
 * order. It has `ndim` axes, unless that is -1. */
int gr_call_dense(gr_call *call, PyObject *object, int dtype, int ndim, bool written,
                  gr_data *data);

/* These set a pass's reduced axes, and the second first sets its shape. */
int gr_pass_read_axes(gr_pass *pass, PyObject *axes);
int gr_pass_read_shape(gr_pass *pass, PyObject *shape, PyObject *axes);

/* These fill in a pass that has its shape and axes. The first takes a Program, and may copy it to
 * `room`, which must then outlive the pass. */
int gr_call_inputs(gr_call *call, gr_pass *pass, PyObject *program, gr_inputs inputs,
                   gr_program *room);
int gr_call_outputs(gr_call *call, gr_pass *pass, gr_inputs outputs);

/* The view of an operand, broadcast to the pass's shape. */
int gr_pass_operand(const gr_pass *pass, const gr_data *data, gr_view *view);

/* The view of an output with the pass's shape, less the reduced axes or with those as 1. If `words`
 * is not 0 it has one more axis, last and contiguous, of that length. */
int gr_pass_output(const gr_pass *pass, const gr_data *data, int words, gr_view *view);

/* These fill in the rest of a job of their kind, whose pass has its inputs. */
int gr_read_histogram(gr_call *call, gr_job *job, PyObject *output, PyObject *parts);
int gr_read_bisect(gr_call *call, gr_job *job, PyObject *output, PyObject *parts);
int gr_read_pairs(gr_call *call, gr_job *job, PyObject *program, gr_inputs outputs,
                  PyObject *parts);

/* The steps of gr_read_histogram that follow the reading of its rulers. */
int gr_lay_out_cells(gr_job *job, const gr_ruler *rulers, int n_rulers, bool is_long);
int gr_cell_dtype(const gr_histogram *histogram);
int gr_admit_cells(gr_call *call, gr_job *job, PyObject *output);

/* Makes the ruler for a vector of edges, whose last bin includes its upper edge. `limits` is room
 * for as many values of `dtype`, a float32 or a float64. Returns false, with no exception, unless
 * there are two or more, which do not fall, are native, and are exact as doubles. */
bool gr_ruler_of_edges(const gr_data *edges, int dtype, void *limits, gr_ruler *ruler);

int gr_call_job(gr_call *call, gr_job *job);

typedef int gr_work(const gr_queue *queue, void *argument, gr_error *err);

/* `cost` is a rough count of the operations. On the CPU, little work keeps the GIL. */
int gr_call_execute(gr_call *call, gr_work *work, void *argument, double cost);

/* Executes work that touches no array, on the device's default stream. */
int gr_run_on(int device, gr_work *work, void *argument);

#endif
