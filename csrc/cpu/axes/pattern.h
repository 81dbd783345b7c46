/* Chooses the pattern of a reduction along axes, and its geometry. */
#ifndef GR_CPU_PATTERN_H
#define GR_CPU_PATTERN_H

#include "cpu/geometry.h"

gr_cpu_geometry gr_cpu_choose_geometry(const gr_plan *plan);

#endif
