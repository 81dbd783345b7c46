#include "cpu/map/machine.h"

#include "cpu/map/apply.h"
#include "cpu/map/lookup.h"
#include "cpu/vector/isa.h"

int gr_cpu_widest_itemsize(const gr_program *program)
{
    int widest = 1;
    for (unsigned rest = program->dtypes; rest; rest &= rest - 1)
        widest = (int)gr_max(widest, gr_cpu_fold_itemsize(__builtin_ctz(rest)));
    return widest;
}

static bool is_far(const gr_plan *plan)
{
    const int64_t elements = plan->n_kept_elements * plan->n_reduced_elements;
    return elements > GR_CPU_NEAR_BYTES ||
           elements * gr_cpu_widest_itemsize(plan->program) > GR_CPU_NEAR_BYTES;
}

static int count_buffers(const gr_program *program)
{
    return program->n_operands + program->n_slots + GR_CPU_OWN_BUFFERS;
}

static int64_t buffer_bytes(const gr_program *program, int64_t capacity)
{
    return gr_cpu_spaced(capacity * gr_cpu_widest_itemsize(program));
}

int64_t gr_cpu_machine_bytes(const gr_program *program, int64_t capacity)
{
    return count_buffers(program) * buffer_bytes(program, capacity);
}

static bool is_aligned(const gr_plan *plan, int k)
{
    const int dtype = plan->program->operands[k].dtype;
    int64_t bits = plan->address[k];
    for (int d = 0; d < plan->n_kept; d++) bits |= plan->kept[d].stride_bytes[k];
    for (int d = 0; d < plan->n_reduced; d++) bits |= plan->reduced[d].stride_bytes[k];
    const int alignment = gr_itemsize(dtype) / (gr_dtype_in(dtype, GR_COMPLEXES) ? 2 : 1);
    return (bits & (alignment - 1)) == 0;
}

void gr_cpu_machine_init(gr_cpu_machine *machine, const gr_plan *plan, int64_t capacity,
                         gr_cpu_worker *worker, char *memory)
{
    const gr_program *program = plan->program;
    machine->plan = plan;
    machine->worker = worker;
    machine->memory = memory;
    machine->buffer_bytes = buffer_bytes(program, capacity);
    machine->is_flat = machine->leaves_bools = machine->leaves_casts = machine->prefetches = false;
    machine->prefetches_rows = machine->writes_in_place = machine->has_stored = false;
    machine->leaves_product = false;
    machine->factors = NULL;
    machine->is_far = is_far(plan);
    machine->least_run = GR_CPU_LONG_RUN;
    machine->offset_bytes = 0;
    machine->strided = 0;
    machine->aligned = 0;
    /* One store could overwrite an operand that a later store still needs. */
    const bool copies = program->n_folds == 0 && program->n_outputs > 1;
    for (int k = 0; k < program->n_operands; k++) {
        machine->held[k].n_rows = 0;
        if (!copies && !program->operands[k].is_counter && !((plan->swapped >> k) & 1))
            machine->aligned |= (uint32_t)is_aligned(plan, k) << k;
    }
}

void gr_cpu_machine_init_op(gr_cpu_machine *machine, gr_plan *plan, gr_cpu_pairing pairs,
                            gr_cpu_worker *worker, char *memory)
{
    plan->program = pairs.op;
    plan->swapped = 0;
    plan->n_kept = 1;
    plan->n_reduced = 0;
    plan->n_kept_elements = plan->kept[0].extent = pairs.capacity;
    plan->n_reduced_elements = 1;
    for (int k = 0; k < pairs.op->n_operands; k++) {
        const int input = pairs.inputs[k], field = input % pairs.n_fields;
        plan->address[k] = (intptr_t)(input < pairs.n_fields ? pairs.left : pairs.right)[field];
        plan->kept[0].stride_bytes[k] = gr_itemsize(pairs.op->operands[k].dtype);
    }
    gr_cpu_machine_init(machine, plan, pairs.capacity, worker, memory);
    machine->aligned = UINT32_MAX; /* Its stores go elsewhere, so no operand needs a copy. */
}

/* Slots share buffers with the running value, so that GET and PUT copy nothing. */
enum { BORROWED = GR_CPU_MAX_BUFFERS };

typedef struct {
    const char *data;
    int64_t pitch_bytes;
    int64_t stride_bytes; /* The item size, but zero for a constant, and any for a strided array. */
    int buffer;           /* BORROWED for an array or a constant. */
} value;

/* The machine, part of the way through one block. */
typedef struct {
    gr_cpu_machine *machine;
    const gr_cpu_block *block;
    int64_t n_rows, n_columns;
    value running, mask, slots[GR_MAX_SLOTS];
    uint8_t users[GR_CPU_MAX_BUFFERS + 1];
} frame;

GR_INLINE void assign(frame *f, value *to, value from)
{
    f->users[to->buffer]--;
    f->users[from.buffer]++;
    *to = from;
}

static char *buffer_at(const gr_cpu_machine *machine, int index)
{
    return machine->memory + index * machine->buffer_bytes;
}

static value fresh(const frame *f, int dtype)
{
    int buffer = 0;
    while (f->users[buffer] > 0) buffer++;
    const int itemsize = gr_itemsize(dtype);
    return (value){buffer_at(f->machine, f->machine->plan->program->n_operands + buffer),
                   f->n_columns * itemsize, itemsize, buffer};
}

static char *row_of(value v, int64_t row) { return (char *)v.data + row * v.pitch_bytes; }

/* How to loop over values: as one long row where none has gaps. */
typedef struct {
    int64_t n_rows;
    intptr_t length;
} sweep;

static sweep sweep_over(const frame *f, value a, value b, value c)
{
    const int64_t n = f->n_columns;
    const bool is_flat = a.pitch_bytes == n * a.stride_bytes &&
                         b.pitch_bytes == n * b.stride_bytes && c.pitch_bytes == n * c.stride_bytes;
    return is_flat ? (sweep){1, f->n_rows * n} : (sweep){f->n_rows, n};
}

static void prefetch_row(const frame *f, value v, int64_t row)
{
    if (v.buffer != BORROWED || row >= f->n_rows) return;
    const int64_t bytes = f->n_columns * v.stride_bytes;
    if (gr_abs(v.pitch_bytes) > 2 * bytes) gr_cpu_prefetch_runs(row_of(v, row), 0, 1, bytes);
}

static void convert(const frame *f, value to, int to_dtype, value from, int from_dtype)
{
    const sweep s = sweep_over(f, to, from, from);
    for (int64_t r = 0; r < s.n_rows; r++) {
        if (f->machine->prefetches_rows && s.n_rows > 1) {
            prefetch_row(f, to, r + GR_CPU_ROWS_AHEAD);
            prefetch_row(f, from, r + GR_CPU_ROWS_AHEAD);
        }
        gr_cpu_isa->cast(row_of(to, r), to_dtype, row_of(from, r), from_dtype, s.length);
    }
}

static bool lies_dense(const frame *f, gr_cpu_place place, int itemsize)
{
    if (!place.is_regular || (place.column_stride_bytes != itemsize && f->n_columns > 1))
        return false;
    return f->n_rows == 1 || place.row_stride_bytes == f->n_columns * itemsize ||
           (!f->machine->is_flat && f->n_columns >= f->machine->least_run);
}

static bool lies_strided(const frame *f, gr_cpu_place place, int k)
{
    return ((f->machine->strided >> k) & 1) && place.is_regular && f->n_columns > 1;
}

static value in_place(const frame *f, gr_cpu_place place, int64_t stride_bytes)
{
    const int64_t pitch_bytes =
        f->n_rows > 1 ? place.row_stride_bytes : f->n_columns * stride_bytes;
    return (value){gr_cpu_pointer(place.address), pitch_bytes, stride_bytes, BORROWED};
}

/* Whether the operand's buffer holds this block already. If not, the caller must fill it. */
static bool still_held(const frame *f, int k, gr_cpu_place place)
{
    gr_cpu_machine *m = f->machine;
    const bool is_broadcast = place.is_regular && (place.column_stride_bytes == 0 ||
                                                   (place.row_stride_bytes == 0 && f->n_rows > 1));
    if (is_broadcast && m->held[k].n_rows >= f->n_rows && m->held[k].n_columns == f->n_columns &&
        m->held[k].address == place.address)
        return true;
    m->held[k].address = place.address;
    m->held[k].n_rows = is_broadcast ? f->n_rows : 0;
    m->held[k].n_columns = f->n_columns;
    return false;
}

/* Fetches the next block along the rows into L2. */
static void prefetch_after(const frame *f, value v)
{
    const sweep s = sweep_over(f, v, v, v);
    const int64_t bytes = s.length * v.stride_bytes;
    for (int64_t offset = bytes; offset < 2 * bytes; offset += 64)
        for (int64_t r = 0; r < s.n_rows; r++) __builtin_prefetch(row_of(v, r) + offset, 0, 2);
}

GR_INLINE value load(const frame *f, int k)
{
    const gr_plan *plan = f->machine->plan;
    const gr_operand operand = plan->program->operands[k];
    const int itemsize = gr_itemsize(operand.dtype);
    const gr_cpu_array array = {k, plan->address[k] + f->machine->offset_bytes, itemsize,
                                operand.is_counter, f->machine->is_far};
    const gr_cpu_place place = gr_cpu_place_of(f->block, array);
    char *buffer = buffer_at(f->machine, k);
    const value copy = {buffer, f->n_columns * itemsize, itemsize, BORROWED};

    const bool cleans = operand.dtype == GR_BOOL && !f->machine->leaves_bools;
    const bool may_stay = (f->machine->aligned >> k) & 1;
    if (may_stay && !cleans && lies_strided(f, place, k))
        return in_place(f, place, place.column_stride_bytes);
    value source = copy;
    if (may_stay && lies_dense(f, place, itemsize)) {
        source = in_place(f, place, itemsize);
        if (f->machine->prefetches) prefetch_after(f, source);
        if (!cleans) return source;
        f->machine->held[k].n_rows = 0;
    } else {
        if (still_held(f, k, place)) return copy;
        gr_cpu_gather(f->block, array, buffer);
        if ((plan->swapped >> k) & 1)
            gr_cpu_isa->swap_bytes(buffer, operand.dtype, f->n_rows * f->n_columns);
    }
    if (cleans) convert(f, copy, GR_BOOL, source, GR_BOOL);
    return copy;
}

static value constant(const frame *f, int index)
{
    return (value){(const char *)&f->machine->plan->program->constants[index], 0, 0, BORROWED};
}

static value filled(const frame *f, gr_instruction in)
{
    const value result = fresh(f, in.dtype);
    const int itemsize = gr_itemsize(in.dtype);
    gr_cpu_isa->copy((gr_cpu_grid){(intptr_t)result.data, 0, itemsize},
                     (gr_cpu_grid){(intptr_t)constant(f, in.a).data, 0, 0}, 1,
                     f->n_rows * f->n_columns, itemsize);
    return result;
}

/* Where the value that is about to be stored should be made: in the output, or else in `buffer`. */
static value destination(const frame *f, value buffer)
{
    gr_cpu_machine *machine = f->machine;
    const int itemsize = (int)buffer.stride_bytes;
    const gr_cpu_array output = gr_cpu_output(machine->plan, 0, itemsize);
    const gr_cpu_place place = gr_cpu_place_of(f->block, output);
    const bool is_dense = lies_dense(f, place, itemsize);
    machine->has_stored = is_dense || lies_strided(f, place, output.k);
    if (!machine->has_stored) return buffer;
    return in_place(f, place, is_dense ? itemsize : place.column_stride_bytes);
}

static value cast(const frame *f, gr_instruction in, bool stores)
{
    const bool keeps_bits = gr_dtype_in(in.a, GR_WORDS) && gr_dtype_in(in.dtype, GR_WORDS) &&
                            gr_itemsize(in.a) == gr_itemsize(in.dtype);
    if (in.a == in.dtype || f->machine->leaves_casts || (keeps_bits && !stores)) return f->running;
    const value result = stores ? destination(f, fresh(f, in.a)) : fresh(f, in.a);
    convert(f, result, in.a, f->running, in.dtype);
    return result;
}

static value second_argument(const frame *f, gr_instruction in)
{
    return in.flags & GR_B_IS_CONSTANT ? constant(f, in.b) : f->slots[in.b];
}

static value apply(const frame *f, gr_instruction in, bool stores)
{
    const int arity = gr_functions[in.a].arity;
    const int result_dtype = gr_function_result(in.a, in.dtype);
    /* Working in place keeps a chain of functions within one buffer's worth of cache. */
    const bool reuses = result_dtype == in.dtype && f->running.buffer != BORROWED &&
                        f->users[f->running.buffer] == 1;
    value result = reuses ? f->running : fresh(f, result_dtype);
    if (stores) result = destination(f, result);
    value values[] = {f->running, result, result};
    if (arity == 2) {
        const bool b_first = in.flags & GR_B_FIRST;
        values[0] = b_first ? second_argument(f, in) : f->running;
        values[1] = b_first ? f->running : second_argument(f, in);
    }
    const intptr_t strides[] = {values[0].stride_bytes, values[1].stride_bytes,
                                values[2].stride_bytes};
    const gr_cpu_function function = gr_cpu_functions[in.a][in.dtype];
    const sweep s = sweep_over(f, values[0], values[1], values[2]);
    for (int64_t r = 0; r < s.n_rows; r++) {
        if (f->machine->prefetches_rows && s.n_rows > 1)
            for (int i = 0; i <= arity; i++) prefetch_row(f, values[i], r + GR_CPU_ROWS_AHEAD);
        char *rows[] = {row_of(values[0], r), row_of(values[1], r), row_of(values[2], r)};
        function.run(rows, &s.length, strides, function.data);
    }
    return result;
}

static bool leaves_product(const frame *f, int i)
{
    gr_cpu_machine *machine = f->machine;
    const gr_program *program = machine->plan->program;
    if (!machine->leaves_product || i != program->n_instructions - 2) return false;
    const value b = second_argument(f, program->code[i]);
    const bool lie_alike = b.pitch_bytes == f->running.pitch_bytes;
    machine->factors =
        lie_alike && b.stride_bytes != 0 && f->n_columns > GR_CPU_SHORT_ROW ? b.data : NULL;
    return machine->factors;
}

static value selected(const frame *f, gr_instruction in)
{
    const value result = fresh(f, in.dtype);
    const value mask = f->slots[in.a];
    const value b = second_argument(f, in);
    const sweep s = sweep_over(f, f->running, b, mask);
    for (int64_t r = 0; r < s.n_rows; r++)
        gr_cpu_isa->select(row_of(result, r), (const uint8_t *)row_of(mask, r),
                           in.flags & GR_B_FIRST, row_of(f->running, r), row_of(b, r),
                           b.stride_bytes == 0, gr_itemsize(in.dtype), s.length);
    return result;
}

static value looked_up(const frame *f, gr_instruction in, bool stores)
{
    const value result = stores ? destination(f, fresh(f, in.a)) : fresh(f, in.a);
    const sweep s = sweep_over(f, result, f->running, f->running);
    for (int64_t r = 0; r < s.n_rows; r++)
        gr_cpu_look_up(f->machine->plan->program, in, row_of(result, r), row_of(f->running, r),
                       s.length);
    return result;
}

static gr_cpu_values values_of(value v) { return (gr_cpu_values){v.data, v.pitch_bytes}; }

bool gr_cpu_evaluate(gr_cpu_machine *machine, const gr_cpu_block *block, gr_cpu_sink *sink,
                     void *context)
{
    const gr_program *program = machine->plan->program;
    /* Only what the program uses is initialised: the whole frame would show in a small call. */
    frame f;
    f.machine = machine;
    f.block = block;
    f.n_rows = block->rows.count;
    f.n_columns = block->columns.count;
    f.running = f.mask = (value){.buffer = BORROWED};
    for (int i = 0; i < program->n_slots; i++) f.slots[i] = f.running;
    memset(f.users, 0, (size_t)(count_buffers(program) - program->n_operands));
    f.users[BORROWED] = 0;

    for (int i = 0; i < program->n_instructions; i++) {
        if (i % GR_CPU_INSTRUCTIONS_PER_CHECK == 0 && gr_cpu_stopped(machine->worker)) return false;
        const gr_instruction in = program->code[i];
        const bool stores = machine->writes_in_place && i == program->n_instructions - 2;
        switch (in.opcode) {
        case GR_LOAD: assign(&f, &f.running, load(&f, in.a)); break;
        case GR_CONST: assign(&f, &f.running, filled(&f, in)); break;
        case GR_GET: assign(&f, &f.running, f.slots[in.a]); break;
        case GR_PUT: assign(&f, &f.slots[in.a], f.running); break;
        case GR_CAST: assign(&f, &f.running, cast(&f, in, stores)); break;
        case GR_APPLY:
            if (!leaves_product(&f, i)) assign(&f, &f.running, apply(&f, in, stores));
            break;
        case GR_SELECT: assign(&f, &f.running, selected(&f, in)); break;
        case GR_GATHER:
        case GR_LOCATE: assign(&f, &f.running, looked_up(&f, in, stores)); break;
        case GR_MASK: assign(&f, &f.mask, f.running); break;
        default: sink(context, in.a, values_of(f.running), values_of(f.mask)); break;
        }
    }
    return true;
}
