/* Sorting the values of a long row that has few distinct ones. */
#ifndef GR_CPU_FEW_VALUES_H
#define GR_CPU_FEW_VALUES_H

#include "core/sort.h"

/* For a sort with no positions. Returns 1 if it has sorted row `index`, 0 if that is too short or
 * has too many values, or -1. It may write to the row's values in any case. */
int gr_cpu_sort_few_values(const gr_queue *queue, const gr_sort *sort, int64_t index,
                           gr_error *err);

#endif
