#include "core/assemble.h"

#include <stdlib.h>

enum { NONE = -1 };

/* One instruction, before slots are assigned. Its members hold the numbers of nodes, or NONE. */
typedef struct {
    gr_opcode opcode;
    int running; /* What must be the running value before it, or for a LOAD or CONST, after. */
    int gives, condition, b;
    int a;
    bool b_first;
    bool fetches; /* Whether `running` must first be taken from its slot or constant. */
} step;

typedef struct {
    int last_read; /* The last step that reads it from a slot, or NONE. */
    int slot;
} lifetime;

typedef struct {
    const gr_node *nodes;
    gr_program *program;
    gr_sources *sources;
    step *steps;
    int n_steps;
    lifetime *lifetimes;    /* For each node. */
    int held[GR_MAX_SLOTS]; /* The node in each slot, or NONE. */
    gr_error *err;
} assembler;

int gr_fail_too_large(gr_error *err, int limit, const char *what)
{
    return gr_fail(err, GR_VALUE_ERROR,
                   "too large for one pass: the limit is %d %s; split the work, storing part of "
                   "it with gr.lazy(...).compute()",
                   limit, what);
}

static bool is_constant(const gr_node *node)
{
    return node->op == GR_NODE_constant || node->op == GR_NODE_parameter ||
           node->op == GR_NODE_table;
}

/* --- Scheduling --- */

/* A condition has to be in a slot, even if it is a constant. */
static bool is_condition(const gr_node *nodes, int n_nodes, int number)
{
    for (int i = number + 1; nodes[number].dtype == GR_BOOL && i < n_nodes; i++)
        if (nodes[i].op == GR_NODE_select && nodes[i].args[0] == number) return true;
    return false;
}

static step step_for(const gr_node *nodes, int number, int running)
{
    const gr_node *node = &nodes[number];
    step s = {.opcode = GR_APPLY, .gives = number, .condition = NONE, .b = NONE, .a = node->op};
    if (node->n_args == 0) {
        s.opcode = is_constant(node) ? GR_CONST : GR_LOAD;
        s.running = number;
    } else if (node->n_args == 1) {
        s.running = node->args[0];
    } else {
        const int left = node->args[node->n_args - 2];
        const int right = node->args[node->n_args - 1];
        /* Whichever is already running stays so. A constant never needs to run. */
        s.b_first = left != running && (right == running || is_constant(&nodes[left]));
        s.running = s.b_first ? right : left;
        s.b = s.b_first ? left : right;
    }
    if (node->op == GR_NODE_cast) {
        s.opcode = GR_CAST;
        s.a = node->dtype;
    } else if (node->op == GR_NODE_select) {
        s.opcode = GR_SELECT;
        s.condition = node->args[0];
    } else if (node->op == GR_NODE_gather || node->op == GR_NODE_locate) {
        s.opcode = node->op == GR_NODE_gather ? GR_GATHER : GR_LOCATE;
        s.a = node->dtype;
        s.running = node->args[0];
        s.b = node->args[1];
        s.b_first = false;
    }
    return s;
}

/* Appends a step, notes what it reads from slots, and returns the running value after it. */
static int add_step(assembler *as, step s, int running)
{
    s.fetches = s.opcode != GR_LOAD && s.opcode != GR_CONST && s.running != running;
    const int reads[] = {s.fetches ? s.running : NONE, s.condition, s.b};
    for (int i = 0; i < 3; i++)
        if (reads[i] != NONE) as->lifetimes[reads[i]].last_read = as->n_steps;
    as->steps[as->n_steps++] = s;
    return s.gives == NONE ? s.running : s.gives;
}

/* Every node in turn, with each sink as early as it may come: at best, as its value is made. */
static void schedule(assembler *as, int n_nodes, const gr_sink *sinks, int n_sinks)
{
    int follows[GR_MAX_SINKS];
    int latest = 0;
    int barrier = 0; /* Only folds under one mask may change places. */
    for (int i = 0; i < n_sinks; i++) {
        latest = (int)gr_max(latest, sinks[i].node);
        if (sinks[i].opcode != GR_FOLD) barrier = latest;
        follows[i] = (int)gr_max(sinks[i].node, barrier);
    }
    int running = NONE;
    for (int number = 0; number < n_nodes; number++) {
        as->lifetimes[number].last_read = NONE;
        if (!is_constant(&as->nodes[number]) || is_condition(as->nodes, n_nodes, number))
            running = add_step(as, step_for(as->nodes, number, running), running);
        for (int i = 0; i < n_sinks; i++) {
            if (follows[i] != number) continue;
            const step s = {.opcode = sinks[i].opcode,
                            .running = sinks[i].node,
                            .gives = NONE,
                            .condition = NONE,
                            .b = NONE,
                            .a = sinks[i].index};
            running = add_step(as, s, running);
        }
    }
}

/* --- Writing instructions. Each function returns -1 past a limit. --- */

static int emit(assembler *as, gr_opcode opcode, int node, int a, int b, int flags)
{
    gr_program *p = as->program;
    if (a < 0 || b < 0) return -1;
    if (p->n_instructions == GR_MAX_INSTRUCTIONS)
        return gr_fail_too_large(as->err, GR_MAX_INSTRUCTIONS,
                                 "instructions (an operation takes one to five)");
    p->code[p->n_instructions++] = (gr_instruction){(uint8_t)opcode, as->nodes[node].dtype,
                                                    (uint8_t)a, (uint8_t)b, (uint8_t)flags};
    return 0;
}

static int new_operand(assembler *as, const gr_node *node)
{
    gr_program *p = as->program;
    if (p->n_operands == GR_MAX_OPERANDS)
        return gr_fail_too_large(as->err, GR_MAX_OPERANDS, "array operands");
    p->operands[p->n_operands] = (gr_operand){node->dtype, node->op == GR_NODE_counter};
    as->sources->operands[p->n_operands] = node->args[0];
    return p->n_operands++;
}

/* The slot or the constant that holds a node's value. */
static int holder_of(assembler *as, int number)
{
    const gr_node *node = &as->nodes[number];
    gr_program *p = as->program;
    if (!is_constant(node)) return as->lifetimes[number].slot;
    for (int i = 0; i < p->n_constants; i++)
        if (as->sources->constants[i] == node->args[0]) return i;
    const bool is_table = node->op == GR_NODE_table;
    const int first = p->n_constants;
    p->n_constants += is_table ? GR_TABLE_CONSTANTS : 1;
    if (p->n_constants > GR_MAX_CONSTANTS)
        return gr_fail_too_large(as->err, GR_MAX_CONSTANTS, "different constants");
    for (int i = first; i < p->n_constants; i++) {
        as->sources->constants[i] = node->args[0];
        as->sources->is_table[i] = is_table;
    }
    return first;
}

static int write_step(assembler *as, const step *s)
{
    const gr_opcode fetch = is_constant(&as->nodes[s->running]) ? GR_CONST : GR_GET;
    if (s->fetches && emit(as, fetch, s->running, holder_of(as, s->running), 0, 0) < 0) return -1;
    int a = s->a;
    if (s->opcode == GR_LOAD) a = new_operand(as, &as->nodes[s->running]);
    if (s->opcode == GR_CONST) a = holder_of(as, s->running);
    if (s->opcode == GR_SELECT) a = as->lifetimes[s->condition].slot;
    if (s->b == NONE) return emit(as, s->opcode, s->running, a, 0, 0);
    const int flags =
        (s->b_first ? GR_B_FIRST : 0) | (is_constant(&as->nodes[s->b]) ? GR_B_IS_CONSTANT : 0);
    return emit(as, s->opcode, s->running, a, holder_of(as, s->b), flags);
}

/* Keeps the running value, made by step `position`, in the first slot that no later step reads. */
static int put(assembler *as, int number, int position)
{
    for (int slot = 0; slot < GR_MAX_SLOTS; slot++) {
        const int held = as->held[slot];
        if (held != NONE && as->lifetimes[held].last_read > position) continue;
        as->held[slot] = number;
        as->lifetimes[number].slot = slot;
        return emit(as, GR_PUT, number, slot, 0, 0);
    }
    return gr_fail_too_large(as->err, GR_MAX_SLOTS, "values that are needed at once");
}

static int write_steps(assembler *as)
{
    for (int slot = 0; slot < GR_MAX_SLOTS; slot++) as->held[slot] = NONE;
    for (int position = 0; position < as->n_steps; position++) {
        const step *s = &as->steps[position];
        if (write_step(as, s) < 0) return -1;
        const bool is_kept = s->gives != NONE && as->lifetimes[s->gives].last_read != NONE;
        if (is_kept && put(as, s->gives, position) < 0) return -1;
    }
    return 0;
}

int gr_assemble(const gr_node *nodes, int n_nodes, const gr_sink *sinks, int n_sinks,
                gr_program *program, gr_sources *sources, gr_error *err)
{
    assembler as = {.nodes = nodes, .program = program, .sources = sources, .err = err};
    as.steps = calloc((size_t)n_nodes + GR_MAX_SINKS, sizeof *as.steps);
    as.lifetimes = calloc((size_t)n_nodes + 1, sizeof *as.lifetimes);
    int status = -1;
    if (as.steps && as.lifetimes) {
        schedule(&as, n_nodes, sinks, n_sinks);
        status = write_steps(&as);
    } else {
        gr_fail(err, GR_MEMORY_ERROR, "out of host memory");
    }
    free(as.steps);
    free(as.lifetimes);
    return status;
}
