"""Bad input gets a clear exception, and leaves the inputs and `out` untouched."""

import numpy as np
import pytest
from numpy.exceptions import AxisError
from reference import REDUCTIONS
from support import case, check, put, sample

import gpured as gr

# Each call gets a float32 `x` of shape (3, 4), and an `out` of shape (4,).
REFUSED = [
    (lambda x, out: gr.sum(x, axis=2, out=out), AxisError, "axis 2 is out of bounds"),
    (lambda x, out: gr.sum(x, dims=-3, out=out), AxisError, "axis -3 is out of bounds"),
    (lambda x, out: gr.sum(x, axis=(0, -2), out=out), ValueError, "duplicate|repeated"),
    (lambda x, out: gr.sum(x, axis=0, dims=0, out=out), TypeError, "dims"),
    (lambda x, out: gr.sum(x, axis=0.0, out=out), TypeError, "integer|axis"),
    (lambda x, out: gr.sum(x, axis=[0], out=out), TypeError, "integer|axis"),
    (lambda x, out: gr.sum(x, axis=False, out=out), TypeError, "integer|axis"),
    (lambda x, out: gr.sum(x, axes=0, out=out), TypeError, "axes"),
    (lambda x, out: gr.sum("coss", x, dims=0, out=out), ValueError, "coss.*'cos"),
    (lambda x, out: gr.mapreduce("sqroot", "add", x, dims=0, out=out), ValueError, "'sqrt'"),
    (lambda x, out: gr.reduce("maximun", x, dims=0, out=out), ValueError, "'maximum'"),
    (lambda x, out: gr.reduce("nanmaen", x, dims=0, out=out), ValueError, "'nanmean'"),
    (lambda x, out: gr.reduce(3, x, dims=0, out=out), TypeError, "op"),
    (lambda x, out: gr.mapreduce(3, "add", x, dims=0, out=out), TypeError, "f"),
    (lambda x, out: gr.reduce("bitwise_or", x, dims=0, out=out), TypeError, "bitwise_or"),
    (lambda x, out: gr.sum("invert", x, dims=0, out=out), TypeError, "invert"),
    (lambda x, out: gr.sum("hypot", x, dims=0, out=out), TypeError, "hypot"),
    (lambda x, out: gr.sum("cos", x, x, dims=0, out=out), TypeError, "cos"),
    (lambda x, out: gr.sum("cos", x, 0, out=out), TypeError, "cos.*axis=0"),
    (lambda x, out: gr.sum(lambda v: v @ v, x, dims=0, out=out), TypeError, "multiply with"),
    (lambda x, out: gr.sum(lambda v: divmod(v, 2)[0], x, dims=0, out=out), TypeError, "a // b"),
    (lambda x, out: gr.sum(x, "cos", out=out), TypeError, "a map comes before its arrays"),
    (lambda x, out: gr.sum(x, np.cos, out=out), TypeError, "a map comes before its arrays"),
    (lambda x, out: gr.sum(x, x, out=out), TypeError, "put a map first"),
    (lambda x, out: gr.mapreduce("add", "cos", x, out=out), ValueError, "as a map it comes first"),
    (lambda x, out: gr.mapreduce(np.add, np.cos, x, out=out), ValueError, "as a map it comes"),
    (lambda x, out: gr.mapreduce(x, "cos", "add", out=out), ValueError, "as a map it comes first"),
    (lambda x, out: gr.mapreduce("cos", x, out=out), TypeError, "comes before the arrays"),
    (lambda x, out: gr.reduce(x, "add", out=out), TypeError, "comes before the arrays"),
    (lambda x, out: gr.sum(x, 0, out=out, where=lambda v: v > 0), TypeError, "not a function"),
    (lambda x, out: gr.mapreduce("add", lambda v: v, x, out=out), TypeError, "map comes first"),
    (lambda x, out: gr.reduce(lambda v: v, x, dims=0, out=out), TypeError, "joins two values"),
    (lambda x, out: gr.sum(lambda v: v, x, 0, out=out), TypeError, "write axis="),
    (lambda x, out: gr.reduce("add", x, 0, out=out), TypeError, "takes 2 positional.*axis="),
    (lambda x, out: gr.reduce(["min", "max"], x), TypeError, "tuple, not a list"),
    (lambda x, out: gr.sum("x**2", x, dims=0, out=out), ValueError, "there are: abs"),
    (lambda x, out: gr.Accumulator("mean").update(x, x), TypeError, "no map"),
    (lambda x, out: gr.reduce_by_group(list("aba"), x), TypeError, "return_inverse"),
    (lambda x, out: gr.lazy(x).nansum(), AttributeError, r"gr.nansum\(e\)"),
    (lambda x, out: gr.sum(x, dim=0, axis=0, out=out), TypeError, "another name"),
    (lambda x, out: gr.sum(x, 0, keepdim=True, keepdims=True), TypeError, "another name"),
    (lambda x, out: gr.reduce("hypot", x, dims=0, out=out), ValueError, "np.hypot"),
    (lambda x, out: np.linalg.det(x), TypeError, "no np.linalg.det"),
    (lambda x, out: gr.mapreduce("cos", "add", out=out), TypeError, "array|argument"),
    (lambda x, out: gr.sum("add", x, x.T, dims=0, out=out), ValueError, "broadcast"),
    (lambda x, out: gr.sum(x, axis=1, out=out), ValueError, "shape"),
    (lambda x, out: gr.sum(x, axis=0, keepdims=True, out=out), ValueError, "shape|dimensions"),
    (lambda x, out: gr.sum(x, axis=0, out=[0, 0, 0, 0]), TypeError, "out"),
    (lambda x, out: gr.sum(x, axis=0, dtype="U3", out=out), TypeError, "dtype|U3"),
    (lambda x, out: gr.sum(x, axis=0, where=x, out=out), TypeError, "bool"),
    (lambda x, out: gr.sum(x, axis=0, where=[True] * 3, out=out), ValueError, "broadcast"),
    (lambda x, out: gr.sum(x, axis=0, initial=[1, 2], out=out), ValueError, "initial|sequence"),
    (lambda x, out: gr.max(x, axis=0, where=x > 0, out=out), ValueError, "initial"),
    (lambda x, out: gr.max(x[:0], axis=0, out=out), ValueError, "zero-size"),
    (lambda x, out: gr.sum(x, axis=0, device="tpu", out=out), ValueError, "tpu"),
    (lambda x, out: gr.var(x, axis=0, ddof=1, correction=1, out=out), ValueError, "correction"),
]


def test_a_refused_call_says_why_and_changes_nothing(device):
    a = sample("f4", (3, 4))
    x, out = put(a, device), gr.full(4, -7, "float32", device=device)
    for call, error, message in REFUSED:
        with case(f"line {call.__code__.co_firstlineno}"):
            with pytest.raises(error, match=message):
                call(x, out)
            check(x, a)
            check(out, np.full(4, -7, "f4"))


def test_every_reduction_checks_its_axes(device):
    x = put(sample("f4", (3, 4)), device)
    for name in REDUCTIONS:
        reduce = getattr(gr, name)
        with case(name):
            for axis in (2, -3):
                with pytest.raises(AxisError):
                    reduce(x, axis=axis)
            with pytest.raises(TypeError if "arg" in name else ValueError):
                reduce(x, axis=(1, -1))
            with pytest.raises(TypeError, match="dims"):
                reduce(x, axis=0, dims=0)
            with pytest.raises((OverflowError, ValueError)):
                reduce(x, axis=2**70)


def test_an_error_found_in_the_data_leaves_out_untouched(device):
    a = sample("f4", (50, 4))
    a[:, 2] = np.nan
    out = gr.full(4, -7, np.intp, device=device)
    with pytest.raises(ValueError, match="All-NaN"):
        gr.nanargmax(put(a, device), axis=0, out=out)
    exponents = put(np.arange(200).reshape(50, 4) % 5 - 1, device)
    with pytest.raises(ValueError, match="negative"):
        gr.sum(lambda k: 2**k, exponents, axis=0, out=out)
    check(out, np.full(4, -7, np.intp))


def test_a_read_only_out_is_refused():
    out = np.zeros(4, "f4")
    out.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        gr.sum(np.ones((3, 4), "f4"), axis=0, out=out)
    assert not out.any()


def test_a_gpu_that_is_not_there():
    missing = "cuda" if gr.devices() == ["cpu"] else f"cuda:{len(gr.devices()) - 1}"
    out = np.full(4, -7.0)
    with pytest.raises(gr.DeviceError, match=r"cuda|CUDA|GPU"):
        gr.sum(np.ones((3, 4)), axis=0, out=out, device=missing)
    check(out, np.full(4, -7.0))


def test_things_that_are_not_arrays():
    for thing in ({"a": 1}, ["a", "b"], [[1, 2], [3]], None):
        with case(thing), pytest.raises((TypeError, ValueError)):
            gr.sum("abs", thing)


def test_a_function_known_not_to_be_associative_is_no_op(device):
    x = put(np.array([12, 18, 30]), device)
    for op in (np.subtract, np.floor_divide, pow, np.negative):
        with pytest.raises(ValueError, match="not an associative"):
            gr.reduce(op, x)
    assert int(gr.reduce(np.gcd, x)) == 6
