/* Fills the parameter of a kernel, a part at a time. */
#ifndef GR_GPU_PARAMETER_H
#define GR_GPU_PARAMETER_H

#include "gpu/abi/launch.h"
#include "gpu/patterns/variant.h"

typedef struct {
    gr_parameter parameter;
    /* In words. Once it passes GR_LONG_WORDS nothing more is written, and launching fails. */
    int used;
} gr_builder;

gr_divisor gr_divisor_of(int64_t value);

/* Starts with the program's folds and results, the arrays' addresses, and the kept axes. */
void gr_builder_start(gr_builder *b, const gr_plan *plan, const int64_t *addresses,
                      const gr_axis *kept, int n_kept);

/* Returns the word at which the bytes went. */
int gr_builder_add_bytes(gr_builder *b, const void *bytes, size_t count);

/* How far array `k` moves, beyond its stride, from the end of `axes[0]` to its next start. */
GR_INLINE int64_t gr_wrap_of(const gr_axis *axes, int k)
{
    return axes[1].stride_bytes[k] - axes[0].extent * axes[0].stride_bytes[k];
}

gr_axes gr_builder_add_axes(gr_builder *b, const gr_axis *axes, int count);

/* Sets just the rows of the walk: `axes[0]` runs along them. */
void gr_builder_add_rows(gr_builder *b, const gr_axis *axes, int count);

/* The same, with one row made of the first two axes. Returns the lead array's wrap. */
int64_t gr_builder_add_joined_rows(gr_builder *b, const gr_plan *plan, const gr_axis *axes,
                                   int count);

/* Whether a walk that is not a named variant's makes one row of the first two of these axes. */
bool gr_joins_rows(const gr_plan *plan, const gr_axis *axes, int count);

/* Sets the whole walk over these axes, and returns how many tiles they make. */
int64_t gr_builder_add_walk(gr_builder *b, const gr_plan *plan, const gr_variant *variant,
                            const gr_axis *axes, int count);

/* Shares a walk of `tiles` tiles among `ranks` threads, a power of two if they are neighbours. */
void gr_share_walk(gr_launch *launch, int64_t tiles, int64_t ranks, bool ranks_are_inner);

/* Adds instructions and constants for the interpreter of values of `value_bytes`. */
gr_code gr_builder_add_code(gr_builder *b, const gr_program *program, int value_bytes);

/* How many words an instruction adds to the constants, which are in the order of their uses. */
int gr_constant_words(gr_instruction in);

/* For a lean interpreter, rewrites the launch's code so that its common folds come in bundles. */
void gr_builder_add_bundles(gr_builder *b, const gr_program *program, int value_bytes);

/* For a named bundle, renumbers the launch's folds by their places. */
void gr_builder_go_by_places(gr_builder *b, const gr_program *program);

/* The slots that a program needs in an interpreter that acts on GR_PUT_FOR_ONE_LOAD. */
int gr_slots_when_fused(const gr_program *program, int value_bytes);

/* Fails if the words did not fit. */
int gr_builder_check(const gr_builder *b, gr_error *err);

#endif
