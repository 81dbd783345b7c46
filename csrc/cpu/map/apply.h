/* The loop for each function of core/functions.h and each dtype. */
#ifndef GR_CPU_APPLY_H
#define GR_CPU_APPLY_H

#include "core/functions.h"

/* The signature of a NumPy inner loop: the arguments then the result, a count, and their strides
 * in bytes. */
typedef void gr_cpu_inner_loop(char **arrays, const intptr_t *count, const intptr_t *strides,
                               void *data);

typedef struct {
    gr_cpu_inner_loop *run;
    void *data;
} gr_cpu_function;

/* It starts with the few loops that NumPy lacks, and the binding fills in the rest on import. */
extern gr_cpu_function gr_cpu_functions[GR_FUNCTION_COUNT][GR_DTYPE_COUNT];

#endif
