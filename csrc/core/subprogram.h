/* The program for some of the results of another. It is assembled afresh from their graph, so for
 * one result it is the very program that a call for that alone would run. */
#ifndef GR_SUBPROGRAM_H
#define GR_SUBPROGRAM_H

#include "core/program.h"

/* One bit for each fold that the results, also given as bits, are made from. */
uint64_t gr_folds_of(const gr_program *program, uint64_t results);

/* Sets `origins[k]` to the number that operand k of the part has in the whole. */
int gr_subprogram(const gr_program *whole, uint64_t results, gr_program *part, int *origins,
                  gr_error *err);

#endif
