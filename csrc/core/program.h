/* A program says what to do with each element: load, map, then fold or store. It is code for a
 * machine with one running value and some numbered slots, and knows nothing of shapes. */
#ifndef GR_PROGRAM_H
#define GR_PROGRAM_H

#include "core/error.h"
#include "core/functions.h"
#include "core/state.h"
#include "core/table.h"

enum {
    GR_MAX_INSTRUCTIONS = 1536,
    GR_MAX_CONSTANTS = 256,
    GR_MAX_SLOTS = 128,
    GR_MAX_OPERANDS = 32,
    GR_MAX_FOLDS = 32,
    GR_MAX_OUTPUTS = 32, /* Results, or else stores: a program has only one of the two. */
};

/* `dtype` is always that of the running value: after a LOAD, CONST or GET, else before. */
#define GR_OPCODES(X)                                                                              \
    X(LOAD)   /* value = operand `a` */                                                            \
    X(CONST)  /* value = constant `a` */                                                           \
    X(GET)    /* value = slot `a` */                                                               \
    X(PUT)    /* slot `a` = value */                                                               \
    X(CAST)   /* value = value.astype(dtype `a`), between any two dtypes */                        \
    X(APPLY)  /* value = function `a` of value and, if it is binary, slot or constant `b` */       \
    X(SELECT) /* value = value where the bool in slot `a` is set, else slot or constant `b` */     \
    X(MASK)   /* Later folds see only elements where the value, a bool, is set. Replaces the */    \
              /* mask before it. */                                                                \
    X(FOLD)   /* Fold `a` takes the value. Each fold is named by exactly one instruction. */       \
    X(STORE)  /* output `a` = value */                                                             \
    X(GATHER) /* value = element `value`, of dtype `a`, of the table at constant `b` */            \
    X(LOCATE) /* The same for a table that is a counter: value = where that element lies */

#define GR_OPCODE_ID(name) GR_##name,
typedef enum { GR_OPCODES(GR_OPCODE_ID) GR_OPCODE_COUNT } gr_opcode;

/* Flags of APPLY and SELECT. GATHER and LOCATE always have the first alone. */
enum {
    GR_B_IS_CONSTANT = 1,
    GR_B_FIRST = 2, /* `b` and the running value change places. */
};

typedef struct {
    uint8_t opcode, dtype, a, b, flags;
} gr_instruction;

typedef struct {
    uint8_t dtype;
    bool is_counter; /* An int64 with no memory: the value of an element is its "address". */
} gr_operand;

/* An element as it lies in memory, at the start of 16 bytes that are otherwise zero. */
typedef struct {
    uint64_t words[2];
} gr_constant;

/* How many constants a table takes. */
enum { GR_TABLE_CONSTANTS = (sizeof(gr_table) + sizeof(gr_constant) - 1) / sizeof(gr_constant) };

typedef struct {
    int n_instructions, n_constants, n_operands, n_folds, n_results;
    gr_instruction code[GR_MAX_INSTRUCTIONS];
    gr_constant constants[GR_MAX_CONSTANTS];
    gr_operand operands[GR_MAX_OPERANDS];
    gr_fold folds[GR_MAX_FOLDS];
    gr_result results[GR_MAX_OUTPUTS];

    /* Worked out by gr_program_check. */
    int n_slots, n_outputs;
    uint8_t output_dtypes[GR_MAX_OUTPUTS];
    unsigned dtypes; /* Every dtype that the running value takes. */
    bool has_mask, needs_index, has_tables;
    bool has_fields; /* Then all its folds are fields, and it has no outputs. */
    int state_words; /* Of all folds together. */
    uint8_t state_offsets[GR_MAX_FOLDS];
} gr_program;

GR_INLINE bool gr_reads_table(int opcode) { return opcode == GR_GATHER || opcode == GR_LOCATE; }

GR_INLINE gr_table gr_table_of(const gr_program *program, gr_instruction in)
{
    gr_table table;
    memcpy(&table, program->constants + in.b, sizeof table);
    return table;
}

/* Indexed by gr_reducer, "field" included. */
extern const char *const gr_reducer_names[GR_REDUCER_COUNT + 1];

/* Checks every index and dtype, so that a back end can trust them, and fills in the rest. */
int gr_program_check(gr_program *program, gr_error *err);

/* Whether any of its results may depend on the order of folding. */
GR_INLINE bool gr_program_rounds(const gr_program *program)
{
    for (int j = 0; j < program->n_folds; j++)
        if (gr_reducer_rounds(program->folds[j].reducer)) return true;
    return false;
}

/* Skips the unused parts of the long arrays, whose copying would show in a small call's time. */
void gr_program_copy(gr_program *to, const gr_program *from);

/* Writes one element of result `r`, from the `state_words` words of all the folds. */
void gr_program_finish(const gr_program *program, int r, const uint64_t *states, int64_t length,
                       void *at);

#endif
