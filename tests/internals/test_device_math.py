"""The GPU's device functions, compiled for the host, against NumPy on edge values."""

import ctypes
import itertools
import os
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest

from gpured import _core
from gpured._check.functions import agrees, arguments, edge_values, reference

ROOT = Path(__file__).parents[2]
TYPES = "bool int32 uint32 int64 uint64 float32 float64 complex64 complex128".split()
ROWS = [
    (name, arity, dtype)
    for name, arity, dtypes in _core.FUNCTIONS
    for bit, dtype in enumerate(_core.DTYPES)
    if dtypes >> bit & 1
]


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
    source = Path(__file__).with_name("device_math.cpp")
    flags = "-std=c++20 -ffp-contract=off -Wno-deprecated-enum-enum-conversion -shared -fPIC"
    command = f"{os.environ.get('CXX', 'c++')} {flags} -Icsrc -Icuda"
    subprocess.run([*shlex.split(command), source, "-o", path], cwd=ROOT, check=True)
    loop_at = ctypes.CDLL(path).loop_at
    loop_at.argtypes, loop_at.restype = [ctypes.c_size_t], ctypes.POINTER(Loop)
    found = {}
    for pointer in itertools.takewhile(bool, map(loop_at, itertools.count())):
        loop = pointer.contents
        found.setdefault((loop.name.decode(), loop.argument_dtype.decode()), []).append(loop)
    return found


@pytest.mark.parametrize(("name", "arity", "dtype"), ROWS)
@np.errstate(all="ignore")
def test_function_matches_numpy(loops, name, arity, dtype):
    args = arguments(name, arity, np.dtype(dtype))
    (loop,) = loops[name, dtype]
    got, want = loop(*args), reference(name, args)
    assert got.dtype == want.dtype
    wrong = np.flatnonzero(~agrees(name, args, want, got))
    shown = wrong[:: len(wrong) // 8 + 1]
    lines = [f"{name}{[a[i].item() for a in args]} = {got[i]}, not {want[i]}" for i in shown]
    assert not lines, "\n".join([f"{len(wrong)} of {len(got)} are wrong:", *lines])


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
@pytest.mark.parametrize("source", TYPES)
@np.errstate(all="ignore")
def test_convert_matches_astype(loops, source):
    assert [loop.result_dtype.decode() for loop in loops["astype", source]] == TYPES
    for loop, target in zip(loops["astype", source], TYPES, strict=True):
        values = edge_values(np.dtype(source))
        if values.dtype.kind in "fc" and np.dtype(target).kind in "iu":
            info = np.iinfo(target)
            values = values[(values.real >= -(2.0 ** (info.bits - 1))) & (values.real < info.max)]
        np.testing.assert_array_equal(loop(values), values.astype(target), strict=True)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_negative_integer_power_returns(loops, dtype):
    exponents = np.array([-1, -2, np.iinfo(dtype).min], dtype)
    assert loops["power", dtype][0](np.ones(3, dtype), exponents).tolist() == [1, 1, 1]
