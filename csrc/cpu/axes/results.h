/* Where a task puts the results that it folds with no states. */
#ifndef GR_CPU_RESULTS_H
#define GR_CPU_RESULTS_H

#include "cpu/fold.h"

/* Those of a strip go straight to the output if that is dense. Otherwise they are held, with those
 * of the strips that are their neighbours in the output, and are transposed together. */
typedef struct {
    const gr_plan *plan;
    int64_t period; /* The outputs along the innermost kept axes, which no strip goes past. */
    char *memory;
    int64_t result_bytes; /* Each result's share of it. */
    gr_cpu_block held;    /* A row for each strip. */
} gr_cpu_results;

/* The strips that are held at one time. */
int64_t gr_cpu_most_held(const gr_plan *plan, int64_t period);

/* The memory that is needed, for strips of up to `width` outputs: a multiple of 64. */
int64_t gr_cpu_results_bytes(const gr_plan *plan, int64_t period, int64_t width);

gr_cpu_results gr_cpu_results_start(const gr_plan *plan, int64_t period, int64_t width,
                                    char *memory);

/* Sets a dense place for each of a strip's results. They must be written before the next call. */
void gr_cpu_results_place(gr_cpu_results *results, gr_cpu_range outputs, void **places);

void gr_cpu_results_flush(gr_cpu_results *results);

#endif
