"""What NumPy's ufuncs and functions do when they are given an Array, an Expr or a placeholder.

One that is not here is a TypeError: nothing is downloaded for NumPy to work on.
"""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpured import _core
from gpured._api import indexing, pairs, reductions, scans, searching, sorting
from gpured._api.numpy_fallback import numpy_namesake
from gpured._api.numpy_registry import TRACED, find, implements, refusal
from gpured._base.dtypes import UnsupportedInputError, check_cast, requested, supported
from gpured._core import Frame
from gpured._eval.elementwise import as_destination, store
from gpured._eval.shortcuts import remembered
from gpured._eval.terms import Term, combine, with_mask
from gpured._ir import composites
from gpured._ir.graph import Node, astype, load, select
from gpured._ir.lowering import call
from gpured._ir.statistics import BINARY_OPS, NO_VALUE, OPS
from gpured._memory.interop import as_data, wraps_results
from gpured._reduce.ops import ALSO_ASSOCIATIVE
from gpured._trace.expr import repeat_lowerings
from gpured._trace.functions import device_name
from gpured._trace.operators import BUILDS, Operators, operate, result_of
from gpured._trace.tracing import Placeholder


def _deliver(term: Term, operands: Sequence[Any], out: Any, where: Any = True) -> Any:
    if out is None:
        return result_of(term, operands)
    if any(isinstance(x, Placeholder) for x in operands):
        raise TypeError("a traced function cannot write to an array; write a = a + b for a += b")
    destination, (node, frame) = as_destination(out), term
    frame, mask = with_mask(Frame(destination.shape).enclose(frame, "an input"), where)
    if mask:
        old = load(destination)
        node = select(mask, astype(node, old.dtype), old)
    store(destination, node, frame)
    return out


def _call_ufunc(
    name: str,
    *inputs: Any,
    out: Any = None,
    where: Any = True,
    dtype: Any = None,
    casting: str = "same_kind",
    order: Any = None,  # A new Array is always in C order.
    subok: Any = None,
) -> Any:
    if any(wraps_results(x, inputs) for x in inputs):
        return NotImplemented
    out_dtype = None if out is None else supported(as_destination(out).dtype)
    build = functools.partial(call, name, dtype=requested(dtype), out=out_dtype, casting=casting)
    return _deliver(combine(build, inputs), inputs, out, where)


@functools.cache
def _ufunc(name: str) -> _core.Shortcut:
    return remembered(functools.partial(_call_ufunc, name), BUILDS[name], name)


@functools.cache
def _ufunc_methods() -> Any:
    """They need the keyed reductions, which would slow `import gpured`."""
    return importlib.import_module("gpured._api.ufunc_methods")


def _array_ufunc(self: Any, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
    name = device_name(ufunc)
    if "out" in kwargs and ufunc.nout == 1:
        kwargs["out"] = kwargs["out"][0]
    try:
        if method == "__call__" and name is not None:
            return _ufunc(name)(*inputs, **kwargs)
        if method == "__call__" and ufunc is np.vecdot:
            return pairs.vecdot(*inputs, **kwargs)
        if method == "__call__" and ufunc.__name__ == "clip":  # It is behind `ndarray.clip`.
            return _clip(*inputs, **kwargs)
        if method == "reduce" and name is not None:
            if name in BINARY_OPS or name in ALSO_ASSOCIATIVE:
                op = name if name in BINARY_OPS else ufunc
                return reductions.reduce(op, *inputs, **{"axis": 0, **kwargs})
            return _ufunc_methods().reduce_in_turn(name, *inputs, **kwargs)
        if method == "reduceat" and name in BINARY_OPS:
            return _ufunc_methods().reduceat(name, *inputs, **kwargs)
        if method == "at" and name is not None:
            return _ufunc_methods().at(name, *inputs)
        if method == "accumulate" and name is not None:
            return scans.accumulate(name, *inputs, **kwargs)
        laziness = max([x._laziness for x in (self, *inputs) if isinstance(x, Operators)])
        if method == "__call__" and (entry := find(ufunc)) and laziness <= entry.takes:
            return entry.function(*inputs, **kwargs)
        if method == "outer" and name is not None:
            return _ufunc(name)(*_crossed(*inputs), **kwargs)
    except UnsupportedInputError:
        if all(isinstance(x, (Operators, np.ndarray)) for x in inputs):
            raise
        return NotImplemented  # xarray, say, may know what to do with us.
    raise refusal(ufunc, laziness, method)


def _crossed(a: Any, b: Any) -> tuple[Any, Any]:
    """Operands that broadcast to every pair of their elements."""
    a, b = (x if isinstance(x, Operators) else as_data(x) for x in (a, b))
    return a[..., *[None] * b.ndim], b


def _where(condition: Any, *choices: Any) -> Any:
    if not choices:
        return indexing.nonzero(condition)
    if len(choices) != 2:
        raise ValueError("either both or neither of x and y should be given")
    return _select(condition, *choices)


_select = remembered(functools.partial(operate, composites.where), composites.where)


def _clip(
    a: Any,
    a_min: Any = NO_VALUE,
    a_max: Any = NO_VALUE,
    out: Any = None,
    *,
    min: Any = None,
    max: Any = None,
    casting: str = "same_kind",
) -> Any:
    given = {
        "low": min if a_min is NO_VALUE else a_min,
        "high": max if a_max is NO_VALUE else a_max,
    }
    bounds = {name: bound for name, bound in given.items() if bound is not None}

    def build(x: Node, *limits: Node) -> Node:
        return composites.clip(x, **dict(zip(bounds, limits, strict=True)))

    operands = (a, *bounds.values())
    term = combine(build, operands)
    if out is not None:
        check_cast(term[0].dtype, as_destination(out).dtype, casting)
    return _deliver(term, operands, out)


def _round(a: Any, decimals: int = 0, out: Any = None) -> Any:
    build = functools.partial(composites.round_to, decimals=decimals)
    return _deliver(combine(build, (a,)), (a,), out)


def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    operands = (a, b, rtol, atol)
    build = functools.partial(composites.isclose, equal_nan=equal_nan)
    return result_of(combine(build, operands), operands)


_NAMESAKES = (*searching.FUNCTIONS, *scans.CUMULATIVE, *sorting.FUNCTIONS)
_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **{numpy_namesake(n): getattr(reductions, n) for n in OPS if hasattr(reductions, n)},
    **indexing.FUNCTIONS,
    **{numpy_namesake(f.__name__): f for f in _NAMESAKES},
    np.linalg.vecdot: pairs.vecdot,
    np.allclose: pairs.allclose,
    np.array_equal: pairs.array_equal,
    np.where: _where,
    np.clip: _clip,
    np.round: _round,
    np.around: _round,
    np.isclose: _isclose,
    np.real: lambda val: val.real,
    np.imag: lambda val: val.imag,
}


for _theirs, _ours in _FUNCTIONS.items():
    implements(_theirs, takes=TRACED)(_ours)


def _array_function(
    self: Any, function: Any, types: Sequence[Any], args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    laziness = 0
    for kind in types:
        if issubclass(kind, Operators):
            laziness = max(laziness, kind._laziness)
        elif not issubclass(kind, np.ndarray):
            return NotImplemented
    entry = find(function)
    if entry is None or laziness > entry.takes:
        raise refusal(function, laziness)
    if entry.creates:
        kwargs = kwargs | {"device": kwargs.get("device") or self.device}
    return entry.function(*args, **kwargs)


Operators.__array_ufunc__, Operators.__array_function__ = _array_ufunc, _array_function

_COMPOSITES = {np.where: composites.where, np.clip: composites.clip}
repeat_lowerings("__array_ufunc__", lambda ufunc: BUILDS.get(device_name(ufunc) or ""))
repeat_lowerings("__array_function__", _COMPOSITES.get)
