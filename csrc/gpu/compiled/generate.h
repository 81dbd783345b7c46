/* Prints programs as C++. Only numbers and names from our own tables are printed, and no constant:
 * those stay in the parameter, where gr_builder_add_code puts them. */
#ifndef GR_GPU_GENERATE_H
#define GR_GPU_GENERATE_H

#include <stdio.h>

#include "core/program.h"

/* Prints a struct that maps one element, as cuda/map/straight.cuh describes. */
void gr_write_program(FILE *out, const char *name, const gr_program *program);

/* About how many machine instructions that takes. */
int64_t gr_code_length(const gr_program *program);

/* Prints an alias for the program's FixedFolds, of cuda/fold/fixed_folds.cuh. */
void gr_write_folds(FILE *out, const char *name, const gr_program *program);

/* Prints an alias for a CustomOp, of cuda/fold/fields.cuh. `inputs` says what each of the op's
 * operands is, among the fields of `a` and then those of `b`. */
void gr_write_custom_op(FILE *out, const char *name, const gr_program *op, const uint8_t *inputs);

#endif
