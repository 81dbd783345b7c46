/* The squared distance between each row of one matrix and each row of another. */
#ifndef GR_CPU_DISTANCES_H
#define GR_CPU_DISTANCES_H

#include "cpu/backend.h"

/* A batch of matrices of native elements, aligned or not. */
typedef struct {
    const char *data;
    int64_t n_rows, batch_bytes, row_bytes, term_bytes;
} gr_cpu_matrices;

typedef struct {
    gr_cpu_matrices x, y;
    int64_t n_batches, length;
    int itemsize; /* Of float32 or float64. */
    char *out;    /* Dense, with a row for each of x and a column for each of y. */
} gr_cpu_distances;

int gr_cpu_store_distances(const gr_queue *queue, const gr_cpu_distances *job, gr_error *err);

#endif
