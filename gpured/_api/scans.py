"""The public scans."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from gpured import _core
from gpured._api.public import public
from gpured._api.reductions import around_op, of_one_array
from gpured._base.dtypes import is_integral, requested
from gpured._eval.shortcuts import SETTING_TYPES
from gpured._ir.composites import where
from gpured._ir.lowering import RULES
from gpured._ir.lowering import call as applied
from gpured._ir.statistics import BINARY_OPS, NO_VALUE
from gpured._reduce.axes import Call
from gpured._reduce.ops import ALSO_ASSOCIATIVE, Scan, op_names
from gpured._trace.tracing import Mapped, Traced, trace

_UFUNCS_OF_REDUCTIONS = {
    "+": "add",
    "*": "multiply",
    "&": "bitwise_and",
    "|": "bitwise_or",
    "^": "bitwise_xor",
    "sum": "add",
    "prod": "multiply",
    "min": "minimum",
    "max": "maximum",
    "amin": "minimum",
    "amax": "maximum",
    "nanmin": "fmin",
    "nanmax": "fmax",
    "any": "logical_or",
    "all": "logical_and",
    "logsumexp": "logaddexp",
}


def _binary(op: Any) -> Any:
    """The ufunc that an op names, or else the custom op itself."""
    if isinstance(op, tuple):
        raise TypeError("a scan takes one op; for several values, write one op on tuples")
    names = op_names(op)
    if names is None:
        return op
    name = _UFUNCS_OF_REDUCTIONS.get(names[0], names[0])
    if name not in BINARY_OPS:
        raise ValueError(f"{name} is not a binary function, so it cannot be the op of a scan")
    return getattr(np, name)


def _one_value(a: Any) -> Traced:
    traced = trace(a)
    if traced.is_tuple:
        raise ValueError("f returns a tuple; use gr.mapscan, with an op on tuples")
    return traced


def _scan_along(call: Call, how: Scan, traced: Traced, axis: Any, out: Any) -> Any:
    from gpured._reduce.scans import scan_along  # It would slow `import gpured`.

    return scan_along(call, how, traced, axis, out)


def _scan(call: Call, how: Scan, traced: Traced, axis: Any, out: Any) -> Any:
    if not traced.frame.shape:
        raise TypeError("cannot accumulate on a scalar")
    if traced.is_tuple and isinstance(how.op, np.ufunc):
        raise ValueError("f returns a tuple, so op must be a custom op on tuples")
    if axis is NO_VALUE:
        axis = 0 if call.dims is None else None
    return _scan_along(call, how, traced, axis, out)


@functools.partial(public, takes_map=around_op)
def mapscan(
    call: Call,
    f: Any,
    op: Any,
    *xs: Any,
    axis: Any = NO_VALUE,
    reverse: bool = False,
    initial: Any = NO_VALUE,
    offsets: Any = None,
    dtype: Any = None,
    out: Any = None,
) -> Any:
    """Scans `f(*xs)` with `op`, and stores nothing but the results. See `scan` for the keywords.

    If `f` returns a tuple, `op` joins two such tuples, and there is a result for each field.

    >>> def compose(p, q):  # Of maps y -> a * y + x, with p applied first.
    ...     return p[0] * q[0], q[0] * p[1] + q[1]
    >>> gr.mapscan(lambda a, x: (a, x), compose, [0.5, 0.5, 0.5], [4.0, 2.0, 1.0])[1]
    array([4., 4., 3.])
    """
    how = Scan(_binary(op), requested(dtype), bool(reverse), _given(initial), offsets)
    return _scan(
        call, how, trace(xs[0] if f is None and len(xs) == 1 else Mapped(f, xs)), axis, out
    )


@public
def scan(
    call: Call,
    op: Any,
    x: Any,
    *,
    axis: Any = NO_VALUE,
    reverse: bool = False,
    initial: Any = NO_VALUE,
    offsets: Any = None,
    dtype: Any = None,
    out: Any = None,
) -> Any:
    """Element `i` is the reduction by `op` of elements 0 to `i` along `axis`, which defaults to 0.

    `op` is an associative binary function such as "add" or `np.maximum`, or such a callable. With
    `reverse`, element `i` is the reduction of elements `i` to the end. `offsets` cut the axis into
    segments, each of which is scanned on its own. `initial` comes before each, or in reverse after.

    >>> gr.scan("maximum", [3, 1, 4, 1, 5])
    array([3, 3, 4, 4, 5])
    >>> gr.scan(np.add, [1, 2, 3, 4, 5], offsets=[0, 2, 5], reverse=True)
    array([ 3,  2, 12,  9,  5])
    """
    how = Scan(_binary(op), requested(dtype), bool(reverse), _given(initial), offsets)
    return _scan(call, how, trace(x), axis, out)


def _given(initial: Any) -> Any:
    return None if initial is NO_VALUE else initial


def _accumulate(
    call: Call, name: str, array: Any, axis: Any = 0, dtype: Any = None, out: Any = None
) -> Any:
    if RULES[name].ufunc.nin != 2:
        raise ValueError("accumulate only supported for binary functions")
    traced = trace(array)
    if isinstance(axis, tuple) and len(axis) == 1:
        (axis,) = axis
    if isinstance(axis, tuple) or (axis is None and len(traced.frame.shape) > 1):
        raise ValueError("accumulate does not allow multiple axes")
    is_sequential = name not in BINARY_OPS and name not in ALSO_ASSOCIATIVE
    how = Scan(getattr(np, name), requested(dtype), is_sequential=is_sequential)
    return _scan(call, how, traced, axis, out)


# `np.<name>.accumulate`.
accumulate = _core.Shortcut(
    lambda args, kwargs, taught: _accumulate(Call("accumulate", taught=taught), *args, **kwargs),
    SETTING_TYPES,
    False,
)


def _cumulate(call: Call, traced: Traced, axis: Any, dtype: Any, out: Any, whole: bool) -> Any:
    op = np.add if call.name.endswith("sum") else np.multiply
    (x,), frame = traced.values, traced.frame
    if call.name.startswith("nan") and not is_integral(x.dtype):
        x = where(applied("isnan", x), op.identity, x)
    traced = Traced((x,), frame if frame.shape else frame.reshaped((1,)))
    return _scan_along(call, Scan(op, requested(dtype), includes_identity=whole), traced, axis, out)


def _classic(call: Call, a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return _cumulate(call, _one_value(a), axis, dtype, out, False)


def _standard(
    call: Call,
    x: Any,
    /,
    *,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    include_initial: bool = False,
) -> Any:
    traced = _one_value(x)
    if call.chosen(axis) is None and len(traced.frame.shape) > 1:
        raise ValueError(
            "For arrays which have more than one dimension ``axis`` argument is required."
        )
    return _cumulate(call, traced, axis, dtype, out, bool(include_initial))


cumsum = of_one_array(
    "cumsum",
    _classic,
    "Running sums along an axis, as `np.cumsum`, and accurate at any length.",
    ">>> gr.cumsum([[1, 2], [3, 4]], axis=1)\narray([[1, 3],\n       [3, 7]])",
    ">>> gr.cumsum(np.square, [1, 2, 3])\narray([ 1,  5, 14])",
)
cumprod = of_one_array(
    "cumprod",
    _classic,
    "Running products along an axis, as `np.cumprod`.",
    ">>> gr.cumprod([1, 2, 3, 4])\narray([ 1,  2,  6, 24])",
)
nancumsum = of_one_array(
    "nancumsum",
    _classic,
    "`cumsum` with each NaN taken as zero, as `np.nancumsum`.",
    ">>> gr.nancumsum([1.0, np.nan, 2.0])\narray([1., 1., 3.])",
)
nancumprod = of_one_array(
    "nancumprod",
    _classic,
    "`cumprod` with each NaN taken as one, as `np.nancumprod`.",
    ">>> gr.nancumprod([2.0, np.nan, 3.0])\narray([2., 2., 6.])",
)
cumulative_sum = of_one_array(
    "cumulative_sum",
    _standard,
    "Running sums, as `np.cumulative_sum`. `include_initial` puts a zero before them.",
    ">>> gr.cumulative_sum([1, 2, 3], include_initial=True)\narray([0, 1, 3, 6])",
)
cumulative_prod = of_one_array(
    "cumulative_prod",
    _standard,
    "Running products, as `np.cumulative_prod`. `include_initial` puts a one before them.",
    ">>> gr.cumulative_prod([2, 3, 4], include_initial=True)\narray([ 1,  2,  6, 24])",
)

CUMULATIVE = (cumsum, cumprod, nancumsum, nancumprod, cumulative_sum, cumulative_prod)
