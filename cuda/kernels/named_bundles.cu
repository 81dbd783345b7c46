// The kernels of the named bundles.
// Parts: 4
#include "fold/named_bundle.cuh"
#include "map/named.cuh"
#include "patterns/columns.cuh"
#include "patterns/lines.cuh"
#include "patterns/short/copied.cuh"

#define GR_DTYPE_IF_OWN(part, dtype, patterns) part == GR_PART ? GR_##dtype:
constexpr int DTYPE = GR_NAMED_BUNDLES(GR_DTYPE_IF_OWN) 0;
using Folds = gr::NamedBundle<DTYPE, true>;
using Map = gr::Named<DTYPE, GR_FN_none, GR_R_moments, false>; // It loads as any other row would.

extern "C" __global__ void GR_BOUNDS(GR_BLOCK_THREADS, GR_NAMED_SM_THREADS)
    lines_bundle(const __grid_constant__ gr_medium_parameter p)
{
    using Source = gr::Cursor<Map::W, Map::Q, GR_MANY_ROWS>;
    gr::reduce_lines<Source, Map, Folds, gr::USUALLY_WHOLE>(gr::Params(p));
}

extern "C" __global__ void GR_BOUNDS(GR_BLOCK_THREADS, GR_NAMED_SM_THREADS)
    short_bundle(const __grid_constant__ gr_medium_parameter p)
{
    gr::reduce_short_copied<Map, Folds>(gr::Params(p));
}

#define GR_HAS_SHORT(part)
#define GR_HAS_COLUMNS(part) || part == GR_PART
#define GR_OR_HAS_COLUMNS(part, dtype, patterns) GR_HAS_##patterns(part)
#if 0 GR_NAMED_BUNDLES(GR_OR_HAS_COLUMNS)
extern "C" __global__ void GR_BOUNDS(GR_BLOCK_THREADS, GR_NAMED_SM_THREADS)
    columns_bundle(const __grid_constant__ gr_medium_parameter p)
{
    gr::reduce_columns<Map, gr::NamedBundle<DTYPE, false>>(gr::Params(p));
}
#endif
