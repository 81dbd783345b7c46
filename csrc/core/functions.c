#include "core/functions.h"

#define ROW(name, arity, dtypes, gives, cost) {#name, arity, dtypes, GR_GIVES_##gives, GR_##cost},
const gr_function_info gr_functions[GR_FUNCTION_COUNT] = {GR_FUNCTIONS(ROW)};

int gr_function_result(int function, int dtype)
{
    switch (gr_functions[function].gives) {
    case GR_GIVES_BOOL: return GR_BOOL;
    case GR_GIVES_UINT8: return GR_U8;
    case GR_GIVES_REAL: return dtype == GR_C64 ? GR_F32 : dtype == GR_C128 ? GR_F64 : dtype;
    case GR_GIVES_COMPLEX: return dtype == GR_F32 ? GR_C64 : GR_C128;
    default: return dtype;
    }
}
