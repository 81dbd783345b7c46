// The histogram pattern for any program. The parts have values of 8 and 16 bytes.
// Parts: 2
#include "map/interpreter.cuh"
#include "patterns/histogram/count.cuh"

extern "C" __global__ void __launch_bounds__(GR_PROGRAM_HISTOGRAM_SM_THREADS, 1)
    program_histogram(const __grid_constant__ gr::KeyedParameter<gr_counting, gr_parameter> p)
{
    using Map = gr::Interpreted<8 << GR_PART>;
    gr::Histogram<Map, gr::AnyCounting<gr::ALL_CELL_KINDS>>(p.own, gr::Params(p.common)).run();
}
