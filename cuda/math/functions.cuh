// The device functions: gr::fn::name(a[, b]) for every row and dtype of GR_FUNCTIONS, with NumPy's
// values, and gr::convert between their types. They also compile with a host C++17 compiler, which
// is how tests/internals/test_device_math.py compares them with NumPy.
#pragma once

#include "math/complex.cuh"
#include "math/complex_elementary.cuh"
#include "math/integer.cuh"
#include "math/real.cuh"
#include "math/types.cuh"
