#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): for open_memstream. */

#include "gpu/compiled/key.h"

#include <stddef.h>

#include "gpu/compiled/service.h"
#include "gpu/runtime/device.h"

enum { RESULT_BYTES = offsetof(gr_result, has_initial) + sizeof(bool) };

/* With no data yet, it only measures. */
static void append(gr_bytes *key, const void *data, size_t size)
{
    if (key->data && size > 0) memcpy(key->data + key->size, data, size);
    key->size += size;
}

static void append_program(gr_bytes *key, const gr_program *p)
{
    const int counts[] = {p->n_instructions, p->n_operands, p->n_folds, p->n_results};
    append(key, counts, sizeof counts);
    append(key, p->code, (size_t)p->n_instructions * sizeof *p->code);
    append(key, p->operands, (size_t)p->n_operands * sizeof *p->operands);
    append(key, p->folds, (size_t)p->n_folds * sizeof *p->folds);
    for (int r = 0; r < p->n_results; r++) append(key, &p->results[r], RESULT_BYTES);
}

static void append_all(gr_bytes *key, const gr_compilable *wanted)
{
    append(key, (const void *)&wanted->write, sizeof wanted->write);
    append(key, &wanted->form_bytes, sizeof wanted->form_bytes);
    append(key, wanted->form, wanted->form_bytes);
    append_program(key, wanted->program);
    if (wanted->op) append_program(key, wanted->op);
}

gr_bytes gr_key_of(const gr_compilable *wanted)
{
    gr_bytes measured = {0};
    append_all(&measured, wanted);
    gr_bytes key = {malloc(measured.size), 0};
    if (key.data) append_all(&key, wanted);
    return key;
}

gr_bytes gr_source_of(const gr_compilable *wanted, int device)
{
    gr_bytes source = {0};
    FILE *out = open_memstream(&source.data, &source.size);
    if (!out) return source;
    fprintf(out, "// gpured %s sm_%d\n", gr_compiling.build, gr_gpu_info_of(device)->capability);
    if (wanted->program->has_tables) fputs("#define GR_HAS_TABLES\n", out);
    wanted->write(out, wanted);
    const bool has_failed = ferror(out);
    if (fclose(out) != 0 || has_failed || !source.data)
        gr_bytes_free(&source);
    else
        source.size++;
    return source;
}
