// The device functions and conversions as loops over host arrays, for test_device_math.py.
#include "core/functions.h"
#include "math/functions.cuh"

#include <vector>

namespace
{

struct Loop {
    const char *name;
    const char *argument_dtype, *result_dtype;
    void (*run)(const void *a, const void *b, void *out, int64_t n);
};

template <class T> constexpr int dtype_of = -1;
template <> constexpr int dtype_of<bool> = GR_BOOL;
template <> constexpr int dtype_of<uint8_t> = GR_U8;
template <> constexpr int dtype_of<int32_t> = GR_I32;
template <> constexpr int dtype_of<uint32_t> = GR_U32;
template <> constexpr int dtype_of<int64_t> = GR_I64;
template <> constexpr int dtype_of<uint64_t> = GR_U64;
template <> constexpr int dtype_of<float> = GR_F32;
template <> constexpr int dtype_of<double> = GR_F64;
template <> constexpr int dtype_of<gr::Complex<float>> = GR_C64;
template <> constexpr int dtype_of<gr::Complex<double>> = GR_C128;

template <class Visit> void for_each_type(Visit visit)
{
    [&](auto... zeros) { (visit(zeros), ...); }(bool{}, int32_t{}, uint32_t{}, int64_t{},
                                                uint64_t{}, float{}, double{}, gr::Complex<float>{},
                                                gr::Complex<double>{});
}

template <class T, class F> Loop make_loop(const char *name, F)
{
    using Result = decltype(F{}(T{}, T{}));
    return {name, gr_dtype_name(dtype_of<T>), gr_dtype_name(dtype_of<Result>),
            [](const void *a, const void *b, void *out, int64_t n) {
                for (int64_t i = 0; i < n; i++)
                    ((Result *)out)[i] = F{}(((const T *)a)[i], ((const T *)b)[i]);
            }};
}

#define ARGUMENTS_1 a
#define ARGUMENTS_2 a, b
#define ADD_LOOP(name, arity, dtypes, ...)                                                         \
    if constexpr ((dtypes)&GR_ONLY(dtype_of<T>))                                                   \
        loops.push_back(                                                                           \
            make_loop<T>(#name, [](T a, T b) { return gr::fn::name(ARGUMENTS_##arity); }));

template <class T> void add_loops(std::vector<Loop> &loops)
{
    GR_FUNCTIONS(ADD_LOOP)
    for_each_type([&]<class To>(To) {
        loops.push_back(make_loop<T>("astype", [](T a, T) { return gr::convert<To>(a); }));
    });
}

} // namespace

// Returns null past the last one.
extern "C" const Loop *loop_at(size_t index)
{
    static std::vector<Loop> loops;
    if (loops.empty()) for_each_type([]<class T>(T) { add_loops<T>(loops); });
    return index < loops.size() ? &loops[index] : nullptr;
}
