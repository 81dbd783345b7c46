/* What the host's halves of the keyed patterns share. The kernels are in
 * cuda/kernels/boundaries.cu, cuda/patterns/segments/ and cuda/patterns/groups/. */
#ifndef GR_GPU_KEYED_H
#define GR_GPU_KEYED_H

#include "core/passes.h"
#include "gpu/abi/keyed_launch.h"
#include "gpu/compiled/compiled.h"
#include "gpu/compiled/generate.h"
#include "gpu/patterns/blocks.h"
#include "gpu/patterns/parameter.h"

/* --- keyed.c --- */

typedef struct {
    gr_kernel *kernel; /* For a named variant, the first of its row's. */
    bool is_named, is_compiled, has_fixed_folds;
    int value_bytes;
    int slot_bytes; /* Shared memory for each thread. */
} gr_keyed_variant;

typedef struct {
    int dtype, reducer;
    bool counted;
    gr_kernel kernels[3]; /* The pattern's own, then any that serve it. */
} gr_keyed_named;

#define GR_KEYED_KERNEL(module_name, stem, dtype, reducer, counted)                                \
    {                                                                                              \
        .module = "named_" module_name, .name = stem "_" #dtype "_" #reducer "_" #counted          \
    }

/* One pattern's kernels. Its interpreters run from values of `4 << first_part` bytes up to 16. */
typedef struct {
    gr_keyed_named *named;
    size_t n_named;
    gr_kernel *interpreters;
    int first_part;
} gr_keyed_kernels;

/* The kernels of the row that has these folds and gives the program's result, or NULL. */
gr_kernel *gr_find_keyed_row(const gr_program *program, const gr_named *wanted,
                             gr_keyed_named *rows, size_t n_rows);

gr_keyed_variant gr_choose_keyed_variant(const gr_plan *plan, const gr_keyed_kernels *kernels);

/* The class of a keyed kernel of the compiled tier. */
typedef struct {
    int32_t has_columns; /* Else a strip is one column, and most addresses are constants. */
    int32_t is_long;     /* Its parameter. */
    int32_t value_bytes; /* Of the interpreter whose tiles it keeps, or 0 if it has its own. */
} gr_keyed_form;

/* Replaces an interpreter with the kernel that `write` prints, if that has been compiled. `b` is
 * filled. The caller releases the variant once its launches are queued. */
int gr_prefer_compiled_keyed(const gr_queue *queue, const gr_plan *plan, const gr_builder *b,
                             gr_keyed_form form, void (*write)(FILE *, const gr_compilable *),
                             gr_keyed_variant *variant, gr_error *err);
void gr_release_keyed(const gr_keyed_variant *variant);

typedef struct {
    const char *header, *pattern; /* A file in cuda/patterns/, and its class. */
    const char *own_parameter;
    int block_threads, sm_threads;
    int map_rows;       /* How many the map takes at once. */
    const char *loader; /* Of cuda/sources/loaders.cuh, or NULL if the pattern has its own way. */
} gr_keyed_source;

void gr_write_keyed_kernel(FILE *out, const gr_compilable *wanted, const gr_keyed_source *source);

/* The registers that a row of all a program's operands takes. */
int gr_row_words(const gr_program *program);

/* The rows of a thread's tile. */
GR_INLINE int gr_tile_rows(const gr_keyed_variant *variant)
{
    return GR_TILE_BYTES / variant->value_bytes;
}

/* Fills the part of a parameter that follows a keyed kernel's own. */
int gr_builder_start_keyed(gr_builder *b, const gr_plan *plan, const gr_keyed_variant *variant,
                           gr_error *err);

GR_INLINE gr_strips gr_strips_of(const gr_plan *plan, int log2_columns)
{
    return (gr_strips){gr_ceil_div(plan->n_kept_elements, 1 << log2_columns), log2_columns};
}

/* Strips that suit the plan's strides, for `threads` threads that each take `rows` of a tile. */
gr_strips gr_choose_strips(const gr_plan *plan, int threads, int rows);

/* A tuple of ops shares a pass only while their states have no more words than this, so that a full
 * block can always merge them: a smaller one would do so in another order. */
enum { GR_KEYED_STATE_WORDS = 30 };

/* Sets `grid->threads`, at least a warp, and `grid->shared_bytes` for threads of `bytes` each. */
int gr_fit_warps(const gr_gpu_limits *limits, int64_t log2_most, int bytes, gr_grid *grid,
                 gr_error *err);

/* Where operand `k` of a plan of rows lies, or 0 unless it is a dense array. */
int64_t gr_dense_operand(const gr_plan *rows, int k);

/* Runs a plan of rows for `count` of them from `first`, and stores their values from `to` on. */
int gr_store_rows(const gr_queue *queue, const gr_plan *rows, int64_t first, int64_t count,
                  int64_t to, gr_error *err);

/* Waits for the report at `address`. */
int gr_read_report(const gr_queue *queue, int64_t address, gr_report *report, gr_findings *findings,
                   gr_error *err);

GR_INLINE void *gr_device_pointer(int64_t address)
{
    return (void *)(intptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
}

#endif
