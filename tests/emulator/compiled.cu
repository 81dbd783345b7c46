// Kernels for the programs in test_compiled.py, made as a compiler would make them: a map in
// straight code and a fixed list of folds, given to the interpreters' own pattern templates. Each
// has the name of the interpreter that it stands in for, and -DGR_PART chooses one.
#include "fold/fixed_folds.cuh"
#include "map/interpreter.cuh"
#include "patterns/groups.cuh"
#include "patterns/lines.cuh"
#include "patterns/ordered/ordered.cuh"
#include "patterns/segments/teams.cuh"
#include "patterns/short/mapped.cuh"
#include "patterns/store.cuh"
#include "sources/buffered.cuh"

using namespace gr;

// abs(p - q) of float32 operands, for the folds or stores J.
template <int WIDTH, bool FLOATS, int... J> struct Distance : ProgramMap<WIDTH, FLOATS> {
    template <class Source, class Sink>
    static GR_DEVICE void run(const Params &, const gr_code &, const Source &source, Sink sink)
    {
        AnyTile<WIDTH, FLOATS> p = {}, q = {};
        load(source, 0, GR_F32, p);
        load(source, 1, GR_F32, q);
#pragma unroll
        for (int i = 0; i < Distance::N; i++)
            p.set(i,
                  fn::absolute(fn::subtract(p.template get<float>(i), q.template get<float>(i))));
        sink(Targets<GR_F32, J...>{}, p, source.mask());
    }
};

// A float32 operand, as the one field of a custom op.
struct Field : ProgramMap<4> {
    template <class Source, class Sink>
    static GR_DEVICE void run(const Params &, const gr_code &, const Source &source, Sink sink)
    {
        Tile p = {};
        load(source, 0, GR_F32, p);
        sink(Targets<GR_F32, 0>{}, p, source.mask());
    }
};

// The op abs(a) + abs(b), from the left and right planes to the joined one.
struct AddMagnitudes : ProgramMap<4> {
    template <class Source, class Sink>
    static GR_DEVICE void run(const Params &, const gr_code &, const Source &, Sink)
    {
        Tile a, b;
        a.read_slot(0);
        b.read_slot(1);
#pragma unroll
        for (int i = 0; i < N; i++)
            a.set(i, fn::add(fn::absolute(a.get<float>(i)), fn::absolute(b.get<float>(i))));
        a.write_slot(2);
    }
};

template <int A, int B, int C>
using ThreeFolds = FixedFolds<List<Fold<A, GR_F32>, Fold<B, GR_F32>, Fold<C, GR_F32>>,
                              List<Result<0>, Result<1>, Result<2>>>;

using SumMaxVar = ThreeFolds<GR_R_sum, GR_R_extreme, GR_R_moments>;
using SumArgmaxVar = ThreeFolds<GR_R_sum, GR_R_arg_extreme, GR_R_moments>;
using ToThreeFolds = Distance<4, false, 0, 1, 2>;

#define KERNEL(name, Parameter) extern "C" __global__ void name(const __grid_constant__ Parameter p)

#if GR_PART == 0
KERNEL(program_floats, gr_medium_parameter)
{
    using Map = Distance<4, true, 0, 1, 2>;
    reduce_lines<BufferedCursor<Map::Tile>, Map, SumMaxVar, USUALLY_WHOLE>(Params(p));
}
#elif GR_PART == 1
KERNEL(program_lines, gr_parameter)
{
    using Source = Cursor<ToThreeFolds::W, ToThreeFolds::Q>;
    reduce_lines<Source, ToThreeFolds, SumArgmaxVar, OFTEN_PARTIAL>(Params(p));
}
#elif GR_PART == 2
KERNEL(program_short, gr_parameter)
{
    const Params params(p);
    if (p.launch.stage.folds_apart)
        ShortMapped<ToThreeFolds, SumMaxVar>(params).run();
    else
        ShortMapped<ToThreeFolds, SumArgmaxVar>(params).run();
}
#elif GR_PART == 3
KERNEL(program_store, gr_parameter) { store_elements<Distance<4, false, 0>>(Params(p)); }
#elif GR_PART == 4
KERNEL(program_ordered, gr_ordered_parameter)
{
    reduce_in_order<Field, AddMagnitudes, FixedFolds<List<Fold<GR_R_field, GR_F32>>, List<>>>(p);
}
#elif GR_PART == 5
using Parameter = KeyedParameter<gr_segment_walk, gr_parameter>;
KERNEL(program_segments, Parameter)
{
    const Params params(p.common);
    SegmentTeams<ToThreeFolds, SumMaxVar>(p.own, params).run();
}
#else
using Parameter = KeyedParameter<gr_grouping, gr_parameter>;
KERNEL(program_groups, Parameter)
{
    using Folds = FixedFolds<List<Fold<GR_R_sum, GR_F32>, Fold<GR_R_prod, GR_F32>>,
                             List<Result<0>, Result<1>>>;
    const Params params(p.common);
    Grouper<Widened<Distance<8, false, 0, 1>>, Folds>(p.own, params).run();
}
#endif
