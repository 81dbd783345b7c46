/* The loops of GATHER and LOCATE. */
#ifndef GR_CPU_LOOKUP_H
#define GR_CPU_LOOKUP_H

#include "core/program.h"

/* Runs either instruction over `count` dense indices. Bools come out as 0 or 1. */
void gr_cpu_look_up(const gr_program *program, gr_instruction in, char *to, const char *indices,
                    int64_t count);

#endif
