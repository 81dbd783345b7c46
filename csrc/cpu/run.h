/* The two kinds of job that gr_cpu_run chooses between. */
#ifndef GR_CPU_RUN_H
#define GR_CPU_RUN_H

#include "core/backend.h"

int gr_cpu_reduce(const gr_queue *queue, const gr_plan *plan, gr_error *err);
int gr_cpu_store(const gr_queue *queue, const gr_plan *plan, gr_error *err);

#endif
