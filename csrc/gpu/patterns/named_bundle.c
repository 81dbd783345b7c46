/* Which programs the named bundles of gpu/abi/bundles.h take, and how those are told of them. */
#include "gpu/abi/bundles.h"
#include "gpu/patterns/parameter.h"

#define KERNEL(part, pattern)                                                                      \
    {                                                                                              \
        .module = "named_bundles_" #part, .name = pattern "_bundle"                                \
    }
#define ROW(part, loaded, patterns)                                                                \
    {.dtype = GR_##loaded,                                                                         \
     .n_patterns = GR_PATTERN_##patterns + 1,                                                      \
     .kernels = {KERNEL(part, "lines"), KERNEL(part, "short"), KERNEL(part, "columns")}},
static gr_named bundles[] = {GR_NAMED_BUNDLES(ROW)};

enum { MOST_RESULTS = 8 }; /* More could overflow the parameter. */

static int place_of(const gr_program *program, int j)
{
    return gr_place_of(program->folds[j], program->operands[0].dtype, GR_COUNT_PLACE);
}

/* One bit for each place that the folds take, or 0 unless each has its own. */
static unsigned places_of(const gr_program *program)
{
    unsigned places = 0;
    for (int j = 0; j < program->n_folds; j++) {
        const int place = place_of(program, j);
        if (place < 0 || places >> place & 1 ||
            program->folds[j].skips_nan != program->folds[0].skips_nan)
            return 0;
        places |= 1U << place;
    }
    return places;
}

static bool can_finish(const gr_program *program, const gr_result *result)
{
    const int first = place_of(program, result->first);
    if (result->second != GR_NO_FOLD && place_of(program, result->second) != gr_second_place(first))
        return false;
    return !result->has_initial && (result->dtype == program->operands[0].dtype ||
                                    result->kind == GR_AS_STATE || first == GR_COUNT_PLACE);
}

void gr_prefer_bundle(const gr_plan *plan, gr_variant *variant)
{
    const gr_program *program = plan->program;
    /* All that it may do besides folding is one LOAD. */
    if (program->n_instructions != 1 + program->n_folds || program->n_results > MOST_RESULTS)
        return;
    gr_named *row = NULL;
    for (size_t i = 0; i < sizeof bundles / sizeof bundles[0]; i++)
        if (bundles[i].dtype == program->operands[0].dtype) row = &bundles[i];
    const unsigned places = row ? places_of(program) : 0;
    if (!places) return;
    for (int r = 0; r < program->n_results; r++)
        if (!can_finish(program, &program->results[r])) return;
    *variant = gr_variant_of_row(row);
    variant->is_bundle = true;
    /* No variance goes by columns, so that kernel has no room for one. */
    if (places >> GR_MOMENTS_PLACE & 1) variant->n_patterns = GR_PATTERN_COLUMNS;
}

void gr_builder_go_by_places(gr_builder *b, const gr_program *program)
{
    uint8_t *offsets = b->parameter.launch.state_offsets;
    memset(offsets, GR_VACANT, GR_COUNT_PLACE + 1);
    for (int j = 0; j < program->n_folds; j++)
        offsets[place_of(program, j)] = program->state_offsets[j];
    for (int r = 0; r < program->n_results; r++) {
        gr_result result = program->results[r];
        result.first = (uint8_t)place_of(program, result.first);
        memcpy((char *)b->parameter.words + r * sizeof result, &result, sizeof result);
    }
}
