"""NumPy's signatures, one for each family of reductions. The call says which member it is."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from gpured._base.dtypes import FLOAT64, inexact, is_integral, requested
from gpured._eval.terms import as_argument
from gpured._ir.composites import common_dtype
from gpured._ir.lowering import as_dtype
from gpured._ir.statistics import NO_VALUE, Options, truncates
from gpured._reduce.axes import Call, axes_of
from gpured._reduce.logsumexp import signed_logsumexp
from gpured._reduce.ops import as_ddof
from gpured._trace.expr import Expr, lazy
from gpured._trace.tracing import Traced, trace


def as_expr(a: Any) -> Expr:
    """A reduction's first argument, for one that needs to know its shape or dtype."""
    values, frame, is_tuple = trace(a)
    if is_tuple:
        raise ValueError("f returns a tuple; use gr.mapreduce, with an op for each value")
    return Expr(values[0], frame)


def total(
    call: Call,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = NO_VALUE,
    where: Any = True,
) -> Any:
    options = Options(requested(dtype), initial=initial)
    return call.reduce(call.name, trace(a), axis, keepdims, out, where, options)


def extreme(
    call: Call,
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = NO_VALUE,
    where: Any = True,
) -> Any:
    return total(call, a, axis, None, out, keepdims, initial, where)


def truth(
    call: Call,
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Any:
    return call.reduce(call.name, trace(a), axis, keepdims, out, where)


def ptp(call: Call, a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    return call.reduce(call.name, trace(a), axis, keepdims, out)


def position(
    call: Call, a: Any, axis: Any = None, out: Any = None, *, keepdims: bool = False
) -> Any:
    return call.reduce(call.name, trace(a), axis, keepdims, out)


def count_nonzero(call: Call, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return call.reduce(call.name, trace(a), axis, keepdims)


def mean(
    call: Call,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Any:
    return total(call, a, axis, dtype, out, keepdims, NO_VALUE, where)


def spread(
    call: Call,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    mean: Any = NO_VALUE,
    correction: Any = NO_VALUE,
) -> Any:
    if correction is not NO_VALUE:
        if ddof != 0:
            raise ValueError("ddof and correction can't be provided simultaneously.")
        ddof = correction
    op, options = call.name, Options(requested(dtype), ddof=as_ddof(ddof, (call.name,)))
    traced, center = trace(a), None if mean is NO_VALUE else mean
    x, frame = traced.values[0], traced.frame
    if options.dtype is not None:
        axes = axes_of(call.chosen(axis), len(frame.shape), lenient=True)
        gives_array = len(axes) < len(frame.shape) or (
            frame.shape and keepdims not in (NO_VALUE, 0)
        )
        if op.endswith("std") and is_integral(options.dtype) and out is None and gives_array:
            raise TypeError(f"an array of standard deviations cannot have dtype {options.dtype}")
        if center is None and truncates(x.dtype, options.dtype):
            call, axis, first = call.in_steps(), call.chosen(axis), Options(options.dtype)
            center = call.reduce(op[:-3] + "mean", traced, axis, True, None, where, first)
    if center is not None:
        center, other = as_argument(center)
        traced = traced._replace(frame=frame.enclose(other, "mean"))
        options = options._replace(other=as_dtype(center, inexact(common_dtype(x, center))))
    return call.reduce(op, traced, axis, keepdims, out, where, options)


def _aligned_weights(weights: Expr, a: Expr, axes: tuple[int, ...] | None) -> Expr:
    """Weights have the shape of `a`, or of its reduced axes in the order that they were named."""
    if weights.shape == a.shape:
        return weights
    if axes is None:
        raise TypeError("Axis must be specified when shapes of a and weights differ.")
    if weights.shape != tuple(a.shape[axis] for axis in axes):
        raise ValueError(
            "Shape of weights must be consistent with shape of a along specified axis."
        )
    ordered = weights.transpose(sorted(range(len(axes)), key=axes.__getitem__))
    return ordered[tuple(slice(None) if axis in axes else None for axis in range(a.ndim))]


def average(
    call: Call,
    a: Any,
    axis: Any = None,
    weights: Any = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    axis, call.dims = call.chosen(axis), None
    axis = tuple(axis) if np.iterable(axis) and not isinstance(axis, str) else axis
    if weights is None and not returned:
        return call.reduce("average", trace(a), axis, keepdims)
    x = as_expr(a)
    names, options, frame = ("mean", "count as mean"), Options(), x._frame
    if weights is not None:
        axes = None if axis is None else normalize_axis_tuple(axis, x.ndim, "axis")
        weights = _aligned_weights(lazy(weights), x, axes)
        names, options = ("weighted mean", "sum of weights"), Options(other=weights._node)
        frame = frame.join(weights._frame)
    op, traced = names if returned else names[0], Traced((x._node,), frame)
    return call.in_steps().reduce(
        op, traced, axis, keepdims, None, True, options, names[: 1 + bool(returned)]
    )


def vector_norm(
    call: Call, x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: float = 2
) -> Any:
    if isinstance(ord, str):
        raise ValueError(f"Invalid norm order {ord!r} for vectors")
    options = Options(ord=2.0 if ord is None else float(ord))
    return call.reduce(call.name, trace(x), axis, keepdims, options=options)


def logsumexp(call: Call, a: Any, axis: Any = None, b: Any = None, keepdims: bool = False) -> Any:
    x = as_expr(a)
    weights, other = as_argument(1 if b is None else b)
    dtype = inexact(common_dtype(x._node, weights))
    frame = x._frame.join(other)
    frame = frame.reshaped(frame.shape or (1,))  # SciPy has no 0-d input.
    if b is None and x.dtype.kind != "c":
        return call.reduce(call.name, Traced((x._node,), frame), axis, keepdims)
    wide = np.promote_types(dtype, FLOAT64)
    x, weights = Expr(as_dtype(x._node, wide), frame), Expr(as_dtype(weights, wide), frame)
    steps, axis = call.in_steps(), call.chosen(axis)
    logs = signed_logsumexp(x, weights, steps, axis).astype(dtype)
    # Each reduced axis now has one element, so this sum only gives the result its shape.
    return steps.reduce("add", trace(logs), axis, keepdims)
