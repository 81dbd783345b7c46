#include "core/subprogram.h"

#include <stdlib.h>

#include "core/assemble.h"

enum { NONE = -1 };

typedef struct {
    gr_node node;
    int depth;
    int number; /* In the part's graph, or NONE. */
    int parent; /* From which it was reached, while it is being numbered. */
} vertex;

/* A program, read back into the graph that it was assembled from. */
typedef struct {
    vertex *vertices;
    int count;
    int values[GR_MAX_FOLDS], masks[GR_MAX_FOLDS]; /* Of each fold. */
    int sequence[GR_MAX_FOLDS];                    /* The folds, as the code comes to them. */
    gr_node *numbered;
    int n_numbered;
} graph;

uint64_t gr_folds_of(const gr_program *program, uint64_t results)
{
    uint64_t folds = 0;
    for (; results; results &= results - 1) {
        const gr_result *result = &program->results[__builtin_ctzll(results)];
        folds |= UINT64_C(1) << result->first | UINT64_C(1) << gr_second_fold(result);
    }
    return folds;
}

/* --- Reading code back --- */

static int add_vertex(graph *g, gr_node node)
{
    int depth = 0;
    for (int i = 0; i < node.n_args; i++)
        depth = (int)gr_max(depth, g->vertices[node.args[i]].depth + 1);
    g->vertices[g->count] = (vertex){node, depth, NONE, NONE};
    return g->count++;
}

static int add_leaf(graph *g, int op, int dtype, int input)
{
    for (int v = 0; v < g->count; v++) {
        const gr_node *known = &g->vertices[v].node;
        if (known->op == op && known->dtype == dtype && known->args[0] == input) return v;
    }
    return add_vertex(g, (gr_node){(uint8_t)op, (uint8_t)dtype, 0, {input}});
}

/* For an APPLY or a SELECT. */
static int add_operation(graph *g, gr_instruction in, int value, const int *slots)
{
    gr_node node = {GR_NODE_select, in.dtype, 3, {0}};
    if (in.opcode == GR_APPLY) {
        node = (gr_node){in.a,
                         (uint8_t)gr_function_result(in.a, in.dtype),
                         (uint16_t)gr_functions[in.a].arity,
                         {value}};
        if (node.n_args == 1) return add_vertex(g, node);
    } else {
        node.args[0] = slots[in.a];
    }
    const int b =
        in.flags & GR_B_IS_CONSTANT ? add_leaf(g, GR_NODE_constant, in.dtype, in.b) : slots[in.b];
    node.args[node.n_args - 2] = in.flags & GR_B_FIRST ? b : value;
    node.args[node.n_args - 1] = in.flags & GR_B_FIRST ? value : b;
    return add_vertex(g, node);
}

static int add_lookup(graph *g, gr_instruction in, int index)
{
    const uint8_t op = in.opcode == GR_GATHER ? GR_NODE_gather : GR_NODE_locate;
    return add_vertex(g, (gr_node){op, in.a, 2, {index, add_leaf(g, GR_NODE_table, in.a, in.b)}});
}

static void read_code(graph *g, const gr_program *program)
{
    int slots[GR_MAX_SLOTS] = {0};
    int value = 0, mask = NONE, n_folds = 0;
    for (int i = 0; i < program->n_instructions; i++) {
        const gr_instruction in = program->code[i];
        switch (in.opcode) {
        case GR_LOAD:
            value = add_leaf(g, program->operands[in.a].is_counter ? GR_NODE_counter : GR_NODE_load,
                             in.dtype, in.a);
            break;
        case GR_CONST: value = add_leaf(g, GR_NODE_constant, in.dtype, in.a); break;
        case GR_GET: value = slots[in.a]; break;
        case GR_PUT: slots[in.a] = value; break;
        case GR_CAST: value = add_vertex(g, (gr_node){GR_NODE_cast, in.a, 1, {value}}); break;
        case GR_GATHER:
        case GR_LOCATE: value = add_lookup(g, in, value); break;
        case GR_MASK: mask = value; break;
        case GR_FOLD:
            g->values[in.a] = value;
            g->masks[in.a] = mask;
            g->sequence[n_folds++] = in.a;
            break;
        default: value = add_operation(g, in, value, slots); break;
        }
    }
}

/* --- Numbering the part --- */

static int next_argument(const graph *g, const gr_node *parent)
{
    int next = NONE, most = -1;
    for (int i = 0; i < parent->n_args; i++) {
        const vertex *arg = &g->vertices[parent->args[i]];
        const int urgency = gr_argument_urgency(parent->op, i, arg->depth);
        if (arg->number != NONE || urgency < most) continue;
        next = parent->args[i];
        most = urgency;
    }
    return next;
}

/* Numbers a vertex after all that it is made from, and returns its number. */
static int number_from(graph *g, int root)
{
    for (int v = root; g->vertices[root].number == NONE;) {
        vertex *own = &g->vertices[v];
        const int next = next_argument(g, &own->node);
        if (next != NONE) {
            g->vertices[next].parent = v;
            v = next;
            continue;
        }
        gr_node node = own->node;
        for (int i = 0; i < node.n_args; i++) node.args[i] = g->vertices[node.args[i]].number;
        own->number = g->n_numbered;
        g->numbered[g->n_numbered++] = node;
        v = own->parent;
    }
    return g->vertices[root].number;
}

/* The part's number for a fold of the whole. `taken` lists those that it has so far. */
static uint8_t take_fold(const gr_program *whole, int j, gr_program *part, int *taken)
{
    for (int i = 0; i < part->n_folds; i++)
        if (taken[i] == j) return (uint8_t)i;
    taken[part->n_folds] = j;
    part->folds[part->n_folds] = whole->folds[j];
    return (uint8_t)part->n_folds++;
}

/* The masks come in the whole's order, since one can be replaced but not lifted. */
static int list_sinks(graph *g, const gr_program *whole, int n_taken, const int *taken,
                      gr_sink *sinks)
{
    int count = 0, in_force = NONE;
    uint64_t listed = 0;
    for (int turn = 0; turn < whole->n_folds; turn++) {
        const int mask = g->masks[g->sequence[turn]];
        for (int i = 0; i < n_taken; i++) {
            if (g->masks[taken[i]] != mask || (listed >> i & 1)) continue;
            if (mask != in_force) sinks[count++] = (gr_sink){GR_MASK, number_from(g, mask), 0};
            sinks[count++] = (gr_sink){GR_FOLD, number_from(g, g->values[taken[i]]), i};
            in_force = mask;
            listed |= UINT64_C(1) << i;
        }
    }
    return count;
}

static int assemble_part(graph *g, const gr_program *whole, uint64_t results, gr_program *part,
                         int *origins, gr_error *err)
{
    int taken[GR_MAX_FOLDS];
    part->n_instructions = part->n_constants = part->n_operands = 0;
    part->n_folds = part->n_results = 0;
    for (; results; results &= results - 1) {
        gr_result result = whole->results[__builtin_ctzll(results)];
        result.first = take_fold(whole, result.first, part, taken);
        if (result.second != GR_NO_FOLD)
            result.second = take_fold(whole, result.second, part, taken);
        part->results[part->n_results++] = result;
    }
    gr_sink sinks[GR_MAX_SINKS];
    gr_sources sources;
    const int n_sinks = list_sinks(g, whole, part->n_folds, taken, sinks);
    if (gr_assemble(g->numbered, g->n_numbered, sinks, n_sinks, part, &sources, err) < 0) return -1;
    for (int k = 0; k < part->n_operands; k++) origins[k] = sources.operands[k];
    for (int i = 0, count = 0; i < part->n_constants; i += count) {
        count = sources.is_table[i] ? GR_TABLE_CONSTANTS : 1;
        memcpy(part->constants + i, whole->constants + sources.constants[i],
               (size_t)count * sizeof(gr_constant));
    }
    return gr_program_check(part, err);
}

int gr_subprogram(const gr_program *whole, uint64_t results, gr_program *part, int *origins,
                  gr_error *err)
{
    /* An instruction makes one node, and may bring in a constant. */
    const size_t most = 2 * (size_t)whole->n_instructions;
    graph g = {.vertices = calloc(most, sizeof(vertex)), .numbered = calloc(most, sizeof(gr_node))};
    int status = -1;
    if (g.vertices && g.numbered) {
        read_code(&g, whole);
        status = assemble_part(&g, whole, results, part, origins, err);
    } else {
        gr_fail(err, GR_MEMORY_ERROR, "out of host memory");
    }
    free(g.vertices);
    free(g.numbered);
    return status;
}
