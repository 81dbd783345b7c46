/* The choice of kernels for a program: a named variant if one matches, else an interpreter. */
#ifndef GR_GPU_VARIANT_H
#define GR_GPU_VARIANT_H

#include "gpu/runtime/runtime.h"

typedef struct {
    gr_kernel *lines, *short_rows, *columns; /* The last two may be NULL. */
    bool is_named;
    int element_bytes; /* In a tile: the operand's for a named variant, else a lane's. */
    int pack_elements, tile_packs;
    int slot_bytes;    /* Shared memory for each thread. */
    uint32_t buffered; /* These two as in gr_code. */
    int first_buffer;
} gr_variant;

/* Returns false if no named variant fits. */
bool gr_named_variant(const gr_plan *plan, gr_variant *variant);
gr_variant gr_program_variant(const gr_program *program);

/* Makes a program's variant the one for floats alone, which has only `lines`, if that fits. */
void gr_prefer_floats(const gr_plan *plan, gr_variant *variant);

/* 0, 1 or 2: which lane width interprets the program. */
int gr_program_part(const gr_program *program);
gr_variant gr_interpreter_variant(const gr_program *program, int part);

/* The rows of gpu/abi/named.h. */
typedef struct {
    int dtype, map, reducer;
    bool counted;
    int n_patterns;
    gr_kernel kernels[3]; /* Lines, short and columns. */
} gr_named;

/* Reads a plan's program as LOAD, a map or none, FOLD, and a counting FOLD or none. */
bool gr_read_as_named(const gr_plan *plan, gr_named *row);

/* Whether result `r`, from a fold of `dtype`, is as gr_usual_result describes. */
bool gr_is_usual_result(const gr_program *program, int r, int dtype);

extern gr_named gr_named_variants[];
extern const int gr_n_named_variants;

#endif
