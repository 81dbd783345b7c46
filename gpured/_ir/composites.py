"""NumPy's elementwise functions that are not ufuncs, on graphs."""

from __future__ import annotations

import functools
import operator

import numpy as np

from gpured._base.dtypes import BOOL, FLOAT64, DType, is_bfloat16, is_integral, supported, widened
from gpured._ir.graph import Node, cast, constant, select
from gpured._ir.lowering import Argument, as_dtype, call, primitive


def common_dtype(*args: Argument) -> DType:
    return supported(np.result_type(*[a.dtype if isinstance(a, Node) else a for a in args]))


def strong(x: Argument) -> Node:
    """A Python scalar as the constant that `np.asarray` would make of it."""
    return as_dtype(x, common_dtype(x))


def real(x: Node) -> Node:
    return primitive("real", x) if x.dtype.kind == "c" else x


def imag(x: Node) -> Node:
    return primitive("imag", x) if x.dtype.kind == "c" else constant(0, x.dtype)


def where(condition: Argument, x: Argument, y: Argument) -> Node:
    dtype = common_dtype(x, y)
    return select(as_dtype(condition, BOOL), as_dtype(x, dtype), as_dtype(y, dtype))


def clip(x: Argument, low: Argument | None = None, high: Argument | None = None) -> Node:
    x = strong(x)
    if x.dtype.kind in "iu":  # A Python int beyond the dtype's range is no bound at all.
        limits = np.iinfo(x.dtype)
        low = None if type(low) is int and low <= limits.min else low
        high = None if type(high) is int and high >= limits.max else high
    bounds = {name: b for name, b in (("maximum", low), ("minimum", high)) if b is not None}
    dtype = common_dtype(x, *bounds.values())
    if len(bounds) == 2 and is_bfloat16(dtype):  # NumPy's clip has no loop for it.
        dtype = widened(dtype)
    x = cast(x, dtype)
    for name, bound in bounds.items():
        x = call(name, x, as_dtype(bound, dtype))
    return x


def round_to(x: Node, decimals: int) -> Node:
    decimals = operator.index(decimals)
    if x.dtype.kind == "c":
        return primitive("make_complex", round_to(real(x), decimals), round_to(imag(x), decimals))
    if x.dtype.kind in "iu" and decimals >= 0:
        return x
    if decimals == 0:
        return call("rint", x)
    if x.dtype == BOOL:
        raise TypeError("cannot round booleans to decimals; convert them with astype")
    scale = 10.0 ** abs(decimals) if abs(decimals) <= 308 else np.inf
    there, back = ("multiply", "divide") if decimals > 0 else ("divide", "multiply")
    return cast(call(back, call("rint", call(there, x, scale)), scale), x.dtype)


def both_nan(x: Argument, y: Argument) -> Node:
    return call("logical_and", call("isnan", x), call("isnan", y))


def isclose(x: Argument, y: Argument, rtol: Argument, atol: Argument, equal_nan: bool) -> Node:
    if isinstance(y, Node):
        y = cast(y, FLOAT64) if is_integral(y.dtype) else y
    elif isinstance(y, int):
        y = float(y)
    if isinstance(y, Node) or isinstance(rtol, Node):
        relative: Argument = call(
            "multiply", rtol, call("abs", y) if isinstance(y, Node) else abs(y)
        )
    else:
        relative = rtol * abs(y)  # Python's arithmetic, so that the tolerance stays weak.
    if isinstance(atol, Node) or isinstance(relative, Node):
        tolerance: Argument = call("add", atol, relative)
    else:
        tolerance = atol + relative
    near = call("less_equal", call("absolute", call("subtract", x, y)), tolerance)
    close = call("logical_or", call("logical_and", near, call("isfinite", y)), call("equal", x, y))
    return call("logical_or", close, both_nan(x, y)) if equal_nan else close


def product(loop: DType, *factors: Node) -> Node:
    """The factors cast to `loop`, and multiplied with nothing rounded to under 32 bits."""
    wide = [cast(cast(x, loop), BOOL if loop == BOOL else widened(loop)) for x in factors]
    return functools.reduce(functools.partial(call, "multiply"), wide)
