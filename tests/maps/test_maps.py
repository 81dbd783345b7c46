"""Named maps: every device function, under every name, for every dtype and along every axis."""

import math
import operator

import ml_dtypes
import numpy as np
import pytest
import scipy.special
from reference import MAPS, REDUCTIONS, UFUNCS, Expected, arity, outcome
from support import (
    BFLOAT16,
    BOOL,
    COMPLEXES,
    DTYPES,
    EMULATED,
    INEXACT,
    INTEGERS,
    bits,
    case,
    check,
    put,
    quietly,
    sample,
    widen,
)

import gpured as gr

INTEGER_ONLY = {"invert", "gcd", "lcm", "left_shift", "right_shift"} | {
    name for name in MAPS if name.startswith("bitwise")
}
# Their last bits are unspecified. Every other function of real values must match exactly.
TRANSCENDENTAL = set(
    """exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan arctan2 sinh cosh tanh
    arcsinh arccosh arctanh cbrt hypot power float_power logaddexp logaddexp2 deg2rad rad2deg
    degrees radians rsqrt erf erfc lgamma sigmoid""".split()
)


def elementwise(f, *xs):
    """A map's own values: a maximum over no axes keeps the dtype."""
    return gr.mapreduce(f, "maximum", *xs, axis=())


def inside_domain(name, dtype, shape):
    rng = np.random.default_rng(0)
    whole = [rng.integers(1, 9, shape, np.int32) for _ in range(2)]
    real = [(rng.uniform(0.3, 0.9, shape) + (name == "arccosh")).astype(dtype) for _ in range(2)]
    arguments = whole if name in INTEGER_ONLY else [real[0], whole[0]] if name == "ldexp" else real
    return arguments[: arity(name)]


def edge_values(dtype):
    if dtype == BOOL:
        return np.array([False, True])
    if dtype in INTEGERS:
        low, high, width = np.iinfo(dtype).min, np.iinfo(dtype).max, 8 * dtype.itemsize
        values = [0, 1, 2, 3, 7, width - 1, width, 100, high - 1, high, low, low + 1, -1, -2, -7]
        return np.array([v for v in values if v >= low], dtype)
    if dtype in COMPLEXES:
        return np.array([0.5, -2, 1.5j, 0.25 + 0.75j, -1.5 + 2j, -0.5 - 3j, 0.25 - 1j], dtype)
    largest = float(ml_dtypes.finfo(dtype).max)
    values = np.array([0, 0.1, 0.5, 1, 1.5, 2.5, 3, 7.3, largest, np.inf])
    return np.array([*values, *-values, np.nan]).astype(dtype)


def test_the_table_names_every_ufunc_and_the_extras():
    assert set(MAPS) <= set(gr.functions)
    aliases = set(gr.functions) - set(MAPS)
    assert all(getattr(np, name) in UFUNCS.values() for name in aliases)
    with pytest.raises(TypeError):
        gr.functions["cos"] = gr.functions["sin"]


@pytest.mark.parametrize("n", [3, pytest.param(300, marks=pytest.mark.huge)])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_every_function_sums_and_multiplies_along_every_axis(device, dtype, n):
    """Elsewhere sum(cos, x, dims=1) failed while abs and the whole-array form worked."""
    for name, function in MAPS.items():
        arrays = inside_domain(name, dtype, (n, n))
        xs, mapped = [put(a, device) for a in arrays], function(*arrays)
        result_dtype, wide = np.sum(mapped[:0]).dtype, widen(mapped)
        for dims in (None, 0, 1, (0, 1)):
            with case(name, f"dims={dims}"), quietly():
                total, product = gr.sum(name, *xs, dims=dims), gr.prod(name, *xs, dims=dims)
                assert total.device == product.device == device
                terms = wide.size // total.size
                expected = wide.sum(dims, np.longdouble if mapped.dtype == "f8" else None)
                check(total, expected, result_dtype, eps=16, scale=np.abs(wide).sum(dims))
                check(product, wide.prod(dims), result_dtype, eps=16 * terms)


@pytest.mark.skipif(not EMULATED, reason="only the emulator can refuse launches")
def test_even_a_tiny_gpu_input_needs_a_kernel(gpu, monkeypatch):
    """A result on the GPU might still have been computed on the CPU and sent back."""
    inputs = [gr.ones((n, n), "float32", device=gpu) for n in (1, 3, 300)]
    monkeypatch.setenv("GPURED_EMULATOR_FAIL", "cuLaunchKernel=1")
    for x in inputs:
        for arguments in [(x,), (np.cos, x), (lambda v: v * 2, x)]:
            with case(x.shape, arguments[0]), pytest.raises(gr.DeviceError):
                gr.sum(*arguments, dims=1)


def test_a_gpu_input_of_any_size_runs_on_the_gpu(gpu):
    for n in (0, 1, 2, 9, 1000, 100_000):
        x = gr.ones((n, 1), "float32", device=gpu)
        for arguments in [(x,), (np.cos, x), (lambda v: v * 2, x)]:
            for dims in (None, 0):
                with case(n, arguments[0], dims):
                    assert gr.sum(*arguments, dims=dims).device == gpu


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_function_on_edge_values(device, dtype):
    edges = edge_values(dtype)
    for name, function in MAPS.items():
        arrays = [edges] if arity(name) == 1 else [edges[:, None], edges]
        if name == "ldexp":
            arrays[1] = np.array([-2000, -20, -1, 0, 3, 200, 2**31 - 1], np.int32)
        if name == "power" and dtype in INTEGERS:
            arrays[1] = edges[edges >= 0]
        if name == "reciprocal" and dtype not in INEXACT:
            arrays[0] = edges[edges != 0]  # NumPy's 1 / 0 depends on the processor.
        with case(name):
            check_map(name, function, arrays, device)


def check_map(name, function, arrays, device):
    expected, xs = outcome(function, *arrays), [put(a, device) for a in arrays]
    if isinstance(expected, type):
        with pytest.raises(expected):
            elementwise(name, *xs)
        return
    if arrays[0].dtype == BFLOAT16 and expected.dtype == BFLOAT16 and name in TRANSCENDENTAL:
        expected = outcome(lambda: function(*(a.astype("f4") for a in arrays)).astype(BFLOAT16))
    rounds = name in TRANSCENDENTAL or arrays[0].dtype in COMPLEXES
    eps = 0 if not rounds else 8 if expected.dtype.itemsize > 2 else 1
    near_zero = name in ("lgamma", "logaddexp", "logaddexp2") or arrays[0].dtype in COMPLEXES
    check(elementwise(name, *xs), expected, eps=eps, scale=float(near_zero))


def test_binary_functions_promote_mixed_dtypes(device):
    for first in DTYPES:
        for second in DTYPES:
            arrays = [sample(first, 33, seed=1), sample(second, 33, seed=2)]
            for name in ("add", "less", "equal", "maximum", "bitwise_xor"):
                with case(name, first, second):
                    check_map(name, MAPS[name], arrays, device)


def test_int64_and_uint64_compare_exactly(device):
    signed = np.array([-1, 2**63 - 1, 2**62, 2**62 + 1])[:, None]
    unsigned = np.array([2**64 - 1, 2**63, 2**63 - 1, 2**62], np.uint64)
    for name in ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal"):
        for arrays in ([signed, unsigned], [unsigned, signed]):
            with case(name, arrays[0].dtype):
                check_map(name, MAPS[name], arrays, device)


def test_a_negative_integer_power_is_refused(device):
    base, exponent = put(np.arange(1, 5000), device), np.ones(4999, int)
    exponent[4321] = -1
    with pytest.raises(ValueError, match="negative"):
        gr.sum("power", base, put(exponent, device))


HOST_FUNCTIONS = [
    *((ufunc, name) for name, ufunc in UFUNCS.items()),
    *((getattr(math, name), name) for name in "cos sin tanh exp log sqrt erf lgamma".split()),
    (math.atan2, "arctan2"),
    (math.acos, "arccos"),
    (math.floor, "floor"),
    (abs, "abs"),
    (operator.neg, "negative"),
    (operator.mul, "multiply"),
    (operator.truediv, "divide"),
    (operator.lt, "less"),
    (operator.xor, "bitwise_xor"),
    (scipy.special.erf, "erf"),
    (scipy.special.erfc, "erfc"),
    (scipy.special.gammaln, "lgamma"),
    (scipy.special.expit, "sigmoid"),
    (gr.functions["rsqrt"], "rsqrt"),
]


def test_a_host_function_means_the_device_function(device):
    for function, name in HOST_FUNCTIONS:
        xs = [put(a, device) for a in inside_domain(name, "float32", (5, 7))]
        with case(function):
            assert bits(gr.sum(function, *xs, dims=1)) == bits(gr.sum(name, *xs, dims=1))


def test_every_reduction_takes_a_map_first(device):
    a, b = sample("f4", (6, 50), seed=1), sample("f4", 50, seed=2)
    x, y = put(a, device), put(b, device)
    for name in REDUCTIONS:
        with case(name):
            reduce = getattr(gr, name)
            Expected(name, np.abs(a), axis=1).check_result(reduce("abs", x, dims=1))
            expected = Expected(name, (a - b) / 4, axis=0, keepdims=True)
            expected.check_result(reduce(lambda p, q: (p - q) / 4, x, y, axis=0, keepdims=True))
            expected.check_result(
                gr.mapreduce(lambda p, q: (p - q) / 4, name, x, y, axis=0, keepdims=True)
            )


def test_where_does_not_excuse_a_negative_integer_power(device):
    """As in `np.sum(2**e, where=e >= 0)`, the map comes before the mask."""
    e = put(np.array([-1, 2, 3]), device)
    with pytest.raises(ValueError, match="negative"):
        gr.sum(lambda v: 2**v, e, where=e >= 0)
    check(gr.sum(lambda v: 2 ** np.maximum(v, 0), e, where=e >= 0), np.int64(12))
