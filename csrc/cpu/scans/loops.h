/* The loops of the commonest scans. Each has an identity, and keeps a state for each lane: a line,
 * or one part of a line of complex numbers. */
#ifndef GR_CPU_SCAN_LOOPS_H
#define GR_CPU_SCAN_LOOPS_H

#include "core/scan.h"

enum { GR_CPU_SCAN_PLANES = 4 };

/* A state is one element of each of a few arrays, its planes. */
typedef struct {
    char *first;
    int64_t pitch_bytes; /* From one plane to the next. */
} gr_cpu_lanes;

typedef struct {
    int n_planes, plane_dtype;
    gr_value identity[GR_CPU_SCAN_PLANES];
    /* Takes `n` elements of one lane, `step` elements apart. `to` may be `from`. */
    void (*along)(gr_cpu_lanes lane, const void *from, void *to, int64_t n, int64_t step);
    /* Takes one element of each of `n` lanes. */
    void (*across)(gr_cpu_lanes lanes, const void *from, void *to, int64_t n);
    /* Ends a split: each lane takes in what one of `totals` saw since its own split began. Those
     * may be the lanes themselves, which then end as they would otherwise. The totals may be
     * changed. NULL if the bits would depend on where a line is split. */
    void (*merge)(gr_cpu_lanes lanes, gr_cpu_lanes totals, int64_t n);
} gr_cpu_scan_loops;

/* The loops of a function for integers, bools, float32 or float64. NULL if there are none. */
const gr_cpu_scan_loops *gr_cpu_scan_loops_for(int function, int dtype);

#endif
