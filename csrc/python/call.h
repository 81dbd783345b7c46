/* One call from Python into a back end: its arguments are checked into a job, and then some work
 * runs on the right device and stream, without the GIL.
 *
 * A call borrows its arguments and owns nothing. Every function that returns -1 has raised. */
#ifndef GR_PYTHON_CALL_H
#define GR_PYTHON_CALL_H

#include "python/array.h"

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

/* Starts a job from a Program, a shape, and the axes to reduce (NULL for none). */
int gr_job_begin(gr_job *job, PyObject *program, PyObject *shape, PyObject *axes);

/* Each takes a list or a tuple, as `run` in _core.pyi does, and fills in the job's views. */
int gr_call_operands(gr_call *call, gr_job *job, PyObject *operands);
int gr_call_outputs(gr_call *call, gr_job *job, PyObject *outputs);

/* The view of `data` broadcast to the job's shape. */
int gr_job_broadcast(const gr_job *job, const gr_data *data, gr_view *view);

/* The view of an output with the job's shape, less the reduced axes or with those as 1. If `words`
 * is not 0 it has one more axis, last and contiguous, of that length. */
int gr_job_output(const gr_job *job, const gr_data *data, int words, gr_view *view);

typedef int gr_work(const gr_queue *queue, void *argument, gr_error *err);

/* `cost` is a rough count of the operations. On the CPU, little work keeps the GIL. */
int gr_call_execute(gr_call *call, gr_work *work, void *argument, double cost);

/* Executes work that touches no array, on the device's default stream. */
int gr_run_on(int device, gr_work *work, void *argument);

#endif
