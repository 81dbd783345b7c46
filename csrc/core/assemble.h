/* From a graph to a program. The graph is numbered: each node comes after its arguments, and no two
 * are equal. */
#ifndef GR_ASSEMBLE_H
#define GR_ASSEMBLE_H

#include "core/program.h"

/* What a node may be besides a function. Columns: name, the number of arguments. Those with none
 * are leaves, and read one of the graph's inputs. */
#define GR_NODE_OPS(X)                                                                             \
    X(load, 0)      /* An array. */                                                                \
    X(inner, 0)     /* An inner reduction, whose results are an array by the time it runs. */      \
    X(counter, 0)   /* An int64 operand with no memory. */                                         \
    X(constant, 0)  /* One value, known now. */                                                    \
    X(parameter, 0) /* One value, known when the program runs. */                                  \
    X(cast, 1)                                                                                     \
    X(select, 3) /* A condition, then the values where it is true and false. */                    \
    X(table, 0)  /* A vector to read at computed indices. */                                       \
    X(gather, 2) /* An index, then a table of elements. */                                         \
    X(locate, 2) /* An index, then a table that is a counter. */

#define GR_NODE_OP_ID(name, arity) GR_NODE_##name,
enum { GR_LAST_FUNCTION = GR_FUNCTION_COUNT - 1, GR_NODE_OPS(GR_NODE_OP_ID) GR_NODE_OP_COUNT };

typedef struct {
    uint8_t op, dtype;
    uint16_t n_args;
    int32_t args[3]; /* The numbers of nodes. A leaf has its input's in the first. */
} gr_node;

/* Of a node's arguments, the most urgent is numbered first, and of equals the last. That is the
 * deepest, so that few values wait in slots; or a condition, which has to wait in one anyway. */
GR_INLINE int gr_argument_urgency(int op, int position, int depth)
{
    return op == GR_NODE_select && position == 0 ? INT32_MAX : depth;
}

/* What becomes of a node's value. */
typedef struct {
    gr_opcode opcode; /* MASK, FOLD or STORE. */
    int node;
    int index; /* Of the fold or the output. */
} gr_sink;

enum { GR_MAX_SINKS = 2 * GR_MAX_FOLDS };

/* The input that each of a program's operands and constants comes from. */
typedef struct {
    int32_t operands[GR_MAX_OPERANDS], constants[GR_MAX_CONSTANTS];
    bool is_table[GR_MAX_CONSTANTS]; /* Whether the constant is one of those that a table takes. */
} gr_sources;

/* Writes the instructions and operands, and counts the constants, of a program that has none. */
int gr_assemble(const gr_node *nodes, int n_nodes, const gr_sink *sinks, int n_sinks,
                gr_program *program, gr_sources *sources, gr_error *err);

/* Fails with the error that tells a user of a limit. */
int gr_fail_too_large(gr_error *err, int limit, const char *what);

#endif
