"""NumPy and SciPy as the specification: what each reduction and each map must give."""

import math

import numpy as np
import pytest
import scipy.special
from support import (
    BFLOAT16,
    BOOL,
    COMPLEXES,
    INEXACT,
    INTEGERS,
    case,
    check,
    put,
    quietly,
    sample,
    widen,
)

import gpured as gr


def _logsumexp(a, axis=None, b=None, keepdims=False):
    a = np.asarray(a)
    if a.size == 0:  # SciPy fails on more than one empty axis.
        return np.log(np.sum(a / 1, axis, keepdims=keepdims))
    return scipy.special.logsumexp(a / 1 if a.dtype == BOOL else a, axis, b, keepdims)


# The reductions of one array.
REDUCTIONS = {
    name: getattr(np, name)
    for name in """sum prod min max amin amax ptp any all count_nonzero argmin argmax mean var std
    average nansum nanprod nanmin nanmax nanargmin nanargmax nanmean nanvar nanstd""".split()
} | {"vector_norm": np.linalg.vector_norm, "logsumexp": _logsumexp}

BINARY_OPS = """add multiply minimum maximum fmin fmax logical_and logical_or logical_xor
bitwise_and bitwise_or bitwise_xor logaddexp""".split()

PRODUCTS = {"prod", "nanprod", "multiply"}
SUMS = {"sum", "nansum", "add", "mean", "nanmean", "average", "vecdot"}
ROUNDED = {"var", "std", "nanvar", "nanstd", "vector_norm", "logsumexp", "logaddexp", "ptp"}
REFUSALS = (np.exceptions.AxisError, OverflowError, ZeroDivisionError, TypeError, ValueError)


def _like_cos(function, complex_too=False):
    """A function that NumPy lacks, with the dtypes of NumPy's own transcendental functions."""

    def typed(x):
        if x.dtype in COMPLEXES and not complex_too:
            raise TypeError("real input only")
        dtype = np.cos(x.ravel()[:0]).dtype
        return np.asarray(function(widen(x.astype(dtype)))).astype(dtype)

    return typed


def _relu(x):
    if x.dtype in COMPLEXES:
        raise TypeError("real input only")
    return np.maximum(x, x.dtype.type(0))


EXTRA_MAPS = {
    "identity": lambda x: x,
    "abs": np.absolute,
    "abs2": lambda x: x.real * x.real + x.imag * x.imag if x.dtype in COMPLEXES else x * x,
    "relu": _relu,
    "rsqrt": _like_cos(lambda x: 1 / np.sqrt(x), complex_too=True),
    "erf": _like_cos(scipy.special.erf),
    "erfc": _like_cos(np.vectorize(math.erfc)),
    "lgamma": _like_cos(lambda x: scipy.special.gammaln(np.where(np.isinf(x), np.inf, x))),
    "sigmoid": _like_cos(scipy.special.expit),
}
UFUNCS = {
    name: ufunc
    for name, ufunc in vars(np).items()
    if isinstance(ufunc, np.ufunc) and ufunc.nout == 1 and not ufunc.signature
    if name == ufunc.__name__ and name != "isnat"
}
MAPS = UFUNCS | EXTRA_MAPS


def arity(name):
    return getattr(MAPS[name], "nin", 1)


def takes_axis(name, axis):
    """The arg functions take no tuple."""
    return "arg" not in name or not isinstance(axis, tuple)


def data_for(name, dtype, shape, seed=0):
    """Data on which a dropped or repeated element is likely to change this reduction."""
    dtype, rng = np.dtype(dtype), np.random.default_rng([seed, 1])
    a = sample(dtype, shape, seed)
    few = rng.integers(0, a.size, min(6, a.size)) if a.size else []
    if name in PRODUCTS and dtype in INTEGERS:
        a |= 1  # Or the product would soon wrap to zero.
    elif name in PRODUCTS and dtype in INEXACT:
        a[...] = rng.choice([1, -1, 1j, -1j] if dtype in COMPLEXES else [1, -1], shape)
        a.flat[few] = rng.choice([0.5, 1.5, -2], len(few))
    elif name in ("any", "logical_or", "bitwise_or"):
        a[...] = 0
        a.flat[few] = 2 ** rng.integers(0, 7, len(few))
    elif name in ("all", "logical_and", "bitwise_and"):
        a[...] = np.array(-1).astype(dtype)
        a.flat[few] = ~(2 ** rng.integers(0, 7, len(few))) if name == "bitwise_and" else 0
    elif name.endswith(("min", "max", "imum", "ptp")) and "arg" not in name and dtype in INEXACT:
        a += rng.normal(size=shape).astype(dtype)  # Eighths would tie.
    if name.startswith(("nan", "fm")) and dtype in INEXACT:
        a[rng.random(shape) < 0.1] = np.nan
    return a


def outcome(function, *args, **keywords):
    """What a call returns, or the type of exception that it refuses with."""
    try:
        with quietly():
            return function(*args, **keywords)
    except REFUSALS as error:
        return next(kind for kind in REFUSALS if isinstance(error, kind))


def _host_function(name):
    if name in BINARY_OPS:
        return lambda a, axis=None, **keywords: getattr(np, name).reduce(a, axis, **keywords)
    return REDUCTIONS.get(name) or getattr(np, name)


def _device_function(name):
    if name in BINARY_OPS:
        return lambda x, **keywords: gr.reduce(name, x, **keywords)
    return getattr(gr, name)


def _each_array(convert, keywords):
    return {k: convert(v) if isinstance(v, np.ndarray) else v for k, v in keywords.items()}


class Expected:
    """NumPy's answer to one call: its dtype, shape or exception, with values in wider precision.

    NumPy's statistics do not take bfloat16 for a float, so float16 stands in for it.
    """

    def __init__(self, name, *arrays, **keywords):
        self.name, self.eps, self.scale = name, 0, 0.0
        # NumPy's own nan-functions hand integers to the plain ones, which differ in corners.
        function = _host_function(name if arrays[0].dtype in INEXACT else name.removeprefix("nan"))
        stands_in = arrays[0].dtype == BFLOAT16 and name not in ("vector_norm", "vecdot")
        stand_ins = [a.astype("f2") if stands_in else a for a in arrays]
        self.values = outcome(function, *stand_ins, **keywords)
        if self.values is ZeroDivisionError and "weights" not in keywords:
            # With no outputs, average trips over its own count of their elements.
            self.values = outcome(function := np.mean, *stand_ins, **keywords)
        if isinstance(self.values, type):
            return
        self.dtype = np.asarray(self.values).dtype
        if self.dtype == "f2" and stands_in and not keywords.get("dtype"):
            self.dtype = BFLOAT16
        if self.dtype in INEXACT or arrays[0].dtype == BFLOAT16:
            with quietly():
                self._refine(function, arrays, keywords)

    def _refine(self, function, arrays, keywords):
        if self.dtype in INEXACT and keywords.get("dtype"):
            arrays = [a.astype(keywords["dtype"]) for a in arrays]
            keywords = keywords | {"dtype": None}
        rounds = self.dtype in INEXACT and self.name in SUMS | PRODUCTS | ROUNDED
        wide = np.longdouble if self.dtype in ("f8", "c16") else np.float64

        def widened(a):
            return a.astype(np.result_type(widen(a.ravel()[:0]), wide)) if rounds else widen(a)

        arrays = [widened(a) for a in arrays]
        keywords = _each_array(lambda v: v if v.dtype == BOOL else widened(v), keywords)
        self.values = function(*arrays, **keywords)
        self.eps = 0 if not rounds else 8 if self.dtype.itemsize > 2 else 2
        if self.name in SUMS and rounds:
            keywords.pop("initial", None)
            self.scale = np.abs(function(*map(np.abs, arrays), **keywords)).astype("f8")
        elif self.name in ("logsumexp", "logaddexp"):
            self.scale = 1.0

    def check(self, *arrays, **keywords):
        """Makes the call with gpured, on arrays that are already in place."""
        function = _device_function(self.name)
        with quietly():
            if isinstance(self.values, type):
                with pytest.raises(self.values):
                    function(*arrays, **keywords)
            else:
                self.check_result(function(*arrays, **keywords))

    def check_result(self, result):
        check(result, self.values, self.dtype, eps=self.eps, scale=self.scale)


def agree(name, device, *arrays, **keywords):
    """Asserts that a reduction or a binary op does on the device what it does in NumPy."""
    arrays = [np.asarray(a) for a in arrays]
    described = [f"{a.dtype}{list(a.shape)} strides {a.strides}" for a in arrays]
    with case(name, *described, _each_array(lambda v: f"{v.dtype}{list(v.shape)}", keywords)):
        Expected(name, *arrays, **keywords).check(
            *(put(a, device) for a in arrays), **_each_array(lambda v: put(v, device), keywords)
        )
