#include "cpu/map/narrow.h"

#include "core/element.h"

enum { NARROW_INTEGERS = GR_ONLY(GR_I8) | GR_ONLY(GR_U8) | GR_ONLY(GR_I16) | GR_ONLY(GR_U16) };

unsigned gr_cpu_narrow_dtypes(int function)
{
    switch (function) {
    case GR_FN_equal:
    case GR_FN_not_equal:
    case GR_FN_less:
    case GR_FN_less_equal: return NARROW_INTEGERS | GR_BOOLS;
    case GR_FN_negative:
    case GR_FN_absolute:
    case GR_FN_sign:
    case GR_FN_square:
    case GR_FN_invert:
    case GR_FN_add:
    case GR_FN_subtract:
    case GR_FN_multiply:
    case GR_FN_minimum:
    case GR_FN_maximum:
    case GR_FN_floor_divide:
    case GR_FN_remainder:
    case GR_FN_fmod:
    case GR_FN_bitwise_and:
    case GR_FN_bitwise_or:
    case GR_FN_bitwise_xor:
    case GR_FN_left_shift:
    case GR_FN_right_shift: return NARROW_INTEGERS;
    default: return 0;
    }
}

static int wide_dtype(int narrow) { return gr_dtype_in(narrow, GR_UNSIGNED) ? GR_U32 : GR_I32; }

static bool is_cast(gr_instruction in, int from, int to)
{
    return in.opcode == GR_CAST && in.dtype == from && in.a == to;
}

/* The first dtype that the program widens, or -1. */
static int find_narrow(const gr_program *program)
{
    for (int i = 0; i < program->n_instructions; i++) {
        const gr_instruction in = program->code[i];
        if (gr_dtype_in(in.dtype, NARROW_INTEGERS | GR_BOOLS) &&
            is_cast(in, in.dtype, wide_dtype(in.dtype)))
            return in.dtype;
    }
    return -1;
}

/* Whether instruction `i`, a function of widened values, can take them as they were. */
static bool applies_narrow(const gr_program *program, int i, int narrow)
{
    const gr_instruction in = program->code[i];
    if (!gr_dtype_in(narrow, gr_cpu_narrow_dtypes(in.a))) return false;
    if (gr_functions[in.a].arity == 2 && (in.flags & GR_B_IS_CONSTANT)) {
        /* The constant's first bytes must mean the same as all of it. */
        const gr_constant *constant = &program->constants[in.b];
        if (gr_element_read(constant, narrow).bits != gr_element_read(constant, in.dtype).bits)
            return false;
    }
    if (gr_function_result(in.a, in.dtype) == GR_BOOL) return true;
    return i + 1 < program->n_instructions && is_cast(program->code[i + 1], in.dtype, narrow);
}

/* Whether the instruction makes and uses wide values only as stand-ins for narrow ones. */
static bool can_narrow(const gr_program *program, int i, int narrow)
{
    const gr_instruction in = program->code[i];
    const int wide = wide_dtype(narrow);
    if (in.opcode == GR_CAST && in.a == wide) return in.dtype == narrow;
    if (gr_reads_table(in.opcode) && in.a == wide) return false;
    if (in.dtype != wide) return true;
    if (in.opcode == GR_APPLY) return applies_narrow(program, i, narrow);
    return in.opcode == GR_GET || in.opcode == GR_PUT || is_cast(in, wide, narrow);
}

bool gr_cpu_narrow_program(const gr_program *program, gr_program *narrowed)
{
    const int narrow = find_narrow(program);
    if (narrow < 0) return false;
    for (int i = 0; i < program->n_instructions; i++)
        if (!can_narrow(program, i, narrow)) return false;

    const int wide = wide_dtype(narrow);
    gr_program_copy(narrowed, program);
    narrowed->dtypes &= ~(unsigned)GR_ONLY(wide);
    narrowed->n_instructions = 0;
    for (int i = 0; i < program->n_instructions; i++) {
        gr_instruction in = program->code[i];
        if (is_cast(in, narrow, wide) || is_cast(in, wide, narrow)) continue;
        if (in.dtype == wide) in.dtype = (uint8_t)narrow;
        narrowed->code[narrowed->n_instructions++] = in;
    }
    return true;
}
