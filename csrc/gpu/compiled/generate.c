#include "gpu/compiled/generate.h"

#include "gpu/patterns/parameter.h"

#define DTYPE_ID(id, name, bytes) "GR_" #id,
static const char *const dtype_ids[GR_DTYPE_COUNT] = {GR_DTYPES(DTYPE_ID)};

static const char *boolean(bool truth) { return truth ? "true" : "false"; }

/* --- The types of the inputs and the outputs --- */

/* Whether instruction `i` is a FOLD that can take the values along with the one before it. */
static bool joins_output(const gr_program *program, int i)
{
    const gr_instruction *in = program->code + i;
    return i < program->n_instructions && in[0].opcode == GR_FOLD && in[-1].opcode == GR_FOLD &&
           program->folds[in[0].a].skips_nan == program->folds[in[-1].a].skips_nan;
}

static bool starts_output(const gr_program *program, int i)
{
    const int opcode = program->code[i].opcode;
    return opcode == GR_STORE || (opcode == GR_FOLD && !joins_output(program, i));
}

/* Prints the list of the types that are named by `prefix` and a number. */
static void write_list(FILE *out, const char *list, const char *prefix, int count)
{
    fprintf(out, "    using %s = gr::List<", list);
    for (int i = 0; i < count; i++) fprintf(out, "%s%s%d", i ? ", " : "", prefix, i);
    fputs(">;\n", out);
}

static void write_inputs(FILE *out, const gr_program *program)
{
    for (int k = 0; k < program->n_operands; k++)
        fprintf(out, "    using In%d = gr::Input<%d, %s, %s>;\n", k, k,
                dtype_ids[program->operands[k].dtype], boolean(program->operands[k].is_counter));
    write_list(out, "Inputs", "In", program->n_operands);
}

static void write_outputs(FILE *out, const gr_program *program)
{
    int count = 0;
    bool is_masked = false;
    for (int i = 0; i < program->n_instructions; i++) {
        const gr_instruction in = program->code[i];
        is_masked |= in.opcode == GR_MASK;
        if (!starts_output(program, i)) continue;
        fprintf(out, "    using Out%d = gr::Output<%s, %s, %d", count++, boolean(is_masked),
                dtype_ids[in.dtype], in.a);
        for (int next = i + 1; joins_output(program, next); next++)
            fprintf(out, ", %d", program->code[next].a);
        fputs(">;\n", out);
    }
    write_list(out, "Outputs", "Out", count);
}

/* --- The instructions. Each that makes a value names it by its own number --- */

typedef char expression[64];

typedef struct {
    FILE *out;
    int value, slots[GR_MAX_SLOTS];
    int mask; /* Or -1. */
    int n_outputs, constant_word;
} writer;

static void name_value(expression text, int value)
{
    snprintf(text, sizeof(expression), "v%d", value);
}

static void name_constant(const writer *w, expression text, int dtype)
{
    snprintf(text, sizeof(expression), "gr::constant<%s>(constants + %d)", dtype_ids[dtype],
             w->constant_word);
}

/* For a SELECT, or the APPLY of a binary function. */
static void name_arguments(const writer *w, gr_instruction in, expression first, expression second)
{
    char *own = in.flags & GR_B_FIRST ? second : first;
    char *other = in.flags & GR_B_FIRST ? first : second;
    name_value(own, w->value);
    if (in.flags & GR_B_IS_CONSTANT)
        name_constant(w, other, in.dtype);
    else
        name_value(other, w->slots[in.b]);
}

/* Prints the value that an instruction makes. */
static void write_value(const writer *w, gr_instruction in)
{
    const char *dtype = dtype_ids[in.dtype];
    expression first;
    expression second;
    if (in.opcode == GR_LOAD) {
        fprintf(w->out, "in(In%d{})", in.a);
    } else if (in.opcode == GR_CONST) {
        name_constant(w, first, in.dtype);
        fputs(first, w->out);
    } else if (in.opcode == GR_CAST) {
        fprintf(w->out, "gr::cast_to<%s>(v%d)", dtype_ids[in.a], w->value);
    } else if (gr_reads_table(in.opcode)) {
        fprintf(w->out, "gr::looked_up<%s, %s>(constants + %d, v%d)",
                in.opcode == GR_GATHER ? "GR_GATHER" : "GR_LOCATE", dtype_ids[in.a],
                w->constant_word, w->value);
    } else if (in.opcode == GR_SELECT) {
        name_arguments(w, in, first, second);
        fprintf(w->out, "gr::chosen(v%d, %s, %s)", w->slots[in.a], first, second);
    } else if (gr_functions[in.a].arity == 1) {
        fprintf(w->out, "way.template apply<GR_FN_%s, %s>(v%d)", gr_functions[in.a].name, dtype,
                w->value);
    } else {
        name_arguments(w, in, first, second);
        fprintf(w->out, "way.template apply<GR_FN_%s, %s>(%s, %s)", gr_functions[in.a].name, dtype,
                first, second);
    }
}

static void write_instruction(writer *w, const gr_program *program, int i)
{
    const gr_instruction in = program->code[i];
    expression kept = "true";
    switch (in.opcode) {
    case GR_GET: w->value = w->slots[in.a]; break;
    case GR_PUT: w->slots[in.a] = w->value; break;
    case GR_MASK: w->mask = w->value; break;
    case GR_FOLD:
    case GR_STORE:
        if (!starts_output(program, i)) break;
        if (w->mask >= 0) name_value(kept, w->mask);
        fprintf(w->out, "        out(Out%d{}, v%d, %s);\n", w->n_outputs++, w->value, kept);
        break;
    default:
        fprintf(w->out, "        const auto v%d = ", i);
        write_value(w, in);
        fputs(";\n", w->out);
        w->value = i;
    }
    w->constant_word += gr_constant_words(in);
}

void gr_write_program(FILE *out, const char *name, const gr_program *program)
{
    fprintf(out, "struct %s {\n", name);
    write_inputs(out, program);
    write_outputs(out, program);
    fputs("    template <class In, class Out, class Way = gr::Carefully>\n"
          "    static GR_DEVICE void element(const int64_t *constants, In in, Out out, Way way = "
          "{})\n"
          "    {\n",
          out);
    writer w = {.out = out, .mask = -1};
    for (int i = 0; i < program->n_instructions; i++) write_instruction(&w, program, i);
    fputs("    }\n};\n", out);
}

int64_t gr_code_length(const gr_program *program)
{
    static const int lengths[] = {[GR_LIGHT] = 1, [GR_MEDIUM] = 16, [GR_HEAVY] = 32};
    int64_t total = 0;
    for (int i = 0; i < program->n_instructions; i++) {
        const gr_instruction in = program->code[i];
        const int words = gr_itemsize(in.dtype) > 4 ? gr_itemsize(in.dtype) / 4 : 1;
        total += in.opcode == GR_APPLY ? lengths[gr_functions[in.a].length] * words : 1;
        if (gr_reads_table(in.opcode)) total += lengths[GR_MEDIUM];
    }
    return total;
}

void gr_write_folds(FILE *out, const char *name, const gr_program *program)
{
    fprintf(out, "using %s = gr::FixedFolds<gr::List<", name);
    for (int j = 0; j < program->n_folds; j++) {
        const gr_fold fold = program->folds[j];
        fprintf(out, "%s\n    gr::KnownFold<GR_R_%s, %s, %s, %s>", j ? "," : "",
                gr_reducer_names[fold.reducer], dtype_ids[fold.dtype], boolean(fold.least),
                boolean(fold.skips_nan));
    }
    fputs(">, gr::List<", out);
    for (int r = 0; r < program->n_results; r++) {
        const gr_result *result = &program->results[r];
        fprintf(out, "%s\n    gr::KnownResult<%d, %d, %d, %s, %s>", r ? "," : "", result->first,
                result->second, result->kind, dtype_ids[result->dtype],
                boolean(result->has_initial));
    }
    fputs(">>;\n", out);
}

void gr_write_custom_op(FILE *out, const char *name, const gr_program *op, const uint8_t *inputs)
{
    expression program;
    snprintf(program, sizeof program, "%sProgram", name);
    gr_write_program(out, program, op);
    fprintf(out, "using %s = gr::CustomOp<%s, gr::Fields<", name, program);
    for (int k = 0; k < op->n_outputs; k++)
        fprintf(out, "%s%s", k ? ", " : "", dtype_ids[op->output_dtypes[k]]);
    fputs(">", out);
    for (int k = 0; k < op->n_operands; k++) fprintf(out, ", %d", inputs[k]);
    fputs(">;\n", out);
}
