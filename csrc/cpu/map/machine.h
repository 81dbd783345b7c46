/* The interpreter. It runs each instruction of a program over a whole block before the next. */
#ifndef GR_CPU_MACHINE_H
#define GR_CPU_MACHINE_H

#include "cpu/map/block.h"
#include "cpu/pool.h"

/* Receives the values of each FOLD or STORE, whose `a` is `target`. They and the mask (whose data
 * is NULL until a MASK) last until the machine's next instruction. Bools are 0 or 1. */
typedef void gr_cpu_sink(void *context, int target, gr_cpu_values values, gr_cpu_values mask);

/* Beside a buffer for each operand and each slot, a machine has its own: for the running value,
 * for the mask, and for the value being made. */
enum { GR_CPU_OWN_BUFFERS = 3, GR_CPU_MAX_BUFFERS = GR_MAX_SLOTS + GR_CPU_OWN_BUFFERS };

/* One thread's interpreter for one plan. */
typedef struct {
    const gr_plan *plan;
    gr_cpu_worker *worker;
    char *memory;
    int64_t buffer_bytes;
    /* Set it to have the rows of every value follow each other with no gap. Otherwise rows of
     * `least_run` elements or more are left where they lie. */
    bool is_flat;
    int least_run;
    bool leaves_bools;    /* Set it to load bools as they are, without making each 0 or 1. */
    bool leaves_casts;    /* Set it to skip every cast, for a sink that converts values itself. */
    int64_t offset_bytes; /* Is added to the address of each operand. */
    /* Set it if the last step is a multiplication that the sink can do as it reads long rows. The
     * sink is then given one side, and `factors` is the other, or NULL if the step was taken. */
    bool leaves_product;
    const char *factors;
    /* Whether a load also fetches what follows it in memory. The hardware keeps up with one stream
     * of reads by itself, but not with several that stop and start. */
    bool prefetches;
    /* Whether a function or a cast asks for the rows after its current one. */
    bool prefetches_rows;
    bool is_far; /* Whether the plan's arrays are too large for L2. */
    /* Set it if the program ends with a function, a cast or a lookup and then its only store. That
     * writes straight to the output wherever the block's rows allow, and then sets `has_stored`. */
    bool writes_in_place, has_stored;
    /* One bit for each array that may be read or written in place even with gaps between its
     * elements. Only for a program that passes them to a function and to nothing else. */
    uint64_t strided;
    uint32_t aligned; /* One bit for each operand that may be read where it lies. */
    /* The part of each broadcast operand that its buffer holds, which the next block may reuse. */
    struct {
        int64_t address, n_rows, n_columns;
    } held[GR_MAX_OPERANDS];
} gr_cpu_machine;

/* The room for a buffer. The gap keeps NumPy from taking neighbouring buffers to overlap, which
 * disables its vector loops, and keeps them from competing for the same cache sets. */
GR_INLINE int64_t gr_cpu_spaced(int64_t bytes)
{
    return gr_round_up(bytes, GR_CPU_ALIGNMENT) + GR_CPU_ALIGNMENT;
}

/* Cuts a buffer from the start of `*memory`. */
GR_INLINE char *gr_cpu_take(char **memory, int64_t bytes)
{
    char *taken = *memory;
    *memory += gr_cpu_spaced(bytes);
    return taken;
}

/* The size of the widest value that the program holds or folds. */
int gr_cpu_widest_itemsize(const gr_program *program);

/* The memory that a machine needs for blocks of up to `capacity` elements: a multiple of 64. */
int64_t gr_cpu_machine_bytes(const gr_program *program, int64_t capacity);

/* `memory` is aligned to 64 bytes. All the blocks of one machine use the same axes for their rows,
 * and for their columns; an operand with a zero stride must not change between them. */
void gr_cpu_machine_init(gr_cpu_machine *machine, const gr_plan *plan, int64_t capacity,
                         gr_cpu_worker *worker, char *memory);

/* The pairs that a custom op joins, with a dense plane for each field of each side. */
typedef struct {
    const gr_program *op;
    const uint8_t *inputs; /* As in gr_ordered_job. */
    int n_fields;
    char *const *left, *const *right;
    int64_t capacity;
} gr_cpu_pairing;

/* Makes a machine that runs the op over the first of those pairs, and fills in its `plan`. */
void gr_cpu_machine_init_op(gr_cpu_machine *machine, gr_plan *plan, gr_cpu_pairing pairs,
                            gr_cpu_worker *worker, char *memory);

/* Runs the program over a block of at least one element. Returns false, part of the way through,
 * if the worker has been stopped. */
bool gr_cpu_evaluate(gr_cpu_machine *machine, const gr_cpu_block *block, gr_cpu_sink *sink,
                     void *context);

#endif
