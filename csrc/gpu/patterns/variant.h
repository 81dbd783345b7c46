/* A variant is a kind of map with its folds, as far as geometry has to know it: a row of
 * gpu/abi/named.h if one matches the program, or else any program of one width of value. */
#ifndef GR_GPU_VARIANT_H
#define GR_GPU_VARIANT_H

#include "gpu/runtime/runtime.h"

/* A named variant has kernels for the first one, two or three. */
typedef enum {
    GR_PATTERN_LINES,
    GR_PATTERN_SHORT,
    GR_PATTERN_COLUMNS,
    GR_PATTERN_STORE,
} gr_pattern;

/* A row of gpu/abi/named.h, or the kernels of anything else that has their geometry. */
typedef struct {
    int dtype, map, reducer;
    bool counted;
    int n_patterns;
    gr_kernel kernels[GR_PATTERN_STORE];
} gr_named;

extern gr_named gr_named_variants[];
extern const int gr_n_named_variants;

typedef struct {
    gr_named *named; /* Or NULL. */
    bool is_bundle;  /* The row is of GR_NAMED_BUNDLES. */
    int lean;        /* The kind of interpreter: see gpu/abi/widths.h. */
    int n_patterns;  /* Of those that fold, how many it has, counting from lines. */
    /* Of an element in a tile: the operand's size in a named variant, else the width of a value. */
    int element_bytes;
    int pack_elements, tile_packs;
    int sm_threads;    /* In the lines and columns patterns: see gpu/abi/residency.h. */
    int slot_bytes;    /* Shared memory for each thread. */
    uint32_t buffered; /* These two as in gr_code. */
    int first_buffer;
} gr_variant;

/* 0, 1 or 2, for the first width of 4, 8 or 16 bytes that takes a program's dtypes and states. */
int gr_program_part(const gr_program *program);

/* The variant that runs any program, in its own part or in a wider one. */
gr_variant gr_program_variant(const gr_program *program);
gr_variant gr_variant_of_part(const gr_program *program, int part);

/* The first lean interpreter that can run a program, or else GR_GENERAL. */
int gr_lean_kind(const gr_program *program);

gr_variant gr_variant_of_row(gr_named *row);

/* Whether a plan's operand and axes allow the geometry of the named variants. */
bool gr_walks_as_named(const gr_plan *plan);

/* Each changes a program's variant to a faster one, if the plan allows. */
void gr_prefer_named(const gr_plan *plan, gr_variant *variant);
void gr_prefer_bundle(const gr_plan *plan, gr_variant *variant); /* If it walks as named. */
void gr_prefer_lean(const gr_plan *plan, gr_variant *variant);

/* The gr_kernel of one part of cuda/kernels/program_`pattern`.cu. */
#define GR_INTERPRETER(pattern, part)                                                              \
    {                                                                                              \
        .module = "program_" pattern "_" #part, .name = "program_" pattern                         \
    }

/* The kernel, compiled ahead of time, that runs a variant in one of its patterns. */
gr_kernel *gr_built_kernel(const gr_variant *variant, gr_pattern pattern);

/* Reads the folds of a program with one result: any fold, and then a count or none. */
bool gr_read_named_folds(const gr_program *p, gr_named *row);

/* Reads a plan's program as LOAD, a map or none, FOLD, and a counting FOLD or none. */
bool gr_read_as_named(const gr_plan *plan, gr_named *row);

/* Whether result `r`, from a fold of `dtype`, is as gr_usual_result describes. */
bool gr_is_usual_result(const gr_program *program, int r, int dtype);

#endif
