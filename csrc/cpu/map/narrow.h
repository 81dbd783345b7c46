/* A program computes on integers of 8 and 16 bits by widening them to 32, which suits a GPU. On the
 * CPU the casts take several times as long as the function, and NumPy has loops that need none. */
#ifndef GR_CPU_NARROW_H
#define GR_CPU_NARROW_H

#include "core/program.h"

/* The narrow dtypes for which the function's loop is used. */
unsigned gr_cpu_narrow_dtypes(int function);

/* For a program that stores. Fills `narrowed` with one that gives the same values and never widens
 * them, or returns false if it finds none. No other back end could run it. */
bool gr_cpu_narrow_program(const gr_program *program, gr_program *narrowed);

#endif
