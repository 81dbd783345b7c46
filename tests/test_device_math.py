"""The GPU's device functions, compiled for the host, against NumPy on edge values."""

import ctypes
import itertools
import math
import os
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest

from gpured import _core

ROOT = Path(__file__).parents[1]
TYPES = "bool int32 uint32 int64 uint64 float32 float64 complex64 complex128".split()
ROWS = [
    (name, arity, dtype)
    for name, arity, dtypes in _core.FUNCTIONS
    for bit, dtype in enumerate(_core.DTYPES)
    if dtypes >> bit & 1
]

# IEEE arithmetic leaves these no freedom on real arguments.
EXACT = set(
    "negative absolute sign square reciprocal floor ceil trunc rint sqrt spacing add subtract "
    "multiply minimum maximum fmin fmax divide floor_divide remainder fmod copysign nextafter "
    "heaviside ldexp make_complex".split()
)
EITHER_ZERO = {"minimum", "maximum", "fmin", "fmax"}


class Loop(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("argument_dtype", ctypes.c_char_p),
        ("result_dtype", ctypes.c_char_p),
        ("run", ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3, ctypes.c_int64)),
    )

    def __call__(self, a, b=None):
        out = np.empty(a.shape, self.result_dtype.decode())
        self.run(a.ctypes.data, (a if b is None else b).ctypes.data, out.ctypes.data, a.size)
        return out


@pytest.fixture(scope="module")
def loops(tmp_path_factory):
    """The compiled loops, listed by name and argument dtype."""
    path = tmp_path_factory.mktemp("device_math") / "device_math.so"
    flags = "-std=c++20 -ffp-contract=off -Wno-deprecated-enum-enum-conversion -shared -fPIC"
    command = f"{os.environ.get('CXX', 'c++')} {flags} -Icsrc -Icuda tests/device_math.cpp"
    subprocess.run([*shlex.split(command), "-o", path], cwd=ROOT, check=True)
    loop_at = ctypes.CDLL(path).loop_at
    loop_at.argtypes, loop_at.restype = [ctypes.c_size_t], ctypes.POINTER(Loop)
    found = {}
    for pointer in itertools.takewhile(bool, map(loop_at, itertools.count())):
        loop = pointer.contents
        found.setdefault((loop.name.decode(), loop.argument_dtype.decode()), []).append(loop)
    return found


def make_complex(re, im):
    return np.stack(np.broadcast_arrays(re, im), -1).view(np.result_type(re, 1j))[..., 0]


def edge_values(dtype, few=False):
    dtype = np.dtype(dtype)
    rng = np.random.default_rng(0)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        sizes = np.array([0, 1, 2, 3, 6, 7, 31, 32, 33, 63, 64, 65, 256, 2**16], dtype)
        ends = np.array([info.min, info.min + 1, info.max // 2, info.max - 1, info.max], dtype)
        return np.concatenate([sizes, -sizes, ends, rng.integers(info.min, info.max, 20, dtype)])
    info = np.finfo(dtype)
    if dtype.kind == "c":
        parts = edge_values(info.dtype, few)
        return make_complex(parts[:, None], parts).ravel()
    sizes = [0, 0.5, 1, 2, 3, 5, np.inf, np.nan, *rng.uniform(0, 2, 2)]
    if not few:
        top = math.log(info.max)
        sizes += [info.smallest_subnormal, info.tiny, info.eps, info.max, info.max**0.5]
        sizes += [1 - info.epsneg, 1 + info.eps, 0.1, 0.6, 0.8, 1.5, 2.5, np.pi / 2, np.pi, 21]
        sizes += [top - 1, top + 0.5, top + 9, 2**31, 2**53, *10 ** rng.uniform(-9, 9, 12)]
    return np.array([*sizes, *np.negative(sizes)], dtype)


def reference(name, *args):
    if name == "make_complex":
        return make_complex(*args)
    if name == "ldexp":
        return np.ldexp(args[0], args[1].clip(-9999, 9999).astype(int))
    if name in ("erf", "erfc", "lgamma"):
        special = pytest.importorskip("scipy.special")
        x = args[0].astype(np.float64)
        if name != "lgamma":
            return getattr(special, name)(x).astype(args[0].dtype)
        # SciPy overflows on subnormals, and keeps the sign of an infinity.
        near_zero = np.where(abs(x) < 1e-300, -np.log(abs(x)), special.gammaln(x))
        return np.where(np.isinf(x), np.inf, near_zero).astype(args[0].dtype)
    return getattr(np, name)(*args)


def specified(name, args):
    """Where NumPy gives a result, and the same one on every processor."""
    kind = args[0].dtype.kind
    if name == "power" and kind == "i":
        return args[1] >= 0
    if name == "reciprocal" and kind in "iu":
        return args[0] != 0
    if name == "ldexp":
        return args[1] == np.trunc(args[1])
    if name == "square" and kind == "c":  # Whether it fuses decides how it overflows.
        return ~np.isfinite(args[0]) | np.isfinite(abs(args[0]) ** 2 * 2)
    return np.ones(args[0].shape, bool)


def agrees(name, got, want, args):
    if want.dtype.kind not in "fc":
        return got == want
    info = np.finfo(want.dtype)
    is_complex = args[0].dtype.kind == "c"
    ulps = 0 if name in EXACT and not is_complex else 40 if name == "power" else 6
    # NumPy's formulas for these cancel, so a part is only as good as the whole number.
    floor = 0
    if is_complex and name in ("multiply", "square", "power", "expm1", "log1p", "exp2"):
        floor = np.nan_to_num(abs(want), posinf=0) + (name == "log1p")
    if name in ("logaddexp", "logaddexp2", "lgamma", "erfc"):
        floor = 1e-3 if name == "erfc" else 1
    result = True
    for part in (np.real, np.imag):
        g, w = part(got), part(want)
        # Beside a NaN, C leaves the sign of a zero or infinity open.
        g, w = (np.where(np.isnan(want), abs(x), x) for x in (g, w))
        close = abs(g - w) <= ulps * (
            info.eps * np.maximum(abs(w), floor) + info.smallest_subnormal
        )
        same = np.where(np.isfinite(w), close, (g == w) | (np.isnan(g) & np.isnan(w)))
        signed = (np.signbit(g) == np.signbit(w)) | (w != 0) | (g != 0) | (name in EITHER_ZERO)
        result = result & same & signed
    return result


@pytest.mark.parametrize(("name", "arity", "dtype"), ROWS)
@np.errstate(all="ignore")
def test_function_matches_numpy(loops, name, arity, dtype):
    values = edge_values(dtype, few=arity == 2 and dtype.startswith("complex"))
    args = [grid.ravel() for grid in np.meshgrid(*[values] * arity)]
    args = [arg[specified(name, args)] for arg in args]
    (loop,) = loops[name, dtype]
    got, want = loop(*args), reference(name, *args)
    assert got.dtype == want.dtype
    wrong = np.flatnonzero(~agrees(name, got, want, args))
    shown = wrong[:: len(wrong) // 8 + 1]
    lines = [f"{name}{[a[i].item() for a in args]} = {got[i]}, not {want[i]}" for i in shown]
    assert not lines, "\n".join([f"{len(wrong)} of {len(got)} are wrong:", *lines])


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
@pytest.mark.parametrize("source", TYPES)
@np.errstate(all="ignore")
def test_convert_matches_astype(loops, source):
    assert [loop.result_dtype.decode() for loop in loops["astype", source]] == TYPES
    for loop, target in zip(loops["astype", source], TYPES, strict=True):
        values = edge_values(source)
        if values.dtype.kind in "fc" and np.dtype(target).kind in "iu":
            info = np.iinfo(target)
            values = values[(values.real >= -(2.0 ** (info.bits - 1))) & (values.real < info.max)]
        np.testing.assert_array_equal(loop(values), values.astype(target), strict=True)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_negative_integer_power_returns(loops, dtype):
    exponents = np.array([-1, -2, np.iinfo(dtype).min], dtype)
    assert loops["power", dtype][0](np.ones(3, dtype), exponents).tolist() == [1, 1, 1]
